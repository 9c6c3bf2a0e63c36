"""Detection of divergent training, and large values that are not divergence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import memistor as mm
from feedforward.feedforward_helpers import ignore_convergence

pytestmark = ignore_convergence

X = np.random.default_rng(0).normal(size=(200, 4))
TARGETS = X @ [1, 2, 3, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch_size", [1, "auto"])
def test_divergence_error_names_epoch_and_learning_rate(simd, dtype, batch_size):
    model = mm.MLPRegressor(
        solver="sgd", learning_rate_init=10, batch_size=batch_size, standardize=False
    )
    with pytest.raises(mm.DivergenceError, match=r"epoch \d+.*learning_rate_init"):
        model.set_params(random_state=0).fit((X * 1e6).astype(dtype), X[:, 0])
    assert not hasattr(model, "coefs_")


def test_adam_second_moment_overflow_raises():
    with pytest.raises(mm.DivergenceError, match="gradients are too large for float32"):
        mm.MLPRegressor(random_state=0, standardize=False).fit(
            (X * 1e15).astype(np.float32), X[:, 0]
        )


@pytest.mark.parametrize("seed", [0, 2])
def test_divergence_with_finite_weights_raises(seed):
    unscaled_X, y = load_diabetes(return_X_y=True, scaled=False)
    with pytest.raises(mm.DivergenceError):
        mm.MLPRegressor(solver="sgd", random_state=seed, standardize=False).fit(unscaled_X, y)


def test_divergence_in_last_update_raises():
    model = mm.MLPRegressor(solver="sgd", learning_rate_init=10, random_state=0, standardize=False)
    with pytest.raises(mm.DivergenceError):
        model.partial_fit(X * 1e6, TARGETS)


def test_divergence_over_many_partial_fit_calls_raises():
    model = mm.MLPRegressor(
        hidden_layer_sizes=(), solver="sgd", learning_rate_init=0.05, random_state=0
    )
    with pytest.raises(mm.DivergenceError):  # noqa: PT012
        for index in range(len(X)):
            model.partial_fit(3 * X[[index]], TARGETS[[index]])


def test_final_divergence_check_uses_callback_modified_weights():
    def clear_weight_and_increase_rate(model):
        if model.n_iter_ == 1:
            model.coefs_[0][1] = 0
            model.learning_rate_init = 1e10

    # The large weight does not affect the loss, because its input is 0.
    model = mm.MLPRegressor(hidden_layer_sizes=(), solver="sgd", alpha=0, max_iter=2)
    model.set_params(init=[([[0.0], [1e15]], [0.0])], callback=clear_weight_and_increase_rate)
    with pytest.raises(mm.DivergenceError):
        model.fit([[1.0, 0], [2, 0]], [1, 2])


@pytest.mark.parametrize(
    "model",
    [
        mm.MLPRegressor(hidden_layer_sizes=(), solver="sgd", random_state=0, standardize=False),
        mm.AdalineRegressor(learning_rate=0.01, tol=None, max_iter=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_small_target_after_large_targets_is_not_divergence(model):
    model.fit(X, TARGETS + 1e5).partial_fit(X[:1], [0])
    assert model.loss_curve_[-1] > 1e8


@pytest.mark.parametrize(("y", "n_outputs"), [([0, 1, 1, 0], 1), ([0, 1, 2, 0], 3)])
def test_large_logits_give_finite_loss(simd, y, n_outputs):
    init = [(np.array([[1000.0, -1000, 0]])[:, :n_outputs], np.zeros(n_outputs))]
    model = mm.MLPClassifier((), init=init, max_iter=2).fit([[1], [-1], [1], [-1]], y)
    assert np.isfinite(model.loss_curve_).all()
    assert_allclose(model.predict_proba([[1], [-1]]).sum(axis=1), 1)
