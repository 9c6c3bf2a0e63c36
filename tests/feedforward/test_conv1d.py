"""The 1-D layers, compared with the NumPy reference and with numerical gradients."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from feedforward.feedforward_helpers import get_param_arrays, ignore_convergence
from memistor.layers import AvgPool1D, Conv1D, Conv2D, Dense, MaxPool1D
from memistor.reference import convolution as reference

pytestmark = ignore_convergence

SEQUENCES = np.random.default_rng(0).normal(size=(12, 31, 2))
TARGETS = np.random.default_rng(1).normal(size=(12, 2))
LAYERS = [
    Conv1D(5, 4, padding=2, activation="tanh"),
    MaxPool1D(2),
    Conv1D(3, 3, stride=2, activation="tanh"),
    AvgPool1D(3),
]


def create_model(layers=LAYERS, **params):
    return mm.ConvNetRegressor(layers, **{"max_iter": 2, "random_state": 0} | params)


def run_reference_network(K1, b1, K2, b2, W, b):
    tanh = partial(reference.activation, name="tanh")
    layers = [
        partial(reference.convolve_1d, K=K1, b=b1, padding=2),
        tanh,
        partial(reference.pool_1d, size=2),
        partial(reference.convolve_1d, K=K2, b=b2, stride=2),
        tanh,
        partial(reference.pool_1d, size=3, maximum=False),
        partial(reference.dense, W=W, b=b),
    ]
    return reference.network(layers, SEQUENCES)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outputs_match_reference(dtype):
    model = create_model(dtype=dtype).fit(SEQUENCES, TARGETS)
    assert [W.shape for W in model.coefs_] == [(4, 2, 5), (3, 5, 3), (6, 2)]
    expected, _ = run_reference_network(*get_param_arrays(model))
    assert_allclose(model.predict(SEQUENCES), expected, atol=100 * np.finfo(dtype).eps, rtol=0)


def test_gradients_match_reference_and_finite_differences():
    model = create_model(solver="sgd", momentum=0, alpha=0, dtype=np.float64)
    model.partial_fit(SEQUENCES, TARGETS)
    param_arrays = get_param_arrays(model)
    outputs, backward = run_reference_network(*param_arrays)
    _, *gradients = backward((outputs - TARGETS) / len(TARGETS))

    for array, gradient in zip(param_arrays, gradients, strict=True):
        for index in np.ndindex(array.shape):
            value = array[index]
            losses = []
            for offset in (1e-6, -1e-6):
                array[index] = value + offset
                losses.append(np.sum((model.predict(SEQUENCES) - TARGETS) ** 2) / 2 / len(TARGETS))
            array[index] = value
            assert (losses[0] - losses[1]) / 2e-6 == pytest.approx(gradient[index], abs=1e-7)

    expected = [array - gradient for array, gradient in zip(param_arrays, gradients, strict=True)]
    model.set_params(learning_rate_init=1).partial_fit(SEQUENCES, TARGETS)
    for actual_array, expected_array in zip(get_param_arrays(model), expected, strict=True):
        assert_allclose(actual_array, expected_array, atol=1e-12, rtol=0)


def test_same_padding_appends_the_extra_zero():
    model = create_model([Conv1D(1, 4, padding="same", activation="identity")], dtype=np.float64)
    (output,) = model.fit(SEQUENCES[..., 0], TARGETS).compute_hidden_activations(SEQUENCES[..., 0])
    expected = np.correlate(np.pad(SEQUENCES[0, :, 0], (1, 2)), model.coefs_[0].ravel())
    assert_allclose(output[0, :, 0], expected + model.intercepts_[0], atol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
def test_input_layouts_give_equal_predictions(standardize):
    def fit_and_predict(X_fit, X_predict, **params):
        model = create_model(standardize=standardize, **params)
        return model.fit(X_fit, TARGETS).predict(X_predict)

    matrix, one_channel = SEQUENCES[..., 0], SEQUENCES[..., :1]
    assert_array_equal(fit_and_predict(matrix, one_channel), fit_and_predict(one_channel, matrix))
    transposed = SEQUENCES.transpose(0, 2, 1)
    assert_array_equal(
        fit_and_predict(transposed, transposed, data_format="channels_first"),
        fit_and_predict(SEQUENCES, SEQUENCES),
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_loaded_model_predicts_and_resumes_identically(solver, tmp_path):
    model = create_model(solver=solver, warm_start=True).fit(SEQUENCES, TARGETS)
    model.save(tmp_path / "model")
    loaded = mm.load(tmp_path / "model")
    assert loaded.layers == LAYERS
    assert_array_equal(loaded.predict(SEQUENCES), model.predict(SEQUENCES))
    assert loaded.fit(SEQUENCES, TARGETS).loss_curve_ == model.fit(SEQUENCES, TARGETS).loss_curve_


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([Conv1D(2, 9)], (12, 8), "exceeds the padded length"),
        ([Conv1D(2, 3)], (12, 8, 8, 2), "must hold non-empty sequences"),
        ([Conv1D(2, 3)], (12, 3, 50), "set data_format"),
        ([Conv1D(2, 3), Conv2D(2, 1)], (12, 8, 2), "requires images"),
        ([Dense(4), MaxPool1D(2)], (12, 8), "requires sequences"),
    ],
)
def test_incompatible_input_raises_value_error(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        create_model(layers).fit(np.ones(shape), TARGETS)


def test_invalid_size_or_length_raises_value_error():
    with pytest.raises(ValueError, match="kernel_size"):
        Conv1D(2, (3, 3))
    with pytest.raises(ValueError, match=r"expected \(n_samples, 31, 2\)"):
        create_model().fit(SEQUENCES, TARGETS).predict(SEQUENCES[..., 0])


def test_sparse_sequences_give_the_dense_result():
    X = SEQUENCES[:, :, 0].clip(min=0)
    matrix = scipy.sparse.csr_array(X)
    expected = create_model().fit(X, TARGETS).predict(X)
    assert_array_equal(create_model().fit(matrix, TARGETS).predict(matrix), expected)
