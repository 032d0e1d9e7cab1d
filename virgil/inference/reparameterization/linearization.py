"""The residuals and the priors of a posterior, linearised at a few of its draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from virgil import core
from virgil.runtime import Handle

from ..optimization import compute_triangular_factor
from .process_layout import Description, select_kinds

DIFFERENCE_STEP = 1e-7
TILT_CURVATURE = 2.0
"""The approximate curvature of a tilt vector's prior."""


@dataclass(frozen=True)
class Transform:
    """A sequence of reparameterisations of a Julia posterior. Points are the rows of a matrix."""

    posterior: Handle
    reparameterizations: Sequence[Description]

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Map `points` from the sampler's coordinates to the posterior's."""
        return core.apply_reparameterizations(self._build_density(points), points)

    def invert(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `apply`."""
        return core.invert_reparameterizations(self._build_density(points), points)

    def differentiate(self, image: np.ndarray) -> np.ndarray:
        """The Jacobian of `apply` at the point that it maps to `image`."""
        steps = np.eye(image.size + 1, image.size, -1) * DIFFERENCE_STEP
        images = self.apply(self.invert(image[None]) + steps)
        return (images[1:] - images[0]).T / DIFFERENCE_STEP

    def _build_density(self, points: np.ndarray) -> Handle:
        identity = core.build_whitened_density(
            self.posterior, np.zeros(points.shape[1]), np.empty((0, 0)), 1
        )
        return core.attach_reparameterizations(identity, list(self.reparameterizations))


@dataclass(frozen=True)
class Linearization:
    """One draw, in the coordinates that precede the tilts and the rotations."""

    point: np.ndarray
    root: np.ndarray
    """R such that RᵀR = JᵀJ, for the Jacobian J of the residuals."""
    projection: np.ndarray
    """J, in an orthonormal basis of residuals that all the draws share."""
    prior_curvature: np.ndarray


def linearize_draws(
    posterior: Handle, prior_table: np.ndarray, descriptions: list[Description], draws: np.ndarray
) -> list[Linearization]:
    """A `Linearization` at each row of `draws`, which are unconstrained coordinates."""
    orientation = Transform(posterior, select_kinds(descriptions, "tilt", "rotation"))
    # No data, because the likelihood's term in a prior's curvature averages to zero over draws.
    prior = core.build_posterior(core.build_likelihood([], [], len(prior_table)), prior_table)
    linearizations, basis = [], None
    for draw, point in zip(draws, orientation.invert(draws), strict=True):
        jacobian = core.compute_jacobian(posterior, draw, np.arange(draw.size))
        basis = np.linalg.qr(jacobian)[0] if basis is None else basis
        derivative = orientation.differentiate(draw)
        curvature = core.compute_prior_curvature(prior, draw)
        for tilt in select_kinds(descriptions, "tilt"):
            indices = [tilt["inc"], tilt["pa"], tilt["pa"] + 1]
            radial_curvature = curvature[indices[1:], indices[1:]].sum()
            curvature[np.ix_(indices, indices)] = np.diag(
                [radial_curvature, TILT_CURVATURE, TILT_CURVATURE]
            )
        root, projection = compute_triangular_factor(jacobian), basis.T @ jacobian
        linearizations.append(
            Linearization(point, root @ derivative, projection @ derivative, curvature)
        )
    return linearizations
