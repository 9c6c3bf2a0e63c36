//! A fully connected layer, applied to a batch of rows.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::gemm::{
    Accumulate, LhsBlock, OutputBlock, Rhs, SkipZeros, StridedLhs, matmul, split_range_evenly,
};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::bias_activation::{add_bias_and_activate, compute_bias_gradient};
use crate::kernels::transpose::transpose;
use crate::models::feedforward::layers::weights::Weights;
use crate::models::feedforward::layers::workspace::{PartialGradients, WorkspaceConfig};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

/// The backward pass transposes the weights of this many vectors of inputs at a time.
const MAX_TRANSPOSED_VECTORS: usize = 28;

pub(crate) struct Dense<'a, T> {
    input_size: usize,
    pub(super) activation: Activation,
    /// The rows after those of `borrowed_weights`, and the biases.
    pub(super) weights: Weights<T>,
    borrowed_weights: Option<BorrowedWeights<'a, T>>,
}

/// The first `row_count` rows of the weights, read directly from the caller's unpadded array.
struct BorrowedWeights<'a, T> {
    all_rows: MatrixView<'a, T>,
    row_count: usize,
}

pub(crate) struct DenseWorkspace<T> {
    /// A block of `Wᵀ`. Each thread transposes its own, which is faster than reading a shared one
    /// from another core's cache.
    transposed_weights: Matrix<T>,
    pub(super) partial_gradients: Option<PartialGradients<T>>,
}

impl<'a, T: Float> Dense<'a, T> {
    /// Copies `weights`, which has one row per input and one column per unit.
    pub(crate) fn new(
        weights: MatrixView<T>,
        biases: &[T],
        activation: Activation,
    ) -> Result<Self> {
        Ok(Self {
            input_size: weights.row_count(),
            activation,
            weights: Weights::new(weights, biases)?,
            borrowed_weights: None,
        })
    }

    /// Like [`Self::new`], but reads most of `weights` in place. Until
    /// [`Self::copy_borrowed_weights`], the layer supports only [`Self::forward`].
    pub(crate) fn with_borrowed_weights(
        weights: MatrixView<'a, T>,
        biases: &[T],
        activation: Activation,
    ) -> Result<Self> {
        let input_size = weights.row_count();
        let unit_count = weights.column_count();
        // Rows are loaded as whole vectors. Copy the last ones, where that would overrun the array.
        let overread = unit_count.next_multiple_of(T::LANES) - unit_count;
        let row_count = input_size.saturating_sub(overread.div_ceil(unit_count));
        Ok(Self {
            input_size,
            activation,
            weights: Weights::new(weights.slice_rows(row_count..input_size), biases)?,
            borrowed_weights: (row_count > 0)
                .then_some(BorrowedWeights { all_rows: weights, row_count }),
        })
    }

