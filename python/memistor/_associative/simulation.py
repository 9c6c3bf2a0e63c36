"""The arguments and the result of `Hopfield.simulate`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from memistor._associative.thresholds import MAX_MAGNITUDE
from memistor._base import set_public_module
from memistor._ffi import ChainConfig
from memistor._typing import FloatArray, IntArray
from memistor._validation import as_finite_array
from memistor._validation.constraints import (
    ARRAY_LIKE,
    NON_NEGATIVE,
    POSITIVE_INT,
    OneOf,
    describe_value,
    validate_parameter,
)
from memistor._validation.encoding import StateArray

type Dynamics = Literal["glauber", "metropolis"]
type VisitOrder = Literal["random", "sequential", "colored"]

_DYNAMICS = OneOf("glauber", "metropolis")
_VISIT_ORDER = OneOf("random", "sequential", "colored")
_DEFAULT_N_SWEEPS = 100
_TEMPERATURE = NON_NEGATIVE | ARRAY_LIKE


@set_public_module
@dataclass(frozen=True, eq=False)
class HopfieldSimulation:
    """The result of `Hopfield.simulate`.

    For a single 1-D initial state, the arrays have no `n_chains` axis.

    Attributes
    ----------
    states : ndarray of shape (n_chains, n_units)
        The final states as int8, in the coding of the stored patterns.
    energy : ndarray of shape (n_chains, n_sweeps)
        The energy after each sweep.
    overlap : ndarray of shape (n_chains, n_sweeps)
        The overlap after each sweep with the stored pattern nearest to the initial state, or with
        the initial state itself if the network has no stored patterns.
    overlaps : ndarray of shape (n_chains, n_sweeps, n_tracked) or None
        The overlap after each sweep with each pattern or state in `track`, if that was given.
    magnetization : ndarray of shape (n_chains, n_sweeps)
        The mean output of the units after each sweep. Binary units output 0 or 1.
    snapshots : ndarray of shape (n_chains, n_sweeps // snapshot_interval, n_units) or None
        The state after every `snapshot_interval` sweeps, if that was given.
    """

    states: StateArray
    energy: FloatArray
    overlap: FloatArray
    overlaps: FloatArray | None
    magnetization: FloatArray
    snapshots: StateArray | None


def create_chain_config(dynamics: Dynamics, order: VisitOrder, seed: int) -> ChainConfig:
    validate_parameter("dynamics", dynamics, _DYNAMICS)
    validate_parameter("order", order, _VISIT_ORDER)
    return ChainConfig(dynamics=dynamics, order=order, seed=seed)


def build_temperature_schedule(temperature: ArrayLike, n_sweeps: int | None) -> FloatArray:
    """Validate the arguments, and return one temperature per sweep."""
    if n_sweeps is not None:
        validate_parameter("n_sweeps", n_sweeps, POSITIVE_INT)
    if not isinstance(temperature, np.ndarray):
        validate_parameter("temperature", temperature, _TEMPERATURE)
    if isinstance(temperature, float):
        return np.full(n_sweeps or _DEFAULT_N_SWEEPS, min(temperature, MAX_MAGNITUDE))
    schedule = as_finite_array(temperature, "temperature", np.float64)
    if schedule.ndim == 0 or (schedule.shape == (1,) and n_sweeps is not None):
        return build_temperature_schedule(schedule.item(), n_sweeps)
    if schedule.ndim != 1 or len(schedule) == 0 or n_sweeps not in (None, len(schedule)):
        raise ValueError(
            "temperature must be a scalar or have one value per sweep; "
            f"got shape {schedule.shape} with n_sweeps={n_sweeps}."
        )
    return _clip_temperatures(schedule)


def build_temperature_table(
    temperature: ArrayLike, n_sweeps: int | None, n_chains: int | None
) -> tuple[FloatArray, int]:
    """Return temperatures that broadcast to (n_chains, n_sweeps), and the number of sweeps.

    If `n_chains` is None, a 2-D `temperature` may have any number of rows.
    """
    if not isinstance(temperature, float) and ARRAY_LIKE.is_satisfied_by(temperature):
        temperature = table = as_finite_array(temperature, "temperature", np.float64)
        if table.ndim >= 2:
            if n_sweeps is not None:
                validate_parameter("n_sweeps", n_sweeps, POSITIVE_INT)
            elif table.size:
                n_sweeps = _DEFAULT_N_SWEEPS if table.shape[1] == 1 else table.shape[1]
            n_chains = n_chains or max(len(table), 1)
            if n_sweeps is None or table.shape not in ((n_chains, 1), (n_chains, n_sweeps)):
                raise ValueError(
                    f"temperature must have one row per chain ({n_chains}), with a constant or one "
                    f"value per sweep; got shape {table.shape} with n_sweeps={n_sweeps}."
                )
            return _clip_temperatures(table), int(n_sweeps)
    schedule = build_temperature_schedule(temperature, n_sweeps)
    return schedule[np.newaxis], len(schedule)


def _clip_temperatures(temperatures: FloatArray) -> FloatArray:
    if np.count_nonzero(temperatures < 0):
        raise ValueError(
            f"temperature must be non-negative; got a minimum of {temperatures.min()}."
        )
    return np.minimum(temperatures, MAX_MAGNITUDE, order="C")


def is_state_array(track: ArrayLike, n_units: int, has_patterns: bool) -> bool:
    """Return whether `track` holds reference states instead of indices of stored patterns.

    A vector of `n_units` values from −1 to 1 is a state, since as indices it would repeat some.
    """
    if np.ndim(track) != 1:
        return np.ndim(track) > 1
    values = np.asarray(track)
    if not has_patterns or values.dtype.kind not in "iu":
        return len(values) == n_units
    return len(values) == n_units and np.abs(values).max() <= 1 and len(set(values)) < n_units


def validate_tracked_indices(track: ArrayLike, n_patterns: int) -> IntArray:
    """Return `track` as a vector of non-negative pattern indices."""
    indices = np.atleast_1d(track)
    is_integer_vector = indices.ndim == 1 and indices.dtype.kind in "iu"
    if indices.size and not (
        is_integer_vector and -n_patterns <= indices.min() and indices.max() < n_patterns
    ):
        raise ValueError(
            f"track must contain reference states, or indices of the {n_patterns} stored patterns; "
            f"got {describe_value(track)}."
        )
    return indices.astype(np.int64) % n_patterns
