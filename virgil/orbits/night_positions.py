"""The candidate positions of every night, under flux ratios and diameters that the nights share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.inference.evidences.mixture import normalize_log_weights
from virgil.inference.fit import fit_posterior
from virgil.search.scan import TaskRunner

from .night_search import (
    LABELS,
    MIN_FLUX,
    POSITION,
    SCREENING_ITERATIONS,
    STARS,
    LocalFits,
    add_mirror_images,
    build_static_posterior,
    compute_misfits,
    fit_starts,
    scale_errors,
    search_with_stars,
    search_without_stars,
)
from .nights import Night

MAX_PILOT_NIGHT_COUNT = 4
"""The nights of each configuration that are searched with unknown fluxes and diameters."""
MIN_DISTINCT_FRACTION, MAX_EQUAL_LOG_FLUX = 0.02, 0.1
"""Stars that differ by less than the first count as equal; by more than the second, never."""
MAX_PEAK_COUNT = 12
MIN_PEAK_WEIGHT = 1e-5


@dataclass(frozen=True)
class NightPositions:
    """The peaks of one night's likelihood, best first."""

    night: Night
    stars: np.ndarray
    """The flux ratio and the two diameters (mas) at which they were measured."""
    positions: np.ndarray
    """A row (dra, ddec) for each peak, in mas."""
    weights: np.ndarray
    covariance: np.ndarray
    """Of the best peak, under the default error model. Its aliases have the same baselines."""
    null_probability: float
    """The probability that no peak is the companion, because it is not detected."""
    error_scales: dict[str, float]
    """The factor that the quoted errors of each observable need."""


def measure_nights(nights: Sequence[Night], runner: TaskRunner) -> list[NightPositions]:
    """Find the candidate positions of each night."""
    groups: dict[str, list[int]] = {}
    for index, night in enumerate(nights):
        groups.setdefault(night.configuration, []).append(index)

    def map_nights(function: Callable, arguments: dict[int, tuple], description: str) -> dict:
        items = [(function, nights[index], *rest) for index, rest in arguments.items()]
        return dict(zip(arguments, runner(_call, items, description=description), strict=True))

    pilots = {name: _select_evenly(indices) for name, indices in groups.items()}
    arguments: dict[int, tuple] = {k: () for indices in pilots.values() for k in indices}
    pilot_fits = map_nights(search_without_stars, arguments, "Measuring the stars")
    stars = {
        name: _select_stars([nights[k] for k in indices], [pilot_fits[k] for k in indices])
        for name, indices in pilots.items()
    }
    arguments = {k: (stars[night.configuration],) for k, night in enumerate(nights)}
    searches = map_nights(search_with_stars, arguments, "Searching nights")
    stars = {
        name: _combine_stars(np.array([searches[k][1] for k in indices]))
        for name, indices in groups.items()
    }
    arguments = {k: (stars[night.configuration], searches[k][0]) for k, night in enumerate(nights)}
    return list(map_nights(_measure_night, arguments, "Fitting nights").values())


def _call(item: tuple) -> Any:
    function, *arguments = item
    return function(*arguments)


def _select_evenly(indices: list[int]) -> list[int]:
    count = min(len(indices), MAX_PILOT_NIGHT_COUNT)
    return [indices[(2 * k + 1) * len(indices) // (2 * count)] for k in range(count)]


def _replace_stars(vectors: np.ndarray, stars: np.ndarray) -> np.ndarray:
    return np.column_stack([vectors[:, : STARS.start], np.tile(stars, (len(vectors), 1))])


def _select_stars(
    nights: list[Night], pilots: list[tuple[LocalFits, dict[str, float]]]
) -> np.ndarray:
    """Of each night's best `STARS`, select those that improve most on a single star."""
    candidates = [fits.vectors[0, STARS] for fits, _ in pilots]
    gains = np.zeros(len(candidates))
    for night, (fits, null_misfits) in zip(nights, pilots, strict=True):
        posterior = scale_errors(build_static_posterior(night), fits.vectors[0])
        for k, stars in enumerate(candidates):
            starts = _replace_stars(fits.vectors[:2], stars)
            best = fit_starts(night, posterior, starts, has_free_stars=False, iterations=2).vectors
            misfits = compute_misfits(posterior, best[0])
            gain = sum(
                math.log((1 + x**2) / (1 + misfits[key] ** 2)) for key, x in null_misfits.items()
            )
            # A night whose own search failed has no start near the companion, so it cannot object.
            gains[k] += max(gain, 0)
    return candidates[gains.argmax()]


def _combine_stars(estimates: np.ndarray) -> np.ndarray:
    """The median of the nights' `STARS`, or identical stars if their scatter allows those.

    A difference that is only noise would decide between each night's position and its mirror image.
    """
    from scipy.stats import median_abs_deviation

    flux, primary, secondary = estimates.T
    differences, stars = np.array([np.log(flux), primary - secondary]), np.median(estimates, axis=0)
    scatter = median_abs_deviation(differences, axis=1, scale="normal")
    tolerances = np.maximum(2 * scatter, MIN_DISTINCT_FRACTION * np.array([1, stars[1]]))
    tolerances[0] = min(tolerances[0], MAX_EQUAL_LOG_FLUX)
    if np.all(abs(np.median(differences, axis=1)) <= tolerances):
        return np.array([1.0, stars[1:].mean(), stars[1:].mean()])
    return stars


def _measure_night(night: Night, stars: np.ndarray, starts: np.ndarray) -> NightPositions:
    posterior = build_static_posterior(night)
    scaled_posterior = scale_errors(posterior, starts[0])
    starts = _replace_stars(np.vstack([add_mirror_images(starts[:1]), starts[1:]]), stars)
    options: dict[str, Any] = {"has_free_stars": False, "iterations": SCREENING_ITERATIONS}
    vectors = fit_starts(night, scaled_posterior, starts, **options).vectors

    priors = {label: posterior.priors[label] for label in LABELS[: STARS.start]}
    fit = fit_posterior(
        posterior.replace(scene=posterior.model_at(vectors[0]), priors=priors), True
    )
    vectors[0, : STARS.start] = fit.vector
    scaled_posterior = posterior.replace(noise=fit.posterior.noises)
    vectors, costs = fit_starts(night, scaled_posterior, vectors, **options)
    null_start = _replace_stars(vectors[:1], np.array([MIN_FLUX, *stars[1:]]))
    null_cost = fit_starts(night, scaled_posterior, null_start, **options).costs[0]

    positions, covariance = vectors[:, POSITION], fit.covariance[POSITION, POSITION]
    field_fraction = 2 * math.sqrt(np.linalg.det(covariance)) / night.grid.max_sep**2
    log_masses = -np.append(costs, null_cost) / fit.posterior.temperature
    log_masses[:-1] += math.log(field_fraction)
    weights = normalize_log_weights(log_masses[:-1])
    count = min(int(np.sum(weights > MIN_PEAK_WEIGHT)), MAX_PEAK_COUNT)
    null_probability = float(normalize_log_weights(log_masses)[-1])
    scales = {name: fit.error_scales.get(name, 1.0) for name in night.data}
    return NightPositions(
        night, stars, positions[:count], weights[:count], covariance, null_probability, scales
    )
