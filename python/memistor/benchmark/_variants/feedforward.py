"""The MLPs against scikit-learn, JAX and ONNX Runtime, and the ConvNets against PyTorch."""

import dataclasses
import math
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import neural_network

from memistor._config import get_num_threads
from memistor._feedforward import ConvNetRegressor, MLPClassifier, MLPRegressor
from memistor._typing import FloatArray, IntArray
from memistor.benchmark._cases.feedforward import (
    FIXED_ORDER_PARAMS,
    LENET_LAYERS,
    build_reference_layers,
    get_parameters,
    make_convnet_case,
    make_mlp_case,
)
from memistor.benchmark._comparisons import are_close
from memistor.benchmark._registry import BenchmarkCase, Job, load_baseline, register_variants
from memistor.benchmark._variants import SIZES, convert_input, select_by_size
from memistor.benchmark._workload import make_blobs
from memistor.layers import (
    AvgPool1D,
    AvgPool2D,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Layer,
    MaxPool1D,
    MaxPool2D,
)
from memistor.reference import convolution, mlp

_SOLVER_OPTIONS: dict[str, dict[str, Any]] = {
    "sgd": {"solver": "sgd"},
    "lbfgs": {"solver": "lbfgs", "max_iter": 5},
    "early_stopping": {"early_stopping": True, "max_iter": 5},
}
_ARCHITECTURES: dict[str, tuple[tuple[int, ...], list[Layer]]] = {
    "tiny": ((10, 5, 5, 1), [Conv2D(3, 2)]),
    "lenet": ((256, 28, 28, 1), LENET_LAYERS),
    "color": (
        (64, 32, 32, 3),
        [Conv2D(32, 3, 1, 1), MaxPool2D(2), Conv2D(64, 3, 1, 1), MaxPool2D(2), Dense(128)],
    ),
    "strided": ((128, 27, 27, 3), [Conv2D(20, 5, 2, 2), Conv2D(36, 3, 2, 1)]),
    "average_pool": ((128, 28, 28, 1), [Conv2D(12, 3), AvgPool2D(2), Conv2D(24, 3), AvgPool2D(2)]),
    "channels": ((64, 10, 10, 70), [Conv2D(130, 3, 1, 1), Conv2D(100, 3), MaxPool2D(2)]),
    "tiny_1d": ((10, 12, 2), [Conv1D(3, 3, 2, 1), MaxPool1D(2), Conv1D(4, 2), AvgPool1D(2)]),
    "signal_1d": (
        (256, 1000, 1),
        [Conv1D(16, 15, 2, 7), MaxPool1D(4), Conv1D(32, 7), MaxPool1D(4), Dense(64)],
    ),
    "sensors_1d": ((256, 128, 9), [Conv1D(64, 5), Conv1D(64, 5), AvgPool1D(4), Dense(100)]),
}
"""The shape of the images or sequences, and the layers."""


def make_data(size: str, input_format: str = "float32", n_classes: int = 3) -> tuple[Any, IntArray]:
    n_samples, n_features = select_by_size(size, (10, 3), (2000, 45), (1000, 600))
    X, y = make_blobs(n_samples, n_features, n_classes)
    if input_format == "sparse":
        return scipy.sparse.csr_array(X * (X > 1.5)), y
    return convert_input(X, input_format), y


def get_hidden_layer_sizes(size: str) -> tuple[int, ...]:
    return select_by_size(size, (5,), (100,), (700, 300))


def get_params(size: str, **overrides: Any) -> dict[str, Any]:
    params = {"hidden_layer_sizes": get_hidden_layer_sizes(size), "max_iter": 2, "alpha": 1e-4}
    return FIXED_ORDER_PARAMS | params | overrides


def make_fit_case(model_type: Any, params: dict[str, Any], X: Any, y: Any) -> BenchmarkCase:
    model = model_type(**params)
    baseline = getattr(neural_network, model_type.__name__)(**params)
    return BenchmarkCase(
        lambda: model.fit(X, y).loss_, {"scikit-learn": lambda: baseline.fit(X, y).loss_}, are_close
    )


@register_variants("mlp:fit", size=SIZES)
@register_variants("mlp:fit_batch_size", batch_size=[1, 4, 40, 2000])
@register_variants("mlp:fit_activation", activation=["tanh", "logistic", "elu", "softplus"])
def create_fit_variant(
    size: str = "medium", batch_size: int = 200, activation: str = "relu"
) -> BenchmarkCase:
    X, y = make_data(size)
    rows = slice(250 * batch_size)
    return make_mlp_case(
        X[rows], y[rows], get_hidden_layer_sizes(size), batch_size, "adam", activation
    )


@register_variants("mlp:fit_online", n_hidden=[16, 100])
def create_online_variant(n_hidden: int) -> BenchmarkCase:
    return make_mlp_case(*make_blobs(3000, 21, 3), (n_hidden,), batch_size=1, solver="sgd")


@register_variants("mlp:fit_input", size=SIZES[:2], input_format=["float64", "frame", "sparse"])
@register_variants("mlp:fit_classes", n_classes=[2, 150])
def create_input_variant(
    size: str = "medium", input_format: str = "float32", n_classes: int = 3
) -> BenchmarkCase:
    return make_fit_case(MLPClassifier, get_params(size), *make_data(size, input_format, n_classes))


