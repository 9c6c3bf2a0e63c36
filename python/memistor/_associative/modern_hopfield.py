"""The Hopfield network with continuous states and a softmax update."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, set_public_module, transactional_fit
from memistor._ffi import SoftmaxRecall
from memistor._random import create_rng
from memistor._training.loop import emit_convergence_warning
from memistor._typing import BoolArray, FloatArray, IntArray, MatrixLike
from memistor._validation import (
    add_batch_axis,
    as_finite_array,
    build_result,
    check_fitted,
    validate_features,
)
from memistor._validation.constraints import (
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_INT,
    ArrayOfShape,
    Constraint,
    OneOf,
    validate_parameter,
)
from memistor._validation.encoding import set_read_only

_DEFAULT_MAX_ITER = 100
_DEFAULT_TOL = 1e-5
_MAX_SEPARATION_SAMPLE_COUNT = 2048


@set_public_module
@dataclass(frozen=True, eq=False)
class ModernHopfieldRecall:
    """The result of `ModernHopfield.recall`.

    For a single 1-D cue, the arrays have no `n_cues` axis.

    Attributes
    ----------
    states : ndarray of shape (n_cues, n_units)
        The final states, in the dtype of the stored patterns.
    energy : ndarray of shape (n_cues,)
        The energy of the final states.
    n_iter : ndarray of shape (n_cues,)
        The number of updates, including the last one, whose change is within the tolerance.
    converged : ndarray of shape (n_cues,)
        Whether the last change was within the tolerance.
    trace : ndarray of shape (n_cues, max(n_iter), n_units) or None
        With `trace=True`, the state after each update. A cue that finishes early repeats its
        final state.
    """

    states: FloatArray
    energy: FloatArray
    n_iter: IntArray
    converged: BoolArray
    trace: FloatArray | None


@dataclass(frozen=True)
class _Normalization:
    """The center of the patterns' bounding box, and a power of two that bounds its half-width."""

    center: FloatArray
    scale: float


