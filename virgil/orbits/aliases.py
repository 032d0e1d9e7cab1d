"""Posterior draws of orbits, grouped into the aliases of the period."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.models import KeplerOrbit

from .grid_search import OrbitDraws
from .problem import OrbitProblem

MIN_ALIAS_GAP = 0.2
"""Aliases are separated by a gap in frequency of this many cycles over the span of the data."""
DETERMINED_MASS = 0.95
"""An orbit is determined if this much of the posterior lies within `MAX_DEVIATION` of it."""
MAX_DEVIATION = 0.15
"""Of ln `period`, `ecc`, ln `a_mas`, cos `inc` and, with velocities, ln sin `inc`."""


@dataclass(frozen=True)
class DrawGroup:
    """The draws at `indices`, which form one alias. The one at `best_index` represents them."""

    draws: OrbitDraws
    indices: np.ndarray
    best_index: int

    @property
    def weight(self) -> float:
        """The fraction of the posterior mass."""
        return float(self.draws.weights[self.indices].sum())

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean within this alias, of `values` that have a row for every draw."""
        return self.draws.weights[self.indices] @ values[self.indices] / self.weight

    def compute_quantiles(self, values: np.ndarray, levels: list[float]) -> np.ndarray:
        """Quantiles within this alias, of `values` that have an entry for every draw."""
        values, weights = values[self.indices], self.draws.weights[self.indices]
        return np.quantile(values, levels, weights=weights, method="inverted_cdf")

    def build_orbit(self, t_ref: float) -> KeplerOrbit:
        """Build the orbit that represents this alias."""
        elements = {name: float(x[self.best_index]) for name, x in self.draws.elements.items()}
        if "gamma" not in elements and elements["Omega"] >= 180:
            elements |= {name: (elements[name] + 180) % 360 for name in ("omega", "Omega")}
        return KeplerOrbit(**elements, t_ref=t_ref)


def group_draws(draws: OrbitDraws, span: float) -> list[DrawGroup]:
    """Group `draws` by frequency, in descending order of weight."""
    order = np.argsort(-draws.elements["period"])
    order = order[draws.weights[order] > 0]
    gaps = np.diff(1 / draws.elements["period"][order]) * span
    groups = [
        DrawGroup(draws, indices, _select_best_draw(draws, indices))
        for indices in np.split(order, np.flatnonzero(gaps > MIN_ALIAS_GAP) + 1)
    ]
    return sorted(groups, key=lambda group: -group.weight)


def _select_best_draw(draws: OrbitDraws, indices: np.ndarray) -> int:
    """The draw of highest density, among those of typical weight and size.

    With few epochs, the density peaks at huge, degenerate orbits that hold no mass.
    """
    for values in draws.weights, draws.elements["a_mas"]:
        options: dict[str, Any] = {"weights": draws.weights[indices], "method": "inverted_cdf"}
        low, high = np.quantile(values[indices], [0.1, 0.9], **options)
        indices = indices[(low <= values[indices]) & (values[indices] <= high)]
    return int(indices[np.argmax(draws.log_densities[indices])])


def is_determined(group: DrawGroup, problem: OrbitProblem) -> bool:
    """Whether nearly all of the posterior is close to the median orbit of `group`."""
    elements = group.draws.elements
    quantities = [np.log(elements["period"]), elements["ecc"]]
    if problem.epochs:
        inc = np.radians(elements["inc"])
        quantities += [np.log(elements["a_mas"]), np.cos(inc)]
        if problem.velocities.size:  # The masses depend on sin³ i.
            quantities.append(np.log(np.sin(inc)))
    medians = [group.compute_quantiles(values, [0.5]) for values in quantities]
    is_close = np.all(abs(np.subtract(quantities, medians)) < MAX_DEVIATION, axis=0)
    return bool(group.weight * group.compute_mean(is_close) >= DETERMINED_MASS)


def compute_mirror_weight(group: DrawGroup, problem: OrbitProblem) -> float:
    """The fraction of `group` that puts the companion on the opposite side of the primary."""
    alignments = np.zeros(group.draws.weights.size)
    for epoch, indices in zip(problem.epochs, group.draws.peak_indices.T, strict=True):
        positions = np.vstack([epoch.positions, [0, 0]])[indices]  # an outlier has the index -1
        alignments += np.sign(positions @ positions[group.best_index])
    return float(group.compute_mean(alignments < 0))
