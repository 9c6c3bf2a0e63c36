"""Recall in a Hopfield network with Hebb weights."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
import memistor._memistor as _native
from helpers import generators, load_textbook_example, make_bipolar
from memistor.reference import hopfield as reference

CODINGS = ["bipolar", "binary"]


def encode_states(bipolar_states, coding):
    return bipolar_states if coding == "bipolar" else (bipolar_states > 0).astype(np.int8)


@settings(max_examples=120)
@given(
    rng=generators,
    n_units=st.sampled_from([1, 2, 7, 31, 32, 33, 64, 100, 129, 200]),
    n_patterns=st.sampled_from([1, 2, 4, 16, 17, 33, 70, 130]),
    # One cue computes local fields from the overlaps; 200 cues use the weight matrix, or one
    # SIMD lane each if there are few patterns.
    n_cues=st.sampled_from([1, 2, 200]),
    coding=st.sampled_from(CODINGS),
    units=st.sampled_from(CODINGS),
    ties=st.sampled_from(["keep", "on", "off"]),
    threshold=st.sampled_from([0, 1, -2.5, "per unit"]),
    external_input=st.booleans(),
    normalize=st.booleans(),
    order=st.sampled_from(["sequential", "synchronous", "permutation"]),
    max_sweeps=st.sampled_from([1, 2, 30]),
)
def test_recall_matches_reference(
    simd, rng, n_units, n_patterns, n_cues, coding, units, threshold, normalize, order, **options
):
    patterns = make_bipolar(rng, n_patterns, n_units)
    bipolar_cues = make_bipolar(rng, n_cues, n_units)
    if coding == units == "bipolar":
        bipolar_cues[rng.random(bipolar_cues.shape) < 0.2] = 0
    if threshold == "per unit":
        threshold = rng.integers(-6, 7, n_units) / 2
    scale = n_units if normalize else 1
    permutation = rng.permutation(n_units)
    cues = encode_states(bipolar_cues, coding)
    model = mm.Hopfield(
        threshold=threshold / scale,
        normalize=normalize,
        units=units,
        coding=coding,
        ties=options["ties"],
        external_input=options["external_input"],
    ).fit(encode_states(patterns, coding))
    result = model.recall(
        cues,
        order=permutation if order == "permutation" else order,
        max_sweeps=options["max_sweeps"],
    )

    weights = reference.store(patterns)
    reference_cues = encode_states(bipolar_cues, units)
    orders = {"sequential": range(n_units), "synchronous": None, "permutation": permutation}
    low = 0 if units == "binary" else -1
    states, n_sweeps, periods = reference.recall(
        weights, reference_cues, orders[order], threshold=threshold, low=low, **options
    )
    offsets = options["external_input"] * reference_cues - threshold
    assert_array_equal(result.states, encode_states(np.where(states == low, -1, states), coding))
    assert_array_equal(result.n_sweeps, n_sweeps)
    assert_array_equal(result.period, periods)
    assert_array_equal(result.converged, periods == 1)
    assert_allclose(result.energy, reference.energy(weights, states, offsets) / scale, atol=1e-9)
    assert_array_equal(model.energy(result.states, cues=cues), result.energy)
    assert_array_equal(model.is_stable(cues), (n_sweeps == 1) & (periods == 1))
    assert_array_equal(model.weights_, weights / scale)
    assert_array_equal(model.overlaps(cues), bipolar_cues @ patterns.T.astype(float) / n_units)


@pytest.mark.parametrize("n_cues", [1, 300])
def test_random_order_is_permutation_keyed_by_seed_and_row(simd, n_cues):
    patterns = mm.patterns.random(30, 90, 0)
    cues = mm.patterns.random(n_cues, 90, 1)
    result = mm.Hopfield().fit(patterns).recall(cues, max_sweeps=1, random_state=5)
    weights = reference.store(patterns)
    for row in {0, n_cues - 1}:
        order = _native.sample_permutation(90, 5, row)
        expected, _, _ = reference.recall(weights, cues[[row]], order, max_sweeps=1)
        assert_array_equal(result.states[row], expected[0])


def test_recall_is_independent_of_batch_size_and_thread_count(simd):
    model = mm.Hopfield(random_state=3).fit(mm.patterns.random(40, 200, 0))
    cues = mm.patterns.random(600, 200, 1)
    expected = model.recall(cues[:2])
    for thread_count in (1, 2, 7):
        mm.set_num_threads(thread_count)
        result = model.recall(cues)
        assert_array_equal(result.states[:2], expected.states)
        assert_array_equal(result.n_sweeps[:2], expected.n_sweeps)
        assert model.is_stable(result.states).all()
    assert not np.array_equal(model.recall(cues, random_state=4).states, result.states)


def test_trace_decreases_in_energy_and_ends_at_result():
    model = mm.Hopfield().fit(mm.patterns.random(30, 100, 0))
    result = model.recall(mm.patterns.random(8, 100, 1), trace=True)
    assert result.trace.shape == (8, result.n_sweeps.max(), 100)
    assert_array_equal(result.trace[:, -1], result.states)
    for trace, n_sweeps in zip(result.trace, result.n_sweeps, strict=True):
        energy_changes = np.diff(model.energy(trace))
        assert (energy_changes[: n_sweeps - 2] < 0).all()
        assert (energy_changes[n_sweeps - 2 :] == 0).all()


def test_single_cue_result_has_no_batch_axis():
    model = mm.Hopfield().fit([1, 1, -1])
    result = model.recall([1, 1, 1], order="sequential")
    assert result.states.shape == model.predict([1, 1, 1]).shape == (3,)
    assert result.states.dtype == np.int8
    assert np.ndim(result.energy) == np.ndim(model.is_stable([1, 1, 1])) == 0
    assert result.trace is None


def test_fausett_example():
    example = load_textbook_example("hopfield_1110")
    model = mm.Hopfield(normalize=False, units="binary", external_input=True).fit(example.stored)
    assert_array_equal(model.weights_, example.expected["weights"])
    result = model.recall(example.probe, order=example.update_order)
    assert_array_equal(result.states, example.expected["final"])
    energies = model.energy([example.probe, *example.expected["states"]], cues=example.probe)
    assert_array_equal(energies, example.expected["energies_from_start"])


def test_ties_parameter_selects_state_at_threshold():
    example = load_textbook_example("hopfield_tie_keeps_state")
    model = mm.Hopfield(normalize=False).fit(example.stored)
    assert_array_equal(model.weights_, example.expected["weights"])
    assert_array_equal(model.predict(example.probes), example.expected["final"])
    assert_array_equal(model.set_params(ties="on").predict(example.probes)[:, 0], [1, 1])
    assert_array_equal(model.set_params(ties="off").predict(example.probes)[:, 0], [-1, -1])


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(np.nextafter(0.07, 0), [1, 1]), (0.07, [1, -1]), (np.nextafter(0.07, 1), [-1, -1])],
)
def test_decimal_threshold_ties_with_equal_normalized_local_field(threshold, expected):
    cues = np.zeros((2, 100))
    cues[:, :8] = 1
    cues[1, 0] = -1
    model = mm.Hopfield(threshold=threshold).fit(np.ones(100))
    assert_array_equal(model.recall(cues, order="sequential", max_sweeps=1).states[:, 0], expected)


@pytest.mark.parametrize(("threshold", "expected"), [(4.5, True), (5, False), (-5, True)])
def test_is_stable_accounts_for_crosstalk_and_threshold(threshold, expected):
    # The overlap of 2 with the second pattern lowers the local field of the last four units to 5.
    patterns = np.array([[1] * 10, [1] * 6 + [-1] * 4, [1, -1] * 5])
    model = mm.Hopfield(threshold=threshold, normalize=False, ties="off").fit(patterns)
    assert model.is_stable(patterns[0]) == expected


@pytest.mark.parametrize("n_cues", [1, 500])
def test_thresholds_outside_local_field_range_determine_state(n_cues):
    model = mm.Hopfield(threshold=[sys.float_info.max, -1e308, 40_000, -40_000]).fit([1, -1, 1, -1])
    assert (model.predict([[1, -1, 1, -1]] * n_cues) == [-1, 1, -1, 1]).all()


@pytest.mark.parametrize("units", CODINGS)
@pytest.mark.parametrize("n_cues", [1, 500])
def test_unknown_unit_stays_unknown_only_if_local_field_is_zero(units, n_cues):
    model = mm.Hopfield(units=units).fit([[1, 1, 1], [1, -1, -1]])
    model.set_params(coding="bipolar")
    assert (model.predict([[0, 0, 1]] * n_cues) == [0, 1, 1]).all()
    assert not model.recall([[0, 0, 0]] * n_cues).states.any()


def test_partial_fit_appends_patterns_and_fit_replaces_them():
    patterns = [[1, 1, -1, -1], [1, -1, 1, -1]]
    model = mm.Hopfield().fit(patterns[:1])
    model.predict(patterns)  # Populates the cache that partial_fit must invalidate.
    model.partial_fit(patterns[1:])
    assert_array_equal(model.weights_, mm.Hopfield().fit(patterns).weights_)
    assert_array_equal(model.patterns_, patterns)
    assert len(model.fit(patterns[:1]).patterns_) == 1


def test_synchronous_recall_reports_cycle():
    result = mm.Hopfield().fit([1, -1]).recall([1, 1], order="synchronous")
    assert (result.period, result.converged) == (2, False)


def test_external_input_does_not_prevent_error_correction():
    patterns = mm.patterns.random(10, 1000, 0)
    cues = mm.patterns.corrupt(patterns, 0.2, 1)
    assert_array_equal(mm.Hopfield(external_input=True).fit(patterns).recall(cues).states, patterns)
