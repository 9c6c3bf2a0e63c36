"""Plots draw users' text literally, and messages about many columns are short."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.text import Text

import memistor as mm

NAMES = ["$5_$10", "_other"]
COLUMNS = dict(zip(NAMES, np.random.default_rng(0).random((2, 20)), strict=True))
LABELS = NAMES * 10


def assert_names_are_drawn_literally(plot):
    figure = plot.figure
    figure.canvas.draw()
    texts = [text for text in figure.findobj(Text) if text.get_text() in NAMES]
    assert {text.get_text() for text in texts} == set(NAMES)
    assert not any(text.get_parse_math() for text in texts)
    plt.close(figure)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decision_regions_draws_labels_and_column_names_literally(create_frame):
    X = create_frame(COLUMNS)
    ax = mm.plot.decision_regions(mm.HebbNet().fit(X, LABELS), X, LABELS)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == NAMES
    assert [ax.get_xlabel(), ax.get_ylabel()] == NAMES
    assert_names_are_drawn_literally(ax)


@pytest.mark.parametrize("plot", [mm.plot.components, mm.plot.labels])
def test_som_plot_draws_labels_and_column_names_literally(plot):
    assert_names_are_drawn_literally(
        plot(mm.SOMClassifier((2, 2)).fit(pd.DataFrame(COLUMNS), LABELS))
    )


def test_error_about_many_all_nan_columns_is_short():
    X = np.ones((3, 39_000))
    X[:, ::3] = np.nan
    with pytest.raises(ValueError, match=r"13,?000") as error:
        mm.SOM((2, 2)).fit(X)
    assert len(str(error.value)) < 300
