"""Read the [[velocities]] and [[astrometry]] tables of a run file."""

from typing import Any

from virgil import Astrometry, RadialVelocities

from .toml_values import NodeReader, call_with_table, get_keyword_parameters, validate_table

TERM_TYPES: dict[str, Any] = {"velocities": RadialVelocities, "astrometry": Astrometry}


def read_orbit_term(term_type: Any, reader: NodeReader, value: Any, key: str) -> Any:
    """Build a term from a `file` and the arguments of `from_table`, or from its own arguments."""
    names = [name for name in get_keyword_parameters(term_type) if name != "fitted_jitter"]
    table = validate_table(value, key, ["file", "columns", "units", *names])
    if "file" not in table:
        return call_with_table(term_type, table, key)
    path = reader.resolve_path(table.pop("file"), f"{key}.file")
    return call_with_table(term_type.from_table, table, key, path)
