"""NaN in the input of a SOM, and imputation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm


def make_collinear_samples():
    """Return samples on a line through the origin, and a copy with 20% of the values missing."""
    rng = np.random.default_rng(0)
    X_complete = np.outer(rng.random(500), [1, 2, -1])
    return X_complete, np.where(rng.random(X_complete.shape) < 0.2, np.nan, X_complete)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("init", ["pca", "sample"])
def test_impute_outperforms_column_means_and_keeps_known_values(algorithm, init):
    X_complete, X = make_collinear_samples()
    is_missing = np.isnan(X)
    imputed = mm.SOM(algorithm=algorithm, init=init, random_state=0).fit(X).impute(X)
    assert_array_equal(imputed[~is_missing], X_complete[~is_missing])
    mean_imputed = np.where(is_missing, np.nanmean(X, axis=0), X)
    assert np.abs(imputed - X_complete).mean() < np.abs(mean_imputed - X_complete).mean() / 4
    assert_array_equal(np.isnan(X), is_missing)


def test_impute_preserves_precision_and_sparsity():
    X_complete, X = make_collinear_samples()
    som = mm.SOM().fit(X.astype(np.float32))
    assert_array_equal(som.impute(X_complete), X_complete)
    assert_array_equal(som.impute(scipy.sparse.csr_array(X)).toarray(), som.impute(X))


def test_impute_returns_dataframe_for_dataframe():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": [4.0, 5, 6]}, index=[7, 8, 9])
    pd.testing.assert_frame_equal(mm.SOM((1,)).fit(frame).impute(frame), frame.fillna(2))


@pytest.mark.parametrize("standardize", [False, True])
def test_impute_with_cosine_metric_scales_winner_to_sample(standardize):
    X_complete, X = make_collinear_samples()
    som = mm.SOM(metric="cosine", standardize=standardize).fit(X_complete)
    has_values = ~np.isnan(X).all(axis=1)
    assert_allclose(som.impute(X)[has_values], X_complete[has_values], atol=1e-6)


def test_all_nan_sample_is_ignored_in_fit_and_maps_to_codebook_mean():
    X = np.random.default_rng(0).random((100, 3))
    X_all_nan = np.full((30, 3), np.nan)
    X_padded = np.vstack([X, X_all_nan])
    som = mm.SOM().fit(X_padded)
    expected = mm.SOM().fit(X)
    assert_allclose(som.weights_, expected.weights_)
    assert_allclose(som.loss_curve_, expected.loss_curve_)
    assert som.quantization_error(X_padded) == som.quantization_error(X)
    assert som.topographic_error(X_padded) == som.topographic_error(X)
    assert som.labels_[-1] == som.predict([som.weights_.mean(axis=0)])
    with pytest.raises(ValueError, match="only NaN"):
        som.quantization_error(X_all_nan)
    assert_allclose(som.partial_fit(X_all_nan).weights_, expected.weights_)


def test_error_names_all_nan_column():
    with pytest.raises(ValueError, match=r"only NaN in the columns \['b'\]"):
        mm.SOM().fit(pd.DataFrame({"a": [1, 2], "b": [np.nan, np.nan]}))


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("other_value", [0, np.nan])
def test_infinity_raises_when_input_also_contains_zero_or_nan(container, other_value):
    with pytest.raises(ValueError, match="infinity"):
        mm.SOM().fit(container([[other_value, 1], [2, np.inf]]))


def test_pandas_na_is_missing_value():
    frame = pd.DataFrame({"a": pd.array([1, None, 3, 4], "Int64"), "b": [1.0, 2, np.nan, 5]})
    expected = mm.SOM().fit([[1, 1], [np.nan, 2], [3, np.nan], [4, 5]])
    assert_array_equal(mm.SOM().fit(frame).weights_, expected.weights_)
