//! The growing neural gas.

use std::num::NonZeroUsize;

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::models::competitive::neural_gas::{Config, EdgeList, InitialState, train_epoch};

/// Reads `_ffi.NeuralGasEpochConfig`.
#[derive(FromPyObject)]
pub(super) struct NeuralGasEpochConfig<'py> {
    errors: Array<'py, f64>,
    edges: Array<'py, i64>,
    edge_ages: Array<'py, i64>,
    step_count: usize,
    order: Array<'py, i64>,
    max_units: usize,
    learning_rate: f64,
    neighbor_learning_rate: f64,
    max_edge_age: u32,
    insertion_interval: NonZeroUsize,
    error_decay: f64,
}

/// Mirrors `_ffi.NeuralGasEpochResult`.
#[derive(IntoPyObject)]
pub(super) struct NeuralGasEpochResult<'py> {
    weights: Object<'py>,
    errors: Object<'py>,
    edges: Object<'py>,
    edge_ages: Object<'py>,
    loss: f64,
}

#[pyfunction]
pub(super) fn train_neural_gas_epoch<'py>(
    py: Python<'py>,
    weights: Object,
    samples: Object,
    config: NeuralGasEpochConfig,
) -> PyResult<NeuralGasEpochResult<'py>> {
    let parameters = Config {
        max_units: config.max_units,
        learning_rate: config.learning_rate,
        neighbor_learning_rate: config.neighbor_learning_rate,
        max_edge_age: config.max_edge_age.into(),
        insertion_interval: config.insertion_interval,
        error_decay: config.error_decay,
    };
    let order = config.order.values();
    with_float_type!(weights, T => {
        let weights: Array<T> = weights.extract()?;
        let samples: Array<T> = samples.extract()?;
        let samples = samples.view()?;
        let state = InitialState {
            weights: weights.view()?,
            errors: config.errors.values(),
            edges: EdgeList { units: config.edges.values(), ages: config.edge_ages.values() },
            step_count: config.step_count,
        };
        let estimated_cycles = order.len() * (weights.values().len() / 8 + 300);
        let result = run_detached(py, estimated_cycles, |executor| {
            train_epoch(executor, parameters, &state, samples, order)
        })?;
        let unit_count = result.errors.len();
        let edge_count = result.edges.ages.len();
        Ok(NeuralGasEpochResult {
            weights: into_numpy(py, result.weights, &[unit_count, samples.column_count()]),
            errors: into_numpy(py, result.errors, &[unit_count]),
            edges: into_numpy(py, result.edges.units, &[edge_count, 2]),
            edge_ages: into_numpy(py, result.edges.ages, &[edge_count]),
            loss: result.loss,
        })
    })
}
