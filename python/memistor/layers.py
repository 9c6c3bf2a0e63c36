"""The layers of `ConvNetClassifier` and `ConvNetRegressor`.

A layer is an immutable description, so models can share it. Its weights are in the model's
`coefs_`. A size, stride or padding is one integer, or for a 2-D layer a pair (height, width).

>>> MaxPool2D(2)
MaxPool2D(size=2)
"""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal, get_args

from memistor._validation.constraints import (
    POSITIVE_INT,
    Constraint,
    IntegerInterval,
    OneOf,
    RealInterval,
    SequenceOf,
    validate_parameter,
)

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Layer",
    "MaxPool1D",
    "MaxPool2D",
]

type Size = int | tuple[int, int]
type ActivationName = Literal[
    "identity",
    "logistic",
    "tanh",
    "relu",
    "sigmoid",
    "bipolar_sigmoid",
    "elu",
    "softplus",
    "softsign",
]

ACTIVATIONS: tuple[str, ...] = get_args(ActivationName.__value__)
_MAX_SIDE_LENGTH = 2**20


def _make_size_constraint(minimum: int) -> Constraint:
    side_length = IntegerInterval(minimum, _MAX_SIDE_LENGTH)
    return side_length | SequenceOf(side_length, min_length=2, max_length=2)


@dataclass(frozen=True)
class Layer:
    """Base class of the layers. The constructor raises `ValueError` for an invalid field."""

    _field_constraints: ClassVar[dict[str, Constraint]] = {
        "activation": OneOf(*ACTIVATIONS),
        "filters": POSITIVE_INT,
        "kernel_size": _make_size_constraint(minimum=1),
        "padding": _make_size_constraint(minimum=0) | OneOf("same", "valid"),
        "rate": RealInterval("[0, 1)"),
        "size": _make_size_constraint(minimum=1),
        "stride": _make_size_constraint(minimum=1),
        "units": POSITIVE_INT,
    }

    def __post_init__(self) -> None:
        for field in fields(self):
            constraint = self._field_constraints[field.name]
            validate_parameter(field.name, getattr(self, field.name), constraint)


@dataclass(frozen=True)
class Conv2D(Layer):
    """A 2-D convolution, computed as a cross-correlation.

    Its array in `coefs_` has shape (height, width, input channels, filters).

    Parameters
    ----------
    filters : int
        The number of output channels.
    kernel_size : int or (int, int)
        The height and width of each filter.
    stride : int or (int, int), default=1
        The vertical and horizontal distance between adjacent windows.
    padding : int, (int, int), "valid" or "same", default=0
        The number of zeros on each side. "valid" is 0. "same" makes the output size the input size
        divided by the stride, rounded up; if the total is odd, the extra zero is added at the
        bottom or right.
    activation : str, default="relu"
        Any `activation` of `MLPClassifier`.
    """

    filters: int
    kernel_size: Size
    stride: Size = 1
    padding: Size | Literal["valid", "same"] = 0
    activation: ActivationName = "relu"


@dataclass(frozen=True)
class MaxPool2D(Layer):
    """The maximum of each channel over non-overlapping windows.

    Parameters
    ----------
    size : int or (int, int), default=2
        The height and width of a window. Rows and columns beyond the last full window are dropped.
    """

    size: Size = 2


@dataclass(frozen=True)
class AvgPool2D(Layer):
    """The mean of each channel over non-overlapping windows.

    Parameters
    ----------
    size : int or (int, int), default=2
        The height and width of a window. Rows and columns beyond the last full window are dropped.
    """

    size: Size = 2


_SEQUENCE_FIELD_CONSTRAINTS = Layer._field_constraints | {
    "kernel_size": IntegerInterval(1, _MAX_SIDE_LENGTH),
    "padding": IntegerInterval(0, _MAX_SIDE_LENGTH) | OneOf("same", "valid"),
    "size": IntegerInterval(1, _MAX_SIDE_LENGTH),
    "stride": IntegerInterval(1, _MAX_SIDE_LENGTH),
}


@dataclass(frozen=True)
class Conv1D(Layer):
    """A 1-D convolution of a sequence, computed as a cross-correlation.

    Its array in `coefs_` has shape (kernel_size, input channels, filters).

    Parameters
    ----------
    filters : int
        The number of output channels.
    kernel_size : int
        The length of each filter.
    stride : int, default=1
        The distance between adjacent windows.
    padding : int, "valid" or "same", default=0
        The number of zeros at each end. "valid" is 0. "same" makes the output length the input
        length divided by the stride, rounded up; if the total is odd, the extra zero is appended.
    activation : str, default="relu"
        Any `activation` of `MLPClassifier`.
    """

    filters: int
    kernel_size: int
    stride: int = 1
    padding: int | Literal["valid", "same"] = 0
    activation: ActivationName = "relu"

    _field_constraints: ClassVar[dict[str, Constraint]] = _SEQUENCE_FIELD_CONSTRAINTS


@dataclass(frozen=True)
class MaxPool1D(Layer):
    """The maximum of each channel of a sequence over non-overlapping windows.

    Parameters
    ----------
    size : int, default=2
        The length of a window. Positions beyond the last full window are dropped.
    """

    size: int = 2

    _field_constraints: ClassVar[dict[str, Constraint]] = _SEQUENCE_FIELD_CONSTRAINTS


@dataclass(frozen=True)
class AvgPool1D(Layer):
    """The mean of each channel of a sequence over non-overlapping windows.

    Parameters
    ----------
    size : int, default=2
        The length of a window. Positions beyond the last full window are dropped.
    """

    size: int = 2

    _field_constraints: ClassVar[dict[str, Constraint]] = _SEQUENCE_FIELD_CONSTRAINTS


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer. It flattens an image in (row, column, channel) order.

    Parameters
    ----------
    units : int
        The number of units.
    activation : str, default="relu"
        Any `activation` of `MLPClassifier`.
    """

    units: int
    activation: ActivationName = "relu"


@dataclass(frozen=True)
class Dropout(Layer):
    """During training, sets random values to zero and divides the others by 1 − `rate`.

    Parameters
    ----------
    rate : float
        The probability that a value is set to zero, in [0, 1).
    """

    rate: float