@register_variants("mlp:fit_solver", size=SIZES[1:], option=_SOLVER_OPTIONS)
def create_solver_variant(size: str, option: str) -> BenchmarkCase:
    X, y = make_data(size, "float64")
    rows = slice(2000 if size == "medium" else 300)
    return make_fit_case(
        MLPClassifier, get_params(size, **_SOLVER_OPTIONS[option]), X[rows], y[rows]
    )


@register_variants("mlp:fit_regressor", loss=["squared_error", "poisson"], n_targets=[1, 21])
def create_regressor_variant(loss: str, n_targets: int) -> BenchmarkCase:
    X = make_data("medium")[0]
    targets = np.abs(X[:, :n_targets]).squeeze()
    return make_fit_case(MLPRegressor, get_params("medium", loss=loss), X, targets)


@register_variants("convnet:fit_dropout", rate=[0.1])
def create_dropout_variant(rate: float) -> BenchmarkCase:
    case = make_convnet_case(*make_data("medium"), [Dense(100), Dropout(rate)], batch_size=200)
    return dataclasses.replace(case, baselines={"torch": case.baselines["torch"]})


@register_variants("mlp:partial_fit", size=SIZES, n_samples=[1, 10])
def create_partial_fit_variant(size: str, n_samples: int) -> BenchmarkCase:
    X, y = make_data(size, "float64")
    model = MLPClassifier(**get_params(size, solver="sgd"))
    baseline = neural_network.MLPClassifier(**get_params(size, solver="sgd"))

    def run_step(estimator: Any) -> Any:
        estimator.partial_fit(X[:n_samples], y[:n_samples], classes=np.arange(3))
        return estimator.coefs_[0].shape

    return BenchmarkCase(lambda: run_step(model), {"scikit-learn": lambda: run_step(baseline)})


@register_variants("mlp:predict", size=SIZES[1:], n_samples=[1, 100, 2000])
@register_variants("mlp:predict_input", size=SIZES, input_format=["float64", "frame", "sparse"])
def create_predict_variant(
    size: str, n_samples: int = 0, input_format: str = "float32"
) -> BenchmarkCase:
    X = make_data(size, input_format)[0]
    baseline = neural_network.MLPClassifier(**get_params(size)).fit(X[:10], np.arange(10) % 3)
    model = MLPClassifier.from_sklearn(baseline)
    queries = X[: n_samples or select_by_size(size, 1, 2000, 200)]
    parameters = get_parameters(model)
    activations = ["relu"] * len(get_hidden_layer_sizes(size)) + ["softmax"]

    def run_reference() -> Any:
        inputs = np.asarray(queries) if input_format == "frame" else queries
        return mlp.forward(parameters, activations, inputs)[-1]

    @cache
    def create_session(thread_count: int) -> Any:
        return load_baseline("onnxruntime_session").create_session(model, thread_count)

    def run_onnxruntime() -> Any:
        return create_session(get_num_threads()).run(["probabilities"], {"X": queries})[0]

    baselines: dict[str, Job] = {
        "reference": run_reference,
        "scikit-learn": lambda: baseline.predict_proba(queries),
    }
    if isinstance(queries, np.ndarray):
        baselines["onnxruntime"] = run_onnxruntime
    return BenchmarkCase(lambda: model.predict_proba(queries), baselines, are_close)


def make_images(architecture: str, dtype: str) -> tuple[FloatArray, IntArray]:
    shape = _ARCHITECTURES[architecture][0]
    X, y = make_blobs(shape[0], math.prod(shape[1:]), 3)
    return X.reshape(shape).astype(dtype), y


@register_variants("convnet:fit", architecture=_ARCHITECTURES)
@register_variants("convnet:fit_batch_size", dtype=["float32", "float64"], batch_size=[1, 200])
def create_convnet_variant(
    architecture: str = "lenet", dtype: str = "float32", batch_size: int = 64
) -> BenchmarkCase:
    images, y = make_images(architecture, dtype)
    rows = slice(32 * batch_size)
    return make_convnet_case(images[rows], y[rows], _ARCHITECTURES[architecture][1], batch_size)


@register_variants("convnet:predict", architecture=_ARCHITECTURES, n_samples=[1, 64])
def create_convnet_predict_variant(architecture: str, n_samples: int) -> BenchmarkCase:
    images, y = make_images(architecture, "float32")
    layers = _ARCHITECTURES[architecture][1]
    model = ConvNetRegressor(layers, max_iter=1, **FIXED_ORDER_PARAMS).fit(images[:2], y[:2])
    queries = images[:n_samples]
    functions = build_reference_layers(layers, get_parameters(model))

    @cache
    def get_tensors() -> Any:
        return load_baseline("torch_convnet").convert_parameters(get_parameters(model))

    def run_torch() -> Any:
        return (
            load_baseline("torch_convnet")
            .compute_logits(layers, get_tensors(), queries)
            .numpy()[:, 0]
        )

    return BenchmarkCase(
        lambda: model.predict(queries),
        {"reference": lambda: convolution.network(functions, queries)[0][:, 0], "torch": run_torch},
        are_close,
    )
