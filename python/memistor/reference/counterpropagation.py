"""Counterpropagation. For the full network, pass `np.hstack([x, y])` as inputs and as targets."""

from collections.abc import Iterable

import numpy as np

from ._types import Array
from .som import nearest


def train_prototypes(prototypes: Array, X: Array, rates: Iterable[float | Array]) -> Array:
    """Phase 1: return the prototypes after one epoch of competitive learning per learning rate."""
    prototypes = prototypes.copy()
    for rate in rates:
        for x in X:
            differences = x - prototypes
            winner = np.einsum("ij,ij->i", differences, differences).argmin()
            prototypes[winner] += rate * differences[winner]
    return prototypes


def train_outputs(prototypes: Array, X: Array, Y: Array, rates: Iterable[float]) -> Array:
    """Phase 2: return the outputs after one epoch of the outstar rule per learning rate.

    The learning rate of a unit's n-th update is at most 1/n.
    """
    outputs = np.zeros((len(prototypes), Y.shape[1]))
    win_counts = np.zeros(len(prototypes))
    winners = nearest(prototypes, X)
    for rate in rates:
        for winner, y in zip(winners, Y, strict=True):
            win_counts[winner] += 1
            outputs[winner] += min(rate, 1 / win_counts[winner]) * (y - outputs[winner])
    return outputs


def predict(prototypes: Array, outputs: Array, X: Array) -> Array:
    """Return the outputs of the prototype nearest to each sample."""
    return outputs[nearest(prototypes, X)]
