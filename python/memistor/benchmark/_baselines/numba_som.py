"""The online SOM in Numba, with the codebook transposed so that the loops over units vectorize."""

from typing import Any

import numba
import numpy as np

from memistor._typing import FloatArray


def train_online_som(
    weights: FloatArray,
    shape: tuple[int, int],
    X: FloatArray,
    sigmas: FloatArray,
    learning_rates: FloatArray,
) -> FloatArray:
    return _train_transposed(weights.T.copy(), *shape, X, sigmas, learning_rates).T


@numba.njit(fastmath=True)
def _compute_gaussian(center: int, size: int, sigma: float, dtype: Any) -> FloatArray:
    exponents = ((np.arange(size) - center) / sigma) ** 2 / -2
    return np.where(exponents > -20, np.exp(exponents), 0.0).astype(dtype)


@numba.njit(fastmath=True)
def _train_transposed(
    weights_by_feature: FloatArray,
    n_rows: int,
    n_columns: int,
    X: FloatArray,
    sigmas: FloatArray,
    learning_rates: FloatArray,
) -> FloatArray:
    squared_distances = np.empty_like(weights_by_feature[0])
    unit_rates = np.empty_like(weights_by_feature[0])
    for step, sample in enumerate(X):
        squared_distances[:] = 0
        for feature, value in enumerate(sample):
            weights = weights_by_feature[feature]
            for unit in range(len(weights)):
                squared_distances[unit] += (weights[unit] - value) * (weights[unit] - value)
        winner = squared_distances.argmin()
        row_factors = _compute_gaussian(winner // n_columns, n_rows, sigmas[step], X.dtype)
        column_factors = _compute_gaussian(winner % n_columns, n_columns, sigmas[step], X.dtype)
        for row in range(n_rows):
            row_rate = row_factors[row] * learning_rates[step]
            rates = unit_rates[row * n_columns :]
            for column in range(n_columns):
                rates[column] = row_rate * column_factors[column]
        for feature, value in enumerate(sample):
            weights = weights_by_feature[feature]
            for unit in range(len(weights)):
                weights[unit] += unit_rates[unit] * (value - weights[unit])
    return weights_by_feature
