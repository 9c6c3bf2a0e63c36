"""The restricted Boltzmann machine and the memory of real-valued patterns."""

from typing import Any

import numpy as np
from sklearn import neural_network

from memistor._associative import BernoulliRBM, ModernHopfield
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import modern_hopfield, rbm

HIDDEN_UNIT_COUNT = 128
EPOCH_COUNT = 3


@register_case("bernoulli_rbm")
def create_rbm_case(workload: Workload) -> BenchmarkCase:
    """Train on binarized samples. Each implementation returns its weights and biases."""
    X = (workload.get_bipolar_samples(2000, 256)[0] > 0).astype(np.float32)

    def fit_estimator(estimator_type: Any) -> Any:
        model = estimator_type(HIDDEN_UNIT_COUNT, n_iter=EPOCH_COUNT, random_state=0).fit(X)
        return model.components_.T, model.intercept_visible_, model.intercept_hidden_

    def run_reference() -> Any:
        rng = np.random.default_rng(0)
        weights = rng.normal(0, 0.01, (X.shape[1], HIDDEN_UNIT_COUNT)).astype(np.float32)
        return rbm.train(X, weights, 0.1, 10, EPOCH_COUNT, rng)

    def compute_error(parameters: Any) -> float:
        weights, visible_biases, hidden_biases = parameters
        hidden = rbm.compute_probabilities(X, weights, hidden_biases)
        return float(abs(rbm.compute_probabilities(hidden, weights.T, visible_biases) - X).mean())

    return BenchmarkCase(
        lambda: fit_estimator(BernoulliRBM),
        {
            "reference": run_reference,
            "scikit-learn": lambda: fit_estimator(neural_network.BernoulliRBM),
        },
        lambda actual, expected: compute_error(actual) <= 1.3 * compute_error(expected) + 0.01,
        lambda parameters: f"mean reconstruction error {compute_error(parameters):.2f}",
    )


@register_case("modern_hopfield")
def create_modern_hopfield_case(workload: Workload) -> BenchmarkCase:
    """Update a noisy copy of each stored pattern once, and compute the result's energy."""
    patterns = workload.get_standardized_samples(3000, 64)[0].astype(np.float64)
    cues = patterns + np.random.default_rng(0).normal(0, 0.2, patterns.shape)
    model = ModernHopfield().fit(patterns)

    def run_reference() -> Any:
        states, _ = modern_hopfield.update_states(patterns, cues, model.beta_)
        # `recall` also returns the energy of the final states, which takes a second pass.
        modern_hopfield.update_states(patterns, states, model.beta_)
        return states

    return BenchmarkCase(
        lambda: model.recall(cues, max_iter=1).states,
        {"reference": run_reference},
        lambda actual, expected: np.allclose(actual, expected, atol=1e-6),
        lambda states: f"{np.isclose(states, patterns, atol=1e-3).all(axis=1).mean():.0%} recalled",
    )
