"""The Hopfield network, the dense memory and the BAM."""

from collections.abc import Callable
from typing import Any

import numpy as np

from memistor._associative import BAM, DenseMemory, Hopfield
from memistor._typing import Array
from memistor.benchmark._registry import BenchmarkCase, load_baseline, register_case
from memistor.benchmark._workload import Workload
from memistor.experiments import retrieval
from memistor.patterns import corrupt
from memistor.patterns import random as make_random_patterns
from memistor.reference import bam, dense_memory, hopfield

_MAX_UNITS_FOR_NUMBA_MATRIX = 1000
"""Above this, Numba is faster without a weight matrix."""


def make_cues(patterns: Array, n_cues: int, flip: float) -> Array:
    return corrupt(patterns[np.arange(n_cues) % len(patterns)], flip, random_state=1)


def _select_dissimilar_rows(samples: Array, count: int) -> Array:
    """Greedily minimize the largest overlap, because correlated patterns are not recalled."""
    values = samples.astype(np.float32)
    indices = [0]
    max_overlaps = np.zeros(len(values), np.float32)
    while len(indices) < min(count, len(values)):
        max_overlaps = np.maximum(max_overlaps, np.abs(values @ values[indices[-1]]))
        indices.append(int(max_overlaps.argmin()))
    return samples[indices]


def get_patterns(workload: Workload, n_units: int, load: float, n_cues: int) -> tuple[Array, Array]:
    """Return `load` patterns per unit, and cues. The scale applies to the number of cues."""
    if workload.X is None:
        patterns = make_random_patterns(round(load * n_units), n_units, random_state=0)
        return patterns, make_cues(patterns, workload.scale_count(n_cues), 0.15)
    samples = workload.get_bipolar_samples(n_cues, n_units)[0]
    patterns = _select_dissimilar_rows(samples, max(round(load * samples.shape[1]), 1))
    return patterns, make_cues(patterns, len(samples), 0.1)


def describe_recall(patterns: Array) -> Callable[[Array], str]:
    def describe(states: Array) -> str:
        is_exact = (states == np.resize(patterns, states.shape)).all(axis=1)
        return f"recalls {len(patterns)} patterns exactly from {is_exact.mean():.1%} of the cues"

    return describe


def make_hebb_recall_case(patterns: Array, cues: Array) -> BenchmarkCase:
    n_units = patterns.shape[1]
    model = Hopfield(coding="bipolar")

    def run_reference() -> Any:
        return hopfield.recall(hopfield.store(patterns), cues, range(n_units))[0]

    def run_numba() -> Any:
        numba_hopfield = load_baseline("numba_hopfield")
        if n_units > _MAX_UNITS_FOR_NUMBA_MATRIX:
            return numba_hopfield.recall_from_overlaps(patterns.T.copy(), cues.copy())
        weights = hopfield.store(patterns).astype(np.float32)
        local_fields = (cues @ weights).astype(np.int32)
        return numba_hopfield.recall_from_matrix(
            weights.astype(np.int16), cues.copy(), local_fields
        )

    def plot_capacity(plot: Any) -> None:
        plot.retrieval(retrieval([500, 2000], np.linspace(0.08, 0.2, 7), n_trials=20))

    return BenchmarkCase(
        lambda: model.fit(patterns).predict(cues),
        {"reference": run_reference, "numba": run_numba},
        describe_output=describe_recall(patterns),
        plots={
            "recall": lambda plot: plot.recall(model, cues[:3], random_state=0),
            "capacity": plot_capacity,
        },
    )


@register_case("hopfield")
def create_hopfield_case(workload: Workload) -> BenchmarkCase:
    return make_hebb_recall_case(*get_patterns(workload, n_units=600, load=0.05, n_cues=2000))


@register_case("dense_memory")
def create_dense_memory_case(workload: Workload) -> BenchmarkCase:
    patterns, cues = get_patterns(workload, n_units=200, load=0.25, n_cues=500)
    order = range(patterns.shape[1])
    return BenchmarkCase(
        lambda: DenseMemory(degree=4, coding="bipolar").fit(patterns).predict(cues),
        {"reference": lambda: dense_memory.recall(patterns.astype(np.int64), cues, order, 4)},
        describe_output=describe_recall(patterns),
    )


@register_case("bam")
def create_bam_case(workload: Workload) -> BenchmarkCase:
    x_patterns, cues = get_patterns(workload, n_units=1000, load=0.05, n_cues=2000)
    y_patterns = make_random_patterns(len(x_patterns), x_patterns.shape[1] // 2 + 1, random_state=2)
    unknown_y = np.zeros((len(cues), y_patterns.shape[1]))
    return BenchmarkCase(
        lambda: BAM(coding="bipolar").fit(x_patterns, y_patterns).predict(cues),
        {"reference": lambda: bam.recall(bam.store(x_patterns, y_patterns), cues, unknown_y)[1]},
        describe_output=describe_recall(y_patterns),
    )
