"""Early stopping, callbacks, warnings, dropout, threads and invalid arguments."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import memistor as mm
from feedforward.feedforward_helpers import (
    LABELS,
    X,
    create_classifier,
    get_weight_bytes,
    ignore_convergence,
)

pytestmark = ignore_convergence

STRING_LABELS = np.array(["a", "b", "c"])[LABELS]


def test_early_stopping_with_string_labels():
    model = create_classifier(early_stopping=True, learning_rate_init=0.05, max_iter=200)
    model.fit(X, STRING_LABELS)
    assert model.n_iter_ < 200
    assert model.score(X, STRING_LABELS) > 0.85


def test_early_stopping_requires_two_validation_samples():
    with pytest.raises(ValueError, match=r"validation_fraction=0\.1 selects 1 of 5 samples"):
        create_classifier(early_stopping=True).fit(X[:5], STRING_LABELS[:5])


def test_partial_fit_requires_early_stopping_disabled():
    model = create_classifier(early_stopping=True).fit(X, STRING_LABELS)
    with pytest.raises(ValueError, match="partial_fit does not support early_stopping"):
        model.partial_fit(X, STRING_LABELS)
    model.set_params(early_stopping=False).partial_fit(X, STRING_LABELS)
    assert model.best_loss_ == model.loss_


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callback_runs_each_epoch_and_stops_without_warning(solver, recwarn):
    probabilities = []

    def record_and_stop_after_four_epochs(model):
        probabilities.append(model.predict_proba(X))
        return model.n_iter_ == 4

    model = create_classifier(
        solver=solver, max_iter=50, callback=record_and_stop_after_four_epochs
    )
    model.fit(X, LABELS)
    assert model.n_iter_ == len(model.loss_curve_) == len(probabilities) == 4
    assert_array_equal(probabilities[-1], model.predict_proba(X))
    assert not recwarn


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_convergence_warning_is_attributed_to_caller(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter") as records:
        create_classifier(solver=solver).fit(X, LABELS)
    assert records[0].filename == __file__


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_verbose_shows_progress_bar(solver, capsys):
    create_classifier(solver=solver, verbose=True).fit(X, LABELS)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_float32_input_gives_float32_model(solver):
    model = create_classifier(solver=solver).fit(X.astype(np.float32), LABELS)
    assert model.coefs_[0].dtype == model.predict_proba(X).dtype == np.float32


@pytest.mark.parametrize("batch_size", [1, 50])
def test_dropout_zeroes_expected_fraction_and_rescales(batch_size):
    unit_count = 40
    rate = 0.3
    # Each hidden unit has the value 1 and its own output, which has an error only if it is dropped.
    init = [
        (np.zeros((1, unit_count)), np.ones(unit_count)),
        (np.eye(unit_count), np.zeros(unit_count)),
    ]
    model = mm.MLPRegressor(hidden_layer_sizes=unit_count, init=init, dropout=rate, alpha=0)
    model.set_params(learning_rate_init=1e-30, batch_size=batch_size, max_iter=2, random_state=0)
    model.fit(np.zeros((2000, 1)), np.full((2000, unit_count), 1 / (1 - rate)))
    dropped_fractions = 2 * np.array(model.loss_curve_) * (1 - rate) ** 2
    assert dropped_fractions == pytest.approx(rate, abs=0.005)
    assert dropped_fractions[0] != dropped_fractions[1]
    assert_allclose(model.predict([[0]]), 1)


@pytest.mark.parametrize("rate", [0.99998, 0.999999])
def test_dropout_preserves_mean_at_rounded_rates(rate):
    # Both rates round to 65535/65536, so about 300 of the 2·10⁷ ones are kept, each as 65536.
    n_samples = 4000
    unit_count = 5000
    init = [
        (np.zeros((1, unit_count)), np.ones(unit_count)),
        (np.zeros((unit_count, 1)), np.zeros(1)),
    ]
    model = mm.MLPRegressor(hidden_layer_sizes=unit_count, init=init, dropout=rate, solver="sgd")
    model.set_params(momentum=0, alpha=0, learning_rate_init=1e-20, random_state=0)
    model.partial_fit(np.zeros((n_samples, 1)), np.ones(n_samples))
    assert model.coefs_[1].mean() / model.intercepts_[1][0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("params", [{}, {"dropout": 0.2}, {"solver": "lbfgs"}, {"batch_size": 37}])
@pytest.mark.parametrize("convert_input", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_features", [150, 333])
def test_results_are_bit_identical_for_every_thread_count(params, convert_input, n_features):
    rng = np.random.default_rng(0)
    samples = convert_input(np.maximum(rng.normal(size=(600, n_features)), 0.0))
    y = rng.integers(0, 4, 600)
    results = []
    for thread_count in (1, 2, 7):
        mm.set_num_threads(thread_count)
        model = create_classifier(hidden_layer_sizes=(130, 70), batch_size=150, max_iter=2)
        model.set_params(**params).fit(samples, y, sample_weight=1 + y)
        probabilities = model.predict_proba(samples)
        results.append((get_weight_bytes(model), model.loss_curve_, probabilities.tobytes()))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("params", "y", "expected_message"),
    [
        ({"loss": "poisson"}, LABELS - 1, "non-negative y; its minimum is -1"),
        ({"loss": "poisson", "output_activation": "relu"}, LABELS, "exponential output"),
        ({"loss": "cross_entropy"}, LABELS / 2, "sigmoid"),
        ({"loss": "cross_entropy", "output_activation": "sigmoid"}, LABELS, "between 0 and 1"),
        ({"loss": "cross_entropy", "output_activation": "softmax"}, LABELS / 2, "sum to 1"),
        ({"output_activation": "softmax"}, LABELS, "cross_entropy"),
        ({"dropout": 1}, LABELS, "dropout must be"),
        ({"dropout": 0.5, "solver": "lbfgs"}, LABELS, "does not support dropout"),
        ({"dropout": 0.5, "hidden_layer_sizes": ()}, LABELS, "requires a dense hidden layer"),
        ({"hidden_layer_sizes": (4, 0)}, LABELS, "hidden_layer_sizes"),
        ({"init": [(np.ones((6, 2)), np.ones(2))]}, LABELS, r"shapes .*\(6, 100\)"),
        ({"init": [np.ones((6, 2))]}, LABELS, r"init\[0\] must be a pair"),
    ],
)
def test_invalid_regressor_argument_raises_value_error(params, y, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.MLPRegressor(**params).fit(X, y)


@pytest.mark.parametrize(
    ("params", "y", "expected_message"),
    [
        ({}, ["a", np.nan] * 100, "missing"),
        ({}, np.c_[LABELS, LABELS], "only 0/1 or only"),
        ({}, np.c_[LABELS - 1, LABELS - 1], "only 0/1 or only"),
        ({"class_weight": "balanced"}, np.eye(3)[LABELS], "one label per sample"),
        ({"class_weight": {5: 1}}, LABELS, r"labels \[5\]"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, LABELS, "weight of zero"),
    ],
)
def test_invalid_classifier_argument_raises_value_error(params, y, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.MLPClassifier(**params).fit(X, y)


@pytest.mark.parametrize("model_class", [mm.MLPRegressor, mm.MLPClassifier])
@pytest.mark.parametrize("method_name", ["partial_fit", "score"])
def test_reordered_target_columns_raise(model_class, method_name):
    y = pd.DataFrame({"a": np.sign(X[:, 0]), "b": -np.sign(X[:, 0])})
    model = model_class(max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="columns"):
        getattr(model, method_name)(X, y[["b", "a"]])
