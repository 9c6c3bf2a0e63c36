"""Training over several calls: `partial_fit`, warm starts, checkpoints and edited weights."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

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
    "params",
    [
        {},
        {"batch_size": 1, "solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 1},
        {"dropout": 0.3},
        {"early_stopping": True, "learning_rate_init": 0.1},
        {"random_state": np.random.RandomState(1), "early_stopping": True},
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_warm_start_is_bit_identical_to_single_fit(params, dtype, tmp_path):
    samples = X.astype(dtype)
    model = clone(create_classifier(max_iter=1, warm_start=True, **params))
    single_fit_model = clone(model).set_params(max_iter=10).fit(samples, LABELS)
    for epoch in range(10):
        model.fit(samples, LABELS).save(tmp_path / "model")
        model = mm.load(tmp_path / "model") if epoch % 2 else pickle.loads(pickle.dumps(model))
    assert get_weight_bytes(model) == get_weight_bytes(single_fit_model)
    assert model.loss_curve_ == single_fit_model.loss_curve_
    assert model.validation_scores_ == single_fit_model.validation_scores_


@pytest.mark.parametrize(
    "params",
    [{}, {"early_stopping": True}, {"solver": "sgd", "learning_rate": "adaptive"}],
    ids=str,
)
def test_warm_start_after_convergence_learns_new_targets(params):
    model = mm.MLPRegressor(hidden_layer_sizes=20, learning_rate_init=0.01, max_iter=2000, **params)
    model.set_params(warm_start=True, random_state=0).fit(X, TARGETS)
    assert model.fit(X, -TARGETS).score(X, -TARGETS) > 0.95


def test_callback_checkpoint_resumes_early_stopping_exactly(tmp_path):
    def save_checkpoint(model):
        if model.n_iter_ == 20:
            model.save(tmp_path / "model")

    model = mm.MLPClassifier(early_stopping=True, n_iter_no_change=99, learning_rate_init=0.1)
    model.set_params(callback=save_checkpoint, max_iter=30, warm_start=True, random_state=0)
    model.fit(X, LABELS)
    resumed_model = mm.load(tmp_path / "model").set_params(max_iter=10).fit(X, LABELS)
    assert_array_equal(resumed_model.coefs_[0], model.coefs_[0])


@pytest.mark.parametrize("early_stopping", [False, True])
def test_edited_weights_take_effect(early_stopping):
    model = create_classifier(early_stopping=early_stopping, warm_start=True).fit(X, LABELS)
    model.coefs_[-1][:] = 0
    model.intercepts_[-1] = [0, 0, 50]
    assert (model.predict(X) == 2).all()
    assert model.fit(X, LABELS).loss_ > 10


def test_inconsistent_edited_weights_raise():
    model = create_classifier().fit(X, LABELS)
    model.coefs_[0] = model.coefs_[0][:, :4]
    with pytest.raises(ValueError, match=r"intercepts is 9\b.*\b4"):
        model.predict(X)
    del model.coefs_[-1]
    with pytest.raises(ValueError, match="must each have 3 arrays; got 2 and 3"):
        model.predict(X)


def test_pruned_model_saves_and_resumes_in_fitted_dtype(tmp_path):
    model = mm.MLPRegressor(max_iter=2, random_state=0).fit(X.astype(np.float32), TARGETS)
    model.coefs_ = [np.ones((6, 5)), model.coefs_[1][:5]]
    model.intercepts_[0] = np.zeros(5)
    model.save(tmp_path / "model")
    model = mm.load(tmp_path / "model").set_params(hidden_layer_sizes=5)
    assert model.predict(X).dtype == np.float32
    assert model.partial_fit(X, TARGETS).coefs_[0].dtype == np.float32


def test_partial_fit_keeps_classes_of_first_call():
    model = create_classifier().partial_fit(X[:2], [2, 2], classes=[2, 5, 9])
    model.partial_fit(X[:1], [9])
    assert model.predict_proba(X).shape == (len(X), 3)
    with pytest.raises(ValueError, match=r"labels \[7\]"):
        model.partial_fit(X[:1], [7])
    with pytest.raises(ValueError, match="warm_start requires the same classes"):
        model.set_params(warm_start=True).fit(X[:2], [2, 5])


def test_adam_state_holds_first_and_second_moments():
    model = create_classifier(batch_size=len(X)).partial_fit(X, LABELS, classes=[0, 1, 2])
    optimizer = model._training.optimizer
    assert len(optimizer.first_moments) == 3
    # The stored moments omit the factors 1 − beta, so after one step they are g and g².
    for first, second in zip(optimizer.first_moments, optimizer.second_moments, strict=True):
        assert_allclose(second, first**2, atol=1e-300)


def test_partial_fit_frees_samples_and_previous_weights_without_garbage_collection():
    samples = X.copy()
    model = mm.MLPRegressor(standardize=False).partial_fit(samples, TARGETS)
    references = [weakref.ref(samples), weakref.ref(model.coefs_[0])]
    gc.disable()
    try:
        model.partial_fit(samples, TARGETS)
        del samples
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
