//! The second phase of a minibatch step: the weight update.
//!
//! The gradient is computed and applied one chunk of weight rows at a time, so it stays in the
//! cache.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::blas1::{add_scaled, dot};
use crate::kernels::gemm::{Accumulate, OutputBlock, split_range_evenly};
use crate::kernels::nn::parameter_update::{GradientBlock, Moments, ParameterBlock};
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::optimizer::Step;
use crate::models::feedforward::training::partition::BatchShards;
use crate::models::feedforward::training::shard::WeightRows;
use crate::models::feedforward::training::weight_partition::{
    Assignment, LayerCost, ROWS_PER_BLOCK, partition_weights,
};
use crate::parallel::{Executor, InterruptPoller};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;
use crate::tuning;

const MAX_BLOCKS_PER_CHUNK: usize = 20;
const MAX_ROWS_PER_CHUNK: usize = MAX_BLOCKS_PER_CHUNK * ROWS_PER_BLOCK;
/// The estimated cycles of the update rule for one vector of weights.
const UPDATE_CYCLES_PER_VECTOR: usize = 8;

/// The L2 penalty of the epoch so far, per trainable layer and block of rows.
pub(super) struct Penalties(Vec<Vec<f64>>);

impl Penalties {
    pub(super) fn new<T: Float>(network: &Network<T>) -> Result<Self> {
        let create_blocks =
            |weights: &Matrix<T>| allocate_zeros(1, weights.row_count().div_ceil(ROWS_PER_BLOCK));
        network.iter_weights().map(create_blocks).collect::<Result<_>>().map(Self)
    }

    pub(super) fn sum(&self) -> f64 {
        self.0.iter().flatten().sum()
    }
}

/// Everything that a step modifies.
pub(super) struct UpdateTargets<'a, 'network, T> {
    pub(super) network: &'a mut Network<'network, T>,
    pub(super) moments: &'a mut [Moments<T>],
    pub(super) penalties: &'a mut Penalties,
}

pub(super) struct WeightUpdater<T> {
    /// One matrix per thread. Its rows hold the gradient of one chunk, and one term of it.
    gradient_buffers: Vec<Matrix<T>>,
    /// One list per trainable layer.
    assignments: Vec<Vec<Assignment>>,
    /// The estimated cycles to compute and apply the gradient of one vector of weights.
    cycles_per_vector: usize,
}

/// One thread's rows of one layer's weights.
struct ParameterShard<'a, T> {
    thread_index: usize,
    layer_index: usize,
    parameters: ParameterBlock<'a, T>,
    /// One entry per block.
    penalties: &'a mut [f64],
    cycles_per_vector: usize,
}

impl<T: Float> WeightUpdater<T> {
    /// Each thread gets at least `grain_size` cycles of work.
    pub(super) fn new(
        executor: &Executor,
        network: &Network<T>,
        batch_size: usize,
        grain_size: usize,
        split_feature: Option<usize>,
    ) -> Result<Self> {
        let cycles_per_vector = batch_size / 2 + UPDATE_CYCLES_PER_VECTOR;
        let cycles = network.count_weight_vectors() * cycles_per_vector;
        let thread_count =
            executor.choose_thread_count(cycles, grain_size).min(executor.get_step_thread_count());
        let min_even_cycles = tuning::FEEDFORWARD_MIN_CYCLES_TO_DIVIDE_LAYER.get();
        let mut buffer_length = 0;
        let mut layers = Vec::new();
        for (index, weights) in network.iter_weights().enumerate() {
            let row_count = weights.row_count();
            let chunk_length = row_count.min(MAX_ROWS_PER_CHUNK) * weights.view().stride();
            buffer_length = buffer_length.max(chunk_length);
            let cycles_per_row = weights.column_count().div_ceil(T::LANES) * cycles_per_vector;
            // A convolution's update only adds partial gradients, so the estimate is too high.
            let is_large = network.has_convolution()
                || row_count * cycles_per_row / thread_count >= min_even_cycles;
            let middle_row =
                split_feature.filter(|_| index == 0).or(is_large.then_some(row_count / 2));
            layers.push(LayerCost { row_count, cycles_per_row, middle_row });
        }
        let gradient_buffers =
            (0..thread_count).map(|_| Matrix::zeros(2, buffer_length)).collect::<Result<_>>()?;
        let assignments = partition_weights(&layers, thread_count);
        Ok(Self { gradient_buffers, assignments, cycles_per_vector })
    }

