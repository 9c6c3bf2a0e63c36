"""The Madaline."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

import memistor as mm
from helpers import generators
from linear.linear_helpers import CORNERS, get_weights, ignore_convergence
from memistor.reference import linear as reference

XOR_TARGETS = [-1, 1, 1, -1]


def test_textbook_xor_example():
    """The set-up is Fausett's (1994), and the final weights are Sivanandam and Deepa's."""
    init = ([[0.05, 0.2], [0.1, 0.2]], [0.3, 0.15])
    network = mm.Madaline(init=init, shuffle=False).fit(CORNERS, XOR_TARGETS)
    assert_allclose(get_weights(network), [[1.32, -1.34, -1.07], [-1.29, 1.29, -1.08]], atol=0.005)
    assert network.converged_
    assert network.n_iter_ == 3
    assert network.predict(CORNERS).tolist() == XOR_TARGETS


@ignore_convergence
@given(generators, st.integers(1, 40), st.integers(2, 4), st.integers(1, 5), st.floats(0.001, 1))
def test_training_matches_reference(simd, rng, n_features, n_classes, n_hidden, rate):
    X = rng.normal(size=(30, n_features))
    y = np.arange(30) % n_classes
    classes = [1] if n_classes == 2 else range(n_classes)
    weights = rng.normal(size=(len(classes), n_hidden, n_features + 1))
    expected = [
        reference.train_madaline(
            initial, X, np.where(y == label, 1, -1), [np.arange(30)] * 3, rate
        )[0]
        for initial, label in zip(weights, classes, strict=True)
    ]
    init = (np.vstack(weights)[:, :-1], np.vstack(weights)[:, -1])
    network = mm.Madaline(n_hidden, learning_rate=rate, init=init, max_iter=3, shuffle=False).fit(
        X, y
    )
    assert_allclose(get_weights(network), np.vstack(expected), atol=1e-9)
    expected_scores = (reference.with_bias(X) @ np.transpose(expected, (0, 2, 1))).max(axis=2)
    assert_allclose(network.decision_function(X), expected_scores.T.squeeze(), atol=1e-8)


def test_unit_at_exactly_zero_is_corrected():
    network = mm.Madaline(init=(np.zeros((2, 2)), np.zeros(2))).partial_fit([[1, 1]], [-1], [-1, 1])
    assert_allclose(get_weights(network), -0.5)


@ignore_convergence
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("load_data", [load_digits, load_wine])
def test_defaults_classify_real_data_in_any_units(load_data, scale):
    X, y = load_data(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(scale * X, y, random_state=0)
    assert mm.Madaline(random_state=0).fit(X_train, y_train).score(X_test, y_test) > 0.9
