"""Simulated annealing on dwave-samplers."""

from typing import Any

import dimod
import numpy as np
import scipy.sparse
from dwave.samplers import SimulatedAnnealingSampler

from memistor._typing import Array, DenseOrCSR


def convert_to_bqm(weights: DenseOrCSR) -> Any:
    """Return the model with the energy `−½·sᵀWs`."""
    upper = scipy.sparse.triu(scipy.sparse.coo_array(weights), 1)
    quadratic = upper.row, upper.col, -upper.data
    return dimod.BQM.from_numpy_vectors(np.zeros(weights.shape[0]), quadratic, 0, "SPIN")


def run_reads(bqm: Any, n_reads: int, **options: Any) -> Array:
    """Return the final state of each read."""
    return SimulatedAnnealingSampler().sample(bqm, num_reads=n_reads, **options).record.sample
