"""Feature matrices for the models that keep sparse input sparse."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from memistor._typing import Array, DenseOrCSR, IntArray, MatrixLike, SparseMatrix
from memistor._validation import containers
from memistor._validation.arrays import as_contiguous, as_finite_array
from memistor._validation.features import match_anndata_features, validate_features

_SKLEARN_OPTIONS = {"accept_sparse": "csr", "ensure_all_finite": False}


class CSRIndices(NamedTuple):
    """The structure of a CSR matrix, in the form that the extension module reads."""

    row_ranges: IntArray
    """Each row's start and end offset in `columns`, of shape (n_rows, 2)."""
    columns: IntArray
    column_count: int


def validate_features_allow_sparse(
    X: MatrixLike, model: BaseEstimator, *, reset: bool = False
) -> DenseOrCSR:
    """Like `validate_features`, but return sparse input as CSR with sorted, unique indices."""
    if type(X) is np.ndarray:
        return validate_features(X, model, reset=reset)
    is_anndata = containers.is_anndata(X)
    matrix: Any = containers.read_anndata_matrix(X, "X") if is_anndata else X
    if not scipy.sparse.issparse(matrix):
        return validate_features(X, model, reset=reset)
    if is_anndata:
        match_anndata_features(X, model, reset)
        return _to_canonical_csr(check_array(matrix, **_SKLEARN_OPTIONS))
    # scikit-learn's validation costs more than a whole small call.
    matches_model = (
        not reset
        and matrix.format == "csr"
        and matrix.shape[0] > 0
        and matrix.shape[1:] == (model.n_features_in_,)
        and not hasattr(model, "feature_names_in_")
    )
    if not matches_model:
        matrix = validate_data(model, X, reset=reset, **_SKLEARN_OPTIONS)
    return _to_canonical_csr(matrix)


def _to_canonical_csr(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def to_canonical_coo(matrix: SparseMatrix) -> scipy.sparse.coo_array:
    """Return the entries of `matrix.toarray()`: duplicates are added in the matrix's own dtype."""
    return _to_canonical_csr(matrix.tocsr()).tocoo()


def as_finite_matrix(
    X: DenseOrCSR, dtype: DTypeLike | None, *, max_magnitude: float = math.inf
) -> DenseOrCSR:
    """Apply `as_finite_array` to a dense matrix, or to the stored values of a CSR matrix."""
    if isinstance(X, np.ndarray):
        return as_finite_array(X, "X", dtype, max_magnitude=max_magnitude)
    values = as_finite_array(X.data, "X", dtype, max_magnitude=max_magnitude)
    if values is X.data:
        return X
    return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)


def to_native_matrix(X: DenseOrCSR) -> tuple[Array, CSRIndices | None]:
    """Return the values and, for CSR, the indices, in the form that the extension module reads."""
    if isinstance(X, np.ndarray):
        return X, None
    row_ranges = as_contiguous(X.indptr, np.int64).repeat(2)[1:-1].reshape(-1, 2)
    return X.data, CSRIndices(row_ranges, as_contiguous(X.indices, np.int64), X.shape[1])
