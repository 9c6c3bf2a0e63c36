"""Backpropagation compared with published examples and initialization formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import memistor as mm
from feedforward.feedforward_helpers import get_param_arrays, ignore_convergence
from helpers import load_textbook_example

pytestmark = ignore_convergence

# For XOR, `loss_` is half the sum of squared errors, averaged over 4 samples.
XOR_SSE_PER_LOSS = 8


def create_textbook_model(example, **params):
    hidden_weights = np.transpose(example.hidden_weights)
    output_weights = np.atleast_2d(example.output_weights).T
    output_biases = getattr(example, "output_biases", None) or example.output_bias
    activation = example.activation.split()[0]
    model = mm.MLPRegressor(
        hidden_layer_sizes=hidden_weights.shape[1],
        activation=activation,
        output_activation=activation,
        init=[(hidden_weights, example.hidden_biases), (output_weights, output_biases)],
        solver="sgd",
        batch_size=1,
        alpha=0,
        learning_rate_init=example.learning_rate,
        momentum=getattr(example, "momentum", 0),
        nesterovs_momentum=False,
        shuffle=False,
        n_iter_no_change=np.inf,
    )
    return model.set_params(**params)


def assert_weights_match(model, expected_values, tolerance):
    expected_arrays = [
        expected_values["hidden_weights"],
        expected_values["hidden_biases"],
        expected_values["output_weights"],
        expected_values.get("output_bias", expected_values.get("output_biases")),
    ]
    for actual, expected in zip(get_param_arrays(model), expected_arrays, strict=True):
        assert_allclose(actual.T.ravel(), np.ravel(expected), atol=tolerance, rtol=0)


def test_single_update_matches_mazur(simd):
    example = load_textbook_example("backprop_mazur")
    model = create_textbook_model(example).partial_fit([example.x], [example.t])
    expected = example.expected["one_step_biases_trained"]
    assert 2 * model.loss_ == pytest.approx(example.expected["before"]["half_sse"], abs=1e-9)
    assert_weights_match(model, expected, 1e-9)
    assert_allclose(model.predict([example.x])[0], expected["output"], atol=1e-9)


@pytest.mark.parametrize("name", ["binary", "bipolar", "bipolar_targets_0.8", "bipolar_momentum"])
def test_xor_epoch_count_matches_fausett(simd, name):
    example = load_textbook_example(f"backprop_xor_fausett_{name}")
    model = create_textbook_model(
        example, max_iter=5000, callback=lambda model: XOR_SSE_PER_LOSS * model.loss_ < 0.05
    )
    model.fit(example.x, example.t)
    expected = example.expected
    assert model.n_iter_ == expected["epochs"]
    assert XOR_SSE_PER_LOSS * model.loss_ == pytest.approx(expected["last_epoch_sse"], abs=1e-7)
    assert_weights_match(model, expected, 1e-7)


def test_batch_xor_matches_pdp_handbook(simd):
    example = load_textbook_example("backprop_xor_pdp_handbook")
    expected = example.expected
    # The handbook sums the gradients of the 4 samples, whereas the model averages them.
    model = create_textbook_model(
        example,
        batch_size=4,
        learning_rate_init=4 * example.learning_rate,
        max_iter=expected["updates"],
        warm_start=True,
    )
    model.fit(example.x, example.t)
    assert_weights_match(model, expected, 1e-7)
    sse_curve = XOR_SSE_PER_LOSS * np.array(model.partial_fit(example.x, example.t).loss_curve_)
    assert sse_curve[[0, -1]] == pytest.approx([expected["initial_sse"], expected["final_sse"]])
    assert np.argmax(sse_curve < 0.04) + 1 == expected["stops_in_epoch"]


def create_initialized_model(init):
    """Return a model with 50 inputs and 100 hidden units that still has its initial weights."""
    model = mm.MLPRegressor(init=init, learning_rate_init=1e-30, max_iter=1, random_state=0)
    return model.fit(np.zeros((2, 50)), [0, 1])


def test_nguyen_widrow_init_has_expected_norms():
    model = create_initialized_model("nguyen_widrow")
    expected_norm = 0.7 * 100 ** (1 / 50)
    assert_allclose(np.linalg.norm(model.coefs_[0], axis=0), expected_norm)
    assert 0.9 * expected_norm < np.abs(model.intercepts_[0]).max() < expected_norm


def test_he_init_has_expected_variance():
    assert create_initialized_model("he").coefs_[0].var() == pytest.approx(2 / 50, rel=0.1)
