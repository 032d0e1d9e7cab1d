"""Parse the units, wavelengths and times of OIFITS tables, including non-standard ones."""

from datetime import date

import numpy as np

from virgil.data.frames import SECONDS_PER_DAY
from virgil.errors import VirgilError
from virgil.units import WAVELENGTH_RANGE

from ..fits_table import FitsTable
from ..unit_patterns import find_scale

LENGTH_UNITS = {
    r"|m|met(er|re)s?": 1.0,
    r"[uµμ]m|mum?|microns?|micro ?m(et(er|re)s?)?": 1e-6,
    r"nm|nano ?met(er|re)s?": 1e-9,
    r"a|aa|angstroe?ms?": 1e-10,
    r"mm|milli ?met(er|re)s?": 1e-3,
    r"cm": 1e-2,
    r"km": 1e3,
}
ANGLE_UNITS = {r"|d|degs?|degre+s?": 1.0, r"rads?|radians?": 180 / np.pi}
MJD_ZERO = date(1858, 11, 17)
JD_OF_MJD_ZERO = 2400000.5
MAX_INTEGRATION_TIME = 1e4  # s; early PIONIER files store milliseconds


def get_unit_scale(
    table: FitsTable, column: str, spellings: dict[str, float], default: float = 1.0
) -> float:
    """Return the factor that converts `column` to metres or degrees, or `default` if unitless."""
    unit = table.get_unit(column).lower().strip("[](). ")
    if unit in ("", "none", "null", "n/a", "-"):
        return default
    if scale := find_scale(unit, spellings):
        return scale
    raise VirgilError(f"the {column} column of {table.name} has the unknown unit {unit!r}.")


def read_channels(table: FitsTable, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return EFF_WAVE and EFF_BAND in metres. The widths are NaN if EFF_BAND is absent."""
    # Some files store all channels in one row.
    width = table.read_raw("EFF_WAVE").size // table.row_count
    wavel = table.read_matrix("EFF_WAVE", width).ravel()
    valid_wavel = wavel[np.isfinite(wavel) & (wavel > 0)]
    if not len(valid_wavel):
        raise VirgilError(f"{table.name} has no positive EFF_WAVE.")
    declared_scale = get_unit_scale(table, "EFF_WAVE", LENGTH_UNITS)
    median_wavel = np.sort(valid_wavel)[len(valid_wavel) // 2]
    low, high = WAVELENGTH_RANGE
    if low <= median_wavel * declared_scale <= high:
        scale = declared_scale
    elif low <= median_wavel < 30:
        scale, unit = (1.0, "metres") if median_wavel <= high else (1e-6, "microns")
        notes.append(f"EFF_WAVE is near {median_wavel:.3g}, so it was read in {unit}.")
    else:
        raise VirgilError(
            f"EFF_WAVE must be from {low:g} to {high:g} m, got a median of "
            f"{median_wavel * declared_scale:.3g} m."
        )
    if "EFF_BAND" not in table:
        return wavel * scale, np.full_like(wavel, np.nan)
    band_scale = (
        get_unit_scale(table, "EFF_BAND", LENGTH_UNITS, declared_scale) * scale / declared_scale
    )
    return wavel * scale, np.abs(table.read_matrix("EFF_BAND", width).ravel()) * band_scale


def read_times(table: FitsTable, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's MJD, completed from TIME and DATE-OBS, and integration time (s)."""
    mjd = table.read_scalars("MJD")
    mjd[~np.isfinite(mjd)] = 0.0
    if (is_julian := mjd > JD_OF_MJD_ZERO).any():
        mjd[is_julian] -= JD_OF_MJD_ZERO
        notes.append("MJD contains Julian dates, which were converted.")
    if (is_undated := (mjd >= 0) & (mjd < 1)).any() and (
        day := _parse_date(table.get_keyword("DATE-OBS"))
    ):
        mjd[is_undated] += day
        notes.append("Rows whose MJD is zero were dated from DATE-OBS.")

    time = table.read_finite("TIME") / SECONDS_PER_DAY
    if time.any():
        if np.all(mjd == np.floor(mjd)):
            mjd = mjd + (time if np.ptp(mjd) == 0 else time % 1)
        elif np.ptp(mjd) == 0:
            mjd = mjd + time - time.min()

    if "INT_TIME" not in table:
        notes.append(f"{table.name} has no INT_TIME, so only rows within 1 s share a frame.")
    int_time = np.abs(table.read_finite("INT_TIME"))
    return mjd, np.where(int_time > MAX_INTEGRATION_TIME, int_time / 1000, int_time)


def _parse_date(text: str) -> int:
    try:
        return (date.fromisoformat(text[:10]) - MJD_ZERO).days
    except ValueError:
        return 0
