"""Every search method returns the unit that an exhaustive search by subtraction returns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import float_types, generators
from memistor._competitive.codebook import Codebook
from memistor._competitive.som.dataset import BlockDataset
from memistor.reference import som as reference

metrics = st.sampled_from(["euclidean", "manhattan", "cosine"])


def create_line_som(weights, **params):
    return mm.SOM.from_weights(weights, (len(weights),), **params)


def search_exhaustively(weights, X):
    weights = weights.astype(np.float64)
    return np.array([((x - weights) ** 2).sum(axis=1).argmin() for x in X])


def find_two_nearest_units(weights, X, metric):
    return BlockDataset(X, weights.dtype).find_two_nearest_units(Codebook(weights, metric))


def sample_manifold(rng, n_samples, n_features, noise):
    """Return points near a curved surface, for which lower bounds prune most units."""
    frequencies = np.random.default_rng(n_features).normal(size=(2, n_features))
    points = np.sin(rng.random((n_samples, 2)) @ frequencies)
    return points + noise * rng.normal(size=(n_samples, n_features))


def assert_search_is_exact(weights, X):
    """Query 1, `len(X)` and 1,100 samples, because the batch size selects the search method."""
    som = create_line_som(weights)
    expected = search_exhaustively(weights, X)
    assert_array_equal(som.predict(X[:1]), expected[:1])
    assert_array_equal(som.predict(X), expected)
    X_large = np.resize(X, (1100, X.shape[1]))
    assert_array_equal(som.predict(X_large), np.resize(expected, 1100))
    assert_array_equal(som.compute_bmu_distances(X_large)[: len(X)], som.compute_bmu_distances(X))


@given(generators, float_types, st.integers(1, 70), st.integers(1, 70), st.integers(1, 150))
def test_random_shapes(simd, rng, dtype, n_units, n_features, n_samples):
    weights = rng.normal(size=(n_units, n_features)).astype(dtype)
    X = rng.normal(size=(n_samples, n_features)).astype(dtype)
    assert_search_is_exact(weights, X)


@settings(max_examples=12)
@given(
    generators,
    float_types,
    st.integers(700, 1300),
    st.sampled_from([3, 7, 8, 15, 16, 36, 65, 140]),
    st.sampled_from([0, 1e-4, 0.03]),
    st.sampled_from([0, 1e3]),
    st.sampled_from([1e-22, 1e-6, 1, 1e12]),
)
def test_codebook_on_manifold(simd, rng, dtype, n_units, n_features, noise, offset, scale):
    weights = (sample_manifold(rng, n_units, n_features, noise / 10) + offset) * scale
    X = (sample_manifold(rng, 100, n_features, noise) + offset) * scale
    assert_search_is_exact(weights.astype(dtype), X.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [2, 24])
def test_tie_selects_lowest_index(simd, dtype, n_features):
    rng = np.random.default_rng(0)
    weights = np.tile(2 * rng.integers(0, 25, (1500, 2)), n_features // 2).astype(dtype)
    X = np.tile(rng.integers(0, 50, (150, 2)), n_features // 2).astype(dtype)
    assert_search_is_exact(weights, X)


def test_samples_midway_between_two_units(simd):
    weights = sample_manifold(np.random.default_rng(0), 1000, 40, 1e-3).astype(np.float32)
    nearest_pairs = np.argsort(create_line_som(weights).transform(weights[:200]))[:, :2]
    assert_search_is_exact(weights, weights[nearest_pairs].mean(axis=1))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e8), (np.float32, 1e4)])
def test_data_far_from_origin(simd, dtype, offset):
    rng = np.random.default_rng(0)
    weights = (rng.random((1200, 5)) + offset).astype(dtype)
    X = (rng.random((150, 5)) + offset).astype(dtype)
    assert_search_is_exact(weights, X)
    weights[::2] -= offset
    assert_search_is_exact(weights, X)
    assert_search_is_exact(weights, 1e6 * X)


@given(generators, float_types, metrics, st.booleans(), st.sampled_from([0, 0.3]), st.data())
def test_metrics_match_reference(simd, rng, dtype, metric, standardize, missing_fraction, data):
    n_units = data.draw(st.integers(3, 90))
    n_features = data.draw(st.integers(3, 40))
    weights = rng.normal(3, 2, (n_units, n_features)).astype(dtype)
    X = rng.normal(3, 2, (40, n_features)).astype(dtype)
    X[::2, 2:][rng.random((20, n_features - 2)) < missing_fraction] = np.nan
    som = create_line_som(weights, metric=metric, standardize=standardize)
    mean = weights.mean(axis=0) if standardize else 0
    scale = weights.std(axis=0) if standardize else 1
    expected = reference.distances((weights - mean) / scale, (X - mean) / scale, metric)
    tolerances = dict.fromkeys(["rtol", "atol"], 300 * np.finfo(dtype).eps)
    assert_allclose(som.transform(X), expected, **tolerances)
    assert_allclose(som.compute_bmu_distances(X), expected.min(axis=1), **tolerances)
    assert_allclose(expected[np.arange(40), som.predict(X)], expected.min(axis=1), **tolerances)
    nearest_pairs = np.argsort(expected)[:, :2]
    assert som.topographic_error(X) == pytest.approx(np.mean(np.ptp(nearest_pairs, axis=1) > 1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_two_nearest_units_on_manifold(simd, metric):
    rng = np.random.default_rng(0)
    weights = sample_manifold(rng, 800, 20, 1e-3)
    X = sample_manifold(rng, 1100, 20, 0.02)
    weights[400:420] = weights[:20]
    X[::50, 3] = np.nan
    distances = create_line_som(weights, metric=metric).transform(X)
    expected = np.argsort(distances, kind="stable")[:, :2]
    assert_array_equal(find_two_nearest_units(weights, X, metric), expected)


@settings(max_examples=20)
@given(generators, float_types, metrics, st.integers(1, 700), st.integers(2, 40))
def test_bounding_box_pruning_matches_exhaustive_search(
    simd, rng, dtype, metric, n_units, n_features
):
    # Integer values give exact ties, and sums without rounding error.
    weights = (20 * sample_manifold(rng, n_units, n_features, 0.02)).round().astype(dtype)
    X = (20 * sample_manifold(rng, 120, n_features, 0.02)).round().astype(dtype)
    X[np.arange(120), rng.integers(n_features, size=120)] = np.nan
    all_distances = reference.distances(weights.astype(float), X.astype(float), metric)
    for n_samples in (5, 120):
        distances = all_distances[:n_samples]
        expected = np.argsort(distances, kind="stable")[:, [0, min(1, n_units - 1)]]
        actual = find_two_nearest_units(weights, X[:n_samples], metric)
        assert_allclose(
            np.take_along_axis(distances, actual, axis=1),
            np.take_along_axis(distances, expected, axis=1),
            atol=1e-6,
        )
        if metric != "cosine":
            assert_array_equal(actual, expected)


@settings(max_examples=15)
@given(generators, float_types, st.integers(1, 300), st.sampled_from([0, 1e3]), st.booleans())
def test_mostly_zero_samples(simd, rng, dtype, n_units, offset, has_ties):
    def make_points(n_points):
        points = rng.normal(size=(n_points, 701)) * (rng.random((n_points, 701)) < 0.01)
        points[:, 5] += offset
        return (points.round() if has_ties else points).astype(dtype)

    weights = make_points(n_units)
    X = make_points(40)
    som = create_line_som(weights)
    assert_array_equal(som.predict(X), search_exhaustively(weights, X))
    assert som.compute_bmu_distances(X)[0] == som.compute_bmu_distances(X[:1])


def test_cosine_ignores_norm():
    som = create_line_som(np.array([[10, 0], [1, 1]]), metric="cosine")
    assert som.predict([[1, 0]]) == [0]
    assert som.quantization_error([[1, 0]]) == 0


@pytest.mark.parametrize("weights", [[[-1, 0], [1, 3]], [[-1, 0], [1, 3], [0, 0]]])
def test_cosine_distance_to_zero_vector_is_one(weights):
    som = create_line_som(np.array(weights), metric="cosine")
    X = np.array([[0, 0], [1, -1], [1, 3]])
    expected = reference.distances(som.weights_, X, "cosine")
    assert_array_equal(som.predict(X), expected.argmin(axis=1))
    assert_allclose(som.compute_bmu_distances(X), expected.min(axis=1), atol=1e-15)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e9)])
@pytest.mark.parametrize("n_missing", [0, 1])
def test_cosine_distance_at_small_angles_avoids_cancellation(simd, dtype, offset, n_missing):
    def normalize_known_features(points):
        points = points[:, n_missing:].astype(np.float64)
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    weights, X = (np.random.default_rng(0).random((2, 100, 5)) + offset).astype(dtype)
    differences = normalize_known_features(X)[:, np.newaxis] - normalize_known_features(weights)
    expected = np.square(differences).sum(axis=2) / 2
    X[:, :n_missing] = np.nan
    som = create_line_som(weights, metric="cosine")
    min_distances = expected.min(axis=1)
    assert_allclose(som.transform(X), expected, rtol=0.05)
    assert_allclose(expected[np.arange(100), som.predict(X)], min_distances, rtol=0.01)
    assert som.quantization_error(X) == pytest.approx(min_distances.mean(), rel=0.01, abs=0)


def test_uint8_differences_do_not_overflow():
    som = create_line_som(np.array([[10], [200], [250]], np.uint8))
    X = np.array([[200]], np.uint8)
    assert som.predict(X) == [1]
    assert som.quantization_error(X) == 0


def test_predict_uses_and_validates_modified_weights():
    som = create_line_som(np.array([[0.0], [1.0]]))
    som.weights_[0] = 5
    assert som.predict([[4.0]]) == [0]
    som.weights_[0] = np.nan
    with pytest.raises(ValueError, match="weights_ contains NaN"):
        som.predict([[4.0]])


@pytest.mark.parametrize(
    ("value", "expected_message"), [(1e30, "too large to square"), (1e15, "would overflow")]
)
def test_value_whose_square_overflows_raises(value, expected_message):
    som = create_line_som(np.array([[0], [1e-10]], np.float32), standardize=True)
    with pytest.raises(ValueError, match=expected_message):
        som.predict([[value]])
