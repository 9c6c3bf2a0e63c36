"""Sample weights and class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import memistor as mm
from feedforward.feedforward_helpers import LABELS, X, create_classifier, ignore_convergence

pytestmark = ignore_convergence


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize(("class_weight", "expected"), [({0: 1, 1: 9}, 0.75), ("balanced", 0.5)])
def test_class_weight_shifts_class_prior(solver, class_weight, expected):
    model = create_classifier(
        class_weight=class_weight,
        alpha=0,
        solver=solver,
        learning_rate_init=0.02,
        max_iter=400,
        n_iter_no_change=400,
    )
    model.fit(np.zeros((4, 2)), [0, 0, 0, 1])
    assert model.predict_proba([[0, 0]])[0, 1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_class_weight_applies_to_small_batches_and_partial_fit(batch_size):
    zeros = np.zeros((12, 1))
    y = np.tile([0, 0, 0, 1], 3)
    model = mm.MLPClassifier(
        (), class_weight={0: 1, 1: 9}, alpha=0, learning_rate_init=0.005, random_state=0
    )
    incremental_model = clone(model)
    model.set_params(batch_size=batch_size, n_iter_no_change=np.inf, max_iter=400).fit(zeros, y)
    for indices in np.tile(np.arange(12), 400).reshape(-1, batch_size):
        incremental_model.partial_fit(zeros[indices], y[indices], classes=[0, 1])
    assert model.predict_proba(zeros)[0, 1] == pytest.approx(0.75, abs=0.02)
    assert incremental_model.predict_proba(zeros)[0, 1] == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_integer_sample_weight_equals_repeated_samples(solver):
    y = np.array([1.0, -2.0, 5.0])
    model = mm.MLPRegressor(solver=solver, alpha=0.3, max_iter=10, random_state=0)
    weighted_model = clone(model).fit(X[:3], y, sample_weight=[2, 1, 0])
    model.fit(X[[0, 0, 1]], y[[0, 0, 1]])
    assert_allclose(weighted_model.predict(X), model.predict(X), atol=1e-8)
    assert_allclose(weighted_model.loss_curve_, model.loss_curve_, atol=1e-8)


def test_sample_weight_applies_to_batch_size_one():
    model = mm.MLPRegressor(hidden_layer_sizes=(), solver="sgd", batch_size=1, momentum=0, tol=0)
    model.set_params(max_iter=3000, n_iter_no_change=np.inf, random_state=0)
    model.fit(np.zeros((3, 1)), [0, 1, 50], sample_weight=[1, 3, 0])
    assert model.predict([[0]]) == pytest.approx(0.75, abs=0.01)


def test_batch_with_zero_total_weight_is_skipped():
    is_included = np.arange(len(X)) // 32 != 2
    weighted_model = create_classifier(shuffle=False).fit(X, LABELS, sample_weight=is_included)
    subset_model = create_classifier(shuffle=False).fit(X[is_included], LABELS[is_included])
    assert_allclose(weighted_model.predict_proba(X), subset_model.predict_proba(X))
    assert_allclose(weighted_model.loss_curve_, subset_model.loss_curve_)
