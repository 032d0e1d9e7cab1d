"""The global search: independent runs, repeated with a growing budget until they agree."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior, count_points
from virgil.likelihood.seeds import spawn_seeds
from virgil.runtime import Handle

from ..tasks import run_tasks
from .clustering import label_modes, label_plateaus
from .search_cost import Candidates, SearchCost
from .search_run import MAX_MODE_COUNT, MODE_COST_MARGIN, run_search
from .search_space import SearchSpace
from .thinning import thin_posterior

MAX_RUN_COUNT = 15
MAX_EVALUATION_COUNT = 1_000_000
"""No round starts after this many evaluations of the likelihood."""
BUDGET_GROWTH_FACTOR = 2.5
"""The factor by which the budget grows for each `REQUIRED_RUN_COUNT` runs."""
REQUIRED_RUN_COUNT = 3
"""This many independent runs must reach the best cost."""
COST_TOLERANCE = 1.0
EQUAL_COST_TOLERANCE = 0.02
MAX_UNSEEN_MASS = 0.02
MIN_COVERAGE = 0.5
THINNED_POINT_COUNT = 500
MAX_THINNED_MODE_COUNT = 8
"""Thinned data that have more comparable modes than this have lost too much signal."""
REFINED_COUNT, REFINED_MARGIN = 6, 20 * MODE_COST_MARGIN
"""Thinning can misrank modes, and tempering adds relevant ones, so a few more are refined."""
ORIGIN_ITERATIONS = 10


@dataclass(frozen=True)
class SearchResult:
    """The distinct modes of the full data, best first, with statistics of their completeness."""

    modes: Candidates
    report: dict[str, float]
    """See `FitResult.search`."""
    origin_index: int
    """The index of the mode that the local fit from the space's origin reaches."""
    runs: list[Candidates]
    """The modes of each run, best first."""


def search_globally(
    posterior: Posterior,
    space: SearchSpace,
    should_profile_scales: bool,
    temperature: float,
    seed: int,
    executor: Executor | None,
    progress: bool,
    previous_result: SearchResult | None = None,
    should_stop: Callable[[SearchResult], bool] | None = None,
) -> SearchResult:
    """Search `space` in rounds of independent runs, until `REQUIRED_RUN_COUNT` of them agree.

    Rounds also continue while the modes that only one run found have a mass over `MAX_UNSEEN_MASS`,
    which is the Good-Turing estimate of the mass in modes that no run found. Masses and margins are
    those of a posterior that divides differences of cost by `temperature`.

    The best modes of each run of `previous_result`, a search with other errors, are refitted and
    count as a run, so a repeated search loses none of them. No further round starts once
    `should_stop` is true of the current result.
    """
    previous_runs, previous_evaluation_count = [], 0
    if previous_result:
        previous_runs = [run.take(slice(REFINED_COUNT)) for run in previous_result.runs]
        previous_evaluation_count = int(previous_result.report["evaluations"])
    # A run that repeated an earlier run's seed would agree with it, and count as independent.
    seeds = spawn_seeds(seed, len(previous_runs) + MAX_RUN_COUNT)[-MAX_RUN_COUNT:]
    round_size = REQUIRED_RUN_COUNT
    point_count, budget_factor, evaluation_count = THINNED_POINT_COUNT, 1.0, 0
    thinned_posterior = thin_posterior(posterior, point_count)
    refined_runs: list[Candidates] = []
    for round_number in itertools.count(1):
        # Differences of cost are proportional to the number of points.
        fraction = count_points(thinned_posterior) / count_points(posterior)
        margin = MODE_COST_MARGIN * max(1.0, temperature * fraction)
        task = functools.partial(
            run_search, thinned_posterior, space, should_profile_scales, budget_factor, margin
        )
        round_seeds = seeds[len(refined_runs) :][:round_size]
        runs = run_tasks(task, round_seeds, executor, f"Searching (round {round_number})", progress)
        evaluation_count += sum(run.evaluation_count for run in runs)
        run_modes = [_select_modes(run.modes, margin) for run in runs]

        def summarize_round(
            monitor: Handle, run_modes: list[Candidates] = run_modes
        ) -> SearchResult:
            cost = SearchCost(
                posterior, space.prior_table, space.columns, should_profile_scales, monitor
            )
            if previous_runs and not refined_runs:
                previous_runs[:] = _refine_runs(cost, previous_runs)
            refined_runs.extend(_refine_runs(cost, run_modes))
            all_runs = [_add_permutations(cost, space, x) for x in previous_runs + refined_runs]
            return _compare_runs(cost, space, all_runs, temperature)

        result = core.run_with_monitor(summarize_round, None)
        report = result.report
        report["evaluations"] = previous_evaluation_count + evaluation_count
        report["coverage"] = min(run.coverage for run in runs)
        mode_count = max(run.modes.count_within(MODE_COST_MARGIN) for run in runs)
        round_size = REQUIRED_RUN_COUNT
        if fraction < 1 and mode_count > MAX_THINNED_MODE_COUNT:
            point_count = 6 * max(point_count, count_points(thinned_posterior))
            thinned_posterior = thin_posterior(posterior, point_count)
        elif not describe_incomplete_search(report):
            break
        else:
            if report["agreeing_runs"] < REQUIRED_RUN_COUNT:
                round_size -= int(report["agreeing_runs"])
            budget_factor *= BUDGET_GROWTH_FACTOR ** (round_size / REQUIRED_RUN_COUNT)
        if evaluation_count > MAX_EVALUATION_COUNT or len(refined_runs) >= MAX_RUN_COUNT:
            break
        if should_stop and should_stop(result):
            break
    return result


