"""Scattered light from flared discs (Blakely et al. 2024).

Each is a skewed Gaussian ring on a flared surface, times a phase function of the azimuth θ, which
is zero on the near side.
"""

from dataclasses import KW_ONLY

from virgil.parameters.metadata import Degrees, Mas, Setting
from virgil.parameters.node import node
from virgil.spectra import Flux

from .component import Component


@node
class FlaredDisk(Component):
    """The base class of flared discs. Each subclass adds its phase function's parameter."""

    _: KW_ONLY
    radius: Mas
    fwhm: Mas
    inc: Degrees
    pa: Degrees
    npix: Setting[int | None] = None
    pixel_scale_mas: Setting[Mas | None] = None
    skew: float = 0.0
    aspect: float = 0.0
    flaring: float = 1.25
    symmetric: float = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class FlaredDiskHG(FlaredDisk):
    """A Gaussian ring on a flared surface, with the Henyey-Greenstein phase function.

    Parameters
    ----------
    g : float
        Asymmetry parameter, in (-1, 1). Positive values brighten the near side.
    radius : float
        Radius of the ring (mas). This and the following parameters are keyword only.
    fwhm : float
        Radial full width at half maximum (mas).
    inc : float
        Inclination (degrees), below 90; 0 is face-on.
    pa : float
        Position angle of the major axis (degrees). The near side is at `pa` + 90.
    npix : int, optional
        Pixels per side of the sampling grid; even, and at most 4096. Never fitted.
    pixel_scale_mas : float, optional
        Pixel size (mas). Never fitted. If only one of `npix` and `pixel_scale_mas` is set, the
        other is chosen to cover the disc. If neither is, the brightness is integrated to 1e-6 in
        the visibility. A grid that truncates the disc raises `VirgilError`.
    skew : float, default 0.0
        Sharpens the inner edge if positive, and the outer edge if negative.
    aspect : float, default 0.0
        Height of the surface at `radius`, divided by `radius`.
    flaring : float, default 1.25
        Exponent of the height `aspect` `radius` (ρ / `radius`) ** `flaring`, from 0 to 5.
    symmetric : float, default 0.0
        Constant added to the phase function.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    g: float


@node
class FlaredDiskGaussian(FlaredDisk):
    """A Gaussian ring on a flared surface, with the phase function exp(-θ² / 2 `sigma_theta`²).

    Parameters
    ----------
    sigma_theta : float
        Standard deviation in the azimuth θ from the near side (degrees).
    radius : float
        Radius of the ring (mas). This and the following parameters are keyword only.
    fwhm : float
        Radial full width at half maximum (mas).
    inc : float
        Inclination (degrees), below 90; 0 is face-on.
    pa : float
        Position angle of the major axis (degrees). The near side is at `pa` + 90.
    npix : int, optional
        Pixels per side of the sampling grid; even, and at most 4096. Never fitted.
    pixel_scale_mas : float, optional
        Pixel size (mas). Never fitted. If only one of `npix` and `pixel_scale_mas` is set, the
        other is chosen to cover the disc. If neither is, the brightness is integrated to 1e-6 in
        the visibility. A grid that truncates the disc raises `VirgilError`.
    skew : float, default 0.0
        Sharpens the inner edge if positive, and the outer edge if negative.
    aspect : float, default 0.0
        Height of the surface at `radius`, divided by `radius`.
    flaring : float, default 1.25
        Exponent of the height `aspect` `radius` (ρ / `radius`) ** `flaring`, from 0 to 5.
    symmetric : float, default 0.0
        Constant added to the phase function.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    sigma_theta: Degrees


@node
class FlaredDiskPowerLaw(FlaredDisk):
    """A Gaussian ring on a flared surface, with the phase function cos(θ/2) ** `n`.

    Parameters
    ----------
    n : float
        Exponent, >= 0. The azimuth θ is zero on the near side.
    radius : float
        Radius of the ring (mas). This and the following parameters are keyword only.
    fwhm : float
        Radial full width at half maximum (mas).
    inc : float
        Inclination (degrees), below 90; 0 is face-on.
    pa : float
        Position angle of the major axis (degrees). The near side is at `pa` + 90.
    npix : int, optional
        Pixels per side of the sampling grid; even, and at most 4096. Never fitted.
    pixel_scale_mas : float, optional
        Pixel size (mas). Never fitted. If only one of `npix` and `pixel_scale_mas` is set, the
        other is chosen to cover the disc. If neither is, the brightness is integrated to 1e-6 in
        the visibility. A grid that truncates the disc raises `VirgilError`.
    skew : float, default 0.0
        Sharpens the inner edge if positive, and the outer edge if negative.
    aspect : float, default 0.0
        Height of the surface at `radius`, divided by `radius`.
    flaring : float, default 1.25
        Exponent of the height `aspect` `radius` (ρ / `radius`) ** `flaring`, from 0 to 5.
    symmetric : float, default 0.0
        Constant added to the phase function.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    n: float
