//! Converts the Python description of a network's layers.

use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::bindings::arrays::Array;
use crate::models::feedforward::layers::Layer;
use crate::models::feedforward::layers::convolution::Convolution;
use crate::models::feedforward::layers::dense::Dense;
use crate::models::feedforward::layers::dropout::Dropout;
use crate::models::feedforward::layers::pooling::{Pooling, PoolingMode};
use crate::models::feedforward::layers::window::Window;
use crate::models::feedforward::network::Network;
use crate::simd::float::Float;

impl FromPyObject<'_, '_> for PoolingMode {
    type Error = PyErr;

    fn extract(name: Borrowed<PyAny>) -> PyResult<Self> {
        match name.extract::<&str>()? {
            "max" => Ok(Self::Max),
            "average" => Ok(Self::Average),
            name => Err(PyValueError::new_err(format!(
                r#"mode is {name:?}, expected "max" or "average""#
            ))),
        }
    }
}

/// Mirrors `_ffi.NativeLayer`.
pub(super) enum LayerSpec<'py, T: Element> {
    Dense(DenseLayer<'py, T>),
    Convolution(ConvolutionLayer<'py, T>),
    Pooling(PoolingLayer),
    Dropout(DropoutLayer),
}

/// Mirrors `_ffi.DenseLayer`.
#[derive(FromPyObject)]
pub(super) struct DenseLayer<'py, T: Element> {
    weights: Array<'py, T>,
    biases: Array<'py, T>,
    activation: PyBackedStr,
}

/// Mirrors `_ffi.ConvolutionLayer`.
#[derive(FromPyObject)]
pub(super) struct ConvolutionLayer<'py, T: Element> {
    weights: Array<'py, T>,
    biases: Array<'py, T>,
    activation: PyBackedStr,
    image_shape: [usize; 3],
    kernel_size: [usize; 2],
    stride: [usize; 2],
    padding: [[usize; 2]; 2],
}

/// Mirrors `_ffi.PoolingLayer`.
#[derive(FromPyObject)]
pub(super) struct PoolingLayer {
    image_shape: [usize; 3],
    window_size: [usize; 2],
    mode: PoolingMode,
}

/// Mirrors `_ffi.DropoutLayer`.
#[derive(FromPyObject)]
pub(super) struct DropoutLayer {
    rate: f64,
    size: usize,
}

// A derived conversion would try each variant in turn, and create an exception for every failure.
impl<'py, T: Element + FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for LayerSpec<'py, T> {
    type Error = PyErr;

    fn extract(layer: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match layer.getattr(intern!(layer.py(), "kind"))?.extract::<&str>()? {
            "dense" => layer.extract().map(Self::Dense),
            "convolution" => layer.extract().map(Self::Convolution),
            "pooling" => layer.extract().map(Self::Pooling),
            "dropout" => layer.extract().map(Self::Dropout),
            kind => Err(PyValueError::new_err(format!(
                r#"kind is {kind:?}, expected "dense", "convolution", "pooling" or "dropout""#
            ))),
        }
    }
}

impl<T: Float + Element> LayerSpec<'_, T> {
    fn build_layer(&self, should_borrow_weights: bool) -> PyResult<Layer<'_, T>> {
        Ok(match self {
            Self::Dense(spec) => build_dense_layer(
                &spec.weights,
                &spec.biases,
                &spec.activation,
                should_borrow_weights,
            )?,
            Self::Convolution(spec) => {
                let weights = spec.weights.view()?;
                let biases = spec.biases.values();
                let activation = spec.activation.parse()?;
                let window = Window {
                    image_shape: spec.image_shape,
                    size: spec.kernel_size,
                    stride: spec.stride,
                    padding: spec.padding,
                };
                Layer::Convolution(Convolution::new(window, weights, biases, activation)?)
            }
            Self::Pooling(spec) => {
                Layer::Pooling(Pooling::new(spec.image_shape, spec.window_size, spec.mode)?)
            }
            Self::Dropout(spec) => Layer::Dropout(Dropout::new(spec.rate, spec.size)),
        })
    }
}

pub(super) fn build_dense_layer<'a, T: Float + Element>(
    weights: &'a Array<T>,
    biases: &Array<T>,
    activation: &str,
    should_borrow_weights: bool,
) -> PyResult<Layer<'a, T>> {
    let weights = weights.view()?;
    let activation = activation.parse()?;
    Ok(Layer::Dense(if should_borrow_weights {
        Dense::with_borrowed_weights(weights, biases.values(), activation)?
    } else {
        Dense::new(weights, biases.values(), activation)?
    }))
}

/// `should_borrow_weights(i)` selects whether dense layer `i` reads its weights in place.
pub(super) fn build_network<'a, T: Float + Element>(
    specs: &'a [LayerSpec<T>],
    should_borrow_weights: impl Fn(usize) -> bool,
) -> PyResult<Network<'a, T>> {
    let mut layers = Vec::with_capacity(specs.len());
    for (index, spec) in specs.iter().enumerate() {
        layers.push(spec.build_layer(should_borrow_weights(index))?);
    }
    Ok(Network::new(layers)?)
}
