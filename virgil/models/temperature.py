"""Discs that emit thermally."""

from typing import ClassVar

from virgil.parameters.metadata import Degrees, Kelvin, Mas
from virgil.parameters.node import node
from virgil.spectra import Flux

from .azimuthal import Azimuthal
from .component import Component
from .multipole import get_range_defaults
from .profiles import RadialPowerLaw


@node
class TemperatureDisk(Component):
    """A flat disc whose temperature and optical depth are powers of the radius.

    Its intensity is B_λ(T) (1 - exp(-τ)), with T = `t_in` (r / `r_in`) ** `t_index` and
    τ = `tau_in` (r / `r_in`) ** `tau_index` `opacity` (λ) / cos `inc`. It has no `flux` argument:
    its flux is F_λ in W m⁻² µm⁻¹, which the other components of its `System` must use too.

    Parameters
    ----------
    r_in, r_out : float
        Inner and outer radius (mas), with 0 < `r_in` < `r_out`.
    t_in : float
        Temperature at `r_in` (K).
    t_index : float
        Exponent of the temperature; negative if it falls outwards.
    inc : float, default 0.0
        Inclination (degrees); 0 is face-on.
    pa : float, default 0.0
        Position angle of the major axis (degrees).
    tau_in : float, optional
        Vertical optical depth at `r_in` for unit opacity. With an `opacity` in cm²/g, it is the
        surface density in g/cm². The disc is opaque by default.
    tau_index : float, default 0.0
        Exponent of the optical depth. It is used only with `tau_in`.
    opacity : float or Spectrum, optional
        Opacity, 1 by default. It is used only with `tau_in`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    harmonics : Azimuthal, optional
        Azimuthal pattern of the intensity; axisymmetric by default.

    Examples
    --------
    >>> disk = vg.TemperatureDisk(r_in=1, r_out=60, t_in=1500, t_index=-0.5)
    >>> print(disk.model(50.0, 0.0, [2.2e-6, 10e-6]).real.round(2))
    [0.56 0.32]
    """

    r_in: Mas
    r_out: Mas
    t_in: Kelvin
    t_index: float
    inc: Degrees = 0.0
    pa: Degrees = 0.0
    tau_in: float | None = None
    tau_index: float = 0.0
    opacity: Flux | None = None
    dra: Mas = 0.0
    ddec: Mas = 0.0
    harmonics: Azimuthal | None = None

    has_absolute_flux: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        defaults = get_range_defaults(self, lambda: RadialPowerLaw(self.r_in, self.r_out).extent())
        if defaults:
            self.__dict__.update(self.set(list(defaults), defaults.values()).fields())
