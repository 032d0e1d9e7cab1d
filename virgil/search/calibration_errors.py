"""A bound on a peak's Δχ², for calibration errors that a companion can absorb.

With few spectra, a companion fits their gains and offsets, and its residuals appear uncorrelated.
"""

import math

import numpy as np

from virgil.inference.uncertainties.jackknife import SIGNIFICANCE_RAMP, sort_clusters
from virgil.likelihood.residual_labels import group_residuals

from .map_estimate import MapEstimate

VARIANCE_PENALTY = SIGNIFICANCE_RAMP[0] ** 2
"""The decrease in χ² that a free variance often gives for pure noise."""
COMPANION_PARAMETER_COUNT = 3


def limit_statistic(
    statistic: float, null: MapEstimate, best: MapEstimate, variance: float, dof: float
) -> float:
    """Cap `statistic` at the larger of two statistics that do not use the residuals of `best`.

    One is the likelihood ratio when the spectra's means and slopes have free variances in each fit.
    The other is the score statistic, which takes the variance from the residuals of `null`.
    Both fits have the same errors. `variance` and `dof` are those of the `Calibration`.
    """
    null_improvement, spectrum_count = _fit_variances(null)
    best_improvement, _ = _fit_variances(best)
    if not spectrum_count:
        return statistic
    score = statistic / (variance + statistic / spectrum_count)
    if math.isfinite(dof):  # invert the Student's t correction that `Calibration` applies
        score = dof * math.expm1(min(score / dof, 100))
    # Occam's factor: the companion's parameters are tuned to a finer scale than the null's noise.
    variance_ratio = (spectrum_count + null_improvement) / (spectrum_count + best_improvement)
    occam_penalty = COMPANION_PARAMETER_COUNT * math.log(variance_ratio)
    likelihood_ratio = statistic - null_improvement + best_improvement - occam_penalty
    return min(statistic, max(likelihood_ratio, score * variance))


def _fit_variances(estimate: MapEstimate) -> tuple[float, int]:
    """Fit variances to the spectra's means and linear trends.

    Returns the decrease in -2 ln L, and the number of spectra.
    """
    residuals, total_improvement, spectrum_count = estimate.compute_residuals(), 0.0, 0
    for group in group_residuals(estimate.posterior):
        order, starts = sort_clusters(group.spectrum[group.is_data])
        values = residuals[group.indices[group.is_data]][order]
        sizes = np.diff(starts, append=order.size)
        spectrum_count += int(np.sum(sizes > 1))
        channel_offsets = np.arange(order.size) - np.repeat(starts + (sizes - 1) / 2, sizes)
        for degree in (0, 1):
            basis, is_used = channel_offsets**degree, sizes > degree + 1
            sums, norms = (np.add.reduceat(basis * x, starts)[is_used] for x in (values, basis))
            if sums.size and (variance := np.mean(sums**2 / norms)) > 1:
                improvement = sums.size * (variance - 1 - math.log(variance))
                total_improvement += max(improvement - VARIANCE_PENALTY, 0)
    return total_improvement, spectrum_count
