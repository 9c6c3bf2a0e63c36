"""The growing neural gas."""

import numpy as np

from ._types import Array

NO_EDGE = -1


def train(
    weights: Array,
    X: Array,
    *,
    max_units: int = 100,
    learning_rate: float = 0.2,
    neighbor_learning_rate: float = 0.006,
    max_edge_age: int = 50,
    insertion_interval: int = 100,
    error_decay: float = 0.995,
) -> tuple[Array, Array]:
    """Return the prototypes and the edges after one step per row of `X`, from unconnected units."""
    w = weights.copy()
    errors = np.zeros(len(w))
    ages = np.full((len(w), len(w)), NO_EDGE)
    for step, x in enumerate(X, start=1):
        d = ((x - w) ** 2).sum(axis=1)
        winner, second = d.argsort(kind="stable")[:2]
        neighbors = np.flatnonzero(ages[winner] != NO_EDGE)
        errors[winner] += d[winner]
        w[winner] += learning_rate * (x - w[winner])
        w[neighbors] += neighbor_learning_rate * (x - w[neighbors])

        ages[winner, neighbors] += 1
        ages[winner, second] = 0
        expired = np.flatnonzero(ages[winner] > max_edge_age)
        ages[winner, expired] = NO_EDGE
        ages[:, winner] = ages[winner]
        for unit in expired[::-1]:
            if (ages[unit] == NO_EDGE).all():
                # The last unit takes the index of the removed one.
                kept = np.where(np.arange(len(w)) == unit, len(w) - 1, np.arange(len(w)))[:-1]
                w, errors, ages = w[kept], errors[kept], ages[np.ix_(kept, kept)]

        if step % insertion_interval == 0 and len(w) < max_units:
            q = errors.argmax()
            f = np.where(ages[q] != NO_EDGE, errors, -np.inf).argmax()
            w = np.vstack([w, (w[q] + w[f]) / 2])
            errors[[q, f]] /= 2
            errors = np.append(errors, errors[q])
            ages = np.pad(ages, (0, 1), constant_values=NO_EDGE)
            ages[q, f] = ages[f, q] = NO_EDGE
            ages[-1, [q, f]] = ages[[q, f], -1] = 0
        errors *= error_decay
    return w, np.argwhere(np.triu(ages != NO_EDGE))
