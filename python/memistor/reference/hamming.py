"""The Hamming network, on vectors of −1/+1."""

import numpy as np

from ._types import Array


def similarity(exemplars: Array, X: Array) -> Array:
    """Return the number of matching bits between each query and each exemplar."""
    # float32 represents these counts exactly, and has a fast matrix product.
    return X.astype(np.float32) @ (exemplars.T / np.float32(2)) + X.shape[1] / 2


def nearest(exemplars: Array, X: Array) -> Array:
    """Return the index of each query's most similar exemplar, which a MaxNet would select."""
    return similarity(exemplars, X).argmax(axis=1)


def compute_jaccard_distances(exemplars: Array, X: Array) -> Array:
    """Return the differing bits divided by the bits set in either vector, or 0 if there is none."""
    intersections = (X > 0).astype(float) @ (exemplars > 0).T
    unions = (X > 0).sum(axis=1, keepdims=True) + (exemplars > 0).sum(axis=1) - intersections
    return (unions - intersections) / np.maximum(unions, 1)
