"""The fit with no companion, and likelihood ratios relative to it."""

import math
from dataclasses import dataclass, replace
from typing import Any

from virgil.inference.uncertainties.error_model import apply_correlation_allowance
from virgil.inference.uncertainties.error_scales import inflate_errors
from virgil.likelihood.posterior import Posterior

from .calibration_errors import limit_statistic
from .map_estimate import MapEstimate, fit_locally
from .scenes import BACKGROUND_NAME, has_amplitudes

MIN_EXTENSION_DELTA_CHI2 = 9.0
"""The minimum decrease in χ², divided by the temperature, that justifies more parameters."""


@dataclass(frozen=True)
class NullFit:
    """The fitted scene with no companion, and its noise settings."""

    estimate: MapEstimate
    base_noise: Any
    """The `noise` of the posterior before any scaling."""
    is_inflated: bool
    """Whether the default error model applies."""

    @classmethod
    def from_posterior(cls, posterior: Posterior, is_inflated: bool) -> NullFit:
        """Fit `posterior`, and scale its errors if `is_inflated`."""
        estimate = fit_locally(posterior, posterior.start_values)
        return cls(_scale_errors(estimate, is_inflated), posterior.noise, is_inflated)

    @property
    def can_add_background(self) -> bool:
        """Whether resolved flux is tried as an alternative to a companion."""
        posterior = self.estimate.posterior
        has_background = any(BACKGROUND_NAME in scene.components for scene in posterior.scenes)
        return self.is_inflated and has_amplitudes(posterior) and not has_background

    def refit_noise(self, estimate: MapEstimate) -> MapEstimate:
        """Refit the error scales and any free noise terms of `estimate`."""
        if not self.is_inflated and not self.estimate.posterior.where("is_noise").any():
            return estimate
        return _scale_errors(estimate.refit(noise=self.base_noise), self.is_inflated)

    def compute_statistic(self, estimate: MapEstimate) -> float:
        """Compute 2 ln(likelihood ratio) of a result of `refit_noise`, under its error scales."""
        return max(self._refit_with_scales(estimate).deviance - estimate.deviance, 0.0)

    def compute_limited_statistic(
        self, best: MapEstimate, max_statistic: float, variance: float = 1.0, dof: float = math.inf
    ) -> float:
        """Compute the statistic, up to `max_statistic`, minus the effect of calibration errors.

        `variance` and `dof` are those of a `Calibration`. The defaults describe white noise.
        """
        null = self._refit_with_scales(best)
        statistic = min(max(null.deviance - best.deviance, 0.0), max_statistic)
        if not self.is_inflated:
            return statistic
        return limit_statistic(statistic, null, best, variance, dof)

    def _refit_with_scales(self, estimate: MapEstimate) -> MapEstimate:
        if not self.is_inflated:
            return self.estimate
        return self.estimate.refit(noise=estimate.posterior.noise)

    def compute_temperature(self, estimate: MapEstimate) -> float:
        """Compute the factor by which correlated residuals inflate Δχ² about `estimate`."""
        if not self.is_inflated:
            return 1.0
        return apply_correlation_allowance([estimate.to_optimum()]).temperature

    def try_extension(self, extension: MapEstimate, max_temperature: float = math.inf) -> NullFit:
        """Adopt the scene of `extension` if it fits significantly better; else return `self`."""
        if self.estimate.deviance - extension.deviance < MIN_EXTENSION_DELTA_CHI2 / 2:
            return self
        extension = self.refit_noise(extension)
        temperature = min(self.compute_temperature(extension), max_temperature)
        if self.compute_statistic(extension) < MIN_EXTENSION_DELTA_CHI2 * temperature:
            return self
        return replace(self, estimate=extension)


def _scale_errors(estimate: MapEstimate, is_inflated: bool) -> MapEstimate:
    if not is_inflated:
        return estimate
    return MapEstimate.from_optimum(inflate_errors(estimate.to_optimum()))
