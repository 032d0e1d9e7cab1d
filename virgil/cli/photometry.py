"""Read the [[photometry]] tables of a run file."""

from typing import Any

from virgil import Photometry

from .toml_values import NodeReader, call_with_table, validate_table


def read_photometry(reader: NodeReader, value: Any, key: str) -> Photometry:
    """Build photometry from a `file` and the arguments of `from_table`, or from its own."""
    table = validate_table(value, key)
    errors = table.pop("errors", {})
    if isinstance(filters := table.get("filters"), list):  # TOML has no null, so {} is no filter
        table["filters"] = [
            None if curve == {} else reader.convert_value(curve, f"{key}.filters[{index}]")
            for index, curve in enumerate(filters)
        ]
    if "file" in table:
        path = reader.resolve_path(table.pop("file"), f"{key}.file")
        photometry = call_with_table(Photometry.from_table, table, key, path)
    else:
        photometry = call_with_table(Photometry, table, key)
    return call_with_table(photometry.with_errors, errors, f"{key}.errors")
