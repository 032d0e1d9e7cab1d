"""Tables from a fitted orbit: its predicted positions, and its instruments' offsets and jitters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from virgil.errors import VirgilError
from virgil.inference.result import FitResult
from virgil.inference.run import Run
from virgil.inference.sampling.mode_selection import (
    compute_mode_fractions,
    get_mode_labels,
    select_first_mode,
    select_mode,
)
from virgil.io.dates import convert_to_mjd
from virgil.reporting.orbit_tables import build_instrument_table, build_position_table
from virgil.storage.record import get_run

if TYPE_CHECKING:
    from astropy.table import Table
    from xarray import DataTree

MIN_LISTED_WEIGHT = 0.01


def predict_positions(
    result: FitResult | DataTree,
    mjd: Any,
    *,
    orbit: str | None = None,
    barycentric: bool = False,
    time_format: str | None = None,
) -> Table:
    """Predict the position of an orbit's secondary, and the stars' velocities, with errors.

    A fit's errors are propagated linearly. A posterior gives the mean and the scatter of up to 500
    draws, which remain valid where the orbit is poorly determined.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        A result of `fit`, `sample` or `load`.
    mjd : array_like or astropy.time.Time
        The dates: MJDs, JDs, ISO strings or datetimes.
    orbit : str, optional
        The path of the orbit; required if the scene has several.
    barycentric : bool, default False
        As for `Astrometry`.
    time_format : str, optional
        The meaning of numeric dates, as for `Astrometry`.

    Returns
    -------
    astropy.table.Table
        A row for each date, with `mjd`, `dra`, `ddec`, `separation` (mas) and `pa` (degrees), and
        `rv_primary` and `rv_secondary` (km/s) if their amplitudes are known. Each has an error such
        as `dra_error`. `major`, `minor` and `ellipse_pa` give the 1σ ellipse. If several modes have
        a weight of at least 1%, each has its own rows, with the columns `mode` and `weight`.

    Raises
    ------
    VirgilError
        If the scene has no orbit at `orbit`, or a date is invalid.

    Examples
    --------
    >>> orbit = vg.KeplerOrbit(40, 5, 0.3, 60, 110, 75, 4, t_ref=60000)
    >>> mjd = 60000 + 7 * np.arange(6)
    >>> data = vg.Astrometry(mjd, *orbit.relative(mjd)[:2], 0.01**2 * np.eye(2))
    >>> best = vg.fit(orbit, {"period": dist.Uniform(35, 45)}, data, starts=1)
    >>> print(f"{vg.predict_positions(best, '2024-03-01')['separation'][0]:.1f}")
    3.4
    """
    from astropy.table import vstack

    dates = convert_to_mjd(mjd, time_format).ravel()
    if not dates.size:
        raise VirgilError("mjd must have at least one date, got none")
    modes = _list_modes(result)
    tables = [build_position_table(run, dates, orbit, bool(barycentric)) for _, _, run in modes]
    if len(tables) == 1:
        return tables[0]
    for table, (mode, weight, _) in zip(tables, modes, strict=True):
        table["mode"], table["weight"] = mode, weight
        table["weight"].format = ".3f"
    return vstack(tables, metadata_conflicts="silent")


def _list_modes(result: Any) -> list[tuple[int, float, Run]]:
    """The index, the weight and the run of each significant mode, by descending weight."""
    run = get_run(result)
    if run.is_sampled:
        weights = compute_mode_fractions(get_mode_labels(result))
    else:
        weights = {k: mode.weight for k, mode in enumerate(run.best.modes)}
    if len(weights) < 2:
        return [(0, 1.0, run)]
    indices = sorted(weights, key=lambda k: -weights[k])
    return [
        (k, weights[k], get_run(select_mode(result, k) if run.is_sampled else run.best.modes[k]))
        for k in indices
        if k == indices[0] or weights[k] >= MIN_LISTED_WEIGHT
    ]


def tabulate_instruments(result: FitResult | DataTree) -> Table:
    """Tabulate the offsets and jitters of the instruments that measured velocities and positions.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        A result of `fit`, `sample` or `load`. A posterior's first mode is used.

    Returns
    -------
    astropy.table.Table
        A row for each instrument and star of each `RadialVelocities` or `Astrometry`, with `data`,
        `instrument`, `star`, `count`, `offset`, `offset_error`, `jitter`, `rms` and `unit`. The
        offset is the instrument's zero point minus the first instrument's, and `rms` is that of the
        residuals of the best fit.

    Raises
    ------
    VirgilError
        If `result` has neither velocities nor positions.
    """
    return build_instrument_table(get_run(select_first_mode(result)[0]))
