import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example, make_bipolar
from memistor.reference import dense_memory as reference


@given(
    rng=generators,
    n_units=st.integers(1, 40),
    n_patterns=st.integers(1, 70),
    degree=st.sampled_from([2, 3, 4, 9, 30, 101]),
    ties=st.sampled_from(["keep", "on", "off"]),
)
def test_recall_matches_arbitrary_precision_reference(simd, rng, n_units, n_patterns, degree, ties):
    patterns = make_bipolar(rng, n_patterns, n_units)
    cues = rng.integers(-1, 2, (4, n_units))
    order = rng.permutation(n_units)
    model = mm.DenseMemory(degree=degree, ties=ties, coding="bipolar").fit(patterns)
    result = model.recall(cues, order=order)

    exact_patterns = patterns.astype(object)
    states = reference.recall(exact_patterns, cues, order, degree, ties)
    energy = reference.energy(exact_patterns, states, degree).astype(float)
    max_term = float((abs(states @ exact_patterns.T) ** degree).max())
    assert_array_equal(result.states, states.astype(int))
    assert_allclose(result.energy, energy, atol=1e-13 * max_term)


@pytest.mark.parametrize("sign", [1, -1])
def test_distant_pattern_breaks_tie_between_two_near_patterns(simd, sign):
    patterns = np.ones((3, 200), np.int8)
    patterns[1, 0] = -1
    patterns[2, 0] = sign
    patterns[2, 1:90] = -1
    cue = patterns[0].copy()
    cue[0] = -sign
    assert mm.DenseMemory(degree=40).fit(patterns).predict(cue)[0] == sign
    assert mm.DenseMemory(degree=40).fit(patterns[:2]).is_stable(cue)


@pytest.mark.parametrize("order", ["random", "sequential", "synchronous"])
def test_degree_two_matches_hopfield(order):
    patterns = mm.patterns.random(20, 100, 0) > 0
    cues = mm.patterns.random(30, 100, 1) > 0
    result = mm.DenseMemory(degree=2).fit(patterns).recall(cues, order=order, random_state=0)
    expected = mm.Hopfield().fit(patterns).recall(cues, order=order, random_state=0)
    assert_array_equal(result.states, expected.states)
    assert_array_equal(result.period, expected.period)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_capacity_matches_published_value(degree):
    example = load_textbook_example("dense_memory_capacity")
    capacity = example.expected[f"degree_{degree}"]["capacity"]

    def estimate_stable_fraction(relative_load):
        n_patterns = round(relative_load * capacity)
        is_stable = []
        for seed in range(1 + 300 // n_patterns):
            patterns = mm.patterns.random(n_patterns, example.n_units, seed)
            is_stable.append(mm.DenseMemory(degree=degree).fit(patterns).is_stable(patterns[:300]))
        return np.mean(is_stable)

    assert estimate_stable_fraction(0.5) > 0.97
    assert estimate_stable_fraction(1) > 0.75
    assert estimate_stable_fraction(2) < 0.45


def test_save_and_pickle_round_trip_after_partial_fit(tmp_path):
    letters = mm.patterns.letters("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    model = mm.DenseMemory(degree=30).fit(letters[:5]).partial_fit(letters[5:])
    assert model.is_stable(letters).all()
    model.save(tmp_path / "model")
    for model_copy in (mm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(model_copy.energy(letters), model.energy(letters))


@pytest.mark.parametrize(
    ("degree", "expected_message"), [(1, "degree.*2; got 1"), (2.5, "integer"), (999, "overflow")]
)
def test_invalid_degree_raises_value_error(degree, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.DenseMemory(degree=degree).fit([1, -1, 1])
