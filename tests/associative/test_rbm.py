"""The restricted Boltzmann machine, against scikit-learn's and the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import neural_network
from sklearn.datasets import load_digits

import memistor as mm
from helpers import estimate_speedup, override_thresholds
from memistor.reference import rbm as reference
from model_cases import make_bits

PARAMETER_NAMES = ["components_", "intercept_hidden_", "intercept_visible_"]


def copy_to_sklearn(model):
    peer = neural_network.BernoulliRBM(**model.get_params())
    for name in [*PARAMETER_NAMES, "h_samples_"]:
        setattr(peer, name, getattr(model, name).copy())
    return peer


@pytest.mark.parametrize("convert_input", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_components"), [(1, 1, 1), (7, 130, 33), (600, 3700, 5)]
)
def test_update_matches_sklearn(simd, convert_input, n_samples, n_features, n_components):
    rng = np.random.default_rng(0)
    X = convert_input(make_bits(n_samples, n_features) * rng.random(n_features))
    model = mm.BernoulliRBM(n_components, batch_size=n_samples, n_iter=0, random_state=0).fit(X)
    # Saturated biases make the visible states of the chains deterministic.
    model.intercept_visible_ = rng.choice([-99.0, 99.0], n_features)
    peer = copy_to_sklearn(model)
    for _ in range(2):
        model.partial_fit(X)
        peer.partial_fit(X)
    for name in PARAMETER_NAMES:
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-10)


@pytest.mark.parametrize("convert_input", [np.asarray, csr_array, csr_matrix])
def test_queries_match_sklearn(simd, convert_input):
    X = convert_input(make_bits(120, 50))
    model = mm.BernoulliRBM(20, n_iter=2, random_state=3).fit(X)
    peer = copy_to_sklearn(model)
    assert_allclose(model.transform(X), peer.transform(X))
    assert_allclose(model.score_samples(X), peer.score_samples(X))
    # Large batches draw their variates in the extension module, and must continue the stream.
    for states in (X, make_bits(1, 50)[0], make_bits(701, 50), X[:2], make_bits(300, 50), X[:5]):
        assert_array_equal(model.gibbs(states), peer.gibbs(states), strict=True)
    assert model.get_feature_names_out()[-1] == "bernoullirbm19"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_likelihood_on_digits_matches_reference(dtype):
    X = (load_digits().data[:1000] > 7).astype(dtype)
    model = mm.BernoulliRBM(50, n_iter=5, random_state=0).fit(X)
    score = model.score_samples(X).mean()
    rng = np.random.default_rng(0)
    weights, *biases = reference.train(X, rng.normal(0, 0.01, (64, 50)), 0.1, 10, 5, rng)
    model.components_ = weights.T
    model.intercept_visible_, model.intercept_hidden_ = biases
    assert score == pytest.approx(model.score_samples(X).mean(), rel=0.2)


@pytest.mark.parametrize("n_samples", [3, 10, 300])
def test_update_is_independent_of_sample_repetition(n_samples):
    X = make_bits(1, 20)
    expected = mm.BernoulliRBM(5, random_state=0).partial_fit(X)
    model = mm.BernoulliRBM(5, random_state=0).partial_fit(X.repeat(n_samples, axis=0))
    for name in PARAMETER_NAMES:
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-12)


def test_result_is_independent_of_threads_and_of_call_boundaries():
    X = make_bits(45, 500).astype(np.float32)
    mm.set_num_threads(1)
    expected = mm.BernoulliRBM(40, n_iter=1, random_state=0).fit(X)
    mm.set_num_threads(3)
    model = mm.BernoulliRBM(40, random_state=0)
    with override_thresholds(RBM_MIN_CYCLES_PER_THREAD=1):
        for start in range(0, len(X), 10):
            model.partial_fit(X[start : start + 10])
    for name in [*PARAMETER_NAMES, "h_samples_"]:
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)


def test_large_fit_scales_to_16_threads():
    X = make_bits(128, 3584).astype(np.float32)
    model = mm.BernoulliRBM(batch_size=64, n_iter=1, random_state=0)
    assert estimate_speedup(lambda: model.fit(X), 16) >= 12


def test_weight_overflow_raises_value_error():
    with pytest.raises(ValueError, match="learning_rate"):
        mm.BernoulliRBM(learning_rate=1e30).fit(np.full((20, 3), 1e30, np.float32))
