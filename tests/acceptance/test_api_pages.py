"""The API pages document every public name exactly once."""

import pkgutil
import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import pytest

API_DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "api"
DIRECTIVE = re.compile(r"^::: (\S+)", re.MULTILINE)
PUBLIC_MODULES = ["virgil", "virgil.dist", "virgil.plots", "virgil.harmonics"]
UNEXPORTED_CLASSES = [
    "virgil.parameters.node.Node",
    "virgil.data.table.Table",
    "virgil.reporting.ParameterTable",
    "virgil.reporting.Row",
    "virgil.reporting.TargetTable",
]


@pytest.fixture(scope="module")
def documented_objects():
    """The object of each mkdocstrings directive, so that a re-export counts under any path."""
    return [
        pkgutil.resolve_name(path)
        for page in API_DIRECTORY.glob("*.md")
        for path in DIRECTIVE.findall(page.read_text(encoding="utf-8"))
    ]


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_api_pages_document_each_export_once(module_name, documented_objects):
    module = import_module(module_name)
    directive_counts = {
        name: documented_objects.count(getattr(module, name))
        for name in module.__all__
        if not ismodule(getattr(module, name))
    }
    assert directive_counts == dict.fromkeys(directive_counts, 1)


@pytest.mark.parametrize("path", UNEXPORTED_CLASSES)
def test_api_pages_document_each_unexported_class_once(path, documented_objects):
    assert documented_objects.count(pkgutil.resolve_name(path)) == 1
