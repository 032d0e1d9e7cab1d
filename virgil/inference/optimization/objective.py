"""The objective function of a best fit."""

from collections.abc import Callable

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior

FLAT_PRECISION = 12.0
"""The precision of a flat prior of unit width. It caps the error of an unconstrained parameter."""
CURVATURE_STEP = 0.01  # in standard deviations
MIN_RELATIVE_CURVATURE = 0.05
"""As a fraction of the Gauss-Newton value. Below it, a mode is not Gaussian in that direction."""

type ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


def compute_projected_hessian(
    value_and_grad: ValueAndGradient, point: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """The Hessian at `point` along the columns of `basis`, each about one standard error long.

    In such a basis, differences of the gradient are well conditioned. A row and its column are NaN
    if the function is not finite after that step.
    """

    def compute_gradient(step: np.ndarray) -> np.ndarray:
        value, gradient = value_and_grad(point + step)
        return gradient if np.isfinite(value) else gradient + np.nan

    steps = CURVATURE_STEP * basis.T
    rows = np.array([compute_gradient(step) - compute_gradient(-step) for step in steps]) @ basis
    return (rows + rows.T) / (4 * CURVATURE_STEP)


class Objective:
    """The negative log posterior, in coordinates where each prior is flat or a unit Gaussian.

    It omits the transform's Jacobian and a log-uniform prior's 1/x, so that the optimum does not
    depend on the form of a flat prior. A `point` is in these coordinates, and a `vector` holds
    parameter values.
    """

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior
        self.handle = core.build_map_objective(posterior.handle)
        self.start, self.low, self.high = core.convert_to_fit_coordinates(
            self.handle, posterior.start_values
        )
        self.size = self.start.size
        self.is_gaussian = posterior.has_prior("normal", "log_normal")
        self.flat_precisions = FLAT_PRECISION * ~self.is_gaussian
        self._density = core.build_density_function(self.handle, self.size)

    def to_point(self, vector: np.ndarray) -> np.ndarray:
        """The point at which the free parameters equal `vector`."""
        return core.convert_to_fit_coordinates(self.handle, vector).point

    def to_vector(self, point: np.ndarray) -> np.ndarray:
        """The vector of free parameters at `point`."""
        return core.constrain_points(self.handle, point[None])[0]

    def compute_value_derivatives(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each parameter with respect to its coordinate."""
        return core.compute_value_derivatives(self.handle, point)

    def compute_value(self, point: np.ndarray) -> float:
        """The objective; infinite where the scene cannot be evaluated."""
        return -self._density(point)[0]

    def value_and_grad(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective and its exact gradient."""
        value, gradient = self._density(point)
        return -value, -gradient

    def compute_residuals(self, point: np.ndarray) -> np.ndarray:
        """The whitened residuals of the data, followed by those of the Gaussian priors."""
        data_residuals = core.compute_fit_residuals(self.handle, point)
        return np.concatenate([data_residuals, point[self.is_gaussian]])

    def compute_jacobian(self, point: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The derivatives of `compute_residuals` with respect to `point[columns]`."""
        prior_rows = np.flatnonzero(self.is_gaussian)[:, None] == columns
        return np.concatenate([core.compute_jacobian(self.handle, point, columns), prior_rows])

    def compute_tapered_dof(self, point: np.ndarray) -> np.ndarray:
        """For each data residual, the degrees of freedom that the taper at nulls removes."""
        return core.compute_tapered_dof(self.posterior.likelihood, self.to_vector(point))

    def compute_rescaling_mask(self, point: np.ndarray) -> np.ndarray:
        """Which coordinates change the likelihood's normalisation, which least squares omits."""

        def compute_normalization(point: np.ndarray) -> float:
            vector = self.to_vector(point)
            return core.compute_residuals(self.posterior.likelihood, vector).log_normalization

        mask = self.posterior.where("is_noise")
        for k in np.flatnonzero(mask):
            trial = point.copy()
            trial[k] += 1e-3 if point[k] + 1e-3 < self.high[k] else -1e-3
            mask[k] = compute_normalization(trial) != compute_normalization(point)
        return mask

    def compute_hessian(self, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The Hessian, by finite differences of the gradient within the bounds."""
        rows = np.empty((self.size, self.size))
        for k, step in enumerate(steps):
            upper, lower = point.copy(), point.copy()
            upper[k] = min(point[k] + step, self.high[k])
            lower[k] = max(point[k] - step, self.low[k])
            difference = self.value_and_grad(upper)[1] - self.value_and_grad(lower)[1]
            rows[k] = difference / (upper[k] - lower[k])
        return (rows + rows.T) / 2


def append_precision_rows(jacobian: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """`jacobian` with the rows that add `precisions` to the diagonal of JᵀJ."""
    return np.concatenate([jacobian, np.diag(np.sqrt(precisions))])
