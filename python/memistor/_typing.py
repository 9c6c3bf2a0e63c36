"""Type aliases that are used throughout the package."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]

type SparseMatrix = scipy.sparse.sparray | scipy.sparse.spmatrix
type DenseOrCSR = Array | scipy.sparse.csr_array
"""A validated feature matrix."""
type MatrixLike = ArrayLike | SparseMatrix
"""An array, nested lists, a data frame or a SciPy sparse matrix."""

type RandomStateLike = int | np.random.RandomState | np.random.Generator | None
type Callback = Callable[[Any], object] | None
type PathLike = str | os.PathLike[str]
