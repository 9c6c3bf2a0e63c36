"""Glauber dynamics."""

import itertools
import signal
import threading

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
import memistor._memistor as _native
from helpers import load_textbook_example
from memistor.reference import hopfield as reference

PATTERNS = np.array([[1, 1, -1, -1], [1, -1, 1, 1], [1, 1, 1, -1]])
THRESHOLDS = np.array([0.3, -0.2, 0.0, 0.45])
WEIGHTS = reference.storkey(PATTERNS)

MODEL_FACTORIES = {
    "hebb": lambda **params: mm.Hopfield(**params).fit(PATTERNS),
    "unnormalized": lambda **params: mm.Hopfield(normalize=False, **params).fit(PATTERNS),
    "storkey": lambda **params: mm.Hopfield(rule="storkey", **params).fit(PATTERNS),
    "sparse": lambda **params: mm.Hopfield.from_weights(scipy.sparse.csr_array(WEIGHTS), **params),
}


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("external_input", [False, True])
def test_states_follow_boltzmann_distribution(model_name, units, external_input):
    model = MODEL_FACTORIES[model_name](
        threshold=THRESHOLDS, units=units, external_input=external_input, coding="bipolar"
    )
    temperature = 4.0 if model_name == "unnormalized" else 1.2
    initial_state = [1, -1, -1, 1]
    n_chains = 40_000
    result = model.simulate(
        np.tile(initial_state, (n_chains, 1)), temperature=temperature, n_sweeps=40, random_state=0
    )
    all_states = np.array(list(itertools.product([-1, 1], repeat=4)))
    boltzmann_factors = np.exp(-model.energy(all_states, cues=initial_state) / temperature)
    expected_counts = boltzmann_factors / boltzmann_factors.sum() * n_chains
    counts = np.bincount((result.states > 0) @ [8, 4, 2, 1], minlength=16)
    assert scipy.stats.chisquare(counts, expected_counts).pvalue > 1e-3


def test_single_pattern_overlap_matches_curie_weiss_magnetization():
    example = load_textbook_example("curie_weiss")
    pattern = mm.patterns.random(1, 1000, 0)
    model = mm.Hopfield().fit(pattern)
    for temperature, expected in zip(example.temperature, example.expected["m"], strict=True):
        result = model.simulate(pattern, temperature=temperature, n_sweeps=1000, random_state=0)
        tolerance = 0.02 if temperature <= 0.8 else 0.07
        assert abs(result.overlap[0, 40:]).mean() == pytest.approx(expected, abs=tolerance)


def test_relaxation_rate_matches_reference():
    patterns = mm.patterns.random(5, 100, 0)
    initial_states = mm.patterns.corrupt(patterns[[0] * 1000], 0.3, 1)
    schedule = [0.4, 0.7]
    model = mm.Hopfield().fit(patterns)
    states = model.simulate(initial_states, temperature=schedule, random_state=0).states
    weights = reference.store(patterns) / 100
    reference_states = reference.glauber(
        weights, initial_states, schedule, np.random.default_rng(0)
    )
    expected = (reference_states @ patterns[0] / 100).mean()
    assert (states @ patterns[0] / 100).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("rule", ["hebb", "pseudoinverse"])
@pytest.mark.parametrize("units", ["bipolar", "binary"])
def test_energy_and_overlaps_are_recorded_after_each_sweep(simd, rule, units):
    patterns = mm.patterns.random(40, 301, 0)
    threshold = np.linspace(-0.1, 0.1, 301)
    model = mm.Hopfield(rule=rule, units=units, threshold=threshold, external_input=True)
    model.fit(patterns)
    cues = mm.patterns.corrupt(patterns[[33, 2]], 0.1, 1)
    cues[:, :30] = 0
    schedule = [0.9, 0.0, 0.3, 0.2]
    result = model.simulate(cues, temperature=schedule, track=[5, -1], random_state=0)
    for sweep in range(len(schedule)):
        states = model.simulate(cues, temperature=schedule[: sweep + 1], random_state=0).states
        overlaps = model.overlaps(states)
        assert_allclose(result.energy[:, sweep], model.energy(states, cues=cues), atol=1e-10)
        assert_array_equal(result.overlap[:, sweep], overlaps[[0, 1], [33, 2]])
        assert_array_equal(result.overlaps[:, sweep], overlaps[:, [5, 39]])


