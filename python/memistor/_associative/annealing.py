"""Simulated annealing on the extension module: initial states and the automatic schedule."""

import math

import numpy as np

from memistor._associative.spin_model import SpinModel
from memistor._associative.thresholds import MAX_MAGNITUDE
from memistor._ffi import AnnealingConfig, AnnealingOutput
from memistor._random import create_rng
from memistor._training import ProgressCallback
from memistor._typing import FloatArray
from memistor._validation.encoding import Coding, StateArray, get_inactive_value, unpack_patterns

DEFAULT_N_SWEEPS = 1000

_PILOT_SAMPLE_SIZE = 1024
"""The number of flips on which the automatic schedule is based, if `_MAX_PILOT_READS` allows."""
_MAX_PILOT_READS = 16
_HOT_FACTOR = 0.19
"""The first temperature over the typical barrier. Spin glasses freeze just below this."""
_COLD_FACTOR = 0.1
_COLD_QUANTILE = 0.1
_MIN_TEMPERATURE_RATIO = 4.0
_MAX_LINEAR_RATIO = 8.0
"""Up to this ratio of its ends, the schedule is linear. Beyond it, it tends to be geometric."""


class Annealer:
    """Runs reads of one problem. Energies and temperatures are on the network's public scale."""

    def __init__(self, model: SpinModel, n_reads: int) -> None:
        self.model = model
        self.native = model.to_native(n_reads)
        self.energy_error = self.native.estimate_energy_error() / model.scale
        """A bound on the rounding error of the energies of `run_reads`."""

    def sample_states(self, n_reads: int, coding: Coding, rng: np.random.Generator) -> StateArray:
        n_units = len(self.model.thresholds)
        packed = rng.integers(256, size=(n_reads, math.ceil(n_units / 8)), dtype=np.uint8)
        return unpack_patterns(packed, n_units, coding)

    def run_reads(
        self,
        initial_states: StateArray,
        temperatures: FloatArray,
        *,
        coding: Coding,
        seed: int,
        keep_lowest: bool = True,
        target_energy: float | None = None,
        timeout: float | None = None,
        report_progress: ProgressCallback | None = None,
    ) -> AnnealingOutput:
        """Run one read per initial state. Energies are relative to the state of all ones."""
        scale = self.model.scale
        config = AnnealingConfig(
            temperatures=np.minimum(temperatures, MAX_MAGNITUDE) * scale,
            seed=seed,
            target_energy=None if target_energy is None else target_energy * scale,
            timeout=timeout,
            keep_lowest=keep_lowest,
            inactive_value=get_inactive_value(coding),
        )
        output = self.native.anneal(config, initial_states, progress=report_progress)
        output["energy"] /= scale
        output["history"] /= scale
        return output

    def estimate_temperature_range(self) -> tuple[float, float]:
        """Return the first and the last temperature of the automatic schedule.

        They follow from the energies of single flips out of local minima. Unlike the couplings
        themselves, these show the barriers that remain after large terms have canceled.
        """
        n_reads = min(math.ceil(_PILOT_SAMPLE_SIZE / len(self.model.thresholds)), _MAX_PILOT_READS)
        initial_states = self.sample_states(n_reads, "bipolar", create_rng(0))
        minima = self.run_reads(initial_states, np.zeros(1), coding="bipolar", seed=0)["states"]
        barriers = self.model.compute_flip_energies(minima).ravel()
        # Smaller values are ties with a rounding error.
        barriers = barriers[barriers > 1e-12 * barriers.max()]
        if not len(barriers):
            return 1.0, 1.0
        hottest = _HOT_FACTOR * np.average(barriers, weights=barriers / barriers.max())
        coldest = _COLD_FACTOR * np.quantile(barriers, _COLD_QUANTILE, method="lower")
        return float(hottest), float(min(coldest, hottest / _MIN_TEMPERATURE_RATIO))

    def build_automatic_schedule(self, n_sweeps: int) -> FloatArray:
        hottest, coldest = self.estimate_temperature_range()
        ratio = hottest / coldest
        power = max(1.0, math.log(ratio, _MAX_LINEAR_RATIO))
        # Built from the cold end, so that a single sweep is cold.
        return coldest * np.linspace(1, ratio ** (1 / power), n_sweeps)[::-1] ** power
