"""Levenberg-Marquardt training of a multilayer perceptron, with optional Bayesian regularization.

`params`, `activations`, `X` and `T` are as in `mlp`. The flat order of the parameters is that of
`params`, with each array in row-major order.
"""

import numpy as np

from ._types import Array
from .activations import compute_derivative
from .mlp import forward


def compute_jacobian(params: list[Array], activations: list[str], X: Array) -> Array:
    """Return the derivatives of the outputs, of shape (n_samples, n_outputs, n_parameters)."""
    *layer_inputs, y = forward(params, activations, X)
    delta = np.eye(y.shape[1]) * compute_derivative(activations[-1], y)[:, np.newaxis]
    columns: list[Array] = []
    for layer in reversed(range(len(layer_inputs))):
        inputs = layer_inputs[layer]
        weight_columns = inputs[:, np.newaxis, :, np.newaxis] * delta[:, :, np.newaxis]
        columns = [weight_columns.reshape(*y.shape, -1), delta, *columns]
        if layer > 0:
            derivative = compute_derivative(activations[layer - 1], inputs)
            delta = delta @ params[2 * layer].T * derivative[:, np.newaxis]
    return np.concatenate(columns, axis=2)


def estimate_alpha(
    hessian: Array, residuals: Array, weights: Array, is_penalized: Array, alpha: float
) -> tuple[float, float]:
    """Return MacKay's new estimate of `alpha`, and the effective number of parameters.

    `hessian` is JᵀJ, and `is_penalized` is false for the biases in the flat `weights`.
    """
    precisions = alpha * is_penalized + 1e-12 * hessian.diagonal().max()
    variances = np.linalg.inv(hessian + np.diag(precisions)).diagonal()
    determined_fractions = 1 - precisions * variances
    parameter_count = determined_fractions.sum()
    noise_variance = residuals @ residuals / max(len(residuals) - parameter_count, 1)
    weight_variance = np.sum(weights[is_penalized] ** 2) / determined_fractions[is_penalized].sum()
    return noise_variance / weight_variance, parameter_count


def train(
    params: list[Array],
    activations: list[str],
    X: Array,
    T: Array,
    n_iterations: int,
    alpha: float = 0.0,
    sample_weight: Array | None = None,
    *,
    adapt_alpha: bool = False,
) -> tuple[list[Array], float]:
    """Minimize ½·Σ sample_weight·(y − t)² + ½·alpha·‖W‖², and return the parameters and `alpha`.

    With `adapt_alpha`, each iteration first moves `alpha` toward `estimate_alpha`.
    """
    root_weights = np.sqrt(np.ones(len(X)) if sample_weight is None else sample_weight)[:, None]
    weights = np.concatenate(params, axis=None)
    is_penalized = np.concatenate([np.full(array.size, array.ndim == 2) for array in params])
    boundaries = np.cumsum([array.size for array in params])[:-1]

    def split_weights(weights: Array) -> list[Array]:
        parts = zip(np.split(weights, boundaries), params, strict=True)
        return [part.reshape(array.shape) for part, array in parts]

    def compute_residuals(weights: Array) -> Array:
        return (root_weights * (forward(split_weights(weights), activations, X)[-1] - T)).ravel()

    def compute_objective(weights: Array, residuals: Array) -> float:
        return float(residuals @ residuals + alpha * np.sum(weights[is_penalized] ** 2))

    damping = 1e-3
    residuals = compute_residuals(weights)
    for _ in range(n_iterations):
        jacobian = compute_jacobian(split_weights(weights), activations, X)
        jacobian = (root_weights[..., None] * jacobian).reshape(-1, len(weights))
        hessian = jacobian.T @ jacobian
        if adapt_alpha:
            estimate, count = estimate_alpha(hessian, residuals, weights, is_penalized, alpha)
            # With few residuals per parameter, the estimate is too low to prevent overfitting.
            factor = max(count / max(len(residuals) / 5, 30), 1) ** 2
            alpha = float(np.clip(factor * estimate, alpha / 1.5, alpha * max(1.5, factor**3)))
        gradient = jacobian.T @ residuals + alpha * is_penalized * weights
        while damping <= 1e10 * hessian.diagonal().max():
            step = np.linalg.solve(hessian + np.diag(alpha * is_penalized + damping), gradient)
            trial = weights - step
            trial_residuals = compute_residuals(trial)
            if compute_objective(trial, trial_residuals) < compute_objective(weights, residuals):
                weights, residuals = trial, trial_residuals
                damping = max(damping / 10, 1e-9)
                break
            damping *= 10
    return split_weights(weights), alpha
