"""Training data from class labels, and class weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from memistor._feedforward.training_data import TrainingData
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray, MatrixLike
from memistor._validation import as_contiguous, validate_target_matrix
from memistor._validation.constraints import describe_items, describe_value

type ClassWeight = Mapping[Any, float] | Literal["balanced"]


def build_single_label_data(
    X: DenseOrCSR, class_indices: IntArray, sample_weight: FloatArray | None, n_classes: int
) -> TrainingData:
    if n_classes == 2:
        return TrainingData(
            X=X,
            targets=class_indices.astype(X.dtype)[:, np.newaxis],
            sample_weight=sample_weight,
            n_outputs=1,
            output_activation="logistic",
            loss="binary_cross_entropy",
            # As in scikit-learn, only a binary problem has a stratified validation split.
            strata=class_indices,
        )
    return TrainingData(
        X=X,
        targets=class_indices,
        sample_weight=sample_weight,
        n_outputs=n_classes,
        output_activation="softmax",
        loss="cross_entropy",
    )


def build_multilabel_data(
    X: DenseOrCSR, y: MatrixLike, sample_weight: FloatArray | None, classes: ArrayLike | None
) -> TrainingData:
    indicators, _ = validate_target_matrix(y, X.shape[0])
    n_labels = indicators.shape[1]
    # `classes` may be any iterable of column indices, including a set.
    class_list: Any = classes
    if classes is not None and sorted(class_list) != list(range(n_labels)):
        raise ValueError(
            f"For a multilabel y, classes must be its column indices 0 to {n_labels - 1}; "
            f"got {describe_value(classes)}."
        )
    negative_value = -1 if indicators.min() < 0 else 0
    if not np.isin(indicators, (negative_value, 1)).all():
        raise ValueError(
            "A y with several columns is multilabel, and must hold only 0/1 or only −1/+1; "
            f"got the values {describe_value(np.unique(indicators).tolist())}."
        )
    return TrainingData(
        X=X,
        targets=as_contiguous(indicators > 0, X.dtype),
        sample_weight=sample_weight,
        n_outputs=n_labels,
        output_activation="logistic",
        loss="binary_cross_entropy",
    )


def convert_to_one_hot_data(data: TrainingData) -> TrainingData:
    """Convert multilabel data with exactly one label per sample to class indices for a softmax."""
    label_counts = data.targets.sum(axis=1)
    if (label_counts != 1).any():
        row = int((label_counts != 1).argmax())
        raise ValueError(
            "The model has one-hot targets, so each row of y must have exactly one 1; "
            f"row {row} has {label_counts[row]:.0f}."
        )
    class_indices = data.targets.argmax(axis=1).astype(np.int64)
    return replace(
        data,
        targets=class_indices,
        output_activation="softmax",
        loss="cross_entropy",
        is_one_hot=True,
    )


def check_warm_start_classes(labels: Array, fitted_classes: Array) -> None:
    classes = np.unique(labels)
    if not np.array_equal(classes, fitted_classes):
        raise ValueError(
            "warm_start requires the same classes as the previous fit, "
            f"{describe_items(fitted_classes)}; y has {describe_items(classes)}. "
            "Use partial_fit to train on a subset of the classes."
        )


def apply_class_weight(
    class_weight: ClassWeight,
    classes: Array,
    class_indices: IntArray,
    sample_weight: FloatArray | None,
) -> FloatArray:
    """Return each sample's class weight, multiplied by its `sample_weight`."""
    if isinstance(class_weight, str):
        weights_by_class = _compute_balanced_weights(class_indices, sample_weight)
    else:
        weights_by_class = _look_up_class_weights(class_weight, classes.tolist())
    weights = weights_by_class[class_indices]
    return weights if sample_weight is None else weights * sample_weight


def _compute_balanced_weights(
    class_indices: IntArray, sample_weight: FloatArray | None
) -> FloatArray:
    """Return the weights that give every class with a nonzero total weight the same total."""
    class_totals = np.bincount(class_indices, sample_weight)
    inverse_frequencies = np.zeros(len(class_totals))
    np.divide(class_totals.sum(), class_totals, out=inverse_frequencies, where=class_totals > 0)
    return inverse_frequencies / np.count_nonzero(class_totals)


def _look_up_class_weights(class_weight: Mapping[Any, float], classes: list[Any]) -> FloatArray:
    # An unknown label alone is valid, because a cross-validation fold may lack a class. Together
    # with a class that has no weight, it is probably a misspelling.
    unknown_labels = [label for label in class_weight if label not in classes]
    if unknown_labels and not all(label in class_weight for label in classes):
        raise ValueError(
            f"class_weight has the labels {describe_items(unknown_labels)}, which are not among "
            f"the classes {describe_items(classes)}."
        )
    return np.array([class_weight.get(label, 1.0) for label in classes], float)
