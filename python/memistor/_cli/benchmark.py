"""The `memistor benchmark` subcommand."""

import argparse
import importlib
import math
import os
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np

from memistor._config import info
from memistor._typing import Array
from memistor.benchmark import (
    compare_results,
    list_cases,
    load_results,
    run_benchmarks,
    save_results,
)
from memistor.benchmark._registry import select_cases
from memistor.benchmark._results import ResultTable, describe_hardware, get_measurements


def add_benchmark_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        metavar="CASE",
        help="names or patterns such as 'som:*'; default: every model",
    )
    add("--list", action="store_true", help="print the names of the selected cases and exit")
    add("--scale", type=float, nargs="+", default=[1], help="factors for the number of samples")
    add("--threads", type=int, nargs="+", help="thread counts; default: all cores")
    add(
        "--baselines",
        nargs="+",
        default=["all"],
        metavar="NAME",
        help="all, reference, or libraries",
    )
    add("--repeats", type=int, default=5, help="timings per row, of which the shortest is reported")
    add(
        "--data",
        type=Path,
        metavar="FILE",
        help="a .npy matrix, or a .npz file with X and optionally y",
    )
    add("--json", type=Path, metavar="FILE", help="write the results and the hardware to FILE")
    add("--plot", type=Path, metavar="FILE", help="write a plot of the results to FILE")
    add("--compare", type=Path, metavar="FILE", help="compare with an earlier --json FILE")


def run_benchmark_command(options: argparse.Namespace) -> None:
    if options.list:
        print(*(select_cases(options.cases) if options.cases else list_cases()), sep="\n")
        return
    # Every file argument is checked before the benchmarks, which can take minutes.
    earlier_table = load_results(options.compare) if options.compare else None
    data = _load_data(options.data) if options.data else {}
    if options.json:
        _check_output_path(options.json, {"--data": options.data, "--plot": options.plot})
    if options.plot:
        _check_output_path(options.plot, {"--data": options.data, "--compare": options.compare})
        _check_plot_format(options.plot)

    table = run_benchmarks(
        options.cases or None,
        scales=options.scale,
        thread_counts=options.threads,
        X=data.get("X"),
        y=data.get("y"),
        baselines=options.baselines,
        n_repeats=options.repeats,
        verbose=sys.stderr is not None and sys.stderr.isatty(),
    )
    print("memistor {version}, {simd}, {build} build".format(**info()))
    print("{cpu}, {logical_core_count} logical cores, {platform}\n".format(**describe_hardware()))
    print(format_table(table if earlier_table is None else compare_results(table, earlier_table)))
    if options.json:
        save_results(table, options.json)
    if options.plot:
        _save_plot(table, options.plot)
    if not table["outputs_match"].all():
        raise SystemExit("memistor: error: a baseline's output differs from memistor's")


def _load_data(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            content = np.load(file)
            arrays = {"X": content} if isinstance(content, np.ndarray) else content
            data = {"X": arrays["X"]} | ({"y": arrays["y"]} if "y" in arrays else {})
    except EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error:
        raise ValueError(
            f"{path} is not a numeric .npy file or a .npz file with X. "
            "It must be complete, and have no array of dtype object."
        ) from None
    X = data["X"]
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"X in {path} has shape {X.shape} and dtype {X.dtype}; "
            "expected real numbers of shape (n_samples, n_features)."
        )
    return data


def _check_output_path(path: Path, other_paths: dict[str, Path | None]) -> None:
    """Raise if `path` cannot be written, or is also the value of an option in `other_paths`."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: expected a file in an existing directory.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: permission denied.")
    for option, other_path in other_paths.items():
        if other_path and other_path.resolve() == path.resolve():
            raise ValueError(f"Cannot write {path}: it is also the file of {option}.")


def format_table(table: ResultTable) -> str:
    rows = [["case", "scale", "threads", "implementation", "ms", "peak MB", "speedup", "output"]]
    for row in get_measurements(table):
        is_baseline = row.implementation != "memistor"
        status = "matches" if row.outputs_match else "DIFFERS"
        rows.append(
            [
                row.case,
                f"{row.scale:g}",
                str(row.thread_count),
                row.implementation,
                f"{row.seconds * 1e3:.3f}",
                f"{row.peak_bytes / 1e6:.1f}",
                f"{row.speedup:.2f}x" if is_baseline else "",
                status if is_baseline else "",
            ]
        )
    if "time_ratio" in table:
        rows[0].append("time / earlier")
        for cells, ratio in zip(rows[1:], table["time_ratio"], strict=True):
            cells.append("new" if math.isnan(ratio) else f"{ratio:.2f}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = "<>><>>><>"
    return "\n".join(
        "  ".join(map("{:{}{}}".format, cells, alignments, widths, strict=False)).rstrip()
        for cells in rows
    )


def _check_plot_format(path: Path) -> None:
    importlib.import_module("memistor.plot")
    from matplotlib.backend_bases import FigureCanvasBase

    suffixes = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in suffixes:
        raise ValueError(
            f"Cannot write {path}: expected one of the suffixes {', '.join(suffixes)}."
        )


def _save_plot(table: ResultTable, path: Path) -> None:
    # matplotlib is optional, so it is imported only here.
    from matplotlib.figure import Figure

    from memistor.plot._benchmark import get_figure_height, scaling, speedup

    has_baselines = (table["implementation"] != "memistor").any()
    has_scaling = any(len(np.unique(table[column])) > 1 for column in ("scale", "thread_count"))
    plots = [speedup] if has_baselines else []
    if has_scaling or not has_baselines:
        plots.append(scaling)
    figure = Figure(figsize=(8 * len(plots), get_figure_height(table)), layout="constrained")
    for index, draw_plot in enumerate(plots):
        draw_plot(table, ax=figure.add_subplot(1, len(plots), index + 1))
    figure.savefig(path)
