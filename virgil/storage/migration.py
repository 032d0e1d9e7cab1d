"""Migration of stored runs from format 1 to the current format."""

from typing import Any

from .format_1_draws import unwhiten_draws


def migrate_format_1(value: Any) -> Any:
    """Convert a decoded format-1 record to the current format. Only checkpoints differ."""
    if not isinstance(value, dict):
        return value
    chains = value["chains"]
    vectors = chains and unwhiten_draws(chains["z"], value["peak"], value["best"].posterior)
    return value | {"vectors": vectors, "log_densities": None}
