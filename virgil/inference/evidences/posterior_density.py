"""The normalised posterior density in best-fit coordinates, and Gaussian approximations to it."""

from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior

from ..optimization import Objective, append_precision_rows, compute_triangular_factor
from ..result import FitResult
from .mixture import Mixture, factor_covariance, normalize_log_weights

PROBE_SIGMAS = 3.0
"""Where an unbounded prior is probed. A bound within this many errors of the mode is skipped."""
PROBE_MARGIN = 1e-6
MAX_PROBE_STEPS = 4


@dataclass(frozen=True)
class GaussianPeak:
    """A Gaussian approximation about `point`, with the Cholesky factor of its covariance."""

    point: np.ndarray
    factor: np.ndarray
    log_density: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log of the integral."""
        return self.log_density + float(np.log(np.sqrt(2 * np.pi) * self.factor.diagonal()).sum())


class PosteriorDensity:
    """Likelihood times prior, in the coordinates of `Objective`. Its integral is the evidence."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.objective = posterior, Objective(posterior)
        self.is_periodic = posterior.has_prior("angle")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log density at each row of `points`; -inf outside the priors."""
        return core.compute_fit_log_densities(self.objective.handle, points)

    def to_points(self, vectors: np.ndarray) -> np.ndarray:
        """A row of coordinates for each of `vectors`, whose leading axes are flattened."""
        rows = vectors.reshape(-1, self.objective.size)
        return core.compute_fit_coordinates(self.objective.handle, rows)

    def to_vectors(self, points: np.ndarray) -> np.ndarray:
        """The parameter values at each row of `points`."""
        return core.constrain_points(self.objective.handle, points).reshape(points.shape)

    def build_mixture(self, peaks: list[GaussianPeak]) -> Mixture:
        """A component for each of `peaks`, weighted by its approximate mass."""
        return Mixture(
            normalize_log_weights(np.array([peak.log_mass for peak in peaks])),
            np.array([peak.point for peak in peaks]),
            np.array([peak.factor for peak in peaks]),
            self.is_periodic,
        )

    def approximate_modes(self, modes: list[FitResult]) -> list[GaussianPeak]:
        """The peak of each mode, from its covariance."""
        points = np.array([self.objective.to_point(mode.vector) for mode in modes])
        factors = []
        for mode, point in zip(modes, points, strict=True):
            derivatives = self.objective.compute_value_derivatives(point)
            factor = factor_covariance(mode.covariance / np.outer(derivatives, derivatives))
            if mode.at_bounds:
                factor = self._invert_precision_factor(np.linalg.inv(factor), point)
            factors.append(factor)
        # These priors are zero or infinite at a bound, so a peak there is measured just inside it.
        widths = 1 / np.linalg.norm(np.linalg.inv(factors), axis=1)
        margins = np.minimum(widths, 0.5) / 2 * self.posterior.has_prior("isotropic", "beta")
        interior_points = np.clip(
            points, self.objective.low + margins, self.objective.high - margins
        )
        return list(map(GaussianPeak, points, factors, self(interior_points).tolist(), strict=True))

    def compute_local_factor(self, point: np.ndarray) -> np.ndarray | None:
        """The Cholesky factor of the Gauss-Newton covariance at `point`, if it can be evaluated."""
        jacobian = self._compute_jacobian(point)
        return None if jacobian is None else self._invert_precision_factor(jacobian, point)

    def probe_prior_bounds(self, peak: GaussianPeak, min_log_mass: float) -> list[GaussianPeak]:
        """The peaks with a log mass over `min_log_mass` that have a parameter at a prior bound.

        A component that vanishes there, such as a companion of zero flux, leaves its other
        parameters unconstrained. That plateau can hold most of the mass, yet contain no optimum.
        """
        low = np.where(np.isinf(self.objective.low), -PROBE_SIGMAS, self.objective.low)
        high = np.where(np.isinf(self.objective.high), PROBE_SIGMAS, self.objective.high)
        is_noise, errors = self.posterior.where("is_noise"), np.linalg.norm(peak.factor, axis=1)
        peaks = []
        for index in np.flatnonzero(~self.is_periodic & ~is_noise):
            is_free = ~is_noise & (np.arange(is_noise.size) != index)
            for bound in low[index] + PROBE_MARGIN, high[index] - PROBE_MARGIN:
                if abs(bound - peak.point[index]) > PROBE_SIGMAS * errors[index]:
                    start = peak.point.copy()
                    start[index] = bound
                    peaks.append(self._maximize_profile(start, is_free, min_log_mass))
        return [probe for probe in peaks if probe and probe.log_mass > min_log_mass]

    def _maximize_profile(
        self, point: np.ndarray, is_free: np.ndarray, min_log_density: float
    ) -> GaussianPeak | None:
        """Take Gauss-Newton steps where `is_free`; None if they cannot reach `min_log_density`."""
        low, high = self.objective.low + PROBE_MARGIN, self.objective.high - PROBE_MARGIN
        log_density = float(self(point[None])[0])
        for step_count in range(MAX_PROBE_STEPS + 1):
            if not np.isfinite(log_density) or (jacobian := self._compute_jacobian(point)) is None:
                return None
            residuals = np.append(self.objective.compute_residuals(point), np.zeros(point.size))
            precision_factor = compute_triangular_factor(
                np.column_stack([jacobian[:, is_free], residuals])
            )
            gain = np.square(precision_factor[:-1, -1]).sum() / 2
            if log_density + gain < min_log_density:
                return None
            if gain < 0.1 or step_count == MAX_PROBE_STEPS:
                break
            trial = point.copy()
            trial[is_free] -= np.linalg.solve(precision_factor[:-1, :-1], precision_factor[:-1, -1])
            trial = np.clip(trial, low, high)
            if not (trial_log_density := float(self(trial[None])[0])) > log_density:
                break
            point, log_density = trial, trial_log_density
        assert jacobian is not None
        return GaussianPeak(point, self._invert_precision_factor(jacobian, point), log_density)

    def _compute_jacobian(self, point: np.ndarray) -> np.ndarray | None:
        """The Jacobian of the residuals, with a row for the precision of each flat prior."""
        try:
            jacobian = self.objective.compute_jacobian(point, np.arange(point.size))
        except VirgilError:
            return None
        rows = append_precision_rows(jacobian, self.objective.flat_precisions)
        return rows if np.isfinite(rows).all() else None

    def _invert_precision_factor(
        self, precision_factor: np.ndarray, point: np.ndarray
    ) -> np.ndarray:
        """The Cholesky factor of the covariance whose precision is RᵀR, for R = `precision_factor`.

        At a bound the density decays exponentially, so its gradient limits the width too.
        """
        distances = np.minimum(point - self.objective.low, self.objective.high - point)
        gradient = np.abs(self.objective.value_and_grad(point)[1])
        rates = np.where(distances < 0.1 / np.linalg.norm(precision_factor, axis=0), gradient, 0.0)
        rows = np.concatenate([precision_factor, np.diag(rates)])
        inverse_factor = np.linalg.inv(compute_triangular_factor(rows))
        return factor_covariance(inverse_factor @ inverse_factor.T)
