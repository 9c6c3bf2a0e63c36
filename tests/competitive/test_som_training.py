"""The batch rule, the online rule, their schedules and their sample weights."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import memistor as mm
from helpers import generators, load_textbook_example
from memistor.reference import som as reference

parametrize_algorithms = pytest.mark.parametrize("algorithm", ["batch", "online"])


class TrainingCase(NamedTuple):
    X: np.ndarray
    params: dict
    reference_params: dict


@st.composite
def training_cases(draw, axis_lengths=range(1, 9), feature_counts=range(3, 20)):
    rng = draw(generators)
    is_hexagonal = bool(rng.integers(2))
    wrap = tuple(rng.random(2) < 0.5)
    n_rows = rng.choice(axis_lengths)
    n_columns = rng.choice(axis_lengths)
    n_features = rng.choice(feature_counts)
    if is_hexagonal and wrap[0]:
        n_rows += n_rows % 2
    metric = str(rng.choice(["euclidean", "euclidean", "manhattan", "cosine"]))
    neighborhood = str(rng.choice(["gaussian", "bubble"]))
    X = rng.normal(size=(rng.integers(20, 80), n_features))
    X[1:, 2:][rng.random(X[1:, 2:].shape) < rng.choice([0, 0, 0.3])] = np.nan
    common_params = {"wrap": wrap, "metric": metric}
    params = common_params | {
        "shape": (n_rows, n_columns),
        "lattice": "hexagonal" if is_hexagonal else "rectangular",
        "neighborhood": neighborhood,
        "init": rng.normal(size=(n_rows * n_columns, n_features)),
        "sigma": rng.uniform(0.5, 5),
        "sigma_end": rng.uniform(0.05, 0.5),
        "shuffle": False,
    }
    reference_params = common_params | {"kind": neighborhood, "hexagonal": is_hexagonal}
    return TrainingCase(X, params, reference_params)


@given(training_cases(feature_counts=range(3, 45)), st.booleans())
def test_batch_epoch_matches_reference(simd, case, is_weighted):
    n_samples = len(case.X)
    sample_weight = np.linspace(3, 0, n_samples) if is_weighted else np.ones(n_samples)
    som = mm.SOM(max_iter=1, **case.params).fit(case.X, sample_weight=sample_weight)
    expected = reference.train_batch(
        som.init,
        som.shape,
        case.X,
        [som.sigma],
        sample_weight=sample_weight,
        **case.reference_params,
    )
    assert_allclose(som.weights_, expected, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_multiple_batch_epochs_match_reference(simd, dtype):
    rng = np.random.default_rng(0)
    X = rng.random((300, 4)).astype(dtype)
    init = rng.random((30, 4)).astype(dtype)
    som = mm.SOM((5, 6), init=init, sigma=2, sigma_end=0.5, max_iter=6).fit(X)
    expected = reference.train_batch(init, (5, 6), X, np.geomspace(2, 0.5, 6))
    assert_allclose(som.weights_, expected, atol=10 * np.finfo(dtype).eps)


@given(
    training_cases() | training_cases(axis_lengths=range(12, 20), feature_counts=range(30, 40)),
    st.integers(1, 3),
)
def test_online_training_matches_reference(simd, case, n_threads):
    mm.set_num_threads(n_threads)
    # A low learning rate keeps the units apart, so that rounding never decides the winner.
    som = mm.SOM(algorithm="online", max_iter=2, learning_rate=0.1, learning_rate_end=0.01)
    som.set_params(**case.params).fit(case.X)
    samples = np.tile(case.X, (2, 1))
    sigmas = np.geomspace(som.sigma, som.sigma_end, len(samples))
    rates = np.geomspace(0.1, 0.01, len(samples))
    expected = reference.train_online(
        som.init, som.shape, samples, sigmas, rates, **case.reference_params
    )
    assert_allclose(som.weights_, expected, atol=1e-10)


@pytest.mark.parametrize("shape", [(3, 4), (20, 21)])
def test_online_training_in_float32_matches_reference(simd, shape):
    rng = np.random.default_rng(0)
    X = rng.random((101, 40), np.float32)
    init = rng.random((np.prod(shape), 40), np.float32)
    params = {"sigma": 1.5, "sigma_end": 0.5, "max_iter": 1, "shuffle": False}
    som = mm.SOM(shape, algorithm="online", init=init, **params).fit(X)
    sigmas = np.geomspace(1.5, 0.5, 101)
    rates = np.geomspace(0.5, 0.01, 101)
    assert_allclose(som.weights_, reference.train_online(init, shape, X, sigmas, rates), atol=1e-5)


@parametrize_algorithms
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_result_is_bit_identical_for_every_thread_count(algorithm, metric):
    X = load_digits().data.astype(np.float32)
    results = set()
    for n_threads in (1, 2, 7):
        mm.set_num_threads(n_threads)
        som = mm.SOM((24, 25), algorithm=algorithm, metric=metric, max_iter=2, random_state=0)
        results.add(som.fit(X).weights_.tobytes() + np.array(som.loss_curve_).tobytes())
    assert len(results) == 1


def test_textbook_example_with_four_vectors(simd):
    example = load_textbook_example("kohonen_four_vectors")

    def train_weights(n_epochs, final_rate, decay):
        som = mm.SOM((2,), algorithm="online", init=example.initial_weights, sigma=0, shuffle=False)
        som.set_params(learning_rate=0.6, learning_rate_end=final_rate, decay=decay, decay_every=4)
        return som.set_params(max_iter=n_epochs).fit(example.x).weights_

    expected = example.expected
    assert_allclose(train_weights(1, 0.3, "exponential"), expected["after_epoch_1"])
    assert_allclose(train_weights(2, 0.3, "exponential"), expected["after_epoch_2"])
    assert_allclose(train_weights(100, 0.01, "linear"), expected["after_long_run"], atol=1e-9)


def test_partial_fit_continues_schedule_and_holds_final_values():
    rng = np.random.default_rng(0)
    X = rng.random((90, 3))
    init = rng.random((12, 3))
    som = mm.SOM((3, 4), init=init, sigma=2, sigma_end=0.4, partial_fit_steps=60, shuffle=False)
    for batch in np.split(X, [1, 25, 70]):
        som.partial_fit(batch)
    sigmas = np.pad(np.geomspace(2, 0.4, 60), (0, 30), "edge")
    rates = np.pad(np.geomspace(0.5, 0.01, 60), (0, 30), "edge")
    assert_allclose(som.weights_, reference.train_online(init, (3, 4), X, sigmas, rates))


def test_partial_fit_after_fit_uses_final_schedule_values():
    X = np.random.default_rng(0).random((20, 3))
    som = mm.SOM((3, 4), sigma=2, sigma_end=0.4, shuffle=False).fit(X)
    expected = reference.train_online(som.weights_, (3, 4), X, [0.4] * 20, [0.01] * 20)
    assert_allclose(som.partial_fit(X).weights_, expected)


def test_partial_fit_without_shape_uses_size_of_first_call():
    X = np.random.default_rng(0).normal(size=(400, 3))
    assert mm.SOM().partial_fit(X).partial_fit(X[:5]).shape_ == mm.SOM().fit(X).shape_


def test_integer_sample_weight_equals_repeated_samples():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) * [1, 5, 20]
    counts = rng.integers(0, 4, 60)
    weighted = mm.SOM(standardize=True).fit(X, sample_weight=counts)
    repeated = mm.SOM(standardize=True).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.weights_, repeated.weights_, atol=1e-9)
    assert_allclose(weighted.loss_curve_, repeated.loss_curve_)


def test_online_sample_weight_equals_consecutive_updates():
    constant_rate = {"learning_rate": 0.5, "learning_rate_end": 0.5}
    som = mm.SOM((1,), algorithm="online", init=[[0]], max_iter=1, **constant_rate)
    assert som.fit([[8], [100]], sample_weight=[2, 0]).weights_ == 6


def test_partial_fit_sample_weight_is_relative_to_running_mean():
    constant_rate = {"learning_rate": 0.5, "learning_rate_end": 0.5}
    som = mm.SOM((2,), init=[[0], [100]], sigma=0, **constant_rate).partial_fit([[100]] * 3)
    # The mean weight becomes 3, so a weight of 9 equals three updates.
    assert_allclose(som.partial_fit([[8]], sample_weight=[9]).weights_, [[7], [100]])
    assert_allclose(som._training.hit_counts, [3, 1])
    som = mm.SOM.from_weights([[0.0]], (1,), **constant_rate)
    assert_allclose(som.partial_fit([[1]], sample_weight=[3]).weights_, 1 - 0.5**1.5)


@parametrize_algorithms
def test_labels_and_last_loss_match_final_weights(algorithm):
    X = np.random.default_rng(0).random((200, 3))
    som = mm.SOM(algorithm=algorithm, max_iter=3, random_state=0).fit(X)
    assert_array_equal(som.labels_, som.predict(X))
    assert som.loss_curve_[2:] == pytest.approx([som.quantization_error(X)])


def test_batch_epoch_uses_weights_modified_by_callback():
    def swap_units(som):
        som.weights_[:] = som.weights_[::-1].copy()
        return False

    som = mm.SOM((2,), init=[[0], [9]], sigma=0, max_iter=2, callback=swap_units).fit([[0], [9]])
    assert_array_equal(som.weights_, [[0], [9]])


@pytest.mark.parametrize(
    "params", [{}, {"lattice": "hexagonal"}, {"wrap": True}, {"algorithm": "online"}], ids=str
)
def test_defaults_give_low_errors_on_digits(params):
    X = load_digits().data / 16
    som = mm.SOM((15, 15), random_state=0, **params).fit(X)
    assert som.topographic_error(X) < 0.05
    assert som.quantization_error(X) < 1.40


@parametrize_algorithms
def test_small_cluster_at_end_of_data_gets_units(algorithm):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[900:] += 50
    som = mm.SOM(algorithm=algorithm, random_state=0).fit(X)
    assert len(set(som.labels_[:900])) > 3
    assert len(set(som.labels_[900:])) > 3
    assert som.quantization_error(X[900:]) < 1


@parametrize_algorithms
@pytest.mark.parametrize(
    "params",
    [{}, {"standardize": True, "metric": "cosine"}, {"lattice": "hexagonal", "wrap": True}],
)
@pytest.mark.parametrize(
    "X", [[[1, 2]], [[1, 2], [3, 5]], [[1], [2], [4]], np.full((9, 3), 0.1), np.zeros((4, 300))]
)
def test_degenerate_data_gives_finite_results(algorithm, params, X):
    som = mm.SOM(algorithm=algorithm, **params).fit(X)
    assert np.isfinite(som.weights_).all()
    assert np.isfinite(som.u_matrix()).all()
    assert som.cluster().shape == (len(som.weights_),)


@parametrize_algorithms
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_sigma_keeps_weights_within_data_range(algorithm, dtype):
    X = np.random.default_rng(0).random((200, 10)).astype(dtype)
    X[:, 2] = 0
    weights = mm.SOM((30, 30), algorithm=algorithm, sigma=0.1, max_iter=5).fit(X).weights_
    assert 0 <= weights.min() <= weights.max() <= 1
    assert not weights[:, 2].any()


@parametrize_algorithms
@pytest.mark.parametrize("standardize", [False, True])
def test_large_constant_feature_does_not_affect_other_features(algorithm, standardize):
    X = np.random.default_rng(0).random((300, 3))
    params = {"algorithm": algorithm, "standardize": standardize, "random_state": 0}
    X[:, 2] = 0
    expected = mm.SOM(**params).fit(X).weights_
    X[:, 2] = 1.7e18
    actual = mm.SOM(**params).fit(X).weights_
    assert_array_equal(actual[:, 2], 1.7e18)
    assert_allclose(actual[:, :2], expected[:, :2])


def test_feature_with_one_deviating_sample_is_not_constant():
    X = np.ones((1000, 1))
    X[1] = 1001
    assert_allclose(mm.SOM((1,)).fit(X).weights_, 2)
