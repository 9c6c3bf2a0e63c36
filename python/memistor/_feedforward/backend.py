"""The conversion between the weights of an estimator and the layers of the extension module."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

import memistor._memistor as _native
from memistor._feedforward.layer_specs import (
    ConvolutionSpec,
    DenseSpec,
    LayerSpec,
    PoolingSpec,
    Shape,
    get_weight_shapes,
)
from memistor._feedforward.state import Weights
from memistor._ffi import ConvolutionLayer, DenseLayer, DropoutLayer, NativeLayer, PoolingLayer
from memistor._typing import DenseOrCSR, FloatArray
from memistor._validation import as_contiguous, to_native_matrix


def bind_weights(
    specs: Sequence[LayerSpec],
    coefs: Sequence[FloatArray],
    intercepts: Sequence[FloatArray],
    dtype: DTypeLike,
) -> list[NativeLayer]:
    """Pair each spec with its weights, which the user may have edited or replaced."""
    layers: list[NativeLayer] = []
    index = 0
    for spec in specs:
        if isinstance(spec, (DenseSpec, ConvolutionSpec)):
            if index >= len(coefs) or index >= len(intercepts):
                break
            weights = as_contiguous(coefs[index], dtype, "coefs_")
            biases = as_contiguous(intercepts[index], dtype, "intercepts_")
            if isinstance(spec, DenseSpec):
                layers.append(DenseLayer(weights, biases, spec.activation))
            else:
                filters = _flatten_filters(weights, spec, index)
                geometry = _get_convolution_geometry(spec)
                layers.append(ConvolutionLayer(filters, biases, spec.activation, *geometry))
            index += 1
        elif isinstance(spec, PoolingSpec):
            layers.append(PoolingLayer(*_get_pooling_geometry(spec), spec.mode))
        else:
            layers.append(DropoutLayer(spec.rate, math.prod(spec.input_shape)))
    if len(layers) != len(specs) or not index == len(coefs) == len(intercepts):
        raise ValueError(
            f"coefs_ and intercepts_ must each have {len(get_weight_shapes(specs))} arrays; "
            f"got {len(coefs)} and {len(intercepts)}."
        )
    return layers


def _get_convolution_geometry(spec: ConvolutionSpec) -> tuple[Any, Any, Any, Any]:
    """The extension has only 2-D layers, to which a sequence is an image of height 1."""
    if len(spec.input_shape) == 3:
        return spec.input_shape, spec.kernel_size, spec.stride, spec.padding
    return (
        (1, *spec.input_shape),
        (1, *spec.kernel_size),
        (1, *spec.stride),
        ((0, 0), *spec.padding),
    )


def _get_pooling_geometry(spec: PoolingSpec) -> tuple[Any, Any]:
    if len(spec.input_shape) == 3:
        return spec.input_shape, spec.window_size
    return (1, *spec.input_shape), (1, *spec.window_size)


def _flatten_filters(kernels: FloatArray, spec: ConvolutionSpec, index: int) -> FloatArray:
    if kernels.shape != spec.weight_shape:
        raise ValueError(
            f"coefs_[{index}] has shape {kernels.shape}; expected {spec.weight_shape}."
        )
    return kernels.reshape(-1, spec.filter_count)


def split_weights_and_biases(matrices: list[FloatArray], weight_shapes: list[Shape]) -> Weights:
    """Return views of the matrices in the layout of `coefs_` and `intercepts_`."""
    pairs = zip(matrices, weight_shapes, strict=True)
    coefs = [matrix[:-1].reshape(shape) for matrix, shape in pairs]
    return Weights(coefs=coefs, intercepts=[matrix[-1] for matrix in matrices])


def compute_outputs(layers: list[NativeLayer], X: DenseOrCSR) -> FloatArray:
    """Return the output layer's activations, of shape (n_samples, n_outputs)."""
    return _native.compute_feedforward_outputs(layers, *to_native_matrix(X))
