//! Centers, scales and rounds all features of a block of queries, and transposes them into lanes.

use bytemuck::Zeroable;
use fearless_simd::{f32x16, i32x8, i32x16, mask32x16, prelude::*};
use fearless_simd_macros::simd;

use super::packed::{BLOCK_SIZE, Lanes, MAX_QUERY_NORM, ROUNDING_OFFSET};
use crate::error::Result;
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// The transform of one quad of features. The scales of the padding are 0.
#[derive(Clone, Copy, Zeroable)]
struct QuadTransform<T> {
    means: [T; 4],
    scales: [T; 4],
}

/// Per-thread state.
pub(super) struct QueryPacker<T> {
    transforms: Vec<QuadTransform<T>>,
    /// The last quad of a row extends into the next row. The last rows are therefore read from this
    /// padded copy of the end of the queries.
    tail: Vec<T>,
    /// The current block, with one element per quad.
    pub(super) quads: Vec<[Lanes; 2]>,
}

/// Properties of the rounded queries of a block.
#[derive(Clone, Copy)]
pub(super) struct QueryTerms<S: Simd> {
    /// The other fields, and the scores, are meaningless in the lanes that are not set.
    pub(super) is_in_range: mask32x16<S>,
    squared_norms: i32x16<S>,
    score_offsets: i32x16<S>,
}

impl<S: Simd> QueryTerms<S> {
    /// Returns the squared distances to the rounded units with these `scores`, or 1 more.
    #[inline(always)]
    pub(super) fn compute_squared_distances(&self, scores: i32x16<S>) -> f32x16<S> {
        let halves = scores - self.score_offsets;
        (self.squared_norms + halves + halves + 1).to_float()
    }
}

impl<T: Float> QueryPacker<T> {
    pub(super) fn new(mean: &[T], scale: T) -> Result<Self> {
        let quad_count = mean.len().div_ceil(4);
        let mut transforms = allocate_zeros::<QuadTransform<T>>(quad_count, 1)?;
        for (transform, means) in transforms.iter_mut().zip(mean.chunks(4)) {
            transform.means[..means.len()].copy_from_slice(means);
            transform.scales[..means.len()].fill(scale);
        }
        Ok(Self {
            transforms,
            tail: allocate_zeros(quad_count, 8)?,
            quads: allocate_zeros(quad_count, 1)?,
        })
    }

    /// Must precede the calls of [`QueryPacker::pack_block`] for `queries`.
    pub(super) fn copy_tail(&mut self, queries: MatrixView<T>) {
        let values = queries.data();
        let tail = &values[values.len().saturating_sub(4 * self.quads.len())..];
        self.tail[..tail.len()].copy_from_slice(tail);
    }

    /// Fills `self.quads` with the given `rows` of `queries`.
    #[inline(never)]
    #[simd]
    pub(super) fn pack_block<S: Simd>(
        &mut self,
        simd: S,
        queries: &MatrixView<T>,
        rows: &[u32; BLOCK_SIZE],
    ) -> QueryTerms<S> {
        let transforms = &self.transforms[..];
        let quad_count = transforms.len();
        let quads = &mut self.quads[..quad_count];
        let values = queries.data();
        let tail_start = values.len().saturating_sub(4 * quad_count);
        for first_lane in [0, BLOCK_SIZE / 2] {
            let mut inputs: [&[[T; 4]]; BLOCK_SIZE / 2] = [&[]; _];
            for (index, input) in inputs.iter_mut().enumerate() {
                let start = rows[first_lane + index] as usize * queries.column_count();
                let row = if start < tail_start {
                    &values[start..]
                } else {
                    &self.tail[start - tail_start..]
                };
                *input = &row.as_chunks().0[..quad_count];
            }
            for quad in 0..quad_count {
                let transform = &transforms[quad];
                // This order of the rows needs no shuffle across 128-bit blocks.
                let low = transform.round_quads(
                    simd,
                    [inputs[0][quad], inputs[4][quad], inputs[1][quad], inputs[5][quad]],
                );
                let high = transform.round_quads(
                    simd,
                    [inputs[2][quad], inputs[6][quad], inputs[3][quad], inputs[7][quad]],
                );
                let pairs = low.saturating_narrow(high).bitcast::<i32x16<S>>().to_array();
                let first_pairs =
                    i32x8::load_array(simd, [0, 4, 8, 12, 2, 6, 10, 14].map(|index| pairs[index]));
                let second_pairs =
                    i32x8::load_array(simd, [1, 5, 9, 13, 3, 7, 11, 15].map(|index| pairs[index]));
                store(first_pairs, &mut quads[quad][0].0[first_lane..]);
                store(second_pairs, &mut quads[quad][1].0[first_lane..]);
            }
        }
        let zeros = i32x16::splat(simd, 0);
        let (mut squared_norms, mut score_offsets, mut all_bits) = (zeros, zeros, zeros);
        for [first, second] in &*quads {
            for pairs in [first.load_pairs(simd), second.load_pairs(simd)] {
                // No term exceeds 2³¹, so a sum cannot wrap without setting one of its top two bits.
                squared_norms += pairs.pairwise_dot_product(pairs);
                all_bits |= squared_norms;
            }
            score_offsets += first.load_pairs(simd).pairwise_dot_product(second.load_pairs(simd));
        }
        let is_in_range =
            (all_bits >> 30).simd_eq(0) & squared_norms.simd_le(MAX_QUERY_NORM.powi(2) as i32);
        QueryTerms { is_in_range, squared_norms, score_offsets }
    }
}

impl<T: Float> QuadTransform<T> {
    /// Centers, scales and rounds one quad of each of four queries. A value that does not fit in
    /// `i16` becomes an arbitrary one that does not fit either.
    #[inline(always)]
    fn round_quads<S: Simd>(&self, simd: S, quads: [[T; 4]; 4]) -> i32x16<S> {
        let means = [self.means; 4];
        let scales = [self.scales; 4];
        // Adding the offset rounds only in `f32`. The sum of `f64` values is rounded by the conversion.
        let mut shifted = [T::ZERO; 16];
        for lane in (0..16 / T::LANES).map(|vector| vector * T::LANES) {
            let centered = load(simd, &quads.as_flattened()[lane..])
                - load(simd, &means.as_flattened()[lane..]);
            let scales = load(simd, &scales.as_flattened()[lane..]);
            store(
                centered.mul_add(scales, T::from_f64(ROUNDING_OFFSET.into())),
                &mut shifted[lane..],
            );
        }
        let shifted = f32x16::load_array(simd, shifted.map(|value| value.to_f64() as f32));
        shifted.bitcast::<i32x16<S>>() - ROUNDING_OFFSET.to_bits().cast_signed()
    }
}
