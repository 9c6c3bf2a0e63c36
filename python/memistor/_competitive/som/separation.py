"""Moves empty units to groups of samples that share a unit although they are far apart.

Kohonen's rules cannot leave such a state when the groups are equidistant from the neighboring
units, as one-hot samples are, or when one group is rare.
"""

import numpy as np

from memistor._competitive.codebook import Codebook
from memistor._competitive.som.dataset import BlockDataset, get_rows_per_block
from memistor._random import create_rng
from memistor._typing import FloatArray, IntArray

_MIN_SEPARATION_RATIO = 2.5
"""Groups are separate if they are this many times farther apart than any group is wide."""
_LOCAL_QUANTILE = 0.1
_MIN_LOCAL_RATIO = 0.6
"""Groups much closer than that quantile of their distances are neighbors, and may share a unit."""
_MAX_SAMPLES_PER_UNIT = 20


def separate_groups(
    codebook: Codebook, dataset: BlockDataset, winners: IntArray, sample_weight: FloatArray
) -> FloatArray | None:
    """Return weights in which separate groups have separate units, or None if they already do."""
    weights = codebook.weights
    empty_units = np.flatnonzero(np.bincount(winners, sample_weight, len(weights)) == 0)
    if len(empty_units) == 0:
        return None
    indices = np.flatnonzero(sample_weight)
    max_count = min(_MAX_SAMPLES_PER_UNIT * len(weights), get_rows_per_block(dataset.n_features))
    if len(indices) > max_count:
        indices = np.sort(create_rng(0).choice(indices, max_count, replace=False))
    units = winners[indices]
    samples = dataset[indices]
    if dataset.has_missing:
        samples = np.where(np.isnan(samples), weights[units], samples)
    points = _to_metric_space(codebook, samples)
    unit_points = _to_metric_space(codebook, weights)
    groups = _find_separate_groups(points, units, unit_points, len(empty_units))
    if not groups:
        return None

    new_weights = weights.copy()
    for members in groups:
        # The nearest empty unit disturbs the topological order least.
        nearest = _compute_squared_norms(unit_points[empty_units] - points[members[0]]).argmin()
        member_weights = sample_weight[indices[members]]
        new_weights[empty_units[nearest]] = np.average(samples[members], 0, member_weights)
        empty_units = np.delete(empty_units, nearest)
    return new_weights


def _to_metric_space(codebook: Codebook, X: FloatArray) -> FloatArray:
    points = codebook.scaler.transform(X)
    if codebook.metric != "cosine":
        return points
    norms = np.sqrt(_compute_squared_norms(points))[:, np.newaxis]
    return points / np.where(norms > 0, norms, 1)


def _compute_squared_norms(X: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", X, X)


def _find_separate_groups(
    points: FloatArray, units: IntArray, unit_points: FloatArray, max_count: int
) -> list[IntArray]:
    """Return the points of each group that needs a unit, by farthest-first traversal.

    Each unit starts with one center, its nearest point. The point farthest from its unit's centers
    becomes the next center, until that distance drops by `_MIN_SEPARATION_RATIO` in one step.
    """
    by_distance = np.argsort(_compute_squared_norms(points - unit_points[units]), kind="stable")
    occupied_units, first_ranks = np.unique(units[by_distance], return_index=True)
    first_centers = by_distance[first_ranks][occupied_units.searchsorted(units)]
    squared_distances = _compute_squared_norms(points - points[first_centers])
    drop_factor = _MIN_SEPARATION_RATIO**2
    # Every unit above the first possible drop needs a new center, which rules out most data.
    wide_units = np.unique(units[squared_distances * drop_factor > squared_distances.max()])
    if not 0 < len(wide_units) <= max_count:
        return []

    group_indices = np.full(len(points), -1)
    for group_index in range(max_count):
        center = squared_distances.argmax()
        separation = squared_distances[center]
        members = np.flatnonzero(units == units[center])
        to_center = _compute_squared_norms(points[members] - points[center])
        group_indices[members[to_center < squared_distances[members]]] = group_index
        squared_distances[members] = np.minimum(squared_distances[members], to_center)
        if squared_distances.max() * drop_factor < separation:
            local_scale = np.quantile(
                _compute_squared_norms(points - points[center]), _LOCAL_QUANTILE
            )
            if separation < _MIN_LOCAL_RATIO**2 * local_scale:
                break
            return [np.flatnonzero(group_indices == index) for index in range(group_index + 1)]
    return []
