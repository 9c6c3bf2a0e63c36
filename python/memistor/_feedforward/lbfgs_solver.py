"""The L-BFGS solver: SciPy's implementation, on the gradient from the extension module."""

from collections.abc import Callable
from functools import cached_property

import scipy.optimize

from memistor._config import limit_blas_threads
from memistor._feedforward.full_batch_solver import DIVERGENCE_HINT, FullBatchSolver, Iterate
from memistor._feedforward.objective import FullBatchObjective, pack_weights, unpack_weights
from memistor._feedforward.state import Weights
from memistor._training import DivergenceDetector
from memistor._typing import FloatArray


class LBFGSSolver(FullBatchSolver):
    """Limited-memory BFGS. Each call starts with a new estimate of the curvature."""

    @cached_property
    def _objective(self) -> FullBatchObjective:
        return FullBatchObjective(self.specs, self.data, float(self.alpha))

    def minimize_loss(
        self, initial_weights: Weights, max_iter: int, on_iterate: Callable[[Iterate], bool]
    ) -> str | None:
        initial_vector = pack_weights(initial_weights)
        divergence_detector = DivergenceDetector(
            self.max_target_magnitude,
            lambda: self._objective.compute_value_and_gradient(initial_vector)[0],
            DIVERGENCE_HINT,
        )
        iteration_count = 0
        is_stop_requested = False

        # SciPy passes an OptimizeResult only to a parameter named `intermediate_result`.
        def handle_iteration(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            nonlocal iteration_count, is_stop_requested
            iteration_count += 1
            vector = intermediate_result.x.copy()
            divergence_detector.check_epoch(iteration_count, intermediate_result.fun, [vector])
            loss = self._to_reported_loss(vector, intermediate_result.fun)
            is_stop_requested = on_iterate(Iterate(unpack_weights(vector, self.specs), [loss]))
            if is_stop_requested:
                raise StopIteration

        with limit_blas_threads():
            result = scipy.optimize.minimize(
                self._objective.compute_value_and_gradient,
                initial_vector,
                method="L-BFGS-B",
                jac=True,
                callback=handle_iteration,
                options={"maxiter": max_iter, "maxfun": self.max_fun, "gtol": self.tol},
            )
            if iteration_count == 0:
                divergence_detector.check_epoch(1, result.fun, [result.x])
        self.max_fun -= result.nfev
        return None if result.success or is_stop_requested else result.message

    def compute_loss(self, weights: Weights) -> float:
        vector = pack_weights(weights)
        with limit_blas_threads():
            value, _ = self._objective.compute_value_and_gradient(vector)
            return self._to_reported_loss(vector, value)

    def _to_reported_loss(self, vector: FloatArray, value: float) -> float:
        penalty = self._objective.compute_penalty(unpack_weights(vector, self.specs))
        return self.data.to_reported_loss(float(value) - penalty) + penalty
