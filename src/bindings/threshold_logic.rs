//! McCulloch-Pitts units and circuits.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::{Progress, run_detached, run_with_progress};
use crate::models::threshold_logic::circuit::{self, Connection, Signals, Unit};
use crate::models::threshold_logic::mcculloch_pitts::McCullochPitts;

/// Returns a McCulloch-Pitts unit's output for each row of `inputs`.
#[pyfunction]
pub(super) fn evaluate_unit<'py>(
    py: Python<'py>,
    inputs: Array<i8>,
    excitatory_count: usize,
    threshold: usize,
) -> PyResult<Object<'py>> {
    let inputs = inputs.view()?;
    let unit = McCullochPitts { excitatory_count, threshold };
    let outputs =
        run_detached(py, inputs.data().len(), |executor| unit.evaluate_rows(executor, inputs))?;
    Ok(into_numpy(py, outputs, &[inputs.row_count()]))
}

/// Mirrors `_ffi.CircuitUnit`.
#[derive(FromPyObject)]
struct CircuitUnit {
    source_nodes: Vec<usize>,
    weights: Vec<f64>,
    threshold: f64,
}

impl From<CircuitUnit> for Unit {
    fn from(unit: CircuitUnit) -> Self {
        let pairs = unit.source_nodes.into_iter().zip(unit.weights);
        let connections = pairs.map(|(source_node, weight)| Connection { source_node, weight });
        Self { connections: connections.collect(), threshold: unit.threshold }
    }
}

#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct Circuit(circuit::Circuit);

#[pymethods]
impl Circuit {
    #[new]
    fn new(input_count: usize, units: Vec<CircuitUnit>) -> PyResult<Self> {
        let units = units.into_iter().map(Unit::from).collect();
        Ok(Self(circuit::Circuit::new(input_count, units)?))
    }

    /// `signals` has shape runs × inputs × steps, and the result has shape runs × steps × nodes.
    fn run<'py>(
        &self,
        py: Python<'py>,
        signals: Array<i8>,
        run_count: usize,
        step_count: usize,
        progress: Progress,
    ) -> PyResult<Object<'py>> {
        let signals = Signals { values: signals.values(), run_count, step_count };
        let estimated_cycles = self.0.plan_runs(signals).estimated_cycles();
        let history = run_with_progress(py, estimated_cycles, progress, |executor| {
            self.0.run(executor, signals)
        })?;
        Ok(into_numpy(py, history, &[run_count, step_count, self.0.node_count()]))
    }

    /// Returns the node's steady-state value for each constant input, or −1 if it oscillates.
    fn compute_truth_table<'py>(
        &self,
        py: Python<'py>,
        output_node: usize,
    ) -> PyResult<Object<'py>> {
        // The length of a limit cycle is unbounded, so the GIL is always released.
        let table = run_detached(py, usize::MAX, |executor| {
            self.0.compute_truth_table(executor, output_node)
        })?;
        let shape = [table.len()];
        Ok(into_numpy(py, table, &shape))
    }
}
