"""Line discs."""

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


@entry_point
def compute_velocity_field(disk: Handle, dra: np.ndarray, ddec: np.ndarray) -> np.ndarray:
    """The line-of-sight velocity (km/s) of `disk` at each position (mas); NaN outside it."""


@entry_point
def compute_line_flux(disk: Handle, wavelengths: np.ndarray) -> np.ndarray:
    """The flux of `disk` at `wavelengths` (m)."""
