"""Stratified sampling: the modes partition the space, and get draws in proportion to their masses.

Where importance sampling covers the posterior, it gives the partition and the masses. NUTS then
samples each high-weight mode that has one peak. The importance draws are resampled for the rest:
low-weight modes, and plateaus, which NUTS cannot cross. Elsewhere NUTS runs from every optimum, its
draws give the partition, and bridge sampling gives the masses.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..evidences.bridge_sampling import MIN_DRAW_COUNT, estimate_log_integral, fit_component
from ..evidences.importance import MIN_EFFICIENCY, ImportanceSample, extend_sample
from ..evidences.latent import build_whitened_density
from ..evidences.mixture import Mixture, normalize_log_weights
from ..evidences.mode_masses import (
    MIN_APPROXIMATE_WEIGHT,
    ImportanceResult,
    LogEvidence,
    approximate_mode_weights,
    run_importance_sampling,
    supports_mixture,
)
from ..evidences.partition import Partition
from ..evidences.posterior_density import PosteriorDensity
from ..modes.symmetries import find_representatives
from ..reparameterization.laplace import MAX_WHITENED_DIMENSION
from ..result import FitResult
from .mode_runs import ModeRun
from .mode_selection import MIN_REPORTED_WEIGHT

MIN_NUTS_WEIGHT = 0.1
"""A mode of lower weight is resampled from the importance draws, which is cheaper than NUTS."""
MAX_RUN_COUNT = 12
MIN_RETAINED_FRACTION = 0.9


@dataclass(frozen=True)
class Stratum:
    """A mode's fraction of the mass, and its source of draws: `run`, or else `vectors`."""

    weight: float
    run: ModeRun | None = None
    is_inside: np.ndarray | None = None
    """Which draws of `run` lie in the mode: (chain, draw)."""
    vectors: np.ndarray | None = None
    vector_weights: np.ndarray | None = None


@dataclass(frozen=True)
class SurveyedModes:
    """The regions of a reliable importance sample."""

    survey: ImportanceResult
    partition: Partition
    mode_indices: dict[int, int]
    """For each region whose one peak is an optimum of the fit, the index of that optimum."""
    representatives: np.ndarray
    """For each region, the one of which it is a symmetric copy, or itself."""
    best_region: int

    @classmethod
    def from_modes(cls, modes: list[FitResult], seed: int) -> SurveyedModes | None:
        """Partition an importance sample about `modes`; None if unsupported or unreliable."""
        if not supports_mixture(modes[0].posterior):
            return None
        survey, mode_count = run_importance_sampling(modes, seed), len(modes)
        sample, peaks = survey.sample, survey.peaks
        if sample.efficiency < MIN_EFFICIENCY:
            return None
        partition = Partition.from_points(
            survey.density, survey.mixture, sample.points, sample.weights
        )
        regions = partition.classify_points(np.array([peak.point for peak in peaks]))
        log_masses = np.array([peak.log_mass for peak in peaks])
        is_significant = log_masses > sample.log_integral + np.log(MIN_APPROXIMATE_WEIGHT)
        peak_counts = np.bincount(regions[is_significant], minlength=partition.region_count)
        mode_indices = {
            int(regions[k]): k
            for k in range(mode_count)
            if is_significant[k] and peak_counts[regions[k]] == 1
        }
        representatives = np.arange(partition.region_count)
        # Only one copy's plateaus are probed, so they are excluded from the symmetry test.
        optima = np.flatnonzero(is_significant[:mode_count])
        unique_optima = optima[np.bincount(regions[optima])[regions[optima]] == 1]
        representative_indices = find_representatives(
            survey.density, [peaks[k] for k in unique_optima]
        )
        representatives[regions[unique_optima]] = regions[unique_optima][representative_indices]
        return cls(survey, partition, mode_indices, representatives, int(regions[0]))

    def compute_weights(self, sample: ImportanceSample) -> tuple[np.ndarray, np.ndarray]:
        """Each region's mass in `sample`, with that of its copies, and each draw's region."""
        regions = self.partition.classify_points(sample.points)
        labels = self.representatives[regions]
        return np.bincount(labels, sample.weights, self.partition.region_count), regions

    def choose_runs(self) -> dict[int, int]:
        """The optima at which NUTS starts, each with its number of symmetric copies."""
        weights, _ = self.compute_weights(self.survey.sample)
        return {
            mode_index: int((self.representatives == region).sum())
            for region, mode_index in self.mode_indices.items()
            if weights[region] >= MIN_NUTS_WEIGHT
        }

    def build_strata(
        self, runs: list[ModeRun], draw_count: int, rng: np.random.Generator
    ) -> tuple[list[Stratum], LogEvidence]:
        """The strata for `draw_count` draws, in descending order of weight, and the evidence."""
        survey, sample, partition = self.survey, self.survey.sample, self.partition
        weights, regions = self.compute_weights(sample)
        sources, runs_by_mode = {}, {run.mode_index: run for run in runs}
        for region, mode_index in self.mode_indices.items():
            if run := runs_by_mode.get(mode_index):
                is_inside = partition.classify_vectors(run.vectors) == region
                # A chain that spent long outside its mode has too few draws to represent it.
                if is_inside.mean(axis=1).min() >= MIN_RETAINED_FRACTION * weights[region]:
                    sources[region] = {"run": run, "is_inside": is_inside}
        if weights[list(sources)].sum() < 1 - MIN_REPORTED_WEIGHT:
            # Twice the ESS that is needed keeps most resampled draws distinct.
            sample = extend_sample(sample, survey.density, survey.mixture, 2 * draw_count, rng)
            weights, regions = self.compute_weights(sample)
        strata = []
        for region in order_regions(weights, self.best_region):
            if region in sources:
                strata.append(Stratum(weights[region], **sources[region]))
            elif (is_member := regions == region).any():
                vectors = survey.density.to_vectors(sample.points[is_member])
                vector_weights = normalize_log_weights(sample.log_weights[is_member])
                strata.append(
                    Stratum(weights[region], vectors=vectors, vector_weights=vector_weights)
                )
        return strata, LogEvidence(sample.log_integral, sample.error, "importance")


