"""A disc with an offset hole."""

from virgil.parameters.metadata import Degrees, Mas
from virgil.parameters.node import node
from virgil.spectra import Flux

from .component import Component


@node
class Crescent(Component):
    """A disc with a circular hole, and a linear brightness gradient.

    The brightness is 1 - fade/2 + fade x / (2 r_out), where x is the offset towards `pa` from the
    centre of the disc.

    Parameters
    ----------
    r_out : float
        Radius of the disc (mas), greater than `r_in`.
    r_in : float
        Radius of the hole (mas).
    ecc : float, default 0.0
        Offset of the hole away from `pa`, as a fraction of `r_out` - `r_in`, in [-1, 1].
    fade : float, default 0.0
        Fractional decrease of the brightness from the edge at `pa` to the opposite one, up to 1.
    pa : float, default 0.0
        Position angle of the thick, bright side (degrees), from North through East.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset of the disc's centre, East and North of the phase centre (mas).
    """

    r_out: Mas
    r_in: Mas
    ecc: float = 0.0
    fade: float = 0.0
    pa: Degrees = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
