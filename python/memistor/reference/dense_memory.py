"""Krotov and Hopfield's dense associative memory.

Pass `patterns` with dtype `object` to compute with arbitrary-precision integers.
"""

from collections.abc import Sequence

import numpy as np

from ._types import Array
from .hopfield import step


def energy(patterns: Array, states: Array, degree: int) -> Array:
    """Return `−Σ (pattern · state)^degree` over the patterns, for each row of `states`."""
    return -((states @ patterns.T) ** degree).sum(axis=1)


def recall(
    patterns: Array, cues: Array, order: Sequence[int], degree: int, ties: str = "keep"
) -> Array:
    """Set each unit in `order` to its value of lower energy, until a sweep changes nothing.

    Returns the final state for each row of `cues`. `ties` is as in `hopfield.step`.
    """
    states = cues.astype(patterns.dtype)
    overlaps = states @ patterns.T
    while True:
        previous_states = states.copy()
        for unit in order:
            signs = patterns[:, unit]
            partial_overlaps = overlaps - np.outer(states[:, unit], signs)  # without this unit
            terms_if_on = (partial_overlaps + signs) ** degree
            terms_if_off = (partial_overlaps - signs) ** degree
            energy_decrease = (terms_if_on - terms_if_off).sum(axis=1)
            states[:, unit] = step(energy_decrease, states[:, unit], ties=ties).astype(int)
            overlaps = partial_overlaps + np.outer(states[:, unit], signs)
        if np.array_equal(states, previous_states):
            return states
