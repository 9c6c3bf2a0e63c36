"""The methods of `Hopfield` that create and solve optimization problems."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._associative.annealing import DEFAULT_N_SWEEPS, Annealer
from memistor._associative.base import DEFAULT_MAX_SWEEPS, BaseAssociativeMemory
from memistor._associative.problems import (
    Graph,
    LinearTerms,
    Problem,
    ProblemMetadata,
    QuadraticTerms,
    convert_ising,
    convert_max_cut,
    convert_qubo,
)
from memistor._associative.spin_model import SpinModel
from memistor._base import set_public_module
from memistor._random import create_rng, draw_seed
from memistor._state import MaybeAbsent
from memistor._training import ProgressCallback, open_progress_bar
from memistor._typing import FloatArray, MatrixLike, RandomStateLike
from memistor._validation import as_finite_array, check_fitted
from memistor._validation.constraints import (
    ARRAY_LIKE,
    FINITE,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    Constraint,
    IntegerInterval,
    OneOf,
    Predicate,
    validate_parameter,
)
from memistor._validation.encoding import Coding, StateArray

_DEFAULT_N_READS = 64
_READ_COUNT = NONE | IntegerInterval(1, 2**32 - 1)
_TEMPERATURE = OneOf("auto") | NON_NEGATIVE | ARRAY_LIKE
_TARGET_RELATIVE_TOLERANCE = 1e-14
"""Allows for a `target_energy` that was summed in another order."""


@set_public_module
@dataclass(frozen=True, eq=False)
class HopfieldMinimization:
    """The result of `Hopfield.minimize_energy`.

    After several rounds, each read has its lowest state of any round, and the three curves describe
    the first round that reached `best_energy`.

    Attributes
    ----------
    states : ndarray of shape (n_reads, n_units)
        The lowest state of each read after a final descent, as int8 in the network's `coding_`.
    energy : ndarray of shape (n_reads,)
        The energy of each state.
    best_state : ndarray of shape (n_units,)
        The first of the states with the lowest energy.
    best_energy : float
        Its energy.
    n_sweeps : int
        The number of sweeps that each read ran, in all rounds together and without the descent.
    temperatures : ndarray of shape (n_sweeps_in_round,)
        The temperature of each sweep.
    mean_energy_curve : ndarray of shape (n_sweeps_in_round,)
        The mean energy of the reads after each sweep.
    best_energy_curve : ndarray of shape (n_sweeps_in_round,)
        The lowest energy of any read up to each sweep.
    """

    states: StateArray
    energy: FloatArray
    best_state: StateArray
    best_energy: float
    n_sweeps: int
    temperatures: FloatArray
    mean_energy_curve: FloatArray
    best_energy_curve: FloatArray


class OptimizationMixin(BaseAssociativeMemory):
    """A subclass implements `from_weights` and `_build_spin_model`, and adds the energy offset."""

    _problem: MaybeAbsent[ProblemMetadata]
    """Present for a network from `from_qubo`, `from_ising` or `from_max_cut`."""

    _computed_properties = (*BaseAssociativeMemory._computed_properties, "unit_labels_")

    @classmethod
    def from_weights(cls, W: MatrixLike, threshold: ArrayLike = 0.0, **params: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def from_qubo(cls, Q: QuadraticTerms, **params: Any) -> Self:
        """Create a network whose energy is `x @ Q @ x` for 0/1 states x.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (n_units, n_units), or dict
            Any square matrix, or a dict `{(i, j): value}` with labels of any hashable type. The
            diagonal holds the linear terms, and `Q[i, j]` and `Q[j, i]` both count.
        **params : dict
            Constructor parameters other than `threshold` and `units`, such as `verbose`.

        Returns
        -------
        Hopfield
            A fitted network with binary units.

        Examples
        --------
        >>> network = Hopfield.from_qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 4})
        >>> network.unit_labels_, network.minimize_energy(random_state=0).best_state
        (['a', 'b'], array([0, 1], dtype=int8))
        """
        return cls._from_problem(convert_qubo(Q), "binary", params)

    @classmethod
    def from_ising(cls, h: LinearTerms, J: QuadraticTerms, **params: Any) -> Self:
        """Create a network whose energy is `h @ s + s @ J @ s` for −1/+1 states s.

        The signs are those of dimod: a negative coupling favors equal spins.

        Parameters
        ----------
        h : array-like of shape (n_units,), dict, float or None
            The linear terms. A label that a dict omits has the value 0.
        J : array-like or sparse matrix of shape (n_units, n_units), or dict
            Any square matrix, or a dict `{(i, j): value}`. `J[i, j]` and `J[j, i]` both count, and
            the diagonal adds a constant.
        **params : dict
            Constructor parameters other than `threshold` and `units`, such as `verbose`.

        Returns
        -------
        Hopfield
            A fitted network with bipolar units.

        Examples
        --------
        >>> print(Hopfield.from_ising([0.5, 0], {(0, 1): -1}).energy([-1, -1]))
        -1.5
        """
        return cls._from_problem(convert_ising(h, J), "bipolar", params)

    @classmethod
    def from_max_cut(cls, graph: Graph | QuadraticTerms, **params: Any) -> Self:
        """Create a network whose energy is minus the weight of the cut between −1 and +1 units.

        Parameters
        ----------
        graph : NetworkX graph, array-like or sparse matrix of shape (n_units, n_units), or dict
            A graph whose edges have the attribute "weight" or a weight of 1, a symmetric or
            triangular adjacency matrix, or a dict `{(i, j): weight}`. Parallel and opposite edges
            of a graph or dict are added, and self-loops are ignored.
        **params : dict
            Constructor parameters other than `threshold` and `units`, such as `verbose`.

        Returns
        -------
        Hopfield
            A fitted network with bipolar units.

        Examples
        --------
        >>> triangle = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
        >>> Hopfield.from_max_cut(triangle).minimize_energy(random_state=0).best_energy
        -2.0
        """
        return cls._from_problem(convert_max_cut(graph), "bipolar", params)

    @property
    def unit_labels_(self) -> list[Any]:
        """The label of each unit: a dict key, a graph node, a column name or else its index."""
        check_fitted(self)
        if hasattr(self, "_problem") and self._problem.unit_labels is not None:
            return list(self._problem.unit_labels)
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def minimize_energy(
        self,
        n_reads: int | None = None,
        n_sweeps: int | None = None,
        *,
        temperature: Literal["auto"] | ArrayLike = "auto",
        target_energy: float | None = None,
        timeout: float | None = None,
        initial_states: MatrixLike | None = None,
        random_state: RandomStateLike = None,
    ) -> HopfieldMinimization:
        """Search for the state of lowest energy by simulated annealing.

        Each read makes sequential Metropolis sweeps at falling temperatures. It then returns to its
        lowest state, from its start or the end of any sweep, and descends to a local minimum.
        Without `timeout`, the result depends only on the seed.

        Parameters
        ----------
        n_reads : int, default=None
            The number of reads. None means one per row of a 2-D `initial_states`, and otherwise 64.
        n_sweeps : int, default=None
            The number of sweeps per read. None means the length of the schedule, or 1000.
        temperature : "auto", float or array-like of shape (n_sweeps,), default="auto"
            The schedule, in units of energy. "auto" derives it from the network's energy barriers.
        target_energy : float, default=None
            Stop a few sweeps after any read reaches this energy.
        timeout : float, default=None
            Repeat rounds of `n_reads` reads for this many seconds, or until `target_energy` is
            reached. A round that would end too late skips part of its sweeps.
        initial_states : array-like of shape (n_reads, n_units) or (n_units,), default=None
            The states from which each round starts, as bool or in `coding_`. None draws them at
            random, as does a 0 in the bipolar coding for its unit.
        random_state : int, Generator, RandomState or None, default=None
            The seed. None uses the model's `random_state`.

        Returns
        -------
        HopfieldMinimization
            The state and energy of each read, and the best of them.

        References
        ----------
        S. Kirkpatrick, C. D. Gelatt and M. P. Vecchi (1983). Optimization by simulated annealing.
        Science 220(4598).

        Examples
        --------
        >>> network = Hopfield.from_qubo([[-1, 2, 0], [0, -1, 2], [0, 0, -1]])
        >>> result = network.minimize_energy(random_state=0)
        >>> result.best_state, result.best_energy
        (array([1, 0, 1], dtype=int8), -2.0)
        """
        start_time = time.perf_counter()
        check_fitted(self)
        self._validate_params()
        validate_parameter("n_sweeps", n_sweeps, NONE | POSITIVE_INT)
        validate_parameter("target_energy", target_energy, NONE | FINITE)
        validate_parameter("timeout", timeout, NONE | POSITIVE)
        given_states, n_reads = self._validate_initial_states(initial_states, n_reads)
        schedule = _validate_schedule(temperature, n_sweeps)
        rng = create_rng(self._draw_seed(random_state))
        annealer = Annealer(self._build_spin_model(), n_reads)
        if schedule is None:
            schedule = annealer.build_automatic_schedule(n_sweeps or DEFAULT_N_SWEEPS)
        base_energy = self._compute_energy(np.ones((1, self.n_features_in_), np.int8), None)[0]
        relative_target = None
        if target_energy is not None:
            target_energy = float(target_energy)
            target_energy += _TARGET_RELATIVE_TOLERANCE * (abs(target_energy) + abs(base_energy))
            relative_target = target_energy - base_energy + annealer.energy_error

        def get_remaining_seconds() -> float | None:
            elapsed_seconds = time.perf_counter() - start_time
            return None if timeout is None else max(float(timeout) - elapsed_seconds, 0.0)

        result = None
        with open_progress_bar(self, len(schedule) if timeout is None else None, "sweep") as report:
            while True:
                states = annealer.sample_states(n_reads, self.coding_, rng)
                if given_states is not None:
                    is_known = self.coding_ == "binary" or given_states != 0
                    np.copyto(states, given_states, where=is_known)
                sweep_count = 0 if result is None else result.n_sweeps
                output = annealer.run_reads(
                    states,
                    schedule,
                    coding=self.coding_,
                    seed=draw_seed(rng),
                    target_energy=relative_target,
                    timeout=get_remaining_seconds(),
                    report_progress=_offset_progress(report, sweep_count),
                )
                states, energy = output["states"], output["energy"] + base_energy
                if annealer.energy_error or not _are_exact(output["energy"], base_energy):
                    states, energy = self._descend_exactly(states)
                history = output["history"] + [0, base_energy, base_energy]
                result = _merge_round(result, states, energy, history)
                if report is not None:
                    report(result.n_sweeps)
                is_reached = target_energy is not None and result.best_energy <= target_energy
                if is_reached or not get_remaining_seconds():
                    return result

    @classmethod
    def _from_problem(cls, problem: Problem, units: Coding, params: dict[str, Any]) -> Self:
        network = cls.from_weights(problem.weights, problem.thresholds, units=units, **params)
        network._problem = problem.metadata
        return network

    def _build_spin_model(self) -> SpinModel:
        raise NotImplementedError

    def _add_energy_offset(self, energy: FloatArray) -> None:
        if "_problem" in self.__dict__:
            energy += self._problem.energy_offset

    def _get_problem_constraints(self) -> dict[str, Constraint]:
        if not hasattr(self, "_problem"):
            return {}
        n_units = self.n_features_in_
        one_per_unit = Predicate(f"a list of {n_units} labels", lambda items: len(items) == n_units)
        return {"_problem.unit_labels": NONE | one_per_unit, "_problem.energy_offset": FINITE}

    def _validate_initial_states(
        self, initial_states: MatrixLike | None, n_reads: int | None
    ) -> tuple[StateArray | None, int]:
        """Return the states, of which there is one or one per read, and the number of reads."""
        validate_parameter("n_reads", n_reads, _READ_COUNT)
        if initial_states is None:
            return None, int(n_reads or _DEFAULT_N_READS)
        states, is_single = self._validate_states(initial_states, "initial_states")
        if n_reads is None:
            return states, _DEFAULT_N_READS if is_single else len(states)
        if len(states) not in (1, n_reads):
            raise ValueError(
                f"initial_states must have 1 row or one row per read (n_reads={n_reads}); "
                f"got {len(states)} rows."
            )
        return states, int(n_reads)

    def _descend_exactly(self, states: StateArray) -> tuple[StateArray, FloatArray]:
        """Return the local minima below `states`, and their energies as `energy` computes them."""
        config = dataclasses.replace(self._build_native_config(), ties="keep", input_strength=0.0)
        output = _native.recall_hopfield(
            config,
            states,
            order="sequential",
            seed=0,
            max_sweeps=DEFAULT_MAX_SWEEPS,
            snapshot_count=1,
            progress=None,
        )
        minima = output["snapshots"][:, 0]
        return minima, self._add_energy_terms(output["energy"], minima, None)


def _validate_schedule(temperature: str | ArrayLike, n_sweeps: int | None) -> FloatArray | None:
    """Return one temperature per sweep, or None for the automatic schedule."""
    if not isinstance(temperature, np.ndarray):
        validate_parameter("temperature", temperature, _TEMPERATURE)
    if isinstance(temperature, str):
        return None
    schedule = as_finite_array(temperature, "temperature", np.float64)
    if schedule.ndim == 0:
        schedule = np.full(n_sweeps or DEFAULT_N_SWEEPS, schedule)
    if schedule.ndim != 1 or len(schedule) == 0 or n_sweeps not in (None, len(schedule)):
        raise ValueError(
            'temperature must be "auto", a scalar or have one value per sweep; '
            f"got shape {schedule.shape} with n_sweeps={n_sweeps}."
        )
    if schedule.min() < 0:
        raise ValueError(f"temperature must be non-negative; got a minimum of {schedule.min()}.")
    return schedule


def _are_exact(relative_energies: FloatArray, base_energy: float) -> bool:
    """Return whether all values are quarters of integers that were computed without rounding."""
    quarters = 4 * np.append(relative_energies, base_energy)
    return bool(np.all((quarters == np.rint(quarters)) & (np.abs(quarters) < 2**48)))


def _offset_progress(report: ProgressCallback | None, offset: int) -> ProgressCallback | None:
    """Return a callback that adds `offset`, the sweeps of earlier rounds, to each count."""
    return None if report is None else lambda count: report(offset + count)


def _merge_round(
    previous: HopfieldMinimization | None,
    states: StateArray,
    energy: FloatArray,
    history: FloatArray,
) -> HopfieldMinimization:
    """Combine the result of the earlier rounds with that of a new one, whose arrays are reused."""
    n_sweeps = len(history)
    temperatures, mean_energy_curve, best_energy_curve = history.T
    if previous is not None:
        n_sweeps += previous.n_sweeps
        if previous.best_energy <= energy.min():
            temperatures = previous.temperatures
            mean_energy_curve = previous.mean_energy_curve
            best_energy_curve = previous.best_energy_curve
        np.copyto(states, previous.states, where=(previous.energy <= energy)[:, np.newaxis])
        np.minimum(energy, previous.energy, out=energy)
    return HopfieldMinimization(
        states=states,
        energy=energy,
        best_state=states[energy.argmin()].copy(),
        best_energy=float(energy.min()),
        n_sweeps=n_sweeps,
        temperatures=temperatures,
        mean_energy_curve=mean_energy_curve,
        best_energy_curve=best_energy_curve,
    )
