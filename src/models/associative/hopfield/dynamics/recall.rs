//! Deterministic recall: sweeps until a fixed point, a two-cycle or the sweep limit.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::Batch;
use super::lane_recall::LaneRecall;
use super::recall_result::RecallResult;
use super::runner::Dynamics;
use super::skip_bounds::SkipBounds;
use super::state::{Cue, Flip, NetworkState};
use crate::dispatch;
use crate::error::{Error, Result};
use crate::models::associative::hopfield::local_fields::{LocalFields, WorkloadEstimate};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::parallel::{Executor, RowPlan};
use crate::random::RandomStream;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;

const TYPICAL_SWEEP_COUNT: usize = 4;
const TYPICAL_FLIP_RATE: f64 = 0.06;
/// With more patterns per unit than this, the patterns are unstable, and recall takes many sweeps.
const HEBB_CAPACITY: f64 = 0.138;
const OVERLOADED_SWEEP_COUNT: usize = 20;
const OVERLOADED_FLIP_RATE: f64 = 0.025;

#[derive(Clone, Copy)]
pub(crate) enum UpdateOrder<'a> {
    Sequential,
    /// Sequential, but a sweep may stop at its first unstable unit. Only for testing fixed points.
    UntilFirstFlip,
    Synchronous,
    /// A new permutation for each sweep, from a random stream keyed by the cue's row.
    Random {
        seed: u64,
    },
    /// The same unit indices in every sweep.
    Explicit(&'a [u32]),
}

impl UpdateOrder<'_> {
    fn is_sequential(self) -> bool {
        matches!(self, Self::Sequential | Self::UntilFirstFlip)
    }

    fn check_unit_indices(self, unit_count: usize) -> Result {
        if let Self::Explicit(units) = self
            && let Some(index) = units.iter().position(|&unit| unit as usize >= unit_count)
        {
            return Err(Error::Invalid(format!(
                "order[{index}] is {}, expected less than unit_count ({unit_count})",
                units[index]
            )));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Recall<'a> {
    pub(crate) order: UpdateOrder<'a>,
    pub(crate) max_sweeps: usize,
    /// The number of states to record per cue. Snapshot `i` is the state after sweep `i`, except
    /// that the last snapshot, and any snapshot after convergence, is the final state.
    pub(crate) snapshot_count: usize,
}

/// One cue's entries of [`RecallResult`].
struct CueResult {
    energy: f64,
    sweep_count: usize,
    period: i64,
}

impl Dynamics for Recall<'_> {
    type Output = RecallResult;

    fn estimate_workload(&self, weights: Weights) -> WorkloadEstimate {
        let is_overloaded = matches!(weights, Weights::Hebb(patterns)
            if patterns.pattern_count() as f64 > HEBB_CAPACITY * patterns.unit_count() as f64);
        let (sweep_count, flip_rate) = if is_overloaded {
            (OVERLOADED_SWEEP_COUNT, OVERLOADED_FLIP_RATE)
        } else {
            (TYPICAL_SWEEP_COUNT, TYPICAL_FLIP_RATE)
        };
        WorkloadEstimate {
            sweep_count: self.max_sweeps.min(sweep_count),
            flip_rate,
            is_sequential: self.order.is_sequential(),
        }
    }

    fn try_run_in_lanes(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        cues: MatrixView<i8>,
    ) -> Result<Option<RecallResult>> {
        if let Weights::Hebb(patterns) = network.weights
            && self.order.is_sequential()
            && self.snapshot_count <= 1
            && LaneRecall::is_suitable(patterns, cues.row_count())
        {
            let recall = LaneRecall::new(network, patterns, self.max_sweeps)?;
            return recall.run(executor, cues, self.snapshot_count == 1).map(Some);
        }
        Ok(None)
    }

    fn run_with_fields<F: LocalFields>(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        cues: MatrixView<i8>,
        create_fields: impl Fn() -> Result<F> + Sync,
    ) -> Result<RecallResult> {
        let cue_count = cues.row_count();
        let unit_count = cues.column_count();
        self.order.check_unit_indices(unit_count)?;
        let values_per_cue = self.snapshot_count.saturating_mul(unit_count);
        let mut result = RecallResult::zeros(cue_count, values_per_cue)?;
        let expected_sweeps_per_cue = self.estimate_workload(network.weights).sweep_count;
        let batch = Batch { network, cues, expected_sweeps_per_cue, progress_per_cue: 1 };
        batch.run(
            executor,
            result.as_rows_mut(),
            create_fields,
            |fields| RecallWorkspace::new(self.order, unit_count, fields),
            |state, workspace, cue, (snapshots, energies, sweep_counts, periods)| {
                let snapshots =
                    &mut snapshots[cue.batch_index * values_per_cue..][..values_per_cue];
                let result = dispatch!(simd => {
                    workspace.run_until_converged(simd, self, state, cue, snapshots)
                })?;
                energies[cue.batch_index] = result.energy;
                sweep_counts[cue.batch_index] = result.sweep_count as i64;
                periods[cue.batch_index] = result.period;
                Ok(())
            },
        )?;
        Ok(result)
    }
}

/// Returns the permutations that [`UpdateOrder::Random`] visits. Shape: cues × sweeps × units.
pub(crate) fn generate_random_orders(
    executor: &mut Executor,
    seed: u64,
    cue_count: usize,
    sweep_count: usize,
    unit_count: usize,
) -> Result<Vec<u32>> {
    let visit_count = sweep_count.saturating_mul(unit_count);
    let mut orders = allocate_zeros(cue_count, visit_count)?;
    let plan = RowPlan::new(cue_count, 4 * visit_count).with_rows_per_chunk(1);
    executor.map_rows(plan, &mut orders[..], |orders, chunk| {
        let mut stream = RandomStream::new(seed, chunk.rows.start as u64);
        let mut order = try_collect_vec(0..unit_count as u32)?;
        for sweep in 0..sweep_count {
            stream.shuffle(&mut order);
            orders[sweep * unit_count..][..unit_count].copy_from_slice(&order);
        }
        Ok(())
    })?;
    Ok(orders)
}

