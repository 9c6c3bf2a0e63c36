"""Conversion of a fitted MLP to the scikit-learn estimator of the same name."""

import copy
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import LabelBinarizer

from memistor._feedforward.base import BaseNetwork

_SKLEARN_ACTIVATIONS = {
    "identity": "identity",
    "logistic": "logistic",
    "sigmoid": "logistic",
    "tanh": "tanh",
    "bipolar_sigmoid": "tanh",
    "relu": "relu",
}


def convert_to_sklearn(model: BaseNetwork) -> BaseEstimator:
    """Return an estimator that predicts as `model` does, and that can resume training."""
    model._check_fitted()
    model._validate_params()
    _check_activations(model)
    is_regressor = not is_classifier(model)
    estimator = neural_network.MLPRegressor() if is_regressor else neural_network.MLPClassifier()
    estimator.set_params(**_convert_params(model, estimator.get_params()))
    for name in model._get_schema().annotations:
        if name.endswith("_") and name in vars(model):
            setattr(estimator, name, copy.deepcopy(getattr(model, name)))

    estimator.coefs_ = [np.array(W, model._training.dtype) for W in model.coefs_]
    estimator.intercepts_ = [np.array(b, model._training.dtype) for b in model.intercepts_]
    if model.activation == "bipolar_sigmoid":
        # The bipolar sigmoid is tanh(x / 2).
        for array in estimator.coefs_[:-1] + estimator.intercepts_[:-1]:
            array /= 2
    if not is_regressor:
        is_multilabel = model.out_activation_ == "logistic" and model.n_outputs_ > 1
        labels = np.eye(2, model.n_outputs_, dtype=int) if is_multilabel else estimator.classes_
        estimator._label_binarizer = LabelBinarizer().fit(labels)
    _initialize_stopping_state(estimator)
    return estimator


def _check_activations(model: BaseNetwork) -> None:
    if model.activation not in _SKLEARN_ACTIVATIONS:
        raise ValueError(
            f"scikit-learn has no activation={model.activation!r}; to_sklearn supports "
            f"{list(_SKLEARN_ACTIVATIONS)}. memistor.export_onnx supports every activation."
        )
    if not is_classifier(model) and model.out_activation_ not in ("identity", "exp"):
        raise ValueError(
            f"scikit-learn has no output_activation={model.out_activation_!r}; to_sklearn supports "
            "'identity'. memistor.export_onnx supports every activation."
        )


def _convert_params(model: BaseNetwork, defaults: dict[str, Any]) -> dict[str, Any]:
    params = {name: copy.deepcopy(getattr(model, name, defaults[name])) for name in defaults}
    params["activation"] = _SKLEARN_ACTIVATIONS[model.activation]
    if "loss" in params:
        params["loss"] = "poisson" if model.out_activation_ == "exp" else "squared_error"
    if model.solver == "lm":
        params["solver"] = "lbfgs"
    if model.alpha == "auto":
        params["alpha"] = getattr(model, "alpha_", defaults["alpha"])
    seed = model.random_state
    is_wide_seed = isinstance(seed, int | np.integer) and seed >= 2**32
    if is_wide_seed or isinstance(seed, np.random.Generator):
        params["random_state"] = model._training.seed % 2**32
    return params


def _initialize_stopping_state(estimator: BaseEstimator) -> None:
    """Set what scikit-learn creates in a first fit, and reads in `partial_fit` or a warm start."""
    estimator._no_improvement_count = 0
    estimator._best_coefs = copy.deepcopy(estimator.coefs_)
    estimator._best_intercepts = copy.deepcopy(estimator.intercepts_)
    if estimator.best_loss_ is None and not estimator.early_stopping:
        estimator.best_loss_ = np.inf
    if estimator.validation_scores_ is None and estimator.early_stopping:
        estimator.validation_scores_ = []
        estimator.best_validation_score_ = -np.inf
