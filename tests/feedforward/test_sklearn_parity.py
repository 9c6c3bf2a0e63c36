"""The MLPs compared with those of the installed scikit-learn."""

import copy
import inspect
import warnings
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

import memistor as mm
from feedforward.feedforward_helpers import ignore_convergence

pytestmark = ignore_convergence


class Problem(NamedTuple):
    class_name: str
    params: dict
    y: np.ndarray


RNG = np.random.default_rng(0)
X = RNG.normal(size=(103, 6))
TARGETS = X @ RNG.normal(size=(6, 3)) / 2 + RNG.normal(size=(103, 3)) / 4
SAMPLE_WEIGHT = RNG.uniform(0, 3, 103) * (RNG.random(103) > 0.1)
# The last sample is a batch of its own, and scikit-learn fails on a batch with zero total weight.
SAMPLE_WEIGHT_WITH_POSITIVE_LAST = SAMPLE_WEIGHT + (np.arange(103) == 102)
PROBLEMS = {
    "binary": Problem("MLPClassifier", {}, np.where(TARGETS[:, 0] > 0.3, "yes", "no")),
    "multiclass": Problem("MLPClassifier", {}, TARGETS.argmax(axis=1) * 10),
    "multilabel": Problem("MLPClassifier", {}, (TARGETS > 0).astype(int)),
    "regression": Problem("MLPRegressor", {}, TARGETS[:, 0]),
    "multioutput": Problem("MLPRegressor", {}, TARGETS),
    "poisson": Problem("MLPRegressor", {"loss": "poisson"}, RNG.poisson(np.exp(TARGETS / 2))),
}
DEFAULT_PARAMS = {
    "hidden_layer_sizes": (7, 5),
    "batch_size": 17,
    "alpha": 0.05,
    "max_iter": 12,
    "shuffle": False,
    "random_state": 3,
}
SGD_PARAMS = {"solver": "sgd", "learning_rate_init": 0.02}
CONFIGS = {
    "adam": {},
    "betas": {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3, "activation": "identity"},
    "nesterov": SGD_PARAMS | {"activation": "logistic"},
    "momentum": SGD_PARAMS | {"nesterovs_momentum": False, "momentum": 0.5, "activation": "tanh"},
    "invscaling": SGD_PARAMS | {"learning_rate": "invscaling", "power_t": 0.2},
    "adaptive": SGD_PARAMS
    | {"learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1, "max_iter": 50},
    "plateau": {"tol": 0.01, "n_iter_no_change": 2, "batch_size": "auto"},
    "early_stopping": {
        "early_stopping": True,
        "validation_fraction": 0.3,
        "n_iter_no_change": 3,
        "learning_rate_init": 0.03,
    },
    "no_hidden_layer": {"hidden_layer_sizes": ()},
}


def create_models(problem_name, **params):
    """Return a memistor model and a scikit-learn model with the same parameters."""
    problem = PROBLEMS[problem_name]
    params = problem.params | DEFAULT_PARAMS | params
    model = getattr(mm, problem.class_name)(**params)
    sklearn_model = getattr(neural_network, problem.class_name)(**params)
    return model, sklearn_model


def assert_values_match(actual, expected, tolerance, name):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, tolerance, tolerance, err_msg=name, strict=True)
    else:
        assert_array_equal(actual, expected, err_msg=name, strict=True)


def assert_models_match(model, sklearn_model, tolerance=1e-9):
    for name, expected in vars(sklearn_model).items():
        if name.endswith("_") and not name.startswith("_"):
            actual = getattr(model, name)
            if name in ("coefs_", "intercepts_"):
                actual = np.concatenate(actual, axis=None)
                expected = np.concatenate(expected, axis=None)
            assert_values_match(actual, expected, tolerance, name)
    for name in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(sklearn_model, name):
            expected = getattr(sklearn_model, name)(X)
            assert_values_match(getattr(model, name)(X), expected, 100 * tolerance, name)


def assert_fit_matches(problem_name, params, sample_weight=None, *, X=X, tolerance=1e-9):
    model, sklearn_model = create_models(problem_name, **params)
    y = PROBLEMS[problem_name].y
    model.fit(X, y, sample_weight)
    sklearn_model.fit(X, y, sample_weight)
    assert_models_match(model, sklearn_model, tolerance)


def describe_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


@pytest.mark.parametrize("class_name", ["MLPClassifier", "MLPRegressor"])
def test_public_interface_extends_sklearn(class_name):
    model_class = getattr(mm, class_name)
    sklearn_class = getattr(neural_network, class_name)
    public_names = {name for name in dir(sklearn_class) if not name.startswith("_")}
    assert public_names <= set(dir(model_class))
    for method_name in ("__init__", "fit", "partial_fit", "predict", "score"):
        actual = describe_parameters(getattr(model_class, method_name))
        expected = describe_parameters(getattr(sklearn_class, method_name))
        assert actual[: len(expected)] == expected


@pytest.mark.parametrize(
    "sample_weight", [None, SAMPLE_WEIGHT_WITH_POSITIVE_LAST], ids=["unweighted", "weighted"]
)
@pytest.mark.parametrize("config_name", CONFIGS)
@pytest.mark.parametrize("problem_name", PROBLEMS)
def test_fit_matches(problem_name, config_name, sample_weight):
    assert_fit_matches(problem_name, CONFIGS[config_name], sample_weight)


