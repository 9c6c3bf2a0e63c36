"""The Mexican hat network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import estimate_speedup, generators
from memistor.reference import mexican_hat


def test_trace_matches_textbook_example():
    # The input of Fausett, Fundamentals of Neural Networks (1994), ch. 4, without rounding.
    result = mm.MexicanHat(max_iter=2).run([0, 0.5, 0.8, 1, 0.8, 0.5, 0], trace=True)
    expected = [[0, 0.38, 1.06, 1.16, 1.06, 0.38, 0], [0, 0.4, 1.136, 1.664, 1.136, 0.4, 0]]
    assert_allclose(result.trace, expected, atol=1e-12)
    assert_array_equal(result.activations, result.trace[-1])


@pytest.mark.usefixtures("simd")
@given(generators, st.sampled_from([1, 2, 9, 64, 1500]), st.integers(0, 4), st.integers(0, 9))
def test_run_matches_reference(rng, n_units, excitatory_radius, surround_width):
    X = rng.normal(size=(rng.integers(1, 130), n_units))
    params = {
        "excitatory_radius": excitatory_radius,
        "inhibitory_radius": excitatory_radius + surround_width,
        "inhibition": -0.1,
    }
    network = mm.MexicanHat(max_iter=3, **params)
    trace = network.run(X, trace=True).trace
    for step in range(3):
        assert_allclose(trace[:, step], mexican_hat.run(X, max_iter=step + 1, **params), atol=1e-10)
    assert_array_equal(network.run(X).activations, trace[:, -1])
    assert_array_equal(network.run(X[-1, ::-1]).activations[::-1], trace[-1, -1])


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_result_scales_with_input_and_max_activation(scale):
    X = np.random.default_rng(0).random((5, 30))
    result = mm.MexicanHat(max_activation=2 * scale).run(X * scale)
    assert_array_equal(result.activations, mm.MexicanHat().run(X).activations * scale)


@pytest.mark.parametrize(
    ("params", "expected_message"),
    [
        ({"excitatory_radius": 3}, "inhibitory_radius must be at least excitatory_radius=3"),
        ({"inhibition": 0.4}, "inhibition must be"),
        ({"excitation": 1e308}, "overflow"),
    ],
)
def test_invalid_parameter_raises_value_error(params, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.MexicanHat(**params).run([1, 2, 3])


def test_large_batch_scales_to_16_threads():
    X = np.ones((10_000, 64))
    assert estimate_speedup(lambda: mm.MexicanHat().run(X), 16) >= 12
