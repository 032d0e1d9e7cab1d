"""Positions of the secondary of an orbit relative to its primary."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.io.orbit_tables import POSITION_COLUMNS, read_columns
from virgil.parameters.node import Node
from virgil.parameters.validation import to_float_array
from virgil.runtime import Handle

from .offsets import compute_error_ellipse
from .orbit_term import OrbitTerm, convert_errors, convert_standard_errors
from .terms import Observations

MIN_EIGENVALUE_RATIO = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Astrometry(OrbitTerm):
    """Positions of a `KeplerOrbit`'s secondary relative to its primary, for the list of data.

    Where the residuals of one instrument exceed their errors, the default error model adds a
    circular jitter in quadrature, which `tabulate_instruments` reports. See also `from_errors`,
    `from_polar`, `from_ellipse` and `from_table`.

    Parameters
    ----------
    mjd : array_like or astropy.time.Time
        The dates: MJDs, JDs, ISO strings or datetimes.
    dra, ddec : array_like or astropy.units.Quantity
        Offsets East and North (mas).
    covariance : array_like or astropy.units.Quantity, optional
        The covariance of (`dra`, `ddec`) in mas², with shape (n, 2, 2) or (2, 2). Where it is
        omitted, 0 or NaN, the jitter replaces it.
    instrument : str or sequence of str, optional
        The instrument's name, or that of each row.
    orbit : str, optional
        The path of the orbit, such as "comp.orbit"; required if the scene has several.
    jitter : float or dict of str to float, optional
        A fixed jitter (mas), or one for each named instrument. 0 keeps the quoted errors.
    time_format : {"mjd", "jd", "rjd", "byear", "jyear", "decimalyear"}, optional
        The meaning of numeric dates. It is required for years, and for "rjd", JD - 2400000.
    fitted_jitter : numpy.ndarray, optional
        The jitter of each row (mas). The default error model sets it in the data of a result.
    barycentric : bool, default False
        Where the primary or the secondary is itself a pair, whether the positions refer to its
        barycentre instead of its own primary.

    Raises
    ------
    VirgilError
        If the lengths differ, an offset is not finite, a covariance is not symmetric and positive
        definite, or the dates look like years and `time_format` is not given.

    Examples
    --------
    >>> vg.Astrometry([59441.2, 59462.1], [1.2, -3.4], [0.8, 2.5], 0.01**2 * np.eye(2))
    <Astrometry: 2 rows, MJD 59441.2 to 59462.1>
    """

    dra: Any
    ddec: Any
    covariance: Any = None
    _: KW_ONLY
    barycentric: bool = False

    unit = "mas"

    def __post_init__(self) -> None:
        self._convert_common_fields()
        label = "Astrometry.covariance"
        covariance = convert_errors(self.covariance, label, "mas2")
        if self.covariance is not None and covariance.shape[-2:] != (2, 2):
            raise VirgilError(
                f"{label} must have shape (n, 2, 2) or (2, 2), got {covariance.shape}; "
                "Astrometry.from_errors takes standard errors"
            )
        covariance = self._broadcast_rows(covariance, "covariance", (2, 2))
        low, high = np.linalg.eigvalsh(covariance).T
        is_valid = (low > MIN_EIGENVALUE_RATIO * high) | ~covariance.any(axis=(1, 2))
        is_valid &= abs(covariance[:, 0, 1] - covariance[:, 1, 0]) <= 1e-6 * abs(high)
        if not is_valid.all():
            index = np.argmin(is_valid)
            raise VirgilError(
                f"{label} must be symmetric and positive definite, "
                f"got {covariance[index].tolist()} at index {index}"
            )
        dra, ddec = self._convert_values("dra"), self._convert_values("ddec")
        vars(self).update(dra=dra, ddec=ddec, covariance=covariance)
        self._check_errors_exist()

    @classmethod
    def from_errors(
        cls,
        mjd: Any,
        dra: Any,
        ddec: Any,
        dra_error: Any,
        ddec_error: Any,
        correlation: Any = 0.0,
        **options: Any,
    ) -> Self:
        """Build positions from the standard errors of their two coordinates.

        Parameters
        ----------
        mjd, dra, ddec : array_like
            As for the constructor.
        dra_error, ddec_error : float, array_like or astropy.units.Quantity
            Standard errors (mas).
        correlation : float or array_like, default 0.0
            The correlation coefficient of `dra` and `ddec`.
        **options
            The keyword arguments of the constructor.

        Returns
        -------
        Astrometry
            The positions.
        """
        covariance = _build_cartesian_covariance(dra_error, ddec_error, correlation)
        return cls(mjd, dra, ddec, covariance, **options)

    @classmethod
    def from_polar(
        cls,
        mjd: Any,
        separation: Any,
        pa: Any,
        separation_error: Any = None,
        pa_error: Any = None,
        **options: Any,
    ) -> Self:
        """Build positions from separations and position angles, whose errors are linearised.

        Parameters
        ----------
        mjd : array_like
            As for the constructor.
        separation, pa : array_like or astropy.units.Quantity
            Separations (mas), and position angles from North through East (degrees).
        separation_error, pa_error : float, array_like or astropy.units.Quantity, optional
            Their standard errors (mas and degrees).
        **options
            The keyword arguments of the constructor.

        Returns
        -------
        Astrometry
            The positions.
        """
        covariance = _build_polar_covariance(separation, pa, separation_error, pa_error)
        return cls(mjd, *_convert_polar(separation, pa), covariance, **options)

    @classmethod
    def from_ellipse(
        cls, mjd: Any, dra: Any, ddec: Any, major: Any, minor: Any, pa: Any, **options: Any
    ) -> Self:
        """Build positions from their 1σ error ellipses.

        Parameters
        ----------
        mjd, dra, ddec : array_like
            As for the constructor.
        major, minor : float, array_like or astropy.units.Quantity
            The semi-axes (mas).
        pa : float, array_like or astropy.units.Quantity
            The position angle of the major axis, from North through East (degrees).
        **options
            The keyword arguments of the constructor.

        Returns
        -------
        Astrometry
            The positions.
        """
        return cls(mjd, dra, ddec, _build_ellipse_covariance(major, minor, pa), **options)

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
        """Read positions from a text file or a table, whose columns are recognised by name.

        Parameters
        ----------
        source : str, os.PathLike, astropy.table.Table, pandas.DataFrame or dict
            The file or the table. Rows with no position are skipped.
        columns : dict of str to str, optional
            The title of any of "mjd" and "instrument"; "dra" and "ddec", or "separation" and "pa";
            and the errors: "major", "minor" and "ellipse_pa", or "dra_error", "ddec_error" and
            "correlation", or "separation_error" and "pa_error".
        units : dict of str to str, optional
            The unit of a column, by the same keys. The default is the column's own unit, or that in
            brackets in its title, or mas or degrees. An error defaults to the unit of its value.
        time_format : str, optional
            The meaning of numeric dates, as for the constructor.
        **options
            Other arguments of the constructor, such as `covariance` or `orbit`. They replace the
            table's columns.

        Returns
        -------
        Astrometry
            The positions.

        Raises
        ------
        VirgilError
            If the file cannot be parsed, or a column is missing, ambiguous or not numeric.
        """
        table = read_columns(source, POSITION_COLUMNS, columns, units, time_format)
        is_cartesian = _has_columns(table, "dra", "ddec")
        if not (is_cartesian or _has_columns(table, "separation", "pa")):
            raise VirgilError(
                "no columns are named like dra and ddec, or like separation and pa: "
                'pass columns={"dra": title, "ddec": title}'
            )
        first, second = ("dra", "ddec") if is_cartesian else ("separation", "pa")
        is_measured = ~np.isnan(table[first] + table[second])
        table = {name: column[is_measured] for name, column in table.items()}
        offsets = table[first], table[second]
        arguments: dict[str, Any] = {
            "covariance": _read_covariance(table),
            "instrument": table.get("instrument"),
        }
        return cls(
            table["mjd"],
            *(offsets if is_cartesian else _convert_polar(*offsets)),
            **arguments | options,
            time_format="mjd",
        )

    @property
    def quoted_variances(self) -> np.ndarray:
        """The quoted variance along each principal axis of each row; 0 where there is none."""
        return np.linalg.eigvalsh(self.covariance)

    @property
    def total_covariance(self) -> np.ndarray:
        """The covariance of each row (mas²), including its jitter."""
        return self.covariance + self.jitters[:, None, None] ** 2 * np.eye(2)

    def _project_residuals(self, predictions: Mapping[str, np.ndarray]) -> np.ndarray:
        residuals = np.column_stack(
            [self.dra - predictions["dra"], self.ddec - predictions["ddec"]]
        )
        return np.vecmat(residuals, np.linalg.eigh(self.covariance).eigenvectors)

    def build_handle(self, scene: Node) -> Handle:
        elements = self.total_covariance[:, [0, 1, 1], [0, 0, 1]]
        return core.build_astrometry_term(
            self.orbit_path, bool(self.barycentric), self.mjd, self.dra, self.ddec, elements
        )

    def get_observations(self) -> dict[str, Observations]:
        coordinates = {"mjd": (self.mjd, "MJD")}
        return {
            name: Observations(values, np.sqrt(self.covariance[:, k, k]), self.unit, coordinates)
            for k, (name, values) in enumerate((("dra", self.dra), ("ddec", self.ddec)))
        }

    def resample(self, rng: np.random.Generator) -> Self:
        deviates = rng.standard_normal((self.mjd.size, 2))
        east, north = np.matvec(np.linalg.cholesky(self.total_covariance), deviates).T
        return self._replace(dra=self.dra + east, ddec=self.ddec + north)


def compute_error_ellipses(covariances: np.ndarray) -> np.ndarray:
    """The rows `major`, `minor` and `pa` of the `ErrorEllipse` of each of `covariances`."""
    return np.transpose([compute_error_ellipse(covariance) for covariance in covariances])


def _broadcast_arguments(**arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
        raise VirgilError(f"the arguments must have matching shapes, got {shapes}") from None


def _convert_polar(separation: Any, pa: Any) -> tuple[np.ndarray, np.ndarray]:
    radius, angle = _broadcast_arguments(
        separation=to_float_array(separation, "separation", unit="mas"),
        pa=np.radians(to_float_array(pa, "pa", unit="deg")),
    )
    if (radius < 0).any():
        raise VirgilError(f"separation must be >= 0, got {radius.min()}")
    return radius * np.sin(angle), radius * np.cos(angle)


def _stack_covariance(east: np.ndarray, cross: np.ndarray, north: np.ndarray) -> np.ndarray:
    return np.stack([east, cross, cross, north], axis=-1).reshape(*east.shape, 2, 2)


def _build_cartesian_covariance(dra_error: Any, ddec_error: Any, correlation: Any) -> np.ndarray:
    east, north, coefficient = _broadcast_arguments(
        dra_error=convert_standard_errors(dra_error, "dra_error", "mas"),
        ddec_error=convert_standard_errors(ddec_error, "ddec_error", "mas"),
        correlation=convert_errors(correlation, "correlation", ""),
    )
    return _stack_covariance(east**2, coefficient * east * north, north**2)


def _build_ellipse_covariance(major: Any, minor: Any, pa: Any) -> np.ndarray:
    along, across, angle = _broadcast_arguments(
        major=convert_standard_errors(major, "major", "mas") ** 2,
        minor=convert_standard_errors(minor, "minor", "mas") ** 2,
        pa=np.radians(convert_errors(pa, "pa", "deg")),
    )
    s, c = np.sin(angle), np.cos(angle)
    return _stack_covariance(
        along * s**2 + across * c**2, (along - across) * s * c, along * c**2 + across * s**2
    )


def _build_polar_covariance(
    separation: Any, pa: Any, separation_error: Any, pa_error: Any
) -> np.ndarray:
    radius, radial_error, angular_error = _broadcast_arguments(
        separation=abs(to_float_array(separation, "separation", unit="mas")),
        separation_error=convert_standard_errors(separation_error, "separation_error", "mas"),
        pa_error=np.radians(convert_standard_errors(pa_error, "pa_error", "deg")),
    )
    return _build_ellipse_covariance(radial_error, radius * angular_error, pa)


def _has_columns(table: Mapping[str, np.ndarray], *names: str) -> bool:
    return table.keys() >= set(names)


def _read_covariance(table: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The covariance from the most complete form of errors in `table`; None if it has no errors."""
    if _has_columns(table, *(names := ("major", "minor", "ellipse_pa"))):
        return _build_ellipse_covariance(*(table[name] for name in names))
    if "major" in table and _has_columns(table, "minor", "pa_error"):  # "sigma_PA" is its angle
        if "separation_error" not in table:
            return _build_ellipse_covariance(table["major"], table["minor"], table["pa_error"])
    if _has_columns(table, "dra_error", "ddec_error"):
        errors = table["dra_error"], table["ddec_error"]
        return _build_cartesian_covariance(*errors, table.get("correlation", 0))
    if _has_columns(table, *(polar_names := ("separation", "pa", "separation_error", "pa_error"))):
        return _build_polar_covariance(*(table[name] for name in polar_names))
    if found := [name for name in table if name.endswith("_error") or name in names]:
        raise VirgilError(
            f"the table has only {', '.join(found)} of its errors, but needs dra_error and "
            "ddec_error; separation_error and pa_error; or major, minor and ellipse_pa. "
            "Name the other columns with columns="
        )
    return None
