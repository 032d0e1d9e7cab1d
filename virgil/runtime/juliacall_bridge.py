"""The default bridge: juliacall starts Julia, so that the user's Julia code can share it.

This is the only module that uses juliacall's private interface, the `CONFIG` dictionary.
"""

import os
import sys
from typing import Any

from .errors import JuliaError
from .installation import Installation, get_threads_option
from .libjulia import LibJulia


def _get_config() -> dict[str, Any]:
    return getattr(sys.modules.get("juliacall"), "CONFIG", {})


def get_running_installation() -> Installation | None:
    """Return the Julia that juliacall has started in this process, if any."""
    config = _get_config()
    if not (config.get("inited") and "libpath" in config):
        return None
    return Installation("juliacall", config["exepath"], config["libpath"], config["project"])


def requires_serial_calls() -> bool:
    """Return whether juliacall started Julia without the signal handlers that threads require."""
    return bool(get_running_installation()) and _get_config().get("opt_handle_signals") != "yes"


def get_option(name: str) -> str | None:
    """Return juliacall's option `name`, from `-X juliacall-name` or the environment."""
    value = sys._xoptions.get(f"juliacall-{name}") or os.getenv(f"PYTHON_JULIACALL_{name.upper()}")
    return str(value) if value else None


def get_environment_variables(installation: Installation) -> dict[str, str]:
    """Return the environment variables that make juliacall start `installation`."""
    variables = {
        "PYTHON_JULIACALL_EXE": installation.executable,
        "PYTHON_JULIACALL_PROJECT": str(installation.project),
        # Without these two, juliacall starts a Julia subprocess to query them.
        "PYTHON_JULIACALL_LIB": installation.library,
        "PYTHON_JULIACALL_BINDIR": os.path.dirname(installation.executable),
    }
    if installation.preferences:
        # An empty entry expands to the default load path. Earlier entries take precedence.
        entries = os.environ.get("JULIA_LOAD_PATH", ""), installation.preferences
        variables["JULIA_LOAD_PATH"] = os.pathsep.join(entries)
    return variables


def start_julia(installation: Installation) -> LibJulia:
    defaults = {
        "PYTHON_JULIACALL_HANDLE_SIGNALS": "yes",
        "PYTHON_JULIACALL_THREADS": get_threads_option(),
        "PYTHON_JULIACALL_AUTOLOAD_IPYTHON_EXTENSION": "no",
    }
    overrides = {name: value for name, value in defaults.items() if name not in os.environ}
    overrides |= get_environment_variables(installation)
    original_values = {name: os.environ[name] for name in overrides if name in os.environ}
    os.environ.update(overrides)
    try:
        import juliacall  # noqa: F401
    except Exception as error:
        raise JuliaError(f"cannot import juliacall ({error}); run `virgil setup`") from None
    finally:
        for name in overrides:
            del os.environ[name]
        os.environ.update(original_values)
    if not (running_installation := get_running_installation()):
        raise JuliaError("juliacall did not start Julia. From Julia, use the package Virgil.")
    return LibJulia(running_installation.library)


def disable_exit_hook() -> None:
    """Disable juliacall's exit hook, which in a forked child waits for nonexistent threads."""
    if get_running_installation():
        _get_config()["lib"].jl_atexit_hook = lambda status: None
