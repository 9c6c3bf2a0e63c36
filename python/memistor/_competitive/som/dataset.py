"""Training and query data that is read in blocks of rows, so that it is never copied as a whole."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._competitive.codebook import (
    Assignment,
    Codebook,
    accumulate_unit_sums,
    search_index,
)
from memistor._competitive.value_range import get_magnitude_limit, validate_points
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray
from memistor._validation import CSRIndices, as_contiguous, to_native_matrix, validate_sample_weight

type BlockReducer = Callable[[DenseOrCSR, FloatArray], Array]
"""Takes a block and its sample weights, and returns an array that can be summed over blocks."""

_VALUES_PER_BLOCK = 2**20
_MIN_ROWS_PER_BLOCK = 128
_MAX_VALUES_PER_SEGMENT = 2**18
"""Unit sums are added in segments of a power of two rows, as `unit_sums/segments.rs` defines."""
_MAX_DENSITY_FOR_SPARSE_SEARCH = 0.2
"""A CSR matrix with a larger fraction of stored values is searched faster as dense blocks."""


def get_rows_per_block(n_features: int) -> int:
    return max(_VALUES_PER_BLOCK // n_features, _MIN_ROWS_PER_BLOCK)


class BlockDataset:
    """The rows of an array, a memory map or a CSR matrix. Indexing returns them dense, in `dtype`.

    The constructor scans all values: NaN is a missing value, and infinity raises `ValueError`.
    """

    def __init__(self, source: DenseOrCSR, dtype: np.dtype[np.floating]) -> None:
        self.source = source
        self.dtype = dtype
        self.n_samples: int = source.shape[0]
        self.n_features: int = source.shape[1]
        self.has_missing = False
        self.max_magnitude = 0.0
        self.all_nan_indices: IntArray = np.empty(0, np.intp)
        self._is_zero_copy = (
            isinstance(source, np.ndarray)
            and source.dtype == dtype
            and ((flags := source.flags).c_contiguous and flags.aligned)
        )
        self._scan_values()

    def __getitem__(self, index: slice | IntArray) -> FloatArray:
        rows = self.source[index]
        dense_rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        return as_contiguous(dense_rows, self.dtype, "X")

    def iter_block_slices(self, block_size: int | None = None) -> Iterator[slice]:
        block_size = block_size or get_rows_per_block(self.n_features)
        for start in range(0, self.n_samples, block_size):
            yield slice(start, start + block_size)

    def drop_all_nan(self, values: Array) -> Array:
        """Remove the entries of the all-NaN samples from an array with one entry per sample."""
        return np.delete(values, self.all_nan_indices) if len(self.all_nan_indices) else values

    def resolve_sample_weight(self, sample_weight: ArrayLike | None) -> FloatArray:
        """Validate `sample_weight`, and return a copy that is 0 for the all-NaN samples."""
        validated = validate_sample_weight(sample_weight, self.n_samples)
        resolved = np.ones(self.n_samples) if validated is None else validated.copy()
        resolved[self.all_nan_indices] = 0
        if not resolved.any():
            raise ValueError(
                "X has only NaN in the samples with nonzero weight; expected at least one value."
            )
        return resolved

    def compute_mean(self, values: Array, sample_weight: ArrayLike | None = None) -> float:
        """Average an array with one entry per sample, ignoring the all-NaN samples."""
        values = self.drop_all_nan(values)
        if sample_weight is None and len(values):
            return float(values.sum(dtype=np.float64)) / len(values)
        weights = self.drop_all_nan(self.resolve_sample_weight(sample_weight))
        return float(np.average(values, weights=weights / weights.max()))

    def sum_over_blocks(self, reduce_block: BlockReducer, sample_weight: FloatArray) -> Array:
        """Sum the results of `reduce_block`. A sparse matrix without NaN is one CSR block."""
        if not self.has_missing and self._sparse_rows:
            values, _ = self._sparse_rows
            matrix: scipy.sparse.csr_array = self.source
            structure = (values, matrix.indices, matrix.indptr)
            return reduce_block(scipy.sparse.csr_array(structure, matrix.shape), sample_weight)
        total: Array = np.zeros(())
        for rows in self.iter_block_slices():
            total = total + reduce_block(self[rows], sample_weight[rows])
        return total

    def assign_units(
        self,
        codebook: Codebook,
        sample_weight: FloatArray | None = None,
        *,
        compute_sums: bool = False,
        history: _native.SearchHistory | None = None,
    ) -> Assignment:
        """Find the winner of each sample, and optionally the unit sums for a batch epoch.

        Successive calls whose codebooks have the same scaler are faster if they share a `history`.
        """
        if sample_weight is not None:
            sample_weight = as_contiguous(sample_weight, np.float64)
        unit_sums = None
        if compute_sums:
            n_weight_columns = self.n_features if self.has_missing else 1
            unit_sums = np.zeros((len(codebook.weights), self.n_features + n_weight_columns))
        index = codebook.build_index(self.n_samples)
        if sparse_rows := self._get_searchable_sparse_rows(index):
            values, csr_indices = sparse_rows
            assignment = search_index(index, values, csr_indices, has_missing=False)
            if unit_sums is not None:
                winners = assignment.winners
                accumulate_unit_sums(unit_sums, values, winners, sample_weight, csr_indices)
            return assignment._replace(unit_sums=unit_sums)
        block_assignments = []
        for rows, block in self._iter_blocks(keep_segments=compute_sums):
            nearest = index.assign_samples(
                block,
                sums=unit_sums,
                sample_weight=None if sample_weight is None else sample_weight[rows],
                has_missing=self.has_missing,
                history=history if history and self._is_zero_copy else _native.SearchHistory(),
            )
            block_assignments.append(Assignment(nearest["indices"], nearest["distances"]))
        return concatenate_assignments(block_assignments, unit_sums)

    def find_two_nearest_units(self, codebook: Codebook) -> IntArray:
        """Return the indices of each sample's nearest and second-nearest unit."""
        index = codebook.build_index(self.n_samples)
        if sparse_rows := self._get_searchable_sparse_rows(index):
            return index.find_nearest_two(*sparse_rows)
        return self._map_blocks(index.find_nearest_two)

    def compute_distances(self, codebook: Codebook) -> FloatArray:
        """Return the distance matrix of shape (n_samples, n_units)."""
        return self._map_blocks(codebook.build_index(self.n_samples).compute_distances)

    @functools.cached_property
    def _sparse_rows(self) -> tuple[FloatArray, CSRIndices | None] | None:
        """The stored values and the indices of a sufficiently sparse CSR matrix."""
        source = self.source
        if isinstance(source, np.ndarray):
            return None
        is_canonical_csr = getattr(source, "format", None) == "csr" and source.has_canonical_format
        max_value_count = _MAX_DENSITY_FOR_SPARSE_SEARCH * self.n_samples * self.n_features
        if not is_canonical_csr or source.size > max_value_count:
            return None
        values, csr_indices = to_native_matrix(source)
        return as_contiguous(values, self.dtype, "X"), csr_indices

    def _get_searchable_sparse_rows(
        self, index: _native.NearestNeighbors
    ) -> tuple[FloatArray, CSRIndices | None] | None:
        """Return the rows in the form that `index` searches without making them dense, if any."""
        if self._is_zero_copy or self.has_missing or not index.supports_sparse_queries():
            return None
        return self._sparse_rows

    def _map_blocks(self, function: Callable[[FloatArray], Array]) -> Array:
        """Stack the results of `function`, holding only one block's result beside the output."""
        blocks = self._iter_blocks()
        rows, block = next(blocks)
        first_result = function(block)
        if len(first_result) == self.n_samples:
            return first_result
        output = np.empty((self.n_samples, *first_result.shape[1:]), first_result.dtype)
        output[rows] = first_result
        for rows, block in blocks:
            output[rows] = function(block)
        return output

    def _iter_blocks(self, *, keep_segments: bool = False) -> Iterator[tuple[slice, FloatArray]]:
        """Yield blocks for operations whose result does not depend on the block size.

        An array that needs no conversion is a single block. With `keep_segments`, no block divides
        a segment of the unit sums.
        """
        if self._is_zero_copy:
            return iter([(slice(None), self.source)])
        block_size = get_rows_per_block(self.n_features)
        if keep_segments:
            block_size = max(block_size, _MAX_VALUES_PER_SEGMENT // self.n_features)
            block_size = 1 << (block_size.bit_length() - 1)
        return ((rows, self[rows]) for rows in self.iter_block_slices(block_size))

    def _scan_values(self) -> None:
        """Set `has_missing`, `max_magnitude` and `all_nan_indices`, and reject too large values."""
        source = self.source
        limit = get_magnitude_limit(self.n_features, self.dtype)
        # Without NaN, one pass over the stored values is enough.
        if self._is_zero_copy or getattr(source, "has_canonical_format", False):
            values = source if self._is_zero_copy else as_contiguous(source.data, self.dtype, "X")
            if (magnitude := _native.compute_max_abs(values)) < limit:
                self.max_magnitude = magnitude
                return
        all_nan_indices = []
        for rows in self.iter_block_slices():
            block = self[rows]
            magnitude = _native.compute_max_abs(block)
            if math.isnan(magnitude):
                candidates = np.flatnonzero(np.isnan(block[:, 0]))
                is_all_nan = np.isnan(block[candidates]).all(axis=1)
                all_nan_indices.append(rows.start + candidates[is_all_nan])
                magnitude = float(np.fmax.reduce(np.abs(block), axis=None, initial=0))
            if magnitude >= limit:
                # Raises the error for the large value, which a NaN would otherwise mask.
                validate_points(np.where(np.isnan(block), 0, block), "X", self.dtype)
            self.max_magnitude = max(self.max_magnitude, magnitude)
        if all_nan_indices:
            self.has_missing = True
            self.all_nan_indices = np.concatenate(all_nan_indices)


def concatenate_assignments(parts: list[Assignment], unit_sums: FloatArray | None) -> Assignment:
    """Join the assignments of consecutive blocks, whose total unit sums are `unit_sums`."""
    if len(parts) == 1:
        return Assignment(parts[0].winners, parts[0].distances, unit_sums)
    winners = np.concatenate([part.winners for part in parts])
    distances = np.concatenate([part.distances for part in parts])
    return Assignment(winners, distances, unit_sums)
