"""The Hebb net, the perceptron, the Adaline and the Madaline.

A weight matrix has one row per unit, with the bias in the last column.
"""

from collections.abc import Iterable

import numpy as np

from ._types import Array


def with_bias(X: Array) -> Array:
    """Append a column of ones, which is the input of the bias.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    ndarray of shape (n_samples, n_features + 1)
        The inputs of the units.
    """
    return np.column_stack([X, np.ones(len(X), X.dtype)])


def hebb(X: Array, T: Array) -> Array:
    """Sum the outer products of the targets and the samples.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The samples.
    T : ndarray of shape (n_samples, n_units)
        The targets.

    Returns
    -------
    ndarray of shape (n_units, n_features + 1)
        The weights.
    """
    return np.column_stack([T.T @ X, T.sum(0)])


def perceptron(
    X: Array, T: Array, orders: Iterable[Array], rate: float = 1.0, threshold: float = 0.0
) -> tuple[Array, list[int]]:
    """Train from zero weights with the perceptron rule, until an epoch has no error.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The samples.
    T : ndarray of shape (n_samples, n_units)
        The −1/+1 targets.
    orders : iterable of ndarray of shape (n_samples,)
        The sample order of each epoch.
    rate : float, default=1.0
        The learning rate.
    threshold : float, default=0.0
        The margin that a correct net input must exceed.

    Returns
    -------
    weights : ndarray of shape (n_units, n_features + 1)
        The final weights.
    error_counts : list of int
        The number of errors in each epoch, summed over the units.
    """
    inputs = with_bias(X)
    weights = np.zeros((T.shape[1], inputs.shape[1]), X.dtype)
    error_counts = []
    for order in orders:
        error_count = 0
        for x, t in zip(inputs[order], T[order], strict=True):
            wrong_units = np.flatnonzero(t * (weights @ x) <= threshold)
            if len(wrong_units):
                weights[wrong_units] += np.outer(rate * t[wrong_units], x)
                error_count += len(wrong_units)
        error_counts.append(error_count)
        if error_count == 0:
            break
    return weights, error_counts


def adaline(X: Array, T: Array, orders: Iterable[Array], rate: float) -> tuple[Array, list[float]]:
    """Train from zero weights with the delta rule.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The samples.
    T : ndarray of shape (n_samples, n_units)
        The targets.
    orders : iterable of ndarray of shape (n_samples,)
        The sample order of each epoch.
    rate : float
        The constant learning rate.

    Returns
    -------
    weights : ndarray of shape (n_units, n_features + 1)
        The final weights.
    losses : list of float
        The mean squared error of each epoch, measured for each sample before its update.
    """
    inputs = with_bias(X)
    weights = np.zeros((T.shape[1], inputs.shape[1]), X.dtype)
    errors = np.empty_like(T)
    losses = []
    for order in orders:
        for index in order:
            errors[index] = T[index] - weights @ inputs[index]
            weights += np.outer(rate * errors[index], inputs[index])
        losses.append(float(np.mean(errors**2)))
    return weights, losses


def train_madaline(
    weights: Array, X: Array, t: Array, orders: Iterable[Array], rate: float
) -> tuple[Array, list[int]]:
    """Train one Madaline with the rule MRI, until an epoch has no error.

    Parameters
    ----------
    weights : ndarray of shape (n_hidden, n_features + 1)
        The initial weights of the hidden units.
    X : ndarray of shape (n_samples, n_features)
        The samples.
    t : ndarray of shape (n_samples,)
        The −1/+1 targets.
    orders : iterable of ndarray of shape (n_samples,)
        The sample order of each epoch.
    rate : float
        The learning rate. Where it would increase a unit's error, 1/‖x‖² replaces it.

    Returns
    -------
    weights : ndarray of shape (n_hidden, n_features + 1)
        The final weights.
    error_counts : list of int
        The number of errors in each epoch.
    """
    inputs = with_bias(X)
    weights = weights.copy()
    error_counts = []
    for order in orders:
        error_count = 0
        for x, target in zip(inputs[order], t[order], strict=True):
            net_inputs = weights @ x
            is_active = net_inputs >= 0
            if is_active.any() != (target > 0):
                units = [net_inputs.argmax()] if target > 0 else is_active
                stable_rate = rate if rate * (x @ x) < 2 else 1 / (x @ x)
                weights[units] += np.outer(stable_rate * (target - net_inputs[units]), x)
                error_count += 1
        error_counts.append(error_count)
        if error_count == 0:
            break
    return weights, error_counts
