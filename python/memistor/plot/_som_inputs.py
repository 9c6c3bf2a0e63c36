"""Resolution of the models, samples, features and clusters that the SOM plots accept."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from memistor._competitive import SOM, SOMClassifier, SOMClustering
from memistor._typing import Array, BoolArray, IntArray, MatrixLike
from memistor._validation import check_fitted

type AnySOM = SOM | SOMClassifier | SOMClustering
type ClusterSpec = Literal["auto"] | int | ArrayLike

SOM_TYPES = (SOM, SOMClassifier, SOMClustering)


def unwrap_pipeline(model: Any, X: MatrixLike | None = None) -> tuple[Any, MatrixLike | None]:
    """Return the final estimator of a `Pipeline`, and `X` as that estimator receives it."""
    while isinstance(model, Pipeline):
        if X is not None and len(model) > 1:
            X = model[:-1].transform(X)
        model = model[-1]
    return model, X


def resolve_som(model: object, X: MatrixLike | None = None) -> tuple[AnySOM, MatrixLike | None]:
    """Return the fitted SOM in `model`, and `X` as that SOM receives it."""
    som, X = unwrap_pipeline(model, X)
    if not isinstance(som, SOM_TYPES):
        raise TypeError(
            "som must be a SOM, a SOMClassifier, a SOMClustering or a Pipeline that ends in one; "
            f"got {type(som).__name__}."
        )
    check_fitted(som)
    return som, X


def resolve_cluster_labels(som: AnySOM, clusters: Any) -> Array:
    """Return one cluster label per unit."""
    is_auto = isinstance(clusters, str) and clusters == "auto"
    if isinstance(som, SOMClustering) and np.ndim(clusters) == 0:
        return som.unit_clusters_ if is_auto else som.cluster(clusters, som.method)
    if np.ndim(clusters) == 0:
        return som.cluster(None if is_auto else clusters)
    if np.size(clusters) != len(som.weights_):
        raise ValueError(
            f"clusters has {np.size(clusters)} labels; expected n_units={len(som.weights_)}."
        )
    return np.ravel(clusters)


def get_feature_names(model: Any) -> list[Any]:
    """Return the names of the features that the final estimator of `model` receives."""
    estimator, _ = unwrap_pipeline(model)
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    if hasattr(estimator, "column_labels_"):
        return list(estimator.column_labels_)
    if isinstance(model, Pipeline) and len(model) > 1 and model[-1] is estimator:
        # Not every transformer names its output.
        with contextlib.suppress(AttributeError):
            return list(model[:-1].get_feature_names_out())
    return [f"x{index}" for index in range(estimator.n_features_in_)]


def resolve_feature_indices(
    features: Sequence[int | str] | None, names: list[Any], max_count: int
) -> list[int]:
    selected = names if features is None else np.array(features, object, ndmin=1)
    if not 1 <= len(selected) <= max_count:
        raise ValueError(f"features must select 1 to {max_count} features; got {len(selected)}.")
    valid_indices = range(len(names))
    if unknown := [item for item in selected if item not in names and item not in valid_indices]:
        raise ValueError(
            f"features has the unknown entries {unknown}; expected column labels, or indices from "
            f"0 to {len(names) - 1}."
        )
    return [names.index(item) if item in names else int(item) for item in selected]


def find_winners(som: AnySOM, X: MatrixLike | None) -> tuple[IntArray, BoolArray]:
    """Return each sample's winner, and a mask of the samples that are not all NaN."""
    if X is not None:
        codebook, dataset = som._prepare_query(X)
        winners = dataset.assign_units(codebook).winners
        all_nan_indices = dataset.all_nan_indices
    elif hasattr(som, "labels_"):
        winners = som.winners_ if isinstance(som, SOMClustering) else som.labels_
        all_nan_indices = som._training.all_nan_indices
    else:
        raise ValueError("X is required, because som has no training samples; got X=None.")
    return winners, np.isin(np.arange(len(winners)), all_nan_indices, invert=True)
