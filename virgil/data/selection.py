"""Select points of a data set."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.units import check_wavelengths, convert_units, has_units

from .arrays import convert_to_floats
from .contents import (
    PHASE_OBSERVABLES,
    Contents,
    check_observables,
    compute_leg_lengths,
    distribute_column,
    get_stations,
    join_column,
    to_name_list,
)
from .flux_units import get_flux_exponent, get_units_in_use, parse_flux_unit
from .grouping import label_groups, rank_in_groups
from .instruments import match_insnames

# Files store wavelengths in single precision; a limit of 1.65e-6 must include that channel.
WAVELENGTH_TOLERANCE = 1e-7


def is_in_windows(values: np.ndarray, windows: Any, parameter: str, unit: str) -> np.ndarray:
    """Return the mask of `values` in any of the (min, max) `windows`; None is unbounded."""
    is_inside = np.zeros(len(values), dtype=bool)
    for low, high in _parse_windows(windows, parameter, unit):
        is_inside |= (values >= low) & (values <= high)
    return is_inside


def is_in_wavelength_windows(wavel: np.ndarray, windows: Any, parameter: str) -> np.ndarray:
    """`is_in_windows` for wavelengths (m). A window may also be a range of frequencies."""
    limits = _parse_windows(windows, parameter, "m", spectral=True)
    check_wavelengths(limits, parameter)
    return is_in_windows(
        wavel, limits * [1 - WAVELENGTH_TOLERANCE, 1 + WAVELENGTH_TOLERANCE], parameter, "m"
    )


def _parse_windows(windows: Any, parameter: str, unit: str, spectral: bool = False) -> np.ndarray:
    """Convert `windows` to rows of (low, high) in `unit`."""
    limits = np.array(convert_units(windows, unit, parameter, spectral=spectral), dtype=object)
    if limits.ndim not in (1, 2) or limits.shape[-1] != 2:
        raise VirgilError(
            f"{parameter} must be (min, max) or a list of such pairs, got {windows!r}."
        )
    pairs = []
    original_windows = [windows] if limits.ndim == 1 else windows
    for (first, last), window in zip(limits.reshape(-1, 2), original_windows, strict=True):
        units = [x.unit for x in window if hasattr(x, "unit")] if spectral else []
        if units and not units[0].is_equivalent("m"):  # frequency descends with wavelength
            first, last = last, first
        pair = [-np.inf if first is None else first, np.inf if last is None else last]
        low, high = convert_to_floats(pair, parameter)
        if not low <= high:
            raise VirgilError(f"{parameter} must have min <= max, got ({first}, {last}).")
        pairs.append((low, high))
    return np.reshape(pairs, (-1, 2))


def convert_values(contents: Contents, observable: str, values: Any, parameter: str) -> np.ndarray:
    """Convert `values` to floats, with Quantities in the unit of `observable`."""
    unit = "deg" if observable in PHASE_OBSERVABLES else ""
    if has_units(values) and (units := get_units_in_use(contents).get(observable)):
        if len(units) > 1:
            raise VirgilError(
                f"{parameter} cannot be a Quantity: {observable} has the units {units}."
            )
        unit = units.pop()
        unit = "" if get_flux_exponent(unit) is None else str(parse_flux_unit(unit))
    return convert_to_floats(values, parameter, unit)


def expand_by_observable(contents: Contents, argument: Any, parameter: str) -> dict[str, Any]:
    """Map every observable to `argument`, or validate its keys if it is a mapping."""
    if not isinstance(argument, Mapping):
        return dict.fromkeys(contents.points, argument)
    for name in check_observables(argument) if argument else ():
        if name not in contents.points:
            raise VirgilError(
                f"{parameter}: these data have no {name}, only {', '.join(contents.points)}."
            )
    return dict(argument)


def check_common_unit(contents: Contents, argument: Any, parameter: str) -> None:
    """Raise `VirgilError` if one `argument` would apply to both phases and amplitudes."""
    phase_flags = {name in PHASE_OBSERVABLES for name in contents.points}
    if len(phase_flags) > 1 and not isinstance(argument, Mapping):
        raise VirgilError(
            f'{parameter} must be a dict, such as {{"v2": 0.1, "cp": 10}}, because phases are in '
            f"degrees; got {argument!r}."
        )


def select_points(contents: Contents, criteria: Mapping[str, Any]) -> Contents:
    """Return the points that meet every criterion; see `OIData.select`."""
    # Each criterion is evaluated once per observable, which would exhaust an iterator.
    criteria = {
        key: list(argument) if isinstance(argument, Iterator) else argument
        for key, argument in criteria.items()
        if argument is not None
    }
    subset = contents.drop_points(
        {
            name: {
                f"not selected ({key})": np.logical_not(
                    _apply_criterion(contents, name, key, argument)
                )
                for key, argument in criteria.items()
            }
            for name in contents.points
        }
    )
    if not subset.points:
        description = ", ".join(
            key if key == "mask" else f"{key}={criteria[key]!r}" for key in criteria
        )
        raise VirgilError(
            f"The selection {description} is empty. The data span {format_ranges(contents)}."
        )
    return subset


def format_ranges(contents: Contents) -> str:
    """Format the ranges of wavelength, time and baseline length."""
    wavel, mjd = contents.join_columns("wavel", "mjd")
    text = f"wavel {wavel.min():.4g} to {wavel.max():.4g} m, mjd {mjd.min():.3f} to {mjd.max():.3f}"
    if lengths := [x for item in contents.points.items() for x in compute_leg_lengths(*item)]:
        text += f", baseline {min(map(np.min, lengths)):.1f} to {max(map(np.max, lengths)):.1f} m"
    return text


def take_frames(contents: Contents, frames: np.ndarray) -> Contents:
    """Return the points of `frames`. Each entry, even a repeat, becomes a separate frame."""
    copy_index = rank_in_groups(frames)
    indices, changes = {}, {}
    row_count = join_column(contents.points.values(), "row").max() + 1
    for name, columns in contents.points.items():
        order = np.argsort(columns["frame"], kind="stable")
        sorted_frames = columns["frame"][order]
        start = np.searchsorted(sorted_frames, frames)
        end = np.searchsorted(sorted_frames, frames, "right")
        new_frame = np.repeat(np.arange(len(frames)), end - start)
        indices[name] = order[start[new_frame] + rank_in_groups(new_frame)]
        rows = columns["row"][indices[name]] + row_count * copy_index[new_frame]
        changes[name] = {"frame": new_frame, "row": rows}
    # Renumber the rows, so that indices stay small under repeated resampling.
    rows = label_groups(join_column(changes.values(), "row"))
    distribute_column(changes.values(), "row", rows)
    subset = contents.take_subset(indices).with_columns(changes)
    if copy_index.any():
        subset = subset.with_realization(frames, is_resampled=True)
    note = f"{len(frames):,} frame(s) were taken by index; the dropped counts precede this."
    return subset.with_notes(note)


def _apply_criterion(contents: Contents, name: str, criterion: str, argument: Any) -> Any:
    """Return the mask of the points of observable `name` that meet `criterion`, or one boolean."""
    columns = contents.points[name]
    match criterion:
        case "wavel":
            return is_in_wavelength_windows(columns["wavel"], argument, criterion)
        case "mjd":
            return is_in_windows(columns["mjd"], argument, criterion, "MJD")
        case "baseline":
            lengths = compute_leg_lengths(name, columns)
            return np.all([is_in_windows(x, argument, criterion, "m") for x in lengths], axis=0)
        case "telescopes" | "exclude_telescopes":
            is_listed = np.isin(get_stations(name, columns), _find_stations(contents, argument))
            if criterion == "telescopes":
                return is_listed.all(axis=0) | (columns["sta1"] < 0)
            return ~is_listed.any(axis=0)
        case "insname":
            insnames = [setup.insname for setup in contents.setups]
            matches = set().union(*match_insnames(argument, insnames))
            return np.isin(insnames, list(matches))[columns["setup"]]
        case "observables":
            argument = dict.fromkeys(check_observables(argument))
            return name in expand_by_observable(contents, argument, criterion)

    values = expand_by_observable(contents, argument, criterion)
    if name not in values:
        return True
    if criterion == "max_error":
        check_common_unit(contents, argument, criterion)
        return columns["error"] <= convert_values(contents, name, values[name], criterion)
    if criterion == "max_relative_error":
        if name in PHASE_OBSERVABLES and not isinstance(argument, Mapping):
            return True
        limit = convert_to_floats(values[name], criterion)
        return columns["error"] <= limit * np.abs(columns["value"])
    mask, count = np.asarray(values[name]), contents.counts[name]
    if mask.dtype != bool or mask.shape != (count,):
        raise VirgilError(
            f"mask[{name!r}] must be {count} booleans, got {mask.dtype} with shape {mask.shape}."
        )
    return mask


def _find_stations(contents: Contents, names: Any) -> list[int]:
    """Return the indices of the stations whose name or telescope is in `names`."""
    indices = []
    for name in to_name_list(names):
        matches = [
            index
            for index, station in enumerate(contents.stations)
            if name.upper() in map(str.upper, station[:2])
        ]
        if not matches:
            valid_names = sorted({n for s in contents.stations for n in s[:2] if n and n[0] != "?"})
            raise VirgilError(
                f"Unknown telescope or station {name!r}. Available names: "
                f"{', '.join(valid_names) or 'none'}."
            )
        indices += matches
    return indices
