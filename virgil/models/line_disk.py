"""Rotating and expanding discs that emit a spectral line."""

from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import (
    Degrees,
    FloatArray,
    Mas,
    Metres,
    RadialFormula,
    Speed,
    Unit,
    Wavelength,
)
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.units import convert_wavelengths

from .azimuthal import Azimuthal
from .component import Component
from .multipole import MultipoleDisk
from .profiles import Profile


@node
class LineDisk(Component):
    """A flat, optically thin disc that rotates and expands, and emits one spectral line.

    It rotates at `v_in` (r/`r_in`)^`beta`, and expands at `v_0` + (`v_inf` - `v_0`)
    (1 - `r_in`/r)^`gamma`. It has no continuum, so put it in one `System` with the sources of that.

    Fits and posteriors also report `equivalent_width` (m), which is `strength` over that system's
    continuum at the line, and `mass_parallax` (M☉ mas). For `beta` = -0.5 that is the central mass
    times the parallax.

    Parameters
    ----------
    profile : Profile
        Radial profile of the emissivity. It usually starts at `r_in`.
    line_wavel : float
        Rest wavelength of the line, in vacuum (m).
    strength : float
        Flux of the line integrated over wavelength: the scene's flux unit times metres.
    v_in : float
        Rotation speed at `r_in` (km/s).
    r_in : float
        Reference radius of both velocity laws (mas).
    width : float or Expression
        Full width at half maximum of the local line profile (km/s), without the instrument's line
        spread. It may be an expression in `RADIUS`.
    inc : float, default 0.0
        Inclination (degrees); 0 is face-on.
    pa : float, default 0.0
        Position angle of the receding side (degrees), over 360°.
    beta : float, default -0.5
        Exponent of the rotation law; -0.5 is Keplerian.
    v_sys : float, default 0.0
        Systemic velocity (km/s), positive when receding.
    v_0, v_inf : float, default 0.0
        Outflow speeds at `r_in` and at infinity (km/s).
    gamma : float, default 1.0
        Exponent of the outflow law.
    harmonics : Azimuthal, optional
        Azimuthal pattern of the emissivity; axisymmetric by default.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).

    Examples
    --------
    >>> profile = vg.RadialPowerLaw(0.4, 3.0, index=-2)
    >>> gas = vg.LineDisk(profile, 2.1661178e-6, 1e-9, v_in=400, r_in=0.4, width=40, inc=45)
    >>> scene = vg.System(star=vg.UniformDisk(0.8), gas=gas)
    >>> print(f"{np.angle(scene.model(0.0, 80.0, 2.167e-6), deg=True):.0f}")
    -15
    """

    profile: Profile
    line_wavel: Wavelength[float]
    strength: Metres
    v_in: Speed
    r_in: Mas
    width: Annotated[RadialFormula, Unit("km/s")]
    inc: Degrees = 0.0
    pa: Degrees = 0.0
    beta: float = -0.5
    v_sys: Speed = 0.0
    v_0: Speed = 0.0
    v_inf: Speed = 0.0
    gamma: float = 1.0
    harmonics: Azimuthal | None = None
    dra: Mas = 0.0
    ddec: Mas = 0.0

    # The units of the derived quantities.
    equivalent_width: ClassVar[Metres]
    mass_parallax: ClassVar[Annotated[float, Unit("solMass mas")]]

    def __post_init__(self) -> None:
        super().__post_init__()
        # This fills in the latents and the radial ranges of any Gaussian processes.
        emissivity = MultipoleDisk(self.profile, self.harmonics)
        self.__dict__.update(profile=emissivity.profile, harmonics=emissivity.harmonics)

    def compute_flux(self, wavel: ArrayLike) -> FloatArray:
        """Compute the line profile, without the instrument's line spread.

        Parameters
        ----------
        wavel : array_like
            Wavelengths (m).

        Returns
        -------
        numpy.ndarray
            The flux in the scene's unit, with the shape of `wavel`. Its integral is `strength`.
        """
        wavelengths = to_float_array(convert_wavelengths(wavel), "wavel", unit="m")
        return core.compute_line_flux(self.handle, wavelengths.ravel()).reshape(wavelengths.shape)[
            ()
        ]

    def compute_velocity_field(self, dra: ArrayLike, ddec: ArrayLike) -> FloatArray:
        """Compute the line-of-sight velocity of the gas at positions on the sky.

        Parameters
        ----------
        dra, ddec : array_like
            Positions East and North of the phase centre (mas).

        Returns
        -------
        numpy.ndarray
            Velocities (km/s) including `v_sys`, positive when receding, with the broadcast shape of
            the arguments. They are NaN outside the radial range of `profile`.

        Raises
        ------
        VirgilError
            If the arguments do not broadcast, or a parameter is invalid.
        """
        east, north = (
            to_float_array(dra, "dra", unit="mas"),
            to_float_array(ddec, "ddec", unit="mas"),
        )
        try:
            east, north = np.broadcast_arrays(east, north)
        except ValueError:
            raise VirgilError(
                f"dra and ddec must broadcast together, got shapes {east.shape} and {north.shape}"
            ) from None
        velocities = core.compute_velocity_field(self.handle, east.ravel(), north.ravel())
        return velocities.reshape(east.shape)[()]
