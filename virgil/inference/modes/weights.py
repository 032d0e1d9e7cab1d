"""The weights of a fit's modes, with symmetric copies merged."""

import dataclasses

import numpy as np

from ..evidences.mode_masses import compute_mode_weights
from ..evidences.posterior_density import PosteriorDensity
from ..result import FitResult
from .symmetries import find_representatives

EQUAL_DENSITY_TOLERANCE = 5e-3
COPY_FIELDS = "vector", "known_covariance", "at_bounds", "derived"


def assign_mode_weights(modes: list[FitResult], seed: int) -> list[FitResult]:
    """`modes` with their weights. A symmetric copy is merged into the first equivalent mode."""
    if len(modes) == 1:
        return modes
    weights, labels = compute_mode_weights(modes, seed), np.arange(len(modes))
    if all(mode.known_covariance is not None for mode in modes):
        density = PosteriorDensity(modes[0].posterior)
        peaks = density.approximate_modes(modes)
        # Comparing two scenes is slow, so only modes of equal density are compared.
        log_densities = np.array([peak.log_density for peak in peaks])
        order = np.argsort(log_densities)
        gaps = np.flatnonzero(np.diff(log_densities[order]) > EQUAL_DENSITY_TOLERANCE)
        for group in map(np.sort, np.split(order, gaps + 1)):
            labels[group] = group[find_representatives(density, [peaks[k] for k in group])]
    results = []
    for label in np.unique(labels):
        members = [modes[index] for index in np.flatnonzero(labels == label)]
        results.append(
            dataclasses.replace(
                members[0],
                weight=float(weights[labels == label].sum()),
                hits=sum(member.hits for member in members),
                copies=tuple(
                    {name: getattr(mode, name) for name in COPY_FIELDS} for mode in members[1:]
                ),
            )
        )
    return results