def choose_unsurveyed_runs(modes: list[FitResult]) -> tuple[dict[int, int], float]:
    """As `SurveyedModes.choose_runs`, by Laplace's approximation, and the unsampled weight."""
    if len(modes) == 1:
        return {0: 1}, 0.0
    weights, density = approximate_mode_weights(modes), PosteriorDensity(modes[0].posterior)
    indices = np.flatnonzero(weights > MIN_APPROXIMATE_WEIGHT)
    representative_indices, modes = indices, [modes[k] for k in indices]
    if all(mode.known_covariance is not None for mode in modes):
        peaks = density.approximate_modes(modes)
        representative_indices = indices[find_representatives(density, peaks)]
    total_weights = np.bincount(representative_indices, weights[indices])
    max_run_count = MAX_RUN_COUNT if density.posterior.ndim <= MAX_WHITENED_DIMENSION else 1
    run_count = min(max_run_count, np.count_nonzero(total_weights))
    run_indices = sorted(np.argsort(-total_weights, kind="stable")[:run_count])
    copy_counts = {int(k): int((representative_indices == k).sum()) for k in run_indices}
    return copy_counts, float(1 - total_weights[run_indices].sum())


def build_bridged_strata(
    runs: list[ModeRun], rng: np.random.Generator
) -> tuple[list[Stratum], LogEvidence, float]:
    """The strata of `runs` alone, the evidence, and the largest standard error of a weight."""
    if len(runs) == 1:
        (run,) = runs
        is_inside = np.ones(run.vectors.shape[:2], bool)
        value, error = _estimate_run_log_mass(run, None, 0, rng)
        return [Stratum(1.0, run, is_inside)], LogEvidence(value, error, "bridge"), 0.0
    partition = _partition_runs(runs)
    run_regions = [partition.classify_vectors(run.vectors) for run in runs]
    strata, estimates = [], []
    for region in range(partition.region_count):
        # Of runs that share a region, the one whose every chain spends longest in it is used.
        index = np.argmax([(regions == region).mean(axis=1).min() for regions in run_regions])
        if (is_inside := run_regions[index] == region).any():
            strata.append(Stratum(0.0, runs[index], is_inside))
            estimates.append(_estimate_run_log_mass(runs[index], partition, region, rng))
    log_masses, errors = np.transpose(estimates)
    if np.isnan(log_masses).all():  # too few draws to estimate the weights
        weights = np.full(len(strata), 1 / len(strata))
        evidence, weight_error = LogEvidence(np.nan, np.inf, "bridge"), np.inf
    else:
        is_estimated = ~np.isnan(log_masses)
        log_masses = np.where(is_estimated, log_masses, -np.inf)
        weights = normalize_log_weights(log_masses)
        variances = np.square(weights * np.where(is_estimated, errors, 0))
        evidence = LogEvidence(np.logaddexp.reduce(log_masses), np.sqrt(variances.sum()), "bridge")
        weight_error = np.sqrt(np.square(np.eye(len(weights)) - weights[:, None]) @ variances).max()
    strata = [replace(strata[k], weight=weights[k]) for k in order_regions(weights, 0)]
    return strata, evidence, weight_error


def _partition_runs(runs: list[ModeRun]) -> Partition:
    """A component for each run, fitted to the first half of its draws and tested on the rest."""
    density = PosteriorDensity(runs[0].config.posterior)
    components, validation_points = [], []
    for run in runs:
        first_half, second_half = np.array_split(run.vectors, 2, axis=1)
        points = density.to_points(first_half)
        components.append(fit_component(points, density.is_periodic))
        has_enough_draws = second_half[..., 0].size >= MIN_DRAW_COUNT
        validation_points.append(density.to_points(second_half) if has_enough_draws else points)
    mixture = Mixture(
        np.full(len(runs), 1 / len(runs)),
        np.concatenate([component.means for component in components]),
        np.concatenate([component.factors for component in components]),
        density.is_periodic,
    )
    points = np.concatenate(validation_points)
    return Partition.from_points(density, mixture, points, np.ones(len(points)))


def _estimate_run_log_mass(
    run: ModeRun, partition: Partition | None, region: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The log mass of `region` and its copies, with its error, in the coordinates of `run`."""
    assert run.chains is not None
    laplace = run.config.laplace
    if not laplace.factor.size:
        return np.nan, np.inf
    log_density = build_whitened_density(run.config.posterior, laplace, partition, region)
    value, error = estimate_log_integral(log_density, run.chains.z, rng)
    return value + np.log(run.copy_count), error


def order_regions(weights: np.ndarray, best_region: int) -> list[int]:
    """The regions with mass, in descending order of weight. `best_region` wins a near tie."""
    keys = weights * np.where(np.arange(len(weights)) == best_region, 1.2, 1)
    return [int(k) for k in np.argsort(-keys, kind="stable") if weights[k] > 0]
