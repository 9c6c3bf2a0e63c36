//! The first phase of a minibatch step: the forward and backward passes for one thread's rows.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::blas1::{add_scaled, copy};
use crate::kernels::gemm::{Accumulate, OutputBlock};
use crate::kernels::nn::bias_activation::scale_by_derivative;
use crate::models::feedforward::layers::dense::GradientOperands;
use crate::models::feedforward::layers::workspace::GradientGroups;
use crate::models::feedforward::layers::{Layer, LayerBuffers, LayerWorkspace, run_forward_pass};
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::{EpochInputs, SampleOutputs};
use crate::models::feedforward::training::gather::{SparseBatch, gather_dense_rows};
use crate::models::feedforward::training::split_k::SplitK;
use crate::parallel::ProgressMonitor;
use crate::random::RandomStream;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::Matrix;

/// The buffers for consecutive rows of a batch. The alignment prevents false sharing.
#[repr(align(128))]
pub(super) struct Shard<T> {
    /// The number of rows of the current batch in this shard.
    row_count: usize,
    inputs: ShardInputs<T>,
    pub(super) split_k: Option<SplitK<T>>,
    /// One entry per layer.
    buffers: Vec<LayerBuffers<T>>,
    losses: Vec<f64>,
}

enum ShardInputs<T> {
    /// Has no columns if `split_k` holds the inputs.
    Dense(Matrix<T>),
    Sparse(SparseBatch<T>),
}

/// The read-only data that all shards of a batch use.
#[derive(Clone, Copy)]
pub(super) struct BatchContext<'a, T> {
    pub(super) network: &'a Network<'a, T>,
    pub(super) epoch: &'a EpochInputs<'a, T>,
    /// The divisor of the batch's gradient.
    pub(super) batch_weight: f64,
    pub(super) monitor: &'a ProgressMonitor<'a>,
}

/// Some rows of the weight matrix of one layer.
pub(super) struct WeightRows {
    pub(super) layer_index: usize,
    pub(super) rows: Range<usize>,
    /// The index of the matrix's last row, which holds the biases.
    pub(super) bias_row: usize,
}

impl<T: Float> Shard<T> {
    pub(super) fn new(
        network: &Network<T>,
        epoch: &EpochInputs<T>,
        row_capacity: usize,
        groups: GradientGroups,
        split_feature: Option<usize>,
    ) -> Result<Self> {
        let split_k = (network.layers()[0].as_dense().zip(split_feature))
            .map(|(layer, split)| SplitK::new(layer, epoch, row_capacity, split))
            .transpose()?;
        let feature_count = epoch.inputs.column_count();
        let inputs = match epoch.inputs {
            InputMatrix::Dense(_) => {
                let column_count = if split_k.is_some() { 0 } else { feature_count };
                ShardInputs::Dense(Matrix::zeros(row_capacity, column_count)?)
            }
            InputMatrix::Csr(..) => {
                ShardInputs::Sparse(SparseBatch::new(row_capacity, feature_count)?)
            }
        };
        Ok(Self {
            row_count: 0,
            inputs,
            split_k,
            buffers: network.create_buffers(row_capacity, Some(groups))?,
            losses: allocate_zeros(1, row_capacity)?,
        })
    }

    /// Returns the weighted loss of each row.
    pub(super) fn losses(&self) -> &[f64] {
        &self.losses[..self.row_count]
    }

    /// Computes the losses, deltas and partial gradients of the samples at `positions`. With
    /// split-K on dense inputs, the partial sums must already be computed.
    #[simd]
    pub(super) fn run_forward_backward<S: Simd>(
        &mut self,
        simd: S,
        context: BatchContext<T>,
        positions: Range<usize>,
    ) -> Result {
        // Other threads read this cache line, and even a redundant store would invalidate it.
        if self.row_count != positions.len() {
            self.row_count = positions.len();
        }
        self.sample_dropout_masks(simd, context, positions.clone());
        self.forward(simd, context, positions.clone())?;
        self.compute_output_deltas(simd, context, positions);
        self.backward(simd, context)
    }

    /// Each position and layer has its own random stream, so no mask depends on the sharding.
    fn sample_dropout_masks<S: Simd>(
        &mut self,
        simd: S,
        context: BatchContext<T>,
        positions: Range<usize>,
    ) {
        let layers = context.network.layers();
        for (layer_index, (layer, buffers)) in layers.iter().zip(&mut self.buffers).enumerate() {
            if let Layer::Dropout(dropout) = layer
                && let LayerWorkspace::Dropout(workspace) = &mut buffers.workspace
            {
                for (row, position) in positions.clone().enumerate() {
                    let key = (position * layers.len() + layer_index) as u64;
                    let stream = RandomStream::new(context.epoch.dropout_seed, key);
                    dropout.sample_mask(simd, stream, workspace, row);
                }
            }
        }
    }

