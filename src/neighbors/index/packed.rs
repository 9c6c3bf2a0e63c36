//! Points that are rounded to 16-bit integers, and their exact scores `½‖w‖² − x·w`.
//!
//! Each lane holds one query x, and one instruction multiplies two of its values by those of a unit
//! w. Each *quad* of values is split into the pairs `x₁, x₂` and `w₁, w₂`. Winograd's (1968) identity
//! `x₁·w₁ + x₂·w₂ = (x₁ + w₂)·(x₂ + w₁) − x₁·x₂ − w₁·w₂` then replaces half of the multiplications
//! by additions, for which a core has more execution units. A computed score therefore includes the
//! query's *score offset* `x₁·x₂`.

use std::array;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
pub(super) use crate::neighbors::refine::BLOCK_SIZE;
use crate::neighbors::refine::compute_squared_distance;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::allocation::{allocate_filled, allocate_zeros};
use crate::storage::matrix::MatrixView;

/// The number of units whose scores are accumulated in registers together.
pub(super) const GROUP_SIZE: usize = 4;
/// The number of units whose scores share one bounds check.
pub(super) const TILE_SIZE: usize = 16;
/// The scaled norm of the farthest unit or sampled query.
const TARGET_NORM: f64 = 12_500.0;
/// Up to this scaled norm, a query plus a unit fits in `i16`.
pub(super) const MAX_QUERY_NORM: f32 = 20_000.0;
/// Exceeds the distance between any unit and any query that is in range.
pub(super) const MAX_DISTANCE: f32 = 33_000.0;
/// Up to this many features, rounding errors are small compared with the norms above.
pub(super) const MAX_FEATURE_COUNT: usize = 1 << 16;
/// The score of the padding of the last group, which exceeds that of every unit.
const PADDING_SCORE: i32 = 1 << 30;
/// Adding this to an `f32` rounds it to an integer, which is then in the low bits of the sum.
pub(super) const ROUNDING_OFFSET: f32 = 1.5 * (1 << 23) as f32;

/// Two pairs of values, each in one `i32`.
type Quad = [i32; 2];

/// One score or one pair of values per query of a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub(super) [i32; BLOCK_SIZE]);

impl Lanes {
    pub(super) const MAX: Self = Self([i32::MAX; BLOCK_SIZE]);

    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S) -> i32x16<S> {
        i32x16::from_slice(simd, &self.0)
    }

    #[inline(always)]
    pub(super) fn load_pairs<S: Simd>(&self, simd: S) -> i16x32<S> {
        self.load(simd).bitcast()
    }

    #[inline(always)]
    pub(super) fn store<S: Simd>(&mut self, vector: i32x16<S>) {
        vector.store_slice(&mut self.0);
    }

    #[inline(always)]
    pub(super) fn store_pairs<S: Simd>(&mut self, first: Rounded<S>, second: Rounded<S>) {
        let first: i32x16<S> = first.0.bitcast();
        let second: i32x16<S> = second.0.bitcast();
        self.store(first & 0xffff | second << 16);
    }

    /// Returns the value at `position` (0 or 1) of each pair.
    #[inline(always)]
    pub(super) fn load_values<S: Simd>(&self, simd: S, position: usize) -> i32x16<S> {
        if position == 0 { self.load(simd) << 16 >> 16 } else { self.load(simd) >> 16 }
    }
}

#[inline(always)]
pub(super) fn pack_pair([first, second]: [i16; 2]) -> i32 {
    i32::from(first) & 0xffff | i32::from(second) << 16
}

#[inline(always)]
pub(super) fn unpack_pair(pair: i32) -> [i16; 2] {
    [pair as i16, (pair >> 16) as i16]
}

#[inline(always)]
pub(super) fn splat_pair<S: Simd>(simd: S, pair: i32) -> i16x32<S> {
    i32x16::splat(simd, pair).bitcast()
}

#[inline(always)]
pub(super) fn round_value<T: Float>(value: T) -> i16 {
    (value.to_f64() as f32 + ROUNDING_OFFSET).to_bits() as i16
}

/// One rounded value per query of a block, plus `ROUNDING_OFFSET`.
#[derive(Clone, Copy)]
pub(super) struct Rounded<S: Simd>(f32x16<S>);

