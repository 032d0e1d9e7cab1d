"""Short chains that fit a Gaussian process's coordinates to its typical set.

The mode approximates that set poorly: the scales are fixed there, and the intensities at faint
radii are bounded on one side only.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.progress import show_progress_bar

from ..engines import Chains, SamplerConfig, run_chains
from ..sampling.angles import unwrap_angles
from ..sampling.diagnostics import compute_rhat_and_ess
from .gaussian_processes import add_reparameterizations, fit_coordinates
from .laplace import MAX_WHITENED_DIMENSION, Laplace
from .linearization import Transform
from .process_layout import describe_processes


class PilotRound(NamedTuple):
    """The length of each chain of one round, and the settings of the fit to its draws."""

    tune: int
    draws: int
    max_depth: int
    jacobian_count: int
    variance_exponent: float
    """The next round's variance, in units of the inverse curvature, is the draws' to this power."""


# Along a curved ridge the draws spread further than the curvature implies. NUTS ends a trajectory
# when the many Gaussian directions make a U-turn, so crossing a ridge needs an exponent above 1.
PILOT_ROUNDS = (
    PilotRound(50, 40, 5, 6, 0.5),
    PilotRound(25, 75, 5, 10, 1.0),
    PilotRound(25, 175, 5, 24, 1.25),
    PilotRound(25, 175, 7, 24, 1.25),
)
MIN_ROUND_COUNT = 3
MIN_PILOT_ESS = 30
"""With a lower ESS the draws underestimate a parameter's variance, so another round follows."""
MAX_EXCESS_SCALE = 1.25
"""Relative to the draws' standard deviation. The step size is inversely proportional to it."""
CHAIN_COUNT = 2
TARGET_ACCEPT = 0.85
SEED = 0
"""The coordinates depend only on the problem, and not on the seed of the chains that use them."""


PROBE_LENGTHS = 60, 60, 5
"""The tuning steps, draws and maximum tree depth of a chain that compares two modes."""
MAX_LOG_MASS_DEFICIT = 25.0
"""A mode this far below the largest log mass is negligible, given a pilot estimate's error."""


class Pilot(NamedTuple):
    """Coordinates, and the draws to which they were fitted."""

    whitening: Laplace
    z: np.ndarray
    """In the coordinates of `whitening`: (chain, draw, coordinate)."""
    log_mass: float
    """The mode's log mass, up to a constant, if it were a unit normal in these coordinates."""


def needs_pilot(posterior: Posterior) -> bool:
    """Whether `posterior` has a process whose coordinates pilot chains can fit."""
    is_small = posterior.ndim <= MAX_WHITENED_DIMENSION
    return bool(is_small and posterior.data_sets and describe_processes(posterior))


def adapt_coordinates(laplace: Laplace, posterior: Posterior) -> Laplace:
    """`laplace` with coordinates from pilot chains, if `needs_pilot`."""
    if not needs_pilot(posterior):
        return laplace
    return _run_pilot(laplace, posterior, -np.inf, False).whitening


def adapt_modes(
    posterior: Posterior,
    vectors: Mapping[int, np.ndarray],
    approximate_mode: Callable[[int], Laplace],
    progress: bool,
) -> dict[int, Laplace]:
    """Coordinates for each optimum that needs separate chains, by its key in `vectors`.

    `vectors` has the parameter values of each optimum, best first, and `approximate_mode(key)`
    returns its Laplace approximation. Many optima of a process share one typical set, so one is
    omitted if a short chain from it reaches an earlier one's draws, or if its mass is negligible.
    """
    pilots: dict[int, Pilot] = {}
    min_log_mass = -np.inf
    for key, vector in vectors.items():
        if not any(_has_same_typical_set(vector, x, posterior, progress) for x in pilots.values()):
            pilot = _run_pilot(approximate_mode(key), posterior, min_log_mass, progress)
            pilots[key] = pilot
            min_log_mass = max(min_log_mass, pilot.log_mass - MAX_LOG_MASS_DEFICIT)
    return {key: pilot.whitening for key, pilot in pilots.items() if pilot.log_mass >= min_log_mass}


