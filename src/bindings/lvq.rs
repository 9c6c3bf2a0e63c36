//! Learning vector quantization.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::models::competitive::lvq::{EpochInputs, Rule, train_epoch};

/// Reads `_ffi.LVQEpochConfig`.
#[derive(FromPyObject)]
pub(super) struct LvqEpochConfig<'py> {
    sample_classes: Array<'py, i64>,
    unit_classes: Array<'py, i64>,
    order: Array<'py, i64>,
    rule: String,
    learning_rates: Array<'py, f64>,
    window: f64,
    beta: f64,
    max_distance_sum: f64,
}

/// Mirrors `_ffi.LVQEpochResult`.
#[derive(IntoPyObject)]
pub(super) struct LvqEpochResult<'py> {
    weights: Object<'py>,
    error_count: usize,
}

#[pyfunction]
pub(super) fn train_lvq_epoch<'py>(
    py: Python<'py>,
    weights: Object,
    samples: Object,
    config: LvqEpochConfig,
) -> PyResult<LvqEpochResult<'py>> {
    let rule = match config.rule.as_str() {
        "lvq1" => Rule::Lvq1,
        "lvq2.1" => Rule::Lvq21 { window: config.window },
        "glvq" => Rule::Glvq { beta: config.beta, max_distance_sum: config.max_distance_sum },
        name => return Err(PyValueError::new_err(format!("rule {name:?} is unknown"))),
    };
    with_float_type!(weights, T => {
        let weights: Array<T> = weights.extract()?;
        let samples: Array<T> = samples.extract()?;
        let units = weights.view()?;
        let inputs = EpochInputs {
            samples: samples.view()?,
            sample_classes: config.sample_classes.values(),
            unit_classes: config.unit_classes.values(),
            order: config.order.values(),
            rule,
            learning_rates: config.learning_rates.values(),
        };
        let estimated_cycles = inputs.order.len() * (units.data().len() / 8 + 100);
        let result =
            run_detached(py, estimated_cycles, |executor| train_epoch(executor, units, &inputs))?;
        Ok(LvqEpochResult {
            weights: into_numpy(py, result.weights, weights.shape()),
            error_count: result.error_count,
        })
    })
}
