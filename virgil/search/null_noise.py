"""The noise of a search's simulated nulls, with the correlation of the fit's residuals."""

import math
from dataclasses import dataclass

import numpy as np

from virgil.inference.uncertainties.chi_squared import compute_influence
from virgil.inference.uncertainties.error_scales import list_error_scales
from virgil.inference.uncertainties.jackknife import (
    MIN_CLUSTER_COUNT,
    ObservableScatter,
    compute_cluster_weight,
    sort_clusters,
)
from virgil.likelihood.residual_labels import ResidualGroup, group_residuals

from .map_estimate import MapEstimate


@dataclass(frozen=True)
class NullNoise:
    """Whitened noise as a sum over levels: `loadings` times a standard normal for each cluster.

    Both arrays have a row for each datum and a column for each level. The first level is single
    points; any others are spectra, frames and baselines.
    """

    loadings: np.ndarray
    clusters: np.ndarray
    """Numbered from 1, across all levels."""
    scale_dof: float
    """The degrees of freedom with which error scales were measured; infinite if none was."""

    @classmethod
    def from_fit(cls, estimate: MapEstimate, is_inflated: bool) -> NullNoise:
        """Build white noise or, if `is_inflated`, mix in clusters of residuals by their weights."""
        residuals, groups = estimate.compute_residuals(), group_residuals(estimate.posterior)
        loadings, labels = np.zeros((residuals.size, 4)), np.zeros((residuals.size, 4), int)
        loadings[:, 0], is_data = 1.0, np.zeros(residuals.size, bool)
        # With no free parameter, the levels are weighted by the mean residual.
        influences = np.ones((residuals.size, 1))
        if estimate.vector.size:
            influences = compute_influence(estimate.to_optimum())
        for group in groups:
            indices, values = group.indices, residuals[group.indices]
            is_data[indices] = group.is_data
            if is_inflated:
                scatter = ObservableScatter(influences, residuals, group)
                fractions = _compute_level_fractions(scatter, group)
                # The total variance is never below that of the scaled errors.
                white_fraction = 1 - fractions.sum() * min(np.mean(values[group.is_data] ** 2), 1)
                loadings[indices, 0] = np.sqrt(max(white_fraction, 0))
                loadings[indices, 1:] = values[:, None] * np.sqrt(fractions)
            for level, ids in enumerate((indices, group.spectrum, group.frame, group.baseline)):
                labels[indices, level] = labels.max() + 1 + np.unique(ids, return_inverse=True)[1]
        selection = np.ix_(is_data, loadings.any(axis=0) | (np.arange(4) == 0))
        clusters = np.unique(labels[selection], return_inverse=True)[1]
        is_scaled = is_inflated and list_error_scales(estimate.posterior.noises)
        dof = max(float(is_data.sum() - estimate.vector.size), 1.0) if is_scaled else math.inf
        return cls(loadings[selection], clusters + 1, dof)

    @property
    def white_variance(self) -> float | None:
        """The mean variance of the level of single points; None if there is no other level."""
        return float(np.mean(self.loadings[:, 0] ** 2)) if self.loadings.shape[1] > 1 else None


def _compute_level_fractions(scatter: ObservableScatter, group: ResidualGroup) -> np.ndarray:
    """Compute the variance fractions of spectra, frames and baselines. They sum to at most 1."""
    order, starts = sort_clusters(group.spectrum)
    scores = np.add.reduceat(scatter.scores[order], starts)
    coarse_fractions = np.array(
        [
            compute_cluster_weight(scores, labels[order[starts]])
            * max(1 - MIN_CLUSTER_COUNT / np.unique(labels).size, 0)
            for labels in (group.frame, group.baseline)
        ]
    )
    coarse_fractions /= max(coarse_fractions.sum(), 1)
    return np.r_[scatter.spectrum_weight * max(1 - coarse_fractions.sum(), 0), coarse_fractions]
