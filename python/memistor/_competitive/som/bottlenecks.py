"""The default clustering, which separates the units where few samples connect them.

The units that have won samples form a nearest-neighbor graph, whose edge weights estimate how many
samples lie between two units. The extension merges it bottom-up, and marks each merge across a
bottleneck: a cut that is lighter, or a density that is lower, than in the clusters on both sides.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

import memistor._memistor as _native
from memistor._competitive.codebook import Codebook
from memistor._competitive.som.density import (
    UnitCells,
    compute_edge_lengths,
    compute_midpoint_densities,
)
from memistor._competitive.som.merge_tree import cut_tree
from memistor._competitive.som.unit_distances import find_nearest_units
from memistor._ffi import BottleneckTree
from memistor._typing import FloatArray, IntArray

_NEIGHBOR_COUNT = 12
_KERNEL_WIDTH_FACTOR = 5
"""An edge loses a factor of e when its squared length is this many squared spacings."""
_MAX_KERNEL_EXPONENT = 500
"""Keeps every edge weight positive in float64."""
_EDGE_DENSITY_SCALE = 1
"""The index of the scale at which a low density at its midpoint weakens an edge."""
_DENSITY_RATIO_EXPONENT = 2
_MIN_DENSITY_RATIO = 0.04
_CERTAIN_EVIDENCE = 5
_CERTAIN_NARROWNESS = 4
"""With a given `n_clusters`, a bottleneck that exceeds neither competes with all other cuts."""
_CUT_OFFSET = 0.1
"""Added to a cut, so that all cuts that are about 0 rank by distance and size."""
_MIN_SIZE_LIMIT = 40
"""The size of a cluster raises the score of its border up to at least this many samples."""


class _Graph(NamedTuple):
    edges: IntArray
    """Pairs of cell indices, (n_edges, 2)."""
    lengths: FloatArray
    weights: FloatArray
    edge_densities: FloatArray
    node_densities: FloatArray


def cluster_cells(
    cells: UnitCells, lattice_edges: IntArray, n_samples: float, n_clusters: int | None
) -> IntArray:
    """Return a cluster label per cell. `lattice_edges` index the cells, and must connect them."""
    graph = _build_graph(cells, lattice_edges)
    tree = _native.compute_bottleneck_tree(
        cells.counts,
        edges=graph.edges,
        edge_weights=graph.weights,
        node_densities=graph.node_densities,
        edge_densities=graph.edge_densities,
    )
    merges = graph.edges[tree["edge_indices"]]
    order: IntArray
    if n_clusters is None:
        n_clusters = int(np.count_nonzero(tree["evidence"])) + 1
        order = np.argsort(tree["evidence"] > 0, kind="stable")
    else:
        order = _rank_merges(tree, graph, cells, n_samples, n_clusters)
    return _reassign_border_nodes(graph, cut_tree(merges[order], n_clusters))


def _rank_merges(
    tree: BottleneckTree, graph: _Graph, cells: UnitCells, n_samples: float, n_clusters: int
) -> IntArray:
    """Sort the merges so that narrow cuts between large, distant clusters come last."""
    narrowness = (tree["min_widths"] + _CUT_OFFSET) / (tree["cuts"] + _CUT_OFFSET)
    is_certain = tree["evidence"] > np.where(narrowness > _CERTAIN_NARROWNESS, 0, _CERTAIN_EVIDENCE)
    separations = graph.lengths[tree["edge_indices"]]
    # Centroids say nothing about clusters that a bottleneck separates, which may be concentric.
    if n_clusters > is_certain.sum() + 1:
        separations *= _compute_centroid_distances(cells, graph.edges[tree["edge_indices"]]) ** 2
    # Few clusters are balanced, and many resolve small populations before they divide a large one.
    max_size_fraction = max(4 / n_clusters**3, _MIN_SIZE_LIMIT / n_samples)
    sizes = tree["min_sizes"].clip(max=max_size_fraction * cells.counts.sum())
    return np.lexsort((separations * narrowness * sizes**2, is_certain))


def _reassign_border_nodes(graph: _Graph, labels: IntArray) -> IntArray:
    """Move each node to the cluster to which its edges weigh most, but empty no cluster.

    Two light nodes on opposite sides of a gap may have merged before either joined its cluster.
    """
    n_clusters = labels.max() + 1
    node_and_cluster = (graph.edges.ravel(), labels[graph.edges[:, ::-1]].ravel())
    votes = csr_array((graph.weights.repeat(2), node_and_cluster), shape=(len(labels), n_clusters))
    new_labels = votes.argmax(axis=1)
    has_staying_node = np.bincount(labels, new_labels == labels) > 0
    return np.where(has_staying_node[labels], new_labels, labels)


def _build_graph(cells: UnitCells, lattice_edges: IntArray) -> _Graph:
    """Join each cell to its nearest cells, with weights that fall with length and low density."""
    edges = _list_edges(cells.centroids, lattice_edges)
    lengths = compute_edge_lengths(cells.centroids, edges)
    # The midpoint of a loop is its node.
    loops = np.arange(len(cells.counts)).repeat(2).reshape(-1, 2)
    densities = compute_midpoint_densities(cells, np.vstack([edges, loops]))
    edge_densities, node_densities = np.split(densities, [len(edges)])

    exponents = lengths**2 / (_KERNEL_WIDTH_FACTOR * cells.squared_spacings[edges].min(axis=1))
    kernel = np.exp(-exponents / (1 + exponents / _MAX_KERNEL_EXPONENT))
    weights = _compute_edge_weights(edges, kernel, cells.counts)
    end_densities = np.sqrt(node_densities[edges, _EDGE_DENSITY_SCALE]).prod(axis=1)
    density_ratios = edge_densities[:, _EDGE_DENSITY_SCALE] / end_densities
    weights *= density_ratios.clip(_MIN_DENSITY_RATIO, 1) ** _DENSITY_RATIO_EXPONENT
    weights = weights.clip(min=np.finfo(np.float64).tiny)
    return _Graph(edges, lengths, weights, edge_densities, node_densities)


def _list_edges(points: FloatArray, extra_edges: IntArray) -> IntArray:
    """Return the pairs of nearest neighbors and `extra_edges`, each once and lower index first."""
    nodes = np.arange(len(points))
    blocks = find_nearest_units(Codebook(points), nodes, nodes, _NEIGHBOR_COUNT + 1)
    neighbors = np.vstack([indices for _, indices, _ in blocks])
    neighbor_edges = np.column_stack([nodes.repeat(neighbors.shape[1]), neighbors.ravel()])
    edges = np.vstack([neighbor_edges, extra_edges])
    first, second = np.sort(edges[edges[:, 0] != edges[:, 1]], axis=1).T
    return np.column_stack(np.divmod(np.unique(first * len(nodes) + second), len(nodes)))


def _compute_edge_weights(edges: IntArray, kernel: FloatArray, sizes: FloatArray) -> FloatArray:
    """Divide each unit's size among its edges, in proportion to `kernel` and the other unit's size.

    An edge weighs twice the geometric mean of its two parts, so a part that only one end gives, as
    an outlier does, counts little.
    """
    attractions = kernel[:, np.newaxis] * sizes[edges[:, ::-1]]
    totals = np.bincount(edges.ravel(), attractions.ravel())
    parts = sizes[edges] * attractions / totals[edges]
    weights: FloatArray = 2 * np.sqrt(parts).prod(axis=1)
    return weights


def _compute_centroid_distances(cells: UnitCells, merges: IntArray) -> FloatArray:
    """Return the distance between the centroids of the two clusters of each merge."""
    centroids, sizes = cells.centroids.copy(), cells.counts.copy()
    labels = np.arange(len(sizes))
    distances = np.empty(len(merges))
    for index, pair in enumerate(merges):
        kept, removed = labels[pair]
        difference = centroids[removed] - centroids[kept]
        distances[index] = np.sqrt(np.square(difference).sum())
        sizes[kept] += sizes[removed]
        centroids[kept] += difference * (sizes[removed] / sizes[kept])
        labels[labels == removed] = kept
    return distances
