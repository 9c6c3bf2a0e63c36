"""The restricted Boltzmann machine, trained by persistent contrastive divergence."""

import numpy as np

from ._types import Array


def compute_probabilities(states: Array, weights: Array, biases: Array) -> Array:
    """Return the probability that each unit of a layer is on, given the other layer's `states`."""
    return 0.5 + 0.5 * np.tanh((states @ weights + biases) / 2)


def train(
    X: Array,
    weights: Array,
    learning_rate: float,
    batch_size: int,
    n_epochs: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Return the weights, of shape (n_visible, n_hidden), and the visible and hidden biases."""
    weights = weights.copy()
    visible_biases = np.zeros_like(weights[:, 0])
    hidden_biases = np.zeros_like(weights[0])
    chains = np.zeros((batch_size, len(hidden_biases)), weights.dtype)

    def sample_states(probabilities: Array) -> Array:
        return (rng.random(probabilities.shape) < probabilities).astype(weights.dtype)

    for _ in range(n_epochs):
        for start in range(0, len(X), batch_size):
            v_data = X[start : start + batch_size]
            h_data = compute_probabilities(v_data, weights, hidden_biases)
            v_model = sample_states(compute_probabilities(chains, weights.T, visible_biases))
            h_model = compute_probabilities(v_model, weights, hidden_biases)
            chains = sample_states(h_model)
            data_correlations = v_data.T @ h_data / len(v_data)
            model_correlations = v_model.T @ h_model / len(v_model)
            weights += learning_rate * (data_correlations - model_correlations)
            visible_biases += learning_rate * (v_data.mean(axis=0) - v_model.mean(axis=0))
            hidden_biases += learning_rate * (h_data.mean(axis=0) - h_model.mean(axis=0))
    return weights, visible_biases, hidden_biases
