"""One independent run of the global search.

A run starts short local fits from draws of the priors, and continues the best of them. It then
scans a few coordinates of its best mode at a time over their whole priors, with the others fixed,
and starts local fits from the best points of each scan. It ends when no scan improves the cost.

Underestimated errors add local minima to the cost, so a run always starts with the error scales
profiled out. If the quoted errors are required, it then continues on the exact cost.
"""

import functools
import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from ..optimization import FLAT_PRECISION
from .clustering import merge_candidates
from .search_cost import Candidates, SearchCost
from .search_space import SearchSpace

STARTS_PER_COORDINATE = 6
DRAWS_PER_START = 8
HALVING_ITERATIONS = (2, 3, 6)
"""The iteration count of each stage of successive halving. Each drops the worse half."""
MIN_RETAINED_COUNT = 3
MODE_COST_MARGIN = 15.0
"""A mode whose tempered cost is within this of the best is retained: its weight may matter."""
MAX_MODE_COUNT = 300
PROBE_COUNT = 12
PROBE_STEP = 1e-5
RADIANS_PER_CELL = 2.0
MIN_OSCILLATING_CELLS = 4.0
MIN_SCAN_SIZE, MAX_SCAN_SIZE = 32, 100_000
MAX_EXCLUDED_FRACTION = 0.05
"""Of a prior's range, on each side of a selected point. Sizes have few cells but narrow modes."""
SAMPLES_PER_COORDINATE = 100
"""Limits the points drawn in a space that has too many cells to scan."""
NEIGHBOR_DISTANCES = (1.5, 2.5, 4.0)
"""In cells."""
MAX_SWEEP_COUNT = 12
MAX_COPY_COUNT = 50
COPY_COST_TOLERANCE = 0.05
MIN_IMPROVEMENT = 0.5


@dataclass(frozen=True)
class RunResult:
    """The distinct modes that one run reached, best first."""

    modes: Candidates
    evaluation_count: int
    coverage: float
    """The smallest fraction of a scan's cells that was evaluated, at most 1."""


def run_search(
    posterior: Posterior,
    space: SearchSpace,
    should_profile_scales: bool,
    budget_factor: float,
    margin: float,
    seed: int,
) -> RunResult:
    """Search once, and keep the modes whose cost is within `margin` of the best.

    The numbers of starts and of scanned points are proportional to `budget_factor`.
    """

    def run_monitored(monitor: Handle) -> RunResult:
        build_cost = functools.partial(SearchCost, posterior, space.prior_table, space.columns)
        profiled_cost = build_cost(True, monitor)
        run = _SearchRun(profiled_cost, space, budget_factor, margin, np.random.default_rng(seed))
        modes = run.run_sweeps(run.run_successive_halving(run.draw_starts()))
        if should_profile_scales or not len(modes):
            return RunResult(modes, profiled_cost.evaluation_count, run.coverage)
        exact_cost, min_profiled_cost = build_cost(False, monitor), modes.costs[0]
        run = replace(run, cost=exact_cost, scanned_bases={})
        modes = merge_candidates(
            exact_cost, exact_cost.minimize(modes.points, 40, 1e-2).with_hits(modes.hits)
        )
        if len(modes) and modes.costs[0] > min_profiled_cost + margin:
            modes = run.run_sweeps(modes)
        return RunResult(
            modes, profiled_cost.evaluation_count + exact_cost.evaluation_count, run.coverage
        )

    return core.run_with_monitor(run_monitored, None)


@functools.cache
def _compute_lattice_steps(dimension: int) -> np.ndarray:
    """The steps of Roberts's additive sequence: powers of the root of x^(d + 1) = x + 1."""
    factor = 2.0
    for _ in range(50):
        factor = (1 + factor) ** (1 / (dimension + 1))
    return factor ** -np.arange(1.0, dimension + 1)


