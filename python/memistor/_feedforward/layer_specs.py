"""Layer specs: the layers of `memistor.layers`, with every size resolved for one input shape."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from memistor._state import State
from memistor.layers import (
    AvgPool1D,
    AvgPool2D,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Layer,
    MaxPool1D,
    MaxPool2D,
    Size,
)

type Shape = tuple[int, ...]
type Pair = tuple[int, int]

SEQUENCE_LAYERS = (Conv1D, MaxPool1D, AvgPool1D)


class DenseSpec(State):
    """A fully connected layer."""

    input_size: int
    """The number of inputs."""
    unit_count: int
    """The number of units."""
    activation: str
    """The name of the activation function."""

    @property
    def weight_shape(self) -> Shape:
        return (self.input_size, self.unit_count)

    @property
    def output_shape(self) -> Shape:
        return (self.unit_count,)


class ConvolutionSpec(State):
    """A convolution layer."""

    input_shape: Shape
    """The input's (height, width, channels), or (length, channels)."""
    kernel_size: Shape
    """The size of each filter along each spatial axis."""
    stride: Shape
    """The stride along each spatial axis."""
    padding: tuple[Pair, ...]
    """The number of zeros before and after each spatial axis."""
    filter_count: int
    """The number of filters."""
    activation: str
    """The name of the activation function."""

    @property
    def weight_shape(self) -> Shape:
        return (*self.kernel_size, self.input_shape[-1], self.filter_count)

    @property
    def padded_size(self) -> Shape:
        axes = zip(self.input_shape[:-1], self.padding, strict=True)
        return tuple(length + sum(padding) for length, padding in axes)

    @property
    def output_shape(self) -> Shape:
        size = _compute_output_size(self.padded_size, self.kernel_size, self.stride)
        return (*size, self.filter_count)


class PoolingSpec(State):
    """A pooling layer with non-overlapping windows."""

    input_shape: Shape
    """The input's (height, width, channels), or (length, channels)."""
    window_size: Shape
    """The size of each window along each spatial axis."""
    mode: Literal["max", "average"]
    """The reduction over each window."""

    @property
    def output_shape(self) -> Shape:
        size = _compute_output_size(self.input_shape[:-1], self.window_size, self.window_size)
        return (*size, self.input_shape[-1])


class DropoutSpec(State):
    """A dropout layer, which exists only during training."""

    input_shape: Shape
    """The shape of one sample's input."""
    rate: float
    """The probability that a value is set to zero."""

    @property
    def output_shape(self) -> Shape:
        return self.input_shape


type InferenceSpec = DenseSpec | ConvolutionSpec | PoolingSpec
type LayerSpec = InferenceSpec | DropoutSpec


def build_layer_specs(
    hidden_layers: Iterable[Layer],
    sample_shape: Shape,
    *,
    dropout: float,
    n_outputs: int,
    output_activation: str,
) -> list[LayerSpec]:
    """Return the specs of the hidden layers and the output layer, as they are during training.

    A nonzero `dropout` adds a dropout layer after each dense hidden layer.
    """
    specs: list[LayerSpec] = []
    input_shape = sample_shape
    for index, layer in enumerate(hidden_layers):
        if isinstance(layer, Dropout) and layer.rate == 0:
            continue
        try:
            spec = _build_layer_spec(layer, input_shape)
            input_shape = spec.output_shape
        except ValueError as error:
            message = (
                f"layers[{index}], {layer}, cannot take input of shape {input_shape}: {error}."
            )
            if len(input_shape) > 1 and input_shape[0] < input_shape[-1]:
                message += " The channel axis of X must be the last one."
            raise ValueError(message) from None
        specs.append(spec)
        if dropout and isinstance(spec, DenseSpec):
            specs.append(DropoutSpec(input_shape=input_shape, rate=float(dropout)))
    if dropout and not any(isinstance(spec, DenseSpec) for spec in specs):
        raise ValueError(f"dropout={dropout} requires a dense hidden layer; the network has none.")
    output_spec = DenseSpec(
        input_size=math.prod(input_shape), unit_count=n_outputs, activation=output_activation
    )
    return [*specs, output_spec]


