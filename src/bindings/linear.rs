//! The linear models. `weights` has one row per unit, with the bias last.

use std::num::NonZero;
use std::ops::Range;

use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, CsrIndices, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::kernels::moments;
use crate::models::linear::column_major;
use crate::models::linear::predict::{self, LayerWeights};
use crate::models::linear::standardize::Standardizer;
use crate::models::linear::train::LinearModel;
use crate::models::linear::training_inputs::{Targets, TrainingInputs};
use crate::models::linear::update_rule::{LearningRate, UpdateRule};
use crate::simd::float::Float;
use crate::storage::matrix::Matrix;

/// Mirrors `_ffi.LinearTrainingConfig`.
#[derive(FromPyObject)]
pub(super) struct LinearTrainingConfig<'py> {
    samples: (Object<'py>, Option<CsrIndices<'py>>),
    targets: Object<'py>,
    sample_weight: Option<Array<'py, f64>>,
    rule: String,
    learning_rate: f64,
    threshold: f64,
    tolerance: f64,
    negative_target: f64,
    hidden_count: NonZero<usize>,
    decay: Option<RateDecay>,
    scaling: Option<Object<'py>>,
}

/// Mirrors `_ffi.RateDecay`.
#[derive(Clone, Copy, FromPyObject)]
struct RateDecay {
    half_life: f64,
    tail_scale: f64,
}

impl LinearTrainingConfig<'_> {
    fn parse_rule(&self) -> PyResult<UpdateRule> {
        match self.rule.as_str() {
            "hebb" => Ok(UpdateRule::Hebb),
            "perceptron" => Ok(UpdateRule::Perceptron { threshold: self.threshold }),
            "delta" => Ok(UpdateRule::Delta { tolerance: self.tolerance }),
            "madaline" => Ok(UpdateRule::Madaline { hidden_count: self.hidden_count }),
            rule => Err(PyValueError::new_err(format!(
                r#"rule is {rule:?}, expected "hebb", "perceptron", "delta" or "madaline""#
            ))),
        }
    }

    fn get_learning_rate(&self) -> LearningRate {
        match self.decay {
            None => LearningRate::Constant(self.learning_rate),
            Some(RateDecay { half_life, tail_scale }) => {
                LearningRate::Decaying { initial: self.learning_rate, half_life, tail_scale }
            }
        }
    }
}

/// Mirrors `_ffi.LinearTrainingResult`.
#[derive(IntoPyObject)]
pub(super) struct LinearTrainingResult<'py> {
    weights: Object<'py>,
    averaging_offsets: Option<Object<'py>>,
    losses: Vec<f64>,
    has_converged: bool,
}

/// Trains a copy of `weights` for at most `epoch_count` epochs.
#[pyfunction]
#[pyo3(signature = (
    weights, config, *, averaging_offsets=None, step_count=0, shuffle_seed=None, first_epoch=0,
    epoch_count
))]
pub(super) fn train_linear_model<'py>(
    weights: Object<'py>,
    config: LinearTrainingConfig,
    averaging_offsets: Option<Array<f64>>,
    step_count: u64,
    shuffle_seed: Option<u64>,
    first_epoch: u64,
    epoch_count: u64,
) -> PyResult<LinearTrainingResult<'py>> {
    let py = weights.py();
    let averaging_offsets = match averaging_offsets {
        Some(sums) => Some(Matrix::from_view(sums.view()?)?),
        None => None,
    };
    let epochs = first_epoch..first_epoch.saturating_add(epoch_count);
    with_float_type!(weights, T => {
        let weights = Matrix::from_view(weights.extract::<Array<T>>()?.view()?)?;
        let model = LinearModel { weights, averaging_offsets, step_count };
        train_typed_model(py, model, &config, shuffle_seed, epochs)
    })
}