@dataclass
class _SearchRun:
    cost: SearchCost
    space: SearchSpace
    budget_factor: float
    margin: float
    rng: np.random.Generator
    coverage: float = 1.0
    scanned_bases: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)
    """For each exhaustively scanned block, the point that supplied the other coordinates."""

    def run_sweeps(self, modes: Candidates) -> Candidates:
        """Add the modes found by scans around the best of `modes`, until none improves on it."""
        scanned_cost = math.inf
        for _ in range(MAX_SWEEP_COUNT):
            if not (len(modes) and modes.costs[0] < scanned_cost - MIN_IMPROVEMENT):
                break
            scanned_cost, base_point = modes.costs[0], modes.points[0]
            cell_counts = self.count_cells(base_point)
            starts = [self.propose_symmetric_points(base_point)]
            starts += self.scan_blocks(base_point, cell_counts)
            starts += self.scan_neighborhood(base_point, modes.hessians[0], cell_counts)
            modes = merge_candidates(
                self.cost, modes, self.run_successive_halving(np.vstack(starts))
            )
        return self.add_symmetric_copies(modes)

    def add_symmetric_copies(self, modes: Candidates) -> Candidates:
        """Add the symmetric copies of each mode whose cost equals the best."""
        previous_count = 1  # the last sweep covered the best mode
        while len(modes):
            count = modes.count_within(COPY_COST_TOLERANCE)
            if not previous_count < count < MAX_COPY_COUNT:
                break
            previous_count = count
            proposals = np.vstack(list(map(self.propose_symmetric_points, modes.points[:count])))
            proposals = proposals[
                self.cost.evaluate(proposals) < modes.costs[0] + COPY_COST_TOLERANCE
            ]
            new_modes = self.cost.minimize(proposals, 1).with_hits(np.zeros(len(proposals), int))
            modes = merge_candidates(self.cost, modes, new_modes)
        return modes

    def propose_symmetric_points(self, point: np.ndarray) -> np.ndarray:
        return self.space.propose_symmetric_points(point, self.cost.compute_values(point))

    def draw_points(self, base_point: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
        """`count` copies of `base_point`, with `indices` from a shifted Roberts sequence."""
        steps = self.rng.permutation(_compute_lattice_steps(len(indices)))
        unit_points = (self.rng.random(len(indices)) + np.arange(count)[:, None] * steps) % 1
        return self.space.redraw_coordinates(base_point, indices, unit_points)

    def draw_starts(self) -> np.ndarray:
        """Prior draws: half are selected by cost, and half are fitted to the amplitudes."""
        searched_indices = self.space.searched_indices
        count = math.ceil(STARTS_PER_COORDINATE * searched_indices.size * self.budget_factor / 2)
        cell_counts = self.count_cells(self.space.origin)
        cell_count = cell_counts[cell_counts > MIN_OSCILLATING_CELLS].prod()
        max_cell_count = 2 * SAMPLES_PER_COORDINATE * searched_indices.size
        draw_count = math.ceil(min(cell_count, max_cell_count) * self.budget_factor)
        draw_count = max(draw_count, DRAWS_PER_START * count, 2 * MIN_SCAN_SIZE)
        points = self.draw_points(self.space.origin, searched_indices, draw_count)
        costs = self.cost.evaluate(points)
        best_points = points[np.argsort(costs, kind="stable")[:count]]
        # Phases are discontinuous at visibility nulls, which stalls local fits.
        random_points = points[np.argsort(np.isinf(costs), kind="stable")[:count]]
        return np.vstack(
            [best_points, self.cost.minimize(random_points, 3, amplitudes_only=True).points]
        )

    def run_successive_halving(self, starts: np.ndarray) -> Candidates:
        """The distinct modes that remain after successive halving of local fits from `starts`."""
        for iterations in HALVING_ITERATIONS:
            if len(starts) <= MIN_RETAINED_COUNT:
                break
            candidates = self.cost.minimize(starts, iterations, 1e-2).sort()
            if not len(candidates):
                return candidates
            mode_count = min(candidates.count_within(self.margin), MAX_MODE_COUNT)
            count = max(MIN_RETAINED_COUNT, len(candidates) // 2, mode_count)
            starts = candidates.points[:count]
        return merge_candidates(self.cost, self.cost.minimize(starts, 40, 1e-2))

    def count_cells(self, base_point: np.ndarray) -> np.ndarray:
        """The number of distinguishable values in each coordinate's prior, around `base_point`.

        As one coordinate crosses its prior, the residual vector traces a curve. The curve's length
        over its radius is its total phase: 2π times the number of fringes for an offset, and
        about 3.5 for a parameter on which the model depends linearly.
        """
        cell_counts = np.ones(base_point.size)
        for index in self.space.searched_indices:
            jitter = self.rng.uniform(0.1, 0.9, PROBE_COUNT)
            quantiles = (np.arange(PROBE_COUNT) + jitter) / PROBE_COUNT
            unit_points = np.concatenate([quantiles, quantiles + PROBE_STEP])[:, None]
            points = self.space.redraw_coordinates(base_point, np.array([index]), unit_points)
            residuals, trial_residuals = np.split(self.cost.compute_residuals(points), 2)
            is_valid = np.isfinite(residuals + trial_residuals).all(axis=1)
            if is_valid.sum() > 2:
                residuals, trial_residuals = residuals[is_valid], trial_residuals[is_valid]
                radius = np.sqrt(residuals.var(axis=0).sum())
                length = np.median(np.linalg.norm(trial_residuals - residuals, axis=1)) / PROBE_STEP
                cell_counts[index] = max(1, length / (radius + 1e-9) / RADIANS_PER_CELL)
        return cell_counts

    def scan_blocks(self, base_point: np.ndarray, cell_counts: np.ndarray) -> list[np.ndarray]:
        """The best points of a scan of each block of coordinates, with the others at `base_point`.

        The scan is exhaustive for single coordinates, for offsets, and for a component's
        oscillating coordinates if there are exactly two. Other blocks are sampled.
        """
        space = self.space
        exhaustive_blocks: set[tuple[int, ...]] = {(index,) for index in space.searched_indices}
        sampled_blocks: set[tuple[int, ...]] = set()
        for group in space.groups:
            oscillating_indices = tuple(
                index for index in group if cell_counts[index] > MIN_OSCILLATING_CELLS
            )
            offsets = tuple(index for index in group if space.names[index] in ("dra", "ddec"))
            exhaustive_blocks |= {
                block for block in (oscillating_indices, offsets) if len(block) == 2
            }
            sampled_blocks |= {tuple(group), *itertools.combinations(oscillating_indices, 2)}
        starts = []
        for block in sorted(exhaustive_blocks | sampled_blocks):
            indices = np.array(block)
            cell_count = cell_counts[indices].prod()
            if block in exhaustive_blocks:
                previous_point = self.scanned_bases.get(block, base_point + np.nan)
                distances = abs(self.cost.subtract(base_point, previous_point)) * cell_counts
                if indices.size > 1 and np.all(np.delete(distances, indices) < 0.5):
                    continue  # the scan would repeat an earlier one
                self.scanned_bases[block] = base_point
                count = np.clip(cell_count, MIN_SCAN_SIZE, MAX_SCAN_SIZE) * self.budget_factor
                self.coverage = min(self.coverage, count / cell_count)
            else:
                count = (
                    min(cell_count, SAMPLES_PER_COORDINATE * indices.size / 2) * self.budget_factor
                )
            points = self.draw_points(base_point, indices, math.ceil(count))
            starts.append(self.select_minima(points, base_point, indices, cell_counts[indices]))
        return starts

    def scan_neighborhood(
        self, base_point: np.ndarray, hessian: np.ndarray, cell_counts: np.ndarray
    ) -> list[np.ndarray]:
        """The best of random points a few cells from `base_point`, in the metric of `hessian`.

        If several oscillating coordinates are correlated, as an orbit's are, the adjacent mode does
        not lie along a coordinate axis.
        """
        columns, searched_indices = self.space.columns, self.space.searched_indices
        is_oscillating = cell_counts[columns] > MIN_OSCILLATING_CELLS
        if (oscillating_count := is_oscillating.sum()) <= 2:
            return []
        cell_variance = np.median((hessian.diagonal() / cell_counts[columns] ** 2)[is_oscillating])
        count = math.ceil(SAMPLES_PER_COORDINATE * oscillating_count * self.budget_factor / 2)
        start_count, starts = math.ceil(oscillating_count * self.budget_factor), []
        low, high = self.space.quantiles[:, [0, -1]].T
        for length in NEIGHBOR_DISTANCES:
            precision = hessian * columns.size / (cell_variance * length**2)
            factor = np.linalg.cholesky(precision + FLAT_PRECISION * np.eye(columns.size))
            directions = self.rng.standard_normal((columns.size, count))
            directions *= math.sqrt(columns.size) / np.linalg.norm(directions, axis=0)
            steps = np.zeros((count, base_point.size))
            steps[:, columns] = np.linalg.solve(factor.T, directions).T
            points = np.tile(base_point, (count, 1))
            trial = (base_point + steps)[:, searched_indices]
            points[:, searched_indices] = np.where(
                self.space.is_angle[searched_indices], trial, trial.clip(low, high)
            )
            order = np.argsort(self.cost.evaluate(points), kind="stable")
            starts.append(points[order[:start_count]])
        return starts

    def select_minima(
        self, points: np.ndarray, base_point: np.ndarray, block: np.ndarray, cell_counts: np.ndarray
    ) -> np.ndarray:
        """The best `points` of a scan that are over a cell from `base_point` and each other."""
        costs = self.cost.evaluate(points)
        count = math.ceil(
            self.budget_factor**0.5 * max(1, math.sqrt(len(points) / self.budget_factor) / 4)
        )
        # At low signal-to-noise many minima matter, so retain all that nearly match `base_point`.
        threshold = self.cost.evaluate(base_point[None])[0] + self.margin / 3
        order = np.argsort(costs, kind="stable")[: 8 * max(count, MAX_MODE_COUNT // 2)]
        rows = np.searchsorted(self.space.searched_indices, block)
        widths = np.ptp(self.space.quantiles[rows], axis=1)
        scales = np.maximum(cell_counts, 1 / MAX_EXCLUDED_FRACTION * (block.size == 1)) / widths
        selected_indices: list[np.ndarray] = []
        point = base_point
        while True:
            distances = np.abs(self.cost.subtract(points[order], point)[:, block]) * scales
            order = order[distances.max(axis=1) > 1]
            limit = MAX_MODE_COUNT // 2 if order.size and costs[order[0]] < threshold else count
            if not order.size or len(selected_indices) >= limit:
                return points[selected_indices]
            selected_indices.append(order[0])
            point = points[order[0]]
