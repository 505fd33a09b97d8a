"""Imports point one way, and the library stays free of Qt, Slicer and what a bare Slicer lacks."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "lungseg"
LEVELS = {"__init__": 7, "cli": 7, "__main__": 7, "mrml": 6, "cohort": 5, "export": 4, "study": 3}
LEVELS |= {"anatomy": 2, "ct": 2, "xray": 2, "nodules": 2, "staging": 2}
LEVELS |= {"planning": 2, "airways": 2}
LEVELS |= {"shape": 1, "learning": 1, "guidelines": 1, "imaging": 1}
NOT_LAYERED = ("lungseg.__init__", "lungseg.mrml.panel")
FILES = sorted(PACKAGE.rglob("*.py"))


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def tree(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def part(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_every_package_has_a_level():
    assert {part(path) for path in FILES if path.parent != PACKAGE} <= set(LEVELS)


def test_imports_never_point_up():
    upward = [
        (str(path.relative_to(PACKAGE)), name)
        for path in FILES
        for name in imports(ast.walk(tree(path)))
        if name.startswith("lungseg.") and LEVELS.get(name.split(".")[1], 0) > LEVELS.get(part(path), 0)
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("libraries", "home"),
    [({"slicer", "vtk", "vtkmodules", "qt", "ctk"}, "mrml"), ({"PySide6", "training", "torch", "matplotlib"}, None)],
)
def test_host_libraries_stay_in_their_package(libraries, home):
    strays = [
        (path.name, name)
        for path in FILES
        for name in imports(ast.walk(tree(path)))
        if name.split(".")[0] in libraries and part(path) != home
    ]
    assert strays == []


def test_no_modules_import_each_other():
    """Late imports count too. The list of public names is left out, and so is a panel's frame around its sections."""
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in FILES}
    modules = {name.removesuffix(".__init__"): path for name, path in modules.items() if name not in NOT_LAYERED}
    graph = {
        name: {each if each in modules else each.rpartition(".")[0] for each in imports(ast.walk(tree(path)))}
        for name, path in modules.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def test_optional_libraries_are_imported_at_the_point_of_use():
    optional = {"skimage", "sklearn", "dask", "distributed"}
    eager = [(path.name, name) for path in FILES for name in imports(tree(path).body) if name.split(".")[0] in optional]
    assert eager == []
