//! One epoch with a batch size of 1, for networks that have only dense layers.
//!
//! Such a step is limited by latency and not by arithmetic, so it runs on one thread, with
//! matrix-vector kernels.

use std::mem;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::blas1::dot;
use crate::kernels::gemm::gemv::{combine_panel_rows, combine_rows, dot_rows};
use crate::kernels::gemm::{Panel, Rhs};
use crate::kernels::nn::activation::{Activation, softmax};
use crate::kernels::nn::parameter_update::{GradientBlock, Moments, ParameterBlock};
use crate::models::feedforward::layers::Layer;
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::{
    EpochInputs, EpochTotals, SampleOutputs, estimate_training_cycles,
};
use crate::models::feedforward::training::optimizer::{Optimizer, Step};
use crate::models::feedforward::training::transposed_layer::TransposedLayer;
use crate::parallel::InterruptPoller;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, splat, store};
use crate::storage::allocation::allocate_zeros;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::Matrix;

/// A sample is prefetched this many steps before it is used.
const PREFETCH_DISTANCE_STEPS: usize = 4;
/// The losses of this many steps are finalized and summed together.
const LOSSES_PER_CHUNK: usize = 32;

/// A dense layer whose slices are computed once per epoch. Computing them in every step would take
/// a third of the step.
struct OnlineLayer<'a, T> {
    unit_count: usize,
    activation: Activation,
    parameters: ParameterBlock<'a, T>,
    /// Whether `parameters` belongs to a [`TransposedLayer`].
    is_transposed: bool,
    /// The padding of a hidden layer's outputs is zero.
    padded_outputs: &'a mut [T],
    /// Has the padded width of `parameters`.
    padded_deltas: &'a mut [T],
}

pub(super) fn train_epoch<T: Float, S: Simd>(
    simd: S,
    network: &mut Network<T>,
    optimizer: &mut Optimizer,
    moments: &mut [Moments<T>],
    epoch: &EpochInputs<T>,
    poller: InterruptPoller,
) -> Result<EpochTotals> {
    let cycles_per_step = estimate_training_cycles(network, 1);
    let activations: Vec<_> = network.layers().iter().map(Layer::activation).collect();
    let weights = network.enumerate_weights_mut().map(|(_, weights)| weights);
    let mut states: Vec<_> = weights.zip(moments).collect();
    // A transposed layer loads its inputs as whole vectors, which a sample's row does not allow.
    let mut transposed = match &states[..] {
        [_, .., (weights, moments)] => TransposedLayer::new(weights, moments)?,
        _ => None,
    };
    let mut buffers = states
        .iter()
        .map(|(weights, _)| Matrix::zeros(2, weights.row_count().max(weights.column_count())))
        .collect::<Result<Vec<_>>>()?;

    let mut layers = Vec::with_capacity(states.len());
    let last_index = states.len() - 1;
    let mut transposed_output_layer = transposed.as_mut();
    for (index, ((weights, moments), buffer)) in states.iter_mut().zip(&mut buffers).enumerate() {
        let unit_count = weights.column_count();
        let transposed = transposed_output_layer.take_if(|_| index == last_index);
        let is_transposed = transposed.is_some();
        let (weights, moments) = match transposed {
            Some(TransposedLayer { weights, moments }) => (weights, moments),
            None => (&mut **weights, &mut **moments),
        };
        let stride = buffer.view().stride();
        let (outputs, deltas) = buffer.padded_mut().split_at_mut(stride);
        layers.push(OnlineLayer {
            unit_count,
            activation: activations[index],
            is_transposed,
            padded_outputs: &mut outputs[..unit_count.next_multiple_of(T::LANES)],
            padded_deltas: &mut deltas[..weights.column_count().next_multiple_of(T::LANES)],
            parameters: ParameterBlock::new(weights, moments),
        });
    }
    let totals = run_steps(simd, &mut layers, optimizer, epoch, cycles_per_step, poller)?;
    if let Some(transposed) = transposed {
        let (weights, moments) = &mut states[last_index];
        transposed.write_back(weights, moments);
    }
    Ok(totals)
}

