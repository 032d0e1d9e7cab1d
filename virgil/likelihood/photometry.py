"""Calibrated fluxes of the whole scene."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from virgil import core
from virgil.data.flux_units import get_flux_exponent, parse_flux_unit
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.validation import to_float_array
from virgil.runtime import Handle
from virgil.spectra import TabulatedSpectrum
from virgil.units import SCENE_FLUX_UNIT, convert_to_scene_flux, convert_wavelengths

from .terms import LikelihoodTerm, Observations

NAMED_UNITS = {
    "F_lambda": SCENE_FLUX_UNIT,
    "F_nu": "W / (m2 Hz)",
    "lambda F_lambda": "W / m2",
    "nu F_nu": "W / m2",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Photometry(LikelihoodTerm):
    """Calibrated fluxes of the whole scene, which join the list of data.

    The scene's fluxes are then F_λ in W m⁻² µm⁻¹. The errors are independent and Gaussian, and the
    default error model never inflates them. With a list of scenes, the first is used.

    Parameters
    ----------
    wavel : array_like
        Wavelength of each point (m).
    flux : array_like
        Flux of each point, in `unit`.
    error : array_like
        Its standard error, > 0. A scalar applies to every point.
    unit : str or astropy.units.Unit, default "Jy"
        A flux density such as "mJy" or "erg / (s cm2 AA)", or "F_lambda" (W m⁻² µm⁻¹), "F_nu"
        (W m⁻² Hz⁻¹), "lambda F_lambda" or "nu F_nu" (W m⁻²). A Quantity `flux` overrides it.
    filters : sequence, optional
        For each point, its filter's photon response as a pair (wavelengths, response) or a
        `TabulatedSpectrum`, or None for a monochromatic flux. The point is then the spectrum,
        constant in `unit`, that gives as many photons as the scene.
    mjd : array_like, optional
        Time of each point, or of all (MJD). Required if the scene's flux depends on time.

    Raises
    ------
    VirgilError
        If the lengths differ, an error is not > 0, `unit` is not a flux density, or a filter does
        not contain the wavelength of its point.

    Examples
    --------
    >>> photometry = vg.Photometry([1.25e-6, 1.65e-6, 2.2e-6], [42.0, 34.5, 25.0], 1.0)
    >>> star = vg.PointSource(vg.StellarSpectrum(5000, 2.0))
    >>> best = vg.fit(star, {"flux.diam": dist.Uniform(0.1, 10)}, photometry)
    >>> round(best.values["flux.diam"], 1)
    1.0
    """

    wavel: Any
    flux: Any
    error: Any
    unit: Any = "Jy"
    filters: Any = None
    mjd: Any = None

    has_absolute_flux: ClassVar[bool] = True

    def __post_init__(self) -> None:
        unit = to_flux_unit(getattr(self.flux, "unit", None) or self.unit)
        wavel = convert_wavelengths(self.wavel, "Photometry.wavel")
        wavel = np.atleast_1d(to_float_array(wavel, "Photometry.wavel"))
        if wavel.ndim != 1 or not wavel.size or wavel.min() <= 0:
            raise VirgilError(f"Photometry.wavel must be a 1-D array of values > 0, got {wavel}")
        columns = {"wavel": wavel}
        for name, column_unit in {"flux": unit, "error": unit, "mjd": "MJD"}.items():
            if name == "mjd" and self.mjd is None:
                continue
            values = to_float_array(getattr(self, name), f"Photometry.{name}", unit=column_unit)
            if values.shape != wavel.shape and (values.ndim or name == "flux" and wavel.size > 1):
                raise VirgilError(
                    f"Photometry.{name} must have the shape of wavel, {wavel.shape}, "
                    f"got {values.shape}"
                )
            columns[name] = np.full(wavel.shape, values)
        if columns["error"].min() <= 0:
            index = columns["error"].argmin()
            raise VirgilError(
                f"Photometry.error must be > 0, got {columns['error'][index]} at index {index}"
            )
        for values in columns.values():
            values.flags.writeable = False
        vars(self).update(columns, unit=unit, filters=_to_filter_curves(self.filters, wavel))

    @classmethod
    def from_table(
        cls,
        source: Any,
        unit: Any = None,
        *,
        wavel_unit: Any = None,
        columns: Sequence[str | int] | None = None,
        filters: Any = None,
        mjd: Any = None,
    ) -> Self:
        """Read photometry from a table.

        Parameters
        ----------
        source : astropy.table.Table, str or path-like
            A table, or a text file that `astropy.io.ascii` reads, with or without a header.
        unit : str or astropy.units.Unit, optional
            Unit of the fluxes, as for `Photometry`. Required unless their column has one.
        wavel_unit : str or astropy.units.Unit, optional
            Unit of the wavelengths or frequencies; by default their column's, or else metres.
        columns : sequence of str or int, optional
            Names or indices of the wavelength, flux and error columns. By default they are
            "wavel", "flux" and "error", or else the table's only three, in that order.
        filters, mjd : object, optional
            As for `Photometry`.

        Returns
        -------
        Photometry
            One point for each row.

        Raises
        ------
        VirgilError
            If the file cannot be read, the columns or a unit are unknown, or a value is missing.
        """
        from virgil.io.text_table import read_spectral_columns

        names = "wavel", "flux", "error"
        wavel, flux, error = read_spectral_columns(source, names, columns, wavel_unit)
        if unit is not None:
            flux, error = np.asarray(flux), np.asarray(error)
        elif not hasattr(flux, "unit"):
            raise VirgilError('the fluxes have no unit; pass unit, such as "Jy" or "F_lambda"')
        return cls(wavel, flux, error, unit, filters, mjd)

    def with_errors(
        self, *, scale: float = 1.0, floor: Any = 0.0, relative_floor: float = 0.0
    ) -> Self:
        """Scale the errors, then apply floors.

        Parameters
        ----------
        scale : float, default 1.0
            The factor by which errors are multiplied.
        floor : float or Quantity, default 0.0
            The minimum error, in `unit`.
        relative_floor : float, default 0.0
            The minimum of error / |flux|.

        Returns
        -------
        Photometry
            A copy with the new errors.
        """
        floor = to_float_array(floor, "floor", unit=self.unit)
        min_error = np.maximum(floor, relative_floor * np.abs(self.flux))
        return dataclasses.replace(self, error=np.maximum(scale * self.error, min_error))

    def build_handle(self, scene: Component) -> Handle:
        times = np.full(self.wavel.shape, np.nan) if self.mjd is None else self.mjd
        filters = [curve and curve.handle for curve in self.filters or [None] * len(times)]
        factors = 1 / convert_to_scene_flux(1.0, parse_flux_unit(self.unit), self.wavel)
        exponent = get_flux_exponent(self.unit) or 0
        return core.build_photometry_term(
            scene.handle, self.flux, self.error, self.wavel, times, filters, factors, exponent
        )

    def get_observations(self) -> dict[str, Observations]:
        coordinates = {"wavel": (self.wavel, "m")}
        coordinates |= {} if self.mjd is None else {"mjd": (self.mjd, "d")}
        return {"photometry": Observations(self.flux, self.error, self.unit, coordinates)}

    def resample(self, rng: np.random.Generator) -> Self:
        return dataclasses.replace(self, flux=rng.normal(self.flux, self.error))

    def __repr__(self) -> str:
        low, high = 1e6 * self.wavel.min(), 1e6 * self.wavel.max()
        return f"<Photometry of {self.wavel.size} points, {low:.3g}-{high:.3g} µm, in {self.unit}>"


def to_flux_unit(unit: Any) -> str:
    """Return the astropy spelling of `unit`, which must be a flux density."""
    text = NAMED_UNITS.get(str(unit), str(unit))
    if "mag" in text or get_flux_exponent(text) is None:
        raise VirgilError(
            'unit must be a linear flux density such as "Jy" or "W / (m2 um)", or one '
            f"of {', '.join(map(repr, NAMED_UNITS))}; got {text!r}"
        )
    return str(parse_flux_unit(text))


def _to_filter_curves(filters: Any, wavel: np.ndarray) -> tuple[Any, ...] | None:
    if filters is None:
        return None
    if not isinstance(filters, list | tuple) or len(filters) != wavel.size:
        raise VirgilError(f"Photometry.filters must be a list of {wavel.size} curves or Nones")
    return tuple(
        None if curve is None else _to_filter_curve(curve, wavel[k], f"Photometry.filters[{k}]")
        for k, curve in enumerate(filters)
    )


def _to_filter_curve(curve: Any, wavel: float, label: str) -> TabulatedSpectrum:
    if not isinstance(curve, TabulatedSpectrum):
        try:
            nodes, response = curve
            curve = TabulatedSpectrum(nodes, response)
        except (TypeError, ValueError) as error:
            raise VirgilError(f"{label} must be a pair (wavel, response): {error}") from None
    if curve.flux.min() < 0 or not curve.flux.any():
        raise VirgilError(
            f"{label} must have responses >= 0 and not all zero, got the minimum {curve.flux.min()}"
        )
    if not 0 < curve.wavel[0] < wavel < curve.wavel[-1]:
        raise VirgilError(
            f"{label} spans {curve.wavel[0]:g} to {curve.wavel[-1]:g} m, "
            f"which must contain the point's wavel, {wavel:g} m"
        )
    return curve
