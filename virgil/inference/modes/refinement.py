"""The modes of a posterior: located by the global search, then fitted exactly and merged."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from ..optimization import LocalFit, Objective, Optimum
from ..uncertainties.error_scales import scale_tapered_phases
from .clustering import MAX_BARRIER
from .global_search import EQUAL_COST_TOLERANCE, SearchResult, search_globally
from .search_cost import SearchCost, subtract_coordinates
from .search_run import MAX_MODE_COUNT, MODE_COST_MARGIN
from .search_space import SearchSpace, find_latents

MAX_LATENT_SOLVES = 3
"""The number of modes whose latents are solved after each search of a model with latents."""

MAX_RESCALED_SEARCHES = 2
MAX_REFIT_GAIN = 3.0
"""If a refit with scaled errors gains more than this, the search's cost was inaccurate."""
MAX_RELEVANT_COST_EXCESS = 7.0
"""In tempered log density: a mode this far below the best has 0.1% of its density."""

type ErrorCallback = Callable[[np.ndarray], tuple[Optimum, float]]
"""Maps a point to the nearby optimum with its required error scales, and the temperature."""


@dataclass(frozen=True)
class Mode:
    """An optimum, with the number of local fits that ended there."""

    optimum: Optimum
    hits: int = 1

    @property
    def value(self) -> float:
        """The negative log posterior."""
        return self.optimum.value


def search_modes(
    objective: Objective,
    fixed_mask: np.ndarray,
    estimate_errors: ErrorCallback | None,
    fit_locally: LocalFit,
    seed: int,
    executor: Executor | None,
    progress: bool,
) -> tuple[list[Mode], dict[str, float]]:
    """The modes that the global search finds, best first, and its report.

    They are optima of the search's cost, which `refit_secondary_modes` completes. `estimate_errors`
    is the default error model; if it is None, the first mode is an exact optimum of `objective`.
    """
    posterior = objective.posterior
    is_latent = find_latents(posterior)
    is_fixed = fixed_mask | is_latent
    if not posterior.terms or (is_fixed | posterior.where("is_noise")).all():
        return [Mode(fit_locally(objective, objective.start))], {}
    if posterior.regularizers:
        posterior = posterior.replace(regularizers=())
    has_free_scales = bool((objective.compute_rescaling_mask(objective.start) & ~fixed_mask).any())

    def search_from(
        origin: np.ndarray,
        scaled_posterior: Posterior | None = None,
        temperature: float | None = None,
        previous_result: SearchResult | None = None,
        should_stop: Callable[[SearchResult], bool] | None = None,
    ) -> SearchResult:
        """The default error model's scales are profiled out, unless `temperature` is given."""
        space = SearchSpace.build(objective, origin, is_fixed)
        is_inflating = estimate_errors is not None and temperature is None
        should_profile_scales = has_free_scales or is_inflating
        settings = space, should_profile_scales, temperature or 1.0, seed, executor, progress
        return search_globally(
            scaled_posterior or posterior, *settings, previous_result, should_stop
        )

    if not (is_latent & ~fixed_mask).any():
        if estimate_errors and not is_latent.any():
            result = _search_with_errors(
                estimate_errors, functools.partial(search_from, objective.start)
            )
        else:
            result = search_from(objective.start)
        points, hits = result.modes.points, result.modes.hits.tolist()
        optima = [Optimum(objective, point) for point in points]
        if estimate_errors is None:
            optima[0] = fit_locally(objective, points[0])
        return list(map(Mode, optima, hits, strict=True)), result.report

    # Solved latents absorb part of what other modes would explain, and unsolved ones bias the
    # other parameters, so the search runs once with each.
    modes = [Mode(fit_locally(objective, objective.start))]
    for is_solved in (False, True):
        result = search_from(modes[0].optimum.point if is_solved else objective.start)
        costs = result.modes.costs
        indices = np.flatnonzero(costs < costs[result.origin_index] + MODE_COST_MARGIN)
        for index in indices[indices != result.origin_index][:MAX_LATENT_SOLVES]:
            optimum = fit_locally(objective, result.modes.points[index])
            modes.append(Mode(optimum, int(result.modes.hits[index])))
        modes = merge_modes(modes)
    # The modes at fixed latents do not measure the completeness of the true list of modes.
    return modes, result.report | {"unseen_mass": 0.0}


