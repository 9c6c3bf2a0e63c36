"""Feature matrices: their shape, their columns and their optional batch axis."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from memistor._typing import Array, MatrixLike
from memistor._validation import containers, dataframes
from memistor._validation.arrays import to_base_ndarray
from memistor._validation.constraints import describe_items

# The callers check the values, because some models accept NaN.
_SKLEARN_OPTIONS = {"accept_sparse": True, "ensure_all_finite": False}


def check_fitted(model: BaseEstimator) -> None:
    """Raise `NotFittedError` unless the model is fitted."""
    if not hasattr(model, "n_features_in_"):
        check_is_fitted(model, "n_features_in_")


def validate_features(
    X: MatrixLike, model: BaseEstimator | None = None, *, reset: bool = False, name: str = "X"
) -> Array:
    """Return `X` as a dense numeric matrix, without checking its values.

    As in scikit-learn's `validate_data`, the number and the names of the columns are recorded on
    `model` if `reset` is true, and otherwise compared with the recorded ones.
    """
    values = X
    feature_names = None
    if type(X) is not np.ndarray:
        values = X = _convert_input(X, model, name)
        if dataframes.is_dataframe(X):
            values, feature_names = _read_dataframe(X, model, reset, name)
    # scikit-learn's validation costs 100 µs, and 1 ms for a data frame, so it is the slow path.
    is_numeric_matrix = (
        type(values) is np.ndarray
        and values.ndim == 2
        and values.size > 0
        and values.dtype.kind in "fiub"
    )
    if is_numeric_matrix:
        matrix: Array = values  # type: ignore[assignment]
        if model is None or _try_match_features(model, matrix.shape[1], feature_names, reset):
            return matrix
    return _validate_with_sklearn(X, model, reset, name)


def match_anndata_features(adata: containers.AnnData, model: BaseEstimator, reset: bool) -> None:
    """Record or compare `adata.var_names` as the feature names, without reading `adata.X`."""
    names = adata.var_names.tolist()
    if not _try_match_features(model, len(names), names, reset):
        header = containers.create_anndata_header(adata)
        validate_data(model, header, reset=reset, skip_check_array=True)


def _convert_input(X: MatrixLike, model: BaseEstimator | None, name: str) -> Any:
    """Apply `to_base_ndarray`. A model that accepts NaN reads masked cells as missing values."""
    try:
        return to_base_ndarray(X, name)
    except ValueError:
        # Building the tags costs more than a small call, so they are read only after a failure.
        if model is None or not get_tags(model).input_tags.allow_nan:
            raise
    return to_base_ndarray(X, name, allow_masked=True)


def _read_dataframe(
    frame: dataframes.DataFrame, model: BaseEstimator | None, reset: bool, name: str
) -> tuple[Array | None, list[str] | None]:
    """Return the values and the feature names, or no values if the labels need the slow path."""
    if model is not None:
        _match_column_labels(model, frame, reset)
    if not dataframes.is_pandas_dataframe(frame):
        # Other libraries convert dates to numbers without an error.
        _check_numeric_columns(frame, name)
    labels = dataframes.get_column_labels(frame)
    if labels is None:
        return None, None
    return dataframes.dataframe_to_array(frame), labels if isinstance(labels[0], str) else None


def _match_column_labels(model: BaseEstimator, frame: dataframes.DataFrame, reset: bool) -> None:
    """Record or compare the labels that are not strings, which scikit-learn ignores."""
    labels = dataframes.get_non_string_column_labels(frame)
    if labels is None:
        return
    if reset:
        model.column_labels_ = labels.copy()
    fitted_labels = getattr(model, "column_labels_", labels)
    if np.array_equal(labels, fitted_labels):
        return
    # Other numbers or dates are accepted, as for the next window of a time series.
    is_reordered = Counter(labels.tolist()) == Counter(fitted_labels.tolist())
    if is_reordered or dataframes.has_multi_index_columns(frame):
        raise ValueError(
            "The columns must be the same and in the same order as they were in fit: "
            f"{describe_items(fitted_labels)}; got {describe_items(labels)}."
        )


def _check_numeric_columns(frame: dataframes.DataFrame, name: str) -> None:
    if labels := dataframes.find_non_numeric_columns(frame):
        raise ValueError(
            f"{name} has non-numeric values, such as strings or dates, in the columns "
            f"{describe_items(labels)}; drop or encode them."
        )


def _try_match_features(
    model: BaseEstimator, n_features: int, feature_names: list[str] | None, reset: bool
) -> bool:
    """Record or compare the features. False defers to scikit-learn, which reports mismatches."""
    fitted_names = getattr(model, "feature_names_in_", None)
    if not reset:
        if n_features != model.n_features_in_:
            return False
        return feature_names == (None if fitted_names is None else list(fitted_names))
    model.n_features_in_ = n_features
    if feature_names:
        model.feature_names_in_ = np.array(feature_names, object)
    return fitted_names is None


def _validate_with_sklearn(
    X: MatrixLike, model: BaseEstimator | None, reset: bool, name: str
) -> Array:
    if dataframes.is_pandas_dataframe(X):
        _check_numeric_columns(X, name)
    X = dataframes.replace_pandas_na(X)
    # scikit-learn converts objects to floats, and an associative memory would read 0.0 as unknown.
    is_boolean = dataframes.is_object_bool_array(X)
    if model is None:
        matrix = check_array(X, input_name=name, **_SKLEARN_OPTIONS)
    else:
        matrix = validate_data(model, X, reset=reset, **_SKLEARN_OPTIONS)
    if is_boolean:
        return matrix.astype(bool)
    # scikit-learn leaves the objects from a Polars or PyArrow frame, such as None, unconverted.
    if matrix.dtype == object:
        return matrix.astype(np.float64)
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def add_batch_axis(X: MatrixLike, name: str) -> tuple[Any, bool]:
    """Return `X` with a leading batch axis, and whether it was a single 1-D sample."""
    samples = X if type(X) is np.ndarray else to_base_ndarray(X, name)
    if type(samples) is np.ndarray:
        return (samples[np.newaxis], True) if samples.ndim == 1 else (samples, False)
    if dataframes.is_dataframe(samples) or np.ndim(samples) != 1:
        return samples, False
    if scipy.sparse.issparse(samples):
        return samples.reshape(1, -1), True
    return dataframes.series_to_row(samples), True


def build_result[R](result_type: Callable[..., R], is_single: bool, **fields: Array | None) -> R:
    """Construct a result. If `is_single`, remove the axis that `add_batch_axis` added."""
    if is_single:
        fields = {name: None if array is None else array[0] for name, array in fields.items()}
    return result_type(**fields)
