"""The candidate positions and the velocities, in the form that the grid search evaluates."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.astrometry import Astrometry
from virgil.likelihood.orbit_term import OrbitTerm
from virgil.likelihood.velocities import RadialVelocities
from virgil.runtime import Handle

from .night_positions import NightPositions

OUTLIER_PROBABILITY = 0.03
"""The prior probability that a night or a position carries no information about the orbit."""
AXIS_RANGE = 0.03, 100.0
"""The bounds on the semimajor axis, as multiples of the median separation."""
MIN_AMPLITUDE_SCALE = 30.0  # km/s
UNQUOTED_RELATIVE_ERROR = 0.01
"""The error of rows that have none, as a fraction of the spread. The search scales errors up."""
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Epoch(NamedTuple):
    """The candidate positions at one time. `time_spread` is in days, and `field_area` in mas²."""

    mjd: float
    time_spread: float
    positions: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    outlier_probability: float
    field_area: float


@dataclass(frozen=True)
class OrbitProblem:
    """`epochs` has the nights, and then the rows of each `Astrometry`."""

    epochs: list[Epoch]
    velocities: np.ndarray
    """Rows of (MJD, value, error, 1 for the secondary, zero point index). Index 0 is `gamma`."""

    @classmethod
    def from_measurements(
        cls, nights: Sequence[NightPositions], terms: Sequence[Any]
    ) -> OrbitProblem:
        """Combine `nights` with the velocities and positions among the bound `terms`."""
        epochs = list(map(_convert_night, nights))
        for term in terms:
            epochs += _convert_astrometry(term) if isinstance(term, Astrometry) else []
        velocities = [term for term in terms if isinstance(term, RadialVelocities)]
        problem = cls(epochs, _stack_velocities(velocities))
        if not problem.span > 0:
            raise VirgilError(
                f"find_orbit needs data at two or more epochs, got only MJD {problem.times[0]:.2f}"
            )
        return problem

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "handle"}

    @property
    def times(self) -> np.ndarray:
        """The MJD of every epoch and velocity."""
        return np.append([epoch.mjd for epoch in self.epochs], self.velocities[:, 0])

    @property
    def span(self) -> float:
        """The days from the first measurement to the last."""
        return float(np.ptp(self.times))

    @property
    def t_ref(self) -> float:
        """The MJD at the middle of the span, where phase and period are least correlated."""
        return round(float(self.times.min()) + self.span / 2, 2)

    @functools.cached_property
    def separation(self) -> float:
        """The median separation in mas, weighted against doubtful nights; 1 if there is none."""
        if not self.epochs:
            return 1.0
        radii = [
            math.hypot(*x.positions[0], math.sqrt(np.trace(x.covariance))) for x in self.epochs
        ]
        weights = np.array(list(map(_get_reliability, self.epochs))) + 1e-9
        return float(np.quantile(radii, 0.5, weights=weights, method="inverted_cdf"))

    @property
    def axis_range(self) -> np.ndarray:
        """The bounds of the prior on the semimajor axis, in mas."""
        return self.separation * np.array(AXIS_RANGE)

    @property
    def half_range(self) -> float:
        """Half the largest range of one star's velocities, in km/s; at least their error."""
        _, values, errors, is_secondary, _ = self.velocities.T
        ranges = [np.ptp(values[is_secondary == star]) for star in np.unique(is_secondary)]
        return float(max(*ranges, errors.min(), 0) / 2) if values.size else 1.0

    @property
    def amplitude_scale(self) -> float:
        """The width of the half-normal prior on each velocity amplitude, in km/s."""
        return max(6 * self.half_range, MIN_AMPLITUDE_SCALE)

    @property
    def relative_error(self) -> float:
        """The typical error of the positions or the velocities over their scale; the smaller."""
        errors = [math.sqrt(np.linalg.eigvalsh(epoch.covariance)[0]) for epoch in self.epochs]
        groups = np.array(errors) / self.separation, self.velocities[:, 2] / self.half_range
        return min(float(np.quantile(group, 0.25)) for group in groups if group.size)

    @functools.cached_property
    def epoch_order(self) -> np.ndarray:
        """The order in which epochs are assigned: reliable ones first, and spread in time."""
        ranks = np.argsort(np.argsort([epoch.mjd for epoch in self.epochs]))
        reliabilities = np.round([_get_reliability(epoch) for epoch in self.epochs], 1)
        return np.lexsort([ranks * GOLDEN_RATIO % 1, -reliabilities])

    @functools.cached_property
    def handle(self) -> Handle:
        """The Julia `OrbitProblem`, whose epochs are in `epoch_order`."""
        rows, peaks, t_ref = [], [], self.t_ref
        for epoch in (self.epochs[index] for index in self.epoch_order):
            log_density = math.log(epoch.outlier_probability / epoch.field_area)
            rows.append((epoch.mjd - t_ref, epoch.time_spread, log_density, epoch.weights.size))
            inlier_probability = max(1 - epoch.outlier_probability, 1e-12)
            peaks += [
                (*position, *epoch.covariance[[0, 0, 1], [0, 1, 1]], weight * inlier_probability)
                for position, weight in zip(epoch.positions, epoch.weights, strict=True)
            ]
        return core.build_orbit_problem(
            np.reshape(rows, (-1, 4)).astype(float),
            np.reshape(peaks, (-1, 6)).astype(float),
            self.separation,
            self.axis_range,
            self.velocities - [t_ref, 0, 0, 0, 0],
            self.half_range,
            self.amplitude_scale,
        )


