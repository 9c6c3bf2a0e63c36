//! Splits a batch into shards, which threads process in parallel.
//!
//! Transferring a vector to another core costs as much as 50 multiplications by it, so the amount
//! of transferred data determines the speed. If the weights are small compared with a batch's
//! deltas, each shard computes partial gradients, and only those are transferred. The groups of
//! rows for the partial gradients depend only on the shapes, so no sum depends on the thread count.
//! With more threads than groups, several shards share a group, and the update computes the same
//! sum for each group from their deltas.

use std::ops::{Range, RangeInclusive};

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::gemm::MR;
use crate::models::feedforward::chunking::choose_chunk_size;
use crate::models::feedforward::layers::workspace::GradientGroups;
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::EpochInputs;
use crate::models::feedforward::training::shard::{BatchContext, Shard};
use crate::models::feedforward::training::split_k::choose_split;
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_with_capacity;
use crate::storage::input_matrix::InputMatrix;
use crate::tuning;

// These constants define the gradient groups, so changing one changes the rounding of the results.

const IMAGE_GROUPS_PER_BATCH: usize = 16;
const MAX_IMAGES_PER_GROUP: usize = 16;
/// The batch sizes for which dense layers may use partial gradients. In smaller batches the short
/// sums cost more than the threads gain, and larger batches are limited by memory bandwidth.
const DENSE_GROUPING_BATCH_SIZES: RangeInclusive<usize> = 96..=2048;
const MAX_ROWS_PER_GROUP: usize = 128;
/// One row of a group amortizes the partial gradient of this many vectors of dense weights.
const MAX_WEIGHT_VECTORS_PER_ROW: usize = 40;
/// The update computes the gradient directly from the inputs and deltas.
const UNGROUPED: GradientGroups =
    GradientGroups { rows_per_group: 1, includes_dense_layers: false };

pub(super) struct ShardSet<T> {
    shards: Vec<Shard<T>>,
    rows_per_shard: usize,
    /// A shard never crosses a multiple of this row index.
    rows_per_section: usize,
    /// The number of shards that run at the same time.
    thread_count: usize,
    /// With split-K, the first feature of the second part.
    pub(super) split_feature: Option<usize>,
}

/// The shards that hold the current batch, in the order of their rows.
#[derive(Clone, Copy)]
pub(super) struct BatchShards<'a, T> {
    pub(super) shards: &'a [Shard<T>],
    /// The gradient is summed separately over each run of this many shards.
    pub(super) shards_per_sum: usize,
}

impl<T: Float> ShardSet<T> {
    /// Each thread gets at least `2 · grain_size` cycles of the forward pass.
    pub(super) fn new(
        executor: &Executor,
        network: &Network<T>,
        epoch: &EpochInputs<T>,
        grain_size: usize,
    ) -> Result<Self> {
        let batch_size = epoch.batch_size;
        let cycles_per_row = network.estimate_forward_cycles();
        let mut groups = choose_gradient_groups(network, batch_size);
        let split_feature = match network.layers()[0].as_dense() {
            Some(layer) if !groups.includes_dense_layers => choose_split(layer, epoch)?,
            _ => None,
        };
        let min_rows = if network.has_convolution() { groups.rows_per_group } else { MR };
        let mut thread_count = executor
            .choose_thread_count(cycles_per_row * batch_size, grain_size.saturating_mul(2))
            .min(executor.get_step_thread_count())
            .min(batch_size.div_ceil(min_rows));

        let shards_per_group = thread_count / batch_size.div_ceil(groups.rows_per_group);
        let rows_per_shard;
        let rows_per_section;
        if groups.includes_dense_layers && shards_per_group > 1 {
            rows_per_section = groups.rows_per_group;
            rows_per_shard = rows_per_section.div_ceil(shards_per_group);
            groups = UNGROUPED;
        } else {
            let max_rows = (tuning::FEEDFORWARD_MAX_CYCLES_PER_INTERRUPT_CHECK.get()
                / cycles_per_row)
                .min(tuning::FEEDFORWARD_MAX_ROWS_PER_SHARD.get())
                .max(min_rows);
            rows_per_section = batch_size;
            rows_per_shard = choose_chunk_size(batch_size, thread_count, max_rows)
                .next_multiple_of(groups.rows_per_group);
        }

        let shard_count = split_positions(0..batch_size, rows_per_section, rows_per_shard).count();
        thread_count = thread_count.min(shard_count);
        let mut shards = allocate_with_capacity(shard_count)?;
        for _ in 0..shard_count {
            shards.push(Shard::new(network, epoch, rows_per_shard, groups, split_feature)?);
        }
        Ok(Self { shards, rows_per_shard, rows_per_section, thread_count, split_feature })
    }

