//! One Gibbs step, from the visible units to the hidden units and back.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::layer::{Layer, ROWS_PER_CHUNK, pad_biases, plan_layer};
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::blas1::dot;
use crate::kernels::gemm::{Accumulate, LhsBlock, OutputBlock, Rhs, matmul};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::bias_activation::add_bias_and_activate;
use crate::kernels::transpose::transpose;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

/// Up to this many samples, dot products are faster than a product with a partly empty vector.
const MAX_ROWS_FOR_DOT_PRODUCTS: usize = 2;

pub(crate) struct GibbsStep<'a, T> {
    pub(crate) inputs: InputMatrix<'a, T>,
    /// One row per visible unit.
    pub(crate) weights: MatrixView<'a, T>,
    pub(crate) visible_biases: &'a [T],
    pub(crate) hidden_biases: &'a [T],
    /// Uniform on [0, 1): those of the hidden units of all samples, then those of the visible units.
    pub(crate) variates: &'a [f64],
}

struct Workspace<T> {
    hidden: Matrix<T>,
    visible: Matrix<T>,
}

impl<T: Float> GibbsStep<'_, T> {
    pub(crate) fn plan_rows(&self) -> RowPlan {
        let row_count = self.inputs.row_count();
        let layer_cycles = plan_layer(1, self.weights).estimated_cycles();
        RowPlan::new(row_count, 2 * layer_cycles + 4 * self.weights.row_count())
            .with_rows_per_chunk(ROWS_PER_CHUNK)
    }

    /// Writes the new visible states to `states`.
    pub(crate) fn run(&self, executor: &mut Executor, states: &mut [bool]) -> Result {
        let Self { inputs, weights, variates, .. } = *self;
        let row_count = inputs.row_count();
        let (visible_count, hidden_count) = (weights.row_count(), weights.column_count());
        check_size("the column count of inputs", inputs.column_count(), visible_count)?;
        let variate_count = row_count.saturating_mul(hidden_count + visible_count);
        check_size("the length of variates", variates.len(), variate_count)?;
        let hidden_layer = Layer::new(weights, self.hidden_biases, row_count)?;
        let visible_biases = pad_biases(self.visible_biases, visible_count)?;
        // Only a whole chunk of samples amortizes this copy.
        let transposed_weights =
            (row_count >= ROWS_PER_CHUNK).then(|| create_transpose(weights)).transpose()?;
        let chunk_size = ROWS_PER_CHUNK.min(row_count);
        executor.map_rows_init(
            self.plan_rows(),
            (inputs, variates.split_at(row_count * hidden_count), states),
            || {
                let hidden = Matrix::zeros(chunk_size, hidden_count)?;
                Ok(Workspace { hidden, visible: Matrix::zeros(chunk_size, visible_count)? })
            },
            |workspace, (inputs, (hidden_variates, visible_variates), states), _| {
                dispatch!(simd => {
                    workspace.sample_hidden(simd, &hidden_layer, inputs, hidden_variates);
                    workspace.compute_visible_sums(simd, weights, transposed_weights.as_ref(), inputs.row_count())?;
                    workspace.sample_visible(simd, &visible_biases, visible_variates, states);
                });
                Ok(())
            },
        )
    }
}

impl<T: Float> Workspace<T> {
    #[simd]
    fn sample_hidden<S: Simd>(
        &mut self,
        simd: S,
        layer: &Layer<T>,
        inputs: InputMatrix<T>,
        variates: &[f64],
    ) {
        layer.compute_outputs(simd, inputs, Activation::Sigmoid, &mut self.hidden);
        for (row, variates) in variates.chunks_exact(self.hidden.column_count()).enumerate() {
            for (value, &variate) in self.hidden.row_mut(row).iter_mut().zip(variates) {
                *value = if variate < value.to_f64() { T::ONE } else { T::ZERO };
            }
        }
    }

    /// Computes `visible = hidden·weightsᵀ` for the first `row_count` rows.
    #[simd]
    fn compute_visible_sums<S: Simd>(
        &mut self,
        simd: S,
        weights: MatrixView<T>,
        transposed_weights: Option<&Matrix<T>>,
        row_count: usize,
    ) -> Result {
        let hidden = self.hidden.view().slice_rows(0..row_count);
        if let Some(transposed_weights) = transposed_weights {
            let lhs =
                LhsBlock::new(InputMatrix::Dense(hidden), 0..row_count, 0..hidden.column_count());
            let rhs = Rhs::from(transposed_weights.view());
            matmul(simd, OutputBlock::from(&mut self.visible), Accumulate::Replace, lhs, rhs);
        } else if row_count <= MAX_ROWS_FOR_DOT_PRODUCTS {
            for row in 0..row_count {
                for (unit, sum) in self.visible.row_mut(row).iter_mut().enumerate() {
                    *sum = dot(simd, weights.row(unit), hidden.row(row));
                }
            }
        } else {
            let transposed_hidden = create_transpose(hidden)?;
            let mut sums = Matrix::zeros(weights.row_count(), row_count)?;
            let (lhs, rhs) = (LhsBlock::from(weights), Rhs::from(transposed_hidden.view()));
            matmul(simd, OutputBlock::from(&mut sums), Accumulate::Replace, lhs, rhs);
            transpose(simd, sums.view(), &mut self.visible.as_row_block_mut());
        }
        Ok(())
    }

    #[simd]
    fn sample_visible<S: Simd>(
        &mut self,
        simd: S,
        biases: &Matrix<T>,
        variates: &[f64],
        states: &mut [bool],
    ) {
        let visible = &mut self.visible;
        let unit_count = visible.column_count();
        let row_count = states.len() / unit_count;
        add_bias_and_activate(simd, Activation::Sigmoid, biases.padded_row(0), visible, row_count);
        for row in 0..row_count {
            let pairs = visible.row(row).iter().zip(&variates[row * unit_count..]);
            for (state, (probability, &variate)) in states[row * unit_count..].iter_mut().zip(pairs)
            {
                *state = variate < probability.to_f64();
            }
        }
    }
}

fn create_transpose<T: Float>(source: MatrixView<T>) -> Result<Matrix<T>> {
    let mut target = Matrix::zeros(source.column_count(), source.row_count())?;
    dispatch!(simd => transpose(simd, source, &mut target.as_row_block_mut()));
    Ok(target)
}
