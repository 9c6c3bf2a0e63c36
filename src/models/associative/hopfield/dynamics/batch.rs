//! Distributes a batch of cues over threads, each with its own [`NetworkState`].

use super::state::{Cue, NetworkState};
use crate::error::Result;
use crate::models::associative::hopfield::local_fields::LocalFields;
use crate::models::associative::hopfield::network::Hopfield;
use crate::parallel::{Executor, RowPlan, SplitRows};
use crate::storage::matrix::MatrixView;

pub(super) struct Batch<'a> {
    pub(super) network: &'a Hopfield<'a>,
    pub(super) cues: MatrixView<'a, i8>,
    pub(super) expected_sweeps_per_cue: usize,
    /// The progress to report for each completed cue.
    pub(super) progress_per_cue: usize,
}

impl Batch<'_> {
    /// Calls `run_cue(state, workspace, cue, outputs)` for each cue, which it must load.
    ///
    /// `outputs` has one row per cue. `run_cue` receives a chunk of those rows, in which its own
    /// row is `cue.batch_index`.
    pub(super) fn run<F: LocalFields, W, O: SplitRows>(
        &self,
        executor: &mut Executor,
        outputs: O,
        create_fields: impl Fn() -> Result<F> + Sync,
        create_workspace: impl Fn(&F) -> Result<W> + Sync,
        run_cue: impl Fn(&mut NetworkState<F>, &mut W, Cue, &mut O) -> Result + Sync,
    ) -> Result {
        let monitor = executor.monitor;
        let plan = self.create_plan(executor, &create_fields()?);
        executor.map_rows_init(
            plan,
            (self.cues, outputs),
            || {
                let state =
                    NetworkState::new(self.network, create_fields()?, monitor.create_poller())?;
                let workspace = create_workspace(&state.fields)?;
                Ok((state, workspace))
            },
            |(state, workspace), (cues, mut outputs), chunk| {
                state.fields.prepare_cues(cues, self.network.coding, &mut state.poller)?;
                for (batch_index, row) in chunk.rows.enumerate() {
                    let cue = Cue { values: cues.row(batch_index), row, batch_index };
                    run_cue(state, workspace, cue, &mut outputs)?;
                }
                Ok(())
            },
        )
    }

    fn create_plan(&self, executor: &Executor, fields: &impl LocalFields) -> RowPlan {
        let cue_count = self.cues.row_count();
        // Assume that a quarter of the units flip once.
        let cycles_per_unit = self
            .expected_sweeps_per_cue
            .saturating_mul(fields.estimate_visit_cycles())
            .saturating_add(fields.estimate_flip_cycles() / 4);
        let cycles_per_cue = cycles_per_unit.saturating_mul(self.cues.column_count());
        let plan = RowPlan::new(cue_count, cycles_per_cue).with_progress(self.progress_per_cue);
        let Some(max_batch_size) = fields.max_batch_size() else { return plan };
        // Use the largest batches that still give each thread two chunks for load balancing.
        let balanced_size = cue_count / (2 * executor.choose_thread_count(cue_count, 1));
        plan.with_rows_per_chunk(plan.rows_per_chunk().max(balanced_size).min(max_batch_size))
    }
}
