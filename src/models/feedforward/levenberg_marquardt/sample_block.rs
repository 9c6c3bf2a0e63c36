//! The forward and backward pass for a block of samples.
//!
//! Samples are in the SIMD lanes, so the narrow layers of a small network need no padding.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::layout::{LayerLayout, NetworkLayout};
use crate::error::Result;
use crate::kernels::blas1::dot;
use crate::kernels::gemm::{Accumulate, LhsBlock, OutputBlock, Rhs, StridedLhs, matmul};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::bias_activation::scale_by_derivative;
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

#[derive(Clone, Copy)]
pub(crate) struct Dataset<'a> {
    pub(crate) inputs: InputMatrix<'a, f64>,
    pub(crate) targets: MatrixView<'a, f64>,
    pub(crate) sample_weights: Option<&'a [f64]>,
}

pub(super) struct SampleBlock {
    /// See [`NetworkLayout`].
    pub(super) rows: Matrix<f64>,
    pub(super) samples: Range<usize>,
    /// One row of targets per output, followed by the square roots of the sample weights.
    targets: Matrix<f64>,
}

impl SampleBlock {
    pub(super) fn new(layout: &NetworkLayout, capacity: usize) -> Result<Self> {
        let mut rows = Matrix::zeros(layout.row_count, capacity)?;
        for layer in layout.iter_layers() {
            rows.row_mut(layer.get_first_output_row() - 1).fill(1.0);
        }
        let targets = Matrix::zeros(layout.output_count() + 1, capacity)?;
        Ok(Self { rows, samples: 0..0, targets })
    }

    /// Transposes `samples` of `dataset` into the block, unless it already holds them.
    pub(super) fn load_samples(&mut self, dataset: Dataset, samples: Range<usize>) {
        if self.samples == samples {
            return;
        }
        let stride = self.rows.view().stride();
        let inputs = &mut self.rows.padded_mut()[..dataset.inputs.column_count() * stride];
        inputs.fill(0.0);
        let targets = self.targets.padded_mut();
        // The columns after the last sample get a weight of 0, so that their deltas are 0.
        targets.fill(0.0);
        for (column, sample) in samples.clone().enumerate() {
            match dataset.inputs {
                InputMatrix::Dense(matrix) => {
                    for (feature, &value) in matrix.row(sample).iter().enumerate() {
                        inputs[feature * stride + column] = value;
                    }
                }
                InputMatrix::Csr(csr, _) => {
                    for (feature, value) in csr.row(sample) {
                        inputs[feature * stride + column] += value;
                    }
                }
            }
            let root_weight = dataset.sample_weights.map_or(1.0, |weights| weights[sample].sqrt());
            let values = dataset.targets.row(sample).iter().chain([&root_weight]);
            for (row, &value) in values.enumerate() {
                targets[row * stride + column] = value;
            }
        }
        self.samples = samples;
    }

    /// Computes the activations and the weighted residuals, and returns the sum of their squares.
    #[simd]
    pub(super) fn run_forward_pass<S: Simd>(
        &mut self,
        simd: S,
        layout: &NetworkLayout,
        weights: &[f64],
    ) -> f64 {
        let stride = self.rows.view().stride();
        let column_count = self.samples.len();
        let rows = self.rows.padded_mut();
        for layer in layout.iter_layers() {
            let (inputs, outputs) = rows.split_at_mut(layer.get_first_output_row() * stride);
            let outputs = &mut outputs[..layer.unit_count * stride];
            let operand = StridedLhs::transposed(layer.view_weights(weights));
            let lhs = LhsBlock::new(operand, 0..layer.unit_count, 0..layer.input_count);
            let rhs = Rhs { data: &inputs[layer.first_input_row * stride..], stride, column_count };
            matmul(simd, OutputBlock::new(outputs, stride), Accumulate::Replace, lhs, rhs);
            match layer.activation {
                Activation::Identity => {}
                // The usual activation of these networks gets a loop without a branch.
                Activation::Tanh => activate_values(simd, Activation::Tanh, outputs),
                activation => activate_values(simd, activation, outputs),
            }
        }

        let root_weights = self.targets.row(layout.output_count());
        let mut squared_error = 0.0;
        for output in 0..layout.output_count() {
            let (activations, residuals) =
                rows.split_at_mut(layout.get_residual_row(output) * stride);
            let row = layout.output_layer.get_first_output_row() + output;
            let residuals = &mut residuals[..column_count];
            let pairs = activations[row * stride..].iter().zip(self.targets.row(output));
            for ((residual, (value, target)), root_weight) in
                residuals.iter_mut().zip(pairs).zip(root_weights)
            {
                *residual = root_weight * (value - target);
            }
            squared_error += dot(simd, residuals, residuals);
        }
        squared_error
    }

    /// Computes the weighted deltas of every output, from the activations of the forward pass.
    #[simd]
    pub(super) fn run_backward_pass<S: Simd>(
        &mut self,
        simd: S,
        layout: &NetworkLayout,
        weights: &[f64],
    ) {
        let stride = self.rows.view().stride();
        let column_count = self.samples.len();
        let root_weights = self.targets.padded_row(layout.output_count());
        let rows = self.rows.padded_mut();
        for output in 0..layout.output_count() {
            let group_offset = output * layout.rows_per_group;
            let get_delta_start =
                |layer: &LayerLayout| (layer.first_delta_row + group_offset) * stride;

            let mut upper_layer = &layout.output_layer;
            let mut upper_units = output..output + 1;
            let (activations, deltas) = rows.split_at_mut(get_delta_start(upper_layer));
            let deltas = &mut deltas[..root_weights.len()];
            deltas.copy_from_slice(root_weights);
            let outputs = &activations[(upper_layer.get_first_output_row() + output) * stride..];
            scale_by_derivative(simd, upper_layer.activation, outputs, deltas);

            for layer in layout.hidden_layers.iter().rev() {
                let (earlier_rows, upper_deltas) = rows.split_at_mut(get_delta_start(upper_layer));
                let (activations, deltas) = earlier_rows.split_at_mut(get_delta_start(layer));
                let operand = StridedLhs::row_major(upper_layer.view_weights(weights));
                let lhs = LhsBlock::new(operand, 0..layer.unit_count, upper_units);
                let rhs = Rhs { data: upper_deltas, stride, column_count };
                matmul(simd, OutputBlock::new(deltas, stride), Accumulate::Replace, lhs, rhs);
                let outputs = &activations[layer.get_first_output_row() * stride..];
                scale_by_derivative(simd, layer.activation, outputs, deltas);
                upper_layer = layer;
                upper_units = 0..layer.unit_count;
            }
        }
    }
}

#[inline(always)]
fn activate_values<S: Simd>(simd: S, activation: Activation, values: &mut [f64]) {
    for vector in values.as_chunks_mut::<{ f64::LANES }>().0 {
        store(activation.apply::<f64, S>(simd, load(simd, vector)), vector);
    }
}
