"""Plots that describe the clusters of a self-organizing map by their feature medians."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.patches import Circle, Wedge
from matplotlib.patheffects import withStroke
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.pipeline import Pipeline

from memistor._typing import FloatArray, IntArray, MatrixLike
from memistor.plot._axes import add_color_legend, get_class_colors, get_or_create_axes
from memistor.plot._som_cells import compute_inlier_range
from memistor.plot._som_inputs import (
    AnySOM,
    ClusterSpec,
    get_feature_names,
    resolve_cluster_labels,
    resolve_feature_indices,
    resolve_som,
)
from memistor.plot._tree_layout import compute_tree_layout

_MAX_HEATMAP_FEATURE_COUNT = 1000
_MAX_TICK_LABEL_COUNT = 64
_MAX_ANNOTATED_AXIS_LENGTH = 14
_MAX_STAR_FEATURE_COUNT = 100
_MAX_LEGEND_ENTRIES = 20
_MAX_TREE_UNIT_COUNT = 5000
_EDGE_LENGTH_RANGE = (1.0, 1.5)
"""Relative to the median edge. Shorter edges would overlap glyphs, and longer ones shrink them."""
_GLYPH_RADIUS_RANGE = (0.22, 0.48)
_HALO_WIDTH = 0.1
_MAX_EXTENT_PER_ROOT_UNIT_COUNT = 2.0
"""A larger layout is shrunk, because glyphs that overlap are more legible than tiny ones."""


class _AssignedSamples(NamedTuple):
    """The samples that are not all NaN, in the selected features."""

    values: FloatArray
    winners: IntArray
    feature_indices: list[int]
    feature_names: list[str]


def cluster_heatmap(
    model: AnySOM | Pipeline,
    X: MatrixLike,
    clusters: ClusterSpec = "auto",
    *,
    features: Sequence[int | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the median of each feature in each cluster, with one row per cluster.

    If the SOM standardizes its features, the colors show standardized medians. Printed values are
    always in the units of the SOM's input.

    Parameters
    ----------
    model : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    X : array-like of shape (n_samples, n_features)
        The samples. NaN is ignored.
    clusters : "auto", int or array-like of shape (n_units,), default="auto"
        The clusters, as in `u_matrix`.
    features : sequence of int or str, or None, default=None
        Up to 1,000 features, as in `components`. None selects all features.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    som, samples = _assign_samples(model, X, features, _MAX_HEATMAP_FEATURE_COUNT)
    labels, unit_clusters = np.unique(resolve_cluster_labels(som, clusters), return_inverse=True)
    medians, counts = _compute_medians(samples.values, unit_clusters[samples.winners], len(labels))
    color_values, color_label = medians, "median"
    if som.mean_ is not None and som.scale_ is not None:
        selected = samples.feature_indices
        color_values = (medians - som.mean_[selected]) / som.scale_[selected]
        color_label = "standardized median"
    ax = get_or_create_axes(ax)
    image = ax.imshow(color_values, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=color_label)
    ax.set_ylabel("cluster (samples)")
    if len(labels) <= _MAX_TICK_LABEL_COUNT:
        row_names = [f"{label} ({count:,})" for label, count in zip(labels, counts, strict=True)]
        ax.set_yticks(range(len(labels)), row_names, size="small", parse_math=False)
    if len(names := samples.feature_names) <= _MAX_TICK_LABEL_COUNT:
        ax.set_xticks(range(len(names)), names, size="small", rotation=90, parse_math=False)
    if max(medians.shape) <= _MAX_ANNOTATED_AXIS_LENGTH:
        for row, column in np.argwhere(~np.isnan(medians)).tolist():
            is_bright = np.asarray(image.norm(color_values[row, column])) > 0.5
            color = "black" if is_bright else "white"
            max_magnitude = float(np.nanmax(np.abs(medians[:, column])))
            text = _format_median(medians[row, column], max_magnitude)
            ax.text(column, row, text, ha="center", va="center", size="x-small", color=color)
    return ax


def spanning_tree(
    model: AnySOM | Pipeline,
    X: MatrixLike,
    clusters: ClusterSpec | None = "auto",
    *,
    features: Sequence[int | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the minimum spanning tree of the units, with a star glyph on each unit.

    A glyph has one wedge per feature, clockwise from the top. The length of a wedge is the median
    of the unit's samples, from the lowest to the highest median among the units, except for
    outliers. A glyph grows with its number of samples, and an empty unit is a dot.

    Parameters
    ----------
    model : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model with up to 5,000 units, or a `Pipeline` that ends in one.
    X : array-like of shape (n_samples, n_features)
        The samples. NaN is ignored.
    clusters : "auto", int, array-like of shape (n_units,) or None, default="auto"
        The clusters that color the background of the glyphs, as in `u_matrix`.
    features : sequence of int or str, or None, default=None
        Up to 100 features, as in `components`. None selects all features.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    References
    ----------
    S. Van Gassen et al., "FlowSOM: Using self-organizing maps for visualization and interpretation
    of cytometry data", Cytometry Part A 87(7), 2015.
    """
    som, samples = _assign_samples(model, X, features, _MAX_STAR_FEATURE_COUNT)
    cluster_labels = None if clusters is None else resolve_cluster_labels(som, clusters)
    edges, edge_lengths = _compute_spanning_tree(som)
    positions = compute_tree_layout(edges, edge_lengths)
    max_extent = _MAX_EXTENT_PER_ROOT_UNIT_COUNT * np.sqrt(len(positions))
    positions *= max_extent / max(np.ptp(positions, axis=0).max(), max_extent)
    medians, counts = _compute_medians(samples.values, samples.winners, len(positions))
    radii = np.interp(np.sqrt(counts / counts.max()), (0, 1), _GLYPH_RADIUS_RANGE) * (counts > 0)
    ax = get_or_create_axes(ax)
    ax.add_collection(LineCollection(list(positions[edges]), colors="0.4", linewidths=0.7))
    if cluster_labels is not None:
        _draw_cluster_halos(ax, positions, radii + _HALO_WIDTH, cluster_labels)
    feature_colors = get_class_colors(len(samples.feature_names))
    _draw_stars(ax, positions, radii, _rescale_medians(medians, counts), feature_colors)
    if len(feature_colors) <= _MAX_LEGEND_ENTRIES:
        add_color_legend(ax, samples.feature_names, feature_colors)
    ax.margins(0.02)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _format_median(median: float, max_magnitude: float) -> str:
    """Round `median` to the second significant digit of its column's `max_magnitude`."""
    n_decimals = 1 - math.floor(math.log10(max_magnitude or 1))
    return f"{round(float(median), n_decimals):zg}"


