"""The estimator conventions that every public model follows."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import memistor as mm
from common.common_helpers import (
    ignore_convergence,
    parametrize_models,
    parametrize_models_with,
    save_and_load,
)
from memistor._base import MODEL_REGISTRY
from model_cases import MODEL_CASES

pytestmark = ignore_convergence

PUBLIC_CLASSES = [value for name in mm.__all__ if isinstance(value := getattr(mm, name), type)]


def test_every_public_model_is_registered_and_has_a_case():
    model_names = {cls.__name__ for cls in PUBLIC_CLASSES if issubclass(cls, BaseEstimator)}
    assert model_names == MODEL_REGISTRY.keys() == MODEL_CASES.keys()


def test_public_classes_are_pickled_under_the_top_level_module():
    assert [cls for cls in PUBLIC_CLASSES if cls.__module__ != "memistor"] == []


@parametrize_models_with("fit")
def test_unfitted_model_raises_not_fitted_error(case):
    with pytest.raises(NotFittedError):
        case.predict(clone(case.fit_model()), case.make_samples())


@parametrize_models()
def test_invalid_parameter_error_names_the_parameter(case):
    X = case.make_samples()
    for name in case.create_model().get_params():
        model = case.create_model().set_params(**{name: object()})
        with pytest.raises(ValueError, match=name):  # noqa: PT012
            if hasattr(model, "fit"):
                model.fit(X, case.make_targets(len(X)))
            case.predict(model, X)


COPY_METHODS = {
    "file": save_and_load,
    "pickle": lambda model, _directory: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, _directory: copy.deepcopy(model),
}


@parametrize_models()
@pytest.mark.parametrize("copy_model", COPY_METHODS.values(), ids=COPY_METHODS)
def test_copy_predicts_and_resumes_training_like_the_original(case, copy_model, tmp_path):
    X = case.make_samples()
    if not case.image_shape:
        X = pd.DataFrame(X).add_prefix("x")
    model = case.fit_model(X)
    expected = case.predict(model, X)
    model_copy = copy_model(model, tmp_path)
    assert repr(model_copy) == repr(model)
    assert vars(model_copy).keys() == vars(model).keys() - model._get_cache_names()
    assert_array_equal(case.predict(model_copy, X), expected, strict=True)
    if hasattr(model, "partial_fit"):
        model.partial_fit(1 - X, case.make_targets(len(X)))
        model_copy.partial_fit(1 - X, case.make_targets(len(X)))
        assert_array_equal(case.predict(model_copy, X), case.predict(model, X), strict=True)


@parametrize_models_with("verbose")
def test_verbose_shows_progress_bar_and_does_not_change_result(case, capsys):
    X = case.make_samples()
    expected = case.predict(case.fit_model(), X)
    assert capsys.readouterr() == ("", "")
    model = case.create_model().set_params(verbose=True)
    if hasattr(model, "fit"):
        model.fit(X, case.make_targets(len(X)))
    assert_array_equal(case.predict(model, X), expected)
    assert f"{type(model).__name__}: " in capsys.readouterr().err


@parametrize_models_with("callback")
@pytest.mark.parametrize("result", [0.9, 1, "text", [0], np.ones(3), np.True_], ids=repr)
def test_only_bool_true_from_callback_stops_training(case, result):
    X = case.make_samples()
    model = case.create_model().set_params(callback=lambda _model: result)
    model.fit(X, case.make_targets(len(X)))
    assert model.n_iter_ == (1 if result is np.True_ else case.fit_model().n_iter_)


@parametrize_models_with("callback")
def test_callback_can_predict_after_each_epoch_and_stop_training(case):
    X = case.make_samples()
    predictions = []

    def stop_after_second_epoch(model):
        predictions.append(case.predict(model, X))
        return len(predictions) == 2

    model = case.create_model().set_params(callback=stop_after_second_epoch)
    model.fit(X, case.make_targets(len(X)))
    assert model.n_iter_ == len(model.loss_curve_) == min(2, getattr(model, "max_iter", 1))
    assert_array_equal(predictions[-1], case.predict(model, X))


@parametrize_models(
    lambda case: all(hasattr(case.create_model(), name) for name in ("callback", "partial_fit"))
)
def test_error_after_an_epoch_rolls_back_all_fitted_state(case, tmp_path):
    def raise_error(_model):
        raise RuntimeError("callback failed")

    model = case.fit_model().set_params(callback=raise_error)
    model.save(tmp_path / "before")
    X = 5 * case.make_samples(seed=1)
    for train in (model.partial_fit, model.fit):
        with pytest.raises(RuntimeError, match="callback failed"):
            train(X, case.make_targets(len(X)))
        model.save(tmp_path / "after")
        assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@parametrize_models(lambda case: hasattr(case.create_model(), "callback") and not case.image_shape)
@pytest.mark.parametrize(
    ("training_dtype", "query_dtype"), [(np.float32, np.float64), (np.float64, np.float32)]
)
def test_output_dtype_follows_training_data(case, training_dtype, query_dtype):
    X = case.make_samples()
    model = case.fit_model(X.astype(training_dtype))
    assert case.predict(model, X.astype(query_dtype)).dtype == training_dtype


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        case.create_model()
        for case in MODEL_CASES.values()
        if case.expected_failed_checks is not None and not case.image_shape
    ],
    expected_failed_checks=lambda model: MODEL_CASES[type(model).__name__].expected_failed_checks,
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)
