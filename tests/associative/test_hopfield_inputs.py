"""Codings, input types and validation of patterns and cues."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import memistor as mm


def test_recall_is_independent_of_coding():
    patterns = mm.patterns.random(4, 50, 0)
    cues = mm.patterns.corrupt(patterns, 0.2, 1)
    expected = mm.Hopfield().fit(patterns).predict(cues)
    assert_array_equal(mm.Hopfield().fit(patterns > 0).predict(cues > 0), expected > 0)
    assert_array_equal(mm.Hopfield().fit((patterns + 1) / 2).predict((cues + 1) / 2), expected > 0)
    assert_array_equal(mm.Hopfield().fit(patterns).predict(cues > 0), expected)


def test_all_ones_pattern_is_detected_as_bipolar():
    assert mm.Hopfield().fit([1, 1]).coding_ == "bipolar"


@pytest.mark.parametrize(
    "convert_bools",
    [
        pytest.param(lambda bools: pd.DataFrame(bools).astype("boolean"), id="nullable dtype"),
        pytest.param(lambda bools: bools.astype(object), id="object dtype"),
        pytest.param(lambda bools: (bools * np.uint8(255)).view(bool), id="True stored as 255"),
    ],
)
def test_false_is_inactive_not_unknown(convert_bools):
    patterns = mm.patterns.random(3, 50, 0)
    bools = convert_bools(patterns > 0)
    assert (mm.Hopfield().fit(patterns).overlaps(bools).diagonal() == 1).all()
    assert_array_equal(mm.Hopfield(coding="bipolar").fit(bools).patterns_, patterns)


def test_false_is_inactive_when_mixed_with_numeric_columns():
    patterns = pd.DataFrame(mm.patterns.random(3, 10, random_state=0))
    mixed = patterns > 0
    mixed[0] = patterns[0]
    model = mm.Hopfield().fit(patterns)
    expected = model.overlaps(patterns)
    for states in (mixed, mixed.to_numpy(), mixed.to_numpy().tolist(), mixed.astype("category")):
        assert_array_equal(model.overlaps(states), expected)
    assert_array_equal(model.overlaps(mixed.iloc[1]), expected[1])


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda model: model.fit([-1, 0, 1]), "mixture of −1 and 0"),
        (lambda model: model.fit([1, 2, 1]), "got 2 at row 0, column 1"),
        (lambda model: model.fit([1, 257, 1]), "got 257"),
        (lambda model: model.fit([1, np.nan, 1]), "NaN"),
        (lambda model: model.partial_fit([1, 0, 1]), r"−1/\+1"),
        (lambda model: model.partial_fit([1, 1]), "features"),
        (lambda model: model.recall([1, 0.5, 1]), "got 0.5"),
        (lambda model: model.recall([1, 1]), "features"),
        (lambda model: model.recall([1, 1, 1], order=[0, 1, 1]), "permutation"),
        (lambda model: model.recall([1, 1, 1], order="backward"), "order"),
        (lambda model: model.recall([1, 1, 1], max_sweeps=0), "max_sweeps"),
        (lambda model: model.energy([[1, 1, 1]] * 3, cues=[[1, 1, 1]] * 2), "cues.*got 2 rows"),
        (lambda model: model.set_params(threshold=[0, 0]).recall([1, 1, 1]), r"shape \(3,\)"),
        (lambda model: model.set_params(threshold=[0, 0]).partial_fit([1, 1, 1]), "threshold"),
    ],
)
def test_invalid_input_raises_value_error_and_keeps_patterns(invalid_call, expected_message):
    model = mm.Hopfield().fit([1, -1, 1])
    with pytest.raises(ValueError, match=expected_message):
        invalid_call(model)
    assert_array_equal(model.patterns_, [[1, -1, 1]])
