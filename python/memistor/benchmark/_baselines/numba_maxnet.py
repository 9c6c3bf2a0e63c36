"""MaxNet in parallel Numba."""

import numba
import numpy as np

from memistor._typing import FloatArray, IntArray


@numba.njit(parallel=True, fastmath=True)
def find_winners(X: FloatArray, epsilon: float) -> IntArray:
    winners = np.empty(len(X), np.int64)
    for row in numba.prange(len(X)):
        activations = X[row].copy()
        activation_sum = activations.sum()
        active_count = 2
        while active_count > 1:
            inhibition = epsilon * activation_sum
            activation_sum = 0.0
            active_count = 0
            for unit in range(len(activations)):
                activations[unit] = max((1 + epsilon) * activations[unit] - inhibition, 0.0)
                activation_sum += activations[unit]
                active_count += activations[unit] > 0
        winners[row] = activations.argmax()
    return winners
