"""The outputs of the hidden layers, computed one layer at a time.

The extension returns only the output of a final dense layer, and fuses a convolution with the
pooling after it. A convolution therefore runs here as a dense layer on its windows.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from memistor._feedforward.backend import compute_outputs
from memistor._feedforward.layer_specs import ConvolutionSpec, InferenceSpec, PoolingSpec, Shape
from memistor._ffi import ConvolutionLayer, DenseLayer, NativeLayer
from memistor._typing import Array, DenseOrCSR, FloatArray
from memistor._validation import to_dense

_WINDOW_VALUES_PER_BLOCK = 2**19


def compute_layer_outputs(
    specs: Sequence[InferenceSpec], layers: Sequence[NativeLayer], X: DenseOrCSR
) -> list[FloatArray]:
    """Return each layer's output, of shape (n_samples, *output_shape), for the matrix `X`."""
    outputs = []
    for spec, layer in zip(specs, layers, strict=True):
        if isinstance(spec, PoolingSpec):
            output = _apply_pooling(spec, to_dense(X, "X").reshape(-1, *spec.input_shape))
        elif isinstance(spec, ConvolutionSpec) and isinstance(layer, ConvolutionLayer):
            output = _apply_convolution(
                spec, layer, to_dense(X, "X").reshape(-1, *spec.input_shape)
            )
        else:
            output = compute_outputs([layer], X)
        outputs.append(output)
        X = output.reshape(len(output), -1)
    return outputs


def view_windows(samples: Array, window_size: Shape, stride: Shape) -> Array:
    """View channels-last `samples` as (n_samples, *output_size, *window_size, channels)."""
    spatial_axes = tuple(range(1, samples.ndim - 1))
    windows = sliding_window_view(samples, window_size, spatial_axes)
    strided_windows = windows[:, *(slice(None, None, step) for step in stride)]
    return np.moveaxis(strided_windows, samples.ndim - 1, -1)


def _apply_convolution(
    spec: ConvolutionSpec, layer: ConvolutionLayer, samples: FloatArray
) -> FloatArray:
    dense_layer = DenseLayer(layer.weights, layer.biases, layer.activation)
    window_value_count = len(layer.weights)
    values_per_sample = math.prod(spec.output_shape[:-1]) * window_value_count
    block_size = max(1, _WINDOW_VALUES_PER_BLOCK // values_per_sample)
    output = np.empty((len(samples), *spec.output_shape), samples.dtype)
    for start in range(0, len(samples), block_size):
        block = slice(start, start + block_size)
        padded = np.pad(samples[block], ((0, 0), *spec.padding, (0, 0)))
        windows = np.ascontiguousarray(view_windows(padded, spec.kernel_size, spec.stride))
        rows = compute_outputs([dense_layer], windows.reshape(-1, window_value_count))
        output[block] = rows.reshape(-1, *spec.output_shape)
    return output


def _apply_pooling(spec: PoolingSpec, samples: FloatArray) -> FloatArray:
    windows = view_windows(samples, spec.window_size, stride=spec.window_size)
    window_axes = tuple(range(-1 - len(spec.window_size), -1))
    reduce_windows = windows.max if spec.mode == "max" else windows.mean
    return np.ascontiguousarray(reduce_windows(axis=window_axes))