#[simd]
fn run_steps<T: Float, S: Simd>(
    simd: S,
    layers: &mut [OnlineLayer<T>],
    optimizer: &mut Optimizer,
    epoch: &EpochInputs<T>,
    cycles_per_step: usize,
    mut poller: InterruptPoller,
) -> Result<EpochTotals> {
    let mut densified_row = allocate_zeros::<T>(1, epoch.inputs.column_count())?;
    let mut losses = [0.0; LOSSES_PER_CHUNK];
    let mut totals = EpochTotals { sample_count: epoch.order.len(), ..EpochTotals::default() };

    for (position, &sample) in epoch.order.iter().enumerate() {
        epoch.prefetch_inputs(position + PREFETCH_DISTANCE_STEPS);
        epoch.prefetch_targets(position + PREFETCH_DISTANCE_STEPS);
        let sample_inputs = get_dense_row(epoch.inputs, sample as usize, &mut densified_row);
        let step = optimizer.next_step(epoch.alpha, 1);

        let mut inputs = sample_inputs;
        for layer in &mut *layers {
            if step.penalty_factor > 0.0 {
                totals.penalty += step.penalty_factor * layer.sum_squared_weights(simd);
            }
            inputs = layer.forward(simd, inputs);
        }

        let (output_layer, hidden_layers) = layers.split_last_mut().expect("a network has layers");
        let loss_count = position % LOSSES_PER_CHUNK + 1;
        losses[loss_count - 1] = output_layer.compute_output_deltas(simd, epoch, position);
        if loss_count == LOSSES_PER_CHUNK || position + 1 == epoch.order.len() {
            epoch.finalize_losses(simd, position + 1 - loss_count, &mut losses[..loss_count]);
            totals.loss += losses[..loss_count].iter().sum::<f64>();
        }

        let mut next_layer = output_layer;
        for layer in hidden_layers.iter_mut().rev() {
            layer.compute_hidden_deltas(simd, next_layer);
            next_layer = layer;
        }

        let mut inputs = sample_inputs;
        for layer in &mut *layers {
            layer.update_weights(simd, inputs, &step);
            inputs = layer.padded_outputs;
        }
        poller.record_cycles(cycles_per_step)?;
    }
    Ok(totals)
}

/// Returns row `sample` of `inputs`. A sparse row is expanded into `buffer`.
#[inline(always)]
fn get_dense_row<'a, T: Float>(
    inputs: InputMatrix<'a, T>,
    sample: usize,
    buffer: &'a mut [T],
) -> &'a [T] {
    match inputs {
        InputMatrix::Dense(inputs) => inputs.row(sample),
        InputMatrix::Csr(csr, _) => {
            buffer.fill(T::ZERO);
            for (column, value) in csr.row(sample) {
                buffer[column] += value;
            }
            buffer
        }
    }
}

/// Zeroes the lanes from `lane_count` on.
#[inline(always)]
fn zero_padding<T: Float, S: Simd>(
    simd: S,
    vector: Vector<T, S>,
    lane_count: usize,
) -> Vector<T, S> {
    if lane_count >= T::LANES {
        return vector;
    }
    let lane_limit = T::from_f64(f64::from(lane_count as u8));
    get_lane_indices::<T, S>(simd).simd_lt(lane_limit).select(vector, splat(simd, T::ZERO))
}

