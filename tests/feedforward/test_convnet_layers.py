"""The layers of a ConvNet, compared with the NumPy reference and with numerical gradients."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import memistor as mm
from feedforward.feedforward_helpers import get_param_arrays, ignore_convergence, to_init_pairs
from helpers import float_types, generators, load_textbook_example
from memistor.layers import AvgPool2D, Conv2D, Dense, Dropout, MaxPool2D
from memistor.reference import convolution as reference

pytestmark = ignore_convergence


def run_single_update(layers, images, targets, param_arrays=None, **params):
    """Return a model after one full-batch gradient step, by default of negligible size."""
    model = mm.ConvNetRegressor(
        layers,
        data_format="channels_last",
        solver="sgd",
        momentum=0,
        alpha=0,
        init="glorot" if param_arrays is None else to_init_pairs(param_arrays),
        learning_rate_init=1e-30,
        batch_size=len(images),
        dtype=np.float64,
        random_state=0,
    )
    return model.set_params(**params).partial_fit(images, targets)


def compute_params_and_gradients(layers, images, targets, **params):
    """Return the initial parameter arrays, and the gradient of the loss with respect to each."""
    initial_arrays = get_param_arrays(run_single_update(layers, images, targets, **params))
    model = run_single_update(
        layers, images, targets, initial_arrays, learning_rate_init=1, **params
    )
    pairs = zip(initial_arrays, get_param_arrays(model), strict=True)
    return initial_arrays, [initial - updated for initial, updated in pairs]


def run_reference_network(layers, param_arrays, images):
    functions = []
    weight_pairs = iter(to_init_pairs(param_arrays))
    for layer in [*layers, Dense(1, "identity")]:
        if isinstance(layer, MaxPool2D | AvgPool2D):
            is_max = isinstance(layer, MaxPool2D)
            functions.append(partial(reference.pool, size=layer.size, maximum=is_max))
            continue
        W, b = next(weight_pairs)
        if isinstance(layer, Conv2D):
            functions.append(
                partial(reference.convolve, K=W, b=b, stride=layer.stride, padding=layer.padding)
            )
        else:
            functions.append(partial(reference.dense, W=W, b=b))
        functions.append(partial(reference.activation, name=layer.activation))
    return reference.network(functions, images)


def assert_matches_reference(rng, image_shape, layers, n_samples, dtype):
    images = rng.normal(size=(n_samples, *image_shape))
    targets = rng.normal(size=(n_samples, 2))
    param_arrays, gradients = compute_params_and_gradients(layers, images, targets, dtype=dtype)
    expected_outputs, backward = run_reference_network(layers, param_arrays, images)
    outputs = run_single_update(layers, images, targets, dtype=dtype).predict(images)
    assert outputs.dtype == dtype
    assert_allclose(outputs, expected_outputs, atol=1e-4 if dtype == np.float32 else 1e-11, rtol=0)

    # In float32, rounding may select another maximum, or the other branch of a ReLU.
    gradient_tolerance = 1e-2 if dtype == np.float32 else 1e-11
    _, *expected_gradients = backward((expected_outputs - targets) / n_samples)
    for actual, expected in zip(gradients, expected_gradients, strict=True):
        assert_allclose(actual, expected, atol=gradient_tolerance, rtol=0)


@st.composite
def architectures(draw):
    """Generate an image shape, and a list of layers that accepts it."""

    def draw_pair(minimum, maximum):
        return tuple(
            draw(st.integers(minimum, int(limit))) for limit in np.broadcast_to(maximum, 2)
        )

    image_shape = draw(st.tuples(st.integers(1, 14), st.integers(1, 14), st.integers(1, 20)))
    layer_types = st.sampled_from([Conv2D, Conv2D, MaxPool2D, AvgPool2D])
    layers = []
    image_size = np.array(image_shape[:2])
    for layer_type in draw(st.lists(layer_types, min_size=1, max_size=4)):
        if layer_type is Conv2D:
            padding = draw_pair(0, 2)
            stride = draw_pair(1, 2)
            padded_size = image_size + 2 * np.array(padding)
            kernel_size = draw_pair(1, np.minimum(padded_size, 4))
            filters = draw(st.integers(1, 70))
            activation = draw(st.sampled_from(["relu", "tanh", "sigmoid"]))
            layers.append(Conv2D(filters, kernel_size, stride, padding, activation))
            image_size = (padded_size - kernel_size) // stride + 1
        else:
            window_size = draw_pair(1, np.minimum(image_size, 3))
            layers.append(layer_type(window_size))
            image_size //= window_size
    return image_shape, layers + draw(st.sampled_from([[], [Dense(7, "tanh")]]))


@settings(max_examples=60)
@given(generators, architectures(), st.integers(1, 40), float_types)
def test_outputs_and_gradients_match_reference(simd, rng, architecture, n_samples, dtype):
    image_shape, layers = architecture
    assert_matches_reference(rng, image_shape, layers, n_samples, dtype)


@pytest.mark.parametrize(
    ("channel_count", "pool_size"), [(1, (2, 2)), (7, (2, 2)), (37, (3, 2)), (7, (13, 13))]
)
def test_convolution_with_max_pooling_matches_reference(simd, channel_count, pool_size):
    layers = [
        Conv2D(channel_count, (1, 1), stride=(1, 1), padding=(0, 0), activation="tanh"),
        Conv2D(21, (3, 3), stride=(1, 1), padding=(1, 0)),
        MaxPool2D(pool_size),
        MaxPool2D((1, 1)),
    ]
    assert_matches_reference(np.random.default_rng(0), (15, 15, 2), layers, 19, np.float64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel_size", [(5, 4), (5, 7), (7, 4)])
def test_few_pooled_filters_with_short_rows_match_reference(simd, kernel_size, dtype):
    # The output has more pixels than a mask has bits.
    layers = [Conv2D(3, kernel_size, stride=(1, 1), padding=(0, 0)), MaxPool2D((2, 2))]
    assert_matches_reference(np.random.default_rng(0), (26, 25, 1), layers, 5, dtype)


@pytest.mark.parametrize(
    "layer",
    [
        Conv2D(3, 3),
        Conv2D(2, (2, 3), stride=(2, 1), padding=(1, 2), activation="elu"),
        Conv2D(2, 4, stride=3, padding="same", activation="softplus"),
        MaxPool2D((2, 3)),
        AvgPool2D((3, 2)),
        Dense(3, "softsign"),
        Dropout(0.4),
    ],
    ids=str,
)
def test_gradient_matches_central_difference(layer):
    rng = np.random.default_rng(0)
    layers = [Conv2D(2, 2, activation="tanh"), layer]
    images = rng.normal(size=(3, 6, 8, 2))
    targets = rng.normal(size=3)
    step = 1e-6
    param_arrays, gradients = compute_params_and_gradients(layers, images, targets)
    for array, gradient in zip(param_arrays, gradients, strict=True):
        for index in rng.permutation(array.size)[:12]:
            original_value = array.flat[index]
            losses = []
            for offset in (step, -step):
                array.flat[index] = original_value + offset
                losses.append(run_single_update(layers, images, targets, param_arrays).loss_)
            array.flat[index] = original_value
            expected = (losses[0] - losses[1]) / (2 * step)
            assert gradient.flat[index] == pytest.approx(expected, abs=1e-7)


def test_max_pooling_routes_gradient_to_first_tied_maximum(simd):
    # The filter reads only the constant first channel. The second channel identifies the pixel.
    images = np.stack([np.ones((1, 2, 2)), [[[1, 2], [3, 4]]]], axis=-1)
    param_arrays = [np.reshape([1.0, 0], (1, 1, 2, 1)), [0.0], [[1.0]], [0.0]]
    layers = [Conv2D(1, 1), MaxPool2D(2)]
    model = run_single_update(layers, images, [0], param_arrays, learning_rate_init=1)
    assert model.coefs_[0].ravel().tolist() == [0, -1]


def test_cross_correlation_matches_textbook(simd):
    example = load_textbook_example("convolution_2d")
    param_arrays = [np.reshape(example.kernel, (2, 2, 1, 1)), [0], np.eye(4), np.zeros(4)]
    model = run_single_update([Conv2D(1, 2)], [example.image], np.zeros((1, 4)), param_arrays)
    outputs = model.predict([example.image]).reshape(2, 2)
    assert outputs.tolist() == example.expected["cross_correlation"]


@pytest.mark.parametrize(
    ("kernel_width", "stride", "left_padding"), [(3, 1, 1), (4, 1, 1), (2, 2, 0), (5, 3, 2)]
)
def test_same_padding_divides_size_by_stride(kernel_width, stride, left_padding):
    image = np.arange(1.0, 8).reshape(1, 1, 7)
    output_width = math.ceil(7 / stride)
    # The kernel skips the left padding, so that it copies every `stride`-th pixel.
    kernel = (np.arange(kernel_width) == left_padding).reshape(1, kernel_width, 1, 1)
    layers = [Conv2D(1, (1, kernel_width), stride, "same")]
    param_arrays = [kernel, [0], np.eye(output_width), np.zeros(output_width)]
    model = run_single_update(layers, image, np.zeros((1, output_width)), param_arrays)
    assert_allclose(model.predict(image), image[0, :, ::stride])


@pytest.mark.parametrize(
    ("create_layer", "field_name"),
    [
        (lambda: Conv2D(0, 3), "filters"),
        (lambda: Conv2D(1, (3, 3, 3)), "kernel_size"),
        (lambda: Conv2D(1, 3, padding=-1), "padding"),
        (lambda: MaxPool2D(1.5), "size"),
        (lambda: Dense(3, "softmax"), "activation"),
        (lambda: Dropout(1), "rate"),
    ],
)
def test_invalid_layer_field_raises_value_error(create_layer, field_name):
    with pytest.raises(ValueError, match=f"{field_name} must be"):
        create_layer()
