//! The response of one layer to the states of the other.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::gemm::{Accumulate, LhsBlock, MR, OutputBlock, Rhs, matmul};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::bias_activation::add_bias_and_activate;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

pub(super) const ROWS_PER_CHUNK: usize = 16 * MR;

pub(crate) fn plan_layer<T: Float>(row_count: usize, weights: MatrixView<T>) -> RowPlan {
    let cycles_per_row = (weights.row_count() + 32) * weights.column_count().div_ceil(T::LANES);
    RowPlan::new(row_count, cycles_per_row).with_rows_per_chunk(ROWS_PER_CHUNK)
}

/// Weights with one row per input, and one bias per column.
pub(super) struct Layer<'a, T> {
    weights: MatrixView<'a, T>,
    /// The last rows of `weights`, or all of them, with padding. The others are read in place.
    copied_rows: Matrix<T>,
    biases: Matrix<T>,
}

impl<'a, T: Float> Layer<'a, T> {
    /// Prepares the layer for a total of `row_count` input rows.
    pub(super) fn new(weights: MatrixView<'a, T>, biases: &[T], row_count: usize) -> Result<Self> {
        let (input_count, unit_count) = (weights.row_count(), weights.column_count());
        // The product reads whole vectors, which must not extend past the last row. Many input rows
        // amortize an aligned copy of all rows.
        let overread_count = (unit_count.next_multiple_of(T::LANES) - 1) / unit_count;
        let borrowed_count =
            if row_count < ROWS_PER_CHUNK { input_count.saturating_sub(overread_count) } else { 0 };
        Ok(Self {
            weights,
            copied_rows: Matrix::from_view(weights.slice_rows(borrowed_count..input_count))?,
            biases: pad_biases(biases, unit_count)?,
        })
    }

    /// Writes `activation(inputs·weights + biases)` to the first rows of `outputs`.
    #[simd]
    pub(super) fn compute_outputs<S: Simd>(
        &self,
        simd: S,
        inputs: InputMatrix<T>,
        activation: Activation,
        outputs: &mut Matrix<T>,
    ) {
        let borrowed_count = inputs.column_count() - self.copied_rows.row_count();
        let depths = [0..borrowed_count, borrowed_count..inputs.column_count()];
        for (depth, weights) in depths.into_iter().zip([self.weights, self.copied_rows.view()]) {
            if !depth.is_empty() {
                let accumulate = Accumulate::replace_if(depth.start == 0);
                let lhs = LhsBlock::new(inputs, 0..inputs.row_count(), depth);
                matmul(simd, OutputBlock::from(&mut *outputs), accumulate, lhs, Rhs::from(weights));
            }
        }
        let biases = self.biases.padded_row(0);
        add_bias_and_activate(simd, activation, biases, outputs, inputs.row_count());
    }
}

pub(super) fn pad_biases<T: Float>(biases: &[T], unit_count: usize) -> Result<Matrix<T>> {
    check_size("the length of biases", biases.len(), unit_count)?;
    Matrix::from_view(MatrixView::new(biases, 1, unit_count))
}

/// Writes `activation(inputs·weights + biases)` to `outputs`.
pub(crate) fn compute_layer_outputs<T: Float>(
    executor: &mut Executor,
    inputs: InputMatrix<T>,
    weights: MatrixView<T>,
    biases: &[T],
    activation: Activation,
    outputs: &mut [T],
) -> Result {
    let unit_count = weights.column_count();
    check_size("the column count of inputs", inputs.column_count(), weights.row_count())?;
    let layer = Layer::new(weights, biases, inputs.row_count())?;
    executor.map_rows_init(
        plan_layer(inputs.row_count(), weights),
        (inputs, outputs),
        || Matrix::zeros(ROWS_PER_CHUNK.min(inputs.row_count()), unit_count),
        |sums, (inputs, outputs), _| {
            dispatch!(simd => layer.compute_outputs(simd, inputs, activation, sums));
            for (row, output) in outputs.chunks_exact_mut(unit_count).enumerate() {
                output.copy_from_slice(sums.row(row));
            }
            Ok(())
        },
    )
}
