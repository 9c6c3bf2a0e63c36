"""The registry of cases that the benchmarks, the demo and the pytest-benchmark suite share.

A model case has a model's name, such as "som", and accepts a scale and the user's data. A variant
has a name such as "som:predict(large,3)", and times one method on a fixed shape or input type.
"""

import fnmatch
import functools
import importlib
import importlib.util
import itertools
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from memistor.benchmark._workload import Workload

type Job = Callable[[], Any]
type CaseFactory = Callable[[Workload], BenchmarkCase]

BASELINE_MODULES = {
    "reference": ["numpy"],
    "dwave-samplers": ["dwave"],
    "faiss": ["faiss"],
    "jax": ["jax", "optax"],
    "numba": ["numba"],
    "onnxruntime": ["onnx", "onnxruntime"],
    "scikit-learn": ["sklearn"],
    "scipy": ["scipy"],
    "torch": ["torch"],
}
"""The modules that must be installed for each baseline."""


@dataclass(frozen=True)
class BenchmarkCase:
    """One job, with its data already prepared, in several implementations."""

    run_memistor: Job
    baselines: dict[str, Job]
    """Keyed by the names in `BASELINE_MODULES`."""
    outputs_match: Callable[[Any, Any], Any] = np.array_equal
    """Compares memistor's output with a baseline's."""
    describe_output: Callable[[Any], str] | None = None
    """Summarizes memistor's output for the demo."""
    plots: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    """For the demo. Each receives `memistor.plot` after `run_memistor`, and draws a new figure."""


_MODEL_CASES: dict[str, CaseFactory] = {}
_VARIANTS: dict[str, Callable[[], BenchmarkCase]] = {}


def register_case[F: CaseFactory](name: str) -> Callable[[F], F]:
    def register(factory: F) -> F:
        _MODEL_CASES[name] = factory
        return factory

    return register


def register_variants[F: Callable[..., BenchmarkCase]](
    name: str, /, **options: Iterable[Any]
) -> Callable[[F], F]:
    """Register one variant for each combination of `options`, which are the factory's arguments."""

    def register(factory: F) -> F:
        for values in itertools.product(*options.values()):
            label = ",".join(map(str, values)).replace(" ", "")
            arguments = dict(zip(options, values, strict=True))
            _VARIANTS[f"{name}({label})"] = functools.partial(factory, **arguments)
        return factory

    return register


@functools.cache
def _import_case_modules() -> None:
    for package_name in ("memistor.benchmark._cases", "memistor.benchmark._variants"):
        package = importlib.import_module(package_name)
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package_name}.{module.name}")


def list_cases(variants: bool = False) -> list[str]:
    """Return the names of the benchmark cases.

    Parameters
    ----------
    variants : bool, default=False
        Whether to include the variants, such as ``"som:predict(large,3)"``. Each variant times one
        method on a fixed shape or input type.

    Returns
    -------
    list of str
        Lower-case names, such as ``"som"``, ``"mlp"`` and ``"hopfield"``. Every model has one.
    """
    _import_case_modules()
    return [*_MODEL_CASES, *(_VARIANTS if variants else [])]


def select_cases(patterns: Iterable[str]) -> list[str]:
    """Expand names and shell-style patterns, such as "som:*", to distinct case names."""
    known_names = list_cases(variants=True)
    selected_names: list[str] = []
    for pattern in patterns:
        matches = [name for name in known_names if fnmatch.fnmatchcase(name, str(pattern))]
        if not matches:
            raise ValueError(
                f"Unknown case {pattern!r}; expected one of {', '.join(_MODEL_CASES)}."
            )
        selected_names += matches
    return list(dict.fromkeys(selected_names))


def is_variant(name: str) -> bool:
    return name in _VARIANTS


def create_case(name: str, workload: Workload) -> BenchmarkCase:
    _import_case_modules()
    return _VARIANTS[name]() if is_variant(name) else _MODEL_CASES[name](workload)


def is_baseline_installed(name: str) -> bool:
    return all(map(importlib.util.find_spec, BASELINE_MODULES[name]))


def load_baseline(module_name: str) -> Any:
    """Import a module of `_baselines`. Call it inside the job, because its library is optional."""
    return importlib.import_module(f"memistor.benchmark._baselines.{module_name}")
