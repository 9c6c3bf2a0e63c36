"""The `standardize` parameter, and the layout of images and one-hot targets."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

import memistor as mm
from feedforward.feedforward_helpers import get_weight_bytes, ignore_convergence
from memistor.layers import Conv2D, Dense, MaxPool2D

pytestmark = ignore_convergence

X = np.random.default_rng(0).normal(size=(1000, 5))
TARGETS = X @ [1, 2, 3, 4, 5]
UNITS = np.array([1e-6, 1, 1e3, 1e8, 0.01])


def create_regressor(**params):
    defaults = {"hidden_layer_sizes": 16, "learning_rate_init": 0.01, "random_state": 0}
    return mm.MLPRegressor(**defaults | params)


@pytest.mark.parametrize("scale", [1e-8, 1e-2, 0.04, 2.1, 10, 1e8])
def test_default_regressor_fits_targets_in_any_units(scale):
    y = scale * TARGETS
    assert mm.MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(("offset", "scale"), [(5, 1), (7.8, 1), (-7.8, 0.2)])
def test_default_regressor_fits_inputs_with_common_offset(offset, scale):
    samples = scale * (X + offset)
    assert mm.MLPRegressor(random_state=0).fit(samples, TARGETS).score(samples, TARGETS) > 0.95


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs", "lm"])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_every_solver_fits_mixed_units(solver, early_stopping):
    samples = (X + np.array([0, 500, 0, 0, 0])) * UNITS
    y = np.c_[1e-7 * TARGETS, 1e6 + X[:, 0]]
    model = create_regressor(solver=solver, early_stopping=early_stopping, max_iter=60)
    assert model.fit(samples, y).score(samples, y) > 0.95


def test_sgd_classifies_unscaled_wine():
    samples, y = load_wine(return_X_y=True)
    assert mm.MLPClassifier(solver="sgd", random_state=0).fit(samples, y).score(samples, y) > 0.9


@pytest.mark.parametrize(("load", "divisor"), [(load_iris, 1), (load_digits, 1), (load_digits, 16)])
def test_ordinary_data_is_not_rescaled(load, divisor):
    samples, y = load(return_X_y=True)
    for model in (mm.MLPClassifier(5, max_iter=1, random_state=0), create_regressor(max_iter=1)):
        expected = clone(model).set_params(standardize=False).fit(samples / divisor, y)
        assert get_weight_bytes(model.fit(samples / divisor, y)) == get_weight_bytes(expected)


def test_standardize_equals_training_on_standardized_data():
    samples, y = X * UNITS + UNITS, 300 * TARGETS + 7
    model = create_regressor(standardize=True, max_iter=300).fit(samples, y)
    scaled_samples = StandardScaler().fit_transform(samples)
    expected = create_regressor(max_iter=300).fit(scaled_samples, (y - y.mean()) / y.std())
    assert model.n_iter_ == expected.n_iter_ < 300
    assert_allclose(model.loss_curve_, np.array(expected.loss_curve_) * y.var())
    assert_allclose(model.predict(samples), expected.predict(scaled_samples) * y.std() + y.mean())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_warm_start_from_file_and_sparse_input_are_bit_identical(dtype, tmp_path):
    samples = (np.maximum(X, [1, 1, 1, 1, -9]) - [1, 1, 1, 1, -20]).astype(dtype) * dtype(1e4)
    model = create_regressor(max_iter=4).fit(samples, 1e5 * TARGETS)
    sparse_samples = scipy.sparse.csr_array(samples)
    resumed_model = create_regressor(max_iter=2, warm_start=True).fit(sparse_samples, 1e5 * TARGETS)
    resumed_model.save(tmp_path / "model")
    resumed_model = mm.load(tmp_path / "model").fit(sparse_samples, 1e5 * TARGETS)
    assert get_weight_bytes(resumed_model) == get_weight_bytes(model)


@pytest.mark.parametrize("batch_size", [1, 50])
def test_partial_fit_learns_scaling(batch_size, tmp_path):
    samples, y = X * UNITS, 1e-6 * TARGETS
    model = create_regressor()
    model.partial_fit(samples[:1], y[:1]).save(tmp_path / "model")
    model = mm.load(tmp_path / "model")
    for call in range(400):
        rows = np.arange(call * batch_size, (call + 1) * batch_size) % len(X)
        model.partial_fit(samples[rows], y[rows])
    assert model.score(samples, y) > 0.95


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_poisson_targets_are_scaled(scale):
    y = scale * np.exp(X[:, 0] / 2)
    assert create_regressor(loss="poisson").fit(X, y).score(X, y) > 0.95


def test_given_weights_and_bounded_outputs_are_not_rescaled():
    given_model = create_regressor(hidden_layer_sizes=(), init=[(np.ones((5, 1)), [0.0])])
    bounded_model = create_regressor(output_activation="tanh")
    for model, samples in ((given_model, 100 * X), (bounded_model, X)):
        model.set_params(max_iter=2).fit(samples, 1e-4 * TARGETS)
        expected = clone(model).set_params(standardize=False).fit(samples, 1e-4 * TARGETS)
        assert get_weight_bytes(model) == get_weight_bytes(expected)


def test_changing_standardize_keeps_predictions():
    model = create_regressor(max_iter=3, warm_start=True).fit(X + 1, TARGETS)
    expected = model.predict(X)
    model.set_params(standardize=True, learning_rate_init=1e-30).fit(X + 1, TARGETS)
    assert_allclose(model.predict(X), expected)


def test_column_of_rounding_error_is_not_amplified():
    noise = np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3)
    model = create_regressor(standardize=True, max_iter=1).fit(np.c_[X, noise], TARGETS)
    assert np.abs(model.coefs_[0][-1]).max() < 1


@pytest.mark.parametrize("layers", [None, [Conv2D(8, 3)], [MaxPool2D(2), Dense(32)]])
@pytest.mark.parametrize("scale", [1e-6, 4000])
def test_convnet_fits_images_in_any_units(layers, scale):
    digits = load_digits()
    images, y = scale * digits.images[:300], digits.target[:300]
    model = mm.ConvNetClassifier(layers, solver="sgd", learning_rate_init=0.05, batch_size=30)
    assert model.set_params(max_iter=20, random_state=0).fit(images, y).score(images, y) > 0.9


def test_data_format_resolves_ambiguous_images():
    images = np.random.default_rng(0).random((12, 3, 6, 5))
    y = np.arange(12) % 3
    model = mm.ConvNetClassifier(max_iter=1, random_state=0)
    with pytest.raises(ValueError, match="data_format"):
        model.fit(images, y)
    channels_last = images.transpose(0, 2, 3, 1)
    expected = clone(model).fit(channels_last, y).predict_proba(channels_last)
    model.set_params(data_format="channels_first").fit(images, y)
    assert_array_equal(model.predict_proba(images), expected)
    assert model.set_params(data_format="channels_last").fit(images, y).input_shape_ == (3, 6, 5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_convnet_reads_one_hot_rows_as_classes(n_classes, tmp_path):
    images = np.random.default_rng(0).random((40, 4, 4))
    one_hot = np.eye(n_classes)[np.arange(40) % n_classes]
    model = mm.ConvNetClassifier(max_iter=2, random_state=0, class_weight={0: 2})
    model.fit(images, one_hot, X_val=images, y_val=one_hot).save(tmp_path / "model")
    model = mm.load(tmp_path / "model").partial_fit(images, one_hot)
    assert_array_equal(
        model.predict(images), np.eye(n_classes)[model.predict_proba(images).argmax(1)]
    )
    with pytest.raises(ValueError, match="exactly one 1; row 0 has 0"):
        model.partial_fit(images, 0 * one_hot)


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "lm"])
@pytest.mark.parametrize(
    ("standardize", "scale", "has_hint"), [("auto", 1, True), ("auto", 99, False), (True, 1, False)]
)
def test_convergence_warning_suggests_standardize_only_for_unscaled_inputs(
    solver, standardize, scale, has_hint
):
    samples = np.random.default_rng(0).normal(size=(50, 3))
    model = mm.MLPRegressor(solver=solver, standardize=standardize, max_iter=1, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Increase max_iter") as records:
        model.fit(scale * samples, samples[:, 0])
    assert ("standardize" in str(records[0].message)) == has_hint
