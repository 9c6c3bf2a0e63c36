"""The memory of real-valued patterns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_digits

import memistor as mm
from helpers import estimate_speedup
from memistor.reference import modern_hopfield as reference


@pytest.mark.parametrize("beta", [0.01, 1, 50])
@pytest.mark.parametrize(("n_patterns", "n_units"), [(1, 1), (7, 33), (450, 20)])
def test_update_and_energy_match_reference(simd, beta, n_patterns, n_units):
    rng = np.random.default_rng(0)
    patterns = rng.normal(3, 2, (n_patterns, n_units))
    cues = rng.normal(3, 2, (110, n_units))
    model = mm.ModernHopfield(beta).fit(patterns)
    states, energy = reference.update_states(patterns, cues, beta)
    assert_allclose(model.recall(cues, max_iter=1).states, states, atol=1e-9)
    assert_allclose(model.energy(cues), energy, atol=1e-9)


def test_equal_norms_give_the_attention_update():
    patterns = mm.patterns.random(9, 30, 0).astype(float)
    cue = np.random.default_rng(0).normal(size=30)
    states = mm.ModernHopfield(0.3).fit(patterns).recall(cue, max_iter=1).states
    assert_allclose(states, softmax(0.3 * patterns @ cue) @ patterns, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e5)])
def test_default_beta_recalls_digits_at_any_scale(dtype, scale, offset):
    digits = load_digits().data[np.r_[:600, :10]]
    noise = np.random.default_rng(0).normal(0, 0.7, digits.shape)
    patterns = (digits * scale + offset).astype(dtype)
    states = mm.ModernHopfield().fit(patterns).predict((digits + noise) * scale + offset)
    assert_allclose(states, patterns, rtol=0, atol=1e-6 * scale)
    assert states.dtype == dtype


def test_energy_decreases_along_the_trace():
    rng = np.random.default_rng(0)
    model = mm.ModernHopfield(1.5).fit(rng.normal(size=(30, 5)))
    result = model.recall(rng.normal(size=(8, 5)), trace=True)
    assert result.trace.shape == (8, result.n_iter.max(), 5)
    assert_array_equal(result.trace[:, -1], result.states)
    assert_array_equal(result.energy, model.energy(result.states))
    assert all((np.diff(model.energy(trace)) < 1e-12).all() for trace in result.trace)


@pytest.mark.parametrize("beta", ["auto", 3])
@pytest.mark.parametrize("max_iter", [1, 2, 100])
def test_recall_does_not_depend_on_earlier_calls_or_on_the_batch(beta, max_iter):
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(250, 12))
    patterns[1] = patterns[0]
    cues = np.concatenate([patterns[:20] + rng.normal(0, 0.5, (20, 12)), patterns[:3]])
    model = mm.ModernHopfield(beta).fit(patterns)
    expected = model.recall(cues, max_iter=max_iter)
    for row, cue in enumerate(cues):
        actual = model.recall(cue, max_iter=max_iter)
        for name in ("states", "energy", "n_iter", "converged"):
            assert_array_equal(getattr(actual, name), getattr(expected, name)[row])


def test_recall_follows_a_modified_beta():
    model = mm.ModernHopfield().fit([[-1.0], [1.0]])
    assert model.predict([0.5]) == 1
    model.beta_ = 0.1
    assert abs(model.predict([0.5])) < 1e-4


def test_large_recall_scales_to_16_threads():
    patterns = np.random.default_rng(0).normal(size=(6144, 16))
    model = mm.ModernHopfield(9).fit(patterns[:2000])
    model.energy(patterns[0])
    assert estimate_speedup(lambda: model.energy(patterns), 16) >= 12
