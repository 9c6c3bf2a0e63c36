"""Constraints on parameters and fitted state. scikit-learn's equivalents are private."""

import itertools
import math
import reprlib
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_MAX_INT64 = 2**63 - 1
_VALUES_PER_CHUNK = 2**20
_MAX_LISTED_ITEMS = 8
_ITEM_REPR = reprlib.Repr(maxstring=50, maxother=50)


class Constraint:
    """A set of valid values. `a | b` is the union of two sets."""

    description: str
    """Completes the sentence "The parameter must be ..."."""

    def is_satisfied_by(self, value: Any) -> bool:
        raise NotImplementedError

    def __or__(self, other: Constraint) -> Constraint:
        return Predicate(
            f"{self.description} or {other.description}",
            lambda value: self.is_satisfied_by(value) or other.is_satisfied_by(value),
        )


def validate_parameter(name: str, value: object, constraint: Constraint) -> None:
    """Raise a `ValueError` that names the parameter unless `value` satisfies `constraint`."""
    if not constraint.is_satisfied_by(value):
        raise ValueError(f"{name} must be {constraint.description}; got {describe_value(value)}.")


def describe_value(value: object) -> str:
    """Return a short description of `value` for an error message."""
    shape = getattr(value, "shape", ())
    return f"an array of shape {shape}" if shape else reprlib.repr(value)


def describe_items(items: Collection[Any]) -> str:
    """Return a short list of columns or labels for a message: the first few, and their count."""
    first_items = [
        item.item() if isinstance(item, np.generic) and item.dtype.kind not in "mM" else item
        for item in itertools.islice(items, _MAX_LISTED_ITEMS)
    ]
    text = ", ".join(map(_ITEM_REPR.repr, first_items))
    if len(items) > _MAX_LISTED_ITEMS:
        return f"[{text}, ...] ({len(items)} in total)"
    return f"[{text}]"


class Predicate(Constraint):
    """The values for which `function` returns true."""

    def __init__(self, description: str, function: Callable[[Any], object]) -> None:
        self.description = description
        self.function = function

    def is_satisfied_by(self, value: Any) -> bool:
        return bool(self.function(value))


class OneOf(Constraint):
    """One of the given strings."""

    def __init__(self, *options: str) -> None:
        self.description = " or ".join(map(repr, options))
        self.options = options

    def is_satisfied_by(self, value: Any) -> bool:
        return isinstance(value, str) and value in self.options


class IntegerInterval(Constraint):
    """An integer from `minimum` to `maximum`, inclusive."""

    def __init__(self, minimum: int, maximum: int = _MAX_INT64) -> None:
        self.description = f"an integer of at least {minimum}"
        if maximum < _MAX_INT64:
            self.description += f" and at most {maximum}"
        self.minimum = minimum
        self.maximum = maximum

    def is_satisfied_by(self, value: Any) -> bool:
        # `int` comes first because the check against an abstract base class is slow.
        return isinstance(value, (int, Integral)) and self.minimum <= int(value) <= self.maximum


class RealInterval(Constraint):
    """A real number in an interval in mathematical notation, such as "(0, 1]"."""

    def __init__(self, interval: str) -> None:
        self.description = f"a number in {interval}"
        self.minimum, self.maximum = map(float, interval[1:-1].split(","))
        self.includes_minimum = interval.startswith("[")
        self.includes_maximum = interval.endswith("]")

    def is_satisfied_by(self, value: Any) -> bool:
        return isinstance(value, (float, int, Real)) and bool(
            self.minimum < float(value) < self.maximum
            or (self.includes_minimum and value == self.minimum)
            or (self.includes_maximum and value == self.maximum)
        )


class SequenceOf(Constraint):
    """A sequence whose items all satisfy `item_constraint`."""

    def __init__(
        self, item_constraint: Constraint, min_length: int = 0, max_length: float = math.inf
    ) -> None:
        if max_length == math.inf:
            length_text = ""
        elif min_length == max_length:
            length_text = f"{min_length} "
        else:
            length_text = f"{min_length} to {max_length} "
        self.description = f"a sequence of {length_text}values, each {item_constraint.description}"
        self.item_constraint = item_constraint
        self.min_length = min_length
        self.max_length = max_length

    def is_satisfied_by(self, value: Any) -> bool:
        return (
            _is_array_like(value)
            and self.min_length <= len(value) <= self.max_length
            and all(map(self.item_constraint.is_satisfied_by, value))
        )