def _run_pilot(
    laplace: Laplace, posterior: Posterior, min_log_mass: float, progress: bool
) -> Pilot:
    """Fit coordinates in `PILOT_ROUNDS`. Stop early if the mode's mass is under `min_log_mass`."""
    rng = np.random.default_rng(SEED)
    starts = 0.01 * rng.standard_normal((CHAIN_COUNT, posterior.ndim))
    whitening = add_reparameterizations(laplace, posterior)
    round_draws: list[np.ndarray] = []
    for round_number, settings in enumerate(PILOT_ROUNDS, 1):
        lengths = settings.tune, settings.draws, settings.max_depth
        description = f"Pilot chains, round {round_number}"
        chains = _run_round(posterior, whitening, starts, lengths, rng, description, progress)
        log_mass = chains.stats["lp"].mean() + whitening.log_volume
        if round_number <= MIN_ROUND_COUNT:  # the earlier rounds are burn-in
            round_draws.clear()
        round_draws.append(whitening.unwhiten(chains.z, posterior.likelihood))
        draws = np.concatenate(round_draws, axis=1)
        rows = draws.reshape(-1, posterior.ndim)
        whitening, informed_basis = fit_coordinates(
            laplace, posterior, rows, settings.jacobian_count
        )
        z = _whiten(whitening, posterior, rows)
        whitening = _rescale_factor(whitening, z, informed_basis, settings.variance_exponent, rng)
        z = _whiten(whitening, posterior, rows).reshape(draws.shape)
        starts = z[:, -1]
        if round_number > 1 and log_mass < min_log_mass:
            break
        if round_number >= MIN_ROUND_COUNT:
            ess = compute_rhat_and_ess(unwrap_angles(posterior, posterior.constrain(draws)))[1]
            if ess.min() >= MIN_PILOT_ESS:
                break
    return Pilot(whitening, z, log_mass)


def _run_round(
    posterior: Posterior,
    whitening: Laplace,
    starts: np.ndarray,
    lengths: tuple[int, int, int],
    rng: np.random.Generator,
    description: str,
    progress: bool,
) -> Chains:
    """Run a chain from each row of `starts`. `lengths` is (tuning steps, draws, tree depth)."""
    (tune, draw_count, max_depth), seeds = lengths, rng.integers(2**31, size=len(starts)).tolist()
    settings = draw_count, tune, TARGET_ACCEPT, max_depth, "diagonal"
    with show_progress_bar(
        description, len(starts) * (tune + draw_count), progress
    ) as report_progress:
        return run_chains(
            SamplerConfig(posterior, whitening, "nutpie", starts, seeds, *settings), report_progress
        )


def _whiten(whitening: Laplace, posterior: Posterior, draws: np.ndarray) -> np.ndarray:
    """The inverse of `whitening.unwhiten`, for the rows of `draws`."""
    handle = core.build_posterior(posterior.likelihood, whitening.prior_table)
    offsets = Transform(handle, whitening.reparameterizations).invert(draws) - whitening.center
    return np.linalg.solve(whitening.factor, offsets.T).T


def _has_same_typical_set(
    vector: np.ndarray, pilot: Pilot, posterior: Posterior, progress: bool
) -> bool:
    """Whether a short chain from the parameter values `vector` joins the draws of `pilot`."""
    whitening = pilot.whitening
    starts = _whiten(
        whitening, posterior, core.unconstrain_values(posterior.handle, vector, 1e-2)[None]
    )
    density = whitening.build_density_function(posterior)
    if not np.isfinite(density(starts[0])[0]):
        return False
    settings = PROBE_LENGTHS, np.random.default_rng(SEED), "Comparing modes", progress
    first_half, second_half = np.array_split(
        _run_round(posterior, whitening, starts, *settings).z[0], 2
    )
    # The chain's first half finds the direction that separates it most, and the second tests it.
    draws = pilot.z.reshape(-1, posterior.ndim)
    direction = first_half.mean(axis=0) - draws.mean(axis=0)
    return bool((second_half @ direction).min() < (draws @ direction).max())


def _rescale_factor(
    whitening: Laplace,
    z: np.ndarray,
    informed_basis: np.ndarray,
    exponent: float,
    rng: np.random.Generator,
) -> Laplace:
    """Scale up `whitening` where the variance of the rows of `z` exceeds the sampling noise.

    The widest directions are estimated in the whole space, because they can have large components
    in latents that the data do not inform. Narrower ones are then estimated in the span of
    `informed_basis`, where the noise is lower.
    """
    size = z.shape[1]
    root = _estimate_spiked_root(z, np.eye(size))
    root = root @ _estimate_spiked_root(np.linalg.solve(root, z.T).T, informed_basis)
    axes, deviations, _ = np.linalg.svd(root)
    scales = np.minimum(deviations**exponent, MAX_EXCESS_SCALE * deviations)
    # A random rotation equalises the axes, so that diagonal tuning does not undo the scaling.
    rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
    return dataclasses.replace(
        whitening,
        factor=whitening.factor @ (axes * scales) @ axes.T @ rotation,
        log_volume=whitening.log_volume + float(np.log(scales).sum()),
    )


def _estimate_spiked_root(z: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """A root of the covariance of the rows of `z`, estimated in the span of `basis`.

    It is the identity, except along the eigenvectors whose variance exceeds the sampling noise.
    """
    draw_count, size = z.shape
    variances, axes = np.linalg.eigh(basis.T @ z.T @ z @ basis / draw_count)
    axes = basis @ axes
    marchenko_pastur_edge = (1 + np.sqrt(variances.size / draw_count)) ** 2
    deviations = np.sqrt(np.where(variances > marchenko_pastur_edge, variances, 1.0))
    return np.eye(size) + (axes * (deviations - 1)) @ axes.T
