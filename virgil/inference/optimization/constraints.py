"""Optima on the boundary of a `Constraint`, where optimisers that only reject steps stall."""

from typing import Any

import numpy as np

from virgil.likelihood.posterior import Posterior

from .objective import Objective

MARGIN_STEP = 1e-7
"""The step of the margins' finite differences, in coordinates where a prior is one unit wide."""
BOUNDARY_DISTANCE = 1e-4
"""The distance, in standard errors, that an optimum keeps from a boundary."""
ACTIVE_DISTANCE = 0.01
MAX_ITERATIONS = 200


def linearize_margins(objective: Objective, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The margin of each constraint at `point`, and its gradient as a row."""
    steps = np.where(point + MARGIN_STEP > objective.high, -MARGIN_STEP, MARGIN_STEP)
    points = np.vstack([point, point + np.diag(steps)])
    margins = objective.posterior._linker.compute_margins(
        np.array([*map(objective.to_vector, points)])
    )
    return margins[0], ((margins[1:] - margins[0]) / steps[:, None]).T


def remove_blocked_gradient(
    objective: Objective, point: np.ndarray, whiten: Any, whitened_gradient: np.ndarray
) -> np.ndarray:
    """The part of a gradient that no active constraint balances. `whiten` maps gradients."""
    from scipy.optimize import nnls

    margins, gradients = linearize_margins(objective, point)
    normals = whiten(gradients.T)
    normals = normals[:, margins < ACTIVE_DISTANCE * np.linalg.norm(normals, axis=0)]
    if not normals.size:
        return whitened_gradient
    return whitened_gradient - normals @ nnls(normals, whitened_gradient)[0]


def minimize_along_constraints(
    objective: Objective, point: np.ndarray, hessian_factor: np.ndarray
) -> np.ndarray:
    """Minimise from `point` by sequential quadratic programming, in whitened coordinates."""
    from scipy.optimize import minimize

    relaxed = Objective(objective.posterior._drop_constraints())
    basis = np.linalg.inv(hessian_factor)
    scales = np.linalg.norm(linearize_margins(objective, point)[1] @ basis, axis=1)
    scales = np.where(scales > 0, scales, 1)

    def to_point(z: np.ndarray) -> np.ndarray:
        return np.clip(point + basis @ z, objective.low, objective.high)

    def compute_value(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = relaxed.value_and_grad(to_point(z))
        return value, gradient @ basis

    def compute_distances(z: np.ndarray) -> np.ndarray:
        margins = linearize_margins(objective, to_point(z))[0] / scales - BOUNDARY_DISTANCE
        bounds = np.concatenate(
            [point + basis @ z - objective.low, objective.high - point - basis @ z]
        )
        return np.concatenate([margins, bounds[is_bounded]])

    def compute_distance_gradients(z: np.ndarray) -> np.ndarray:
        gradients = linearize_margins(objective, to_point(z))[1] @ basis / scales[:, None]
        return np.vstack([gradients, np.vstack([basis, -basis])[is_bounded]])

    is_bounded = np.isfinite(np.concatenate([objective.low, objective.high]))
    result = minimize(
        compute_value,
        np.zeros(point.size),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_distances, "jac": compute_distance_gradients},
        options={"maxiter": MAX_ITERATIONS},
    )
    new_point = to_point(result.x)
    return (
        new_point if objective.compute_value(new_point) < objective.compute_value(point) else point
    )


def describe_active_constraints(
    posterior: Posterior, vector: np.ndarray, covariance: np.ndarray
) -> list[str]:
    """A message for each constraint on whose boundary the best fit `vector` lies."""
    if not posterior.constraints:
        return []
    objective = Objective(posterior)
    point = objective.to_point(vector)
    gradients = linearize_margins(objective, point)[1] / objective.compute_value_derivatives(point)
    errors = np.sqrt(np.sum(gradients @ covariance * gradients, axis=1))
    return [
        f"The best fit lies on the boundary of the constraint {x.inequality}. Its errors ignore "
        "that boundary; `sample` does not."
        for x in posterior._linker.find_constraints_below(vector, ACTIVE_DISTANCE * errors)
    ]
