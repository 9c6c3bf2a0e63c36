import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import memistor as mm


def test_random_patterns_are_seeded_balanced_and_uncorrelated():
    patterns = mm.patterns.random(50, 10_001, random_state=0)
    assert_array_equal(patterns, mm.patterns.random(50, 10_001, random_state=0), strict=True)
    assert patterns.dtype == np.int8
    assert np.unique(patterns).tolist() == [-1, 1]
    overlaps = patterns @ patterns.T.astype(float) / 10_001
    assert abs(overlaps - np.eye(50)).max() < 0.05
    assert abs(patterns.mean(axis=1)).max() < 0.05


@given(n_units=st.integers(1, 200), flip=st.floats(0, 1))
def test_corrupt_flips_exact_fraction_in_each_coding(n_units, flip):
    patterns = mm.patterns.random(30, n_units, random_state=0)
    cues = mm.patterns.corrupt(patterns, flip, random_state=1)
    assert_array_equal((cues != patterns).sum(axis=1), round(flip * n_units))
    assert_array_equal(mm.patterns.corrupt(patterns > 0, flip, 1), cues > 0, strict=True)
    assert_array_equal(mm.patterns.corrupt(patterns.clip(0), flip, 1), cues.clip(0), strict=True)


def test_corrupt_selects_units_uniformly():
    cues = mm.patterns.corrupt(np.ones((20_000, 11)), 3 / 11, random_state=0)
    flip_rates = (cues < 0).mean(axis=0)
    assert abs(flip_rates - 3 / 11).max() < 0.015


def test_glyphs_differ_in_at_least_three_pixels():
    glyphs = mm.patterns.letters(string.ascii_lowercase + string.digits)
    assert glyphs.shape == (36, 35)
    distances = (glyphs[:, np.newaxis] != glyphs).sum(axis=2)
    assert distances[np.triu_indices(36, 1)].min() >= 3


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda: mm.patterns.random(0, 5), "n_patterns"),
        (lambda: mm.patterns.corrupt([1, -1], 1.5), "flip"),
        (lambda: mm.patterns.corrupt([1, 0, -1]), "mixture"),
        (lambda: mm.patterns.letters("A?"), "letters A to Z"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call()
