"""Plots of the tables that `memistor.benchmark.run_benchmarks` returns."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from memistor.benchmark._results import Measurement, get_measurements
from memistor.plot._axes import get_class_colors
from memistor.plot._text import LITERAL_TEXT, add_legend

_BAR_GROUP_HEIGHT = 0.8
_LINE_STYLES = ("-", "--", ":", "-.", (0, (8, 2)), (0, (1, 3)), (0, (4, 1, 1, 1, 1, 1)))
_MARKERS = "o^sDv*"
_FIGURE_WIDTH = 8.0
_MIN_FIGURE_HEIGHT = 4.8
_INCHES_PER_ROW = 0.1
_INCHES_PER_CASE = 0.25
_LEGEND_OUTSIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}


def get_figure_height(table: Mapping[str, Any]) -> float:
    """Return the height in inches that fits a bar per row, and a legend entry per case."""
    bar_height = _INCHES_PER_ROW * len(table["case"])
    legend_height = _INCHES_PER_CASE * len(set(table["case"]))
    return max(_MIN_FIGURE_HEIGHT, 1 + max(bar_height, legend_height))


def _create_axes(table: Mapping[str, Any]) -> Axes:
    return plt.subplots(figsize=(_FIGURE_WIDTH, get_figure_height(table)), layout="constrained")[1]


def _describe_settings(row: Measurement, rows: list[Measurement], columns: list[str]) -> str:
    """Return the row's value in each of `columns` that varies among `rows`."""
    formats = {"scale": ", scale {:g}", "thread_count": ", threads={}"}
    return "".join(
        formats[column].format(getattr(row, column))
        for column in columns
        if len({getattr(other, column) for other in rows}) > 1
    )


def speedup(table: Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """Plot memistor's speedup over each baseline as bars on a logarithmic axis.

    Parameters
    ----------
    table : dict of str to ndarray, or DataFrame
        The result of `memistor.benchmark.run_benchmarks`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, with one group of bars per case, scale and thread count.
    """
    rows = [row for row in get_measurements(table) if row.implementation != "memistor"]
    if not rows:
        raise ValueError("table has no baseline rows; expected at least one.")
    groups: dict[str, list[Measurement]] = defaultdict(list)
    for row in rows:
        groups[row.case + _describe_settings(row, rows, ["scale", "thread_count"])].append(row)
    implementations = list(dict.fromkeys(row.implementation for row in rows))
    colors = dict(zip(implementations, get_class_colors(len(implementations)), strict=True))
    bar_height = _BAR_GROUP_HEIGHT / max(map(len, groups.values()))

    ax = ax or _create_axes(table)
    legend_handles = {}
    for group_index, group in enumerate(groups.values()):
        for bar_index, row in enumerate(group):
            position = group_index + (bar_index - (len(group) - 1) / 2) * bar_height
            color = colors[row.implementation]
            bars = ax.barh(position, row.speedup - 1, bar_height, left=1, color=color)
            label = f"{row.speedup:,.1f}x" if row.speedup >= 1 else f"{row.speedup:.2g}x"
            ax.bar_label(bars, [label], padding=2, fontsize="x-small")
            legend_handles[row.implementation] = bars
    speedups = [1, *(row.speedup for row in rows)]
    # The labels need a fixed fraction of the logarithmic axis.
    margin = max(1.5, (max(speedups) / min(speedups)) ** 0.15)
    ax.set(xscale="log", xlim=(min(speedups) / margin, max(speedups) * margin))
    ax.set_xlabel("baseline's time / memistor's time")
    ax.set_yticks(range(len(groups)), list(groups), **LITERAL_TEXT)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.axvline(1, color="black", linewidth=0.8)
    add_legend(ax, legend_handles.values(), legend_handles.keys(), **_LEGEND_OUTSIDE)
    return ax


def scaling(table: Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """Plot time against the scale, or against the thread count if only that varies.

    Parameters
    ----------
    table : dict of str to ndarray, or DataFrame
        The result of `memistor.benchmark.run_benchmarks`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, with one color per case and one line style per implementation.
    """
    rows = get_measurements(table)
    has_one_scale = len({row.scale for row in rows}) == 1
    is_by_threads = has_one_scale and len({row.thread_count for row in rows}) > 1
    x_column = "thread_count" if is_by_threads else "scale"
    curves: dict[str, list[Measurement]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: getattr(row, x_column)):
        settings = "" if is_by_threads else _describe_settings(row, rows, ["thread_count"])
        curves[f"{row.case}, {row.implementation}{settings}"].append(row)
    cases = list(dict.fromkeys(row.case for row in rows))
    colors = dict(zip(cases, get_class_colors(len(cases)), strict=True))
    implementations = dict.fromkeys(row.implementation for row in rows)
    line_styles = dict(zip(implementations, itertools.cycle(_LINE_STYLES)))
    thread_counts = sorted({row.thread_count for row in rows})
    markers = dict(zip(thread_counts, itertools.cycle(_MARKERS)))

    ax = ax or _create_axes(table)
    for label, curve in curves.items():
        first_row = curve[0]
        ax.loglog(
            [getattr(row, x_column) for row in curve],
            [row.seconds for row in curve],
            color=colors[first_row.case],
            linestyle=line_styles[first_row.implementation],
            marker=markers[first_row.thread_count],
            label=label,
        )
    x_values = np.unique([getattr(row, x_column) for row in rows])
    ax.set_xticks(x_values, [f"{value:g}" for value in x_values])
    ax.set_xticks([], minor=True)
    ax.set(xlabel=x_column.replace("_", " "), ylabel="seconds")
    # An entry per curve would not fit in the figure for more than a few cases.
    entries: dict[str, dict[str, Any]] = {case: {"color": color} for case, color in colors.items()}
    entries |= {name: {"color": "black", "linestyle": style} for name, style in line_styles.items()}
    if len(thread_counts) > 1 and not is_by_threads:
        for count, marker in markers.items():
            entries[f"threads={count}"] = {"color": "black", "linestyle": "", "marker": marker}
    handles = [Line2D([], [], **options) for options in entries.values()]
    add_legend(ax, handles, entries, fontsize="small", handlelength=3, **_LEGEND_OUTSIDE)
    return ax
