"""The fast paths of input validation agree with NumPy and scikit-learn."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.utils.validation import validate_data

import memistor as mm
from helpers import generators
from memistor._validation import as_contiguous, encode_labels, to_int8_states, validate_features


@given(generators, st.integers(1, 1500), st.integers(1, 70), st.sampled_from("fdb"))
def test_as_contiguous_transposes_fortran_matrix(simd, rng, n_samples, n_features, dtype):
    X = np.asfortranarray(rng.integers(-128, 128, (n_samples, n_features)))
    for matrix in (X, X.astype(dtype)):
        assert as_contiguous(matrix, dtype).tobytes("A") == X.astype(dtype).tobytes("C")


@pytest.mark.parametrize("dtype", ["i1", "i2", ">i8", "i8", "f2", "f4", "f8", "u1", "u8"])
@pytest.mark.parametrize("order", "CF")
def test_to_int8_states_accepts_only_values_in_range(simd, dtype, order):
    values = np.random.default_rng(0).integers(0 if "u" in dtype else -1, 2, (70, 33))
    X = values.astype(dtype, order)
    assert_array_equal(to_int8_states(X), values.astype(np.int8), strict=True)
    assert (to_int8_states(X, minimum=0) is None) == (values.min() < 0)
    for invalid_value in [2, 0.5, np.nan] if "f" in dtype else [2, np.iinfo(dtype).max]:
        X[50, 20] = invalid_value
        assert to_int8_states(X) is None


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}),
        pd.DataFrame({"a": np.float32([1, 2]), "b": np.int8([3, 4])}),
        pd.DataFrame({"a": [True, False], "b": [0.5, 1.5]}),
        pd.DataFrame({"a": [True, False] * 600, "b": np.float32(0.5)}),
        pd.DataFrame([[1, 2], [3, 4]]),
        pl.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}),
        pl.DataFrame({"a": np.float32([1, 2]), "b": [True, False]}),
        pa.table({"a": [1, 2], "b": [0.5, 1.5]}),
    ],
)
def test_dataframe_conversion_matches_sklearn(frame):
    model = mm.HebbNet()
    sklearn_validated_model = mm.HebbNet()
    expected = validate_data(sklearn_validated_model, frame)
    assert_array_equal(validate_features(frame, model, reset=True), expected, strict=True)
    assert model.n_features_in_ == sklearn_validated_model.n_features_in_
    assert_array_equal(
        getattr(model, "feature_names_in_", None),
        getattr(sklearn_validated_model, "feature_names_in_", None),
        strict=True,
    )


@pytest.mark.parametrize(
    "dtypes",
    [
        ["Sparse[float]"] * 2,
        [pd.SparseDtype(int, 1), float],
        ["Float32"],
        [bool, "f4"],
        [bool, "Int8"],
    ],
    ids=str,
)
def test_dataframe_conversion_is_independent_of_row_count(dtypes):
    frame = pd.DataFrame(
        {index: pd.Series([0, 1] * 700).astype(dtype) for index, dtype in enumerate(dtypes)}
    )
    assert_array_equal(validate_features(frame)[:4], validate_features(frame[:4]), strict=True)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("value", ["text", datetime.date(2020, 1, 1)], ids=["string", "date"])
def test_non_numeric_column_error_names_the_column(create_frame, value):
    with pytest.raises(ValueError, match=r"columns \['b'\]"):
        validate_features(create_frame({"a": [1.0, 2.0], "b": [value, value]}))


@pytest.mark.parametrize(
    "labels",
    [
        np.int8([-128, 5, 127]),
        np.uint64([2**64 - 9, 2**64 - 1]),
        [False, True],
        [-(2**63), 2**63 - 1],
    ],
    ids=str,
)
def test_encode_labels_handles_many_extreme_integers(labels):
    y = np.random.default_rng(0).choice(labels, 3000)
    classes, class_indices = encode_labels(y, None)
    assert_array_equal(classes, np.unique(y), strict=True)
    assert_array_equal(classes[class_indices], y)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (pd.Series([2**60 + 1, 2**60], dtype="Int64"), np.array([2**60 + 1, 2**60])),
        (pd.Series([True, False], dtype="boolean"), np.array([True, False])),
        (pd.Series([7, 3], dtype=object), np.array([7, 3])),
        (pd.Series(["b", "a"], dtype="category"), np.array(["b", "a"], object)),
        (np.array(["b", "a"], np.dtypes.StringDType()), np.array(["b", "a"], object)),
        (pd.cut([1, 9], 2), np.asarray(pd.cut([1, 9], 2))),
    ],
)
def test_predictions_keep_label_type(y, expected):
    X = [[1], [-1]]
    assert_array_equal(mm.HebbNet().fit(X, y).predict(X), expected, strict=True)
    for classes in (y, set(y)):
        assert_array_equal(mm.HebbNet().partial_fit(X, y, classes).predict(X), expected)


@pytest.mark.parametrize(
    "y",
    [
        ["a", np.nan],
        ["a", None],
        ["a", 1],
        [1, np.nan],
        np.ma.masked_equal([0, 1], 1),
        pd.array([1, None]),
    ],
    ids=str,
)
def test_missing_or_mixed_labels_raise(y):
    with pytest.raises(ValueError, match=r"missing|NaN|masked"):
        mm.HebbNet().fit([[1], [-1]], y)
    with pytest.raises(ValueError, match=r"missing|NaN|masked"):
        mm.HebbNet().partial_fit([[1]], [1], classes=y)
