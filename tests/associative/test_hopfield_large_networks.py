"""Integer overflow, size-dependent fast paths and memory use with Hebb weights."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import memistor as mm
from helpers import run_python


def make_correlated_patterns(n_patterns, n_units, flip):
    """Return copies of one random pattern, each with the fraction `flip` of its units flipped."""
    copies = mm.patterns.random(1, n_units, random_state=0).repeat(n_patterns, axis=0)
    return mm.patterns.corrupt(copies, flip, random_state=1)


@pytest.mark.parametrize(
    ("n_units", "n_patterns", "flip"),
    [
        pytest.param(70_000, 40, 0.5, id="one overlap exceeds int16"),
        pytest.param(70_000, 70, 0.1, id="all overlaps exceed int16"),
        pytest.param(40, 70_000, 0.3, id="sum of overlaps exceeds int32"),
        pytest.param(3000, 390, 0.5, id="late sweeps near capacity skip most units"),
    ],
)
def test_large_network_matches_exact_arithmetic(simd, n_units, n_patterns, flip):
    patterns = make_correlated_patterns(n_patterns, n_units, flip)
    cue = mm.patterns.corrupt(patterns[-1], 0.3 if n_units > 3000 else 0.1, random_state=2)
    result = mm.Hopfield(normalize=False).fit(patterns).recall(cue, order="sequential", trace=True)

    signs_by_unit = patterns.T.astype(float, order="C")
    state = cue.copy()
    overlaps = state @ signs_by_unit
    for snapshot in result.trace:
        for unit, signs in enumerate(signs_by_unit):
            if signs.dot(overlaps) * state[unit] < n_patterns:
                state[unit] *= -1
                overlaps += 2 * state[unit] * signs
        assert_array_equal(snapshot, state)
    assert result.converged
    assert result.energy == (n_patterns * n_units - overlaps @ overlaps) / 2


@pytest.mark.parametrize("flip", [0.5, 0.05])
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize(("n_units", "threshold"), [(2100, 3), (2100, 32_000), (16_001, -2.5)])
def test_blocked_batch_recall_matches_single_cue_recall(simd, flip, units, n_units, threshold):
    patterns = make_correlated_patterns(45, n_units, flip)
    cues = mm.patterns.corrupt(patterns[:32], 0.45, random_state=2)
    cues[:, ::7] = 0
    model = mm.Hopfield(threshold=threshold, normalize=False, units=units, external_input=True)
    model.fit(patterns)
    batch_result = model.recall(cues, order="sequential", max_sweeps=5, trace=True)
    single_result = model.recall(cues[-1], order="sequential", max_sweeps=5, trace=True)
    assert_array_equal(batch_result.trace[-1, : single_result.n_sweeps], single_result.trace)
    assert batch_result.energy[-1] == single_result.energy


@pytest.mark.parametrize(("n_patterns", "n_units"), [(128, 2), (32_768, 2), (200, 200)])
@pytest.mark.parametrize("n_cues", [1, 1000])
def test_repeated_patterns_do_not_overflow(simd, n_patterns, n_units, n_cues):
    model = mm.Hopfield(normalize=False).fit(np.ones((n_patterns, n_units), np.int8))
    assert model.weights_[0, 1] == n_patterns
    cues = np.ones((n_cues, n_units), np.int8)
    cues[:, 0] = -1
    assert (model.predict(cues) == 1).all()


@pytest.mark.parametrize("order", ["sequential", "random"])
def test_padding_lanes_are_never_updated(simd, order):
    # The local field of a padding lane is the sum of all overlaps, which here is the int16 maximum.
    cues = np.tile([[1], [-1]], (100, 1))
    result = mm.Hopfield().fit(np.ones((32_767, 1), np.int8)).recall(cues, order=order)
    assert_array_equal(result.states, cues)
    assert (result.n_sweeps == 1).all()


def test_html_repr_does_not_build_weight_matrix():
    patterns = mm.patterns.random(2, 10**6, 0)
    for model in mm.Hopfield().fit(patterns), mm.BAM().fit(patterns, patterns):
        assert "recall" in dir(model)
        assert type(model).__name__ in model._repr_html_()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_recall_with_million_units_does_not_build_weight_matrix():
    peak_kibibytes = run_python("""
        from pathlib import Path
        import memistor as mm

        patterns = mm.patterns.random(500, 1_000_000, random_state=0)
        model = mm.Hopfield().fit(patterns)
        cues = mm.patterns.corrupt(patterns[:2], 0.2, random_state=1)
        assert (model.recall(cues).states == patterns[:2]).all()
        print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    """)
    assert 1024 * int(peak_kibibytes) < 1.2e9


def test_oversized_weight_matrix_raises_memory_error_with_shape():
    model = mm.Hopfield().fit(np.ones(10_000_000, np.int8))
    with pytest.raises(MemoryError, match="10000000 x 10000000"):
        _ = model.weights_
