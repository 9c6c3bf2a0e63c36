"""The demo runs each model's benchmark case on the digits, and checks it against the reference."""

import importlib
import warnings
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from memistor.benchmark._measure import measure_min_time
from memistor.benchmark._registry import BenchmarkCase, create_case, list_cases
from memistor.benchmark._workload import Workload

_ROW_FORMAT = "{:<19} {:<56} {:>10} {:>10} {:>8}"


def run_demo(plot_directory: Path | None) -> None:
    X, y = load_digits(return_X_y=True)
    workload = Workload.from_data(X / 16, y)
    print(_ROW_FORMAT.format("model", "result on the digits", "time", "reference", "speedup"))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        cases = {name: create_case(name, workload) for name in list_cases()}
        # memistor is timed first, because BLAS threads keep spinning after a reference's call.
        seconds = {name: measure_min_time(case.run_memistor, 3) for name, case in cases.items()}
        for name, case in cases.items():
            _print_result(name, case, seconds[name])
    if plot_directory:
        _save_plots(cases, plot_directory)


def _print_result(name: str, case: BenchmarkCase, seconds: float) -> None:
    output = case.run_memistor()
    run_reference = case.baselines["reference"]
    if not case.outputs_match(output, run_reference()):
        raise SystemExit(f"The output of {name} differs from that of its reference.")
    reference_seconds = measure_min_time(run_reference, 1)
    row = _ROW_FORMAT.format(
        name,
        case.describe_output(output) if case.describe_output else "",
        f"{seconds * 1e3:.2f} ms",
        f"{reference_seconds * 1e3:.2f} ms",
        f"{reference_seconds / seconds:.1f}x",
    )
    print(row, flush=True)


def _save_plots(cases: dict[str, BenchmarkCase], output_directory: Path) -> None:
    # matplotlib is optional, so it is imported only here.
    plot = importlib.import_module("memistor.plot")
    pyplot = importlib.import_module("matplotlib.pyplot")
    output_directory.mkdir(parents=True, exist_ok=True)
    for case_name, case in cases.items():
        for plot_name, draw_plot in case.plots.items():
            draw_plot(plot)
            path = output_directory / f"{case_name}-{plot_name}.png"
            pyplot.savefig(path)
            pyplot.close()
            print(f"Wrote {path}")
