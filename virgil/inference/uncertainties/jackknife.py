"""The covariance that correlated residuals add to a least-squares estimate, from cluster scatter.

Parameters are whitened, so the covariance of least squares is the identity. Row i of `influence` is
their sensitivity to residual i.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from virgil.likelihood.residual_labels import ResidualGroup

SIGNIFICANCE_RAMP = (2.0, 3.5)
"""The z scores between which the weight of an excess over the quoted errors rises from 0 to 1."""
DELETED_FRACTION = 0.99
"""Of a cluster's weight. Full deletion diverges if one cluster alone determines a parameter."""
MIN_CLUSTER_COUNT = 2
"""The scatter of G clusters can be low by chance, so a reduction has weight 1 - this / G."""


def compute_excess_covariance(
    influence: np.ndarray,
    residuals: np.ndarray,
    scales: np.ndarray,
    groups: Sequence[ResidualGroup],
) -> np.ndarray:
    """The covariance that the scatter between spectra, frames and baselines adds to the identity.

    It is zero unless the residuals within some clusters are correlated. The total is never below
    the covariance of the quoted errors. `scales` has the factor applied to each residual's error.
    """
    observables = [ObservableScatter(influence, residuals, group) for group in groups]
    max_weight = max(observable.spectrum_weight for observable in observables)
    total = np.zeros((influence.shape[1],) * 2)
    for observable, group in zip(observables, groups, strict=True):
        covariance = observable.estimate_covariance(max_weight)
        if covariance is not observable.information:
            quoted_influence = observable.influence / scales[group.indices, None]
            quoted_information = quoted_influence.T @ quoted_influence
            total += (
                quoted_information
                + _shrink_negative_part(covariance - quoted_information, 0)
                - observable.information
            )
    return total


class ObservableScatter:
    """One observable's contribution to the covariance."""

    def __init__(self, influence: np.ndarray, residuals: np.ndarray, group: ResidualGroup) -> None:
        self.influence, self.residuals = influence[group.indices], residuals[group.indices]
        self.group, self.information = group, self.influence.T @ self.influence
        self.scores = self.influence * self.residuals[:, None]
        self.spectrum_weight = max(
            compute_cluster_weight(self.scores, group.spectrum),
            _compute_adjacency_weight(self.residuals[group.is_data], group.spectrum[group.is_data]),
        )

    def estimate_covariance(self, max_weight: float) -> np.ndarray:
        """The cluster covariance; `information` itself if no level of clusters has weight.

        Errors that the fit absorbs leave no residuals. In proportion to the absorbed fraction, the
        spectra take `max_weight`, the weight of the most correlated observable.
        """
        group, weight = self.group, self.spectrum_weight
        if weight < max_weight:
            weight = max(weight, max_weight * self._compute_absorbed_fraction())
        covariance = spectrum_covariance = self._add_cluster_excess(
            self.information, self.information, group.spectrum, weight
        )
        order, starts = sort_clusters(group.spectrum)
        spectrum_scores = np.add.reduceat(self.scores[order], starts)
        for labels in (group.frame, group.baseline):
            weight = compute_cluster_weight(spectrum_scores, labels[order[starts]])
            covariance = self._add_cluster_excess(covariance, spectrum_covariance, labels, weight)
        return covariance

    def _add_cluster_excess(
        self,
        covariance: np.ndarray,
        finer_covariance: np.ndarray,
        labels: np.ndarray,
        weight: float,
    ) -> np.ndarray:
        """`covariance`, plus `weight` times the excess of the jackknife over `finer_covariance`."""
        if not weight:
            return covariance
        scatter = _compute_jackknife(self.influence, self.residuals, labels)
        reliability = max(1 - MIN_CLUSTER_COUNT / np.unique(labels).size, 0)
        return covariance + weight * _shrink_negative_part(scatter - finer_covariance, reliability)

    def _compute_absorbed_fraction(self) -> float:
        """The mean leverage of a spectrum, weighted by its influence."""
        batches = (self.influence[indices] for indices in _batch_clusters(self.group.spectrum))
        squares = sum(np.sum(_compute_smaller_gram(batch) ** 2) for batch in batches)
        return float(squares / max(np.trace(self.information), 1e-300))


def sort_clusters(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A permutation that makes each cluster contiguous, and each cluster's first index in it."""
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    return order, np.flatnonzero(np.concatenate([[True], sorted_labels[1:] != sorted_labels[:-1]]))


def _batch_clusters(labels: np.ndarray) -> Iterator[np.ndarray]:
    """For each size of cluster, an array with the indices of one such cluster in each row."""
    order, starts = sort_clusters(labels)
    sizes = np.diff(starts, append=labels.size)
    for size in np.unique(sizes):
        yield order[starts[sizes == size, None] + np.arange(size)]


def _compute_smaller_gram(batch: np.ndarray) -> np.ndarray:
    return batch @ batch.mT if batch.shape[1] < batch.shape[2] else batch.mT @ batch


def compute_cluster_weight(scores: np.ndarray, labels: np.ndarray) -> float:
    """From 0 to 1, as the products of `scores` within clusters exceed those of random signs.

    It is invariant to the scale of the errors.
    """
    products = variance = 0.0
    for indices in _batch_clusters(labels):
        if indices.shape[1] > 1:
            batch = scores[indices]
            squares = np.einsum("cip,cip->ci", batch, batch)
            products += np.sum(batch.sum(axis=1) ** 2) - squares.sum()
            variance += 2 * (np.sum(_compute_smaller_gram(batch) ** 2) - np.sum(squares**2))
    return _compute_product_weight(products, variance)


def _compute_adjacency_weight(residuals: np.ndarray, spectra: np.ndarray) -> float:
    """`compute_cluster_weight` for adjacent channels, which is sensitive with few spectra."""
    order = np.argsort(spectra, kind="stable")
    products = (residuals[order[1:]] * residuals[order[:-1]])[np.diff(spectra[order]) == 0]
    return _compute_product_weight(products.sum(), products @ products)


def _compute_product_weight(total: float, variance: float) -> float:
    return compute_significance_weight(total / np.sqrt(variance)) if variance > 0 else 0.0


def compute_significance_weight(z_score: float) -> float:
    """A continuous weight: 0 for an excess consistent with noise, and 1 for a significant one."""
    return float(np.interp(z_score, SIGNIFICANCE_RAMP, (0, 1)))


def _compute_jackknife(
    influence: np.ndarray, residuals: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Σ d dᵀ over the clusters, where d is the shift of the estimate when one is deleted."""
    total = np.zeros((influence.shape[1],) * 2)
    for indices in _batch_clusters(labels):
        batch, values = influence[indices], residuals[indices][..., None]
        gram = _compute_smaller_gram(batch)
        remainder = np.eye(gram.shape[1]) - DELETED_FRACTION * gram
        if batch.shape[1] < batch.shape[2]:
            shifts = batch.mT @ np.linalg.solve(remainder, values)
        else:
            shifts = np.linalg.solve(remainder, batch.mT @ values)
        total += shifts[..., 0].T @ shifts[..., 0]
    return total


def _shrink_negative_part(matrix: np.ndarray, factor: float) -> np.ndarray:
    eigenvalues, axes = np.linalg.eigh(matrix)
    return (axes * np.where(eigenvalues < 0, factor * eigenvalues, eigenvalues)) @ axes.T
