"""The state of a data set: columns of points, and the stations and setups that they index."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from virgil.errors import VirgilError

from .audit import Audit
from .correlations import Correlation, reindex_correlations

Columns = dict[str, np.ndarray]
NameList = str | Iterable[str] | None

OBSERVABLES = ("v2", "cp", "t3amp", "visamp", "visphi", "flux", "vis_re", "vis_im")
PHASE_OBSERVABLES = ("cp", "visphi")
TRIANGLE_OBSERVABLES = ("cp", "t3amp")
COMPLEX_PARTS = ("vis_re", "vis_im")
FLUX_OBSERVABLES = ("flux", *COMPLEX_PARTS)  # always in flux units
KINDS = ("absolute", "differential", "correlated flux")
KIND_ABSOLUTE, KIND_DIFFERENTIAL, KIND_CORRELATED_FLUX = range(3)
VIS_OBSERVABLES = ("visamp", "visphi")
# These have the columns kind, continuum, order and degree. Others gain them when they are
# made differential.
SPECTRUM_OBSERVABLES = (*VIS_OBSERVABLES, "flux")
TYPE_KEYWORDS = {"visamp": "AMPTYP", "visphi": "PHITYP"}
ALLOWED_KINDS = {"visamp": KINDS, "visphi": KINDS[:2]}
DEFAULT_ORDERS = {"visamp": 0, "visphi": 1}  # of a differential spectrum's free polynomial
MAX_ORDER = 20
AUTOMATIC_DEGREE = -1  # in the column `degree`: it follows the span of the spectra
MAX_RELATIVE_SPREAD = 0.2  # FWHM / wavelength; a wider Gaussian has weight near zero wavelength
# The OIFITS table, value column and error column of each observable.
OIFITS_COLUMNS = {
    "v2": ("OI_VIS2", "VIS2DATA", "VIS2ERR"),
    "cp": ("OI_T3", "T3PHI", "T3PHIERR"),
    "t3amp": ("OI_T3", "T3AMP", "T3AMPERR"),
    "visamp": ("OI_VIS", "VISAMP", "VISAMPERR"),
    "visphi": ("OI_VIS", "VISPHI", "VISPHIERR"),
    "flux": ("OI_FLUX", "FLUXDATA", "FLUXERR"),
    "vis_re": ("OI_VIS", "RVIS", "RVISERR"),
    "vis_im": ("OI_VIS", "IVIS", "IVISERR"),
}


class Station(NamedTuple):
    """A telescope on its station; `position` is OI_ARRAY's STAXYZ, in metres."""

    name: str
    telescope: str = ""
    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    diameter: float = 0.0


class Setup(NamedTuple):
    """An instrument with one set of spectral channels.

    `correlated_flux_unit` is the unit of correlated fluxes and complex visibilities, if it differs
    from `flux_unit`. `array_center` is geocentric, in metres. `realization` identifies the noise of
    a simulation or the draw of a resampling, and is empty for observed data.
    """

    insname: str
    array_name: str = ""
    flux_unit: str = ""
    correlated_flux_unit: str = ""
    array_center: tuple[float, ...] = ()
    realization: str = ""
    is_resampled: bool = False


class Target(NamedTuple):
    """A target and its coordinates in degrees; (0, 0) means unknown."""

    name: str = "unknown"
    ra: float = 0.0
    dec: float = 0.0


ARRAY_CENTERS = {  # geocentric, in metres, from JMMC's aspro-conf
    "VLTI": (1946409.971, -5467660.106, -2642728.400),
    "CHARA": (-2483801.164, -4660154.225, 3568032.552),
}


def get_array_center(setup: Setup) -> tuple[float, ...]:
    """Return the geocentric position (m) of the array of `setup`, or () if it is unknown."""
    return setup.array_center or ARRAY_CENTERS.get(setup.array_name.upper().partition("_")[0], ())


# Placeholders for the unidentified stations of a baseline or triangle.
UNKNOWN_STATIONS = (Station("?1"), Station("?2"), Station("?3"))


