//! The nearest unit to each query, from a matrix product in 16-bit integers.
//!
//! Queries x and units w are centered, scaled and rounded, and `packed` scores the rounded points
//! exactly. Rounding moves a point by at most `½·√feature_count`, and direct subtraction decides
//! among the units that this could have reordered.
//!
//! The scores of one query form a matrix with `TILE_SIZE` columns, of which only the row and column
//! minima are kept. A unit is a candidate if both of its minima are within the error bound.

use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::packed::{
    BLOCK_SIZE, GROUP_SIZE, Lanes, MAX_FEATURE_COUNT, PackedUnits, TILE_SIZE, choose_scale,
    round_value,
};
use super::query_packer::{QueryPacker, QueryTerms};
use super::top2::Top2;
use crate::error::Result;
use crate::neighbors::metric::Metric;
use crate::neighbors::refine::{ExactArgmin, NearestResult, PairBlock};
use crate::neighbors::statistics::compute_mean;
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::simd::level::Level;
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::allocation::allocate_filled;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::MatrixView;

const GROUPS_PER_TILE: usize = TILE_SIZE / GROUP_SIZE;

pub(crate) struct QuantizedIndex<T> {
    mean: Vec<T>,
    pub(crate) scale: T,
    /// How much rounding can change the distance between two points.
    pub(super) rounding_margin: f32,
    pub(super) packed_units: PackedUnits,
}

/// Per-thread buffers, with one column for each query of a block.
pub(super) struct QuantizedWorkspace<T> {
    packer: QueryPacker<T>,
    /// One row per tile.
    tile_minima: Vec<Lanes>,
    column_minima: [Lanes; TILE_SIZE],
}

/// Returns the estimated cycles per query without near-ties, or `None` if the integer product is no
/// faster than the floating-point one.
pub(super) fn estimate_min_cycles<T: Float>(units: MatrixView<T>) -> Option<usize> {
    let is_faster = match Level::current() {
        #[cfg(target_arch = "x86_64")]
        Level::Baseline(_) | Level::Avx2(_) => true,
        // AVX-512 cores may have as many FMA units as integer units.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => size_of::<T>() == 8,
        #[cfg(not(target_arch = "x86_64"))]
        _ => false,
    };
    let feature_count = units.column_count();
    (is_faster && feature_count <= MAX_FEATURE_COUNT)
        .then(|| units.row_count() * (feature_count + 4) / 24 + 2 * feature_count + 20)
}

/// Returns the estimated cycles to compare a query with one more unit in a near-tie.
pub(super) fn estimate_candidate_cycles<T: Float>(units: MatrixView<T>) -> usize {
    40 + 4 * units.column_count() / T::LANES
}

impl<T: Float> QuantizedIndex<T> {
    /// `sample` holds typical queries, from which the scale is chosen.
    pub(super) fn new(
        executor: &mut Executor,
        units: MatrixView<T>,
        sample: MatrixView<T>,
    ) -> Result<Self> {
        let mean = compute_mean(executor, units)?;
        let scale = choose_scale(executor, &mean, units, sample)?;
        let packed_units =
            PackedUnits::new(executor, units.row_count(), mean.len(), |unit, values| {
                for ((value, &weight), &mean) in values.iter_mut().zip(units.row(unit)).zip(&mean) {
                    *value = round_value((weight - mean) * scale);
                }
            })?;
        let rounding_margin = 1.025 * (mean.len() as f32).sqrt();
        Ok(Self { mean, scale, rounding_margin, packed_units })
    }

    pub(super) fn create_packer(&self) -> Result<QueryPacker<T>> {
        QueryPacker::new(&self.mean, self.scale)
    }

    pub(super) fn create_workspace(&self) -> Result<QuantizedWorkspace<T>> {
        let tile_count = self.packed_units.group_count.div_ceil(GROUPS_PER_TILE);
        Ok(QuantizedWorkspace {
            packer: self.create_packer()?,
            tile_minima: allocate_filled(tile_count, Lanes::MAX)?,
            column_minima: [Lanes::MAX; TILE_SIZE],
        })
    }

