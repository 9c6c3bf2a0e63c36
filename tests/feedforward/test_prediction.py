"""Input checks and edited weights in prediction, on the direct path and the blocked one."""

import numpy as np
import pytest

import memistor as mm
from memistor._feedforward import mlp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((300, 5))


@pytest.fixture(params=["direct", "blocked"])
def model(request, monkeypatch):
    if request.param == "blocked":
        monkeypatch.setattr(mlp, "VALUES_PER_BLOCK", 0)
    estimator = mm.MLPRegressor(hidden_layer_sizes=7, activation="tanh", max_iter=1, random_state=0)
    return estimator.fit(X, X[:, :2])


def compute_expected_outputs(model, samples):
    hidden = np.tanh(samples @ model.coefs_[0] + model.intercepts_[0])
    return hidden @ model.coefs_[1] + model.intercepts_[1]


@pytest.mark.parametrize(
    "convert_weights", [np.copy, np.asfortranarray, np.float32, np.ndarray.tolist]
)
def test_edited_weights_apply_to_next_prediction(model, convert_weights):
    model.predict(X[:1])
    model.coefs_[0] *= 2
    model.coefs_[1] = convert_weights(model.coefs_[1] + 1)
    np.testing.assert_allclose(model.predict(X[:1]), compute_expected_outputs(model, X[:1]))


@pytest.mark.parametrize("n_samples", [1, 300])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN\\."), (np.inf, "infinity, or")])
def test_non_finite_sample_raises_although_tanh_saturates(model, n_samples, value, message):
    samples = X[:n_samples].copy()
    samples[-1, -1] = value
    with pytest.raises(ValueError, match=f"X contains {message}"):
        model.predict(samples)


def test_output_layer_of_wrong_size_raises(model):
    model.coefs_[1] = np.ones((7, 3))
    model.intercepts_[1] = np.ones(3)
    with pytest.raises(ValueError, match="expected n_outputs_ = 2"):
        model.predict(X[:1])
