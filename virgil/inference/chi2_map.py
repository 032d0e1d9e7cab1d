"""χ² profiled over a grid of one or two parameters."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.dist import Uniform
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior
from virgil.parameters.paths import build_unknown_path_error
from virgil.parameters.validation import to_float_array
from virgil.progress import show_progress_bar
from virgil.runtime import Handle

from .modes.search_cost import SearchCost
from .optimization import MAX_LEAST_SQUARES_SIZE, Objective, find_optimum
from .result import FitResult, list_units

MAX_CELL_COUNT = 1_000_000
MAX_START_MODES = 4
MAX_NEIGHBOR_PASSES = 20
MIN_IMPROVEMENT = 0.02
BATCH_SIZE = 512
CELL_ITERATIONS, CELL_TOLERANCE = 40, 1e-3

type Minimizer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps starting points to the optimised points and their negative log posteriors."""


@dataclass(frozen=True, eq=False)
class Chi2Map:
    """The result of `compute_chi2_map`. `virgil.plots.chi2_map` plots it.

    Parameters
    ----------
    axes : dict of str to numpy.ndarray
        The grid of each mapped parameter, in its unit, in the order of the array axes.
    delta_chi2 : numpy.ndarray
        χ² minus that of the best fit, at each cell; NaN where the scene cannot be evaluated.
    values : dict of str to numpy.ndarray
        The value of each free parameter at each cell.
    best_values : dict of str to float
        The value of each mapped parameter at the best fit.
    units : dict of str to str
        The unit of each mapped parameter.
    """

    axes: dict[str, np.ndarray]
    delta_chi2: np.ndarray
    values: dict[str, Any] = field(repr=False)
    best_values: dict[str, float]
    units: dict[str, str]


def compute_chi2_map(
    best: FitResult, grids: Mapping[str, ArrayLike], *, progress: bool = True
) -> Chi2Map:
    """Profile χ² over one or two parameters, refitting the others at each grid cell.

    χ² is -2 times the log posterior that `fit` maximised, so it uses the errors of `best`, and
    includes Gaussian priors and regularizers. Each cell is fitted from the best modes of `best`,
    and again from any neighbouring cell whose solution is better.

    Parameters
    ----------
    best : FitResult
        The result of `fit`.
    grids : mapping of str to array_like
        Ascending or descending values for one or two parameters, each in its own unit and within
        its prior. A key is one of `best.labels`, or the path of a scalar that the fit kept fixed.
    progress : bool, default True
        Whether a long run shows a progress bar.

    Returns
    -------
    Chi2Map
        Δχ² and the refitted parameters at each cell.

    Raises
    ------
    VirgilError
        If `best` is not a fit to data, a path is unknown, a grid is not monotonic or exceeds its
        prior, or there are more than 1,000,000 cells.

    Examples
    --------
    >>> star = vg.UniformDisk(1.5)
    >>> data = vg.simulate(star, "vlti")
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, data, noise="quoted")
    >>> grid = best.values["diam"] + best.errors["diam"] * np.array([-2, 1, 3])
    >>> vg.compute_chi2_map(best, {"diam": grid}).delta_chi2.round()
    array([4., 1., 9.])
    """
    if not isinstance(best, FitResult):
        raise VirgilError(f"best must be the result of fit, got {type(best).__name__}")
    axes = _validate_grids(grids)
    posterior = _free_fixed_paths(best.posterior, axes)
    if not posterior.terms:
        raise VirgilError("best must be a fit to data, got a fit with no data sets")
    objective, shape = Objective(posterior), tuple(map(len, axes.values()))
    indices = [posterior.labels.index(label) for label in axes]
    modes = [best, *best.modes[1:MAX_START_MODES]]
    vectors = [posterior.pack(mode.values) for mode in modes]
    origins = np.array([objective.to_point(vector) for vector in vectors])
    coordinate_grids = [
        _convert_axis(objective, vectors[0], index, grid)
        for index, grid in zip(indices, axes.values(), strict=True)
    ]
    cells = np.stack(np.meshgrid(*coordinate_grids, indexing="ij"), axis=-1).reshape(-1, len(axes))
    is_fixed = objective.compute_rescaling_mask(origins[0]) | posterior.where("is_hyperparameter")
    is_fixed[indices] = True

    untempered_objective = (
        Objective(posterior.replace(allowance=None)) if posterior.allowance else objective
    )

    with show_progress_bar("Mapping χ²", len(origins) * len(cells), progress) as report_progress:

        def profile_monitored(monitor: Handle) -> tuple[np.ndarray, np.ndarray]:
            minimize = _build_minimizer(untempered_objective, is_fixed, monitor)
            return _profile_cells(minimize, origins, indices, cells, shape, report_progress)

        points, costs = core.run_with_monitor(profile_monitored, None)
    if posterior.allowance:
        # The allowance changes the correlations near each mode, and therefore the profile's path.
        trials = [points]
        if posterior is best.posterior and best.known_covariance is not None:
            trials += [_predict_cells(objective, mode, indices, cells) for mode in modes]
        values = np.array([list(map(objective.compute_value, rows)) for rows in trials])
        points = np.array(trials)[values.argmin(axis=0), np.arange(len(cells))]
        costs = values.min(axis=0)
    delta_chi2 = 2 * (costs - objective.compute_value(origins[0]))
    units, best_values = list_units(posterior), vectors[0][indices].tolist()
    return Chi2Map(
        axes,
        np.where(np.isfinite(delta_chi2), delta_chi2, np.nan).reshape(shape),
        posterior.unpack(core.constrain_points(objective.handle, points).reshape(*shape, -1)),
        dict(zip(axes, best_values, strict=True)),
        {label: units[index] for label, index in zip(axes, indices, strict=True)},
    )


