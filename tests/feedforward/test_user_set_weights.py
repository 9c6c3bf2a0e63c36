"""Weights that the user sets on a new model, or edits in a callback."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import memistor as mm
from feedforward.feedforward_helpers import (
    LABELS,
    X,
    create_classifier,
    get_weight_bytes,
    ignore_convergence,
)

pytestmark = ignore_convergence

TARGETS = X[:, :4] @ [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("model", "samples", "names"),
    [
        (create_classifier(), X, ["classes_"]),
        (create_classifier(), X, ["classes_", "n_features_in_", "n_outputs_", "out_activation_"]),
        (mm.MLPRegressor(max_iter=1), X.astype(np.float32), []),
        (mm.ConvNetRegressor(max_iter=1), X.reshape(-1, 2, 3), ["input_shape_"]),
    ],
)
def test_model_with_assigned_attributes_predicts_saves_and_trains(model, samples, names, tmp_path):
    fitted_model = clone(model).fit(samples, LABELS)

    def create_assigned_model():
        assigned_model = clone(model)
        for name in ["coefs_", "intercepts_", *names]:
            setattr(assigned_model, name, copy.deepcopy(getattr(fitted_model, name)))
        return assigned_model

    expected = fitted_model.predict(samples)
    assert_array_equal(create_assigned_model().predict(samples), expected, strict=True)
    create_assigned_model().save(tmp_path / "model")
    assert_array_equal(mm.load(tmp_path / "model").predict(samples), expected)
    trained_model = create_assigned_model().set_params(learning_rate_init=1e-30)
    assert_array_equal(trained_model.partial_fit(samples, LABELS).predict(samples), expected)


def test_error_names_missing_attribute():
    model = mm.MLPClassifier(())
    model.coefs_, model.intercepts_ = [np.ones((6, 1))], [np.zeros(1)]
    with pytest.raises(NotFittedError, match="classes_ must also be set"):
        model.predict(X)


@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("edited_iterations", [{3}, {6}, range(7)])
def test_callback_edit_takes_effect_in_full_batch_solver(solver, scale, edited_iterations):
    def clear_output_weights(model):
        if model.n_iter_ in edited_iterations:
            model.coefs_[-1][:] = 0

    y = scale * TARGETS
    model = mm.MLPRegressor(hidden_layer_sizes=5, solver=solver, alpha=0, max_iter=6)
    unedited_loss = model.set_params(random_state=0).fit(X, y).loss_
    model.set_params(callback=clear_output_weights).fit(X, y)
    assert model.n_iter_ == 6
    assert model.loss_ != unedited_loss
    assert model.loss_ == pytest.approx(np.mean((model.predict(X) - y) ** 2) / 2)


@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
def test_truthy_callback_result_does_not_stop_full_batch_solver(solver):
    model = mm.MLPRegressor(hidden_layer_sizes=5, solver=solver, max_iter=3, random_state=0)
    assert model.set_params(callback=lambda model: model.loss_).fit(X, TARGETS).n_iter_ == 3


def test_overlapping_lbfgs_fits_are_reproducible_and_restore_blas():
    model = mm.MLPRegressor(hidden_layer_sizes=(120, 120), solver="lbfgs", max_iter=4)
    model.set_params(random_state=0)
    first_started, second_started, first_finished = (threading.Event() for _ in range(3))

    def fit_with_pause(started, resume):
        def pause(_):
            started.set()
            assert resume.wait(timeout=60)

        return clone(model).set_params(callback=pause).fit(X, TARGETS)

    with ThreadPoolExecutor(2) as executor:
        expected = get_weight_bytes(model.fit(X, TARGETS))
        expected_info = threadpoolctl.threadpool_info()
        first = executor.submit(fit_with_pause, first_started, second_started)
        assert first_started.wait(timeout=60)
        second = executor.submit(fit_with_pause, second_started, first_finished)
        first.add_done_callback(lambda _: first_finished.set())
        assert get_weight_bytes(first.result()) == expected
        assert get_weight_bytes(second.result()) == expected
        assert threadpoolctl.threadpool_info() == expected_info
