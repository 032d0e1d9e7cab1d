"""The attributes that record when, and with which library versions, a result was computed."""

import datetime
import json
from importlib.metadata import version
from typing import Any

from virgil import core
from virgil.version import __version__


def get_version_attributes() -> dict[str, Any]:
    """The current time, and the versions of virgil, Julia and the inference libraries."""
    runtime = core.runtime_info()
    return {
        "created_at": datetime.datetime.now(datetime.UTC).isoformat(),
        "inference_library": "virgil",
        "inference_library_version": __version__,
        "julia_version": runtime["julia"],
        "bridge": runtime["bridge"],
        **{f"{name}_version": version(name) for name in ("numpy", "scipy", "nutpie", "arviz")},
    }


def build_provenance(seed: int, messages: list[str]) -> dict[str, Any]:
    """The attributes of every posterior: the versions, `seed` and the warning `messages`."""
    return get_version_attributes() | {"seed": int(seed), "warnings": json.dumps(messages)}
