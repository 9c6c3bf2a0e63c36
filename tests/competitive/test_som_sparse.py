"""A SOM on sparse rows gives the results of the dense rows, without making them dense."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from memistor._competitive.codebook import Codebook, FeatureScaler
from memistor._competitive.som.dataset import BlockDataset

parametrize_metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
parametrize_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def make_sparse_rows(n_samples, n_features, dtype=np.float64, density=0.05):
    return scipy.sparse.random_array(
        (n_samples, n_features), density=density, format="csr", dtype=dtype, rng=0
    )


def assert_search_matches_dense(X, codebook, *, compare_second=True):
    sparse = BlockDataset(X, X.dtype)
    dense = BlockDataset(X.toarray(), X.dtype)
    actual = sparse.assign_units(codebook, compute_sums=True)
    expected = dense.assign_units(codebook, compute_sums=True)
    assert_array_equal(actual.winners, expected.winners)
    assert_array_equal(actual.unit_sums, expected.unit_sums)
    assert_allclose(actual.distances, expected.distances, rtol=50 * np.finfo(X.dtype).eps)
    if compare_second:
        assert_array_equal(
            sparse.find_two_nearest_units(codebook), dense.find_two_nearest_units(codebook)
        )


@parametrize_metrics
@parametrize_dtypes
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n_units", [1, 37])
def test_search_matches_dense_rows(metric, dtype, standardize, n_units):
    rng = np.random.default_rng(0)
    X = make_sparse_rows(300, 61, dtype)
    assert (np.diff(X.indptr) == 0).any()
    mean, scale = (rng.random((2, 61)) + 0.1).astype(dtype)
    scaler = FeatureScaler(mean, scale) if standardize else FeatureScaler()
    weights = (rng.random((n_units, 61)) ** 8).astype(dtype)
    assert_search_matches_dense(X, Codebook(weights, metric, scaler))


@parametrize_metrics
@parametrize_dtypes
def test_near_ties_are_resolved_as_for_dense_rows(metric, dtype):
    # A row of norm 1 is equally far from all such rows that share no feature with it.
    X = make_sparse_rows(400, 500, dtype, density=0.02)
    X = X[np.diff(X.indptr) > 0]
    X.data /= np.repeat(scipy.sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    units = X[:10].toarray()
    weights = np.concatenate([units + 1e-30, units + 1e-12, units, units])
    assert_search_matches_dense(X, Codebook(weights, metric), compare_second=metric != "cosine")


@parametrize_metrics
def test_batch_fit_matches_dense_rows(metric):
    X = make_sparse_rows(500, 80)
    sample_weight = np.linspace(1, 2, 500)
    som = mm.SOM((4, 5), metric=metric, max_iter=5)
    actual = som.fit(X, sample_weight=sample_weight).weights_
    assert_array_equal(actual, som.fit(X.toarray(), sample_weight=sample_weight).weights_)


def test_standardization_matches_dense_rows():
    X = make_sparse_rows(200, 60).toarray()
    X[:, 0] = 1e9 + np.arange(200)
    X[:, 1] = 0.1
    X[:, 2] = 0
    X[0] = 0
    sample_weight = np.linspace(0, 1, 200)
    actual, expected = (
        mm.SOM((3, 3), standardize=True, max_iter=2).fit(rows, sample_weight=sample_weight)
        for rows in (scipy.sparse.csr_array(X), X)
    )
    assert_allclose(actual.mean_, expected.mean_, rtol=1e-13)
    assert_allclose(actual.scale_, expected.scale_, rtol=1e-13)
    assert_array_equal(actual.labels_, expected.labels_)


@pytest.mark.parametrize(
    "params", [{}, {"metric": "cosine"}, {"metric": "manhattan"}, {"standardize": True}]
)
def test_only_a_bounded_number_of_rows_is_made_dense(params, monkeypatch):
    X = make_sparse_rows(5000, 10_000, density=0.001)
    dense_row_counts = []
    get_rows = BlockDataset.__getitem__

    def record_rows(dataset, index):
        rows = get_rows(dataset, index)
        dense_row_counts.append(len(rows))
        return rows

    monkeypatch.setattr(BlockDataset, "__getitem__", record_rows)
    som = mm.SOM((3, 3), max_iter=2, **params).fit(X)
    som.predict(X), som.quantization_error(X), som.topographic_error(X), som.hits(X)
    assert sum(dense_row_counts) < 1000
