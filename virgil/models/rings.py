"""Rims, arcs and cones: sums of thin rings with a Gaussian blur."""

from typing import Annotated

from virgil import core
from virgil.parameters.metadata import Degrees, Mas, Unit, Vector
from virgil.parameters.node import node
from virgil.spectra import Flux

from .component import Component


@node
class ModulatedGaussianRim(Component):
    """An inclined thin ring with azimuthal modulation, blurred by a Gaussian in its plane.

    Its brightness is 1 + Σ az_amps[m-1] cos m(φ - az_pas[m-1]). The azimuth φ lies in the ring's
    plane, increases like a position angle, and equals `pa` on the major axis.

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    fwhm : float
        Full width at half maximum of the blur (mas).
    inc : float
        Inclination (degrees); 0 is face-on.
    pa : float
        Position angle of the major axis (degrees).
    az_amps : array_like, default ()
        Amplitudes of the orders 1 to M.
    az_pas : array_like, default ()
        Azimuths φ of their maxima (degrees).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    fwhm: Mas
    inc: Degrees
    pa: Degrees
    az_amps: Vector = ()
    az_pas: Annotated[Vector, Unit("deg")] = ()
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class GaussianArc(Component):
    """A blurred circle weighted by exp[κ cos(φ - `pa`)], with κ = 8 ln 2 (`radius` / `length`)².

    The visibility is a harmonic series or, for a very short arc, a sum over points.

    Parameters
    ----------
    radius : float
        Radius of the circle (mas).
    width : float
        Full width at half maximum of the Gaussian blur (mas).
    length : float
        Approximate full width at half maximum along the circle (mas).
    pa : float, default 0.0
        Position angle of the brightest point (degrees).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset of the circle's centre East and North of the phase centre (mas).
    nodes : int, optional
        Number of points in the sum; by default chosen from the parameters and the baselines.
    degree : int, optional
        Number of harmonics in the series; by default chosen likewise.
    """

    radius: Mas
    width: Mas
    length: Mas
    pa: Degrees = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    nodes: int | None = None
    degree: int | None = None

    @property
    def quadrature(self) -> bool:
        """Whether the visibility is a sum over points instead of a harmonic series."""
        return core.uses_arc_quadrature(self.handle)


@node
class TruncatedCone(Component):
    """A thin conical shell, such as a colliding-wind shock.

    The ring at the slant distance s from the apex emits in proportion to
    exp(-(s - `s0`) / `length`), from `s0` to `s0` + 5 `length`.

    Parameters
    ----------
    tip : float
        Distance of the apex behind (`dra`, `ddec`), along the axis (mas).
    alpha : float
        Half-opening angle (degrees).
    s0 : float
        Slant distance at which the emission starts (mas).
    length : float
        Scale length of the emission along the shell (mas).
    width : float
        Full width at half maximum of a Gaussian blur on the sky (mas).
    tilt : float, default 0.0
        Angle of the axis out of the plane of the sky (degrees).
    pa : float, default 0.0
        Position angle towards which the axis points (degrees).
    ratio : float, default 1.0
        Axis ratio of the cross-section.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    n_rings : int, optional
        Number of rings; by default chosen from the parameters and the baselines.
    az_amps : array_like, default ()
        Amplitudes of each ring's modulation, as in `ModulatedGaussianRim`.
    az_pas : array_like, default ()
        Azimuths of their maxima (degrees). The cone's projected edges are at `pa` ± 90.
    """

    tip: Mas
    alpha: Degrees
    s0: Mas
    length: Mas
    width: Mas
    tilt: Degrees = 0.0
    pa: Degrees = 0.0
    ratio: float = 1.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    n_rings: int | None = None
    az_amps: Vector = ()
    az_pas: Annotated[Vector, Unit("deg")] = ()
