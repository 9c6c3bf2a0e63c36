import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("model", [mm.Hopfield(external_input=True), mm.DenseMemory()])
def test_recall_draws_cue_result_and_energy(model):
    letters = mm.patterns.letters("AXT")
    cue = mm.patterns.corrupt(letters[0], 0.2, random_state=0)
    *state_axes, energy_ax = mm.plot.recall(model.fit(letters), cue, order="sequential").axes
    assert_array_equal(state_axes[0].images[0].get_array(), cue.reshape(7, 5))
    assert_array_equal(state_axes[-1].images[0].get_array(), letters[0].reshape(7, 5))
    assert state_axes[-1].get_title() == "result"
    assert energy_ax.lines[0].get_ydata()[-1] == model.recall(cue, order="sequential").energy


def test_recall_draws_one_row_per_cue_and_subsamples_sweeps():
    patterns = pd.DataFrame(mm.patterns.random(200, 503, 0) > 0).add_prefix("unit ")
    figure = mm.plot.recall(mm.Hopfield(random_state=0).fit(patterns), patterns[:2])
    assert len(figure.axes) == 2 * 7
    assert len(figure.axes[-1].lines[0].get_ydata()) > 7


def test_recall_labels_cycle():
    figure = mm.plot.recall(mm.Hopfield().fit([1, -1]), [1, 1], order="synchronous")
    assert figure.axes[-2].get_title() == "cycle"


def test_recall_with_mismatched_shape_raises_value_error():
    with pytest.raises(ValueError, match="2 units"):
        mm.plot.recall(mm.Hopfield().fit([1, -1]), [1, 1], shape=(2, 2))


@pytest.mark.parametrize("table_type", [dict, pd.DataFrame])
def test_retrieval_draws_means_standard_errors_and_theory(table_type):
    table = mm.experiments.retrieval([50, 100], [0.2, 0.1], temperatures=[0, 0.3], n_trials=6)
    _, ax = plt.subplots()
    assert mm.plot.retrieval(table_type(table), ax=ax) is ax
    trials = pd.DataFrame(table).query("n_units == 100 and temperature == 0.3")
    expected = trials.groupby("load").overlap.agg(["mean", "sem"])
    line, _, (error_bars,) = ax.containers[-1]
    assert ax.containers[-1].get_label() == "N = 100, T = 0.3"
    assert_allclose(line.get_xydata().astype(float), expected["mean"].reset_index())
    assert_allclose(np.ptp(error_bars.get_segments(), axis=1)[:, 1] / 2, expected["sem"])
    loads, overlaps = ax.lines[-2].get_data()
    assert loads[overlaps > 0].max() == pytest.approx(0.138, abs=1e-3)


def test_retrieval_error_names_missing_column():
    with pytest.raises(ValueError, match="overlap"):
        mm.plot.retrieval({"load": [0.1]})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("temperature", {"temperatures": [0.2, 0.6]}),
        ("flip", {"flips": [0.1, 0.3]}),
        ("n_units", {"n_units": [50, 80]}),
    ],
)
def test_retrieval_selects_swept_variable_as_x_axis(name, settings):
    table = mm.experiments.retrieval(**{"n_units": 50, "loads": 0.04, "n_trials": 2} | settings)
    (container,) = mm.plot.retrieval(table).containers
    assert_array_equal(container[0].get_xdata(), np.unique(table[name]))
    assert len(mm.plot.retrieval(table, x="load").containers) == 2


@pytest.mark.parametrize("has_axes", [False, True])
def test_retrieval_legend_is_beside_axes_and_inside_figure(has_axes):
    table = mm.experiments.retrieval([50, 80], temperatures=[0, 0.3], n_trials=2)
    ax = mm.plot.retrieval(table, ax=plt.subplots()[1] if has_axes else None)
    ax.figure.canvas.draw()
    legend_box = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 <= legend_box.x0 < legend_box.x1 <= ax.figure.bbox.x1
