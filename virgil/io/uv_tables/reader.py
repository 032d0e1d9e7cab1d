"""Read the uv tables of frank, galario and uvplot."""

import lzma
import re
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from virgil.data.arrays import build_contents, convert_to_floats
from virgil.data.contents import Columns, Contents, Setup, Target, take_points
from virgil.errors import VirgilError, VirgilWarning
from virgil.units import convert_wavelengths

from ..unit_patterns import find_scale
from .columns import LENGTH_UNITS, NO_UNIT, SPATIAL_FREQUENCY_UNITS, get_scale
from .npz import read_npz
from .text import NUMBER_PATTERN, read_columns

SPEED_OF_LIGHT = 299792458.0
NOMINAL_WAVEL = 1e-3  # m; assumed if u and v are in wavelengths and no wavelength is given
MAX_BASELINE = 4e4  # m; larger unlabelled coordinates are in wavelengths
COPY_REASON = "that repeat another point or its Hermitian conjugate"

UV_UNIT_PATTERN = re.compile(r"(?<![a-z])u[\s_]*[\[(_]\s*([^\s\]),;\"]+)", re.I)
WAVELENGTH_PATTERN = re.compile(
    rf"wavelength\s*[\[(](m|mm|cm)[\])][\s=:,;\"]*({NUMBER_PATTERN})", re.I
)


def read_uv_table(path: Path, wavel: Any, units: str | None) -> Contents:
    """Read the visibilities of one table; see `OIData.from_uv_table`."""
    if not path.is_file():
        raise VirgilError(f"No such file: {path}")
    notes: list[str] = []
    try:
        read_table = read_npz if path.suffix.lower() == ".npz" else read_columns
        columns, column_units, header = read_table(path)
        column_units = {
            name: unit for name, unit in column_units.items() if unit.lower() not in NO_UNIT
        }
        wavelengths = _get_wavelengths(columns, column_units, header, wavel)
        points = _get_coordinates(columns, column_units, header, wavelengths, units, notes)
        visibility, flux_scale = _get_visibilities(columns, column_units, notes)
        errors = _get_errors(columns, column_units, flux_scale)
        points["flag"] = columns.get("flag", np.zeros(len(visibility))) != 0
        is_copy = _find_copies(points, visibility, (errors[0] > 0) & ~points["flag"])
        parts = {"vis_re": visibility.real, "vis_im": -visibility.imag}
        tables = {
            name: points | {"value": np.where(np.isfinite(visibility), x, np.nan), "error": error}
            for (name, x), error in zip(parts.items(), errors, strict=True)
        }
        if is_copy.any():
            tables = {name: take_points(table, ~is_copy) for name, table in tables.items()}
        contents = build_contents(
            tables, Target(path.name.split(".")[0]), Setup("UV_TABLE", "", "Jy")
        )
    except VirgilError as error:
        raise VirgilError(f"{path}: {error}") from None
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise VirgilError(f"{path} cannot be read: {error}") from None
    if len(visibility) > 1 and "weight" in columns and np.all(errors[0] == 1):
        notes.append("Every weight is 1, so the errors of 1 Jy are unlikely to be the true ones.")
        warnings.warn(f"{path}: {notes[-1]} See with_errors.", VirgilWarning, stacklevel=3)
    audit = contents.audit
    for name in tables:
        audit = audit.with_dropped(name, {COPY_REASON: int(is_copy.sum())})
    return replace(contents, audit=audit, files=(str(path),)).with_notes(*notes)


def _get_wavelengths(
    columns: Columns, column_units: dict[str, str], header: str, wavel: Any
) -> np.ndarray | None:
    """Return the wavelengths (m) from `wavel`, a column or the header, in that order."""
    if wavel is not None:
        return convert_to_floats(convert_wavelengths(wavel), "wavel")
    if "freq" in columns:
        with np.errstate(divide="ignore"):
            result = SPEED_OF_LIGHT / (columns["freq"] * get_scale("freq", column_units))
        return convert_wavelengths(result, "the wavelength of the column freq (Hz unless labelled)")
    if "wavel" in columns:
        result = columns["wavel"] * get_scale("wavel", column_units)
        return convert_wavelengths(result, "the column wavelength")
    if match := WAVELENGTH_PATTERN.search(header):
        return np.array(float(match[2].replace(",", ".")) * get_scale("wavel", {"wavel": match[1]}))
    return None


