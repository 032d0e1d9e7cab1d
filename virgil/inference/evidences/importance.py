"""Adaptive importance sampling with a mixture proposal.

Each round refits the mixture to its weighted draws (Cappé et al. 2008), and adds components at the
draws with the largest weights (Raftery & Bao 2010). Only draws of the final mixture are returned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .mixture import Mixture, normalize_log_weights

type LogDensity = Callable[[np.ndarray], np.ndarray]
"""The log of an unnormalised density at each row of a matrix."""
type LocalFactor = Callable[[np.ndarray], np.ndarray | None]
"""The Cholesky factor of the density's local covariance at a point; None if there is none."""

DEFENSIVE_FRACTION = 0.2
"""The fraction of the draws that is split equally between components, whatever their masses."""
MIN_ROUND_SIZE = 1000
DRAWS_PER_COMPONENT = 40
MAX_WEIGHT_RATIO = 12
"""A draw whose weight exceeds this multiple of the mean is in a region that the mixture misses."""
MAX_NEW_COMPONENTS = 6
MIN_COMPONENT_MASS = 1e-6
MAX_DRAW_COUNT = 100_000
MIN_EFFECTIVE_SIZE = 30
"""The minimum effective sample size (ESS) for an estimate of the integral."""
MIN_EFFICIENCY = 0.02
"""With a smaller ESS per draw, the sample variance of the weights is unreliable."""


@dataclass(frozen=True)
class ImportanceSample:
    """The draws that have a positive weight, out of `draw_count`."""

    points: np.ndarray
    log_weights: np.ndarray
    draw_count: int

    @property
    def weights(self) -> np.ndarray:
        """The weights, normalised to sum to 1."""
        return normalize_log_weights(self.log_weights) if len(self.points) else self.log_weights

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size (ESS)."""
        return float(1 / np.square(self.weights).sum()) if len(self.points) else 0.0

    @property
    def efficiency(self) -> float:
        """The ESS per evaluated draw."""
        return self.effective_size / max(len(self.points), 1)

    @property
    def log_integral(self) -> float:
        """The estimate of the log of the density's integral."""
        return float(np.logaddexp.reduce(self.log_weights)) - math.log(self.draw_count)

    @property
    def error(self) -> float:
        """The standard error of `log_integral`."""
        return math.sqrt(max(1 / self.effective_size - 1 / self.draw_count, 0))

    def concatenate(self, other: ImportanceSample) -> ImportanceSample:
        """The draws of both samples, which must be of one density."""
        return ImportanceSample(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.log_weights, other.log_weights]),
            self.draw_count + other.draw_count,
        )


def draw_sample(
    log_density: LogDensity, mixture: Mixture, count: int, rng: np.random.Generator
) -> ImportanceSample:
    """Draw `count` points from `mixture`, and weight them by `log_density`."""
    weights = (1 - DEFENSIVE_FRACTION) * mixture.weights + DEFENSIVE_FRACTION / len(mixture.weights)
    points = replace(mixture, weights=weights).draw_points(count, rng)
    log_targets = log_density(points)
    is_finite = np.isfinite(log_targets)
    points, log_targets = points[is_finite], log_targets[is_finite]
    log_components = mixture.compute_log_densities(points)
    max_log_components = log_components.max(axis=1)
    log_proposals = max_log_components + np.log(
        np.exp(log_components - max_log_components[:, None]) @ weights
    )
    return ImportanceSample(points, log_targets - log_proposals, count)


def extend_sample(
    sample: ImportanceSample,
    log_density: LogDensity,
    mixture: Mixture,
    effective_size: float,
    rng: np.random.Generator,
) -> ImportanceSample:
    """Add draws to `sample` until its ESS is `effective_size`, or its efficiency is too low."""
    while sample.effective_size < effective_size and sample.efficiency >= MIN_EFFICIENCY / 4:
        missing_count = sample.draw_count * (1.05 * effective_size / sample.effective_size - 1)
        count = min(math.ceil(missing_count), sample.draw_count, MAX_DRAW_COUNT - sample.draw_count)
        if count <= 0:
            break
        sample = sample.concatenate(draw_sample(log_density, mixture, count, rng))
    return sample


def adapt_mixture(
    log_density: LogDensity,
    mixture: Mixture,
    compute_local_factor: LocalFactor,
    max_round_count: int,
    rng: np.random.Generator,
) -> tuple[Mixture, ImportanceSample]:
    """Adapt `mixture` until no draw's weight is an outlier, and return it with its draws."""
    base_count = MIN_ROUND_SIZE + 8 * mixture.means.shape[1] ** 2
    for round_index in range(max_round_count + 1):
        count = base_count * (2 + round_index) // 2 + DRAWS_PER_COMPONENT * len(mixture.weights)
        sample = draw_sample(log_density, mixture, count, rng)
        weights = sample.weights
        outliers = np.argsort(-weights)[: np.sum(weights * weights.size > MAX_WEIGHT_RATIO)]
        if round_index == max_round_count or not outliers.size:
            break
        # Truncation (Ionides 2008) prevents one draw from dominating the refit.
        weights = np.minimum(weights, 1 / math.sqrt(weights.size))
        for _ in range(MAX_NEW_COMPONENTS):
            if not outliers.size:
                break
            index, outliers = outliers[0], outliers[1:]
            if (factor := compute_local_factor(sample.points[index])) is not None:
                mixture = mixture.add_component(weights[index], sample.points[index], factor)
                distances = np.square(mixture.whiten_points(sample.points[outliers], -1))
                outliers = outliers[distances.mean(axis=1) > 1]
        mixture = mixture.refit(sample.points, weights).refit(sample.points, weights)
        mixture = mixture.select_components(mixture.weights > MIN_COMPONENT_MASS)
    return mixture, sample
