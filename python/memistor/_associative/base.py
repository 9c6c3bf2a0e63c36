"""Pattern storage and recall, shared by `Hopfield` and `DenseMemory`."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

import memistor._memistor as _native
from memistor._base import BaseModel, set_public_module, transactional_fit
from memistor._ffi import HopfieldConfig, HopfieldRecallOutput
from memistor._pattern_store import PatternStore
from memistor._random import draw_seed
from memistor._training import open_progress_bar
from memistor._typing import Array, BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from memistor._validation import add_batch_axis, build_result, check_fitted, validate_features
from memistor._validation.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    POSITIVE_INT,
    OneOf,
    describe_value,
    validate_parameter,
)
from memistor._validation.encoding import (
    Coding,
    CodingOrAuto,
    PackedArray,
    StateArray,
    pack_patterns,
    set_read_only,
    validate_states,
)

DEFAULT_MAX_SWEEPS = 1000

_UPDATE_ORDER = OneOf("random", "sequential", "synchronous") | ARRAY_LIKE
_TRACE = BOOLEAN | OneOf("update")


@set_public_module
@dataclass(frozen=True, eq=False)
class HopfieldRecall:
    """The result of `Hopfield.recall` or `DenseMemory.recall`.

    For a single 1-D cue, the arrays have no `n_cues` axis.

    Attributes
    ----------
    states : ndarray of shape (n_cues, n_units)
        The final states as int8, in the coding of the stored patterns.
    energy : ndarray of shape (n_cues,)
        The energy of the final states.
    n_sweeps : ndarray of shape (n_cues,)
        The number of sweeps, including the last one, which changes nothing at a fixed point.
    converged : ndarray of shape (n_cues,)
        Whether the final state is a fixed point.
    period : ndarray of shape (n_cues,)
        1 for a fixed point, 2 for a cycle, and 0 if `max_sweeps` was reached first.
    trace : ndarray of shape (n_cues, n_steps, n_units) or None
        With `trace=True`, the state after each of `max(n_sweeps)` sweeps. With `trace="update"`,
        the state after each of the `n_units` updates of those sweeps. A cue that finishes early
        repeats its final state.
    """

    states: StateArray
    energy: FloatArray
    n_sweeps: IntArray
    converged: BoolArray
    period: IntArray
    trace: StateArray | None


class BaseAssociativeMemory(BaseModel):
    """Base class of the autoassociative memories.

    A subclass implements `_learn_patterns` and `_build_native_config`.
    """

    coding: CodingOrAuto
    random_state: RandomStateLike

    n_features_in_: int
    """The number of units."""
    coding_: Coding
    """The coding of the patterns, cues and states."""
    _patterns: PatternStore | None
    """The stored patterns, or None for a network from `from_weights`."""

    _computed_properties: ClassVar[tuple[str, ...]] = ("patterns_", "weights_")

    @transactional_fit
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Store patterns, replacing any stored earlier.

        Parameters
        ----------
        X : array-like of shape (n_patterns, n_units) or (n_units,)
            The patterns, as −1/+1, 0/1 or bool.
        y : None
            Ignored. It exists for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._reset_fitted_state()
        return self._store_patterns(X)

    @transactional_fit
    def partial_fit(self, X: MatrixLike, y: None = None) -> Self:
        """Store patterns in addition to those stored earlier.

        Parameters
        ----------
        X : array-like of shape (n_patterns, n_units) or (n_units,)
            The patterns, as bool or in the coding of the earlier ones.
        y : None
            Ignored. It exists for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted model.
        """
        return self._store_patterns(X)

    @property
    def patterns_(self) -> StateArray:
        """The stored patterns in `coding_`, as a read-only array of shape (n_patterns, n_units)."""
        check_fitted(self)
        if self._patterns is None:
            raise AttributeError("patterns_ is not available for a network from from_weights.")
        return set_read_only(self._patterns.unpack(self.coding_))

    def recall(
        self,
        cues: MatrixLike,
        *,
        order: Literal["random", "sequential", "synchronous"] | ArrayLike = "random",
        max_sweeps: int = DEFAULT_MAX_SWEEPS,
        trace: bool | Literal["update"] = False,
        random_state: RandomStateLike = None,
    ) -> HopfieldRecall:
        """Update the units, starting from each cue, until a sweep changes nothing.

        Parameters
        ----------
        cues : array-like of shape (n_cues, n_units) or (n_units,)
            The initial states, as bool or in `coding_`. Unsigned integers are 0/1. In the bipolar
            coding, 0 means unknown if the cues hold a −1 or the model has `coding="bipolar"`.
        order : {"random", "sequential", "synchronous"} or array-like, default="random"
            The update order within a sweep. "random" draws a new permutation for each cue and
            sweep, and "synchronous" updates all units at once. An array is a permutation of the
            unit indices.
        max_sweeps : int, default=1000
            The maximum number of sweeps per cue.
        trace : bool or "update", default=False
            True records the state after each sweep. "update" records it after each unit's update,
            which takes `n_units` times the memory, and requires an asynchronous order.
        random_state : int, Generator, RandomState or None, default=None
            The seed of the random order. None uses the model's `random_state`.

        Returns
        -------
        HopfieldRecall
            The final states, their energy and the convergence status.
        """
        cues, is_single = self._validate_states(cues, "cues")
        validate_parameter("max_sweeps", max_sweeps, POSITIVE_INT)
        validate_parameter("trace", trace, _TRACE)
        order = _validate_order(order, self.n_features_in_)
        if trace == "update" and isinstance(order, str) and order == "synchronous":
            raise ValueError(
                "trace='update' requires an order that updates one unit at a time; "
                "got order='synchronous'. Use trace=True."
            )
        seed = self._draw_seed(random_state)
        output = self._run_recall(cues, order, max_sweeps, seed)
        states = output["snapshots"][:, 0]
        snapshots = None
        if trace:
            # The first run gives the length of the trace, and the same seed reproduces it.
            n_snapshots = int(output["n_sweeps"].max())
            snapshots = self._run_recall(cues, order, max_sweeps, seed, n_snapshots)["snapshots"]
            if trace == "update":
                snapshots = _expand_to_updates(cues, snapshots, order, seed)
        return build_result(
            HopfieldRecall,
            is_single,
            states=states,
            energy=self._add_energy_terms(output["energy"], states, cues),
            n_sweeps=output["n_sweeps"],
            converged=output["period"] == 1,
            period=output["period"],
            trace=snapshots,
        )

    def predict(self, X: MatrixLike) -> StateArray:
        """Return the final states of `recall(X, order="sequential")`.

        Parameters
        ----------
        X : array-like of shape (n_cues, n_units) or (n_units,)
            The cues, as for `recall`.

        Returns
        -------
        ndarray of shape (n_cues, n_units) or (n_units,)
            The final states as int8, in `coding_`.

        Warns
        -----
        ConvergenceWarning
            If a cue has not converged after 1000 sweeps.
        """
        cues, is_single = self._validate_states(X, "cues")
        output = self._run_recall(cues, "sequential", DEFAULT_MAX_SWEEPS)
        if unconverged_count := len(cues) - np.count_nonzero(output["period"]):
            warnings.warn(
                f"{unconverged_count} of {len(cues)} cues did not converge in "
                f"{DEFAULT_MAX_SWEEPS} sweeps. Call recall with a larger max_sweeps.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return output["snapshots"][0, 0] if is_single else output["snapshots"][:, 0]

    def is_stable(self, states: MatrixLike) -> BoolArray:
        """Return whether each state is a fixed point.

        Parameters
        ----------
        states : array-like of shape (n_states, n_units) or (n_units,)
            The states, as bool or in `coding_`. With `external_input`, each is its own cue.

        Returns
        -------
        ndarray of shape (n_states,) or bool
            True where no unit would change.
        """
        states, is_single = self._validate_states(states, "states")
        is_stable = self._run_recall(states, "until_first_flip", 1, n_snapshots=0)["period"] == 1
        return is_stable[0] if is_single else is_stable

    def energy(self, states: MatrixLike, *, cues: MatrixLike | None = None) -> FloatArray:
        """Compute the energy of each state.

        Parameters
        ----------
        states : array-like of shape (n_states, n_units) or (n_units,)
            The states, as bool or in `coding_`.
        cues : array-like of shape (n_states, n_units) or (n_units,), default=None
            With `external_input`, the cues whose energy term to include, as `recall` does.

        Returns
        -------
        ndarray of shape (n_states,) or float
            The energy.
        """
        raw_states = states
        states, is_single = self._validate_states(raw_states, "states", cues)
        if cues is not None:
            cues, _ = self._validate_states(cues, "cues", raw_states)
            if len(cues) not in (1, len(states)):
                raise ValueError(
                    f"cues must have 1 row or one row per state ({len(states)}); "
                    f"got {len(cues)} rows."
                )
        energy = self._compute_energy(states, cues)
        return energy[0] if is_single else energy

    def overlaps(self, states: MatrixLike) -> FloatArray:
        """Compute the overlap `s·y / n_units` of each state y with each stored pattern s.

        Parameters
        ----------
        states : array-like of shape (n_states, n_units) or (n_units,)
            The states, as bool or in `coding_`.

        Returns
        -------
        ndarray of shape (n_states, n_patterns) or (n_patterns,)
            The overlaps: 1 if the state equals the pattern, and −1 if it is the inverse.
        """
        states, is_single = self._validate_states(states, "states")
        patterns = self._get_patterns("overlaps")
        overlaps = self._compute_dot_products(states, patterns) / self.n_features_in_
        return overlaps[0] if is_single else overlaps

    def _learn_patterns(self, patterns: PatternStore, new_rows: PackedArray) -> None:
        """Update the model after `new_rows` were appended to `patterns`, or raise to roll back."""
        raise NotImplementedError

    def _build_native_config(self) -> HopfieldConfig:
        raise NotImplementedError

    def _add_energy_terms(
        self, energy: FloatArray, states: StateArray, cues: StateArray | None
    ) -> FloatArray:
        """Complete the extension module's interaction energy in place, and return it.

        The last axis of `energy` indexes the rows of `states`.
        """
        return energy

    def _add_energy_offset(self, energy: FloatArray) -> None:
        """Add the constant term of the energy in place, if there is one."""

    def _store_patterns(self, X: MatrixLike) -> Self:
        stored = self._get_patterns("partial_fit") if hasattr(self, "coding_") else None
        batch, _ = add_batch_axis(X, "patterns")
        matrix = validate_features(batch, self, reset=stored is None, name="patterns")
        if stored is None:
            new_rows, self.coding_ = pack_patterns(matrix, self.coding, "patterns", X)
            self._patterns = PatternStore(packed=new_rows, n_bits=self.n_features_in_)
        else:
            new_rows, _ = pack_patterns(matrix, self.coding_, "patterns", X)
            self._patterns = stored.with_rows(new_rows)
        self._learn_patterns(self._patterns, new_rows)
        return self

    def _get_patterns(self, operation: str) -> PatternStore:
        if self._patterns is None:
            raise ValueError(
                f"{operation} requires stored patterns, but a network from from_weights has none."
            )
        return self._patterns

    def _validate_states(
        self, values: MatrixLike, name: str, other_values: MatrixLike | None = None
    ) -> tuple[StateArray, bool]:
        check_fitted(self)
        self._validate_params()
        return validate_states(
            values, self.coding_, name, self, declared_coding=self.coding, other_values=other_values
        )

    def _draw_seed(self, random_state: RandomStateLike) -> int:
        return draw_seed(self.random_state if random_state is None else random_state)

    def _compute_energy(self, states: StateArray, cues: StateArray | None) -> FloatArray:
        output = self._run_recall(states, "sequential", max_sweeps=0, n_snapshots=0)
        return self._add_energy_terms(output["energy"], states, cues)

    def _compute_dot_products(self, states: StateArray, patterns: PatternStore) -> Array:
        """Return `s·y` for each state y and pattern s, both read as −1/+1."""
        return patterns.native.compute_overlaps(states, self.coding_)

    def _run_recall(
        self,
        cues: StateArray,
        order: str | IntArray,
        max_sweeps: int,
        seed: int = 0,
        n_snapshots: int = 1,
    ) -> HopfieldRecallOutput:
        config = self._build_native_config()
        with open_progress_bar(self, len(cues), "cue") as report_progress:
            return _native.recall_hopfield(
                config,
                cues,
                order=order,
                seed=seed,
                max_sweeps=max_sweeps,
                snapshot_count=n_snapshots,
                progress=report_progress,
            )


def _expand_to_updates(
    cues: StateArray, snapshots: StateArray, order: str | IntArray, seed: int
) -> StateArray:
    """Return the state after each update, given the state after each sweep.

    A sweep visits each unit once, so a unit has its value from the previous sweep until its visit.
    """
    n_cues, n_sweeps, n_units = snapshots.shape
    if not isinstance(order, str):
        visits = order
    elif order == "random":
        visits = _native.generate_recall_orders(
            seed, cue_count=n_cues, sweep_count=n_sweeps, unit_count=n_units
        )
    else:
        visits = np.arange(n_units)
    # The axes are cue, sweep, update and unit.
    visit_indices = np.argsort(visits)[..., np.newaxis, :]
    is_visited = visit_indices <= np.arange(n_units)[:, np.newaxis]
    previous = np.concatenate([cues[:, np.newaxis], snapshots[:, :-1]], axis=1)
    states = np.where(is_visited, snapshots[:, :, np.newaxis], previous[:, :, np.newaxis])
    return states.reshape(n_cues, -1, n_units)


def _validate_order(order: str | ArrayLike, n_units: int) -> str | IntArray:
    validate_parameter("order", order, _UPDATE_ORDER)
    if isinstance(order, str):
        return order
    if not np.array_equal(np.sort(order), np.arange(n_units)):
        raise ValueError(
            f"order must be a permutation of the unit indices 0 to {n_units - 1}; "
            f"got {describe_value(order)}."
        )
    return np.array(order, np.uint32)
