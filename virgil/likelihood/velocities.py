"""Radial velocities of the stars of an orbit."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.io.orbit_tables import VELOCITY_COLUMNS, read_columns
from virgil.parameters.node import Node
from virgil.runtime import Handle

from .orbit_term import OrbitTerm, convert_standard_errors, get_orbit
from .terms import LikelihoodTerm, Observations
from .variables import Variable

STARS = ("primary", "secondary")
STAR_LABELS = dict.fromkeys(("primary", "a", "1"), "primary") | dict.fromkeys(
    ("secondary", "b", "2"), "secondary"
)


@dataclass(frozen=True, eq=False, repr=False)
class RadialVelocities(OrbitTerm):
    """Radial velocities of one or both stars of a `KeplerOrbit`, which join the list of data.

    The first instrument in the list of data defines the zero point of the orbit's `gamma`. Every
    other has an offset, which is marginalised. Where the residuals of one instrument and star
    exceed their errors, the default error model adds a jitter in quadrature. `tabulate_instruments`
    reports both.

    Parameters
    ----------
    mjd : array_like or astropy.time.Time
        The dates: MJDs, JDs, ISO strings or datetimes. No barycentric correction is applied.
    value : array_like or astropy.units.Quantity
        Barycentric velocities (km/s), positive when receding.
    error : float, array_like or astropy.units.Quantity, optional
        Standard errors (km/s). Where they are omitted, 0 or NaN, the jitter replaces them.
    star : {"primary", "secondary"} or sequence of str, default "primary"
        The star, or that of each row. "a" and "b", or 1 and 2, mean the same.
    instrument : str or sequence of str, optional
        The instrument's name, or that of each row. A second unnamed set of one star's velocities
        counts as another instrument.
    orbit : str, optional
        The path of the orbit, such as "comp.orbit"; required if the scene has several.
    jitter : float or dict of str to float, optional
        A fixed jitter (km/s), or one for each named instrument. 0 keeps the quoted errors.
    time_format : {"mjd", "jd", "rjd", "byear", "jyear", "decimalyear"}, optional
        The meaning of numeric dates. It is required for years, and for "rjd", JD - 2400000.
    fitted_jitter : numpy.ndarray, optional
        The jitter of each row (km/s). The default error model sets it in the data of a result.
    offset : float or dict of str to float, optional
        A fixed offset (km/s) that is added to the model, or one for each named instrument.

    Raises
    ------
    VirgilError
        If the lengths differ, a value is not finite, an error is negative, a star is unknown, or
        the dates look like years and `time_format` is not given.

    Examples
    --------
    >>> vg.RadialVelocities(["2021-10-23", "2021-11-15"], [6.8, 77.5], 0.07, instrument="UVES")
    <RadialVelocities: 2 rows, MJD 59510.0 to 59533.0 (UVES primary)>
    """

    value: Any
    error: Any = None
    star: Any = "primary"
    _: KW_ONLY
    offset: Any = None

    unit = "km/s"
    _reference_instrument = None
    """The instrument that has no offset, which `assign_reference_instruments` sets."""

    def __post_init__(self) -> None:
        self._convert_common_fields()
        error = convert_standard_errors(self.error, "RadialVelocities.error", self.unit)
        labels = np.char.lower(np.asarray(self.star, str))
        if unknown_labels := set(labels.ravel().tolist()) - STAR_LABELS.keys():
            raise VirgilError(
                'RadialVelocities.star must be "primary" or "secondary" (or a, b, 1 or 2), '
                f"got {min(unknown_labels)!r}"
            )
        vars(self).update(
            value=self._convert_values("value"),
            error=self._broadcast_rows(error, "error"),
            star=self._convert_labels(np.vectorize(STAR_LABELS.get, [object])(labels), "star"),
            offset=self._convert_by_instrument("offset"),
        )
        self._check_errors_exist()

    @classmethod
    def from_table(
        cls,
        source: Any,
        *,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        time_format: str | None = None,
        **options: Any,
    ) -> Self:
        """Read velocities from a text file or a table, whose columns are recognised by name.

        Parameters
        ----------
        source : str, os.PathLike, astropy.table.Table, pandas.DataFrame or dict
            The file or the table. Rows with no velocity are skipped.
        columns : dict of str to str, optional
            The title of any of "mjd", "value", "error", "star" and "instrument". A table with a
            column for each star has "primary", "primary_error", "secondary" and "secondary_error".
        units : dict of str to str, optional
            The unit of a column, by the same keys. The default is the column's own unit, or that in
            brackets in its title, or km/s. An error defaults to the unit of its value.
        time_format : str, optional
            The meaning of numeric dates, as for the constructor.
        **options
            Other arguments of the constructor, such as `error`, `star` or `orbit`. They replace
            the table's columns.

        Returns
        -------
        RadialVelocities
            The velocities.

        Raises
        ------
        VirgilError
            If the file cannot be parsed, or a column is missing, ambiguous or not numeric.
        """
        table = read_columns(source, VELOCITY_COLUMNS, columns, units, time_format)
        if "value" not in table:
            table = _stack_stars(table, [options["star"]] if "star" in options else STARS)
        is_measured = ~np.isnan(table["value"])
        names = table.keys() & {"mjd", "value", "error", "star", "instrument"}
        arguments: dict[str, Any] = {name: table[name][is_measured] for name in names}
        return cls(**arguments | options, time_format="mjd")

    @property
    def is_secondary(self) -> np.ndarray:
        """Whether each row is of the secondary."""
        return np.broadcast_to(self.star, self.mjd.shape) == "secondary"

    @property
    def group_names(self) -> np.ndarray:
        """The instrument and the star of each row. The rows of one name share a jitter."""
        return np.char.lstrip(self.instruments + " " + np.asarray(self.star))

    @property
    def quoted_variances(self) -> np.ndarray:
        """The quoted variances, as one column; 0 where there is none."""
        return self.error[:, None] ** 2

    @property
    def total_errors(self) -> np.ndarray:
        """The error of each row (km/s), including its jitter."""
        return np.hypot(self.error, self.jitters)

    @property
    def has_free_offset(self) -> np.ndarray:
        """Whether the offset of each row is marginalised."""
        is_fixed = ~np.isnan(self._expand_by_instrument(self.offset))
        return ~is_fixed & (self.instruments != self._reference_instrument)

    def _project_residuals(self, predictions: Mapping[str, np.ndarray]) -> np.ndarray:
        return (self.value - predictions["rv"])[:, None]

    def bind(self, scenes: Sequence[Node], variables: Sequence[Variable]) -> Self:
        bound = super().bind(scenes, variables)
        orbit = get_orbit(scenes[bound.scene_index], bound.orbit_path)
        amplitudes = {"primary": orbit.k_primary, "secondary": orbit.k_secondary}
        is_implied = orbit.parallax is not None and any(x is not None for x in amplitudes.values())
        for star in np.unique(self.star):
            if amplitudes[star] is None and not is_implied:
                path = f"{bound.orbit_path}.k_{star}".lstrip(".")
                raise VirgilError(f"velocities of the {star} require a value for {path}, got None")
        return bound

    def build_handle(self, scene: Node) -> Handle:
        indices = np.unique(self.instruments, return_inverse=True)[1]
        return core.build_velocity_term(
            self.orbit_path,
            self.mjd,
            self.value,
            self.total_errors,
            self.is_secondary,
            np.nan_to_num(self._expand_by_instrument(self.offset)),
            np.where(self.has_free_offset, indices, -1),
        )

    def get_observations(self) -> dict[str, Observations]:
        return {"rv": Observations(self.value, self.error, self.unit, {"mjd": (self.mjd, "MJD")})}

    def resample(self, rng: np.random.Generator) -> Self:
        return self._replace(value=rng.normal(self.value, self.total_errors))


def _stack_stars(table: dict[str, np.ndarray], stars: Sequence[str]) -> dict[str, np.ndarray]:
    """Convert a table with a column of velocities for each star to one with a row for each."""
    stars = [star for star in stars if star in table]
    if not stars:
        raise VirgilError('no column is named like a velocity: pass columns={"value": title}')
    default_error = table.get("error", np.zeros(table["mjd"].size))
    return {
        **{name: np.tile(table[name], len(stars)) for name in table.keys() & {"mjd", "instrument"}},
        "value": np.concatenate([table[star] for star in stars]),
        "error": np.concatenate([table.get(f"{star}_error", default_error) for star in stars]),
        "star": np.repeat(stars, table["mjd"].size),
    }


def assign_reference_instruments(terms: Sequence[LikelihoodTerm]) -> list[LikelihoodTerm]:
    """The bound `terms`, with the first instrument of the velocities as their zero point."""
    reference, result = None, []
    unnamed_stars: set[tuple[str, bool]] = set()
    for term in terms:
        if isinstance(term, RadialVelocities):
            reference = str(term.instruments[0]) if reference is None else reference
            stars = {(term.orbit_path, x) for x in term.is_secondary[term.instruments == ""]}
            is_repeat = reference == "" and bool(stars & unnamed_stars)
            term = term._replace(_reference_instrument=None if is_repeat else reference)
            unnamed_stars |= stars
        result.append(term)
    return result
