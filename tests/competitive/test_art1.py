"""ART1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import memistor as mm
from helpers import estimate_speedup, generators, override_thresholds
from memistor.reference import art1

# Fausett, Fundamentals of Neural Networks (1994), ch. 5.
TEXTBOOK_PATTERNS = np.array([[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]])


@pytest.mark.parametrize(
    ("vigilance", "expected_labels", "expected_templates"),
    [
        (0.4, [0, 1, 0, 1], [[1, 0, 0, 0], [0, 0, 0, 1]]),
        (0.7, [0, 1, 0, 2], [[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 1]]),
    ],
)
def test_first_epoch_matches_textbook_example(vigilance, expected_labels, expected_templates):
    network = mm.ART1(vigilance, max_clusters=3).partial_fit(TEXTBOOK_PATTERNS)
    assert network.labels_.tolist() == expected_labels
    assert network.templates_.tolist() == expected_templates


@pytest.mark.usefixtures("simd")
@given(
    generators,
    st.sampled_from([1, 7, 32, 65, 1100]),
    st.sampled_from([0, 0.3, 0.5, 0.7, 1]),
    st.sampled_from([None, 1, 20]),
    st.sampled_from([1, 5, 256]),
)
def test_training_matches_reference(rng, n_features, vigilance, max_clusters, block_length):
    X = rng.random((120, n_features)) < rng.uniform(0.1, 0.9)
    network = mm.ART1(vigilance, max_clusters=max_clusters)
    templates = X[:0]
    for _ in range(2):
        with override_thresholds(ART1_SAMPLES_PER_BLOCK=block_length):
            network.partial_fit(X)
        templates, labels = art1.train_epoch(templates, X, vigilance, max_clusters or np.inf)
        assert_array_equal(network.labels_, labels)
        assert_array_equal(network.templates_, templates)
    assert network.predict(~X).tolist() == [art1.find_cluster(templates, x, vigilance) for x in ~X]


def test_default_fit_gives_stable_clusters_of_digits_in_every_coding():
    X, y = load_digits(return_X_y=True)
    X = X > 7
    network = mm.ART1().fit(X)
    assert_array_equal(network.predict(X), network.labels_)
    assert_array_equal(mm.ART1().fit_predict(np.where(X, 1, -1)), network.labels_)
    majority_count = sum(
        np.bincount(y[network.labels_ == label]).max() for label in set(network.labels_)
    )
    assert majority_count > 0.65 * len(X)


def test_match_equal_to_vigilance_is_accepted():
    X = np.arange(25) < np.array([[7], [25]])
    assert mm.ART1(0.28).fit_predict(X).tolist() == [0, 0]


def test_patterns_without_active_bits_have_no_cluster(tmp_path):
    mm.ART1().fit(np.zeros((2, 3))).save(tmp_path / "model")
    network = mm.load(tmp_path / "model")
    assert network.labels_.tolist() == [-1, -1]
    assert network.predict([[1, 0, 0]]).tolist() == [-1]
    assert network.partial_fit([[1, 0, 0]]).templates_.tolist() == [[1, 0, 0]]


def test_non_binary_value_raises_value_error():
    with pytest.raises(ValueError, match="got 5 at row 0, column 1"):
        mm.ART1().fit([[0, 5]])


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        mm.ART1(max_iter=1).fit(TEXTBOOK_PATTERNS)


def test_many_clusters_scale_to_16_threads():
    X = mm.patterns.random(6000, 512, 0)
    network = mm.ART1(0.9).partial_fit(X)
    assert estimate_speedup(lambda: network.partial_fit(X[:2048]), 16) >= 12
