"""The posterior mass of each mode, by adaptive importance sampling about the optima of a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from virgil.likelihood.posterior import Posterior

from ..result import FitResult
from .importance import (
    MIN_COMPONENT_MASS,
    MIN_EFFICIENCY,
    ImportanceSample,
    adapt_mixture,
    extend_sample,
)
from .mixture import Mixture, normalize_log_weights
from .offset import compute_evidence_offset, estimate_constrained_mass
from .posterior_density import GaussianPeak, PosteriorDensity

MAX_MIXTURE_DIMENSION = 30
MAX_PEAK_COUNT = 200
MIN_APPROXIMATE_WEIGHT = 1e-4
"""A peak whose Laplace weight is below this is negligible: a tenth of the reported precision."""


class LogEvidence(float):
    """ln Z, with its standard `error` and its `method`.

    `method` is "importance", "bridge", "nested" or "laplace".
    """

    ATTRIBUTE_NAMES = ("log_evidence", "log_evidence_error", "log_evidence_method")
    """The names of the value, the error and the method among a posterior's attributes."""
    error: float
    method: str

    def __new__(cls, value: float, error: float, method: str) -> LogEvidence:
        instance = super().__new__(cls, value)
        instance.error, instance.method = float(error), str(method)
        return instance

    def __getnewargs__(self) -> tuple[Any, ...]:
        return float(self), self.error, self.method

    def add_offset(self, best: FitResult) -> LogEvidence:
        """This integral of `best.posterior`, on the zero point shared by all models of its data."""
        log_mass, mass_error = estimate_constrained_mass(best.posterior)
        value = self + compute_evidence_offset(best) - log_mass
        return LogEvidence(value, float(np.hypot(self.error, mass_error)), self.method)

    def to_attributes(self) -> dict[str, Any]:
        """The value, the error and the method, by `ATTRIBUTE_NAMES`."""
        return dict(zip(self.ATTRIBUTE_NAMES, self.__getnewargs__(), strict=True))


@dataclass(frozen=True)
class ImportanceResult:
    """An importance sample of the whole posterior, with its proposal."""

    density: PosteriorDensity
    peaks: list[GaussianPeak]
    """The initial components of the proposal: the input modes, in order, and then any plateaus."""
    mixture: Mixture
    sample: ImportanceSample


def list_modes(best: FitResult) -> list[FitResult]:
    """`best`, its secondary modes, and then their symmetric copies, all with `best.posterior`."""
    modes = [best, *(replace(mode, posterior=best.posterior) for mode in best.modes[1:])]
    return modes + [replace(mode, **copy) for mode in modes for copy in mode.copies]


def supports_mixture(posterior: Posterior) -> bool:
    """Whether a mixture can cover `posterior`: it has few parameters and no hyperparameters."""
    is_small = posterior.start_values.size <= MAX_MIXTURE_DIMENSION
    return is_small and not posterior.where("is_hyperparameter").any()


def run_importance_sampling(
    modes: list[FitResult], seed: int = 0, max_round_count: int = 8, effective_size: int = 2500
) -> ImportanceResult:
    """Importance-sample `modes[0].posterior`, starting from a Gaussian at each of `modes`.

    One proposal covers all the modes, so no mass is counted twice where they overlap.
    """
    density, rng = PosteriorDensity(modes[0].posterior), np.random.default_rng(seed)
    peaks = density.approximate_modes(modes)
    dominant_peak = max(peaks, key=lambda peak: peak.log_mass)
    peaks += density.probe_prior_bounds(
        dominant_peak, dominant_peak.log_mass + np.log(MIN_APPROXIMATE_WEIGHT)
    )
    mixture = density.build_mixture(peaks)
    order = np.argsort(-mixture.weights, kind="stable")[:MAX_PEAK_COUNT]
    mixture = mixture.select_components(order[mixture.weights[order] > MIN_COMPONENT_MASS])
    mixture, sample = adapt_mixture(
        density, mixture, density.compute_local_factor, max_round_count, rng
    )
    sample = extend_sample(sample, density, mixture, effective_size, rng)
    return ImportanceResult(density, peaks, mixture, sample)


def approximate_mode_weights(modes: list[FitResult]) -> np.ndarray:
    """Each mode's fraction of the mass, by Laplace's approximation.

    For modes too large to have a `known_covariance`, the volumes are assumed equal.
    """
    density = PosteriorDensity(modes[0].posterior)
    if any(mode.known_covariance is None for mode in modes):
        points = np.array([density.objective.to_point(mode.vector) for mode in modes])
        return normalize_log_weights(density(points))
    return density.build_mixture(density.approximate_modes(modes)).weights


def compute_mode_weights(modes: list[FitResult], seed: int = 0) -> np.ndarray:
    """Each mode's fraction of the posterior mass, to about 0.015. The fractions sum to 1.

    `modes` are distinct optima of `modes[0].posterior`, in any order, including symmetric copies.
    Only their `vector`, `known_covariance` and `at_bounds` are read.

    Each importance draw is divided between the modes by their local Gaussians, so a plateau's mass
    goes to the optima on it. A posterior that one mode dominates costs one evaluation per mode; any
    other costs a few thousand. If `supports_mixture` is false, or importance sampling fails, the
    result is `approximate_mode_weights`.
    """
    weights = approximate_mode_weights(modes)
    if weights.max() > 1 - MIN_APPROXIMATE_WEIGHT or not supports_mixture(modes[0].posterior):
        return weights
    result = run_importance_sampling(modes, seed, max_round_count=2, effective_size=1000)
    if result.sample.efficiency < MIN_EFFICIENCY:
        return weights
    is_sampled = weights > MIN_COMPONENT_MASS
    mode_mixture = result.density.build_mixture(result.peaks[: len(modes)])
    mode_mixture, sample = mode_mixture.select_components(is_sampled), result.sample
    weights[is_sampled] = sample.weights @ mode_mixture.compute_responsibilities(sample.points)
    return weights / weights.sum()
