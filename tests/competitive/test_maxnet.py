"""The MaxNet."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example


def test_textbook_example(simd):
    example = load_textbook_example("maxnet")
    result = mm.MaxNet(epsilon=example.epsilon).run(example.activations, trace=True)
    assert_allclose(result.trace, example.expected["trace"], atol=1e-12)
    assert (result.winner, result.n_iter, result.converged, result.tied) == (3, 5, True, False)


@given(generators, st.integers(1, 30), st.integers(1, 200), st.sampled_from([None, 1, 7]))
def test_run_matches_reference(simd, rng, n_samples, n_units, max_iter):
    inputs = rng.random((n_samples, n_units)) * (rng.random((n_samples, n_units)) < 0.9)
    epsilon = rng.uniform(0.3, 1) / n_units
    result = mm.MaxNet(epsilon=epsilon, max_iter=max_iter).run(inputs)
    activations, n_iter = mm.reference.maxnet.run(inputs, epsilon, max_iter or 10**9)
    assert_allclose(result.activations, activations, atol=1e-9)
    assert_array_equal(result.n_iter, n_iter)
    assert_array_equal(result.winner, inputs.argmax(axis=1))
    assert_array_equal(result.converged, np.count_nonzero(activations, axis=1) <= 1)


def test_batch_trace_repeats_final_activations_of_converged_sample():
    inputs = [[1, 0.1, 0], [1, 0.9, 0.8]]
    batch = mm.MaxNet().run(inputs, trace=True)
    single = mm.MaxNet().run(inputs[0], trace=True)
    assert batch.trace.shape == (2, batch.n_iter[1], 3)
    assert_array_equal(batch.trace[0, : single.n_iter], single.trace)
    assert (batch.trace[0, single.n_iter :] == single.activations).all()


@pytest.mark.parametrize(("inputs", "winner"), [([0.1, 0.5, 0.5], 1), ([0, 0, 0], 0), ([2, 2], 0)])
def test_tie_converges_within_one_step(inputs, winner):
    result = mm.MaxNet().run(inputs)
    assert (result.tied, result.converged, result.winner) == (True, True, winner)
    assert result.n_iter <= 1


@pytest.mark.parametrize("n_units", [2, 3, 7, 40])
def test_tied_sample_is_unchanged_while_other_samples_iterate(simd, n_units):
    network = mm.MaxNet(epsilon=1 / (n_units - 1))
    inputs = np.full((3, n_units), 0.7)
    inputs[1:, 0] = [0.1, 0.7001]
    batch = network.run(inputs)
    assert batch.converged.all()
    assert_array_equal(batch.n_iter, [network.run(row).n_iter for row in inputs])
    assert_array_equal(batch.activations, [network.run(row).activations for row in inputs])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit_name", ["tiny", "eps", "max"])
def test_larger_of_two_adjacent_floats_wins(simd, dtype, limit_name):
    larger = getattr(np.finfo(dtype), limit_name)
    result = mm.MaxNet().run(np.array([np.nextafter(larger, 0), larger, larger / 2], dtype))
    assert (result.winner, result.tied, result.converged) == (1, False, True)
    assert_array_equal(result.activations > 0, [False, True, False])


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1e-300, "non-negative")]
)
@pytest.mark.parametrize("index", [(0, 0), (1234, 2), (-1, -1)])
def test_invalid_value_anywhere_in_batch_raises(simd, value, message, index):
    activations = np.ones((3001, 5))
    activations[index] = value
    with pytest.raises(ValueError, match=message):
        mm.MaxNet().run(activations)


def test_negative_activation_raises():
    with pytest.raises(ValueError, match="activations must be non-negative; got -1"):
        mm.MaxNet().run([1, -1])


def test_too_large_epsilon_raises():
    with pytest.raises(ValueError, match=r"= 0\.5 for n_units=3; got 0\.6"):
        mm.MaxNet(epsilon=0.6).run([1, 2, 3])
