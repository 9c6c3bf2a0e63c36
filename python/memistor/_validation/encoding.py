"""Validation and conversion of two-valued data: bipolar (−1/+1), binary (0/1) or bool."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

import memistor._memistor as _native
from memistor._typing import Array, BoolArray, MatrixLike
from memistor._validation.arrays import as_contiguous, as_finite_array, to_dense, to_int8_states
from memistor._validation.constraints import OneOf
from memistor._validation.containers import to_eager_dataframe
from memistor._validation.dataframes import find_unsigned_cells
from memistor._validation.features import add_batch_axis, validate_features

type Coding = Literal["binary", "bipolar"]
type CodingOrAuto = Literal["auto", "binary", "bipolar"]
type StateArray = NDArray[np.int8]
"""Unit states: 0/1 in the binary coding; −1/+1, with 0 for unknown, in the bipolar coding."""
type PackedArray = NDArray[np.uint8]
"""Rows of bits in the layout of `np.packbits(..., axis=1)`."""

CODING = OneOf("bipolar", "binary")
CODING_OR_AUTO = OneOf("auto", "binary", "bipolar")

_PATTERN_VALUE_DESCRIPTIONS = {"auto": "−1/+1, 0/1 or bool", "bipolar": "−1/+1", "binary": "0/1"}
_STATE_VALUE_DESCRIPTIONS = {
    "bipolar": "−1/+1, or 0 for unknown (the bipolar coding)",
    "binary": "0/1 (the binary coding)",
}


def get_inactive_value(coding: Coding) -> int:
    return 0 if coding == "binary" else -1


def convert_coding(states: StateArray, source: Coding, target: Coding) -> StateArray:
    """Return `states` in the coding `target`. An unknown bipolar unit becomes a binary 0."""
    if source == target:
        return states
    return 2 * states - 1 if source == "binary" else np.maximum(states, 0)


def pack_patterns(
    X: Array, coding: CodingOrAuto, name: str, raw_input: MatrixLike | None = None
) -> tuple[PackedArray, Coding]:
    """Validate the values of the matrix `X`, and return its packed rows and its coding.

    With "auto", a matrix of all ones is binary if it is bool or unsigned, else bipolar. `raw_input`
    is the input that `X` was converted from, in which False may stand beside −1/+1.
    """
    # The counts from `pack_rows` validate int8 input, which saves a pass over possibly gigabytes.
    values = as_contiguous(X, np.int8) if X.dtype == np.int8 else to_int8_states(X)
    if values is not None:
        result = _native.pack_rows(values)
        packed = result["packed"]
        minus_one_count = result["minus_one_count"]
        one_count = result["plus_one_count"]
        if X.dtype.kind == "b":
            return packed, "binary" if coding == "auto" else coding
        if coding == "auto" and X.dtype.kind == "u" and one_count == X.size:
            return packed, "binary"
        if coding != "binary" and minus_one_count + one_count == X.size:
            return packed, "bipolar"
        nonzero_count = np.count_nonzero(values)
        if coding != "bipolar" and one_count == nonzero_count:
            return packed, "binary"
        has_only_unit_values = minus_one_count + one_count == nonzero_count
        may_hold_false = coding != "binary" and has_only_unit_values and raw_input is not None
        if may_hold_false and _find_unsigned_cells(raw_input, X.shape)[values == 0].all():
            return packed, "bipolar"
        if coding == "auto" and has_only_unit_values:
            raise ValueError(
                f"{name} must contain only {_PATTERN_VALUE_DESCRIPTIONS[coding]}; "
                "got a mixture of −1 and 0."
            )
        if coding == "bipolar" and one_count == nonzero_count:
            raise ValueError(
                f"{name} must contain only −1/+1 (the bipolar coding); got 0/1. Pass bool or "
                "uint8 values, or coding='binary' from the first call: 'auto' reads signed "
                "patterns of all ones as bipolar."
            )
    valid_values = (-1, 0, 1) if coding == "auto" else (get_inactive_value(coding), 1)
    raise _make_invalid_value_error(X, name, valid_values, _PATTERN_VALUE_DESCRIPTIONS[coding])


def unpack_patterns(packed: PackedArray, n_bits: int, coding: Coding) -> StateArray:
    """Return the first `n_bits` bits of each packed row in the given coding."""
    patterns = np.unpackbits(packed, axis=1, count=n_bits).view(np.int8)
    if coding == "bipolar":
        # In place, because a second copy of the patterns may not fit in memory.
        patterns *= 2
        patterns -= 1
    return patterns


def validate_states(
    values: MatrixLike,
    coding: Coding,
    name: str,
    model: BaseEstimator | None = None,
    *,
    declared_coding: CodingOrAuto = "bipolar",
    other_values: MatrixLike | None = None,
) -> tuple[StateArray, bool]:
    """Return `values` as a matrix in the given coding, and whether it was a single 1-D state.

    With `model`, the columns are checked too. False and an unsigned 0 always mean inactive. In the
    bipolar coding, any other 0 means unknown if `values` or `other_values`, the call's other
    states, hold a −1. Otherwise `declared_coding`, the model's `coding` parameter, decides.
    """
    batch, is_single = add_batch_axis(values, name)
    X = validate_features(batch, model, name=name)
    inactive_value = get_inactive_value(coding)
    states = to_int8_states(X, inactive_value)
    if states is None:
        description = _STATE_VALUE_DESCRIPTIONS[coding]
        raise _make_invalid_value_error(X, name, (inactive_value, 0, 1), description)
    if X.dtype.kind in "bu":
        return convert_coding(states, "binary", coding), is_single
    if coding == "binary" or np.count_nonzero(states) == states.size:
        return states, is_single
    has_minus_one = states.min() < 0
    if has_minus_one and type(values) is np.ndarray and values.dtype != object:
        return states, is_single
    is_inactive = (states == 0) & _find_unsigned_cells(values, X.shape)
    states = np.where(is_inactive, np.int8(-1), states)
    if has_minus_one or declared_coding == "bipolar" or states.all():
        return states, is_single
    if declared_coding == "binary":
        return np.where(states == 0, np.int8(-1), states), is_single
    if other_values is not None and (to_dense(other_values, name) == -1).any():
        return states, is_single
    raise ValueError(
        f"{name} contains 0 and no −1, which is ambiguous for a −1/+1 memory. If 0 means unknown, "
        "set coding='bipolar' on the model. If it means inactive, pass bool or uint8 values."
    )


def _find_unsigned_cells(raw_input: MatrixLike, shape: tuple[int, ...]) -> BoolArray:
    """Return which cells of the matrix of `shape` were bools or unsigned in `raw_input`."""
    mask = find_unsigned_cells(to_eager_dataframe(raw_input, "input"))
    return mask.reshape(shape) if mask.size == math.prod(shape) else np.broadcast_to(mask, shape)


def _make_invalid_value_error(
    X: Array, name: str, valid_values: tuple[int, ...], description: str
) -> ValueError:
    if X.dtype.kind == "f":
        as_finite_array(X, name)  # Raises the usual error for NaN and infinity.
    row, column = np.unravel_index(np.isin(X, valid_values).argmin(), X.shape)
    return ValueError(
        f"{name} must contain only {description}; "
        f"got {X[row, column]} at row {row}, column {column}."
    )


def set_read_only[T: Array](array: T) -> T:
    """Make `array` read-only and return it, for copies whose modification would have no effect."""
    array.setflags(write=False)
    return array
