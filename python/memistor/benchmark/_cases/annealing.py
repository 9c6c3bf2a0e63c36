"""Simulated annealing of a max-cut problem."""

from typing import Any

import numpy as np
from sklearn.neighbors import kneighbors_graph

from memistor._associative import Hopfield, HopfieldMinimization
from memistor._typing import Array
from memistor.benchmark._registry import BenchmarkCase, load_baseline, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import annealing

_N_NODES = 200
_N_NEIGHBORS = 5
_TEMPERATURES = np.geomspace(0.75, 0.1, 100)


@register_case("annealing")
def create_annealing_case(workload: Workload) -> BenchmarkCase:
    """Cut the nearest-neighbor graph of some samples. The scale applies to the number of reads."""
    X = Workload(X=workload.X, class_indices=workload.class_indices).get_samples(_N_NODES, 16)[0]
    neighbors = kneighbors_graph(X[:_N_NODES], _N_NEIGHBORS)
    network = Hopfield.from_max_cut(neighbors.maximum(neighbors.T))
    weights = network.weights_.toarray()  # type: ignore[union-attr]
    n_reads = workload.scale_count(128)
    results: dict[str, HopfieldMinimization] = {}

    def run_memistor() -> Array:
        results["last"] = network.minimize_energy(
            n_reads, temperature=_TEMPERATURES, random_state=0
        )
        return results["last"].states

    def run_reference() -> Array:
        rng = np.random.default_rng(0)
        initial_states = rng.choice([-1, 1], (n_reads, len(weights)))
        thresholds = np.zeros(len(weights))
        return annealing.minimize_energy(weights, thresholds, initial_states, _TEMPERATURES, rng)

    def run_dwave() -> Any:
        baseline = load_baseline("dwave_annealing")
        options = {"beta_schedule_type": "custom", "beta_schedule": 1 / _TEMPERATURES, "seed": 0}
        return baseline.run_reads(baseline.convert_to_bqm(network.weights_), n_reads, **options)

    def is_as_low(states: Array, baseline_states: Array) -> bool:
        energy, baseline_energy = network.energy(states), network.energy(baseline_states)
        standard_error = np.sqrt((energy.var() + baseline_energy.var()) / n_reads)
        return bool(energy.mean() <= baseline_energy.mean() + 4 * standard_error)

    def describe_cut(states: Array) -> str:
        n_edges = np.count_nonzero(weights) // 2
        return (
            f"cuts {-network.energy(states).min():.0f} of the {n_edges} edges of a neighbor graph"
        )

    return BenchmarkCase(
        run_memistor,
        {"reference": run_reference, "dwave-samplers": run_dwave},
        outputs_match=is_as_low,
        describe_output=describe_cut,
        plots={"energy": lambda plot: plot.energy(results["last"])},
    )
