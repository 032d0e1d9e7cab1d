"""The validated arguments that companion searches and contrast limits have in common."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.inference.tasks import check_count, run_tasks
from virgil.likelihood.posterior import Data, NoiseModels
from virgil.likelihood.seeds import spawn_seeds

from .companion import Companion
from .grid import Grid, count_points
from .map_estimate import MapEstimate
from .null_fit import NullFit
from .null_noise import NullNoise
from .scan import CompanionScan, TaskRunner
from .scenes import (
    build_null_posterior,
    has_amplitudes,
    refit_with_background,
    refit_with_oblate_star,
    try_limb_darkening,
)
from .significance import Calibration

MIN_NULL_COUNT, DEFAULT_NULL_COUNT, MAX_NULL_COUNT = 50, 400, 20_000
MAX_NULL_VALUES = 5e8
"""The maximum of nulls × data points, which bounds the memory."""


@dataclass(frozen=True)
class SearchSetup:
    """The grid, the null fit and the execution settings of a search."""

    grid: Grid
    null: NullFit
    companion: Companion
    runner: TaskRunner
    seeds: list[int]
    """One for the nulls, and one for injections."""
    null_count: int
    has_default_star: bool
    """Whether no scene was given, and the data can measure the star's size."""

    @classmethod
    def from_arguments(
        cls,
        data: Data,
        grid_arguments: tuple[float | None, float | None, float | None],
        model_arguments: tuple[Any, Any, Any],
        noise: NoiseModels,
        null_count: int,
        seed: int | None,
        executor: Executor | None,
        progress: bool,
    ) -> SearchSetup:
        """Validate `grid_arguments` (min_sep, max_sep, step), then fit the null scene.

        `model_arguments` is (scene, priors, ties).
        """
        items = data if isinstance(data, list | tuple) else [data]
        if not (data_sets := [item for item in items if isinstance(item, OIData)]):
            raise VirgilError(f"data must be one OIData or a list that has one, got {data!r}")
        if isinstance(noise, str) and noise not in ("auto", "quoted"):
            raise VirgilError(f'noise must be "auto", "quoted" or a Noise, got {noise!r}')
        grid = Grid.for_data(data_sets, *grid_arguments)
        check_count("nulls", null_count, MIN_NULL_COUNT)
        point_count = count_points(data_sets)
        if null_count > (max_count := min(MAX_NULL_COUNT, int(MAX_NULL_VALUES / point_count))):
            raise VirgilError(
                f"nulls can be at most {max_count:,} with {point_count:,} points, "
                f"got {null_count:,}"
            )
        seeds = spawn_seeds(seed, 2)
        is_automatic = noise in (None, "auto")
        posterior = build_null_posterior(
            data, *model_arguments, "quoted" if is_automatic else noise
        )
        is_inflated = is_automatic or all(
            item.has_only_calibration_terms for item in posterior.noises
        )
        has_default_star = model_arguments[0] is None and has_amplitudes(posterior)
        null = NullFit.from_posterior(posterior, is_inflated)
        if has_default_star and (changes := try_limb_darkening(null.estimate, grid.resolution)):
            null = NullFit.from_posterior(posterior.replace(**changes), is_inflated)
        companion = Companion.for_posterior(posterior, grid)
        runner = functools.partial(run_tasks, executor=executor, progress=progress)
        return cls(grid, null, companion, runner, seeds, null_count, has_default_star)

    @property
    def has_circular_star(self) -> bool:
        """Whether the primary is the default star, and still circular."""
        return self.has_default_star and "star.diam" in self.null.estimate.values

    def calibrate_scan(self, scan: CompanionScan) -> Calibration:
        """Search simulated nulls that have the noise of the residuals of `scan.estimate`."""
        noise = NullNoise.from_fit(scan.estimate, self.null.is_inflated)
        maxima, mean_squares = scan.search_nulls(noise, self.null_count, self.seeds[0], self.runner)
        return Calibration.from_nulls(maxima, mean_squares, noise)

    def list_extensions(self) -> list[Callable[[MapEstimate], MapEstimate]]:
        """List the refits that add to the null scene a structure which could mimic a companion."""
        is_applicable = {
            refit_with_background: self.null.can_add_background,
            refit_with_oblate_star: self.has_circular_star,
        }
        return [refit for refit in is_applicable if is_applicable[refit]]
