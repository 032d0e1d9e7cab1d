"""Local minimisation of the negative log posterior."""

from .lbfgs import minimize_lbfgs
from .local_optimizer import LocalFit, find_optimum
from .multistart import run_multistart
from .objective import (
    FLAT_PRECISION,
    MIN_RELATIVE_CURVATURE,
    Objective,
    ValueAndGradient,
    append_precision_rows,
    compute_projected_hessian,
)
from .optimum import MAX_LEAST_SQUARES_SIZE, Optimum
from .qr import compute_triangular_factor

__all__ = [
    "FLAT_PRECISION",
    "MAX_LEAST_SQUARES_SIZE",
    "MIN_RELATIVE_CURVATURE",
    "LocalFit",
    "Objective",
    "Optimum",
    "ValueAndGradient",
    "append_precision_rows",
    "compute_projected_hessian",
    "compute_triangular_factor",
    "find_optimum",
    "minimize_lbfgs",
    "run_multistart",
]
