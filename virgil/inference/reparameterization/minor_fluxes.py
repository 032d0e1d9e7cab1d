"""The fluxes of all but the brightest Gaussian-process component, which condition a flux map.

The data are linear in a component's flux times its fractions, so that flux multiplies the β of its
softmaxes. The map cannot then change it, and changes the brightest flux to preserve the total.
"""

from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior

from .linearization import DIFFERENCE_STEP, Linearization
from .process_layout import Description


@dataclass(frozen=True)
class MinorFlux:
    """A free, positive flux parameter."""

    posterior: Posterior
    softmax: Description
    index: int
    coordinate: int
    mean: float

    def is_factor_of(self, block: Description) -> bool:
        """Whether `block` is a softmax of this component, or of a parameter of its spectrum."""
        if "flux" in block:
            return int(block["flux"][1]) == self.index
        return block["parameter"] in self.softmax["spectrum"]

    def compute_ratios(self, points: np.ndarray) -> np.ndarray:
        """The flux over its mean, at each row of unconstrained coordinates."""
        return self.posterior.constrain(points)[:, self.index] / self.mean

    def fit_response(self, linearizations: list[Linearization]) -> np.ndarray:
        """The least-squares derivative of the projected residuals with respect to that ratio."""
        points = np.array([item.point for item in linearizations])
        changes = self.compute_ratios(points + DIFFERENCE_STEP) - self.compute_ratios(points)
        columns = np.array([item.projection[:, self.coordinate] for item in linearizations])
        return DIFFERENCE_STEP * np.linalg.lstsq(changes[:, None], columns)[0][0]


def find_minor_fluxes(
    posterior: Posterior, softmaxes: list[Description], draws: np.ndarray
) -> list[MinorFlux]:
    """The minor fluxes among `softmaxes`, by their means over the unconstrained `draws`."""
    means = posterior.constrain(draws).mean(axis=0)
    indices = [int(softmax["flux"][1]) for softmax in softmaxes]
    fluxes = np.where(np.less(indices, 0), [item["flux"][0] for item in softmaxes], means[indices])
    lower_bounds = core.split_prior_table(posterior.prior_table).low
    return [
        MinorFlux(posterior, softmax, index, int(softmax["flux"][2]), means[index])
        for index, softmax in dict(zip(indices, softmaxes, strict=True)).items()
        if index not in (-1, indices[fluxes.argmax()]) and lower_bounds[index] >= 0
    ]
