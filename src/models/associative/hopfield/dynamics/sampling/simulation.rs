//! Independent Markov chains that record their observables after each sweep.

use std::num::NonZero;

use super::chain::{ChainConfig, MarkovChain, References, estimate_thermal_workload};
use super::serial_chain::{SerialChain, SerialWorkspace};
use super::tiled_network::TiledNetwork;
use crate::error::{Error, Result, check_size};
use crate::models::associative::hopfield::dynamics::batch::Batch;
use crate::models::associative::hopfield::dynamics::runner::Dynamics;
use crate::models::associative::hopfield::dynamics::state::Cue;
use crate::models::associative::hopfield::local_fields::{LocalFields, WorkloadEstimate};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::parallel::{Executor, ProgressMonitor, RowPlan};
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::bit_matrix::BitMatrix;
use crate::storage::matrix::MatrixView;
use crate::tuning;

/// Runs one Markov chain from each cue.
pub(crate) struct Simulation<'a> {
    pub(crate) config: ChainConfig,
    pub(crate) sweep_count: usize,
    /// Shape: chains × sweeps. An axis of length 1 is broadcast.
    pub(crate) temperatures: MatrixView<'a, f64>,
    pub(crate) patterns: &'a BitMatrix,
    /// One row per chain, with the indices of the `patterns` whose overlaps it records.
    pub(crate) tracked_patterns: MatrixView<'a, u32>,
    /// The number of sweeps between two recorded states.
    pub(crate) snapshot_interval: Option<NonZero<usize>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct SimulationResult {
    /// The final states. Shape: chains × units.
    pub(crate) states: Vec<i8>,
    /// The energy after each sweep, minus the threshold and external input terms of the initial
    /// state. Shape: chains × sweeps.
    pub(crate) energies: Vec<f64>,
    /// Shape: chains × sweeps.
    pub(crate) magnetizations: Vec<f64>,
    /// The overlaps divided by the unit count. Shape: chains × sweeps × tracked patterns.
    pub(crate) overlaps: Vec<f64>,
    /// Shape: chains × snapshots × units.
    pub(crate) snapshots: Vec<i8>,
}

/// One chain's rows of [`SimulationResult`].
struct ChainOutput<'a> {
    row: usize,
    final_state: &'a mut [i8],
    energies: &'a mut [f64],
    magnetizations: &'a mut [f64],
    overlaps: &'a mut [f64],
    snapshots: &'a mut [i8],
}

impl SimulationResult {
    fn split_chains(&mut self, chain_count: usize) -> Result<Vec<ChainOutput<'_>>> {
        /// Returns a function that yields the next row on each call. Rows may be empty.
        fn split_rows<'a, T>(mut data: &'a mut [T], count: usize) -> impl FnMut() -> &'a mut [T] {
            let length = data.len() / count;
            move || data.split_off_mut(..length).unwrap_or_default()
        }
        let mut next_state = split_rows(&mut self.states, chain_count);
        let mut next_energies = split_rows(&mut self.energies, chain_count);
        let mut next_magnetizations = split_rows(&mut self.magnetizations, chain_count);
        let mut next_overlaps = split_rows(&mut self.overlaps, chain_count);
        let mut next_snapshots = split_rows(&mut self.snapshots, chain_count);
        try_collect_vec((0..chain_count).map(|row| ChainOutput {
            row,
            final_state: next_state(),
            energies: next_energies(),
            magnetizations: next_magnetizations(),
            overlaps: next_overlaps(),
            snapshots: next_snapshots(),
        }))
    }
}

impl Dynamics for Simulation<'_> {
    type Output = SimulationResult;

    fn estimate_workload(&self, weights: Weights) -> WorkloadEstimate {
        estimate_thermal_workload(self.temperatures.data(), self.sweep_count, weights.unit_count())
    }

    fn run_with_fields<F: LocalFields>(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        cues: MatrixView<i8>,
        create_fields: impl Fn() -> Result<F> + Sync,
    ) -> Result<SimulationResult> {
        let unit_count = cues.column_count();
        let mut result = self.allocate_result(cues.row_count(), unit_count)?;
        let mut outputs = result.split_chains(cues.row_count())?;
        let coloring = self.config.get_coloring(executor, network)?;
        if let Some(tiled_network) = TiledNetwork::select(executor, network, coloring)? {
            self.run_tiled_chains(executor, network, tiled_network, cues, &mut outputs)?;
            return Ok(result);
        }
        let monitor = executor.monitor;
        // Progress is counted in sweeps, which `record_chain` reports.
        let batch =
            Batch { network, cues, expected_sweeps_per_cue: self.sweep_count, progress_per_cue: 0 };
        batch.run(
            executor,
            &mut outputs[..],
            create_fields,
            |_| SerialWorkspace::new(unit_count),
            |state, workspace, cue, outputs| {
                let references = self.get_references(cue.row);
                let mut chain =
                    SerialChain::new(state, workspace, self.config, coloring, references, cue);
                self.record_chain(&mut chain, None, &mut outputs[cue.batch_index], monitor)
            },
        )?;
        Ok(result)
    }
}

