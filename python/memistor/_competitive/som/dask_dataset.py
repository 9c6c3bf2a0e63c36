"""Dask arrays as SOM input. Each chunk is processed on the worker that holds it."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, override

import numpy as np

import memistor._memistor as _native
from memistor._competitive.codebook import Assignment, Codebook
from memistor._competitive.som.dataset import BlockDataset, BlockReducer, concatenate_assignments
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray

if TYPE_CHECKING:
    from dask.delayed import Delayed

type DaskArray = Any
"""`dask.array.Array`. Dask is optional, and its array methods have no type annotations."""

_REDUCTION_FAN_IN = 8


def is_dask_array(X: object) -> bool:
    return hasattr(X, "to_delayed") and hasattr(X, "chunks")


def create_dataset(source: DenseOrCSR | DaskArray, dtype: np.dtype[np.floating]) -> BlockDataset:
    return DaskDataset(source, dtype) if is_dask_array(source) else BlockDataset(source, dtype)


def map_chunks(
    query: Callable[[BlockDataset], Array], source: DaskArray, dtype: np.dtype[np.floating]
) -> DaskArray:
    """Return a lazy Dask array of the per-sample results of `query`, computed in `dtype`."""
    placeholder = BlockDataset(np.zeros((1, source.shape[1]), source.dtype), dtype)
    empty_result = query(placeholder)[:0]
    source = source.rechunk({1: -1})
    column_chunks = [(length,) for length in empty_result.shape[1:]]
    return source.map_blocks(
        functools.partial(_query_chunk, query, dtype, empty_result),
        chunks=(source.chunks[0], *column_chunks),
        drop_axis=[1] if empty_result.ndim == 1 else [],
        meta=empty_result,
    )


def _query_chunk(
    query: Callable[[BlockDataset], Array],
    dtype: np.dtype[np.floating],
    empty_result: Array,
    chunk: DenseOrCSR,
) -> Array:
    return query(BlockDataset(chunk, dtype)) if chunk.shape[0] else empty_result


class DaskDataset(BlockDataset):
    """A dataset on Dask workers. Only each sample's winner and distance return to the client."""

    source: DaskArray

    def __init__(self, source: DaskArray, dtype: np.dtype[np.floating]) -> None:
        source = source.rechunk({1: -1})
        if np.isnan(source.shape[0]):
            source = source.copy().compute_chunk_sizes()
        if source.shape[0] == 0:
            raise ValueError("X has 0 samples; expected at least 1.")
        row_ranges = itertools.pairwise([0, *itertools.accumulate(source.chunks[0])])
        self._chunks: list[tuple[slice, Delayed]] = [
            (slice(start, stop), chunk)
            for (start, stop), chunk in zip(row_ranges, source.to_delayed().ravel(), strict=True)
            if stop > start
        ]
        super().__init__(source, dtype)

    @override
    def __getitem__(self, index: slice | IntArray) -> FloatArray:
        return BlockDataset(self.source[index].compute(), self.dtype)[:]

    @override
    def sum_over_blocks(self, reduce_block: BlockReducer, sample_weight: FloatArray) -> Array:
        tasks = self._create_tasks(
            BlockDataset.sum_over_blocks, reduce_block, sample_weight=sample_weight
        )
        return np.sum(_compute(tasks), axis=0)

    @override
    def assign_units(
        self,
        codebook: Codebook,
        sample_weight: FloatArray | None = None,
        *,
        compute_sums: bool = False,
        history: _native.SearchHistory | None = None,
    ) -> Assignment:
        if sample_weight is not None and (sample_weight == 1).all():
            sample_weight = None  # Avoids transferring them to the workers.
        assign_chunk = functools.partial(
            _assign_chunk, has_missing=self.has_missing, compute_sums=compute_sums
        )
        tasks = self._create_tasks(assign_chunk, codebook, sample_weight=sample_weight)
        # The sums are reduced on the workers, so the client receives one array, not one per chunk.
        total = _sum_as_tree([task.unit_sums for task in tasks]) if compute_sums else None
        parts, unit_sums = _compute(([_delay(_drop_unit_sums)(task) for task in tasks], total))
        return concatenate_assignments(parts, unit_sums)

    @override
    def find_two_nearest_units(self, codebook: Codebook) -> IntArray:
        tasks = self._create_tasks(BlockDataset.find_two_nearest_units, codebook)
        return np.concatenate(_compute(tasks))

    @override
    def _scan_values(self) -> None:
        summaries: list[_ChunkSummary] = _compute(self._create_tasks(_summarize_chunk))
        self.has_missing = any(summary.has_missing for summary in summaries)
        self.max_magnitude = max(summary.max_magnitude for summary in summaries)
        self.all_nan_indices = np.concatenate(
            [
                rows.start + summary.all_nan_indices
                for (rows, _), summary in zip(self._chunks, summaries, strict=True)
            ]
        )

    def _create_tasks(
        self,
        function: Callable[..., object],
        *args: object,
        sample_weight: FloatArray | None = None,
    ) -> list[Delayed]:
        """Create one task per chunk that calls `function(chunk_dataset, *args)`.

        If `sample_weight` is given, the chunk's part of it is appended to the arguments.
        """
        # A separate graph node, so that the codebook is sent to each worker only once.
        shared_call = _delay(_ChunkCall(function, self.dtype, args))
        tasks = []
        for rows, chunk in self._chunks:
            chunk_args = [] if sample_weight is None else [sample_weight[rows]]
            tasks.append(_delay(_call_on_chunk)(shared_call, chunk, *chunk_args))
        return tasks


class _ChunkCall(NamedTuple):
    function: Callable[..., object]
    dtype: np.dtype[np.floating]
    args: tuple[object, ...]


class _ChunkSummary(NamedTuple):
    has_missing: bool
    max_magnitude: float
    all_nan_indices: IntArray


def _call_on_chunk(call: _ChunkCall, chunk: DenseOrCSR, *chunk_args: object) -> object:
    return call.function(BlockDataset(chunk, call.dtype), *call.args, *chunk_args)


def _assign_chunk(
    dataset: BlockDataset,
    codebook: Codebook,
    sample_weight: FloatArray | None = None,
    *,
    has_missing: bool,
    compute_sums: bool,
) -> Assignment:
    # The whole array's flag gives the unit sums of all chunks the same number of columns.
    dataset.has_missing = has_missing
    return dataset.assign_units(codebook, sample_weight, compute_sums=compute_sums)


def _drop_unit_sums(assignment: Assignment) -> Assignment:
    return assignment._replace(unit_sums=None)


def _summarize_chunk(dataset: BlockDataset) -> _ChunkSummary:
    return _ChunkSummary(dataset.has_missing, dataset.max_magnitude, dataset.all_nan_indices)


def _sum_as_tree(terms: list[Delayed]) -> Delayed:
    while len(terms) > 1:
        groups = itertools.batched(terms, _REDUCTION_FAN_IN, strict=False)
        terms = [_delay(sum)(list(group)) for group in groups]
    return terms[0]


def _delay(value: object) -> Delayed:
    from dask.delayed import delayed

    return delayed(value, traverse=False)


def _compute(tasks: object) -> Any:
    """Compute the `Delayed` values in nested lists and tuples, in one pass over the graph."""
    from dask.base import compute

    return compute(tasks)[0]  # type: ignore[no-untyped-call]
