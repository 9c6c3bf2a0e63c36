"""Rewrite the schema tables at the end of docs/serialization.md from the models' declared state.

The description of a key is the docstring under its annotation, or else its numpydoc entry.
"""

import ast
import functools
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from numpydoc.docscrape import NumpyDocString

import memistor
from memistor._base import MODEL_REGISTRY
from memistor._serialization.schema import get_state_types, resolve_aliases
from memistor._state import State

PACKAGE_DIRECTORY = Path(memistor.__file__).parent
PAGE_PATH = Path(__file__).parents[1] / "docs" / "serialization.md"
MARKER = "<!-- scripts/update_schema_tables.py generates the rest of this page. -->\n"
COMMON_KEYS = ("model.n_features_in", "model.feature_names_in", "model.column_labels")


@dataclass(frozen=True)
class SchemaRow:
    key: str
    type_name: str
    description: str


@functools.cache
def parse_classes() -> dict[tuple[str, str], ast.ClassDef]:
    """Return each top-level class of the package by its module and its name."""
    classes = {}
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        module_name = ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                classes[module_name, node.name] = node
    return classes


def find_defining_module(cls: type) -> str:
    """Return the module that defines `cls`. The `__module__` of a public class is "memistor"."""
    if cls.__module__ != "memistor":
        return cls.__module__
    return next(module_name for module_name, name in parse_classes() if name == cls.__name__)


def find_attribute_docstring(cls: type, name: str) -> str:
    for base in cls.__mro__:
        node = parse_classes().get((find_defining_module(base), base.__name__))
        for statements in itertools.pairwise(node.body if node else []):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=target)), ast.Expr(ast.Constant(str(text))):
                    if target == name:
                        return " ".join(text.split())
    return ""


def find_numpydoc_description(cls: type, name: str) -> str:
    """Return the first sentence of an attribute's entry in the class docstring, and its shape."""
    for entry in NumpyDocString(inspect.getdoc(cls) or "")["Attributes"]:
        if name in entry.name.split(", "):
            sentence = " ".join(entry.desc).split(". ")[0].removesuffix(".")
            shape = re.search(r"of shape \(.*?\)", entry.type)
            return f"{sentence}, {shape[0]}." if shape else f"{sentence}."
    return ""


def describe_type(annotation: Any) -> str:
    annotation = resolve_aliases(annotation)
    base_type = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if base_type is Union:
        return " or ".join(dict.fromkeys(map(describe_type, arguments)))
    if base_type is Literal:
        return " or ".join(f'"{option}"' for option in arguments)
    if base_type is np.ndarray:
        return "array"
    if base_type is type(None):
        return "null"
    if base_type is Ellipsis:
        return "..."
    if isinstance(base_type, type) and issubclass(base_type, State):
        return "record"
    if base_type in (list, tuple, dict):
        return f"{base_type.__name__}({', '.join(map(describe_type, arguments))})"
    return str(base_type.__name__)


def iter_rows(key: str, annotation: Any, description: str) -> Iterator[SchemaRow]:
    """Yield the row of `key`, and the rows of the records that it contains."""
    type_name = describe_type(annotation)
    if type_name != "record":
        yield SchemaRow(key, type_name, description)
    yield from iter_field_rows(key, annotation)


def iter_field_rows(key: str, annotation: Any) -> Iterator[SchemaRow]:
    annotation = resolve_aliases(annotation)
    if get_origin(annotation) in (list, tuple, Union):
        item_key = key if get_origin(annotation) is Union else f"{key}.N"
        for argument in get_args(annotation):
            yield from iter_field_rows(item_key, argument)
        return
    for state_type in get_state_types(annotation):
        for field in state_type.get_saved_fields():
            description = find_attribute_docstring(state_type, field.name)
            yield from iter_rows(f"{key}.{field.name}", field.type, description)


def iter_model_rows(class_name: str) -> Iterator[SchemaRow]:
    model_class = MODEL_REGISTRY[class_name]
    schema = model_class._get_schema()
    for name, annotation in schema.annotations.items():
        key = name.removeprefix("_") if name in schema.private_names else f"model.{name[:-1]}"
        if key in COMMON_KEYS:
            continue
        description = find_attribute_docstring(model_class, name)
        description = description or find_numpydoc_description(model_class, name)
        if name in schema.optional_names:
            description = f"Optional. {description}".strip()
        yield from iter_rows(key, annotation, description)


def render_table(class_names: list[str]) -> str:
    """Return one table for classes that have keys in common."""
    classes_by_row: dict[SchemaRow, dict[str, None]] = defaultdict(dict)
    for class_name in class_names:
        for row in iter_model_rows(class_name):
            classes_by_row[row][class_name] = None
    lines = [f"### {', '.join(class_names)}", "", "| Key | Type | Content |", "|---|---|---|"]
    for row in sorted(classes_by_row, key=lambda row: not row.key.startswith("model.")):
        description = row.description.replace("|", r"\|")
        if len(classes_by_row[row]) < len(class_names):
            description = f"{description} Only {', '.join(classes_by_row[row])}.".strip()
        lines.append(f"| `{row.key}` | {row.type_name} | {description} |")
    return "\n".join(lines) + "\n"


def render_tables() -> str:
    """Return the generated part of the page, with one table per project base class."""
    groups: dict[type, list[str]] = defaultdict(list)
    for class_name, model_class in sorted(MODEL_REGISTRY.items()):
        if any(iter_model_rows(class_name)):
            bases = [base for base in model_class.__mro__ if hasattr(base, "_get_schema")]
            # The last base is BaseModel, which all models share.
            groups[bases[-2]].append(class_name)
    return "\n".join([MARKER, *map(render_table, groups.values())])


def main() -> None:
    introduction = PAGE_PATH.read_text("utf-8").partition(MARKER)[0]
    PAGE_PATH.write_text(introduction + render_tables(), "utf-8")


if __name__ == "__main__":
    main()
