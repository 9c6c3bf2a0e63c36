"""Monte Carlo sampling of the energy `−½·yᵀWy + θᵀy`, with one chain per row of the states."""

import itertools
from collections.abc import Iterable

import numpy as np

from ._types import Array
from .hopfield import energy


def color_units(weights: Array) -> list[Array]:
    """Return groups of uncoupled units. Each unit joins the first group without a neighbor."""
    colors = np.full(len(weights), -1)
    for unit, row in enumerate(weights):
        neighbor_colors = set(colors[row != 0])
        colors[unit] = next(color for color in itertools.count() if color not in neighbor_colors)
    return [np.flatnonzero(colors == color) for color in range(colors.max() + 1)]


def run_sweep(
    weights: Array,
    states: Array,
    groups: Iterable[Array],
    temperature: Array | float,
    rng: np.random.Generator,
    *,
    dynamics: str = "metropolis",
    threshold: Array | float = 0.0,
    low: int = -1,
) -> None:
    """Update each of the `groups` of uncoupled units in turn, in place.

    `temperature` is positive, and is a scalar or a column. `low` is the value of an inactive unit.
    """
    thresholds = np.broadcast_to(threshold, len(weights))
    for units in groups:
        flipped = 1 + low - states[:, units]
        net_inputs = states @ weights[units].T - thresholds[units]
        cost = (states[:, units] - flipped) * net_inputs / temperature
        if dynamics == "glauber":
            probability = (1 - np.tanh(cost / 2)) / 2
        else:
            # In a fixed order, always accepting a cost of 0 can trap the chain in a cycle.
            probability = np.where(cost == 0, 0.5, np.exp(-np.maximum(cost, 0)))
        states[:, units] = np.where(rng.random(cost.shape) < probability, flipped, states[:, units])


def simulate(
    weights: Array,
    initial_states: Array,
    temperatures: Iterable[Array | float],
    rng: np.random.Generator,
    *,
    dynamics: str = "metropolis",
    threshold: Array | float = 0.0,
    low: int = -1,
) -> Array:
    """Run one sweep in colored order at each temperature, and return the final states."""
    states = initial_states.astype(float)
    groups = color_units(weights)
    for temperature in temperatures:
        run_sweep(
            weights,
            states,
            groups,
            temperature,
            rng,
            dynamics=dynamics,
            threshold=threshold,
            low=low,
        )
    return states


def run_parallel_tempering(
    weights: Array, temperatures: Array, n_sweeps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Run one replica of −1/+1 units without thresholds.

    Returns the energies, of shape (n_temperatures, n_sweeps), and the swap rates.
    """
    states = rng.choice([-1.0, 1.0], (len(temperatures), len(weights)))
    groups = color_units(weights)
    history = np.empty((len(temperatures), n_sweeps))
    swap_counts = np.zeros(len(temperatures) - 1)
    for sweep in range(n_sweeps):
        run_sweep(weights, states, groups, temperatures[:, None], rng)
        energies = energy(weights, states)
        for level in [*range(0, len(swap_counts), 2), *range(1, len(swap_counts), 2)]:
            pair = [level, level + 1]
            log_ratio = np.diff(1 / temperatures[pair])[0] * np.diff(energies[pair])[0]
            if rng.random() < np.exp(min(log_ratio, 0)):
                states[pair] = states[pair[::-1]]
                energies[pair] = energies[pair[::-1]]
                swap_counts[level] += 1
        history[:, sweep] = energies
    return history, swap_counts / n_sweeps
