"""McCulloch-Pitts units and circuits."""

import numpy as np

from memistor._threshold_logic import Circuit, McCullochPitts
from memistor._typing import Array
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import mcculloch_pitts


def make_unit_case(X: Array) -> BenchmarkCase:
    """The last input is inhibitory."""
    n_excitatory = max(X.shape[1] - 1, 1)
    threshold = max(n_excitatory // 3, 1)
    n_inhibitory = X.shape[1] - n_excitatory
    unit = McCullochPitts(threshold=threshold, n_excitatory=n_excitatory, n_inhibitory=n_inhibitory)
    return BenchmarkCase(
        lambda: unit(X),
        {"reference": lambda: mcculloch_pitts.fire(np.asarray(X), threshold, n_excitatory)},
        describe_output=lambda outputs: f"fires for {outputs.mean():.1%} of the samples",
    )


@register_case("mcculloch_pitts")
def create_unit_case(workload: Workload) -> BenchmarkCase:
    return make_unit_case(workload.get_bipolar_samples(500_000, 12)[0] > 0)


def build_circuit(weights: Array) -> tuple[Circuit, list[str]]:
    """Return a circuit and its node names. `weights` has shape (n_nodes, n_units)."""
    names = [f"node{index}" for index in range(len(weights))]
    n_inputs = len(weights) - weights.shape[1]
    circuit = Circuit(names[:n_inputs])
    for name, column in zip(names[n_inputs:], weights.T, strict=True):
        circuit.add(name, {names[node]: column[node] for node in column.nonzero()[0]}, 1)
    return circuit, names


def make_circuit_case(signals: Array, n_units: int) -> BenchmarkCase:
    """A random circuit. `signals` has shape (n_steps, n_runs, n_inputs)."""
    rng = np.random.default_rng(0)
    shape = (signals.shape[2] + n_units, n_units)
    weights = rng.integers(-2, 3, shape) * (rng.random(shape) < 6 / n_units) * 1.0
    circuit, names = build_circuit(weights)
    named_signals = dict(zip(names, signals.T, strict=False))
    return BenchmarkCase(
        lambda: circuit.run(named_signals)[names[-1]],
        {"reference": lambda: mcculloch_pitts.run(weights, np.ones(n_units), signals)[..., -1].T},
        describe_output=lambda _: f"simulates {n_units} units for {len(signals)} steps",
    )


@register_case("circuit")
def create_circuit_case(workload: Workload) -> BenchmarkCase:
    bits = workload.get_bipolar_samples(1000, 64)[0] > 0
    # Each of 16 features drives the only input of one run, and each sample is a time step.
    return make_circuit_case(bits[:, :16, np.newaxis], n_units=60)
