"""The `memistor` command: the demo by default, and the `benchmark` subcommand."""

import argparse
from pathlib import Path

from memistor._cli.benchmark import add_benchmark_arguments, run_benchmark_command
from memistor._cli.demo import run_demo
from memistor._config import info


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "memistor", description="Without a command, run every model on scikit-learn's digits."
    )
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write the demo's plots to DIR")
    commands = parser.add_subparsers(dest="command")
    description = "time models against the NumPy reference and the installed baselines"
    add_benchmark_arguments(
        commands.add_parser("benchmark", help=description, description=description)
    )
    options = parser.parse_args(arguments)
    try:
        if options.command == "benchmark":
            run_benchmark_command(options)
        else:
            print("memistor {version}, {simd}, {threads} threads, {build} build\n".format(**info()))
            run_demo(options.plots)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        parser.exit(2, f"memistor: error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "memistor: interrupted\n")