    /// Computes the losses and deltas of the batch at `positions`.
    pub(super) fn run_forward_backward<S: Simd>(
        &mut self,
        simd: S,
        executor: &mut Executor,
        context: BatchContext<T>,
        positions: Range<usize>,
    ) -> Result<BatchShards<'_, T>> {
        let mut shard_positions =
            split_positions(positions, self.rows_per_section, self.rows_per_shard);
        let shard_count = shard_positions.clone().count();
        for shards in self.shards[..shard_count].chunks_mut(self.thread_count) {
            if self.split_feature.is_some() {
                let tasks = shards.iter_mut().zip(shard_positions.clone());
                compute_split_k_sums(simd, executor, context, tasks);
            }
            let tasks = shards.iter_mut().zip(shard_positions.by_ref());
            executor.try_fork_join(tasks, move |(shard, positions)| {
                shard.run_forward_backward(simd, context, positions)
            })?;
            if shard_count > self.thread_count {
                executor.monitor.check_interrupt()?;
            }
        }
        Ok(BatchShards {
            shards: &self.shards[..shard_count],
            shards_per_sum: self.rows_per_section.div_ceil(self.rows_per_shard),
        })
    }
}

/// Splits `positions` into sections, and yields the positions of each shard of each section.
fn split_positions(
    positions: Range<usize>,
    rows_per_section: usize,
    rows_per_shard: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut start = positions.start;
    let mut section_end = start;
    std::iter::from_fn(move || {
        if start == section_end {
            section_end = positions.end.min(start + rows_per_section);
        }
        let shard = start..section_end.min(start + rows_per_shard);
        start = shard.end;
        (!shard.is_empty()).then_some(shard)
    })
}

fn choose_gradient_groups<T: Float>(network: &Network<T>, batch_size: usize) -> GradientGroups {
    if network.has_convolution() {
        let rows_per_group = batch_size.div_ceil(IMAGE_GROUPS_PER_BATCH).min(MAX_IMAGES_PER_GROUP);
        return GradientGroups { rows_per_group, includes_dense_layers: false };
    }
    let group_count = batch_size.div_ceil(MAX_ROWS_PER_GROUP).next_power_of_two().max(2);
    let rows_per_group = batch_size.div_ceil(group_count);
    if DENSE_GROUPING_BATCH_SIZES.contains(&batch_size)
        && network.count_weight_vectors() <= rows_per_group * MAX_WEIGHT_VECTORS_PER_ROW
    {
        GradientGroups { rows_per_group, includes_dense_layers: true }
    } else {
        UNGROUPED
    }
}

/// Computes the first layer's partial sums, if the inputs are dense.
///
/// The first half of the threads takes the first part of every shard, and the second half takes the
/// second part. Each thread then reads the weights that it updates.
fn compute_split_k_sums<'a, T: Float, S: Simd>(
    simd: S,
    executor: &mut Executor,
    context: BatchContext<T>,
    shard_tasks: impl Iterator<Item = (&'a mut Shard<T>, Range<usize>)>,
) {
    let InputMatrix::Dense(inputs) = context.epoch.inputs else { return };
    let Some(layer) = context.network.layers()[0].as_dense() else { return };
    let mut tasks = Vec::new();
    let mut second_part_tasks = Vec::new();
    for (shard, positions) in shard_tasks {
        let Some(split_k) = &mut shard.split_k else { return };
        let [first_part, second_part] = &mut split_k.parts;
        tasks.push((first_part, positions.clone()));
        second_part_tasks.push((second_part, positions));
    }
    tasks.append(&mut second_part_tasks);
    let order = context.epoch.order;
    executor.fork_join(tasks.chunks_mut(2), |thread_tasks| {
        for (part, positions) in thread_tasks {
            part.compute_dense_sums(simd, layer, inputs, order, positions.clone());
        }
    });
}
