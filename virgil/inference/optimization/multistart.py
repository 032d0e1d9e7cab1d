"""Multi-start optimisation: a fixed number of local fits from draws of the priors."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from virgil.likelihood.posterior import Posterior
from virgil.likelihood.seeds import spawn_seeds

from ..tasks import run_batches
from .local_optimizer import LocalFit
from .objective import Objective
from .optimum import Optimum

TRIALS_PER_PARAMETER = (150, 75, 25, 0)
"""Starts cycle through these: many trials find narrow basins, and few keep the starts diverse."""
STARTS_PER_TASK = len(TRIALS_PER_PARAMETER)
MAX_TRIAL_COUNT = 1500
POOL_SIZE = 1000
MAX_RANDOM_SEARCH_SIZE = 50
"""With more parameters than this, a random search does not improve the starts."""


def run_multistart(
    objective: Objective,
    start_count: int,
    seed: int,
    fixed_mask: np.ndarray,
    fit_locally: LocalFit,
    executor: Executor | None,
    progress: bool,
) -> list[Optimum]:
    """The optima from the scene's values and from draws of the priors, where they can be evaluated.

    Most of the draws are first improved by a short random search. `fit_locally` must be picklable.
    """
    posterior = objective.posterior
    draw_seed, *seeds = spawn_seeds(seed, start_count)
    draws = list(_draw_latin_hypercube(posterior, start_count - 1, draw_seed))
    if objective.size <= MAX_RANDOM_SEARCH_SIZE:
        pool = _draw_latin_hypercube(posterior, POOL_SIZE, draw_seed)
        search = functools.partial(_run_random_search, posterior, pool)
        pairs = zip(draws, seeds, strict=True)
        draws = run_batches(search, pairs, STARTS_PER_TASK, executor, "Choosing starts", progress)
    starts = np.where(fixed_mask, posterior.start_values, [posterior.start_values, *draws])
    task = functools.partial(_fit_batch, posterior, fit_locally)
    states = run_batches(task, starts, STARTS_PER_TASK, executor, "Fitting", progress)
    return [Optimum(objective, *state) for state in states]


def _draw_latin_hypercube(posterior: Posterior, count: int, seed: int) -> np.ndarray:
    """A Latin hypercube of the priors, with a vector of free parameters in each row."""
    rng, size = np.random.default_rng(seed), posterior.start_values.size
    strata = rng.permuted(np.tile(np.arange(count), (size, 1)), axis=1).T
    draws = posterior.transform_unit_cube((strata + rng.random(strata.shape)) / count)
    # Least squares does not vary the error scales, so random ones would only bias it.
    return np.where(posterior.where("is_noise"), posterior.start_values, draws)


def _run_random_search(
    posterior: Posterior, pool: np.ndarray, batch: Sequence[tuple[np.ndarray, int]]
) -> list[np.ndarray]:
    """Redraw a few parameters at a time from `pool`, and accept each improvement."""
    objective, vectors = Objective(posterior), []
    pool, size = np.array([objective.to_point(vector) for vector in pool]), objective.size
    for (vector, seed), multiplier in zip(batch, TRIALS_PER_PARAMETER, strict=False):
        rng, trial_count = np.random.default_rng(seed), min(multiplier * size, MAX_TRIAL_COUNT)
        masks = rng.random((trial_count, size)) < 1 / size
        # Adjacent parameters, such as dra and ddec, often improve the fit only jointly.
        offsets = np.arange(size) - rng.integers(size, size=(trial_count, 1))
        masks |= np.isin(offsets, (0, 1))
        masks[::3] = offsets[::3] == 0
        point = objective.to_point(vector)
        min_value = objective.compute_value(point)
        for mask, draw in zip(masks, rng.choice(pool, trial_count), strict=True):
            trial = np.where(mask, draw, point)
            if (value := objective.compute_value(trial)) < min_value:
                min_value, point = value, trial
        vectors.append(objective.to_vector(point))
    return vectors


def _fit_batch(
    posterior: Posterior, fit_locally: LocalFit, starts: Sequence[np.ndarray]
) -> list[tuple[np.ndarray, bool, bool]]:
    """The picklable fields of the optimum from each of `starts` that can be evaluated."""
    objective, states = Objective(posterior), []
    for point in map(objective.to_point, starts):
        if np.isfinite(objective.compute_value(point)):
            optimum = fit_locally(objective, point)
            states.append((optimum.point, optimum.is_least_squares, optimum.optimizer_succeeded))
    return states
