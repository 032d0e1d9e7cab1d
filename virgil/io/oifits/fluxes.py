"""What a file says about its fluxes outside the standard: tellurics and absolute calibration."""

import numpy as np

from virgil.data.flux_units import get_flux_exponent
from virgil.data.grouping import label_groups, rank_in_groups

from ..fits_table import FitsTable
from .grid import Grid

TELLURICS_TABLE = "TELLURICS"  # written by PMOIRED, with a row for each science channel
MAX_WAVELENGTH_DIFFERENCE = 1e-6  # relative, between that table and OI_WAVELENGTH
MAX_MISLABELLED_FLUX = 1e3  # Jy; MATISSE's uncalibrated fluxes are larger numbers


def _find_table(tables: list[FitsTable], wavel: np.ndarray, column: str) -> FitsTable | None:
    """Return the TELLURICS table that has `column` and the channels `wavel`."""
    for table in tables:
        if column in table and table.row_count == len(wavel):
            scales = [table.read_scalars(key) for key in ("EFF_WAVE", "CORR_WAVE") if key in table]
            if any(np.allclose(x, wavel, MAX_WAVELENGTH_DIFFERENCE, 0) for x in scales):
                return table
    return None


def read_corrected_wavelengths(
    tables: list[FitsTable], wavel: np.ndarray, insname: str, notes: list[str]
) -> np.ndarray:
    """Return CORR_WAVE (m) for the channels `wavel`, or `wavel` if no table has it."""
    if table := _find_table(tables, wavel, "CORR_WAVE"):
        notes.append(f"The wavelengths of {insname} are CORR_WAVE of the TELLURICS table.")
        return table.read_scalars("CORR_WAVE")
    notes.append(f"A file has no CORR_WAVE for {insname}, so its EFF_WAVE is used.")
    return wavel


def apply_tellurics(grid: Grid, tables: list[FitsTable]) -> None:
    """Divide a flux and its error by TELL_TRANS, if one of `tables` has its channels."""
    insname = grid.spectrograph.insname
    if table := _find_table(tables, grid.spectrograph.wavel, "TELL_TRANS"):
        transmission = table.read_scalars("TELL_TRANS")
        transmission = np.where(transmission > 0, transmission, np.nan)
        grid.value, grid.error = grid.value / transmission, grid.error / transmission
        grid.is_corrected = True
        grid.notes.append(f"The flux of {insname} was divided by the TELLURICS table's TELL_TRANS.")
    elif tables:
        grid.notes.append(f"The TELLURICS table has no TELL_TRANS for the channels of {insname}.")


def recognize_calibrated_flux(grid: Grid) -> None:
    """Handle a MATISSE spectrum that a flux calibration copied to every telescope's row.

    Such tools leave the unit at ADU. The spectrum counts once, and is read as Jy.
    """
    if "MATISSE" not in grid.spectrograph.description or not np.isfinite(grid.value).any():
        return
    keys = np.nan_to_num(np.hstack([grid.value, grid.error])).T
    labels = label_groups(grid.target_id, grid.rows["mjd"], *keys)
    if np.bincount(labels).min() < 2:
        return
    grid.is_copy = rank_in_groups(labels) > 0
    grid.rows["sta1"] = np.full(len(labels), -1)
    if get_flux_exponent(grid.unit) is None and np.nanmedian(grid.value) < MAX_MISLABELLED_FLUX:
        grid.notes.append(
            f"Every telescope has the same flux, labelled {grid.unit or 'with no unit'}, as after "
            "a flux calibration. It is read as Jy unless flux_unit= is given."
        )
        grid.unit = "Jy"
