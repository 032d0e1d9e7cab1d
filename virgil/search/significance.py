"""The false-alarm probability of a peak, including the look-elsewhere effect."""

import math
from dataclasses import dataclass

import numpy as np

from virgil.errors import VirgilError

from .null_noise import NullNoise

DETECTION_SIGMA = 3.0
TAIL_FRACTION = 0.06
"""The upper fraction of the nulls, to which the tail distribution is fitted.

Lower peaks cluster with their sidelobes, so that distribution would underestimate their rate.
"""
MIN_TAIL_COUNT = 10
VARIANCE_TAIL_FRACTION = 0.3
"""The upper fraction of the nulls whose decay rate measures the variance of correlated noise."""
NORMAL_KURTOSIS = 3.0
"""G clusters, weighted by their squared residuals, give the nulls G / 3 degrees of freedom."""


def convert_to_sigma(log_probability: float) -> float:
    """Convert a log probability to the equivalent two-tailed Gaussian deviation."""
    from scipy.special import ndtri_exp

    return max(-float(ndtri_exp(log_probability - math.log(2))), 0.0)


def _compute_log_peak_rate(statistic: np.ndarray | float) -> np.ndarray:
    """A smooth Gaussian field has peaks above z in proportion to z exp(-z²/2), for z over 1."""
    statistic = np.maximum(statistic, 1.0)
    return (np.log(statistic) - statistic) / 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """The distribution of a search's best Δχ² where there is no companion."""

    nulls: np.ndarray
    """The best Δχ² of each simulated null, ascending."""
    variance: float = 1.0
    """The factor by which correlated noise multiplies the Δχ² of high peaks."""
    dof: float = math.inf
    """The degrees of freedom with which the residuals measure `variance`."""

    @classmethod
    def from_nulls(
        cls, maxima: np.ndarray, mean_squares: np.ndarray, noise: NullNoise
    ) -> Calibration:
        """Calibrate on the results of `CompanionScan.search_nulls` with `noise`."""
        if not mean_squares.all():
            raise VirgilError("the data are insensitive to a companion everywhere in the field")
        nulls, mean = np.sort(maxima**2), mean_squares.mean()
        if noise.white_variance is None:
            return cls(nulls, dof=noise.scale_dof)
        measured_fraction = max(1 - noise.white_variance / mean, 1e-6)
        # The variance differs between cells, and the tail's decay rate gives the largest.
        tail = nulls[-round(VARIANCE_TAIL_FRACTION * nulls.size) :]
        exceedance = tail.mean() - tail[0]
        tail_variance = exceedance / (2 + exceedance / tail.mean())
        variance = mean + measured_fraction * max(tail_variance - mean, 0)
        # Satterthwaite's approximation.
        dof = NORMAL_KURTOSIS * 2 * mean**2 / mean_squares.var() / measured_fraction**2
        return cls(nulls, float(variance), min(float(dof), noise.scale_dof))

    def compute_log_false_alarm(self, statistic: float) -> float:
        """Compute the log probability that a null exceeds `statistic`."""
        statistic, nulls = statistic / self.variance, self.nulls / self.variance
        if math.isfinite(self.dof):  # a measured variance gives Student's tail
            statistic = self.dof * math.log1p(statistic / self.dof)
        tail = nulls[-max(round(TAIL_FRACTION * nulls.size), MIN_TAIL_COUNT) :]
        # The count of peaks above a level is Poisson; estimate it by censored maximum likelihood.
        rates = np.exp(_compute_log_peak_rate(tail))
        trial_count = tail.size / (rates.sum() + (nulls.size - tail.size) * rates[0])
        log_count = math.log(trial_count) + float(_compute_log_peak_rate(max(statistic, tail[0])))
        if log_count < -30:
            return log_count
        probability = -math.expm1(-math.exp(log_count))
        if statistic < tail[0]:  # the empirical distribution, joined continuously to the tail
            bulk = nulls[: nulls.size - tail.size + 1]
            probability = float(np.interp(statistic, bulk, np.linspace(1, probability, bulk.size)))
        return math.log(probability)

    def compute_significance(self, statistic: float) -> float:
        """Compute the false-alarm probability of `statistic` in Gaussian σ."""
        return convert_to_sigma(self.compute_log_false_alarm(statistic))

    def is_significant(self, statistic: float) -> bool:
        """Whether a peak with this `statistic` counts as a detection."""
        return self.compute_significance(statistic) >= DETECTION_SIGMA

    def compute_threshold(self, sigma: float) -> float:
        """Solve for the statistic whose significance is `sigma`; inf if there is none."""
        from scipy.optimize import brentq

        def compute_sigma_error(log_statistic: float) -> float:
            return self.compute_significance(math.exp(log_statistic)) - sigma

        is_attainable = compute_sigma_error(100) > 0
        return math.exp(brentq(compute_sigma_error, -50, 100)) if is_attainable else math.inf
