"""The energy of a Hopfield network as a function of spins ±1, which annealing works on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

import memistor._memistor as _native
from memistor._associative.couplings import DenseCouplings, SparseCouplings
from memistor._associative.thresholds import MAX_MAGNITUDE
from memistor._pattern_store import PatternStore
from memistor._typing import FloatArray
from memistor._validation.encoding import Coding, StateArray

_MAX_UNITS_FOR_HEBB_MATRIX = 2000
_MAX_UNITS_PER_PATTERN_FOR_HEBB_MATRIX = 16
"""Beyond both limits, Hebb weights stay patterns, which is faster and takes far less memory."""


@dataclass(frozen=True)
class _HebbWeights:
    patterns: StateArray
    """The values ±1, of shape (n_units, n_patterns)."""


type _Weights = DenseCouplings | SparseCouplings | _HebbWeights


@dataclass(frozen=True)
class SpinModel:
    """A network whose energy is `(−½·sᵀWs + θᵀs) / scale` plus a constant."""

    weights: _Weights
    thresholds: FloatArray
    scale: float

    @classmethod
    def from_network(
        cls,
        couplings: DenseCouplings | SparseCouplings | PatternStore,
        thresholds: FloatArray,
        units: Coding,
        scale: float,
    ) -> Self:
        """Convert a network whose weights and thresholds are `scale` times the public ones.

        `thresholds` has one value per unit, and patterns stand for their Hebb weights.
        """
        weights = _get_hebb_weights(couplings) if isinstance(couplings, PatternStore) else couplings
        thresholds = thresholds.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        if units == "binary":
            # Substitute y = (s + 1) / 2.
            row_sums = _multiply_weights(weights, np.ones((1, len(thresholds))))[0]
            return cls(weights, 2 * thresholds - row_sums, 4 * scale)
        return cls(weights, thresholds, scale)

    def to_native(self, n_reads: int) -> _native.IsingProblem:
        match self.weights:
            case DenseCouplings(matrix=matrix):
                return _native.IsingProblem(matrix, self.thresholds, read_count=n_reads)
            case SparseCouplings(data=data, indices=indices, indptr=indptr):
                arrays = data, indices, indptr
                return _native.IsingProblem(arrays, self.thresholds, read_count=n_reads)
            case _HebbWeights(patterns):
                return _native.IsingProblem.from_patterns(patterns, self.thresholds)

    def compute_flip_energies(self, spins: StateArray) -> FloatArray:
        """Return the change in energy for a flip of each spin in each row of `spins`."""
        values = spins.astype(np.float64)
        return 2 * values * (_multiply_weights(self.weights, values) - self.thresholds) / self.scale


def _get_hebb_weights(patterns: PatternStore) -> DenseCouplings | _HebbWeights:
    n_units = patterns.n_bits
    max_units = max(
        _MAX_UNITS_FOR_HEBB_MATRIX, _MAX_UNITS_PER_PATTERN_FOR_HEBB_MATRIX * len(patterns)
    )
    if n_units > max_units:
        return _HebbWeights(np.ascontiguousarray(patterns.unpack("bipolar").T))
    matrix = patterns.native.compute_hebb_weights(patterns.native, 1.0)
    return DenseCouplings(matrix=matrix, learning_rule=None)


def _multiply_weights(weights: _Weights, rows: FloatArray) -> FloatArray:
    """Return `rows @ W`. Unlike BLAS, einsum rounds in the same way for every thread count."""
    match weights:
        case DenseCouplings(matrix=matrix):
            return np.einsum("ij,kj->ki", matrix, rows) - matrix.diagonal() * rows
        case SparseCouplings(data=data, indices=indices, indptr=indptr):
            sparse_matrix = scipy.sparse.csr_array((data, indices, indptr), (rows.shape[1],) * 2)
            sparse_matrix.check_format()
            return (sparse_matrix @ rows.T).T
        case _HebbWeights(patterns):
            overlaps = np.einsum("ip,ki->kp", patterns, rows)
            return np.einsum("ip,kp->ki", patterns, overlaps) - patterns.shape[1] * rows
