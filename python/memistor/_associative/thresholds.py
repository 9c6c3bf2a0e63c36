"""Unit thresholds, as a scalar for all units or one value per unit, and the rules for ties."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from memistor._typing import FloatArray
from memistor._validation import as_finite_array
from memistor._validation.constraints import OneOf
from memistor._validation.encoding import Coding, StateArray, convert_coding, set_read_only

type TieRule = Literal["keep", "on", "off"]

TIE_RULE = OneOf("keep", "on", "off")

ZERO_THRESHOLD: FloatArray = set_read_only(np.zeros(()))
"""The default threshold. It is recognized by identity, to skip the scaling and the energy term."""
MAX_MAGNITUDE = 1e200
"""Thresholds and temperatures are clipped to this magnitude so that scaling cannot overflow."""


def validate_thresholds(threshold: ArrayLike, n_units: int) -> FloatArray:
    """Return `threshold` as a float64 array of shape () or (n_units,)."""
    if type(threshold) in (float, int) and threshold == 0:
        return ZERO_THRESHOLD
    thresholds = as_finite_array(threshold, "threshold", np.float64)
    if thresholds.shape not in ((), (n_units,)):
        raise ValueError(
            f"threshold must be a scalar or have shape ({n_units},), with one value per unit; "
            f"got shape {thresholds.shape}."
        )
    return thresholds


def scale_thresholds(thresholds: FloatArray, scale: int) -> FloatArray:
    """Return `thresholds * scale`, rounded so that ties are preserved.

    A result equals an integer k exactly when `k / scale == threshold`. The plain product would
    miss the tie between 7 / 100 and 0.07.
    """
    if scale == 1 or thresholds is ZERO_THRESHOLD:
        return thresholds
    product = thresholds.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) * scale
    nearest_integer = np.rint(product)
    direction = np.sign(thresholds - nearest_integer / scale)
    needs_adjustment = (direction == 0) | (product == nearest_integer)
    adjusted = np.nextafter(nearest_integer, nearest_integer + direction)
    return np.where(needs_adjustment, adjusted, product)


def add_threshold_energy(
    energy: FloatArray, thresholds: FloatArray, states: StateArray, coding: Coding, units: Coding
) -> None:
    """Add `θᵀy` to `energy` in place. The last axis of `energy` indexes the rows of `states`.

    `states` is in the coding `coding`, and y is the same state in the coding `units`.
    """
    if thresholds is not ZERO_THRESHOLD:
        unit_thresholds = np.broadcast_to(thresholds, states.shape[1])
        energy += np.einsum("ij,j->i", convert_coding(states, coding, units), unit_thresholds)
