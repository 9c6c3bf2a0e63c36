"""Retrieval experiments on Hopfield networks, and their mean-field prediction."""

import itertools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._associative.base import DEFAULT_MAX_SWEEPS
from memistor._associative.hopfield import LEARNING_RULE, LearningRule
from memistor._associative.mean_field import theory
from memistor._ffi import RetrievalTrial, TrialOutput
from memistor._random import draw_seed
from memistor._training import ProgressCallback, open_progress_bar
from memistor._typing import Array, RandomStateLike
from memistor._validation.constraints import (
    ARRAY_LIKE,
    COMMON_CONSTRAINTS,
    NON_NEGATIVE,
    NONE,
    POSITIVE_INT,
    Constraint,
    Predicate,
    RealInterval,
    validate_parameter,
)

__all__ = ["retrieval", "theory"]

_MAX_EXECUTOR_TASKS = 256
_RESULT_COLUMNS: Final = ("overlap", "n_sweeps", "converged")

_EXECUTOR = NONE | Predicate(
    "a concurrent.futures executor", lambda value: hasattr(value, "submit")
)
_UNIT_COUNT = Predicate(
    "an integer from 1 to 2e9",
    lambda value: RealInterval("[1, 2e9]").is_satisfied_by(value) and value % 1 == 0,
)


@dataclass(frozen=True)
class Retrieval:
    """The settings that all trials of an experiment share."""

    rule: LearningRule
    seed: int
    max_sweeps: int
    n_sweeps: int
    verbose: bool

    def run_trials(
        self, trials: list[RetrievalTrial], report_progress: ProgressCallback | None = None
    ) -> list[TrialOutput]:
        return _native.run_retrieval_trials(
            trials,
            rule=None if self.rule == "hebb" else self.rule,
            seed=self.seed,
            max_sweeps=self.max_sweeps,
            thermal_sweep_count=self.n_sweeps,
            progress=report_progress,
        )


