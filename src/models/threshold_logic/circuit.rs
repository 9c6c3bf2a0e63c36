//! A circuit of threshold units, in which each connection has a delay of one time step.
//!
//! ```text
//! y_j(t + 1) = 1 if Σ_i w_ij·y_i(t) ≥ θ_j, else 0
//! ```
//!
//! The nodes are the inputs followed by the units. Each SIMD lane simulates an independent run.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::{Error, Result, check_size};
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::storage::allocation::allocate_zeros;

const LANES: usize = 8;
const STEPS_PER_PROGRESS_UPDATE: usize = 1024;
const MAX_TRUTH_TABLE_INPUTS: usize = 30;
/// The truth table entry of an output that never becomes constant.
const OSCILLATING: i8 = -1;

pub(crate) struct Connection {
    pub(crate) source_node: usize,
    pub(crate) weight: f64,
}

pub(crate) struct Unit {
    pub(crate) connections: Vec<Connection>,
    pub(crate) threshold: f64,
}

/// A node's value, 0 or 1, in each lane.
type NodeState = [f64; LANES];

/// The inputs of some runs.
#[derive(Clone, Copy)]
pub(crate) struct Signals<'a> {
    /// 0/1 values of shape `run_count` × inputs × `step_count`.
    pub(crate) values: &'a [i8],
    pub(crate) run_count: usize,
    pub(crate) step_count: usize,
}

pub(crate) struct Circuit {
    input_count: usize,
    units: Vec<Unit>,
    cycles_per_step: usize,
}

impl Circuit {
    pub(crate) fn new(input_count: usize, units: Vec<Unit>) -> Result<Self> {
        if units.is_empty() {
            return Err(Error::Invalid("units is empty, expected at least one unit".into()));
        }
        let node_count = input_count.saturating_add(units.len());
        for (index, unit) in units.iter().enumerate() {
            let mut sources = unit.connections.iter().map(|connection| connection.source_node);
            if let Some(node) = sources.find(|&node| node >= node_count) {
                return Err(Error::Invalid(format!(
                    "units[{index}] reads node {node}, expected less than node_count ({node_count})"
                )));
            }
        }
        let cycles_per_step = units.iter().map(|unit| 3 * unit.connections.len() + 20).sum();
        Ok(Self { input_count, units, cycles_per_step })
    }

    pub(crate) fn node_count(&self) -> usize {
        self.input_count + self.units.len()
    }

    pub(crate) fn plan_runs(&self, signals: Signals) -> RowPlan {
        let cycles_per_run = signals.step_count.saturating_mul(self.cycles_per_step) / LANES;
        RowPlan::new(signals.run_count, cycles_per_run).with_rows_per_chunk(LANES)
    }

    /// Returns the history of every node, of shape runs × steps × nodes.
    pub(crate) fn run(&self, executor: &mut Executor, signals: Signals) -> Result<Vec<i8>> {
        let Signals { values, run_count, step_count } = signals;
        let value_count = run_count.saturating_mul(step_count).saturating_mul(self.input_count);
        check_size("the size of signals", values.len(), value_count)?;
        let mut history = allocate_zeros(run_count, step_count.saturating_mul(self.node_count()))?;
        executor.map_rows_init(
            self.plan_runs(signals),
            (values, &mut history[..]),
            || allocate_zeros(2, self.node_count()),
            |workspace, (values, history), mut chunk| {
                let signals = Signals { values, run_count: chunk.rows.len(), step_count };
                let poller = &mut chunk.poller;
                dispatch!(simd => self.simulate_lanes(simd, signals, workspace, poller, history))
            },
        )?;
        Ok(history)
    }

    /// Simulates at most `LANES` runs.
    #[simd]
    fn simulate_lanes<S: Simd>(
        &self,
        simd: S,
        signals: Signals,
        workspace: &mut [NodeState],
        poller: &mut InterruptPoller,
        history: &mut [i8],
    ) -> Result {
        let Signals { values, run_count, step_count } = signals;
        let node_count = self.node_count();
        let (mut current, mut next) = workspace.split_at_mut(node_count);
        current.fill([0.0; LANES]);
        for step in 0..step_count {
            for (lane, history) in history.chunks_exact_mut(step_count * node_count).enumerate() {
                for (input, node) in current[..self.input_count].iter_mut().enumerate() {
                    node[lane] =
                        values[(lane * self.input_count + input) * step_count + step].into();
                }
                for (recorded, node) in history[step * node_count..].iter_mut().zip(&*current) {
                    *recorded = i8::from(node[lane] != 0.0);
                }
            }
            self.update_units(simd, current, next);
            std::mem::swap(&mut current, &mut next);
            poller.record_cycles(self.cycles_per_step)?;
            if (step + 1) % STEPS_PER_PROGRESS_UPDATE == 0 || step + 1 == step_count {
                poller.monitor.add_progress((step % STEPS_PER_PROGRESS_UPDATE + 1) * run_count);
            }
        }
        Ok(())
    }

