"""Compare OI_VIS with the OI_VIS2 and OI_T3 that were measured on the same fringes."""

from collections.abc import Sequence

import numpy as np

from virgil.data.contents import KIND_ABSOLUTE, Columns, get_legs, join_tables
from virgil.data.frames import FRAME_TOLERANCE_RANGE, SECONDS_PER_DAY
from virgil.data.grouping import find_nearest_indices

from .grid import Grid

BASELINE_TOLERANCE = 0.01  # relative
# Independent errors alone give a median of 0.67. Public files give below 1, or above 4.
MAX_AMPLITUDE_SIGMAS = 2.0
# A sign is wrong if negating it divides χ² by this ratio, and lowers it by at least this much.
MIN_SIGN_CHI2_RATIO, MIN_SIGN_DELTA_CHI2 = 4.0, 25.0
MAX_PHASE_REDUCED_CHI2 = 9.0


def find_amplitude_conflict(amplitudes: Sequence[Grid], v2_grids: Sequence[Grid]) -> float | None:
    """Return the median of |VISAMP² - V²| in σ if VISAMP is inconsistent with |V|, else None."""
    station_ids: dict[tuple, int] = {}
    visamp, v2 = _stack_grids(amplitudes, station_ids), _stack_grids(v2_grids, station_ids)
    index, sign = _match_baselines(v2, visamp["mjd"], *get_legs("visamp", visamp)[0])
    value, variance = visamp["value"][sign != 0], visamp["variance"][sign != 0]
    index = index[sign != 0]
    variance = 4 * value**2 * variance + 2 * variance**2 + v2["variance"][index]
    sigmas = np.abs(value**2 - v2["value"][index]) / np.sqrt(variance)
    sigmas = sigmas[np.isfinite(sigmas)]
    if 2 * np.count_nonzero(sigmas > MAX_AMPLITUDE_SIGMAS) <= len(sigmas):
        return None
    return float(np.median(sigmas))


def check_closures(phases: Sequence[Grid], closures: Sequence[Grid]) -> None:
    """Record in `phases` where their sum around each triangle contradicts T3PHI.

    The comparison is up to VISPHI's free polynomial.
    """
    station_ids: dict[tuple, int] = {}
    visphi, cp = _stack_grids(phases, station_ids), _stack_grids(closures, station_ids)
    closure, variance = np.zeros_like(cp["value"]), cp["variance"]
    for leg, direction in zip(get_legs("cp", cp), (1, 1, -1), strict=True):
        index, sign = _match_baselines(visphi, cp["mjd"], *leg)
        closure += np.where(sign, direction * sign, np.nan)[:, None] * visphi["value"][index]
        variance = variance + visphi["variance"][index]
    is_valid = np.isfinite(closure + cp["value"])
    weight = np.where(is_valid, variance, np.inf) ** -0.5
    term_count = max(grid.order + 1 if grid.kind != KIND_ABSOLUTE else 0 for grid in phases)
    dof = int(np.maximum(is_valid.sum(axis=1) - term_count, 0).sum())
    if not dof:
        return

    wavenumber = np.nan_to_num(1 / phases[0].spectrograph.wavel, posinf=0, neginf=0)
    x = (wavenumber - np.median(wavenumber)) / (np.ptp(wavenumber) or 1.0)
    basis = np.linalg.qr(weight[:, :, None] * x[:, None] ** np.arange(term_count)).Q

    def compute_chi2(difference: np.ndarray) -> float:
        difference = np.where(is_valid, difference, 0.0)
        if term_count:  # the offset is free, so wrap about the most precise channel
            difference -= np.take_along_axis(difference, weight.argmax(axis=1)[:, None], axis=1)
        residual = (difference - 360 * np.rint(difference / 360)) * weight
        return max(float(np.sum(residual**2) - np.sum((residual[:, None] @ basis) ** 2)), 0.0)

    chi2, negated_chi2 = compute_chi2(cp["value"] - closure), compute_chi2(cp["value"] + closure)
    for grid in phases:
        if chi2 > MIN_SIGN_CHI2_RATIO * negated_chi2 and chi2 - negated_chi2 > MIN_SIGN_DELTA_CHI2:
            grid.has_opposite_sign = True
        elif chi2 > MAX_PHASE_REDUCED_CHI2 * dof:
            grid.notes.append(
                "VISPHI summed around each triangle differs from T3PHI, with a reduced χ² of "
                f"{chi2 / dof:.0f}."
            )


def _stack_grids(grids: Sequence[Grid], station_ids: dict[tuple, int]) -> Columns:
    """Concatenate `grids`, with NaN at unusable points and `station_ids` as stations."""
    parts = []
    for grid in grids:
        ids = np.array([station_ids.setdefault(s[:2], len(station_ids)) for s in grid.stations])
        part = {key: ids[c] if key.startswith("sta") else c for key, c in grid.rows.items()}
        part["value"] = np.where(grid.is_usable, grid.value, np.nan)
        part["variance"] = grid.error**2
        parts.append(part)
    return join_tables(parts)


def _match_baselines(
    rows: Columns, mjd: np.ndarray, a: np.ndarray, b: np.ndarray, u: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matching row of each baseline and time, and its sign: -1 reversed, 0 no match."""

    def get_sort_key(mjd: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        high = np.maximum(a, b)
        return 1e5 * (high * (high + 1) // 2 + np.minimum(a, b)) + mjd

    keys = get_sort_key(rows["mjd"], rows["sta1"], rows["sta2"])
    index = find_nearest_indices(keys, get_sort_key(mjd, a, b))
    sign = np.sign(u * rows["u"][index] + v * rows["v"][index])
    distance = np.hypot(u - sign * rows["u"][index], v - sign * rows["v"][index])
    is_simultaneous = np.abs(mjd - rows["mjd"][index]) * SECONDS_PER_DAY <= FRAME_TOLERANCE_RANGE[1]
    is_match = is_simultaneous & (distance <= BASELINE_TOLERANCE * np.hypot(u, v))
    return index, np.where(is_match, sign, 0)
