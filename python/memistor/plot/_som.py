"""Plots that show one value per unit on the lattice of a self-organizing map."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from memistor._competitive import SOMClassifier
from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import check_sample_count, check_targets_present, validate_labels
from memistor._validation.labels import is_label_present
from memistor.plot._axes import add_color_legend, get_class_colors, get_or_create_axes
from memistor.plot._som_cells import (
    add_colorbar,
    annotate_unit,
    compute_cluster_borders,
    compute_inlier_range,
    draw_cells,
)
from memistor.plot._som_inputs import (
    AnySOM,
    ClusterSpec,
    find_winners,
    get_feature_names,
    resolve_cluster_labels,
    resolve_feature_indices,
    resolve_som,
)

_MAX_PANEL_COUNT = 100
_PANEL_WIDTH_INCHES = 2.6
_MAX_LEGEND_ENTRIES = 20
_MAX_ANNOTATED_AXIS_LENGTH = 20
_MAX_ANNOTATED_HIT_COUNT = 999
_EMPTY_CELL_COLOR = "0.94"
_MAX_ANNOTATED_CLUSTER_COUNT = 100
_U_MATRIX_TAIL_FRACTION = 0.2
"""An extreme outlier stretches the lattice around it, which includes many units."""


def u_matrix(
    som: AnySOM | Pipeline,
    clusters: ClusterSpec | None = "auto",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Shade each unit by its mean distance to its neighbors, and outline and label the clusters.

    Parameters
    ----------
    som : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    clusters : "auto", int, array-like of shape (n_units,) or None, default="auto"
        The clusters to outline: those of `som.cluster()` or a `SOMClustering`'s own, those of
        `som.cluster(clusters)`, one label per unit, or none. Up to 100 clusters are labeled.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    som, _ = resolve_som(som)
    cluster_labels = None if clusters is None else resolve_cluster_labels(som, clusters)
    ax = get_or_create_axes(ax)
    distances = som.u_matrix().ravel()
    limits = compute_inlier_range(distances, tail_fraction=_U_MATRIX_TAIL_FRACTION)
    cells = draw_cells(som, ax, array=distances, clim=limits, cmap="bone_r", edgecolors="0.8")
    add_colorbar(ax, cells, "distance to neighbors")
    if cluster_labels is not None:
        borders = compute_cluster_borders(som, cluster_labels)
        ax.add_collection(LineCollection(borders, colors="tab:red", linewidths=2, capstyle="round"))
        _annotate_clusters(som, ax, cluster_labels)
    return ax


def components(som: AnySOM | Pipeline, features: Sequence[int | str] | None = None) -> Figure:
    """Draw the component planes: one panel per feature, with its weights in the data's units.

    Parameters
    ----------
    som : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    features : sequence of int or str, or None, default=None
        Up to 100 features. An integer is a column label if the training data had that label, and
        a column index otherwise. None selects all features.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.
    """
    model = som
    som, _ = resolve_som(model)
    feature_names = get_feature_names(model)
    feature_indices = resolve_feature_indices(features, feature_names, _MAX_PANEL_COUNT)
    n_panels = len(feature_indices)
    height, width = np.ptp(som.positions_, axis=0) + 1
    aspect_ratio = np.clip(height / width, 0.2, 2)
    n_columns = min(math.ceil(math.sqrt(n_panels * aspect_ratio)), n_panels)
    n_rows = math.ceil(n_panels / n_columns)
    # The extra inches are for the colorbar and the title.
    figure_width = n_columns * (_PANEL_WIDTH_INCHES + 0.8)
    figure_height = n_rows * (_PANEL_WIDTH_INCHES * aspect_ratio + 0.4)
    figure = plt.figure(figsize=(figure_width, figure_height), layout="constrained")
    for panel_number, feature_index in enumerate(feature_indices, 1):
        ax = figure.add_subplot(n_rows, n_columns, panel_number)
        ax.set_title(str(feature_names[feature_index]), parse_math=False)
        weights = np.asarray(som.weights_)[:, feature_index]
        limits = compute_inlier_range(weights, som._training.hit_counts)
        cells = draw_cells(som, ax, array=weights, clim=limits)
        add_colorbar(ax, cells)
    return figure


def hits(som: AnySOM | Pipeline, X: MatrixLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Shade each unit by the number of samples that it wins.

    Parameters
    ----------
    som : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    X : array-like of shape (n_samples, n_features) or None, default=None
        The samples to count, except those with only NaN. None means the samples of the last call
        to `fit` or `partial_fit`.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    som, X = resolve_som(som, X)
    winners, has_values = find_winners(som, X)
    counts = np.bincount(winners[has_values], minlength=len(som.weights_))
    max_count = counts.max()
    ax = get_or_create_axes(ax)
    draw_cells(som, ax, facecolors=_EMPTY_CELL_COLOR, edgecolors="white")
    nonzero_counts = np.ma.masked_equal(counts, 0)
    cells = draw_cells(
        som, ax, array=nonzero_counts, clim=(0, max_count), cmap="YlGnBu", edgecolors="white"
    )
    add_colorbar(ax, cells, "samples", integer_ticks=True)
    if max(som.shape_) <= _MAX_ANNOTATED_AXIS_LENGTH and max_count <= _MAX_ANNOTATED_HIT_COUNT:
        for unit in np.flatnonzero(counts):
            text_color = "white" if counts[unit] > max_count / 2 else "black"
            annotate_unit(som, ax, unit, counts[unit], color=text_color)
    return ax


def labels(
    som: AnySOM | Pipeline,
    X: MatrixLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Color each unit by the most frequent label among its samples.

    The area of a cell is the fraction of the unit's samples that have this label. Samples with a
    missing label or with only NaN are ignored.

    Parameters
    ----------
    som : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    X : array-like of shape (n_samples, n_features) or None, default=None
        The samples. None means those of the last call to `fit` or `partial_fit`.
    y : array-like of shape (n_samples,) or None, default=None
        The labels. If both `X` and `y` are None, a `SOMClassifier` shows its `votes_`.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    som, X = resolve_som(som, X)
    if X is None and y is None and isinstance(som, SOMClassifier):
        classes, votes = som.classes_, som.votes_
    else:
        classes, votes = _count_votes(som, X, y)
    totals = votes.sum(axis=1)
    majority_classes = votes.argmax(axis=1)
    majority_fractions = votes.max(axis=1) / np.where(totals > 0, totals, 1)
    class_colors = get_class_colors(len(classes))
    ax = get_or_create_axes(ax)
    draw_cells(som, ax, facecolors=_EMPTY_CELL_COLOR, edgecolors="white")
    cell_scales = np.sqrt(majority_fractions)
    draw_cells(som, ax, cell_scales, facecolors=class_colors[majority_classes], edgecolors="none")
    if len(classes) <= _MAX_LEGEND_ENTRIES:
        add_color_legend(ax, classes, class_colors)
    else:
        outline = [withStroke(linewidth=2, foreground="white")]
        for unit in np.flatnonzero(totals):
            annotate_unit(som, ax, unit, classes[majority_classes[unit]], path_effects=outline)
    return ax


def unit_values(
    som: AnySOM | Pipeline, X: MatrixLike | None, values: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Shade each unit by the mean of a value over the samples that it wins.

    Parameters
    ----------
    som : SOM, SOMClassifier, SOMClustering or Pipeline
        A fitted model, or a `Pipeline` that ends in one.
    X : array-like of shape (n_samples, n_features) or None
        The samples. None means those of the last call to `fit` or `partial_fit`.
    values : array-like of shape (n_samples,)
        A number or a bool per sample. Missing values are ignored, and a unit without any value is
        gray. The name of a Series labels the colorbar.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    som, X = resolve_som(som, X)
    winners, has_values = find_winners(som, X)
    numbers = _validate_values(values, len(winners))
    is_counted = has_values & ~np.isnan(numbers)
    counts = np.bincount(winners[is_counted], minlength=len(som.weights_))
    sums = np.bincount(winners[is_counted], numbers[is_counted], len(som.weights_))
    means = np.ma.masked_array(sums / counts.clip(min=1), counts == 0)
    ax = get_or_create_axes(ax)
    colormap = plt.get_cmap().with_extremes(bad=_EMPTY_CELL_COLOR)
    cells = draw_cells(som, ax, array=means, cmap=colormap, edgecolors="white")
    name = getattr(values, "name", None)
    add_colorbar(ax, cells, "mean value" if name in (None, "") else f"mean of {name}")
    return ax


def _validate_values(values: ArrayLike, n_samples: int) -> FloatArray:
    """Return `values` as float64, with NaN for each missing value."""
    # `tolist` converts masked entries to None.
    raw_values: Any = np.ma.asarray(values, object).ravel().tolist()
    check_sample_count(raw_values, n_samples, "values")
    try:
        numbers = np.array(
            [value if is_label_present(value) else np.nan for value in raw_values], float
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"values must be numeric; use plot.labels for labels ({error}).") from None
    if np.isinf(numbers).any():
        raise ValueError("values contains infinity; expected finite numbers or NaN.")
    return numbers


def _annotate_clusters(som: AnySOM, ax: Axes, cluster_labels: Array) -> None:
    """Write each cluster's label on the unit of that cluster that is nearest to its centroid."""
    distinct_labels = dict.fromkeys(cluster_labels.tolist())
    if len(distinct_labels) > _MAX_ANNOTATED_CLUSTER_COUNT:
        return
    outline = [withStroke(linewidth=3, foreground="white")]
    for label in filter(is_label_present, distinct_labels):
        units = np.flatnonzero(cluster_labels == label)
        offsets = som.positions_[units] - som.positions_[units].mean(axis=0)
        unit = units[np.linalg.norm(offsets, axis=1).argmin()]
        annotate_unit(som, ax, unit, label, size="medium", weight="bold", path_effects=outline)


def _count_votes(
    som: AnySOM, X: MatrixLike | None, y: ArrayLike | None
) -> tuple[Array, FloatArray]:
    """Return the classes in `y`, and their counts per unit, of shape (n_units, n_classes)."""
    model_name = type(som).__name__
    check_targets_present(y, model_name)
    winners, has_values = find_winners(som, X)
    # `tolist` converts masked entries to None.
    raw_labels: Any = np.ma.asarray(y, object).ravel().tolist()
    check_sample_count(raw_labels, len(winners), "y")
    indices = np.flatnonzero(has_values & [is_label_present(label) for label in raw_labels])
    if len(indices) == 0:
        raise ValueError(
            "Every sample has a missing label in y or only NaN in X; expected at least one with "
            "both a label and a value."
        )
    valid_labels = validate_labels([raw_labels[i] for i in indices], len(indices), model_name)
    classes, class_indices = np.unique(valid_labels, return_inverse=True)
    votes = np.zeros((len(som.weights_), len(classes)))
    np.add.at(votes, (winners[indices], class_indices), 1)
    return classes, votes
