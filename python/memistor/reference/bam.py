"""Kosko's bidirectional associative memory."""

import numpy as np

from ._types import Array
from .hopfield import step


def store(X: Array, Y: Array) -> Array:
    """Return the Hebb weights, of shape (n_x, n_y), for paired rows of −1/+1."""
    return X.T.astype(float) @ Y


def recall(
    weights: Array,
    x: Array,
    y: Array,
    thresholds: tuple[Array | float, Array | float] = (0.0, 0.0),
    low: int = -1,
    ties: str = "keep",
) -> tuple[Array, Array, Array]:
    """Update `y` and then `x` until neither changes. Each has one row per cue.

    `thresholds` is for (x, y); `low` and `ties` are as in `hopfield.step`. Returns the final `x`,
    the final `y`, and the number of iterations for each cue.
    """
    x_threshold, y_threshold = thresholds
    x = x.astype(float)
    y = y.astype(float)
    n_iter = np.zeros(len(x), int)
    unconverged = np.arange(len(x))
    while len(unconverged):
        old_x = x[unconverged]
        old_y = y[unconverged]
        new_y = step(old_x @ weights - y_threshold, old_y, low, ties)
        new_x = step(new_y @ weights.T - x_threshold, old_x, low, ties)
        x[unconverged] = new_x
        y[unconverged] = new_y
        n_iter[unconverged] += 1
        has_changed = (new_x != old_x).any(axis=1) | (new_y != old_y).any(axis=1)
        unconverged = unconverged[has_changed]
    return x, y, n_iter


def energy(weights: Array, x: Array, y: Array) -> Array:
    """Return `−xᵀWy` for each pair of rows of `x` and `y`."""
    return -(x @ weights * y).sum(axis=1)
