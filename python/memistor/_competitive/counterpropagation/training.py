"""The two training phases of a counterpropagation network."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

import memistor._memistor as _native
from memistor._competitive.codebook import Codebook
from memistor._competitive.kohonen_layer import (
    KohonenLayer,
    draw_distinct_samples,
    validate_initial_weights,
)
from memistor._competitive.lattice import (
    Lattice,
    ShapeLike,
    get_default_unit_count,
    normalize_shape,
)
from memistor._competitive.schedules import Schedule
from memistor._ffi import FeatureGroup
from memistor._typing import FloatArray, IntArray, MatrixLike

_MIN_DEFAULT_UNIT_COUNT = 256
_MAX_STORED_PAIR_COUNT = 20_000
_ISOLATION_PROBE_COUNT = 32
_MIN_ISOLATION_RATIO = 0.7
_FINAL_SIGMA = 0.3
"""The radius at the end of the ordering steps, after which only the winner is updated."""
_LEARNING_RATE_DECAY_RATIO = 100


class InitialPrototypes(NamedTuple):
    """The Kohonen layer before training."""

    weights: FloatArray
    lattice: Lattice
    sigma: float
    """The initial neighborhood radius."""
    is_sampled: bool
    """Whether the weights were drawn from the data. Only then are dead units reinitialized."""


def copy_prototypes(
    init: MatrixLike, X: FloatArray, shape: ShapeLike | None, sigma: float | None
) -> InitialPrototypes:
    """Initialize the Kohonen layer from the user's `init` array."""
    lattice = Lattice(shape=normalize_shape(np.shape(init)[0] if shape is None else shape))
    weights = validate_initial_weights(init, "init", lattice.shape, X.shape[1], X.dtype)
    return InitialPrototypes(weights, lattice, sigma or 0.0, is_sampled=False)


def _are_patterns(X: FloatArray) -> bool:
    """Return whether one prototype cannot represent several of the distinct samples `X`.

    That holds for binary codes, and where the nearest sample is almost as far as a typical one.
    """
    if ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all():
        return True
    distances = np.sort(cdist(X[:_ISOLATION_PROBE_COUNT], X), axis=1)
    return bool(distances[:, 1].mean() > _MIN_ISOLATION_RATIO * distances.mean())


def sample_prototypes(
    seed: int, X: FloatArray, shape: ShapeLike | None, sigma: float | None, *, has_targets: bool
) -> InitialPrototypes:
    """Initialize the Kohonen layer with distinct samples, repeated if there are too few."""
    default_unit_count = max(get_default_unit_count(len(X)), _MIN_DEFAULT_UNIT_COUNT)
    if shape is None and has_targets and len(X) > default_unit_count:
        indices = draw_distinct_samples(X, np.arange(len(X)), _MAX_STORED_PAIR_COUNT + 1, seed)
        if default_unit_count < len(indices) <= _MAX_STORED_PAIR_COUNT and _are_patterns(
            X[indices]
        ):
            default_unit_count = len(indices)
    lattice = Lattice(shape=normalize_shape(default_unit_count if shape is None else shape))
    lattice.to_native()  # Rejects an oversized lattice before its weights are allocated.
    # One extra sample reveals whether there are more distinct samples than units.
    indices = draw_distinct_samples(X, np.arange(len(X)), lattice.n_units + 1, seed)
    has_unit_per_sample = len(indices) <= lattice.n_units
    if sigma is None:
        sigma = 0.0 if has_unit_per_sample else lattice.diameter / 6
    if shape is None and has_unit_per_sample:
        lattice = Lattice(shape=(len(indices),))
    weights = X[np.resize(indices, lattice.n_units)]
    return InitialPrototypes(weights, lattice, sigma, is_sampled=True)


def compute_balancing_factors(joint_samples: FloatArray, n_features: int) -> FloatArray:
    """Return a factor per column of `[X, Y]` that gives X and Y a similar total variance.

    The factors are powers of two, so scaling by them causes no rounding error.
    """
    standard_deviations = _native.compute_column_moments(joint_samples)[1]
    x_norm = math.hypot(*standard_deviations[:n_features])
    y_norm = math.hypot(*standard_deviations[n_features:])
    factors = np.ones(joint_samples.shape[1], joint_samples.dtype)
    if x_norm and y_norm:
        exponent = round(math.log2(x_norm) - math.log2(y_norm))
        factors[:n_features] = 2.0 ** min(-exponent, 0)
        factors[n_features:] = 2.0 ** min(exponent, 0)
    return factors


