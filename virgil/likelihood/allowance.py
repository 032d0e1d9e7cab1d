"""The allowance for correlated residuals, which julia/src/likelihood/allowance.jl applies."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Allowance:
    """The tempering of the log-likelihood. Vectors follow the posterior's `labels`."""

    temperature: float
    """The mean factor by which correlation multiplies the parameters' variances."""
    level: float
    """The log-likelihood that stays unchanged: that of the best fit."""
    periods: np.ndarray
    """The period of each angle, and 0 for other parameters."""
    anchors: list[dict]
    """For each mode: the `center` and `level` of its peak, its `curvature`, and the `excess` of its
    adjusted curvature over `curvature / temperature`."""

    def subtract(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """`first` minus `second`, with each angle's difference wrapped to half a period."""
        offset = first - second
        return offset - self.periods * np.round(offset / np.where(self.periods, self.periods, 1))

    def get_excess_curvature(self, vector: np.ndarray) -> np.ndarray:
        """The `excess` of the anchor nearest to `vector`; zero if there are none."""

        def compute_distance(anchor: dict) -> float:
            offset = self.subtract(vector, anchor["center"])
            return offset @ anchor["curvature"] @ offset

        if not self.anchors:
            return np.zeros((vector.size, vector.size))
        return min(self.anchors, key=compute_distance)["excess"]
