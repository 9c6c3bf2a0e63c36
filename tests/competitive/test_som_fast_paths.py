"""A SOM's fast paths give the results of the plain ones, and its work divides among threads."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
import memistor._memistor as _native
from helpers import estimate_speedup, override_thresholds
from memistor._competitive.schedules import Schedule
from memistor._competitive.som import base

parametrize_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@parametrize_dtypes
@pytest.mark.parametrize("n_features", [1, 3, 6, 39])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_integer_search_matches_float_search(simd, dtype, n_features, scale):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(101, n_features))
    X = rng.normal(size=(3001, n_features))
    # Near-ties and outliers, in rows that the trial for choosing the index does not sample.
    X[1:60] = (weights[:59] + weights[1:60]) / 2
    X[70:120] *= np.geomspace(1, 1000, 50)[:, np.newaxis]
    X = (scale * (X + 5)).astype(dtype)
    som = mm.SOM.from_weights((scale * (weights + 5)).astype(dtype), (101,))
    winners = som.predict(X)
    quantization_error = som.quantization_error(X)
    with override_thresholds(SEARCH_MIN_QUERIES_FOR_QUANTIZATION=10**9):
        assert_array_equal(som.predict(X), winners)
        assert som.quantization_error(X) == quantization_error


@parametrize_dtypes
@pytest.mark.parametrize("n_features", [1, 2, 3])
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 5), (1, 1e5), (1e12, 0)])
def test_grid_search_matches_other_indexes(simd, dtype, n_features, scale, offset):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(403, n_features))
    weights[-3:] = weights[:3]
    X = rng.normal(size=(60_001, n_features))
    # Ties and outliers, in rows that the trial for choosing the index does not sample.
    X[1:400] = (weights[:399] + weights[1:400]) / 2
    X[400:450] *= np.geomspace(1, 1000, 50)[:, np.newaxis]
    X = (scale * (X + offset)).astype(dtype)
    som = mm.SOM.from_weights((scale * (weights + offset)).astype(dtype), (403,))
    winners = som.predict(X)
    distances = som.compute_bmu_distances(X)
    with override_thresholds(SEARCH_MIN_QUERIES_FOR_GRID=10**9):
        assert_array_equal(som.predict(X), winners)
        assert_array_equal(som.compute_bmu_distances(X), distances)


@parametrize_dtypes
@pytest.mark.parametrize("shape", [(1, 1), (4, 5), (2, 19), (18, 1)])
@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("params", [{}, {"lattice": "hexagonal"}, {"neighborhood": "bubble"}])
def test_tabulated_neighborhood_matches_sharded_online_rule(simd, dtype, shape, wrap, params):
    X = np.random.default_rng(0).random((200, 3)).astype(dtype)
    som = mm.SOM(shape, algorithm="online", wrap=wrap, sigma=3, sigma_end=0.1, **params)
    som.set_params(init="sample", max_iter=1, random_state=0)
    actual = som.fit(X).weights_
    with override_thresholds(SOM_ONLINE_MAX_TABULATED_SIDE_SUM=0):
        assert_array_equal(som.fit(X).weights_, actual)


def test_unit_sums_are_bit_identical_for_16_shards():
    X = np.random.default_rng(0).random((30_000, 4))
    som = mm.SOM((5, 5), max_iter=2)
    expected = som.fit(X).weights_
    estimate_speedup(lambda: som.fit(X), 16)
    assert_array_equal(som.weights_, expected)


@pytest.mark.parametrize("params", [{}, {"neighborhood": "bubble", "lattice": "hexagonal"}])
def test_batch_work_on_a_line_is_linear_in_units(params):
    X = np.random.default_rng(0).random((200, 2))

    def count_cycles(n_units):
        _native.start_trace(1)
        try:
            mm.SOM((n_units,), max_iter=2, **params).fit(X)
        finally:
            regions = _native.stop_trace()
        return sum(sum(region["task_cycles"]) for region in regions)

    assert count_cycles(30_000) < 15 * count_cycles(3000)


@pytest.mark.parametrize(
    ("n_samples", "n_features", "side", "metric"),
    [
        (250_000, 3, 16, "euclidean"),
        (200_000, 8, 10, "euclidean"),
        (20_000, 200, 20, "euclidean"),
        (50_000, 8, 20, "manhattan"),
    ],
)
def test_batch_epoch_divides_among_16_threads(n_samples, n_features, side, metric):
    X = np.random.default_rng(0).random((n_samples, n_features), np.float32)
    som = mm.SOM((side, side), metric=metric, init=X[: side * side], max_iter=1)
    assert estimate_speedup(lambda: som.fit(X), 16) >= 12


def test_sparse_batch_epoch_divides_among_16_threads():
    X = scipy.sparse.random_array((30_000, 2000), density=0.01, format="csr", rng=0)
    som = mm.SOM((10, 10), init=X[:100].toarray(), max_iter=1)
    assert estimate_speedup(lambda: som.fit(X), 16) >= 12


def make_clusters(n_samples, n_features, dtype):
    rng = np.random.default_rng(0)
    centers = 2 * rng.normal(size=(12, n_features))
    X = centers[rng.integers(12, size=n_samples)] + rng.normal(size=(n_samples, n_features))
    return X.astype(dtype)


@parametrize_dtypes
@pytest.mark.parametrize("standardize", [False, True])
def test_bounds_from_previous_epoch_do_not_change_fit(simd, dtype, standardize):
    # With more threads, these samples would be too few for the search that keeps bounds.
    mm.set_num_threads(1)
    X = make_clusters(17_003, 37, dtype)
    X[5::1000] *= 30
    X[100:200] = X[100]
    som = mm.SOM((10, 11), standardize=standardize, init=X[:110], sigma=1.5, max_iter=12)

    def compute_results():
        som.fit(X)
        return som.weights_, som.labels_, som.loss_curve_

    results = compute_results()
    with override_thresholds(SEARCH_MAX_HISTORY_BYTES=0):
        for actual, expected in zip(results, compute_results(), strict=True):
            assert_array_equal(actual, expected)


@parametrize_dtypes
def test_bounds_remain_valid_after_large_moves_and_duplicated_units(simd, dtype):
    mm.set_num_threads(1)
    X = make_clusters(17_003, 37, dtype)
    weights = X[:110].copy()
    history = _native.SearchHistory()
    for step in range(7):
        weights[step] = X[200 + step]
        weights[50 + step] = weights[100 - step]
        index = _native.NearestNeighbors(weights, metric="euclidean", expected_query_count=0)
        nearest = index.assign_samples(
            X, sums=None, sample_weight=None, has_missing=False, history=history
        )
        assert_array_equal(nearest["indices"], index.find_nearest(X, has_missing=False)["indices"])


def test_labels_match_samples_that_callback_has_shuffled_in_place():
    mm.set_num_threads(1)
    X = make_clusters(17_003, 37, np.float32)

    def shuffle_samples(model):
        if model.n_iter_ == 7:
            np.random.default_rng(0).shuffle(X)

    som = mm.SOM((10, 11), init=X[:110], sigma=1.5, max_iter=8, callback=shuffle_samples).fit(X)
    assert_array_equal(som.labels_, som.predict(X))


@pytest.mark.parametrize("n_features", [3, 39, 100])
def test_fused_unit_sums_match_blockwise_unit_sums(n_features):
    X = make_clusters(45_001, n_features, np.float64)
    sample_weight = np.linspace(1, 2, len(X))
    som = mm.SOM((5, 5), init=X[:25], max_iter=2)
    expected = som.fit(X, sample_weight=sample_weight).weights_
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "_MAX_BYTES_FOR_EAGER_CONVERSION", 0)
        som.fit(np.asfortranarray(X), sample_weight=sample_weight)
    assert_array_equal(som.weights_, expected)


@parametrize_dtypes
@pytest.mark.parametrize("n_features", [2, 5, 16, 39, 63, 140])
def test_pruned_search_matches_exhaustive_search(simd, dtype, n_features):
    rng = np.random.default_rng(0)
    frequencies = rng.normal(size=(2, n_features))
    weights = np.sin(rng.random((1201, 2)) @ frequencies).astype(dtype)
    X = np.sin(rng.random((2003, 2)) @ frequencies) + 0.01 * rng.normal(size=(2003, n_features))
    X[1:40] = (weights[:39] + weights[1:40]) / 2
    X[70:120] *= np.geomspace(1, 1e6, 50)[:, np.newaxis]
    X = X.astype(dtype)

    def search():
        index = _native.NearestNeighbors(weights, metric="euclidean", expected_query_count=0)
        nearest = index.find_nearest(X, has_missing=False)
        return nearest["indices"], nearest["distances"], index.find_nearest_two(X)

    results = search()
    with override_thresholds(
        SEARCH_MIN_QUERIES_FOR_INDEX=10**9, SEARCH_MIN_QUERIES_FOR_PCA_PRUNING=10**9
    ):
        for actual, expected in zip(results, search(), strict=True):
            assert_array_equal(actual, expected)


@pytest.mark.parametrize("steps_per_stage", [1, 3])
def test_long_schedule_does_not_depend_on_division_into_calls(steps_per_stage):
    schedule = Schedule(5, 0.1, 60_001, steps_per_stage=steps_per_stage)
    values = schedule.get_values(0, 61_000)
    parts = [schedule.get_values(start, 1000) for start in range(0, 61_000, 1000)]
    assert_array_equal(np.concatenate(parts), values)
    expected = [schedule.get_value(step) for step in range(0, 61_000, 77)]
    assert_allclose(values[::77], expected, rtol=1e-14)
