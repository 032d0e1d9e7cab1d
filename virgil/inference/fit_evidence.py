"""The evidence of a fit, and of refits on a grid of fixed values."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING

import numpy as np

from virgil.likelihood.posterior import Posterior
from virgil.likelihood.seeds import spawn_seeds

from .evidences.importance import MIN_EFFECTIVE_SIZE
from .evidences.latent import estimate_whitened_evidence
from .evidences.mode_masses import (
    LogEvidence,
    list_modes,
    run_importance_sampling,
    supports_mixture,
)
from .evidences.offset import compute_evidence_offset
from .fit import fit_posterior
from .result import FitResult
from .tasks import run_tasks

if TYPE_CHECKING:
    from xarray import DataArray


def estimate_fit_evidence(best: FitResult, seed: int = 0) -> LogEvidence:
    """The log evidence over all modes of `best`, by importance sampling where that is reliable."""
    spawn_seeds(seed, 1)  # raises on an invalid seed
    modes = list_modes(best)
    if supports_mixture(best.posterior):
        sample = run_importance_sampling(modes, seed).sample
        if sample.effective_size >= MIN_EFFECTIVE_SIZE:
            return LogEvidence(sample.log_integral, sample.error, "importance").add_offset(best)
    return estimate_whitened_evidence(modes, np.random.default_rng(seed)).add_offset(best)


def scan_evidence(
    best: FitResult,
    grid: Mapping[str, Sequence[float]],
    *,
    executor: Executor | None = None,
    progress: bool = True,
) -> DataArray:
    """Refit at each combination of fixed values, such as a GP's `sigma` and `ell`.

    Every grid point uses the errors of `best`, so the evidences are comparable.

    Parameters
    ----------
    best : FitResult
        The fit whose values start each refit.
    grid : mapping of str to sequence of float
        The values of each path, in that field's unit. These paths are fixed.
    executor : concurrent.futures.Executor, optional
        Runs the fits. By default they run in this process.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    xarray.DataArray
        The log evidences, with a dimension for each path.

    Raises
    ------
    VirgilError
        If a path is not in the scene, or a value is invalid for its field.
    """
    import xarray as xr

    priors = {name: prior for name, prior in best.posterior.priors.items() if name not in grid}
    scenes = best.posterior.scenes_at(best.vector)
    posteriors = [
        best.posterior.replace(
            scene=[scene.set(list(grid), values) for scene in scenes], priors=priors
        )
        for values in itertools.product(*grid.values())
    ]
    results = run_tasks(_fit_and_estimate_evidence, posteriors, executor, "Scanning", progress)
    coords = {path: list(values) for path, values in grid.items()}
    shape = tuple(map(len, coords.values()))
    log_evidences = np.reshape(results, shape) + compute_evidence_offset(best)
    return xr.DataArray(log_evidences, coords, list(coords), name="log_evidence")


def _fit_and_estimate_evidence(posterior: Posterior) -> float:
    return estimate_fit_evidence(fit_posterior(posterior))
