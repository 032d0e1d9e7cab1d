"""Clustering of the results of local fits into modes."""

import numpy as np

from ..optimization import FLAT_PRECISION
from .search_cost import Candidates, SearchCost

MAX_DUPLICATE_SIGMAS = 1.0
MAX_PATH_SIGMAS = 12.0
MAX_BARRIER = 0.5
"""Two points are in one mode if the cost between them exceeds both ends' by less than this."""
PATH_FRACTIONS = np.array([0.25, 0.5, 0.75])
MAX_UNCONSTRAINED_PRECISION = FLAT_PRECISION
"""A direction is unconstrained if the data's precision along it is below that of a flat prior."""
MAX_PLATEAU_SIGMAS = 2.0


def label_modes(
    cost: SearchCost, candidates: Candidates, should_test_paths: bool = True
) -> np.ndarray:
    """For each of `candidates`, the index of the first one in the same mode.

    Points within a standard error of each other are in one mode. With `should_test_paths`, so are
    those with no barrier between them, and `candidates` must be sorted.
    """
    labels = np.full(len(candidates), -1)
    for index, point in enumerate(candidates.points):
        if labels[index] >= 0:
            continue
        labels[index] = index
        unlabeled_indices = np.flatnonzero(labels < 0)
        steps = cost.subtract(candidates.points[unlabeled_indices], point)
        column_steps = steps[:, cost.columns]
        distances = np.einsum("ki,ij,kj->k", column_steps, candidates.hessians[index], column_steps)
        labels[unlabeled_indices[distances < MAX_DUPLICATE_SIGMAS**2]] = index
        reverse_distances = np.einsum(
            "ki,kij,kj->k", column_steps, candidates.hessians[unlabeled_indices], column_steps
        )
        is_near = np.maximum(distances, reverse_distances) < MAX_PATH_SIGMAS**2
        is_tested = is_near & (labels[unlabeled_indices] < 0)
        if should_test_paths and is_tested.any():
            path = point + steps[is_tested, None] * PATH_FRACTIONS[:, None]
            path_costs = cost.evaluate(path.reshape(-1, point.size)).reshape(path.shape[:2])
            tested_indices = unlabeled_indices[is_tested]
            is_connected = path_costs.max(axis=1) < candidates.costs[tested_indices] + MAX_BARRIER
            labels[tested_indices[is_connected]] = index
    return labels


def label_plateaus(cost: SearchCost, modes: Candidates, temperature: float) -> np.ndarray:
    """For each of `modes`, the index of the first mode on the same plateau, which may be itself.

    If a direction is unconstrained, local fits end anywhere along a curved ridge, which no straight
    path follows. Such points are on one plateau if the data cannot distinguish their models.
    """
    labels = np.arange(len(modes))
    precisions = np.linalg.eigvalsh(modes.hessians)[:, 0] - FLAT_PRECISION
    indices = np.flatnonzero(precisions < MAX_UNCONSTRAINED_PRECISION * temperature)
    if indices.size > 1:
        residuals = cost.compute_scaled_residuals(modes.points[indices])
        while indices.size:
            distances = np.square(residuals - residuals[0]).sum(axis=1)
            is_distinct = distances > MAX_PLATEAU_SIGMAS**2 * temperature
            labels[indices[~is_distinct]] = indices[0]
            indices, residuals = indices[is_distinct], residuals[is_distinct]
    return labels


def merge_candidates(cost: SearchCost, *parts: Candidates) -> Candidates:
    """The best candidate of each mode, with the hits of all, in ascending order of cost."""
    candidates = Candidates.concatenate(parts).sort()
    return candidates.merge_rows(label_modes(cost, candidates))
