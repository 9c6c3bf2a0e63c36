"""Backpropagation and convolution.

All implementations start from the same weights and use the same batches, so their weight updates
must be nearly equal.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.base import clone

from memistor._feedforward import ConvNetClassifier, MLPClassifier
from memistor._typing import Array, FloatArray, IntArray
from memistor.benchmark._cases.linear import describe_accuracy
from memistor.benchmark._comparisons import are_correlated
from memistor.benchmark._registry import BenchmarkCase, Job, load_baseline, register_case
from memistor.benchmark._workload import Workload
from memistor.layers import AvgPool1D, AvgPool2D, Conv1D, Conv2D, Dense, MaxPool1D, MaxPool2D
from memistor.reference import convolution, mlp

EPOCH_COUNT = 2
LEARNING_RATE = 1e-3
LENET_LAYERS = [Conv2D(6, 5), MaxPool2D(2), Conv2D(16, 5), MaxPool2D(2), Dense(120)]
FIXED_ORDER_PARAMS: dict[str, Any] = {"shuffle": False, "alpha": 0, "random_state": 0}


def get_parameters(model: Any) -> list[Array]:
    """Return the weights and the biases of each layer, alternating."""
    return [array for pair in zip(model.coefs_, model.intercepts_, strict=True) for array in pair]


def get_initial_parameters(model: Any, X: Array, y: IntArray) -> list[Array]:
    frozen_model = clone(model).set_params(learning_rate_init=1e-30)
    return get_parameters(frozen_model.partial_fit(X[:1], y[:1], classes=np.arange(y.max() + 1)))


def make_update_comparison(initial: list[Array]) -> Callable[[Any, Any], bool]:
    def compute_updates(parameters: list[Array]) -> list[Array]:
        return [after - before for after, before in zip(parameters, initial, strict=True)]

    return lambda actual, expected: are_correlated(
        compute_updates(actual), compute_updates(expected)
    )


def make_batches(n_samples: int, batch_size: int) -> list[slice]:
    return [slice(start, start + batch_size) for start in range(0, n_samples, batch_size)]


def make_mlp_case(
    X: FloatArray,
    y: IntArray,
    hidden_layer_sizes: tuple[int, ...],
    batch_size: int,
    solver: str = "adam",
    activation: Any = "relu",
) -> BenchmarkCase:
    # The compiled JAX loop needs batches of equal size, and every class must occur.
    batch_size = min(batch_size, len(X))
    n_samples = len(X) - len(X) % batch_size
    X = X[:n_samples]
    y = np.unique(y[:n_samples], return_inverse=True)[1]
    is_binary = y.max() == 1
    targets = np.eye(y.max() + 1, dtype=X.dtype)[y][:, int(is_binary) :]

    params: dict[str, Any] = {"solver": solver, "batch_size": batch_size, "max_iter": EPOCH_COUNT}
    params |= FIXED_ORDER_PARAMS
    # The baselines train on X as it is.
    model = MLPClassifier(hidden_layer_sizes, activation, standardize=False, **params)
    initial = get_initial_parameters(model, X, y)
    function_name = activation.replace("logistic", "sigmoid")

    def run_reference() -> Any:
        activations = [function_name] * len(hidden_layer_sizes)
        activations.append("sigmoid" if is_binary else "softmax")
        loss = "binary_cross_entropy" if is_binary else "cross_entropy"
        batches = make_batches(n_samples, batch_size) * EPOCH_COUNT
        optimizer = partial(mlp.Adam if solver == "adam" else mlp.Momentum, LEARNING_RATE)
        return mlp.train(initial, activations, X, targets, batches, optimizer, loss)

    @cache
    def compile_jax() -> Any:
        jax_mlp = load_baseline("jax_mlp")
        return jax_mlp.compile_training(function_name, solver, LEARNING_RATE, EPOCH_COUNT)

    def run_jax() -> Any:
        batches = X.reshape(-1, batch_size, X.shape[1]), y.reshape(-1, batch_size)
        return list(map(np.asarray, compile_jax()(initial, *batches)))

    baselines: dict[str, Job] = {"reference": run_reference, "jax": run_jax}
    if activation in ("relu", "tanh", "logistic", "identity"):
        baseline = neural_network.MLPClassifier(hidden_layer_sizes, activation, **params)
        baselines["scikit-learn"] = lambda: get_parameters(baseline.fit(X, y))
    return BenchmarkCase(
        lambda: get_parameters(model.fit(X, y)),
        baselines,
        make_update_comparison(initial),
        describe_accuracy(model, X, y),
    )


@register_case("mlp")
def create_mlp_case(workload: Workload) -> BenchmarkCase:
    return make_mlp_case(*workload.get_standardized_samples(16_000, 32, 8), (64, 64), batch_size=32)


def build_reference_layers(layers: Sequence[Any], parameters: list[Array]) -> list[Any]:
    functions: list[Any] = []
    weight_pairs = zip(parameters[::2], parameters[1::2], strict=True)
    for layer in [*layers, Dense(1, "identity")]:
        if isinstance(layer, MaxPool2D | AvgPool2D):
            size: Any = (layer.size, layer.size)
            functions.append(partial(convolution.pool, size=size, maximum=type(layer) is MaxPool2D))
        elif isinstance(layer, Conv2D):
            kernels, bias = next(weight_pairs)
            window: Any = {"stride": (layer.stride,) * 2, "padding": (layer.padding,) * 2}
            functions.append(partial(convolution.convolve, K=kernels, b=bias, **window))
        elif isinstance(layer, MaxPool1D | AvgPool1D):
            is_maximum = type(layer) is MaxPool1D
            functions.append(partial(convolution.pool_1d, size=layer.size, maximum=is_maximum))
        elif isinstance(layer, Conv1D):
            kernels, bias = next(weight_pairs)
            window = {"stride": layer.stride, "padding": layer.padding}
            functions.append(partial(convolution.convolve_1d, K=kernels, b=bias, **window))
        elif isinstance(layer, Dense):
            weights, bias = next(weight_pairs)
            functions.append(partial(convolution.dense, W=weights, b=bias))
        if hasattr(layer, "activation"):
            functions.append(partial(convolution.activation, name=layer.activation))
    return functions


def make_convnet_case(
    images: FloatArray, y: IntArray, layers: Sequence[Any], batch_size: int
) -> BenchmarkCase:
    """One epoch of Adam. The reference and PyTorch need a softmax, so `y` has over two classes."""
    batch_size = min(batch_size, len(images))
    model = ConvNetClassifier(
        layers,
        batch_size=batch_size,
        max_iter=1,
        dtype=images.dtype,
        standardize=False,
        **FIXED_ORDER_PARAMS,
    )
    initial = get_initial_parameters(model, images, y)
    targets = np.eye(y.max() + 1, dtype=images.dtype)[y]

    def run_reference() -> list[Array]:
        parameters = [array.copy() for array in initial]
        functions = build_reference_layers(layers, parameters)
        batches = make_batches(len(images), batch_size)
        optimizer = partial(mlp.Adam, LEARNING_RATE)
        convolution.train(functions, parameters, images, targets, batches, optimizer)
        return parameters

    def run_torch() -> Any:
        torch_convnet = load_baseline("torch_convnet")
        return torch_convnet.train_epoch(layers, initial, images, y, batch_size, LEARNING_RATE)

    return BenchmarkCase(
        lambda: get_parameters(model.fit(images, y)),
        {"reference": run_reference, "torch": run_torch},
        make_update_comparison(initial),
        describe_accuracy(model, images, y),
    )


@register_case("convnet")
def create_convnet_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_standardized_samples(1600, 784, 10)
    if y.max() < 2:
        y = np.append(2, y[1:])
    # Each sample is padded with zeros to a square image.
    side = max(math.ceil(math.sqrt(X.shape[1])), 4)
    images = np.pad(X, [(0, 0), (0, side**2 - X.shape[1])]).reshape(-1, side, side, 1)
    if side >= 16:
        return make_convnet_case(images, y, LENET_LAYERS, batch_size=64)
    return make_convnet_case(images, y, [Conv2D(32, 3), MaxPool2D(2), Dense(64)], batch_size=8)
