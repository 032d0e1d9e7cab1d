"""Scenes: visibilities, images, spectra and the quantities of single models."""

from typing import Any, NamedTuple

import numpy as np

from virgil.runtime import BorrowedArray, Handle

from .entry_points import entry_point
from .monitoring import call_cancellable


class StarFacets(NamedTuple):
    """The offset (mas) and brightness of each corner of each visible triangle."""

    east: np.ndarray
    north: np.ndarray
    brightness: np.ndarray


@entry_point
def build_node(specification: dict[str, Any]) -> Handle:
    """Build a node from {"type", "fields"}; named children are {"names", "parts"}."""


def fill_visibilities(
    output: np.ndarray, scene: Handle, *samples: np.ndarray, method: str = "auto"
) -> None:
    """Fill the 1-D `output`. `samples` are u, v, wavel, bandwidth (m) and mjd, of length 1 or n."""
    call_cancellable("fill_visibilities", output, scene, *map(BorrowedArray, samples), method)


def render_image(
    output: np.ndarray, scene: Handle, fov_mas: float, wavel: float, mjd: float | None
) -> None:
    """Render `scene` into `output`, the transpose of a C-ordered square image."""
    call_cancellable("render_image", output, scene, fov_mas, wavel, mjd)


@entry_point
def evaluate_spectrum(spectrum: Handle, wavelengths: np.ndarray) -> np.ndarray:
    """The flux at `wavelengths` (m)."""


@entry_point
def get_unphysical_reason(scene: Handle) -> str | None:
    """The constraint that `scene` violates, or None."""


@entry_point
def compute_brightness(image: Handle) -> np.ndarray:
    """The pixel fluxes of an `Image`, which sum to one."""


@entry_point
def compute_log_brightness(image: Handle) -> np.ndarray:
    """The unnormalised logarithms of the pixel fluxes of an `Image`."""


@entry_point
def get_tied_geometry(image: Handle, disk: Handle | None, disk_name: str) -> np.ndarray:
    """The geometry that the field of `image` takes from the component `disk`."""


@entry_point
def compute_polar_values(field: Handle) -> np.ndarray:
    """The values of a `MultipoleField` on its polar grid."""


@entry_point
def compute_star_facets(star: Handle, wavel: float) -> StarFacets:
    """The visible surface of a `GravityDarkenedStar` or a static `SpottedStar` at `wavel` (m)."""


@entry_point
def compute_spot_longitudes(star: Handle, mjd: float) -> np.ndarray:
    """The longitude (deg) of each spot of a `SpottedStar` at `mjd`."""


@entry_point
def compute_orbit_frame(orbit: Handle, mjd: np.ndarray) -> dict[str, np.ndarray]:
    """The offsets (mas) and frame angles (deg) of `orbit` at each `mjd`, by name."""


@entry_point
def compute_snapshot(attached: Handle, mjd: float) -> dict[str, Any]:
    """The values, by path, that move the component of `attached` to its position at `mjd`."""
