"""The learning rules and the initialization of a Kohonen layer, for SOMs and counterpropagation."""

import math
from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

import memistor._memistor as _native
from memistor._competitive.codebook import Metric
from memistor._competitive.lattice import Lattice
from memistor._competitive.value_range import validate_points
from memistor._ffi import FeatureGroup, OnlineSchedule
from memistor._random import create_rng
from memistor._typing import FloatArray, IntArray, MatrixLike
from memistor._validation import as_contiguous, as_finite_array

type Neighborhood = Literal["gaussian", "bubble"]

_MIN_SAMPLES_PER_DRAW = 64


class KohonenLayer:
    """Kohonen's update rules on one lattice. Each takes weights and returns new weights."""

    def __init__(
        self,
        lattice: Lattice,
        neighborhood: Neighborhood = "gaussian",
        metric: Metric = "euclidean",
    ) -> None:
        self._native_lattice = lattice.to_native()
        self._neighborhood = neighborhood
        self._metric = metric

    def apply_online_rule(
        self,
        weights: FloatArray,
        X: FloatArray,
        *,
        sample_order: IntArray,
        sigmas: FloatArray,
        learning_rates: FloatArray,
        feature_groups: Sequence[FeatureGroup] = (),
    ) -> FloatArray:
        """Apply one update per element of `sample_order`, with its own radius and learning rate."""
        return _native.train_som_online(
            weights,
            X,
            schedule=OnlineSchedule(
                order=sample_order, sigmas=sigmas, learning_rates=learning_rates
            ),
            feature_groups=feature_groups or [FeatureGroup(0, X.shape[1], 1.0)],
            lattice=self._native_lattice,
            neighborhood=self._neighborhood,
            metric=self._metric,
        )

    def apply_batch_rule(
        self, weights: FloatArray, unit_sums: FloatArray, sigma: float
    ) -> FloatArray:
        """Move each unit to the neighborhood-weighted mean of the samples in `unit_sums`."""
        unit_sums = as_contiguous(unit_sums, np.float64)
        return _native.compute_som_batch_update(
            weights,
            unit_sums,
            lattice=self._native_lattice,
            neighborhood=self._neighborhood,
            sigma=sigma,
        )


class _IndexableSamples(Protocol):
    def __getitem__(self, indices: IntArray, /) -> FloatArray: ...


def draw_distinct_samples(
    X: _IndexableSamples, candidate_indices: IntArray, max_count: int, seed: int
) -> IntArray:
    """Return the indices of up to `max_count` randomly drawn samples whose values all differ."""
    shuffled_indices = create_rng(seed).permutation(candidate_indices)
    index_by_value: dict[bytes, int] = {}
    draw_size = max(max_count, _MIN_SAMPLES_PER_DRAW)
    for start in range(0, len(shuffled_indices), draw_size):
        drawn_indices = shuffled_indices[start : start + draw_size]
        for index, sample in zip(drawn_indices, X[drawn_indices], strict=True):
            index_by_value.setdefault(sample.tobytes(), index)
        if len(index_by_value) >= max_count:
            break
    return np.array(list(index_by_value.values())[:max_count])


def validate_initial_weights(
    weights: MatrixLike,
    name: str,
    lattice_shape: tuple[int, ...],
    n_features: int,
    dtype: np.dtype[np.floating],
) -> FloatArray:
    """Return a copy of user-supplied weights, with shape (n_units, n_features)."""
    array = as_finite_array(weights, name, dtype)
    matrix_shape = (math.prod(lattice_shape), n_features)
    if array.shape not in (matrix_shape, (*lattice_shape, n_features)):
        raise ValueError(
            f"{name} has shape {array.shape}; expected (n_units, n_features) = {matrix_shape}."
        )
    return validate_points(array.reshape(matrix_shape), name, dtype).copy()
