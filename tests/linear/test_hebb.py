"""The Hebb net."""

import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

import memistor as mm
from helpers import load_textbook_example
from linear.linear_helpers import datasets, get_weights
from memistor.reference import linear as reference


@pytest.mark.parametrize("name", ["binary", "binary_inputs_bipolar_targets", "bipolar"])
def test_weights_match_textbook_example(name):
    example = load_textbook_example(f"hebb_and_{name}")
    model = mm.HebbNet(targets="binary" if name == "binary" else "bipolar")
    history = []
    for sample, target in zip(example.x, example.t, strict=True):
        model.partial_fit([sample], [target], classes=example.t)
        history.append(get_weights(model)[0])
    assert_array_equal(history, example.expected["w1_w2_b_after_each_sample"])
    assert (model.score(example.x, example.t) == 1) == example.expected["solves_and"]


@given(datasets)
def test_weights_match_reference(simd, dataset):
    X, y, T = dataset
    assert_array_equal(get_weights(mm.HebbNet().fit(X, y)), reference.hebb(X, T), strict=True)
