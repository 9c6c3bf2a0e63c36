"""Every model accepts equivalent input in any format, and rejects invalid input."""

import inspect
import pickle

import anndata
import dask.array as da
import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import get_tags

from common.common_helpers import (
    ignore_convergence,
    parametrize_models,
    parametrize_models_with,
    save_and_load,
)
from memistor._validation.containers import to_eager_dataframe
from model_cases import N_FEATURES, make_labels

pytestmark = ignore_convergence


def make_unaligned(X, _directory):
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[...] = X
    return unaligned


def make_memory_mapped(X, directory):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


def make_named_frame(X):
    return pd.DataFrame(X, index=map(str, range(len(X)))).add_prefix("x")


FRAME_FORMATS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "polars-lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "pyarrow-batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2, sort=False),
    "anndata": anndata.AnnData,
    "anndata-sparse": lambda frame: anndata.AnnData(
        scipy.sparse.csc_matrix(frame.to_numpy()), var=pd.DataFrame(index=frame.columns)
    ),
}

INPUT_FORMATS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=-1)[..., ::2],
    "negative-stride": lambda X, _: X[::-1].copy()[::-1],
    "big-endian": lambda X, _: X.astype(">f8"),
    "unaligned": make_unaligned,
    "read-only": lambda X, _: np.broadcast_to(X.copy(), X.shape),
    "memory-mapped": make_memory_mapped,
    "float16": lambda X, _: X.astype(np.float16),
    "uint8": lambda X, _: X.astype(np.uint8),
    "bool": lambda X, _: X.astype(bool),
    "object": lambda X, _: X.astype(object),
    "masked-array": lambda X, _: np.ma.array(X),
    "masked-rows": lambda X, _: list(np.ma.array(X)),
    "lists": lambda X, _: X.tolist(),
    "pandas-nullable": lambda X, _: pd.DataFrame(X).astype({0: "Int64"}) if X.ndim == 2 else X,
    "polars": lambda X, _: pl.DataFrame(X, orient="row") if X.ndim == 2 else X,
    "pyarrow": lambda X, _: pa.table(pd.DataFrame(X).add_prefix("x")) if X.ndim == 2 else X,
}


@parametrize_models()
@pytest.mark.parametrize("convert_input", INPUT_FORMATS.values(), ids=INPUT_FORMATS)
def test_input_format_does_not_affect_result(case, convert_input, tmp_path):
    X = case.make_samples()
    converted = convert_input(X, tmp_path)
    result = case.predict(case.fit_model(converted), converted)
    assert_array_equal(result, case.predict(case.fit_model(X), X), strict=True)
    assert_array_equal(np.asarray(converted, float), case.make_samples(), "the input was modified")


@parametrize_models(lambda case: not case.image_shape)
def test_sparse_input_matches_dense(case):
    X = case.make_samples()
    sparse_X = scipy.sparse.csr_array(X)
    result = case.predict(case.fit_model(sparse_X), sparse_X)
    expected = case.predict(case.fit_model(X), X)
    if expected.dtype.kind == "f":
        assert_allclose(result, expected)
    else:
        assert_array_equal(result, expected)


@parametrize_models_with("fit")
@pytest.mark.parametrize("dtype", [np.float64, np.int8])
def test_model_keeps_no_view_of_training_data(case, dtype):
    X = case.make_samples().astype(dtype)
    model = case.fit_model(X)
    X[...] = 1 - X
    assert_array_equal(case.predict(model, X), case.predict(case.fit_model(1 - X), X))


def takes_named_columns(case):
    return hasattr(case.create_model(), "fit") and not case.image_shape


def allows_nan(case):
    return get_tags(case.create_model()).input_tags.allow_nan


@parametrize_models(takes_named_columns)
@pytest.mark.parametrize("convert_frame", FRAME_FORMATS.values(), ids=FRAME_FORMATS)
def test_every_frame_library_gives_same_result_and_feature_names(case, convert_frame):
    X = case.make_samples()
    frame = make_named_frame(X)
    model = case.create_model().fit(convert_frame(frame), case.make_targets(len(X)))
    assert_array_equal(model.feature_names_in_, frame.columns)
    result = case.predict(model, convert_frame(frame))
    expected = case.predict(case.fit_model(X), X)
    if expected.dtype.kind == "f":
        assert_allclose(result, expected, atol=1e-6)
    else:
        assert_array_equal(result, expected)
    with pytest.raises(ValueError, match="same order"):
        case.predict(model, convert_frame(frame.iloc[:, ::-1]))


