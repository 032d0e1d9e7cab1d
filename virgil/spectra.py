"""Fluxes that depend on wavelength. Any of them can be a component's `flux`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.expressions import Expression
from virgil.parameters.metadata import (
    Children,
    FloatArray,
    Kelvin,
    Mas,
    Metres,
    Setting,
    Speed,
    Vector,
    Wavelength,
)
from virgil.parameters.node import Node, merge_children, node
from virgil.parameters.validation import to_float_array
from virgil.units import (
    check_wavelengths,
    convert_bandwidths,
    convert_to_scene_flux,
    convert_wavelengths,
)

__all__ = [
    "BlackBody",
    "GaussianLine",
    "LorentzianLine",
    "Nodes",
    "PowerLaw",
    "Spectrum",
    "StellarSpectrum",
    "Sum",
    "TabulatedSpectrum",
]

H_BAND = 1.65e-6


@node
class Spectrum(Node):
    """The base class of fluxes that depend on wavelength. Call one to evaluate it."""

    _is_spectrum = True

    def __call__(self, wavel: ArrayLike) -> FloatArray:
        """Evaluate the spectrum.

        Parameters
        ----------
        wavel : array_like
            Wavelengths (m).

        Returns
        -------
        numpy.ndarray
            The flux, with the shape of `wavel`.
        """
        wavelengths = to_float_array(convert_wavelengths(wavel), "wavel")
        fluxes = core.evaluate_spectrum(self.handle, wavelengths.ravel())
        return fluxes.reshape(wavelengths.shape)[()]


type Flux = float | Spectrum


@node
class PowerLaw(Spectrum):
    """The power law `ratio` (λ / `wavel0`) ** `index`.

    Parameters
    ----------
    ratio : float
        Flux at `wavel0`.
    index : float, default 0.0
        Spectral index of the flux per unit wavelength. A Rayleigh-Jeans tail has -4.
    wavel0 : float, default 1.65e-6
        Reference wavelength (m).
    """

    ratio: float
    index: float = 0.0
    wavel0: Wavelength[float] = H_BAND


@node
class BlackBody(Spectrum):
    """The Planck function B_λ, scaled to `ratio` at `wavel0`.

    Parameters
    ----------
    ratio : float
        Flux at `wavel0`.
    temperature : float
        Temperature (K).
    wavel0 : float, default 1.65e-6
        Reference wavelength (m).
    """

    ratio: float
    temperature: Kelvin
    wavel0: Wavelength[float] = H_BAND


@node
class StellarSpectrum(Spectrum):
    """The absolute flux π B_λ (`diam` / 2)² of a spherical black body, in W m⁻² µm⁻¹.

    Parameters
    ----------
    temperature : float
        Temperature (K).
    diam : float
        Angular diameter (mas).

    Examples
    --------
    >>> print(f"{vg.StellarSpectrum(9600, 3.3)(2.2e-6):.1e}")
    4.8e-10
    """

    temperature: Kelvin
    diam: Mas

    has_absolute_flux: ClassVar[bool] = True


@node
class Line(Spectrum):
    """The base class of spectral lines."""

    amplitude: float
    line_wavel: Wavelength[float]
    fwhm: Metres
    velocity: Speed = 0.0

    def check_units(self) -> None:
        """Check that `line_wavel` and `fwhm` are plausible values in metres."""
        super().check_units()
        convert_bandwidths(self.fwhm, self.line_wavel, f"{type(self).__name__}.fwhm")


@node
class GaussianLine(Line):
    """A spectral line with a Gaussian profile.

    Parameters
    ----------
    amplitude : float
        Flux at the line's centre. It may be negative inside a `Sum`.
    line_wavel : float
        Central wavelength at rest (m).
    fwhm : float
        Full width at half maximum (m).
    velocity : float, default 0.0
        Radial velocity (km/s), positive when receding.
    """


@node
class LorentzianLine(Line):
    """A spectral line with a Lorentzian profile.

    Parameters
    ----------
    amplitude : float
        Flux at the line's centre. It may be negative inside a `Sum`.
    line_wavel : float
        Central wavelength at rest (m).
    fwhm : float
        Full width at half maximum (m).
    velocity : float, default 0.0
        Radial velocity (km/s), positive when receding.
    """


@node
class Nodes(Spectrum):
    """A piecewise-linear spectrum, constant beyond its first and last node.

    Parameters
    ----------
    values : array_like
        Flux at each node.
    wavel : array_like
        Wavelengths of the nodes (m), in ascending order.
    """

    values: Vector
    wavel: Wavelength[Vector]


@node
class TabulatedSpectrum(Spectrum):
    """A fixed template, such as a model atmosphere or an opacity law, times `scale`.

    It is linear between its nodes, and constant beyond the first and the last.

    Parameters
    ----------
    wavel : array_like
        Wavelengths of the nodes at rest (m), in any order. Never fitted.
    flux : array_like
        Flux per unit wavelength at each node. Never fitted. A Quantity that is a flux density,
        such as one in Jy, is converted to W m⁻² µm⁻¹; any other keeps its values.
    scale : float, default 1.0
        Factor that multiplies `flux`.
    velocity : float, default 0.0
        Radial velocity (km/s), positive when receding.

    Examples
    --------
    >>> template = vg.TabulatedSpectrum([2.0e-6, 2.2e-6, 2.4e-6], [1.0, 0.5, 0.7], scale=2.0)
    >>> print(f"{template(2.1e-6):.2f}")
    1.50
    """

    wavel: Setting[Wavelength[Vector]]
    flux: Setting[Vector]
    scale: float = 1.0
    velocity: Speed = 0.0

    def __post_init__(self) -> None:
        flux, unit = self.flux, getattr(self.flux, "unit", None)
        self.__dict__["flux"] = flux if unit is None else to_float_array(flux, "flux", unit=unit)
        super().__post_init__()
        if self.flux.size != self.wavel.size or not self.flux.size:
            raise VirgilError(
                "TabulatedSpectrum.wavel and flux must have the same length > 0, "
                f"got {self.wavel.size} and {self.flux.size}"
            )
        order = sort_wavelengths(self.wavel, "TabulatedSpectrum.wavel")
        flux = convert_to_scene_flux(self.flux, unit, self.wavel)
        self.__dict__.update(wavel=self.wavel[order], flux=flux[order])
        self.wavel.flags.writeable = self.flux.flags.writeable = False

    def check_units(self) -> None:
        """Check that `wavel` is in metres. A table may start in the far ultraviolet."""
        check_wavelengths(self.wavel[-1], "TabulatedSpectrum.wavel")

    @classmethod
    def from_table(
        cls,
        source: Any,
        *,
        wavel_unit: Any = None,
        columns: Sequence[str | int] | None = None,
        **options: Any,
    ) -> Self:
        """Read a template, an opacity law or a filter curve from a table.

        Parameters
        ----------
        source : astropy.table.Table, str or path-like
            A table, or a text file that `astropy.io.ascii` reads, with or without a header.
        wavel_unit : str or astropy.units.Unit, optional
            Unit of the wavelengths or frequencies; by default their column's, or else metres.
        columns : sequence of str or int, optional
            Names or indices of the wavelength and flux columns. By default they are "wavel" and
            "flux", or else the table's only two, in that order.
        **options
            Passed to `TabulatedSpectrum`.

        Returns
        -------
        TabulatedSpectrum
            One node for each row.

        Raises
        ------
        VirgilError
            If the file cannot be read, the columns or a unit are unknown, or a value is missing.
        """
        from virgil.io.text_table import read_spectral_columns

        wavel, flux = read_spectral_columns(source, ("wavel", "flux"), columns, wavel_unit)
        return cls(wavel, flux, **options)


def sort_wavelengths(wavel: FloatArray, label: str) -> NDArray[np.intp]:
    """Return the indices that sort `wavel`, and raise `VirgilError` if a value is repeated."""
    order = np.argsort(wavel, kind="stable")
    if (repeated := wavel[order[1:]][np.diff(wavel[order]) == 0]).size:
        raise VirgilError(f"{label} must be distinct, got {repeated[0]:g} m more than once")
    return order


@node
class Sum(Spectrum):
    """The sum of named spectra or numbers, such as a continuum and its lines.

    Parameters
    ----------
    parts : mapping of str to Spectrum or float, optional
        Terms, by name. A term may be negative, but the total must not be.
    **named : Spectrum or float
        Further terms, as keywords.
    """

    parts: Children

    def __init__(self, parts: Mapping[str, Flux] | None = None, /, **named: Flux) -> None:
        self.__dict__["parts"] = merge_children(Sum, parts, named)
        self.__post_init__()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, part in self.parts.items():
            if not isinstance(part, Spectrum | float | Expression):
                raise VirgilError(f"Sum.{name} must be a spectrum or a number, got {part!r}")