def describe_incomplete_search(report: dict[str, float]) -> str | None:
    """Why the search of `report` may have missed a mode, or None if it met its stopping rule."""
    if report["agreeing_runs"] < REQUIRED_RUN_COUNT:
        return (
            f"only {report['agreeing_runs']:.0f} of its {report['runs']:.0f} independent runs "
            "reached the best mode, so a better one may exist"
        )
    if report["coverage"] < MIN_COVERAGE:
        return (
            f"the priors span so many fringes that it scanned only {report['coverage']:.1%} of "
            "them in each run, so a better mode may exist"
        )
    if report["unseen_mass"] > MAX_UNSEEN_MASS:
        return (
            f"the posterior has so many comparable modes that about {report['unseen_mass']:.0%} "
            "of its mass lies in modes that are not listed"
        )
    return None


def _select_modes(modes: Candidates, margin: float) -> Candidates:
    """The subset of a run's `modes` to refit to the full data."""
    count = min(modes.count_within(REFINED_MARGIN), REFINED_COUNT)
    return modes.take(slice(max(count, min(modes.count_within(margin), MAX_MODE_COUNT))))


def _refine_runs(cost: SearchCost, run_modes: list[Candidates]) -> list[Candidates]:
    """Each run's modes in `run_modes`, refitted to the full data. Duplicates are fitted once."""
    candidates = Candidates.concatenate(run_modes)
    labels = label_modes(cost, candidates, should_test_paths=False)
    indices, labels = np.unique(labels, return_inverse=True)
    refined_modes = (
        cost.minimize(candidates.points[indices]).take(labels).with_hits(candidates.hits)
    )
    edges = np.cumsum([0, *map(len, run_modes)])
    return [refined_modes.take(slice(*bounds)) for bounds in itertools.pairwise(edges)]


def _add_permutations(cost: SearchCost, space: SearchSpace, modes: Candidates) -> Candidates:
    """`modes`, and each copy with exchanged spots that has the same cost.

    A mode's weight counts its copies, so every mode needs all of them.
    """
    parts = [modes]
    for order in space.permutations:
        points, columns = modes.points[:, order], np.searchsorted(cost.columns, order[cost.columns])
        hessians = modes.hessians[:, columns][:, :, columns]
        copies = Candidates(points, cost.evaluate(points), hessians, np.zeros_like(modes.hits))
        parts.append(copies.take(abs(copies.costs - modes.costs) < EQUAL_COST_TOLERANCE))
    return Candidates.concatenate(parts)


def _fit_origin(cost: SearchCost, origin: np.ndarray, best_cost: float) -> Candidates:
    """The local fit from `origin`, stopped early if its cost is far above `best_cost`."""
    local_fit = cost.minimize(origin[None], ORIGIN_ITERATIONS)
    if local_fit.costs[0] < best_cost + REFINED_MARGIN:
        local_fit = cost.minimize(local_fit.points)
    # Where the cost is flat, this fit represents its mode, since it is nearest the scene.
    local_fit.costs[0] -= EQUAL_COST_TOLERANCE / 2
    return local_fit


def _compare_runs(
    cost: SearchCost, space: SearchSpace, runs: list[Candidates], temperature: float
) -> SearchResult:
    """Merge the modes of `runs` with the local fit from the scene, and measure their agreement."""
    best_cost = min(run.costs.min(initial=np.inf) for run in runs)
    candidates = Candidates.concatenate([_fit_origin(cost, space.origin, best_cost), *runs])
    run_indices = np.repeat(np.arange(-1, len(runs)), [1, *map(len, runs)])
    run_indices = run_indices[np.argsort(candidates.costs, kind="stable")]
    candidates = candidates.sort()
    run_indices, labels = run_indices[: len(candidates)], label_modes(cost, candidates)
    modes, mode_indices = candidates.merge_rows(labels), np.unique(labels, return_inverse=True)[1]

    is_best = (candidates.costs < candidates.costs[0] + COST_TOLERANCE) & (run_indices >= 0)
    plateaus = label_plateaus(cost, modes, temperature)
    candidate_plateaus = plateaus[mode_indices]
    run_counts = np.array([np.unique(run_indices[candidate_plateaus == k]).size for k in plateaus])
    # Assume equal volumes: Laplace's method greatly overestimates the local minima of a plateau.
    masses = np.exp((modes.costs[0] - modes.costs) / temperature)
    report = {
        "runs": len(runs),
        "agreeing_runs": np.unique(run_indices[is_best]).size,
        "unseen_mass": float(masses[run_counts == 1].sum() / masses.sum()),
    }
    origin_index = int(mode_indices[run_indices < 0][0])
    return SearchResult(modes, report, origin_index, [run.sort() for run in runs])