MISSING_VALUE_FORMATS = {
    "masked": lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-9999), -9999),
    "masked-rows": lambda X: list(np.ma.masked_equal(np.nan_to_num(X, nan=-9999), -9999)),
    "pandas-na": lambda X: pd.DataFrame(X).fillna(-9999).replace(-9999, pd.NA),
    "pandas-nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars-null": lambda X: pl.DataFrame(X, orient="row").fill_nan(None).cast(pl.Boolean),
}


@parametrize_models(allows_nan)
@pytest.mark.parametrize("convert_input", MISSING_VALUE_FORMATS.values(), ids=MISSING_VALUE_FORMATS)
def test_every_missing_value_marker_equals_nan(case, convert_input):
    X = insert_invalid_value(case.make_samples(), np.nan)
    result = case.predict(case.fit_model(convert_input(X)), convert_input(X))
    assert_array_equal(result, case.predict(case.fit_model(X), X))


@parametrize_models_with("impute")
def test_impute_fills_masked_dask_cells_and_null_column(case):
    model = case.fit_model()
    X = case.make_samples()
    X[:, 0] = np.nan
    masked = da.from_array(MISSING_VALUE_FORMATS["masked"](X), asarray=False)
    assert_array_equal(model.impute(masked).compute(), model.impute(X))
    table = pa.table(make_named_frame(X).reset_index(drop=True)).set_column(
        0, "x0", pa.nulls(len(X))
    )
    assert_array_equal(
        case.fit_model(make_named_frame(case.make_samples())).impute(table), model.impute(X)
    )


@parametrize_models(takes_named_columns)
def test_anndata_may_have_duplicate_names(case):
    with pytest.warns(UserWarning, match="not unique"):
        adata = anndata.AnnData(case.make_samples(), var=pd.DataFrame(index=["a"] * N_FEATURES))
    model = case.create_model().fit(adata, case.make_targets(adata.n_obs))
    assert len(case.predict(model, adata)) == adata.n_obs


@parametrize_models_with("impute")
@pytest.mark.parametrize("format_name", FRAME_FORMATS)
def test_impute_keeps_frame_type_and_complete_columns(case, format_name):
    frame = make_named_frame(insert_invalid_value(case.make_samples(), np.nan))
    if "anndata" not in format_name:
        frame = frame.astype({"x17": np.float32}).assign(id=2**60 + np.arange(len(frame)))
    model = case.fit_model(frame)
    X = FRAME_FORMATS[format_name](frame)
    imputed = model.impute(X)
    assert type(imputed) is type(X)
    result = nw.from_native(to_eager_dataframe(imputed, "X")).to_pandas().set_index(frame.index)
    expected = frame.fillna(
        float(model.weights_[model.winners(frame)[0], 17].astype(frame.x17.dtype))
    )
    pd.testing.assert_frame_equal(result, expected, check_exact=True)
    assert frame.x17.hasnans


def insert_invalid_value(X, value, dtype=None):
    X = X.astype(dtype or type(value))
    X.flat[17] = value
    return X


INVALID_INPUTS = {
    "inf": (lambda X: insert_invalid_value(X, np.inf), "inf"),
    "nan": (lambda X: insert_invalid_value(X, np.nan), "NaN"),
    "complex": (lambda X: insert_invalid_value(X, 1j), "Complex"),
    "empty": (lambda X: X[:0], "0 sample"),
    "ragged": (lambda X: [*X[1:].tolist(), X[0].tolist()[1:]], "ragged"),
    "masked": (lambda X: np.ma.masked_equal(X, 0), "masked"),
    "masked-rows": (lambda X: list(np.ma.masked_equal(X, 0)), "masked"),
    "masked-dask": (lambda X: da.ma.masked_equal(da.from_array(X), 0), "masked"),
    "pandas-na": (lambda X: insert_invalid_value(X, pd.NA, object), "NaN"),
    "strings": (lambda X: np.full(X.shape, "word"), "string"),
}


