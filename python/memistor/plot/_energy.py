"""The energy over the sweeps of an annealing run or a simulation."""

import numpy as np
from matplotlib.axes import Axes

from memistor._associative import HopfieldMinimization, HopfieldSimulation
from memistor.plot._axes import get_or_create_axes


def energy(result: HopfieldMinimization | HopfieldSimulation, *, ax: Axes | None = None) -> Axes:
    """Plot the energy after each sweep.

    For annealing, the plot shows the mean over the reads, the lowest energy so far and the final
    result. For a simulation, it shows the mean and the range over the chains.

    Parameters
    ----------
    result : HopfieldMinimization or HopfieldSimulation
        The result of `Hopfield.minimize_energy` or `Hopfield.simulate`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if not isinstance(result, HopfieldMinimization | HopfieldSimulation):
        raise ValueError(
            "result must be a HopfieldMinimization or a HopfieldSimulation; "
            f"got {type(result).__name__}."
        )
    ax = get_or_create_axes(ax)
    if isinstance(result, HopfieldMinimization):
        sweeps = np.arange(1, len(result.temperatures) + 1)
        ax.plot(sweeps, result.mean_energy_curve, label=f"mean of {len(result.energy)} reads")
        ax.plot(sweeps, result.best_energy_curve, label="lowest so far")
        label = f"result: {result.best_energy:.10g}"
        ax.axhline(result.best_energy, color="gray", linestyle=":", label=label)
        ax.legend()
    else:
        energies = np.atleast_2d(result.energy)
        sweeps = np.arange(1, energies.shape[1] + 1)
        ax.plot(sweeps, energies.mean(axis=0), label=f"mean of {len(energies)} chains")
        if len(energies) > 1:
            minima, maxima = energies.min(axis=0), energies.max(axis=0)
            ax.fill_between(sweeps, minima, maxima, alpha=0.25, linewidth=0, label="range")
            ax.legend()
    ax.set(xlabel="sweep", ylabel="energy")
    return ax
