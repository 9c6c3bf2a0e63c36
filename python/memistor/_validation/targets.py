"""Regression targets and sample weights."""

from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils.validation import column_or_1d

from memistor._state import State
from memistor._typing import Array, DenseOrCSR, FloatArray, MatrixLike
from memistor._validation.arrays import as_finite_array, to_base_ndarray, to_dense
from memistor._validation.constraints import describe_items
from memistor._validation.dataframes import get_column_names, is_dataframe
from memistor._validation.features import validate_features

# The largest acceptable spacing of float32 values, as a fraction of a target column's range.
_MAX_RELATIVE_SPACING = 1e-3


class TargetSchema(State):
    """The form of `y` in the first training call."""

    is_vector: bool
    """Whether `y` was 1-D, in which case predictions are 1-D."""
    column_names: list[str] | None
    """The column names, if `y` was a data frame."""


def check_targets_present(y: object, model_name: str) -> None:
    if y is None:
        # scikit-learn's estimator checks require this wording.
        raise ValueError(f"{model_name} requires y to be passed, but the target y is None.")


def check_sample_count(values: Sized, n_samples: int, name: str) -> None:
    if len(values) != n_samples:
        raise ValueError(
            f"Inconsistent numbers of samples: X has {n_samples}, {name} has {len(values)}."
        )


def check_target_names(y: object, expected_names: list[str] | None) -> None:
    """Raise if `y` is a data frame whose column names differ from those seen during fit."""
    if not expected_names:
        return
    names = get_column_names(y)
    if names and names != expected_names:
        raise ValueError(
            f"y has the columns {describe_items(names)}, "
            f"but had {describe_items(expected_names)} during fit."
        )


def validate_target_matrix(
    y: MatrixLike, n_samples: int | None, name: str = "y"
) -> tuple[Array, bool]:
    """Return `y` as a numeric matrix, and whether it was 1-D. `n_samples=None` allows any."""
    targets = to_base_ndarray(y, name)
    if not hasattr(targets, "ndim") and not is_dataframe(targets):
        targets = np.asarray(targets)
    is_vector = len(targets.shape) == 1
    if is_vector:
        vector = targets if type(targets) is np.ndarray else column_or_1d(to_dense(targets, name))
        targets = vector[:, np.newaxis]
    matrix = validate_features(targets, name=name)
    if n_samples is not None:
        check_sample_count(matrix, n_samples, name)
    return matrix, is_vector


def validate_regression_targets(
    y: MatrixLike | None, n_samples: int, dtype: DTypeLike, model_name: str
) -> tuple[FloatArray, bool]:
    """Return `y` as a finite matrix of `dtype`, and whether it was 1-D."""
    check_targets_present(y, model_name)
    matrix, is_vector = validate_target_matrix(y, n_samples)
    return as_finite_array(matrix, "y", dtype), is_vector


def is_float32_too_coarse(targets: FloatArray, *, default_range: float = 1.0) -> bool:
    """Return whether float32 cannot resolve the variation of a column of float64 `targets`.

    A column that is constant up to float64 rounding, such as that of a single sample, is assumed to
    vary by `default_range`.
    """
    minima, maxima = targets.min(axis=0), targets.max(axis=0)
    limits = np.finfo(np.float32)
    magnitudes = np.maximum(maxima, -minima)
    spacings = np.maximum(limits.eps * magnitudes, limits.smallest_normal)
    is_constant = maxima - minima <= 4 * np.spacing(magnitudes)
    ranges = np.where(is_constant, default_range, maxima - minima)
    return bool((spacings > _MAX_RELATIVE_SPACING * ranges).any())


def promote_features_for_targets(X: DenseOrCSR, y: MatrixLike, model_name: str) -> DenseOrCSR:
    """Return `X` in float64 if it is float32, and float32 could not resolve the targets `y`."""
    if X.dtype != np.float32:
        return X
    targets, _ = validate_regression_targets(y, X.shape[0], np.float64, model_name)
    return X.astype(np.float64) if is_float32_too_coarse(targets) else X


def validate_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> FloatArray | None:
    """Return one non-negative float64 weight per sample, or None if there are no weights."""
    if sample_weight is None:
        return None
    weights = as_finite_array(sample_weight, "sample_weight", np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_samples},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight has negative values; the minimum is {weights.min()}.")
    if not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be positive.")
    return weights
