"""Validation data, with and without early stopping."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_absolute_error, mean_poisson_deviance, mean_squared_error

import memistor as mm
from feedforward.feedforward_helpers import (
    LABELS,
    X,
    create_classifier,
    get_weight_bytes,
    ignore_convergence,
)

pytestmark = ignore_convergence

TARGETS = 100 * (X[:, 0] + np.random.default_rng(1).normal(size=len(X)))
WEIGHTS = np.linspace(0, 2, 100)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs", "lm"])
def test_early_stopping_keeps_best_weights_of_unsplit_training(solver):
    model = mm.MLPRegressor(hidden_layer_sizes=20, solver=solver, learning_rate_init=0.05)
    model.set_params(early_stopping=True, random_state=0)
    model.fit(X[:100], TARGETS[:100], X_val=X[100:], y_val=TARGETS[100:], sample_weight_val=WEIGHTS)
    assert model.best_epoch_ < model.n_iter_ == len(model.validation_loss_curve_) < model.max_iter
    assert model.best_epoch_ == np.argmin(model.validation_loss_curve_) + 1
    score = model.score(X[100:], TARGETS[100:], WEIGHTS)
    assert model.best_validation_score_ == pytest.approx(score)
    expected = clone(model).set_params(early_stopping=False, max_iter=model.best_epoch_)
    assert get_weight_bytes(model) == get_weight_bytes(expected.fit(X[:100], TARGETS[:100]))


@pytest.mark.parametrize(
    ("loss", "metric", "factor"),
    [
        ("squared_error", mean_squared_error, 0.5),
        ("absolute_error", mean_absolute_error, 1),
        ("poisson", mean_poisson_deviance, 0.5),
    ],
)
def test_regression_validation_loss_matches_metric(loss, metric, factor):
    y = np.abs(TARGETS)
    model = mm.MLPRegressor(loss, 5, max_iter=2, random_state=0)
    model.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:], sample_weight_val=WEIGHTS)
    expected = factor * metric(y[100:], model.predict(X[100:]), sample_weight=WEIGHTS)
    assert model.validation_loss_curve_[-1] == pytest.approx(expected)


@pytest.mark.parametrize("y", [np.array(["a", "b", "c"])[LABELS], LABELS > 0])
def test_classification_validation_loss_matches_log_loss(y):
    model = create_classifier().fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    expected = log_loss(y[100:], model.predict_proba(X[100:]))
    assert model.validation_loss_curve_[-1] == pytest.approx(expected)


def test_validation_curve_stays_aligned_over_calls(tmp_path):
    model = create_classifier(max_iter=1, warm_start=True).fit(X, LABELS)
    assert model.validation_loss_curve_ is None
    model.fit(X, LABELS, X_val=X, y_val=LABELS).partial_fit(X, LABELS).save(tmp_path / "model")
    curve = mm.load(tmp_path / "model").validation_loss_curve_
    assert np.isnan(curve).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"X_val": X}, "y_val is None"),
        ({"X_val": X[:, :2], "y_val": LABELS}, "X_val.*2 features"),
        ({"X_val": X, "y_val": LABELS + 1}, r"y_val.*labels \[3\]"),
        ({"X_val": X, "y_val": LABELS, "sample_weight_val": [1]}, "sample_weight_val"),
    ],
)
def test_invalid_validation_data_raises_value_error(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        create_classifier().fit(X, LABELS, **arguments)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_progress_bar_shows_losses(solver, capsys):
    model = create_classifier(solver=solver, verbose=True).fit(X, LABELS, X_val=X, y_val=LABELS)
    expected = f"loss={model.loss_:.4g}, val_loss={model.validation_loss_curve_[-1]:.4g}"
    assert expected in capsys.readouterr().err


def test_loss_curve_plot_shows_validation_loss_and_best_epoch():
    model = create_classifier(early_stopping=True, max_iter=20).fit(X, LABELS)
    _, validation_line, best_epoch_line = mm.plot.loss_curve(model).lines
    assert_allclose(validation_line.get_ydata(), model.validation_loss_curve_)
    assert best_epoch_line.get_xdata()[0] == model.best_epoch_
