"""Backpropagation in a multilayer perceptron.

`params` is the list [W₁, b₁, W₂, b₂, ...], where each W has shape (n_inputs, n_units), and
`activations` names each layer's activation function. `X` holds the samples and `T` their targets.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ._types import Array
from .activations import activate, compute_derivative

type Optimizer = Callable[[Array], Array]
"""Takes the gradient of one parameter array, and returns the update to add to that array."""


def forward(params: list[Array], activations: list[str], X: Array) -> list[Array]:
    """Return `X`, followed by each layer's outputs."""
    outputs = [X]
    for W, b, activation in zip(params[::2], params[1::2], activations, strict=True):
        outputs.append(activate(activation, outputs[-1] @ W + b))
    return outputs


def gradients(
    params: list[Array], activations: list[str], X: Array, T: Array, loss: str, alpha: float = 0.0
) -> list[Array]:
    """Return the gradient of the mean loss plus ½·alpha·‖W‖² / len(X), for each of `params`."""
    *layer_inputs, y = forward(params, activations, X)
    delta = np.sign(y - T) if loss == "absolute_error" else y - T
    if loss not in ("cross_entropy", "poisson"):
        delta = delta * compute_derivative(activations[-1], y)
    param_gradients: list[Array] = []
    for layer in reversed(range(len(layer_inputs))):
        W = params[2 * layer]
        weight_gradient = (layer_inputs[layer].T @ delta + alpha * W) / len(X)
        bias_gradient = delta.mean(axis=0)
        param_gradients = [weight_gradient, bias_gradient, *param_gradients]
        if layer > 0:
            delta = delta @ W.T * compute_derivative(activations[layer - 1], layer_inputs[layer])
    return param_gradients


@dataclass
class Momentum:
    """Gradient descent with classical or Nesterov momentum, at the learning rate `rate`."""

    rate: float
    momentum: float = 0.9
    nesterov: bool = True
    velocity: Array | float = 0.0

    def __call__(self, gradient: Array) -> Array:
        self.velocity = velocity = self.momentum * self.velocity - self.rate * gradient
        if self.nesterov:
            return self.momentum * velocity - self.rate * gradient
        return velocity


@dataclass
class Adam:
    """Adam (Kingma and Ba, 2015), with the bias correction applied to the learning rate `rate`."""

    rate: float
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    first_moment: Array | float = 0.0
    second_moment: Array | float = 0.0
    step_count: int = 0

    def __call__(self, gradient: Array) -> Array:
        self.step_count += 1
        self.first_moment = self.beta_1 * self.first_moment + (1 - self.beta_1) * gradient
        self.second_moment = self.beta_2 * self.second_moment + (1 - self.beta_2) * gradient**2
        first_correction = 1 - self.beta_1**self.step_count
        second_correction = 1 - self.beta_2**self.step_count
        corrected_rate = self.rate * second_correction**0.5 / first_correction
        return -corrected_rate * self.first_moment / (np.sqrt(self.second_moment) + self.epsilon)


def train(
    params: list[Array],
    activations: list[str],
    X: Array,
    T: Array,
    batches: Iterable[Array | slice],
    make_optimizer: Callable[[], Optimizer],
    loss: str = "squared_error",
    alpha: float = 0.0,
) -> list[Array]:
    """Return a copy of `params` after one optimizer step per batch of sample indices."""
    params = [param.copy() for param in params]
    optimizers = [make_optimizer() for _ in params]
    for batch in batches:
        param_gradients = gradients(params, activations, X[batch], T[batch], loss, alpha)
        for param, optimizer, gradient in zip(params, optimizers, param_gradients, strict=True):
            param += optimizer(gradient)
    return params
