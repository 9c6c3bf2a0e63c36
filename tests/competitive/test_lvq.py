"""Learning vector quantization."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_classification

import memistor as mm
from helpers import estimate_speedup, generators, load_textbook_example, override_thresholds
from memistor.reference import lvq

RULES = ["lvq1", "lvq2.1", "glvq"]


def test_lvq1_matches_textbook_example():
    example = load_textbook_example("lvq_five_vectors")
    init = (np.array(example.initial_prototypes), example.prototype_classes)
    network = mm.LVQ(rule="lvq1", init=init, max_iter=1, shuffle=False).fit(
        example.x, example.classes
    )
    assert_allclose(network.weights_, example.expected["prototypes"], atol=1e-12)
    assert_array_equal(init[0], example.initial_prototypes)
    assert network.loss_curve_ == [1 / 3]


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("rule", RULES)
@given(generators, st.integers(3, 130), st.integers(1, 37), st.sampled_from([1, 10**9]))
def test_training_matches_reference(rule, rng, n_units, n_features, min_cycles):
    X = rng.normal(size=(53, n_features))
    y = rng.integers(0, 3, len(X))
    init = (rng.normal(size=(n_units, n_features)), np.arange(n_units) % 3)
    params = {"rule": rule, "window": 0.2, "beta": 3}
    with override_thresholds(PROTOTYPE_SCAN_MIN_CYCLES_PER_THREAD=min_cycles):
        network = mm.LVQ(init=init, max_iter=3, shuffle=False, **params).fit(X, y)
    expected = lvq.train(*init, X, y, [0.1, 0.01, 0.001], **params)
    assert_allclose(network.weights_, expected, atol=1e-10)
    assert_array_equal(network.predict(X), lvq.predict(expected, init[1], X))


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("n_units", [30, 70])
@pytest.mark.parametrize("rule", RULES)
def test_float32_ties_go_to_the_lowest_index(rule, n_units):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (40, 2)).astype(np.float32)
    y = rng.integers(0, 2, len(X))
    init = (rng.integers(0, 3, (n_units, 2)).astype(np.float32), np.arange(n_units) % 2)
    with override_thresholds(PROTOTYPE_SCAN_MIN_CYCLES_PER_THREAD=1):
        network = mm.LVQ(rule=rule, init=init, learning_rate=0.5, max_iter=1, shuffle=False).fit(
            X, y
        )
    assert_allclose(network.weights_, lvq.train(*init, X, y, [0.5], rule=rule), atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_defaults_classify_digits_in_any_units(rule, scale, offset):
    X, y = load_digits(return_X_y=True)
    X = X * scale + offset
    network = mm.LVQ(rule=rule, random_state=0).fit(X[::2], y[::2])
    assert network.score(X[1::2], y[1::2]) > (0.87 if rule == "lvq1" else 0.93)


@pytest.mark.parametrize("rule", RULES)
def test_defaults_are_stable_on_overlapping_imbalanced_classes(rule):
    X, y = make_classification(6000, 5, weights=[0.85], class_sep=0.6, flip_y=0.1, random_state=0)
    network = mm.LVQ(rule=rule, random_state=0).fit(X, y)
    assert network.score(X, y) > 0.78


def test_default_rule_stays_near_data_with_random_labels():
    X = np.random.default_rng(0).normal(size=(10_000, 5))
    network = mm.LVQ(random_state=0).fit(X, np.arange(len(X)) % 4)
    assert np.abs(network.weights_).max() < 10 * np.abs(X).max()


def test_class_has_at_most_one_prototype_per_distinct_sample():
    network = mm.LVQ(3, random_state=0).fit([[0], [0], [5], [6], [7], [8]], list("aabbbb"))
    assert network.prototype_labels_.tolist() == list("abbb")


def test_partial_fit_continues_the_schedule_of_fit():
    X, y = load_digits(return_X_y=True)
    network = mm.LVQ(2, max_iter=3, random_state=0)
    for _ in range(3):
        network.partial_fit(X, y, classes=np.arange(10))
    assert_array_equal(network.weights_, mm.LVQ(2, max_iter=3, random_state=0).fit(X, y).weights_)


def test_partial_fit_creates_prototypes_when_a_class_first_occurs():
    network = mm.LVQ().partial_fit([[9.0]], ["c"], classes=list("abc"))
    assert network.decision_function([[0]]).tolist() == [[-1, -1, 1]]
    assert network.partial_fit([[1.0]], ["a"]).predict([[0], [8]]).tolist() == ["a", "c"]


def test_sample_weight_scales_the_update_and_the_initial_centers():
    init = ([[0.0], [100.0]], [0, 1])
    network = mm.LVQ(rule="lvq1", init=init, learning_rate=0.5, max_iter=1)
    network.fit([[8], [116], [3]], [0, 1, 1], sample_weight=[30, 10, 0])
    assert_allclose(network.weights_.ravel(), [8 - 8 * 0.5**1.5, 116 - 16 * 0.5**0.5])
    network = mm.LVQ(learning_rate=1e-9, learning_rate_end=1e-9)
    network.fit([[0], [4], [50]], [0, 0, 1], sample_weight=[3, 1, 1])
    assert_allclose(network.weights_.ravel(), [1, 50], atol=1e-6)


def test_samples_of_zero_weight_are_ignored():
    X, y = load_digits(return_X_y=True)
    is_kept = np.arange(len(X)) % 3 > 0
    network = mm.LVQ(2, max_iter=2, random_state=0)
    expected = network.fit(X[is_kept], y[is_kept]).weights_
    assert_array_equal(network.fit(X, y, sample_weight=7 * is_kept).weights_, expected)


def test_decision_function_is_the_relative_margin():
    network = mm.LVQ().fit([[0], [4]], [0, 1])
    assert_allclose(network.decision_function([[0], [2], [3], [4]]), [-1, 0, 0.8, 1])


@pytest.mark.parametrize(
    ("init", "expected_message"),
    [
        (([[0, 0], [1, 1]], [0, 1]), r"init\[0\] has shape \(2, 2\)"),
        (([[0], [1]], [0, 1, 1]), r"init\[0\] has shape \(2, 1\)"),
        (([[0], [np.nan]], [0, 1]), r"init\[0\] contains NaN"),
        (([[0], [1]], [0, 2]), r"labels \[1\] that are not among the classes"),
    ],
)
def test_invalid_init_raises_value_error(init, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.LVQ(init=init).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("n_samples", "dtype"), [(1000, np.float64), (100_000, np.float32)])
def test_lvq1_with_mostly_wrong_winners_raises_divergence_error(n_samples, dtype):
    X = np.random.default_rng(0).normal(size=(n_samples, 5)).astype(dtype)
    with pytest.raises(mm.DivergenceError, match="n_prototypes"):
        mm.LVQ(rule="lvq1", random_state=0).fit(X, np.arange(n_samples) % 4)


def test_large_codebook_scales_to_16_threads():
    rng = np.random.default_rng(0)
    X = rng.random((17_000, 4), np.float32) @ rng.random((4, 128), np.float32)
    y = np.arange(len(X)) % 5
    network = mm.LVQ(init=(X[:16_384], y[:16_384]), max_iter=1, random_state=0)
    assert estimate_speedup(lambda: network.fit(X[16_384:], y[16_384:]), 16) >= 12
