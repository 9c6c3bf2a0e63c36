"""The dtype, memory layout and value range of arrays of any shape."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike, NDArray

import memistor._memistor as _native
from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import containers, dataframes

_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)
_INT8 = np.dtype(np.int8)
_NATIVE_TRANSPOSE_DTYPES = (_FLOAT32, _FLOAT64, _INT8)


def to_base_ndarray(values: MatrixLike, name: str, *, allow_masked: bool = False) -> Any:
    """Convert a list, a tuple or an ndarray subclass to an ndarray.

    AnnData and lazy frames become eager data frames, and other types are returned as is. A masked
    cell becomes NaN if `allow_masked` is true, and otherwise raises a `ValueError`.
    """
    if type(values) is np.ndarray:
        return values
    if containers.is_masked_dask_array(values):
        values = values.compute()  # type: ignore[union-attr]
    if not isinstance(values, (list, tuple, np.ndarray)):
        return containers.to_eager_dataframe(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; expected rows of equal length ({error})") from None
    mask = containers.find_masked_cells(values, array.ndim)
    if mask is None:
        return array
    if not allow_masked:
        raise ValueError(f"{name} has masked values; fill them in or drop their rows.")
    return np.where(mask, np.nan, array)


def to_dense(values: MatrixLike, name: str) -> Array:
    """Convert any supported input to an ndarray."""
    if type(values) is np.ndarray:
        return values
    converted = to_base_ndarray(values, name)
    if type(converted) is np.ndarray:
        return converted
    if scipy.sparse.issparse(converted):
        return np.asarray(converted.toarray())
    if dataframes.is_dataframe(converted):
        array = dataframes.dataframe_to_array(converted)
    else:
        array = np.asarray(converted)
    # A later cast to float would fail on pandas.NA with an unclear error.
    if array.dtype == object and dataframes.has_pandas_missing_values(converted):
        raise ValueError(f"{name} contains NaN.")
    return array


def get_float_dtype(values: MatrixLike) -> np.dtype[Any]:
    """Return the dtype to compute in: float32 for float32 input, and otherwise float64."""
    dtype = getattr(values, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = np.asarray(values).dtype
    return _FLOAT32 if dtype.char == "f" else _FLOAT64


def as_contiguous(values: ArrayLike, dtype: DTypeLike, name: str = "input") -> Array:
    """Return an aligned, C-contiguous array of `dtype`, with a copy only if necessary."""
    array = np.asarray(values)
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    if _is_fortran_matrix(array) and dtype in _NATIVE_TRANSPOSE_DTYPES:
        return _native.transpose_matrix(as_contiguous(array.T, dtype, name))
    if array.dtype.kind == "c":
        # scikit-learn's estimator checks require this wording.
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} has dtype {array.dtype}; expected a numeric dtype.")
    if array.dtype.kind in "iub":
        return np.array(array, dtype, order="C")
    # An overflow gives infinity, which the caller's range check reports.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array(array, dtype, order="C")


def as_c_or_fortran_contiguous(matrix: Array, dtype: DTypeLike) -> tuple[Array, bool]:
    """Return a C-contiguous array, and whether it is the transpose of `matrix`."""
    is_transposed = _is_fortran_matrix(matrix)
    return as_contiguous(matrix.T if is_transposed else matrix, dtype), is_transposed


def _is_fortran_matrix(array: Array) -> bool:
    """Return whether `array` is a column-major matrix, as the values of a data frame are."""
    return array.ndim == 2 and array.flags.fnc


def to_int8_states(X: Array, minimum: int = -1) -> NDArray[np.int8] | None:
    """Return `X` as C-contiguous int8, or None unless it holds only integers in [minimum, 1]."""
    if _is_fortran_matrix(X):
        transposed_states = to_int8_states(X.T, minimum)
        return None if transposed_states is None else _native.transpose_matrix(transposed_states)
    kind = X.dtype.kind
    if kind == "b":
        # A view would be wrong, because Pillow stores True as 255.
        return X.astype(np.int8, "C")
    if X.itemsize == 1:
        # The int8 view of an unsigned 255 is -1, so unsigned input needs a minimum of 0.
        if kind != "i":
            X = X.view(_INT8)
            minimum = 0
        return _native.convert_to_int8(as_contiguous(X, _INT8), minimum)
    dtype = np.int64 if kind == "i" else get_float_dtype(X)
    return _native.convert_to_int8(as_contiguous(X, dtype), minimum)


def as_finite_array(
    values: MatrixLike,
    name: str,
    dtype: DTypeLike | None = None,
    *,
    max_magnitude: float = math.inf,
) -> FloatArray:
    """Return a C-contiguous float array whose absolute values are less than `max_magnitude`."""
    array = to_dense(values, name)
    array = as_contiguous(array, dtype or get_float_dtype(array), name)
    if _native.compute_max_abs(array) < max_magnitude:
        return array
    raise make_range_error(array, name)


def make_range_error(array: FloatArray, name: str) -> ValueError:
    """Return the error for an array that holds NaN, infinity or a value that is too large."""
    magnitude = _native.compute_max_abs(array)
    if math.isnan(magnitude):
        return ValueError(f"{name} contains NaN.")
    if math.isinf(magnitude):
        return ValueError(f"{name} contains infinity, or a value too large for {array.dtype}.")
    return ValueError(
        f"{name} has a value of magnitude {magnitude:.3g}, which is too large to square in "
        f"{array.dtype}; rescale it."
    )
