"""Data frames and series. No other module depends on a data frame library's interface.

Narwhals reads every library but pandas. pandas is called directly, because its frames can have
non-string labels and object columns, and because wrapping a frame costs more than a small call.
"""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from memistor._typing import Array, BoolArray, FloatArray

type DataFrame = Any
"""An eager frame of pandas, Polars, PyArrow or another library that Narwhals supports."""
type Series = Any

_MIN_SIZE_FOR_DTYPE_LOOKUP = 1000


def is_pandas_dataframe(values: object) -> bool:
    return hasattr(values, "iloc") and getattr(values, "ndim", None) == 2


def is_pandas_series(values: object) -> bool:
    return hasattr(values, "iloc") and getattr(values, "ndim", None) == 1


def is_dataframe(values: object) -> bool:
    if type(values) is np.ndarray:
        return False
    return is_pandas_dataframe(values) or dependencies.is_into_dataframe(values)


def dataframe_to_array(frame: DataFrame) -> Array:
    """Return the values. The dtype is object only if the columns have no common numeric dtype."""
    if not is_pandas_dataframe(frame):
        return np.asarray(nw.from_native(frame, eager_only=True).to_numpy())
    # Reading `dtypes` takes 30 µs. Without a dtype, pandas converts a mixture of bool and numeric
    # columns to objects, which is slow only for a large frame.
    if math.prod(frame.shape) < _MIN_SIZE_FOR_DTYPE_LOOKUP:
        values = frame.to_numpy()
        if values.dtype != object:
            return np.asarray(values)
    dtypes = set(frame.dtypes.tolist())
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    common_dtype = np.result_type(*dtypes) if dtypes and is_numeric else None
    return np.asarray(frame.to_numpy(common_dtype))


def _list_columns(frame: DataFrame) -> list[Any]:
    if is_pandas_dataframe(frame):
        return list(np.asarray(frame.columns).tolist())
    return nw.from_native(frame, eager_only=True).columns


def get_column_labels(frame: DataFrame) -> list[Any] | None:
    """Return the column labels if they are all strings or all integers."""
    labels = _list_columns(frame)
    return labels if set(map(type, labels)) in ({str}, {int}) else None


def get_column_names(values: object) -> list[str] | None:
    """Return the column labels as strings, or None if `values` is not a data frame."""
    if not is_dataframe(values):
        return None
    frame: DataFrame = values
    labels = frame.columns if is_pandas_dataframe(frame) else _list_columns(frame)
    return [str(label) for label in labels]


def get_non_string_column_labels(frame: DataFrame) -> Array | None:
    """Return the labels that scikit-learn does not compare, which only pandas allows.

    Numbers stay numbers. Any other label, such as a date or a tuple, becomes a string.
    """
    if not is_pandas_dataframe(frame):
        return None
    columns = frame.columns
    if columns.dtype.kind in "iuf":
        return np.asarray(columns.to_numpy())
    if columns.inferred_type == "string":
        return None
    return np.array([str(label) for label in columns], object)


def has_multi_index_columns(frame: DataFrame) -> bool:
    return is_pandas_dataframe(frame) and frame.columns.nlevels > 1


def find_non_numeric_columns(frame: DataFrame) -> list[Any]:
    """Return the labels of the columns whose values cannot be read as numbers."""
    if is_pandas_dataframe(frame):
        candidates = frame.loc[:, [dtype.kind not in "fiubc" for dtype in frame.dtypes]]
        return [
            label
            for label, column in candidates.items()
            if not _is_convertible_to_float(column.dropna().astype(object).to_numpy())
        ]
    narwhals_frame = nw.from_native(frame, eager_only=True)
    return [
        name
        for name, dtype in narwhals_frame.schema.items()
        if not (dtype.is_numeric() or dtype == nw.Boolean)
        and (
            dtype.is_temporal()
            or dtype.is_nested()
            or not _is_convertible_to_float(narwhals_frame[name].drop_nulls().to_numpy())
        )
    ]


def _is_convertible_to_float(values: Array) -> bool:
    try:
        values.astype(np.float64)
    except TypeError, ValueError:
        return False
    return True


