//! Levenberg-Marquardt training of a multilayer perceptron.

use pyo3::prelude::*;

use super::arrays::{Array, CsrIndices, Object, into_numpy};
use super::execute::run_detached;
use crate::error::Result;
use crate::models::feedforward::levenberg_marquardt::{
    Dataset, NetworkLayout, Settings, SolverState, minimize_squared_error,
};
use crate::storage::allocation::try_collect_vec;

/// Mirrors `_ffi.LevenbergMarquardtConfig`.
#[derive(FromPyObject)]
pub(super) struct LevenbergMarquardtConfig<'py> {
    layer_sizes: Vec<usize>,
    activations: Vec<String>,
    samples: (Array<'py, f64>, Option<CsrIndices<'py>>),
    targets: Array<'py, f64>,
    sample_weight: Option<Array<'py, f64>>,
    tol: f64,
    should_estimate_alpha: bool,
}

/// Mirrors `_ffi.LevenbergMarquardtResult`.
#[derive(IntoPyObject)]
pub(super) struct LevenbergMarquardtResult<'py> {
    weights: Object<'py>,
    damping: f64,
    alpha: f64,
    squared_errors: Vec<f64>,
    penalties: Vec<f64>,
    has_converged: bool,
    effective_parameter_count: Option<f64>,
}

/// Runs at most `max_iter` iterations on a copy of `weights`.
#[pyfunction]
#[pyo3(signature = (config, weights, *, damping, alpha, max_iter))]
pub(super) fn run_levenberg_marquardt<'py>(
    py: Python<'py>,
    config: LevenbergMarquardtConfig,
    weights: Array<f64>,
    damping: f64,
    alpha: f64,
    max_iter: usize,
) -> PyResult<LevenbergMarquardtResult<'py>> {
    let activations = config.activations.iter().map(|name| name.parse());
    let layout =
        NetworkLayout::new(&config.layer_sizes, &activations.collect::<Result<Vec<_>>>()?)?;
    let (values, csr_indices) = &config.samples;
    let dataset = Dataset {
        inputs: values.as_input_matrix(csr_indices.as_ref())?,
        targets: config.targets.view()?,
        sample_weights: config.sample_weight.as_ref().map(Array::values),
    };
    let settings = Settings {
        max_iteration_count: max_iter,
        tolerance: config.tol,
        should_estimate_alpha: config.should_estimate_alpha,
    };
    let weights = try_collect_vec(weights.values().iter().copied())?;
    let weight_count = weights.len();
    let cycles = (weight_count * dataset.targets.row_count()).saturating_mul(max_iter.max(1));
    let mut state = SolverState { weights, damping, alpha };
    let report = run_detached(py, cycles.saturating_mul(weight_count), |executor| {
        minimize_squared_error(executor, &layout, dataset, settings, &mut state)
    })?;
    Ok(LevenbergMarquardtResult {
        weights: into_numpy(py, state.weights, &[weight_count]),
        damping: state.damping,
        alpha: state.alpha,
        squared_errors: report.objectives.iter().map(|terms| terms.squared_error).collect(),
        penalties: report.objectives.iter().map(|terms| terms.penalty).collect(),
        has_converged: report.has_converged,
        effective_parameter_count: report.effective_parameter_count,
    })
}
