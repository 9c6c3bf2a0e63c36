"""Initial weights, and the random generators of a new network."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from memistor._feedforward.layer_specs import Shape
from memistor._feedforward.state import Weights
from memistor._typing import FloatArray, RandomStateLike
from memistor._validation import as_finite_array
from memistor._validation.constraints import describe_value

type WeightInit = Literal["glorot", "he", "nguyen_widrow"] | Sequence[Sequence[ArrayLike]]
"""The name of a scheme, or one pair (W, b) per layer with weights."""


def create_legacy_rng(random_state: RandomStateLike, seed: int) -> np.random.RandomState:
    """Return scikit-learn's generator for a 32-bit `random_state`, and otherwise one for `seed`."""
    if isinstance(random_state, int | np.integer) and random_state < 2**32:
        return np.random.RandomState(random_state)
    return np.random.RandomState(np.random.MT19937(seed))


def initialize_weights(
    init: WeightInit, shapes: list[Shape], activation: str | None, rng: np.random.RandomState
) -> Weights:
    """Draw or validate the initial weights. `activation` is that of an MLP's hidden layers."""
    if not isinstance(init, str):
        return _validate_initial_weights(init, shapes)
    weights = Weights(coefs=[], intercepts=[])
    for index, shape in enumerate(shapes):
        if init == "glorot":
            W, b = _draw_glorot(shape, activation, rng)
        elif init == "he":
            W, b = _draw_he(shape, rng)
        else:
            W, b = _draw_nguyen_widrow(shape, rng, is_output_layer=index == len(shapes) - 1)
        weights.coefs.append(W)
        weights.intercepts.append(b)
    return weights


def _draw_glorot(
    shape: Shape, activation: str | None, rng: np.random.RandomState
) -> tuple[FloatArray, FloatArray]:
    """Draw the same values as scikit-learn."""
    *kernel_size, _, unit_count = shape
    fan_in = math.prod(shape[:-1])
    fan_out = unit_count * math.prod(kernel_size)
    factor = 2 if activation in ("logistic", "sigmoid") else 6
    bound = np.sqrt(factor / (fan_in + fan_out))
    return rng.uniform(-bound, bound, shape), rng.uniform(-bound, bound, unit_count)


def _draw_he(shape: Shape, rng: np.random.RandomState) -> tuple[FloatArray, FloatArray]:
    fan_in = math.prod(shape[:-1])
    return rng.normal(0, np.sqrt(2 / fan_in), shape), np.zeros(shape[-1])


def _draw_nguyen_widrow(
    shape: Shape, rng: np.random.RandomState, *, is_output_layer: bool
) -> tuple[FloatArray, FloatArray]:
    fan_in = math.prod(shape[:-1])
    unit_count = shape[-1]
    W = rng.uniform(-0.5, 0.5, (fan_in, unit_count))
    if is_output_layer:
        return W.reshape(shape), rng.uniform(-0.5, 0.5, unit_count)
    norm = 0.7 * unit_count ** (1 / fan_in)
    W = W * norm / np.linalg.norm(W, axis=0)
    return W.reshape(shape), rng.uniform(-norm, norm, unit_count)


def _validate_initial_weights(init: Sequence[Sequence[ArrayLike]], shapes: list[Shape]) -> Weights:
    weights = Weights(coefs=[], intercepts=[])
    for index, pair in enumerate(init):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"init[{index}] must be a pair (W, b); got {describe_value(pair)}.")
        weights.coefs.append(as_finite_array(pair[0], "init"))
        weights.intercepts.append(np.atleast_1d(as_finite_array(pair[1], "init")))
    pairs = zip(weights.coefs, weights.intercepts, strict=True)
    actual_shapes = [(W.shape, b.shape) for W, b in pairs]
    expected_shapes = [(shape, shape[-1:]) for shape in shapes]
    if actual_shapes != expected_shapes:
        raise ValueError(f"init has the shapes {actual_shapes}; expected {expected_shapes}.")
    return weights
