"""Agglomerative clustering of a SOM's units."""

import math
from typing import Literal

import numpy as np

import memistor._memistor as _native
from memistor._competitive.codebook import Codebook
from memistor._competitive.lattice import Lattice
from memistor._competitive.som.bottlenecks import cluster_cells
from memistor._competitive.som.density import LastUpdate, estimate_cells
from memistor._competitive.som.merge_tree import cut_tree
from memistor._competitive.som.unit_distances import compute_scaled_units, compute_unit_distances
from memistor._typing import FloatArray, IntArray
from memistor._validation.constraints import OneOf

type ClusterMethod = Literal["auto", "ward", "average"]

METHOD_CONSTRAINT = OneOf("auto", "ward", "average")

_MAX_SILHOUETTE_CLUSTER_COUNT = 20
_MAX_SILHOUETTE_UNIT_COUNT = 1500


def cluster_units(
    codebook: Codebook,
    lattice: Lattice,
    n_clusters: int | None,
    method: ClusterMethod,
    *,
    hit_counts: FloatArray,
    quantization_error: float,
    last_update: LastUpdate | None,
) -> IntArray:
    """Return a cluster label per unit, numbered in order of first appearance.

    Each unit represents `hit_counts` samples at a distance of about `quantization_error`.
    `last_update` is None if the SOM was not trained.
    """
    nonempty_units = np.flatnonzero(hit_counts)
    if n_clusters is not None and n_clusters > len(nonempty_units):
        raise ValueError(
            f"n_clusters must be at most {len(nonempty_units)}, the number of units that won a "
            f"training sample; got {n_clusters}. A larger shape allows more clusters."
        )
    if len(nonempty_units) == 1 or n_clusters == 1:
        return np.zeros(lattice.n_units, np.intp)
    if method == "auto":
        edges = lattice.to_native().list_edges()
        cells = estimate_cells(compute_scaled_units(codebook), hit_counts, edges, last_update)
        cell_indices = _find_nearest_nonempty_units(codebook, nonempty_units)
        cell_labels = cluster_cells(cells, cell_indices[edges], float(hit_counts.sum()), n_clusters)
        labels = cell_labels[cell_indices]
    else:
        if method == "ward":
            merges = _compute_ward_merges(codebook, lattice, hit_counts)
        else:
            merges = _compute_average_merges(codebook, hit_counts)
        # Were the samples of a unit coincident, one cluster per unit would always score best.
        n_clusters = n_clusters or _choose_count_by_silhouette(
            codebook, merges, hit_counts, within_unit_distance=2 * quantization_error
        )
        labels = cut_tree(merges, n_clusters)
    _, first_units, labels = np.unique(labels, return_index=True, return_inverse=True)
    return first_units.argsort().argsort()[labels]


def _find_nearest_nonempty_units(codebook: Codebook, nonempty_units: IntArray) -> IntArray:
    """Return an index into `nonempty_units` for each unit. A nonempty unit gets its own."""
    nonempty_codebook = codebook._replace(weights=codebook.weights[nonempty_units])
    indices = nonempty_codebook.assign_units(codebook.weights).winners
    indices[nonempty_units] = np.arange(len(nonempty_units))
    return indices


def _compute_ward_merges(codebook: Codebook, lattice: Lattice, hit_counts: FloatArray) -> IntArray:
    weights = compute_scaled_units(codebook)
    edges = lattice.to_native().list_edges()
    unit_weights = hit_counts / hit_counts.mean()
    return edges[_native.compute_ward_tree(weights, unit_weights=unit_weights, edges=edges)]


def _compute_average_merges(codebook: Codebook, hit_counts: FloatArray) -> IntArray:
    """Merge each empty unit with its nearest nonempty unit, and then the nonempty units."""
    nonempty_units, empty_units = np.flatnonzero(hit_counts), np.flatnonzero(hit_counts == 0)
    nearest_units = nonempty_units[_find_nearest_nonempty_units(codebook, nonempty_units)]
    empty_merges = np.column_stack([empty_units, nearest_units[empty_units]])
    merges = _run_average_linkage(compute_unit_distances(codebook, nonempty_units))
    return np.vstack([empty_merges, nonempty_units[merges]])


