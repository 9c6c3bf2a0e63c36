"""McCulloch-Pitts units and circuits."""

import numpy as np

from ._types import Array


def fire(X: Array, threshold: float, n_excitatory: int, weight: float = 1.0) -> Array:
    """Return whether the unit fires for each row of 0/1 in `X`.

    The first `n_excitatory` columns are excitatory. A 1 in any later column inhibits the unit.
    """
    excitation = weight * X[:, :n_excitatory].sum(axis=1)
    is_inhibited = X[:, n_excitatory:].any(axis=1)
    return (excitation >= threshold) & ~is_inhibited


def run(weights: Array, thresholds: Array, signals: Array) -> Array:
    """Return the value of each node at each time step, with shape (n_steps, n_runs, n_nodes).

    The nodes are the inputs followed by the units. `weights` has shape (n_nodes, n_units), and
    `signals` has shape (n_steps, n_runs, n_inputs).
    """
    n_steps, n_runs, n_inputs = signals.shape
    history = np.zeros((n_steps, n_runs, len(weights)))
    history[:, :, :n_inputs] = signals
    for step in range(1, n_steps):
        history[step, :, n_inputs:] = history[step - 1] @ weights >= thresholds
    return history
