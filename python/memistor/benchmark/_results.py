"""Result tables, their JSON files, and the comparison of two runs."""

import dataclasses
import importlib.metadata
import json
import operator
import platform
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from memistor._config import info
from memistor._typing import Array, PathLike

type ResultTable = dict[str, Array]

_RECORDED_PACKAGES = {
    *("dwave-samplers", "faiss-cpu", "jax", "numba", "numpy"),
    *("onnxruntime", "scikit-learn", "scipy", "torch"),
}
_get_row_key = operator.attrgetter("case", "scale", "thread_count", "implementation")


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One row of a result table."""

    case: str
    scale: float
    thread_count: int
    implementation: str
    seconds: float
    peak_bytes: int
    speedup: float
    outputs_match: bool


def build_table(measurements: Iterable[Measurement]) -> ResultTable:
    rows = list(measurements)
    return {
        column.name: np.array([getattr(row, column.name) for row in rows], dtype=column.type)
        for column in dataclasses.fields(Measurement)
    }


def get_measurements(table: Mapping[str, Any], table_name: str = "table") -> list[Measurement]:
    names = [column.name for column in dataclasses.fields(Measurement)]
    if missing_names := [name for name in names if name not in table]:
        raise ValueError(
            f"{table_name} must be a result of run_benchmarks or load_results; "
            f"it lacks the columns {missing_names}."
        )
    columns = [np.asarray(table[name]).tolist() for name in names]
    return [Measurement(*row) for row in zip(*columns, strict=True)]


def describe_hardware() -> dict[str, Any]:
    # On Linux, `platform.processor` does not return the model name.
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "cpu": match[1] if match else platform.processor() or platform.machine(),
        "physical_core_count": psutil.cpu_count(logical=False),
        "logical_core_count": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "platform": platform.platform(),
    }


def save_results(table: ResultTable, path: PathLike) -> None:
    """Write a result table as JSON, with the hardware and the library versions.

    Parameters
    ----------
    table : dict of str to ndarray
        The result of `run_benchmarks`.
    path : str or path-like
        The file to write.
    """
    versions = {
        distribution.name: distribution.version
        for distribution in importlib.metadata.distributions()
        if distribution.name in _RECORDED_PACKAGES
    }
    document = {
        "memistor": info(),
        "hardware": describe_hardware(),
        "versions": {"python": platform.python_version()} | versions,
        "results": list(map(dataclasses.asdict, get_measurements(table))),
    }
    Path(path).write_text(json.dumps(document, indent=1) + "\n", "utf-8")


def load_results(path: PathLike) -> ResultTable:
    """Read a file that `save_results` or ``memistor benchmark --json`` wrote.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    dict of str to ndarray
        A table like the result of `run_benchmarks`.
    """
    try:
        rows = json.loads(Path(path).read_bytes())["results"]
        table = build_table(Measurement(**row) for row in rows)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it has no key {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a benchmark result file: {cause}") from None
    if not (table["seconds"] > 0).all():
        raise ValueError(f"{path} is not a benchmark result file: seconds must be positive")
    return table


def compare_results(table: ResultTable, earlier_table: ResultTable) -> ResultTable:
    """Add the times of an earlier run to a result table.

    Parameters
    ----------
    table : dict of str to ndarray, or DataFrame
        The result of `run_benchmarks`.
    earlier_table : dict of str to ndarray, or DataFrame
        Another such result, for example from `load_results`.

    Returns
    -------
    dict of str to ndarray
        `table` with two more columns: ``earlier_seconds``, and ``time_ratio``, which is ``seconds``
        divided by ``earlier_seconds``. Both are NaN where the earlier run has no row with the same
        case, scale, thread count and implementation.
    """
    rows = get_measurements(table)
    earlier_rows = get_measurements(earlier_table, "earlier_table")
    seconds_by_key = {_get_row_key(row): row.seconds for row in earlier_rows}
    earlier_seconds = np.array([seconds_by_key.get(_get_row_key(row), np.nan) for row in rows])
    columns = {name: np.asarray(table[name]) for name in table}
    time_ratio = columns["seconds"] / earlier_seconds
    return columns | {"earlier_seconds": earlier_seconds, "time_ratio": time_ratio}