def _get_reliability(epoch: Epoch) -> float:
    return float(epoch.weights[0] * (1 - epoch.outlier_probability))


def _convert_night(measured: NightPositions) -> Epoch:
    night = measured.night
    return Epoch(
        night.mjd,
        float(night.times.std()),
        measured.positions,
        measured.weights,
        measured.covariance,
        1 - (1 - OUTLIER_PROBABILITY) * (1 - measured.null_probability),
        math.pi * night.grid.max_sep**2,
    )


def _get_extra_variances(term: OrbitTerm) -> np.ndarray:
    """The variance that each row has besides its quoted one."""
    quoted = term.quoted_variances[term.quoted_variances > 0]
    substitute = np.median(quoted) if quoted.size else (UNQUOTED_RELATIVE_ERROR * term.spread) ** 2
    return np.where(term.has_free_jitter, term.lacks_errors * substitute, term.jitters**2)


def _convert_astrometry(term: Astrometry) -> list[Epoch]:
    positions = np.column_stack([term.dra, term.ddec])
    covariances = term.covariance + _get_extra_variances(term)[:, None, None] * np.eye(2)
    area = 4 * math.pi * float(np.max(np.sum(positions**2, axis=1) + covariances[:, 0, 0]))
    return [
        Epoch(mjd, 0.0, position[None], np.ones(1), covariance, OUTLIER_PROBABILITY, area)
        for mjd, position, covariance in zip(term.mjd, positions, covariances, strict=True)
    ]


def _stack_velocities(terms: Sequence[RadialVelocities]) -> np.ndarray:
    parts, first_index = [np.empty((0, 5))], 1
    for term in terms:
        names, indices = np.unique(term.instruments, return_inverse=True)
        values = term.value - np.nan_to_num(term._expand_by_instrument(term.offset))
        errors = np.sqrt(term.error**2 + _get_extra_variances(term))
        labels = np.where(term.has_free_offset, first_index + indices, 0)
        parts.append(np.column_stack([term.mjd, values, errors, term.is_secondary, labels]))
        first_index += names.size
    rows = np.concatenate(parts)
    rows[:, 4] = np.unique(rows[:, 4], return_inverse=True)[1]
    return rows[np.argsort(rows[:, 0], kind="stable")]
