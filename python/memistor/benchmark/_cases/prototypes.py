"""LVQ, the growing neural gas, ART1 and the Mexican hat."""

from typing import Any, Literal

import numpy as np

from memistor._competitive import ART1, LVQ, GrowingNeuralGas, MexicanHat
from memistor._competitive.codebook import Codebook
from memistor._typing import FloatArray, IntArray
from memistor.benchmark._comparisons import are_close
from memistor.benchmark._registry import BenchmarkCase, load_baseline, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import art1, lvq, mexican_hat, neural_gas


def make_lvq_case(
    X: FloatArray, y: IntArray, n_prototypes: int, rule: Literal["glvq", "lvq1"]
) -> BenchmarkCase:
    initial_model = LVQ(n_prototypes, max_iter=1, random_state=0).fit(X, y)
    weights = initial_model.weights_
    labels = initial_model.prototype_labels_
    learning_rates = np.geomspace(0.1, 0.001, 3)
    model = LVQ(rule=rule, init=(weights, labels), max_iter=len(learning_rates), shuffle=False)
    arguments = (weights, labels, X, y, learning_rates)

    max_total = initial_model._training.max_distance_sum

    def run_numba() -> Any:
        train_lvq = load_baseline("numba_lvq").train_lvq
        return train_lvq(*arguments, rule == "glvq", model.beta, max_total)

    def compute_accuracy(prototypes: FloatArray) -> float:
        return float(np.mean(labels[Codebook(prototypes).assign_units(X).winners] == y))

    return BenchmarkCase(
        lambda: model.fit(X, y).weights_,
        {"reference": lambda: lvq.train(*arguments, rule=rule), "numba": run_numba},
        lambda actual, expected: abs(compute_accuracy(actual) - compute_accuracy(expected)) < 0.02,
        lambda prototypes: (
            f"classifies {compute_accuracy(prototypes):.1%} of the training samples "
            f"with {len(prototypes)} prototypes"
        ),
    )


@register_case("lvq")
def create_lvq_case(workload: Workload) -> BenchmarkCase:
    return make_lvq_case(*workload.get_samples(10_000, 32, 10), n_prototypes=10, rule="glvq")


@register_case("growing_neural_gas")
def create_neural_gas_case(workload: Workload) -> BenchmarkCase:
    X = workload.get_samples(5000, 16, 8)[0]
    n_epochs = 4
    # The first call sees two samples, which fixes the initial units for both implementations.
    steps = np.concatenate([X[:2], *[X] * n_epochs])

    def run_memistor() -> FloatArray:
        model = GrowingNeuralGas(shuffle=False, random_state=0).partial_fit(X[:2])
        for _ in range(n_epochs):
            model.partial_fit(X)
        return model.weights_

    def compute_error(weights: FloatArray) -> float:
        return float(Codebook(weights).assign_units(X).distances.mean())

    return BenchmarkCase(
        run_memistor,
        {"reference": lambda: neural_gas.train(X[:2], steps)[0]},
        lambda actual, expected: np.isclose(compute_error(actual), compute_error(expected), 0.05),
        lambda weights: (
            f"quantizes with error {compute_error(weights):.3f} on {len(weights)} units"
        ),
    )


@register_case("art1")
def create_art1_case(workload: Workload) -> BenchmarkCase:
    X = workload.get_bipolar_samples(4000, 128, 10)[0] > 0
    return BenchmarkCase(
        lambda: ART1().partial_fit(X).labels_,
        {"reference": lambda: art1.train_epoch(X[:0], X, vigilance=0.5)[1]},
        describe_output=lambda labels: (
            f"groups {len(labels)} patterns into {labels.max() + 1} clusters"
        ),
    )


@register_case("mexican_hat")
def create_mexican_hat_case(workload: Workload) -> BenchmarkCase:
    X = workload.get_samples(10_000, 64)[0].astype(float)
    X = (X - X.min()) / (np.ptp(X) or 1)
    return BenchmarkCase(
        lambda: MexicanHat().run(X).activations,
        {"reference": lambda: mexican_hat.run(X)},
        are_close,
        lambda activations: f"leaves {np.mean(activations > 0):.0%} of the units active",
    )
