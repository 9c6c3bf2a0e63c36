"""Krotov and Hopfield's dense associative memory."""

import math
from typing import ClassVar

from memistor._associative.base import BaseAssociativeMemory
from memistor._associative.format_v1 import migrate_dense_memory
from memistor._associative.thresholds import TIE_RULE, ZERO_THRESHOLD, TieRule
from memistor._base import register_model
from memistor._ffi import HopfieldConfig
from memistor._pattern_store import PatternStore
from memistor._typing import RandomStateLike
from memistor._validation.constraints import Constraint, IntegerInterval
from memistor._validation.encoding import CODING_OR_AUTO, CodingOrAuto, PackedArray

_MAX_LOG10_ENERGY = 306
"""Two orders of magnitude below the largest float64."""


@register_model
class DenseMemory(BaseAssociativeMemory):
    """A Hopfield network with a polynomial energy, and a capacity of order `n_units^(degree − 1)`.

    The energy of a state y of −1/+1 is `−Σ (s·y)^degree` over the patterns s. An update sets a unit
    to its value of lower energy. The comparison is exact, however large the powers are.

    Parameters
    ----------
    degree : int, default=3
        The degree of the energy, at least 2. Degree 2 has the dynamics of `Hopfield()`.
        `n_patterns * n_units**degree` must be within the range of float64.
    ties : {"keep", "on", "off"}, default="keep"
        The next state of a unit whose two values have the same energy.
    coding : {"auto", "binary", "bipolar"}, default="auto"
        Whether patterns are 0/1 or −1/+1. "auto" infers it from the first patterns stored.
    random_state : int, Generator, RandomState or None, default=None
        The seed for calls to `recall` that do not pass their own.
    verbose : bool, default=False
        Whether to show a progress bar during recall.

    Attributes
    ----------
    coding_ : {"binary", "bipolar"}
        The coding of the patterns, cues and states.
    patterns_ : ndarray of shape (n_patterns, n_units)
        The stored patterns, read-only.
    n_features_in_ : int
        The number of units.
    feature_names_in_ : ndarray of shape (n_units,)
        The column names, if the patterns were a data frame with string column names.

    See Also
    --------
    Hopfield : The network with a quadratic energy.

    References
    ----------
    D. Krotov and J. J. Hopfield (2016). Dense associative memory for pattern recognition. NeurIPS.

    Examples
    --------
    >>> from memistor.patterns import random
    >>> patterns = random(150, 100, random_state=0)
    >>> bool(DenseMemory(degree=3).fit(patterns).is_stable(patterns).all())
    True
    """

    _patterns: PatternStore
    """The stored patterns."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "degree": IntegerInterval(2),
        "ties": TIE_RULE,
        "coding": CODING_OR_AUTO,
    }
    _migrate_format_v1 = staticmethod(migrate_dense_memory)

    def __init__(
        self,
        *,
        degree: int = 3,
        ties: TieRule = "keep",
        coding: CodingOrAuto = "auto",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.ties = ties
        self.coding = coding
        self.random_state = random_state
        self.verbose = verbose

    def _learn_patterns(self, patterns: PatternStore, new_rows: PackedArray) -> None:
        _check_degree(self.degree, patterns)

    def _build_native_config(self) -> HopfieldConfig:
        _check_degree(self.degree, self._patterns)
        return HopfieldConfig(
            weights=self._patterns.native,
            degree=self.degree,
            array_coding=self.coding_,
            unit_coding="bipolar",
            thresholds=ZERO_THRESHOLD,
            ties=self.ties,
            input_strength=0.0,
        )

    def _get_state_constraints(self) -> dict[str, Constraint]:
        return self._patterns.get_constraints("_patterns", self.n_features_in_)


def _check_degree(degree: int, patterns: PatternStore) -> None:
    n_patterns = len(patterns)
    n_units = patterns.n_bits
    max_degree = int((_MAX_LOG10_ENERGY - math.log10(n_patterns)) / math.log10(n_units + 2))
    if degree > max_degree:
        raise ValueError(
            f"degree must be at most {max_degree} for {n_patterns} patterns of {n_units} units, "
            f"or the energy would overflow float64; got {degree}."
        )
