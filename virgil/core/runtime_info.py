"""Queries about the running Julia session."""

from importlib.util import find_spec
from typing import Any

from virgil.runtime.calls import call
from virgil.runtime.session import SESSION

from .entry_points import entry_point


def runtime_info() -> dict[str, Any]:
    """Describe the Julia session, starting Julia if necessary.

    Returns
    -------
    dict
        With these keys:

        - `bridge`: "juliacall" or "embedded".
        - `julia`: the Julia version.
        - `engines`: the installed samplers, the default first.
        - `threads`: the number of Julia threads.
        - `executable`: the path of the Julia executable.
        - `package`: the directory of the Julia package Virgil.
        - `project`: the Julia environment, or None.
        - `reason`: why the bridge is not juliacall, or None.

    Raises
    ------
    JuliaError
        If Julia cannot be installed or started.

    Examples
    --------
    >>> "nutpie" in vg.runtime_info()["engines"]
    True
    """
    julia_info = call("get_runtime")
    installation = SESSION.installation
    engines = {"turing": has_package("Turing"), "nutpie": find_spec("nutpie")}
    return {
        "bridge": installation.bridge,
        **julia_info,
        "engines": [name for name, is_installed in engines.items() if is_installed],
        "executable": installation.executable,
        "project": installation.project,
        "reason": installation.reason,
    }


@entry_point
def has_package(name: str) -> bool:
    """Return whether Julia could load the package `name`, without loading it."""


@entry_point
def get_thread_count() -> int:
    """Return the number of Julia threads that a call may use."""
