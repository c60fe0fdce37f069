"""The shape of the source: which way imports point, and who may look inside a node."""

import ast
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

from micrograd import Value

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("micrograd", "nn")
    for path in (ROOT / package).rglob("*.py")
}
FRONT_DOORS = {"micrograd", "micrograd.nn", "nn", "nn.__main__"}

CORE = ["micrograd.core", "micrograd.ops", "micrograd.engine"]
DERIVATIVES = [*CORE, "micrograd.arrays", "micrograd.derivatives"]
DERIVATIVES += ["micrograd.nonfinite", "micrograd.math"]
TRACING = [*DERIVATIVES, "micrograd.tracing"]
CODEGEN = [*TRACING, "micrograd.compiler.codegen"]
MAY_IMPORT = {
    **dict.fromkeys(CORE, CORE),
    **dict.fromkeys(DERIVATIVES[len(CORE) :], DERIVATIVES),
    "micrograd.viz": [*DERIVATIVES, "micrograd.viz"],
    "micrograd.testing": [*DERIVATIVES, "micrograd.testing"],
    "micrograd.tracing": TRACING,
    "micrograd.compiler.codegen": CODEGEN,
    "micrograd.compiler.plan": [*CODEGEN, "micrograd.compiler.plan"],
    "micrograd.compiler": [*TRACING, "micrograd.compiler"],
    "nn": ["micrograd", "nn"],
}


def imports(name):
    """The modules of ours that a file imports when it runs, inside functions too."""
    package = name if FILES[name].name == "__init__.py" else name.rpartition(".")[0]
    waiting, found = [ast.parse(FILES[name].read_text(encoding="utf-8"))], set()
    for node in waiting:
        is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        waiting += node.orelse if is_for_types else ast.iter_child_nodes(node)
        if isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            inner = [f"{source}.{alias.name}" for alias in node.names]
            found |= {module if module in FILES else source for module in inner}
    return found & FILES.keys()


def is_within(name, places):
    return any(f"{name}.".startswith(f"{place}.") for place in places)


@pytest.mark.parametrize("name", sorted(FILES.keys() - FRONT_DOORS))
def test_imports_point_one_way(name):
    layer = next(place for place in MAY_IMPORT if is_within(name, [place]))
    assert [other for other in imports(name) if not is_within(other, MAY_IMPORT[layer])] == []


def test_no_files_import_each_other_in_a_circle():
    needs = {name: imports(name) - FRONT_DOORS for name in FILES}
    assert set(graphlib.TopologicalSorter(needs).static_order()) == set(FILES)


def test_only_the_core_and_the_hottest_walks_look_inside_a_node():
    field = re.compile(rf"(?<!self)\.({'|'.join(Value.__slots__)})\b")
    looking = {name for name, path in FILES.items() if field.search(path.read_text("utf-8"))}
    allowed = [*CORE, "micrograd.derivatives", "micrograd.tracing"]
    assert "micrograd.engine" in looking
    assert [name for name in looking if not is_within(name, allowed)] == []


def test_the_engine_can_be_read_in_one_sitting():
    assert len(FILES["micrograd.engine"].read_text(encoding="utf-8").splitlines()) <= 120
