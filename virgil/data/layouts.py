"""The uv tracks of the VLTI and CHARA, as data sets to simulate on."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.units import convert_units, convert_wavelengths

from . import arrays, options
from .contents import (
    PHASE_OBSERVABLES,
    Setup,
    Station,
    Target,
    check_observables,
    get_coordinate_keys,
    get_station_keys,
    join_tables,
    to_name_list,
)
from .grouping import compute_neighbor_distances
from .oidata import OIData

SIDEREAL_HOUR = 0.99726957 / 24  # days
DEFAULT_AMPLITUDE_ERROR, DEFAULT_PHASE_ERROR = 0.01, 0.5


@dataclass(frozen=True)
class Site:
    """An array: latitude and east longitude (deg), and station positions east, north and up (m)."""

    name: str
    latitude: float
    longitude: float
    stations: Mapping[str, tuple[float, ...]]
    configurations: Mapping[str, str]
    wavel: tuple[float, float, int]  # first and last channel (m), and their number


# The VLTI's configurations are those of ESO period 118 in JMMC's aspro-conf. It last lists
# "astrometric" in period 111, with the stations that "large" has now.
# fmt: off
VLTI = Site(
    "VLTI", -24.62743, -70.40499,
    {
        "A0": (-14.642, -55.812, 0), "A1": (-9.434, -70.949, 0), "B0": (-7.065, -53.212, 0),
        "B1": (-1.863, -68.334, 0), "B2": (0.739, -75.899, 0), "B3": (3.348, -83.481, 0),
        "B4": (5.945, -91.030, 0), "B5": (8.547, -98.594, 0), "C0": (0.487, -50.607, 0),
        "C1": (5.691, -65.735, 0), "C2": (8.296, -73.307, 0), "C3": (10.896, -80.864, 0),
        "D0": (15.628, -45.397, 0), "D1": (26.039, -75.660, 0), "D2": (31.243, -90.787, 0),
        "E0": (30.760, -40.196, 0), "G0": (45.896, -34.990, 0), "G1": (66.716, -95.501, 0),
        "G2": (38.063, -12.289, 0), "H0": (76.150, -24.572, 0), "I1": (96.711, -59.789, 0),
        "I2": (83.456, 3.330, 0),
        "J1": (106.648, -39.444, 0), "J2": (114.460, -62.151, 0), "J3": (80.628, 36.193, 0),
        "J4": (75.424, 51.320, 0), "J5": (67.618, 74.009, 0), "J6": (59.810, 96.706, 0),
        "K0": (106.397, -14.165, 0), "L0": (113.977, -11.549, 0), "M0": (121.535, -8.951, 0),
        "U1": (-9.925, -20.335, 8.5), "U2": (14.887, 30.502, 8.5), "U3": (44.915, 66.183, 8.5),
        "U4": (103.306, 43.999, 8.5),
    },
    {
        "small": "A0-B2-D0-C1", "medium": "A0-B5-D0-G1", "large": "A0-G1-J2-K0",
        "astrometric": "A0-G1-J2-K0", "extended": "A0-B5-J2-J6", "ut": "U1-U2-U3-U4",
    },
    (1.53e-6, 1.77e-6, 6),
)
CHARA = Site(
    "CHARA", 34.22438, -118.05703,
    {
        "S1": (0, 0, 0), "S2": (-5.747, 33.581, 0.637),
        "E1": (125.333, 305.928, -5.919), "E2": (70.389, 269.715, -2.803),
        "W1": (-175.068, 216.327, -10.797), "W2": (-69.085, 199.342, 0.471),
    },
    {"all": "S1-S2-E1-E2-W1-W2"},
    (1.50e-6, 1.73e-6, 8),
)
# fmt: on


def vlti(configuration: Any = "large", declination: float = -30.0, **track_options: Any) -> OIData:
    """Build uv tracks of the VLTI, as a data set for `simulate`.

    Angles, times, wavelengths and errors may be astropy Quantities, and `dates` a Time.

    Parameters
    ----------
    configuration : str or list of str, default "large"
        "small", "medium", "large", "astrometric", "extended" or "UT"; stations such as
        "A0-G1-J2-K0"; or a list of configurations, which are observed on successive nights.
    declination : float, default -30
        Declination of the target in degrees.
    **track_options
        Any of the following options.

        - `hour_angles`: hours from transit; by default seven from -3 to 3.
        - `dates`: MJDs of transit, each of which repeats the track; by default 60000. With `ra`
          and no `hour_angles`, they are the times of the frames.
        - `ra`: right ascension in degrees.
        - `wavel`: channel centres in metres; by default six across the H band.
        - `resolving_power`: λ/Δλ; by default the channels are contiguous, and a single channel is
          monochromatic.
        - `observables`: by default ("v2", "cp").
        - `errors`: a dict by observable; by default 0.01 for amplitudes and 0.5° for phases.
        - `flux_unit`: the unit of fluxes and their errors, such as "Jy"; by default counts.
        - `bandwidth`, `closure`, `line_spread`: as for `OIData`.

    Returns
    -------
    OIData
        The uv tracks, with the values of a point source.

    Raises
    ------
    VirgilError
        If the configuration is unknown, the target is below the horizon, or an option is invalid.

    Examples
    --------
    >>> vg.vlti("small", hour_angles=[-1, 0, 1]).counts
    {'v2': 108, 'cp': 72}
    """
    return build_tracks(VLTI, configuration, declination, **track_options)


def chara(configuration: Any = "all", declination: float = 35.0, **track_options: Any) -> OIData:
    """Build uv tracks of CHARA, as a data set for `simulate`.

    Parameters
    ----------
    configuration : str or list of str, default "all"
        "all" for the six telescopes, stations such as "S1-E1-W1", or a list of configurations,
        which are observed on successive nights.
    declination : float, default 35
        Declination of the target in degrees.
    **track_options
        The options of `vlti`. By default there are eight channels across the H band.

    Returns
    -------
    OIData
        The uv tracks, with the values of a point source.

    Raises
    ------
    VirgilError
        If the configuration is unknown, the target is below the horizon, or an option is invalid.

    Examples
    --------
    >>> vg.chara("S1-E1-W1", hour_angles=0).counts
    {'v2': 24, 'cp': 8}
    """
    return build_tracks(CHARA, configuration, declination, **track_options)


def build_tracks(
    site: Site,
    configuration: Any,
    declination: float,
    *,
    hour_angles: Any = None,
    dates: Any = None,
    ra: float | None = None,
    wavel: Any = None,
    resolving_power: float | None = None,
    observables: str | Iterable[str] | None = None,
    errors: Mapping[str, Any] | None = None,
    bandwidth: Any = True,
    closure: str = "correlated",
    line_spread: Any = None,
    flux_unit: Any = None,
) -> OIData:
    """Build the uv tracks of `site`; see `vlti`."""
    errors = dict(errors or {})
    names = check_observables(observables or ("v2", "cp", *errors))
    if unused_names := [name for name in errors if name not in names]:
        raise VirgilError(
            f"errors has the key {unused_names[0]!r}, which is not in observables={names}."
        )
    wavel = convert_wavelengths(np.linspace(*site.wavel) if wavel is None else wavel)
    wavel = np.sort(_convert_finite(wavel, "wavel", "m"))
    # The smaller step, so that a channel beside a gap between bands is not widened.
    band = compute_neighbor_distances(np.diff(wavel)) if len(wavel) > 1 else np.zeros(1)
    (declination,) = _convert_finite(declination, "declination", "deg").tolist()
    ra = None if ra is None else _convert_finite(ra, "ra", "deg")[0].item()

    nights = []
    for night, stations in enumerate(_parse_configurations(site, configuration)):
        mjd, hours = _compute_times(site, hour_angles, dates, ra, night)
        positions = np.array([site.stations[name] for name in stations], dtype=float)
        u, v = core.project_stations(positions, site.latitude, declination, hours)
        nights.append((stations, mjd, u, v))

    tables = {}
    for name in names:
        table: dict[str, Any] = join_tables([_build_rows(name, *night) for night in nights])
        if len(table["mjd"]):
            is_phase = name in PHASE_OBSERVABLES
            point_source_value = 0.0 if is_phase or name == "vis_im" else 1.0
            value = np.full((len(table["mjd"]), len(wavel)), point_source_value)
            error = errors.get(name, DEFAULT_PHASE_ERROR if is_phase else DEFAULT_AMPLITUDE_ERROR)
            error = arrays.convert_to_floats(error, f"errors[{name!r}]", "deg" if is_phase else "")
            if not np.all((error > 0) & np.isfinite(error)):
                raise VirgilError(f"errors[{name!r}] must be finite and positive, got {error}.")
            tables[name] = table | {"value": value, "error": error, "wavel": wavel, "band": band}
            if name == "visphi" and len(wavel) > 2:
                tables[name]["kind"] = "differential"
    if not tables:
        raise VirgilError(
            f"observables={names} requires at least three telescopes, got "
            f"configuration={configuration!r}."
        )
    target = Target("simulated", float(ra or 0.0), declination)
    setup = Setup(f"{site.name}_SIMULATED", site.name, *arrays.infer_flux_units({}, flux_unit))
    contents = arrays.build_contents(tables, target, setup)
    contents = replace(
        contents, stations=tuple(_locate_station(site, s) for s in contents.stations)
    )
    return OIData.from_contents(
        options.apply_options(contents, bandwidth, resolving_power, closure, None, line_spread)
    )


def _convert_finite(values: Any, parameter: str, unit: str) -> np.ndarray:
    array = arrays.convert_to_floats(values, parameter, unit).ravel()
    if not len(array) or not np.all(np.isfinite(array)):
        raise VirgilError(f"{parameter} must be one or more finite numbers, got {values!r}.")
    return array


def _parse_configurations(site: Site, configuration: Any) -> list[list[str]]:
    entries = to_name_list(configuration)
    if all(entry.upper().replace("UT", "U") in site.stations for entry in entries):
        entries = ["-".join(entries)]
    configurations = []
    for entry in entries:
        text = site.configurations.get(entry.lower(), entry)
        names = text.upper().replace("UT", "U").replace("-", " ").split()
        if len(names) < 2 or len(set(names)) < len(names) or not set(names) <= set(site.stations):
            raise VirgilError(
                f"Unknown {site.name} configuration {entry!r}. Use "
                f"{', '.join(site.configurations)}, or two or more of the stations "
                f"{', '.join(site.stations)}, joined by hyphens."
            )
        configurations.append(names)
    return configurations


def _compute_times(
    site: Site, hour_angles: Any, dates: Any, ra: float | None, night: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the MJD and hour angle of each frame, `night` sidereal days after `dates`."""
    days = (
        _convert_finite(60000.0 if dates is None else dates, "dates", "MJD")
        + 24 * SIDEREAL_HOUR * night
    )
    if ra is not None:
        hours = core.compute_hour_angles(days, ra, site.longitude)
        if hour_angles is None and dates is not None:
            return days, hours
        days = days - hours * SIDEREAL_HOUR  # the nearest transits
    hours = np.linspace(-3, 3, 7) if hour_angles is None else hour_angles
    with suppress(VirgilError):  # a Quantity may be an angle or a time
        hours = convert_units(hours, "hourangle", "hour_angles")
    hours = _convert_finite(hours, "hour_angles", "h")
    return (days[:, None] + hours * SIDEREAL_HOUR).ravel(), np.tile(hours, len(days))


def _build_rows(
    name: str, stations: list[str], mjd: np.ndarray, u: np.ndarray, v: np.ndarray
) -> dict[str, np.ndarray]:
    """Build a row per telescope, baseline or triangle and time; `u`, `v` are (times, stations)."""
    station_count = len(get_station_keys(name))
    station_indices = np.array(
        list(combinations(range(len(stations)), station_count)), dtype=int
    ).reshape(-1, station_count)
    rows = {
        "mjd": np.repeat(mjd, len(station_indices)),
        "stations": np.tile(np.array(stations)[station_indices], (len(mjd), 1)),
    }
    # The keys alternate between u and v, leg by leg.
    for index, key in enumerate(get_coordinate_keys(name)):
        coordinate = v if index % 2 else u
        rows[key] = np.diff(coordinate[:, station_indices])[..., index // 2].ravel()
    return rows


def _locate_station(site: Site, station: Station) -> Station:
    if station.name not in site.stations:
        return station
    return station._replace(
        telescope=station.name, position=tuple(map(float, site.stations[station.name]))
    )