    /// Replaces borrowed weights by a copy, after which the layer supports every pass.
    pub(crate) fn copy_borrowed_weights(&mut self) -> Result {
        if let Some(borrowed) = self.borrowed_weights.take() {
            let biases = &self.weights.padded_biases()[..self.output_size()];
            self.weights = Weights::new(borrowed.all_rows, biases)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn input_size(&self) -> usize {
        self.input_size
    }

    #[inline(always)]
    pub(crate) fn output_size(&self) -> usize {
        self.weights.matrix.column_count()
    }

    /// Returns the rows of the weights that belong to `inputs`.
    #[inline(always)]
    pub(crate) fn get_weight_rows(&self, inputs: Range<usize>) -> MatrixView<'_, T> {
        debug_assert!(self.borrowed_weights.is_none());
        self.weights.matrix.view().slice_rows(inputs)
    }

    /// Assumes two vector multiply-adds per cycle.
    pub(super) fn estimate_cycles(&self) -> usize {
        self.input_size * self.output_size().div_ceil(T::LANES) / 2
    }

    pub(super) fn create_workspace(&self, config: WorkspaceConfig) -> Result<DenseWorkspace<T>> {
        let transposed_weights = Matrix::zeros(
            if config.needs_input_gradient() { self.output_size() } else { 0 },
            self.input_size.min(MAX_TRANSPOSED_VECTORS * T::LANES),
        )?;
        let partial_gradients = config
            .gradient_groups
            .filter(|groups| groups.includes_dense_layers)
            .map(|groups| PartialGradients::new(&self.weights.matrix, config.row_capacity, groups))
            .transpose()?;
        Ok(DenseWorkspace { transposed_weights, partial_gradients })
    }

    /// Computes `outputs = f(inputs · W + b)`.
    pub(super) fn forward<S: Simd>(
        &self,
        simd: S,
        inputs: InputMatrix<T>,
        outputs: &mut Matrix<T>,
    ) {
        let row_count = inputs.row_count();
        let mut first_owned_row = 0;
        if let Some(borrowed) = &self.borrowed_weights {
            let lhs = LhsBlock::new(inputs, 0..row_count, 0..borrowed.row_count);
            let rhs = Rhs::from(borrowed.all_rows);
            matmul(simd, OutputBlock::from(&mut *outputs), Accumulate::Replace, lhs, rhs);
            first_owned_row = borrowed.row_count;
        }
        if first_owned_row < self.input_size {
            let lhs = LhsBlock::new(inputs, 0..row_count, first_owned_row..self.input_size);
            let rhs = Rhs::from(self.weights.matrix.view());
            let accumulate = Accumulate::replace_if(first_owned_row == 0);
            matmul(simd, OutputBlock::from(&mut *outputs), accumulate, lhs, rhs);
        }
        self.activate_sums(simd, outputs, row_count);
    }

    /// Replaces the first `row_count` rows of `sums` by `f(sums + b)`.
    #[inline(always)]
    pub(crate) fn activate_sums<S: Simd>(&self, simd: S, sums: &mut Matrix<T>, row_count: usize) {
        add_bias_and_activate(simd, self.activation, self.weights.padded_biases(), sums, row_count);
    }

    /// Computes `input_gradient = deltas · Wᵀ`.
    pub(super) fn backward<S: Simd>(
        &self,
        simd: S,
        deltas: MatrixView<T>,
        input_gradient: &mut Matrix<T>,
        workspace: &mut DenseWorkspace<T>,
    ) {
        let transposed_weights = &mut workspace.transposed_weights;
        let operand = SkipZeros(StridedLhs::row_major(deltas));
        let lhs = LhsBlock::new(operand, 0..deltas.row_count(), 0..deltas.column_count());
        let mut dst = OutputBlock::from(input_gradient);
        let vector_count = self.input_size.div_ceil(T::LANES);
        for vectors in split_range_evenly(0..vector_count, MAX_TRANSPOSED_VECTORS) {
            let inputs = vectors.start * T::LANES..self.input_size.min(vectors.end * T::LANES);
            let weights = self.get_weight_rows(inputs.clone());
            transpose(simd, weights, &mut transposed_weights.as_row_block_mut());
            let rhs = Rhs { column_count: inputs.len(), ..transposed_weights.view().into() };
            matmul(simd, dst.submatrix_mut(0, inputs.start), Accumulate::Replace, lhs.clone(), rhs);
        }
    }

    /// Computes the gradient of each group of rows, if `workspace` has partial gradients.
    #[inline(always)]
    pub(super) fn compute_partial_gradients<S: Simd>(
        &self,
        simd: S,
        inputs: InputMatrix<T>,
        deltas: MatrixView<T>,
        workspace: &mut DenseWorkspace<T>,
    ) {
        let Some(partial_gradients) = &mut workspace.partial_gradients else { return };
        for (samples, gradient) in partial_gradients.iter_groups_mut(deltas.row_count()) {
            let operands =
                GradientOperands { inputs, input_size: self.input_size, deltas, samples };
            let weight_rows = 0..gradient.row_count();
            operands.compute_gradient(simd, gradient.into(), Accumulate::Replace, weight_rows);
        }
    }
}

/// The operands of a dense layer's gradient, `inputsᵀ · deltas`, summed over `samples`.
pub(crate) struct GradientOperands<'a, T> {
    /// Dense inputs have one row per sample. Sparse inputs are transposed: one row per feature.
    pub(crate) inputs: InputMatrix<'a, T>,
    pub(crate) input_size: usize,
    pub(crate) deltas: MatrixView<'a, T>,
    pub(crate) samples: Range<usize>,
}

impl<T: Float> GradientOperands<'_, T> {
    /// Computes the gradient of `weight_rows` into `dst`. Row `input_size` belongs to the biases.
    #[simd]
    pub(crate) fn compute_gradient<S: Simd>(
        &self,
        simd: S,
        mut dst: OutputBlock<T>,
        accumulate: Accumulate,
        weight_rows: Range<usize>,
    ) {
        let features = weight_rows.start..weight_rows.end.min(self.input_size);
        let samples = self.samples.clone();
        let deltas = Rhs::from(self.deltas.slice_rows(samples.clone()));
        if weight_rows.end > self.input_size {
            let bias_dst = dst.submatrix_mut(features.len(), 0);
            compute_bias_gradient(simd, bias_dst, accumulate, deltas, samples.len());
        }
        match self.inputs {
            InputMatrix::Dense(inputs) => {
                let operand = SkipZeros(StridedLhs::transposed(inputs));
                matmul(simd, dst, accumulate, LhsBlock::new(operand, features, samples), deltas);
            }
            InputMatrix::Csr(transposed_inputs, _) => {
                let lhs = LhsBlock::new(transposed_inputs, features, samples);
                matmul(simd, dst, accumulate, lhs, deltas);
            }
        }
    }
}
