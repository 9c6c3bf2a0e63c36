"""The perceptron."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import memistor as mm
from helpers import load_textbook_example
from linear.linear_helpers import CORNERS, datasets, get_weights, ignore_convergence, make_dataset
from memistor._random import get_epoch_permutation
from memistor.reference import linear as reference


@pytest.mark.parametrize("name", ["binary_inputs", "bipolar"])
def test_weights_match_textbook_example(name):
    example = load_textbook_example(f"perceptron_and_{name}")
    history = []
    model = mm.Perceptron(
        threshold=example.theta,
        shuffle=False,
        callback=lambda model: history.append(get_weights(model)[0]),
    ).fit(example.x, example.t)
    assert_array_equal(history, example.expected["w1_w2_b_after_each_epoch"])
    assert model.loss_curve_ == example.expected["updates_per_epoch"]
    assert model.n_iter_ == example.expected["epochs_including_clean_pass"]
    assert model.converged_


@ignore_convergence
@given(datasets, st.booleans(), st.sampled_from([0, 2.5]))
def test_weights_and_outputs_match_reference(simd, dataset, shuffle, threshold):
    X, y, T = dataset
    model = mm.Perceptron(
        learning_rate=0.5, threshold=threshold, max_iter=6, shuffle=shuffle, random_state=3
    ).fit(X, y)
    orders = [get_epoch_permutation(len(X), shuffle, 3, epoch) for epoch in range(6)]
    expected_weights, error_counts = reference.perceptron(X, T, orders, 0.5, threshold)
    assert_array_equal(get_weights(model), expected_weights)
    assert model.loss_curve_ == error_counts
    assert model.converged_ == (error_counts[-1] == 0)
    net_input = reference.with_bias(X) @ expected_weights.T
    expected_outputs = np.sign(net_input) * (abs(net_input) > threshold)
    assert_array_equal(model.activate(X), expected_outputs.squeeze())


@ignore_convergence
def test_average_is_mean_of_weights_after_each_sample():
    X, y, _ = make_dataset(np.random.default_rng(0), 5, 3, float)
    model = mm.Perceptron()
    history = [
        get_weights(model.partial_fit(X[[index]], y[[index]], classes=y))
        for index in [*range(len(X))] * 3
    ]
    averaged = mm.Perceptron(average=True, shuffle=False, max_iter=3).fit(X, y)
    assert_allclose(get_weights(averaged), np.mean(history, axis=0), atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_defaults_separate_one_unscaled_feature(seed):
    X = np.arange(1, 11)[:, np.newaxis]
    y = X[:, 0] > 8
    assert mm.Perceptron(random_state=seed).fit(X, y).score(X, y) == 1


def test_xor_does_not_converge_although_updates_cancel():
    with pytest.warns(ConvergenceWarning, match="separable") as caught_warnings:
        model = mm.Perceptron(shuffle=False).fit(CORNERS, [0, 1, 1, 0])
    assert not model.converged_
    assert model.n_iter_ == 1000
    assert caught_warnings[0].filename == __file__


@pytest.mark.parametrize("order", "CF")
def test_converged_model_has_no_training_errors_despite_rounding(simd, order):
    rng = np.random.default_rng(0)
    y = np.arange(12) % 2
    for n_features in range(20, 140, 3):
        X = np.asarray(rng.integers(-1, 2, (12, n_features)) / 10, order=order)
        assert mm.Perceptron(learning_rate=0.1, random_state=0).fit(X, y).score(X, y) == 1


def test_changing_average_between_partial_fits_raises():
    model = mm.Perceptron().fit(CORNERS, [1, 0, 0, 0]).set_params(average=True)
    with pytest.raises(ValueError, match="average cannot change"):
        model.partial_fit(CORNERS, [1, 0, 0, 0])