fn train_typed_model<'py, T: Float + Element>(
    py: Python<'py>,
    mut model: LinearModel<T>,
    config: &LinearTrainingConfig,
    shuffle_seed: Option<u64>,
    epochs: Range<u64>,
) -> PyResult<LinearTrainingResult<'py>> {
    let unit_count = model.weights.row_count();
    let shape = [unit_count, model.weights.column_count()];

    let class_indices: Array<i64>;
    let target_values: Array<T>;
    let targets = if config.targets.is_instance_of::<numpy::PyArray1<i64>>() {
        class_indices = config.targets.extract()?;
        Targets::Classes {
            class_indices: class_indices.values(),
            // A single output represents the second of two classes.
            first_class: i64::from(unit_count == config.hidden_count.get()),
            negative_target: config.negative_target,
        }
    } else {
        target_values = config.targets.extract()?;
        Targets::Values(target_values.view()?)
    };
    let (values, csr_indices) = &config.samples;
    let values: Array<T> = values.extract()?;
    let samples = values.as_input_matrix(csr_indices.as_ref())?;
    let scaling: Option<Array<T>> =
        config.scaling.as_ref().map(|array| array.extract()).transpose()?;
    let scaling = scaling.as_ref().map(Array::view).transpose()?;
    let inputs = TrainingInputs {
        samples,
        standardizer: Standardizer::new(samples.column_count(), scaling)?,
        targets,
        sample_weight: config.sample_weight.as_ref().map(Array::values),
        rule: config.parse_rule()?,
        learning_rate: config.get_learning_rate(),
        shuffle_seed,
    };

    let epoch_count = (epochs.end - epochs.start) as usize;
    let estimated_cycles = inputs.estimate_epoch_cycles(unit_count).saturating_mul(epoch_count);
    let result =
        run_detached(py, estimated_cycles, |executor| model.train(executor, &inputs, epochs))?;
    Ok(LinearTrainingResult {
        weights: into_numpy(py, model.weights.into_vec(), &shape),
        averaging_offsets: model
            .averaging_offsets
            .map(|sums| into_numpy(py, sums.into_vec(), &shape)),
        losses: result.losses,
        has_converged: result.has_converged,
    })
}

/// Returns one row of net inputs per sample. With `csr_indices`, `values` is a sparse matrix's data.
#[pyfunction]
pub(super) fn compute_net_inputs<'py>(
    py: Python<'py>,
    coef: Object,
    intercept: Object,
    values: Object,
    csr_indices: Option<CsrIndices>,
) -> PyResult<Object<'py>> {
    with_float_type!(coef, T => {
        let (coef, intercept): (Array<T>, Array<T>) = (coef.extract()?, intercept.extract()?);
        let weights = LayerWeights { coefficients: coef.view()?, biases: intercept.values() };
        let values: Array<T> = values.extract()?;
        let samples = values.as_input_matrix(csr_indices.as_ref())?;
        let estimated_cycles = values.values().len() * weights.unit_count();
        let net_inputs = run_detached(py, estimated_cycles, |executor| {
            predict::compute_net_inputs(executor, weights, samples)
        })?;
        Ok(into_numpy(py, net_inputs, &[samples.row_count(), weights.unit_count()]))
    })
}

/// `compute_net_inputs` for the transpose of `features`, which has one row per feature.
#[pyfunction]
pub(super) fn compute_column_major_net_inputs<'py>(
    py: Python<'py>,
    coef: Object,
    intercept: Object,
    features: Object,
) -> PyResult<Object<'py>> {
    with_float_type!(coef, T => {
        let (coef, intercept): (Array<T>, Array<T>) = (coef.extract()?, intercept.extract()?);
        let weights = LayerWeights { coefficients: coef.view()?, biases: intercept.values() };
        let features: Array<T> = features.extract()?;
        let features = features.view()?;
        let estimated_cycles = features.data().len() * weights.unit_count();
        let net_inputs = run_detached(py, estimated_cycles, |executor| {
            column_major::compute_column_major_net_inputs(executor, weights, features)
        })?;
        Ok(into_numpy(py, net_inputs, &[features.column_count(), weights.unit_count()]))
    })
}

/// Returns a row of the columns' means and a row of their standard deviations.
#[pyfunction]
pub(super) fn compute_column_moments<'py>(
    py: Python<'py>,
    matrix: Object,
) -> PyResult<Object<'py>> {
    with_float_type!(matrix, T => {
        let matrix: Array<T> = matrix.extract()?;
        let matrix = matrix.view()?;
        let moments = run_detached(py, matrix.data().len(), |executor| {
            moments::compute_column_moments(executor, matrix)
        })?;
        Ok(into_numpy(py, moments, &[2, matrix.column_count()]))
    })
}
