"""The default shape and the initial weights of a SOM."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm


def get_initial_weights(X, shape, **params):
    """Train with a learning rate too small to change any weight."""
    som = mm.SOM(shape, algorithm="online", learning_rate=1e-300, learning_rate_end=0, max_iter=1)
    return som.set_params(**params).fit(X).weights_


@pytest.mark.parametrize(
    ("feature_scales", "aspect_ratio"), [([1, 1, 0.1], 1), ([1, 3, 0.1], 3), ([99, 1], 5)]
)
def test_default_shape_follows_principal_components(feature_scales, aspect_ratio):
    X = np.random.default_rng(0).normal(size=(2500, len(feature_scales))) * feature_scales
    n_rows, n_columns = mm.SOM(max_iter=1).fit(X).shape_
    assert n_rows * n_columns == pytest.approx(250, rel=0.05)
    assert n_columns / n_rows == pytest.approx(aspect_ratio, rel=0.15)


def test_default_shape_is_square_for_constant_data():
    assert mm.SOM(max_iter=1).fit(np.full((49, 3), 0.1)).shape_ == (6, 6)


def test_default_shape_ignores_outlier():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[0, 0] = 1e5
    n_rows, n_columns = mm.SOM(max_iter=1).fit(X).shape_
    assert n_columns / n_rows < 1.3


def test_default_unit_count_is_capped():
    X = np.random.default_rng(0).random((50, 2))
    som = mm.SOM(max_iter=1).fit(X, sample_weight=np.full(50, 1e6))
    assert len(som.weights_) == pytest.approx(2500, rel=0.02)


def test_oversized_shape_raises():
    with pytest.raises(ValueError, match="1000000, 1000000"):
        mm.SOM((10**6, 10**6)).fit([[0.0]])


@pytest.mark.parametrize("n_zero_columns", [0, 300])
def test_pca_init_spans_principal_components(n_zero_columns):
    X = np.random.default_rng(0).normal(size=(300, 4)) * [0.1, 50, 1, 5] + 1000
    X = np.pad(X, ((0, 0), (0, n_zero_columns)))
    grid = get_initial_weights(X, (9, 4)).reshape(9, 4, -1)
    assert_allclose(grid.mean(axis=(0, 1)), X.mean(axis=0))
    long_side = abs(grid[-1, 0] - grid[0, 0])
    short_side = abs(grid[0, -1] - grid[0, 0])
    assert (long_side.argmax(), short_side.argmax()) == (1, 3)
    expected_ratio = X[:, 1].std() / X[:, 3].std()
    assert long_side.max() / short_side.max() == pytest.approx(expected_ratio, rel=0.02)


def test_sample_init_draws_distinct_samples_with_nonzero_weight():
    X = np.repeat(np.arange(1.0, 8), [500, 1, 1, 1, 1, 1, 1])[:, np.newaxis]
    assert sorted(get_initial_weights(X, (7,), init="sample").ravel()) == list(range(1, 8))
    som = mm.SOM((7,), init="sample", sigma=0, max_iter=1).fit(X, sample_weight=X[:, 0] > 4)
    assert set(som.weights_.ravel()) == {5, 6, 7}


@pytest.mark.parametrize("columns", [["a", "b"], [10, 20]])
def test_init_frame_with_reordered_columns_raises(columns):
    frame = pd.DataFrame([[0.0, 1], [2, 3]], columns=columns)
    assert_array_equal(mm.SOM((2,), init=frame, sigma=0).fit(frame).weights_, frame)
    with pytest.raises(ValueError, match="same order"):
        mm.SOM((2,), init=frame[columns[::-1]]).fit(frame)


def test_from_weights_infers_shape_from_three_dimensions():
    som = mm.SOM.from_weights(np.zeros((2, 3, 4)), None)
    assert (som.shape_, som.n_iter_) == ((2, 3), 0)


def test_from_weights_with_invalid_argument_raises():
    with pytest.raises(ValueError, match="requires shape"):
        mm.SOM.from_weights(np.zeros((6, 4)), None)
    with pytest.raises(ValueError, match="weights contains NaN"):
        mm.SOM.from_weights([[np.nan]], (1,))
    with pytest.raises(ValueError, match=r"weights has shape \(6, 4\); expected .* \(5, 4\)"):
        mm.SOM.from_weights(np.zeros((6, 4)), (5,))


@pytest.mark.parametrize(
    ("n_classes", "n_repeats", "params"),
    [
        *((n_classes, 100, {}) for n_classes in (3, 4, 5, 12, 50)),
        (100, 50, {}),
        (50, np.arange(5, 205, 4), {"standardize": True}),
        (20, 10, {"lattice": "hexagonal", "wrap": True}),
        (30, 20, {"neighborhood": "bubble", "metric": "cosine"}),
        (30, 1, {"shape": (14, 9)}),
        (10, 1, {"shape": (25,)}),
    ],
)
def test_one_hot_samples_get_separate_units(n_classes, n_repeats, params):
    y = np.repeat(np.arange(n_classes), n_repeats)
    som = mm.SOMClassifier(**params).fit(np.eye(n_classes)[y], y)
    assert som.score(np.eye(n_classes), range(n_classes)) == 1


@pytest.mark.parametrize(
    "second_codes", [np.eye(8), np.array([[0], [1]])], ids=["one_hot", "binary"]
)
def test_combinations_of_two_categorical_variables_get_separate_units(second_codes):
    y = np.arange(4000) % 80
    first_category, second_category = np.divmod(y, len(second_codes))
    first_codes = np.eye(80 // len(second_codes))
    X = np.hstack([first_codes[first_category], second_codes[second_category]])
    assert mm.SOMClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("n_features", "n_levels"), [(7, 2), (8, 2), (4, 4)])
def test_discrete_features_preserve_topology(n_features, n_levels):
    X = np.random.default_rng(0).integers(0, n_levels, (5000, n_features))
    assert mm.SOM().fit(X).topographic_error(X) < 0.03


def test_symmetric_grid_preserves_topology():
    X = np.indices([3] * 4).reshape(4, -1).T
    assert mm.SOM((10, 10)).fit(X).topographic_error(X) < 0.1


def test_duplicated_samples_near_a_plane_preserve_topology():
    X = np.random.default_rng(0).normal(size=(80, 4)) * [3, 2, 1, 1]
    assert mm.SOM().fit(X.repeat(50, axis=0)).topographic_error(X) < 0.03
