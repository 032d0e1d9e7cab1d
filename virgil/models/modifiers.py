"""Components that incline or blur another."""

from virgil.parameters.metadata import Degrees, Mas
from virgil.parameters.node import node

from .component import Component


@node
class Inclined(Component):
    """A component compressed by cos `inc` across `pa`, about the phase centre.

    Offsets within `source` are compressed too. The flux is that of `source`.

    Parameters
    ----------
    source : Component
        The component, as it would appear face-on.
    inc : float
        Inclination (degrees). 0 is face-on, and above 90 the source is mirrored.
    pa : float
        Position angle of the axis that keeps its length (degrees), from North through East.

    Examples
    --------
    >>> ring = vg.Blurred(vg.MultipoleDisk(vg.ThinRing(2.0)), 1.5, lorentzian_fraction=0.4)
    >>> vg.Inclined(ring, inc=50, pa=70).get("source.source.profile.radius")
    2.0
    """

    source: Component
    inc: Degrees
    pa: Degrees


@node
class Blurred(Component):
    """A component convolved with a circular kernel that is part Gaussian and part Lorentzian.

    With f = `lorentzian_fraction` and q in cycles per mas, the visibility is multiplied by
    (1 - f) exp[-(π fwhm q)² / 4 ln 2] + f exp(-π fwhm q / √3) (Lazareff et al. 2017). The flux is
    that of `source`.

    Parameters
    ----------
    source : Component
        The component to blur.
    fwhm : float
        Full width at half maximum of the Gaussian (mas). A circle of this diameter contains half
        the flux of each part.
    lorentzian_fraction : float, default 0.0
        Fraction of the flux in the Lorentzian part, in [0, 1].
    """

    source: Component
    fwhm: Mas
    lorentzian_fraction: float = 0.0