impl Simulation<'_> {
    pub(crate) fn snapshot_count(&self) -> usize {
        self.snapshot_interval.map_or(0, |interval| self.sweep_count / interval)
    }

    fn get_references(&self, row: usize) -> References<'_> {
        References { states: self.patterns.view(), indices: self.tracked_patterns.row(row) }
    }

    /// Checks the parameters, and allocates the arrays.
    fn allocate_result(&self, chain_count: usize, unit_count: usize) -> Result<SimulationResult> {
        let Self { temperatures, tracked_patterns, sweep_count, .. } = *self;
        check_size("the unit count of patterns", self.patterns.column_count(), unit_count)?;
        check_size("the row count of tracked_patterns", tracked_patterns.row_count(), chain_count)?;
        if temperatures.row_count() != 1 {
            check_size("the row count of temperatures", temperatures.row_count(), chain_count)?;
        }
        if temperatures.column_count() != 1 {
            let column_count = temperatures.column_count();
            check_size("the column count of temperatures", column_count, sweep_count)?;
        }
        let pattern_count = self.patterns.row_count();
        let indices = tracked_patterns.data();
        if let Some(index) = indices.iter().find(|&&index| index as usize >= pattern_count) {
            return Err(Error::Invalid(format!(
                "tracked_patterns contains {index}, expected less than \
                 pattern_count ({pattern_count})"
            )));
        }
        let overlap_count = sweep_count.saturating_mul(tracked_patterns.column_count());
        let snapshot_length = self.snapshot_count().saturating_mul(unit_count);
        Ok(SimulationResult {
            states: allocate_zeros(chain_count, unit_count)?,
            energies: allocate_zeros(chain_count, sweep_count)?,
            magnetizations: allocate_zeros(chain_count, sweep_count)?,
            overlaps: allocate_zeros(chain_count, overlap_count)?,
            snapshots: allocate_zeros(chain_count, snapshot_length)?,
        })
    }

    /// Distributes the chains over threads, or each sweep if that occupies more threads.
    fn run_tiled_chains(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        tiled_network: TiledNetwork,
        cues: MatrixView<i8>,
        outputs: &mut [ChainOutput],
    ) -> Result {
        let monitor = executor.monitor;
        let run_chain = |output: &mut ChainOutput, executor: Option<&mut Executor>| {
            let cue = Cue { values: cues.row(output.row), row: output.row, batch_index: 0 };
            let references = self.get_references(output.row);
            let mut chain =
                tiled_network.create_chain(network, self.config, references, cue, monitor)?;
            self.record_chain(&mut *chain, executor, output, monitor)
        };
        let sweep_cycles = tiled_network.estimate_sweep_cycles();
        let grain_size = tuning::SAMPLING_MIN_CYCLES_PER_THREAD.get();
        // A sweep has at least two parallel regions, one per color.
        if outputs.len() < executor.choose_thread_count(sweep_cycles / 2, grain_size) {
            return outputs.iter_mut().try_for_each(|output| run_chain(output, Some(executor)));
        }
        let plan = RowPlan::new(outputs.len(), sweep_cycles.saturating_mul(self.sweep_count));
        executor.map_rows(plan, outputs, |outputs, _| {
            outputs.iter_mut().try_for_each(|output| run_chain(output, None))
        })
    }

    fn record_chain(
        &self,
        chain: &mut dyn MarkovChain,
        mut executor: Option<&mut Executor>,
        output: &mut ChainOutput,
        monitor: &ProgressMonitor,
    ) -> Result {
        let temperatures = self.temperatures.row(output.row.min(self.temperatures.row_count() - 1));
        let mut snapshots = output.snapshots.chunks_exact_mut(output.final_state.len());
        let overlap_rows = output.overlaps.chunks_exact_mut(self.tracked_patterns.column_count());
        let sweeps_per_report = Executor::get_rows_per_chunk(chain.estimate_sweep_cycles());
        let mut unreported_sweeps = 0;
        for (sweep, overlaps) in overlap_rows.enumerate() {
            let temperature = temperatures[sweep.min(temperatures.len() - 1)];
            let measurement = chain.run_sweep(temperature, executor.as_deref_mut(), overlaps)?;
            output.energies[sweep] = measurement.energy;
            output.magnetizations[sweep] = measurement.magnetization;
            if self.snapshot_interval.is_some_and(|interval| (sweep + 1) % interval == 0)
                && let Some(snapshot) = snapshots.next()
            {
                chain.store(snapshot);
            }
            unreported_sweeps += 1;
            if unreported_sweeps == sweeps_per_report {
                monitor.add_progress(unreported_sweeps);
                unreported_sweeps = 0;
            }
        }
        monitor.add_progress(unreported_sweeps);
        chain.store(output.final_state);
        Ok(())
    }
}
