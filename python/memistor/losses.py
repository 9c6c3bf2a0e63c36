"""Losses, computed by the same kernels as in the networks.

Each is summed over the outputs and averaged over the samples. The samples are the first axis of an
array of any shape, and a 1-D array holds the outputs of one sample.

>>> l2([[1, 0], [0, 1]], [[0.5, 0.5], [0, 1]])
0.25
"""

import math

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._typing import Array
from memistor._validation import as_contiguous, as_finite_array, get_float_dtype, to_dense

__all__ = ["binary_cross_entropy", "cross_entropy", "l1", "l2"]


def l1(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the absolute error, Σ |y − t|.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, ...) or (n_outputs,)
        The targets t.
    y_pred : array-like of the same shape as `y_true`
        The outputs y.

    Returns
    -------
    loss : float
        The mean over the samples.
    """
    return _compute_mean_loss("absolute_error", y_true, y_pred)


def l2(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the squared error, Σ (y − t)². Backpropagation minimizes half of it.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, ...) or (n_outputs,)
        The targets t.
    y_pred : array-like of the same shape as `y_true`
        The outputs y.

    Returns
    -------
    loss : float
        The mean over the samples.
    """
    return _compute_mean_loss("squared_error", y_true, y_pred, factor=2)


def cross_entropy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the categorical cross-entropy, −Σ t·ln y.

    The argument of a logarithm is clipped to the smallest normal float.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, ...) or (n_outputs,)
        The target probabilities t.
    y_pred : array-like of the same shape as `y_true`
        The predicted probabilities y.

    Returns
    -------
    loss : float
        The mean over the samples.
    """
    return _compute_mean_loss("cross_entropy", y_true, y_pred)


def binary_cross_entropy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the binary cross-entropy, −Σ [t·ln y + (1 − t)·ln(1 − y)].

    The argument of a logarithm is clipped to the smallest normal float.

    Parameters
    ----------
    y_true : array-like of shape (n_samples, ...) or (n_outputs,)
        The target probabilities t.
    y_pred : array-like of the same shape as `y_true`
        The predicted probabilities y, which are independent of each other.

    Returns
    -------
    loss : float
        The mean over the samples.
    """
    return _compute_mean_loss("binary_cross_entropy", y_true, y_pred)


def _compute_mean_loss(loss: str, y_true: ArrayLike, y_pred: ArrayLike, factor: float = 1) -> float:
    targets = to_dense(y_true, "y_true")
    outputs = to_dense(y_pred, "y_pred")
    if targets.shape != outputs.shape or targets.size == 0:
        raise ValueError(
            "y_true and y_pred must be non-empty and have the same shape; "
            f"got {targets.shape} and {outputs.shape}."
        )
    n_samples = len(targets) if targets.ndim > 1 else 1
    input_dtype = np.promote_types(get_float_dtype(targets), get_float_dtype(outputs))
    # A sum that overflows float32 may still be finite in float64.
    for dtype in (input_dtype, np.float64):
        total_loss = factor * _native.sum_loss(
            loss, as_contiguous(targets, dtype, "y_true"), as_contiguous(outputs, dtype, "y_pred")
        )
        if math.isfinite(total_loss):
            return total_loss / n_samples
    # The kernel returns a non-finite sum for invalid input, so valid input needs no extra pass.
    _check_values(targets, "y_true", loss)
    _check_values(outputs, "y_pred", loss)
    raise ValueError("The loss is too large for float64; rescale y_true and y_pred.")


def _check_values(array: Array, name: str, loss: str) -> None:
    values = as_finite_array(array, name)
    if loss.endswith("cross_entropy") and (values.min() < 0 or values.max() > 1):
        raise ValueError(
            f"{name} must hold probabilities between 0 and 1; "
            f"got values from {values.min()} to {values.max()}."
        )
