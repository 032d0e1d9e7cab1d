"""The posterior of an orbit search, as an ArviZ object."""

import math
from typing import Any

import numpy as np

from virgil.inference.evidences.importance import MIN_EFFICIENCY
from virgil.inference.evidences.mode_masses import LogEvidence, run_importance_sampling
from virgil.inference.provenance import build_provenance
from virgil.inference.result import FitResult
from virgil.inference.sampling.angles import unwrap_angles
from virgil.inference.sampling.mode_draws import (
    RESAMPLED_STATISTICS,
    PosteriorDraws,
    combine_strata,
)
from virgil.inference.sampling.strata import Stratum
from virgil.likelihood.seeds import spawn_seeds
from virgil.orbits import OrbitSearch

from .arviz_result import convert_draws_to_arviz
from .sampling import sample

CHAIN_COUNT, DRAW_COUNT = 4, 1000
EFFECTIVE_SIZE = 1000
MAX_ADAPTATION_ROUNDS = 3


def sample_orbit_search(search: OrbitSearch, options: dict[str, Any]) -> Any:
    """See `OrbitSearch.sample`."""
    fit, posterior = search.fit, search.fit.posterior
    if search.is_determined:
        if options.keys() <= {"seed", "progress"} and (result := _resample_fit(fit, options)):
            return result
        options = {"starts": 1, **options}
        return sample(fit.model, posterior.priors, posterior.data, **options)
    vectors = unwrap_angles(posterior, search.vectors.reshape(CHAIN_COUNT, -1, fit.vector.size))
    statistics = RESAMPLED_STATISTICS | {"mode": 0}
    stats = {name: np.full(vectors.shape[:2], value) for name, value in statistics.items()}
    messages = list(search.notes)
    draws = PosteriorDraws(vectors, stats, [1.0], LogEvidence(math.nan, math.nan, ""), messages)
    attrs = build_provenance(0, messages) | {"engine": "find_orbit"}
    return convert_draws_to_arviz(fit, draws, attrs, False)


def _resample_fit(fit: FitResult, options: dict[str, Any]) -> Any:
    """The posterior about `fit` by importance sampling; None if that is inefficient."""
    seed = options.get("seed", 0)
    seed = spawn_seeds(None, 1)[0] if seed is None else seed
    result = run_importance_sampling([fit], seed, MAX_ADAPTATION_ROUNDS, EFFECTIVE_SIZE)
    if (weighted := result.sample).efficiency < MIN_EFFICIENCY:
        return None
    vectors = result.density.to_vectors(weighted.points)
    strata = [Stratum(1.0, vectors=vectors, vector_weights=weighted.weights)]
    evidence = LogEvidence(weighted.log_integral, weighted.error, "importance")
    rng = np.random.default_rng([seed, 1])
    draws = combine_strata(fit.posterior, strata, evidence, (CHAIN_COUNT, DRAW_COUNT), rng)
    attrs = build_provenance(seed, draws.messages) | {"engine": "importance"}
    return convert_draws_to_arviz(fit, draws, attrs, False)
