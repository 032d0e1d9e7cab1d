"""Absolute fluxes: photometry and spectral energy distributions."""

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


@entry_point
def build_photometry_term(
    scene: Handle,
    values: np.ndarray,
    errors: np.ndarray,
    wavel: np.ndarray,
    mjd: np.ndarray,
    filters: list[Handle | None],
    factors: np.ndarray,
    exponent: int,
) -> Handle:
    """Build a term whose values are `factors` F_λ at `wavel`, and vary as λ^`exponent` F_λ."""


@entry_point
def compute_component_fluxes(scene: Handle, wavel: np.ndarray, mjd: float) -> dict[str, np.ndarray]:
    """The flux of each member of a `System` by name, and the total under "". `mjd` may be NaN."""
