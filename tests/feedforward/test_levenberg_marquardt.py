"""The Levenberg-Marquardt solver and Bayesian regularization."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

import memistor as mm
from feedforward.feedforward_helpers import (
    get_param_arrays,
    get_weight_bytes,
    ignore_convergence,
    to_init_pairs,
)
from helpers import estimate_speedup, override_thresholds
from memistor.reference import levenberg_marquardt, mlp

pytestmark = ignore_convergence


def create_problem(sizes, n_samples):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, sizes[0]))
    targets = np.sin(X @ rng.normal(size=(sizes[0], sizes[-1])) / np.sqrt(sizes[0]))
    params = []
    for shape in pairwise(sizes):
        params += [rng.normal(size=shape) / np.sqrt(shape[0]), rng.normal(size=shape[1]) / 4]
    return X, targets + rng.normal(size=targets.shape) / 10, params


def create_model(**params):
    defaults = {"hidden_layer_sizes": 10, "activation": "tanh", "solver": "lm", "random_state": 0}
    return mm.MLPRegressor(**defaults | params)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "softplus"])
def test_reference_jacobian_matches_finite_differences(activation):
    X, _, params = create_problem((3, 4, 3, 2), 5)
    activations = [activation] * 3
    columns = []
    for array in params:
        for index in np.ndindex(array.shape):
            array[index] += 1e-6
            upper = mlp.forward(params, activations, X)[-1]
            array[index] -= 2e-6
            lower = mlp.forward(params, activations, X)[-1]
            array[index] += 1e-6
            columns.append((upper - lower) / 2e-6)
    actual = levenberg_marquardt.compute_jacobian(params, activations, X)
    assert_allclose(actual, np.stack(columns, axis=2), atol=1e-8)


@pytest.mark.parametrize(
    ("sizes", "n_samples", "activation", "output_activation"),
    [
        ((3, 2), 9, "tanh", "tanh"),
        ((1, 1, 1), 7, "softsign", "identity"),
        ((2, 10, 1), 250, "tanh", "identity"),
        ((4, 5, 3, 3), 121, "elu", "bipolar_sigmoid"),
        ((3, 4, 2), 2100, "relu", "identity"),
        ((17, 23, 2), 300, "sigmoid", "identity"),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_steps_match_reference(simd, sizes, n_samples, activation, output_activation, is_weighted):
    X, targets, params = create_problem(sizes, n_samples)
    weights = np.resize([0.0, 1, 2], n_samples) if is_weighted else np.ones(n_samples)
    weights /= weights.mean()
    model = create_model(hidden_layer_sizes=sizes[1:-1], activation=activation, alpha=0.1, tol=0)
    model.set_params(init=to_init_pairs(params), output_activation=output_activation, max_iter=3)
    model.fit(X, targets, weights if is_weighted else None)
    activations = [activation] * (len(sizes) - 2) + [output_activation]
    expected, _ = levenberg_marquardt.train(params, activations, X, targets, 3, 0.1, weights)
    for actual_array, expected_array in zip(get_param_arrays(model), expected, strict=True):
        assert_allclose(actual_array, expected_array, atol=1e-8)
    errors = (model.predict(X).reshape(targets.shape) - targets) ** 2
    penalty = 0.1 * sum((W**2).sum() for W in model.coefs_) / n_samples
    assert model.loss_ == pytest.approx((weights @ errors.mean(axis=1) / n_samples + penalty) / 2)


@pytest.mark.parametrize("n_samples", [60, 200])
def test_evidence_rule_matches_reference(n_samples):
    X, targets, params = create_problem((3, 11, 2), n_samples)
    model = create_model(hidden_layer_sizes=11, alpha="auto", init=to_init_pairs(params), tol=0)
    model.set_params(max_iter=40).fit(X, targets)
    expected, alpha = levenberg_marquardt.train(
        params, ["tanh", "identity"], X, targets, 40, 1e-4, adapt_alpha=True
    )
    assert model.alpha_ == pytest.approx(alpha, rel=1e-4)
    assert_allclose(model.coefs_[0], expected[0], atol=1e-4)


def test_converged_weights_have_zero_gradient():
    X, targets, _ = create_problem((2, 3, 2), 80)
    model = create_model(hidden_layer_sizes=3, alpha=1, tol=1e-7).fit(X, targets)
    assert model.n_iter_ < model.max_iter
    params = get_param_arrays(model)
    for gradient in mlp.gradients(params, ["tanh", "identity"], X, targets, "squared_error", 1):
        assert_allclose(gradient, 0, atol=1e-7)


def test_smooth_curve_is_fitted_to_high_precision():
    X = np.linspace(-1, 1, 200)[:, np.newaxis]
    y = np.sin(3 * X[:, 0])
    assert np.mean((create_model(alpha=0).fit(X, y).predict(X) - y) ** 2) < 1e-7


@pytest.mark.parametrize("seed", range(3))
def test_auto_alpha_prevents_overfitting(seed):
    rng = np.random.default_rng(seed)
    X, X_test = rng.uniform(-1, 1, (2, 250, 2))
    y, y_test = (np.sin(3 * x[:, 0]) * x[:, 1] for x in (X, X_test))
    model = create_model(hidden_layer_sizes=40, alpha="auto", max_iter=100, random_state=seed)
    model.fit(X, y + 0.1 * rng.normal(size=250))
    assert np.mean((model.predict(X_test) - y_test) ** 2) < 0.5 * 0.1**2
    assert 10 < model.effective_parameter_count_ < 50
    assert not hasattr(model.set_params(alpha=0, warm_start=True, max_iter=1).fit(X, y), "alpha_")


def test_auto_alpha_prevents_overfitting_with_many_features():
    rng = np.random.default_rng(0)
    X, X_test = rng.uniform(-1, 1, (2, 250, 10))
    y, y_test = (x[:, :5].sum(axis=1) for x in (X, X_test))
    model = create_model(hidden_layer_sizes=20, alpha="auto")
    model.fit(X, y + 0.5 * rng.normal(size=250))
    assert np.mean((model.predict(X_test) - y_test) ** 2) < 0.5 * 0.5**2


@pytest.mark.parametrize(("n_samples", "frequency"), [(250, 20), (41, 2 * np.pi)])
def test_auto_alpha_does_not_take_oscillations_for_noise(n_samples, frequency):
    X = np.linspace(-1, 1, n_samples)[:, np.newaxis]
    y = np.sin(frequency * X[:, 0])
    noise = 0.1 * np.random.default_rng(0).normal(size=n_samples)
    model = create_model(hidden_layer_sizes=30, alpha="auto").fit(X, y + noise)
    assert np.mean((model.predict(X) - y) ** 2) < 0.1**2


def test_integer_weights_equal_repeated_samples():
    X, targets, _ = create_problem((2, 3, 1), 60)
    counts = np.resize([0, 1, 3], 60)
    model = create_model(hidden_layer_sizes=3, alpha=0.5, tol=1e-8, standardize=True)
    expected = clone(model).fit(X.repeat(counts, 0), targets.repeat(counts, 0)).predict(X)
    assert_allclose(model.fit(X, targets, counts).predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.01, "auto"])
def test_monitoring_and_resuming_are_bit_identical_to_single_call(alpha, tmp_path):
    X, targets, _ = create_problem((3, 10, 2), 150)
    model = create_model(alpha=alpha, max_iter=6).fit(X, targets)
    monitored_model = clone(model).set_params(callback=lambda _: None).fit(X, targets)
    clone(model).set_params(max_iter=3, warm_start=True).fit(X, targets).save(tmp_path / "model")
    for other_model in (monitored_model, mm.load(tmp_path / "model").fit(X, targets)):
        assert get_weight_bytes(other_model) == get_weight_bytes(model)
        assert other_model.loss_curve_ == model.loss_curve_


def test_result_is_independent_of_threads_batches_and_sparsity():
    X, targets, _ = create_problem((9, 14, 2), 2500)
    X = np.maximum(X, 0)
    model = create_model(hidden_layer_sizes=14, alpha="auto", max_iter=2)
    mm.set_num_threads(1)
    expected = get_weight_bytes(model.fit(X, targets))
    mm.set_num_threads(5)
    assert get_weight_bytes(model.fit(scipy.sparse.csr_array(X), targets)) == expected
    thresholds = {
        "LEVENBERG_MARQUARDT_BYTES_PER_BATCH": 1,
        "LEVENBERG_MARQUARDT_MIN_CYCLES_PER_THREAD": 1,
    }
    with override_thresholds(**thresholds):
        assert get_weight_bytes(model.fit(X, targets)) == expected


def test_large_problem_allows_parallel_speedup():
    X, targets, _ = create_problem((12, 30, 1), 30_000)
    model = create_model(hidden_layer_sizes=30, max_iter=1)
    assert estimate_speedup(lambda: model.fit(X, targets), 16) > 12


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        (create_model(hidden_layer_sizes=(99, 99)), r"at most 5000 .* has 10297.*'lbfgs'"),
        (create_model(loss="absolute_error"), "loss='squared_error'"),
        (create_model(dropout=0.5), "dropout"),
        (create_model(solver="adam", alpha="auto"), "alpha='auto' requires solver='lm'"),
        (mm.MLPClassifier(solver="lm"), "requires a regressor"),
    ],
)
def test_unsupported_options_raise_value_error(model, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        model.fit([[0, 1], [1, 0]], [0, 1])
