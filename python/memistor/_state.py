"""The building blocks with which a model declares its fitted state."""

import dataclasses
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

type MaybeAbsent[T] = T
"""Annotates a model attribute that need not exist on a fitted model."""


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class State:
    """Base class of private fitted state. Every subclass is a keyword-only dataclass.

    The field names are part of the file format. A field with `init=False` is a cache: it needs a
    default value, and is neither saved nor pickled.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False)

    @classmethod
    def get_saved_fields(cls) -> list[dataclasses.Field[Any]]:
        """Return the fields that are not caches."""
        return [field for field in dataclasses.fields(cls) if field.init]

    def copy(self) -> Self:
        """Return a copy that shares the arrays, but no nested `State`, list or dict."""
        state_copy = object.__new__(type(self))
        fields = state_copy.__dict__ = self.__dict__.copy()
        for name, value in fields.items():
            if value is not None and type(value) not in _LEAF_TYPES:
                fields[name] = _copy_value(value)
        return state_copy

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.get_saved_fields()}


# Every training call copies the state, so the common field types skip `_copy_value`.
_LEAF_TYPES = frozenset({bool, int, float, str, np.ndarray})


def _copy_value(value: Any) -> Any:
    if isinstance(value, State) or type(value) is dict:
        return value.copy()
    if type(value) in (list, tuple):
        return type(value)([item.copy() if isinstance(item, State) else item for item in value])
    return value
