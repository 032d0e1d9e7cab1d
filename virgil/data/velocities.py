"""The velocity of the observatory towards the target, relative to the solar system's barycentre.

It comes from ERFA, the library under astropy's coordinates, whose ephemeris is built in. UTC stands
in for both TDB and UT1, which errs by under 1 m/s and needs no table of the Earth's rotation.
"""

from dataclasses import replace

import numpy as np

from virgil.errors import VirgilError

from .contents import Contents, distribute_column, get_array_center
from .grouping import find_first_indices

VELOCITY_FRAMES = ("barycentric", "topocentric")
SPEED_OF_LIGHT = 299_792.458  # km/s
MJD_RANGE = (15_020.0, 88_069.0)  # the years 1900 to 2100, which the ephemeris covers


def set_velocity_frame(contents: Contents, frame: str) -> Contents:
    """Return a copy with the velocity frame `frame`."""
    if frame not in VELOCITY_FRAMES:
        raise VirgilError(f'velocity_frame must be "barycentric" or "topocentric", got {frame!r}.')
    return replace(contents, velocity_frame=frame)


def find_missing_input(contents: Contents) -> str:
    """Return what a barycentric correction needs and the data lack, or ""."""
    _, ra, dec = contents.target
    if ra == 0 or not abs(dec) <= 90:  # writers put a right ascension of 0 if they have none
        return "the target's coordinates"
    for columns in contents.points.values():
        if not MJD_RANGE[0] < columns["mjd"].min() <= columns["mjd"].max() < MJD_RANGE[1]:
            return "the dates of the observations"
    return ""


def get_velocity_frame(contents: Contents) -> str:
    """Return the frame in which the data measure a scene's lines."""
    return "topocentric" if find_missing_input(contents) else contents.velocity_frame


def compute_velocities(contents: Contents, setup: np.ndarray, mjd: np.ndarray) -> np.ndarray:
    """Return the barycentric correction (km/s) at each `setup` index and `mjd`.

    An unknown site is taken as the centre of the Earth, which errs by up to 0.46 km/s.
    """
    import erfa

    if missing_input := find_missing_input(contents):
        raise VirgilError(f"A barycentric velocity needs {missing_input}, which the data lack.")
    centers = np.array([get_array_center(x) or (0.0, 0.0, 0.0) for x in contents.setups])
    site = erfa.pvtob(*erfa.gc2gd(erfa.WGS84, centers[setup]), 0, 0, 0, erfa.era00(erfa.DJM0, mjd))
    direction = erfa.s2c(*np.radians(contents.target[1:]))
    return SPEED_OF_LIGHT * erfa.apcs13(erfa.DJM0, mjd, site)["v"] @ direction


def compute_epoch_velocities(contents: Contents) -> np.ndarray:
    """Return the barycentric correction (km/s) at each distinct MJD, in ascending order."""
    setup, mjd = contents.join_columns("setup", "mjd")
    epochs, first_indices = np.unique(mjd, return_index=True)
    return compute_velocities(contents, setup[first_indices], epochs)


def compute_doppler_factors(contents: Contents) -> dict[str, dict[str, np.ndarray]]:
    """Return the column `doppler_factor` of each observable: barycentric / observed wavelength.

    The points of a frame share one factor, so that they share their channels.
    """
    frame, setup, mjd = contents.join_columns("frame", "setup", "mjd")
    first_indices, inverse = find_first_indices(frame)
    velocities = compute_velocities(contents, setup[first_indices], mjd[first_indices])
    columns = {name: {"frame": table["frame"]} for name, table in contents.points.items()}
    distribute_column(columns.values(), "doppler_factor", 1 + velocities[inverse] / SPEED_OF_LIGHT)
    return columns
