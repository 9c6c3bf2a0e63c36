"""Convolution and pooling as ONNX nodes, on tensors of shape (n_samples, channels, *size).

ONNX Runtime has no float64 Conv or AveragePool, so a float64 graph gathers the windows itself.
"""

import math

import numpy as np

from memistor._feedforward.hidden_activations import view_windows
from memistor._feedforward.layer_specs import ConvolutionSpec, PoolingSpec, Shape
from memistor._onnx.graph import GraphBuilder
from memistor._typing import FloatArray


def move_channels_first(shape: Shape) -> Shape:
    return (shape[-1], *shape[:-1])


def add_convolution(
    graph: GraphBuilder, x: str, spec: ConvolutionSpec, kernels: FloatArray, biases: FloatArray
) -> str:
    """Add the net input of a convolution. `kernels` is in the layout of `coefs_`."""
    filters = np.moveaxis(kernels.reshape(spec.weight_shape), (-1, -2), (0, 1))
    padding_before, padding_after = zip(*spec.padding, strict=True)
    if graph.dtype == np.float32:
        return graph.add_node(
            "Conv",
            x,
            graph.add_weights(filters, "coefs_"),
            graph.add_weights(biases, "intercepts_"),
            kernel_shape=spec.kernel_size,
            strides=spec.stride,
            pads=padding_before + padding_after,
        )
    padding = graph.add_integers([0, 0, *padding_before, 0, 0, *padding_after])
    padded = graph.add_node("Pad", x, padding)
    padded_shape = (*spec.padded_size, spec.input_shape[-1])
    windows = _add_windows(graph, padded, padded_shape, spec.kernel_size, spec.stride)
    columns = graph.add_reshape(windows, (filters[0].size, math.prod(spec.output_shape[:-1])))
    filter_matrix = graph.add_weights(filters.reshape(spec.filter_count, -1), "coefs_")
    product = graph.add_node("MatMul", filter_matrix, columns)
    net_input = graph.add_node("Add", product, graph.add_weights(biases[:, None], "intercepts_"))
    return graph.add_reshape(net_input, move_channels_first(spec.output_shape))


def add_pooling(graph: GraphBuilder, x: str, spec: PoolingSpec) -> str:
    size = spec.window_size
    if spec.mode == "max" or graph.dtype == np.float32:
        operator = "MaxPool" if spec.mode == "max" else "AveragePool"
        return graph.add_node(operator, x, kernel_shape=size, strides=size)
    windows = _add_windows(graph, x, spec.input_shape, size, stride=size)
    means = graph.add_reduction("ReduceMean", windows, axis=2)
    return graph.add_reshape(means, move_channels_first(spec.output_shape))


def _add_windows(
    graph: GraphBuilder, x: str, input_shape: Shape, window_size: Shape, stride: Shape
) -> str:
    """Add a tensor of shape (n_samples, channels, positions in a window, windows)."""
    *input_size, channel_count = input_shape
    position_count = math.prod(input_size)
    positions = np.arange(position_count).reshape(1, *input_size, 1)
    indices = view_windows(positions, window_size, stride).reshape(-1, math.prod(window_size))
    flattened = graph.add_reshape(x, (channel_count, position_count))
    return graph.add_node("Gather", flattened, graph.add_integers(indices.T), axis=2)
