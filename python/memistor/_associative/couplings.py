"""Real-valued symmetric weights of a Hopfield network, dense or sparse."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse

import memistor._memistor as _native
from memistor._state import State
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray, MatrixLike
from memistor._validation import as_finite_array, validate_features
from memistor._validation.constraints import ArrayOfShape, Constraint
from memistor._validation.encoding import set_read_only
from memistor._validation.sparse import to_canonical_coo

MAX_WEIGHT_MAGNITUDE = 1e150


class DenseCouplings(State):
    """A dense weight matrix."""

    matrix: FloatArray
    """Symmetric float64 weights of shape (n_units, n_units). Recall ignores the diagonal."""
    learning_rule: Literal["storkey", "pseudoinverse"] | None
    """The rule that computed `matrix`, or None if it was passed to `from_weights`."""

    @cached_property
    def native(self) -> _native.Couplings:
        """A copy of the weights in the extension module's layout."""
        return _native.Couplings.from_dense(self.matrix)

    def to_weight_matrix(self) -> FloatArray:
        """Return a read-only copy with a zero diagonal."""
        weights = self.matrix.copy()
        np.fill_diagonal(weights, 0)
        return set_read_only(weights)

    def get_constraints(self, path: str, n_units: int) -> dict[str, Constraint]:
        return {f"{path}.matrix": ArrayOfShape(n_units, n_units, dtype=np.float64)}


class SparseCouplings(State):
    """A symmetric weight matrix in SciPy's CSR format, without diagonal entries."""

    data: FloatArray
    """The float64 weights, of shape (n_nonzero,)."""
    indices: IntArray
    """The int64 column index of each weight, of shape (n_nonzero,)."""
    indptr: IntArray
    """The int64 offset of each row in `data`, of shape (n_units + 1,)."""

    @property
    def learning_rule(self) -> None:
        """No learning rule produces sparse weights."""
        return None

    @cached_property
    def native(self) -> _native.Couplings:
        """A copy of the weights in the extension module's layout."""
        return _native.Couplings.from_csr(self.data, self.indices, self.indptr)

    def to_weight_matrix(self) -> scipy.sparse.csr_array:
        """Return a copy with read-only values."""
        n_units = len(self.indptr) - 1
        arrays = self.data, self.indices, self.indptr
        weights = scipy.sparse.csr_array(arrays, (n_units, n_units), copy=True)
        weights.check_format()
        set_read_only(weights.data)
        return weights

    def get_constraints(self, path: str, n_units: int) -> dict[str, Constraint]:
        return {
            f"{path}.data": ArrayOfShape(None, dtype=np.float64),
            f"{path}.indices": ArrayOfShape(len(self.data), dtype=np.int64),
            f"{path}.indptr": ArrayOfShape(n_units + 1, dtype=np.int64),
        }


def validate_couplings(W: MatrixLike) -> tuple[DenseCouplings | SparseCouplings, FloatArray]:
    """Return an exactly symmetric copy of `W`, and its diagonal.

    `W` must be symmetric up to rounding error.
    """
    is_sparse = scipy.sparse.issparse(W)
    matrix: Any = W if is_sparse else validate_features(W, name="W")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(f"W must be a non-empty square matrix; got shape {matrix.shape}.")
    return _symmetrize_sparse(to_canonical_coo(matrix)) if is_sparse else _symmetrize_dense(matrix)


def _symmetrize_dense(W: Array) -> tuple[DenseCouplings, FloatArray]:
    weights = as_finite_array(W, "W", np.float64, max_magnitude=MAX_WEIGHT_MAGNITUDE)
    symmetric = _native.transpose_matrix(weights)
    if not np.array_equal(symmetric, weights):
        asymmetry = weights - symmetric
        np.abs(asymmetry, out=asymmetry)
        np.fill_diagonal(symmetric, 0)
        _check_asymmetry(weights, asymmetry, W.dtype, _native.compute_max_abs(symmetric))
        symmetric += weights
        symmetric /= 2
    return DenseCouplings(matrix=symmetric, learning_rule=None), weights.diagonal()


def _symmetrize_sparse(W: scipy.sparse.coo_array) -> tuple[SparseCouplings, FloatArray]:
    values = as_finite_array(W.data, "W", np.float64, max_magnitude=MAX_WEIGHT_MAGNITUDE)
    is_diagonal = W.row == W.col
    diagonal = np.bincount(W.row[is_diagonal], values[is_diagonal], minlength=W.shape[0])
    weights = scipy.sparse.csr_array((np.where(is_diagonal, 0, values), W.coords), W.shape)
    asymmetry = weights - weights.T
    if asymmetry.nnz:
        _check_asymmetry(weights, abs(asymmetry), W.dtype, _native.compute_max_abs(weights.data))
        weights = scipy.sparse.csr_array((weights + weights.T) / 2)
    weights.eliminate_zeros()
    couplings = SparseCouplings(
        data=weights.data,
        indices=weights.indices.astype(np.int64),
        indptr=weights.indptr.astype(np.int64),
    )
    return couplings, np.asarray(diagonal, np.float64)


def _check_asymmetry(
    weights: DenseOrCSR, asymmetry: DenseOrCSR, input_dtype: np.dtype[Any], max_weight: float
) -> None:
    """Raise if `asymmetry`, which is `|W − Wᵀ|`, exceeds the rounding error of `input_dtype`.

    `max_weight` is the largest magnitude off the diagonal.
    """
    epsilon = float(np.finfo(input_dtype if input_dtype.kind == "f" else np.float64).eps)
    if asymmetry.max() > epsilon**0.75 * max_weight:
        row, column = divmod(int(asymmetry.argmax()), asymmetry.shape[1])
        raise ValueError(
            f"W must be symmetric; got W[{row}, {column}] = {weights[row, column]} "
            f"and W[{column}, {row}] = {weights[column, row]}."
        )
