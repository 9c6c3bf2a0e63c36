"""One epoch of the batch rule or the online rule over a dataset, and the default radii."""

from collections.abc import Callable

import numpy as np

import memistor._memistor as _native
from memistor._competitive.codebook import Assignment, Codebook
from memistor._competitive.kohonen_layer import KohonenLayer, Neighborhood
from memistor._competitive.lattice import Lattice
from memistor._competitive.schedules import OpenEndedSchedule, Schedule
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.feature_statistics import find_constant_features
from memistor._competitive.som.separation import separate_groups
from memistor._typing import FloatArray, IntArray

_DEFAULT_SIGMA_END = {"gaussian": 0.75, "bubble": 1.0}
"""About the smallest radius that keeps a SOM topologically ordered."""
_SMALL_LATTICE_DIAMETER = 6
"""Below this diameter the final radius shrinks in proportion, or all units stay near the mean."""
_SEPARATION_ROUNDS = 10
_BATCH_STEPS_PER_SEPARATION = 3
_SEPARATION_SIGMA_FACTOR = 1.3
"""The steps after a separation start from a radius this much larger than the final one."""
_MIN_EPOCHS_FOR_HISTORY = 7
"""Fewer epochs do not amortize the first bounds of a `SearchHistory`."""


def resolve_sigma_range(
    lattice: Lattice,
    neighborhood: Neighborhood,
    *,
    sigma: float | None,
    sigma_end: float | None,
) -> tuple[float, float]:
    """Return the initial and the final radius, with defaults in place of None."""
    diameter = lattice.diameter
    default_end = _DEFAULT_SIGMA_END[neighborhood] * min(diameter / _SMALL_LATTICE_DIAMETER, 1)
    if sigma is None:
        sigma = max(diameter / 3, 1, default_end, sigma_end or 0)
    if sigma_end is None:
        sigma_end = min(sigma, default_end)
    return sigma, sigma_end


def create_loss_function(sample_weight: FloatArray) -> Callable[[FloatArray], float]:
    """Return a function that computes the weighted mean of one distance per sample."""
    if (sample_weight == 1).all():
        return lambda distances: float(np.einsum("i->", distances, dtype=float) / len(distances))
    total_weight = sample_weight.sum()
    return lambda distances: float(np.einsum("i,i", sample_weight, distances) / total_weight)


class BatchTrainer:
    """Runs batch epochs. The search that ends one epoch also provides the next epoch's sums."""

    def __init__(
        self,
        layer: KohonenLayer,
        codebook: Codebook,
        dataset: BlockDataset,
        sample_weight: FloatArray,
        sigma_schedule: Schedule,
    ) -> None:
        self.codebook = codebook
        self._layer = layer
        self._dataset = dataset
        self._sample_weight = None if (sample_weight == 1).all() else sample_weight
        self._sigma_schedule = sigma_schedule
        self._constant_features = find_constant_features(dataset, sample_weight)
        self._unit_sums: FloatArray | None = None
        self._history = (
            _native.SearchHistory() if sigma_schedule.n_steps >= _MIN_EPOCHS_FOR_HISTORY else None
        )

    def synchronize(self, layer: KohonenLayer, codebook: Codebook) -> None:
        """Adopt a callback's changes to the model. Changed weights invalidate the cached sums."""
        if not np.array_equal(codebook.weights, self.codebook.weights):
            self._unit_sums = None
        # The bounds are invalid if the callback has changed the scaler, or the samples in place.
        self._history = None
        self._layer = layer
        self.codebook = codebook

    def run_epoch(self, epoch: int) -> Assignment:
        """Replace `codebook` by the next epoch's, and return the assignment to the new weights."""
        if self._unit_sums is None:
            self._assign_units(compute_sums=True)
        assert self._unit_sums is not None
        previous_weights = self.codebook.weights
        sigma = self._sigma_schedule.get_value(epoch)
        weights = self._layer.apply_batch_rule(previous_weights, self._unit_sums, sigma)
        indices, values = self._constant_features
        if len(indices):
            # Set the updated weights of constant features exactly: the rounding error in the mean
            # of a large constant would dominate the distances.
            previous_values = previous_weights[:, indices]
            is_unchanged = weights[:, indices] == previous_values
            weights[:, indices] = np.where(is_unchanged, previous_values, values)
        self.codebook = self.codebook._replace(weights=weights)
        is_last_epoch = epoch + 1 >= self._sigma_schedule.n_steps
        return self._assign_units(compute_sums=not is_last_epoch)

    def _assign_units(self, *, compute_sums: bool) -> Assignment:
        assignment = self._dataset.assign_units(
            self.codebook, self._sample_weight, compute_sums=compute_sums, history=self._history
        )
        self._unit_sums = assignment.unit_sums
        return assignment


def separate_shared_units(
    layer: KohonenLayer,
    codebook: Codebook,
    dataset: BlockDataset,
    assignment: Assignment,
    *,
    sample_weight: FloatArray,
    sigma: float,
) -> tuple[FloatArray, Assignment]:
    """Return the weights and the assignment after giving separate groups their own units.

    Batch steps restore the topological order. They can merge groups, so the last round has none.
    """
    for remaining_rounds in range(_SEPARATION_ROUNDS, -1, -1):
        weights = separate_groups(codebook, dataset, assignment.winners, sample_weight)
        if weights is None:
            break
        codebook = codebook._replace(weights=weights)
        if remaining_rounds == 0:
            return weights, dataset.assign_units(codebook)
        schedule = Schedule(_SEPARATION_SIGMA_FACTOR * sigma, sigma, _BATCH_STEPS_PER_SEPARATION)
        trainer = BatchTrainer(layer, codebook, dataset, sample_weight, schedule)
        for step in range(_BATCH_STEPS_PER_SEPARATION):
            assignment = trainer.run_epoch(step)
        codebook = trainer.codebook
    return codebook.weights, assignment


def run_online_epoch(
    layer: KohonenLayer,
    codebook: Codebook,
    dataset: BlockDataset,
    *,
    relative_sample_weight: FloatArray,
    permutation: IntArray | None,
    sigma_schedule: Schedule,
    rate_schedule: Schedule | OpenEndedSchedule,
    first_step: int,
) -> FloatArray:
    """Apply the online rule once per sample, in the order `permutation`, and return the weights.

    A relative sample weight of k has the effect of k consecutive updates with that sample.
    """
    is_weighted = not (relative_sample_weight == 1).all()
    scaler = codebook.scaler
    weights = scaler.transform(codebook.weights)
    for steps in dataset.iter_block_slices():
        rows = steps if permutation is None else permutation[steps]
        block = scaler.transform(dataset[rows])
        block_first_step = first_step + steps.start
        learning_rates = rate_schedule.get_values(block_first_step, len(block))
        if is_weighted:
            learning_rates = 1 - (1 - learning_rates) ** relative_sample_weight[rows]
        weights = layer.apply_online_rule(
            weights,
            block,
            sample_order=np.arange(len(block)),
            sigmas=sigma_schedule.get_values(block_first_step, len(block)),
            learning_rates=learning_rates,
        )
    return scaler.inverse_transform(weights)
