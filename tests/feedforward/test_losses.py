"""The functions of `mm.losses`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import memistor as mm
from helpers import float_types, generators, load_textbook_example

sample_shapes = st.lists(st.integers(1, 37), min_size=1, max_size=3)


def test_losses_match_textbook():
    example = load_textbook_example("losses")
    for name, expected in example.expected.items():
        assert_allclose(getattr(mm.losses, name)(example.t, example.y), expected, atol=1e-11)


@given(generators, sample_shapes, float_types)
def test_losses_match_reference(simd, rng, sample_shape, dtype):
    y_true, y_pred = rng.random((2, 5, *sample_shape)).astype(dtype)
    for name in mm.losses.__all__:
        expected = getattr(mm.reference.losses, name)(y_true.astype(float), y_pred.astype(float))
        actual = getattr(mm.losses, name)(y_true, y_pred)
        assert_allclose(actual, expected, rtol=100 * np.finfo(dtype).eps)


def test_losses_are_finite_for_extreme_inputs(simd):
    assert_allclose(mm.losses.cross_entropy([1, 0], [0, 1]), -np.log(np.finfo(float).tiny))
    assert mm.losses.binary_cross_entropy([1, 0], [1, 0]) == 0
    assert_allclose(mm.losses.l2(np.float32([-3e38]), np.float32([3e38])), 36e76, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "y_true", "y_pred", "expected_message"),
    [
        (mm.losses.l1, [np.inf], [np.inf], "y_true contains infinity"),
        (mm.losses.cross_entropy, [1, 0], [1, np.nan], "y_pred contains NaN"),
        (mm.losses.binary_cross_entropy, [1.5, 0], [1, 0], "y_true must hold probabilities"),
        (mm.losses.cross_entropy, [1, 0], [2.5, -1], "y_pred must hold probabilities"),
        (mm.losses.l1, pd.array([1, None]), [1, 2], "NaN"),
        (mm.losses.l1, [[1], [2]], [1, 2], "same shape"),
        (mm.losses.l1, [], [], "non-empty"),
        (mm.losses.l2, [1e300], [0], "too large"),
    ],
)
def test_invalid_argument_raises_value_error(loss, y_true, y_pred, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        loss(y_true, y_pred)
