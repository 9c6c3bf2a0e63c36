"""Activation functions, computed by the same kernels as in the networks.

Each takes an array of any shape, preserves float32, and is finite for every finite input.

>>> relu([-2, 0, 3])
array([0., 0., 3.])
>>> sigmoid.derivative([0.0])
array([0.25])
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._typing import Array, FloatArray
from memistor._validation import (
    as_c_or_fortran_contiguous,
    as_contiguous,
    get_float_dtype,
    make_range_error,
    to_dense,
)

__all__ = [
    "bipolar_sigmoid",
    "elu",
    "identity",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
]


@dataclass(frozen=True)
class Activation:
    """An elementwise function f and its derivative.

    Parameters
    ----------
    name : str
        The name of the function, such as "relu".
    """

    name: str

    def __call__(self, x: ArrayLike) -> FloatArray:
        """Return f(x).

        Parameters
        ----------
        x : array-like
            Finite values, in any shape.

        Returns
        -------
        y : ndarray
            Has the shape of `x`. It is float32 if `x` is, and otherwise float64.
        """
        return _apply_kernel(self.name, to_dense(x, "x"))

    def derivative(self, x: ArrayLike) -> FloatArray:
        """Return f′(x).

        Parameters
        ----------
        x : array-like
            Finite inputs of f (not its outputs), in any shape.

        Returns
        -------
        derivative : ndarray
            Has the shape of `x`. It is float32 if `x` is, and otherwise float64.
        """
        return _apply_kernel(self.name, to_dense(x, "x"), is_derivative=True)


def _apply_kernel(
    name: str, x: Array, *, is_derivative: bool = False, row_length: int = 1
) -> FloatArray:
    """Apply the function `name` to each group of `row_length` values, in memory order."""
    values, is_transposed = as_c_or_fortran_contiguous(x, get_float_dtype(x))
    outputs = _native.apply_activation(name, is_derivative, values, row_length)
    if outputs is None:
        raise make_range_error(values, "x")
    # Indexing with () converts a 0-D array to a scalar.
    return outputs.T if is_transposed else outputs[()]


identity = Activation("identity")
"""x"""
relu = Activation("relu")
"""max(x, 0). Its derivative at 0 is 0."""
elu = Activation("elu")
"""x if x > 0, and otherwise eˣ − 1."""
softplus = Activation("softplus")
"""ln(1 + eˣ)"""
softsign = Activation("softsign")
"""x / (1 + |x|)"""
sigmoid = Activation("sigmoid")
"""1 / (1 + e⁻ˣ)"""
bipolar_sigmoid = Activation("bipolar_sigmoid")
"""2·sigmoid(x) − 1"""
tanh = Activation("tanh")
"""(1 − e⁻²ˣ) / (1 + e⁻²ˣ)"""


def softmax(x: ArrayLike, axis: int = -1) -> FloatArray:
    """Return eˣ divided by its sum along an axis.

    Parameters
    ----------
    x : array-like
        Finite values, in any shape.
    axis : int, default=-1
        The axis along which the result sums to 1.

    Returns
    -------
    probabilities : ndarray
        Has the shape of `x`. It is float32 if `x` is, and otherwise float64.

    Examples
    --------
    >>> softmax([1000, 1000])
    array([0.5, 0.5])
    """
    values = to_dense(x, "x")
    logits = np.array(values, copy=None, ndmin=1).swapaxes(axis, -1)
    logits = as_contiguous(logits, get_float_dtype(values), "x")
    probabilities = _apply_kernel("softmax", logits, row_length=max(logits.shape[-1], 1))
    return probabilities.swapaxes(axis, -1).reshape(values.shape)[()]
