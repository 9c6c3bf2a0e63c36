"""Estimates of where a SOM's training samples lie, from its codebook and its hit counts alone."""

from typing import NamedTuple

import numpy as np

from memistor._competitive.codebook import Codebook
from memistor._competitive.kohonen_layer import KohonenLayer
from memistor._competitive.som.dataset import get_rows_per_block
from memistor._competitive.som.unit_distances import find_nearest_units
from memistor._typing import FloatArray, IntArray

_BATCH_DECONVOLUTION_STEP_COUNT = 3
_ONLINE_DECONVOLUTION_STEP_COUNT = 1
"""Each step amplifies the deviation from the batch rule's fixed point, which is larger online."""
_MAX_MEAN_COUNT = 10
"""With more hits per unit, the number of units limits the evidence, not the number of samples."""
_MIN_MEAN_COUNT = 3
"""With fewer hits per unit the cells are enlarged, or every gap between samples is a valley."""
_MIN_LINE_MEAN_COUNT = 15
"""The same limit on a line, where a single gap between two samples is a whole cut."""
_SPACING_NEIGHBOR_COUNT = 3
_LATTICE_SPACING_FACTOR = 0.8
"""The nearest units understate the spacing where a lattice has collapsed into groups of units, as
on a filament. This multiple of the squared spacing on the lattice is a lower limit."""
_MIN_EDGE_HIT_COUNT = 1e-3
_MIN_SQUARED_SPACING = 1e-200
"""Keeps quotients finite where units coincide."""
_VARIANCE_PER_SQUARED_SPACING = 0.073
_RELATIVE_KERNEL_VARIANCES = 2.0 ** np.arange(-4, 3)
"""Each scale doubles the variance of the previous one, as the extension's valley test assumes."""
_SQUARED_RADIUS_PER_VARIANCE = 8
"""The triweight kernel of this radius approximates a Gaussian in two dimensions."""


class LastUpdate(NamedTuple):
    """How training last updated the units."""

    layer: KohonenLayer
    sigma: float
    is_batch: bool


class UnitCells(NamedTuple):
    """The samples of each nonempty unit."""

    centroids: FloatArray
    counts: FloatArray
    """The hit counts, scaled to the evidence that they carry."""
    squared_spacings: FloatArray
    """The squared distance to the adjacent units, empty or not, which limits the cell's extent."""


def estimate_cells(
    units: FloatArray,
    hit_counts: FloatArray,
    lattice_edges: IntArray,
    last_update: LastUpdate | None,
) -> UnitCells:
    """Return the cells of the nonempty `units`. `last_update` is None without training."""
    nonempty_units = np.flatnonzero(hit_counts)
    mean_count = float(hit_counts[nonempty_units].mean())
    if last_update is None:
        # A given prototype is more reliable than the single sample that it counts as.
        centroids, target_count, enlargement = units, float(_MAX_MEAN_COUNT), 1.0
    else:
        centroids = _estimate_centroids(units, hit_counts, last_update)
        target_count = min(max(mean_count, _MIN_MEAN_COUNT), _MAX_MEAN_COUNT)
        is_line = len(lattice_edges) <= len(units)
        min_count = _MIN_LINE_MEAN_COUNT if is_line else _MIN_MEAN_COUNT
        enlargement = max(min_count / float(hit_counts.mean()), 1)
    squared_spacings = np.maximum(
        _compute_neighbor_spacings(centroids, nonempty_units),
        _LATTICE_SPACING_FACTOR
        * _compute_lattice_spacings(centroids, hit_counts, lattice_edges)[nonempty_units],
    )
    squared_spacings = enlargement * squared_spacings + _MIN_SQUARED_SPACING
    counts = hit_counts[nonempty_units] * (target_count / mean_count)
    return UnitCells(centroids[nonempty_units], counts, squared_spacings)


