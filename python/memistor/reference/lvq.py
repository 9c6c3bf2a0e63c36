"""Learning vector quantization."""

from collections.abc import Iterable

import numpy as np

from ._types import Array


def train(
    weights: Array,
    labels: Array,
    X: Array,
    y: Array,
    learning_rates: Iterable[float],
    *,
    rule: str = "glvq",
    window: float = 0.02,
    beta: float = 10.0,
) -> Array:
    """Return the prototypes, whose classes are `labels`, after one epoch per learning rate."""
    w = weights.copy()
    max_total = 4 * np.sum(X.var(axis=0) + w.var(axis=0) + (X.mean(axis=0) - w.mean(axis=0)) ** 2)
    for rate in learning_rates:
        for x, label in zip(X, y, strict=True):
            d = ((x - w) ** 2).sum(axis=1)
            signs = np.where(labels == label, 1.0, -1.0)
            if rule == "lvq1":
                j = d.argmin()
                w[j] += rate * signs[j] * (x - w[j])
            elif rule == "lvq2.1":
                j, k = d.argsort(kind="stable")[:2]
                if signs[j] != signs[k] and d[j] > ((1 - window) / (1 + window)) ** 2 * d[k]:
                    w[j] += rate * signs[j] * (x - w[j])
                    w[k] += rate * signs[k] * (x - w[k])
            else:
                j = np.where(signs > 0, d, np.inf).argmin()
                k = np.where(signs < 0, d, np.inf).argmin()
                total = d[j] + d[k]
                if total > 0:
                    gain = 1 - np.tanh(beta * (d[j] - d[k]) / total / 2) ** 2
                    gain *= min(1, max_total / total)
                    w[j] += rate * gain * d[k] / total * (x - w[j])
                    w[k] -= rate * gain * d[j] / total * (x - w[k])
    return w


def predict(weights: Array, labels: Array, X: Array) -> Array:
    """Return the class of the prototype nearest to each sample."""
    return labels[[((x - weights) ** 2).sum(axis=1).argmin() for x in X]]
