"""Class labels of any sortable type, and their encoding as class indices."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from memistor._typing import Array, IntArray
from memistor._validation.constraints import describe_items
from memistor._validation.containers import find_masked_cells, to_eager_dataframe
from memistor._validation.targets import check_sample_count, check_targets_present

# Sorting integer labels takes longer than an epoch of a small model, so many labels in a narrow
# range are encoded with a lookup table.
_MIN_SAMPLES_FOR_LOOKUP_TABLE = 1000
_MAX_LOOKUP_TABLE_SIZE = 1000
_MAX_EXACT_FLOAT_INTEGER = 2**53


def validate_labels(y: ArrayLike | None, n_samples: int, model_name: str) -> Array:
    """Return `y` as a vector of `n_samples` labels."""
    check_targets_present(y, model_name)
    labels = _to_label_vector(y, "y")
    check_sample_count(labels, n_samples, "y")
    return labels


def is_label_present(label: object) -> bool:
    """Return whether `label` is none of None, NaN and `pandas.NA`."""
    # NaN compares as unequal to itself, and `pandas.NA` compares as `pandas.NA`.
    equals_itself: object = label == label
    return label is not None and (equals_itself is True or equals_itself is np.True_)


def check_first_call_classes(fitted_classes: Array | None, classes: ArrayLike | None) -> None:
    if classes is None and fitted_classes is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")


def encode_labels(
    y: Array, fitted_classes: Array | None, classes: ArrayLike | None = None
) -> tuple[Array, IntArray]:
    """Return the sorted classes, and the int64 index of each label of `y` among them.

    The classes are `fitted_classes` if the model has any, otherwise the user's `classes`, and
    otherwise the unique labels of `y`.
    """
    if y.dtype.kind == "O":
        unique_labels = _sort_unique_objects(y, "y")
        unique_array = np.fromiter(unique_labels, object)
        all_classes, indices = _find_class_indices(unique_array, fitted_classes, classes)
        index_by_label = dict(zip(unique_labels, indices.tolist(), strict=True))
        return all_classes, np.fromiter(map(index_by_label.get, y), np.int64, len(y))
    if y.dtype.kind in "iub" and len(y) > _MIN_SAMPLES_FOR_LOOKUP_TABLE:
        min_label = y.min()
        if int(y.max()) - int(min_label) < _MAX_LOOKUP_TABLE_SIZE:
            offsets = np.subtract(y, min_label, dtype=np.int64, casting="unsafe")
            unique_offsets = np.flatnonzero(np.bincount(offsets))
            unique_array = np.add(unique_offsets, min_label, dtype=np.int64, casting="unsafe")
            unique_array = unique_array.astype(y.dtype)
            all_classes, indices = _find_class_indices(unique_array, fitted_classes, classes)
            lookup_table = np.zeros(unique_offsets[-1] + 1, np.int64)
            lookup_table[unique_offsets] = indices
            return all_classes, lookup_table.take(offsets)
    return _find_class_indices(y, fitted_classes, classes)


def _find_class_indices(
    labels: Array, fitted_classes: Array | None, classes: ArrayLike | None
) -> tuple[Array, IntArray]:
    all_classes = fitted_classes
    if classes is not None:
        declared_classes = np.unique(_to_label_vector(classes, "classes"))
        if all_classes is None:
            all_classes = declared_classes
        elif not np.array_equal(declared_classes, all_classes):
            raise ValueError(
                f"classes={describe_items(declared_classes)} is not the same as on the first "
                f"call: {describe_items(all_classes)}."
            )
    if all_classes is None:
        all_classes = np.unique(labels)
    indices: IntArray
    if all_classes.dtype.kind == labels.dtype.kind != "O":
        indices = all_classes.searchsorted(labels)
        is_unknown = all_classes.take(indices, mode="clip") != labels
    else:
        # NumPy would search uint64 for int64 in float64, and cannot order strings and numbers.
        indices = _look_up_labels(labels, all_classes)
        is_unknown = indices < 0
    if is_unknown.any():
        raise ValueError(
            f"y has labels {describe_items(np.unique(labels[is_unknown]))} that are not among the "
            f"classes {describe_items(all_classes)}."
        )
    return all_classes, indices.astype(np.int64, copy=False)


def _look_up_labels(labels: Array, classes: Array) -> IntArray:
    """Return the index of each label in `classes` by Python's exact equality, or −1."""
    index_by_label = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([index_by_label.get(label, -1) for label in labels.tolist()], np.int64)


def _to_label_vector(values: Any, name: str) -> Array:
    """Return a vector without missing labels. Numbers of dtype object get a numeric dtype."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iubU":
        return values
    values = list(values) if isinstance(values, set | frozenset) else values
    values = to_eager_dataframe(values, name)
    labels = np.asarray(values)
    if find_masked_cells(values, labels.ndim) is not None:
        raise ValueError(f"{name} has masked labels; drop their rows.")
    if labels.dtype.kind == "f" and isinstance(values, list | tuple):
        labels = _restore_large_integers(labels, values)
    if labels.dtype.kind == "T":
        labels = np.asarray(values, object)
        _sort_unique_objects(labels.ravel(), name)
    elif labels.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy converts a NaN or a number among strings to a string, so check the originals.
        originals = np.asarray(values, object)
        unique_labels = _sort_unique_objects(originals.ravel(), name)
        # A fixed-width dtype drops trailing NUL characters, which a binary digest can have.
        if np.array(unique_labels).tolist() != unique_labels:
            labels = originals
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "O":
        unique_labels = _sort_unique_objects(labels, name)
        if unique_labels and isinstance(unique_labels[0], int | float | np.number):
            items = labels.tolist()
            labels = _restore_large_integers(np.array(items), items)
    if labels.dtype.kind not in "iubUSO":
        assert_all_finite(labels, input_name=name)
        check_classification_targets(labels)
    return labels


def _restore_large_integers(labels: Array, items: Any) -> Array:
    """Return `labels`, or exact integers if `np.array(items)` has rounded some to float64."""
    if labels.dtype != np.float64 or not (np.abs(labels) >= _MAX_EXACT_FLOAT_INTEGER).any():
        return labels
    originals = np.asarray(items, object).ravel().tolist()
    is_integral = np.isfinite(labels).all() and (labels % 1 == 0).all()
    if not is_integral or not any(isinstance(item, Integral) for item in originals):
        return labels
    integers = [int(item) for item in originals]
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
            return np.array(integers, dtype).reshape(labels.shape)
    return np.array(integers, object).reshape(labels.shape)


def _sort_unique_objects(labels: Array, name: str) -> list[Any]:
    """Return the sorted unique labels. `np.unique` would sort all objects, which takes seconds."""
    try:
        unique_labels = sorted(set(labels.tolist()))
        # Only NaN differs from itself.
        if all(label is not None and label == label for label in unique_labels):
            return unique_labels
    except TypeError:
        pass
    raise ValueError(f"Unknown label type: {name} has missing labels, or labels of mixed types.")