impl<S: Simd> Rounded<S> {
    #[inline(always)]
    pub(super) fn new(values: f32x16<S>) -> Self {
        Self(values + ROUNDING_OFFSET)
    }
}

/// Returns `(value − center) · scale` for the first `BLOCK_SIZE` `values`.
#[inline(always)]
pub(super) fn load_scaled<T: Float, S: Simd>(
    simd: S,
    values: &[T],
    center: T,
    scale: T,
) -> f32x16<S> {
    let mut scaled = [T::ZERO; BLOCK_SIZE];
    for lane in (0..BLOCK_SIZE / T::LANES).map(|vector| vector * T::LANES) {
        store((load(simd, &values[lane..]) - center) * scale, &mut scaled[lane..]);
    }
    f32x16::from_fn(
        simd,
        #[inline(always)]
        |lane| scaled[lane].to_f64() as f32,
    )
}

/// The negated units, followed by at least one unit of padding, up to a whole tile.
pub(super) struct PackedUnits {
    /// One row per unit.
    quads: Vec<Quad>,
    /// `½‖w‖² − w₁·w₂` for each unit.
    initial_scores: Vec<i32>,
    /// The number of groups that have a unit.
    pub(super) group_count: usize,
    pub(super) max_norm: f32,
}

impl PackedUnits {
    /// `write_unit` writes the `value_count` rounded values of the unit with the given index.
    pub(super) fn new(
        executor: &mut Executor,
        unit_count: usize,
        value_count: usize,
        write_unit: impl Fn(usize, &mut [i16]) + Sync,
    ) -> Result<Self> {
        let quad_count = value_count.div_ceil(4);
        let padded_count = (unit_count + 1).next_multiple_of(TILE_SIZE);
        let mut quads = allocate_zeros::<Quad>(padded_count, quad_count)?;
        let mut initial_scores = allocate_filled(padded_count, PADDING_SCORE)?;
        let mut squared_norms = allocate_zeros::<i32>(unit_count, 1)?;
        executor.map_rows_init(
            RowPlan::new(unit_count, 2 * value_count + 20),
            (
                &mut quads[..unit_count * quad_count],
                &mut initial_scores[..unit_count],
                &mut squared_norms[..],
            ),
            || allocate_zeros::<i16>(quad_count, 4),
            |values, (quads, initial_scores, squared_norms), chunk| {
                for (index, unit) in chunk.rows.enumerate() {
                    write_unit(unit, &mut values[..value_count]);
                    squared_norms[index] =
                        values.iter().map(|&value| i32::from(value).pow(2)).sum();
                    // ‖w₁ − w₂‖² is ‖w‖² − 2·w₁·w₂.
                    let mut doubled_score = 0;
                    for (output, quad) in
                        quads[index * quad_count..].iter_mut().zip(values.as_chunks::<4>().0)
                    {
                        let [a, b, c, d] = quad.map(|value| -value);
                        *output = [pack_pair([a, b]), pack_pair([c, d])];
                        doubled_score += i32::from(a - c).pow(2) + i32::from(b - d).pow(2);
                    }
                    initial_scores[index] = doubled_score / 2;
                }
                Ok(())
            },
        )?;
        let max_norm = (squared_norms.into_iter().fold(0, i32::max) as f32).sqrt();
        Ok(Self { quads, initial_scores, group_count: unit_count.div_ceil(GROUP_SIZE), max_norm })
    }

    /// Returns the `COUNT` units from `first_unit` on, each of which has `quad_count` quads.
    #[inline(always)]
    pub(super) fn get_slice<const COUNT: usize>(
        &self,
        first_unit: usize,
        quad_count: usize,
    ) -> UnitSlice<'_> {
        UnitSlice {
            quads: &self.quads[first_unit * quad_count..][..COUNT * quad_count],
            initial_scores: &self.initial_scores[first_unit..][..COUNT],
        }
    }

    /// [`UnitSlice::compute_scores`] for any `units`.
    #[inline(always)]
    pub(super) fn compute_unit_scores<S: Simd>(
        &self,
        simd: S,
        queries: &[[Lanes; 2]],
        units: &[u32; GROUP_SIZE],
    ) -> [i32x16<S>; GROUP_SIZE] {
        let mut rows: [&[Quad]; GROUP_SIZE] = [&[]; _];
        let mut initial_scores = [&0; GROUP_SIZE];
        for index in 0..GROUP_SIZE {
            let unit = units[index] as usize;
            rows[index] = &self.quads[unit * queries.len()..][..queries.len()];
            initial_scores[index] = &self.initial_scores[unit];
        }
        add_products(simd, &initial_scores, queries, rows)
    }
}

