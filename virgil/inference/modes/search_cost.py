"""The cost that the global search minimises, evaluated and minimised in batches by Julia."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from virgil import core
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.residual_labels import count_interferometric_residuals, group_residuals
from virgil.runtime import Handle

from ..optimization import FLAT_PRECISION
from ..uncertainties.jitter import has_free_jitter

FINAL_ITERATIONS = 100
FINAL_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Candidates:
    """The results of local fits. Each array has one row per fit."""

    points: np.ndarray
    costs: np.ndarray
    hessians: np.ndarray
    """Along the cost's `columns`, including the precision of each flat prior."""
    hits: np.ndarray

    def __len__(self) -> int:
        return len(self.costs)

    def take(self, indices: np.ndarray | slice | list[int]) -> Candidates:
        """The rows at `indices`."""
        return Candidates(*(array[indices] for array in vars(self).values()))

    def sort(self) -> Candidates:
        """The rows of finite cost, in ascending order of cost."""
        return self.take(np.argsort(self.costs, kind="stable")[: np.isfinite(self.costs).sum()])

    def count_within(self, margin: float) -> int:
        """The number of rows whose cost is within `margin` of the lowest."""
        return int(np.sum(self.costs < self.costs.min(initial=np.inf) + margin))

    def with_hits(self, hits: np.ndarray) -> Candidates:
        """The same rows with other `hits`."""
        return replace(self, hits=hits)

    def merge_rows(self, labels: np.ndarray) -> Candidates:
        """The rows whose indices occur in `labels`, each with the total hits of its label."""
        indices = np.unique(labels)
        return self.take(indices).with_hits(np.bincount(labels, self.hits)[indices].astype(int))

    @classmethod
    def concatenate(cls, parts: Sequence[Candidates]) -> Candidates:
        """The rows of all of `parts`, in order."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class SearchCost:
    """The negative log posterior in the coordinates of `Objective`, as a function of `columns`.

    Parameters
    ----------
    posterior : Posterior
        Supplies the likelihood.
    prior_table : numpy.ndarray
        The priors, which define the coordinates. Those of a thinned posterior can depend on its
        data, so the caller passes the original ones.
    columns : numpy.ndarray
        The indices of the coordinates that local fits vary.
    should_profile_scales : bool
        Whether to profile out an error scale, >= 1, for each observable and configuration.
    monitor : Handle
        Cancels running batches; see `core.run_with_monitor`.
    """

    def __init__(
        self,
        posterior: Posterior,
        prior_table: np.ndarray,
        columns: np.ndarray,
        should_profile_scales: bool,
        monitor: Handle,
    ) -> None:
        self.columns, self.monitor, self.evaluation_count = columns, monitor, 0
        self.is_angle = posterior.has_prior("angle")
        is_flat = ~posterior.has_prior("normal", "log_normal")[columns]
        self._prior_hessian = np.diag(FLAT_PRECISION * is_flat)

        self._groups, self._data_counts, is_amplitude = _group_by_scale(posterior)
        self._data_counts *= should_profile_scales
        posterior_handle = core.build_posterior(posterior.likelihood, prior_table)
        self._objective = core.build_map_objective(posterior_handle)
        arguments = self._objective, self._groups, self._data_counts
        self._handle = core.build_search_cost(*arguments, np.ones_like(is_amplitude))
        self._amplitude_handle = self._handle
        if 0 < is_amplitude.sum() < is_amplitude.size:
            self._amplitude_handle = core.build_search_cost(*arguments, is_amplitude)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The cost at each row of `points`; infinite where the scene cannot be evaluated."""
        self.evaluation_count += len(points)
        return core.evaluate_costs(self.monitor, self._handle, points)

    def compute_values(self, point: np.ndarray) -> np.ndarray:
        """The vector of free parameters at `point`."""
        return core.constrain_points(self._objective, point[None])[0]

    def compute_residuals(self, points: np.ndarray) -> np.ndarray:
        """A row of residuals for each row of `points`; NaN where they cannot be evaluated."""
        return core.evaluate_search_residuals(self._handle, points)

    def compute_scaled_residuals(self, points: np.ndarray) -> np.ndarray:
        """`compute_residuals`, divided by the error scales profiled at the first point."""
        residuals, counts = self.compute_residuals(points), self._data_counts
        chi2 = np.bincount(self._groups, residuals[0] ** 2)
        variances = np.divide(chi2, counts, out=np.ones(counts.size), where=counts > 0)
        return residuals / np.sqrt(np.maximum(variances, 1))[self._groups]

    def minimize(
        self,
        starts: np.ndarray,
        max_iterations: int = FINAL_ITERATIONS,
        tolerance: float = FINAL_TOLERANCE,
        *,
        amplitudes_only: bool = False,
    ) -> Candidates:
        """Run Levenberg-Marquardt from each of `starts` until a step gains under `tolerance`."""
        handle = self._amplitude_handle if amplitudes_only else self._handle
        arguments = starts, self.columns, max_iterations, float(tolerance)
        minima = core.minimize_costs(self.monitor, handle, *arguments)
        self.evaluation_count += int(minima.evaluation_counts.sum())
        hessians = minima.hessians.reshape(len(starts), *self._prior_hessian.shape)
        points = np.where(self.is_angle, minima.points % 1, minima.points)
        hits = np.ones(len(starts), int)
        return Candidates(points, minima.costs, hessians + self._prior_hessian, hits)

    def subtract(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """`first` minus `second`, with the differences of angles wrapped into half a period."""
        return subtract_coordinates(first, second, self.is_angle)


def _group_by_scale(posterior: Posterior) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each residual's group, each group's data point count, and 1 for each group of amplitudes."""
    groups = np.zeros(count_interferometric_residuals(posterior), int)
    counts: list[int] = []
    is_amplitude = []
    for observable in group_residuals(posterior):
        for mask in observable.configurations.values():
            groups[observable.indices[mask]] = len(counts)
            counts.append(observable.is_data[mask].sum())
            is_amplitude.append(observable.observable not in PHASE_OBSERVABLES)
    if posterior.other_terms:
        layouts = core.get_residual_layouts(posterior.likelihood)[len(posterior.data_sets) :]
        for term, layout in zip(posterior.other_terms, layouts, strict=True):
            groups = np.append(groups, np.full(layout.codes.size, len(counts)))
            # A scale stands for a jitter. A count of 0 keeps the errors unscaled.
            counts.append(layout.codes.size * has_free_jitter(term))
            is_amplitude.append(True)
    return groups, np.array(counts, float), np.array(is_amplitude, int)


def subtract_coordinates(first: np.ndarray, second: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    """`first` minus `second`, wrapped into half a period where `is_angle`; the period is 1."""
    return np.where(is_angle, (first - second + 0.5) % 1 - 0.5, first - second)
