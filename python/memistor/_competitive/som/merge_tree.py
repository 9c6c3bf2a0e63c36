"""The merges of an agglomerative clustering, as pairs of nodes, one from each merged cluster."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from memistor._typing import IntArray


def cut_tree(merges: IntArray, n_clusters: int) -> IntArray:
    """Return a label per node after all but the last `n_clusters - 1` merges.

    The merges form a spanning tree, so the clusters are the connected components of the rest.
    """
    n_nodes = len(merges) + 1
    kept_merges = merges[: n_nodes - n_clusters]
    forest = coo_array((np.ones(len(kept_merges)), tuple(kept_merges.T)), shape=(n_nodes, n_nodes))
    labels: IntArray = connected_components(forest, directed=False)[1]
    return labels
