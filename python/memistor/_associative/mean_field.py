"""The replica-symmetric mean-field theory of the Hopfield network with Hebb weights.

A unit's local field is the overlap m plus Gaussian crosstalk from the other patterns, with standard
deviation σ. For the load α, the temperature T and a standard normal z, the equations are

    m = ⟨tanh((m + σz)/T)⟩      q = ⟨tanh²((m + σz)/T)⟩      σ² = α·q / (1 − C)²      C = (1 − q)/T

where C is the susceptibility.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from memistor._typing import FloatArray
from memistor._validation import as_finite_array
from memistor._validation.constraints import NON_NEGATIVE, validate_parameter

_MAX_ITERATIONS = 100_000
_CONVERGENCE_TOLERANCE = 1e-10
_MIN_RETRIEVAL_OVERLAP = 1e-3
"""A smaller overlap is taken to be converging to the solution m = 0."""
_QUADRATURE_NODES = np.linspace(-16, 16, 161)


def theory(loads: ArrayLike, temperature: float = 0.0) -> FloatArray:
    """Compute the retrieval overlap of an infinitely large Hopfield network with Hebb weights.

    This is the replica-symmetric solution, whose capacity at temperature 0 is a load of 0.138.

    Parameters
    ----------
    loads : float or array-like
        The numbers of patterns per unit, non-negative.
    temperature : float, default=0.0
        The temperature, on the scale of normalized weights.

    Returns
    -------
    float or ndarray with the shape of `loads`
        The overlap with the retrieved pattern, or 0 where no retrieval state exists.

    References
    ----------
    D. J. Amit, H. Gutfreund and H. Sompolinsky (1985). Storing infinite numbers of patterns in a
    spin-glass model of neural networks. Physical Review Letters 55(14).

    Examples
    --------
    >>> theory([0.1, 0.137, 0.139]).round(3)
    array([0.998, 0.975, 0.   ])
    """
    validate_parameter("temperature", temperature, NON_NEGATIVE)
    loads = as_finite_array(loads, "loads", np.float64)
    if (loads < 0).any():
        raise ValueError(f"loads must be non-negative; got a minimum of {loads.min()}.")
    overlaps = [_solve_for_overlap(float(load), temperature) for load in loads.flat]
    return np.reshape(overlaps, loads.shape)[()]


def _solve_for_overlap(load: float, temperature: float) -> float:
    """Run a fixed-point iteration from m = 1, which converges to the retrieval state, if any."""
    if temperature >= 1:
        return 0.0
    overlap = 1.0
    crosstalk_std = 0.0
    for _ in range(_MAX_ITERATIONS):
        previous = overlap, crosstalk_std
        overlap, susceptibility = _compute_averages(overlap, crosstalk_std, temperature)
        if susceptibility >= 1:
            return 0.0
        q = 1 - temperature * susceptibility
        crosstalk_std = math.sqrt(load * q) / (1 - susceptibility)
        if math.dist(previous, (overlap, crosstalk_std)) < _CONVERGENCE_TOLERANCE:
            break
    return overlap if overlap > _MIN_RETRIEVAL_OVERLAP else 0.0


def _compute_averages(
    overlap: float, crosstalk_std: float, temperature: float
) -> tuple[float, float]:
    """Return the next overlap m and the susceptibility C.

    They are averages over Gaussian crosstalk and logistic thermal noise. The quadrature is over the
    narrower distribution and the other is integrated analytically, so the integrand is smooth.
    """
    if crosstalk_std == temperature == 0:
        return 1.0, 0.0
    if crosstalk_std <= temperature:
        weights = np.exp(-(_QUADRATURE_NODES**2) / 2)
        overlap_terms = np.tanh((overlap + crosstalk_std * _QUADRATURE_NODES) / temperature)
        susceptibility_terms = (1 - overlap_terms**2) / temperature
    else:
        weights = np.cosh(_QUADRATURE_NODES) ** -2
        z_scores = (overlap + temperature * _QUADRATURE_NODES) / crosstalk_std
        overlap_terms = 2 * ndtr(z_scores) - 1
        susceptibility_terms = math.sqrt(2 / math.pi) * np.exp(-(z_scores**2) / 2) / crosstalk_std
    next_overlap, susceptibility = (overlap_terms, susceptibility_terms) @ weights / weights.sum()
    return next_overlap, susceptibility