def has_pandas_missing_values(values: Any) -> bool:
    """Return whether `values` is a pandas object that holds NaN, None or `pandas.NA`."""
    return hasattr(values, "isna") and bool(np.asarray(values.isna()).any())


def replace_pandas_na(values: Any) -> Any:
    """Replace `pandas.NA` by NaN in object arrays and columns, because `float` rejects it."""
    pandas = dependencies.get_pandas()
    if pandas is None:
        return values
    if isinstance(values, np.ndarray) and values.dtype == object:
        return np.where(pandas.isna(values), np.nan, values)
    if is_pandas_dataframe(values) and any(dtype.kind == "O" for dtype in values.dtypes):
        columns = {
            index: replace_pandas_na(column.to_numpy(object))
            for index, (_, column) in enumerate(values.items())
            if column.dtype.kind == "O" and column.hasnans
        }
        return replace_columns(values, columns)
    return values


def find_unsigned_cells(values: Any) -> BoolArray:
    """Return which cells are bools or unsigned integers, as a mask that broadcasts to `values`."""
    if is_pandas_dataframe(values):
        kinds = [dtype.kind for dtype in values.dtypes]
        if "O" not in kinds:
            return np.isin(kinds, ["b", "u"])
        columns = (column for _, column in values.items())
        masks = [np.broadcast_to(find_unsigned_cells(column), len(values)) for column in columns]
        return np.column_stack(masks)
    if is_dataframe(values):
        dtypes = nw.from_native(values, eager_only=True).schema.dtypes()
        return np.array([dtype == nw.Boolean or dtype.is_unsigned_integer() for dtype in dtypes])
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if kind != "O":
        return np.array(kind in "bu")
    items = np.asarray(values, object)
    is_unsigned = [isinstance(item, bool | np.bool_ | np.unsignedinteger) for item in items.flat]
    return np.reshape(is_unsigned, items.shape)


def is_object_bool_array(values: Any) -> bool:
    """Return whether `values` is an array or a pandas object of dtype object with only bools."""
    # The first row rules out most frames without the conversion of all rows.
    if is_pandas_dataframe(values) and len(values) > 1 and not is_object_bool_array(values.head(1)):
        return False
    if is_pandas_dataframe(values) or is_pandas_series(values):
        values = np.asarray(values)
    if not isinstance(values, np.ndarray) or values.dtype != object:
        return False
    return all(isinstance(value, (bool, np.bool_)) for value in values.flat)


def create_dataframe_like(template: DataFrame, columns: dict[str, Array]) -> DataFrame:
    """Return a frame of `columns` in the library of `template`."""
    backend = nw.from_native(template, eager_only=True).implementation
    return nw.from_dict(columns, backend=backend).to_native()


def replace_columns(frame: DataFrame, columns: dict[int, FloatArray]) -> DataFrame:
    """Return a copy of `frame` with new values at the given column indices.

    A float column keeps its dtype, and any other takes the dtype of its new values.
    """
    if is_pandas_dataframe(frame):
        frame_copy = frame.copy()
        dtypes = frame.dtypes.tolist()
        for index, values in columns.items():
            dtype = dtypes[index] if dtypes[index].kind == "f" else values.dtype
            frame_copy.isetitem(index, dependencies.get_pandas().array(values, dtype))
        return frame_copy
    narwhals_frame = nw.from_native(frame, eager_only=True)
    schema = list(narwhals_frame.schema.items())
    new_columns = []
    for index, values in columns.items():
        name, dtype = schema[index]
        column = nw.new_series(name, values, backend=narwhals_frame.implementation)
        new_columns.append(column.cast(dtype) if dtype.is_float() else column)
    return narwhals_frame.with_columns(new_columns).to_native()


def series_to_row(series: Series) -> DataFrame | Array:
    """Return a matrix of one row. A pandas index other than the default becomes the columns."""
    if is_pandas_series(series):
        default_index = dependencies.get_pandas().RangeIndex(len(series))
        if not series.index.equals(default_index):
            return series.to_frame().T
    return np.asarray(series)[np.newaxis]
