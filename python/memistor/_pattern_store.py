"""Bit-packed pattern storage for the associative memories and the Hamming network."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import memistor._memistor as _native
from memistor._state import State
from memistor._typing import Array
from memistor._validation.constraints import ArrayOfShape, Constraint, IntegerInterval
from memistor._validation.encoding import Coding, PackedArray, StateArray, unpack_patterns

_GROWTH_FACTOR = 2


@dataclass(eq=False)
class AppendBuffer:
    """An over-allocated array. Every array that `append_rows` returns is a prefix of one."""

    rows: Array
    used_row_count: int

    def can_append(self, array: Array, new_rows: Array) -> bool:
        """Return whether `array` is the used prefix, and `new_rows` fit after it."""
        return (
            array.base is self.rows
            and array.flags.c_contiguous
            and array.dtype == new_rows.dtype
            and len(array) == self.used_row_count
            and len(array) + len(new_rows) <= len(self.rows)
        )


def append_rows(
    array: Array, new_rows: Array, buffer: AppendBuffer | None
) -> tuple[Array, AppendBuffer]:
    """Return `array` followed by `new_rows`, in their dtype, and the buffer for the next call.

    The amortized time is proportional to `new_rows`. No existing array is modified.
    """
    start = len(array)
    end = start + len(new_rows)
    if buffer is None or not buffer.can_append(array, new_rows):
        capacity = max(end, _GROWTH_FACTOR * start)
        buffer = AppendBuffer(np.empty((capacity, *array.shape[1:]), new_rows.dtype), start)
        buffer.rows[:start] = array
    buffer.used_row_count = end
    buffer.rows[start:end] = new_rows
    return buffer.rows[:end], buffer


class PatternStore(State):
    """An immutable sequence of bit patterns, with amortized constant-time append.

    `with_rows` returns a new store and never overwrites a row of an existing one, so a model
    rolls back by keeping its previous store. The constructor does not copy `packed`.
    """

    packed: PackedArray
    """The patterns as `np.packbits` rows, of shape (n_patterns, ceil(n_bits / 8))."""
    n_bits: int
    """The number of bits per pattern."""
    buffer: AppendBuffer | None = field(init=False, default=None, repr=False)

    def __len__(self) -> int:
        return len(self.packed)

    @cached_property
    def native(self) -> _native.Patterns:
        """A copy of the patterns in the extension module's layout."""
        return _native.Patterns(self.packed, self.n_bits)

    def with_rows(self, packed_rows: PackedArray) -> PatternStore:
        """Return a store of these patterns followed by a copy of `packed_rows`."""
        packed, buffer = append_rows(self.packed, packed_rows, self.buffer)
        store = PatternStore(packed=packed, n_bits=self.n_bits)
        store.buffer = buffer
        return store

    def unpack(self, coding: Coding) -> StateArray:
        """Return the patterns as a new array of shape (n_patterns, n_bits)."""
        return unpack_patterns(self.packed, self.n_bits, coding)

    def get_constraints(
        self, path: str, n_bits: int, n_patterns: int | None = None
    ) -> dict[str, Constraint]:
        """Return the state constraints for a non-empty store at the attribute path `path`."""
        n_rows = max(len(self) if n_patterns is None else n_patterns, 1)
        return {
            f"{path}.n_bits": IntegerInterval(n_bits, n_bits),
            f"{path}.packed": ArrayOfShape(n_rows, (n_bits + 7) // 8, dtype=np.uint8),
        }
