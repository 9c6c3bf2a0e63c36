"""Storkey's rule and the pseudoinverse rule."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import memistor as mm
from helpers import generators, load_textbook_example, make_bipolar
from memistor.reference import hopfield as reference

RULES = ["storkey", "pseudoinverse"]


def compute_stable_fraction(rule, patterns):
    return mm.Hopfield(rule=rule).fit(patterns).is_stable(patterns).mean()


@pytest.mark.parametrize("rule", RULES)
@given(rng=generators, n_units=st.integers(1, 130), n_patterns=st.integers(1, 100))
def test_weights_match_reference(simd, rule, rng, n_units, n_patterns):
    patterns = make_bipolar(rng, n_patterns, n_units)
    patterns[-1] = -patterns[0]
    weights = mm.Hopfield(rule=rule).fit(patterns).weights_
    expected = getattr(reference, rule)(patterns)
    assert_allclose(weights, expected, atol=1e-11 * max(1, abs(expected).max()))
    assert_array_equal(weights, weights.T)


@pytest.mark.parametrize("initial_rule", ["hebb", *RULES])
@pytest.mark.parametrize("rule", RULES)
def test_partial_fit_matches_fit_with_current_rule(rule, initial_rule):
    patterns = mm.patterns.random(50, 120, 0)
    expected = mm.Hopfield(rule=rule).fit(patterns)
    model = mm.Hopfield(rule=initial_rule).fit(patterns[:7])
    model.predict(patterns)  # Populates the cache that partial_fit must invalidate.
    model.set_params(rule=rule).partial_fit(patterns[7]).partial_fit(patterns[8:])
    assert_allclose(model.weights_, expected.weights_, atol=1e-12)
    assert_array_equal(model.is_stable(patterns), expected.is_stable(patterns))


@pytest.mark.parametrize("rule", RULES)
def test_weights_are_independent_of_thread_count(rule):
    patterns = mm.patterns.random(70, 400, 0)
    distinct_weights = set()
    for thread_count in (1, 2, 7):
        mm.set_num_threads(thread_count)
        distinct_weights.add(mm.Hopfield(rule=rule).fit(patterns).weights_.tobytes())
    assert len(distinct_weights) == 1


def test_correlated_patterns_are_stable_where_hebb_rule_fails():
    alphabet = mm.patterns.letters("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    digits = load_digits().data > 7
    assert compute_stable_fraction("hebb", alphabet[:8]) < 0.3
    assert compute_stable_fraction("storkey", alphabet[:8]) > 0.7
    for patterns in alphabet, digits[:30], digits:
        assert compute_stable_fraction("pseudoinverse", patterns) == 1


def test_storkey_weight_overflow_raises_value_error():
    with pytest.raises(ValueError, match="overflow"):
        mm.Hopfield(rule="storkey").fit(mm.patterns.random(50_000, 10, 0))


def test_storkey_capacity_matches_published_value():
    n_units = load_textbook_example("storkey_capacity").n

    def estimate_stable_fraction(rule, n_patterns):
        pattern_sets = [mm.patterns.random(n_patterns, n_units, seed) for seed in range(8)]
        return np.mean([compute_stable_fraction(rule, patterns) for patterns in pattern_sets])

    assert estimate_stable_fraction("hebb", 19) > 0.8
    assert estimate_stable_fraction("hebb", 61) < 0.1
    assert estimate_stable_fraction("storkey", 61) > 0.93


def test_pseudoinverse_capacity_matches_expected_values():
    example = load_textbook_example("pseudo_inverse_capacity")
    for n_patterns, expected in example.expected["simulated_by_pattern_count"].items():
        _, stable_fraction, _, corrected_fraction = expected
        patterns = mm.patterns.random(int(n_patterns), example.n, random_state=0)
        model = mm.Hopfield(rule="pseudoinverse").fit(patterns)
        assert model.is_stable(patterns).mean() == stable_fraction
        cues = mm.patterns.corrupt(patterns, 1 / example.n, random_state=1)
        states = model.recall(cues, order="synchronous", max_sweeps=1).states
        assert (states == patterns).all(axis=1).mean() == pytest.approx(corrected_fraction, abs=0.2)


@pytest.mark.parametrize("rule", RULES)
def test_save_and_pickle_round_trip(rule, tmp_path):
    patterns = mm.patterns.random(9, 40, 0)
    model = mm.Hopfield(rule=rule).fit(patterns)
    expected = model.simulate(patterns, random_state=0)
    model.save(tmp_path / "model")
    for model_copy in (mm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(model_copy.simulate(patterns, random_state=0).energy, expected.energy)
        assert_array_equal(model_copy.weights_, model.weights_)


@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("n_units", [5, 33, 150])
def test_batch_energy_is_bit_identical_to_single_state_energy(simd, units, n_units):
    model = mm.Hopfield(rule="storkey", units=units, coding="bipolar")
    model.fit(mm.patterns.random(4, n_units, 0))
    states = np.random.default_rng(0).integers(-1, 2, (300, n_units))
    energy = model.energy(states)
    unit_outputs = states if units == "bipolar" else states.clip(0)
    assert np.allclose(energy, reference.energy(model.weights_, unit_outputs))
    assert_array_equal(energy[::20], [model.energy(state) for state in states[::20]])


@pytest.mark.parametrize("units", ["bipolar", "binary"])
def test_low_rank_pseudoinverse_matches_its_weight_matrix(simd, units):
    patterns = mm.patterns.random(70, 1100, 0)
    patterns[[3, 35]] = -patterns[0]
    model = mm.Hopfield(rule="pseudoinverse", units=units).fit(patterns[:5])
    model.partial_fit(patterns[5:40])
    assert_allclose(model.weights_, reference.pseudoinverse(patterns[:40]), atol=1e-12)
    dense_model = mm.Hopfield.from_weights(model.weights_, units=units, coding="bipolar")
    cues = mm.patterns.corrupt(patterns[:4], 0.3, random_state=0)
    cues[0, :100] = 0
    for order in ("random", "sequential", "synchronous"):
        actual = model.recall(cues, order=order, random_state=0)
        expected = dense_model.recall(cues, order=order, random_state=0)
        assert_array_equal(actual.states, expected.states)
        assert_allclose(actual.energy, expected.energy)
    # With this many patterns, the model changes to a matrix.
    model.partial_fit(patterns[40:])
    assert_allclose(model.weights_, reference.pseudoinverse(patterns), atol=1e-12)


def test_pseudoinverse_file_size_is_linear_in_the_unit_count(tmp_path):
    patterns = mm.patterns.random(12, 10_000, 0)
    mm.Hopfield(rule="pseudoinverse").fit(patterns).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 9 * patterns.size
    cues = mm.patterns.corrupt(patterns, 0.3, random_state=0)
    assert_array_equal(mm.load(tmp_path / "model").predict(cues), patterns)
