"""The growing neural gas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import memistor as mm
from helpers import estimate_speedup, generators, override_thresholds
from memistor.reference import neural_gas


@pytest.mark.usefixtures("simd")
@given(generators, st.integers(1, 20), st.integers(1, 12), st.integers(1, 8), st.booleans())
def test_training_matches_reference(rng, n_features, interval, max_edge_age, is_parallel):
    X = rng.normal(size=(300, n_features))
    params = {
        "max_units": 25,
        "insertion_interval": interval,
        "max_edge_age": max_edge_age,
        "error_decay": 0.95,
    }
    gas = mm.GrowingNeuralGas(shuffle=False, **params)
    # A first call with one sample starts both units there.
    with override_thresholds(PROTOTYPE_SCAN_MIN_CYCLES_PER_THREAD=1 if is_parallel else 10**9):
        for batch in np.split(X, [1, 2, 77]):
            gas.partial_fit(batch)
    expected_weights, expected_edges = neural_gas.train(X[[0, 0]], X, **params)
    assert_allclose(gas.weights_, expected_weights, atol=1e-10)
    assert_array_equal(gas.edges_, expected_edges)
    assert_allclose(gas.transform(X), cdist(X, expected_weights), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    "data",
    [
        make_moons(1000, noise=0.05, random_state=0),
        make_circles(1000, noise=0.04, factor=0.4, random_state=0),
    ],
    ids=["moons", "circles"],
)
def test_components_are_the_clusters_in_any_units(data, scale):
    X, y = data
    gas = mm.GrowingNeuralGas(random_state=0).fit(X * scale)
    assert adjusted_rand_score(y, gas.cluster()[gas.predict(X * scale)]) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_default_units_separate_digits(dtype):
    X, y = load_digits(return_X_y=True)
    gas = mm.GrowingNeuralGas(random_state=0).fit(X.astype(dtype))
    assert gas.weights_.shape == (100, 64)
    winners = gas.predict(X)
    assert sum(np.bincount(y[winners == unit]).max() for unit in set(winners)) > 0.93 * len(X)


def test_constant_data_gives_one_component():
    gas = mm.GrowingNeuralGas().fit(np.full((50, 3), 7.0))
    assert (gas.weights_ == 7).all()
    assert not gas.cluster().any()


def test_large_graph_scales_to_16_threads():
    rng = np.random.default_rng(0)
    X = rng.random((9000, 4), np.float32) @ rng.random((4, 64), np.float32)
    gas = mm.GrowingNeuralGas(8192, random_state=0).partial_fit(X[:2])
    gas.weights_ = X[:8192]
    gas._training.errors = np.zeros(8192)
    assert estimate_speedup(lambda: gas.partial_fit(X[8192:]), 16) >= 12
