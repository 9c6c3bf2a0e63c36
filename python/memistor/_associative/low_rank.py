"""The pseudoinverse rule's weights as an orthonormal basis of the patterns."""

from functools import cached_property
from typing import Literal

import numpy as np
import scipy.linalg

import memistor._memistor as _native
from memistor._config import limit_blas_threads
from memistor._state import State
from memistor._training import ProgressCallback
from memistor._typing import FloatArray
from memistor._validation.constraints import ArrayOfShape, Constraint
from memistor._validation.encoding import StateArray, set_read_only

_MAX_UNITS_FOR_MATRIX = 1024
_MAX_UNITS_PER_PATTERN_FOR_MATRIX = 16
_PATTERNS_PER_BLOCK = 32
_MIN_RELATIVE_RESIDUAL = 1e-8
"""A pattern is linearly dependent on the others if its residual has a smaller relative norm."""


class LowRankCouplings(State):
    """The weights `basis @ basis.T`, without the diagonal."""

    basis: FloatArray
    """Orthonormal float64 columns that span the patterns, of shape (n_units, rank)."""

    @property
    def learning_rule(self) -> Literal["pseudoinverse"]:
        """Only this rule produces a projection."""
        return "pseudoinverse"

    @cached_property
    def native(self) -> _native.LowRankCouplings:
        """A copy of the basis in the extension module's layout."""
        return _native.LowRankCouplings(np.ascontiguousarray(self.basis))

    def to_weight_matrix(self) -> FloatArray:
        """Return the read-only weight matrix."""
        with limit_blas_threads():
            weights = self.basis @ self.basis.T
        np.fill_diagonal(weights, 0)
        return set_read_only(weights)

    def get_constraints(self, path: str, n_units: int) -> dict[str, Constraint]:
        return {f"{path}.basis": ArrayOfShape(n_units, None, dtype=np.float64)}


def prefers_low_rank(n_patterns: int, n_units: int) -> bool:
    """Return whether a basis takes so much less memory than the matrix that it replaces it."""
    return n_units > max(_MAX_UNITS_FOR_MATRIX, _MAX_UNITS_PER_PATTERN_FOR_MATRIX * n_patterns)


def extend_basis(
    basis: FloatArray, patterns: StateArray, report_progress: ProgressCallback | None
) -> FloatArray:
    """Return `basis` with additional columns, so that it spans the −1/+1 rows of `patterns`."""
    min_residual = _MIN_RELATIVE_RESIDUAL * np.sqrt(len(basis))
    with limit_blas_threads():
        for start in range(0, len(patterns), _PATTERNS_PER_BLOCK):
            residuals = patterns[start : start + _PATTERNS_PER_BLOCK].T.astype(np.float64)
            # The second pass removes what cancellation leaves of the first.
            for _ in range(2):
                residuals -= basis @ (basis.T @ residuals)
            q, r, _ = scipy.linalg.qr(residuals, mode="economic", pivoting=True)
            basis = np.hstack([basis, q[:, np.abs(r.diagonal()) > min_residual]])
            if report_progress:
                report_progress(start + residuals.shape[1])
    return np.ascontiguousarray(basis)
