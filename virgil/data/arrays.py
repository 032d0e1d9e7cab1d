"""Build a data set from arrays."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.units import check_wavelengths, convert_units

from .audit import Audit, screen_points
from .contents import (
    ALLOWED_KINDS,
    AUTOMATIC_DEGREE,
    DEFAULT_ORDERS,
    FLUX_OBSERVABLES,
    KINDS,
    MAX_ORDER,
    OIFITS_COLUMNS,
    PHASE_OBSERVABLES,
    SPECTRUM_OBSERVABLES,
    UNKNOWN_STATIONS,
    VIS_OBSERVABLES,
    Columns,
    Contents,
    Setup,
    Station,
    Target,
    check_observables,
    distribute_column,
    get_coordinate_keys,
    get_row_keys,
    get_station_keys,
    join_column,
    take_points,
)
from .flux_units import check_flux_unit, get_flux_unit
from .frames import assign_frames
from .grouping import label_groups, rank_in_groups

COLUMN_DEFAULTS = {"band": 0.0, "mjd": 0.0, "int_time": 0.0, "flag": False}
COLUMN_UNITS = {"mjd": "MJD", "int_time": "s", "flag": ""}  # the others are values or lengths


def convert_to_floats(
    values: Any, name: str, unit: str = "", *, spectral: bool = False
) -> np.ndarray:
    """Copy `values` to a float array, with Quantities in `unit` and masked entries as NaN."""
    values = convert_units(values, unit, name, spectral=spectral)
    try:
        if np.iscomplexobj(values) or values is None:
            raise TypeError
        return np.ma.array(values, dtype=float, copy=True).filled(np.nan).view(np.ndarray)
    except TypeError, ValueError:
        raise VirgilError(f"{name} must be real numbers, got {reprlib.repr(values)}.") from None


def infer_flux_units(tables: Mapping[str, Any], flux_unit: Any) -> tuple[str, str]:
    """Return the units of fluxes and correlated fluxes: `flux_unit`, else those of the values."""
    units = ["" if flux_unit is None else flux_unit] * 2
    for name, table in tables.items():
        index = 0 if name == "flux" else 1
        if units[index] == "" and isinstance(table, Mapping) and _is_in_flux_units(name, table):
            units[index] = getattr(table.get("value"), "unit", None) or ""
    spectrum_unit, correlated_unit = map(check_flux_unit, units)
    return spectrum_unit, correlated_unit or "counts" * bool(spectrum_unit)


def _is_in_flux_units(name: str, table: Mapping[str, Any]) -> bool:
    return name in FLUX_OBSERVABLES or str(table.get("kind")) == "correlated flux"


def build_contents(
    tables: Mapping[str, Mapping[str, Any]], target: Target, setup: Setup
) -> Contents:
    """Build a data set from the usable points of `tables`; see `OIData.from_arrays`."""
    audit, points, stations = Audit(), {}, list(UNKNOWN_STATIONS)
    for name in check_observables(tables):
        columns = _flatten_table(name, tables[name], stations, setup)
        coordinate_sum = sum(columns[key] for key in ("wavel", "mjd", *get_coordinate_keys(name)))
        has_coordinates = np.isfinite(coordinate_sum) & (columns["wavel"] > 0)
        is_usable, reasons = screen_points(
            columns["value"], columns["error"], columns.pop("flag") != 0, has_coordinates
        )
        audit = audit.with_dropped(name, reasons)
        if is_usable.any():
            columns = take_points(columns, np.flatnonzero(is_usable))
            _check_channels(name, columns)
            points[name] = columns | {"setup": np.zeros_like(columns["repeat"])}
    if not points:
        raise VirgilError(f"No point is usable:\n{audit.format_table({})}")
    _assign_rows(points)
    points = assign_frames(points, list(range(len(UNKNOWN_STATIONS))))
    return Contents(points, tuple(stations), (setup,), target, audit=audit)


def _assign_rows(points: dict[str, Columns]) -> None:
    """Assign one `row` index to the points of an OIFITS table that differ only in wavelength."""
    first_row = 0
    for table in dict.fromkeys(OIFITS_COLUMNS[name][0] for name in points):
        names = [name for name in points if OIFITS_COLUMNS[name][0] == table]
        members = [points[name] for name in names]
        keys = (*get_row_keys(names[0]), "repeat")
        rows = first_row + label_groups(*(join_column(members, key) for key in keys))
        first_row = rows.max() + 1
        distribute_column(members, "row", rows)
    for columns in points.values():
        del columns["repeat"]


def _check_channels(name: str, columns: Columns) -> None:
    check_wavelengths([columns["wavel"].min(), columns["wavel"].max()], f"{name}: wavel")
    band = columns["band"]
    if len(invalid_bands := band[~((band >= 0) & (band < 2 * columns["wavel"]))]):
        raise VirgilError(
            f"{name}: band must be in metres, >= 0 and < 2 * wavel, got {invalid_bands[0]:g}."
        )


def _flatten_table(
    name: str, table: Mapping[str, Any], stations: list[Station], setup: Setup
) -> Columns:
    """Broadcast every column to one entry per point. Appends new stations to `stations`."""
    required_keys = ("value", "error", "wavel", *get_coordinate_keys(name))
    valid_keys = [*required_keys, *COLUMN_DEFAULTS, "stations"]
    if name in VIS_OBSERVABLES:
        valid_keys += "kind", "order"
    if not isinstance(table, Mapping):
        raise VirgilError(
            f"{name} must be a dict with the keys {', '.join(required_keys)}, got "
            f"{type(table).__name__}."
        )
    if unknown_keys := [key for key in table if key not in valid_keys]:
        raise VirgilError(
            f"{name} has the unknown key {unknown_keys[0]!r}; valid keys are "
            f"{', '.join(valid_keys)}."
        )
    if missing_keys := [key for key in required_keys if key not in table]:
        raise VirgilError(f"{name} lacks the required keys {', '.join(missing_keys)}.")

    value_unit = get_flux_unit(name, setup) if _is_in_flux_units(name, table) else ""
    units = COLUMN_UNITS | dict.fromkeys(
        ("value", "error"), "deg" if name in PHASE_OBSERVABLES else value_unit
    )
    arrays = {
        key: convert_to_floats(
            table.get(key, COLUMN_DEFAULTS.get(key)),
            f"{name}: {key}",
            units.get(key, "m"),
            spectral=key == "wavel",
        )
        for key in (*required_keys, *COLUMN_DEFAULTS)
    }
    shape = np.atleast_1d(arrays["value"]).shape
    if len(shape) > 2:
        raise VirgilError(
            f"{name}: value must have shape (points,) or (rows, channels), got {shape}."
        )
    arrays |= _index_stations(name, table.get("stations"), stations)
    row_keys = get_row_keys(name)
    columns = {}
    for key, array in arrays.items():
        is_per_row = len(shape) == 2 and array.ndim == 1 and key in row_keys
        try:
            columns[key] = np.broadcast_to(array[:, None] if is_per_row else array, shape).ravel()
        except ValueError:
            raise VirgilError(
                f"{name}: {key} has shape {array.shape}, which does not broadcast to the shape of "
                f"value, {shape}."
            ) from None

    # Rank repeated measurements before screening, so that dropping one does not shift the others.
    columns["repeat"] = rank_in_groups(*(columns[key] for key in (*row_keys, "wavel")))
    if name in VIS_OBSERVABLES:
        kind, allowed_kinds = table.get("kind", KINDS[0]), ALLOWED_KINDS[name]
        if not isinstance(kind, str) or kind not in allowed_kinds:
            raise VirgilError(f"{name}: kind must be one of {allowed_kinds}, got {kind!r}.")
        order = table.get("order", DEFAULT_ORDERS[name])
        if not isinstance(order, int | np.integer) or not 0 <= order <= MAX_ORDER:
            raise VirgilError(
                f"{name}: order must be an integer from 0 to {MAX_ORDER}, got {order!r}."
            )
        constants = {"kind": KINDS.index(kind), "continuum": True, "order": int(order)}
        columns |= {key: np.full(len(columns["value"]), x) for key, x in constants.items()}
    if name in SPECTRUM_OBSERVABLES:
        columns["degree"] = np.full(
            len(columns["value"]), int(table.get("order", AUTOMATIC_DEGREE))
        )
    return columns


def _index_stations(name: str, station_names: Any, stations: list[Station]) -> Columns:
    keys = get_station_keys(name)
    if station_names is None:
        return {key: np.array(-1 if name == "flux" else n) for n, key in enumerate(keys)}
    labels = np.asarray(station_names)
    if name == "flux" and labels.ndim < 2:
        labels = labels[..., None]
    if labels.shape[-1:] != (len(keys),):
        raise VirgilError(
            f"{name}: stations must have shape (rows, {len(keys)}), got {labels.shape}."
        )
    unique_labels, inverse = np.unique(labels, return_inverse=True)
    table_stations = [Station(str(entry)) for entry in unique_labels]
    stations += [station for station in table_stations if station not in stations]
    index = np.take(list(map(stations.index, table_stations)), inverse)
    if (np.diff(np.sort(index), axis=-1) == 0).any():
        raise VirgilError(f"{name}: stations must not list a station twice in one row.")
    return {key: index[..., n] for n, key in enumerate(keys)}
