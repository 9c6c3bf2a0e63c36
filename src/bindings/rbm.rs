//! The restricted Boltzmann machine.

use std::num::NonZero;

use numpy::Element;
use pyo3::prelude::*;

use crate::bindings::arrays::{
    Array, CsrIndices, Object, UninitArray, into_numpy, with_float_type,
};
use crate::bindings::execute::run_detached;
use crate::models::associative::rbm::{
    GibbsStep, Parameters, Schedule, Trainer, compute_layer_outputs, plan_layer,
};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;

/// Mirrors `_ffi.RBMParameters`.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct RbmParameters<'py> {
    weights: Object<'py>,
    visible_biases: Object<'py>,
    hidden_biases: Object<'py>,
    chains: Object<'py>,
}

/// Returns copies of `parameters` after `epoch_count` passes over the samples.
#[pyfunction]
#[pyo3(signature = (
    parameters, values, indices, *, learning_rate, batch_size, epoch_count, seed, first_step
))]
pub(super) fn train_rbm<'py>(
    parameters: RbmParameters<'py>,
    values: Object<'py>,
    indices: Option<CsrIndices>,
    learning_rate: f64,
    batch_size: NonZero<usize>,
    epoch_count: usize,
    seed: u64,
    first_step: u64,
) -> PyResult<RbmParameters<'py>> {
    let batch_size = batch_size.get();
    let schedule = Schedule { learning_rate, batch_size, epoch_count, seed, first_step };
    with_float_type!(values, T => {
        train_rbm_as::<T>(&parameters, &values, indices.as_ref(), schedule)
    })
}

fn train_rbm_as<'py, T: Float + Element>(
    parameters: &RbmParameters,
    values: &Object<'py>,
    indices: Option<&CsrIndices>,
    schedule: Schedule,
) -> PyResult<RbmParameters<'py>> {
    let py = values.py();
    let values: Array<T> = values.extract()?;
    let samples = values.as_input_matrix(indices)?;
    let weights: Array<T> = parameters.weights.extract()?;
    let visible_biases: Array<T> = parameters.visible_biases.extract()?;
    let hidden_biases: Array<T> = parameters.hidden_biases.extract()?;
    let chains: Array<T> = parameters.chains.extract()?;
    let parameters = Parameters {
        weights: weights.view()?,
        visible_biases: visible_biases.values(),
        hidden_biases: hidden_biases.values(),
        chains: chains.view()?,
    };
    let row_count = samples.row_count().saturating_mul(schedule.epoch_count);
    let cycles = weights.values().len().saturating_mul(row_count.max(chains.shape()[0]));
    let (trainer, (new_weights, new_visible_biases)) = run_detached(py, cycles, |executor| {
        let mut trainer = Trainer::new(executor, parameters, samples, schedule)?;
        trainer.run(executor)?;
        let visible_parameters = trainer.collect_shards()?;
        Ok((trainer, visible_parameters))
    })?;
    Ok(RbmParameters {
        weights: into_numpy(py, new_weights, weights.shape()),
        visible_biases: into_numpy(py, new_visible_biases, visible_biases.shape()),
        hidden_biases: into_numpy(py, trainer.hidden_biases, hidden_biases.shape()),
        chains: into_numpy(py, trainer.chains.into_vec(), chains.shape()),
    })
}

/// Returns `activation(inputs @ weights + biases)`.
#[pyfunction]
#[pyo3(signature = (values, indices, *, weights, biases, activation))]
pub(super) fn compute_rbm_layer<'py>(
    py: Python<'py>,
    values: Object,
    indices: Option<CsrIndices>,
    weights: Object,
    biases: Object,
    activation: &str,
) -> PyResult<Object<'py>> {
    let activation = activation.parse()?;
    with_float_type!(values, T => {
        let values: Array<T> = values.extract()?;
        let weights: Array<T> = weights.extract()?;
        let biases: Array<T> = biases.extract()?;
        let inputs = values.as_input_matrix(indices.as_ref())?;
        let weights = weights.view()?;
        let biases = biases.values();
        let mut outputs = UninitArray::new(py, &[inputs.row_count(), weights.column_count()])?;
        let output_values = outputs.values();
        run_detached(py, plan_layer(inputs.row_count(), weights).estimated_cycles(), |executor| {
            compute_layer_outputs(executor, inputs, weights, biases, activation, output_values)
        })?;
        Ok(outputs.finish())
    })
}

/// Returns the visible states after one Gibbs step. `variates` has one value per unit and sample.
#[pyfunction]
#[pyo3(signature = (values, indices, *, weights, visible_biases, hidden_biases, variates))]
pub(super) fn run_gibbs_step<'py>(
    values: Object<'py>,
    indices: Option<CsrIndices>,
    weights: Object,
    visible_biases: Object,
    hidden_biases: Object,
    variates: Array<f64>,
) -> PyResult<Object<'py>> {
    let py = values.py();
    with_float_type!(values, T => {
        let values: Array<T> = values.extract()?;
        let weights: Array<T> = weights.extract()?;
        let visible_biases: Array<T> = visible_biases.extract()?;
        let hidden_biases: Array<T> = hidden_biases.extract()?;
        let step = GibbsStep {
            inputs: values.as_input_matrix(indices.as_ref())?,
            weights: weights.view()?,
            visible_biases: visible_biases.values(),
            hidden_biases: hidden_biases.values(),
            variates: variates.values(),
        };
        let shape = [step.inputs.row_count(), step.weights.row_count()];
        let mut states = allocate_zeros(shape[0], shape[1])?;
        let estimated_cycles = step.plan_rows().estimated_cycles();
        run_detached(py, estimated_cycles, |executor| step.run(executor, &mut states))?;
        Ok(into_numpy(py, states, &shape))
    })
}
