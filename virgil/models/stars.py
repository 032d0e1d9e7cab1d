"""Rotating stars: rapid rotators and spotted stars."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import (
    Days,
    Degrees,
    Kelvin,
    Mas,
    Mjd,
    Setting,
    Unit,
    Vector,
    Wavelength,
)
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.spectra import H_BAND, Flux, Spectrum

from .component import Component

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@node
class GravityDarkenedStar(Component):
    """A rapid rotator with the shape and gravity darkening of Espinosa Lara & Rieutord (2011).

    Fits and posteriors also report `diam_pole` (mas), `oblateness`, `beta`, `omega_roche` and,
    with `t_pole`, `t_eq` (K). `parallax` adds `radius_eq` and `radius_pole` (R☉) and, with
    `t_pole`, `luminosity` (L☉) and `t_eff` (K). `period` then adds `v_eq` and `vsini` (km/s),
    `mass` (M☉) and `logg_pole` (cgs).

    Parameters
    ----------
    diam_eq : float
        Equatorial diameter (mas).
    omega : float, default 0.0
        Rotation rate divided by the Keplerian rate at the equator, in [0, 1).
    inc : float, default 90.0
        Inclination (degrees); 0 is pole-on.
    pa : float, default 0.0
        Position angle of the visible pole (degrees).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`. With `t_pole` it must be a number, the
        flux at `wavel0`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    n_lat : int, optional
        Replaces the exact surface by a triangle mesh with this many rings, from 4 to 512.
    t_pole : float, optional
        Polar temperature (K). If set, the surface radiates as a black body at the local
        temperature; otherwise the brightness is independent of wavelength.
    wavel0 : float, default 1.65e-6
        Reference wavelength of `flux` (m), used with `t_pole`.
    u : array_like, default ()
        Coefficients of the limb darkening 1 - Σ uₙ (1 - μ)ⁿ.
    beta : float, optional
        Gravity-darkening exponent, in [0, 0.5]. If set, T ∝ g^β replaces the law of Espinosa Lara &
        Rieutord.
    parallax : float, optional
        Parallax (mas). It sets the scale of derived quantities, and does not change visibilities.
    period : float, optional
        Rotation period (days). It requires `parallax`, and does not change visibilities.
    """

    diam_eq: Mas
    omega: float = 0.0
    inc: Degrees = 90.0
    pa: Degrees = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    n_lat: int | None = None
    t_pole: Kelvin | None = None
    wavel0: Wavelength[float] = H_BAND
    u: Vector = ()
    beta: float | None = None
    parallax: Mas | None = None
    period: Days | None = None

    # The units of derived quantities.
    diam_pole: ClassVar[Mas]
    t_eq: ClassVar[Kelvin]
    radius_eq: ClassVar[Annotated[float, Unit("solRad")]]
    radius_pole: ClassVar[Annotated[float, Unit("solRad")]]
    luminosity: ClassVar[Annotated[float, Unit("solLum")]]
    t_eff: ClassVar[Kelvin]
    v_eq: ClassVar[Annotated[float, Unit("km/s")]]
    vsini: ClassVar[Annotated[float, Unit("km/s")]]
    mass: ClassVar[Annotated[float, Unit("solMass")]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.t_pole is not None and isinstance(self.flux, Spectrum):
            raise VirgilError(
                "GravityDarkenedStar.flux must be a number, the flux at wavel0, because t_pole "
                f"determines the spectrum; got {self.flux!r}"
            )

    # The return type is quoted so that reading the annotations does not need matplotlib.
    def plot_surface(
        self, ax: Any = None, cmap: str = "plasma", wavel: float | None = None
    ) -> "Axes":  # noqa: UP037
        """Plot the visible surface; see `virgil.plots.plot_surface`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to plot on; a new figure's by default.
        cmap : str, default "plasma"
            Name of a matplotlib colour map.
        wavel : float, optional
            Wavelength (m); `wavel0` by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from virgil.plots.surface import plot_surface

        return plot_surface(self, ax, cmap, wavel)


@node
class SpottedStar(Component):
    """A rotating, limb-darkened sphere with circular spots.

    The brightness is μ^alpha Π [1 - (1 - contrast) s], where s = ½ erfc[(γ - radius)/(√2
    edge_sigma)] and γ is the angle from a spot's centre. Each sample of the data is modelled at its
    time of observation.

    Parameters
    ----------
    diam : float
        Diameter (mas).
    inc : float
        Angle from the line of sight to the star's north pole (degrees). Below 90 the star turns
        anticlockwise on the sky, and above 90 clockwise.
    pa : float
        Position angle of the north pole (degrees).
    period : float or None
        Rotation period of the equator (days), or None for a static star.
    t_ref : float, default 0.0
        Time (MJD) at which longitude 0 faces the observer. To fit `period`, set it near the middle
        of the observations.
    alpha : float, default 0.0
        Limb-darkening exponent, in [-0.5, 20].
    latitudes, longitudes : array_like, default ()
        Centre of each spot at `t_ref` (degrees). Longitudes increase with the rotation.
    radii : array_like, default ()
        Angular radius of each spot (degrees), in [0, 90].
    contrasts : array_like, default ()
        Brightness of each spot relative to the photosphere's: 0 is black, and above 1 is bright.
    edge_sigma : float, default 3.0
        Width of the spots' edges (degrees), in [0.1, 20].
    shear : float, default 0.0
        Differential rotation: the rate at latitude b is proportional to 1 - shear sin² b.
    flux : float or Spectrum, default 1.0
        Flux of the unspotted star, relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    tolerance : float, default 1e-6
        Largest error in the visibility, in [1e-6, 1e-3]. A larger one is faster.

    Examples
    --------
    >>> spot = {"latitudes": [20], "longitudes": [0], "radii": [15], "contrasts": [0.4]}
    >>> star = vg.SpottedStar(3.0, 60, 0, period=40, t_ref=60000, **spot)
    >>> star.at(60010).longitudes
    array([90.])
    """

    diam: Mas
    inc: Degrees
    pa: Degrees
    period: Days | None
    t_ref: Mjd = 0.0
    alpha: float = 0.0
    latitudes: Annotated[Vector, Unit("deg")] = ()
    longitudes: Annotated[Vector, Unit("deg")] = ()
    radii: Annotated[Vector, Unit("deg")] = ()
    contrasts: Vector = ()
    edge_sigma: Degrees = 3.0
    shear: float = 0.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    tolerance: Setting[float] = 1e-6

    parallel_arrays: ClassVar[tuple[str, ...]] = ("latitudes", "longitudes", "radii", "contrasts")
    """The fields that have one element for each spot. The global search moves spots one by one."""

    def at(self, mjd: float) -> Component:
        """Return a snapshot of the star at one time.

        Parameters
        ----------
        mjd : float or astropy.time.Time
            Time (MJD).

        Returns
        -------
        SpottedStar
            A star without a `period`, whose `longitudes` are those at that time.
        """
        time = to_float_array(mjd, "mjd", unit="MJD")
        if time.ndim:
            raise VirgilError(
                f"mjd must be a scalar, got shape {time.shape}; for several, use model(mjd=...)"
            )
        star = self._fold_at(mjd)
        longitudes = core.compute_spot_longitudes(star.handle, float(time))
        return star.set(["longitudes", "period", "t_ref"], [longitudes, None, float(time)])
