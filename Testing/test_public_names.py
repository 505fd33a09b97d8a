"""What ``import lungseg`` gives a program and its type checker."""

import ast
import inspect
from pathlib import Path

import pytest

import lungseg

FUNCTIONS = [name for name in lungseg.__all__ if inspect.isfunction(getattr(lungseg, name))]


def test_type_checkers_see_every_public_name_where_python_finds_it():
    nodes = ast.walk(ast.parse(Path(lungseg.__file__).read_text(encoding="utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    exported = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert exported == {name: getattr(lungseg, name).__module__ for name in lungseg.__all__}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_functions_document_their_parameters_and_result(name):
    function = getattr(lungseg, name)
    parameters, returns = inspect.getdoc(function).split("Parameters\n")[1].split("Returns\n")
    assert [each for each in inspect.signature(function).parameters if each not in parameters] == []
    assert returns.strip("-\n")
