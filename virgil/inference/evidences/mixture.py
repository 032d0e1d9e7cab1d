"""A mixture of Student's t distributions: an importance proposal, and a classifier of points."""

from dataclasses import dataclass

import numpy as np

MIN_DEGREES_OF_FREEDOM = 4
"""The degrees of freedom are this plus the dimension: heavy tails at a bounded efficiency loss."""
RELATIVE_JITTER = 1e-12
MIN_OVERLAP = 0.05
"""Components that share this fraction of the smaller one's mass are one mode.

That holds for two equal Gaussians under about 3.7 standard deviations apart.
"""


def factor_covariance(covariance: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor of `covariance`, which may be singular to rounding."""
    return np.linalg.cholesky(covariance + RELATIVE_JITTER * np.diag(covariance.diagonal()))


def normalize_log_weights(log_weights: np.ndarray) -> np.ndarray:
    """exp(`log_weights`), scaled to sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def allocate_counts(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Split `count` in proportion to `weights` by systematic sampling: unbiased, error below 1."""
    edges = np.cumsum(weights)
    return np.diff(np.floor(count * (edges / edges[-1]) + rng.random()), prepend=0).astype(int)


@dataclass(frozen=True)
class Mixture:
    """Component k is `means[k] + factors[k] @ t`, for a standard multivariate t.

    Along a periodic coordinate, whose period is 1, a component is truncated half a period from its
    mean and not renormalised.
    """

    weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray
    is_periodic: np.ndarray

    @property
    def degrees_of_freedom(self) -> int:
        return MIN_DEGREES_OF_FREEDOM + self.means.shape[1]

    def select_components(self, selection: np.ndarray) -> Mixture:
        """The components at the indices or mask `selection`."""
        weights = self.weights[selection]
        return Mixture(
            weights / weights.sum(),
            self.means[selection],
            self.factors[selection],
            self.is_periodic,
        )

    def add_component(self, weight: float, mean: np.ndarray, factor: np.ndarray) -> Mixture:
        """This mixture with another component, whose `weight` is relative to the existing total."""
        return Mixture(
            np.append(self.weights, weight) / (1 + weight),
            np.concatenate([self.means, mean[None]]),
            np.concatenate([self.factors, factor[None]]),
            self.is_periodic,
        )

    def whiten_points(self, points: np.ndarray, index: int) -> np.ndarray:
        """`points` in the standard coordinates of one component."""
        offsets = points - self.means[index]
        if self.is_periodic.any():
            offsets -= self.is_periodic * np.round(offsets)
        return offsets @ np.linalg.inv(self.factors[index]).T

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        """The log density of each component, without its weight: (point, component)."""
        from scipy.special import gammaln

        size, nu = self.means.shape[1], self.degrees_of_freedom
        squares = np.empty((len(self.weights), len(points)))
        for index, row in enumerate(squares):
            whitened_points = self.whiten_points(points, index)
            np.einsum("ij,ij->i", whitened_points, whitened_points, out=row)
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        log_volumes = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return constant - log_volumes - (nu + size) / 2 * np.log1p(squares.T / nu)

    def compute_responsibilities(self, points: np.ndarray) -> np.ndarray:
        """The probability of each component, given each point: (point, component)."""
        with np.errstate(divide="ignore"):
            return normalize_log_weights(self.compute_log_densities(points) + np.log(self.weights))

    def draw_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` draws minus the truncated ones, stratified by component and then shuffled."""
        size, nu, parts = self.means.shape[1], self.degrees_of_freedom, []
        for index, row_count in enumerate(allocate_counts(self.weights, count, rng)):
            scales = np.sqrt(nu / rng.chisquare(nu, (row_count, 1)))
            offsets = (scales * rng.standard_normal((row_count, size))) @ self.factors[index].T
            is_inside = (np.abs(offsets[:, self.is_periodic]) < 0.5).all(axis=1)
            parts.append(self.means[index] + offsets[is_inside])
        return rng.permutation(np.concatenate(parts))

    def refit(self, points: np.ndarray, point_weights: np.ndarray) -> Mixture:
        """One EM step on weighted points. A component with few effective points moves little."""
        size, nu = self.means.shape[1], self.degrees_of_freedom
        memberships = self.compute_responsibilities(points).T * point_weights
        totals, means, factors = memberships.sum(axis=1), self.means.copy(), self.factors.copy()
        for index in np.flatnonzero(totals).tolist():
            membership = memberships[index] / totals[index]
            rate = 1 / (1 + (2 * size + 4) * (membership @ membership))
            whitened_points = self.whiten_points(points, index)
            membership *= (nu + size) / (
                nu + np.einsum("ij,ij->i", whitened_points, whitened_points)
            )
            shift = rate * (membership @ whitened_points) / membership.sum()
            whitened_points -= shift
            scatter = rate * (whitened_points.T * membership) @ whitened_points
            scatter += (1 - rate) * np.eye(size)
            means[index] += self.factors[index] @ shift
            factors[index] = self.factors[index] @ factor_covariance(scatter)
        return Mixture(totals / totals.sum(), means, factors, self.is_periodic)


def cluster_components(overlaps: np.ndarray) -> np.ndarray:
    """A cluster label for each component, by agglomerating those that overlap most.

    `overlaps[j, k]` is the posterior mean of the product of two components' responsibilities, so
    each row sums to its component's mass.
    """
    overlaps, labels = overlaps.copy(), np.arange(len(overlaps))
    while True:
        masses = np.maximum(overlaps.sum(axis=1), np.finfo(float).tiny)
        fractions = np.triu(overlaps / np.minimum.outer(masses, masses), 1)
        target, source = np.unravel_index(fractions.argmax(), fractions.shape)
        if fractions[target, source] < MIN_OVERLAP:
            return np.unique(labels, return_inverse=True)[1]
        labels[labels == source] = target
        for view in overlaps, overlaps.T:
            view[target] += view[source]
            view[source] = 0
