"""The `standardize` parameter of a SOM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_standardize_equals_scaled_input_with_weights_in_original_units(algorithm, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4)) @ rng.normal(size=(4, 4)) * [1e-3, 1, 50, 1e4] + [0, 7, -90, 1e6]
    X[::7, 1] = np.nan
    mean = np.nanmean(X, axis=0)
    scale = np.nanstd(X, axis=0)
    X_scaled = (X - mean) / scale
    params = {"algorithm": algorithm, "metric": metric, "max_iter": 3, "random_state": 0}
    som = mm.SOM(standardize=True, **params).fit(X)
    expected = mm.SOM(**params).fit(X_scaled)
    assert_allclose((som.weights_ - mean) / scale, expected.weights_, atol=1e-9)
    assert_allclose(som.transform(X), expected.transform(X_scaled), atol=1e-9)
    assert_allclose(som.u_matrix(), expected.u_matrix(), atol=1e-9)
    assert_array_equal(som.cluster(4), expected.cluster(4))


def test_constant_feature_has_scale_one():
    X = np.column_stack([np.arange(1000), np.full(1000, 0.1)])
    assert_allclose(mm.SOM((4,), standardize=True).fit(X).scale_, [np.arange(1000).std(), 1])


def test_underflowing_variance_raises():
    with pytest.raises(ValueError, match="too small to square"):
        mm.SOM(standardize=True).fit([[1e-200], [3e-200]])


def test_single_sample_in_first_partial_fit_raises():
    with pytest.raises(ValueError, match="got 1 sample"):
        mm.SOM((2,), standardize=True).partial_fit([[1, 2]])


def test_partial_fit_sets_scale_when_feature_first_varies():
    som = mm.SOM((2,), standardize=True).partial_fit([[-1, 5], [1, 5]])
    assert_array_equal(som.partial_fit([[7, 5], [9, np.nan]]).scale_, [1, 1])
    assert_allclose(som.partial_fit([[0, 305], [4, -295]]).scale_, [1, 300])
    assert_allclose(som.partial_fit([[0, 1e4]]).scale_, [1, 300])
