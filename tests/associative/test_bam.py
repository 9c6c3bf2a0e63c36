import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example, make_bipolar
from memistor.reference import bam as reference


def test_bipolar_textbook_example():
    example = load_textbook_example("bam_letters_a_c")
    model = mm.BAM().fit(example.x, example.y)
    assert_array_equal(model.weights_, example.expected["weights"])
    assert_array_equal(model.predict(example.x), example.y)
    assert_array_equal(model.recall(y=example.y).x, example.x)
    result = model.set_params(coding="bipolar").recall(y=example.ambiguous_y_probe)
    assert_array_equal(result.x, example.expected["ambiguous_final_x"])
    assert_array_equal(result.y, example.expected["ambiguous_final_y"])


@pytest.mark.parametrize("name", ["bam_kosko", "heteroassociative_four_pairs"])
def test_binary_textbook_example(name):
    example = load_textbook_example(name)
    model = mm.BAM(units="binary").fit(example.x, example.y)
    assert_array_equal(model.weights_, example.expected["weights"])
    assert_array_equal(example.x @ model.weights_, example.expected["y_net"])
    assert_array_equal(model.predict(example.x), example.y)


@given(
    rng=generators,
    n_x=st.integers(1, 200),
    n_y=st.integers(1, 200),
    n_pairs=st.integers(1, 80),
    cued_layers=st.sampled_from(["x", "y", "xy"]),
    units=st.sampled_from(["bipolar", "binary"]),
    ties=st.sampled_from(["keep", "on", "off"]),
)
def test_recall_matches_reference(simd, rng, n_x, n_y, n_pairs, cued_layers, units, ties):
    X = make_bipolar(rng, n_pairs, n_x)
    Y = make_bipolar(rng, n_pairs, n_y)
    x_threshold = rng.integers(-2, 3, n_x) / 2
    y_threshold = float(rng.integers(2))
    x = rng.integers(-1, 2, (9, n_x)) * ("x" in cued_layers)
    y = rng.integers(-1, 2, (9, n_y)) * ("y" in cued_layers)
    if units == "binary":
        x[x == 0] = -1
        y[y == 0] = -1
    model = mm.BAM(threshold=(x_threshold, y_threshold), units=units, ties=ties).fit(X, Y)
    result = model.recall(x if "x" in cued_layers else None, y if "y" in cued_layers else None)

    weights = reference.store(X, Y)
    low = -1 if units == "bipolar" else 0
    x = x.clip(low)
    y = y.clip(low)
    if cued_layers == "y":
        y, x, n_iter = reference.recall(weights.T, y, x, (y_threshold, x_threshold), low, ties)
    else:
        x, y, n_iter = reference.recall(weights, x, y, (x_threshold, y_threshold), low, ties)
    energy = reference.energy(weights, x, y) + x @ x_threshold + y.sum(axis=1) * y_threshold
    assert_array_equal(result.x.clip(low), x)
    assert_array_equal(result.y.clip(low), y)
    assert_array_equal(result.n_iter, n_iter)
    assert_allclose(result.energy, energy)
    assert_allclose(model.energy(result.x, result.y), energy)
    assert result.converged.all()


def test_capacity_is_about_one_fifth_of_layer_size():
    def compute_mean_overlap(load):
        X = mm.patterns.random(round(1000 * load), 1000, 0)
        Y = mm.patterns.random(round(1000 * load), 1000, 1)
        return (mm.BAM().fit(X, Y).recall(X[:40], Y[:40]).x * X[:40]).mean()

    assert compute_mean_overlap(0.15) > 0.97
    assert compute_mean_overlap(0.30) < 0.55


@pytest.mark.parametrize(("n_pairs", "n_x"), [(200, 200), (2**15, 2), (2**15 + 1, 2**16)])
def test_large_net_inputs_do_not_overflow(n_pairs, n_x):
    model = mm.BAM().fit(np.ones((1, n_x), np.int8), [[1, -1]])
    # Repeat the packed pair, because the unpacked patterns would take 2 GB.
    pairs = model._pairs
    pairs.x = pairs.x.with_rows(pairs.x.packed.repeat(n_pairs - 1, axis=0))
    pairs.y = pairs.y.with_rows(pairs.y.packed.repeat(n_pairs - 1, axis=0))
    result = model.recall(np.ones(n_x))
    assert_array_equal(result.y, [1, -1])
    assert result.energy == -2 * n_pairs * n_x


def test_each_layer_has_own_coding():
    X = mm.patterns.random(3, 40, 0)
    Y = mm.patterns.random(3, 30, 1)
    cues = mm.patterns.corrupt(X, 0.1, 0)
    assert_array_equal(mm.BAM().fit(X, Y > 0).predict(cues), Y > 0)
    assert_array_equal(mm.BAM().fit(X > 0, Y).predict(cues > 0), Y)


def test_partial_fit_appends_pairs():
    X = mm.patterns.random(3, 10, 0)
    Y = mm.patterns.random(3, 7, 1)
    model = mm.BAM().fit(X[:2], Y[:2])
    model.predict(X)  # Populates the cache that partial_fit must invalidate.
    assert_array_equal(model.partial_fit(X[2], Y[2]).weights_, reference.store(X, Y))


def test_invalid_y_in_partial_fit_stores_neither_pattern():
    model = mm.BAM().fit([[1, -1]], [[1]])
    with pytest.raises(ValueError, match="y must contain"):
        model.partial_fit([[1, 1]], [[2]])
    assert_array_equal(model.partial_fit([[-1, 1]], [[-1]]).weights_, [[2], [-2]])


def test_reaching_max_iter_reports_not_converged():
    result = mm.BAM().fit([[1, -1]], [[1]]).recall([1, -1], max_iter=1)
    assert (result.n_iter, result.converged) == (1, False)


@pytest.mark.parametrize(
    ("cues", "expected_message"),
    [
        ({}, "At least one of x and y"),
        ({"y": [1]}, "y must have 2 columns.*got 1"),
        ({"y": [2, 1]}, "y must contain"),
        ({"y": pd.DataFrame({"b": [1], "a": [1]})}, "column"),
        ({"y": pd.Series({"b": 1, "a": 1})}, "column"),
        ({"x": [[1, 1, 1]] * 2, "y": [[1, 1]] * 3}, "same number of cues; got 2 and 3"),
    ],
)
def test_invalid_cues_raise_value_error(cues, expected_message):
    model = mm.BAM().fit([[1, -1, 1]], pd.DataFrame({"a": [1], "b": [-1]}))
    with pytest.raises(ValueError, match=expected_message):
        model.recall(**cues)
