"""Modes with the same brightness distribution: an axis rotated by 180°, or components swapped."""

import functools

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.orbit_term import OrbitTerm

from ..evidences.posterior_density import GaussianPeak, PosteriorDensity

MAX_LOG_DENSITY_DIFFERENCE = 0.1
MAX_CANDIDATE_COUNT = 3
"""Sparse data give hundreds of equal modes, so each is compared with the most similar few."""
MAX_BASELINE_COUNT = 200
MAX_STEP_COUNT = 6
DIFFERENCE_STEP = 1e-4
RELATIVE_TOLERANCE = 2e-3
"""Two scenes are equal if they differ by under this fraction of the change over one error."""


def find_representatives(density: PosteriorDensity, peaks: list[GaussianPeak]) -> np.ndarray:
    """For each of `peaks`, the index of the first peak of which it is a copy, which may be itself.

    A copy has the same posterior density, and the same brightness distribution up to a translation,
    both at its peak and near it. The mirror image that V² cannot exclude is a different
    distribution, and so is not a copy.
    """
    representatives = np.arange(len(peaks))

    get_invariants = functools.cache(lambda k: _compute_invariants(density, peaks[k].point))

    for index, peak in enumerate(peaks):
        candidates = [
            candidate
            for candidate in np.unique(representatives[:index])
            if abs(peak.log_density - peaks[candidate].log_density) < MAX_LOG_DENSITY_DIFFERENCE
        ]
        if len(candidates) > MAX_CANDIDATE_COUNT:
            candidates.sort(key=lambda k: np.linalg.norm(get_invariants(k) - get_invariants(index)))
        for candidate in sorted(candidates[:MAX_CANDIDATE_COUNT]):
            if _is_copy(density, peak, peaks[candidate]):
                representatives[index] = candidate
                break
    return representatives


def _is_copy(density: PosteriorDensity, peak: GaussianPeak, original: GaussianPeak) -> bool:
    """Whether a point near `original` has an equivalent point near `peak`, within the priors."""
    low, high = density.objective.low, density.objective.high
    offset = original.factor @ np.random.default_rng(0).standard_normal(low.size)
    trial = original.point + offset
    is_inside = (low < trial) & (trial < high)
    displaced_point = np.where(is_inside, trial, original.point - offset).clip(low, high)
    try:
        expected = _compute_invariants(density, displaced_point)
        scale = np.linalg.norm(expected - _compute_invariants(density, original.point))
        point, previous_distance = peak.point, 3 * scale
        for _ in range(MAX_STEP_COUNT):
            actual = _compute_invariants(density, point)
            distance = np.linalg.norm(expected - actual)
            if distance < RELATIVE_TOLERANCE * scale:
                return True
            if not distance < previous_distance:
                return False
            trial_points = point + DIFFERENCE_STEP * peak.factor.T
            jacobian = np.transpose(
                [_compute_invariants(density, row) - actual for row in trial_points]
            )
            step = np.linalg.lstsq(jacobian / DIFFERENCE_STEP, expected - actual, rcond=1e-5)[0]
            point, previous_distance = np.clip(point + peak.factor @ step, low, high), distance
    except VirgilError:  # a point near a peak cannot be evaluated
        pass
    return False


def _compute_invariants(density: PosteriorDensity, point: np.ndarray) -> np.ndarray:
    """Translation invariants of the scene: V², triple products, velocities and positions."""
    posterior, parts = density.posterior, [np.empty(0)]
    scenes = posterior.scenes_at(vector := density.objective.to_vector(point))
    if indices := [k for k, term in enumerate(posterior.terms) if isinstance(term, OrbitTerm)]:
        predictions = core.compute_predictions(posterior.likelihood, vector)
        parts += [values for k in indices for values in predictions[k].values()]
    for scene, data in zip(scenes, posterior.data_sets, strict=False):
        for table in (data[name] for name in data if name != "flux"):
            rows = slice(None, None, 1 + len(table) // MAX_BASELINE_COUNT)
            names = ("u", "v") if "u" in table.columns else ("u1", "v1")
            first_baseline = np.array([table.columns[name][rows] for name in names])
            second_baseline = (
                np.array([-first_baseline[1], first_baseline[0]]) / 2 - first_baseline / 3
            )
            u, v = np.stack(
                [first_baseline, second_baseline, -first_baseline - second_baseline], axis=1
            )
            visibilities = scene.model(u, v, table.wavel[rows], mjd=table.mjd[rows])
            triple_products = visibilities.prod(axis=0)
            parts += [np.abs(visibilities[0]) ** 2, triple_products.real, triple_products.imag]
    return np.concatenate(parts)
