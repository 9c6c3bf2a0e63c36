"""The extension module raises an exception for mismatched array shapes, and never panics.

The calls that the model cases make are recorded, and repeated with each mutation applied to each
array argument: alone, and together with a second mutation that a seeded generator picks.
"""

import ast
import contextlib
import dataclasses
import inspect
import itertools
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import memistor._memistor as _native
from model_cases import EXTRA_CALLS, MODEL_CASES


def iter_entry_points():
    """Yield the qualified name, the owner and the attribute name of each function and method."""
    for name in _native.__all__:
        value = getattr(_native, name)
        if inspect.isclass(value):
            for method_name, member in vars(value).items():
                if inspect.ismethoddescriptor(member) and not method_name.startswith("__"):
                    yield f"{name}.{method_name}", value, method_name
        yield name, _native, name


def get_stub_parameters(qualified_name):
    """Return the source of an entry point's parameters. A class stands for its constructor."""
    node = ast.parse(Path(_native.__file__).with_name("_memistor.pyi").read_text("utf-8"))
    for name in [*qualified_name.split("."), "__new__"]:
        children = {getattr(child, "name", ""): child for child in node.body}
        node = children.get(name, node)
    return ast.unparse(node.args) if hasattr(node, "args") else ""


def get_children(value):
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}


def iter_arrays(value, path=()):
    """Yield each array inside nested containers, with the keys that lead to it."""
    if isinstance(value, np.ndarray):
        yield path, value
    for key, child in get_children(value).items():
        yield from iter_arrays(child, (*path, key))


def replace_at_path(value, path, replacement):
    if not path:
        return replacement
    children = get_children(value)
    children = children | {path[0]: replace_at_path(children[path[0]], path[1:], replacement)}
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **{path[0]: children[path[0]]})
    if isinstance(value, dict):
        return children
    return getattr(value, "_make", type(value))(children.values())


@pytest.fixture(scope="module")
def recorded_calls():
    """For each entry point, one function with its (args, kwargs) per combination of shapes."""
    calls = defaultdict(dict)

    def make_recorder(name, function):
        def record_call(*args, **kwargs):
            if shapes := tuple(array.shape for _, array in iter_arrays((args, kwargs))):
                calls[name][shapes] = function, (args, kwargs)
            return function(*args, **kwargs)

        if inspect.isclass(function):
            # The recorder replaces the class, so it must also provide the static methods.
            vars(record_call).update(inspect.getmembers(function, inspect.isfunction))
        return record_call

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        for name, owner, attribute in list(iter_entry_points()):
            patch.setattr(owner, attribute, make_recorder(name, getattr(owner, attribute)))
        for call in EXTRA_CALLS:
            call()
        for case in MODEL_CASES.values():
            case.predict(case.fit_model(), case.make_samples())
    return calls


def make_resize_mutation(axis, compute_length):
    def resize_axis(array):
        shape = list(array.shape) or [1]
        shape[axis] = compute_length(shape[axis])
        return np.resize(array, shape)

    return resize_axis


LENGTH_FUNCTIONS = [
    lambda length: 0,
    lambda length: 1,
    lambda length: max(length - 1, 0),
    lambda length: length + 1,
    lambda length: 2 * length + 70,
]
ARRAY_MUTATIONS = [
    *itertools.starmap(make_resize_mutation, itertools.product((0, -1), LENGTH_FUNCTIONS)),
    np.ravel,
    np.transpose,
    np.atleast_3d,
    lambda array: np.asarray(array > 0),
]


def call_ignoring_errors(function, arguments):
    args, kwargs = arguments
    # PyO3 reports a panic as a BaseException, which is not suppressed.
    with contextlib.suppress(ValueError, TypeError):
        function(*args, **kwargs)


@pytest.mark.parametrize("name", [name for name, _, _ in iter_entry_points()])
def test_mutated_array_does_not_cause_panic(recorded_calls, name):
    if not recorded_calls[name]:
        assert "Array" not in get_stub_parameters(name), f"EXTRA_CALLS must call {name}"
        return
    rng = np.random.default_rng(0)
    for function, arguments in recorded_calls[name].values():
        for (path, array), mutate in itertools.product(iter_arrays(arguments), ARRAY_MUTATIONS):
            mutated = replace_at_path(arguments, path, mutate(array))
            call_ignoring_errors(function, mutated)
            arrays = list(iter_arrays(mutated))
            second_path, second_array = arrays[rng.integers(len(arrays))]
            second_mutate = rng.choice([mutate, rng.choice(ARRAY_MUTATIONS)])
            mutated_twice = replace_at_path(mutated, second_path, second_mutate(second_array))
            call_ignoring_errors(function, mutated_twice)


def test_fortran_order_and_unaligned_arrays_raise():
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float64).reshape(2, 3)
    for matrix in (np.asfortranarray(np.ones((2, 3))), unaligned):
        with pytest.raises(ValueError, match="aligned array in C order"):
            _native.compute_column_moments(matrix)