@register_model
class ModernHopfield(BaseModel):
    """A memory of real-valued patterns, whose update is a softmax-weighted mean of them.

    A state y becomes `Σ softmax(−½·β·‖y − x‖²)·x` over the patterns x. For patterns of equal norm,
    the weights are `softmax(β·x·y)`. The distance keeps patterns of a smaller norm stable too.

    Parameters
    ----------
    beta : float or "auto", default="auto"
        The inverse temperature β. A low value merges similar patterns into their mean. "auto"
        separates the two nearest distinct patterns to within rounding error.

    Attributes
    ----------
    patterns_ : ndarray of shape (n_patterns, n_units)
        The stored patterns, read-only: float32 for float32 input, and otherwise float64.
    beta_ : float
        The inverse temperature in use.
    n_features_in_ : int
        The number of units.
    feature_names_in_ : ndarray of shape (n_units,)
        The column names, if the patterns were a data frame with string column names.

    See Also
    --------
    DenseMemory : A memory of binary patterns with a polynomial energy.

    References
    ----------
    H. Ramsauer et al. (2021). Hopfield networks is all you need. ICLR.

    Examples
    --------
    >>> ModernHopfield().fit([[1.0, 2.0], [10.0, 20.0]]).predict([2.0, 1.0])
    array([1., 2.])
    """

    n_features_in_: int
    """The number of units."""
    patterns_: FloatArray
    """The stored patterns, of shape (n_patterns, n_units)."""
    beta_: float
    """The inverse temperature."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {"beta": OneOf("auto") | POSITIVE}

    def __init__(self, beta: float | Literal["auto"] = "auto") -> None:
        self.beta = beta

    @transactional_fit
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Store patterns, replacing any stored earlier.

        Parameters
        ----------
        X : array-like of shape (n_patterns, n_units) or (n_units,)
            The patterns.
        y : None
            Ignored. It exists for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._reset_fitted_state()
        batch, _ = add_batch_axis(X, "patterns")
        matrix = validate_features(batch, self, reset=True, name="patterns")
        max_magnitude = 1e37 if matrix.dtype == np.float32 else 1e150
        patterns = as_finite_array(matrix, "patterns", max_magnitude=max_magnitude)
        self.patterns_ = set_read_only(patterns.copy())
        self.beta_ = self._compute_default_beta() if self.beta == "auto" else float(self.beta)
        return self

    def recall(
        self,
        cues: MatrixLike,
        *,
        max_iter: int = _DEFAULT_MAX_ITER,
        tol: float = _DEFAULT_TOL,
        trace: bool = False,
    ) -> ModernHopfieldRecall:
        """Update the state, starting from each cue, until it converges.

        Parameters
        ----------
        cues : array-like of shape (n_cues, n_units) or (n_units,)
            The initial states.
        max_iter : int, default=100
            The maximum number of updates per cue.
        tol : float, default=1e-5
            The largest change of a unit at convergence, relative to the spread of the patterns.
        trace : bool, default=False
            Whether to record the state after each update.

        Returns
        -------
        ModernHopfieldRecall
            The final states, their energy and the convergence status.
        """
        states, is_single = self._validate_states(cues, "cues")
        validate_parameter("max_iter", max_iter, POSITIVE_INT)
        validate_parameter("tol", tol, NON_NEGATIVE)
        validate_parameter("trace", trace, BOOLEAN)
        result = self._run_recall(states, max_iter, tol, needs_energy=True)
        trace_states = self._compute_trace(states, result["n_iter"]) if trace else None
        return build_result(ModernHopfieldRecall, is_single, **result, trace=trace_states)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Return the final states of `recall(X)`.

        Parameters
        ----------
        X : array-like of shape (n_cues, n_units) or (n_units,)
            The cues.

        Returns
        -------
        ndarray of shape (n_cues, n_units) or (n_units,)
            The final states.

        Warns
        -----
        ConvergenceWarning
            If a cue has not converged after 100 updates.
        """
        cues, is_single = self._validate_states(X, "cues")
        result = self._run_recall(cues, _DEFAULT_MAX_ITER, _DEFAULT_TOL, needs_energy=False)
        if unconverged_count := np.count_nonzero(~result["converged"]):
            emit_convergence_warning(
                f"{unconverged_count} of {len(cues)} cues did not converge in "
                f"{_DEFAULT_MAX_ITER} updates. Call recall with a larger max_iter."
            )
        return result["states"][0] if is_single else result["states"]

    def energy(self, states: MatrixLike) -> FloatArray:
        """Compute `−ln(mean(exp(−½·β·‖y − x‖²)))/β` over the patterns x, for each state y.

        Parameters
        ----------
        states : array-like of shape (n_states, n_units) or (n_units,)
            The states.

        Returns
        -------
        ndarray of shape (n_states,) or float
            The energy, which no update increases.
        """
        states, is_single = self._validate_states(states, "states")
        energy = self._run_recall(states, max_iter=0, tol=0, needs_energy=True)["energy"]
        return energy[0] if is_single else energy

    @cached_property
    def _normalization(self) -> _Normalization:
        minimum = self.patterns_.min(axis=0)
        half_widths = (self.patterns_.max(axis=0) - minimum) / 2
        _, exponent = math.frexp(half_widths.max())
        scale = max(math.ldexp(1, exponent), float(np.finfo(self.patterns_.dtype).tiny))
        return _Normalization(minimum + half_widths, scale)

    @cached_property
    def _memory_by_beta(self) -> dict[float, _native.SoftmaxMemory]:
        """At most one entry, which is replaced if the user changes `beta_`."""
        return {}

    def _compute_default_beta(self) -> float:
        """Return the β at which all other patterns together have a weight below rounding error."""
        # Adding 0 turns −0 into 0, so that equal patterns have equal bytes.
        rows = (self.patterns_ - self._normalization.center) / self._normalization.scale + 0
        row_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        rows = np.unique(row_bytes).view(rows.dtype).reshape(-1, self.n_features_in_)
        if len(rows) == 1:
            return 1.0
        queries = rows
        if len(rows) > _MAX_SEPARATION_SAMPLE_COUNT:
            queries = create_rng(0).choice(rows, _MAX_SEPARATION_SAMPLE_COUNT, replace=False)
        index = _native.NearestNeighbors(
            rows, metric="euclidean", expected_query_count=len(queries)
        )
        differences = rows[index.find_nearest_two(queries)[:, 1]] - queries
        squared_distance = float(np.square(differences, dtype=np.float64).sum(axis=1).min())
        epsilon = float(np.finfo(np.float64).eps)
        scale = self._normalization.scale
        beta = 2 * math.log(len(self.patterns_) / epsilon) / max(squared_distance, epsilon**2)
        beta = beta / scale / scale
        if math.isinf(beta):
            raise ValueError(
                f"beta='auto' overflows for patterns that differ by less than {2 * scale:.1e}. "
                "Multiply the patterns by a constant."
            )
        return beta

    def _validate_states(self, values: MatrixLike, name: str) -> tuple[FloatArray, bool]:
        check_fitted(self)
        batch, is_single = add_batch_axis(values, name)
        matrix = validate_features(batch, self, name=name)
        dtype = self.patterns_.dtype
        # This limit keeps the squared norm of a normalized state finite.
        max_offset = self._normalization.scale * math.sqrt(np.finfo(dtype).max / matrix.shape[1])
        max_magnitude = max_offset / 4 + 2 * float(np.abs(self._normalization.center).max())
        return as_finite_array(matrix, name, dtype, max_magnitude=max_magnitude), is_single

    def _run_recall(
        self, cues: FloatArray, max_iter: int, tol: float, *, needs_energy: bool
    ) -> SoftmaxRecall:
        center, scale = self._normalization.center, self._normalization.scale
        memory = self._memory_by_beta.get(self.beta_)
        if memory is None:
            memory = _native.SoftmaxMemory(self.patterns_, center, scale, self.beta_)
            self._memory_by_beta.clear()
            self._memory_by_beta[self.beta_] = memory
        return memory.recall(
            cues,
            max_iter=min(max_iter, sys.maxsize),
            max_change=tol * scale,
            needs_energy=needs_energy,
        )

    def _compute_trace(self, cues: FloatArray, n_iter: IntArray) -> FloatArray:
        """Repeat the `n_iter` updates of each cue, and return the state after each."""
        trace = np.empty((len(cues), n_iter.max(), cues.shape[1]), cues.dtype)
        states = cues.copy()
        for step in range(trace.shape[1]):
            is_active = n_iter > step
            update = self._run_recall(states[is_active], max_iter=1, tol=0, needs_energy=False)
            states[is_active] = update["states"]
            trace[:, step] = states
        return trace

    def _get_state_constraints(self) -> dict[str, Constraint]:
        return {"patterns_": ArrayOfShape(None, self.n_features_in_), "beta_": POSITIVE}