    #[inline(always)]
    fn forward<S: Simd>(
        &mut self,
        simd: S,
        context: BatchContext<T>,
        positions: Range<usize>,
    ) -> Result {
        let order = context.epoch.order;
        let inputs = match (&mut self.inputs, context.epoch.inputs) {
            (ShardInputs::Dense(batch), InputMatrix::Dense(all_inputs)) => {
                if self.split_k.is_none() {
                    let features = 0..all_inputs.column_count();
                    gather_dense_rows(simd, all_inputs, order, positions, features, batch);
                }
                InputMatrix::Dense(batch.view().slice_rows(0..self.row_count))
            }
            (ShardInputs::Sparse(batch), InputMatrix::Csr(all_inputs, _)) => {
                batch.select_rows(all_inputs, &order[positions])?;
                batch.get_rows(all_inputs)
            }
            _ => unreachable!("the shard was created for the input format of this epoch"),
        };
        let layers = context.network.layers();
        let mut poller = context.monitor.create_poller();
        if let Some(split_k) = &mut self.split_k
            && let [Layer::Dense(first_layer), other_layers @ ..] = layers
            && let [LayerBuffers { outputs, .. }, other_buffers @ ..] = &mut self.buffers[..]
        {
            split_k.forward(simd, first_layer, inputs, outputs);
            let outputs = InputMatrix::Dense(outputs.view().slice_rows(0..self.row_count));
            run_forward_pass(simd, other_layers, outputs, other_buffers, &mut poller)
        } else {
            run_forward_pass(simd, layers, inputs, &mut self.buffers, &mut poller)
        }
    }

    #[inline(always)]
    fn compute_output_deltas<S: Simd>(
        &mut self,
        simd: S,
        context: BatchContext<T>,
        positions: Range<usize>,
    ) {
        let BatchContext { network, epoch, batch_weight, .. } = context;
        let last_index = network.layers().len() - 1;
        let buffers = &mut self.buffers[last_index];
        let activation = network.layers()[last_index].activation();
        let unit_count = network.output_size();
        let scale = batch_weight.recip();
        for (row, position) in positions.clone().enumerate() {
            epoch.prefetch_targets(position + epoch.batch_size);
            let padded_values = buffers.outputs.padded_row(row);
            let outputs = SampleOutputs { padded_values, unit_count, activation };
            let deltas = buffers.deltas.padded_row_mut(row);
            self.losses[row] = epoch.compute_output_deltas(simd, position, outputs, scale, deltas);
        }
        epoch.finalize_losses(simd, positions.start, &mut self.losses[..self.row_count]);
    }

    fn backward<S: Simd>(&mut self, simd: S, context: BatchContext<T>) -> Result {
        let layers = context.network.layers();
        let row_count = self.row_count;
        let mut poller = context.monitor.create_poller();
        for (index, layer) in layers.iter().enumerate().rev() {
            let (earlier_buffers, later_buffers) = self.buffers.split_at_mut(index);
            let buffers = &mut later_buffers[0];
            let inputs = get_gradient_inputs(&self.inputs, earlier_buffers, row_count);
            layer.compute_partial_gradients(simd, inputs, buffers, row_count, &mut poller)?;
            if let Some(previous) = earlier_buffers.last_mut() {
                layer.backward(simd, buffers, row_count, &mut previous.deltas, &mut poller)?;
                let activation = layers[index - 1].activation();
                let outputs = previous.outputs.view().slice_rows(0..row_count).data();
                scale_by_derivative(simd, activation, outputs, previous.deltas.padded_mut());
            }
        }
        Ok(())
    }

    /// Computes this shard's contribution to the gradient of `weight_rows` into `dst`.
    #[inline(always)]
    pub(super) fn compute_gradient<S: Simd>(
        &self,
        simd: S,
        dst: OutputBlock<T>,
        mut accumulate: Accumulate,
        weight_rows: &WeightRows,
    ) {
        let WeightRows { layer_index, bias_row, .. } = *weight_rows;
        let rows = weight_rows.rows.clone();
        let buffers = &self.buffers[layer_index];
        if let Some(partial_gradients) = buffers.workspace.partial_gradients() {
            for gradient in partial_gradients.get_gradients(self.row_count) {
                let values = gradient.view().slice_rows(rows.clone()).data();
                match accumulate {
                    Accumulate::Replace => copy(simd, dst.data, values),
                    Accumulate::Add => {
                        add_scaled(simd, &mut dst.data[..values.len()], T::ONE, values);
                    }
                }
                accumulate = Accumulate::Add;
            }
            return;
        }
        // Only dense layers have weights but no partial gradients.
        let deltas = buffers.deltas.view().slice_rows(0..self.row_count);
        let inputs =
            get_gradient_inputs(&self.inputs, &self.buffers[..layer_index], self.row_count);
        match (inputs, &self.split_k) {
            (InputMatrix::Dense(_), Some(split_k)) if layer_index == 0 => {
                split_k.compute_gradient(simd, dst, accumulate, deltas, rows);
            }
            _ => {
                let samples = 0..self.row_count;
                let operands = GradientOperands { inputs, input_size: bias_row, deltas, samples };
                operands.compute_gradient(simd, dst, accumulate, rows);
            }
        }
    }
}

/// Returns the inputs of the layer that follows `earlier_buffers`. Sparse inputs are transposed.
#[inline(always)]
fn get_gradient_inputs<'a, T: Float>(
    shard_inputs: &'a ShardInputs<T>,
    earlier_buffers: &'a [LayerBuffers<T>],
    row_count: usize,
) -> InputMatrix<'a, T> {
    let matrix = match (earlier_buffers.last(), shard_inputs) {
        (Some(previous), _) => &previous.outputs,
        (None, ShardInputs::Dense(batch)) => batch,
        (None, ShardInputs::Sparse(batch)) => return batch.get_transposed_rows(),
    };
    InputMatrix::Dense(matrix.view().slice_rows(0..row_count))
}
