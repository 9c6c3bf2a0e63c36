"""The prototypes of a competitive model, drawn in a plane of its input space."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.utils.extmath import randomized_svd

from memistor._competitive.codebook import IDENTITY_SCALER
from memistor._competitive.som.dask_dataset import create_dataset
from memistor._typing import FloatArray, IntArray, MatrixLike
from memistor._validation import check_fitted, validate_features_allow_sparse
from memistor.plot._axes import add_color_legend, get_class_colors, get_or_create_axes
from memistor.plot._som_inputs import (
    SOM_TYPES,
    get_feature_names,
    resolve_feature_indices,
    unwrap_pipeline,
)

type Projection = Callable[[FloatArray], FloatArray]

_MAX_DRAWN_SAMPLE_COUNT = 20_000
_MAX_LEGEND_ENTRIES = 20


def codebook(
    model: Any,
    X: MatrixLike | None = None,
    *,
    features: Sequence[int | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prototypes and the edges between them over the samples.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted SOM or another model with prototypes in `weights_`, or a `Pipeline` that ends in
        one. Prototypes with a class or a cluster are colored by it.
    X : array-like of shape (n_samples, n_features) or None, default=None
        The samples, of which at most 20,000 are drawn, at even intervals.
    features : sequence of int or str, or None, default=None
        The features of the two axes, as in `components`. None selects all features if there are at
        most two, and the first two principal components of the prototypes otherwise.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.
    """
    estimator, X = unwrap_pipeline(model, X)
    prototypes = _get_prototypes(estimator)
    project, axis_labels = _create_projection(estimator, get_feature_names(model), features)
    samples = None if X is None else _project_samples(estimator, X, project)
    points = project(prototypes)
    ax = get_or_create_axes(ax)
    if samples is not None:
        ax.scatter(samples[:, 0], samples[:, 1], s=6, color="0.72", linewidths=0)
    segments = list(points[_list_edges(estimator)])
    ax.add_collection(LineCollection(segments, colors="0.25", linewidths=0.6))
    labels = getattr(estimator, "unit_clusters_", getattr(estimator, "prototype_labels_", None))
    colors: Any = "tab:red"
    if labels is not None:
        distinct_labels, label_indices = np.unique(labels, return_inverse=True)
        palette = get_class_colors(len(distinct_labels))
        colors = palette[label_indices]
        if len(palette) <= _MAX_LEGEND_ENTRIES:
            add_color_legend(ax, distinct_labels, palette)
    x, y = points.T
    ax.scatter(x, y, s=18, color=colors, edgecolors="white", linewidths=0.4, zorder=3)
    ax.set_xlabel(axis_labels[0], parse_math=False)
    ax.set_ylabel(axis_labels[1], parse_math=False)
    return ax


def _get_prototypes(estimator: Any) -> FloatArray:
    check_fitted(estimator)
    prototypes = np.asarray(getattr(estimator, "weights_", []), np.float64)
    if prototypes.ndim != 2 or prototypes.shape[1] != estimator.n_features_in_:
        raise TypeError(
            "model must have weights_ of shape (n_prototypes, n_features); "
            f"got {type(estimator).__name__}."
        )
    return prototypes


def _list_edges(estimator: Any) -> IntArray:
    if isinstance(estimator, SOM_TYPES):
        return estimator._lattice.to_native().list_edges()
    return np.asarray(getattr(estimator, "edges_", []), np.intp).reshape(-1, 2)


def _create_projection(
    estimator: Any, names: list[Any], features: Sequence[int | str] | None
) -> tuple[Projection, list[str]]:
    """Return a function from rows of features to points in the plane, and the two axis labels."""
    if features is not None or len(names) <= 2:
        indices = resolve_feature_indices(features, names, max_count=2)
        # A single feature is drawn on the horizontal axis.
        padding = ((0, 0), (0, 2 - len(indices)))
        labels = [*(str(names[index]) for index in indices), ""]
        return lambda rows: np.pad(rows[:, indices], padding), labels
    is_som = isinstance(estimator, SOM_TYPES)
    scaler = estimator._get_codebook().scaler if is_som else IDENTITY_SCALER
    prototypes = scaler.transform(_get_prototypes(estimator))
    center = prototypes.mean(axis=0)
    # A row of zeros gives a single prototype two components, and changes no other result.
    _, _, axes = randomized_svd(np.pad(prototypes - center, ((0, 1), (0, 0))), 2, random_state=0)
    labels = ["principal component 1", "principal component 2"]
    return lambda rows: np.nan_to_num(scaler.transform(rows) - center) @ axes.T, labels


def _project_samples(estimator: Any, X: MatrixLike, project: Projection) -> FloatArray:
    if isinstance(estimator, SOM_TYPES):
        source = estimator._validate_input(X)
    else:
        source = validate_features_allow_sparse(X, estimator)
    step = -(-source.shape[0] // _MAX_DRAWN_SAMPLE_COUNT)
    dataset = create_dataset(source[::step], np.dtype(np.float64))
    points = np.vstack([project(dataset[rows]) for rows in dataset.iter_block_slices()])
    return np.delete(points, dataset.all_nan_indices, axis=0)
