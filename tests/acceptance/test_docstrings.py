"""Every public name has a valid numpydoc docstring, and every example in one runs."""

import doctest
import functools
import inspect
import sys
from typing import Any

import numpy as np
import pytest
from numpydoc import docscrape, validate

import virgil as vg
from virgil import plots, reporting
from virgil.data.table import Table

# Unknown or misordered sections, undocumented or unknown parameters, and missing descriptions.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "SS06", "PR01", "PR02", "PR03", "PR04", "PR07", "PR10"}
CHECKS |= {"RT01", "RT03", "YD01"}
RETURNED_TYPES = Table, reporting.ParameterTable, reporting.TargetTable, reporting.Row
MAIN_CALLS = """System OIData Noise Posterior fit sample simulate find_companion contrast_limits
    compare_models log_evidence compute_chi2_map bootstrap save load table""".split()


def collect_public_objects():
    """The public functions and classes, and the classes' public members, by qualified name."""
    modules = vg, vg.dist, vg.harmonics, plots
    values = [getattr(module, name) for module in modules for name in module.__all__]
    objects = {}
    for value in filter(callable, [*values, *RETURNED_TYPES]):
        objects[f"{value.__module__}.{value.__qualname__}"] = value
        for base in getattr(value, "__mro__", ()):
            members = vars(base) if base.__module__.startswith("virgil") else {}
            for name, member in members.items():
                is_property = isinstance(member, property | functools.cached_property)
                inherits_docstring = not member.__doc__ and hasattr(base.__base__, name)
                if not (name.startswith("_") or inherits_docstring) and (
                    is_property or inspect.isroutine(member)
                ):
                    objects[f"{base.__module__}.{base.__qualname__}.{name}"] = getattr(base, name)
    return objects


OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring_is_valid_numpydoc(name):
    value = OBJECTS[name]
    if not callable(value):
        assert inspect.getdoc(value)
        return
    report = validate.validate(docscrape.get_doc_object(value))
    assert not [error for error in report["errors"] if error[0] in CHECKS]
    assert inspect.isclass(value) or value.__annotations__.get("return", Any) is not Any


@pytest.mark.parametrize("name", MAIN_CALLS)
def test_main_call_has_an_example(name):
    assert ">>>" in getattr(vg, name).__doc__


@pytest.mark.parametrize("name", [k for k, x in OBJECTS.items() if ">>>" in (x.__doc__ or "")])
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"vg": vg, "dist": vg.dist, "np": np}
    example = doctest.DocTestParser().get_doctest(OBJECTS[name].__doc__, namespace, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=sys.stdout.write).failed


def test_dir_lists_only_public_names():
    assert dir(vg) == sorted([*vg.__all__, "plots"])
