"""The evidence of a fit with many parameters, such as the latents of a Gaussian process."""

import itertools

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior

from ..optimization import (
    MAX_LEAST_SQUARES_SIZE,
    MIN_RELATIVE_CURVATURE,
    Objective,
    compute_projected_hessian,
    compute_triangular_factor,
)
from ..reparameterization.gaussian_processes import add_reparameterizations
from ..reparameterization.laplace import Laplace, approximate_posterior
from ..reparameterization.pilot import adapt_coordinates
from ..result import MAX_COVARIANCE_SIZE, FitResult
from .importance import (
    MIN_EFFECTIVE_SIZE,
    MIN_EFFICIENCY,
    LogDensity,
    adapt_mixture,
    draw_sample,
    extend_sample,
)
from .mixture import Mixture, normalize_log_weights
from .mode_masses import (
    MAX_MIXTURE_DIMENSION,
    MIN_APPROXIMATE_WEIGHT,
    LogEvidence,
    approximate_mode_weights,
)
from .partition import Partition
from .posterior_density import PosteriorDensity

COLUMNS_PER_BATCH = 1000
MAX_RESIDUAL_COUNT = 5000
PILOT_DRAW_COUNT = 1000
ROUND_COUNT = 4
EFFECTIVE_SIZE = 500


def estimate_whitened_evidence(modes: list[FitResult], rng: np.random.Generator) -> LogEvidence:
    """The sum over `modes`, each by importance sampling or, if that fails, by Laplace's method."""
    if len(modes) > 1:
        is_significant = approximate_mode_weights(modes) > MIN_APPROXIMATE_WEIGHT
        modes = list(itertools.compress(modes, is_significant))
    partition, can_sample = None, modes[0].posterior.ndim <= MAX_LEAST_SQUARES_SIZE
    if len(modes) > 1 and can_sample:
        density = PosteriorDensity(modes[0].posterior)
        mixture = density.build_mixture(density.approximate_modes(modes))
        partition = Partition(density, mixture, np.arange(len(modes)))
    estimates = []
    for region, mode in enumerate(modes):
        sampled_estimate = _sample_log_mass(mode, partition, region, rng) if can_sample else None
        estimates.append(sampled_estimate or (_approximate_log_mass(mode), np.inf))
    log_masses, errors = np.transpose(estimates)
    total = np.logaddexp.reduce(log_masses)
    if np.isinf(errors).any():
        return LogEvidence(total, np.inf, "laplace")
    return LogEvidence(
        total, np.hypot.reduce(normalize_log_weights(log_masses) * errors), "importance"
    )


def _sample_log_mass(
    mode: FitResult, partition: Partition | None, region: int, rng: np.random.Generator
) -> tuple[float, float] | None:
    """The log mass of `region` and its error, in whitened coordinates; None if the ESS is low."""
    posterior, size = mode.posterior, mode.posterior.ndim
    fixed_mask = posterior.where("is_hyperparameter")
    approximation = approximate_posterior(mode, fixed_mask)
    reparameterize = adapt_coordinates if fixed_mask.any() else add_reparameterizations
    whitening = reparameterize(approximation, posterior)
    log_density = build_whitened_density(posterior, whitening, partition, region)
    mixture = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None], np.zeros(size, bool))
    if size <= MAX_MIXTURE_DIMENSION:
        mixture, sample = adapt_mixture(log_density, mixture, lambda z: None, ROUND_COUNT, rng)
    else:
        sample = draw_sample(log_density, mixture, PILOT_DRAW_COUNT, rng)
    if sample.efficiency >= MIN_EFFICIENCY:
        sample = extend_sample(sample, log_density, mixture, EFFECTIVE_SIZE, rng)
    is_usable = sample.effective_size >= MIN_EFFECTIVE_SIZE
    return (sample.log_integral, sample.error) if is_usable else None


def build_whitened_density(
    posterior: Posterior, whitening: Laplace, partition: Partition | None, region: int
) -> LogDensity:
    """The posterior in the coordinates of `whitening`, whose integral is the mass of `region`."""
    handle = whitening.build_density(posterior.likelihood, 1)

    def compute_log_density(z: np.ndarray) -> np.ndarray:
        values = core.compute_whitened_log_densities(handle, z) + whitening.log_volume
        if partition is not None and (finite_indices := np.flatnonzero(np.isfinite(values))).size:
            vectors = posterior.constrain(
                whitening.unwhiten(z[finite_indices], posterior.likelihood)
            )
            values[finite_indices[partition.classify_vectors(vectors) != region]] = -np.inf
        return values

    return compute_log_density


def _approximate_log_mass(best: FitResult) -> float:
    """Laplace's approximation about the mode in unconstrained coordinates."""
    size = best.posterior.ndim
    if size > MAX_COVARIANCE_SIZE:
        if has_many_latents(best):
            return compute_latent_log_evidence(best)
        raise VirgilError(
            f"log_evidence takes at most {MAX_COVARIANCE_SIZE} parameters, got {size}"
        )
    approximation = approximate_posterior(best, max_dimension=MAX_COVARIANCE_SIZE)
    density = approximation.build_density_function(best.posterior, core.get_thread_count())
    value = density(np.zeros(size))[0] + approximation.log_volume + size / 2 * np.log(2 * np.pi)
    if size > MAX_LEAST_SQUARES_SIZE and not best.posterior.regularizers:
        return float(value)
    hessian = -compute_projected_hessian(density, np.zeros(size), np.eye(size))
    curvatures = np.linalg.eigvalsh(np.where(np.isnan(hessian), np.eye(size), hessian))
    return float(value - np.log(np.maximum(curvatures, MIN_RELATIVE_CURVATURE)).sum() / 2)


def has_many_latents(best: FitResult) -> bool:
    """Whether `best` has more latents than data, and nothing else is free or penalised."""
    posterior = best.posterior
    if best.vector.size <= MAX_LEAST_SQUARES_SIZE or posterior.regularizers:
        return False
    priors = core.split_prior_table(posterior.prior_table)
    is_latent = posterior.has_prior("normal") & np.isinf(priors.low) & np.isinf(priors.high)
    if not is_latent.all() or posterior.where("is_noise").any():
        return False
    residuals = core.compute_residuals(posterior.likelihood, best.vector).values
    return residuals.size <= min(best.vector.size, MAX_RESIDUAL_COUNT)


def compute_latent_log_evidence(best: FitResult) -> float:
    """Laplace's approximation, with det(1 + JᵀJ) computed as the smaller det(1 + JJᵀ)."""
    objective = Objective(best.posterior)
    point = objective.to_point(best.vector)
    factor = np.eye(core.compute_fit_residuals(objective.handle, point).size)
    for columns in itertools.batched(range(point.size), COLUMNS_PER_BATCH, strict=False):
        jacobian = core.compute_jacobian(objective.handle, point, np.array(columns))
        factor = compute_triangular_factor(np.concatenate([factor, jacobian.T]))
    return float(best.log_posterior - np.log(np.abs(np.diag(factor))).sum())
