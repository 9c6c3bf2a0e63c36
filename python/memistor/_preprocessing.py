"""Column statistics, standardization and whitening."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse

import memistor._memistor as _native
from memistor._config import limit_blas_threads
from memistor._state import State
from memistor._typing import DenseOrCSR, FloatArray, SparseMatrix

_VALUES_PER_BLOCK = 2**18
_MIN_RELATIVE_DEVIATION = 1e-13
"""The rounding errors of a float64 computation over a few hundred terms stay below this."""
# Gradient descent converges too slowly along a direction with less variance than this.
_MIN_VARIANCE_WITHOUT_WHITENING = 0.05


class ColumnMoments(State):
    """The mean and the standard deviation of each column."""

    mean: FloatArray
    """The column means, of shape (n_features,)."""
    std: FloatArray
    """The standard deviations, of shape (n_features,); 0 for a constant column."""


def iter_row_blocks(X: DenseOrCSR) -> Iterator[slice]:
    """Yield slices of rows that bound temporary memory and the latency of Ctrl-C."""
    # A sparse block has at least one value per column, since its results are dense in the columns.
    n_values = X.size + X.shape[0]
    block_size = max(max(_VALUES_PER_BLOCK, X.shape[1]) * X.shape[0] // n_values, 1)
    for start in range(0, X.shape[0], block_size):
        yield slice(start, start + block_size)


def _compute_sparse_moments(X: SparseMatrix) -> FloatArray:
    n_samples, n_features = X.shape
    mean = np.bincount(X.indices, X.data, n_features) / n_samples
    # A second pass removes the rounding error of the sum, so that a constant column's std is 0.
    stored_counts = np.bincount(X.indices, minlength=n_features)
    zero_counts = n_samples - stored_counts
    mean += (
        np.bincount(X.indices, X.data - mean[X.indices], n_features) - zero_counts * mean
    ) / n_samples
    squared_sums = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, n_features)
    return np.array([mean, np.sqrt((squared_sums + zero_counts * mean**2) / n_samples)])


def compute_moments(X: DenseOrCSR) -> ColumnMoments:
    """Return the float64 moments. A deviation at the level of rounding error is set to 0."""
    if isinstance(X, np.ndarray):
        moments = _native.compute_column_moments(X)
    else:
        moments = _compute_sparse_moments(X)
    mean = moments[0]
    std = moments[1]
    return ColumnMoments(mean=mean, std=std * (std > get_rounding_error(mean, X.dtype)))


def merge_moments(first: ColumnMoments, second: ColumnMoments, fraction: float) -> ColumnMoments:
    """Return the moments of two sets of samples, of which `second` covers `fraction`."""
    mean_difference = second.mean - first.mean
    first_term = (1 - fraction) * first.std**2
    second_term = fraction * (second.std**2 + (1 - fraction) * mean_difference**2)
    return ColumnMoments(
        mean=first.mean + fraction * mean_difference, std=np.sqrt(first_term + second_term)
    )


def get_rounding_error(mean: FloatArray, dtype: np.dtype[Any]) -> FloatArray:
    """Return the standard deviation below which a column counts as constant."""
    return max(2 * float(np.finfo(dtype).eps), _MIN_RELATIVE_DEVIATION) * np.abs(mean)


class Standardizer(State):
    """The transformation `(X - center) * inverse_scale`."""

    center: FloatArray
    """The value subtracted from each column, of shape (n_features,)."""
    inverse_scale: FloatArray
    """The factor applied to each centered column, of shape (n_features,)."""

    @classmethod
    def from_moments(cls, moments: ColumnMoments, dtype: np.dtype[Any]) -> Self:
        """Scale by the standard deviation, or by the absolute mean for a constant column."""
        is_constant = moments.std <= get_rounding_error(moments.mean, dtype)
        scale = np.where(is_constant, np.abs(moments.mean), moments.std)
        # The inverse of a smaller scale could overflow.
        min_scale = 4 / np.finfo(dtype).max
        inverse_scale = 1 / np.where(scale > min_scale, scale, 1)
        return cls(center=moments.mean.astype(dtype), inverse_scale=inverse_scale.astype(dtype))

    def transform(self, X: FloatArray) -> FloatArray:
        return (X - self.center) * self.inverse_scale

    def transform_sparse(self, X: SparseMatrix) -> SparseMatrix:
        """Return the result as CSR. Only the columns with a non-zero center are filled."""
        ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1), X.dtype))
        centered = X - ones @ scipy.sparse.csr_array(self.center[np.newaxis])
        centered.sort_indices()
        centered.data *= self.inverse_scale[centered.indices]
        return centered

    def has_drifted_from(self, previous: Standardizer) -> bool:
        """Return whether a center moved by half a deviation, or a scale halved or doubled."""
        has_moved = np.abs(self.center - previous.center) > 0.5 / self.inverse_scale
        has_shrunk = self.inverse_scale / 2 > previous.inverse_scale
        has_grown = previous.inverse_scale / 2 > self.inverse_scale
        return bool((has_moved | has_shrunk | has_grown).any())


def fit_whitening(correlation: FloatArray, dtype: np.dtype[Any]) -> FloatArray | None:
    """Return the ZCA whitening matrix for data of `dtype`, or None if it is not needed."""
    with limit_blas_threads():
        variances, axes = np.linalg.eigh(correlation)
        # A smaller variance comes from rounding error or from linearly dependent columns.
        is_significant = variances > np.finfo(dtype).eps ** (2 / 3)
        if not (is_significant & (variances < _MIN_VARIANCE_WITHOUT_WHITENING)).any():
            return None
        return (axes / np.sqrt(np.where(is_significant, variances, 1))) @ axes.T


def apply_whitening(X: FloatArray, standardizer: Standardizer, whitening: FloatArray) -> FloatArray:
    """Return a standardized and whitened copy of `X`."""
    whitened = np.empty_like(X)
    matrix = whitening.astype(X.dtype)
    with limit_blas_threads():
        for block in iter_row_blocks(X):
            np.matmul(standardizer.transform(X[block]), matrix, out=whitened[block])
    return whitened
