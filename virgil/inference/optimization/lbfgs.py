"""L-BFGS, for problems that have many parameters or are not least squares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.progress import show_progress_bar

from .objective import ValueAndGradient

MAX_UNSCALED_PARAMETER_COUNT = 400
"""With more coordinates their scales are unknown, and are estimated between rounds."""
ITERATIONS_PER_ROUND = 100
MIN_ROUND_GAIN = 0.1
"""The rounds end when one increases the log posterior by less than this."""
MAX_SCALE_RATIO = 100.0
STALLED_GRADIENT = 1e5


def minimize_lbfgs(
    value_and_grad: ValueAndGradient,
    start: np.ndarray,
    *,
    scale: np.ndarray | float = 1.0,
    bounds: tuple[Any, Any] = (-np.inf, np.inf),
    max_iterations: int = 2000,
    progress: bool = False,
) -> tuple[np.ndarray, bool]:
    """The minimum, and whether it converged.

    `scale` is each coordinate's expected error. `bounds` is (low, high), as scalars or arrays.
    """
    low, high = bounds
    with show_progress_bar("Fitting", max_iterations, progress) as report_progress:
        state = _LbfgsState(value_and_grad, start, low, high, report_progress)
        if start.size <= MAX_UNSCALED_PARAMETER_COUNT:
            converged = state.run_round(scale, max_iterations).success
        else:
            converged = state.run_rounds(scale, max_iterations)
    return state.best_point, bool(converged)


@dataclass
class _LbfgsState:
    """Runs of L-BFGS that share an iteration count and the best point so far."""

    function: ValueAndGradient
    best_point: np.ndarray
    low: np.ndarray | float
    high: np.ndarray | float
    report_progress: Callable[[int], None]
    iteration_count: int = 0

    def __post_init__(self) -> None:
        self.value, self.gradient = self.function(self.best_point)
        self.squared_changes = np.zeros(self.best_point.size)
        """For each coordinate, a decaying sum of the squared changes of its derivative."""

    def run_round(self, scale: np.ndarray | float, max_iterations: int) -> Any:
        """Run SciPy's L-BFGS-B from the best point, and return its result."""
        from scipy.optimize import Bounds, minimize

        start, initial_value = self.best_point, self.value

        def evaluate_step(step: np.ndarray) -> tuple[float, np.ndarray]:
            point = np.clip(start + scale * step, self.low, self.high)
            value, gradient = self.function(point)
            if value < self.value:
                self.squared_changes = 0.9 * self.squared_changes + (gradient - self.gradient) ** 2
                self.best_point, self.value, self.gradient = point, value, gradient
            # The line search backtracks from a large value, but aborts at an infinite one.
            if not np.isfinite(value):
                return 1e3, gradient
            return value - initial_value, gradient * scale

        def count_iteration(_: np.ndarray) -> None:
            self.iteration_count += 1
            self.report_progress(self.iteration_count)

        step_bounds = [(bound - start) / scale for bound in (self.low, self.high)]
        options = dict(maxiter=max_iterations, maxfun=20 * max_iterations, ftol=1e-11, gtol=1e-4)
        return minimize(
            evaluate_step,
            np.zeros_like(start),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(*step_bounds) if np.isfinite(np.array(step_bounds)).any() else None,
            options=options,
            callback=count_iteration,
        )

    def run_rounds(self, scale: np.ndarray | float, max_iterations: int) -> bool:
        """Run rounds until one gains little, and return whether that was within the limit."""
        while self.iteration_count < max_iterations:
            previous_value = self.value
            round_length = min(ITERATIONS_PER_ROUND, max_iterations - self.iteration_count)
            self.run_round(scale, round_length)
            if not previous_value - self.value >= MIN_ROUND_GAIN:
                return round_length == ITERATIONS_PER_ROUND and not self._has_stalled()
            if (stiffness := self.squared_changes**0.25).any():
                # A faint pixel has a small gradient, so it needs larger steps than a bright one.
                rms_stiffness = np.sqrt(np.mean(stiffness**2))
                scale = 1 / np.maximum(stiffness, rms_stiffness / MAX_SCALE_RATIO)
        return False

    def _has_stalled(self) -> bool:
        """Whether the gradient is large although no step improves, as at a visibility null."""
        is_interior = (self.low < self.best_point) & (self.best_point < self.high)
        return np.abs(self.gradient[is_interior]).max(initial=0) > STALLED_GRADIENT
