"""Nested sampling by nautilus (Lange 2023): a check that needs neither modes nor gradients."""

import numpy as np

from virgil.likelihood.posterior import Posterior

from ..evidences.importance import ImportanceSample
from ..evidences.mixture import normalize_log_weights
from ..evidences.mode_masses import LogEvidence, list_modes
from ..result import FitResult
from .mode_draws import PosteriorDraws, combine_strata
from .strata import Stratum, SurveyedModes, order_regions

MIN_DIMENSION = 2
"""nautilus needs two coordinates, so a one-parameter model gets an unused one."""


def draw_nested(fit_result: FitResult, shape: tuple[int, int], seed: int) -> PosteriorDraws:
    """Draws of `fit_result.posterior` with the axes `shape`. Its modes only label them."""
    posterior = fit_result.posterior
    sample = run_nested_sampling(posterior, shape[0] * shape[1], seed)
    regions, best_region = np.zeros(len(sample.points), int), 0
    if surveyed_modes := SurveyedModes.from_modes(list_modes(fit_result), seed):
        regions = surveyed_modes.partition.classify_vectors(sample.points)
        best_region = surveyed_modes.best_region
    weights = np.bincount(regions, sample.weights)
    strata = [
        Stratum(
            weights[region],
            vectors=sample.points[regions == region],
            vector_weights=normalize_log_weights(sample.log_weights[regions == region]),
        )
        for region in order_regions(weights, best_region)
    ]
    evidence = LogEvidence(sample.log_integral, sample.effective_size**-0.5, "nested")
    return combine_strata(posterior, strata, evidence, shape, np.random.default_rng([seed, 1]))


def run_nested_sampling(
    posterior: Posterior, effective_size: int, seed: int, **options: int
) -> ImportanceSample:
    """Weighted vectors of free parameters, whose `log_integral` is the log evidence.

    `options` go to `nautilus.Sampler`.
    """
    from nautilus import Sampler

    parameter_count = posterior.start_values.size
    periodic_indices = np.flatnonzero(posterior.has_prior("angle"))
    sampler = Sampler(
        lambda quantiles: posterior.transform_unit_cube(quantiles[..., :parameter_count]),
        posterior.compute_log_likelihoods,
        n_dim=max(parameter_count, MIN_DIMENSION),
        periodic=periodic_indices if periodic_indices.size else None,
        vectorized=True,
        pass_dict=False,
        seed=seed,
        **options,
    )
    sampler.run(n_eff=effective_size, discard_exploration=True)
    vectors, log_weights, _ = sampler.posterior()
    draw_count = len(vectors)
    # nautilus lists its draws shell by shell, which would look like a trend along a chain.
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.isfinite(log_weights)))
    return ImportanceSample(
        vectors[order], (log_weights + sampler.log_z)[order] + np.log(draw_count), draw_count
    )
