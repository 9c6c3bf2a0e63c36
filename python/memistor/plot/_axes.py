"""Axes and colors shared by all plots."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import NDArray


def get_or_create_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def get_class_colors(n_classes: int) -> NDArray[np.floating[Any]]:
    """Return RGBA colors of shape (n_classes, 4). They repeat after 20 classes."""
    palette = colormaps["tab10" if n_classes <= 10 else "tab20"]
    return palette(np.arange(n_classes) % palette.N)


def add_color_legend(ax: Axes, labels: Iterable[object], colors: Iterable[Any]) -> None:
    """Add a legend to the right of `ax` that shows each label verbatim beside its color."""
    handles = [Patch(color=color, label="label") for color in colors]
    legend = ax.legend(handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    # Set afterwards, because matplotlib treats a label with a leading underscore as hidden.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), parse_math=False)
