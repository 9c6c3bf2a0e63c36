"""The Adaline classifier and regressor."""

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, RidgeClassifier

import memistor as mm
from helpers import load_textbook_example
from linear.linear_helpers import CORNERS, datasets, get_weights
from memistor._random import get_epoch_permutation
from memistor.reference import linear as reference

UNSCALED_X = np.arange(100, 1001, 100)[:, np.newaxis]
UNSCALED_Y = UNSCALED_X[:, 0] > 550


@pytest.mark.parametrize("model_class", [mm.Adaline, mm.AdalineRegressor])
@pytest.mark.parametrize(
    "name", ["and_binary_inputs", "and_bipolar", "and_not_bipolar", "or_bipolar", "xor_fails"]
)
def test_weights_match_textbook_example(name, model_class):
    example = load_textbook_example(f"adaline_{name}")
    expected = example.expected
    model = model_class(learning_rate=0.1, max_iter=500, tol=None, shuffle=False, init="zeros")
    model.fit(example.x, example.t)
    assert_allclose(get_weights(model)[0], expected["online_w1_w2_b"], atol=1e-9)

    model = model_class(random_state=0).fit(example.x, example.t)
    least_squares = [*expected["least_squares_weights"], expected["least_squares_bias"]]
    assert_allclose(get_weights(model)[0], least_squares, atol=0.02)


@given(datasets, st.booleans())
def test_constant_rate_matches_reference(simd, dataset, shuffle):
    X, y, T = dataset
    params = {"learning_rate": 1e-3, "max_iter": 3, "tol": None, "init": "zeros", "random_state": 3}
    orders = [get_epoch_permutation(len(X), shuffle, 3, epoch) for epoch in range(3)]
    expected_weights, expected_losses = reference.adaline(X, T, orders, 1e-3)
    for model_class, targets in ((mm.Adaline, y), (mm.AdalineRegressor, T)):
        model = model_class(shuffle=shuffle, **params).fit(X, targets)
        assert_allclose(get_weights(model), expected_weights, atol=30 * np.finfo(X.dtype).eps)
        assert_allclose(model.loss_curve_, expected_losses, rtol=1e-4)


def test_divergence_error_names_epoch_and_parameter():
    with pytest.raises(mm.DivergenceError, match=r"epoch 1\. Lower learning_rate"):
        mm.Adaline(learning_rate=0.1).fit(UNSCALED_X, UNSCALED_Y)


def test_divergence_is_detected_across_single_sample_calls():
    model = mm.Adaline(learning_rate=0.1, random_state=0)
    with pytest.raises(mm.DivergenceError):  # noqa: PT012
        for sample, label in zip(UNSCALED_X, UNSCALED_Y, strict=True):
            model.partial_fit([sample], [label], classes=[False, True])


@pytest.mark.parametrize("seed", range(5))
def test_defaults_separate_one_unscaled_feature(seed):
    model = mm.Adaline(random_state=seed).fit(UNSCALED_X, UNSCALED_Y)
    assert model.score(UNSCALED_X, UNSCALED_Y) == 1


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_defaults_reach_least_squares_accuracy(name):
    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    least_squares_score = RidgeClassifier(alpha=1e-9).fit(X, y).score(X, y)
    assert mm.Adaline(random_state=0).fit(X, y).score(X, y) > least_squares_score - 0.015


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_automatic_rate_is_invariant_to_data_scale(scale):
    X, y = sklearn.datasets.load_diabetes(return_X_y=True, scaled=False)
    X = np.c_[X * scale + 1000 * scale, np.full(len(X), 7.0)]
    y = y / scale
    model = mm.AdalineRegressor(random_state=0).fit(X, y)
    assert model.score(X, y) > LinearRegression().fit(X / scale, y).score(X / scale, y) - 0.005
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    assert model.coef_[-1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_automatic_rate_reaches_least_squares_on_correlated_features(dtype):
    rng = np.random.default_rng(0)
    base_feature = rng.uniform(100, 200, 1000)
    X = np.c_[base_feature, base_feature + rng.normal(size=1000), 2 * base_feature].astype(dtype)
    y = X[:, 1] > X[:, 0]
    assert mm.Adaline(random_state=0).fit(X, y).score(X, y) > 0.98

    powers = (np.linspace(0, 10, 200)[:, np.newaxis] ** [1, 2, 3]).astype(dtype)
    y = powers @ [50, -15, 1]
    model = mm.AdalineRegressor(random_state=0).fit(powers, y)
    assert_allclose(model.coef_, [50, -15, 1], rtol=1e-2)
    assert model.partial_fit(powers, y).score(powers, y) > 0.999


def test_automatic_rate_adapts_to_scale_unlike_first_call():
    X = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 100, 1e4]
    true_coef = [1, 0.01, 1e-4]
    model = mm.AdalineRegressor(random_state=0)
    for batch in [X[:1], *np.array_split(X, 50)]:
        model.partial_fit(batch, batch @ true_coef)
    assert model.score(X, X @ true_coef) > 0.9


@pytest.mark.parametrize("batch_size", [1, 2, 100])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_automatic_rate_learns_from_any_batch_size_and_order(batch_size, is_sorted):
    rng = np.random.default_rng(batch_size)
    X = np.c_[rng.integers(2000, 2020, 600), rng.normal([170, 70], [10, 5], (600, 2))]
    if is_sorted:
        X = X[X[:, 0].argsort()]
    model = mm.AdalineRegressor(random_state=0)
    for batch in np.split(X, 600 // batch_size):
        model.partial_fit(batch, batch @ [2, 1, -2])
    assert model.score(X, X @ [2, 1, -2]) > 0.97


def test_feature_that_varies_only_by_rounding_gets_zero_weight():
    X = np.c_[np.linspace(-1, 1, 300), np.tile([0.1, 0.3 - 0.2], 150)]
    model = mm.AdalineRegressor(random_state=0).fit(X, np.sin(9 * X[:, 0]))
    assert abs(model.coef_[1]) < 1e-9


def test_partial_fit_resumes_from_user_modified_weights():
    X = CORNERS * [3, 50] + 7
    model = mm.AdalineRegressor(random_state=0).fit(X, [1, 2, 3, 5])
    model.coef_[:] = [2, -1]
    model.intercept_[:] = 4
    model.partial_fit(X, X @ [2, -1] + 4)
    assert_allclose(get_weights(model)[0], [2, -1, 4])


def test_changing_from_automatic_rate_between_partial_fits_raises():
    model = mm.AdalineRegressor().partial_fit(CORNERS, [1, 2, 3, 5]).set_params(learning_rate=0.1)
    with pytest.raises(ValueError, match="learning_rate cannot change"):
        model.partial_fit(CORNERS, [1, 2, 3, 5])


def test_reordered_target_columns_raise():
    y = pd.DataFrame(CORNERS, columns=["a", "b"])
    model = mm.AdalineRegressor().partial_fit(CORNERS, y)
    with pytest.raises(ValueError, match="columns"):
        model.partial_fit(CORNERS, y[["b", "a"]])
