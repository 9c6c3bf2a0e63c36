"""Exported models give the same predictions in ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import memistor as mm
from memistor import layers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_float_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])

X = np.random.default_rng(0).normal(size=(120, 5)) * [1, 2, 3, 4, 5] + 1
LABELS = X[:, :3].argmax(axis=1)
NETWORK_PARAMS = {"max_iter": 3, "learning_rate_init": 0.05, "random_state": 0}
IMAGE_LAYERS = [
    layers.Conv2D(4, (2, 3), stride=(1, 2), padding="same", activation="elu"),
    layers.MaxPool2D((2, 1)),
    layers.Dropout(0.1),
    layers.Conv2D(3, 2, padding=(1, 0)),
    layers.AvgPool2D(2),
    layers.Dense(6, "tanh"),
]
SEQUENCE_LAYERS = [
    layers.Conv1D(4, 4, padding="same"),
    layers.MaxPool1D(2),
    layers.Conv1D(3, 2, stride=2, activation="softsign"),
    layers.AvgPool1D(2),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def assert_export_matches(model, samples, path, dtype=None):
    mm.export_onnx(model, path, dtype=dtype)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, {"X": samples}), strict=True))
    assert len(session.run(None, {"X": samples[:1]})[0]) == 1

    tolerance = 1e-4 if samples.dtype == np.float32 else 1e-11
    expected = model.predict(samples)
    if is_regressor(model):
        assert names == ["variable"]
        expected = expected.reshape(len(samples), -1)
        assert_allclose(outputs["variable"], expected, rtol=tolerance, atol=tolerance)
        return
    assert names == (["label", "probabilities"] if is_classifier(model) else ["label"])
    assert_array_equal(outputs["label"], expected)
    if is_classifier(model):
        scores = (getattr(model, "predict_proba", None) or model.decision_function)(samples)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        assert outputs["probabilities"].dtype == samples.dtype
        assert_allclose(outputs["probabilities"], scores, rtol=tolerance, atol=tolerance)


@each_float_dtype
@pytest.mark.parametrize("activation", layers.ACTIVATIONS)
def test_every_activation(activation, dtype, path):
    model = mm.MLPRegressor(
        hidden_layer_sizes=(6, 4), activation=activation, output_activation=activation
    )
    model.set_params(standardize=True, **NETWORK_PARAMS).fit(X.astype(dtype), X[:, :2] / 10)
    assert_export_matches(model, np.vstack([X, 10 * X]).astype(dtype), path)


@each_float_dtype
def test_exponential_and_softmax_outputs(dtype, path):
    samples = X.astype(dtype)
    model = mm.MLPRegressor("poisson", 4, "tanh", **NETWORK_PARAMS)
    assert_export_matches(model.fit(samples, LABELS), samples, path)
    model.set_params(loss="cross_entropy", output_activation="softmax")
    assert_export_matches(model.fit(samples, np.eye(3)[LABELS]), samples, path)


@pytest.mark.parametrize(
    "y",
    [
        np.array(["a", "é", "猫"])[LABELS],
        np.array(["no", "yes"], object)[LABELS % 2],
        LABELS.astype(np.uint8) + 7,
        LABELS * 2**40,
        LABELS - 1.0,
        LABELS > 0,
        np.zeros(len(X), int),
        X[:, :2] > 1,
        np.eye(3)[LABELS],
    ],
)
def test_label_types(y, path):
    assert_export_matches(mm.MLPClassifier(5, **NETWORK_PARAMS).fit(X, y), X, path)
    convnet = mm.ConvNetClassifier([layers.Dense(5)], **NETWORK_PARAMS)
    assert_export_matches(convnet.fit(X, y), X.astype(np.float32), path)


@each_float_dtype
@pytest.mark.parametrize(
    ("hidden_layers", "shape", "data_format"),
    [
        (IMAGE_LAYERS, (9, 11), "auto"),
        (IMAGE_LAYERS, (9, 11, 1), "auto"),
        (IMAGE_LAYERS, (9, 11, 3), "auto"),
        (IMAGE_LAYERS, (3, 9, 11), "channels_first"),
        ([layers.Dense(4)], (3, 4, 2), "channels_first"),
        (SEQUENCE_LAYERS, (23,), "auto"),
        (SEQUENCE_LAYERS, (23, 2), "auto"),
        (SEQUENCE_LAYERS, (2, 23), "channels_first"),
    ],
)
def test_convnet_input_has_the_layout_of_fit(hidden_layers, shape, data_format, dtype, path):
    samples = np.random.default_rng(0).normal(size=(len(X), *shape)).astype(dtype)
    model = mm.ConvNetClassifier(hidden_layers, data_format=data_format, dtype=dtype)
    model.set_params(standardize=True, **NETWORK_PARAMS).fit(samples, LABELS).save(path)
    assert_export_matches(mm.load(path), samples, path)


@each_float_dtype
@pytest.mark.parametrize("y", [LABELS, np.where(LABELS, "a", "b")])
@pytest.mark.parametrize("model_class", [mm.HebbNet, mm.Perceptron, mm.Adaline, mm.Madaline])
def test_linear_classifiers_including_zero_net_input(model_class, y, dtype, path):
    samples = X.astype(dtype)
    model = model_class() if model_class is mm.HebbNet else model_class(random_state=0, max_iter=5)
    assert_export_matches(model.fit(samples, y), samples, path)
    model.intercept_[:] = 0
    assert_export_matches(model, 0 * samples, path)


@pytest.mark.parametrize("y", [X[:, 0], X[:, :2]])
def test_linear_regressor(y, path):
    assert_export_matches(mm.AdalineRegressor(random_state=0).fit(X, y), X, path)


@each_float_dtype
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("model_class", [mm.SOM, mm.SOMClassifier, mm.SOMClustering])
def test_som_including_missing_values(model_class, metric, standardize, dtype, path):
    model = model_class(
        shape=(8, 9), metric=metric, standardize=standardize, max_iter=3, random_state=0
    )
    model.fit(X[:60].astype(dtype), np.array(["a", "b", "c"])[LABELS[:60]])
    samples = np.vstack([X, 0 * X[:1], np.nan * X[:1]]).astype(dtype)
    samples[::3, 1] = np.nan
    assert_export_matches(model, samples, path)


def test_som_resolves_ties_far_from_the_origin(path):
    grid = np.indices((7, 7), np.float32).reshape(2, -1).T + 1e6
    assert_export_matches(mm.SOM.from_weights(grid[::2].copy(), (5, 5)), grid.copy(), path)


@pytest.mark.parametrize(
    "model", [mm.MLPClassifier(**NETWORK_PARAMS), mm.Adaline(), mm.SOM((3, 3))]
)
def test_dtype_converts_a_float64_model(model, path):
    model = clone(model).set_params(random_state=0).fit(X, LABELS)
    assert_export_matches(model, X.astype(np.float32), path, dtype="float32")


def test_feature_names_are_recorded(path):
    mm.export_onnx(mm.HebbNet().fit(pd.DataFrame(X, columns=list("abcde")), LABELS), path)
    metadata = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["feature_names"]) == list("abcde")


def test_failed_export_names_the_cause_and_keeps_the_file(path):
    path.write_bytes(b"previous")
    for model in (mm.MLPRegressor(), mm.ConvNetClassifier(), mm.Perceptron(), mm.SOM()):
        with pytest.raises(NotFittedError):
            mm.export_onnx(model, path)
    overflowing = mm.HebbNet().fit(X, LABELS)
    overflowing.coef_[0, 0] = 1e300
    for model, dtype, message in [
        (mm.Hopfield(), None, "no converter for memistor.Hopfield"),
        (make_pipeline(mm.MLPRegressor()), None, "use skl2onnx"),
        (mm.HebbNet().fit(X, LABELS.astype("datetime64[D]")), None, "no type for class labels"),
        (overflowing, np.float32, "coef_ .* too large for float32"),
        (overflowing, np.float16, "dtype must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            mm.export_onnx(model, path, dtype=dtype)
    assert path.read_bytes() == b"previous"
