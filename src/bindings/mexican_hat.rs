//! The Mexican hat network.

use std::num::NonZeroUsize;

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, UninitArray};
use crate::bindings::execute::{Progress, run_with_progress};
use crate::models::competitive::mexican_hat::MexicanHat;

/// Reads `_ffi.MexicanHatConfig`.
#[derive(FromPyObject)]
pub(super) struct MexicanHatConfig {
    excitatory_radius: usize,
    inhibitory_radius: usize,
    excitation: f64,
    inhibition: f64,
    max_activation: f64,
    step_count: NonZeroUsize,
    trace: bool,
}

/// Returns the activations after every step if `config.trace`, and otherwise after the last one.
#[pyfunction]
pub(super) fn run_mexican_hat<'py>(
    py: Python<'py>,
    inputs: Array<f64>,
    config: MexicanHatConfig,
    progress: Progress,
) -> PyResult<Object<'py>> {
    let inputs = inputs.view()?;
    let network = MexicanHat {
        excitatory_radius: config.excitatory_radius,
        inhibitory_radius: config.inhibitory_radius,
        excitation: config.excitation,
        inhibition: config.inhibition,
        max_activation: config.max_activation,
        step_count: config.step_count.get(),
    };
    let snapshot_count = if config.trace { network.step_count } else { 1 };
    let shape = [inputs.row_count(), snapshot_count, inputs.column_count()];
    let mut snapshots = UninitArray::new(py, &shape)?;
    let values = snapshots.values();
    run_with_progress(py, network.plan_rows(inputs).estimated_cycles(), progress, |executor| {
        network.run(executor, inputs, snapshot_count, values)
    })?;
    Ok(snapshots.finish())
}
