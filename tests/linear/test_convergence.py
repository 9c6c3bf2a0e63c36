"""A linear model that reports convergence has the right weights, from any starting point."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from linear.linear_helpers import CORNERS, get_weights, ignore_convergence


def make_correlated_data(n_samples, n_features, common_scale=30):
    rng = np.random.default_rng(0)
    X = common_scale * rng.normal(size=(n_samples, 1)) + rng.normal(size=(n_samples, n_features))
    return X, X[:, 0] - X[:, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("common_scale", [30, 1000])
@pytest.mark.parametrize("shape", [(80, 40), (80, 41), (30, 200), (1500, 600)])
def test_adaline_fits_correlated_features_of_any_shape(shape, common_scale, dtype):
    X, y = make_correlated_data(*shape, common_scale)
    assert mm.AdalineRegressor(random_state=0).fit(X.astype(dtype), y).score(X, y) > 0.99


def test_adaline_reaches_weighted_least_squares_for_targets_in_different_units():
    rng = np.random.default_rng(1)
    X, y = make_correlated_data(60, 35)
    Y = (y[:, np.newaxis] + rng.normal(size=(60, 3))) * [1e-9, 1, 1e9]
    weights = rng.random((60, 1))
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(60)]) * weights**0.5, Y * weights**0.5)[
        0
    ]
    network = mm.AdalineRegressor(random_state=0).fit(X, Y, weights[:, 0])
    assert_allclose(get_weights(network), expected.T, rtol=0.02)


@pytest.mark.parametrize("batch_size", [1, 10, 100, 1000])
def test_adaline_stream_learns_correlated_features(batch_size):
    X, y = make_correlated_data(1000, 10)
    network = mm.AdalineRegressor(random_state=0)
    for call in range(max(100, len(X) // batch_size)):
        rows = np.arange(call * batch_size, (call + 1) * batch_size) % len(X)
        network.partial_fit(X[rows], y[rows])
    assert network.score(X, y) > 0.99


@ignore_convergence
@pytest.mark.parametrize("model_type", [mm.Adaline, mm.Madaline])
def test_sparse_text_stays_sparse(model_type):
    X = scipy.sparse.random_array((1000, 50_000), density=0.001, format="csr", rng=0)
    y = np.arange(1000) % 2
    tracemalloc.start()
    network = model_type(random_state=0).fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6
    assert network.score(X, y) == 1


@pytest.mark.parametrize("density", [0.02, 0.5])
def test_sparse_and_dense_input_give_equal_adaline(density):
    X = scipy.sparse.random_array((100, 150), density=density, rng=0).toarray()
    X[:, 0] += 2000
    X[:, 1] = 0.1
    y = X[:, 2:9].sum(axis=1)
    expected = mm.AdalineRegressor(random_state=0).fit(X, y)
    actual = mm.AdalineRegressor(random_state=0).fit(scipy.sparse.csr_array(X), y)
    assert_array_equal(actual.coef_, expected.coef_)


@pytest.mark.parametrize("seed", range(10))
def test_converged_averaged_perceptron_makes_no_training_error(seed):
    X = np.random.default_rng(seed).normal(size=(100, 3))
    X[:, 0] += 0.02 * np.sign(X[:, 0])
    network = mm.Perceptron(average=True, random_state=0).fit(X, X[:, 0] > 0)
    assert network.converged_
    assert network.score(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize("source", ["init", "attributes"])
@pytest.mark.parametrize(
    ("model", "expected"),
    [(mm.Perceptron, [1.5, 0, 1.5]), (lambda: mm.Adaline(learning_rate=0.1), [0.6, -0.9, 0.6])],
)
def test_training_starts_from_given_weights(model, expected, source):
    network = model()
    if source == "init":
        network.set_params(init=([0.5, -1], 0.5))
    else:
        network.coef_ = np.array([[0.5, -1]])
        network.intercept_ = np.array([0.5])
    assert_allclose(get_weights(network.partial_fit([[1, 1]], [1], classes=[-1, 1])), [expected])


def test_automatic_rate_starts_from_given_weights():
    X, y = make_correlated_data(50, 2)
    network = mm.AdalineRegressor(init=([1, -1], 0)).partial_fit(X, y)
    assert_allclose(get_weights(network), [[1, -1, 0]], atol=1e-9)


def test_assigned_weights_predict_without_training():
    network = mm.Perceptron()
    network.coef_ = [[1, 1]]
    network.intercept_ = [-1]
    network.classes_ = ["off", "on"]
    assert network.predict(CORNERS).tolist() == ["on", "off", "off", "off"]


@pytest.mark.parametrize("model_type", [mm.Perceptron, mm.Adaline, mm.Madaline])
@pytest.mark.parametrize("init", [([1, 2, 3], 0), ([1, np.nan], 0), (1, 2, 3), "ones"])
def test_invalid_init_raises_value_error(model_type, init):
    with pytest.raises(ValueError, match="init"):
        model_type(init=init).fit(CORNERS, [1, 0, 0, 0])
