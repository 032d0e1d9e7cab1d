"""Discs with any radial profile, azimuthal pattern and height."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import ComplexArray, Degrees, FloatArray, Mas, Wavelength
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.spectra import Flux

from .azimuthal import Azimuthal, MultipoleKernel
from .component import Component
from .profiles import Profile, RadialGP
from .radial import (
    Height,
    RadialFunction,
    RadialGPFunction,
    create_zero_latents,
    to_radii,
)

DEFAULT_GP_NODE_COUNT = 64


class Observations(Protocol):
    """The interface of `OIData` that `suggest_n_r` uses. Models do not import the data layer."""

    @property
    def bandwidth(self) -> bool | str: ...
    def __iter__(self) -> Iterator[str]: ...
    def __getitem__(self, observable: str, /) -> Any: ...


@node
class MultipoleDisk(Component):
    """An inclined disc: a radial profile times an azimuthal pattern, on a flat or flared surface.

    Parameters
    ----------
    profile : Profile
        Radial brightness profile.
    harmonics : Azimuthal, optional
        Azimuthal pattern; axisymmetric by default.
    height : Height, optional
        Height of each ring above the plane; flat by default. Nothing is occulted.
    inc : float, default 0.0
        Inclination (degrees); 0 is face-on.
    pa : float, default 0.0
        Position angle of the major axis (degrees).
    blur_fwhm : float, optional
        Full width at half maximum of a Gaussian blur in the disc's plane (mas).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`. With `spectral_index` it must be a
        number, the flux at `wavel0`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    n_r : int, optional
        Number of rings; by default chosen from the parameters and the baselines, or 64 for a
        `RadialGP`.
    spectral_index : float or RadialFunction, optional
        The exponent α of a factor (λ / `wavel0`) ** α on each ring.
    wavel0 : float, optional
        Reference wavelength of `spectral_index` (m).

    Examples
    --------
    >>> disk = vg.MultipoleDisk(vg.GaussianRing(3.0, 0.5), vg.Harmonics(w=[0.3j]), inc=50, pa=30)
    >>> disk.get("profile.radius")
    3.0
    """

    profile: Profile
    harmonics: Azimuthal | None = None
    height: Height | None = None
    inc: Degrees = 0.0
    pa: Degrees = 0.0
    blur_fwhm: Mas | None = None
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    n_r: int | None = None
    spectral_index: float | RadialFunction | None = None
    wavel0: Wavelength[float | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if defaults := self._get_process_defaults():
            self.__dict__.update(self.set(list(defaults), defaults.values()).fields())

    def _get_process_defaults(self) -> dict[str, Any]:
        """Return the unset latents and radial ranges of the disc's Gaussian processes, by path."""
        defaults: dict[str, Any] = {}
        for path, part in self.walk():
            if isinstance(part, RadialGP):
                if part.z is None:
                    count = DEFAULT_GP_NODE_COUNT if self.n_r is None else self.n_r
                    defaults[f"{path}.z"] = create_zero_latents(count, "n_r, with a RadialGP,")
                elif self.n_r not in (None, size := np.size(part.z)):
                    raise VirgilError(
                        f"a RadialGP has a latent for each ring, so n_r must equal "
                        f"len({path}.z)={size}, got {self.n_r}"
                    )
        return defaults | get_range_defaults(self, self.radial_range)

    def radial_range(self) -> tuple[float, float]:
        """Return the radial range of the profile.

        Returns
        -------
        inner, outer : float
            Radii (mas).
        """
        return self.profile.extent()

    def radial_profile(self, r: ArrayLike) -> FloatArray:
        """Compute the azimuthal mean of the brightness, at `wavel0` and before any blur.

        Parameters
        ----------
        r : array_like
            Radii in the disc's plane (mas).

        Returns
        -------
        numpy.ndarray
            The brightness I (1/mas²), with the shape of `r`, normalised to ∫ 2πr I dr = 1.
        """
        radii = to_radii(r)
        return core.evaluate_radial_profile(self.handle, radii.ravel()).reshape(radii.shape)[()]

    def min_intensity(self, n_theta: int = 720) -> float:
        """Compute the minimum of the azimuthal pattern over all rings.

        Parameters
        ----------
        n_theta : int, default 720
            Number of azimuths to sample.

        Returns
        -------
        float
            The minimum brightness relative to its ring's mean. A negative value is unphysical.
        """
        return core.compute_min_intensity(self.handle, operator.index(n_theta))

    def suggest_n_r(self, data: Observations) -> int:
        """Compute an `n_r` that resolves the profile and the fringes. Only a `RadialGP` needs one.

        Parameters
        ----------
        data : OIData
            The data to be fitted.

        Returns
        -------
        int
            The number of rings.
        """
        half_width = 0.5 * bool(data.bandwidth)
        max_frequency = max(
            (table.baseline / (table.wavel - half_width * table.band)).max(initial=0)
            for table in (data[name] for name in data)
        )
        return core.suggest_ring_count(self.handle, float(np.radians(max_frequency / 3600e3)))


