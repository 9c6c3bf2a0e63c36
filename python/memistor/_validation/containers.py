"""Containers that wrap an array or an eager data frame: AnnData, lazy frames and masked arrays."""

import itertools
import sys
from typing import Any

import numpy as np
from narwhals import dependencies

from memistor._typing import Array
from memistor._validation.dataframes import DataFrame

type AnnData = Any


def _is_instance(values: object, module_name: str, class_name: str) -> bool:
    """Call `isinstance` without importing the optional library."""
    return isinstance(values, getattr(sys.modules.get(module_name), class_name, ()))


def is_anndata(values: object) -> bool:
    return _is_instance(values, "anndata", "AnnData")


def is_masked_dask_array(values: Any) -> bool:
    """Return whether `values` is a Dask array of masked chunks, whose masks NumPy would drop."""
    is_dask_array = _is_instance(values, "dask.array", "Array")
    return is_dask_array and isinstance(values._meta, np.ma.MaskedArray)


def fill_masked_chunks(dask_array: Any) -> Any:
    """Return the Dask array with NaN in its masked cells, without computing it."""
    if not is_masked_dask_array(dask_array):
        return dask_array
    float_array = dask_array if dask_array.dtype.kind == "f" else dask_array.astype(np.float64)
    return sys.modules["dask.array"].ma.filled(float_array, np.nan)


def read_anndata_matrix(adata: AnnData, name: str) -> Any:
    """Return `adata.X`. A sparse matrix that is backed by a file is read into memory."""
    matrix = adata.X
    if matrix is None:
        raise ValueError(f"{name} is an AnnData whose X is None; pass one of its layers.")
    return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix


def create_anndata_header(adata: AnnData) -> DataFrame:
    """Return a pandas data frame without rows whose columns are `adata.var_names`."""
    return dependencies.get_pandas().DataFrame(np.empty((0, adata.n_vars)), columns=adata.var_names)


def to_eager_dataframe(values: Any, name: str) -> Any:
    """Convert AnnData, a lazy frame or a record batch to an eager frame. Return others as is."""
    if is_anndata(values):
        matrix = read_anndata_matrix(values, name)
        array = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
        return dependencies.get_pandas().DataFrame(array, columns=values.var_names, copy=False)
    if dependencies.is_dask_dataframe(values) or _is_instance(values, "dask.dataframe", "Series"):
        return values.compute()
    if dependencies.is_polars_lazyframe(values):
        return values.collect()
    if _is_instance(values, "pyarrow", "RecordBatch"):
        return dependencies.get_pyarrow().table(values)
    return values


def restore_container(frame: DataFrame, template: Any) -> Any:
    """Convert `frame` to the kind of `template`: the inverse of `to_eager_dataframe` for frames."""
    if dependencies.is_dask_dataframe(template):
        dask_dataframe = dependencies.get_dask_dataframe()
        return dask_dataframe.from_pandas(frame, npartitions=template.npartitions, sort=False)
    if dependencies.is_polars_lazyframe(template):
        return frame.lazy()
    if _is_instance(template, "pyarrow", "RecordBatch"):
        return frame.combine_chunks().to_batches()[0]
    return frame


def find_masked_cells(values: Any, ndim: int) -> Array | None:
    """Return the mask of a masked array or of nested lists of them, or None if nothing is masked.

    `ndim` is the number of dimensions of `np.asarray(values)`, which drops every mask.
    """
    if not _contains_masked_array(values, ndim):
        return None
    mask = _stack_masks(values)
    return mask if mask.any() else None


def _contains_masked_array(values: Any, ndim: int) -> bool:
    items = [values]
    for depth in range(max(ndim, 1)):
        if depth > 0:
            sequences = (item for item in items if isinstance(item, list | tuple))
            items = list(itertools.chain.from_iterable(sequences))
        if any(issubclass(item_type, np.ma.MaskedArray) for item_type in set(map(type, items))):
            return True
    return False


def _stack_masks(values: Any) -> Array:
    if isinstance(values, list | tuple):
        return np.array([_stack_masks(item) for item in values], bool)
    return np.ma.getmaskarray(values)
