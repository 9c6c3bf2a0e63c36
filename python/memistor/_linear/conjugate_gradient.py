"""Completes an Adaline's fit with the batch delta rule, in conjugate directions.

Online steps become tiny along directions of low variance, long before the weights are optimal.
The conjugate gradient method (Hestenes and Stiefel, 1952) does not, and it measures the exact
gradient, which makes a reliable stop criterion.
"""

from dataclasses import dataclass

import numpy as np

from memistor._config import limit_blas_threads
from memistor._preprocessing import iter_row_blocks
from memistor._typing import BoolArray, DenseOrCSR, FloatArray

_MIN_TOLERANCE_IN_EPSILONS = 10
"""A smaller gradient can come from the rounding of linearly dependent features."""


@dataclass(kw_only=True)
class LeastSquaresProblem:
    """The weighted mean squared error of each unit. Weights have the bias in the last column."""

    X: DenseOrCSR
    scaling: FloatArray | None
    """The centers and inverse scales that remain to be applied to `X`."""
    targets: FloatArray
    """Of shape (n_samples, n_units)."""
    sample_fractions: FloatArray
    """The sample weights divided by their sum, of shape (n_samples, 1)."""

    def evaluate(self, weights: FloatArray, has_targets: bool) -> tuple[FloatArray, FloatArray]:
        """Return each unit's mean squared error, and half of its gradient, in one pass.

        Without targets, these are the curvature along `weights` and its product with the Hessian.
        """
        losses = np.zeros(len(weights))
        gradient = np.zeros_like(weights)
        with limit_blas_threads():
            for rows in iter_row_blocks(self.X):
                block = self.X[rows]
                if self.scaling is not None:
                    block = (block - self.scaling[0]) * self.scaling[1]
                block = block.astype(np.float64, copy=False)
                errors = block @ weights[:, :-1].T + weights[:, -1]
                if has_targets:
                    errors -= self.targets[rows]
                weighted_errors = errors * self.sample_fractions[rows]
                losses += (weighted_errors * errors).sum(axis=0)
                gradient[:, :-1] += weighted_errors.T @ block
                gradient[:, -1] += weighted_errors.sum(axis=0)
        return losses, gradient

    def compute_target_scales(self) -> FloatArray:
        """Return each unit's standard deviation of the targets, or else their magnitude, or 1."""
        means = (self.targets * self.sample_fractions).sum(axis=0)
        deviations = np.sqrt(((self.targets - means) ** 2 * self.sample_fractions).sum(axis=0))
        is_constant = deviations <= np.finfo(self.X.dtype).eps * np.abs(means)
        scales = np.where(is_constant, np.abs(means), deviations)
        return np.where(scales > 0, scales, 1)


class ConjugateGradientSolver:
    """Each unit has its own search direction, and stops when it has converged."""

    def __init__(self, problem: LeastSquaresProblem, weights: FloatArray, tol: float) -> None:
        # In units of the targets' scale, no square can overflow or underflow.
        self._scales = problem.compute_target_scales()
        problem.targets = problem.targets / self._scales
        self._problem = problem
        self._weights = weights / self._scales[:, np.newaxis]
        self._losses, self._gradient = problem.evaluate(self._weights, has_targets=True)
        self._direction = -self._gradient
        self._tol = tol
        min_tolerance = _MIN_TOLERANCE_IN_EPSILONS * float(np.finfo(problem.X.dtype).eps)
        self._gradient_tolerance = max(tol**2, min_tolerance)

    def get_weights(self) -> FloatArray:
        return self._weights * self._scales[:, np.newaxis]

    def get_loss(self) -> float:
        return float(np.mean(self._losses * self._scales**2))

    def find_active_units(self) -> BoolArray:
        has_gradient = np.abs(self._gradient).max(axis=1) > self._gradient_tolerance
        return has_gradient & (self._losses > self._tol**2)

    def run_step(self) -> None:
        curvatures, products = self._problem.evaluate(self._direction, has_targets=False)
        is_active = self.find_active_units() & (curvatures > 0)
        squared_norms = np.square(self._gradient).sum(axis=1)
        step_sizes = np.divide(
            squared_norms, curvatures, np.zeros(len(curvatures)), where=is_active
        )
        self._weights = self._weights + step_sizes[:, np.newaxis] * self._direction
        self._gradient += step_sizes[:, np.newaxis] * products
        self._losses = np.maximum(self._losses - step_sizes * squared_norms, 0)
        new_norms = np.square(self._gradient).sum(axis=1)
        ratios = np.divide(new_norms, squared_norms, np.zeros(len(curvatures)), where=is_active)
        self._direction = ratios[:, np.newaxis] * self._direction - self._gradient
