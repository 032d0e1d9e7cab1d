"""The Laplace approximation of a posterior in its unconstrained coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.runtime import Handle

from ..optimization import ValueAndGradient, compute_triangular_factor, minimize_lbfgs
from ..result import FitResult

MAX_WHITENED_DIMENSION = 1500
"""Above this many coordinates a dense whitening would cost more than the gradient."""
DIFFERENCE_STEP = 1e-7
MIN_RING_WIDTH, MAX_RING_WIDTH = 1e-5, 0.2


@dataclass(frozen=True)
class Laplace:
    """x = center + factor z, where z is nearly a unit normal. An empty factor is the identity."""

    prior_table: np.ndarray
    """The posterior's priors, with each angle's ring width set to the angle's standard error."""
    center: np.ndarray
    factor: np.ndarray
    log_volume: float
    """The log determinant of `factor`."""
    reparameterizations: tuple[dict[str, Any], ...] = ()
    """The descriptions of the changes of variables that then act on x."""

    def unwhiten(self, z: np.ndarray, likelihood: Handle) -> np.ndarray:
        """The unconstrained coordinates of `z`, which may have leading axes."""
        x = self.center + (z @ self.factor.T if self.factor.size else z)
        if not self.reparameterizations:
            return x
        rows = x.reshape(-1, self.center.size)
        density = self.build_density(likelihood, 1)
        return core.apply_reparameterizations(density, rows).reshape(x.shape)

    def build_density(self, likelihood: Handle, thread_count: int) -> Handle:
        """The Julia density of z, which uses up to `thread_count` threads for a gradient."""
        posterior = core.build_posterior(likelihood, self.prior_table)
        whitened_density = core.build_whitened_density(
            posterior, self.center, self.factor, thread_count
        )
        if not self.reparameterizations:
            return whitened_density
        return core.attach_reparameterizations(whitened_density, list(self.reparameterizations))

    def build_density_function(
        self, posterior: Posterior, thread_count: int = 1
    ) -> ValueAndGradient:
        """The function from z to the log density and its gradient."""
        handle = self.build_density(posterior.likelihood, thread_count)
        return core.build_density_function(handle, posterior.ndim)


def approximate_posterior(
    fit_result: FitResult,
    fixed_mask: np.ndarray | None = None,
    max_dimension: int = MAX_WHITENED_DIMENSION,
) -> Laplace:
    """The Gaussian at the unconstrained mode nearest `fit_result`.

    The parameters in `fixed_mask` are fixed during the optimisation. With more coordinates than
    `max_dimension`, the factor is the identity.
    """
    posterior = fit_result.posterior
    table, is_angle = posterior.prior_table.copy(), posterior.has_prior("angle")
    if fit_result.known_covariance is not None:
        priors = core.split_prior_table(table)
        angle_errors = (
            np.sqrt(np.diag(fit_result.known_covariance)) * 2 * np.pi / (priors.high - priors.low)
        )
        priors.a[is_angle] = np.clip(angle_errors[is_angle], MIN_RING_WIDTH, MAX_RING_WIDTH)
    handle = core.build_posterior(posterior.likelihood, table)
    density = core.build_density_function(handle, posterior.ndim)
    all_columns = np.arange(posterior.ndim)
    free_columns = (
        all_columns if fixed_mask is None else all_columns[~np.repeat(fixed_mask, 1 + is_angle)]
    )
    x = core.unconstrain_values(handle, fit_result.vector, 1e-4)
    is_dense = posterior.ndim <= max_dimension

    basis: np.ndarray | None = None

    def apply_step(z: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[free_columns] += z if basis is None else basis @ z
        return result

    def evaluate_objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(apply_step(z))
        gradient = gradient[free_columns]
        return -value, -(gradient if basis is None else gradient @ basis)

    # The mode is close to the best fit, apart from parameters at or near their bounds.
    for _ in range(2 if is_dense else 1):
        if is_dense:
            basis, log_volume = _compute_whitening(posterior, handle, x, free_columns)
        step = np.zeros(free_columns.size)
        if free_columns.size:
            step = minimize_lbfgs(evaluate_objective, step, max_iterations=300)[0]
        x = apply_step(step)
        if np.linalg.norm(step) < 0.03 and basis is not None and free_columns.size == x.size:
            return Laplace(table, x, basis, log_volume)
        if np.linalg.norm(step) < 0.3:
            break
    if not is_dense:
        return Laplace(table, x, np.empty((0, 0)), 0.0)
    return Laplace(table, x, *_compute_whitening(posterior, handle, x, all_columns))


def _compute_whitening(
    posterior: Posterior, handle: Handle, x: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, float]:
    """F with FFᵀ the inverse Gauss-Newton curvature among `columns`, and log det F.

    It comes from the singular values of J, since forming JᵀJ loses half the digits.
    """
    from scipy.linalg import cholesky, solve_triangular

    prior_root = cholesky(core.compute_prior_curvature(handle, x)[np.ix_(columns, columns)])
    jacobian = core.compute_jacobian(handle, x, columns)
    if len(jacobian) > columns.size:
        jacobian = compute_triangular_factor(jacobian)
    if posterior.allowance is not None and posterior.allowance.anchors:
        jacobian = _add_excess_curvature(jacobian, posterior, x, columns)
    scaled_jacobian = solve_triangular(prior_root, jacobian.T, trans="T")
    directions, singular_values, _ = np.linalg.svd(scaled_jacobian, full_matrices=False)
    shrinkage = 1 / np.hypot(1, singular_values)
    inner_factor = np.eye(columns.size) + (directions * (shrinkage - 1)) @ directions.T
    log_volume = np.log(shrinkage).sum() - np.log(np.diag(prior_root)).sum()
    return solve_triangular(prior_root, inner_factor), float(log_volume)


def _add_excess_curvature(
    root: np.ndarray, posterior: Posterior, x: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """`root` with the allowance's anisotropic curvature, which the residuals do not include."""
    allowance, vector = posterior.allowance, posterior.constrain(x)
    assert allowance is not None
    perturbed_vectors = posterior.constrain(x + DIFFERENCE_STEP * np.eye(x.size)[columns])
    derivatives = allowance.subtract(perturbed_vectors, vector) / DIFFERENCE_STEP
    excess_curvature = derivatives @ allowance.get_excess_curvature(vector) @ derivatives.T
    values, axes = np.linalg.eigh(root.T @ root + excess_curvature)
    return (axes * np.sqrt(np.abs(values))).T
