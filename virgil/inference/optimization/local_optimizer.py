"""Local minimisation from one starting point.

A phase is singular where the model's visibility is zero, so the objective has a barrier wherever a
null crosses a sample. The amplitudes have no such barriers, so fitting them alone crosses these.
"""

from collections.abc import Callable

import numpy as np

from virgil.data.contents import PHASE_OBSERVABLES
from virgil.likelihood.posterior import count_points, replace_data_sets

from .constraints import minimize_along_constraints
from .lbfgs import minimize_lbfgs
from .objective import Objective
from .optimum import CONVERGENCE_TOLERANCE, Optimum
from .qr import compute_triangular_factor

DISABLED_PHASE_ERROR = 1e12  # degrees
AMPLITUDE_FIT_ITERATIONS = 60
MAX_RESTART_COUNT = 3
STALLED_REDUCED_CHI2 = 2.0
"""A large fit whose χ² per data point exceeds this is assumed to have stalled at a null."""
FIXED_HYPERPARAMETER_TOLERANCE = 0.02
"""A gain in log posterior, at a reduced χ² of 1, that is negligible beside the scatter of draws."""


type LocalFit = Callable[[Objective, np.ndarray], Optimum]
"""`find_optimum` with its options bound."""


def find_optimum(
    objective: Objective,
    point: np.ndarray,
    *,
    fixed_mask: np.ndarray | None = None,
    max_iterations: int | None = None,
    progress: bool = False,
) -> Optimum:
    """Minimise from `point`, and restart from a fit to the amplitudes if that stalls.

    The coordinates where `fixed_mask` is true keep their values.
    """
    fixed_mask = np.zeros(objective.size, bool) if fixed_mask is None else fixed_mask
    is_phase = [
        name in PHASE_OBSERVABLES for data in objective.posterior.data_sets for name in data
    ]
    can_restart = any(is_phase) and not (all(is_phase) or max_iterations or fixed_mask.any())
    start = Optimum(objective, point, False)
    if can_restart and start.is_large and _has_stalled(start):
        point = _fit_amplitudes_only(objective, point)
    optimum = _minimize_local(objective, point, fixed_mask, max_iterations, progress)
    for _ in range(MAX_RESTART_COUNT):
        if not (can_restart and _has_stalled(optimum)):
            break
        point = _fit_amplitudes_only(objective, optimum.point)
        trial = _minimize_local(objective, point, fixed_mask, None, progress)
        gain = optimum.value - trial.value
        optimum = trial if gain > 0 else optimum
        if not gain > 1:
            break
    return optimum


def _has_stalled(optimum: Optimum) -> bool:
    if not (optimum.converged and optimum.is_large):
        return not optimum.converged
    objective = optimum.objective
    residuals = optimum.residuals[: optimum.residuals.size - objective.is_gaussian.sum()]
    return bool(residuals @ residuals > STALLED_REDUCED_CHI2 * count_points(objective.posterior))


def _fit_amplitudes_only(objective: Objective, point: np.ndarray) -> np.ndarray:
    """`point` after a short fit of the scene parameters that ignores the phases."""
    posterior = objective.posterior
    amplitude_data = [
        data.with_errors({name: DISABLED_PHASE_ERROR for name in PHASE_OBSERVABLES if name in data})
        for data in posterior.data_sets
    ]
    objective = Objective(replace_data_sets(posterior, amplitude_data))
    is_noise = posterior.where("is_noise")
    return _minimize_local(objective, point, is_noise, AMPLITUDE_FIT_ITERATIONS, False).point


