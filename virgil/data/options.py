"""The settings of a data set, and changes to its values and errors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from virgil.errors import VirgilError

from .arrays import convert_to_floats
from .contents import (
    KIND_DIFFERENTIAL,
    MAX_RELATIVE_SPREAD,
    PHASE_OBSERVABLES,
    Contents,
    NameList,
)
from .continua import make_differential, set_continuum_degree
from .line_spread import set_line_spread
from .selection import (
    check_common_unit,
    convert_values,
    expand_by_observable,
    format_ranges,
    is_in_wavelength_windows,
)
from .velocities import set_velocity_frame


def apply_options(
    contents: Contents,
    bandwidth: Any = True,
    resolving_power: Any = None,
    closure: str = "correlated",
    continuum: Any = None,
    line_spread: Any = None,
    differential: NameList = None,
    continuum_degree: Any = None,
    velocity_frame: str = "barycentric",
) -> Contents:
    """Return a copy with these options of `OIData` applied."""
    if line_spread is not None and resolving_power is not None and np.any(line_spread != 0):
        raise VirgilError("line_spread and resolving_power both set the resolution; pass one.")
    if line_spread is not None:  # first, since it supplies the widths that a file may lack
        contents = set_line_spread(contents, line_spread)
    contents = set_bandwidth(contents, bandwidth, resolving_power)
    if differential is not None:
        contents = make_differential(contents, differential)
    if continuum_degree is not None:
        contents = set_continuum_degree(contents, continuum_degree)
    if continuum is not None:
        contents = set_continuum(contents, continuum)
    return set_velocity_frame(set_closure(contents, closure), velocity_frame)


def set_closure(contents: Contents, closure: str) -> Contents:
    """Return a copy with the closure-phase model `closure`."""
    if closure not in ("correlated", "independent"):
        raise VirgilError(f'closure must be "correlated" or "independent", got {closure!r}.')
    return replace(contents, closure=closure)


def set_bandwidth(contents: Contents, bandwidth: Any, resolving_power: Any) -> Contents:
    """Return a copy with the smearing mode and, optionally, widths λ / `resolving_power`."""
    if isinstance(bandwidth, bool | np.bool_):
        smearing = "offset" if bandwidth else "none"
    elif isinstance(bandwidth, str) and bandwidth == "integrate":
        smearing = bandwidth
    else:
        raise VirgilError(
            f'bandwidth must be True, False or "integrate", got {bandwidth!r}. '
            "To set the channels' widths, pass resolving_power."
        )
    if resolving_power is not None:
        power = convert_to_floats(resolving_power, "resolving_power")
        if power.ndim or not power >= 1:
            raise VirgilError(f"resolving_power must be at least 1, got {resolving_power!r}.")
        bands = {}
        for name, columns in contents.points.items():
            band = columns["wavel"] / power
            is_gaussian = (columns["spread"] > 0) & (1 / power < MAX_RELATIVE_SPREAD)
            bands[name] = {"band": band, "spread": band * is_gaussian}
        note = f"Channel widths were set from R = {power:g}."
        contents = contents.with_columns(bands).with_notes(note)
    for columns in contents.points.values() if smearing != "none" else ():
        if not (is_valid := columns["band"] < 2 * columns["wavel"]).all():
            index = is_valid.argmin()
            insname = contents.setups[columns["setup"][index]].insname
            raise VirgilError(
                f"EFF_BAND of {insname} is missing or invalid ({columns['band'][index]:g} m). "
                "Pass resolving_power= or bandwidth=False."
            )
    return replace(contents, smearing=smearing)


def set_continuum(contents: Contents, windows: Any) -> Contents:
    """Return a copy whose continuum is the channels in `windows`, or all channels for None."""
    windows = (None, None) if windows is None else windows
    changes = {
        name: {"continuum": is_in_wavelength_windows(columns["wavel"], windows, "continuum")}
        for name, columns in contents.points.items()
        if np.any(columns.get("kind") == KIND_DIFFERENTIAL)
    }
    if not changes:
        raise VirgilError(
            "continuum requires differential visamp or visphi, or a flux, and the data have none; "
            "see observables= and differential=."
        )
    if not any(change["continuum"].any() for change in changes.values()):
        raise VirgilError(
            f"No channel lies in continuum={windows!r}. The data span {format_ranges(contents)}."
        )
    return contents.with_columns(changes)


def replace_column(contents: Contents, key: str, argument: Mapping[str, Any]) -> Contents:
    """Return a copy with the column `key` replaced for the observables in `argument`."""
    changes = {}
    for name, values in expand_by_observable(contents, argument, f"with_{key}s").items():
        column = _broadcast_to_points(contents, name, values, key)
        if not np.isfinite(column).all() or (key == "error" and column.min() <= 0):
            constraint = " and positive" if key == "error" else ""
            raise VirgilError(
                f"{key} of {name} must be finite{constraint}, got values from {column.min():g} to "
                f"{column.max():g}."
            )
        changes[name] = {key: column}
    return contents.with_columns(changes)


def adjust_errors(contents: Contents, scale: Any, floor: Any, relative_floor: Any) -> Contents:
    """Multiply the errors by `scale`, then apply the floors."""
    errors = {name: columns["error"] for name, columns in contents.points.items()}
    arguments = {"scale": scale, "floor": floor, "relative_floor": relative_floor}
    if floor is not None:
        check_common_unit(contents, floor, "floor")
    for parameter, argument in arguments.items():
        if argument is None:
            continue
        for name, values in expand_by_observable(contents, argument, parameter).items():
            values = _broadcast_to_points(contents, name, values, parameter)
            if parameter == "scale":
                errors[name] = errors[name] * values
            elif parameter == "floor":
                errors[name] = np.maximum(errors[name], values)
            elif name not in PHASE_OBSERVABLES or isinstance(argument, Mapping):
                magnitude = np.abs(contents.points[name]["value"])
                errors[name] = np.maximum(errors[name], values * magnitude)
    return replace_column(contents, "error", errors)


def _broadcast_to_points(
    contents: Contents, name: str, argument: Any, parameter: str
) -> np.ndarray:
    description, count = f"{parameter} of {name}", contents.counts[name]
    values = (
        convert_to_floats(argument, description)
        if parameter in ("scale", "relative_floor")
        else convert_values(contents, name, argument, description)
    )
    if values.shape not in ((), (count,)):
        raise VirgilError(
            f"{description} must have 1 or {count} numbers, got shape {values.shape}."
        )
    return np.broadcast_to(values, count).copy()