def _search_with_errors(
    estimate_errors: ErrorCallback, search_from: Callable[..., SearchResult]
) -> SearchResult:
    """Search, and repeat with the best mode's scales and temperature while they alter the result.

    Profiled scales only approximate the error model, so the best mode can move when it is refitted.
    A temperature gives mass to modes that the search may have dropped.
    """

    def build_phase_scaled_posterior(result: SearchResult) -> Posterior | None:
        return scale_tapered_phases(estimate_errors(result.modes.points[0])[0])

    # Profiled scales favour tapering, so stop once the best mode depends on it.
    result = search_from(
        should_stop=lambda result: build_phase_scaled_posterior(result) is not None
    )
    if scaled_posterior := build_phase_scaled_posterior(result):
        result = search_from(scaled_posterior, None, result)
    searched_temperature = 1.0
    for _ in range(MAX_RESCALED_SEARCHES):
        point, cost_excesses = result.modes.points[0], result.modes.costs - result.modes.costs[0]
        best, temperature = estimate_errors(point)
        gain = best.objective.compute_value(point) - best.value
        is_droppable = cost_excesses > MODE_COST_MARGIN * searched_temperature
        is_relevant = cost_excesses < MAX_RELEVANT_COST_EXCESS * temperature
        if gain < MAX_REFIT_GAIN and not (is_droppable & is_relevant).any():
            break
        result = search_from(best.objective.posterior, temperature, result)
        searched_temperature = temperature
    return result


def refit_secondary_modes(
    best: Optimum,
    secondary_modes: list[Mode],
    fixed_mask: np.ndarray,
    fit_locally: LocalFit,
    margin: float,
) -> list[Mode]:
    """`secondary_modes` as optima of `best.objective`, except those worse by over `margin`."""
    if not secondary_modes:
        return []
    objective, posterior, max_value = best.objective, best.objective.posterior, best.value + margin
    # The search does not vary the error scales, whose starting values would misrank the modes.
    points = np.where(
        best.is_rescaling, best.point, [mode.optimum.point for mode in secondary_modes]
    )
    if not find_latents(posterior).any():
        columns = np.flatnonzero(~fixed_mask & ~best.is_rescaling)

        def minimize_monitored(monitor: Handle) -> np.ndarray:
            cost = SearchCost(posterior, posterior.prior_table, columns, False, monitor)
            return cost.minimize(points).points

        points = core.run_with_monitor(minimize_monitored, None)
    modes = [
        Mode(Optimum(objective, point, best.is_least_squares), mode.hits)
        for point, mode in zip(points, secondary_modes, strict=True)
    ]
    modes = sorted((mode for mode in modes if mode.value < max_value), key=lambda mode: mode.value)
    return [
        mode
        if not mode.optimum.is_large and mode.optimum.converged
        else Mode(fit_locally(objective, mode.optimum.point), mode.hits)
        for mode in modes[:MAX_MODE_COUNT]
    ]


def merge_modes(modes: list[Mode]) -> list[Mode]:
    """The distinct `modes`, best first. Ties are broken by the distance from the scene's values."""
    objective = modes[0].optimum.objective
    is_angle = objective.posterior.has_prior("angle")

    def compute_sort_key(mode: Mode) -> tuple[float, float]:
        offset = subtract_coordinates(mode.optimum.point, objective.start, is_angle)
        return max(mode.value, threshold), float(np.linalg.norm(offset))

    threshold = min(mode.value for mode in modes) + EQUAL_COST_TOLERANCE
    distinct_modes: list[Mode] = []
    for mode in sorted(modes, key=compute_sort_key):
        for index, existing_mode in enumerate(distinct_modes):
            if _is_same_mode(existing_mode.optimum, mode.optimum, is_angle):
                distinct_modes[index] = Mode(existing_mode.optimum, existing_mode.hits + mode.hits)
                break
        else:
            distinct_modes.append(mode)
    return distinct_modes


def _is_same_mode(first: Optimum, second: Optimum, is_angle: np.ndarray) -> bool:
    """Whether the objective stays within `MAX_BARRIER` of `first` on the line to `second`."""
    if not second.value - first.value < MAX_BARRIER:
        return False
    objective, step = first.objective, subtract_coordinates(second.point, first.point, is_angle)
    points = np.clip(first.point + np.outer([0.5, 0.2, 0.8], step), objective.low, objective.high)
    return all(objective.compute_value(point) - first.value < MAX_BARRIER for point in points)
