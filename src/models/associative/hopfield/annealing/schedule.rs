//! Runs the reads through a schedule of temperatures, and keeps the lowest state of each.
//!
//! All groups advance in *steps* of a few sweeps. Stopping conditions are checked between steps, so
//! the sweep at which a target is detected does not depend on the thread count.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::group::{ReadGroup, SweepRule};
use super::problem::IsingProblem;
use crate::error::{Result, check_size};
use crate::kernels::annealing::limits::{READS_PER_BATCH, SweepKey};
use crate::parallel::{Executor, InterruptPoller};
use crate::random::RandomStream;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::storage::matrix::MatrixView;

/// A step visits about this many couplings per read. It fixes where a target is detected.
const TERMS_PER_STEP: usize = 1 << 20;
const MAX_SWEEPS_PER_STEP: usize = 32;
/// A descent on asymmetric weights, which only a damaged file can hold, might never end.
const MAX_DESCENT_SWEEPS: usize = 10_000;
/// Larger limits accept every flip anyway, and their products must stay finite.
const MAX_MEAN_LIMIT: f64 = 1e30;

/// All energies are relative to that of the state whose spins are all +1.
pub(crate) struct Annealing<'a> {
    /// One per sweep.
    pub(crate) temperatures: &'a [f64],
    pub(crate) seed: u64,
    pub(crate) target_energy: Option<f64>,
    /// Sweeps are skipped as far as needed for the schedule to end within this time.
    pub(crate) timeout: Option<Duration>,
    /// Whether a read returns its lowest state after a descent, instead of its last state.
    pub(crate) keep_lowest: bool,
    /// The value of a spin of −1 in the resulting states.
    pub(crate) inactive_value: i8,
}

pub(crate) struct AnnealingResult {
    /// One row per read.
    pub(crate) states: Vec<i8>,
    pub(crate) energies: Vec<f64>,
    /// For each sweep that ran: its temperature, the mean energy and the lowest energy so far.
    pub(crate) history: Vec<[f64; 3]>,
}

/// A group with the energies of its reads, as total costs.
struct TrackedGroup<'a> {
    group: Box<dyn ReadGroup + 'a>,
    stream: RandomStream,
    costs: Vec<i64>,
    lowest_costs: Vec<i64>,
    /// For each sweep of the current step, the sum and the minimum of `costs`.
    statistics: [(i128, i64); MAX_SWEEPS_PER_STEP],
}

impl TrackedGroup<'_> {
    fn run_sweeps(
        &mut self,
        mean_limits: impl Iterator<Item = f32>,
        keep_lowest: bool,
        poller: &mut InterruptPoller,
    ) -> Result {
        for (statistics, mean_limit) in self.statistics.iter_mut().zip(mean_limits) {
            let key = SweepKey::sample(&mut self.stream);
            self.group.sweep(SweepRule::Metropolis { key, mean_limit }, &mut self.costs, poller)?;
            let mut improved_reads = 0;
            let (mut sum, mut minimum) = (0, i64::MAX);
            for (read, (&cost, lowest)) in self.costs.iter().zip(&mut self.lowest_costs).enumerate()
            {
                improved_reads |= u64::from(cost < *lowest) << read;
                *lowest = cost.min(*lowest);
                sum += i128::from(cost);
                minimum = minimum.min(*lowest);
            }
            *statistics = (sum, minimum);
            if keep_lowest && improved_reads != 0 {
                self.group.save_states(improved_reads);
            }
        }
        Ok(())
    }

    /// Moves each read to its lowest state, and from there to a local minimum.
    fn descend_from_lowest(&mut self, poller: &mut InterruptPoller) -> Result {
        self.group.sweep(SweepRule::Restore, &mut self.costs, poller)?;
        for _ in 0..MAX_DESCENT_SWEEPS {
            self.group.sweep(SweepRule::Descent, &mut self.costs, poller)?;
            if self.costs == self.lowest_costs {
                break;
            }
            self.lowest_costs.copy_from_slice(&self.costs);
        }
        Ok(())
    }
}

