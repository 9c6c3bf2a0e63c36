import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example
from memistor.reference import mcculloch_pitts as reference


@pytest.mark.parametrize("gate", ["and", "or", "and_not"])
def test_textbook_logic_gate(gate):
    example = load_textbook_example(f"mcculloch_pitts_{gate}")
    n_inhibitory = sum(weight < 0 for weight in example.weights)
    unit = mm.McCullochPitts(
        n_excitatory=2 - n_inhibitory, n_inhibitory=n_inhibitory, weight=example.weights[0]
    )
    assert_array_equal(unit(example.x), example.expected["y"])


@given(rng=generators, n_excitatory=st.integers(1, 600), n_inhibitory=st.integers(0, 3))
def test_output_matches_reference(rng, n_excitatory, n_inhibitory):
    X = rng.random((50, n_excitatory + n_inhibitory)) < 0.5
    threshold = n_excitatory - 0.5
    unit = mm.McCullochPitts(
        threshold=threshold, n_excitatory=n_excitatory, n_inhibitory=n_inhibitory, weight=2
    )
    assert_array_equal(unit(X), reference.fire(X, threshold, n_excitatory, 2))


def test_decimal_weight_reaches_threshold_despite_rounding():
    assert mm.McCullochPitts(threshold=2.1, n_excitatory=3, weight=0.7)([1, 1, 1]) == 1


def test_true_stored_as_255_is_active():
    assert mm.McCullochPitts()(np.uint8([255, 255]).view(bool)) == 1


@pytest.mark.parametrize(
    ("X", "expected_message"),
    [([1, 1, 1], "2 columns; got 3"), ([1, -1], "got -1 at row 0, column 1"), ([1, np.nan], "NaN")],
)
def test_invalid_input_raises_value_error(X, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.McCullochPitts()(X)
