"""Measure the capacity of a Hopfield network with Hebb weights: 0.138 patterns per unit.

Each trial starts from a stored pattern and runs to convergence. The more units the network has, the
more sharply the overlap drops at the load that Amit, Gutfreund and Sompolinsky predicted.
"""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np

import memistor as mm

LOADS = [0.1, 0.12, 0.13, 0.138, 0.145, 0.152, 0.16, 0.18]
# Larger networks have less variance between trials, and take much longer to converge.
TRIAL_COUNT_BY_SIZE = {1000: 400, 2000: 200, 4000: 100, 8000: 40, 16_000: 14, 32_000: 6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="run only a few small networks")
    trial_count_by_size = {200: 5, 400: 5} if parser.parse_args().small else TRIAL_COUNT_BY_SIZE
    start_time = time.perf_counter()
    tables = [
        mm.experiments.retrieval(n_units, LOADS, n_trials=n_trials, verbose=True)
        for n_units, n_trials in trial_count_by_size.items()
    ]
    results = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    print(f"{len(results['trial'])} trials in {time.perf_counter() - start_time:.1f} s")
    print(f"{results['converged'].mean():.1%} reached a fixed point")
    mm.plot.retrieval(results).set_title("Retrieval fails above 0.138 patterns per unit")
    plt.savefig("capacity.png", dpi=120)
    print("Wrote capacity.png")


if __name__ == "__main__":
    main()
