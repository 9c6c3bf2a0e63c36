"""Nearest-neighbor search and the batch SOM on faiss."""

from typing import Any

import faiss
import numpy as np
import scipy.sparse

from memistor._typing import Array, FloatArray, IntArray


def build_binary_index(packed_exemplars: Array) -> Any:
    index = faiss.IndexBinaryFlat(8 * packed_exemplars.shape[1])
    index.add(packed_exemplars)
    return index


def find_nearest(weights: FloatArray, X: FloatArray, metric: str = "METRIC_L2") -> IntArray:
    return faiss.knn(X, weights, 1, getattr(faiss, metric))[1].ravel()


def train_batch_som(
    weights: FloatArray, shape: tuple[int, int], X: FloatArray, sigmas: FloatArray
) -> FloatArray:
    """faiss finds the winners, SciPy sums each unit's samples, and the smoothing is separable."""
    ones = np.ones(len(X), X.dtype)
    column_starts = np.arange(len(X) + 1)
    for sigma in sigmas:
        winners = find_nearest(weights, X)
        assignments = scipy.sparse.csc_array((ones, winners, column_starts), (len(weights), len(X)))
        sums = np.column_stack([assignments @ X, assignments @ ones]).astype(np.float64)
        row_kernel, column_kernel = (
            np.exp(np.subtract.outer(range(size), range(size)) ** 2 / (-2 * sigma**2))
            for size in shape
        )
        sums = column_kernel @ (row_kernel @ sums.reshape(shape[0], -1)).reshape(*shape, -1)
        weights = (sums[..., :-1] / sums[..., -1:]).reshape(weights.shape).astype(X.dtype)
    return weights
