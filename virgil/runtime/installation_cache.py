"""The cached record of the Julia installation.

`discovery` and `environment` are imported on demand, because they import juliapkg.
"""

import json
import os
import platform
import sys
from dataclasses import asdict
from pathlib import Path

from virgil.atomic import write_atomically

from .errors import JuliaError
from .installation import Installation, get_forced_bridge
from .paths import (
    JULIA_PACKAGE_PATH,
    REQUIREMENTS_PATH,
    compute_digest,
    get_cache_directory,
)
from .steps import print_status

RECORD_FORMAT = 1
CACHE_KEY_VARIABLES = (
    "VIRGIL_BRIDGE",
    "PYTHON_JULIACALL_EXE",
    "PYTHON_JULIACALL_PROJECT",
    "PYTHON_JULIAPKG_EXE",
    "PYTHON_JULIAPKG_PROJECT",
    "PYTHON_JULIAPKG_OFFLINE",
)


def get_record_path() -> Path:
    """Return the path of the record for this copy of virgil and the current settings."""
    settings = list(map(os.getenv, CACHE_KEY_VARIABLES))
    options = sorted(item for item in sys._xoptions.items() if item[0].startswith("julia"))
    copy_id = (
        str(JULIA_PACKAGE_PATH),
        REQUIREMENTS_PATH.read_bytes(),
        sys.prefix,
        platform.machine(),
    )
    digest = compute_digest(RECORD_FORMAT, copy_id, settings, options)
    return get_cache_directory() / "setups" / f"{digest}.json"


def load_cached_installation() -> Installation | None:
    """Return the recorded installation, or None if the record is missing, corrupt or stale."""
    try:
        installation = Installation(**json.loads(get_record_path().read_bytes())["installation"])
    except OSError, ValueError, KeyError, TypeError:
        return None
    return installation if _is_current(installation) else None


def _is_current(installation: Installation) -> bool:
    project = installation.project
    paths = installation.executable, installation.library, project, installation.preferences
    if not all(os.path.exists(path) for path in paths if path):
        return False
    if installation.requirements is None or project is None:
        return True
    from .environment import compute_environment_digest

    return installation.requirements == compute_environment_digest(project)


def get_installation(force: bool = False) -> Installation:
    """Return the cached installation. If there is none, or if `force`, set Julia up first."""
    get_forced_bridge()  # validates VIRGIL_BRIDGE
    if not force and (installation := load_cached_installation()):
        return installation

    from filelock import FileLock, Timeout

    from .discovery import discover_installation

    path = get_record_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock"))
        lock.acquire(timeout=1)
    except Timeout:
        print_status("Waiting for another process to finish setting up Julia")
        lock.acquire()
    except OSError as error:
        raise JuliaError(f"{error}. Set VIRGIL_CACHE_DIR to a writable directory.") from None
    try:
        if force or not (installation := load_cached_installation()):
            installation = discover_installation(force)
            record = {"format": RECORD_FORMAT, "installation": asdict(installation)}
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(record))
        return installation
    finally:
        lock.release()