@pytest.mark.parametrize("problem_name", PROBLEMS)
def test_batch_size_one_matches(problem_name):
    assert_fit_matches(problem_name, {"batch_size": 1, "max_iter": 2})


@pytest.mark.parametrize("sample_weight", [None, SAMPLE_WEIGHT], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("problem_name", sorted(set(PROBLEMS) - {"multioutput"}))
def test_lbfgs_matches(problem_name, sample_weight):
    params = {"solver": "lbfgs", "activation": "tanh"}
    assert_fit_matches(problem_name, params, sample_weight, tolerance=1e-7)


@pytest.mark.parametrize(
    ("params", "expected_warnings"),
    [({"max_fun": 5}, [ConvergenceWarning]), ({"tol": 0.05, "max_iter": 200}, [])],
)
def test_lbfgs_stopping_and_warnings_match(params, expected_warnings):
    model, sklearn_model = create_models("binary", solver="lbfgs", alpha=1, **params)
    for estimator in (model, sklearn_model):
        with warnings.catch_warnings(record=True, action="always") as records:
            estimator.fit(X, PROBLEMS["binary"].y)
        assert [record.category for record in records] == expected_warnings
    assert_models_match(model, sklearn_model, 1e-7)
    assert not hasattr(model, "partial_fit")


def test_multioutput_lbfgs_matches_least_squares():
    model, _ = create_models("multioutput", solver="lbfgs", hidden_layer_sizes=(), alpha=0)
    model.set_params(max_iter=200, tol=1e-9).fit(X, TARGETS)
    solution = np.linalg.lstsq(np.c_[X, np.ones(len(X))], TARGETS)[0]
    assert_allclose(model.coefs_[0], solution[:-1], atol=1e-4)
    assert model.loss_ == pytest.approx(((model.predict(X) - TARGETS) ** 2).mean() / 2)


@pytest.mark.parametrize("config_name", ["adam", "invscaling"])
@pytest.mark.parametrize("problem_name", PROBLEMS)
def test_partial_fit_matches(problem_name, config_name):
    model, sklearn_model = create_models(problem_name, **CONFIGS[config_name])
    y = PROBLEMS[problem_name].y
    classes = np.arange(3) if problem_name == "multilabel" else np.unique(y)
    fit_params = {"classes": classes} if isinstance(model, mm.MLPClassifier) else {}
    for indices in np.array_split(np.arange(len(X)), 4):
        model.partial_fit(X[indices], y[indices], **fit_params)
        sklearn_model.partial_fit(X[indices], y[indices], **fit_params)
    assert_models_match(model, sklearn_model)


@pytest.mark.parametrize("params", [{}, {"solver": "lbfgs"}, CONFIGS["early_stopping"]])
def test_sparse_input_matches(params):
    sparse_X = scipy.sparse.csr_matrix(X * (X > 0.5))
    assert_fit_matches("multiclass", params, X=sparse_X, tolerance=1e-7)


def test_random_state_instance_gives_same_weights_and_validation_split():
    model, sklearn_model = create_models("binary", **CONFIGS["early_stopping"])
    for estimator in (model, sklearn_model):
        estimator.set_params(random_state=np.random.RandomState(5)).fit(X, PROBLEMS["binary"].y)
    assert_models_match(model, sklearn_model)


@pytest.mark.parametrize("convert_input", [np.asarray, scipy.sparse.csr_array])
def test_wide_first_layer_matches(simd, convert_input):
    rng = np.random.default_rng(0)
    wide_X = np.maximum(rng.normal(size=(130, 333)), 0.0)
    y = rng.integers(0, 4, 130)
    params = {"batch_size": 40, "max_iter": 2, "shuffle": False, "random_state": 0}
    sklearn_model = neural_network.MLPClassifier(21, **params).fit(wide_X, y)
    model = mm.MLPClassifier(21, **params).fit(convert_input(wide_X), y)
    assert_allclose(model.coefs_[0], sklearn_model.coefs_[0], atol=1e-10)


def test_from_sklearn_can_be_saved_trained_and_edited(tmp_path):
    y = PROBLEMS["multiclass"].y
    sklearn_model = neural_network.MLPClassifier(max_iter=5, random_state=0).fit(X, y)
    mm.MLPClassifier.from_sklearn(sklearn_model).save(tmp_path / "model")
    model = mm.load(tmp_path / "model")
    assert copy.deepcopy(model).partial_fit(X, y).loss_ < sklearn_model.loss_
    for estimator in (model, sklearn_model):
        estimator.activation = "tanh"
        estimator.out_activation_ = "identity"
    assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=1e-12)
    assert_array_equal(model.predict(X), sklearn_model.predict(X))


def test_from_sklearn_rejects_other_estimator_type():
    sklearn_model = neural_network.MLPClassifier(max_iter=1).fit(X, PROBLEMS["binary"].y)
    with pytest.raises(ValueError, match="scikit-learn MLPRegressor; got MLPClassifier"):
        mm.MLPRegressor.from_sklearn(sklearn_model)
