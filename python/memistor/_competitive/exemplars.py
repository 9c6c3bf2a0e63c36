"""The exemplars of a `HammingNet`: their packed formats, their labels and their search index."""

import math
from dataclasses import field

import numpy as np

import memistor._memistor as _native
from memistor._ffi import HammingSearch
from memistor._pattern_store import AppendBuffer, PatternStore
from memistor._state import State
from memistor._typing import Array
from memistor._validation import as_contiguous, as_finite_array
from memistor._validation.encoding import PackedArray

MAX_BITS = 2**28 - 8
PACKED_DTYPES = (np.uint8, np.int8, np.uint64)

_SCANS_PER_INDEX_BUILD = 8
"""Building the index takes about as long as this many queries that scan every exemplar."""
_QUERIES_PER_SCAN = 64
"""Without an index, a batch of this many queries loses about the time of one scan."""
_MAX_SMALL_INDEX_BYTES = 2**20
"""An index of this size causes few page faults, so any batch amortizes it."""


class ExemplarState(State):
    """The stored exemplars of a `HammingNet`."""

    patterns: PatternStore
    """The exemplars as packed bits."""
    is_labeled: bool
    """Whether `labels_` holds the user's labels rather than the indices of the exemplars."""
    label_buffer: AppendBuffer | None = field(init=False, default=None, repr=False)
    index: _native.HammingIndex | None = field(init=False, default=None, repr=False)
    scanned_pair_count: int = field(init=False, default=0, repr=False)

    def prepare_search(self, n_queries: int, is_jaccard: bool) -> HammingSearch:
        """Return the arguments of a search, and rebuild the index if that has become worthwhile.

        Exemplars that the index lacks are scanned, until the scans have cost as much as a rebuild.
        Alternating appends and queries therefore do not copy the index each time.
        """
        packed = self.patterns.packed
        n_unindexed = len(packed) - (self.index.exemplar_count if self.index else 0)
        is_small = packed.nbytes <= _MAX_SMALL_INDEX_BYTES
        n_scans = n_queries if is_small else math.ceil(n_queries / _QUERIES_PER_SCAN)
        self.scanned_pair_count += n_scans * n_unindexed
        if self.scanned_pair_count > _SCANS_PER_INDEX_BUILD * len(packed):
            self.index = _native.HammingIndex(packed)
            self.scanned_pair_count = 0
        return HammingSearch(packed, self.index, is_jaccard)


def convert_to_bytes(rows: Array, bytes_per_column: int, name: str) -> PackedArray:
    """Return the bytes of packed `rows`, whose columns are bytes or uint64 words."""
    if bytes_per_column == 1 and rows.dtype == np.int8:
        return as_contiguous(rows, np.int8, name).view(np.uint8)
    dtype = np.dtype(f"<u{bytes_per_column}")
    expected = "bytes from 0 to 255" if bytes_per_column == 1 else "uint64 words"
    # A float has too few digits for a word.
    if rows.dtype.kind == "b" or (rows.dtype.kind == "f" and bytes_per_column > 1):
        raise ValueError(f"{name} must be {expected} with packed=True; got dtype {rows.dtype}.")
    converted = as_contiguous(rows, dtype, name)
    if converted is not rows and not np.array_equal(converted, rows):
        as_finite_array(rows, name)  # Raises the usual error for NaN and infinity.
        is_wide = bytes_per_column == 1 and rows.dtype.kind in "iu" and rows.itemsize > 1
        hint = " If its integers are wider codes, pass `.view(np.uint8)` of it." if is_wide else ""
        raise ValueError(
            f"{name} must be {expected} with packed=True; got {rows[converted != rows][0]}.{hint}"
        )
    return converted.view(np.uint8)


def promote_labels(labels: Array, stored_labels: Array) -> Array:
    """Return `labels` in a dtype that represents both them and `stored_labels` exactly."""
    kinds = {labels.dtype.kind, stored_labels.dtype.kind}
    if isinstance(labels[0], str | bytes) != isinstance(stored_labels[0], str | bytes):
        raise _make_mixed_labels_error(labels, stored_labels)
    try:
        dtype = np.result_type(labels, stored_labels)
    except TypeError:
        raise _make_mixed_labels_error(labels, stored_labels) from None
    # NumPy promotes int64 with uint64 to float64, which merges large integers.
    if dtype.kind == "f" and "f" not in kinds:
        signed_labels = labels if labels.dtype.kind == "i" else stored_labels
        dtype = np.dtype(np.uint64 if signed_labels.min() >= 0 else object)
    elif dtype.kind == "f" and kinds != {"f"}:
        integers = stored_labels if labels.dtype.kind == "f" else labels
        if max(int(integers.max()), -int(integers.min())) > 2 ** np.finfo(dtype).nmant:
            dtype = np.dtype(object)
    return labels.astype(dtype, copy=False)


def _make_mixed_labels_error(labels: Array, stored_labels: Array) -> ValueError:
    return ValueError(
        f"y has dtype {labels.dtype}, but the stored labels have dtype {stored_labels.dtype}; "
        "expected all strings or all numbers."
    )
