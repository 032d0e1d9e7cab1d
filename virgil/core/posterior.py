"""Posterior densities and their coordinates.

A `posterior` has a sampler's unconstrained coordinates. An `objective` has a best fit's, in which
each prior is flat or a unit normal. A `density` is either. `points` and `vectors` are matrix rows.
"""

from typing import Any, NamedTuple

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point, monitored_entry_point

PRIOR_KINDS = ("uniform", "log_uniform", "normal", "log_normal", "beta", "isotropic", "angle")


class PriorColumns(NamedTuple):
    """Views of the columns of a prior table, which has a row for each scalar parameter."""

    kind: np.ndarray
    """Indices into `PRIOR_KINDS`."""
    low: np.ndarray
    high: np.ndarray
    a: np.ndarray
    """The first shape parameter, such as a normal prior's mean."""
    b: np.ndarray
    """The second shape parameter, such as a normal prior's standard deviation."""


class FitCoordinates(NamedTuple):
    """A point in best-fit coordinates, and the bounds of those coordinates."""

    point: np.ndarray
    low: np.ndarray
    high: np.ndarray


def split_prior_table(table: np.ndarray) -> PriorColumns:
    """The columns of `table`, by name."""
    return PriorColumns(*table.T)


@entry_point
def build_posterior(likelihood: Handle, prior_table: np.ndarray) -> Handle:
    """Build the product of `likelihood` and the priors."""


@entry_point
def build_map_objective(posterior: Handle) -> Handle:
    """Build `posterior` in best-fit coordinates, with no Jacobian."""


@entry_point
def compute_log_density(density: Handle, point: np.ndarray) -> float:
    """The log density at `point`."""


@entry_point
def constrain_points(density: Handle, points: np.ndarray) -> np.ndarray:
    """The vector of free parameters at each point."""


@entry_point
def unconstrain_values(posterior: Handle, vector: np.ndarray, margin: float) -> np.ndarray:
    """The point of `vector`, moved at least the fraction `margin` inside any bounds."""


@entry_point
def convert_to_fit_coordinates(objective: Handle, vector: np.ndarray) -> FitCoordinates:
    """The point of `vector`, clamped to the bounds."""


@entry_point
def compute_fit_coordinates(objective: Handle, vectors: np.ndarray) -> np.ndarray:
    """The point of each vector, without clamping."""


@entry_point
def compute_value_derivatives(objective: Handle, point: np.ndarray) -> np.ndarray:
    """The derivative of each parameter with respect to its coordinate."""


@monitored_entry_point
def compute_fit_log_densities(objective: Handle, points: np.ndarray) -> np.ndarray:
    """The log of the likelihood times the normalised prior at each point, on threads."""


@entry_point
def compute_log_priors(objective: Handle, vectors: np.ndarray) -> np.ndarray:
    """The log prior density of each element of `vectors`, per unit of its parameter."""


@entry_point
def compute_fit_residuals(density: Handle, point: np.ndarray) -> np.ndarray:
    """The least-squares residuals over √temperature; all NaN if `point` is invalid."""


@entry_point
def compute_jacobian(density: Handle, point: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The derivatives of `compute_fit_residuals` with respect to `point[columns]`."""


@entry_point
def compute_prior_curvature(posterior: Handle, point: np.ndarray) -> np.ndarray:
    """The curvature that the priors and their transforms add to that of the residuals."""


@entry_point
def compute_curve_factor(posterior: Handle, curve: dict[str, Any], point: np.ndarray) -> np.ndarray:
    """The covariance factor σ L of the Gaussian process that `curve` describes."""


@entry_point
def build_whitened_density(
    posterior: Handle, center: np.ndarray, factor: np.ndarray, thread_count: int
) -> Handle:
    """Build `posterior` in z, where x = `center` + `factor` z. An empty `factor` means I."""


@monitored_entry_point
def compute_whitened_log_densities(whitened: Handle, points: np.ndarray) -> np.ndarray:
    """The log density at each point, on threads."""


@entry_point
def attach_reparameterizations(whitened: Handle, descriptions: list[dict[str, Any]]) -> Handle:
    """Copy `whitened`, with changes of variables that follow the whitening."""


@entry_point
def apply_reparameterizations(whitened: Handle, points: np.ndarray) -> np.ndarray:
    """Map each point to the posterior's coordinates."""


@entry_point
def invert_reparameterizations(whitened: Handle, points: np.ndarray) -> np.ndarray:
    """The inverse of `apply_reparameterizations`."""