    /// Returns the steady-state value of `output_node`, or [`OSCILLATING`], for each constant
    /// input. The first input is the most significant bit of the row index.
    pub(crate) fn compute_truth_table(
        &self,
        executor: &mut Executor,
        output_node: usize,
    ) -> Result<Vec<i8>> {
        let input_count = self.input_count;
        let node_count = self.node_count();
        if input_count > MAX_TRUTH_TABLE_INPUTS {
            return Err(Error::Invalid(format!(
                "the circuit has {input_count} inputs, \
                 expected at most {MAX_TRUTH_TABLE_INPUTS} inputs for a truth table"
            )));
        }
        if output_node >= node_count {
            return Err(Error::Invalid(format!(
                "output_node is {output_node}, expected less than node_count ({node_count})"
            )));
        }
        let mut table = allocate_zeros(1 << input_count, 1)?;
        executor.map_rows_init(
            RowPlan::new(table.len(), self.cycles_per_step).align_chunks(LANES),
            &mut table[..],
            || allocate_zeros(3, node_count),
            |workspace, entries, mut chunk| {
                let poller = &mut chunk.poller;
                for (first_row, entries) in chunk.rows.step_by(LANES).zip(entries.chunks_mut(LANES)) {
                    dispatch!(simd => {
                        self.find_steady_states(simd, first_row, output_node, workspace, poller, entries)
                    })?;
                }
                Ok(())
            },
        )?;
        Ok(table)
    }

    /// Fills at most `LANES` truth table entries, with Brent's cycle detection. A run that returns
    /// to a checkpoint has visited every state of its limit cycle since that checkpoint.
    #[simd]
    fn find_steady_states<S: Simd>(
        &self,
        simd: S,
        first_row: usize,
        output_node: usize,
        workspace: &mut [NodeState],
        poller: &mut InterruptPoller,
        entries: &mut [i8],
    ) -> Result {
        let (checkpoint, workspace) = workspace.split_at_mut(self.node_count());
        let (mut current, mut next) = workspace.split_at_mut(self.node_count());
        current.fill([0.0; LANES]);
        for (bit, node) in current[..self.input_count].iter_mut().rev().enumerate() {
            *node = std::array::from_fn(|lane| ((first_row + lane) >> bit & 1) as f64);
        }
        next.copy_from_slice(current);

        // The masks have one bit per lane.
        let mut running_mask = u8::MAX >> (LANES - entries.len());
        let mut output_changed_mask = 0;
        let mut step_count = 0_u64;
        while running_mask != 0 {
            step_count += 1;
            if step_count.is_power_of_two() {
                checkpoint.copy_from_slice(current);
                output_changed_mask = 0;
            }
            self.update_units(simd, current, next);
            std::mem::swap(&mut current, &mut next);
            output_changed_mask |=
                compute_difference_mask(&current[output_node], &checkpoint[output_node]);
            let mut state_differs_mask = 0;
            for (node, saved_node) in current.iter().zip(&*checkpoint) {
                state_differs_mask |= compute_difference_mask(node, saved_node);
            }
            let finished_mask = running_mask & !state_differs_mask;
            for (lane, entry) in entries.iter_mut().enumerate() {
                if finished_mask >> lane & 1 == 1 {
                    let is_oscillating = output_changed_mask >> lane & 1 == 1;
                    *entry =
                        if is_oscillating { OSCILLATING } else { current[output_node][lane] as i8 };
                }
            }
            running_mask &= state_differs_mask;
            poller.record_cycles(self.cycles_per_step)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn update_units<S: Simd>(&self, simd: S, current: &[NodeState], next: &mut [NodeState]) {
        let zero = f64x8::splat(simd, 0.0);
        let one = f64x8::splat(simd, 1.0);
        for (unit, output) in self.units.iter().zip(&mut next[self.input_count..]) {
            let mut net_input = zero;
            for &Connection { source_node, weight } in &unit.connections {
                net_input += f64x8::load_array_ref(simd, &current[source_node]) * weight;
            }
            net_input.simd_ge(unit.threshold).select(one, zero).store_array(output);
        }
    }
}

#[inline(always)]
fn compute_difference_mask(a: &NodeState, b: &NodeState) -> u8 {
    (0..LANES).map(|lane| u8::from(a[lane] != b[lane]) << lane).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The unit fires if the input is 1 and its own previous output is 0.
    fn create_gated_oscillator() -> Circuit {
        let connections = vec![
            Connection { source_node: 0, weight: 1.0 },
            Connection { source_node: 1, weight: -1.0 },
        ];
        Circuit::new(1, vec![Unit { connections, threshold: 1.0 }]).unwrap()
    }

    #[test]
    fn each_connection_delays_by_one_step() {
        let signals = Signals { values: &[1, 1, 1], run_count: 1, step_count: 3 };
        let history = Executor::run_uninterrupted(1, |executor| {
            create_gated_oscillator().run(executor, signals)
        });
        assert_eq!(history.unwrap(), [1, 0, 1, 1, 1, 0]);
    }

    #[test]
    fn truth_table_marks_oscillating_output() {
        let table = Executor::run_uninterrupted(1, |executor| {
            create_gated_oscillator().compute_truth_table(executor, 1)
        });
        assert_eq!(table.unwrap(), [0, OSCILLATING]);
    }
}
