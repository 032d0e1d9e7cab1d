"""The pinwheel of a colliding-wind binary."""

from virgil.parameters.metadata import Degrees, Mas
from virgil.parameters.node import node
from virgil.spectra import Flux

from .component import Component


@node
class ArchimedeanSpiral(Component):
    """The curve r = abs(pitch) θ / 2π, blurred in its plane by a Gaussian and then inclined.

    Parameters
    ----------
    pitch : float
        Increase of the radius per turn (mas). If it is positive, and `inc` is below 90, the spiral
        winds outwards towards increasing position angle.
    turns : float
        Number of turns, greater than 0.
    width : float
        Full width at half maximum of the blur (mas).
    pa : float, default 0.0
        Position angle on the sky at which the spiral leaves its centre (degrees).
    inc : float, default 0.0
        Inclination (degrees). 0 is face-on.
    node : float, default 0.0
        Position angle of the axis of inclination (degrees).
    fade : float, default 0.0
        Decay per turn: the flux per arc length is exp(-fade θ / 2π).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset of the spiral's centre, East and North of the phase centre (mas).
    """

    pitch: Mas
    turns: float
    width: Mas
    pa: Degrees = 0.0
    inc: Degrees = 0.0
    node: Degrees = 0.0
    fade: float = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