def get_range_defaults(
    disk: Component, get_range: Callable[[], tuple[float, float]]
) -> dict[str, float]:
    """Return the unset radial ranges of the Gaussian processes in `disk`, by path."""
    defaults: dict[str, float] = {}
    for path, part in disk.walk():
        if isinstance(part, RadialGPFunction | MultipoleKernel):
            if part.r_in is None and part.r_out is None:
                defaults[f"{path}.r_in"], defaults[f"{path}.r_out"] = get_range()
    return defaults


def bessel_jn(n: int, x: ArrayLike) -> FloatArray:
    """Evaluate the Bessel functions of the first kind J_0 to J_n.

    Parameters
    ----------
    n : int
        Highest order.
    x : array_like
        Real arguments.

    Returns
    -------
    numpy.ndarray
        The values, of shape (n + 1, *x.shape).
    """
    arguments = to_float_array(x, "x")
    values = core.compute_bessel_jn(operator.index(n), arguments.ravel())
    return values.reshape(n + 1, *arguments.shape)


def multipole_disk_cvis(
    u: ArrayLike,
    v: ArrayLike,
    r: ArrayLike,
    w: ArrayLike,
    inc: float = 0.0,
    pa: float = 0.0,
    blur_fwhm: float | None = None,
    c: ArrayLike | None = None,
    s: ArrayLike | None = None,
    height: ArrayLike | None = None,
) -> ComplexArray:
    """Compute the visibility of an explicit set of thin rings.

    Parameters
    ----------
    u, v : array_like
        East and North spatial frequencies (wavelengths), of the same shape.
    r : array_like
        Radius of each ring (mas).
    w : array_like
        Flux of each ring.
    inc : float, default 0.0
        Inclination (degrees); 0 is face-on.
    pa : float, default 0.0
        Position angle of the major axis (degrees).
    blur_fwhm : float, optional
        Full width at half maximum of a Gaussian blur in the disc's plane (mas).
    c, s : array_like, optional
        Cosine and sine coefficients of the linear form, of shape (M, rings); zeros by default.
    height : array_like, optional
        Height of each ring above the plane (mas).

    Returns
    -------
    numpy.ndarray
        The complex visibilities, with the shape of `u`.

    Raises
    ------
    VirgilError
        If the shapes of the arguments are inconsistent.
    """
    east, north = to_float_array(u, "u"), to_float_array(v, "v")
    if east.shape != north.shape:
        raise VirgilError(f"u and v must have the same shape, got {east.shape} and {north.shape}")
    radii, fluxes = to_radii(r).ravel(), np.atleast_1d(to_float_array(w, "w"))
    series = {
        k: np.atleast_2d(to_float_array(x, k)) for k, x in (("c", c), ("s", s)) if x is not None
    }
    zeros = np.zeros_like(next(iter(series.values()), np.zeros((0, radii.size))))
    inc, pa = map(float, to_float_array([inc, pa], "inc and pa", unit="deg"))
    blur = float(to_float_array(0.0 if blur_fwhm is None else blur_fwhm, "blur_fwhm", unit="mas"))
    heights = to_float_array(() if height is None else height, "height", unit="mas").ravel()
    cosines, sines = series.get("c", zeros), series.get("s", zeros)
    visibilities = core.compute_ring_visibilities(
        east.ravel(), north.ravel(), radii, fluxes, inc, pa, blur, cosines, sines, heights
    )
    return visibilities.reshape(east.shape)[()]
