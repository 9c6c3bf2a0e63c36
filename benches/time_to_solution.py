"""Compare the time to solution of memistor and dwave-samplers on max-cut problems, on one core.

TTS99 is the time after which a solver has reached the target cut with a probability of 99%: the
time per read times ln(0.01) / ln(1 − p), where p is the fraction of reads that reach it. Each
solver uses its automatic schedule, and the number of sweeps that gives it the shortest time.

    python benches/time_to_solution.py                 # generated graphs
    python benches/time_to_solution.py G1.txt=11624    # a Gset file and its target cut
"""

import argparse
import functools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import memistor as mm
from memistor.benchmark._baselines import dwave_annealing

type Solver = Callable[[int, int, int], NDArray[np.int8]]
"""Receives the numbers of reads and of sweeps and a seed, and returns a state per read."""


@dataclass(frozen=True)
class Measurement:
    n_sweeps: int
    n_reads: int
    n_successes: int
    seconds: float

    @property
    def time_to_solution(self) -> float:
        if self.n_successes == 0:
            return math.inf
        failure_rate = max(1 - self.n_successes / self.n_reads, 0.01)
        return self.seconds / self.n_reads * math.log(0.01) / math.log(failure_rate)

    def __str__(self) -> str:
        return (
            f"{1000 * self.time_to_solution:8.1f} ms "
            f"({self.n_sweeps} sweeps, {self.n_successes} of {self.n_reads} reads)"
        )


def generate_graphs() -> Iterator[tuple[str, mm.Hopfield]]:
    rng = np.random.default_rng(0)

    def assign_weights(graph: nx.Graph, draw_weight: Callable[[], float]) -> nx.Graph:
        nx.set_edge_attributes(graph, {edge: draw_weight() for edge in graph.edges}, "weight")
        return graph

    def draw_sign() -> float:
        return rng.choice([-1.0, 1.0])

    graphs = {
        "random": nx.gnm_random_graph(500, 7500, seed=0),
        "3-regular": nx.random_regular_graph(3, 400, seed=0),
        "scale-free": nx.barabasi_albert_graph(400, 4, seed=0),
        "torus ±1": assign_weights(nx.grid_graph((24, 24), periodic=True), draw_sign),
        "3-D Gaussian": assign_weights(nx.grid_graph((6, 6, 6), periodic=True), rng.normal),
        "complete Gaussian": assign_weights(nx.complete_graph(300), rng.normal),
    }
    for name, graph in graphs.items():
        yield name, mm.Hopfield.from_max_cut(graph)


def read_gset(path: Path) -> mm.Hopfield:
    """Read a line with the node and edge counts, and then lines `i j weight` that count from 1."""
    n_nodes = int(path.read_text().split(maxsplit=1)[0])
    sources, targets, weights = np.loadtxt(path, skiprows=1, dtype=np.int64, ndmin=2).T
    edges = scipy.sparse.coo_array((weights, (sources - 1, targets - 1)), (n_nodes, n_nodes))
    return mm.Hopfield.from_max_cut(edges + edges.T)


def measure_solver(
    solver: Solver, n_reads: int, n_sweeps: int, network: mm.Hopfield, cut: float, duration: float
) -> Measurement:
    """Call `solver` with new seeds until it has run for `duration` seconds."""
    seconds, n_calls, n_successes = 0.0, 0, 0
    while seconds < duration:
        start_time = time.process_time()
        states = solver(n_reads, n_sweeps, n_calls)
        seconds += time.process_time() - start_time
        n_calls += 1
        n_successes += int(np.count_nonzero(-network.energy(states) >= cut - 1e-9 * abs(cut)))
    return Measurement(n_sweeps, n_calls * n_reads, n_successes, seconds)


def compare_solvers(
    name: str, network: mm.Hopfield, cut: float | None, sweep_counts: list[int], duration: float
) -> None:
    if cut is None:
        cut = -network.minimize_energy(128, 5000, random_state=12345).best_energy
    bqm = dwave_annealing.convert_to_bqm(network.weights_)

    def run_memistor(n_reads: int, n_sweeps: int, seed: int) -> NDArray[np.int8]:
        return network.minimize_energy(n_reads, n_sweeps, random_state=seed).states

    def run_dwave(n_reads: int, n_sweeps: int, seed: int) -> NDArray[np.int8]:
        return dwave_annealing.run_reads(bqm, n_reads, num_sweeps=n_sweeps, seed=seed)

    print(f"{name}, cut {cut:.10g}")
    times = []
    # The slower solver needs more time to collect enough successes.
    for label, solver, factor in [("memistor", run_memistor, 1), ("dwave-samplers", run_dwave, 5)]:
        measure = functools.partial(
            measure_solver, network=network, cut=cut, duration=factor * duration
        )
        measurements = [measure(solver, 64, n_sweeps) for n_sweeps in sweep_counts]
        best = min(measurements, key=lambda measurement: measurement.time_to_solution)
        times.append(best.time_to_solution)
        print(f"  {label:15}{best}", flush=True)
    print(f"  {'ratio':15}{times[1] / times[0]:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "graphs", nargs="*", metavar="PATH[=CUT]", help="the default cut is the best of a long run"
    )
    parser.add_argument("--sweeps", nargs="+", type=int, default=[300, 1000, 3000, 10_000])
    parser.add_argument("--seconds", type=float, default=1.0, help="for memistor, per sweep count")
    arguments = parser.parse_args()
    mm.set_num_threads(1)
    for argument in arguments.graphs:
        path, _, cut = argument.partition("=")
        target_cut = float(cut) if cut else None
        compare_solvers(
            path, read_gset(Path(path)), target_cut, arguments.sweeps, arguments.seconds
        )
    if not arguments.graphs:
        for name, network in generate_graphs():
            compare_solvers(name, network, None, arguments.sweeps, arguments.seconds)


if __name__ == "__main__":
    main()
