"""The discrete Hopfield network.

Integer weights and states are held as float64, which is exact for them and lets NumPy use BLAS.
"""

from collections.abc import Iterable

import numpy as np

from ._types import Array


def store(patterns: Array) -> Array:
    """Return the unnormalized Hebb weights for `patterns`, which has one row of −1/+1 each."""
    patterns = patterns.astype(float)
    weights = patterns.T @ patterns
    np.fill_diagonal(weights, 0)
    return weights


def storkey(patterns: Array) -> Array:
    """Return Storkey's weights: Hebb's rule minus the local fields due to the earlier patterns."""
    n_units = patterns.shape[1]
    weights = np.zeros((n_units, n_units))
    for pattern in patterns.astype(float):
        # Element (i, j) is the local field of unit i without the contribution of unit j.
        local_fields = (weights @ pattern)[:, None] - weights * pattern
        correction = local_fields * pattern
        weights += (np.outer(pattern, pattern) - correction - correction.T) / n_units
        np.fill_diagonal(weights, 0)
    return weights


def pseudoinverse(patterns: Array) -> Array:
    """Return the projection matrix onto the span of `patterns`, with a zero diagonal."""
    weights = np.linalg.pinv(patterns.astype(float), rtol=1e-10) @ patterns
    np.fill_diagonal(weights, 0)
    return weights


def step(net: Array, state: Array, low: int = -1, ties: str = "keep") -> Array:
    """Return 1 where the net input `net` is positive, and `low` where it is negative.

    Where it is zero, `ties` selects `state` ("keep"), 1 ("on") or `low` ("off").
    """
    tie_values: dict[str, Array | int] = {"keep": state, "on": 1, "off": low}
    return np.where(net > 0, 1.0, np.where(net < 0, low, tie_values[ties]))


def recall(
    weights: Array,
    cues: Array,
    order: Iterable[int] | None,
    *,
    threshold: Array | float = 0.0,
    external_input: bool = False,
    low: int = -1,
    ties: str = "keep",
    max_sweeps: int = 1000,
) -> tuple[Array, Array, Array]:
    """Update the units in `order`, or synchronously if it is None, until the state repeats.

    Returns the final state, the number of sweeps and the period for each row of `cues`. The period
    is 1 for a fixed point, 2 for a cycle, and 0 if `max_sweeps` was reached.
    """
    states = cues.astype(float)
    biases = external_input * states - threshold
    previous_states = np.full_like(states, np.nan)
    n_sweeps = np.zeros(len(cues), int)
    periods = np.zeros(len(cues), int)
    update_groups = [slice(None)] if order is None else list(order)
    for _ in range(max_sweeps):
        running = np.flatnonzero(periods == 0)
        if not len(running):
            break
        y = states[running]
        bias = biases[running]
        for units in update_groups:
            y[:, units] = step(y @ weights[units] + bias[:, units], y[:, units], low, ties)
        is_fixed_point = (y == states[running]).all(axis=1)
        is_cycle = (y == previous_states[running]).all(axis=1)
        periods[running] = np.select([is_fixed_point, is_cycle], [1, 2])
        previous_states[running] = states[running]
        states[running] = y
        n_sweeps[running] += 1
    return states, n_sweeps, periods


def glauber(
    weights: Array, starts: Array, temperatures: Iterable[float], rng: np.random.Generator
) -> Array:
    """Run one sweep of Glauber dynamics at each temperature, and return the final states.

    `starts` has the initial state of each chain as a row of −1/+1.
    """
    states = starts.astype(float)
    n_chains, n_units = states.shape
    chains = np.arange(n_chains)
    for temperature in temperatures:
        for units in rng.integers(0, n_units, (n_units, n_chains)):
            local_fields = np.vecdot(weights[units], states)
            on_probability = (1 + np.tanh(local_fields / temperature)) / 2
            states[chains, units] = np.where(rng.random(n_chains) < on_probability, 1, -1)
    return states


def energy(weights: Array, states: Array, offsets: Array | float = 0.0) -> Array:
    """Return `−½·yᵀWy − offsetsᵀy` for each row y of `states`.

    `offsets` is the external input minus the thresholds.
    """
    return -((states @ weights / 2 + offsets) * states).sum(axis=1)
