"""Traces by unit update, BAM traces, and their animation."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import memistor as mm

PATTERNS = mm.patterns.random(6, 30, 0)
CUES = mm.patterns.corrupt(PATTERNS[:3], 0.4, 1)
PAIRED_PATTERNS = mm.patterns.random(6, 12, 2) > 0


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def render_frames(animation):
    """Play `animation` to its last frame, and return the frame count and the figure's axes."""
    figure = plt.gcf()
    figure.set_dpi(20)
    return animation.to_jshtml().count("data:image/png"), figure.axes


@pytest.mark.parametrize("model", [mm.Hopfield(), mm.DenseMemory()])
@pytest.mark.parametrize("order", ["random", "sequential", np.roll(np.arange(30), 7)])
def test_update_trace_lowers_energy_with_each_flip(model, order):
    model.fit(PATTERNS)
    by_sweep = model.recall(CUES, order=order, trace=True, random_state=0)
    by_update = model.recall(CUES, order=order, trace="update", random_state=0)
    assert_array_equal(by_update.trace[:, 29::30], by_sweep.trace)
    for cue, trace in zip(CUES, by_update.trace, strict=True):
        states = np.vstack([cue, trace])
        flip_counts = np.count_nonzero(np.diff(states, axis=0), axis=1)
        assert flip_counts.max() == 1
        assert_array_equal(np.diff(model.energy(states)) < 0, flip_counts == 1)


def test_update_trace_follows_explicit_order():
    model = mm.Hopfield().fit([1, 1, 1, 1])
    model.set_params(coding="bipolar")
    trace = model.recall([1, 0, 0, 0], order=[2, 0, 3, 1], trace="update").trace
    assert_array_equal(trace[:4], [[1, 0, 1, 0], [1, 0, 1, 0], [1, 0, 1, 1], [1, 1, 1, 1]])


@pytest.mark.parametrize(
    "options", [{"trace": "unit"}, {"trace": "update", "order": "synchronous"}]
)
def test_invalid_trace_raises_value_error(options):
    with pytest.raises(ValueError, match="trace"):
        mm.Hopfield().fit(PATTERNS).recall(CUES, **options)


def test_bam_trace_has_both_layers_after_each_layer_update():
    model = mm.BAM().fit(PATTERNS, 2 * PAIRED_PATTERNS - 1)
    result = model.recall(x=CUES, trace=True)
    assert result.trace.shape == (3, 2 * result.n_iter.max(), 42)
    assert_array_equal(result.y_trace[:, 0], np.sign(CUES @ model.weights_))
    assert_array_equal(result.x_trace[:, 0], CUES)
    assert_array_equal(result.x_trace[:, -1], result.x)
    assert_array_equal(result.y_trace[:, -1], result.y)
    assert model.recall(x=CUES).trace is None
    y_cue = -result.y[0]
    reverse_result = model.recall(y=y_cue, trace=True)
    assert_array_equal(reverse_result.trace[0], [*np.sign(model.weights_ @ y_cue), *y_cue])


@pytest.mark.parametrize(
    "create_result",
    [
        lambda model: model.recall(CUES, trace=True),
        lambda model: model.simulate(CUES, n_sweeps=4, snapshot_interval=2),
    ],
    ids=["recall", "simulate"],
)
def test_animation_ends_with_final_states(create_result):
    result = create_result(mm.Hopfield(random_state=0).fit(PATTERNS))
    frame_count, axes = render_frames(mm.plot.animate_trace(result, shape=(5, 6)))
    assert frame_count >= 2
    assert_array_equal([ax.images[0].get_array().ravel() for ax in axes], result.states)


def test_bam_animation_draws_both_layers():
    result = mm.BAM().fit(PATTERNS, PAIRED_PATTERNS).recall(x=CUES[0], trace=True)
    frame_count, (x_ax, y_ax) = render_frames(mm.plot.animate_trace(result, [(5, 6), (6, 2)]))
    assert frame_count == 2 * result.n_iter
    assert_array_equal(x_ax.images[0].get_array(), result.x.reshape(5, 6))
    assert_array_equal(y_ax.images[0].get_array(), result.y.reshape(6, 2))


def test_real_activations_are_animated_as_bars():
    result = mm.MaxNet(epsilon=0.2).run([0.2, 0.4, 0.6, 0.8], trace=True)
    frame_count, (ax,) = render_frames(mm.plot.animate_trace(result))
    assert frame_count == result.n_iter
    assert_array_equal([bar.get_height() for bar in ax.patches], result.activations)


@pytest.mark.parametrize(
    ("result", "shape", "expected_message"),
    [
        (mm.Hopfield().fit(PATTERNS).recall(CUES), None, "trace=True"),
        (np.ones((2, 30), int), (4, 4), "30 units"),
        (np.ones((33, 2, 4)), None, "at most 32 samples"),
        ("trace", None, "numeric trace"),
    ],
)
def test_invalid_animation_argument_raises_value_error(result, shape, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.plot.animate_trace(result, shape)