def get_coordinate_keys(observable: str) -> tuple[str, ...]:
    """Return the names of the uv coordinate columns of `observable`."""
    if observable == "flux":
        return ()
    return ("u1", "v1", "u2", "v2") if observable in TRIANGLE_OBSERVABLES else ("u", "v")


def get_station_keys(observable: str) -> tuple[str, ...]:
    """Return the names of the station index columns of `observable`."""
    return ("sta1", "sta2", "sta3")[: 1 + len(get_coordinate_keys(observable)) // 2]


def get_row_keys(observable: str) -> tuple[str, ...]:
    """Return the names of the columns that are constant along a spectrum."""
    return ("mjd", "int_time", *get_coordinate_keys(observable), *get_station_keys(observable))


def get_stations(observable: str, columns: Columns) -> list[np.ndarray]:
    """Return the station index columns of `observable`."""
    return [columns[key] for key in get_station_keys(observable)]


def sort_stations(observable: str, columns: Columns) -> np.ndarray:
    """Return the station indices, with shape (stations, points), sorted within each point."""
    return np.sort(get_stations(observable, columns), axis=0)


def get_legs(observable: str, columns: Columns) -> list[tuple[np.ndarray, ...]]:
    """Return (first station, second station, u, v) for each baseline of the points."""
    if observable == "flux":
        return []

    if observable not in TRIANGLE_OBSERVABLES:
        return [itemgetter("sta1", "sta2", "u", "v")(columns)]
    a, b, c, u1, v1, u2, v2 = itemgetter("sta1", "sta2", "sta3", "u1", "v1", "u2", "v2")(columns)
    return [(a, b, u1, v1), (b, c, u2, v2), (a, c, u1 + u2, v1 + v2)]


def compute_leg_lengths(observable: str, columns: Columns) -> list[np.ndarray]:
    """Return the projected length (m) of each baseline of the points."""
    return [np.hypot(u, v) for *_, u, v in get_legs(observable, columns)]


def get_default_columns(observable: str, columns: Columns) -> dict[str, Any]:
    """Return the default of each optional column of `observable`, as a scalar or an array."""
    defaults: dict[str, Any] = {"spread": 0.0}
    if observable == "flux":
        defaults |= {"kind": KIND_DIFFERENTIAL, "continuum": True, "order": 0}
        defaults |= {"transmission": 1.0, "is_corrected": False}
    if "order" in columns or "order" in defaults:
        defaults["degree"] = columns.get("order", 0)
    return defaults


def drop_default_columns(observable: str, columns: Columns) -> Columns:
    """Return `columns` without the optional ones that have their defaults at every point."""
    defaults = get_default_columns(observable, columns)
    return {
        key: column
        for key, column in columns.items()
        if key not in defaults or np.any(column != defaults[key])
    }


def take_points(columns: Columns, index: np.ndarray) -> Columns:
    """Index every column with `index`."""
    return {name: column[index] for name, column in columns.items()}


def join_column(tables: Iterable[Mapping[str, np.ndarray]], key: str) -> np.ndarray:
    """Concatenate the column `key` of `tables`."""
    return np.concatenate([columns[key] for columns in tables])


def join_tables(tables: Collection[Columns]) -> Columns:
    """Concatenate every column of `tables`."""
    return {key: join_column(tables, key) for key in next(iter(tables))}


def distribute_column(tables: Collection[Columns], key: str, array: np.ndarray) -> None:
    """Invert `join_column`: set the column `key` of each table to its part of `array`."""
    for columns in tables:
        columns[key], array = np.split(array, [len(next(iter(columns.values())))])


def to_name_list(names: str | Iterable[str]) -> list[str]:
    """Convert one name or an iterable of names to a list."""
    is_collection = np.iterable(names) and not isinstance(names, str)
    return list(map(str, names if is_collection else [names]))


def check_observables(names: str | Iterable[str]) -> tuple[str, ...]:
    """Validate the names of observables, and return them in the order of `OBSERVABLES`."""
    aliases = {"vis2": "v2", "vis2data": "v2", "t3phi": "cp", "fluxdata": "flux"}
    requested_names = to_name_list(names)
    for name in requested_names:
        if name not in OBSERVABLES:
            matches = get_close_matches(aliases.get(name.lower(), name.lower()), OBSERVABLES, 1)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            raise VirgilError(
                f"Unknown observable {name!r}.{hint} The observables are {', '.join(OBSERVABLES)}."
            )
    if not requested_names:
        raise VirgilError("observables must not be empty.")
    return tuple(name for name in OBSERVABLES if name in requested_names)


class SceneProperties(NamedTuple):
    """What the likelihood of a data set must know of the scene. Each `Posterior` sets it."""

    has_absolute_flux: bool = False
    needs_doppler_shift: bool = False


@dataclass(frozen=True, eq=False)
class Contents:
    """The state of an `OIData`. `sta*` columns index `stations`, and `setup` indexes `setups`."""

    points: dict[str, Columns]
    stations: tuple[Station, ...]
    setups: tuple[Setup, ...]
    target: Target = Target()
    correlations: tuple[Correlation, ...] = ()
    audit: Audit = field(default_factory=Audit)
    files: tuple[str, ...] = ()
    closure: str = "correlated"
    smearing: str = "offset"
    velocity_frame: str = "barycentric"
    scene_properties: SceneProperties = SceneProperties()

    def __post_init__(self) -> None:
        for name, columns in self.points.items():
            for key, default in get_default_columns(name, columns).items():
                if key not in columns:
                    columns[key] = np.full(len(columns["value"]), default)
            for column in columns.values():
                column.setflags(write=False)

    @property
    def counts(self) -> dict[str, int]:
        """The number of points of each observable."""
        return {name: len(columns["value"]) for name, columns in self.points.items()}

    def join_columns(self, *keys: str) -> list[np.ndarray]:
        """Return each of the columns `keys`, concatenated over the observables."""
        return [join_column(self.points.values(), key) for key in keys]

    def with_columns(self, changes: Mapping[str, Columns]) -> Contents:
        """Return a copy with the columns `changes[observable]` replaced."""
        points = {name: columns | changes.get(name, {}) for name, columns in self.points.items()}
        return replace(self, points=points)

    def with_notes(self, *notes: str) -> Contents:
        """Return a copy with `notes` appended to the audit, without duplicates."""
        notes = tuple(dict.fromkeys(self.audit.notes + notes))
        return replace(self, audit=Audit(self.audit.dropped, notes))

    def with_realization(self, *arrays: np.ndarray, is_resampled: bool = False) -> Contents:
        """Return a copy marked as new data, which duplicates only those with equal `arrays`."""
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        setups = tuple(
            setup._replace(
                realization=hashlib.sha256((digest + setup.realization).encode()).hexdigest()[:16],
                is_resampled=is_resampled or setup.is_resampled,
            )
            for setup in self.setups
        )
        return replace(self, setups=setups)

    def take_subset(self, indices: Mapping[str, np.ndarray]) -> Contents:
        """Return the points at `indices`, which may repeat. Empty observables are removed."""
        indices = {name: index for name, index in indices.items() if len(index)}
        return replace(
            self,
            points={name: take_points(self.points[name], index) for name, index in indices.items()},
            correlations=reindex_correlations(self.correlations, indices, self.counts),
        )

    def drop_points(self, rejections: Mapping[str, Mapping[str, Any]]) -> Contents:
        """Return a copy without the points `rejections[observable][reason]` (masks or indices).

        The audit counts each point under the first reason that applies.
        """
        if not any(rejections.values()):
            return self
        audit, indices = self.audit, {}
        for name, count in self.counts.items():
            is_retained = np.ones(count, dtype=bool)
            for reason, index in rejections.get(name, {}).items():
                audit = audit.with_dropped(name, {reason: int(is_retained[index].sum())})
                is_retained[index] = False
            indices[name] = np.flatnonzero(is_retained)
        return replace(self.take_subset(indices), audit=audit)
