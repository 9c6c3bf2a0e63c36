"""Plots of any fitted model: its decision regions, loss curve and weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from memistor._associative import BAM
from memistor._competitive import HammingNet
from memistor._threshold_logic import McCullochPitts
from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import (
    as_finite_array,
    check_fitted,
    check_sample_count,
    get_column_names,
    validate_features,
)
from memistor._validation.constraints import (
    NONE,
    POSITIVE_INT,
    IntegerInterval,
    SequenceOf,
    validate_parameter,
)
from memistor._validation.containers import to_eager_dataframe
from memistor._validation.dataframes import create_dataframe_like, is_dataframe
from memistor.plot._axes import get_class_colors, get_or_create_axes
from memistor.plot._text import LITERAL_TEXT, add_legend

_MARGIN_FRACTION = 0.2
_GRID_RESOLUTION = 300
_MAX_LEGEND_ENTRIES = 12
_MAX_EPOCHS_WITH_MARKERS = 49
_MAX_LOSS_RATIO_ON_LINEAR_AXIS = 100


class _PredictionGrid(NamedTuple):
    x_coordinates: FloatArray
    y_coordinates: FloatArray
    predictions: Array
    """Of shape (len(y_coordinates), len(x_coordinates))."""


def decision_regions(
    model: BaseEstimator | Callable[[Array], ArrayLike],
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Color the plane of two features by the model's prediction, and mark the samples.

    Real-valued predictions with more than 12 distinct values are drawn with a continuous colormap.

    Parameters
    ----------
    model : estimator or callable
        An object with a `predict` method, or a function from samples to predictions. It must have
        one output.
    X : array-like of shape (n_samples, 2)
        The samples, which also determine the plotted range.
    y : array-like of shape (n_samples,), default=None
        The labels or values by which to color the samples. None uses the predictions.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    X = to_eager_dataframe(X, "X")
    points = as_finite_array(validate_features(X), "X", np.float64)
    if points.shape[1] != 2:
        raise ValueError(f"decision_regions requires X with 2 features; got {points.shape[1]}.")
    feature_names = get_column_names(X) or ["x1", "x2"]
    predict: Callable[[Any], Any] = getattr(model, "predict", model)

    x_coordinates, y_coordinates = _compute_grid_coordinates(points)
    grid_points: Any = np.dstack(np.meshgrid(x_coordinates, y_coordinates)).reshape(-1, 2)
    if isinstance(model, McCullochPitts | HammingNet):
        # These models take binary inputs, so round each grid point to the nearest corner.
        threshold = 0 if points.min() < 0 else 0.5
        grid_points = np.where(grid_points > threshold, 1, 0)
    if is_dataframe(X) and hasattr(model, "feature_names_in_"):
        grid_points = create_dataframe_like(X, dict(zip(feature_names, grid_points.T, strict=True)))
    predictions = np.asarray(predict(grid_points))
    if predictions.size != len(grid_points):
        raise ValueError(
            "decision_regions requires a model with one output; got predictions of shape "
            f"{predictions.shape} for {len(grid_points)} samples."
        )
    grid = _PredictionGrid(x_coordinates, y_coordinates, predictions.reshape(_GRID_RESOLUTION, -1))
    targets = np.ravel(predict(X) if y is None else y)
    check_sample_count(targets, len(points), "y")

    ax = get_or_create_axes(ax)
    if predictions.dtype.kind == "f" and len(np.unique(predictions)) > _MAX_LEGEND_ENTRIES:
        _draw_continuous_regions(ax, grid, points, targets)
    else:
        _draw_class_regions(ax, grid, points, targets)
    ax.set_xlabel(str(feature_names[0]), **LITERAL_TEXT)
    ax.set_ylabel(str(feature_names[1]), **LITERAL_TEXT)
    return ax


def _compute_grid_coordinates(points: FloatArray) -> FloatArray:
    """Return one row of coordinates per feature, covering the points and a margin."""
    ranges = np.ptp(points, axis=0)
    margins = _MARGIN_FRACTION * np.where(ranges > 0, ranges, 1)
    lower_bounds = points.min(axis=0) - margins
    upper_bounds = points.max(axis=0) + margins
    return np.linspace(lower_bounds, upper_bounds, _GRID_RESOLUTION).T


def _draw_continuous_regions(
    ax: Axes, grid: _PredictionGrid, points: FloatArray, targets: Array
) -> None:
    norm = Normalize(
        vmin=min(grid.predictions.min(), targets.min()),
        vmax=max(grid.predictions.max(), targets.max()),
    )
    mesh = ax.pcolormesh(*grid, norm=norm, rasterized=True)
    ax.scatter(points[:, 0], points[:, 1], c=targets, norm=norm, edgecolors="white")
    ax.figure.colorbar(mesh, ax=ax, label="prediction")


def _draw_class_regions(
    ax: Axes, grid: _PredictionGrid, points: FloatArray, targets: Array
) -> None:
    classes = np.union1d(grid.predictions, targets)
    colors = get_class_colors(len(classes))
    lightened_colors = 0.3 * colors + 0.7
    ax.pcolormesh(
        grid.x_coordinates,
        grid.y_coordinates,
        np.searchsorted(classes, grid.predictions),
        cmap=ListedColormap(lightened_colors),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        rasterized=True,
    )
    handles = [
        ax.scatter(*points[targets == label].T, color=color, edgecolors="black", label=str(label))
        for label, color in zip(classes, colors, strict=True)
    ]
    if len(classes) <= _MAX_LEGEND_ENTRIES:
        add_legend(
            ax,
            handles,
            classes,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            handletextpad=0,
        )


def loss_curve(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Plot `loss_curve_` against the epoch number.

    A network with a validation set also shows `validation_loss_curve_` and `best_epoch_`, which
    is the epoch of the best accuracy or R². The y axis is logarithmic if the losses are positive
    and differ by a factor of more than 100.

    Parameters
    ----------
    model : estimator
        A fitted model that trains in epochs, or a `Pipeline` that ends in one.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    model = _get_fitted_estimator(model)
    name = type(model).__name__
    losses = getattr(model, "loss_curve_", None)
    if not losses:
        raise ValueError(f"model must have a non-empty loss_curve_; this {name} has none.")
    ax = get_or_create_axes(ax)
    marker = "." if len(losses) <= _MAX_EPOCHS_WITH_MARKERS else None
    epochs = range(1, len(losses) + 1)
    (line,) = ax.plot(epochs, losses, marker=marker, label=name)
    color = line.get_color()
    if validation_losses := getattr(model, "validation_loss_curve_", None):
        ax.plot(epochs, validation_losses, "--", marker=marker, color=color, label="validation")
        if best_epoch := model.best_epoch_:
            label = f"best epoch by {'accuracy' if is_classifier(model) else 'R²'} ({best_epoch})"
            ax.axvline(best_epoch, linestyle=":", color=color, label=label)
        ax.legend()
    ax.xaxis.set_major_locator(_create_integer_locator())
    # The data limits include the curves of earlier calls on the same axes.
    min_loss, max_loss = ax.dataLim.intervaly
    if 0 < min_loss < max_loss / _MAX_LOSS_RATIO_ON_LINEAR_AXIS:
        ax.set_yscale("log")
    elif min_loss <= 0 and ax.get_yscale() == "log":
        ax.set_yscale("linear")
    if ax.get_yscale() == "linear" and all(loss % 1 == 0 for loss in losses):
        ax.yaxis.set_major_locator(_create_integer_locator())
    ax.set(xlabel="epoch", ylabel=getattr(model, "_loss_name", "loss"))
    return ax


def weights(
    model: BaseEstimator,
    shape: tuple[int, int] | None = None,
    *,
    layer: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the weights as a matrix with one row per unit, or as one image per unit.

    A convolution layer is always drawn as images, one per channel of each filter.

    Parameters
    ----------
    model : estimator
        A fitted model with `coefs_`, `coef_` or `weights_`, or a `Pipeline` that ends in one.
    shape : (int, int), default=None
        The height and width of each unit's image. None draws the matrix.
    layer : int, default=0
        The index into `coefs_`, for a network with several layers.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_parameter("shape", shape, NONE | SequenceOf(POSITIVE_INT, 2, 2))
    model = _get_fitted_estimator(model)
    matrix = _get_weights_by_unit(model, layer)
    if hasattr(model, "coefs_") and np.ndim(kernels := model.coefs_[layer]) > 2:
        kernels = np.array(kernels, ndmin=4)  # A 1-D kernel is an image of height 1.
        kernel_size = kernels.shape[:2]
        shape = shape or kernel_size
        matrix = kernels.transpose(3, 2, 0, 1).reshape(-1, math.prod(kernel_size))
    if shape is not None and math.prod(shape) != matrix.shape[1]:
        raise ValueError(
            f"shape={shape} has {math.prod(shape)} pixels; expected {matrix.shape[1]}, "
            "the number of weights per unit."
        )

    ax = get_or_create_axes(ax)
    color_options: dict[str, Any] = {}
    if matrix.min() < 0:
        color_options = {"cmap": "coolwarm", "norm": CenteredNorm()}
    if shape is None:
        image = ax.imshow(matrix, aspect="auto", **color_options)
        ax.set(xlabel="input", ylabel="unit")
        ax.xaxis.set_major_locator(_create_integer_locator())
        ax.yaxis.set_major_locator(_create_integer_locator())
    else:
        # The units of a 2-D SOM keep their lattice arrangement.
        lattice_shape: tuple[int, ...] = getattr(model, "shape_", ())
        has_2d_lattice = len(lattice_shape) == 2
        column_count = lattice_shape[1] if has_2d_lattice else math.ceil(math.sqrt(len(matrix)))
        image = ax.imshow(_tile_images(matrix.reshape(-1, *shape), column_count), **color_options)
        ax.set_axis_off()
    ax.figure.colorbar(image, ax=ax, label="weight")
    return ax


def _create_integer_locator() -> MaxNLocator:
    return MaxNLocator(integer=True, min_n_ticks=1)


def _get_fitted_estimator(model: BaseEstimator) -> BaseEstimator:
    """Return `model`, or the last step of a pipeline."""
    estimator = model[-1] if isinstance(model, Pipeline) else model
    if hasattr(estimator, "fit"):
        check_fitted(estimator)
    return estimator


def _get_weights_by_unit(model: BaseEstimator, layer: int) -> Array:
    """Return the weights of a layer, with shape (n_units, n_inputs)."""
    n_layers = len(model.coefs_) if hasattr(model, "coefs_") else 1
    validate_parameter("layer", layer, IntegerInterval(-n_layers, n_layers - 1))
    if hasattr(model, "coefs_"):
        layer_weights = np.asarray(model.coefs_[layer])
        return layer_weights.reshape(-1, layer_weights.shape[-1]).T
    matrix = getattr(model, "coef_", None)
    if matrix is None:
        matrix = getattr(model, "weights_", None)
    if matrix is None:
        raise ValueError(
            f"model must have coefs_, coef_ or weights_; {type(model).__name__} has none of them."
        )
    matrix = validate_features(matrix) if np.ndim(matrix) == 2 else np.atleast_2d(matrix)
    return matrix.T if isinstance(model, BAM) else matrix


def _tile_images(images: Array, column_count: int) -> FloatArray:
    """Arrange the images in a grid, separated by one pixel of NaN."""
    image_count, height, width = images.shape
    row_count = math.ceil(image_count / column_count)
    tiles = np.full((row_count * column_count, height + 1, width + 1), np.nan)
    tiles[:image_count, :height, :width] = images
    grid = tiles.reshape(row_count, column_count, height + 1, width + 1).swapaxes(1, 2)
    return grid.reshape(row_count * (height + 1), -1)[:-1, :-1]
