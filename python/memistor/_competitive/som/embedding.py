"""Continuous positions for samples on a SOM's lattice, by modified Shepard interpolation.

A sample's position is a weighted mean of the positions of its nearest units. A unit's weight is
infinite at distance 0, and falls to 0 at the distance of the first unit that is left out, so the
position does not jump when the winner changes. Only units near the winner on the lattice take
part, so that a sample on a fold of the SOM stays on one side of it.
"""

import math

import numpy as np

from memistor._competitive.codebook import Codebook
from memistor._competitive.lattice import Lattice
from memistor._competitive.som.dataset import BlockDataset
from memistor._typing import FloatArray, IntArray

_WINDOW_RADIUS = 3
"""The largest row or column distance from the winner of a unit that takes part."""
_NEIGHBOR_COUNT = 6
_LINE_NEIGHBOR_COUNT = 2
_DISTANCES_PER_BLOCK = 2**20


def compute_embedding(lattice: Lattice, codebook: Codebook, dataset: BlockDataset) -> FloatArray:
    """Return positions of shape (n_samples, 2), which are NaN for an all-NaN sample."""
    positions = lattice.to_native().compute_positions()
    row_spacing = math.sqrt(0.75) if lattice.is_hexagonal else 1
    spacing = np.array([row_spacing, 1])
    periods = lattice.grid_shape * spacing
    n_neighbors = _LINE_NEIGHBOR_COUNT if 1 in lattice.grid_shape else _NEIGHBOR_COUNT
    index = codebook.build_index(dataset.n_samples)
    embedding = np.empty((dataset.n_samples, 2))
    window_size = (2 * _WINDOW_RADIUS + 1) ** 2
    block_size = _DISTANCES_PER_BLOCK // max(lattice.n_units, dataset.n_features, window_size) + 1
    for start in range(0, dataset.n_samples, block_size):
        rows = slice(start, start + block_size)
        all_distances = index.compute_distances(dataset[rows])
        winners = all_distances.argmin(axis=1)
        distinct_winners, winner_indices = np.unique(winners, return_inverse=True)
        windows = _list_windows(lattice, distinct_winners)
        offsets = positions[windows] - positions[distinct_winners, np.newaxis]
        offsets -= np.round(offsets / periods) * periods * lattice.wrap
        distances = np.take_along_axis(all_distances, windows[winner_indices], 1).astype(np.float64)
        if codebook.metric == "cosine":
            distances = np.sqrt(distances.clip(min=0))
        weights = _compute_shepard_weights(distances, n_neighbors)
        mean_offsets = np.einsum("ij,ijk->ik", weights, offsets[winner_indices])
        embedding[rows] = positions[winners] + mean_offsets
    # On a periodic axis, the cells cover one period that is centered on the units.
    margins = (periods - positions.max(axis=0)) / 2
    wrapped = (embedding + margins) % periods - margins
    embedding = np.where(lattice.wrap, wrapped, embedding.clip(0, positions.max(axis=0)))
    embedding[dataset.all_nan_indices] = np.nan
    return embedding


def _list_windows(lattice: Lattice, units: IntArray) -> IntArray:
    """Return one row of distinct unit indices around each of `units`, shifted inward at borders."""
    axis_indices = []
    centers = np.unravel_index(units, lattice.grid_shape)
    for center, length, is_periodic in zip(centers, lattice.grid_shape, lattice.wrap, strict=True):
        width = min(2 * _WINDOW_RADIUS + 1, length)
        first = center - width // 2
        if not is_periodic:
            first = first.clip(0, length - width)
        axis_indices.append((first[:, np.newaxis] + np.arange(width)) % length)
    rows, columns = axis_indices
    windows: IntArray = rows[:, :, np.newaxis] * lattice.grid_shape[1] + columns[:, np.newaxis]
    return windows.reshape(len(units), -1)


def _compute_shepard_weights(distances: FloatArray, n_neighbors: int) -> FloatArray:
    """Return weights that sum to 1 in each row, for the `n_neighbors` smallest `distances`."""
    if distances.shape[1] > n_neighbors:
        cutoffs = np.partition(distances, n_neighbors)[:, [n_neighbors]]
    else:
        cutoffs = 2 * distances.max(axis=1, keepdims=True)
    relative_distances = distances / np.where(cutoffs > 0, cutoffs, 1)
    weights = (1 - relative_distances.clip(max=1) ** 2) ** 2 / relative_distances.clip(min=1e-12)
    # If the nearest units all tie with the cutoff, the first of them gets the whole weight.
    tied_rows = np.flatnonzero(~weights.any(axis=1) | (cutoffs[:, 0] == 0))
    weights[tied_rows] = np.eye(distances.shape[1])[distances[tied_rows].argmin(axis=1)]
    normalized: FloatArray = weights / weights.sum(axis=1, keepdims=True)
    return normalized
