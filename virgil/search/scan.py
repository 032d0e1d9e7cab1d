"""Maps of trial companions over the field, linearised about one fit and computed in Julia."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from virgil import core
from virgil.inference.optimization.objective import FLAT_PRECISION
from virgil.likelihood.residual_labels import count_interferometric_residuals
from virgil.runtime import Handle

from .companion import MAX_FLUX, Companion
from .grid import CELLS_PER_FRINGE, Grid, count_points
from .map_estimate import MapEstimate
from .null_noise import NullNoise

REFERENCE_SNR = 4.0
"""The signal-to-noise ratio of the reference companion, which represents all faint ones."""
REFERENCE_POSITION_COUNT = 64
INTERPOLATION_LOSS = 0.011
"""The mean fraction of a peak's height that quadratic interpolation misses at the default step."""
TASK_CELL_RANGE = 2_000, 30_000
TASK_CELL_POINTS = 60_000_000
"""The target for cells × data points in one task, subject to `TASK_CELL_RANGE`."""
MAX_TASK_NULL_VALUES = 20_000_000
"""The maximum of cells × nulls in one task."""


type TaskRunner = Callable[..., list[Any]]
"""`run_tasks` with `executor` and `progress` bound."""


@dataclass(frozen=True)
class CompanionScan:
    """Trial companions added to `estimate`, whose noise is fixed.

    If `estimate` includes a `replaced_companion`, each trial companion replaces it.
    """

    estimate: MapEstimate
    grid: Grid
    replaced_companion: Companion | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "handle"}

    @functools.cached_property
    def handle(self) -> Handle:
        """The Julia object that evaluates trial companions."""
        posterior, optimum = self.estimate.posterior, self.estimate.to_optimum()
        vector = self.estimate.vector
        is_free = np.ones(vector.size, bool)
        if companion := self.replaced_companion:
            is_free = ~np.strings.startswith(posterior.labels, f"{companion.name}.")
        # A prior's width limits how much of a companion's signal its parameter can absorb.
        is_flat = is_free & ~optimum.objective.is_gaussian
        flat_rows = np.sqrt(FLAT_PRECISION) * np.eye(vector.size)[np.ix_(is_flat, is_free)]
        jacobian = optimum.objective.compute_jacobian(optimum.point, np.flatnonzero(is_free))
        basis = np.linalg.qr(np.vstack([jacobian, flat_rows])).Q
        # Julia scans only the interferometric terms. The others count as Gaussian priors.
        likelihood = posterior.replace(data=posterior.data_sets).likelihood
        gaussian_residuals = optimum.residuals[count_interferometric_residuals(posterior) :]
        prior_residuals = np.pad(gaussian_residuals, (0, len(flat_rows)))
        return core.build_companion_scan(
            likelihood, np.where(is_free, vector, 0), vector, basis, prior_residuals
        )

    @functools.cached_property
    def reference_flux(self) -> float:
        """The median over the field of the flux whose signal-to-noise ratio is `REFERENCE_SNR`."""
        positions = self.grid.get_cell_positions()
        indices = np.linspace(0, positions.shape[1] - 1, REFERENCE_POSITION_COUNT).astype(int)
        fluxes = self.compute_fluxes(positions[:, indices], REFERENCE_SNR, 1e-3)
        return min(float(np.median(fluxes)), 0.1 * MAX_FLUX)

    def compute_fluxes(
        self, positions: np.ndarray, snr: float, initial_flux: float | None = None
    ) -> np.ndarray:
        """Solve for the flux with signal-to-noise `snr` at each position; inf if there is none."""
        initial_flux = initial_flux or self.reference_flux * snr / REFERENCE_SNR
        dra, ddec = positions
        return core.compute_injected_fluxes(self.handle, dra, ddec, snr, initial_flux, MAX_FLUX)

    def compute_flux_map(self, snr: float, runner: TaskRunner) -> np.ndarray:
        """Apply `compute_fluxes` to every cell."""
        task = functools.partial(self.compute_fluxes, snr=snr)
        return self.grid.build_map(self._map_cells(task, runner, "Mapping limits"))

    def compute_chi2_map(self, runner: TaskRunner) -> tuple[np.ndarray, np.ndarray, float]:
        """Compute maps of the minimum χ² and of its flux, and χ² with no companion."""
        results = self._map_cells(self._fit_fluxes, runner, "Mapping χ²")
        chi2, flux, null_chi2 = zip(*results, strict=True)
        return self.grid.build_map(chi2), self.grid.build_map(flux), null_chi2[0]

    def _fit_fluxes(self, positions: np.ndarray) -> Any:
        dra, ddec = positions
        return core.fit_companion_fluxes(self.handle, dra, ddec, self.reference_flux, MAX_FLUX)

    @property
    def _cells_per_task(self) -> int:
        point_count = count_points(self.estimate.posterior.data_sets)
        return int(np.clip(TASK_CELL_POINTS // point_count, *TASK_CELL_RANGE))

    def _map_cells(self, task: Callable, runner: TaskRunner, description: str) -> list[Any]:
        _ = self.reference_flux  # cache it and `handle` before any worker needs them
        positions = self.grid.get_cell_positions()
        task_count = math.ceil(positions.shape[1] / self._cells_per_task)
        return runner(task, np.array_split(positions, task_count, axis=1), description=description)

    def search_nulls(
        self, noise: NullNoise, null_count: int, seed: int, runner: TaskRunner
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute each null's maximum signal-to-noise ratio, and the mean square of its map."""
        # Refinement extends to the edge, which lies half a step beyond the average outer cell.
        grid = replace(self.grid, max_sep=self.grid.max_sep + self.grid.step / 2)
        mask, axis = grid.mask, grid.axis
        cell_count = min(self._cells_per_task, MAX_TASK_NULL_VALUES // null_count)
        row_count = max(cell_count // axis.size, 4)
        bands = []
        for first_row in range(0, axis.size, row_count):
            rows = np.arange(max(first_row - 1, 0), min(first_row + row_count + 1, axis.size))
            # Cells are 0 outside the field, 1 in the overlap rows and 2 in the band's interior.
            is_interior = (rows >= first_row) & (rows < first_row + row_count)
            bands.append((axis, axis[rows], mask[rows] * (1 + is_interior[:, None])))
        task = functools.partial(self._search_band, self.reference_flux, noise, null_count, seed)
        maxima, square_sums = zip(*runner(task, bands, description="Searching nulls"), strict=True)
        loss = INTERPOLATION_LOSS * (CELLS_PER_FRINGE * grid.step / grid.resolution) ** 3
        return np.max(maxima, axis=0) * (1 + loss), np.sum(square_sums, axis=0) / mask.sum()

    def _search_band(
        self, flux: float, noise: NullNoise, count: int, seed: int, band: tuple[np.ndarray, ...]
    ) -> Any:
        dra, ddec, roles = band
        return core.run_null_searches(
            self.handle, dra, ddec, roles, flux, noise.loadings, noise.clusters, count, seed
        )
