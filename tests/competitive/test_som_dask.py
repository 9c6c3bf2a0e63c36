"""The batch SOM on a Dask array."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm


@pytest.fixture
def X():
    X = np.random.default_rng(0).normal(size=(600, 5)) * [1, 2, 3, 4, 50]
    X[400::9, 1] = np.nan
    X[450] = np.nan
    return X


@pytest.mark.parametrize("params", [{}, {"standardize": True, "init": "sample", "random_state": 0}])
def test_fit_matches_local_fit(X, params):
    sample_weight = np.linspace(0, 1, 600)
    X_dask = da.from_array(X, chunks=((7, 0, 93, *[50] * 10), (2, 3)))
    som = mm.SOM(max_iter=3, **params).fit(X_dask, sample_weight=sample_weight)
    local_som = mm.SOM(max_iter=3, **params).fit(X, sample_weight=sample_weight)
    assert_allclose(som.weights_, local_som.weights_)
    assert_allclose(som.loss_curve_, local_som.loss_curve_)
    assert_array_equal(som.labels_, local_som.labels_, strict=True)
    assert_array_equal(som.hits(X_dask), local_som.hits(X), strict=True)
    assert som.quantization_error(X_dask) == som.quantization_error(X)
    assert som.topographic_error(X_dask) == som.topographic_error(X)


def test_unknown_chunk_sizes(X):
    X_dask = da.from_array(X, chunks=(100, 5))
    X_dask = X_dask[X_dask[:, 0] > 0]
    som = mm.SOM(max_iter=2).fit(X_dask)
    assert_allclose(som.weights_, mm.SOM(max_iter=2).fit(X[X[:, 0] > 0]).weights_)
    assert_array_equal(som.predict(X_dask).compute(), som.labels_)


@pytest.mark.parametrize(
    "method",
    [
        "winners",
        "transform",
        "anomaly_score",
        "embed_samples",
        "impute",
        "predict",
        "predict_proba",
    ],
)
def test_per_sample_results_are_lazy(X, method):
    computed_chunks = []

    def record_chunk(chunk):
        computed_chunks.append(chunk)
        return chunk

    som = mm.SOMClassifier((4, 5), max_iter=2).fit(X, np.where(X[:, 0] > 0, "up", "down"))
    X_dask = da.from_array(X, chunks=((250, 0, 350), 5)).map_blocks(record_chunk, meta=X[:0])
    expected = getattr(som, method)(X)
    actual = getattr(som, method)(X_dask)
    assert computed_chunks == []
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    som.weights_[:] = 0
    assert_array_equal(actual.compute(), expected, strict=True)


def test_invalid_dask_input_raises(X):
    X_dask = da.from_array(X, chunks=(100, 5))
    with pytest.raises(ValueError, match='algorithm="batch"'):
        mm.SOM(algorithm="online").fit(X_dask)
    with pytest.raises(ValueError, match="infinity"):
        mm.SOM().fit(da.where(X_dask > 100, np.inf, X_dask))
    with pytest.raises(ValueError, match="3 features"):
        mm.SOM(max_iter=1).fit(X).predict(X_dask[:, :3])