    /// Applies `step` to all weights, with the gradient of `batch`.
    pub(super) fn update_weights<S: Simd>(
        &mut self,
        simd: S,
        executor: &mut Executor,
        targets: UpdateTargets<T>,
        batch: BatchShards<T>,
        step: Step<T>,
    ) -> Result {
        let UpdateTargets { network, moments, penalties } = targets;
        let mut tasks = Vec::with_capacity(self.assignments.iter().map(Vec::len).sum());
        let layer_states = moments.iter_mut().zip(&mut penalties.0).zip(&self.assignments);
        for ((layer_index, weights), ((moments, penalties), assignments)) in
            network.enumerate_weights_mut().zip(layer_states)
        {
            let mut parameters = ParameterBlock::new(weights, moments);
            let mut penalties = penalties.as_mut_slice();
            for Assignment { thread_index, rows } in assignments {
                let block_count = rows.len().div_ceil(ROWS_PER_BLOCK);
                tasks.push(ParameterShard {
                    thread_index: *thread_index,
                    layer_index,
                    parameters: parameters.split_off_rows(rows.len()),
                    penalties: penalties.split_off_mut(..block_count).expect("one per block"),
                    cycles_per_vector: self.cycles_per_vector,
                });
            }
        }
        tasks.sort_unstable_by_key(|task| (task.thread_index, task.layer_index));

        let monitor = executor.monitor;
        let thread_tasks = tasks.chunk_by_mut(|a, b| a.thread_index == b.thread_index);
        let jobs = thread_tasks.zip(&mut self.gradient_buffers);
        executor.try_fork_join(jobs, move |(tasks, gradient_buffers)| {
            let mut poller = monitor.create_poller();
            for task in tasks {
                task.update(simd, batch, step, gradient_buffers, &mut poller)?;
            }
            Ok(())
        })
    }
}

impl<T: Float> ParameterShard<'_, T> {
    #[simd]
    fn update<S: Simd>(
        &mut self,
        simd: S,
        batch: BatchShards<T>,
        step: Step<T>,
        gradient_buffers: &mut Matrix<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let mut gradient_buffers = gradient_buffers.as_row_block_mut();
        let [gradient_buffer, term_buffer] = gradient_buffers.row_group_mut(0);
        let parameters = &mut self.parameters;
        let shard_rows = parameters.weights.row_range();
        let stride = parameters.weights.stride();
        let bias_row = parameters.bias_row;
        let get_block_start =
            |block: usize| shard_rows.end.min(shard_rows.start + block * ROWS_PER_BLOCK);
        for blocks in split_range_evenly(0..self.penalties.len(), MAX_BLOCKS_PER_CHUNK) {
            let rows = get_block_start(blocks.start)..get_block_start(blocks.end);
            poller.record_cycles(rows.len() * stride / T::LANES * self.cycles_per_vector)?;

            let weight_rows =
                WeightRows { layer_index: self.layer_index, rows: rows.clone(), bias_row };
            let length = rows.len() * stride;
            for (sum_index, shards) in batch.shards.chunks(batch.shards_per_sum).enumerate() {
                let sum = if sum_index == 0 { &mut *gradient_buffer } else { &mut *term_buffer };
                for (index, shard) in shards.iter().enumerate() {
                    let dst = OutputBlock::new(sum, stride);
                    let accumulate = Accumulate::replace_if(index == 0);
                    shard.compute_gradient(simd, dst, accumulate, &weight_rows);
                }
                if sum_index > 0 {
                    add_scaled(
                        simd,
                        &mut gradient_buffer[..length],
                        T::ONE,
                        &term_buffer[..length],
                    );
                }
            }

            if step.penalty_factor > 0.0 {
                for block in blocks {
                    let end = get_block_start(block + 1).min(bias_row);
                    let weights = parameters.get_weight_rows(get_block_start(block)..end);
                    self.penalties[block] +=
                        step.penalty_factor * dot(simd, weights, weights).to_f64();
                }
            }

            let weight_row_count = rows.end.min(bias_row) - rows.start;
            let weight_gradient = GradientBlock {
                first_row: rows.start,
                values: gradient_buffer,
                stride,
                row_factors: &[T::ONE; MAX_ROWS_PER_CHUNK][..weight_row_count],
            };
            let bias_gradient =
                (rows.end > bias_row).then(|| &gradient_buffer[weight_row_count * stride..]);
            step.apply(simd, parameters, weight_gradient, bias_gradient);
        }
        if step.should_flush {
            parameters.flush_tiny_values(simd);
        }
        Ok(())
    }
}