class CounterpropagationTrainer:
    """The prototypes and the outstar weights during one call to `fit`."""

    def __init__(
        self,
        initial: InitialPrototypes,
        X: FloatArray,
        targets: FloatArray,
        *,
        n_prototype_epochs: int,
        learning_rate: float,
        feature_groups: Sequence[FeatureGroup],
    ) -> None:
        self.prototypes = initial.weights
        self.winners: IntArray = np.zeros(0, np.int64)
        self._X = X
        self._targets = targets
        self._layer = KohonenLayer(initial.lattice)
        self._feature_groups = feature_groups
        self._reinitializes_dead_units = initial.is_sampled
        self._outputs: FloatArray = np.zeros((len(self.prototypes), targets.shape[1]), X.dtype)
        self._win_counts: IntArray = np.zeros(len(self.prototypes), np.int64)
        n_ordering_steps = max(n_prototype_epochs * len(X) // 2, 1)
        final_sigma = min(initial.sigma, _FINAL_SIGMA)
        self._sigma_schedule = Schedule(initial.sigma, final_sigma, n_ordering_steps)
        final_rate = learning_rate / _LEARNING_RATE_DECAY_RATIO
        self._rate_schedule = Schedule(learning_rate, final_rate, n_prototype_epochs)

    def run_prototype_epoch(self, epoch: int, sample_order: IntArray) -> None:
        """Phase 1: update the prototypes, and set each output to the mean of its unit's targets."""
        n_samples = len(self._X)
        first_step = epoch * n_samples
        sigmas = self._sigma_schedule.get_values(first_step, n_samples)
        remaining_ordering_steps = max(self._sigma_schedule.n_steps - first_step, 0)
        sigmas[remaining_ordering_steps:] = 0
        self.prototypes = self._layer.apply_online_rule(
            self.prototypes,
            self._X,
            sample_order=sample_order,
            sigmas=sigmas,
            learning_rates=np.full(n_samples, self._rate_schedule.get_value(epoch)),
            feature_groups=self._feature_groups,
        )
        assignment = Codebook(self.prototypes).assign_units(self._X)
        self.winners = assignment.winners
        if self._reinitializes_dead_units and sigmas[-1] == 0:
            self._reinitialize_dead_units(assignment.distances)
        # With the counts reset and a rate of 1, the outstar rule computes a running mean.
        self._win_counts = np.zeros(len(self.prototypes), np.int64)
        self.run_output_epoch(sample_order, learning_rate=1.0)

    def run_output_epoch(self, sample_order: IntArray, learning_rate: float) -> None:
        """Phase 2: apply the outstar rule with the prototypes fixed."""
        result = _native.run_outstar_epoch(
            self._outputs,
            self._win_counts,
            self._targets,
            self.winners,
            sample_order,
            learning_rate,
        )
        self._outputs = result["outputs"]
        self._win_counts = result["win_counts"]

    def compute_outputs(self, prototypes: FloatArray) -> FloatArray:
        """Return the outputs, where a unit that never won copies the nearest unit that did.

        Distances are measured between `prototypes`, which may be rescaled `self.prototypes`.
        """
        outputs = self._outputs.copy()
        has_won = self._win_counts > 0
        if not has_won.all():
            nearest = Codebook(prototypes[has_won]).assign_units(prototypes[~has_won]).winners
            outputs[~has_won] = outputs[has_won][nearest]
        return outputs

    def _reinitialize_dead_units(self, distances: FloatArray) -> None:
        """Move the units that win no sample onto the samples farthest from their winners."""
        hit_counts = np.bincount(self.winners, minlength=len(self.prototypes))
        dead_units = np.flatnonzero(hit_counts == 0)
        if len(dead_units) == 0 or not distances.any():
            return
        farthest_first = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
        # Take at most one sample per winner, because its other samples may be near that one.
        _, first_per_winner = np.unique(self.winners[farthest_first], return_index=True)
        sample_indices = farthest_first[np.sort(first_per_winner)][: len(dead_units)]
        self.prototypes[dead_units[: len(sample_indices)]] = self._X[sample_indices]
        self.winners = Codebook(self.prototypes).assign_units(self._X).winners
