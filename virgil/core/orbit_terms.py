"""Velocities and positions of the orbit at a path, which is empty if the scene is the orbit."""

from typing import Any, NamedTuple

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


class OrbitMotion(NamedTuple):
    """The secondary's offset (mas), and each star's velocity (km/s; NaN without its amplitude)."""

    dra: np.ndarray
    ddec: np.ndarray
    primary: np.ndarray
    secondary: np.ndarray


@entry_point
def build_velocity_term(
    path: str,
    mjd: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    is_secondary: np.ndarray,
    fixed_offsets: np.ndarray,
    offset_indices: np.ndarray,
) -> Handle:
    """Build the term of radial velocities. Points of one index >= 0 share a marginalised offset."""


@entry_point
def build_astrometry_term(
    path: str,
    is_barycentric: bool,
    mjd: np.ndarray,
    dra: np.ndarray,
    ddec: np.ndarray,
    covariances: np.ndarray,
) -> Handle:
    """Build the term of positions. Each row of `covariances` is (East², East × North, North²)."""


@entry_point
def compute_orbit_motion(
    scene: Handle, path: str, is_barycentric: bool, mjd: np.ndarray
) -> OrbitMotion:
    """The offsets and velocities at each `mjd`, including the motions of a hierarchy."""


@entry_point
def compute_motion_changes(scene: Handle, mjd: float) -> dict[str, Any]:
    """The values, by path, that apply the Doppler shifts and the reflex motions at `mjd`."""
