"""Hopfield networks built from dense or sparse couplings."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example, make_bipolar
from memistor.reference import hopfield as reference

MATRIX_TYPES = [np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix]


def make_symmetric(matrix):
    upper_triangle = np.triu(matrix, 1)
    return upper_triangle + upper_triangle.T


def make_all_states(n_units):
    return np.array(list(itertools.product([-1, 1], repeat=n_units)))


@given(
    rng=generators,
    n_units=st.integers(1, 80),
    n_cues=st.sampled_from([1, 5, 130]),
    matrix_type=st.sampled_from(MATRIX_TYPES),
    units=st.sampled_from(["bipolar", "binary"]),
    ties=st.sampled_from(["keep", "on", "off"]),
    is_integer=st.booleans(),
    is_synchronous=st.booleans(),
    external_input=st.booleans(),
)
def test_recall_matches_reference(
    simd, rng, n_units, n_cues, matrix_type, units, is_integer, is_synchronous, **options
):
    values = rng.normal(size=(n_units + 1, n_units))
    if is_integer:
        values = values.round()
    values *= rng.random(values.shape) < 0.4
    threshold = values[0]
    weights = make_symmetric(values[1:])
    low = -1 if units == "bipolar" else 0
    cues = np.maximum(rng.integers(-1, 2, (n_cues, n_units)), low)
    order = None if is_synchronous else rng.permutation(n_units)
    model = mm.Hopfield.from_weights(
        matrix_type(weights), threshold, units=units, coding=units, **options
    )
    result = model.recall(cues, order="synchronous" if is_synchronous else order)

    states, n_sweeps, periods = reference.recall(
        weights, cues, order, threshold=threshold, low=low, **options
    )
    offsets = options["external_input"] * cues - threshold
    assert_array_equal(result.states, states)
    assert_array_equal(result.n_sweeps, n_sweeps)
    assert_array_equal(result.period, periods)
    assert_allclose(result.energy, reference.energy(weights, states, offsets), atol=1e-10)
    assert_array_equal(scipy.sparse.csr_array(model.weights_).toarray(), weights)


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
@pytest.mark.parametrize("ties", ["keep", "on", "off"])
def test_float_weights_have_same_ties_as_integer_weights(matrix_type, ties):
    patterns = mm.patterns.random(10, 100, 0)
    cues = mm.patterns.corrupt(np.tile(patterns, (50, 1)), 0.3, 1)
    integer_model = mm.Hopfield(ties=ties, threshold=0.06, random_state=0).fit(patterns)
    float_model = mm.Hopfield.from_weights(
        matrix_type(integer_model.weights_), 0.06, ties=ties, random_state=0
    )
    assert_array_equal(float_model.recall(cues).states, integer_model.recall(cues).states)
    assert_array_equal(
        float_model.simulate(cues[:3], temperature=0.4).states,
        integer_model.simulate(cues[:3], temperature=0.4).states,
    )


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
def test_small_couplings_are_not_rounded_away_by_large_ones(matrix_type):
    weights = np.kron(np.diag([1e100, 1e-100]), [[0, 1], [1, 0]])
    model = mm.Hopfield.from_weights(matrix_type(weights))
    assert_array_equal(model.predict([1, -1] * 2), [-1] * 4)


def test_annealing_finds_spin_glass_ground_state():
    n_units = 12
    rng = np.random.default_rng(0)
    all_states = make_all_states(n_units)
    min_energies = []
    for _ in range(150):
        weights = make_symmetric(make_bipolar(rng, n_units, n_units) / np.sqrt(n_units))
        result = mm.Hopfield.from_weights(weights).simulate(
            all_states[:8], temperature=np.linspace(1.5, 0, 50), random_state=rng
        )
        min_energies.append(result.energy.min())
        assert min_energies[-1] == pytest.approx(reference.energy(weights, all_states).min())
    example = load_textbook_example("sk_ground_state")
    published_mean, _ = example.expected["mean_and_standard_error_per_spin_by_size"][str(n_units)]
    assert np.mean(min_energies) / n_units == pytest.approx(published_mean, abs=0.02)


def test_large_sparse_couplings_stay_sparse():
    n_units = 200_000
    chain = scipy.sparse.diags_array([-1, -1], offsets=[-1, 1], shape=(n_units, n_units), dtype=int)
    model = mm.Hopfield.from_weights(chain)
    cue = np.zeros(n_units)
    cue[0] = 1
    model.set_params(coding="bipolar")
    assert model.recall(cue, order="sequential").energy == -(n_units - 1)
    assert scipy.sparse.issparse(model.weights_)


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
@pytest.mark.parametrize(
    ("weights", "expected_message"),
    [
        ([[0, 1], [2, 0]], r"symmetric; got W\[0, 1\] = 1.0 and W\[1, 0\] = 2.0"),
        ([[0, 1e-20], [0, 0]], "symmetric"),
        ([[1e13, 4], [-4, 0]], "symmetric"),
        ([[0, 1, 1], [1, 0, 1]], "square"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        ([[0, np.inf], [np.inf, 0]], "infinity"),
        ([[0, 1j], [1j, 0]], "Complex"),
    ],
)
def test_invalid_weights_raise_value_error(matrix_type, weights, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.Hopfield.from_weights(matrix_type(np.array(weights)))


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
def test_weights_are_copied_and_symmetrized(matrix_type):
    weights = matrix_type(np.array([[0, 0.1 + 0.2], [0.3, 0]]))
    model = mm.Hopfield.from_weights(weights)
    weights *= -1
    assert model.weights_[0, 1] == model.weights_[1, 0] == pytest.approx(0.3)


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
def test_diagonal_is_dropped_for_bipolar_units_and_rejected_for_binary_units(matrix_type):
    values = np.random.default_rng(0).normal(size=(6, 6))
    weights = values + values.T
    threshold = values[0]
    all_states = make_all_states(6)
    model = mm.Hopfield.from_weights(matrix_type(weights), threshold)
    expected = reference.energy(weights, all_states, -threshold) + weights.trace() / 2
    assert_allclose(model.energy(all_states), expected, atol=1e-12)
    assert not model.weights_.diagonal().any()
    with pytest.raises(ValueError, match="zero diagonal with units='binary'"):
        mm.Hopfield.from_weights(matrix_type(weights), units="binary")


def test_methods_that_need_patterns_raise_until_fit():
    model = mm.Hopfield.from_weights([[0, 1], [1, 0]])
    for call in (model.overlaps, model.partial_fit, lambda state: model.simulate(state, track=[0])):
        with pytest.raises(ValueError, match="requires stored patterns"):
            call([1, 1])
    assert not hasattr(model, "patterns_")
    assert model.fit([1, -1]).weights_[0, 1] == -1


@pytest.mark.parametrize("matrix_type", MATRIX_TYPES)
def test_save_and_pickle_round_trip(matrix_type, tmp_path):
    patterns = mm.patterns.random(9, 40, 0)
    model = mm.Hopfield.from_weights(matrix_type(reference.storkey(patterns)), np.arange(40) / 99)
    expected = model.simulate(patterns, random_state=0)
    model.save(tmp_path / "model")
    for model_copy in (mm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(model_copy.simulate(patterns, random_state=0).energy, expected.energy)
        assert abs(model_copy.weights_ - model.weights_).max() == 0


def test_dataframe_columns_become_feature_names():
    weights = pd.DataFrame([[0, 1, 0], [1, 0, 0], [0, 0, 0]], columns=list("abc"))
    model = mm.Hopfield.from_weights(weights)
    assert model.energy(pd.Series({"a": 1, "b": 1, "c": -1})) == -1
    with pytest.raises(ValueError, match="order"):
        model.energy(pd.Series({"c": -1, "a": 1, "b": 1}))
