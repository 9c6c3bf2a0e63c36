"""A sampler for dimod's binary quadratic models. It requires the `dimod` extra."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import dimod
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from memistor._associative import Hopfield
from memistor._associative.annealing import DEFAULT_N_SWEEPS, Annealer
from memistor._associative.thresholds import MAX_MAGNITUDE
from memistor._random import create_rng, draw_seed
from memistor._typing import FloatArray
from memistor._validation import as_finite_array
from memistor._validation.constraints import (
    BOOLEAN,
    COMMON_CONSTRAINTS,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    SEED,
    OneOf,
    TupleOf,
    validate_parameter,
)
from memistor._validation.encoding import StateArray

__all__ = ["AnnealingSampler", "SimulatedAnnealingSampler"]

_SCHEDULE_TYPES = ("linear", "geometric", "custom")
_READS_PER_INTERRUPTIBLE_BATCH = 64


class AnnealingSampler(dimod.Sampler, dimod.Initialized):
    """Simulated annealing, with the interface of dwave-samplers' `SimulatedAnnealingSampler`.

    Examples
    --------
    >>> samples = AnnealingSampler().sample_ising({"a": 0.5}, {("a", "b"): -1}, num_reads=5, seed=0)
    >>> print(samples.first.energy)
    -1.5
    """

    parameters: dict[str, list[str]] = {}  # noqa: RUF012
    """The keyword arguments of `sample`, each with the related keys of `properties`."""
    properties: dict[str, Any] = {}  # noqa: RUF012
    """The valid values of `beta_schedule_type`."""

    def __init__(self) -> None:
        self.parameters = {
            "beta_range": [],
            "num_reads": [],
            "num_sweeps": [],
            "num_sweeps_per_beta": [],
            "beta_schedule_type": ["beta_schedule_options"],
            "seed": [],
            "interrupt_function": [],
            "beta_schedule": [],
            "initial_states": [],
            "initial_states_generator": [],
            "randomize_order": [],
            "proposal_acceptance_criteria": [],
        }
        self.properties = {"beta_schedule_options": _SCHEDULE_TYPES}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: Literal["linear", "geometric", "custom"] = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], object] | None = None,
        beta_schedule: ArrayLike | None = None,
        initial_states: Any = None,
        initial_states_generator: Literal["none", "tile", "random"] = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        **kwargs: Any,
    ) -> dimod.SampleSet:
        """Run independent reads of simulated annealing.

        With the automatic schedule and the default dynamics, each read returns its lowest state
        after a descent, as `Hopfield.minimize_energy` does. Otherwise it returns its last state,
        which approximates a sample of the Boltzmann distribution at the last β.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            The model.
        beta_range : tuple of (float, float), default=None
            The first and the last inverse temperature β. None derives them from the model.
        num_reads : int, default=None
            The number of reads. None means one per initial state, or else 1.
        num_sweeps : int, default=None
            The number of sweeps per read. None means 1000, or what `beta_schedule` implies.
        num_sweeps_per_beta : int, default=1
            The number of sweeps at each β.
        beta_schedule_type : {"geometric", "linear", "custom"}, default="geometric"
            How β is interpolated within `beta_range`. "custom" selects `beta_schedule`.
        seed : int, default=None
            The seed.
        interrupt_function : callable, default=None
            Called without arguments after each read. A true result omits all later reads.
        beta_schedule : array-like of shape (n_betas,), default=None
            The values of β for `beta_schedule_type="custom"`.
        initial_states : samples-like, default=None
            The initial states, in any form that `dimod.as_samples` accepts.
        initial_states_generator : {"random", "tile", "none"}, default="random"
            How to extend `initial_states` to `num_reads` states. "none" raises an error instead.
        randomize_order : bool, default=False
            Whether each update selects a variable at random, instead of the next one.
        proposal_acceptance_criteria : {"Metropolis", "Gibbs"}, default="Metropolis"
            The acceptance rule.
        **kwargs : dict
            Ignored with a warning, as dimod specifies.

        Returns
        -------
        dimod.SampleSet
            One sample per read. `info` has "beta_range", "beta_schedule_type" and "timing".
        """
        timestamps = [time.perf_counter_ns()]
        self.remove_unknown_kwargs(**kwargs)
        criterion = str(proposal_acceptance_criteria).capitalize()
        validate_parameter("proposal_acceptance_criteria", criterion, OneOf("Metropolis", "Gibbs"))
        validate_parameter("randomize_order", randomize_order, BOOLEAN)
        validate_parameter("interrupt_function", interrupt_function, COMMON_CONSTRAINTS["callback"])
        validate_parameter("seed", seed, NONE | SEED)
        if not bqm.num_variables:
            validate_parameter("num_reads", num_reads, NONE | POSITIVE_INT)
            energies = [bqm.offset] * (num_reads or 1)
            return dimod.SampleSet.from_samples(
                np.empty((len(energies), 0), np.int8), bqm.vartype, energies
            )
        rng = create_rng(draw_seed(seed))
        parsed = self.parse_initial_states(
            bqm,
            initial_states=initial_states,
            initial_states_generator=initial_states_generator,
            num_reads=num_reads,
            seed=int(rng.integers(2**31)),
        )
        variables = list(parsed.initial_states.variables)
        network = _convert_to_network(bqm, variables)
        states = np.ascontiguousarray(parsed.initial_states.record.sample, np.int8)
        annealer = Annealer(network._build_spin_model(), len(states))
        is_automatic = beta_range is None and beta_schedule is None
        if is_automatic:
            beta_range = [1 / value for value in annealer.estimate_temperature_range()]
        betas = _build_betas(
            beta_schedule_type, beta_range, beta_schedule, num_sweeps, num_sweeps_per_beta
        )
        temperatures = 1 / np.maximum(betas, 1 / MAX_MAGNITUDE)

        def run_reads(states: StateArray) -> tuple[StateArray, FloatArray]:
            if not len(temperatures):
                return states, network.energy(states)
            if randomize_order or criterion == "Gibbs":
                states = network.simulate(
                    states,
                    temperature=temperatures,
                    dynamics="glauber" if criterion == "Gibbs" else "metropolis",
                    order="random" if randomize_order else "sequential",
                    random_state=rng,
                ).states
            elif is_automatic:
                result = network.minimize_energy(
                    temperature=temperatures, initial_states=states, random_state=rng
                )
                return result.states, result.energy
            else:
                states = annealer.run_reads(
                    states,
                    temperatures,
                    coding=network.coding_,
                    seed=draw_seed(rng),
                    keep_lowest=False,
                )["states"]
            return states, network.energy(states)

        timestamps.append(time.perf_counter_ns())
        states, energy = _run_until_interrupted(run_reads, states, interrupt_function)
        timestamps.append(time.perf_counter_ns())
        samples = dimod.SampleSet.from_samples(
            (states, variables),
            bqm.vartype,
            energy + float(bqm.offset),
            info={"beta_range": beta_range, "beta_schedule_type": beta_schedule_type},
        )
        durations = np.diff([*timestamps, time.perf_counter_ns()]).tolist()
        phases = "preprocessing_ns", "sampling_ns", "postprocessing_ns"
        samples.info["timing"] = dict(zip(phases, durations, strict=True))
        return samples


SimulatedAnnealingSampler = AnnealingSampler


def _convert_to_network(bqm: dimod.BinaryQuadraticModel, variables: list[Any]) -> Hopfield:
    """Return a network with the energy of `bqm` minus its offset."""
    linear, (rows, columns, quadratic), _ = bqm.to_numpy_vectors(variable_order=variables)
    linear = as_finite_array(linear, "bqm.linear", np.float64)
    quadratic = as_finite_array(quadratic, "bqm.quadratic", np.float64)
    coordinates = rows.astype(np.int64), columns.astype(np.int64)
    couplings = scipy.sparse.csr_array((quadratic, coordinates), (len(linear), len(linear)))
    if bqm.vartype is dimod.SPIN:
        return Hopfield.from_ising(linear, couplings)
    return Hopfield.from_qubo(couplings + scipy.sparse.diags_array(linear))


def _build_betas(
    schedule_type: str,
    beta_range: Sequence[float] | None,
    beta_schedule: ArrayLike | None,
    num_sweeps: int | None,
    num_sweeps_per_beta: int,
) -> FloatArray:
    """Validate the arguments of `sample` with these names, and return one β per sweep."""
    validate_parameter("beta_schedule_type", schedule_type, OneOf(*_SCHEDULE_TYPES))
    validate_parameter("num_sweeps", num_sweeps, NONE | NON_NEGATIVE_INT)
    validate_parameter("num_sweeps_per_beta", num_sweeps_per_beta, POSITIVE_INT)
    if (schedule_type == "custom") != (beta_schedule is not None):
        raise ValueError(
            "beta_schedule must be given if and only if beta_schedule_type is 'custom'; "
            f"got beta_schedule_type={schedule_type!r}."
        )
    if beta_schedule is None:
        beta_constraint = POSITIVE if schedule_type == "geometric" else NON_NEGATIVE
        validate_parameter("beta_range", beta_range, TupleOf(beta_constraint, beta_constraint))
        num_sweeps = DEFAULT_N_SWEEPS if num_sweeps is None else num_sweeps
        first_beta, last_beta = np.asarray(beta_range, np.float64)
        beta_count = num_sweeps // num_sweeps_per_beta
        # Interpolated from the end, so that a single β is the last one.
        if schedule_type == "geometric":
            betas = np.geomspace(last_beta, first_beta, beta_count)[::-1]
        else:
            betas = np.linspace(last_beta, first_beta, beta_count)[::-1]
    else:
        betas = np.asarray(beta_schedule, np.float64)
        if betas.ndim != 1 or not len(betas) or not (betas >= 0).all():
            raise ValueError(
                f"beta_schedule must be a vector of non-negative numbers; got {betas}."
            )
        if beta_range is not None and list(beta_range) != [betas[0], betas[-1]]:
            raise ValueError(
                f"beta_range must be None or the ends of beta_schedule; got {beta_range}."
            )
    if num_sweeps not in (None, len(betas) * num_sweeps_per_beta):
        raise ValueError(
            f"num_sweeps must be num_sweeps_per_beta ({num_sweeps_per_beta}) times the number of "
            f"values of β ({len(betas)}); got {num_sweeps}."
        )
    return np.repeat(betas, num_sweeps_per_beta)


def _run_until_interrupted(
    run_reads: Callable[[StateArray], tuple[StateArray, FloatArray]],
    initial_states: StateArray,
    interrupt_function: Callable[[], object] | None,
) -> tuple[StateArray, FloatArray]:
    if interrupt_function is None:
        return run_reads(initial_states)
    batches = itertools.batched(initial_states, _READS_PER_INTERRUPTIBLE_BATCH, strict=False)
    results = (zip(*run_reads(np.array(batch)), strict=True) for batch in batches)
    states, energies = [], []
    for state, energy in itertools.chain.from_iterable(results):
        states.append(state)
        energies.append(energy)
        if interrupt_function():
            break
    return np.array(states), np.array(energies)