@parametrize_models()
@pytest.mark.parametrize("input_name", INVALID_INPUTS)
def test_invalid_input_raises_and_leaves_model_unchanged(case, input_name):
    model = case.fit_model()
    make_invalid, expected_message = INVALID_INPUTS[input_name]
    if expected_message in ("NaN", "masked") and allows_nan(case):
        pytest.skip("this model accepts missing values")
    X = make_invalid(case.make_samples())
    original_pickle = pickle.dumps(model)
    with pytest.raises(ValueError, match=expected_message):
        case.predict(model, X)
    if hasattr(model, "fit"):
        with pytest.raises(ValueError, match=expected_message):
            model.fit(X, case.make_targets(len(X)))
    assert pickle.dumps(model) == original_pickle


@parametrize_models(lambda case: not case.accepts_any_width)
@pytest.mark.parametrize("n_features", [1, 5])
def test_wrong_feature_count_raises(case, n_features):
    with pytest.raises(ValueError, match=f"{n_features} features|shape"):
        case.predict(case.fit_model(), case.make_samples()[..., :n_features])


COLUMN_INDEXES = {
    "int": pd.RangeIndex,
    "multi-index": lambda count: pd.MultiIndex.from_product([["a", "b"], range(count // 2)]),
    "dates": lambda count: pd.date_range("2020-01-01", periods=count),
    "intervals": lambda count: pd.interval_range(0, count),
}


@parametrize_models(takes_named_columns)
@pytest.mark.parametrize("create_columns", COLUMN_INDEXES.values(), ids=COLUMN_INDEXES)
def test_reordered_columns_raise(case, create_columns, tmp_path):
    frame = pd.DataFrame(case.make_samples(), columns=create_columns(N_FEATURES))
    model = save_and_load(case.fit_model(frame), tmp_path)
    case.predict(model, frame)
    with pytest.raises(ValueError, match="same order"):
        case.predict(model, frame.iloc[:, ::-1])


@parametrize_models(takes_named_columns)
@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_error_about_many_columns_is_short(case, create_frame):
    frame = create_frame({f"column {index}": ["a", "b"] for index in range(100)})
    with pytest.raises(ValueError, match=r"'column 0'.*100 in total") as error:
        case.create_model().fit(frame, case.make_targets(2))
    assert len(str(error.value)) < 300


LARGE_LABELS = [
    [2**62 + 1, 2**63 + 3, 2**62 + 5],
    [-1, 2**63 + 3, 2**63 + 5],
    [2**70, 2**70 + 1, 5],
    [np.int64(2**62 + 1), np.uint64(2**63 + 3), np.int64(2**62 + 5)],
]


@parametrize_models(lambda case: case.make_targets is make_labels)
@pytest.mark.parametrize("labels", LARGE_LABELS, ids=str)
def test_large_integer_labels_are_exact(case, labels, tmp_path):
    X = case.make_samples()
    y = [int(label) for label in labels * 10]
    model = save_and_load(case.create_model().fit(X, labels * 10), tmp_path)
    classes = sorted(set(y))
    expected_indices = case.create_model().fit(X, list(map(classes.index, y))).predict(X)
    assert model.predict(X).tolist() == [classes[index] for index in expected_indices]
    if (
        hasattr(model, "partial_fit")
        and "classes" in inspect.signature(model.partial_fit).parameters
    ):
        # These labels alone fit into int64, unlike the classes.
        model.partial_fit(X[:2], [y[0], y[0]])
        assert model.classes_.tolist() == classes


@parametrize_models(lambda case: case.make_targets(1) is not None)
def test_wrong_target_count_raises(case):
    with pytest.raises(ValueError, match="samples"):
        case.create_model().fit(case.make_samples(30), case.make_targets(29))


def accepts_sample_weight(case):
    model = case.create_model()
    return hasattr(model, "fit") and "sample_weight" in inspect.signature(model.fit).parameters


@parametrize_models(accepts_sample_weight)
@pytest.mark.parametrize(
    ("weight", "expected_message"), [(-1, "negative"), (0, "zero"), (np.nan, "NaN")]
)
def test_invalid_sample_weight_raises(case, weight, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        case.create_model().fit(
            case.make_samples(30), case.make_targets(30), sample_weight=np.full(30, weight)
        )
