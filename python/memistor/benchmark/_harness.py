"""Runs cases at several scales and thread counts, and collects a table."""

import dataclasses
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from memistor._config import get_num_threads
from memistor._training.progress import open_tqdm_bar
from memistor._typing import MatrixLike
from memistor._validation.constraints import (
    POSITIVE,
    POSITIVE_INT,
    IntegerInterval,
    OneOf,
    SequenceOf,
    validate_parameter,
)
from memistor.benchmark._measure import (
    THREAD_SPIN_SECONDS,
    limit_threads,
    measure_min_time,
    measure_peak_bytes,
)
from memistor.benchmark._registry import (
    BASELINE_MODULES,
    create_case,
    is_baseline_installed,
    is_variant,
    list_cases,
    select_cases,
)
from memistor.benchmark._results import Measurement, ResultTable, build_table
from memistor.benchmark._workload import Workload

_MIN_SECONDS_FOR_THREADS = 1e-4
"""A faster job is assumed to have started no worker thread."""


def run_benchmarks(
    cases: str | Sequence[str] | None = None,
    scales: float | Sequence[float] = (1,),
    thread_counts: int | Sequence[int] | None = None,
    X: MatrixLike | None = None,
    y: ArrayLike | None = None,
    baselines: str | Sequence[str] = "all",
    n_repeats: int = 5,
    verbose: bool = False,
) -> ResultTable:
    """Time memistor and its baselines on the same jobs, and compare their outputs.

    Parameters
    ----------
    cases : str or sequence of str, default=None
        Names from `list_cases`, or shell-style patterns such as ``"som:*"``. None selects the case
        of every model.
    scales : float or sequence of float, default=(1,)
        Factors for the number of samples. A variant has a fixed size and runs once, at scale 1.
    thread_counts : int or sequence of int, default=None
        Thread limits for memistor, BLAS, OpenMP and Numba. None uses `get_num_threads()`.
    X : array-like of shape (n_samples, n_features), default=None
        Data to use in place of synthetic data. A scale other than 1 repeats or subsamples its
        rows. Binary models receive whether each value is above its column's mean.
    y : array-like of shape (n_samples,), default=None
        Labels for `X`. Regression targets are binned into four classes. None derives four classes
        from `X`.
    baselines : {"all", "reference"} or sequence of str, default="all"
        The implementations to compare with. ``"all"`` selects the NumPy reference and every
        installed library that implements the case.
    n_repeats : int, default=5
        The number of timings, after one warm-up call. The shortest is reported.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    dict of str to ndarray
        Columns of equal length, which `pandas.DataFrame` accepts: ``case``, ``scale``,
        ``thread_count``, ``implementation``, ``seconds``, ``peak_bytes``, ``speedup`` and
        ``outputs_match``. ``speedup`` is the row's time divided by memistor's.

    Examples
    --------
    >>> table = run_benchmarks(["maxnet"], scales=[0.1], baselines="reference", n_repeats=1)
    >>> table["implementation"].tolist()
    ['memistor', 'reference']
    """
    names = list_cases() if cases is None else select_cases(_as_list(cases))
    scale_list = _as_list(scales)
    thread_list = [get_num_threads()] if thread_counts is None else _as_list(thread_counts)
    if not names:
        raise ValueError("cases is empty; expected at least one name, or None for every model.")
    validate_parameter("scales", scale_list, SequenceOf(POSITIVE, 1))
    validate_parameter("thread_counts", thread_list, SequenceOf(IntegerInterval(1, 4096), 1))
    validate_parameter("n_repeats", n_repeats, POSITIVE_INT)
    scale_list = list(dict.fromkeys(scale_list))
    # threadpoolctl rejects NumPy's integers.
    thread_list = list(dict.fromkeys(map(int, thread_list)))
    baseline_names = _select_baselines(_as_list(baselines))
    workload = Workload.from_data(X, y)
    if X is not None and (variants := list(filter(is_variant, names))):
        raise ValueError(f"The variant {variants[0]!r} has its own data; expected X=None.")

    runs = [(name, scale) for name in names for scale in ([1] if is_variant(name) else scale_list)]
    measurements: list[Measurement] = []
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        open_tqdm_bar("benchmark", len(runs), "case") if verbose else nullcontext() as report,
    ):
        for index, (name, scale) in enumerate(runs):
            scaled_workload = dataclasses.replace(workload, scale=float(scale))
            measurements += _measure_case(
                name, scaled_workload, thread_list, baseline_names, n_repeats
            )
            if report:
                report(index + 1)
    return build_table(measurements)


def _as_list(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _select_baselines(names: list[str]) -> list[str]:
    for name in names:
        validate_parameter("baselines", name, OneOf("all", *BASELINE_MODULES))
        if name != "all" and not is_baseline_installed(name):
            raise ValueError(
                f"baselines lists {name!r}, which requires the modules {BASELINE_MODULES[name]}; "
                "the extra `peers` installs them."
            )
    return list(filter(is_baseline_installed, BASELINE_MODULES)) if "all" in names else names


def _measure_case(
    name: str,
    workload: Workload,
    thread_counts: list[int],
    baseline_names: list[str],
    n_repeats: int,
) -> Iterator[Measurement]:
    case = create_case(name, workload)
    # Creating a case can fit a baseline, whose BLAS threads then keep spinning.
    time.sleep(THREAD_SPIN_SECONDS)
    jobs = {"memistor": case.run_memistor}
    jobs |= {key: job for key, job in case.baselines.items() if key in baseline_names}
    memistor_output = None
    memistor_seconds: dict[int, float] = {}
    for implementation, job in jobs.items():
        # The first call also imports and compiles, so it precedes the thread limit.
        output = job()
        if implementation == "memistor":
            memistor_output = output
        outputs_match = bool(case.outputs_match(memistor_output, output))
        for thread_count in thread_counts:
            with limit_threads(thread_count):
                peak_bytes = measure_peak_bytes(job)
                seconds = measure_min_time(job, n_repeats)
            memistor_seconds.setdefault(thread_count, seconds)
            yield Measurement(
                case=name,
                scale=workload.scale,
                thread_count=thread_count,
                implementation=implementation,
                seconds=seconds,
                peak_bytes=peak_bytes,
                speedup=seconds / memistor_seconds[thread_count],
                outputs_match=outputs_match,
            )
        if implementation != "memistor" and seconds > _MIN_SECONDS_FOR_THREADS:
            time.sleep(THREAD_SPIN_SECONDS)
