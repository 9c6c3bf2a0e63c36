"""The private fitted state of a SOM."""

from dataclasses import field

import numpy as np

from memistor._state import State
from memistor._typing import BoolArray, FloatArray, IntArray


class TrainingState(State):
    """What a SOM needs, beyond its public attributes, to resume training and to be analyzed."""

    seed: int
    """The seed of the sample order and of the sampled initial weights."""
    hit_counts: FloatArray
    """The weight of the samples that each unit has won, in mean sample weights, (n_units,)."""
    scale_pending_mask: BoolArray
    """The features that were constant so far, and have no scale yet, (n_features,)."""
    mean_sample_weight: float = 0.0
    """The mean weight of all samples seen."""
    schedule_step: int = 0
    """The number of samples that `partial_fit` has seen."""
    is_schedule_finished: bool = False
    """Whether `fit` has run, after which `partial_fit` uses the final radius and learning rate."""
    schedule_length: int | None = None
    """The length of the `partial_fit` schedules, if it is fixed without `partial_fit_steps`."""
    next_epoch: int | None = None
    """The epoch at which `warm_start` resumes a `fit` that its callback stopped."""
    all_nan_indices: IntArray = field(default_factory=lambda: np.empty(0, np.intp))
    """The indices into `labels_` of the samples that had only NaN, (n_all_nan_samples,)."""

    def update_mean_sample_weight(self, sample_weight: FloatArray, n_samples: int) -> None:
        """Add the weights of `n_samples` samples to the mean, and rescale `hit_counts` to it."""
        previous_mean = self.mean_sample_weight
        previous_count = self.hit_counts.sum()
        # Dividing by the largest weight keeps the sum from overflowing.
        max_weight = max(previous_mean, float(sample_weight.max()))
        scaled_weight = sample_weight if max_weight == 1 else sample_weight / max_weight
        total = previous_count * (previous_mean / max_weight) + scaled_weight.sum()
        self.mean_sample_weight = float(max_weight * (total / (previous_count + n_samples)))
        self.hit_counts = self.hit_counts * (previous_mean / self.mean_sample_weight)