impl Annealing<'_> {
    pub(crate) fn estimate_cycles(&self, problem: &IsingProblem, read_count: usize) -> usize {
        let plan = problem.couplings.plan_groups(read_count, 1);
        plan.estimate_elapsed_cycles(read_count, 1).saturating_mul(self.temperatures.len() + 4)
    }

    /// Runs one read from each row of `initial_states`.
    pub(crate) fn run(
        &self,
        executor: &mut Executor,
        problem: &IsingProblem,
        initial_states: MatrixView<i8>,
    ) -> Result<AnnealingResult> {
        let start_time = Instant::now();
        let (read_count, unit_count) = (initial_states.row_count(), problem.unit_count);
        check_size(
            "the column count of initial_states",
            initial_states.column_count(),
            unit_count,
        )?;
        let monitor = executor.monitor;
        let thread_count = executor.choose_thread_count(usize::MAX, 1);
        let plan = problem.couplings.plan_groups(read_count, thread_count);
        let mut groups =
            allocate_with_capacity(split_reads(read_count, plan.reads_per_group).count())?;
        for reads in split_reads(read_count, plan.reads_per_group) {
            let first_read = reads.start % READS_PER_BATCH;
            groups.push(TrackedGroup {
                group: problem
                    .couplings
                    .create_group(plan, first_read..first_read + reads.len())?,
                stream: RandomStream::new(self.seed, (reads.start / READS_PER_BATCH) as u64),
                costs: allocate_zeros(reads.len(), 1)?,
                lowest_costs: allocate_zeros(reads.len(), 1)?,
                statistics: [(0, 0); _],
            });
            monitor.check_interrupt()?;
        }
        let sweep_cycles = groups.len() * plan.sweep_cycles;

        let items = groups.iter_mut().zip(split_reads(read_count, plan.reads_per_group));
        executor.try_for_each(4 * sweep_cycles, items, |(tracked, reads)| {
            let mut poller = monitor.create_poller();
            for (read, state) in initial_states.slice_rows(reads).iter_rows().enumerate() {
                tracked.group.import_state(read, state);
                poller.record_cycles(unit_count)?;
            }
            tracked.group.sweep(SweepRule::Restore, &mut tracked.costs, &mut poller)?;
            tracked.lowest_costs.copy_from_slice(&tracked.costs);
            Ok(())
        })?;

        let history = self.run_steps(executor, problem, &mut groups, sweep_cycles, start_time)?;

        let mut states = allocate_zeros(read_count, unit_count)?;
        let mut remaining_states = states.as_mut_slice();
        let items = groups.iter_mut().map_while(|tracked| {
            let states = remaining_states.split_off_mut(..tracked.costs.len() * unit_count)?;
            Some((tracked, states))
        });
        executor.try_for_each(4 * sweep_cycles, items, |(tracked, states)| {
            let mut poller = monitor.create_poller();
            if self.keep_lowest {
                tracked.descend_from_lowest(&mut poller)?;
            }
            tracked.group.save_states(u64::MAX >> (READS_PER_BATCH - tracked.costs.len()));
            for (read, state) in states.chunks_exact_mut(unit_count).enumerate() {
                tracked.group.export_state(read, self.inactive_value, state);
                poller.record_cycles(unit_count)?;
            }
            Ok(())
        })?;
        let mut energies = allocate_with_capacity(read_count)?;
        let costs = groups.iter().flat_map(|tracked| &tracked.costs);
        energies.extend(costs.map(|&cost| cost as f64 * problem.get_energy_per_cost()));
        Ok(AnnealingResult { states, energies, history })
    }

    /// Runs the schedule until it ends or the target is reached, and returns its history.
    fn run_steps(
        &self,
        executor: &mut Executor,
        problem: &IsingProblem,
        groups: &mut [TrackedGroup],
        sweep_cycles: usize,
        start_time: Instant,
    ) -> Result<Vec<[f64; 3]>> {
        let monitor = executor.monitor;
        let energy_per_cost = problem.get_energy_per_cost();
        let read_count: usize = groups.iter().map(|tracked| tracked.costs.len()).sum();
        let work_per_sweep = problem.quantization.term_count + 8 * problem.unit_count;
        let sweeps_per_step = (TERMS_PER_STEP / work_per_sweep).clamp(1, MAX_SWEEPS_PER_STEP);
        let sweep_count = self.temperatures.len();
        let mut history = allocate_with_capacity(sweep_count)?;
        let mut first_sweep = 0;
        while first_sweep < sweep_count {
            let temperatures = &self.temperatures[first_sweep..];
            let temperatures = &temperatures[..sweeps_per_step.min(temperatures.len())];
            executor.try_for_each(
                temperatures.len() * sweep_cycles,
                groups.iter_mut(),
                |tracked| {
                    let mean_limits = temperatures.iter().map(|temperature| {
                        (temperature / energy_per_cost).min(MAX_MEAN_LIMIT) as f32
                    });
                    tracked.run_sweeps(mean_limits, self.keep_lowest, &mut monitor.create_poller())
                },
            )?;
            let mut lowest_energy = f64::INFINITY;
            for (sweep, &temperature) in temperatures.iter().enumerate() {
                let statistics = groups.iter().map(|tracked| tracked.statistics[sweep]);
                let (sum, minimum) = statistics.fold((0, i64::MAX), |total, (sum, minimum)| {
                    (total.0 + sum, total.1.min(minimum))
                });
                lowest_energy = minimum as f64 * energy_per_cost;
                let mean_energy = sum as f64 / read_count as f64 * energy_per_cost;
                history.push([temperature, mean_energy, lowest_energy]);
            }
            monitor.add_progress(temperatures.len());
            monitor.check_interrupt()?;
            if self.target_energy.is_some_and(|target_energy| lowest_energy <= target_energy) {
                break;
            }
            let elapsed_fraction =
                self.timeout.map_or(0.0, |timeout| start_time.elapsed().div_duration_f64(timeout));
            let due_sweep = (elapsed_fraction * sweep_count as f64) as usize;
            first_sweep = due_sweep.max(first_sweep + temperatures.len());
        }
        Ok(history)
    }
}

/// Yields the reads of each group. No group spans two batches.
fn split_reads(read_count: usize, reads_per_group: usize) -> impl Iterator<Item = Range<usize>> {
    (0..read_count).step_by(READS_PER_BATCH).flat_map(move |batch_start| {
        let batch_end = read_count.min(batch_start + READS_PER_BATCH);
        let starts = (batch_start..batch_end).step_by(reads_per_group);
        starts.map(move |start| start..batch_end.min(start + reads_per_group))
    })
}
