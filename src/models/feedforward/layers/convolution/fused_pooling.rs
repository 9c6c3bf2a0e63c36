//! Max pooling over the patch sums of a convolution, before the activation.
//!
//! Every element-wise activation is nondecreasing, so taking the maximum first gives the same
//! outputs. Only the pooled image is then activated and stored. A convolution without pooling uses
//! the same code with `pool_area = 1`.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::pooling::{find_window_max, scatter_deltas};
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::matrix::{Matrix, MatrixView};

/// The sums of a block of patches, with one row per patch and one column per filter.
pub(super) struct PatchSums<'a, T> {
    pub(super) sums: MatrixView<'a, T>,
    pub(super) padded_biases: &'a [T],
    /// The output pixels of the block. Each has `pool_area` consecutive rows of `sums`.
    pub(super) pixels: Range<usize>,
    pub(super) pool_area: usize,
}

impl<T: Float> PatchSums<'_, T> {
    /// Writes `activation(maximum + bias)` to the block's pixels of the image `outputs`, and the
    /// index of the selected patch to `argmax_indices`.
    #[inline(always)]
    pub(super) fn pool_and_activate<S: Simd>(
        self,
        simd: S,
        activation: Activation,
        outputs: &mut [T],
        mut argmax_indices: Option<&mut [T]>,
    ) {
        let Self { sums, padded_biases, pixels, pool_area } = self;
        let filter_count = sums.column_count();
        let stride = sums.stride();
        // The last vector of a pixel overruns into the next pixel, so it is written first.
        for filter in (0..filter_count).step_by(T::LANES).rev() {
            let biases = load(simd, &padded_biases[filter..]);
            for (index, pixel) in pixels.clone().enumerate() {
                let window = &sums.data()[index * pool_area * stride + filter..];
                let max = find_window_max(simd, window, (1..pool_area).map(|patch| patch * stride));
                let offset = pixel * filter_count + filter;
                store(activation.apply::<T, S>(simd, max.values + biases), &mut outputs[offset..]);
                if let Some(argmax_indices) = &mut argmax_indices {
                    store(max.argmax_indices, &mut argmax_indices[offset..]);
                }
            }
        }
    }
}

/// The deltas of one output image, in pixel and then filter order.
#[derive(Clone, Copy)]
pub(super) struct PooledDeltas<'a, T> {
    pub(super) deltas: &'a [T],
    /// The patch that was selected for each delta. Empty if `pool_area` is 1.
    pub(super) argmax_indices: &'a [T],
    pub(super) pool_area: usize,
}

impl<T: Float> PooledDeltas<'_, T> {
    /// Writes one row of `patch_deltas` per patch of `pixels`. The selected patches get the deltas,
    /// and the others get zeros.
    #[inline(always)]
    pub(super) fn unpool<S: Simd>(
        self,
        simd: S,
        pixels: Range<usize>,
        patch_deltas: &mut Matrix<T>,
    ) {
        let Self { deltas, argmax_indices, pool_area } = self;
        let filter_count = patch_deltas.column_count();
        let stride = patch_deltas.view().stride();
        let rows = patch_deltas.padded_mut();
        for filter in (0..filter_count).step_by(T::LANES) {
            let mut target_offset = filter;
            for pixel in pixels.clone() {
                let offset = pixel * filter_count + filter;
                let indices =
                    if pool_area > 1 { Some(load(simd, &argmax_indices[offset..])) } else { None };
                let deltas = load(simd, &deltas[offset..]);
                scatter_deltas(
                    simd,
                    deltas,
                    indices,
                    &mut rows[target_offset..],
                    pool_area,
                    stride,
                );
                target_offset += pool_area * stride;
            }
        }
    }
}