def _get_coordinates(
    columns: Columns,
    column_units: dict[str, str],
    header: str,
    wavelengths: np.ndarray | None,
    units: str | None,
    notes: list[str],
) -> Columns:
    """Return the columns u, v and wavel, in metres."""
    default = (
        column_units.get("u")
        or column_units.get("v")
        or next(reversed(UV_UNIT_PATTERN.findall(header)), None)
    )
    if units is None and default is None:
        max_length = np.nanmax(np.hypot(columns["u"], columns["v"]), initial=0.0)
        if max_length <= MAX_BASELINE:
            raise VirgilError(
                'the unit of u and v is not stated. Pass units="lambda" or "klambda", or '
                'units="m" and wavel= in metres.'
            )
        default = "lambda"
        notes.append(
            f"u and v have no unit and a maximum of {max_length:.3g}, so they were read in lambda."
        )
    wavel = np.array(NOMINAL_WAVEL) if wavelengths is None else wavelengths
    if wavel.size not in (1, len(columns["u"])):
        raise VirgilError(f"wavel must be one value or one for each row, got {wavel.size}.")
    points = {"wavel": np.broadcast_to(wavel.ravel(), columns["u"].shape)}
    for name in "u", "v":
        unit = str(column_units.get(name, default) if units is None else units)
        if scale := find_scale(unit, SPATIAL_FREQUENCY_UNITS):
            points[name] = columns[name] * scale * points["wavel"]
        elif not (scale := find_scale(unit, LENGTH_UNITS)):
            raise VirgilError(
                f"unknown unit {unit!r} for u and v; pass units= m, lambda, klambda or Mlambda."
            )
        elif wavelengths is None:
            raise VirgilError("u and v are in metres, so pass wavel=, the wavelength in metres.")
        else:
            points[name] = columns[name] * scale
    if wavelengths is None:
        notes.append("No wavelength is given: 1 mm is assumed, which matters only to spectra.")
    return points


def _get_visibilities(
    columns: Columns, column_units: dict[str, str], notes: list[str]
) -> tuple[np.ndarray, float]:
    """Return the complex visibilities in Jy, and the factor from the table's flux unit to Jy."""
    name = "re" if {"re", "im"} <= columns.keys() else "amp"
    scale = get_scale(name if name in column_units else "im", column_units)
    if name == "re":
        visibility = (columns["re"] * scale).astype(complex)
        visibility.imag = columns["im"] * get_scale("im", column_units, scale)
        return visibility, scale
    if "phase" not in column_units:
        if not np.nanmax(np.abs(columns["phase"]), initial=0) > 6.3:  # 2π, rounded up
            raise VirgilError(
                'the unit of the phase is not stated: name its column "phase [deg]" or "phase '
                '[rad]".'
            )
        notes.append("The phases have no unit and exceed 2π, so they were read in degrees.")
    phase = columns["phase"] * get_scale("phase", column_units, np.pi / 180)
    return columns["amp"] * scale * np.exp(1j * phase), scale


def _get_errors(
    columns: Columns, column_units: dict[str, str], flux_scale: float
) -> list[np.ndarray]:
    """Return the errors (Jy) of the real and imaginary parts; the default unit is that of V."""
    for names in ("sigma_re", "sigma_im"), ("sigma", "sigma"):
        if set(names) <= columns.keys():
            errors = [columns[x] * get_scale(x, column_units, flux_scale) for x in names]
            return [np.where(columns.get("weight", 1) <= 0, 0.0, error) for error in errors]
    if "weight" not in columns:
        raise VirgilError("no column is named weight (1/σ²) or sigma, so the errors are unknown.")
    weight = columns["weight"] * get_scale("weight", column_units, flux_scale**-2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [np.where(weight <= 0, 0.0, weight**-0.5)] * 2


def _find_copies(points: Columns, visibility: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """Return the mask of usable rows that repeat an earlier row or its Hermitian conjugate."""
    u, v = points["u"], points["v"]
    # Single precision absorbs the rounding of a phase that was wrapped.
    real, imaginary = visibility.real.astype(np.float32), visibility.imag.astype(np.float32)
    digest = np.where(is_usable, np.abs(u) + real, np.nan)
    sorted_digest = np.sort(digest)
    rows = np.flatnonzero(
        np.isin(digest, sorted_digest[1:][sorted_digest[1:] == sorted_digest[:-1]])
    )
    sign = np.where(u[rows] != 0, np.sign(u[rows]), np.where(v[rows] < 0, -1.0, 1.0))
    odd_columns = (sign * x[rows] + 0.0 for x in (u, v, imaginary))
    keys = np.column_stack([*odd_columns, real[rows], points["wavel"][rows]])
    is_copy = np.zeros(len(u), bool)
    is_copy[np.delete(rows, np.unique(keys, axis=0, return_index=True)[1])] = True
    return is_copy