def _validate_grids(grids: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    if not isinstance(grids, Mapping) or len(grids) not in (1, 2):
        raise VirgilError(
            'grids must map one or two parameters to values, as in {"diam": [1, 2]}, '
            f"got {reprlib.repr(grids)}"
        )
    axes = {label: to_float_array(grid, f"grids[{label!r}]") for label, grid in grids.items()}
    for label, grid in axes.items():
        if grid.ndim != 1 or grid.size < 2 or abs(np.sign(np.diff(grid)).sum()) != grid.size - 1:
            raise VirgilError(
                f"grids[{label!r}] must be a 1-D array of at least 2 ascending or descending "
                f"values, got {np.array2string(grid, threshold=10)}"
            )
    if (count := np.prod([grid.size for grid in axes.values()])) > MAX_CELL_COUNT:
        raise VirgilError(f"grids must have at most {MAX_CELL_COUNT:,} cells, got {count:,}")
    return axes


def _free_fixed_paths(posterior: Posterior, axes: dict[str, np.ndarray]) -> Posterior:
    """`posterior` with a flat prior on each scalar of `axes` that it keeps fixed."""
    priors, parameters = {}, posterior.scenes[0].parameters()
    scalars = {path: value for path, value in parameters.items() if np.ndim(value) == 0}
    for label in sorted(axes.keys() - posterior.labels):
        if label not in scalars or label in posterior.priors:
            fixed_paths = [path for path in scalars if path not in posterior.priors]
            raise build_unknown_path_error(label, [*posterior.labels, *fixed_paths])
        values = [*axes[label], scalars[label]]
        priors[label] = Uniform(min(values), max(values))
    return posterior.replace(priors={**posterior.priors, **priors}) if priors else posterior


def _convert_axis(
    objective: Objective, vector: np.ndarray, index: int, grid: np.ndarray
) -> np.ndarray:
    """The values `grid` of parameter `index`, as coordinates of `objective`."""
    posterior = objective.posterior
    priors = core.split_prior_table(posterior.prior_table)
    low, high = priors.low[index], priors.high[index]
    if not posterior.has_prior("angle")[index] and (grid.min() < low or grid.max() > high):
        raise VirgilError(
            f"grids[{posterior.labels[index]!r}] must be within the prior's range "
            f"[{low:g}, {high:g}], got {grid.min():g} to {grid.max():g}"
        )
    is_mapped = np.arange(vector.size) == index
    return np.array([objective.to_point(np.where(is_mapped, x, vector))[index] for x in grid])


def _predict_cells(
    objective: Objective, mode: FitResult, indices: list[int], cells: np.ndarray
) -> np.ndarray:
    """The conditional mean of the Gaussian of `mode` at each of `cells`."""
    center = objective.to_point(mode.vector)
    derivatives = objective.compute_value_derivatives(center)
    rows = (mode.covariance / np.outer(derivatives, derivatives))[indices]
    offsets, is_angle = cells - center[indices], objective.posterior.has_prior("angle")[indices]
    offsets -= is_angle * np.round(offsets)
    points = center + offsets @ np.linalg.solve(rows[:, indices], rows)
    points[:, indices] = cells
    return points.clip(objective.low, objective.high)


def _build_minimizer(objective: Objective, is_fixed: np.ndarray, monitor: Handle) -> Minimizer:
    posterior = objective.posterior
    cost = SearchCost(posterior, posterior.prior_table, np.flatnonzero(~is_fixed), False, monitor)

    def minimize_in_julia(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if is_fixed.all():
            return starts, cost.evaluate(starts)
        result = cost.minimize(starts, CELL_ITERATIONS, CELL_TOLERANCE)
        return result.points, result.costs

    def minimize_by_gradient(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = [
            find_optimum(objective, point, fixed_mask=is_fixed).point
            if np.isfinite(cost.evaluate(point[None])[0])
            else point
            for point in starts
        ]
        return np.array(points), np.array(list(map(objective.compute_value, points)))

    is_large = posterior.regularizers or objective.size > MAX_LEAST_SQUARES_SIZE
    return minimize_by_gradient if is_large else minimize_in_julia


def _profile_cells(
    minimize: Minimizer,
    origins: np.ndarray,
    indices: list[int],
    cells: np.ndarray,
    shape: tuple[int, ...],
    report_progress: Callable[[int], None],
) -> tuple[np.ndarray, np.ndarray]:
    """The best point and its cost at each of `cells`, which fix the coordinates `indices`."""
    points, costs = np.tile(origins[0], (len(cells), 1)), np.full(len(cells), np.inf)
    points[:, indices] = cells

    def refit_cells(targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Refit the cells `targets`, keep the better solutions, and return the improved cells."""
        starts[:, indices] = cells[targets]
        new_points, new_costs = minimize(starts)
        is_better = new_costs < costs[targets] - MIN_IMPROVEMENT
        targets = targets[is_better]
        points[targets], costs[targets] = new_points[is_better], new_costs[is_better]
        return targets

    completed_count = 0
    for origin in origins:
        for targets in np.split(np.arange(len(cells)), range(BATCH_SIZE, len(cells), BATCH_SIZE)):
            refit_cells(targets, np.tile(origin, (targets.size, 1)))
            completed_count += targets.size
            report_progress(completed_count)

    cell_indices, is_changed = np.arange(len(cells)).reshape(shape), np.isfinite(costs)
    pairs = []
    for axis in range(len(shape)):
        slices = np.moveaxis(cell_indices, axis, 0)
        upper, lower = slices[1:].ravel(), slices[:-1].ravel()
        pairs += [(upper, lower), (lower, upper)]
    for _ in range(MAX_NEIGHBOR_PASSES):
        was_changed, is_changed = is_changed, np.zeros_like(is_changed)
        for targets, sources in pairs:
            should_refit = was_changed[sources] & (
                costs[sources] < costs[targets] - MIN_IMPROVEMENT
            )
            if should_refit.any():
                is_changed[refit_cells(targets[should_refit], points[sources[should_refit]])] = True
    return points, costs