impl<T: Float> OnlineLayer<'_, T> {
    /// Returns the weights without the row of biases, and that row.
    #[inline(always)]
    fn split_weights(&mut self) -> (Panel<'_, T>, &[T]) {
        let stride = self.parameters.weights.stride();
        let bias_offset = self.parameters.bias_row * stride;
        let (data, biases) = self.parameters.weights.data_mut().split_at(bias_offset);
        (Panel { data, stride }, biases)
    }

    #[inline(always)]
    fn sum_squared_weights<S: Simd>(&mut self, simd: S) -> f64 {
        let (weights, _) = self.split_weights();
        dot(simd, weights.data, weights.data).to_f64()
    }

    /// Computes the outputs, and returns them with their padding. `inputs` may be padded.
    #[inline(always)]
    fn forward<S: Simd>(&mut self, simd: S, inputs: &[T]) -> &[T] {
        let Self { activation, unit_count, is_transposed, .. } = *self;
        let outputs = mem::take(&mut self.padded_outputs);
        let row_count = self.parameters.bias_row;
        let (weights, biases) = self.split_weights();
        if is_transposed {
            let net_inputs = dot_rows(simd, weights, unit_count, inputs) + load(simd, biases);
            store(activation.apply::<T, S>(simd, net_inputs), outputs);
        } else {
            combine_rows(
                simd,
                &inputs[..row_count],
                Rhs { data: weights.data, stride: weights.stride, column_count: unit_count },
                #[inline(always)]
                |column, sums| {
                    let net_inputs = sums + load(simd, &biases[column..]);
                    let values = activation.apply::<T, S>(simd, net_inputs);
                    store(
                        zero_padding::<T, S>(simd, values, unit_count - column),
                        &mut outputs[column..],
                    );
                },
            );
        }
        if activation == Activation::Softmax {
            softmax(simd, outputs, unit_count);
        }
        self.padded_outputs = outputs;
        self.padded_outputs
    }

    /// Returns the raw loss; see [`EpochInputs::compute_output_deltas`].
    #[inline(always)]
    fn compute_output_deltas<S: Simd>(
        &mut self,
        simd: S,
        epoch: &EpochInputs<T>,
        position: usize,
    ) -> f64 {
        let outputs = SampleOutputs {
            padded_values: self.padded_outputs,
            unit_count: self.unit_count,
            activation: self.activation,
        };
        epoch.compute_output_deltas(simd, position, outputs, 1.0, self.padded_deltas)
    }

    /// Computes `δ = (W_next · δ_next) ⊙ f′`.
    #[inline(always)]
    fn compute_hidden_deltas<S: Simd>(&mut self, simd: S, next_layer: &mut Self) {
        let Self { activation, unit_count, .. } = *self;
        let next_deltas = &*next_layer.padded_deltas;
        let stride = next_layer.parameters.weights.stride();
        let data = next_layer.parameters.weights.data_mut();
        for first_unit in (0..unit_count).step_by(T::LANES) {
            let lane_count = (unit_count - first_unit).min(T::LANES);
            let sums = if next_layer.is_transposed {
                let panel = Panel { data: &data[first_unit..], stride };
                combine_panel_rows::<T, S, 1, 2>(simd, &next_deltas[..next_layer.unit_count], panel)
                    [0]
            } else {
                let panel = Panel { data: &data[first_unit * stride..], stride };
                dot_rows(simd, panel, lane_count, next_deltas)
            };
            let outputs = load(simd, &self.padded_outputs[first_unit..]);
            let derivative = activation.compute_derivative_from_output::<T, S>(simd, outputs);
            let deltas = sums * zero_padding::<T, S>(simd, derivative, lane_count);
            store(deltas, &mut self.padded_deltas[first_unit..]);
        }
    }

    /// `inputs` may be padded, and must be if the layer is transposed.
    #[inline(always)]
    fn update_weights<S: Simd>(&mut self, simd: S, inputs: &[T], step: &Step<T>) {
        let deltas = &*self.padded_deltas;
        let (values, row_factors) =
            if self.is_transposed { (inputs, deltas) } else { (deltas, inputs) };
        let row_factors = &row_factors[..self.parameters.bias_row];
        let gradient = GradientBlock { first_row: 0, values, stride: 0, row_factors };
        step.apply(simd, &mut self.parameters, gradient, Some(deltas));
        if step.should_flush {
            self.parameters.flush_tiny_values(simd);
        }
    }
}
