"""Maximum a posteriori estimates without uncertainties, of which a search computes dozens."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from virgil import core
from virgil.inference.optimization.local_optimizer import find_optimum
from virgil.inference.optimization.objective import Objective
from virgil.inference.optimization.optimum import Optimum
from virgil.likelihood.noise import Noise
from virgil.likelihood.posterior import Posterior


@dataclass(frozen=True)
class MapEstimate:
    """The parameter vector at a local maximum of a posterior."""

    posterior: Posterior
    vector: np.ndarray
    deviance: float
    """-2 log posterior, which is χ² plus a term that depends on the noise."""

    @classmethod
    def from_optimum(cls, optimum: Optimum) -> MapEstimate:
        """Convert the result of an optimisation."""
        posterior = optimum.objective.posterior
        return cls(posterior, clip_to_bounds(posterior, optimum.vector), 2 * optimum.value)

    @functools.cached_property
    def model(self) -> Any:
        """The scene; a list if it differs between data sets."""
        return self.posterior.model_at(self.vector)

    @functools.cached_property
    def noises(self) -> list[Noise]:
        """Each data set's fixed noise. The terms that scale the model's flux stay free."""
        pairs = zip(self.posterior.noises_at(self.vector), self.posterior.noises, strict=True)
        names = "total_flux", "flux_calibration", "telluric_exponent"
        return [replace(fixed, **{x: getattr(noise, x) for x in names}) for fixed, noise in pairs]

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        """The free parameters by name."""
        return self.posterior.unpack(self.vector)

    def compute_residuals(self) -> np.ndarray:
        """Compute the whitened residuals of the data."""
        return core.compute_residuals(self.posterior.likelihood, self.vector).values

    def to_optimum(self) -> Optimum:
        """Build the `Optimum` at `vector`."""
        return _build_optimum(self.posterior, self.vector)

    def fix_noise(self, noises: list[Noise] | None = None) -> MapEstimate:
        """Evaluate the scene, without refitting, under `noises`: by default the fitted ones."""
        posterior = self.posterior.replace(scene=self.model, noise=noises or self.noises)
        return MapEstimate.from_optimum(_build_optimum(posterior, self._get_start(posterior)))

    def refit(self, **changes: Any) -> MapEstimate:
        """Fit again from this estimate, with `changes` to the posterior's arguments."""
        posterior = self.posterior.replace(**{"scene": self.model} | changes)
        return fit_locally(posterior, self._get_start(posterior))

    def _get_start(self, posterior: Posterior) -> np.ndarray:
        """Get the start vector of `posterior`, with free noise terms set from this estimate."""
        vector, noises = posterior.start_values.copy(), self.posterior.noises_at(self.vector)
        for variable in posterior.variables:
            for k, path in variable.targets if variable.is_noise else ():
                value = getattr(noises[k], path.removeprefix("noise."))
                if isinstance(value, float):
                    vector[variable.get_indices(k)] = value
        return clip_to_bounds(posterior, vector)


def _build_optimum(posterior: Posterior, vector: np.ndarray) -> Optimum:
    objective = Objective(posterior)
    return Optimum(objective, objective.to_point(vector))


def clip_to_bounds(posterior: Posterior, vector: np.ndarray) -> np.ndarray:
    """Clip each element of `vector`, except angles, to the support of its prior."""
    priors = core.split_prior_table(posterior.prior_table)
    return np.where(posterior.has_prior("angle"), vector, np.clip(vector, priors.low, priors.high))


def fit_locally(
    posterior: Posterior, start: np.ndarray, fixed_mask: np.ndarray | None = None
) -> MapEstimate:
    """Optimise from the vector `start`, keeping the elements in `fixed_mask` constant."""
    optimum = _build_optimum(posterior, start)
    if optimum.objective.size:
        optimum = find_optimum(optimum.objective, optimum.point, fixed_mask=fixed_mask)
    return MapEstimate.from_optimum(optimum)


def select_best(estimates: Iterable[MapEstimate]) -> MapEstimate:
    """Select the estimate with the lowest deviance."""
    return min(estimates, key=lambda estimate: estimate.deviance)
