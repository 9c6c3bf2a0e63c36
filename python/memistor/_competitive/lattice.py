"""The grid on which the units of a Kohonen layer are arranged."""

import math
from collections.abc import Sequence

import numpy as np

import memistor._memistor as _native
from memistor._state import State
from memistor._validation.constraints import NONE, POSITIVE_INT, SequenceOf

type ShapeLike = int | Sequence[int]

FITTED_SHAPE_CONSTRAINT = SequenceOf(POSITIVE_INT, 1, 2)
SHAPE_CONSTRAINT = NONE | POSITIVE_INT | FITTED_SHAPE_CONSTRAINT


class Lattice(State):
    """The size and topology of a grid. Unit `row * n_columns + column` is at `(row, column)`."""

    shape: tuple[int, ...]
    """`(n_rows, n_columns)`, or `(n_units,)` for a line."""
    is_hexagonal: bool = False
    """Whether the cells are hexagons rather than squares."""
    wrap: tuple[bool, bool] = (False, False)
    """Whether the row axis and the column axis are periodic."""

    @property
    def grid_shape(self) -> tuple[int, int]:
        """`(n_rows, n_columns)`. A line is a single row."""
        n_rows = self.shape[0] if len(self.shape) == 2 else 1
        return n_rows, self.shape[-1]

    @property
    def n_units(self) -> int:
        return math.prod(self.shape)

    @property
    def diameter(self) -> float:
        """The length of the longer axis in units, where a periodic axis counts half its length."""
        axes = zip(self.grid_shape, self.wrap, strict=True)
        return max(length / 2 if is_periodic else length for length, is_periodic in axes)

    def to_native(self) -> _native.Lattice:
        """Build the extension's lattice. Raise `ValueError` if it is too large or cannot wrap."""
        return _native.Lattice(self.grid_shape, hexagonal=self.is_hexagonal, wrap=self.wrap)


def normalize_shape(shape: ShapeLike) -> tuple[int, ...]:
    """Convert a valid `shape` parameter to a tuple of Python integers."""
    return tuple(int(length) for length in np.atleast_1d(shape))


def get_default_unit_count(n_samples: float) -> int:
    """Return 5·√n_samples, the common heuristic for the size of a SOM."""
    return math.ceil(5 * math.sqrt(n_samples))
