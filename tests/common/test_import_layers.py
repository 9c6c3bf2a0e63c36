"""Import rules that import-linter cannot check: those of Rust, and imports of the root package."""

import graphlib
import re

from helpers import ROOT

LAYERS = [
    *("bindings", "models", "neighbors", "kernels", "storage"),
    *("parallel", "simd", "random", "tuning", "error"),
]


def expand_use_tree(tree):
    """Expand `a::{b, c::{d, e}}` to `a::b`, `a::c::d` and `a::c::e`."""
    while match := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = [match[1] + item for item in match[2].split(",") if item]
        tree = tree[: match.start()] + ",".join(items) + tree[match.end() :]
    return [tuple(path.split("::")) for path in tree.split(",") if path]


def build_import_graph():
    """Map each module, as a tuple of names, to the modules that its non-test code imports."""
    sources = {}
    for path in (ROOT / "src").rglob("*.rs"):
        if not path.stem.endswith("tests") and path.stem != "lib":
            parts = path.relative_to(ROOT / "src").with_suffix("").parts
            sources[parts[:-1] if path.stem == "mod" else parts] = path.read_text("utf-8")

    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for tree in re.findall(r"^(?:pub\S* )?use ([^;]+);", source, re.MULTILINE):
            for path in expand_use_tree(re.sub(r" as \w+|\s", "", tree)):
                imported = module
                for name in path:
                    if name == "crate":
                        imported = ()
                    elif name == "super":
                        imported = imported[:-1]
                    elif (*imported, name) in sources:
                        imported = (*imported, name)
                    elif name != "self":
                        break
                if imported not in (module, ()):
                    graph[module].add(imported)
    return graph


def test_rust_imports_have_no_cycle():
    graph = build_import_graph()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_rust_imports_go_down_the_layers_and_never_between_families():
    for module, imports in build_import_graph().items():
        for imported in imports:
            assert LAYERS.index(module[0]) <= LAYERS.index(imported[0]), (module, imported)
            if module[0] == imported[0] == "models":
                assert module[1] == imported[1], (module, imported)


def test_python_modules_do_not_import_the_root_package():
    package = ROOT / "python" / "memistor"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        source = path.read_text("utf-8")
        assert not re.search(r"^ *(from|import) memistor\s", source, re.MULTILINE), path
