"""Point sources, Gaussians and over-resolved flux."""

from virgil.parameters.metadata import Degrees, Mas
from virgil.parameters.node import node
from virgil.spectra import Flux

from .component import Component


@node
class PointSource(Component):
    """An unresolved source.

    Parameters
    ----------
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class Resolved(Component):
    """Over-resolved flux, whose visibility is zero on every non-zero baseline.

    It dilutes the other components, and is not rendered.

    Parameters
    ----------
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    """

    flux: Flux = 1.0


@node
class GaussianDisk(Component):
    """A circular Gaussian.

    Parameters
    ----------
    sigma : float
        Standard deviation (mas). The FWHM is 2.355 `sigma`.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    sigma: Mas
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class EllipticalGaussian(Component):
    """An elliptical Gaussian.

    Parameters
    ----------
    fwhm : float
        Full width at half maximum along `pa` (mas).
    ratio : float, default 1.0
        Width perpendicular to `pa`, divided by `fwhm`.
    pa : float, default 0.0
        Position angle (degrees), from North through East.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    fwhm: Mas
    ratio: float = 1.0
    pa: Degrees = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
