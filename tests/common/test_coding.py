"""How the −1/+1 memories read 0/1, bool and mixed input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone

import memistor as mm

PATTERNS = mm.patterns.random(3, 60, random_state=0)
BITS = (PATTERNS > 0).astype(np.int64)


@pytest.fixture(
    params=[mm.Hopfield(), mm.Hopfield(rule="pseudoinverse"), mm.DenseMemory(), mm.BAM()], ids=repr
)
def memory(request):
    return clone(request.param)


def make_mixed_columns(patterns):
    return {
        f"x{index}": column > 0 if index % 2 else column for index, column in enumerate(patterns.T)
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64, bool])
def test_unsigned_cues_are_binary(memory, dtype):
    assert_array_equal(memory.fit(PATTERNS, PATTERNS).predict(BITS.astype(dtype)), PATTERNS)


@pytest.mark.parametrize("cues", [BITS, BITS.astype(float), BITS[0].tolist(), pd.DataFrame(BITS)])
def test_signed_cues_without_minus_one_are_ambiguous(memory, cues):
    with pytest.raises(ValueError, match="coding='bipolar'"):
        memory.fit(PATTERNS, PATTERNS).predict(cues)


def test_coding_parameter_or_minus_one_determines_meaning_of_zero():
    memory = mm.Hopfield(normalize=False).fit([[1, 1, -1]])
    assert_array_equal(memory.energy([[1, 0, 0], [1, 1, -1]]), [0, -3])
    assert memory.energy([1, 0, 0], cues=[1, 1, -1]) == 0
    assert memory.set_params(coding="bipolar").energy([1, 0, 0]) == 0
    assert memory.set_params(coding="binary").energy([1, 0, 0]) == memory.energy([1, -1, -1])


def test_minus_one_in_either_bam_layer_determines_meaning_of_zero():
    memory = mm.BAM().fit(PATTERNS, PATTERNS)
    unknown = np.zeros_like(PATTERNS)
    assert_array_equal(memory.recall(x=PATTERNS, y=unknown).y, PATTERNS)
    with pytest.raises(ValueError, match="coding"):
        memory.recall(x=BITS, y=unknown)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_false_is_inactive_in_frame_with_bipolar_columns(memory, create_frame):
    frame = create_frame(make_mixed_columns(PATTERNS))
    assert_array_equal(memory.fit(frame, frame).predict(frame), PATTERNS)
    states = (frame, frame) if isinstance(memory, mm.BAM) else (frame,)
    expected = clone(memory).fit(PATTERNS, PATTERNS).energy(*[PATTERNS] * len(states))
    assert_array_equal(memory.energy(*states), expected)
    with pytest.raises(ValueError, match="coding"):
        memory.predict(create_frame(make_mixed_columns(BITS)))


@pytest.mark.parametrize("model", [mm.HammingNet(), mm.ART1(vigilance=0.9)], ids=repr)
def test_binary_model_reads_frame_with_bool_and_bipolar_columns(model):
    frame = pl.DataFrame(make_mixed_columns(PATTERNS))
    assert_array_equal(clone(model).fit(frame).predict(frame), [0, 1, 2])


@pytest.mark.parametrize("create_series", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("cue", [PATTERNS[0], PATTERNS[0] > 0], ids=["bipolar", "bool"])
def test_series_is_one_row(memory, create_series, cue):
    result = memory.fit(PATTERNS, PATTERNS).predict(create_series(cue))
    assert_array_equal(result, PATTERNS[0], strict=True)


def test_reordered_series_raises(memory):
    frame = pd.DataFrame(PATTERNS)
    with pytest.raises(ValueError, match="same order"):
        memory.fit(frame, PATTERNS).predict(frame.iloc[0][::-1])


def test_binary_pattern_after_all_ones_error_names_coding(memory):
    memory.partial_fit([1, 1, 1], [1, 1, 1])
    with pytest.raises(ValueError, match="coding='binary'"):
        memory.partial_fit([1, 0, 1], [1, 0, 1])


def test_unsigned_stream_may_start_with_all_ones(memory):
    patterns = np.array([[1, 1, 1, 1], [1, 0, 1, 0]], np.uint8)
    expected = clone(memory).fit(patterns, patterns).predict(patterns)
    for pattern in patterns:
        memory.partial_fit(pattern, pattern)
    assert_array_equal(memory.predict(patterns), expected)


def test_duplicate_bool_couplings_equal_dense_values():
    W = scipy.sparse.coo_array(([True] * 4, ([0, 0, 1, 1], [1, 1, 0, 0])), (2, 2))
    assert_array_equal(mm.Hopfield.from_weights(W).weights_.toarray(), W.toarray())
    assert W.nnz == 4
