"""The ConvNets as estimators: accuracy, reproducibility and input validation."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import memistor as mm
from feedforward.feedforward_helpers import ignore_convergence
from memistor.layers import AvgPool2D, Conv2D, Dense, Dropout, MaxPool2D

pytestmark = ignore_convergence

DIGITS = load_digits()
IMAGES = DIGITS.images / 16
LABELS = DIGITS.target
LAYERS = [Conv2D(5, 3, padding="same"), MaxPool2D(2), Dropout(0.1), Conv2D(18, 2), Dense(20)]


@pytest.mark.parametrize(
    "params", [{"batch_size": 32, "max_iter": 15}, {"solver": "lbfgs", "max_iter": 60}]
)
def test_default_layers_classify_digits(params):
    model = mm.ConvNetClassifier(random_state=0, **params).fit(IMAGES[::2], LABELS[::2])
    assert model.score(IMAGES[1::2], LABELS[1::2]) > 0.93
    assert [W.shape for W in model.coefs_] == [(3, 3, 1, 16), (256, 64), (64, 10)]
    assert model.coefs_[0].dtype == np.float32


@pytest.mark.parametrize("batch_size", [1, 32])
def test_dense_only_convnet_is_bit_identical_to_mlp(batch_size):
    params = {"dropout": 0.2, "batch_size": batch_size, "max_iter": 2, "random_state": 0}
    convnet = mm.ConvNetClassifier([Dense(20)], dtype="float64", **params).fit(IMAGES, LABELS)
    X = IMAGES.reshape(-1, 64)
    mlp = mm.MLPClassifier(20, **params).fit(X, LABELS)
    assert_array_equal(convnet.predict_proba(IMAGES), mlp.predict_proba(X))


@pytest.mark.parametrize("batch_size", [1, 5, 75, 300])
def test_results_are_bit_identical_for_every_thread_count(batch_size):
    results = []
    for thread_count in (1, 2, 7):
        mm.set_num_threads(thread_count)
        model = mm.ConvNetClassifier(LAYERS, batch_size=batch_size, max_iter=1, random_state=0)
        model.fit(IMAGES[:700], LABELS[:700])
        results.append((model.predict_proba(IMAGES).tobytes(), model.loss_curve_))
    assert results[0] == results[1] == results[2]
    assert_array_equal(model.predict_proba(IMAGES[:1]), model.predict_proba(IMAGES)[:1])


@pytest.mark.parametrize("dtype", [np.float32, "float64", np.dtype(np.float64)])
def test_resumed_training_is_bit_identical_to_single_fit(dtype, tmp_path):
    model = mm.ConvNetClassifier(LAYERS, max_iter=1, warm_start=True, dtype=dtype, random_state=0)
    single_fit_model = clone(model).set_params(max_iter=3).fit(IMAGES, LABELS)
    model.fit(IMAGES, LABELS).save(tmp_path / "model")
    loaded_model = mm.load(tmp_path / "model")
    assert loaded_model.get_params() == model.get_params()
    unpickled_model = pickle.loads(pickle.dumps(loaded_model.fit(IMAGES, LABELS)))
    unpickled_model.partial_fit(IMAGES, LABELS)
    expected = single_fit_model.predict_proba(IMAGES)
    assert_array_equal(unpickled_model.predict_proba(IMAGES), expected)


@pytest.mark.parametrize(
    "convert_input",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        list,
        lambda images: images.astype(np.uint8),
        lambda images: images.astype(">f8"),
        lambda images: images[..., np.newaxis],
        lambda images: np.repeat(images, 2, axis=1)[:, ::2],
    ],
)
def test_input_format_does_not_change_results(convert_input):
    images = DIGITS.images[:60]
    model = mm.ConvNetClassifier(LAYERS, max_iter=1, random_state=0)
    expected = clone(model).fit(images, LABELS[:60]).predict_proba(images)
    model.fit(convert_input(images), LABELS[:60])
    assert_array_equal(model.predict_proba(images), expected)
    assert_array_equal(model.predict_proba(convert_input(images)), expected)


def test_grid_search_over_layers():
    model = mm.ConvNetClassifier(max_iter=5, batch_size=16, random_state=0)
    search = GridSearchCV(model, {"layers": [[AvgPool2D(8)], [Conv2D(8, 3)]]}, cv=2)
    assert search.fit(IMAGES[:400], LABELS[:400]).best_params_ == {"layers": [Conv2D(8, 3)]}


@pytest.mark.parametrize(
    ("layers", "images", "expected_message"),
    [
        ([Conv2D(4, 5), Conv2D(4, 5)], IMAGES, r"layers\[1\].*\(4, 4, 4\).*\(5, 5\)"),
        ([MaxPool2D(9)], IMAGES, r"MaxPool2D\(size=9\).*\(8, 8, 1\)"),
        ([Dense(5), Conv2D(1, 1)], IMAGES, r"\(5,\).*requires images"),
        ([Conv2D(1, 1)], DIGITS.data, r"\(64,\).*requires images"),
        ([Conv2D(1, 1)], IMAGES[..., None, None], "must hold non-empty images"),
        ([Conv2D(1, 1)], IMAGES[:, :0], "must hold non-empty images"),
        ([Conv2D(1, 1)], IMAGES * np.nan, "NaN"),
        ([Conv2D(1, 1)], [[[1, 2]], [[1]]], "ragged"),
        ([Conv2D], IMAGES, "memistor.layers"),
    ],
)
def test_invalid_layers_or_images_raise_value_error(layers, images, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.ConvNetClassifier(layers).fit(images, LABELS)


@pytest.mark.parametrize("X", [IMAGES[0], DIGITS.data, IMAGES.reshape(-1, 4, 16), IMAGES[0, 0]])
def test_predict_rejects_other_sample_shape(X):
    model = mm.ConvNetClassifier(max_iter=1).fit(IMAGES[:20], LABELS[:20])
    with pytest.raises(ValueError, match=r"expected \(n_samples, 8, 8, 1\)"):
        model.predict(X)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        model_class(
            [Dense(30)], max_iter=30, learning_rate_init=0.02, dtype=np.float64, random_state=0
        )
        for model_class in (mm.ConvNetClassifier, mm.ConvNetRegressor)
    ]
)
def test_sklearn_estimator_checks_on_2d_input(estimator, check):
    check(estimator)
