"""The default error model of a fit with several modes. The best mode sets the errors of all."""

import math
from dataclasses import dataclass, field

import numpy as np

from virgil.likelihood.posterior import Posterior

from ..modes.refinement import Mode, merge_modes, refit_secondary_modes
from ..modes.search_run import MODE_COST_MARGIN
from ..modes.search_space import find_latents
from ..optimization import LocalFit, Objective, Optimum
from .error_model import apply_correlation_allowance
from .error_scales import inflate_errors

MAX_BEST_MODE_CHANGES = 3
"""Under the inflated errors another mode can become the best, and then sets the errors itself."""


@dataclass
class ErrorEstimator:
    """Estimates errors at optima of the quoted-error objective, cached for reuse by the search."""

    base_objective: Objective
    fixed_mask: np.ndarray
    max_iterations: int | None
    fit_locally: LocalFit
    _optimum_cache: dict[bytes, Optimum] = field(default_factory=dict)
    _posterior_cache: dict[bytes, Posterior] = field(default_factory=dict)

    def estimate_errors(self, point: np.ndarray) -> tuple[Optimum, float]:
        """The optimum near `point` with its required error scales, and its temperature."""
        best = self.inflate_optimum(Optimum(self.base_objective, point), False)
        return best, self.build_posterior([best]).temperature

    def build_posterior(self, optima: list[Optimum]) -> Posterior:
        """`apply_correlation_allowance` of `optima`, which all have the errors of the first."""
        key = b"".join(optimum.point.tobytes() for optimum in optima)
        if key not in self._posterior_cache:
            self._posterior_cache[key] = apply_correlation_allowance(optima)
        return self._posterior_cache[key]

    def inflate_modes(self, modes: list[Mode], is_searched: bool) -> list[Mode]:
        """`modes` under the best one's errors. If `is_searched`, negligible modes are dropped."""
        is_exact = not is_searched or bool(find_latents(self.base_objective.posterior).any())
        for _ in range(MAX_BEST_MODE_CHANGES):
            start = modes[0].optimum
            if start.objective is not self.base_objective:
                start = Optimum(self.base_objective, start.point, start.is_least_squares)
                is_exact = False
            best_mode, margin = Mode(self.inflate_optimum(start, is_exact), modes[0].hits), math.inf
            if is_searched and len(modes) > 1:
                margin = MODE_COST_MARGIN * self.build_posterior([best_mode.optimum]).temperature
            secondary_modes = refit_secondary_modes(
                best_mode.optimum, modes[1:], self.fixed_mask, self.fit_locally, margin
            )
            modes = merge_modes([best_mode, *secondary_modes])
            if modes[0].value > best_mode.value - 1:
                break
        return modes

    def inflate_optimum(self, start: Optimum, is_exact: bool) -> Optimum:
        """Refit `start` with its required scales. Unless `is_exact`, it is only near an optimum."""
        key = start.point.tobytes()
        if key not in self._optimum_cache:
            # A refit with the quoted errors could leave the mode, so estimate the scales first.
            best = inflate_errors(start, self.fixed_mask, self.max_iterations)
            if best is start and not is_exact:
                base_optimum = self.fit_locally(self.base_objective, start.point)
                best = inflate_errors(base_optimum, self.fixed_mask, self.max_iterations)
            self._optimum_cache[key] = best
        return self._optimum_cache[key]
