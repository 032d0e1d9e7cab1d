"""The companion that a search adds to a scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from virgil import dist
from virgil.inference.result import FitResult
from virgil.likelihood.noise import Noise
from virgil.likelihood.posterior import Posterior
from virgil.models import PointSource, UniformDisk

from .grid import Grid
from .map_estimate import MapEstimate, clip_to_bounds, fit_locally
from .scenes import set_component

MIN_FLUX, MAX_FLUX = 1e-8, 1.0
"""The bounds on a companion's flux."""


@dataclass(frozen=True)
class Companion:
    """The component that a search adds, under a `name` that the scene does not use."""

    name: str
    grid: Grid

    @classmethod
    def for_posterior(cls, posterior: Posterior, grid: Grid) -> Companion:
        """Use the first name of "comp", "comp2", ... that no scene of `posterior` has."""
        used_names = {name for scene in posterior.scenes for name in scene.components}
        names = ["comp", *(f"comp{k + 2}" for k in range(len(used_names)))]
        return cls(next(name for name in names if name not in used_names), grid)

    @property
    def paths(self) -> list[str]:
        """The parameter paths of `dra`, `ddec` and `flux`."""
        return [f"{self.name}.{field}" for field in ("dra", "ddec", "flux")]

    def build_posterior(self, null_estimate: MapEstimate, noises: list[Noise]) -> Posterior:
        """Build the posterior of the scene of `null_estimate` plus a point source."""
        max_offset = self.grid.max_sep + self.grid.resolution
        offset_prior = dist.Uniform(-max_offset, max_offset)
        priors = offset_prior, offset_prior, dist.LogUniform(MIN_FLUX, MAX_FLUX)
        posterior = null_estimate.posterior
        return posterior.replace(
            scene=set_component(null_estimate.model, self.name, PointSource(MIN_FLUX)),
            priors=self._merge_values(posterior.priors, priors),
            noise=noises,
        )

    def _merge_values(self, values: Mapping[str, Any], overrides: Sequence[Any]) -> dict[str, Any]:
        """Copy `values`, with (dra, ddec) or (dra, ddec, flux) set from `overrides`."""
        return {**values, **dict(zip(self.paths, overrides, strict=False))}

    def get_parameters(self, estimate: MapEstimate | FitResult) -> tuple[float, float, float]:
        """Get the fitted `dra` and `ddec` in mas, and `flux`."""
        return itemgetter(*self.paths)(estimate.values)

    def get_position(self, estimate: MapEstimate | FitResult) -> tuple[float, float]:
        """Get the fitted `dra` and `ddec`, in mas."""
        return self.get_parameters(estimate)[:2]

    def get_flux(self, estimate: MapEstimate) -> float:
        """Get the fitted `flux`."""
        return self.get_parameters(estimate)[2]

    def get_position_mask(self, posterior: Posterior) -> np.ndarray:
        """Get the mask of `dra` and `ddec` in the parameter vector of `posterior`."""
        return np.isin(posterior.labels, self.paths[:2])

    def fit_from_start(
        self, posterior: Posterior, values: Mapping[str, Any], start: Sequence[float]
    ) -> MapEstimate:
        """Fit from `start` (dra, ddec, flux), with the other parameters starting at `values`."""
        vector = clip_to_bounds(posterior, posterior.pack(self._merge_values(values, start)))
        return self.confine_fit(fit_locally(posterior, vector))

    def fit_at_position(self, estimate: MapEstimate, position: tuple[float, float]) -> MapEstimate:
        """Refit `estimate` with the companion fixed at `position`."""
        posterior = estimate.posterior
        start = posterior.pack(self._merge_values(estimate.values, position))
        return fit_locally(posterior, start, self.get_position_mask(posterior))

    def confine_fit(self, estimate: MapEstimate) -> MapEstimate:
        """If the companion is outside the field, refit with its position fixed at the edge."""
        position = self.get_position(estimate)
        edge_position = self.grid.clip_position(*position)
        if edge_position == position:
            return estimate
        return self.fit_at_position(estimate, edge_position)

    def refit_as_disk(self, estimate: MapEstimate) -> MapEstimate:
        """Refit `estimate` with the companion as a uniform disc."""
        (dra, ddec, flux), resolution = self.get_parameters(estimate), self.grid.resolution
        disk = UniformDisk(0.3 * resolution, flux, dra, ddec)
        diameter_prior = dist.Uniform(0, 5 * resolution)
        return estimate.refit(
            scene=set_component(estimate.model, self.name, disk),
            priors={**estimate.posterior.priors, f"{self.name}.diam": diameter_prior},
        )

    def refit_swapped_disks(self, estimate: MapEstimate) -> MapEstimate:
        """Refit two similar discs, starting with the primary and the companion exchanged."""
        values, path = dict(estimate.values), f"{self.name}.diam"
        values[path], values["star.diam"] = values["star.diam"], values[path]
        dra, ddec, flux = self.get_parameters(estimate)
        start = -dra, -ddec, min(1 / flux, 0.99 * MAX_FLUX)
        return self.fit_from_start(estimate.posterior, values, start)
