"""The value, derivatives and covariance of the objective at a local optimum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .constraints import remove_blocked_gradient
from .objective import (
    FLAT_PRECISION,
    MIN_RELATIVE_CURVATURE,
    Objective,
    append_precision_rows,
    compute_projected_hessian,
)
from .qr import compute_triangular_factor

MAX_LEAST_SQUARES_SIZE = 400
"""Above this many parameters a Jacobian costs more than it saves, and L-BFGS is used."""
MAX_TANGENT_EXCESS = 1.0
"""The tangent is used if a step of one error changes the residuals' norm by under 1 plus this."""
CONVERGENCE_TOLERANCE = 1e-3
"""A fit has converged when a Newton step would increase the log posterior by less than this."""


@dataclass
class Optimum:
    """A point of `objective`, with lazily computed properties of its neighbourhood."""

    objective: Objective
    point: np.ndarray
    is_least_squares: bool = True
    optimizer_succeeded: bool = True

    @cached_property
    def vector(self) -> np.ndarray:
        """The values of the free parameters."""
        return self.objective.to_vector(self.point)

    @cached_property
    def value_and_grad(self) -> tuple[float, np.ndarray]:
        """The objective and its gradient."""
        return self.objective.value_and_grad(self.point)

    @property
    def value(self) -> float:
        """The negative log posterior."""
        return self.value_and_grad[0]

    @cached_property
    def residuals(self) -> np.ndarray:
        """The residuals of the data and of the Gaussian priors."""
        return self.objective.compute_residuals(self.point)

    @cached_property
    def tapered_dof(self) -> np.ndarray:
        """See `Objective.compute_tapered_dof`."""
        return self.objective.compute_tapered_dof(self.point)

    @cached_property
    def is_rescaling(self) -> np.ndarray:
        """See `Objective.compute_rescaling_mask`."""
        return self.objective.compute_rescaling_mask(self.point)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """The derivatives of `residuals`. The column of a coordinate at a bound may be a secant."""
        jacobian = self.objective.compute_jacobian(self.point, np.arange(self.objective.size))
        if self.is_large or not self.is_least_squares:
            return jacobian
        errors = 1 / np.sqrt(np.sum(jacobian**2, axis=0) + self.objective.flat_precisions)
        active_bounds = self._find_active_bounds(errors)
        for index in np.flatnonzero(active_bounds).tolist():
            secant = self._compute_secant(index, -active_bounds[index] * errors[index])
            if secant is not None:
                jacobian[:, index] = secant
        return jacobian

    def _compute_secant(self, index: int, step: float) -> np.ndarray | None:
        """The residuals' mean derivative over the part of `step` that changes them by 1 in norm.

        Returns None unless the full `step`, one error of the coordinate, changes them far more.
        A size at zero has no first-order effect, so its tangent would give it the prior's width.
        """
        from scipy.optimize import brentq

        def compute_change(fraction: float) -> np.ndarray:
            trial = self.point.copy()
            trial[index] += fraction * step
            return self.objective.compute_residuals(trial) - self.residuals

        def compute_excess(fraction: float) -> float:
            return float(np.nan_to_num(np.linalg.norm(compute_change(fraction)))) - 1

        if compute_excess(1.0) < MAX_TANGENT_EXCESS:
            return None
        fraction = brentq(compute_excess, 0, 1, rtol=1e-3)
        return compute_change(fraction) / (fraction * step)

    @cached_property
    def hessian_factor(self) -> np.ndarray:
        """A triangular R such that RᵀR is the Hessian, including the priors."""
        precisions = self.objective.flat_precisions
        factor = compute_triangular_factor(append_precision_rows(self.jacobian, precisions))
        if self.is_least_squares:
            return factor
        hessian = self.objective.compute_hessian(self.point, 0.01 / np.linalg.norm(factor, axis=0))
        try:
            return np.linalg.cholesky(hessian + np.diag(precisions)).T
        except np.linalg.LinAlgError:  # at a bound, or far from the minimum
            return factor

    @cached_property
    def covariance_factor(self) -> np.ndarray:
        """C such that CCᵀ is the covariance of the coordinates."""
        basis = np.linalg.inv(self.hessian_factor)
        if not self.is_least_squares or self.active_bounds.any():
            return basis
        # JᵀJ omits the residuals' second derivatives, which add 15% to a faint companion's errors.
        hessian = compute_projected_hessian(self.objective.value_and_grad, self.point, basis)
        if np.isnan(hessian).any():
            return basis
        flat_rows = basis[~self.objective.is_gaussian]
        eigenvalues, axes = np.linalg.eigh(hessian + FLAT_PRECISION * flat_rows.T @ flat_rows)
        is_gaussian = eigenvalues[0] > MIN_RELATIVE_CURVATURE
        return basis @ (axes / np.sqrt(eigenvalues)) if is_gaussian else basis

    @property
    def is_large(self) -> bool:
        """Whether there are too many parameters to compute the Hessian by default."""
        return self.objective.size > MAX_LEAST_SQUARES_SIZE

    @property
    def conditional_errors(self) -> np.ndarray | float:
        """The standard error of each coordinate with the others fixed."""
        return 1e-6 if self.is_large else 1 / np.linalg.norm(self.hessian_factor, axis=0)

    @property
    def active_bounds(self) -> np.ndarray:
        """-1 for a coordinate at its lower bound, 1 at its upper bound, and otherwise 0."""
        return self._find_active_bounds(self.conditional_errors)

    def _find_active_bounds(self, conditional_errors: np.ndarray | float) -> np.ndarray:
        objective, margin = self.objective, 0.01 * conditional_errors
        return 1 * (objective.high - self.point < margin) - (self.point - objective.low < margin)

    @cached_property
    def converged(self) -> bool:
        """Whether no Newton step within the bounds and constraints gains significantly."""
        value, gradient = self.value_and_grad
        if not np.isfinite(value):
            return False
        if self.is_large:
            return self.optimizer_succeeded
        is_free = self.active_bounds * gradient >= 0
        factor = compute_triangular_factor(self.hessian_factor[:, is_free])
        whitened_gradient = np.linalg.solve(factor.T, gradient[is_free])
        if self.objective.posterior.constraints:
            whitened_gradient = remove_blocked_gradient(
                self.objective,
                self.point,
                lambda columns: np.linalg.solve(factor.T, columns[is_free]),
                whitened_gradient,
            )
        mean_square = np.mean(self.residuals**2) if self.residuals.size else 1
        predicted_gain = whitened_gradient @ whitened_gradient / 2
        return bool(predicted_gain < CONVERGENCE_TOLERANCE * max(1, mean_square))
