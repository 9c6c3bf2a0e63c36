"""The schema of a model's fitted state, derived from its class annotations."""

import annotationlib
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np

from memistor._serialization.values import Record
from memistor._state import MaybeAbsent, State
from memistor._validation.constraints import ARRAY_LIKE, describe_value

_PUBLIC_SECTION = "model"


class ModelSchema:
    """The fitted attributes that a model class and its bases declare.

    In a file, the state is grouped into sections. The section "model" holds the public attributes,
    and each private `State` is a section of its own. Names lose their underscores: `coef_` is
    `model.coef`, and `_training.seed` is `training.seed`.
    """

    def __init__(self, model_class: type) -> None:
        self.class_name = model_class.__name__
        self.annotations: dict[str, Any] = {}
        for base in reversed(model_class.__mro__):
            declared = annotationlib.get_annotations(base, format=annotationlib.Format.FORWARDREF)
            for name, annotation in declared.items():
                is_private = name.startswith("_")
                if get_state_types(annotation) if is_private else name.endswith("_"):
                    self.annotations[name] = annotation
        self.private_names = frozenset(name for name in self.annotations if name.startswith("_"))
        self.optional_names = frozenset(
            name
            for name, annotation in self.annotations.items()
            if get_origin(annotation) is MaybeAbsent
        )

    def validate_attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Check the names and types, and return the attributes in their declared types and order.

        An unfitted model has no attributes.
        """
        if not attributes:
            return {}
        _check_keys(attributes, self.annotations, self.optional_names, self.class_name)
        return {
            name: _convert_value(attributes[name], annotation, name)
            for name, annotation in self.annotations.items()
            if name in attributes
        }

    def to_sections(self, attributes: Mapping[str, Any]) -> Record:
        sections = Record()
        for name, value in attributes.items():
            if name in self.private_names:
                sections[name.removeprefix("_")] = value
            else:
                sections.setdefault(_PUBLIC_SECTION, Record())[name.removesuffix("_")] = value
        return sections

    def from_sections(self, sections: Record) -> dict[str, Any]:
        attributes = {
            f"{name}_": value for name, value in sections.get(_PUBLIC_SECTION, {}).items()
        }
        for name, section in sections.items():
            if name != _PUBLIC_SECTION:
                attributes[f"_{name}"] = section
        return attributes


def resolve_aliases(annotation: Any) -> Any:
    """Return the type that `annotation` denotes, without type aliases at its top level."""
    while True:
        origin = get_origin(annotation)
        if origin is MaybeAbsent:
            annotation = get_args(annotation)[0]
        elif isinstance(origin, TypeAliasType):
            annotation = origin.__value__
        elif isinstance(annotation, TypeAliasType):
            annotation = annotation.__value__
        else:
            return annotation


def get_state_types(annotation: Any) -> list[type[State]]:
    """Return `annotation` if it is a `State` class, or the `State` classes of a union."""
    annotation = resolve_aliases(annotation)
    if get_origin(annotation) is Union:
        return [cls for member in get_args(annotation) for cls in get_state_types(member)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, State) else []


def _check_keys(
    keys: Collection[str], declared_keys: Collection[str], optional_keys: Collection[str], path: str
) -> None:
    if unknown_keys := [key for key in keys if key not in declared_keys]:
        raise ValueError(f"the state of {path} has the unknown keys {unknown_keys}")
    required_keys = [key for key in declared_keys if key not in optional_keys]
    if missing_keys := [key for key in required_keys if key not in keys]:
        raise ValueError(f"the state of {path} is missing the keys {missing_keys}")


def _convert_value(value: Any, annotation: Any, path: str) -> Any:
    """Return `value` as the annotated type, or raise a `ValueError` that names `path`.

    Equivalent forms are converted, because users may assign a list to `coef_`, for example.
    """
    annotation = resolve_aliases(annotation)
    expected_type = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if expected_type is Any:
        return value
    if expected_type is Union:
        return _convert_union(value, arguments, path)
    if expected_type is Literal:
        if isinstance(value, str | int) and value in arguments:
            return value
        raise ValueError(f"{path} must be one of {arguments}; got {describe_value(value)}")
    if issubclass(expected_type, State) and isinstance(value, Record | expected_type):
        return _convert_state(value, expected_type, path)
    if expected_type in (list, tuple) and ARRAY_LIKE.is_satisfied_by(value):
        return _convert_sequence(value, expected_type, arguments, path)
    if expected_type is dict and isinstance(value, dict):
        key_type, item_type = arguments
        return {
            _convert_value(key, key_type, path): _convert_value(item, item_type, f"{path}[{key!r}]")
            for key, item in value.items()
        }
    if expected_type is np.ndarray and (isinstance(value, Real) or _is_array(value)):
        return np.asarray(value)
    if expected_type is bool and isinstance(value, np.bool_):
        return bool(value)
    if expected_type is int and isinstance(value, Integral):
        return int(value)
    if expected_type is float and isinstance(value, Real):
        return float(value)
    if isinstance(value, expected_type):
        return value
    raise ValueError(
        f"{path} must be of type {expected_type.__name__}; got {describe_value(value)}"
    )


def _is_array(value: object) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "__array__")


def _convert_union(value: Any, members: tuple[Any, ...], path: str) -> Any:
    if value is None and type(None) in members:
        return None
    messages = []
    for member in members:
        if member is not type(None):
            try:
                return _convert_value(value, member, path)
            except ValueError as error:
                messages.append(str(error))
    raise ValueError(", or ".join(messages))


def _convert_state(value: Record | State, state_type: type[State], path: str) -> State:
    fields = value.__getstate__() if isinstance(value, State) else value
    annotations = {field.name: field.type for field in state_type.get_saved_fields()}
    _check_keys(fields, annotations, (), path)
    converted_fields = {
        name: _convert_value(fields[name], annotation, f"{path}.{name}")
        for name, annotation in annotations.items()
    }
    return state_type(**converted_fields)


def _convert_sequence(
    items: Any, sequence_type: type, item_types: tuple[Any, ...], path: str
) -> Any:
    if sequence_type is list or item_types[-1] is Ellipsis:
        # A loss curve can have millions of items, which need no conversion.
        if set(map(type, items)) == {item_types[0]} and item_types[0] in (int, float, str):
            return sequence_type(items)
        item_types = item_types[:1] * len(items)
    if len(items) != len(item_types):
        raise ValueError(f"{path} must have {len(item_types)} items; got {len(items)}")
    return sequence_type(
        _convert_value(item, item_type, f"{path}[{index}]")
        for index, (item, item_type) in enumerate(zip(items, item_types, strict=True))
    )
