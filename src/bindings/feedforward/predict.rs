//! Prediction, from a list of layers or directly from the attributes of an MLP.

use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::bindings::arrays::{Array, CsrIndices, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::bindings::feedforward::layer_spec::{LayerSpec, build_dense_layer, build_network};
use crate::models::feedforward::network::Network;
use crate::models::feedforward::predict::{predict, should_borrow_weights};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;

/// Returns one row of outputs per sample. With `csr_indices`, `values` is a sparse matrix's data.
#[pyfunction]
pub(in crate::bindings) fn compute_feedforward_outputs<'py>(
    py: Python<'py>,
    layers: Object,
    values: Object,
    csr_indices: Option<CsrIndices>,
) -> PyResult<Object<'py>> {
    with_float_type!(values, T => {
        let specs: Vec<LayerSpec<T>> = layers.extract()?;
        let values: Array<T> = values.extract()?;
        let inputs = values.as_input_matrix(csr_indices.as_ref())?;
        let network = build_network(&specs, |index| should_borrow_weights(inputs, index))?;
        run_prediction(py, &network, inputs)
    })
}

/// [`compute_feedforward_outputs`] for dense layers and dense `samples`. It needs no Python object
/// per layer, which would cost more than the arithmetic for one sample.
#[pyfunction]
pub(in crate::bindings) fn compute_mlp_outputs<'py>(
    coefs: &Bound<'py, PyList>,
    intercepts: &Bound<'py, PyList>,
    hidden_activation: &str,
    output_activation: &str,
    samples: Object,
) -> PyResult<Object<'py>> {
    let layer_count = coefs.len();
    if intercepts.len() != layer_count {
        return Err(PyValueError::new_err("coefs and intercepts must have the same length"));
    }
    with_float_type!(samples, T => {
        let samples: Array<T> = samples.extract()?;
        let inputs = InputMatrix::Dense(samples.view()?);
        let mut parameters: Vec<(Array<T>, Array<T>)> = Vec::with_capacity(layer_count);
        for (weights, biases) in coefs.iter().zip(intercepts) {
            parameters.push((weights.extract()?, biases.extract()?));
        }
        let mut layers = Vec::with_capacity(layer_count);
        for (index, (weights, biases)) in parameters.iter().enumerate() {
            let is_hidden = index + 1 < layer_count;
            let activation = if is_hidden { hidden_activation } else { output_activation };
            let should_borrow = should_borrow_weights(inputs, index);
            layers.push(build_dense_layer(weights, biases, activation, should_borrow)?);
        }
        run_prediction(coefs.py(), &Network::new(layers)?, inputs)
    })
}

fn run_prediction<'py, T: Float + Element>(
    py: Python<'py>,
    network: &Network<T>,
    inputs: InputMatrix<T>,
) -> PyResult<Object<'py>> {
    let cycles = inputs.row_count() * network.estimate_forward_cycles();
    let outputs = run_detached(py, cycles, |executor| predict(executor, network, inputs))?;
    Ok(into_numpy(py, outputs, &[inputs.row_count(), network.output_size()]))
}