    /// Writes the nearest unit to each of `queries` to `results`, and returns the estimated cycles
    /// that near-ties took.
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut QuantizedWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        results: &mut [NearestResult<T>],
    ) -> usize {
        workspace.packer.copy_tail(queries);
        let last_row = i32x16::splat(simd, queries.row_count() as i32 - 1);
        let last_unit = i32x16::splat(simd, units.row_count() as i32 - 1);
        let lane_indices = i32x16::from_fn(simd, |lane| lane as i32);
        let block_length = BLOCK_SIZE * queries.column_count();
        let mut candidate_count = 0;
        for (block, results) in results.chunks_mut(BLOCK_SIZE).enumerate() {
            let rows = (lane_indices + (block * BLOCK_SIZE) as i32).min(last_row);
            let rows = rows.to_array().map(i32::cast_unsigned);
            let terms = workspace.packer.pack_block(simd, &queries, &rows);
            let next_block = queries.data().as_ptr().wrapping_add((block + 1) * block_length);
            match workspace.packer.quads.len() {
                1 => self.score_short_queries::<S, 1>(simd, workspace),
                2 => self.score_short_queries::<S, 2>(simd, workspace),
                _ => self.score_queries(simd, workspace, next_block),
            }
            let Top2 { best, second, best_index } = workspace.find_top_scores(simd);
            let best_units = best_index.min(last_unit).to_array().map(i32::cast_unsigned);
            let pairs = PairBlock { queries, query_rows: &rows, units, unit_rows: &best_units };
            let distances = pairs.compute_distances(simd);
            for (lane, result) in results.iter_mut().enumerate() {
                *result = NearestResult::new(best_units[lane], distances[lane]);
            }
            let upper_bounds = self.compute_upper_bounds(simd, &terms, best);
            let near_tie_mask = second.simd_le(upper_bounds).to_bitmask();
            for lane in iter_set_bits(near_tie_mask & ((1 << results.len()) - 1)) {
                let query = queries.row(rows[lane] as usize);
                candidate_count += workspace.resolve_near_tie(
                    simd,
                    lane,
                    upper_bounds[lane],
                    units,
                    query,
                    &mut results[lane],
                );
            }
        }
        candidate_count * estimate_candidate_cycles(units)
    }

    /// Fills the minima of `workspace` for its packed queries, and prefetches `next_block` meanwhile.
    #[inline(always)]
    fn score_queries<S: Simd>(
        &self,
        simd: S,
        workspace: &mut QuantizedWorkspace<T>,
        mut next_block: *const T,
    ) {
        let QuantizedWorkspace { packer, tile_minima, column_minima } = workspace;
        let queries = &packer.quads[..];
        let line_count = self.mean.len() * BLOCK_SIZE / T::LANES;
        let lines_per_group = line_count.div_ceil(self.packed_units.group_count);
        column_minima.fill(Lanes::MAX);
        for (tile, tile_minimum) in tile_minima.iter_mut().enumerate() {
            let mut minimum = Lanes::MAX.load(simd);
            let units = self.packed_units.get_slice::<TILE_SIZE>(tile * TILE_SIZE, queries.len());
            let group_count =
                GROUPS_PER_TILE.min(self.packed_units.group_count - tile * GROUPS_PER_TILE);
            let groups = &mut column_minima.as_chunks_mut::<GROUP_SIZE>().0[..group_count];
            for (group, columns) in groups.iter_mut().enumerate() {
                for _ in 0..lines_per_group.div_ceil(2) {
                    prefetch_cache_line(next_block);
                    prefetch_cache_line(next_block.wrapping_add(T::LANES));
                    next_block = next_block.wrapping_add(2 * T::LANES);
                }
                let scores =
                    units.compute_scores::<S, GROUP_SIZE>(simd, queries, group * GROUP_SIZE);
                for unit in 0..GROUP_SIZE {
                    minimum = minimum.min(scores[unit]);
                    columns[unit].store(columns[unit].load(simd).min(scores[unit]));
                }
            }
            tile_minimum.store(minimum);
        }
    }

    /// [`QuantizedIndex::score_queries`] for `QUADS` quads, which stay in registers. Loads are then the
    /// limit, so two tiles share each update of a column's minimum.
    #[inline(never)]
    #[simd]
    fn score_short_queries<S: Simd, const QUADS: usize>(
        &self,
        simd: S,
        workspace: &mut QuantizedWorkspace<T>,
    ) {
        let QuantizedWorkspace { packer, tile_minima, column_minima } = workspace;
        let queries: [_; QUADS] = std::array::from_fn(|quad| packer.quads[quad]);
        let max_scores = Lanes::MAX.load(simd);
        let (pairs, remainder) = tile_minima.as_chunks_mut::<2>();
        if let [output] = remainder {
            let units =
                self.packed_units.get_slice::<TILE_SIZE>(2 * pairs.len() * TILE_SIZE, QUADS);
            let mut minimum = max_scores;
            for column in 0..TILE_SIZE {
                let [scores] = units.compute_scores(simd, &queries, column);
                minimum = minimum.min(scores);
                column_minima[column].store(scores);
            }
            output.store(minimum);
        } else {
            for minimum in column_minima.iter_mut() {
                minimum.store(max_scores);
            }
        }
        for (pair, outputs) in pairs.iter_mut().enumerate() {
            let units =
                self.packed_units.get_slice::<{ 2 * TILE_SIZE }>(2 * pair * TILE_SIZE, QUADS);
            let mut minima = [max_scores; 2];
            for column in 0..TILE_SIZE {
                let [first] = units.compute_scores(simd, &queries, column);
                let [second] = units.compute_scores(simd, &queries, TILE_SIZE + column);
                minima = [minima[0].min(first), minima[1].min(second)];
                let minimum = &mut column_minima[column];
                minimum.store(minimum.load(simd).min(first.min(second)));
            }
            outputs[0].store(minima[0]);
            outputs[1].store(minima[1]);
        }
    }

    /// Returns the largest score that a unit nearer than the one with `best_scores` can have.
    #[inline(always)]
    pub(super) fn compute_upper_bounds<S: Simd>(
        &self,
        simd: S,
        terms: &QueryTerms<S>,
        best_scores: i32x16<S>,
    ) -> i32x16<S> {
        // Let rounding move a point by at most E, and let the best unit be at the distance D. Moving
        // two units changes their difference in score by up to 2·E·D, and moving the query by E times
        // the distance between them. The added terms cover the error of D and the halving of the norms.
        let margin = self.rounding_margin;
        let distances = terms.compute_squared_distances(best_scores).sqrt();
        let lengths = distances + distances.min(self.packed_units.max_norm);
        let errors: i32x16<S> = lengths.mul_add(margin, 2.0 * margin * margin + 2.0).to_int();
        terms.is_in_range.select(best_scores + errors, Lanes::MAX.load(simd))
    }
}

