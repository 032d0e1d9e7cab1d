"""The second step of the default error model: the allowance for correlated residuals."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from virgil import core
from virgil.likelihood.allowance import Allowance
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.residual_labels import (
    ResidualGroup,
    count_interferometric_residuals,
    group_residuals,
)
from virgil.likelihood.terms import label_observables

from ..optimization import FLAT_PRECISION, Optimum, append_precision_rows
from .chi_squared import Chi2, whiten_jacobian
from .error_scales import iterate_error_scales
from .jackknife import compute_excess_covariance
from .jitter import has_fitted_jitter

MAX_ANCHOR_DIMENSION = 24
"""With more parameters, there are too few clusters to measure the inflation in each direction."""
MAX_ANCHOR_COUNT = 64
MAX_ANCHOR_COST_EXCESS = 12.0
"""In tempered log density. A mode this far below the best has negligible mass."""
PROBED_COLUMN_COUNT = 64
"""The number of parameters that measure the temperature of a fit that has no full Jacobian."""
GAUSSIAN_REGULARIZATION = 1e-2  # as a fraction of a Gaussian prior's precision
TAPER_STEP = 1e-7
WARNING_P_VALUE = 0.01
WARNING_ALLOWANCE = 1.5
FAILED_REDUCED_CHI2 = 100.0
CONFLICT_P_VALUE = 1e-3
MIN_CONFLICT_DOF = 0.01
"""Below this, the convergence tolerance would dominate χ² per degree of freedom."""


class _Linearization:
    """The linearised model at an optimum, in scene parameters whitened by JᵀJ and the priors."""

    def __init__(self, optimum: Optimum) -> None:
        self.optimum, objective = optimum, optimum.objective
        self.columns = np.flatnonzero(~optimum.is_rescaling)
        if optimum.is_large:
            self.columns = self.columns[:: math.ceil(self.columns.size / PROBED_COLUMN_COUNT)]
            jacobian = objective.compute_jacobian(optimum.point, self.columns)
        else:
            jacobian = optimum.jacobian[:, self.columns]
        # Other terms are not inflated, so they count with the priors.
        self.residuals = optimum.residuals[: count_interferometric_residuals(objective.posterior)]
        rows = append_precision_rows(jacobian, objective.flat_precisions[self.columns])
        self.influence, self.factor = whiten_jacobian(jacobian[: self.residuals.size], rows)
        self.information = self.influence.T @ self.influence
        groups, scales = group_residuals(objective.posterior), np.ones(self.residuals.size)
        for indices, scale in iterate_error_scales(objective.posterior, groups):
            scales[indices] = scale
        # At a bound the gradient is not zero, and would count as scatter between the clusters.
        gradient = np.linalg.solve(self.factor.T, jacobian.T @ optimum.residuals)
        centered_residuals = self.residuals - self.influence @ gradient
        self.excess = compute_excess_covariance(self.influence, centered_residuals, scales, groups)
        self.excess += self._compute_taper_covariance(groups)

    def _compute_taper_covariance(self, groups: Sequence[ResidualGroup]) -> np.ndarray:
        """The covariance added by phases in the taper at a null, which carry no information.

        Such a phase adds (z² - 1) a² to χ², whose gradient has the variance 2 (∂a²)².
        """
        optimum, objective, point = self.optimum, self.optimum.objective, self.optimum.point
        if objective.size > MAX_ANCHOR_DIMENSION or not optimum.tapered_dof.any():
            return np.zeros_like(self.excess)
        rows = []
        for k in self.columns:
            step = TAPER_STEP if point[k] + TAPER_STEP < objective.high[k] else -TAPER_STEP
            trial_dof = objective.compute_tapered_dof(point + step * np.eye(point.size)[k])
            rows.append((trial_dof - optimum.tapered_dof) / step)
        # JᵀJ counts the taper's derivatives as information, so whiten these by the exact Hessian.
        covariance_factor = self.factor @ optimum.covariance_factor[self.columns]
        axes, widths, _ = np.linalg.svd(covariance_factor, full_matrices=False)
        derivatives = (axes * widths) @ axes.T @ np.linalg.solve(self.factor.T, np.array(rows))
        # A triangle's variance scales with its fraction of a degree of freedom.
        for group in groups:
            derivatives[:, group.indices] *= np.sqrt(np.sum(~group.is_data) / group.is_data.sum())
        return derivatives @ derivatives.T / 2

    def compute_temperature(self) -> float:
        """The design effect, averaged over the directions that the data constrain; at least 1."""
        return max(float(1 + np.trace(self.excess) / max(np.trace(self.information), 1e-12)), 1.0)

    def build_anchor(self, temperature: float) -> dict:
        """The entry of `Allowance.anchors` for this mode."""
        objective, information = self.optimum.objective, self.information
        # The sandwich rule, inverted: the precision is bread × meat⁻¹ × bread.
        meat = information + self.excess + 1e-12 * np.eye(len(information))
        adjusted_precision = information @ np.linalg.solve(meat, information)
        excess = self.factor.T @ (adjusted_precision - information / temperature) @ self.factor

        is_gaussian = objective.is_gaussian[self.columns]
        regularization = np.where(is_gaussian, GAUSSIAN_REGULARIZATION, FLAT_PRECISION)
        curvature = self.factor.T @ information @ self.factor + np.diag(regularization)
        # Gaussian priors offset the mode from the likelihood's maximum within the bounds.
        gradient = -self.factor.T @ (self.influence.T @ self.residuals)
        step, is_free = np.zeros(gradient.size), self.optimum.active_bounds[self.columns] == 0
        step[is_free] = np.linalg.solve(curvature[np.ix_(is_free, is_free)], gradient[is_free])

        derivatives = objective.compute_value_derivatives(self.optimum.point)[self.columns]
        center, block = self.optimum.vector.copy(), np.ix_(self.columns, self.columns)
        center[self.columns] += derivatives * step
        level = _compute_log_likelihood(self.optimum) + gradient @ step / 2
        anchor = {"center": center, "level": level}
        for name, matrix in (("curvature", curvature), ("excess", excess)):
            anchor[name] = np.zeros((center.size, center.size))
            anchor[name][block] = (matrix + matrix.T) / 2 / np.outer(derivatives, derivatives)
        return anchor


def _compute_log_likelihood(optimum: Optimum) -> float:
    """The log-likelihood of the interferometric data alone."""
    posterior = optimum.objective.posterior
    if posterior.other_terms:
        posterior = posterior.replace(data=posterior.data_sets)
    return core.compute_log_likelihood(posterior.likelihood, optimum.vector)


def apply_correlation_allowance(optima: Sequence[Optimum]) -> Posterior:
    """The posterior of `optima` (best first), inflated to match the scatter between clusters.

    The modes do not move. If the residuals are uncorrelated, the posterior is unchanged.
    """
    best, posterior = optima[0], optima[0].objective.posterior
    if not posterior.data_sets or best.is_rescaling.all():
        return posterior
    linearization = _Linearization(best)
    if not linearization.excess.any():
        return posterior
    temperature, anchors = linearization.compute_temperature(), []
    is_small = best.objective.size <= MAX_ANCHOR_DIMENSION
    if is_small and not posterior.where("is_hyperparameter").any():
        max_value = best.value + MAX_ANCHOR_COST_EXCESS * temperature
        anchors = [linearization.build_anchor(temperature)] + [
            _Linearization(optimum).build_anchor(temperature)
            for optimum in optima[1:MAX_ANCHOR_COUNT]
            if optimum.value < max_value
        ]
    priors = core.split_prior_table(posterior.prior_table)
    periods = np.where(posterior.has_prior("angle"), priors.high - priors.low, 0.0)
    allowance = Allowance(temperature, _compute_log_likelihood(best), periods, anchors)
    return posterior.replace(allowance=allowance)


def compute_covariance(optimum: Optimum, allowance: Allowance | None = None) -> np.ndarray:
    """The parameters' covariance. `allowance` applies only to the interferometric data."""
    objective, factor = optimum.objective, optimum.covariance_factor
    derivatives = objective.compute_value_derivatives(optimum.point)
    if allowance is not None:
        whitening = np.linalg.inv(optimum.hessian_factor)
        # The rows of other terms and of Gaussian priors follow the interferometric ones.
        rows = optimum.jacobian[count_interferometric_residuals(objective.posterior) :]
        prior = whitening.T @ (rows.T @ rows + np.diag(objective.flat_precisions)) @ whitening
        excess = allowance.get_excess_curvature(optimum.vector) * np.outer(derivatives, derivatives)
        precision = prior + (np.eye(len(prior)) - prior) / allowance.temperature
        eigenvalues, axes = np.linalg.eigh(precision + whitening.T @ excess @ whitening)
        # The temperature is a mean over directions, so it bounds each one. The anchor of another
        # mode may violate that bound.
        min_precision = 1 / (1 + len(eigenvalues) * allowance.temperature)
        inflation = (axes / np.sqrt(np.maximum(eigenvalues, min_precision))) @ axes.T
        factor = whitening @ inflation @ optimum.hessian_factor @ factor
    factor = derivatives[:, None] * factor
    return factor @ factor.T