def _estimate_centroids(
    units: FloatArray, hit_counts: FloatArray, last_update: LastUpdate
) -> FloatArray:
    """Return the mean of each nonempty unit's samples. Empty units keep their positions.

    A trained unit is a neighborhood-weighted average of these means, which shrinks the clusters
    and fills the gaps between them. Van Cittert's iteration inverts that average.
    """
    counts = hit_counts[:, np.newaxis]
    centroids = units
    layer, sigma, is_batch = last_update
    n_steps = _BATCH_DECONVOLUTION_STEP_COUNT if is_batch else _ONLINE_DECONVOLUTION_STEP_COUNT
    for _ in range(n_steps):
        unit_sums = np.hstack([centroids * counts, counts])
        averages = layer.apply_batch_rule(centroids, unit_sums, sigma)
        centroids = centroids + (units - averages) * (counts > 0)
    return centroids


def _compute_neighbor_spacings(points: FloatArray, query_indices: IntArray) -> FloatArray:
    """Return the mean squared distance from each query to its nearest other `points`."""
    blocks = find_nearest_units(
        Codebook(points), query_indices, np.arange(len(points)), _SPACING_NEIGHBOR_COUNT + 1
    )
    # The nearest point is the query itself.
    distances = np.vstack([block[:, 1:] for _, _, block in blocks])
    spacings: FloatArray = np.square(distances).mean(axis=1)
    return spacings


def _compute_lattice_spacings(
    points: FloatArray, hit_counts: FloatArray, lattice_edges: IntArray
) -> FloatArray:
    """Return each unit's mean squared distance to its lattice neighbors.

    An edge counts with the smaller hit count of its ends, so one that crosses a gap counts little.
    """
    lengths = compute_edge_lengths(points, lattice_edges)
    weights = hit_counts[lattice_edges].min(axis=1) + _MIN_EDGE_HIT_COUNT
    sums = np.bincount(lattice_edges.ravel(), (weights * lengths**2).repeat(2))
    spacings: FloatArray = sums / np.bincount(lattice_edges.ravel(), weights.repeat(2))
    return spacings


def compute_edge_lengths(points: FloatArray, edges: IntArray) -> FloatArray:
    index = Codebook(points).build_index(n_queries=0)
    blocks = _split_edges(edges, points.shape[1])
    return np.concatenate([index.compute_pair_distances(block) for block in blocks])


def compute_midpoint_densities(cells: UnitCells, edges: IntArray) -> FloatArray:
    """Return the kernel-weighted sample count around each edge's midpoint, (n_edges, n_scales).

    All midpoints share the kernels, so their counts are comparable in any number of dimensions.
    """
    cell_variances = _VARIANCE_PER_SQUARED_SPACING * cells.squared_spacings
    kernel_variances = np.median(cells.squared_spacings) * _RELATIVE_KERNEL_VARIANCES[:, np.newaxis]
    # The extent of a cell widens the kernel, and lowers it to preserve its integral along a line.
    variances = kernel_variances + cell_variances
    heights = cells.counts * np.sqrt(kernel_variances / variances)
    squared_radii = _SQUARED_RADIUS_PER_VARIANCE * variances
    index = Codebook(cells.centroids).build_index(len(edges))
    blocks = []
    for block in _split_edges(edges, max(cells.centroids.shape)):
        distances = index.compute_distances(cells.centroids[block].mean(axis=1))
        rows, units = np.nonzero(distances < np.sqrt(squared_radii[-1]))
        squared_distances = np.square(distances[rows, units])
        densities = np.empty((len(block), len(variances)))
        # Each scale needs only the pairs that were inside the radius of the next larger one.
        for scale in reversed(range(len(variances))):
            kernel = (1 - squared_distances / squared_radii[scale][units]).clip(min=0)
            terms = heights[scale][units] * kernel * kernel * kernel
            densities[:, scale] = np.bincount(rows, terms, len(block))
            inside = np.flatnonzero(kernel > 0)
            rows, units, squared_distances = rows[inside], units[inside], squared_distances[inside]
        blocks.append(densities)
    return np.vstack(blocks)


def _split_edges(edges: IntArray, values_per_edge: int) -> list[IntArray]:
    """Return blocks of `edges`, which bound the memory and the time between checks for Ctrl-C."""
    block_size = get_rows_per_block(values_per_edge)
    return np.split(edges, range(block_size, len(edges), block_size))
