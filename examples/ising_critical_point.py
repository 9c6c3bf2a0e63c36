"""Find the critical temperature of the square-lattice Ising model: 2 / ln(1 + √2) = 2.269.

The Binder cumulant `1 − ⟨m⁴⟩ / (3·⟨m²⟩²)` of the magnetization m does not depend on the lattice
size at the critical point, so the curves of different sizes cross there.
"""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import memistor as mm

EXACT_CRITICAL_TEMPERATURE = 2 / np.log(1 + np.sqrt(2))
TEMPERATURES = np.linspace(2.2, 2.35, 12)
BURN_IN_FRACTION = 0.1


def create_lattice(side: int) -> mm.Hopfield:
    """Return a periodic square lattice with couplings of 1."""
    offsets = [1 - side, -1, 1, side - 1]
    ring = scipy.sparse.diags_array([1.0] * 4, offsets=offsets, shape=(side, side))
    return mm.Hopfield.from_weights(scipy.sparse.kronsum(ring, ring))


def measure_moments(side: int, n_sweeps: int) -> dict[str, NDArray[np.float64]]:
    """Return the mean absolute magnetization and the Binder cumulant at each temperature."""
    result = create_lattice(side).simulate(
        np.ones(side**2),
        temperature=TEMPERATURES[:, np.newaxis],
        n_sweeps=n_sweeps,
        dynamics="metropolis",
        order="colored",
        random_state=0,
    )
    squares = result.magnetization[:, int(BURN_IN_FRACTION * n_sweeps) :] ** 2
    return {
        "mean |m|": np.sqrt(squares).mean(axis=1),
        "Binder cumulant": 1 - (squares**2).mean(axis=1) / (3 * squares.mean(axis=1) ** 2),
    }


def find_crossing(difference: NDArray[np.float64]) -> float:
    """Return the temperature at which a cubic fit of `difference` is closest to 0."""
    grid = np.linspace(TEMPERATURES[0], TEMPERATURES[-1], 1000)
    fit = np.polynomial.Polynomial.fit(TEMPERATURES, difference, 3)
    return float(grid[np.abs(fit(grid)).argmin()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="run short chains on small lattices")
    is_small = parser.parse_args().small
    sides = [8, 16] if is_small else [16, 32, 64]
    n_sweeps = 30_000 if is_small else 400_000
    start_time = time.perf_counter()
    results = {side: measure_moments(side, n_sweeps) for side in sides}
    update_count = n_sweeps * len(TEMPERATURES) * sum(side**2 for side in sides)
    print(f"{update_count:.2g} spin updates in {time.perf_counter() - start_time:.1f} s")
    cumulants = [results[side]["Binder cumulant"] for side in sides]
    estimate = find_crossing(cumulants[-1] - cumulants[0])
    print(f"Critical temperature: {estimate:.3f} (exact: {EXACT_CRITICAL_TEMPERATURE:.3f})")

    figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    for ax, name in zip(axes, results[sides[0]], strict=True):
        for side, moments in results.items():
            ax.plot(TEMPERATURES, moments[name], marker="o", label=f"{side} × {side}")
        ax.axvline(EXACT_CRITICAL_TEMPERATURE, color="gray", linestyle="--", label="exact")
        ax.set(xlabel="temperature", ylabel=name)
    axes[0].legend()
    figure.suptitle(f"The Binder cumulants cross at T = {estimate:.3f}")
    figure.savefig("ising_critical_point.png", dpi=120)
    print("Wrote ising_critical_point.png")


if __name__ == "__main__":
    main()
