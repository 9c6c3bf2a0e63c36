"""The plot of a retrieval experiment."""

import math
from collections.abc import Mapping
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from memistor._associative import mean_field
from memistor._typing import FloatArray
from memistor._validation.constraints import NONE, OneOf, validate_parameter

type SweptVariable = Literal["load", "temperature", "flip", "n_units"]

# In the order of preference for the x axis.
_AXIS_LABELS: dict[SweptVariable, str] = {
    "load": "load (patterns / units)",
    "temperature": "temperature",
    "flip": "flip (fraction of the cue)",
    "n_units": "units",
}
_LEGEND_SYMBOLS = {"n_units": "N", "load": "load", "flip": "flip", "temperature": "T"}
_THEORY_POINT_COUNT = 400
_FIGURE_SIZE = (8.0, 4.5)


def retrieval(
    table: Mapping[str, ArrayLike],
    *,
    x: SweptVariable | None = None,
    theory: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean overlap and its standard error against one setting of the experiment.

    Each combination of the other settings is one curve. The legend is to the right of the axes.

    Parameters
    ----------
    table : dict of array-like or DataFrame
        The result of `memistor.experiments.retrieval`.
    x : {"load", "temperature", "flip", "n_units"}, default=None
        The setting on the x axis. None selects the first of these that has several values.
    theory : bool, default=True
        Whether to add the curves of `memistor.experiments.theory`, which assume infinitely many
        units and a cue without noise.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    validate_parameter("x", x, NONE | OneOf(*_AXIS_LABELS))
    columns = _validate_table(table)
    if x is None:
        x = next((name for name in _AXIS_LABELS if np.ptp(columns[name]) > 0), "load")
    if ax is None:
        _, ax = plt.subplots(figsize=_FIGURE_SIZE, layout="constrained")
    # A setting that is always 0 is left out of the legend, except for the load.
    other_names = [
        name for name in _LEGEND_SYMBOLS if name != x and (name == "load" or columns[name].any())
    ]
    settings = np.column_stack([columns[name] for name in other_names])
    curve_settings, curve_indices = np.unique(settings, axis=0, return_inverse=True)
    for index, values in enumerate(curve_settings):
        is_on_curve = curve_indices.ravel() == index
        label = _format_settings(other_names, values)
        _draw_mean_overlaps(ax, columns[x][is_on_curve], columns["overlap"][is_on_curve], label)
    if theory:
        _draw_theory(ax, columns, x)
    ax.set(xlabel=_AXIS_LABELS[x], ylabel="overlap")
    _add_outside_legend(ax)
    return ax


def _validate_table(table: Mapping[str, ArrayLike]) -> dict[str, FloatArray]:
    required_names = [*_LEGEND_SYMBOLS, "overlap"]
    column_names = table.keys() if hasattr(table, "keys") else getattr(table, "columns", ())
    if missing_names := [name for name in required_names if name not in column_names]:
        raise ValueError(
            f"table must have the columns of experiments.retrieval; {missing_names} are missing."
        )
    columns = {name: np.asarray(table[name], float) for name in required_names}
    if len(columns["overlap"]) == 0:
        raise ValueError("table must have at least one row; got 0.")
    return columns


def _format_settings(names: list[str], values: FloatArray) -> str:
    pairs = zip(names, values, strict=True)
    return ", ".join(f"{_LEGEND_SYMBOLS[name]} = {value:,.10g}" for name, value in pairs)


def _draw_mean_overlaps(ax: Axes, x_values: FloatArray, overlaps: FloatArray, label: str) -> None:
    unique_values = np.unique(x_values)
    samples = [overlaps[x_values == value] for value in unique_values]
    means = [sample.mean() for sample in samples]
    standard_errors = [sample.std() / math.sqrt(max(len(sample) - 1, 1)) for sample in samples]
    ax.errorbar(
        unique_values, means, standard_errors, marker="o", markersize=3, capsize=2, label=label
    )


def _draw_theory(ax: Axes, columns: dict[str, FloatArray], x: SweptVariable) -> None:
    """Draw one curve for each load and temperature that is not on the x axis."""
    margin = 0.02 if np.ptp(columns[x]) == 0 else 0.0
    start = max(float(columns[x].min()) - margin, 0.0)
    grid = np.linspace(start, columns[x].max() + margin, _THEORY_POINT_COUNT)
    names = [name for name in ("load", "temperature") if name != x]
    settings = np.unique(np.column_stack([columns[name] for name in names]), axis=0)
    is_labeled = settings.any(axis=0)
    labeled_names = [name for name, flag in zip(names, is_labeled, strict=True) if flag]
    for index, values in enumerate(settings):
        arguments = {x: grid, **dict(zip(names, values, strict=True))}
        overlaps = np.vectorize(mean_field.theory)(arguments["load"], arguments["temperature"])
        suffix = _format_settings(labeled_names, values[is_labeled])
        label = f"Hebb theory, {suffix}" if suffix else "Hebb theory"
        dashes = (6, 2) + (1, 2) * index
        overlaps = np.broadcast_to(overlaps, grid.shape)
        ax.plot(grid, overlaps, "k", linewidth=1, dashes=dashes, label=label)


def _add_outside_legend(ax: Axes) -> None:
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    if ax.figure.get_layout_engine() is None:
        # Without a layout engine, the legend would extend past the axes' area of the figure.
        legend_fraction = legend.get_window_extent().width / ax.get_window_extent().width
        position = ax.get_position()
        ax.set_position(position.shrunk(max(1 - legend_fraction, 0.5), 1))
