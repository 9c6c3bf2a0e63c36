//! Two-dimensional convolution as an implicit im2col matrix product: a dense layer is applied to
//! every patch of the image, and the patches are read in place.
//!
//! ```text
//! forward    out[i, j, o] = f(b[o] + Σ K[u, v, c, o] · x[i·s + u − p, j·s + v − p, c])
//! gradient   ∂K = patchesᵀ · δ
//! backward   each patch gets δ · Kᵀ, and overlapping patches are summed
//! ```
//!
//! A max pooling that follows the convolution is fused into it; see [`fused_pooling`].

mod fused_pooling;
mod patches;
mod pooled_gradient;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use self::fused_pooling::{PatchSums, PooledDeltas};
use self::patches::{MAX_PATCHES_PER_BLOCK, Patches};
use self::pooled_gradient::PooledGradient;
use crate::error::{Result, check_size};
use crate::kernels::gemm::{
    Accumulate, Im2Col, LhsBlock, OutputBlock, Rhs, SkipZeros, StridedLhs, matmul,
};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::bias_activation::compute_bias_gradient;
use crate::kernels::transpose::transpose;
use crate::models::feedforward::layers::pooling::{Pooling, PoolingMode};
use crate::models::feedforward::layers::weights::Weights;
use crate::models::feedforward::layers::window::Window;
use crate::models::feedforward::layers::workspace::{PartialGradients, WorkspaceConfig};
use crate::parallel::InterruptPoller;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

/// The cost of pooling and activating one patch, expressed as a number of additional taps.
const OVERHEAD_TAPS_PER_PATCH: usize = 8;

pub(crate) struct Convolution<T> {
    patches: Patches,
    pub(super) activation: Activation,
    /// One row per tap, and one column per filter.
    pub(super) weights: Weights<T>,
}

/// The buffers after `patch_by_filter` are empty or `None` in prediction.
pub(crate) struct ConvolutionWorkspace<T> {
    padded_image: Vec<T>,
    /// The sums (forward) or deltas (backward) of one block of patches.
    patch_by_filter: Matrix<T>,
    /// The input gradient of one block of patches.
    patch_by_tap: Matrix<T>,
    padded_input_gradient: Vec<T>,
    transposed_weights: Matrix<T>,
    /// For each output, the selected patch of its pooling window. `None` without pooling.
    argmax_indices: Option<Matrix<T>>,
    pooled_gradient: Option<PooledGradient<T>>,
    pub(super) partial_gradients: Option<PartialGradients<T>>,
}

impl<T: Float> Convolution<T> {
    /// `weights` has one row per tap, in row, column and channel order, and one column per filter.
    pub(crate) fn new(
        window: Window,
        weights: MatrixView<T>,
        biases: &[T],
        activation: Activation,
    ) -> Result<Self> {
        let patches = Patches::new(window, [1, 1])?;
        check_size("the number of weights per filter", weights.row_count(), patches.tap_count())?;
        Ok(Self { patches, activation, weights: Weights::new(weights, biases)? })
    }

    /// Makes `pooling` part of this layer if it can, and returns whether it did.
    pub(crate) fn fuse_max_pool(&mut self, pooling: &Pooling) -> Result<bool> {
        let window = self.patches.window;
        let output_shape =
            [window.get_output_size(0), window.get_output_size(1), self.filter_count()];
        let can_fuse = pooling.mode == PoolingMode::Max
            && self.patches.pool_area == 1
            && pooling.window_area() <= MAX_PATCHES_PER_BLOCK
            && pooling.window.image_shape == output_shape;
        if can_fuse {
            self.patches = Patches::new(window, pooling.window.size)?;
        }
        Ok(can_fuse)
    }

    #[inline(always)]
    fn filter_count(&self) -> usize {
        self.weights.matrix.column_count()
    }

    pub(super) fn input_size(&self) -> usize {
        self.patches.window.input_size()
    }

    pub(super) fn output_size(&self) -> usize {
        self.patches.output_pixel_count().strict_mul(self.filter_count())
    }

    /// Estimates the cycles of one pass over one image.
    pub(super) fn estimate_cycles(&self) -> usize {
        self.estimate_patch_cycles(self.patches.patch_count())
    }