def describe_error_model(
    chi2: Mapping[str, Chi2], scales: Mapping[str, float], allowance_range: tuple[float, float]
) -> str | None:
    """A warning that errors were inflated; None if that is consistent with correct errors."""
    from scipy.special import chdtrc

    rows = {name: row for name, row in chi2.items() if row.dof >= 1}
    low, high = allowance_range
    sentences = []
    if scales and any(chdtrc(row.dof, row.chi2) < WARNING_P_VALUE for row in rows.values()):
        scale_list = ", ".join(f"{name} by {scale:.2f}" for name, scale in scales.items())
        sentences.append(
            f"χ² is too large for the quoted errors, so they were scaled: {scale_list}."
        )
    if high > WARNING_ALLOWANCE or (sentences and high > 1.05):
        factor = f"{high:.1f}" if f"{low:.1f}" == f"{high:.1f}" else f"{low:.1f} to {high:.1f}"
        sentences.append(
            f"The residuals are correlated, which multiplies the parameters' errors by {factor}."
        )
    if not sentences:
        return None
    worst_observable = max(rows, key=lambda name: rows[name].reduced, default=None)
    if worst_observable is not None and rows[worst_observable].reduced > FAILED_REDUCED_CHI2:
        sentences.insert(
            0,
            f"The model does not describe the data: the reduced χ² of {worst_observable} is "
            f"{rows[worst_observable].reduced:.0f}. "
            "Its parameters and their errors may mean little.",
        )
    return " ".join(sentences)


def describe_conflicts(posterior: Posterior, chi2: Mapping[str, Chi2]) -> list[str]:
    """A warning for each observable, of a term that is not interferometric, that the fit misses."""
    from scipy.special import chdtrc

    messages, terms = [], posterior.other_terms
    for term, labels in zip(terms, label_observables(terms, "[{}]"), strict=True):
        for label in () if has_fitted_jitter(term) else labels.values():
            # A precise point pulls the fit towards it, which reduces its χ² and its dof alike.
            row = chi2[label]
            variance = row.chi2 / max(row.dof, MIN_CONFLICT_DOF)
            if chdtrc(row.points, row.points * variance) < CONFLICT_P_VALUE:
                messages.append(
                    f"{label} conflicts with the other data or the priors, by about "
                    f"{math.sqrt(variance):.0f}σ. Check its value, unit and error."
                )
    return messages
