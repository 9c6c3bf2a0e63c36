"""The linear models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model

from memistor._linear import Adaline, HebbNet, Madaline, Perceptron
from memistor._typing import Array, FloatArray, IntArray
from memistor.benchmark._comparisons import are_correlated
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import linear

EPOCH_COUNT = 3


def encode_bipolar_targets(y: IntArray, dtype: Any) -> FloatArray:
    """Return one column per unit. Two classes need only one unit."""
    targets = 2 * np.eye(y.max() + 1, dtype=dtype)[y] - 1
    return targets[:, 1:] if targets.shape[1] == 2 else targets


def describe_accuracy(model: Any, X: Array, y: IntArray) -> Callable[[Any], str]:
    return lambda _: f"classifies {model.score(X, y):.1%} of the training samples"


@register_case("hebb")
def create_hebb_case(workload: Workload) -> BenchmarkCase:
    # The Hebb rule needs features with zero mean.
    X, y = workload.get_standardized_samples(50_000, 300, 6)
    targets = encode_bipolar_targets(y, X.dtype)
    model = HebbNet()
    return BenchmarkCase(
        lambda: model.fit(X, y).coef_,
        {"reference": lambda: linear.hebb(X, targets)[:, :-1]},
        are_correlated,
        describe_accuracy(model, X, y),
    )


@register_case("perceptron")
def create_perceptron_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_samples(20_000, 300, 6)
    # Sums of small integers are exact in any order, so all implementations take the same steps.
    X = np.round(X * (16 / (np.abs(X).max() or 1)))
    targets = encode_bipolar_targets(y, X.dtype)
    orders = [np.arange(len(X))] * EPOCH_COUNT
    model = Perceptron(max_iter=EPOCH_COUNT, shuffle=False)
    baseline = linear_model.Perceptron(max_iter=EPOCH_COUNT, tol=None, shuffle=False, n_jobs=-1)
    return BenchmarkCase(
        lambda: model.fit(X, y).coef_,
        {
            "reference": lambda: linear.perceptron(X, targets, orders)[0][:, :-1],
            "scikit-learn": lambda: baseline.fit(X, y).coef_,
        },
        describe_output=describe_accuracy(model, X, y),
        plots={
            "weights": lambda plot: plot.weights(model),
            "errors": lambda plot: plot.loss_curve(model),
        },
    )


@register_case("adaline")
def create_adaline_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_samples(20_000, 300, 6)
    targets = encode_bipolar_targets(y, X.dtype)
    orders = [np.arange(len(X))] * EPOCH_COUNT
    learning_rate = 0.1 / (1 + float(np.square(X).sum(axis=1).max()))
    params: dict[str, Any] = {"max_iter": EPOCH_COUNT, "tol": None, "shuffle": False}
    model = Adaline(learning_rate=learning_rate, init="zeros", **params)
    baseline = linear_model.SGDClassifier(
        "squared_error",
        penalty=None,
        learning_rate="constant",
        eta0=learning_rate,
        n_jobs=-1,
        **params,
    )
    return BenchmarkCase(
        lambda: model.fit(X, y).coef_,
        {
            "reference": lambda: linear.adaline(X, targets, orders, learning_rate)[0][:, :-1],
            "scikit-learn": lambda: baseline.fit(X, y).coef_,
        },
        are_correlated,
        describe_accuracy(model, X, y),
    )


@register_case("madaline")
def create_madaline_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_standardized_samples(5000, 100, 3)
    X = X.astype(float)
    targets = encode_bipolar_targets(y, X.dtype).T
    orders = [np.arange(len(X))] * EPOCH_COUNT
    n_hidden = 4
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (len(targets) * n_hidden, X.shape[1] + 1))
    init = (weights[:, :-1], weights[:, -1])
    model = Madaline(n_hidden, init=init, max_iter=EPOCH_COUNT, shuffle=False)

    def run_reference() -> FloatArray:
        networks = zip(np.split(weights, len(targets)), targets, strict=True)
        results = [linear.train_madaline(initial, X, t, orders, 0.5)[0] for initial, t in networks]
        return np.vstack(results)[:, :-1]

    return BenchmarkCase(
        lambda: model.fit(X, y).coef_,
        {"reference": run_reference},
        are_correlated,
        describe_accuracy(model, X, y),
    )