    /// Assumes two vector multiply-adds per cycle.
    #[inline(always)]
    fn estimate_patch_cycles(&self, patch_count: usize) -> usize {
        let tap_count = self.patches.tap_count() + OVERHEAD_TAPS_PER_PATCH;
        patch_count * tap_count * self.filter_count().div_ceil(T::LANES) / 2
    }

    /// `column_count` is that of the layer's output matrix, which includes its padding.
    pub(super) fn create_workspace(
        &self,
        config: WorkspaceConfig,
        column_count: usize,
    ) -> Result<ConvolutionWorkspace<T>> {
        let patches = &self.patches;
        let filter_count = self.filter_count();
        let tap_count = patches.tap_count();
        let image_length =
            patches.window.get_padded_size(0) * patches.window.row_stride() + T::LANES;
        let block_size = MAX_PATCHES_PER_BLOCK.min(patches.patch_count());
        let if_backward = |size: usize| if config.needs_input_gradient() { size } else { 0 };
        let argmax_indices = (config.is_training() && patches.pool_area > 1)
            .then(|| Matrix::zeros(config.row_capacity, column_count))
            .transpose()?;
        let pooled_gradient =
            if config.is_training() { PooledGradient::new(patches, filter_count)? } else { None };
        let partial_gradients = config
            .gradient_groups
            .map(|groups| PartialGradients::new(&self.weights.matrix, config.row_capacity, groups))
            .transpose()?;
        Ok(ConvolutionWorkspace {
            padded_image: allocate_zeros(1, image_length)?,
            patch_by_filter: Matrix::zeros(block_size, filter_count)?,
            patch_by_tap: Matrix::zeros(if_backward(block_size), tap_count + T::LANES)?,
            padded_input_gradient: allocate_zeros(1, if_backward(image_length))?,
            transposed_weights: Matrix::zeros(if_backward(filter_count), tap_count)?,
            argmax_indices,
            pooled_gradient,
            partial_gradients,
        })
    }

    #[simd]
    pub(super) fn forward<S: Simd>(
        &self,
        simd: S,
        images: MatrixView<T>,
        outputs: &mut Matrix<T>,
        workspace: &mut ConvolutionWorkspace<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let ConvolutionWorkspace { padded_image, patch_by_filter, argmax_indices, .. } = workspace;
        let patches = &self.patches;
        let weights = Rhs::from(self.weights.matrix.view());
        for (sample, image) in images.iter_rows().enumerate() {
            patches.pad_image(image, padded_image);
            let patch_matrix = Im2Col {
                data: padded_image,
                row_offsets: &patches.patch_offsets,
                depth_offsets: &patches.tap_offsets,
            };
            for block in patches.iter_blocks() {
                poller.record_cycles(self.estimate_patch_cycles(block.patches.len()))?;
                let lhs = LhsBlock::new(patch_matrix, block.patches, 0..patches.tap_count());
                let dst = OutputBlock::from(&mut *patch_by_filter);
                matmul(simd, dst, Accumulate::Replace, lhs, weights);
                let sums = PatchSums {
                    sums: patch_by_filter.view(),
                    padded_biases: self.weights.padded_biases(),
                    pixels: block.pixels,
                    pool_area: patches.pool_area,
                };
                let outputs = outputs.row_mut(sample);
                let indices = argmax_indices.as_mut().map(|indices| indices.row_mut(sample));
                // ReLU gets its own loop, because selecting the function per vector costs more
                // than ReLU does.
                match self.activation {
                    Activation::Relu => {
                        sums.pool_and_activate(simd, Activation::Relu, outputs, indices);
                    }
                    activation => sums.pool_and_activate(simd, activation, outputs, indices),
                }
            }
        }
        Ok(())
    }

