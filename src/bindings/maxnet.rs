//! MaxNet.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, UninitArray, into_numpy};
use crate::bindings::execute::{Progress, run_with_progress};
use crate::models::competitive::maxnet::MaxNet;

/// Mirrors `_ffi.MaxNetResult`.
#[derive(IntoPyObject)]
pub(super) struct MaxNetResult<'py> {
    snapshots: Object<'py>,
    winner: Object<'py>,
    n_iter: Object<'py>,
    converged: Object<'py>,
    tied: Object<'py>,
}

/// Returns `None` if an input is negative or not finite.
#[pyfunction]
pub(super) fn run_maxnet<'py>(
    py: Python<'py>,
    inputs: Array<f64>,
    epsilon: f64,
    max_iter: u64,
    snapshot_count: usize,
    progress: Progress,
) -> PyResult<Option<MaxNetResult<'py>>> {
    let inputs = inputs.view()?;
    let network = MaxNet { epsilon, max_iter, snapshot_count };
    // The number of steps is proportional to 1/ε.
    let estimated_cycles = (inputs.row_count() as f64 * 100.0 / epsilon) as usize;
    let shape = [inputs.row_count(), snapshot_count, inputs.column_count()];
    let mut snapshots = UninitArray::new(py, &shape)?;
    let snapshot_values = snapshots.values();
    let result = run_with_progress(py, estimated_cycles, progress, |executor| {
        network.run(executor, inputs, snapshot_values)
    })?;
    Ok(result.map(|result| MaxNetResult {
        snapshots: snapshots.finish(),
        winner: into_numpy(py, result.winners, &shape[..1]),
        n_iter: into_numpy(py, result.step_counts, &shape[..1]),
        converged: into_numpy(py, result.converged, &shape[..1]),
        tied: into_numpy(py, result.tied, &shape[..1]),
    }))
}