def _assign_samples(
    model: AnySOM | Pipeline,
    X: MatrixLike,
    features: Sequence[int | str] | None,
    max_feature_count: int,
) -> tuple[AnySOM, _AssignedSamples]:
    som, som_input = resolve_som(model, X)
    names = get_feature_names(model)
    indices = resolve_feature_indices(features, names, max_feature_count)
    codebook, dataset = som._prepare_query(som_input)
    winners = dataset.drop_all_nan(dataset.assign_units(codebook).winners)
    if len(winners) == 0:
        raise ValueError("X has only NaN; expected at least one value.")
    values = np.vstack([dataset[rows][:, indices] for rows in dataset.iter_block_slices()])
    values = np.delete(values, dataset.all_nan_indices, axis=0)
    return som, _AssignedSamples(values, winners, indices, [str(names[i]) for i in indices])


def _compute_medians(
    values: FloatArray, groups: IntArray, n_groups: int
) -> tuple[FloatArray, IntArray]:
    """Return each group's feature medians, which are NaN without a value, and its sample count."""
    counts = np.bincount(groups, minlength=n_groups)
    rows_by_group = np.split(groups.argsort(), counts.cumsum()[:-1])
    medians = np.full((n_groups, values.shape[1]), np.nan)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning)
        for group in np.flatnonzero(counts):
            medians[group] = np.nanmedian(values[rows_by_group[group]], axis=0)
    return medians, counts


def _compute_spanning_tree(som: AnySOM) -> tuple[IntArray, FloatArray]:
    """Return the edges of the tree in the SOM's metric, and the length at which to draw each."""
    codebook = som._get_codebook()
    n_units = len(codebook.weights)
    if n_units > _MAX_TREE_UNIT_COUNT:
        raise ValueError(f"model has {n_units} units; expected at most {_MAX_TREE_UNIT_COUNT}.")
    distances = codebook.build_index(n_units).compute_distances(codebook.weights).astype(float)
    # SciPy reads a distance near 0 as a missing edge. Adding a constant preserves the tree.
    tree = minimum_spanning_tree(distances / (distances.max() or 1) + 1).tocoo()
    lengths = distances[tree.row, tree.col]
    median_length = np.median(lengths[lengths > 0]) if lengths.any() else 1
    return np.column_stack(tree.coords), (lengths / median_length).clip(*_EDGE_LENGTH_RANGE)


def _draw_cluster_halos(
    ax: Axes, positions: FloatArray, radii: FloatArray, cluster_labels: IntArray
) -> None:
    labels, unit_clusters = np.unique(cluster_labels, return_inverse=True)
    colors = get_class_colors(len(labels))[unit_clusters]
    halos = [Circle(center, radius) for center, radius in zip(positions, radii, strict=True)]
    ax.add_collection(PatchCollection(halos, facecolors=colors, edgecolors="none", alpha=0.45))
    if len(labels) > _MAX_TICK_LABEL_COUNT:
        return
    outline = [withStroke(linewidth=3, foreground="white")]
    for cluster, label in enumerate(labels):
        members = positions[unit_clusters == cluster]
        x, y = members[np.linalg.norm(members - members.mean(axis=0), axis=1).argmin()] + 0.4
        ax.text(x, y, str(label), weight="bold", path_effects=outline, parse_math=False)


def _rescale_medians(medians: FloatArray, counts: IntArray) -> FloatArray:
    """Map each feature's medians to [0, 1], with outliers at the ends and NaN at 0."""
    fractions = np.zeros(medians.shape)
    for feature, column in enumerate(medians.T):
        if (has_value := ~np.isnan(column)).any():
            low, high = compute_inlier_range(column[has_value], counts[has_value])
            fractions[has_value, feature] = (column[has_value] - low) / (high - low or 1)
    return fractions.clip(0, 1)


def _draw_stars(
    ax: Axes, positions: FloatArray, radii: FloatArray, fractions: FloatArray, colors: FloatArray
) -> None:
    wedge_radii = radii[:, np.newaxis] * fractions
    angles = np.linspace(90, -270, fractions.shape[1] + 1)
    disks = [
        Circle(center, radius or _HALO_WIDTH / 2)
        for center, radius in zip(positions, radii, strict=True)
    ]
    ax.add_collection(
        PatchCollection(disks, facecolors="white", edgecolors="0.3", linewidths=0.4, zorder=2)
    )
    units, features = np.nonzero(wedge_radii)
    wedges = [
        Wedge(positions[unit], wedge_radii[unit, feature], angles[feature + 1], angles[feature])
        for unit, feature in zip(units, features, strict=True)
    ]
    ax.add_collection(
        PatchCollection(wedges, facecolors=colors[features], edgecolors="none", zorder=2)
    )
