"""The U-matrix, hit counts, anomaly scores, errors and embeddings of a SOM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

import memistor as mm


def make_separated_blobs(n_clusters):
    return make_blobs(100 * n_clusters, centers=12 * np.eye(6)[:n_clusters], random_state=0)


@pytest.mark.parametrize(
    ("metric", "distance"), [("euclidean", 5), ("manhattan", 7), ("cosine", 1)]
)
def test_u_matrix_uses_metric(metric, distance):
    som = mm.SOM.from_weights([[3, 0], [0, 4], [0, 4]], (3,), metric=metric)
    assert_allclose(som.u_matrix(), [distance, distance / 2, 0])


def test_hits_have_lattice_shape():
    som = mm.SOM.from_weights(np.arange(6.0).reshape(2, 3, 1), (2, 3))
    assert_array_equal(som.hits([[0], [4.2], [3.9]]), [[1, 0, 0], [0, 2, 0]])


def test_outlier_has_highest_anomaly_score():
    X, _ = make_separated_blobs(3)
    scores = mm.SOM().fit(X).anomaly_score(np.vstack([X, np.full(6, 9)]))
    assert scores.argmax() == len(X)


def test_quantization_error_is_not_squared():
    assert mm.SOM.from_weights(np.zeros((1, 2)), (1,)).quantization_error([[3, 4]]) == 5


def test_score_uses_sample_weight():
    som = mm.SOM.from_weights([[0]], (1,))
    assert som.score([[1], [5], [np.nan]], sample_weight=[3, 1, 9]) == pytest.approx(-2)


@pytest.mark.parametrize("is_in_training_data", [False, True])
@pytest.mark.parametrize("n_features", [2, 10])
@pytest.mark.parametrize("n_groups", [1, 25])
def test_outliers_rank_first(n_groups, n_features, is_in_training_data):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5025, n_features))
    directions = rng.normal(size=(n_groups, n_features))
    X[:25] = 0.3 * X[:25] + 8 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    som = mm.SOM().fit(X if is_in_training_data else X[25:])
    assert roc_auc_score(np.arange(len(X)) < 25, som.anomaly_score(X)) > 0.999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("params", [{}, {"standardize": True}, {"metric": "manhattan"}])
def test_sample_with_one_huge_value_ranks_first(params, dtype):
    X = np.random.default_rng(0).normal(size=(1000, 4)).astype(dtype)
    X[7, 2] = 2**31
    assert mm.SOM(**params).fit(X).anomaly_score(X).argmax() == 7


@pytest.mark.parametrize("is_in_training_data", [False, True])
def test_outliers_between_many_small_clusters_rank_first(is_in_training_data):
    centers = 8 * np.indices((7, 7)).reshape(2, -1).T
    inliers, _ = make_blobs(4900, centers=centers, cluster_std=0.3, random_state=0)
    X = np.vstack([centers[:40:8] + 4, inliers])
    som = mm.SOM().fit(X if is_in_training_data else inliers)
    assert roc_auc_score(np.arange(len(X)) < 5, som.anomaly_score(X)) > 0.999


def test_distant_group_of_four_percent_ranks_first():
    X = np.random.default_rng(0).normal(size=(2500, 5))
    X[:100, 0] += 8
    assert roc_auc_score(np.arange(len(X)) < 100, mm.SOM().fit(X).anomaly_score(X)) > 0.999


def test_anomaly_score_combines_distance_and_isolation():
    # Four units count as four samples, of which the nearest two support a winner.
    som = mm.SOM.from_weights([[0], [4], [5], [17]], (4,))
    X = [[-3], [22], [np.nan]]
    assert_allclose(som.compute_bmu_distances(X[:2]), [3, 5])
    assert_allclose(som.anomaly_score(X), [5, 13, np.nan])
    assert_allclose(som.score_samples(X), [-5, -13, np.nan])


@pytest.mark.parametrize("method", ["anomaly_score", "embed_samples"])
def test_result_does_not_depend_on_other_samples(method):
    X, _ = make_separated_blobs(3)
    query = getattr(mm.SOM().fit(X), method)
    assert_array_equal(query(X[5:6]), query(X)[5:6])


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_units_embed_at_their_positions(metric, lattice, wrap):
    weights = np.random.default_rng(0).normal(size=(8, 9, 3))
    som = mm.SOM.from_weights(weights, lattice=lattice, wrap=wrap, metric=metric)
    assert_allclose(som.embed_samples(som.weights_), som.positions_, atol=1e-5)


def test_embedding_is_continuous_and_follows_a_regular_lattice():
    som = mm.SOM.from_weights(np.moveaxis(np.indices((10, 12)), 0, -1))
    path = np.linspace([1, 1.3], [8, 9.6], 2000)
    embedding = som.embed_samples(path)
    assert np.abs(np.diff(embedding, axis=0)).max() < 0.02
    assert_allclose(embedding, path, atol=0.15)


def test_embedding_crosses_periodic_boundary():
    angles = np.append(np.arange(10), 9.5 + 0.2) * 2 * np.pi / 10
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    ring = mm.SOM.from_weights(points[:10], (10,), wrap=True)
    assert_allclose(ring.embed_samples(points[10:]), [[0, -0.3]], atol=0.15)


@pytest.mark.parametrize("shape", [(1,), (2,), (3, 3)])
def test_embedding_of_identical_units_and_all_nan_sample(shape):
    som = mm.SOM.from_weights(np.zeros((np.prod(shape), 2)), shape)
    embedding = som.embed_samples([[0, 0], [1, np.nan], [np.nan, np.nan]])
    assert_array_equal(np.isnan(embedding).any(axis=1), [False, False, True])
