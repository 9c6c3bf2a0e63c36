"""Monte Carlo sampling of the Ising model."""

import numpy as np
import scipy.sparse

from memistor._associative import Hopfield
from memistor._typing import Array, FloatArray
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import hopfield, sampling

_SIDE = 16
_TEMPERATURE = 2.0
_SWEEP_COUNT = 100
_ONSAGER_ENERGY = -1.746


@register_case("ising")
def create_ising_case(workload: Workload) -> BenchmarkCase:
    """Sample a periodic square lattice. The scale applies to the number of chains."""
    offsets = [1 - _SIDE, -1, 1, _SIDE - 1]
    ring = scipy.sparse.diags_array([1.0] * 4, offsets=offsets, shape=(_SIDE, _SIDE))
    couplings = scipy.sparse.kronsum(ring, ring)
    weights = couplings.toarray()
    initial_states = np.ones((workload.scale_count(100), _SIDE**2), np.int8)
    schedule = np.full(_SWEEP_COUNT, _TEMPERATURE)
    model = Hopfield.from_weights(couplings, random_state=0)

    def run_memistor() -> Array:
        return model.simulate(
            initial_states, temperature=schedule, dynamics="metropolis", order="colored"
        ).states

    def run_reference() -> Array:
        return sampling.simulate(weights, initial_states, schedule, np.random.default_rng(0))

    def compute_energies(states: Array) -> FloatArray:
        return hopfield.energy(weights, states) / _SIDE**2

    def have_equal_mean_energy(actual: Array, expected: Array) -> bool:
        differences = compute_energies(actual) - compute_energies(expected)
        # The energy per spin has a standard deviation of about 0.1.
        return bool(abs(differences.mean()) < 0.6 / np.sqrt(len(differences)))

    def describe_output(states: Array) -> str:
        energy = compute_energies(states).mean()
        return f"samples an energy of {energy:.3f} per spin; Onsager's is {_ONSAGER_ENERGY}"

    return BenchmarkCase(
        run_memistor, {"reference": run_reference}, have_equal_mean_energy, describe_output
    )
