//! Kohonen's online rule, which the SOM and counterpropagation share.
//!
//! Each step finds the winner J for one sample x, and then updates every unit j:
//!
//! ```text
//! w_j += α·h(j, J)·(x − w_j)
//! ```
//!
//! The units are split into one shard per thread. At each step, the threads agree on the winner by
//! an all-reduce.

mod inputs;
mod shard;
mod small_codebook;
#[cfg(test)]
mod tests;
mod unit_rates;
mod update_kernel;

use crate::error::Result;
use crate::kernels::reduce::compute_max_abs;
use crate::neighbors::{Codebook, Metric};
use crate::parallel::Executor;
use crate::parallel::all_reduce::run_parallel_region;
use crate::simd::float::Float;
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};
pub(crate) use inputs::{EpochInputs, FeatureGroup};
use shard::{CodebookShard, ShardWorkspace};

/// The number of steps that share one pass over the codebook, if steps are blocked.
const STEPS_PER_BLOCK: usize = 8;
/// With fewer features, updating distances incrementally costs more than it saves. Blocking changes
/// the rounding of the distances, so this is not a tuning threshold.
const MIN_FEATURES_FOR_STEP_BLOCKS: usize = 14;

/// Returns `units` after all steps of the epoch, in row-major order.
pub(crate) fn train_epoch<T: Float>(
    executor: &mut Executor,
    units: MatrixView<T>,
    inputs: &EpochInputs<T>,
) -> Result<Vec<T>> {
    inputs.check_shapes(units)?;
    let feature_count = units.column_count();
    let max_abs = dispatch!(simd => compute_max_abs(simd, inputs.samples.data()));
    let needs_masked_query = max_abs.to_f64().is_nan() || inputs.metric != Metric::Euclidean;
    let is_plain_rule = !needs_masked_query && inputs.has_uniform_rate();
    let uses_step_blocks = is_plain_rule && feature_count >= MIN_FEATURES_FOR_STEP_BLOCKS;
    let steps_per_pass = if uses_step_blocks { STEPS_PER_BLOCK } else { 1 };

    let mut codebook = dispatch!(simd => Codebook::new(simd, units))?;
    if is_plain_rule && !uses_step_blocks && small_codebook::is_suitable(inputs) {
        let poller = executor.monitor.create_poller();
        dispatch!(simd => small_codebook::run_steps(simd, &mut codebook, inputs, poller))?;
        return codebook.to_row_major();
    }
    let block_count = codebook.blocks.row_count();
    let pass_cycles = block_count * (feature_count + 4);
    let max_thread_count =
        executor.choose_thread_count(pass_cycles, tuning::SOM_ONLINE_MIN_CYCLES_PER_SHARD.get());
    let mut workspaces = (0..max_thread_count)
        .map(|_| ShardWorkspace::new(inputs, steps_per_pass, needs_masked_query))
        .collect::<Result<Vec<_>>>()?;

    let step_count = inputs.order.len();
    let cycles_per_step = pass_cycles + 200;
    let steps_per_region = tuning::SOM_ONLINE_CYCLES_PER_REGION
        .get()
        .div_ceil(cycles_per_step)
        .next_multiple_of(STEPS_PER_BLOCK);
    for first_step in (0..step_count).step_by(steps_per_region) {
        let steps = first_step..step_count.min(first_step + steps_per_region);
        let estimated_cycles = steps.len() * cycles_per_step;
        let blocks = &mut codebook.blocks;
        let workspaces = workspaces.iter_mut();
        let make_shards = move |thread_count: usize| {
            // Moving the reference out of the closure lets the shards outlive this call.
            let blocks = blocks;
            let shards = blocks.row_chunks_mut(block_count.div_ceil(thread_count)).zip(workspaces);
            shards.map(|(blocks, workspace)| CodebookShard { blocks, workspace }).collect()
        };
        run_parallel_region(
            executor,
            max_thread_count,
            estimated_cycles,
            make_shards,
            |mut shard: CodebookShard<T>, reducer| {
                let steps = steps.clone();
                if uses_step_blocks {
                    dispatch!(simd => shard.run_steps::<_, STEPS_PER_BLOCK>(simd, inputs, steps, reducer));
                } else {
                    dispatch!(simd => shard.run_steps::<_, 1>(simd, inputs, steps, reducer));
                }
            },
        );
        executor.finish_step(estimated_cycles)?;
    }
    codebook.to_row_major()
}
