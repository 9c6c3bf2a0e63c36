"""Levenberg-Marquardt curve fitting, from the same initial weights in every implementation."""

from typing import Any

import numpy as np

from memistor._feedforward import MLPRegressor
from memistor.benchmark._comparisons import are_correlated
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import levenberg_marquardt, mlp

ITERATION_COUNT = 10
MAX_FEATURE_COUNT = 12
UNIT_COUNT = 15
ALPHA = 0.01


@register_case("levenberg_marquardt")
def create_levenberg_marquardt_case(workload: Workload) -> BenchmarkCase:
    """Fit a smooth function of the features with the highest variance."""
    samples, _ = workload.get_standardized_samples(4000, MAX_FEATURE_COUNT)
    X = samples[:, np.argsort(-samples.var(axis=0))[:MAX_FEATURE_COUNT]].astype(np.float64)
    X /= X.std() or 1
    rng = np.random.default_rng(0)
    n_features = X.shape[1]
    y = np.sin(X @ rng.normal(size=(n_features, 2)) / np.sqrt(n_features)).prod(axis=1)
    shapes = [(n_features, UNIT_COUNT), (UNIT_COUNT,), (UNIT_COUNT, 1), (1,)]
    initial = [rng.uniform(-0.4, 0.4, shape) for shape in shapes]
    model = MLPRegressor(
        hidden_layer_sizes=UNIT_COUNT,
        activation="tanh",
        solver="lm",
        alpha=ALPHA,
        tol=0,
        max_iter=ITERATION_COUNT,
        init=[initial[:2], initial[2:]],
    )

    def run_reference() -> Any:
        activations = ["tanh", "identity"]
        params, _ = levenberg_marquardt.train(
            initial, activations, X, y[:, np.newaxis], ITERATION_COUNT, ALPHA
        )
        return mlp.forward(params, activations, X)[-1]

    return BenchmarkCase(
        lambda: model.fit(X, y).predict(X),
        {"reference": run_reference},
        lambda actual, expected: are_correlated([actual], [expected]),
        lambda predictions: f"mean squared error {np.mean((predictions - y) ** 2):.1e}",
    )