    /// Computes the gradient of the weights for each group of images.
    #[simd]
    pub(super) fn compute_partial_gradients<S: Simd>(
        &self,
        simd: S,
        images: MatrixView<T>,
        deltas: MatrixView<T>,
        workspace: &mut ConvolutionWorkspace<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let ConvolutionWorkspace {
            padded_image,
            patch_by_filter,
            argmax_indices,
            pooled_gradient,
            partial_gradients,
            ..
        } = workspace;
        let Some(partial_gradients) = partial_gradients else { return Ok(()) };
        let patches = &self.patches;
        let filter_count = self.filter_count();
        let tap_count = patches.tap_count();
        let pixel_count = patches.output_pixel_count();
        for (samples, gradient) in partial_gradients.iter_groups_mut(images.row_count()) {
            gradient.padded_mut().fill(T::ZERO);
            let mut dst = OutputBlock::from(&mut *gradient);
            for sample in samples {
                patches.pad_image(images.row(sample), padded_image);
                let deltas = self.get_pooled_deltas(deltas, argmax_indices.as_ref(), sample);
                let pixel_deltas =
                    Rhs { data: deltas.deltas, stride: filter_count, column_count: filter_count };
                let bias_dst = dst.submatrix_mut(tap_count, 0);
                compute_bias_gradient(simd, bias_dst, Accumulate::Add, pixel_deltas, pixel_count);
                if let Some(pooled_gradient) = pooled_gradient {
                    pooled_gradient.add_image(simd, patches, padded_image, deltas);
                    poller.record_cycles(self.estimate_patch_cycles(pixel_count))?;
                    continue;
                }
                let transposed_patches = Im2Col {
                    data: padded_image,
                    row_offsets: &patches.tap_offsets,
                    depth_offsets: &patches.patch_offsets,
                };
                for block in patches.iter_blocks() {
                    poller.record_cycles(self.estimate_patch_cycles(block.patches.len()))?;
                    deltas.unpool(simd, block.pixels, patch_by_filter);
                    let lhs = LhsBlock::new(transposed_patches, 0..tap_count, block.patches);
                    let rhs = Rhs::from(patch_by_filter.view());
                    matmul(simd, dst.reborrow(), Accumulate::Add, lhs, rhs);
                }
            }
            // Whole-vector loads of a pixel's deltas have added the next pixel's to the padding.
            for row in 0..=tap_count {
                gradient.padded_row_mut(row)[filter_count..].fill(T::ZERO);
            }
            if let Some(pooled_gradient) = pooled_gradient {
                pooled_gradient.drain_into(simd, patches, gradient);
            }
        }
        Ok(())
    }

    #[simd]
    pub(super) fn backward<S: Simd>(
        &self,
        simd: S,
        deltas: MatrixView<T>,
        input_gradient: &mut Matrix<T>,
        workspace: &mut ConvolutionWorkspace<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let ConvolutionWorkspace {
            patch_by_filter,
            patch_by_tap,
            padded_input_gradient,
            transposed_weights,
            argmax_indices,
            ..
        } = workspace;
        let patches = &self.patches;
        transpose(simd, self.weights.without_biases(), &mut transposed_weights.as_row_block_mut());
        for sample in 0..deltas.row_count() {
            let deltas = self.get_pooled_deltas(deltas, argmax_indices.as_ref(), sample);
            padded_input_gradient.fill(T::ZERO);
            for block in patches.iter_blocks() {
                let patch_count = block.patches.len();
                poller.record_cycles(self.estimate_patch_cycles(patch_count))?;
                deltas.unpool(simd, block.pixels, patch_by_filter);
                let operand = SkipZeros(StridedLhs::row_major(patch_by_filter.view()));
                let lhs = LhsBlock::new(operand, 0..patch_count, 0..self.filter_count());
                let dst = OutputBlock::from(&mut *patch_by_tap);
                matmul(simd, dst, Accumulate::Replace, lhs, transposed_weights.view().into());
                patches.add_patches_to_image(
                    simd,
                    block.patches.start,
                    patch_by_tap.view().slice_rows(0..patch_count),
                    padded_input_gradient,
                );
            }
            patches.crop_image(padded_input_gradient, input_gradient.row_mut(sample));
        }
        Ok(())
    }

    #[inline(always)]
    fn get_pooled_deltas<'a>(
        &self,
        deltas: MatrixView<'a, T>,
        argmax_indices: Option<&'a Matrix<T>>,
        sample: usize,
    ) -> PooledDeltas<'a, T> {
        PooledDeltas {
            deltas: deltas.row(sample),
            argmax_indices: argmax_indices.map_or(&[], |indices| indices.row(sample)),
            pool_area: self.patches.pool_area,
        }
    }
}