def remove_dropout(specs: Iterable[LayerSpec]) -> list[InferenceSpec]:
    return [spec for spec in specs if not isinstance(spec, DropoutSpec)]


def get_weight_shapes(specs: Iterable[LayerSpec]) -> list[Shape]:
    """Return the shapes of the arrays in `coefs_`."""
    return [spec.weight_shape for spec in specs if isinstance(spec, (DenseSpec, ConvolutionSpec))]


def _build_layer_spec(layer: Layer, input_shape: Shape) -> LayerSpec:
    match layer:
        case Dense():
            return DenseSpec(
                input_size=math.prod(input_shape),
                unit_count=int(layer.units),
                activation=layer.activation,
            )
        case Dropout():
            return DropoutSpec(input_shape=input_shape, rate=float(layer.rate))
        case MaxPool1D() | AvgPool1D() | MaxPool2D() | AvgPool2D():
            input_size = _get_spatial_size(layer, input_shape)
            return PoolingSpec(
                input_shape=input_shape,
                window_size=_broadcast_size(layer.size, input_size),
                mode="max" if isinstance(layer, MaxPool1D | MaxPool2D) else "average",
            )
        case Conv1D() | Conv2D():
            input_size = _get_spatial_size(layer, input_shape)
            return ConvolutionSpec(
                input_shape=input_shape,
                kernel_size=_broadcast_size(layer.kernel_size, input_size),
                stride=_broadcast_size(layer.stride, input_size),
                padding=_resolve_padding(layer, input_size),
                filter_count=int(layer.filters),
                activation=layer.activation,
            )
    raise ValueError(f"{type(layer).__name__} is not a supported layer type")


def _get_spatial_size(layer: Layer, input_shape: Shape) -> Shape:
    """Return `input_shape` without its channel count, if it has the axes that `layer` requires."""
    if isinstance(layer, SEQUENCE_LAYERS):
        if len(input_shape) != 2:
            raise ValueError("the layer requires sequences of shape (length, channels)")
    elif len(input_shape) != 3:
        raise ValueError("the layer requires images of shape (height, width, channels)")
    return input_shape[:-1]


def _broadcast_size(size: Size, input_size: Shape) -> Shape:
    return tuple(map(int, np.broadcast_to(size, len(input_size))))


def _resolve_padding(layer: Conv1D | Conv2D, input_size: Shape) -> tuple[Pair, ...]:
    if not isinstance(layer.padding, str):
        return tuple((count, count) for count in _broadcast_size(layer.padding, input_size))
    if layer.padding == "valid":
        return ((0, 0),) * len(input_size)
    kernel_size = _broadcast_size(layer.kernel_size, input_size)
    stride = _broadcast_size(layer.stride, input_size)
    return tuple(map(_compute_same_padding, input_size, kernel_size, stride, strict=True))


def _compute_same_padding(input_length: int, kernel_length: int, stride: int) -> Pair:
    """Return the padding before and after an axis that gives ⌈input_length / stride⌉ outputs."""
    total_padding = max(0, kernel_length - 1 - (input_length - 1) % stride)
    padding_before = total_padding // 2
    return padding_before, total_padding - padding_before


def _compute_output_size(input_size: Shape, window_size: Shape, stride: Shape) -> Shape:
    axes = zip(input_size, window_size, stride, strict=True)
    output_size = tuple((length - window) // step + 1 for length, window, step in axes)
    if min(output_size) < 1:
        axis_names = "length" if len(input_size) == 1 else "height and width"
        raise ValueError(
            f"the window size {window_size} exceeds the padded {axis_names} {input_size}"
        )
    return output_size
