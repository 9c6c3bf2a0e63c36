"""The docstrings are complete, and all code in the documentation runs."""

import ast
import doctest
import importlib
import importlib.util
import inspect
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpydoc.validate
import pytest

import memistor as mm
from helpers import ROOT

MODULE_NAMES = [module.name for module in pkgutil.walk_packages(mm.__path__, "memistor.")]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_SCRIPTS = sorted((ROOT / "examples").glob("*.py"))
CODE_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

NUMPYDOC_CHECKS = {
    "GL06": "unknown section",
    "GL08": "no docstring",
    "PR01": "undocumented parameter",
    "PR02": "unknown parameter",
    "PR04": "parameter without a type",
    "PR07": "parameter without a description",
    "RT01": "no Returns section",
}

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture(autouse=True)
def _run_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def is_defined_in_package(value):
    return getattr(value, "__module__", "").partition(".")[0] == "memistor"


def iter_public_callables():
    """Yield the qualified name of each public class, method and function."""
    # The references are read as source code, so their docstrings are short.
    public_module_names = [name for name in MODULE_NAMES if not re.search(r"\.(_|reference)", name)]
    for module_name in ["memistor", *public_module_names]:
        module = importlib.import_module(module_name)
        for name, value in vars(module).items():
            if hasattr(module, "__all__"):
                is_exported = name in module.__all__
            else:
                is_local = getattr(value, "__module__", None) == module_name
                is_exported = is_local and not name.startswith("_")
            if not (is_exported and (inspect.isclass(value) or inspect.isfunction(value))):
                continue
            yield f"{module_name}.{name}"
            for method_name, method in inspect.getmembers(value, inspect.isroutine):
                if not method_name.startswith("_") and is_defined_in_package(method):
                    yield f"{module_name}.{name}.{method_name}"


def test_public_api_has_numpydoc_docstrings():
    errors = []
    for name in iter_public_callables():
        value = pkgutil.resolve_name(name)
        # Users do not construct results, so their fields are documented under Attributes.
        is_result = "Attributes\n" in (value.__doc__ or "") and not hasattr(value, "get_params")
        for code, message in numpydoc.validate.validate(name)["errors"]:
            if code in NUMPYDOC_CHECKS and not (is_result and code == "PR01"):
                errors.append(f"{name}: {message}")
    assert not errors, "\n".join(errors)


def test_docstring_examples_pass():
    # doctest.testmod would skip the public classes, whose __module__ is "memistor".
    runner = doctest.DocTestRunner()
    for module_name in MODULE_NAMES:
        # The benchmark baselines have no examples, and import libraries that may be missing.
        path = Path(importlib.util.find_spec(module_name).origin)
        if path.suffix != ".py" or ">>>" not in path.read_text("utf-8"):
            continue
        module = importlib.import_module(module_name)
        # A mixin's examples use the public class, which its module cannot import.
        namespace = {"Hopfield": mm.Hopfield} | vars(module)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                docstring = ast.get_docstring(node) or ""
                name = getattr(node, "name", module.__name__)
                parser = doctest.DocTestParser()
                runner.run(parser.get_doctest(docstring, namespace, name, module.__file__, 0))
    assert runner.failures == 0
    assert runner.tries > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_code_runs_and_relative_links_resolve(page):
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for code in CODE_BLOCK_PATTERN.findall(text):
        exec(compile(code, page.name, "exec"), namespace)
    link_targets = re.findall(r"\]\((?!https?:)([^)#]+)", CODE_BLOCK_PATTERN.sub("", text))
    assert [target for target in link_targets if not (page.parent / target).exists()] == []


def test_schema_tables_match_declared_state():
    script = runpy.run_path(str(ROOT / "scripts" / "update_schema_tables.py"))
    page = (ROOT / "docs" / "serialization.md").read_text("utf-8")
    assert page.endswith(script["render_tables"]()), "run scripts/update_schema_tables.py"


@pytest.mark.parametrize("script", EXAMPLE_SCRIPTS, ids=lambda script: script.name)
def test_example_script_runs(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.name, "--small"])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
