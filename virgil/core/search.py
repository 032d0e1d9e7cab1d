"""The searches for modes and for companions. Offsets are in mas, and `points` are matrix rows."""

from typing import NamedTuple

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point, monitored_entry_point


class LocalMinima(NamedTuple):
    """The results of local fits. The first axis of each array is the start."""

    points: np.ndarray
    costs: np.ndarray
    converged: np.ndarray
    evaluation_counts: np.ndarray
    hessians: np.ndarray
    """Gauss-Newton Hessians of the free columns, each flattened."""


class CompanionFits(NamedTuple):
    """The minimum χ² and its flux at each position, and χ² with no companion."""

    chi2: np.ndarray
    flux: np.ndarray
    null_chi2: float


class NullSearches(NamedTuple):
    """For each noise realisation, the maximum and the sum of squares of its signal-to-noise map."""

    maxima: np.ndarray
    sums_of_squares: np.ndarray


@entry_point
def build_search_cost(
    objective: Handle, groups: np.ndarray, data_counts: np.ndarray, is_included: np.ndarray
) -> Handle:
    """Build the global search's cost. `groups` gives each residual's index in the other arrays."""


@entry_point
def evaluate_costs(monitor: Handle, cost: Handle, points: np.ndarray) -> np.ndarray:
    """The cost at each point."""


@entry_point
def evaluate_search_residuals(cost: Handle, points: np.ndarray) -> np.ndarray:
    """The residuals at each point, as rows; NaN where a point is invalid."""


@entry_point
def minimize_costs(
    monitor: Handle,
    cost: Handle,
    starts: np.ndarray,
    columns: np.ndarray,
    max_iterations: int,
    tolerance: float,
) -> LocalMinima:
    """Run Levenberg-Marquardt on `columns` from each row of `starts`."""


@entry_point
def build_companion_scan(
    likelihood: Handle,
    vector: np.ndarray,
    noise_vector: np.ndarray,
    basis: np.ndarray,
    prior_residuals: np.ndarray,
) -> Handle:
    """Linearise about `vector`, with the noise parameters of `noise_vector`.

    `basis` has a row for each residual, then one for each of `prior_residuals`.
    """


@monitored_entry_point
def fit_companion_fluxes(
    scan: Handle, dra: np.ndarray, ddec: np.ndarray, linear_flux: float, max_flux: float
) -> CompanionFits:
    """Fit a flux at each position. The response is linear in fluxes up to `linear_flux`."""


@monitored_entry_point
def compute_injected_fluxes(
    scan: Handle,
    dra: np.ndarray,
    ddec: np.ndarray,
    signal_to_noise: float,
    initial_flux: float,
    max_flux: float,
) -> np.ndarray:
    """At each position, the flux of an injected companion that has `signal_to_noise`."""


@monitored_entry_point
def run_null_searches(
    scan: Handle,
    dra: np.ndarray,
    ddec: np.ndarray,
    roles: np.ndarray,
    linear_flux: float,
    loadings: np.ndarray,
    clusters: np.ndarray,
    count: int,
    seed: int,
) -> NullSearches:
    """Search `count` noise realisations, correlated within `clusters` by `loadings`.

    `roles` has the axes (ddec, dra): 2 searches a cell, 1 uses it as a neighbour, 0 skips it.
    """
