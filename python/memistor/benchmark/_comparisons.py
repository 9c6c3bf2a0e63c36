"""Ways to compare memistor's output with a baseline's where rounding rules out equality."""

from typing import Any

import numpy as np


def are_close(actual: Any, expected: Any) -> bool:
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-3)


def are_mostly_equal(actual: Any, expected: Any) -> bool:
    """A baseline's rounding can decide a near-tie differently."""
    return bool(np.isclose(actual, expected).mean() > 0.99)


def are_correlated(actual: Any, expected: Any) -> bool:
    """Training amplifies rounding, so only the directions of two weight vectors are compared."""
    vectors = [np.concatenate(arrays, axis=None, dtype=float) for arrays in (actual, expected)]
    return bool(vectors[0] @ vectors[1] >= 0.9 * np.prod(np.linalg.norm(vectors, axis=1)))
