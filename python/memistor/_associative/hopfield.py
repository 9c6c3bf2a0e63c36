"""The discrete Hopfield network."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._associative.couplings import DenseCouplings, SparseCouplings, validate_couplings
from memistor._associative.format_v1 import migrate_hopfield
from memistor._associative.low_rank import LowRankCouplings, extend_basis, prefers_low_rank
from memistor._associative.optimization import OptimizationMixin
from memistor._associative.sampling import SamplingMixin
from memistor._associative.spin_model import SpinModel
from memistor._associative.thresholds import (
    TIE_RULE,
    TieRule,
    add_threshold_energy,
    scale_thresholds,
    validate_thresholds,
)
from memistor._base import register_model
from memistor._ffi import HopfieldConfig
from memistor._pattern_store import PatternStore
from memistor._training import open_progress_bar
from memistor._typing import DenseOrCSR, FloatArray, MatrixLike, RandomStateLike
from memistor._validation import check_fitted, validate_features
from memistor._validation.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    FINITE,
    NONE,
    Constraint,
    OneOf,
    Predicate,
)
from memistor._validation.dataframes import is_dataframe
from memistor._validation.encoding import (
    CODING,
    CODING_OR_AUTO,
    Coding,
    CodingOrAuto,
    PackedArray,
    StateArray,
    convert_coding,
    set_read_only,
)

type LearningRule = Literal["hebb", "storkey", "pseudoinverse"]

LEARNING_RULE = OneOf("hebb", "storkey", "pseudoinverse")
_REQUIRED_FOR_LEARNED_WEIGHTS = Predicate(
    "present if the weights come from a learning rule", lambda patterns: patterns is not None
)


@register_model
class Hopfield(OptimizationMixin, SamplingMixin):
    """A discrete Hopfield network: an associative memory that converges from a cue to a pattern.

    The energy of a state y is `−½·yᵀWy + θᵀy`. With the Hebb rule, the network stores only the
    bit-packed patterns, and its net inputs and ties are exact. The other rules store a float64
    weight matrix, except that the pseudoinverse rule stores a basis of a few long patterns.

    Parameters
    ----------
    rule : {"hebb", "storkey", "pseudoinverse"}, default="hebb"
        The learning rule. The Hebb rule is `w_ij = Σ s_i·s_j` over the patterns s. The others have
        a higher capacity, and can store correlated patterns. The diagonal is always 0.
    threshold : float or array-like of shape (n_units,), default=0.0
        The thresholds θ, on the scale of `weights_`.
    normalize : bool, default=True
        Whether to divide Hebb weights by the number of units. False gives integer weights.
    units : {"bipolar", "binary"}, default="bipolar"
        Whether an inactive unit outputs −1 or 0, regardless of the coding of the arrays.
    external_input : bool, default=False
        Whether the cue is a constant input during recall. Its weight is that of one pattern on one
        connection: 1 for unnormalized Hebb weights, and otherwise `1 / n_units`.
    ties : {"keep", "on", "off"}, default="keep"
        The next state of a unit whose net input equals its threshold.
    coding : {"auto", "binary", "bipolar"}, default="auto"
        Whether patterns are 0/1 or −1/+1. "auto" infers it from the first patterns stored.
    random_state : int, Generator, RandomState or None, default=None
        The seed for calls, such as `recall` and `minimize_energy`, that do not pass their own.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    coding_ : {"binary", "bipolar"}
        The coding of the patterns, cues and states.
    patterns_ : ndarray of shape (n_patterns, n_units)
        The stored patterns, read-only.
    weights_ : ndarray or sparse array of shape (n_units, n_units)
        The weight matrix, read-only.
    unit_labels_ : list of length n_units
        The label of each unit: a dict key, a graph node, a column name or else its index.
    n_features_in_ : int
        The number of units.
    feature_names_in_ : ndarray of shape (n_units,)
        The column names, if the patterns were a data frame with string column names.

    See Also
    --------
    DenseMemory : A higher-order energy with a much larger capacity.
    BAM : A memory of pairs of patterns.

    References
    ----------
    J. J. Hopfield (1982). Neural networks and physical systems with emergent collective
    computational abilities. PNAS 79(8).

    A. Storkey (1997). Increasing the capacity of a Hopfield network without sacrificing
    functionality. ICANN.

    I. Kanter and H. Sompolinsky (1987). Associative recall of memory without errors. Physical
    Review A 35(1).

    Examples
    --------
    >>> model = Hopfield().fit([[1, 1, 1, -1, -1], [1, -1, 1, -1, 1]])
    >>> model.recall([1, 1, -1, -1, -1], order="sequential").states
    array([ 1,  1,  1, -1, -1], dtype=int8)
    """

    _couplings: DenseCouplings | SparseCouplings | LowRankCouplings | None
    """The weights, or None for the Hebb rule, whose weights follow from the patterns."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "rule": LEARNING_RULE,
        "threshold": FINITE | ARRAY_LIKE,
        "normalize": BOOLEAN,
        "units": CODING,
        "external_input": BOOLEAN,
        "ties": TIE_RULE,
        "coding": CODING_OR_AUTO,
    }
    _migrate_format_v1 = staticmethod(migrate_hopfield)

    def __init__(
        self,
        *,
        rule: LearningRule = "hebb",
        threshold: ArrayLike = 0.0,
        normalize: bool = True,
        units: Coding = "bipolar",
        external_input: bool = False,
        ties: TieRule = "keep",
        coding: CodingOrAuto = "auto",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.rule = rule
        self.threshold = threshold
        self.normalize = normalize
        self.units = units
        self.external_input = external_input
        self.ties = ties
        self.coding = coding
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_weights(cls, W: MatrixLike, threshold: ArrayLike = 0.0, **params: Any) -> Self:
        """Create a network from symmetric couplings.

        Parameters
        ----------
        W : array-like or sparse matrix of shape (n_units, n_units)
            The couplings, symmetric up to rounding error. The columns of a data frame name the
            units. Units have no self-connections: for bipolar units the diagonal would only add a
            constant to the energy and is dropped, and for binary units it must be 0.
        threshold : float or array-like of shape (n_units,), default=0.0
            The thresholds.
        **params : dict
            Other constructor parameters. `coding="auto"` selects the coding of `units`.
            `normalize` defaults to False and affects only the external input, whose weight is 1
            if it is false and `1 / n_units` if it is true.

        Returns
        -------
        Hopfield
            A fitted network without stored patterns.

        Examples
        --------
        >>> Hopfield.from_weights([[0, -1], [-1, 0]]).predict([1, 1])
        array([-1,  1], dtype=int8)
        """
        params.setdefault("normalize", False)
        model = cls(threshold=threshold, **params)
        model._validate_params()
        if is_dataframe(W):
            W = validate_features(W, model, reset=True, name="W")
        model._couplings, diagonal = validate_couplings(W)
        model._patterns = None
        model.n_features_in_ = len(diagonal)
        model.coding_ = model.units if model.coding == "auto" else model.coding
        validate_thresholds(threshold, model.n_features_in_)
        if model.units == "binary" and diagonal.any():
            index = np.flatnonzero(diagonal)[0]
            raise ValueError(
                "W must have a zero diagonal with units='binary'; "
                f"got W[{index}, {index}] = {diagonal[index]}. For the same energy, set the "
                "diagonal to 0 and subtract half of it from threshold."
            )
        return model

    @property
    def weights_(self) -> DenseOrCSR:
        """The read-only weight matrix of shape (n_units, n_units), built on every access.

        Its dtype is int64 for unnormalized Hebb weights, and otherwise float64. It is sparse if
        the network was created from sparse couplings.
        """
        check_fitted(self)
        if self._couplings is not None:
            return self._couplings.to_weight_matrix()
        patterns = self._get_patterns("weights_").native
        weights = patterns.compute_hebb_weights(
            patterns, self.n_features_in_ if self.normalize else None
        )
        np.fill_diagonal(weights, 0)
        return set_read_only(weights)

    def _learn_patterns(self, patterns: PatternStore, new_rows: PackedArray) -> None:
        validate_thresholds(self.threshold, self.n_features_in_)
        if self.rule == "hebb":
            self._couplings = None
            return
        previous = getattr(self, "_couplings", None)
        if self.rule == "pseudoinverse" and prefers_low_rank(len(patterns), self.n_features_in_):
            basis: FloatArray = np.empty((self.n_features_in_, 0))
            if isinstance(previous, LowRankCouplings):
                basis = previous.basis
                patterns = PatternStore(packed=new_rows, n_bits=self.n_features_in_)
            with open_progress_bar(self, len(patterns), "pattern") as report_progress:
                basis = extend_basis(basis, patterns.unpack("bipolar"), report_progress)
            self._couplings = LowRankCouplings(basis=basis)
            return
        if isinstance(previous, DenseCouplings) and previous.learning_rule == self.rule:
            initial_weights = previous.matrix
        else:
            # There is no matrix from this rule yet, so every stored pattern is new.
            initial_weights = None
            new_rows = patterns.packed
        new_patterns = _native.Patterns(new_rows, self.n_features_in_)
        with open_progress_bar(self, len(new_rows), "pattern") as report_progress:
            matrix = _native.learn_hopfield_weights(
                new_patterns,
                rule=self.rule,
                initial_weights=initial_weights,
                progress=report_progress,
            )
        self._couplings = DenseCouplings(matrix=matrix, learning_rule=self.rule)

    def _get_weight_scale(self) -> int:
        """Return the ratio of the extension module's weights to `weights_`.

        It always computes with unnormalized Hebb weights, because they are integers.
        """
        return self.n_features_in_ if self.normalize and self._couplings is None else 1

    def _get_external_input_strength(self) -> float:
        """Return the weight of the external input, on the scale of the extension module."""
        if not self.external_input:
            return 0.0
        # Storkey and pseudoinverse weights are normalized regardless of `normalize`.
        has_learned_matrix = self._couplings is not None and self._patterns is not None
        if self.normalize or has_learned_matrix:
            return self._get_weight_scale() / self.n_features_in_
        return 1.0

    def _build_native_config(self) -> HopfieldConfig:
        weights = self._get_patterns("recall") if self._couplings is None else self._couplings
        thresholds = validate_thresholds(self.threshold, self.n_features_in_)
        return HopfieldConfig(
            weights=weights.native,
            degree=None,
            array_coding=self.coding_,
            unit_coding=self.units,
            thresholds=scale_thresholds(thresholds, self._get_weight_scale()),
            ties=self.ties,
            input_strength=self._get_external_input_strength(),
        )

    def _build_spin_model(self) -> SpinModel:
        couplings = self._couplings or self._get_patterns("minimize_energy")
        if isinstance(couplings, LowRankCouplings):
            couplings = DenseCouplings(matrix=couplings.to_weight_matrix(), learning_rule=None)
        scale = self._get_weight_scale()
        thresholds = np.full(self.n_features_in_, self._build_native_config().thresholds)
        return SpinModel.from_network(couplings, thresholds, self.units, scale)

    def _add_energy_terms(
        self, energy: FloatArray, states: StateArray, cues: StateArray | None
    ) -> FloatArray:
        if self.external_input and cues is not None:
            outputs = convert_coding(states, self.coding_, self.units)
            inputs = convert_coding(cues, self.coding_, self.units)
            energy -= self._get_external_input_strength() * (outputs * inputs).sum(axis=1)
        energy /= float(self._get_weight_scale())
        thresholds = validate_thresholds(self.threshold, self.n_features_in_)
        add_threshold_energy(energy, thresholds, states, self.coding_, self.units)
        self._add_energy_offset(energy)
        return energy

    def _get_state_constraints(self) -> dict[str, Constraint]:
        constraints = self._get_problem_constraints()
        if self._couplings is not None:
            constraints |= self._couplings.get_constraints("_couplings", self.n_features_in_)
        if self._couplings is not None and self._couplings.learning_rule is None:
            constraints["_patterns"] = NONE
        elif self._patterns is None:
            constraints["_patterns"] = _REQUIRED_FOR_LEARNED_WEIGHTS
        else:
            constraints |= self._patterns.get_constraints("_patterns", self.n_features_in_)
        return constraints
