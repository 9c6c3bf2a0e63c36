"""Checks that squared distances between samples neither overflow nor underflow."""

import functools
import math

import numpy as np

from memistor._typing import Array, FloatArray
from memistor._validation import as_finite_array


@functools.lru_cache
def get_magnitude_limit(n_features: int, dtype: np.dtype[np.floating]) -> float:
    """Return a magnitude below which squared distances cannot overflow, even after centering."""
    return math.sqrt(np.finfo(dtype).max / n_features) / 8


def validate_points(points: Array, name: str, dtype: np.dtype[np.floating]) -> FloatArray:
    """Return `points` as a C-contiguous `dtype` array whose squared distances are all finite."""
    limit = get_magnitude_limit(points.shape[-1], dtype)
    return as_finite_array(points, name, dtype, max_magnitude=limit)


def check_no_underflow(max_magnitude: float, name: str, dtype: np.dtype[np.floating]) -> None:
    """Reject data so small that the squared distances of online training underflow in `dtype`."""
    limits = np.finfo(dtype)
    min_magnitude = math.sqrt(limits.tiny / limits.eps)
    if 0 < max_magnitude < min_magnitude:
        raise ValueError(
            f"The largest magnitude in {name} is {max_magnitude:.3g}, too small to square in "
            f"{dtype}; expected at least {min_magnitude:.3g}. Rescale {name}."
        )
