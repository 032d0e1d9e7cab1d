"""The orbit search. Each row of `cells` is (frequency in 1/day, phase in cycles, eccentricity)."""

from typing import NamedTuple

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point, monitored_entry_point


class WeightedOrbits(NamedTuple):
    """One importance draw for each cell, along the first axis of every array."""

    log_weights: np.ndarray
    elements: np.ndarray
    """The columns are a_mas, inc, omega, Omega, k_primary and k_secondary."""
    zero_points: np.ndarray
    """The velocity zero point of each instrument, in km/s."""
    peak_indices: np.ndarray
    """The peak that each epoch is assigned, or -1 for an outlier."""


@entry_point
def build_orbit_problem(
    epochs: np.ndarray,
    peaks: np.ndarray,
    mean_separation: float,
    axis_range: np.ndarray,
    velocities: np.ndarray,
    half_range: float,
    amplitude_scale: float,
) -> Handle:
    """Build the likelihood of candidate positions and velocities.

    The rows of `epochs` are (time, time spread, log outlier density, peak count). Those of `peaks`
    are (dra, ddec, variance of dra, covariance, variance of ddec, weight), in order of epoch. Those
    of `velocities` are (time, value, error, 1 for the secondary, instrument index).
    """


@monitored_entry_point
def score_orbit_cells(problem: Handle, cells: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Estimate the log of the mean marginal likelihood over a box of `widths` about each cell."""


@monitored_entry_point
def draw_orbits(problem: Handle, cells: np.ndarray, seeds: np.ndarray) -> WeightedOrbits:
    """Draw the other elements at each cell. A weight is an unbiased marginal likelihood."""
