"""Kosko's bidirectional associative memory."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

import memistor._memistor as _native
from memistor._associative.format_v1 import migrate_bam
from memistor._associative.thresholds import (
    TIE_RULE,
    TieRule,
    add_threshold_energy,
    validate_thresholds,
)
from memistor._base import BaseModel, register_model, set_public_module, transactional_fit
from memistor._ffi import BAMLayer, BAMOutput
from memistor._pattern_store import PatternStore
from memistor._state import State
from memistor._training import open_progress_bar
from memistor._typing import Array, BoolArray, FloatArray, IntArray, MatrixLike
from memistor._validation import (
    add_batch_axis,
    build_result,
    check_fitted,
    check_target_names,
    check_targets_present,
    get_column_names,
    validate_features,
    validate_target_matrix,
)
from memistor._validation.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    FINITE,
    NONE,
    POSITIVE_INT,
    ArrayOfShape,
    Constraint,
    SequenceOf,
    validate_parameter,
)
from memistor._validation.encoding import (
    CODING,
    CODING_OR_AUTO,
    Coding,
    CodingOrAuto,
    StateArray,
    pack_patterns,
    set_read_only,
    validate_states,
)

_DEFAULT_MAX_ITER = 1000


class PatternPairs(State):
    """The pairs that a BAM stores. Row i of `x` is paired with row i of `y`."""

    x: PatternStore
    """The patterns of the x layer."""
    y: PatternStore
    """The patterns of the y layer."""
    y_column_names: list[str] | None
    """The column names, if `y` was a data frame."""


@set_public_module
@dataclass(frozen=True, eq=False)
class BAMRecall:
    """The result of `BAM.recall`.

    If every cue was 1-D, the arrays have no `n_cues` axis.

    Attributes
    ----------
    x : ndarray of shape (n_cues, n_features)
        The final states of the x layer as int8, in the coding of its stored patterns.
    y : ndarray of shape (n_cues, n_outputs)
        The final states of the y layer as int8, in the coding of its stored patterns.
    energy : ndarray of shape (n_cues,)
        The energy of the final states.
    n_iter : ndarray of shape (n_cues,)
        The number of updates of both layers, including the last one, which changes nothing at a
        fixed point.
    converged : ndarray of shape (n_cues,)
        Whether a fixed point was reached within `max_iter` iterations.
    trace : ndarray of shape (n_cues, 2 * max(n_iter), n_features + n_outputs) or None
        With `trace=True`, the states of the x layer and of the y layer, side by side, after each
        update of a layer. A cue that finishes early repeats its final states.
    """

    x: StateArray
    y: StateArray
    energy: FloatArray
    n_iter: IntArray
    converged: BoolArray
    trace: StateArray | None

    @property
    def x_trace(self) -> StateArray | None:
        """The columns of `trace` that belong to the x layer."""
        return None if self.trace is None else self.trace[..., : self.x.shape[-1]]

    @property
    def y_trace(self) -> StateArray | None:
        """The columns of `trace` that belong to the y layer."""
        return None if self.trace is None else self.trace[..., self.x.shape[-1] :]


@register_model
class BAM(BaseModel):
    """A bidirectional associative memory: it stores pairs (x, y) and recalls either from the other.

    The weights are the exact integers `w_ij = Σ x_i·y_j` over the pairs, read as −1/+1. The model
    stores only the bit-packed pairs, and builds `weights_` when it is accessed.

    Parameters
    ----------
    threshold : float or pair of (float or array-like), default=0.0
        One threshold for all units, or the thresholds of the x layer and of the y layer. Each of
        those is a scalar or has one value per unit.
    units : {"bipolar", "binary"}, default="bipolar"
        Whether an inactive unit outputs −1 or 0, regardless of the coding of the arrays.
    ties : {"keep", "on", "off"}, default="keep"
        The next state of a unit whose net input equals its threshold.
    coding : {"auto", "binary", "bipolar"}, default="auto"
        Whether patterns are 0/1 or −1/+1. "auto" infers it for each layer from the first pairs.
    verbose : bool, default=False
        Whether to show a progress bar during recall.

    Attributes
    ----------
    codings_ : pair of {"binary", "bipolar"}
        The codings of the x layer and of the y layer.
    weights_ : ndarray of shape (n_features, n_outputs)
        The weight matrix, read-only.
    n_features_in_ : int
        The number of units in the x layer.
    n_outputs_ : int
        The number of units in the y layer.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` was a data frame with string column names.

    See Also
    --------
    Hopfield : A memory of single patterns.
    Counterpropagation : A memory of pairs that tolerates similar patterns.

    References
    ----------
    B. Kosko (1988). Bidirectional associative memories. IEEE Transactions on Systems, Man, and
    Cybernetics 18(1).

    Examples
    --------
    >>> bam = BAM().fit([[1, -1, 1, -1, 1, -1], [1, 1, 1, -1, -1, -1]], [[1, 1, -1], [1, -1, 1]])
    >>> bam.recall(y=[1, -1, 1]).x
    array([ 1,  1,  1, -1, -1, -1], dtype=int8)
    """

    n_features_in_: int
    """The number of units in the x layer."""
    n_outputs_: int
    """The number of units in the y layer."""
    codings_: tuple[Coding, Coding]
    """The codings of the x layer and of the y layer."""
    _pairs: PatternPairs

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "threshold": FINITE | SequenceOf(FINITE | ARRAY_LIKE, 2, 2),
        "units": CODING,
        "ties": TIE_RULE,
        "coding": CODING_OR_AUTO,
    }
    _computed_properties = ("weights_",)
    _migrate_format_v1 = staticmethod(migrate_bam)

    def __init__(
        self,
        *,
        threshold: float | Sequence[ArrayLike] = 0.0,
        units: Coding = "bipolar",
        ties: TieRule = "keep",
        coding: CodingOrAuto = "auto",
        verbose: bool = False,
    ) -> None:
        self.threshold = threshold
        self.units = units
        self.ties = ties
        self.coding = coding
        self.verbose = verbose

    @transactional_fit
    def fit(self, X: MatrixLike, y: MatrixLike) -> Self:
        """Store pairs of patterns, replacing any stored earlier.

        Parameters
        ----------
        X : array-like of shape (n_pairs, n_features) or (n_features,)
            The patterns of the x layer, as −1/+1, 0/1 or bool.
        y : array-like of shape (n_pairs, n_outputs) or (n_outputs,)
            The patterns of the y layer, as −1/+1, 0/1 or bool. With a 2-D `X`, a 1-D `y` is one
            unit's value in each pair.

        Returns
        -------
        self : BAM
            The fitted model.
        """
        self._reset_fitted_state()
        return self._store_pairs(X, y)

    @transactional_fit
    def partial_fit(self, X: MatrixLike, y: MatrixLike) -> Self:
        """Store pairs of patterns in addition to those stored earlier.

        Parameters
        ----------
        X : array-like of shape (n_pairs, n_features) or (n_features,)
            The patterns of the x layer, as bool or in the coding of the earlier ones.
        y : array-like of shape (n_pairs, n_outputs) or (n_outputs,)
            The patterns of the y layer, as bool or in the coding of the earlier ones.

        Returns
        -------
        self : BAM
            The fitted model.
        """
        return self._store_pairs(X, y)

    @property
    def weights_(self) -> IntArray:
        """The read-only int64 weights of shape (n_features, n_outputs), built on every access."""
        check_fitted(self)
        return set_read_only(self._pairs.x.native.compute_hebb_weights(self._pairs.y.native))

    def recall(
        self,
        x: MatrixLike | None = None,
        y: MatrixLike | None = None,
        *,
        max_iter: int = _DEFAULT_MAX_ITER,
        trace: bool = False,
    ) -> BAMRecall:
        """Update the layers alternately, starting from each cue, until neither changes.

        The layer without a cue is updated first, or the y layer if both have one. In the bipolar
        coding, a signed 0 means unknown if the cues hold a −1 or the model has `coding="bipolar"`;
        with `ties="keep"`, a unit stays unknown while its net input equals its threshold.
        A 1-D cue is paired with every row of the other layer's batch.

        Parameters
        ----------
        x : array-like of shape (n_cues, n_features) or (n_features,), default=None
            The initial states of the x layer, as bool or in its coding.
        y : array-like of shape (n_cues, n_outputs) or (n_outputs,), default=None
            The initial states of the y layer, as bool or in its coding.
        max_iter : int, default=1000
            The maximum number of updates of both layers per cue.
        trace : bool, default=False
            Whether to record both layers after each update of a layer.

        Returns
        -------
        BAMRecall
            The final states, their energy and the convergence status.
        """
        validate_parameter("max_iter", max_iter, POSITIVE_INT)
        validate_parameter("trace", trace, BOOLEAN)
        x_cues, y_cues, is_single = self._validate_cues(x, y)
        output = self._run_recall(x_cues, y_cues, max_iter)
        snapshots = self._record_trace(x_cues, y_cues, output) if trace else None
        return build_result(BAMRecall, is_single, **output, trace=snapshots)

    def predict(self, X: MatrixLike) -> StateArray:
        """Return the final states of the y layer from `recall(x=X)`.

        Parameters
        ----------
        X : array-like of shape (n_cues, n_features) or (n_features,)
            The cues for the x layer, as for `recall`.

        Returns
        -------
        ndarray of shape (n_cues, n_outputs) or (n_outputs,)
            The states as int8, in the coding of the y layer.

        Warns
        -----
        ConvergenceWarning
            If a cue has not converged after 1000 iterations.
        """
        cues, _, is_single = self._validate_cues(X, None)
        output = self._run_recall(cues, None, _DEFAULT_MAX_ITER)
        n_cues = len(output["converged"])
        if unconverged_count := n_cues - np.count_nonzero(output["converged"]):
            warnings.warn(
                f"{unconverged_count} of {n_cues} cues did not converge in {_DEFAULT_MAX_ITER} "
                "iterations. Call recall with a larger max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return output["y"][0] if is_single else output["y"]

    def energy(self, x: MatrixLike, y: MatrixLike) -> FloatArray:
        """Compute the energy `−xᵀWy + θᵀx + θᵀy` of each pair of states.

        Parameters
        ----------
        x : array-like of shape (n_states, n_features) or (n_features,)
            The states of the x layer, as bool or in its coding.
        y : array-like of shape (n_states, n_outputs) or (n_outputs,)
            The states of the y layer, as bool or in its coding.

        Returns
        -------
        ndarray of shape (n_states,) or float
            The energy.
        """
        if x is None or y is None:
            raise ValueError(f"energy requires both x and y; got {'x' if x is None else 'y'}=None.")
        x_states, y_states, is_single = self._validate_cues(x, y)
        energy = self._run_recall(x_states, y_states, max_iter=0)["energy"]
        return energy[0] if is_single else energy

    def _store_pairs(self, X: MatrixLike, y: MatrixLike) -> Self:
        check_targets_present(y, type(self).__name__)
        is_first_call = not hasattr(self, "_pairs")
        x_batch, is_single = add_batch_axis(X, "X")
        x_matrix = validate_features(x_batch, self, reset=is_first_call)
        y_batch = add_batch_axis(y, "y")[0] if is_single else y
        y_matrix, _ = validate_target_matrix(y_batch, len(x_matrix))
        if is_first_call:
            x_packed, x_coding = pack_patterns(x_matrix, self.coding, "X", X)
            y_packed, y_coding = pack_patterns(y_matrix, self.coding, "y", y)
            self.codings_ = x_coding, y_coding
            self.n_outputs_ = y_matrix.shape[1]
            self._pairs = PatternPairs(
                x=PatternStore(packed=x_packed, n_bits=self.n_features_in_),
                y=PatternStore(packed=y_packed, n_bits=self.n_outputs_),
                y_column_names=get_column_names(y_batch),
            )
        else:
            check_target_names(y_batch, self._pairs.y_column_names)
            self._check_output_count(y_matrix)
            x_coding, y_coding = self.codings_
            x_packed, _ = pack_patterns(x_matrix, x_coding, "X", X)
            y_packed, _ = pack_patterns(y_matrix, y_coding, "y", y)
            self._pairs.x = self._pairs.x.with_rows(x_packed)
            self._pairs.y = self._pairs.y.with_rows(y_packed)
        self._validate_thresholds()
        return self

    def _validate_thresholds(self) -> tuple[FloatArray, FloatArray]:
        """Return the thresholds of the x layer and of the y layer."""
        threshold: Any = self.threshold
        is_pair = ARRAY_LIKE.is_satisfied_by(threshold)
        x_threshold, y_threshold = threshold if is_pair else (threshold, threshold)
        return (
            validate_thresholds(x_threshold, self.n_features_in_),
            validate_thresholds(y_threshold, self.n_outputs_),
        )

    def _check_output_count(self, y: Array) -> None:
        if y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y must have {self.n_outputs_} columns, as during fit; got {y.shape[1]}."
            )

    def _validate_cues(
        self, x: MatrixLike | None, y: MatrixLike | None
    ) -> tuple[StateArray | None, StateArray | None, bool]:
        """Return each layer's cues as a batch, and whether all given cues were 1-D."""
        check_fitted(self)
        self._validate_params()
        if x is None and y is None:
            raise ValueError("At least one of x and y must be given; got None for both.")
        x_coding, y_coding = self.codings_
        x_cues = y_cues = None
        is_x_single = is_y_single = True
        if x is not None:
            x_cues, is_x_single = validate_states(
                x, x_coding, "x", self, declared_coding=self.coding, other_values=y
            )
        if y is not None:
            y_batch, is_y_single = add_batch_axis(y, "y")
            check_target_names(y_batch, self._pairs.y_column_names)
            y_cues, _ = validate_states(
                y, y_coding, "y", declared_coding=self.coding, other_values=x
            )
            self._check_output_count(y_cues)
        if x_cues is not None and y_cues is not None and len(x_cues) != len(y_cues):
            if is_x_single:
                x_cues = x_cues.repeat(len(y_cues), axis=0)
            elif is_y_single:
                y_cues = y_cues.repeat(len(x_cues), axis=0)
            else:
                raise ValueError(
                    "x and y must have the same number of cues; "
                    f"got {len(x_cues)} and {len(y_cues)}."
                )
        return x_cues, y_cues, is_x_single and is_y_single

    def _run_recall(
        self, x_cues: StateArray | None, y_cues: StateArray | None, max_iter: int
    ) -> BAMOutput:
        x_thresholds, y_thresholds = self._validate_thresholds()
        x_coding, y_coding = self.codings_
        x_layer = BAMLayer(
            patterns=self._pairs.x.native,
            array_coding=x_coding,
            unit_coding=self.units,
            thresholds=x_thresholds,
            cues=x_cues,
        )
        y_layer = BAMLayer(
            patterns=self._pairs.y.native,
            array_coding=y_coding,
            unit_coding=self.units,
            thresholds=y_thresholds,
            cues=y_cues,
        )
        cues = y_cues if x_cues is None else x_cues
        assert cues is not None
        with open_progress_bar(self, len(cues), "cue") as report_progress:
            output = _native.recall_bam(
                x_layer, y_layer, ties=self.ties, max_rounds=max_iter, progress=report_progress
            )
        add_threshold_energy(output["energy"], x_thresholds, output["x"], x_coding, self.units)
        add_threshold_energy(output["energy"], y_thresholds, output["y"], y_coding, self.units)
        return output

    def _record_trace(
        self, x_cues: StateArray | None, y_cues: StateArray | None, final_output: BAMOutput
    ) -> StateArray:
        """Return both layers, side by side, after each update of a layer."""
        # Recall is deterministic and takes few iterations, so shorter runs give its steps.
        limits = range(int(final_output["n_iter"].max()))
        outputs = [*(self._run_recall(x_cues, y_cues, limit) for limit in limits), final_output]
        steps = []
        for before, after in itertools.pairwise(outputs):
            if x_cues is None:
                steps.append(np.hstack([after["x"], before["y"]]))
            else:
                steps.append(np.hstack([before["x"], after["y"]]))
            steps.append(np.hstack([after["x"], after["y"]]))
        return np.stack(steps, axis=1)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        pairs = self._pairs
        return {
            "n_outputs_": POSITIVE_INT,
            **pairs.x.get_constraints("_pairs.x", self.n_features_in_),
            **pairs.y.get_constraints("_pairs.y", self.n_outputs_, n_patterns=len(pairs.x)),
            "_pairs.y_column_names": NONE | ArrayOfShape(self.n_outputs_, finite=False),
        }
