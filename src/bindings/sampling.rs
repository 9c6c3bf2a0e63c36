//! Monte Carlo sampling of a Hopfield network.

use std::num::NonZero;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::Progress;
use crate::bindings::hopfield::HopfieldConfig;
use crate::bindings::patterns::Patterns;
use crate::models::associative::hopfield::dynamics::sampling::{
    AcceptanceRule, ChainConfig, Simulation, Tempering, VisitOrder,
};

/// Reads an `_ffi.ChainConfig`.
impl FromPyObject<'_, '_> for ChainConfig {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let rule = match object.getattr("dynamics")?.extract::<&str>()? {
            "glauber" => AcceptanceRule::Glauber,
            "metropolis" => AcceptanceRule::Metropolis,
            name => {
                let message = format!("dynamics is {name:?}, expected glauber or metropolis");
                return Err(PyValueError::new_err(message));
            }
        };
        let order = match object.getattr("order")?.extract::<&str>()? {
            "random" => VisitOrder::Random,
            "sequential" => VisitOrder::Sequential,
            "colored" => VisitOrder::Colored,
            name => {
                let message = format!("order is {name:?}, expected random, sequential or colored");
                return Err(PyValueError::new_err(message));
            }
        };
        Ok(Self { rule, order, seed: object.getattr("seed")?.extract()? })
    }
}

/// Mirrors `_ffi.SimulationOutput`.
#[derive(IntoPyObject)]
pub(super) struct SimulationOutput<'py> {
    states: Object<'py>,
    energy: Object<'py>,
    magnetization: Object<'py>,
    overlaps: Object<'py>,
    snapshots: Object<'py>,
}

/// Runs an independent Markov chain from each initial state.
#[pyfunction]
#[pyo3(signature = (
    config, initial_states, *, chain_config, temperatures, sweep_count, patterns, tracked_patterns,
    snapshot_interval, progress
))]
pub(super) fn simulate_hopfield<'py>(
    py: Python<'py>,
    config: HopfieldConfig,
    initial_states: Array<i8>,
    chain_config: ChainConfig,
    temperatures: Array<f64>,
    sweep_count: usize,
    patterns: &Patterns,
    tracked_patterns: Array<u32>,
    snapshot_interval: Option<NonZero<usize>>,
    progress: Progress,
) -> PyResult<SimulationOutput<'py>> {
    let initial_states = initial_states.view()?;
    let simulation = Simulation {
        config: chain_config,
        sweep_count,
        temperatures: temperatures.view()?,
        patterns: &patterns.0.bits,
        tracked_patterns: tracked_patterns.view()?,
        snapshot_interval,
    };
    let result = config.run(initial_states, &simulation, progress)?;
    let chain_count = initial_states.row_count();
    let unit_count = initial_states.column_count();
    let tracked_count = simulation.tracked_patterns.column_count();
    let snapshot_count = simulation.snapshot_count();
    Ok(SimulationOutput {
        states: into_numpy(py, result.states, &[chain_count, unit_count]),
        energy: into_numpy(py, result.energies, &[chain_count, sweep_count]),
        magnetization: into_numpy(py, result.magnetizations, &[chain_count, sweep_count]),
        overlaps: into_numpy(py, result.overlaps, &[chain_count, sweep_count, tracked_count]),
        snapshots: into_numpy(py, result.snapshots, &[chain_count, snapshot_count, unit_count]),
    })
}

/// Mirrors `_ffi.TemperingOutput`.
#[derive(IntoPyObject)]
pub(super) struct TemperingOutput<'py> {
    states: Object<'py>,
    energy: Object<'py>,
    magnetization: Object<'py>,
    replica_overlap: Object<'py>,
    swap_counts: Object<'py>,
    best_state: Object<'py>,
}

/// Runs parallel tempering. `initial_states` has one row per temperature and replica.
#[pyfunction]
#[pyo3(signature = (
    config, initial_states, *, chain_config, temperatures, replica_count, sweep_count,
    swap_interval, progress
))]
pub(super) fn run_parallel_tempering<'py>(
    py: Python<'py>,
    config: HopfieldConfig,
    initial_states: Array<i8>,
    chain_config: ChainConfig,
    temperatures: Array<f64>,
    replica_count: NonZero<usize>,
    sweep_count: usize,
    swap_interval: NonZero<usize>,
    progress: Progress,
) -> PyResult<TemperingOutput<'py>> {
    let initial_states = initial_states.view()?;
    let temperatures = temperatures.values();
    let tempering =
        Tempering { config: chain_config, temperatures, replica_count, sweep_count, swap_interval };
    let result = config.run(initial_states, &tempering, progress)?;
    let level_count = temperatures.len();
    let unit_count = initial_states.column_count();
    let series_shape = [level_count, replica_count.get(), sweep_count];
    Ok(TemperingOutput {
        states: into_numpy(py, result.states, &[level_count, replica_count.get(), unit_count]),
        energy: into_numpy(py, result.energies, &series_shape),
        magnetization: into_numpy(py, result.magnetizations, &series_shape),
        replica_overlap: into_numpy(py, result.replica_overlaps, &[level_count, sweep_count]),
        swap_counts: into_numpy(py, result.swap_counts, &[level_count - 1]),
        best_state: into_numpy(py, result.best_state, &[unit_count]),
    })
}