def retrieval(
    n_units: ArrayLike = (1000, 4000),
    loads: ArrayLike = (0.1, 0.14),
    flips: ArrayLike = (0.0,),
    temperatures: ArrayLike = (0.0,),
    n_trials: int = 100,
    rule: LearningRule = "hebb",
    random_state: RandomStateLike = 0,
    executor: Executor | None = None,
    *,
    n_sweeps: int = 100,
    max_sweeps: int = DEFAULT_MAX_SWEEPS,
    verbose: bool = False,
) -> dict[str, Array]:
    """Measure how well a Hopfield network retrieves a pattern, for every combination of settings.

    Each trial stores new random patterns, starts from the first pattern with some units flipped,
    and reports the final overlap with that pattern. A trial's result depends only on the seed, its
    own settings and its index, so a grid can be extended, split, or run on other machines.

    Parameters
    ----------
    n_units : int or sequence of int, default=(1000, 4000)
        The numbers of units.
    loads : float or sequence of float, default=(0.1, 0.14)
        The numbers of patterns per unit. A network stores `max(1, round(load * n_units))` patterns.
    flips : float or sequence of float, default=(0.0,)
        The noise levels. Exactly `round(flip * n_units)` units of the cue are flipped.
    temperatures : float or sequence of float, default=(0.0,)
        At temperature 0, a trial is a recall in random order. Otherwise it is Glauber dynamics.
    n_trials : int, default=100
        The number of trials per combination.
    rule : {"hebb", "storkey", "pseudoinverse"}, default="hebb"
        The learning rule.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the patterns, the cues and the dynamics.
    executor : concurrent.futures.Executor, default=None
        Runs the trials instead of this process's threads, such as Dask's `client.get_executor()`.
    n_sweeps : int, default=100
        The number of sweeps at a positive temperature, where `converged` is always false.
    max_sweeps : int, default=1000
        The maximum number of sweeps at temperature 0.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    dict of ndarray
        A table with one row per trial, which `pandas.DataFrame` accepts. The columns are n_units,
        load, flip, temperature, trial, overlap, n_sweeps and converged.

    See Also
    --------
    theory : The overlap in the limit of infinitely many units.

    Examples
    --------
    >>> table = retrieval(n_units=1000, loads=[0.05, 0.25], n_trials=20)
    >>> table["overlap"].reshape(2, 20).mean(axis=1).round(1)
    array([1. , 0.3])
    """
    grid_axes: dict[str, Any] = {
        "n_units": _validate_grid_axis("n_units", n_units, _UNIT_COUNT, int),
        "load": _validate_grid_axis("loads", loads, NON_NEGATIVE, float),
        "flip": _validate_grid_axis("flips", flips, RealInterval("[0, 1]"), float),
        "temperature": _validate_grid_axis("temperatures", temperatures, NON_NEGATIVE, float),
    }
    validate_parameter("n_trials", n_trials, POSITIVE_INT)
    validate_parameter("n_sweeps", n_sweeps, POSITIVE_INT)
    validate_parameter("max_sweeps", max_sweeps, POSITIVE_INT)
    validate_parameter("rule", rule, LEARNING_RULE)
    validate_parameter("executor", executor, _EXECUTOR)
    validate_parameter("verbose", verbose, COMMON_CONSTRAINTS["verbose"])
    max_pattern_count = max(grid_axes["load"]) * max(grid_axes["n_units"])
    validate_parameter("loads * n_units", max_pattern_count, RealInterval("[0, 2e9]"))
    grid_axes["trial"] = range(n_trials)

    grid = np.meshgrid(*grid_axes.values(), indexing="ij")
    table = {name: values.ravel() for name, values in zip(grid_axes, grid, strict=True)}
    trials = [
        RetrievalTrial(
            unit_count=size,
            pattern_count=max(1, round(load * size)),
            flip_count=round(flip * size),
            temperature=temperature,
            repetition=repetition,
        )
        for size, load, flip, temperature, repetition in itertools.product(*grid_axes.values())
    ]
    # Run the whole grid once per repetition, so that the progress bar's time estimate is accurate.
    # Within a repetition, the most expensive trials come first, for load balancing.
    run_order = np.lexsort((-table["load"], -table["n_units"], table["trial"]))
    ordered_trials = [trials[index] for index in run_order]
    experiment = Retrieval(rule, draw_seed(random_state), max_sweeps, n_sweeps, verbose)
    with open_progress_bar(experiment, len(trials), "trial") as report_progress:
        if executor is None:
            results = experiment.run_trials(ordered_trials, report_progress)
        else:
            results = _run_on_executor(executor, experiment, ordered_trials, report_progress)
    inverse_order = run_order.argsort()
    for name in _RESULT_COLUMNS:
        table[name] = np.array([result[name] for result in results])[inverse_order]
    return table


def _validate_grid_axis[T: (int, float)](
    name: str, values: Any, constraint: Constraint, convert: Callable[[Any], T]
) -> list[T]:
    """Return a scalar or a sequence as a non-empty list."""
    items = list(values) if ARRAY_LIKE.is_satisfied_by(values) else [values]
    if not items:
        raise ValueError(f"{name} must have at least one value; got an empty sequence.")
    for item in items:
        validate_parameter(f"Each value of {name}", item, constraint)
    # Adding 0 converts −0.0 to 0.0. Its bits would otherwise give the trial a different seed.
    return [convert(item) + 0 for item in items]


def _run_on_executor(
    executor: Executor,
    experiment: Retrieval,
    trials: list[RetrievalTrial],
    report_progress: ProgressCallback | None,
) -> list[TrialOutput]:
    chunk_size = math.ceil(len(trials) / _MAX_EXECUTOR_TASKS)
    futures = []
    results: list[TrialOutput] = []
    try:
        for start in range(0, len(trials), chunk_size):
            chunk = trials[start : start + chunk_size]
            futures.append(executor.submit(experiment.run_trials, chunk))
        for future in futures:
            results += future.result()
            if report_progress is not None:
                report_progress(len(results))
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return results
