"""Read a uv table saved by `numpy.savez`."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from virgil.data.arrays import convert_to_floats
from virgil.data.contents import Columns
from virgil.errors import VirgilError

from ..fits_file import check_byte_count
from .columns import (
    ColumnTitle,
    has_visibilities,
    parse_header_dict,
    parse_title,
)

COMPLEX_NAMES = ("v", "vis", "visibility", "visibilities", "data")


def read_npz(path: Path) -> tuple[Columns, dict[str, str], str]:
    """Return the columns and their units by name, and an empty header; see `read_columns`."""
    with zipfile.ZipFile(path) as archive:
        check_byte_count(sum(entry.file_size for entry in archive.infolist()))
        titles = parse_header_dict(_read_pickled_dict(archive, "header.npy"))  # uvplot
        frank_units = _read_pickled_dict(archive, "units.npy")
    titles += parse_header_dict({"columns": [*frank_units], "units": [*frank_units.values()]})
    columns, units = {}, dict(titles)
    with np.load(path) as arrays:
        for key in arrays.files:
            name, unit = parse_title(key)
            array = arrays[key] if name or key.lower() in COMPLEX_NAMES else None
            is_visibility = key.lower() == "vis" or (key == "V" and "v" in arrays.files)
            if array is not None and (is_visibility or np.iscomplexobj(array)):
                columns["re"] = convert_to_floats(array.real, key)
                columns["im"] = convert_to_floats(array.imag, key)
            elif name not in ("", "spw"):
                columns[name] = convert_to_floats(array, key)
                units[name] = unit or units.get(name, "")
        if not has_visibilities(list(map(ColumnTitle, columns))):
            raise VirgilError(
                "expected the arrays u, v, V (or Re and Im) and weights, but found "
                f"{', '.join(arrays.files)}."
            )
    w = columns.pop("w", None)
    if w is not None and not {"weight", "sigma", "sigma_re"} & columns.keys() and not (w < 0).any():
        columns["weight"] = w  # as a coordinate, w takes both signs
    if len({column.shape for column in columns.values() if column.size > 1}) > 1:
        raise VirgilError(
            f"the arrays must have equal shapes, got {[x.shape for x in columns.values()]}."
        )
    flat_columns = (column.ravel() for column in np.broadcast_arrays(*columns.values()))
    return dict(zip(columns, flat_columns, strict=True)), units, ""


class _Placeholder:
    """Replaces every class and function in a pickle, so that none is imported or called."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Placeholder


def _read_pickled_dict(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    """Return the dict that NumPy pickled as the 0-d array `name`, or {} if there is none."""
    if name not in archive.namelist():
        return {}
    with archive.open(name) as stream:
        try:
            np.lib.format.read_magic(stream)
            np.lib.format.read_array_header_1_0(stream)
            return dict(_DataUnpickler(stream, encoding="latin1").load().state[-1][0])
        except Exception:  # any other content declares no units
            return {}
