"""LVQ1 and GLVQ in Numba."""

import numba
import numpy as np

from memistor._typing import FloatArray, IntArray


@numba.njit(fastmath=True)
def train_lvq(
    weights: FloatArray,
    labels: IntArray,
    X: FloatArray,
    y: IntArray,
    learning_rates: FloatArray,
    is_generalized: bool,
    beta: float,
    max_total: float,
) -> FloatArray:
    w = weights.copy()
    # Constants of the data's dtype keep float32 arithmetic in float32.
    zero = X.dtype.type(0)
    largest = np.finfo(X.dtype).max
    for rate in learning_rates:
        for row in range(len(X)):
            x = X[row]
            correct, correct_distance = 0, largest
            wrong, wrong_distance = 0, largest
            for unit in range(len(w)):
                prototype = w[unit]
                distance = zero
                for feature in range(len(x)):
                    distance += (x[feature] - prototype[feature]) ** 2
                if labels[unit] == y[row]:
                    if distance < correct_distance:
                        correct, correct_distance = unit, distance
                elif distance < wrong_distance:
                    wrong, wrong_distance = unit, distance
            total = correct_distance + wrong_distance
            if is_generalized and total > 0:
                exponential = np.exp(-beta * abs(correct_distance - wrong_distance) / total)
                step = rate * 4 * exponential / (1 + exponential) ** 2 / total
                step *= min(1.0, max_total / total)
                _move_prototype(w[correct], x, step * wrong_distance)
                _move_prototype(w[wrong], x, -step * correct_distance)
            elif correct_distance <= wrong_distance:
                _move_prototype(w[correct], x, rate)
            else:
                _move_prototype(w[wrong], x, -rate)
    return w


@numba.njit(fastmath=True, inline="always")
def _move_prototype(prototype: FloatArray, x: FloatArray, rate: float) -> None:
    typed_rate = x.dtype.type(rate)
    for feature in range(len(x)):
        prototype[feature] += typed_rate * (x[feature] - prototype[feature])
