"""The columns from which Julia builds the likelihood of a data set."""

from typing import Any

import numpy as np

from .contents import Contents, drop_default_columns
from .continua import compute_degrees
from .flux_units import compute_flux_factors, get_flux_exponents, get_flux_masks
from .velocities import compute_doppler_factors


def build_tables(contents: Contents) -> dict[str, Any]:
    """Return the description of `contents` that Julia's `OIData` reads."""
    tables = {}
    for name, columns in contents.points.items():
        table = dict(columns)
        del table["setup"], table["int_time"]
        table.pop("is_corrected", None)
        table.setdefault("sta2", table["sta1"])
        if contents.smearing == "none":
            table["band"] = table["spread"] = np.zeros_like(table["band"])
        if "degree" in table:
            table["degree"] = compute_degrees(name, columns, contents.setups)
        tables[name] = drop_default_columns(name, table)
    for name in get_flux_masks(contents):
        tables[name]["flux_exponent"] = get_flux_exponents(contents, name)
        if contents.scene_properties.has_absolute_flux:
            tables[name]["flux_factor"] = compute_flux_factors(contents, name)
    if contents.scene_properties.needs_doppler_shift:
        for name, columns in compute_doppler_factors(contents).items():
            tables[name] |= columns
    return {
        "closure": contents.closure,
        "smearing": contents.smearing,
        "observables": tables,
        "correlations": [pairs._asdict() for pairs in contents.correlations],
    }