class TupleOf(Constraint):
    """A sequence with one item per constraint."""

    def __init__(self, *item_constraints: Constraint) -> None:
        descriptions = ", ".join(constraint.description for constraint in item_constraints)
        self.description = f"a sequence of ({descriptions})"
        self.item_constraints = item_constraints

    def is_satisfied_by(self, value: Any) -> bool:
        if not _is_array_like(value) or len(value) != len(self.item_constraints):
            return False
        pairs = zip(self.item_constraints, value, strict=True)
        return all(constraint.is_satisfied_by(item) for constraint, item in pairs)


class ArrayOfShape(Constraint):
    """An array of finite numbers, or of any values if `finite` is false.

    None in `shape` matches any length.
    """

    def __init__(
        self, *shape: int | None, dtype: DTypeLike | None = None, finite: bool = True
    ) -> None:
        self.shape = shape
        self.dtype = None if dtype is None else np.dtype(dtype)
        self.finite = finite
        if self.dtype is not None:
            item_text = self.dtype.name
        else:
            item_text = "finite numbers" if finite else "values"
        self.description = f"an array of {item_text} of shape {shape}".replace("None", "any")

    def is_satisfied_by(self, value: Any) -> bool:
        array = np.asarray(value)
        if array.ndim != len(self.shape):
            return False
        lengths = zip(self.shape, array.shape, strict=True)
        if any(expected not in (None, actual) for expected, actual in lengths):
            return False
        if self.dtype is not None and array.dtype != self.dtype:
            return False
        if not self.finite or array.dtype.kind in "iub":
            return True
        return array.dtype.kind == "f" and _is_finite(array)


def _is_finite(array: Any) -> bool:
    """Test the values in chunks, between which Ctrl-C is handled."""
    if array.size <= _VALUES_PER_CHUNK:
        return bool(np.isfinite(array).all())
    chunks = np.nditer(array, ["external_loop", "buffered"], buffersize=_VALUES_PER_CHUNK)
    return all(np.isfinite(np.asarray(chunk)).all() for chunk in chunks)


def _is_array_like(value: object) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


GENERATOR_TYPES = (np.random.RandomState, np.random.Generator)

NONE = Predicate("None", lambda value: value is None)
BOOLEAN = Predicate("True or False", lambda value: isinstance(value, (bool, np.bool_)))
ARRAY_LIKE = Predicate("an array", _is_array_like)
FINITE = RealInterval("(-inf, inf)")
POSITIVE = RealInterval("(0, inf)")
NON_NEGATIVE = RealInterval("[0, inf)")
UNIT_INTERVAL = RealInterval("(0, 1]")
POSITIVE_INT = IntegerInterval(1)
NON_NEGATIVE_INT = IntegerInterval(0)
SEED = IntegerInterval(0, 2**64 - 1)
RANDOM_STATE = (
    NONE | SEED | Predicate("a NumPy generator", lambda value: isinstance(value, GENERATOR_TYPES))
)

COMMON_CONSTRAINTS: dict[str, Constraint] = {
    "callback": NONE | Predicate("a function", callable),
    "max_iter": POSITIVE_INT,
    "random_state": RANDOM_STATE,
    "shuffle": BOOLEAN,
    "verbose": BOOLEAN | NON_NEGATIVE_INT,
}
"""Parameters that have the same meaning in every model that has them."""

COMMON_STATE_CONSTRAINTS: dict[str, Constraint] = {
    "n_features_in_": POSITIVE_INT,
    "n_iter_": NON_NEGATIVE_INT,
    "loss_curve_": ArrayOfShape(None),
    "classes_": ArrayOfShape(None, finite=False),
}
"""Fitted attributes that have the same meaning in every model that has them."""
