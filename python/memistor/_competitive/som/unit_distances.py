"""Distances between the units of a SOM, in its metric."""

from collections.abc import Iterator

import numpy as np

from memistor._competitive.codebook import Codebook
from memistor._typing import FloatArray, IntArray

_DISTANCES_PER_BLOCK = 2**20


def compute_scaled_units(codebook: Codebook) -> FloatArray:
    """Return float64 points whose Euclidean geometry is that of the units, up to a factor."""
    # The index holds the weights as the metric sees them: standardized, and normalized for cosine.
    weights = codebook.build_index(n_queries=0).get_transformed_units().astype(np.float64)
    # Shifting and scaling keep the squared distances from canceling or overflowing.
    weights -= np.median(weights, axis=0)
    weights /= np.abs(weights).max() or 1
    return weights


def compute_unit_distances(codebook: Codebook, units: IntArray) -> FloatArray:
    """Return the square matrix of distances between `units`, in float64."""
    weights = codebook.weights[units]
    index = codebook._replace(weights=weights).build_index(len(units))
    return index.compute_distances(weights).astype(np.float64, copy=False)


def find_nearest_units(
    codebook: Codebook, query_units: IntArray, candidate_units: IntArray, n_neighbors: int
) -> Iterator[tuple[slice, IntArray, FloatArray]]:
    """Yield a slice of `query_units`, and their nearest candidates and distances, nearest first.

    The neighbors are indices into `candidate_units`, of shape (block size, n_neighbors). There are
    fewer if there are not enough candidates.
    """
    candidates = codebook._replace(weights=codebook.weights[candidate_units])
    index = candidates.build_index(len(query_units))
    n_neighbors = min(n_neighbors, len(candidate_units))
    block_size = max(_DISTANCES_PER_BLOCK // len(candidate_units), 1)
    for start in range(0, len(query_units), block_size):
        rows = slice(start, start + block_size)
        distances = index.compute_distances(codebook.weights[query_units[rows]])
        # Unlike `argpartition`, this resolves ties in the same way on every CPU.
        max_distances = np.partition(distances, n_neighbors - 1)[:, [n_neighbors - 1]]
        is_nearer = distances < max_distances
        is_tied = distances == max_distances
        n_tied = n_neighbors - is_nearer.sum(axis=1, keepdims=True)
        is_selected = is_nearer | (is_tied & (is_tied.cumsum(axis=1, dtype=np.int32) <= n_tied))
        indices = np.nonzero(is_selected)[1].reshape(-1, n_neighbors)
        distances = distances[is_selected].reshape(-1, n_neighbors).astype(np.float64)
        order = distances.argsort(axis=1, kind="stable")
        yield rows, np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)
