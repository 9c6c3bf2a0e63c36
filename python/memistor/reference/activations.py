"""Activation functions f, and their derivatives in terms of the output y = f(x)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ._types import Array


class Activation(NamedTuple):
    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]


def sigmoid(x: Array) -> Array:
    """Return 1 / (1 + e⁻ˣ). The exponent is never positive, so it cannot overflow."""
    exponential = np.exp(-np.abs(x))
    return np.where(x < 0, exponential, 1) / (1 + exponential)


def softmax(x: Array) -> Array:
    """Return eˣ divided by its sum over the last axis."""
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


ACTIVATIONS = {
    "identity": Activation(lambda x: x, np.ones_like),
    "relu": Activation(lambda x: np.maximum(x, 0), np.sign),
    "elu": Activation(
        lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
        lambda y: np.minimum(y + 1, 1),
    ),
    "softplus": Activation(
        lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
        lambda y: -np.expm1(-y),
    ),
    "softsign": Activation(lambda x: x / (1 + np.abs(x)), lambda y: (1 - np.abs(y)) ** 2),
    "sigmoid": Activation(sigmoid, lambda y: y * (1 - y)),
    "bipolar_sigmoid": Activation(lambda x: np.tanh(x / 2), lambda y: (1 - y**2) / 2),
    "tanh": Activation(np.tanh, lambda y: 1 - y**2),
}


def activate(name: str, x: Array) -> Array:
    """Return f(x) for a key of `ACTIVATIONS`, "softmax" or "exp"."""
    if name in ACTIVATIONS:
        return ACTIVATIONS[name].function(x)
    return softmax(x) if name == "softmax" else np.exp(x)


def compute_derivative(name: str, y: Array) -> Array:
    """Return f′(x) from the output y = f(x), for a key of `ACTIVATIONS`.

    Softmax and exp need none: they are output activations, and their losses cancel the derivative.
    """
    return ACTIVATIONS[name].derivative(y)
