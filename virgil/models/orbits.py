"""Binary orbits, and components that follow them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.expressions.expression import contains_expression
from virgil.parameters.metadata import Days, Degrees, FloatArray, Mas, Mjd, Part, Setting, Unit
from virgil.parameters.node import Node, node
from virgil.parameters.paths import find_nodes, get_children
from virgil.parameters.validation import to_float_array
from virgil.units import convert_units

from .component import Component

POSITION_COLUMNS = ("dra", "ddec", "dz")

type Speed = Annotated[float, Unit("km/s")]
type AstronomicalUnits = Annotated[float, Unit("au")]
type SolarMasses = Annotated[float, Unit("solMass")]


@node
class KeplerOrbit(Node):
    """The Keplerian orbit of a secondary about its primary.

    Fits and posteriors also report the time of periastron `t_peri` (MJD), and what the velocity
    amplitudes and the parallax determine. Two of the three give the third, `a_au`, `mass_total`,
    `mass_primary` and `mass_secondary` (M☉). `parallax` alone gives `a_au` and `mass_total`, and
    one amplitude alone gives `mass_function` (M☉).

    Parameters
    ----------
    period : float
        Orbital period (days).
    dt_peri : float
        Time of periastron (days after `t_ref`).
    ecc : float
        Eccentricity, in [0, 1).
    inc : float
        Inclination (degrees). Below 90 the position angle increases with time.
    omega : float
        The secondary's argument of periastron (degrees). Add 180 to a spectroscopic orbit's.
    Omega : float
        Position angle of the node at which the secondary recedes (degrees).
    a_mas : float
        Semimajor axis of the relative orbit (mas).
    t_ref : float, default 0.0
        Reference time (MJD), preferably near the data. Never fitted.
    k_primary, k_secondary : float, optional
        Semi-amplitudes of the stars' radial velocities (km/s).
    gamma : float, default 0.0
        Systemic velocity (km/s), positive when receding.
    omega_dot : float, default 0.0
        Apsidal motion (degrees a day). `omega` applies at the time of periastron, and `period` is
        the time between periastra.
    parallax : float, optional
        Parallax (mas). Omit it if both amplitudes are given, since they determine it.
    """

    period: Days
    dt_peri: Days
    ecc: float
    inc: Degrees
    omega: Degrees
    Omega: Degrees
    a_mas: Mas
    t_ref: Setting[Mjd] = 0.0
    k_primary: Speed | None = None
    k_secondary: Speed | None = None
    gamma: Speed = 0.0
    omega_dot: Annotated[float, Unit("deg/d")] = 0.0
    parallax: Mas | None = None

    # The units of the derived quantities.
    t_peri: ClassVar[Mjd]
    a_au: ClassVar[AstronomicalUnits]
    mass_function: ClassVar[SolarMasses]
    mass_total: ClassVar[SolarMasses]
    mass_primary: ClassVar[SolarMasses]
    mass_secondary: ClassVar[SolarMasses]

    def unphysical_reason(self) -> str | None:
        """Explain why the elements are impossible.

        Returns
        -------
        str or None
            The violated constraint, or None if the orbit is physical.
        """
        return core.get_unphysical_reason(self.handle)

    def radial_velocities(self, mjd: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Compute the radial velocities of both stars.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Times (MJD).

        Returns
        -------
        primary, secondary : numpy.ndarray
            Velocities (km/s), positive when receding, with the shape of `mjd`. They are NaN for a
            star whose amplitude is unknown.
        """
        times = to_float_array(mjd, "mjd", unit="MJD")
        motion = core.compute_orbit_motion(self.handle, "", True, times.ravel())
        return motion.primary.reshape(times.shape)[()], motion.secondary.reshape(times.shape)[()]

    def relative(self, mjd: ArrayLike) -> tuple[FloatArray, ...]:
        """Compute the secondary's position relative to the primary.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Times (MJD).

        Returns
        -------
        dra, ddec, dz : numpy.ndarray
            Offsets East, North and away from the observer (mas), with the shape of `mjd`.
        """
        columns = self._compute_columns(mjd)
        return tuple(columns[name] for name in POSITION_COLUMNS)

    def separation_pa(self, mjd: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Compute the secondary's separation and position angle.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Times (MJD).

        Returns
        -------
        separation, pa : numpy.ndarray
            Separation (mas) and position angle (degrees), with the shape of `mjd`.
        """
        columns = self._compute_columns(mjd)
        return np.hypot(columns["dra"], columns["ddec"]), columns["line_pa"]

    def frame(self, mjd: ArrayLike) -> dict[str, FloatArray]:
        """Compute the angles that `Attached` can bind.

        Parameters
        ----------
        mjd : array_like or astropy.time.Time
            Times (MJD).

        Returns
        -------
        dict of str to numpy.ndarray
            The angles (degrees) by name, with the shape of `mjd`.
        """
        columns = sorted(self._compute_columns(mjd).items())
        return {name: column for name, column in columns if name not in POSITION_COLUMNS}

    def _compute_columns(self, mjd: ArrayLike) -> dict[str, FloatArray]:
        times = to_float_array(mjd, "mjd", unit="MJD")
        columns = core.compute_orbit_frame(self.handle, times.ravel())
        return {name: column.reshape(times.shape)[()] for name, column in columns.items()}


@node
class Attached(Component):
    """A component that follows an orbit whose primary is at the origin.

    Each sample of the data is modelled at its time of observation. If the orbit has velocity
    amplitudes, the component's lines and tabulated spectra are Doppler shifted.

    Parameters
    ----------
    component : Component
        The moving component. Its `dra` and `ddec` add to the orbital position.
    orbit : KeplerOrbit or str
        The orbit, or the name of another `Attached` in the same `System`, whose orbit it shares.
    anchor : {"secondary", "primary"} or float, default "secondary"
        The body to follow, or a fraction of the distance from the primary to the secondary.
    bind : dict of str to str, optional
        Maps angles of the component to angles of `orbit.frame`, as in `{"pa": "line_pa"}`. The
        frame has `line_pa`, `towards_primary`, `line_tilt`, `node_pa`, `inc` and `apparent_inc`. An
        angle bound to `az_pas` is measured on the sky, and is deprojected.
    offsets : dict of str to float, optional
        Angles added to the bound angles (degrees), as in `{"pa": 10}`. Each is a parameter, and is
        0 by default.
    """

    component: Component
    orbit: Part
    anchor: Part = "secondary"
    bind: Part = None
    offsets: Annotated[Part, Unit("deg")] = None

    _modifies_children = property(lambda self: self.bind is not None)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name in ("bind", "offsets"):
            if not isinstance(value := getattr(self, name), Mapping | None):
                raise VirgilError(f"Attached.{name} must be a dict keyed by angle, got {value!r}")
        degrees = convert_units(self.offsets or {}, "deg", "Attached.offsets")
        offsets = dict.fromkeys(self.bind or (), 0.0)
        offsets |= {
            name: x
            for name, x in degrees.items()
            if contains_expression(x) or not np.array_equal(x, 0)
        }
        self.__dict__.update(bind=self.bind or None, offsets=offsets or None)
        super().__post_init__()
        if not isinstance(self.orbit, KeplerOrbit | str):
            raise VirgilError(
                f"Attached.orbit must be a KeplerOrbit, or a sibling's name, got {self.orbit!r}"
            )

    def at(self, mjd: float) -> Component:
        """Return a snapshot of the component at one time.

        Parameters
        ----------
        mjd : float or astropy.time.Time
            Time (MJD).

        Returns
        -------
        Component
            `component`, with its position and its bound angles set for that time.
        """
        scene, time = apply_orbital_motion(self._fold_at(mjd), mjd), _convert_time(mjd)
        snapshot = scene.component.at(mjd)
        changes = core.compute_snapshot(scene.set("component", snapshot).handle, time)
        return snapshot.set(list(changes), changes.values())


def apply_orbital_motion[C: Component](scene: C, mjd: float) -> C:
    """`scene` with its Doppler shifts and reflex motions at `mjd`, and so without amplitudes.

    Each `Attached` that names a sibling gets a copy of that sibling's orbit.
    """
    changes: dict[str, Any] = {}
    for prefix, component in find_nodes(scene, Component):
        siblings = get_children(component)
        for name, child in siblings.items():
            if isinstance(child, Attached) and isinstance(child.orbit, str):
                if isinstance(sibling := siblings.get(child.orbit), Attached):
                    changes[f"{prefix}{name}.orbit"] = sibling.orbit
    scene = scene.set(list(changes), changes.values())
    amplitudes = {
        prefix + name: None
        for prefix, orbit in find_nodes(scene, KeplerOrbit)
        for name in ("k_primary", "k_secondary")
        if getattr(orbit, name) is not None
    }
    if not amplitudes:
        return scene
    values, parameters = (
        core.compute_motion_changes(scene.handle, _convert_time(mjd)),
        scene.parameters(),
    )
    changes = {path: value for path, value in values.items() if path in parameters} | amplitudes
    return scene.set(list(changes), changes.values())


def _convert_time(mjd: Any) -> float:
    time = to_float_array(mjd, "mjd", unit="MJD")
    if time.ndim:
        raise VirgilError(
            f"mjd must be a scalar, got shape {time.shape}; for several, use model(mjd=...)"
        )
    return float(time)
