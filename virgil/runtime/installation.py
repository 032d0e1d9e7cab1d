"""The description of a Julia installation, and the settings with which Julia is started."""

import os
from dataclasses import dataclass

from .errors import JuliaError


@dataclass(frozen=True)
class Installation:
    """A Julia and the bridge that starts it. The field names are the keys of the cached record."""

    bridge: str
    executable: str
    library: str
    project: str | None = None
    """The Julia environment that supplies other packages."""
    reason: str | None = None
    """Why the bridge is not juliacall."""
    requirements: str | None = None
    """A digest of juliapkg's requirement files and manifest, if juliapkg provides `project`."""
    preferences: str | None = None
    """A Julia environment that contains only preferences for PythonCall."""


def get_forced_bridge() -> str | None:
    """Return the validated value of VIRGIL_BRIDGE, or None if it is unset."""
    bridge = os.getenv("VIRGIL_BRIDGE") or None
    if bridge not in (None, "juliacall", "embedded"):
        raise JuliaError(f"VIRGIL_BRIDGE must be 'juliacall' or 'embedded', got {bridge!r}")
    return bridge


def get_threads_option() -> str:
    """Return Julia's `--threads`: the workers, plus the first thread, which stays in Python."""
    worker_count = os.getenv("JULIA_NUM_THREADS", "").split(",")[0] or "auto"
    return f"{worker_count},1"