def _minimize_local(
    objective: Objective,
    point: np.ndarray,
    fixed_mask: np.ndarray,
    max_iterations: int | None,
    progress: bool,
) -> Optimum:
    """Minimise by least squares where it applies, and then by L-BFGS unless that has converged."""
    posterior = objective.posterior
    is_rescaling = objective.compute_rescaling_mask(point)
    is_least_squares = not (
        is_rescaling.any() or posterior.regularizers or posterior.has_prior("beta").any()
    )
    optimum = Optimum(objective, point, is_least_squares)
    if not optimum.is_large and not posterior.regularizers and posterior.terms:
        columns = np.flatnonzero(~fixed_mask & ~is_rescaling)
        point = _run_least_squares(objective, point, columns, max_iterations or 300)
        optimum = Optimum(objective, point, is_least_squares)
        for _ in range(MAX_RESTART_COUNT if posterior.constraints else 0):
            if fixed_mask.any() or optimum.converged:
                break
            point = minimize_along_constraints(objective, point, optimum.hessian_factor)
            optimum = Optimum(objective, point, is_least_squares)
        if is_least_squares and (fixed_mask.any() or max_iterations or optimum.converged):
            return optimum
    for _ in range(1 if optimum.is_large or max_iterations else 3):
        previous_value = optimum.value
        optimum = _run_lbfgs(optimum, fixed_mask, max_iterations or 2000, progress)
        has_improved = previous_value - optimum.value > CONVERGENCE_TOLERANCE
        if fixed_mask.any() or optimum.converged or not has_improved:
            break
    return optimum


def _run_lbfgs(
    start: Optimum, fixed_mask: np.ndarray, max_iterations: int, progress: bool
) -> Optimum:
    """Run L-BFGS from `start`. If the noise parameters have not converged, refit them alone."""
    objective = start.objective
    scale = 1.0 if start.is_large else start.conditional_errors

    def minimize_from(point: np.ndarray, is_fixed: np.ndarray) -> Optimum:
        low, high = np.where(is_fixed, point, [objective.low, objective.high])
        point, succeeded = minimize_lbfgs(
            objective.value_and_grad,
            point,
            scale=scale,
            bounds=(low, high),
            max_iterations=max_iterations,
            progress=progress and start.is_large,
        )
        return Optimum(objective, point, start.is_least_squares, succeeded)

    optimum = minimize_from(start.point, fixed_mask)
    is_noise = objective.posterior.where("is_noise") & ~fixed_mask
    newton_point = optimum.point - scale * scale * optimum.value_and_grad[1]
    steps = (np.clip(newton_point, objective.low, objective.high) - optimum.point) / scale
    if not start.is_large and np.abs(steps[is_noise]).max(initial=0) > 0.1:
        return minimize_from(optimum.point, ~is_noise)
    return optimum


def _run_least_squares(
    objective: Objective, start: np.ndarray, columns: np.ndarray, max_evaluations: int
) -> np.ndarray:
    """`start`, with its `columns` optimised by SciPy's trust-region least squares."""
    from scipy.optimize import least_squares

    if not columns.size:
        return start
    residuals = np.empty(0)

    def expand_point(x: np.ndarray) -> np.ndarray:
        point = start.copy()
        point[columns] = x
        return point

    # Rotated so that the residuals lie on the first axis, the problem has columns.size + 1 rows.
    def compute_rotated_residuals(x: np.ndarray) -> np.ndarray:
        nonlocal residuals
        residuals = objective.compute_residuals(expand_point(x))
        return np.append(np.linalg.norm(residuals), np.zeros(columns.size))

    def compute_rotated_jacobian(x: np.ndarray) -> np.ndarray:
        """SciPy calls this only at the point whose residuals it has just evaluated."""
        jacobian = objective.compute_jacobian(expand_point(x), columns)
        factor = compute_triangular_factor(np.vstack([residuals, jacobian.T]).T)
        rows = np.zeros((columns.size + 1, columns.size))
        rows[: len(factor)] = np.copysign(1, factor[0, 0]) * factor[:, 1:]
        return rows

    x0, low, high = start[columns], objective.low[columns], objective.high[columns]
    if np.all(high - low > 1e-3):
        # Exactly on a bound, a symmetric parameter (a size, an inclination) has zero gradient.
        x0 = np.clip(x0, low + 1e-4, high - 1e-4)
    ftol = 1e-9
    if np.delete(objective.posterior.where("is_hyperparameter"), columns).any():
        # With fixed hyperparameters, the optimum only initialises the chains.
        ftol = 2 * FIXED_HYPERPARAMETER_TOLERANCE / objective.compute_residuals(start).size
    result = least_squares(
        compute_rotated_residuals,
        x0,
        compute_rotated_jacobian,
        (low, high),
        ftol=ftol,
        xtol=1e-12,
        gtol=1e-12,
        max_nfev=max_evaluations,
    )
    return expand_point(result.x)
