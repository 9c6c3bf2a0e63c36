"""`to_sklearn` returns an estimator that predicts, trains and converts with skl2onnx."""

import warnings

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import memistor as mm
from feedforward.feedforward_helpers import (
    LABELS,
    X,
    create_classifier,
    get_weight_bytes,
    ignore_convergence,
)

with warnings.catch_warnings(action="ignore"):
    # skl2onnx 1.21 imports an experimental module for which scikit-learn 1.10 warns.
    import skl2onnx

pytestmark = ignore_convergence


def create_regressor(**params):
    return mm.MLPRegressor(**{"hidden_layer_sizes": 4, "max_iter": 3, "random_state": 0} | params)


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "bipolar_sigmoid", "identity"])
@pytest.mark.parametrize("y", [LABELS, np.where(LABELS, "a", "b"), (X[:, :2] > 0) * 1, X > 0])
def test_classifier_predicts_identically_and_resumes(activation, y):
    model = create_classifier(activation=activation, standardize=True, dropout=0.1).fit(X, y)
    weight_bytes = get_weight_bytes(model)
    converted = model.to_sklearn()
    assert type(converted) is neural_network.MLPClassifier
    assert_array_equal(converted.predict(X), model.predict(X))
    assert_allclose(converted.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert_array_equal(mm.MLPClassifier.from_sklearn(converted).predict(X), model.predict(X))
    assert len(converted.partial_fit(X, y).loss_curve_) == len(model.loss_curve_) + 1
    assert get_weight_bytes(model) == weight_bytes


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "poisson"},
        {"loss": "absolute_error"},
        {"solver": "lm", "alpha": "auto"},
        {"early_stopping": True},
        {"random_state": np.random.default_rng(0)},
        {"random_state": 2**40},
    ],
)
def test_regressor_predicts_identically_and_resumes(params):
    y = 100 * X[:, :2] ** 2
    model = create_regressor(warm_start=True, **params).fit(X, y)
    converted = model.to_sklearn()
    assert_allclose(converted.predict(X), model.predict(X), atol=1e-9)
    assert converted.fit(X, y).n_iter_ > 0


@pytest.mark.parametrize("params", [{"activation": "elu"}, {"output_activation": "tanh"}])
def test_unsupported_activation_raises_value_error(params):
    ((name, value),) = params.items()
    with pytest.raises(ValueError, match=f"no {name}='{value}'"):
        create_regressor(**params).fit(X, X[:, 0]).to_sklearn()


@pytest.mark.parametrize("create_model", [create_classifier, create_regressor])
def test_skl2onnx_converts_pipeline(create_model):
    samples = X.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), create_model()).fit(samples, LABELS)
    converted = make_pipeline(pipeline[0], pipeline[1].to_sklearn())
    content = skl2onnx.to_onnx(converted, samples[:1]).SerializeToString()
    outputs = onnxruntime.InferenceSession(content).run(None, {"X": samples})
    assert_allclose(outputs[0].ravel(), pipeline.predict(samples), atol=1e-5)
