"""The functions of `mm.activations`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import memistor as mm
from helpers import float_types, generators, load_textbook_example
from memistor.reference import activations as reference

shapes = st.lists(st.integers(1, 37), min_size=1, max_size=3)


def test_activations_match_textbook():
    example = load_textbook_example("activations")
    for name, expected in example.expected.items():
        assert_allclose(getattr(mm.activations, name)(example.x), expected, atol=1e-11)


def test_softmax_matches_textbook():
    example = load_textbook_example("softmax_large_logits")
    assert_allclose(mm.activations.softmax(example.z), example.expected["p"], rtol=1e-10)


@given(generators, shapes, float_types)
def test_activations_match_reference(simd, rng, shape, dtype):
    x = rng.normal(0, 4, shape).astype(dtype).T
    eps = np.finfo(dtype).eps
    for name in reference.ACTIVATIONS:
        function = getattr(mm.activations, name)
        expected = reference.activate(name, x)
        expected_derivative = reference.compute_derivative(name, expected)
        assert_allclose(function(x), expected, rtol=10 * eps, strict=True)
        assert_allclose(function.derivative(x), expected_derivative, atol=10 * eps)
    assert_allclose(mm.activations.softmax(x), reference.softmax(x), rtol=50 * eps, strict=True)
    assert_allclose(mm.activations.softmax(x, axis=0), reference.softmax(x.T).T, rtol=50 * eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_are_finite_for_extreme_inputs(simd, dtype):
    limits = np.finfo(dtype)
    x = np.outer([-1, 1], [0, limits.smallest_subnormal, 1000, limits.max]).astype(dtype)
    for name in reference.ACTIVATIONS:
        function = getattr(mm.activations, name)
        assert np.isfinite([function(x), function.derivative(x)]).all()
    assert mm.activations.softmax(x.ravel()).tolist() == [0] * 7 + [1]


def test_saturated_derivative_keeps_relative_precision():
    assert_allclose(mm.activations.sigmoid.derivative(50), np.exp(-50))
    assert_allclose(mm.activations.tanh.derivative(-30), 4 * np.exp(-60))


def test_scalars_and_empty_arrays_keep_their_shape():
    assert isinstance(mm.activations.relu(3), float)
    assert mm.activations.softmax(3) == 1
    for function in (mm.activations.tanh, mm.activations.softmax):
        assert function(np.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda: mm.activations.relu([np.nan]), "NaN"),
        (lambda: mm.activations.sigmoid(np.float32([[0] * 40, [np.inf] * 40]).T), "infinity"),
        (lambda: mm.activations.softmax([0, -np.inf]), "infinity"),
        (lambda: mm.activations.relu(pd.to_datetime([0, 1])), "datetime64"),
        (lambda: mm.activations.softmax(1.0, axis=5), "axis"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call()
