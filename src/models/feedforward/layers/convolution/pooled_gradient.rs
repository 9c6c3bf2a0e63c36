//! The kernel gradient of a convolution with fused max pooling.
//!
//! Only the selected patch of each pooling window has a nonzero delta, and the selection differs
//! per filter. Each filter therefore sums only its selected patches, with taps in the SIMD lanes.

use std::array;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::gemm::{GridAxis, Offsets, OutputTile, fill_column_masks, split_range_evenly};
use crate::kernels::transpose::transpose;
use crate::models::feedforward::layers::convolution::fused_pooling::PooledDeltas;
use crate::models::feedforward::layers::convolution::patches::Patches;
use crate::simd::float::Float;
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, splat};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::{Matrix, MatrixView};

// These constants select the method, so changing one changes the rounding of the results.

/// With smaller pooling windows, the dense matrix product is faster.
const MIN_POOL_AREA: usize = 4;
/// The cycles to find the selected patch of one output.
const SELECTION_CYCLES: usize = 5;

pub(super) struct PooledGradient<T> {
    /// The offset of each vector from the start of its patch. Each kernel row starts a new vector.
    vector_offsets: Offsets,
    /// The number of those vectors that are summed in registers at a time, which is 5 or 6.
    tile_vectors: usize,
    /// For each filter, the pixels of a block that have a nonzero delta.
    nonzero_masks: Vec<u64>,
    /// One row per filter, with one vector per entry of `vector_offsets`.
    sums: Matrix<T>,
}

impl<T: Float> PooledGradient<T> {
    /// Returns `None` if the dense matrix product is faster.
    pub(super) fn new(patches: &Patches, filter_count: usize) -> Result<Option<Self>> {
        let window = patches.window;
        let vector_offsets = Offsets::from_grid([
            GridAxis { count: window.size[0], stride: window.row_stride() },
            GridAxis { count: window.kernel_row_length().div_ceil(T::LANES), stride: T::LANES },
        ])?;
        let tile_vectors = if vector_offsets.count().is_multiple_of(5) { 5 } else { 6 };
        let column_count = vector_offsets.count().next_multiple_of(tile_vectors) * T::LANES;

        // Both methods take about one cycle per vector, and two thirds of that for half a vector.
        let get_cycles = |vector_count: usize, used_lanes: usize| {
            if used_lanes <= T::LANES / 2 { vector_count * 2 / 3 } else { vector_count }
        };
        let patch_cycles = get_cycles(column_count / T::LANES, window.kernel_row_length());
        let pooled_cycles = filter_count * (SELECTION_CYCLES + patch_cycles);
        let dense_vectors =
            patches.pool_area * patches.tap_count() * filter_count.div_ceil(T::LANES);
        if patches.pool_area < MIN_POOL_AREA
            || pooled_cycles > get_cycles(dense_vectors, filter_count)
        {
            return Ok(None);
        }
        Ok(Some(Self {
            vector_offsets,
            tile_vectors,
            nonzero_masks: allocate_zeros(1, filter_count)?,
            sums: Matrix::zeros(filter_count, column_count)?,
        }))
    }

