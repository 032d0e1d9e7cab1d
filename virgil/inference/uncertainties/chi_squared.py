"""χ² and degrees of freedom by observable."""

from typing import NamedTuple

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.terms import label_observables

from ..optimization import Optimum, compute_triangular_factor


class Chi2(NamedTuple):
    """The χ² of `points` independent data points; `dof` excludes what the fit absorbs."""

    chi2: float
    points: int
    dof: float

    @property
    def reduced(self) -> float:
        """χ² per degree of freedom."""
        return self.chi2 / self.dof if self.dof > 0 else float("nan")


def compute_chi2_by_observable(posterior: Posterior, optimum: Optimum) -> dict[str, Chi2]:
    """χ² at `optimum` under the errors of `posterior`, with keys such as "v2" or "v2[1]"."""
    squares = core.compute_residuals(posterior.likelihood, optimum.vector).values ** 2
    absorbed_dof, table, offset = count_absorbed_dof(optimum), {}, 0
    layouts = core.get_residual_layouts(posterior.likelihood)
    for layout, labels in zip(layouts, label_observables(posterior.terms, "[{}]"), strict=True):
        for code, name in enumerate(layout.observables):
            if (rows := np.flatnonzero(layout.codes == code)).size:
                point_count = int(layout.is_data[rows].sum())
                dof = float(point_count - absorbed_dof[offset + rows].sum())
                table[labels[name]] = Chi2(float(squares[offset + rows].sum()), point_count, dof)
        offset += layout.codes.size
    return table


def whiten_jacobian(
    jacobian: np.ndarray, precision_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """J R⁻¹ and the triangular R, where RᵀR is the Gram matrix of `precision_rows`."""
    factor = compute_triangular_factor(precision_rows)
    return jacobian @ np.linalg.inv(factor), factor


def compute_influence(optimum: Optimum) -> np.ndarray:
    """The sensitivity of the whitened scene parameters to each residual: (residual, parameter)."""
    is_scene = ~optimum.is_rescaling
    return whiten_jacobian(optimum.jacobian[:, is_scene], optimum.hessian_factor[:, is_scene])[0]


def count_absorbed_dof(optimum: Optimum) -> np.ndarray:
    """For each residual, the degrees of freedom that the parameters and the taper at nulls remove.

    The parameters' term is the hat matrix's diagonal. Large fits have no Jacobian, and omit it.
    """
    dof = optimum.tapered_dof
    if optimum.is_large:
        return dof
    return dof + np.sum(compute_influence(optimum)[: dof.size] ** 2, axis=1)
