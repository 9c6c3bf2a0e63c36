//! One epoch of minibatch training.
//!
//! A step has two parallel phases. First the rows of the batch are split among the threads, which
//! compute all deltas ([`ShardSet`]). Then the rows of each layer's weights are split among the
//! threads, which update them ([`WeightUpdater`]). Neither split changes the order of any sum, so
//! the result does not depend on the thread count.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::nn::parameter_update::Moments;
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::{
    EpochInputs, EpochTotals, estimate_training_cycles,
};
use crate::models::feedforward::training::optimizer::Optimizer;
use crate::models::feedforward::training::partition::ShardSet;
use crate::models::feedforward::training::shard::{BatchContext, Shard};
use crate::models::feedforward::training::weight_update::{
    Penalties, UpdateTargets, WeightUpdater,
};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::tuning;

/// The division of a step for one thread limit. The autotuner changes that limit between steps.
struct StepPlan<T> {
    shard_set: ShardSet<T>,
    updater: WeightUpdater<T>,
}

impl<T: Float> StepPlan<T> {
    fn new(executor: &Executor, network: &Network<T>, epoch: &EpochInputs<T>) -> Result<Self> {
        let grain_size = choose_grain_size(estimate_training_cycles(network, epoch.order.len()));
        let shard_set = ShardSet::new(executor, network, epoch, grain_size)?;
        let split_feature = shard_set.split_feature;
        let updater =
            WeightUpdater::new(executor, network, epoch.batch_size, grain_size, split_feature)?;
        Ok(Self { shard_set, updater })
    }
}

pub(super) fn train_epoch<T: Float, S: Simd>(
    simd: S,
    executor: &mut Executor,
    network: &mut Network<T>,
    optimizer: &mut Optimizer,
    moments: &mut [Moments<T>],
    epoch: &EpochInputs<T>,
) -> Result<EpochTotals> {
    let position_count = epoch.order.len();
    let cycles_per_step = estimate_training_cycles(network, epoch.batch_size);
    let mut plans = BTreeMap::new();
    let mut penalties = Penalties::new(network)?;
    let mut totals = EpochTotals::default();
    for first_position in (0..position_count).step_by(epoch.batch_size) {
        let positions = first_position..position_count.min(first_position + epoch.batch_size);
        let sample_count = positions.len();
        let batch_weight = epoch.compute_batch_weight(positions.clone());
        if batch_weight == 0.0 {
            continue;
        }
        let plan = match plans.entry(executor.get_step_thread_count()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(StepPlan::new(executor, network, epoch)?),
        };
        let context = BatchContext { network, epoch, batch_weight, monitor: executor.monitor };
        let batch = plan.shard_set.run_forward_backward(simd, executor, context, positions)?;
        let step = optimizer.next_step(epoch.alpha / batch_weight, sample_count);
        let targets = UpdateTargets { network, moments, penalties: &mut penalties };
        plan.updater.update_weights(simd, executor, targets, batch, step)?;
        let batch_loss: f64 = batch.shards.iter().flat_map(Shard::losses).sum();
        totals.loss += batch_loss / batch_weight * sample_count as f64;
        totals.sample_count += sample_count;
        executor.finish_step(cycles_per_step)?;
    }
    totals.penalty = penalties.sum();
    Ok(totals)
}

/// Returns the minimum cycles per thread in one phase of a step.
fn choose_grain_size(epoch_cycles: usize) -> usize {
    let grain_size = if epoch_cycles < tuning::FEEDFORWARD_SHORT_EPOCH_CYCLES.get() {
        tuning::FEEDFORWARD_SHORT_EPOCH_MIN_CYCLES_PER_THREAD.get()
    } else {
        tuning::FEEDFORWARD_STEP_MIN_CYCLES_PER_THREAD.get()
    };
    grain_size.max(1)
}
