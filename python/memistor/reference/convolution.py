"""Convolution and pooling of images (n_samples, height, width, channels), and a network of them.

Each layer returns its outputs and a `backward` function. That function takes the gradient of the
loss with respect to the outputs, and returns a list of gradients: first with respect to the
layer's input, then with respect to each of its parameter arrays.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ._types import Array
from .activations import activate, compute_derivative, softmax
from .mlp import Optimizer

type Pair = tuple[int, int]
type ForwardPass = tuple[Array, Callable[[Array], list[Array]]]
type Layer = Callable[[Array], ForwardPass]


def convolve(
    x: Array, K: Array, b: Array, stride: Pair = (1, 1), padding: Pair = (0, 0)
) -> ForwardPass:
    """Cross-correlate `x` with kernels `K` of shape (height, width, channels, filters)."""
    stride_y, stride_x = stride
    pad_y, pad_x = padding
    padded = np.pad(x, ((0, 0), (pad_y, pad_y), (pad_x, pad_x), (0, 0)))
    windows = sliding_window_view(padded, K.shape[:3], (1, 2, 3))[:, ::stride_y, ::stride_x, 0]
    height, width = windows.shape[1:3]
    # With one patch per row and one filter per column, the convolution is a matrix product.
    patches = windows.reshape(-1, K[..., 0].size)
    filters = K.reshape(-1, len(b))

    def backward(output_gradient: Array) -> list[Array]:
        output_gradient = output_gradient.reshape(-1, len(b))
        window_gradients = (output_gradient @ filters.T).reshape(windows.shape)
        padded_gradient = np.zeros_like(padded)
        for u, v in np.ndindex(*K.shape[:2]):
            strided_view = padded_gradient[:, u::stride_y, v::stride_x]
            strided_view[:, :height, :width] += window_gradients[:, :, :, u, v]
        input_gradient = padded_gradient[:, pad_y : pad_y + x.shape[1], pad_x : pad_x + x.shape[2]]
        kernel_gradient = (patches.T @ output_gradient).reshape(K.shape)
        return [input_gradient, kernel_gradient, output_gradient.sum(axis=0)]

    return (patches @ filters + b).reshape(len(x), height, width, -1), backward


def pool(x: Array, size: Pair, maximum: bool = True) -> ForwardPass:
    """Take the maximum or the mean of non-overlapping windows. The first maximum wins a tie."""
    size_y, size_x = size
    end_y = x.shape[1] // size_y * size_y
    end_x = x.shape[2] // size_x * size_x
    # Each slice selects the pixel at one offset (u, v) from every window.
    offset_slices = [np.s_[:, u:end_y:size_y, v:end_x:size_x] for u, v in np.ndindex(size)]
    windows = np.stack([x[pixels] for pixels in offset_slices])

    def backward(output_gradient: Array) -> list[Array]:
        input_gradient = np.zeros_like(x)
        argmax = windows.argmax(axis=0)
        for index, pixels in enumerate(offset_slices):
            if maximum:
                input_gradient[pixels] = output_gradient * (argmax == index)
            else:
                input_gradient[pixels] = output_gradient / len(offset_slices)
        return [input_gradient]

    return (windows.max(axis=0) if maximum else windows.mean(axis=0)), backward


def convolve_1d(x: Array, K: Array, b: Array, stride: int = 1, padding: int = 0) -> ForwardPass:
    """Cross-correlate sequences (n_samples, length, channels) as images of height 1."""
    y, backward_2d = convolve(x[:, None], K[None], b, (1, stride), (0, padding))

    def backward(output_gradient: Array) -> list[Array]:
        input_gradient, kernel_gradient, bias_gradient = backward_2d(output_gradient[:, None])
        return [input_gradient[:, 0], kernel_gradient[0], bias_gradient]

    return y[:, 0], backward


def pool_1d(x: Array, size: int, maximum: bool = True) -> ForwardPass:
    """Pool sequences (n_samples, length, channels) as images of height 1."""
    y, backward_2d = pool(x[:, None], (1, size), maximum)
    return y[:, 0], lambda output_gradient: [backward_2d(output_gradient[:, None])[0][:, 0]]


def dense(x: Array, W: Array, b: Array) -> ForwardPass:
    """Flatten each sample, and apply a fully connected layer."""
    flattened = x.reshape(len(x), -1)

    def backward(output_gradient: Array) -> list[Array]:
        input_gradient = (output_gradient @ W.T).reshape(x.shape)
        return [input_gradient, flattened.T @ output_gradient, output_gradient.sum(axis=0)]

    return flattened @ W + b, backward


def activation(x: Array, name: str) -> ForwardPass:
    """Apply the activation function `name` elementwise."""
    y = activate(name, x)
    return y, lambda output_gradient: [output_gradient * compute_derivative(name, y)]


def network(layers: Iterable[Layer], x: Array) -> ForwardPass:
    """Apply `layers` in sequence. The result has the same form as that of one layer."""
    backward_functions = []
    for layer in layers:
        x, layer_backward = layer(x)
        backward_functions.append(layer_backward)

    def backward(gradient: Array) -> list[Array]:
        param_gradients: list[Array] = []
        for layer_backward in reversed(backward_functions):
            gradient, *layer_gradients = layer_backward(gradient)
            param_gradients = layer_gradients + param_gradients
        return [gradient, *param_gradients]

    return x, backward


def train(
    layers: list[Layer],
    params: list[Array],
    X: Array,
    T: Array,
    batches: Iterable[Array | slice],
    make_optimizer: Callable[[], Optimizer],
) -> None:
    """Minimize the softmax cross-entropy by updating `params`, the arrays bound to `layers`."""
    optimizers = [make_optimizer() for _ in params]
    for batch in batches:
        logits, backward = network(layers, X[batch])
        _, *param_gradients = backward((softmax(logits) - T[batch]) / len(logits))
        for param, optimizer, gradient in zip(params, optimizers, param_gradients, strict=True):
            param += optimizer(gradient)