impl<T: Float> QuantizedWorkspace<T> {
    /// Returns the two smallest scores of each query.
    #[inline(always)]
    fn find_top_scores<S: Simd>(&self, simd: S) -> Top2<i32x16<S>> {
        let mut top = [Top2::new(Lanes::MAX.load(simd), i32x16::splat(simd, 0)); 2];
        for (index, (minima, stride)) in
            [(&self.tile_minima[..], TILE_SIZE), (&self.column_minima, 1)].into_iter().enumerate()
        {
            let mut units = i32x16::splat(simd, 0);
            for minimum in minima {
                top[index].push(minimum.load(simd), units);
                units += stride as i32;
            }
        }
        top[0].merge_columns(top[1])
    }

    /// Compares `query`, which is in `lane`, with the units whose score may be at most `upper_bound`.
    /// Returns their number.
    #[inline(never)]
    #[simd]
    fn resolve_near_tie<S: Simd>(
        &self,
        simd: S,
        lane: usize,
        upper_bound: i32,
        units: MatrixView<T>,
        query: &[T],
        result: &mut NearestResult<T>,
    ) -> usize {
        let compare_minima = |minima: &[Lanes]| {
            let comparisons =
                minima.iter().rev().map(|lanes| lanes.0[lane % BLOCK_SIZE] <= upper_bound);
            comparisons.fold(0, |mask, is_within| 2 * mask + u64::from(is_within))
        };
        let columns = compare_minima(&self.column_minima);
        let mut nearest = ExactArgmin::new(Metric::Euclidean, units, query);
        let mut candidate_count = 0;
        for (chunk, minima) in self.tile_minima.chunks(64).enumerate() {
            for tile in iter_set_bits(compare_minima(minima)) {
                for column in iter_set_bits(columns) {
                    let unit = (64 * chunk + tile) * TILE_SIZE + column;
                    if unit < units.row_count() {
                        nearest.add_euclidean_candidate(simd, unit);
                        candidate_count += 1;
                    }
                }
            }
        }
        nearest.store_result(result, 0);
        candidate_count
    }
}
