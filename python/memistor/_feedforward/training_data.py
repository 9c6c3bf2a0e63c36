"""Validated training data, and its split into a training set and a validation set."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from sklearn.model_selection import train_test_split

from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray
from memistor._validation import as_finite_matrix


def as_sample_matrix(X: DenseOrCSR, dtype: DTypeLike | None) -> DenseOrCSR:
    """Return a finite float matrix with one flattened sample per row. Sparse input stays sparse."""
    samples = as_finite_matrix(X, dtype)
    return samples if samples.ndim == 2 else samples.reshape(len(samples), -1)


@dataclass(kw_only=True)
class TrainingData:
    """Samples and targets, with the output layer and the loss that the targets require."""

    X: DenseOrCSR
    targets: Array
    """Class indices of shape (n_samples,) for a softmax classifier, else (n_samples, n_outputs)."""
    sample_weight: FloatArray | None
    n_outputs: int
    output_activation: str
    loss: str
    strata: IntArray | None = None
    """Class indices by which to stratify the validation split."""
    is_one_hot: bool = False
    """Whether the user gave the class indices as one-hot rows."""

    def __len__(self) -> int:
        return len(self.targets)

    def to_reported_loss(self, loss: float) -> float:
        """Convert a loss summed over the outputs to scikit-learn's convention for `loss_`."""
        is_averaged_over_outputs = self.loss in ("squared_error", "absolute_error")
        return loss / self.n_outputs if is_averaged_over_outputs else loss

    def compute_mean_sample_weight(self) -> float:
        """Return the mean of `sample_weight`, or 1 if there are no weights or all are zero."""
        if self.sample_weight is None:
            return 1.0
        return float(self.sample_weight.mean()) or 1.0


@contextmanager
def name_validation_errors() -> Iterator[None]:
    """Attribute a `ValueError` about `X`, `y` or `sample_weight` to the validation arguments."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Invalid X_val, y_val or sample_weight_val: {error}") from None


def split_validation_set(
    data: TrainingData, validation_fraction: float, rng: np.random.RandomState
) -> tuple[TrainingData, TrainingData]:
    """Return the training set and the validation set."""
    n_samples = len(data)
    validation_count = math.ceil(validation_fraction * n_samples)
    if not 2 <= validation_count < n_samples:
        raise ValueError(
            "early_stopping requires at least 2 validation samples and 1 training sample; "
            f"validation_fraction={validation_fraction} selects {validation_count} of "
            f"{n_samples} samples."
        )
    smaller_set_size = min(validation_count, n_samples - validation_count)
    training_indices, validation_indices = train_test_split(
        np.arange(n_samples),
        test_size=validation_count,
        random_state=rng,
        stratify=data.strata if _can_stratify(data.strata, smaller_set_size) else None,
    )
    training_data = _select_samples(data, training_indices, "training")
    validation_data = _select_samples(data, validation_indices, "validation")
    return training_data, validation_data


def _can_stratify(strata: IntArray | None, smaller_set_size: int) -> bool:
    """Return whether both sets can hold a sample of every class."""
    if strata is None:
        return False
    class_sizes = np.unique_counts(strata).counts
    return int(class_sizes.min()) > 1 and len(class_sizes) <= smaller_set_size


def _select_samples(data: TrainingData, indices: IntArray, set_name: str) -> TrainingData:
    sample_weight = None if data.sample_weight is None else data.sample_weight[indices]
    if sample_weight is not None and not sample_weight.any():
        raise ValueError(
            f"sample_weight is zero for all {len(indices)} samples of the {set_name} set that "
            "early_stopping selected; at least one weight must be positive."
        )
    return replace(
        data,
        X=data.X[indices],
        targets=data.targets[indices],
        sample_weight=sample_weight,
        strata=None,
    )