def test_chain_is_independent_of_batch_size_thread_count_and_simd_level():
    patterns = mm.patterns.random(40, 500, 0) > 0
    model = mm.Hopfield(random_state=0).fit(patterns)
    distinct_results = set()
    for n_chains, thread_count, level in itertools.product(
        [1, 40], [1, 7], _native.get_simd_levels()
    ):
        mm.set_num_threads(thread_count)
        _native.set_max_simd_level(level)
        result = model.simulate(patterns[:n_chains], temperature=0.6, n_sweeps=10)
        distinct_results.add((result.states[0].tobytes(), result.energy[0].tobytes()))
    assert len(distinct_results) == 1
    assert set(result.states.ravel()) == {0, 1}


def test_chains_with_equal_initial_states_are_independent():
    model = mm.Hopfield().fit(np.ones(100))
    result = model.simulate(np.ones((5, 100)), temperature=2, random_state=0)
    assert len(np.unique(result.states, axis=0)) == 5


def test_energy_never_increases_at_zero_temperature():
    model = mm.Hopfield().fit(mm.patterns.random(10, 100, 0))
    result = model.simulate(mm.patterns.random(9, 100, 1), temperature=0, random_state=0)
    assert (np.diff(result.energy) <= 0).all()
    assert model.is_stable(result.states).all()


@pytest.mark.parametrize(
    ("ties", "expected"), [("keep", [1, -1, 0]), ("on", [1, 1, 1]), ("off", [-1, -1, -1])]
)
def test_ties_parameter_applies_at_zero_temperature(ties, expected):
    model = mm.Hopfield.from_weights(np.zeros((3, 3)), ties=ties)
    assert_array_equal(model.simulate([1, -1, 0], temperature=0).states, expected)


def test_single_chain_without_patterns_records_overlap_with_initial_state():
    result = mm.Hopfield.from_weights(WEIGHTS).simulate(PATTERNS[0], n_sweeps=7, random_state=0)
    assert result.energy.shape == result.overlap.shape == (7,)
    assert result.overlap[-1] == result.states @ PATTERNS[0] / 4
    assert result.overlaps is None


@pytest.mark.parametrize(
    "long_running_call",
    [
        lambda: mm.Hopfield().fit(np.ones(10**5)).simulate(np.ones(10**5), n_sweeps=10**6),
        lambda: mm.Hopfield(rule="storkey").fit(mm.patterns.random(20_000, 3000, 0)),
        lambda: mm.experiments.retrieval(10**5, 0.001, temperatures=0.5, n_sweeps=10**6),
    ],
    ids=["simulate", "fit", "retrieval"],
)
def test_sigint_interrupts_long_running_call(long_running_call):
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            long_running_call()
    finally:
        timer.cancel()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"temperature": -1}, "temperature"),
        ({"temperature": [1, -1]}, "non-negative"),
        ({"temperature": [1, np.nan]}, "NaN"),
        ({"temperature": []}, "one value per sweep"),
        ({"temperature": [[1.0]]}, "one value per sweep"),
        ({"temperature": [1, 2], "n_sweeps": 3}, "n_sweeps=3"),
        ({"n_sweeps": 0}, "n_sweeps"),
        ({"track": [3]}, "3 stored patterns"),
        ({"track": [0.5]}, "indices"),
    ],
)
def test_invalid_argument_raises_value_error(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.Hopfield().fit(PATTERNS).simulate(PATTERNS, **options)


def test_oversized_n_sweeps_raises_memory_error():
    with pytest.raises(MemoryError):
        mm.Hopfield().fit(PATTERNS).simulate(PATTERNS, n_sweeps=10**15)
