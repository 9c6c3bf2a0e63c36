//! MaxNet: every unit inhibits the others until only the largest activation is positive.
//!
//! ```text
//! a_j ← max(0, a_j − ε·Σ_(k≠j) a_k)
//! ```
//!
//! Each SIMD lane processes one input row. The rule preserves the order of the activations, so
//! after one sort the positive activations form a prefix, and the others are never visited again.

mod lane_state;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use self::lane_state::{LANES, LaneResult, LaneState, Workspace};
use crate::dispatch;
use crate::error::Result;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::simd::prefetch::{CACHE_LINE_BYTES, prefetch_cache_line};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// The estimated cycles between two interrupt checks.
const CYCLES_PER_STEP_BLOCK: usize = 1 << 18;
/// The hardware prefetcher covers the rest of a longer group of rows.
const MAX_PREFETCH_VALUES: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct MaxNet {
    pub(crate) epsilon: f64,
    pub(crate) max_iter: u64,
    /// The number of states to record for each row: one after each step, and the final state last.
    pub(crate) snapshot_count: usize,
}

/// Each field has one entry per row.
pub(crate) struct MaxNetResult {
    pub(crate) winners: Vec<i64>,
    pub(crate) step_counts: Vec<i64>,
    pub(crate) converged: Vec<bool>,
    pub(crate) tied: Vec<bool>,
}

impl MaxNet {
    /// Fills `snapshots`, of shape rows × snapshots × units. Returns `None` if an input is negative
    /// or not finite, which is checked here to save two passes over the inputs.
    pub(crate) fn run(
        self,
        executor: &mut Executor,
        inputs: MatrixView<f64>,
        snapshots: &mut [f64],
    ) -> Result<Option<MaxNetResult>> {
        let (row_count, unit_count) = (inputs.row_count(), inputs.column_count());
        let values_per_row = self.snapshot_count * unit_count;
        let mut result = MaxNetResult {
            winners: allocate_zeros(row_count, 1)?,
            step_counts: allocate_zeros(row_count, 1)?,
            converged: allocate_zeros(row_count, 1)?,
            tied: allocate_zeros(row_count, 1)?,
        };
        let MaxNetResult { winners, step_counts, converged, tied } = &mut result;
        let outputs = (&mut winners[..], &mut step_counts[..], &mut converged[..], &mut tied[..]);
        let has_invalid_input = AtomicBool::new(false);
        executor.map_rows_init(
            RowPlan::new(row_count, 20 * unit_count).align_chunks(LANES).with_progress(1),
            (inputs, snapshots, outputs),
            || Workspace::new(unit_count),
            |workspace, (inputs, snapshots, (winners, step_counts, converged, tied)), mut chunk| {
                if has_invalid_input.load(Relaxed) {
                    return Ok(());
                }
                let poller = &mut chunk.poller;
                let groups =
                    inputs.row_chunks(LANES).zip(snapshots.chunks_mut(LANES * values_per_row));
                for (group_index, (inputs, snapshots)) in groups.enumerate() {
                    let Some(lanes) = dispatch!(simd => {
                        self.run_lanes(simd, inputs, workspace, poller, snapshots)
                    })?
                    else {
                        has_invalid_input.store(true, Relaxed);
                        break;
                    };
                    for (row, lane) in (group_index * LANES..).zip(&lanes[..inputs.row_count()]) {
                        winners[row] = lane.winner;
                        step_counts[row] = lane.step_count;
                        converged[row] = lane.has_converged;
                        tied[row] = lane.is_tied;
                    }
                }
                Ok(())
            },
        )?;
        Ok((!has_invalid_input.into_inner()).then_some(result))
    }

    /// Runs at most `LANES` rows. Returns `None` if an input is negative or not finite.
    #[simd]
    fn run_lanes<S: Simd>(
        self,
        simd: S,
        inputs: MatrixView<f64>,
        workspace: &mut Workspace,
        poller: &mut InterruptPoller,
        snapshots: &mut [f64],
    ) -> Result<Option<[LaneResult; LANES]>> {
        let Some(mut state) = LaneState::new(simd, inputs, self.epsilon, workspace)? else {
            return Ok(None);
        };
        // These loads overlap with the steps, which are limited by latency.
        let prefetch_length = inputs.data().len().min(MAX_PREFETCH_VALUES);
        for offset in (0..prefetch_length).step_by(CACHE_LINE_BYTES / size_of::<f64>()) {
            prefetch_cache_line(inputs.data().as_ptr_range().end.wrapping_add(offset));
            prefetch_cache_line(snapshots.as_ptr().wrapping_add(offset));
        }
        let cycles_per_snapshot = inputs.row_count() * inputs.column_count();
        let mut step_count = 0;
        let mut snapshot_index = 0;
        while state.is_running() && step_count < self.max_iter {
            let should_record = snapshot_index + 1 < self.snapshot_count;
            let block_length = if should_record {
                1
            } else {
                CYCLES_PER_STEP_BLOCK.div_ceil(state.estimate_step_cycles()) as u64
            };
            let cycles =
                state.run_steps(self.epsilon, block_length.min(self.max_iter - step_count));
            poller.record_cycles(cycles)?;
            step_count = step_count.saturating_add(block_length);
            if should_record {
                state.write_snapshot(snapshots, snapshot_index, self.snapshot_count)?;
                poller.record_cycles(cycles_per_snapshot)?;
                snapshot_index += 1;
            }
        }
        for snapshot_index in snapshot_index..self.snapshot_count {
            state.write_snapshot(snapshots, snapshot_index, self.snapshot_count)?;
            poller.record_cycles(cycles_per_snapshot)?;
        }
        Ok(Some(state.get_results()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn largest_input_wins_and_ties_are_reported() {
        let inputs = MatrixView::new(&[0.2, 0.4, 0.6, 0.8, 0.5, 0.1, 0.5, 0.2], 2, 4);
        let network = MaxNet { epsilon: 0.2, max_iter: 100, snapshot_count: 1 };
        let mut activations = [f64::NAN; 8];
        let result = Executor::run_uninterrupted(1, |executor| {
            network.run(executor, inputs, &mut activations).unwrap().unwrap()
        });
        assert_eq!(activations[..3], [0.0; 3]);
        assert!((activations[3] - 0.421).abs() < 1e-3);
        assert_eq!((result.winners[0], result.step_counts[0]), (3, 5));
        assert!(result.converged[0]);
        assert_eq!(result.tied, [false, true]);
    }
}
