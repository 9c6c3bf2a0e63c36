"""Weighted column statistics of dense or sparse data, from which the scaling is chosen."""

import numpy as np

from memistor._feedforward.state import ColumnSummary
from memistor._preprocessing import ColumnMoments, merge_moments
from memistor._typing import DenseOrCSR, FloatArray, SparseMatrix
from memistor._validation import to_dense

_VALUES_PER_BLOCK = 2**15


def summarize_columns(
    X: DenseOrCSR, sample_weight: FloatArray | None, channel_count: int
) -> ColumnSummary:
    """Return the statistics of each channel. Column j belongs to channel `j % channel_count`."""
    weights = np.ones(X.shape[0]) if sample_weight is None else sample_weight
    total_weight = float(weights.sum())
    fractions = weights / (total_weight or 1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        statistics = _compute_column_statistics(X, fractions)
        means, variances, densities = (row.reshape(-1, channel_count) for row in statistics)
        mean = means.mean(axis=0)
        std = np.sqrt((variances + (means - mean) ** 2).mean(axis=0))
    # A column counts as constant if its variation is rounding error, or too large to square.
    is_variable = (std > 4 * np.finfo(X.dtype).eps * np.abs(mean)) & np.isfinite(std)
    return ColumnSummary(
        sample_count=int(np.count_nonzero(weights)),
        total_weight=total_weight,
        moments=ColumnMoments(mean=mean, std=np.where(is_variable, std, 0.0)),
        density=densities.mean(axis=0),
    )


def merge_summaries(first: ColumnSummary | None, second: ColumnSummary) -> ColumnSummary:
    if first is None:
        return second
    total_weight = first.total_weight + second.total_weight
    fraction = second.total_weight / (total_weight or 1.0)
    return ColumnSummary(
        sample_count=first.sample_count + second.sample_count,
        total_weight=total_weight,
        moments=merge_moments(first.moments, second.moments, fraction),
        density=first.density + fraction * (second.density - first.density),
    )


def _compute_column_statistics(X: DenseOrCSR, fractions: FloatArray) -> tuple[FloatArray, ...]:
    """Return the means, variances and densities, bit-identical for dense and sparse `X`."""
    # Offsets from one sample avoid cancellation, however large the mean is.
    origin = to_dense(X[[fractions.argmax()]], "X")[0].astype(np.float64)
    sum_powers = _sum_dense_powers if isinstance(X, np.ndarray) else _sum_sparse_powers
    density, offset_sum, square_sum = sum_powers(X, fractions, origin)
    # `1 - density` would be rounding error instead of 0 for a column without zeros.
    zero_fraction = fractions.cumsum()[-1] - density
    mean_offset = offset_sum - zero_fraction * origin
    mean_square = square_sum + zero_fraction * origin**2
    return origin + mean_offset, np.maximum(mean_square - mean_offset**2, 0), density


def _sum_dense_powers(X: FloatArray, fractions: FloatArray, origin: FloatArray) -> FloatArray:
    """Sum the powers 0, 1 and 2 of the nonzero values' offsets, weighted and in row order."""
    sums = np.zeros((3, X.shape[1]))
    block_size = max(1, _VALUES_PER_BLOCK // X.shape[1])
    for start in range(0, len(X), block_size):
        rows = slice(start, start + block_size)
        offsets = X[rows] - origin
        terms = np.empty((len(offsets), *sums.shape))
        np.multiply(fractions[rows, np.newaxis], X[rows] != 0, out=terms[:, 0])
        np.multiply(terms[:, 0], offsets, out=terms[:, 1])
        np.multiply(terms[:, 1], offsets, out=terms[:, 2])
        terms[0] += sums
        sums = terms.sum(axis=0)
    return sums


def _sum_sparse_powers(X: SparseMatrix, fractions: FloatArray, origin: FloatArray) -> FloatArray:
    weights = fractions.repeat(np.diff(X.indptr)) * (X.data != 0)
    offsets = X.data - origin[X.indices]
    terms = (weights, weights * offsets, weights * offsets * offsets)
    return np.array([np.bincount(X.indices, values, X.shape[1]) for values in terms])
