"""Positions in the plane for the nodes of a tree, by stress majorization."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from memistor._random import create_rng
from memistor._typing import FloatArray, IntArray

_MAX_ITERATION_COUNT = 300
_MAX_PAIR_UPDATE_COUNT = 2 * 10**8
"""Bounds the time for a large tree, which then gets fewer iterations."""


def compute_tree_layout(edges: IntArray, edge_lengths: FloatArray) -> FloatArray:
    """Return positions of shape (n_nodes, 2) whose distances approximate those along the tree.

    The stress is that of Kamada and Kawai, in which a pair at distance d has the weight 1/d².
    """
    n_nodes = len(edges) + 1
    if n_nodes == 1:
        return np.zeros((1, 2))
    tree = csr_array((edge_lengths, tuple(edges.T)), shape=(n_nodes, n_nodes))
    target_distances = shortest_path(tree, directed=False)
    positions = _compute_classical_scaling(target_distances)
    # Leaves of the same parent may start at the same position, from which they would not separate.
    positions += create_rng(0).normal(scale=0.1 * edge_lengths.min(), size=positions.shape)
    np.fill_diagonal(target_distances, np.inf)
    pair_weights = target_distances**-2
    # Adding a constant makes the Laplacian invertible, and does not change a centered solution.
    inverse_laplacian = np.linalg.inv(np.diag(pair_weights.sum(axis=1)) - pair_weights + 1)
    for _ in range(min(_MAX_ITERATION_COUNT, _MAX_PAIR_UPDATE_COUNT // n_nodes**2)):
        factors = 1 / (target_distances * cdist(positions, positions).clip(min=1e-9))
        forces = factors.sum(axis=1, keepdims=True) * positions - factors @ positions
        positions = inverse_laplacian @ forces
    return positions


def _compute_classical_scaling(distances: FloatArray) -> FloatArray:
    gram = -0.5 * distances**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    vectors, singular_values, _ = randomized_svd(gram, 2, random_state=0)
    positions: FloatArray = vectors * np.sqrt(singular_values)
    return positions
