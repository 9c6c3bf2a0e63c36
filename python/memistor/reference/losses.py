"""Losses of outputs y against targets t: summed over outputs, averaged over samples."""

import numpy as np

from ._types import Array


def l1(t: Array, y: Array) -> float:
    """Return Σ |y − t|."""
    return float(np.abs(y - t).sum() / len(y))


def l2(t: Array, y: Array) -> float:
    """Return Σ (y − t)²."""
    return float(((y - t) ** 2).sum() / len(y))


def cross_entropy(t: Array, y: Array) -> float:
    """Return −Σ t·ln y, with y clipped to the smallest normal float."""
    clipped = np.maximum(y, np.finfo(y.dtype).tiny)
    return float(-(t * np.log(clipped)).sum() / len(y))


def binary_cross_entropy(t: Array, y: Array) -> float:
    """Return −Σ [t·ln y + (1 − t)·ln(1 − y)]."""
    return cross_entropy(t, y) + cross_entropy(1 - t, 1 - y)


def poisson(t: Array, y: Array) -> float:
    """Return half the Poisson deviance, Σ [t·ln(t / y) − t + y], with 0·ln 0 = 0."""
    return float((t * np.log(np.where(t > 0, t, 1) / y) - t + y).sum() / len(y))
