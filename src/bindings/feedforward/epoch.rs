//! One epoch of training, from the optimizer's saved state to its new state.

use numpy::{Element, PyArray1};
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, CsrIndices, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::bindings::feedforward::layer_spec::{LayerSpec, build_network};
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::{
    EpochInputs, Targets, derive_dropout_seed, estimate_training_cycles,
};
use crate::models::feedforward::training::optimizer::{Optimizer, UpdateRule};
use crate::models::feedforward::training::trainer::Trainer;
use crate::simd::float::Float;
use crate::storage::matrix::{Matrix, MatrixView};

/// Mirrors `_ffi.FeedforwardEpochConfig`.
#[derive(FromPyObject)]
pub(in crate::bindings) struct EpochConfig<'py> {
    samples: (Object<'py>, Option<CsrIndices<'py>>),
    targets: Object<'py>,
    sample_weight: Option<Array<'py, f64>>,
    order: Array<'py, i64>,
    batch_size: usize,
    loss: String,
    alpha: f64,
    normalize_per_batch: bool,
    seed: u64,
    epoch_index: u64,
}

/// Mirrors `_ffi.AdamConfig` and `_ffi.SGDConfig`.
#[derive(FromPyObject)]
pub(in crate::bindings) enum OptimizerConfig {
    Adam { beta_1: f64, beta_2: f64, epsilon: f64, learning_rate: f64 },
    Sgd { momentum: f64, nesterov: bool, learning_rate: f64 },
}

/// Mirrors `_ffi.FeedforwardEpochResult`.
#[derive(IntoPyObject)]
pub(in crate::bindings) struct EpochResult<'py> {
    weight_matrices: Vec<Object<'py>>,
    first_moments: Vec<Object<'py>>,
    second_moments: Vec<Object<'py>>,
    step_count: u64,
    loss: f64,
    penalty: f64,
}

/// Trains a copy of `layers` for one epoch. Empty lists of moments start from zero.
///
/// Without an `optimizer`, the weights are unchanged and the first moments sum the gradient.
#[pyfunction]
#[pyo3(signature = (
    layers, config, *, optimizer=None, step_count=0, first_moments=Vec::new(),
    second_moments=Vec::new()
))]
pub(in crate::bindings) fn train_feedforward_epoch<'py>(
    py: Python<'py>,
    layers: Object,
    config: EpochConfig,
    optimizer: Option<OptimizerConfig>,
    step_count: u64,
    first_moments: Vec<Object>,
    second_moments: Vec<Object>,
) -> PyResult<EpochResult<'py>> {
    with_float_type!(config.samples.0, T => {
        let specs: Vec<LayerSpec<T>> = layers.extract()?;
        let first_moments = extract_arrays::<T>(&first_moments)?;
        let second_moments = extract_arrays::<T>(&second_moments)?;
        // The trainer copies the weights and moments, which it does without the GIL.
        let network = build_network(&specs, |_| true)?;
        let saved_moments = [get_views(&first_moments)?, get_views(&second_moments)?];
        run_epoch(py, network, create_optimizer(optimizer, step_count), saved_moments, &config)
    })
}

fn create_optimizer(config: Option<OptimizerConfig>, step_count: u64) -> Optimizer {
    match config {
        None => Optimizer::new(UpdateRule::AccumulateGradient, 0.0, step_count),
        Some(OptimizerConfig::Adam { beta_1, beta_2, epsilon, learning_rate }) => {
            Optimizer::new(UpdateRule::Adam { beta_1, beta_2, epsilon }, learning_rate, step_count)
        }
        Some(OptimizerConfig::Sgd { momentum, nesterov: true, learning_rate }) => {
            Optimizer::new(UpdateRule::Nesterov { momentum }, learning_rate, step_count)
        }
        Some(OptimizerConfig::Sgd { momentum, nesterov: false, learning_rate }) => {
            Optimizer::new(UpdateRule::Momentum { momentum }, learning_rate, step_count)
        }
    }
}

fn run_epoch<'py, T: Float + Element>(
    py: Python<'py>,
    network: Network<T>,
    optimizer: Optimizer,
    [first_moments, second_moments]: [Vec<MatrixView<T>>; 2],
    config: &EpochConfig,
) -> PyResult<EpochResult<'py>> {
    let labels: Array<i64>;
    let target_values: Array<T>;
    let targets = if config.targets.is_instance_of::<PyArray1<i64>>() {
        labels = config.targets.extract()?;
        Targets::Labels(labels.values())
    } else {
        target_values = config.targets.extract()?;
        Targets::Values(target_values.view()?)
    };
    let (values, csr_indices) = &config.samples;
    let values: Array<T> = values.extract()?;
    let epoch = EpochInputs {
        inputs: values.as_input_matrix(csr_indices.as_ref())?,
        targets,
        sample_weights: config.sample_weight.as_ref().map(Array::values),
        normalize_per_batch: config.normalize_per_batch,
        order: config.order.values(),
        batch_size: config.batch_size,
        loss: config.loss.parse()?,
        alpha: config.alpha,
        dropout_seed: derive_dropout_seed(config.seed, config.epoch_index),
    };
    let cycles = estimate_training_cycles(&network, epoch.order.len());
    let (totals, step_count, matrices) = run_detached(py, cycles, |executor| {
        let mut trainer = Trainer::new(network, optimizer, &first_moments, &second_moments)?;
        let totals = trainer.train_epoch(executor, &epoch)?;
        let state = trainer.into_state();
        let matrices = [state.weights, state.first_moments, state.second_moments];
        Ok((totals, state.step_count, matrices.map(remove_padding)))
    })?;

    let [weight_matrices, first_moments, second_moments] = matrices.map(|matrices| {
        matrices.into_iter().map(|(values, shape)| into_numpy(py, values, &shape)).collect()
    });
    Ok(EpochResult {
        weight_matrices,
        first_moments,
        second_moments,
        step_count,
        loss: totals.get_mean_loss(),
        penalty: totals.get_mean_penalty(),
    })
}

fn extract_arrays<'py, T: Element>(objects: &[Object<'py>]) -> PyResult<Vec<Array<'py, T>>> {
    objects.iter().map(|object| object.extract()).collect()
}

fn get_views<'a, T: Element>(arrays: &'a [Array<T>]) -> PyResult<Vec<MatrixView<'a, T>>> {
    arrays.iter().map(Array::view).collect()
}

/// Returns the elements and the shape of each matrix.
fn remove_padding<T: Float>(matrices: Vec<Matrix<T>>) -> Vec<(Vec<T>, [usize; 2])> {
    let convert_matrix = |matrix: Matrix<T>| {
        let shape = [matrix.row_count(), matrix.column_count()];
        (matrix.into_vec(), shape)
    };
    matrices.into_iter().map(convert_matrix).collect()
}