def _run_average_linkage(distances: FloatArray) -> IntArray:
    """Run average linkage by the nearest-neighbor chain algorithm, and overwrite `distances`.

    SciPy's `linkage` returns the same tree, but Ctrl-C cannot interrupt it.
    """
    np.fill_diagonal(distances, np.inf)
    sizes = np.ones(len(distances))
    merges: list[tuple[int, int]] = []
    heights: list[float] = []
    chain: list[int] = []
    while len(merges) < len(distances) - 1:
        chain = chain or [int(sizes.argmax())]
        last = chain[-1]
        nearest = int(distances[last].argmin())
        if len(chain) == 1 or distances[last, nearest] < distances[last, chain[-2]]:
            chain.append(nearest)
            continue
        kept, removed = chain.pop(), chain.pop()
        merges.append((kept, removed))
        heights.append(distances[kept, removed])
        size_sum = sizes[kept] + sizes[removed]
        means = (sizes[kept] * distances[kept] + sizes[removed] * distances[removed]) / size_sum
        distances[kept] = distances[:, kept] = means
        distances[:, removed] = np.inf
        sizes[kept], sizes[removed] = size_sum, 0
    return np.array(merges)[np.argsort(heights, kind="stable")]


def _choose_count_by_silhouette(
    codebook: Codebook, merges: IntArray, hit_counts: FloatArray, within_unit_distance: float
) -> int:
    """Return the cluster count with the largest silhouette coefficient, the smallest on a tie."""
    sampled_units = np.flatnonzero(hit_counts)
    sampled_units = sampled_units[:: math.ceil(len(sampled_units) / _MAX_SILHOUETTE_UNIT_COUNT)]
    hit_counts = hit_counts[sampled_units]
    distances = compute_unit_distances(codebook, sampled_units)
    np.fill_diagonal(distances, within_unit_distance)
    silhouette_by_count = {1: 0.0}
    for n_clusters in range(2, min(_MAX_SILHOUETTE_CLUSTER_COUNT, len(sampled_units)) + 1):
        roots, labels = np.unique(cut_tree(merges, n_clusters)[sampled_units], return_inverse=True)
        if len(roots) > 1:
            distance_sums = distances @ (np.eye(len(roots))[labels] * hit_counts[:, np.newaxis])
            silhouette_by_count[n_clusters] = _compute_silhouette(
                distance_sums, labels, hit_counts, within_unit_distance
            )
    return max(silhouette_by_count, key=silhouette_by_count.__getitem__)


def _compute_silhouette(
    distance_sums: FloatArray, labels: IntArray, hit_counts: FloatArray, within_unit_distance: float
) -> float:
    """Return the mean silhouette coefficient of the samples. A singleton cluster scores 0.

    `distance_sums[i, c]` is the sum of the distances from unit `i` to the samples of cluster `c`.
    """
    own_cluster = (np.arange(len(labels)), labels)
    cluster_sizes = np.bincount(labels, hit_counts)
    # A sample's distance to itself is excluded from the mean over its own cluster.
    self_weight = hit_counts.clip(max=1)
    intra_sums = distance_sums[own_cluster] - self_weight * within_unit_distance
    intra_distances = intra_sums / (cluster_sizes[labels] - self_weight).clip(min=0.5)
    mean_distances = distance_sums / cluster_sizes
    mean_distances[own_cluster] = np.inf
    inter_distances = mean_distances.min(axis=1)
    max_distances = np.maximum(intra_distances, inter_distances)
    is_multi_sample_cluster = cluster_sizes[labels] > 1.5
    margins = is_multi_sample_cluster * (inter_distances - intra_distances)
    coefficients = margins / np.where(max_distances > 0, max_distances, 1)
    return float((coefficients * hit_counts).sum() / hit_counts.sum())
