"""The Levenberg-Marquardt solver, whose iterations run in the extension module."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

import memistor._memistor as _native
from memistor._feedforward.full_batch_solver import DIVERGENCE_HINT, FullBatchSolver, Iterate
from memistor._feedforward.layer_specs import DenseSpec, LayerSpec
from memistor._feedforward.objective import pack_weights, unpack_weights
from memistor._feedforward.state import LevenbergMarquardtState, Weights
from memistor._feedforward.training_data import TrainingData, as_sample_matrix
from memistor._ffi import LevenbergMarquardtConfig, LevenbergMarquardtResult
from memistor._training import make_divergence_error
from memistor._typing import FloatArray
from memistor._validation import as_contiguous, to_native_matrix

MAX_WEIGHT_COUNT = 5000
_INITIAL_DAMPING = 1e-3
_INITIAL_AUTO_ALPHA = 1e-4
_MAX_ITERATIONS_PER_CALL = 2**31
_OTHER_SOLVERS = "use solver='lbfgs', 'adam' or 'sgd'"


def check_levenberg_marquardt_support(specs: list[LayerSpec], data: TrainingData) -> None:
    """Raise unless the network is small and dense, and has a squared error."""
    if data.loss != "squared_error":
        raise ValueError(
            "solver='lm' requires a regressor with loss='squared_error'; "
            f"this model minimizes {data.loss!r}, so {_OTHER_SOLVERS}."
        )
    layers = [spec for spec in specs if isinstance(spec, DenseSpec)]
    if len(layers) < len(specs):
        raise ValueError(
            f"solver='lm' supports only dense layers; for convolution or pooling, {_OTHER_SOLVERS}."
        )
    weight_count = sum((layer.input_size + 1) * layer.unit_count for layer in layers)
    if weight_count > MAX_WEIGHT_COUNT:
        raise ValueError(
            f"solver='lm' supports at most {MAX_WEIGHT_COUNT} weights and biases; this network "
            f"has {weight_count}. Reduce the hidden layers, or {_OTHER_SOLVERS}."
        )


class LevenbergMarquardtSolver(FullBatchSolver):
    """Damped Gauss-Newton steps in float64, with the evidence rule if `alpha` is "auto"."""

    @cached_property
    def _mean_sample_weight(self) -> float:
        return self.data.compute_mean_sample_weight()

    @cached_property
    def _config(self) -> LevenbergMarquardtConfig:
        layers = [spec for spec in self.specs if isinstance(spec, DenseSpec)]
        weights = self.data.sample_weight
        return LevenbergMarquardtConfig(
            layer_sizes=[layers[0].input_size, *(layer.unit_count for layer in layers)],
            activations=[layer.activation for layer in layers],
            samples=to_native_matrix(as_sample_matrix(self.data.X, np.float64)),
            targets=as_contiguous(self.data.targets, np.float64),
            sample_weight=None if weights is None else weights / self._mean_sample_weight,
            tol=self.tol,
            should_estimate_alpha=self.alpha == "auto",
        )

    def minimize_loss(
        self, initial_weights: Weights, max_iter: int, on_iterate: Callable[[Iterate], bool]
    ) -> str | None:
        vector = pack_weights(initial_weights)
        iterations_per_call = 1 if self.is_monitored else _MAX_ITERATIONS_PER_CALL
        for start in range(0, max_iter, iterations_per_call):
            result = self._run_iterations(vector, min(iterations_per_call, max_iter - start))
            initial_loss, *losses = self._compute_losses(result)
            if not math.isfinite(initial_loss):
                raise make_divergence_error(start + 1, DIVERGENCE_HINT)
            vector = result["weights"]
            is_estimated = self.alpha == "auto"
            self.solver_state = LevenbergMarquardtState(
                damping=result["damping"],
                estimated_alpha=result["alpha"] if is_estimated else None,
                effective_parameter_count=result["effective_parameter_count"],
            )
            iterate = Iterate(unpack_weights(vector, self.specs), losses, self.solver_state)
            if on_iterate(iterate) or result["has_converged"]:
                return None
        return "the gradient is still above tol"

    def compute_loss(self, weights: Weights) -> float:
        return self._compute_losses(self._run_iterations(pack_weights(weights), 0))[0]

    def _run_iterations(self, vector: FloatArray, max_iter: int) -> LevenbergMarquardtResult:
        state = self.solver_state or LevenbergMarquardtState(damping=_INITIAL_DAMPING)
        if self.alpha == "auto":
            alpha = state.estimated_alpha or _INITIAL_AUTO_ALPHA
        else:
            alpha = self.alpha / self._mean_sample_weight
        return _native.run_levenberg_marquardt(
            self._config, vector, damping=state.damping, alpha=alpha, max_iter=max_iter
        )

    def _compute_losses(self, result: LevenbergMarquardtResult) -> list[float]:
        divisor = 2 * len(self.data)
        terms = zip(result["squared_errors"], result["penalties"], strict=True)
        return [(self.data.to_reported_loss(error) + penalty) / divisor for error, penalty in terms]