/// Consecutive units of [`PackedUnits`].
pub(super) struct UnitSlice<'a> {
    quads: &'a [Quad],
    initial_scores: &'a [i32],
}

impl UnitSlice<'_> {
    /// Returns the scores of `N` units from the index `first` on. `queries` has one element per quad.
    #[inline(always)]
    pub(super) fn compute_scores<S: Simd, const N: usize>(
        &self,
        simd: S,
        queries: &[[Lanes; 2]],
        first: usize,
    ) -> [i32x16<S>; N] {
        let length = queries.len();
        let quads = &self.quads[first * length..][..N * length];
        let rows = array::from_fn(|index| &quads[index * length..][..length]);
        let initial_scores = &self.initial_scores[first..][..N];
        add_products(simd, &array::from_fn(|index| &initial_scores[index]), queries, rows)
    }
}

/// The references let each broadcast read from memory, which needs no execution unit.
#[inline(always)]
fn add_products<S: Simd, const N: usize>(
    simd: S,
    initial_scores: &[&i32; N],
    queries: &[[Lanes; 2]],
    units: [&[Quad]; N],
) -> [i32x16<S>; N] {
    let mut scores: [_; N] = array::from_fn(
        #[inline(always)]
        |unit| i32x16::splat(simd, *initial_scores[unit]),
    );
    for quad in 0..queries.len() {
        let first_values = queries[quad][0].load_pairs(simd);
        let second_values = queries[quad][1].load_pairs(simd);
        for unit in 0..N {
            let [first, second] = &units[unit][quad];
            scores[unit] += (first_values + splat_pair(simd, *second))
                .pairwise_dot_product(second_values + splat_pair(simd, *first));
        }
    }
    scores
}

/// Returns the score offset of each of `queries`, which has one element per quad.
#[inline(always)]
pub(super) fn compute_score_offsets<S: Simd>(simd: S, queries: &[[Lanes; 2]]) -> i32x16<S> {
    let mut offsets = i32x16::splat(simd, 0);
    for [first, second] in queries {
        offsets += first.load_pairs(simd).pairwise_dot_product(second.load_pairs(simd));
    }
    offsets
}

/// Returns the factor that scales the largest distance from `center` to a row of `units` or of
/// `sample` to `TARGET_NORM`.
pub(super) fn choose_scale<T: Float>(
    executor: &mut Executor,
    center: &[T],
    units: MatrixView<T>,
    sample: MatrixView<T>,
) -> Result<T> {
    let mut squared_norms = allocate_zeros::<T>(units.row_count() + sample.row_count(), 1)?;
    let plan = RowPlan::new(squared_norms.len(), center.len() / 4 + 20);
    executor.map_rows(plan, &mut squared_norms[..], |squared_norms, chunk| {
        for (index, squared_norm) in chunk.rows.zip(squared_norms) {
            let point = match index.checked_sub(units.row_count()) {
                Some(row) => sample.row(row),
                None => units.row(index),
            };
            *squared_norm = dispatch!(simd => compute_centered_squared_norm(simd, point, center));
        }
        Ok(())
    })?;
    // The lower limit keeps a step of the grid above the range in which squares underflow.
    let min_squared_norm = T::MIN_POSITIVE / T::EPSILON * TARGET_NORM.powi(2);
    let max_squared_norm =
        squared_norms.into_iter().map(T::to_f64).fold(min_squared_norm, f64::max);
    Ok(T::from_f64(TARGET_NORM / max_squared_norm.sqrt()))
}

#[simd]
fn compute_centered_squared_norm<T: Float, S: Simd>(simd: S, point: &[T], center: &[T]) -> T {
    compute_squared_distance(simd, point, center)
}
