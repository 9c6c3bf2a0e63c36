"""Simulated annealing of `E = −½·sᵀWs + θᵀs` over spins ±1, by sequential Metropolis sweeps."""

from collections.abc import Iterable

import numpy as np

from ._types import Array
from .hopfield import energy


def run_sweep(weights: Array, thresholds: Array, states: Array, max_increases: Array) -> None:
    """Visit each unit in order, and flip it if the energy rises by at most its `max_increases`."""
    for unit in range(states.shape[1]):
        increases = 2 * states[:, unit] * (states @ weights[unit] - thresholds[unit])
        states[increases <= max_increases[:, unit], unit] *= -1


def minimize_energy(
    weights: Array,
    thresholds: Array,
    initial_states: Array,
    temperatures: Iterable[float],
    rng: np.random.Generator,
) -> Array:
    """Run one read from each row of `initial_states`, and return its lowest state after a descent.

    `weights` is symmetric and has a zero diagonal.
    """
    states = initial_states.astype(float)
    lowest_states = states.copy()
    for temperature in temperatures:
        # An increase ΔE is at most T·z, for an exponential z, with probability exp(−ΔE/T).
        run_sweep(weights, thresholds, states, rng.exponential(temperature, states.shape))
        is_lower = energy(weights, states, -thresholds) < energy(
            weights, lowest_states, -thresholds
        )
        lowest_states[is_lower] = states[is_lower]
    while True:
        previous_states = lowest_states.copy()
        run_sweep(weights, thresholds, lowest_states, np.full(states.shape, np.nextafter(0, -1)))
        if np.array_equal(lowest_states, previous_states):
            return lowest_states
