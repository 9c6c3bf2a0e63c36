"""The Hopfield network with continuous states and a softmax update."""

import numpy as np

from ._types import Array


def update_states(patterns: Array, states: Array, beta: float) -> tuple[Array, Array]:
    """Return each row of `states` after one update, and its energy before the update."""
    scores = states @ patterns.T - (patterns**2).sum(axis=1) / 2
    max_scores = scores.max(axis=1)
    weights = np.exp(beta * (scores - max_scores[:, np.newaxis]))
    energy = (states**2).sum(axis=1) / 2 - max_scores - np.log(weights.mean(axis=1)) / beta
    return weights @ patterns / weights.sum(axis=1, keepdims=True), energy
