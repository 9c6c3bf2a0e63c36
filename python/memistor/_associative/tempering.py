"""The arguments and the result of `Hopfield.run_parallel_tempering`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from memistor._associative.thresholds import MAX_MAGNITUDE
from memistor._base import set_public_module
from memistor._typing import Array, FloatArray
from memistor._validation import as_finite_array
from memistor._validation.constraints import ARRAY_LIKE, describe_value, validate_parameter
from memistor._validation.encoding import StateArray


@set_public_module
@dataclass(frozen=True, eq=False)
class ParallelTempering:
    """The result of `Hopfield.run_parallel_tempering`.

    The observables belong to the state that is at each temperature after a sweep and its exchanges.

    Attributes
    ----------
    temperatures : ndarray of shape (n_temperatures,)
        The temperatures, in the given order.
    states : ndarray of shape (n_temperatures, n_replicas, n_units)
        The final states as int8, in the network's `coding_`.
    energy : ndarray of shape (n_temperatures, n_replicas, n_sweeps)
        The energy after each sweep.
    magnetization : ndarray of shape (n_temperatures, n_replicas, n_sweeps)
        The mean output of the units after each sweep.
    replica_overlap : ndarray of shape (n_temperatures, n_sweeps) or None
        The overlap between the first two replicas, or None if there is only one.
    swap_rate : ndarray of shape (n_temperatures - 1,)
        The fraction of accepted exchanges between each temperature and the next. It is NaN if
        `swap_interval` exceeds `n_sweeps`.
    best_state : ndarray of shape (n_units,)
        The state with the lowest energy at the end of any sweep.
    best_energy : float
        Its energy.
    """

    temperatures: FloatArray
    states: StateArray
    energy: FloatArray
    magnetization: FloatArray
    replica_overlap: FloatArray | None
    swap_rate: FloatArray
    best_state: StateArray
    best_energy: float


def validate_temperature_ladder(temperatures: ArrayLike) -> FloatArray:
    """Return `temperatures` as a new positive, monotonic vector."""
    validate_parameter("temperatures", temperatures, ARRAY_LIKE)
    ladder = as_finite_array(temperatures, "temperatures", np.float64)
    if ladder.ndim != 1 or len(ladder) == 0:
        raise ValueError(f"temperatures must be a non-empty vector; got shape {ladder.shape}.")
    if ladder.min() <= 0:
        raise ValueError(f"temperatures must be positive; got a minimum of {ladder.min()}.")
    steps = np.diff(ladder)
    if (steps < 0).any() and (steps > 0).any():
        raise ValueError(
            "temperatures must be in increasing or decreasing order; "
            f"got {describe_value(temperatures)}."
        )
    return np.minimum(ladder, MAX_MAGNITUDE)


def flatten_initial_states(initial_states: ArrayLike, shape: tuple[int, int, int]) -> Array:
    """Check that `initial_states` has `shape`, and return one row per temperature and replica."""
    states = np.asarray(initial_states)
    if states.shape != shape:
        raise ValueError(
            f"initial_states must have shape (n_temperatures, n_replicas, n_units) = {shape}; "
            f"got {states.shape}."
        )
    return states.reshape(-1, shape[-1])