    /// Accumulates the gradient of one image. `padded_image` must end with one vector of padding.
    #[inline(never)]
    #[simd]
    pub(super) fn add_image<S: Simd>(
        &mut self,
        simd: S,
        patches: &Patches,
        padded_image: &[T],
        pooled_deltas: PooledDeltas<T>,
    ) {
        let is_narrow =
            !has_512_bit_registers::<S>() && patches.window.kernel_row_length() <= T::LANES / 2;
        let PooledDeltas { deltas, argmax_indices, pool_area } = pooled_deltas;
        let filter_count = self.sums.row_count();
        for pixels in split_range_evenly(0..patches.output_pixel_count(), u64::BITS as usize) {
            let outputs = pixels.start * filter_count..pixels.end * filter_count;
            let deltas = &deltas[outputs.clone()];
            let argmax_indices = &argmax_indices[outputs];
            let patch_offsets = &patches.patch_offsets.values()[pixels.start * pool_area..];
            fill_column_masks(
                simd,
                MatrixView::new(deltas, pixels.len(), filter_count),
                &mut self.nonzero_masks,
            );
            for (filter, &mask) in self.nonzero_masks.iter().enumerate() {
                let get_entry = |pixel: usize| {
                    let index = pixel * filter_count + filter;
                    // The sum has the integer in its low bits. `as` would also test for overflow.
                    let shifted_index = argmax_indices[index].to_f64() + 1.0 / f64::EPSILON;
                    let argmax_index = shifted_index.to_bits() as u32 as usize;
                    (patch_offsets[pixel * pool_area + argmax_index], deltas[index])
                };
                let mut sums = self.sums.padded_row_mut(filter);
                for vector_offsets in self.vector_offsets.values().chunks(self.tile_vectors) {
                    let tile = sums
                        .split_off_mut(..self.tile_vectors * T::LANES)
                        .expect("the row has whole tiles");
                    let entries = iter_set_bits(mask).map(get_entry);
                    let terms = PatchTerms { padded_image, vector_offsets, entries };
                    match (self.tile_vectors, is_narrow) {
                        (5, true) => terms.accumulate::<S, 5, true>(simd, tile),
                        (5, false) => terms.accumulate::<S, 5, false>(simd, tile),
                        _ => terms.accumulate::<S, 6, false>(simd, tile),
                    }
                }
            }
        }
    }

    /// Writes the accumulated sums to the tap rows of `gradient`, and resets them to zero.
    pub(super) fn drain_into<S: Simd>(
        &mut self,
        simd: S,
        patches: &Patches,
        gradient: &mut Matrix<T>,
    ) {
        let row_length = patches.window.kernel_row_length();
        let row_padding = row_length.next_multiple_of(T::LANES) - row_length;
        let kernel_rows = gradient.row_chunks_mut(row_length).take(patches.window.size[0]);
        for (kernel_row, mut taps) in kernel_rows.enumerate() {
            // `transpose` reads the columns `taps.row_range()`, so skip only the padding here.
            transpose(simd, self.sums.view().columns_from(kernel_row * row_padding), &mut taps);
        }
        self.sums.padded_mut().fill(T::ZERO);
    }
}

/// Some vectors of several patches.
struct PatchTerms<'a, T, I> {
    padded_image: &'a [T],
    vector_offsets: &'a [usize],
    /// The offset and the delta of each patch.
    entries: I,
}

impl<T: Float, I: Iterator<Item = (usize, T)>> PatchTerms<'_, T, I> {
    /// Adds each patch's delta times its vectors to the `N` vectors of `sums`. If there are fewer
    /// offsets, the last one is repeated.
    ///
    /// If `IS_NARROW`, the upper half of each vector is overwritten with zeros, so LLVM removes its
    /// computation as dead code.
    #[inline(always)]
    fn accumulate<S: Simd, const N: usize, const IS_NARROW: bool>(self, simd: S, sums: &mut [T]) {
        let Self { padded_image, vector_offsets, entries } = self;
        // The slices have equal lengths, so that one bounds check per patch covers them all.
        let last_index = vector_offsets.len() - 1;
        let max_patch_offset = padded_image.len() - vector_offsets[last_index] - T::LANES;
        let shifted_images: [&[T]; N] = array::from_fn(|n| {
            &padded_image[vector_offsets[n.min(last_index)]..][..max_patch_offset + T::LANES]
        });
        let mut tile = OutputTile::<T, 1, N>::new(sums, 0);
        let [mut accumulators] = tile.load(simd);
        for (patch_offset, delta) in entries {
            for n in 0..N {
                let values = load(simd, &shifted_images[n][patch_offset..]);
                accumulators[n] = values.mul_add(splat(simd, delta), accumulators[n]);
            }
        }
        if IS_NARROW {
            for accumulator in &mut accumulators {
                accumulator.as_mut_slice()[T::LANES / 2..].fill(T::ZERO);
            }
        }
        tile.store([accumulators]);
    }
}
