"""Backpropagation compared with the NumPy reference."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from feedforward.feedforward_helpers import get_param_arrays, ignore_convergence, to_init_pairs
from helpers import float_types, generators
from memistor import reference
from memistor.layers import ACTIVATIONS

pytestmark = ignore_convergence

LEARNING_RATE = 0.01
ALPHA = 0.1
SOLVER_PARAMS = {
    "adam": {"epsilon": 1e-3},
    "nesterov": {"solver": "sgd"},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False},
}
REFERENCE_OPTIMIZERS = {
    "adam": partial(reference.mlp.Adam, LEARNING_RATE, epsilon=1e-3),
    "nesterov": partial(reference.mlp.Momentum, LEARNING_RATE),
    "momentum": partial(reference.mlp.Momentum, LEARNING_RATE, nesterov=False),
}
layer_size_lists = st.lists(st.integers(1, 130), min_size=2, max_size=4)


def make_random_params(rng, layer_sizes):
    params = []
    for input_size, unit_count in pairwise(layer_sizes):
        for shape in ((input_size, unit_count), (unit_count,)):
            params.append(rng.uniform(-1, 1, shape) / np.sqrt(max(shape) + 1))
    return params


def assert_training_matches_reference(
    rng,
    layer_sizes,
    dtype,
    batch_size,
    *,
    activation,
    optimizer,
    loss="squared_error",
    output_activation="identity",
):
    n_samples = 2 * batch_size + 3
    n_features, *hidden_layer_sizes, n_outputs = layer_sizes
    X = rng.normal(size=(n_samples, n_features))
    X *= rng.random(X.shape) < rng.random()
    # Samples of about unit norm keep every shape stable at one learning rate.
    X /= np.sqrt(n_features)
    targets = rng.dirichlet(np.ones(n_outputs), n_samples)
    initial_params = make_random_params(rng, layer_sizes)
    model = mm.MLPRegressor(
        loss,
        hidden_layer_sizes,
        activation,
        output_activation="identity" if loss == "poisson" else output_activation,
        init=to_init_pairs(initial_params),
        alpha=ALPHA,
        batch_size=batch_size,
        learning_rate_init=LEARNING_RATE,
        max_iter=2,
        shuffle=False,
        **SOLVER_PARAMS[optimizer],
    )
    model.fit(X.astype(dtype), targets)

    reference_activation = "sigmoid" if activation == "logistic" else activation
    activations = [reference_activation] * len(hidden_layer_sizes) + [output_activation]
    batches = [slice(start, start + batch_size) for start in range(0, n_samples, batch_size)] * 2
    make_optimizer = REFERENCE_OPTIMIZERS[optimizer]
    expected_params = reference.mlp.train(
        initial_params, activations, X, targets, batches, make_optimizer, loss, ALPHA
    )
    tolerance = 3e-4 if dtype == np.float32 else 1e-11
    for actual, expected in zip(get_param_arrays(model), expected_params, strict=True):
        assert actual.dtype == dtype
        assert_allclose(actual, expected, atol=tolerance, rtol=0)
    expected_outputs = reference.mlp.forward(expected_params, activations, X)[-1]
    assert_allclose(model.predict(X).reshape(targets.shape), expected_outputs, tolerance, tolerance)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(max_examples=8)
@given(generators, layer_size_lists, float_types, st.integers(2, 70))
def test_activation_matches_reference(simd, activation, rng, layer_sizes, dtype, batch_size):
    for size in (1, batch_size):
        assert_training_matches_reference(
            rng, layer_sizes, dtype, size, activation=activation, optimizer="nesterov"
        )


@pytest.mark.parametrize("optimizer", SOLVER_PARAMS)
@pytest.mark.parametrize(
    ("loss", "output_activation"),
    [
        ("squared_error", "identity"),
        ("squared_error", "tanh"),
        ("squared_error", "softplus"),
        ("absolute_error", "identity"),
        ("absolute_error", "sigmoid"),
        ("cross_entropy", "sigmoid"),
        ("cross_entropy", "softmax"),
        ("poisson", "exp"),
    ],
)
@settings(max_examples=4)
@given(generators, layer_size_lists, float_types, st.integers(2, 70))
def test_loss_and_optimizer_match_reference(
    simd, optimizer, loss, output_activation, rng, layer_sizes, dtype, batch_size
):
    for size in (1, batch_size):
        assert_training_matches_reference(
            rng,
            layer_sizes,
            dtype,
            size,
            activation="tanh",
            optimizer=optimizer,
            loss=loss,
            output_activation=output_activation,
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("optimizer", SOLVER_PARAMS)
@pytest.mark.parametrize("layer_sizes", [[5, 2, 1], [5, 16, 3], [5, 9, 45, 6], [5, 64, 15]])
def test_online_training_of_narrow_output_layer_matches_reference(
    simd, layer_sizes, optimizer, dtype
):
    # The sigmoid of a padding lane is not zero.
    assert_training_matches_reference(
        np.random.default_rng(0), layer_sizes, dtype, 1, activation="logistic", optimizer=optimizer
    )


@pytest.mark.parametrize(
    ("layer_sizes", "batch_size"),
    [([300, 270, 140, 3], 130), ([120, 50, 2], 700), ([9, 500, 20, 2], 12)],
)
def test_multi_block_layers_and_batches_match_reference(simd, layer_sizes, batch_size):
    rng = np.random.default_rng(0)
    assert_training_matches_reference(
        rng, layer_sizes, np.float64, batch_size, activation="relu", optimizer="adam"
    )


@settings(max_examples=10)
@given(generators, st.integers(3, 40), st.sampled_from([1, 7]), float_types)
def test_class_labels_match_one_hot_targets(simd, rng, n_classes, batch_size, dtype):
    X = rng.normal(size=(50, 5)).astype(dtype)
    y = np.arange(50) % n_classes
    params = {"hidden_layer_sizes": 9, "batch_size": batch_size, "max_iter": 2, "random_state": 0}
    classifier = mm.MLPClassifier(**params).fit(X, y)
    regressor = mm.MLPRegressor("cross_entropy", output_activation="softmax", **params)
    regressor.fit(X, np.eye(n_classes)[y])
    assert_array_equal(classifier.predict_proba(X), regressor.predict(X))
    assert_allclose(classifier.loss_curve_, regressor.loss_curve_, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "output_activation", "compute_expected_loss"),
    [
        ("squared_error", "identity", lambda t, y: reference.losses.l2(t, y) / 2 / 3),
        ("absolute_error", "identity", lambda t, y: reference.losses.l1(t, y) / 3),
        ("poisson", "identity", reference.losses.poisson),
        ("cross_entropy", "softmax", reference.losses.cross_entropy),
        ("cross_entropy", "sigmoid", reference.losses.binary_cross_entropy),
    ],
)
def test_loss_attribute_matches_reference(simd, loss, output_activation, compute_expected_loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4))
    targets = np.eye(3)[rng.integers(0, 3, 30)]
    model = mm.MLPRegressor(loss, output_activation=output_activation, alpha=0, random_state=0)
    outputs_before_update = model.partial_fit(X, targets).predict(X)
    expected_loss = compute_expected_loss(targets, outputs_before_update)
    assert model.partial_fit(X, targets).loss_ == pytest.approx(expected_loss, rel=1e-12)


@given(generators, layer_size_lists, float_types)
def test_prediction_is_independent_of_other_samples(simd, rng, layer_sizes, dtype):
    X = np.maximum(rng.normal(size=(300, layer_sizes[0])), 0).astype(dtype)
    model = mm.MLPRegressor(hidden_layer_sizes=layer_sizes[1:-1], max_iter=1, random_state=0)
    expected = model.fit(X, rng.normal(size=(300, layer_sizes[-1]))).predict(X)
    for n_samples in (1, 2, 7, 64):
        assert_array_equal(model.predict(X[-n_samples:]), expected[-n_samples:])
