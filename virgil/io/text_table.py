"""Read the columns of a spectrum or of photometry from an astropy Table or a text file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import ascii as ascii_io
from astropy.table import Table

from virgil.errors import VirgilError
from virgil.units import WAVELENGTH_RANGE, convert_units


def read_spectral_columns(
    source: Any, names: Sequence[str], columns: Sequence[str | int] | None, wavel_unit: Any
) -> list[Any]:
    """Return one array for each of `names`. The first holds wavelengths, in metres.

    `columns` selects them by name or by index. The others are Quantities if they have a unit.
    """
    table = source if isinstance(source, Table) else _read_table(source)
    if columns is None and set(names) <= set(table.colnames):
        columns = names
    elif columns is None and len(table.colnames) == len(names):
        columns = table.colnames
    if columns is None or isinstance(columns, str) or len(columns) != len(names):
        raise VirgilError(
            f"the table has the columns {table.colnames}; pass columns with the name or the index "
            f"of each of {', '.join(names)}"
        )
    wavel, *values = (_get_column(table, key) for key in columns)
    if wavel_unit is not None:
        wavel = np.asarray(wavel) * parse_unit(wavel_unit, "wavel_unit")
    elif not isinstance(wavel, units.Quantity) and wavel.max() > WAVELENGTH_RANGE[1]:
        raise VirgilError(
            f"the wavelengths have no unit, and {wavel.max():g} is too large for metres; "
            'pass wavel_unit, such as "um"'
        )
    return [convert_units(wavel, "m", "wavel", spectral=True), *values]


def parse_unit(unit: Any, label: str) -> Any:
    """Return `unit` as an astropy unit. `label` names it in the error message."""
    try:
        return units.Unit(unit)
    except TypeError, ValueError:
        raise VirgilError(f"{label} must be an astropy unit, got {unit!r}") from None


def _read_table(path: Any) -> Table:
    if not isinstance(path, str | os.PathLike):
        raise VirgilError(f"source must be an astropy Table or a path, got {type(path).__name__}")
    try:
        return ascii_io.read(Path(path).expanduser().read_text("utf-8-sig").splitlines())
    except (OSError, ValueError, IndexError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise VirgilError(f"{path} cannot be read as a text table: {reason}") from None


def _get_column(table: Table, key: str | int) -> Any:
    if key not in table.colnames and key not in range(len(table.colnames)):
        raise VirgilError(f"the table has no column {key!r}; it has {table.colnames}")
    column = table.columns[key]
    if column.dtype.kind not in "fiu" or column.ndim != 1 or not len(column):
        raise VirgilError(f"column {key!r} must have one number in each row, got {column.dtype}")
    values = np.array(column, dtype=float)
    if (is_missing := ~np.isfinite(values) | getattr(column, "mask", False)).any():
        raise VirgilError(f"column {key!r} has no finite value in row {is_missing.argmax()}")
    return values if column.unit is None else values * column.unit
