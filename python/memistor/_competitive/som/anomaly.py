"""Anomaly scores: a sample's distance to the bulk of the training data.

The distance to the winner alone misses an outlier that training gave a unit of its own. The score
therefore adds, in quadrature, a radius around the winner that holds a given number of training
samples, each of which is represented by its own winner.

A large number exposes groups of outliers, but reaches into other clusters if all clusters are
small. The score thus uses several numbers, and takes the one at which the sample is most unusual.
"""

import math

import numpy as np

from memistor._competitive.codebook import Codebook
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.unit_distances import find_nearest_units
from memistor._typing import FloatArray, IntArray

_MAX_SUPPORT_FRACTION = 0.05
"""A distant group with less than this fraction of the training samples is anomalous."""
_RELATIVE_SUPPORT_COUNTS = np.array([1, 1 / 4, 1 / 16])
_REFERENCE_QUANTILE = 0.9
"""This quantile of the training samples' radii is the reference radius of a support count."""
_REFERENCE_SAMPLE_COUNT = 100
_MAX_SCALE_FACTOR = 100
"""Limits the factor of a support count whose reference radius is about 0, as with duplicates."""


def compute_anomaly_scores(
    hit_counts: FloatArray, quantization_error: float, codebook: Codebook, dataset: BlockDataset
) -> FloatArray:
    """Return one score per sample, which is NaN for an all-NaN sample."""
    winners, distances, _ = dataset.assign_units(codebook)
    reference_units = _select_reference_units(hit_counts)
    is_used = np.zeros(len(hit_counts), bool)
    is_used[winners] = is_used[reference_units] = True
    radii = np.zeros((len(_RELATIVE_SUPPORT_COUNTS), len(hit_counts)), distances.dtype)
    radii[:, is_used] = _compute_support_radii(codebook, hit_counts, np.flatnonzero(is_used))
    reference_radii = np.quantile(radii[:, reference_units], _REFERENCE_QUANTILE, axis=1)
    reference_scores = np.hypot(reference_radii, quantization_error).tolist()

    scores: FloatArray = np.hypot(distances, radii[0, winners])
    for unit_radii, reference_score in zip(radii[1:], reference_scores[1:], strict=True):
        # A reference score of 0 means that the samples coincide, and gives no scale.
        factor = min(reference_scores[0] / (reference_score or math.inf), _MAX_SCALE_FACTOR)
        np.maximum(scores, factor * np.hypot(distances, unit_radii[winners]), out=scores)
    scores[dataset.all_nan_indices] = np.nan
    return scores


def _select_reference_units(hit_counts: FloatArray) -> IntArray:
    """Return the winners of a systematic sample of the training data."""
    cumulative_counts = hit_counts.cumsum()
    fractions = (np.arange(_REFERENCE_SAMPLE_COUNT) + 0.5) / _REFERENCE_SAMPLE_COUNT
    return cumulative_counts.searchsorted(fractions * cumulative_counts[-1])


def _compute_support_radii(
    codebook: Codebook, hit_counts: FloatArray, units: IntArray
) -> FloatArray:
    """Return the radius around `units` that holds each support count, (n_counts, n_units)."""
    total_count = float(hit_counts.sum())
    # In a small data set, a fixed fraction would be too few samples to outnumber a group.
    max_count = min(max(_MAX_SUPPORT_FRACTION * total_count, math.sqrt(total_count)), total_count)
    support_counts = max_count * _RELATIVE_SUPPORT_COUNTS[:, np.newaxis, np.newaxis]
    nonempty_units = np.flatnonzero(hit_counts)
    counts = hit_counts[nonempty_units]
    # Any set of this many units holds `max_count` samples.
    n_neighbors = int(np.searchsorted(np.sort(counts).cumsum(), max_count)) + 1
    radii = np.empty((len(support_counts), len(units)))
    for rows, indices, distances in find_nearest_units(
        codebook, units, nonempty_units, n_neighbors
    ):
        ranks = (counts[indices].cumsum(axis=1)[:, :-1] < support_counts).sum(axis=2)
        radii[:, rows] = distances[np.arange(len(distances)), ranks]
    return radii
