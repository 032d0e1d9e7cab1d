"""The stored format of a data set: named 1-D arrays and JSON metadata.

Every key of the format is spelled here, so attributes and fields can be renamed freely. Column
names are public (see `Table`), and are stored as they are.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from virgil.errors import VirgilError

from .audit import Audit
from .contents import (
    DEFAULT_ORDERS,
    VIS_OBSERVABLES,
    Columns,
    Contents,
    Setup,
    Station,
    Target,
    check_observables,
    drop_default_columns,
    get_default_columns,
)
from .correlations import Correlation

# Version 1 lacks the `order` column and the setup keys after "flux_unit". Version 2 lacks the
# optional columns of `get_default_columns`, and "velocity_frame": its data are topocentric.
FORMAT_VERSION = 3

# Each maps a stored key to the field that holds its value.
STATION_KEYS = {
    "name": "name",
    "telescope": "telescope",
    "position": "position",
    "diameter": "diameter",
}
SETUP_KEYS = {
    "insname": "insname",
    "array": "array_name",
    "flux_unit": "flux_unit",
    "coherent_unit": "correlated_flux_unit",
    "array_center": "array_center",
    "realization": "realization",
    "is_resampled": "is_resampled",
}
TARGET_KEYS = {"name": "name", "ra": "ra", "dec": "dec"}
AUDIT_KEYS = {"dropped": "dropped", "notes": "notes"}

# netCDF has no booleans and may narrow integers, so types are restored by key. Others are float64.
INTEGER_KEYS = "sta1 sta2 sta3 frame row setup kind order degree i j".split()
COLUMN_DTYPES = {"continuum": "bool", "is_corrected": "bool"} | dict.fromkeys(INTEGER_KEYS, "int64")
CORRELATION_KEYS = ("i", "j", "value")


def encode_contents(contents: Contents) -> tuple[Columns, dict[str, Any]]:
    """Return the arrays and the metadata of `contents`, in format 2 if that loses nothing."""
    points = {name: drop_default_columns(name, c) for name, c in contents.points.items()}
    frame = contents.velocity_frame
    options = {} if frame == "topocentric" else {"velocity_frame": frame}
    has_optional_columns = any(
        c.keys() & get_default_columns(name, c) for name, c in points.items()
    )
    version = FORMAT_VERSION if options or has_optional_columns else 2
    arrays = {
        f"{name}.{key}": column
        for name, columns in points.items()
        for key, column in columns.items()
    }
    for index, pairs in enumerate(contents.correlations):
        for key, column in zip(CORRELATION_KEYS, (pairs.i, pairs.j, pairs.value), strict=True):
            arrays[f"correlation{index}.{key}"] = column
    return arrays, {
        "version": version,
        "columns": {name: list(columns) for name, columns in points.items()},
        "correlations": [[pairs.first, pairs.second] for pairs in contents.correlations],
        "stations": [_encode_record(station, STATION_KEYS) for station in contents.stations],
        "setups": [_encode_record(setup, SETUP_KEYS) for setup in contents.setups],
        "target": _encode_record(contents.target, TARGET_KEYS),
        "audit": deepcopy(_encode_record(contents.audit, AUDIT_KEYS)),
        "files": list(contents.files),
        "closure": contents.closure,
        "smearing": contents.smearing,
        **options,
    }


def decode_contents(arrays: Mapping[str, Any], metadata: Mapping[str, Any]) -> Contents:
    """Invert `encode_contents`, for any released format."""
    if (version := metadata.get("version")) not in range(1, FORMAT_VERSION + 1):
        raise VirgilError(
            f"The data are stored in format {version!r}; "
            f"this version of virgil reads formats 1 to {FORMAT_VERSION}."
        )

    def read_column(prefix: str, key: str) -> np.ndarray:
        return np.array(arrays[f"{prefix}.{key}"], dtype=COLUMN_DTYPES.get(key, float))

    try:
        points = {
            name: {key: read_column(name, key) for key in metadata["columns"][name]}
            for name in check_observables(metadata["columns"])
        }
        for name in points.keys() & VIS_OBSERVABLES:
            default = np.full(len(points[name]["value"]), DEFAULT_ORDERS[name])
            points[name].setdefault("order", default)
        correlations = []
        for index, (first, second) in enumerate(metadata["correlations"]):
            i, j, value = (read_column(f"correlation{index}", key) for key in CORRELATION_KEYS)
            correlations.append(Correlation(first, i, second, j, value))
        return Contents(
            points,
            tuple(Station(**_decode_record(x, STATION_KEYS)) for x in metadata["stations"]),
            tuple(Setup(**_decode_record(x, SETUP_KEYS)) for x in metadata["setups"]),
            Target(**_decode_record(metadata["target"], TARGET_KEYS)),
            tuple(correlations),
            Audit(**_decode_record(metadata["audit"], AUDIT_KEYS)),
            tuple(metadata["files"]),
            metadata["closure"],
            metadata["smearing"],
            metadata.get("velocity_frame", "topocentric"),
        )
    except KeyError as key:
        raise VirgilError(f"The stored data are incomplete: {key} is missing.") from None


def _encode_record(record: Any, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(record, field) for key, field in keys.items()}


def _decode_record(entry: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields of `entry`, with tuples restored from JSON's lists."""
    return {keys[key]: tuple(x) if isinstance(x, list) else x for key, x in entry.items()}
