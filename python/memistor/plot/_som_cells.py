"""Drawing of a SOM's lattice, with one square or hexagonal cell per unit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from memistor._typing import Array, FloatArray
from memistor.plot._som_inputs import AnySOM

_AXES_MARGIN = 0.7
_MAX_ELONGATION = 12
"""The cells of a longer lattice are stretched across it, so that they stay legible."""
_MAX_DISTANCE_FROM_BULK = 5
"""A value is an outlier if it lies more than this many ranges of the bulk outside of it."""
_COLORBAR_EXTENSIONS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}
"""By whether some values lie below and above the color limits."""


def _get_corner_count(som: AnySOM) -> int:
    return 6 if som._lattice.is_hexagonal else 4


def draw_cells(
    som: AnySOM, ax: Axes, scales: FloatArray | float = 1.0, **style: Any
) -> PolyCollection:
    """Draw one polygon per unit, at `scales` times the size at which the cells tile the plane."""
    n_corners = _get_corner_count(som)
    angles = (np.arange(n_corners) + 0.5) * 2 * np.pi / n_corners
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / n_corners))
    centers = som.positions_[:, ::-1]
    polygons = centers[:, np.newaxis] + np.reshape(scales, (-1, 1, 1)) * corners
    style.setdefault("edgecolors", "face")
    cells = PolyCollection(list(polygons), linewidths=0.5, **style)
    ax.add_collection(cells)
    right, bottom = centers.max(axis=0) + _AXES_MARGIN
    elongation = (right + _AXES_MARGIN) / (bottom + _AXES_MARGIN)
    aspect = elongation / np.clip(elongation, 1 / _MAX_ELONGATION, _MAX_ELONGATION)
    ax.set(aspect=aspect, xlim=(-_AXES_MARGIN, right), ylim=(bottom, -_AXES_MARGIN))
    ax.set_axis_off()
    return cells


def compute_inlier_range(
    values: FloatArray, weights: Array | None = None, tail_fraction: float = 0.005
) -> tuple[float, float]:
    """Return the range of `values` without outliers, which would make all other units look alike.

    The bulk is what remains without `tail_fraction` of the total weight at each end.
    """
    fractions = [tail_fraction, 1 - tail_fraction]
    low, high = np.quantile(values, fractions, method="inverted_cdf", weights=weights)
    margin = _MAX_DISTANCE_FROM_BULK * (high - low) or np.inf
    inliers = values[(low - margin <= values) & (values <= high + margin)]
    return float(inliers.min()), float(inliers.max())


def annotate_unit(som: AnySOM, ax: Axes, unit: np.intp, text: object, **style: Any) -> None:
    y, x = som.positions_[unit]
    style.setdefault("size", "x-small")
    ax.text(x, y, str(text), ha="center", va="center", parse_math=False, **style)


def add_colorbar(
    ax: Axes, cells: PolyCollection, label: str = "", *, integer_ticks: bool = False
) -> None:
    """Add an inset colorbar as tall as the lattice, or below it if the lattice is very wide."""
    aspect_ratio = np.ptp(ax.get_ylim()) / np.ptp(ax.get_xlim())
    if aspect_ratio < 1 / 6:
        orientation = "horizontal"
        bounds = (0.2, -0.8, 0.6, 0.4)
    else:
        orientation = "vertical"
        thickness = 0.035 * np.clip(aspect_ratio, 1, _MAX_ELONGATION)
        bounds = (1 + 0.6 * thickness, 0.03, thickness, 0.94)
    ticks = MaxNLocator(5, integer=integer_ticks)
    colorbar_axes = ax.inset_axes(bounds)
    values = np.ma.compressed(np.ma.asarray(cells.get_array()))
    low, high = cells.get_clim()
    extend = _COLORBAR_EXTENSIONS[bool((values < low).any()), bool((values > high).any())]
    colorbar = ax.figure.colorbar(
        cells, cax=colorbar_axes, ticks=ticks, orientation=orientation, extend=extend
    )
    colorbar.set_label(label, parse_math=False)


def compute_cluster_borders(som: AnySOM, cluster_labels: Array) -> list[FloatArray]:
    """Return a line segment for each cell edge between two clusters, except at periodic seams."""
    unit_pairs = som._lattice.to_native().list_edges()
    is_border = cluster_labels[unit_pairs[:, 0]] != cluster_labels[unit_pairs[:, 1]]
    centers = som.positions_[unit_pairs[is_border], ::-1]
    offsets = centers[:, 1] - centers[:, 0]
    # Adjacent units are 1 apart, unless they are adjacent only across a seam.
    is_interior = np.linalg.norm(offsets, axis=1) < 1.1
    midpoints = centers[is_interior].mean(axis=1)
    perpendiculars = offsets[is_interior, ::-1] * [-1, 1]
    half_edges = perpendiculars * np.tan(np.pi / _get_corner_count(som)) / 2
    return list(np.stack([midpoints - half_edges, midpoints + half_edges], axis=1))
