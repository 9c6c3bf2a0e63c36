"""The data of a model case: synthetic or the user's, with a sample count that follows the scale."""

import math
import sys
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from memistor._typing import Array, FloatArray, IntArray, MatrixLike
from memistor._validation import (
    as_finite_array,
    encode_labels,
    get_float_dtype,
    validate_features,
    validate_labels,
)

_MIN_SAMPLE_COUNT = 8
_DEFAULT_CLASS_COUNT = 4
_MAX_SMALL_CLASS_COUNT = 20
_MIN_SAMPLES_PER_CLASS = 10


def make_blobs(n_samples: int, n_features: int, n_classes: int) -> tuple[FloatArray, IntArray]:
    """Return float32 samples from overlapping Gaussian classes, and their class indices."""
    rng = np.random.default_rng(0)
    y = rng.permutation(n_samples) % n_classes
    centers = rng.normal(size=(n_classes, n_features)) * 2 / math.sqrt(n_features)
    return (centers[y] + rng.normal(size=(n_samples, n_features))).astype(np.float32), y


def _bin_by_rank(values: Array) -> IntArray:
    return values.argsort(kind="stable").argsort() * _DEFAULT_CLASS_COUNT // len(values)


def _is_regression_target(targets: Array) -> bool:
    """Return whether `targets` has fractions, or too many distinct integers to be class labels."""
    if targets.dtype.kind not in "iuf":
        return False
    max_class_count = max(_MAX_SMALL_CLASS_COUNT, len(targets) / _MIN_SAMPLES_PER_CLASS)
    values = as_finite_array(targets, "y", np.float64)
    return bool((values % 1).any()) or len(np.unique(values)) > max_class_count


@dataclass(frozen=True)
class Workload:
    scale: float = 1.0
    X: FloatArray | None = None
    class_indices: IntArray | None = None

    @classmethod
    def from_data(cls, X: MatrixLike | None, y: ArrayLike | None) -> Self:
        if X is None:
            if y is not None:
                raise ValueError("y was given without X; pass both, or only X.")
            return cls()
        features = validate_features(X)
        samples = as_finite_array(features, "X", get_float_dtype(features))
        if len(samples) < _MIN_SAMPLE_COUNT:
            raise ValueError(
                f"X has {len(samples)} samples; expected at least {_MIN_SAMPLE_COUNT}."
            )
        if y is None:
            return cls(X=samples, class_indices=_bin_by_rank(samples.sum(axis=1)))
        targets = np.asarray(y)
        if targets.shape not in ((len(samples),), (len(samples), 1)):
            raise ValueError(f"y has shape {targets.shape}; expected ({len(samples)},).")
        targets = targets.ravel()
        if _is_regression_target(targets):
            return cls(X=samples, class_indices=_bin_by_rank(targets))
        labels = validate_labels(targets, len(samples), "run_benchmarks")
        classes, class_indices = encode_labels(labels, None)
        if len(classes) < 2:
            raise ValueError("y has 1 class; expected at least 2.")
        return cls(X=samples, class_indices=class_indices)

    def scale_count(self, count: int) -> int:
        if count * self.scale > sys.maxsize:
            raise ValueError(f"The scale {self.scale:g} gives more samples than an array can hold.")
        return max(round(count * self.scale), _MIN_SAMPLE_COUNT)

    def get_samples(
        self, n_samples: int, n_features: int, n_classes: int = _DEFAULT_CLASS_COUNT
    ) -> tuple[FloatArray, IntArray]:
        """Return samples and class indices. The arguments are the size of synthetic data."""
        if self.X is None or self.class_indices is None:
            return make_blobs(self.scale_count(n_samples), n_features, n_classes)
        # A fixed permutation makes a fraction of sorted data representative.
        permutation = np.random.default_rng(0).permutation(len(self.X))
        rows = np.resize(permutation, self.scale_count(len(self.X)))
        return self.X[rows], np.unique(self.class_indices[rows], return_inverse=True)[1]

    def get_standardized_samples(
        self, n_samples: int, n_features: int, n_classes: int = _DEFAULT_CLASS_COUNT
    ) -> tuple[FloatArray, IntArray]:
        """Like `get_samples`, with centered columns and an overall standard deviation of 1."""
        X, y = self.get_samples(n_samples, n_features, n_classes)
        centered = X - X.mean(axis=0)
        return centered / (centered.std() or 1), y

    def get_bipolar_samples(
        self, n_samples: int, n_features: int, n_classes: int = _DEFAULT_CLASS_COUNT
    ) -> tuple[IntArray, IntArray]:
        """Like `get_samples`, with int8 values that are +1 above the column's mean, else −1."""
        X, y = self.get_samples(n_samples, n_features, n_classes)
        return np.where(X.mean(axis=0) < X, 1, -1).astype(np.int8), y
