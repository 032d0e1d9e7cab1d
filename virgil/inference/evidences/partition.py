"""A partition of the parameter space into modes, so that each point's mass is counted once."""

from dataclasses import dataclass

import numpy as np

from .mixture import Mixture, cluster_components
from .posterior_density import PosteriorDensity

CHUNK_SIZE = 10_000


@dataclass(frozen=True)
class Partition:
    """A region is a cluster of overlapping components, with the points assigned to them."""

    density: PosteriorDensity
    mixture: Mixture
    component_regions: np.ndarray

    @classmethod
    def from_points(
        cls, density: PosteriorDensity, mixture: Mixture, points: np.ndarray, weights: np.ndarray
    ) -> Partition:
        """Cluster the components of `mixture` by their overlap on weighted posterior `points`."""
        responsibilities = mixture.compute_responsibilities(points)
        overlaps = (responsibilities.T * weights) @ responsibilities
        return cls(density, mixture, cluster_components(overlaps))

    @property
    def region_count(self) -> int:
        return int(self.component_regions.max()) + 1

    def classify_points(self, points: np.ndarray) -> np.ndarray:
        """The region of each row of best-fit coordinates."""
        if self.region_count == 1:
            return np.zeros(len(points), int)
        membership = np.eye(self.region_count)[self.component_regions]
        chunks = np.array_split(points, 1 + len(points) // CHUNK_SIZE)
        totals = [self.mixture.compute_responsibilities(chunk) @ membership for chunk in chunks]
        return np.concatenate(totals).argmax(axis=1)

    def classify_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """The region of each vector of free parameters, which may have leading axes."""
        return self.classify_points(self.density.to_points(vectors)).reshape(vectors.shape[:-1])