/// One thread's buffers.
struct RecallWorkspace {
    skip_bounds: SkipBounds,
    visit_order: Vec<u32>,
    /// The flips that the current synchronous sweep has found.
    pending_flips: Vec<Flip>,
    /// The flips that would undo the previous synchronous sweep.
    undo_flips: Vec<Flip>,
}

impl RecallWorkspace {
    fn new(order: UpdateOrder, unit_count: usize, fields: &impl LocalFields) -> Result<Self> {
        let visit_order = match order {
            UpdateOrder::Explicit(units) => try_collect_vec(units.iter().copied())?,
            _ => try_collect_vec(0..unit_count as u32)?,
        };
        let flip_capacity = if let UpdateOrder::Synchronous = order { unit_count } else { 0 };
        Ok(Self {
            skip_bounds: SkipBounds::new(unit_count, fields)?,
            visit_order,
            pending_flips: allocate_with_capacity(flip_capacity)?,
            undo_flips: allocate_with_capacity(flip_capacity)?,
        })
    }

    /// Recalls one cue, and writes its recorded states to `snapshots`.
    #[simd]
    fn run_until_converged<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        recall: &Recall,
        state: &mut NetworkState<F>,
        cue: Cue,
        mut snapshots: &mut [i8],
    ) -> Result<CueResult> {
        let unit_count = cue.values.len();
        state.load(simd, cue);
        self.skip_bounds.reset();
        self.undo_flips.clear();
        let mut shuffle_stream = None;
        if let UpdateOrder::Random { seed } = recall.order {
            shuffle_stream = Some(RandomStream::new(seed, cue.row as u64));
            // Discard the previous cue's permutation, so that results are independent of chunking.
            for (entry, unit) in self.visit_order.iter_mut().zip(0..unit_count as u32) {
                *entry = unit;
            }
        }
        let mut sweep_count = 0;
        let mut period = 0;
        while period == 0 && sweep_count < recall.max_sweeps {
            if !self.run_sweep(simd, state, recall.order, shuffle_stream.as_mut())? {
                period = 1;
            } else if let UpdateOrder::Synchronous = recall.order {
                if self.pending_flips == self.undo_flips {
                    period = 2;
                }
                self.apply_pending_flips(simd, state)?;
            }
            sweep_count += 1;
            // The last snapshot is reserved for the final state.
            if snapshots.len() > unit_count {
                let (snapshot, remaining_snapshots) = snapshots.split_at_mut(unit_count);
                state.store(snapshot);
                snapshots = remaining_snapshots;
            }
        }
        while let Some((snapshot, remaining_snapshots)) = snapshots.split_at_mut_checked(unit_count)
        {
            state.store(snapshot);
            snapshots = remaining_snapshots;
        }
        let energy = state.fields.compute_energy(simd, &state.units);
        Ok(CueResult { energy, sweep_count, period })
    }

    /// Runs one sweep, and returns whether any unit was unstable. A synchronous sweep only fills
    /// `pending_flips`.
    #[inline(always)]
    fn run_sweep<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        state: &mut NetworkState<F>,
        order: UpdateOrder,
        shuffle_stream: Option<&mut RandomStream>,
    ) -> Result<bool> {
        if order.is_sequential()
            && let Some(has_flipped) = state.fields.try_sequential_sweep(simd, &mut state.units)
        {
            let cycles = state.units.unit_count * state.fields.estimate_flip_cycles() / 4;
            state.poller.record_cycles(cycles)?;
            return Ok(has_flipped);
        }
        if state.fields.is_fixed_point(simd, &state.units) {
            return Ok(false);
        }
        if let Some(stream) = shuffle_stream {
            stream.shuffle(&mut self.visit_order);
        }
        self.visit_units(simd, state, order)
    }

    /// Visits the units in `visit_order`, and returns whether any was unstable.
    #[simd]
    fn visit_units<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        state: &mut NetworkState<F>,
        order: UpdateOrder,
    ) -> Result<bool> {
        let mut has_unstable_unit = false;
        self.pending_flips.clear();
        let visits_per_poll = Executor::get_rows_per_chunk(state.fields.estimate_visit_cycles());
        for units in self.visit_order.chunks(visits_per_poll) {
            let mut visits = units.iter();
            while let Some(flip) = self.skip_bounds.find_next_flip(simd, state, &mut visits) {
                match order {
                    UpdateOrder::UntilFirstFlip => return Ok(true),
                    UpdateOrder::Synchronous => self.pending_flips.push(flip),
                    _ => self.skip_bounds.apply_flip(simd, state, flip)?,
                }
                has_unstable_unit = true;
            }
            state.poller.record_cycles(units.len() * state.fields.estimate_visit_cycles())?;
        }
        Ok(has_unstable_unit)
    }

    #[simd]
    fn apply_pending_flips<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        state: &mut NetworkState<F>,
    ) -> Result {
        self.undo_flips.clear();
        for &flip in &self.pending_flips {
            self.undo_flips.push(Flip { unit: flip.unit, new_sign: state.units.signs[flip.unit] });
            self.skip_bounds.apply_flip(simd, state, flip)?;
        }
        Ok(())
    }
}
