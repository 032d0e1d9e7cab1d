"""The constant that makes default evidences of different models comparable.

The default posterior's temperature differs between models, so its integral has no common zero
point. The zero point comes from a normalised density of correlated residuals: they are split into
orthogonal strata (frames, baselines, and the polynomial terms of each spectrum), each with its own
variance. The offset is that density's evidence minus the posterior's, both for the linearised
model.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from virgil import core
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.residual_labels import (
    ResidualGroup,
    count_interferometric_residuals,
    group_residuals,
)

from ..optimization import MAX_LEAST_SQUARES_SIZE, Objective
from ..result import FitResult
from ..uncertainties.error_scales import TAPERED_WEIGHT_EXPONENT

POLYNOMIAL_TERM_COUNTS = (1, 2, 4, 8, 16)
STRATUM_PENALTY = 3.0
"""The log prior odds against a stratum's variance differing from that of the scaled errors."""
MAX_ITERATIONS = 100
RIDGE = 1e-11


class _Stratum(NamedTuple):
    gram: np.ndarray
    """The Gram matrix of the residuals and the Jacobian's columns, projected on the stratum."""
    dof: float
    min_variance: float
    """The variance of the quoted errors, relative to the scaled ones."""
    group_index: int
    """The same for all strata of one observable and instrument configuration."""
    tapered_fraction: float


MIN_ACCEPTED_DRAWS, MAX_PRIOR_DRAWS = 5000, 500_000


def estimate_constrained_mass(posterior: Posterior) -> tuple[float, float]:
    """The log of the priors' mass that satisfies the constraints, and its standard error."""
    if not posterior.constraints:
        return 0.0, 0.0
    rng, accepted_count, draw_count = np.random.default_rng(0), 0, 0
    while accepted_count < MIN_ACCEPTED_DRAWS and draw_count < MAX_PRIOR_DRAWS:
        vectors = posterior.transform_unit_cube(
            rng.random((MIN_ACCEPTED_DRAWS, posterior.start_values.size))
        )
        accepted_count += int(posterior._linker.test_constraints(vectors).sum())
        draw_count += len(vectors)
    if not accepted_count:
        return -np.log(draw_count), np.inf
    return np.log(accepted_count / draw_count), np.sqrt(1 / accepted_count - 1 / draw_count)


def compute_evidence_offset(best: FitResult) -> float:
    """The term to add to the log integral of `best.posterior`; 0 unless its errors are inflated."""
    if not best.is_inflated or not best.posterior.data_sets:
        return 0.0
    objective = Objective(best.posterior.replace(allowance=None))
    point = objective.to_point(best.vector)
    is_scene = ~objective.compute_rescaling_mask(point)
    columns = np.flatnonzero(is_scene & (objective.size <= MAX_LEAST_SQUARES_SIZE))
    rows = np.column_stack(
        [objective.compute_residuals(point), objective.compute_jacobian(point, columns)]
    )
    # Other terms are not inflated, so they count with the priors.
    data_rows, prior_rows = np.split(rows, [count_interferometric_residuals(best.posterior)])
    prior_gram = prior_rows.T @ prior_rows
    prior_gram += np.diag(np.append(0, objective.flat_precisions[columns]))
    data_gram = data_rows.T @ data_rows

    is_free = np.append(False, ~np.isin(best.labels, list(best.at_bounds))[columns])
    adjusted_gram = data_gram / best.posterior.temperature
    shift = Objective(best.posterior).compute_value(point) - objective.compute_value(point)
    adjusted_gram[0, 0] = data_gram[0, 0] + 2 * shift
    if (allowance := best.posterior.allowance) is not None and columns.size:
        derivatives = objective.compute_value_derivatives(point)
        excess = allowance.get_excess_curvature(best.vector) * np.outer(derivatives, derivatives)
        adjusted_gram[1:, 1:] += excess[np.ix_(columns, columns)]
        # The allowance does not move the likelihood's maximum.
        peak_offset = np.linalg.lstsq(
            (data_gram + 1e-3 * prior_gram)[is_free][:, is_free], data_gram[is_free, 0]
        )[0]
        adjusted_gram[0, 1:] = adjusted_gram[1:, 0] = adjusted_gram[1:, is_free] @ peak_offset
    strata_integral = _integrate_strata(
        _split_residuals(best, data_rows), data_gram + prior_gram, is_free
    )
    return strata_integral - _integrate_gaussian(adjusted_gram + prior_gram, is_free)[0]


def _integrate_gaussian(gram: np.ndarray, is_free: np.ndarray) -> tuple[float, np.ndarray]:
    """log ∫ exp(-|r + Jδ|²/2) dδ up to a constant, and (1, δ) at the maximum.

    `gram` is the Gram matrix of [r, J]. Only the columns where `is_free` is true move to the
    maximum; the others are at a bound.
    """
    peak_vector = np.eye(len(gram))[0]
    peak_vector[is_free] = -np.linalg.solve(gram[is_free][:, is_free], gram[is_free, 0])
    log_integral = -(peak_vector @ gram @ peak_vector + np.linalg.slogdet(gram[1:, 1:])[1]) / 2
    return float(log_integral), peak_vector


def _integrate_strata(strata: list[_Stratum], total_gram: np.ndarray, is_free: np.ndarray) -> float:
    """`_integrate_gaussian` with fitted variances of `strata`, which are 1 in `total_gram`."""
    grams, dof, min_variances, _, _ = map(np.array, zip(*strata, strict=True))

    def maximize_evidence(variances: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        for _ in range(MAX_ITERATIONS):
            gram = total_gram + np.tensordot(1 / variances - 1, grams, 1)
            value, step = _integrate_gaussian(gram, is_free)
            value -= dof @ np.log(variances) / 2 + STRATUM_PENALTY * np.sum(variances != 1)
            # The trace restores what the fitted parameters absorb, as in restricted likelihood.
            absorbed_squares = np.einsum("kij,ij->k", grams[:, 1:, 1:], np.linalg.inv(gram[1:, 1:]))
            squares = grams @ step @ step + absorbed_squares
            fitted_variances = np.maximum(squares / dof, min_variances)
            is_distinct = _compute_gain(squares, dof, fitted_variances) > penalty
            previous_variances, variances = variances, np.where(is_distinct, fitted_variances, 1.0)
            if np.allclose(variances, previous_variances, rtol=1e-4):
                break
        return value + _impute_tapered_gain(strata, squares, variances), variances

    unpenalized_variances = maximize_evidence(np.ones(len(dof)), 0.0)[1]
    return max(
        maximize_evidence(unpenalized_variances, STRATUM_PENALTY)[0],
        _integrate_gaussian(total_gram, is_free)[0],
    )


def _compute_gain(squares: np.ndarray, dof: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The gain in ln L if residuals with these sums of `squares` have `variance` instead of 1."""
    return (squares * (1 - 1 / variance) - dof * np.log(variance)) / 2


def _impute_tapered_gain(
    strata: list[_Stratum], squares: np.ndarray, variances: np.ndarray
) -> float:
    """The gain in ln L of tapered phases, if they are as correlated as the untapered ones.

    Without it, a model would lose evidence for each phase that it tapers. The gain is relative to
    one pooled variance, because the error scale already accounts for the size of tapered residuals.
    """
    _, dof, min_variances, groups, fractions = map(np.array, zip(*strata, strict=True))
    total = 0.0
    for group in np.unique(groups[fractions > 0]):
        mask = groups == group
        pooled_squares, pooled_dof = squares[mask].sum(), dof[mask].sum()
        pooled_variance = np.maximum(pooled_squares / pooled_dof, min_variances[mask][0])
        gain = _compute_gain(squares[mask], dof[mask], variances[mask]).sum()
        gain -= _compute_gain(pooled_squares, pooled_dof, pooled_variance)
        fraction = fractions[mask][0]
        # As in the error scale, a few untapered phases are not representative.
        weight = 1 - fraction**TAPERED_WEIGHT_EXPONENT
        total += weight * fraction / (1 - fraction) * max(gain, 0.0)
    return total


def _split_residuals(best: FitResult, rows: np.ndarray) -> list[_Stratum]:
    """The strata of `rows`, for each observable and instrument configuration."""
    posterior = best.posterior
    strata: list[_Stratum] = []
    tapered_dof = core.compute_tapered_dof(posterior.likelihood, best.vector)
    predictions = core.compute_predictions(posterior.likelihood, best.vector)
    for group in group_residuals(posterior):
        name = group.observable
        tables = [data[name] for data in posterior.data_sets if name in data]
        error, wavel = (
            np.concatenate([getattr(table, key) for table in tables]) for key in ("error", "wavel")
        )
        # A calibration error multiplies an amplitude, and adds to a phase.
        model = np.concatenate([table[name] for table in predictions if name in table])
        gain_response = (
            1.0 if name in PHASE_OBSERVABLES else np.maximum(abs(model), 1e-3 * error)
        ) / error
        for configuration, mask in group.configurations.items():
            indices = np.flatnonzero(mask & group.is_data)
            indices = indices[np.lexsort((wavel[group.points[indices]], group.spectrum[indices]))]
            group_rows = rows[group.indices[indices]]
            min_variance = posterior.noises[0].get_scale(name, configuration) ** -2
            tapered_total = tapered_dof[group.indices[mask]].sum()
            dof_fraction = max(1 - tapered_total / max(indices.size, 1), 1e-6)
            bases = _build_nested_bases(group, indices, gain_response[group.points[indices]])
            levels = [(_compute_projected_gram(group_rows, basis), rank) for basis, rank in bases]
            common_fields = min_variance, len(strata), 1 - dof_fraction
            coarser_gram, coarser_rank = np.zeros((rows.shape[1],) * 2), 0
            for gram, rank in [*levels, (group_rows.T @ group_rows, indices.size)]:
                if rank > coarser_rank:
                    dof = dof_fraction * (rank - coarser_rank)
                    strata.append(_Stratum(gram - coarser_gram, dof, *common_fields))
                    coarser_gram, coarser_rank = gram, rank
    return strata


def _build_nested_bases(
    group: ResidualGroup, indices: np.ndarray, gain_response: np.ndarray
) -> Iterator[tuple[Any, int]]:
    """Yield nested sparse bases with their ranks. `indices` is ordered along each spectrum."""
    from scipy.sparse import csc_array, hstack
    from scipy.sparse.csgraph import connected_components

    def build_basis(labels: np.ndarray, values: np.ndarray, rows: np.ndarray) -> Any:
        columns = np.unique(labels, return_inverse=True)[1]
        return csc_array((values, (rows, columns)), (indices.size, columns.max() + 1))

    if not indices.size:
        return
    all_rows = np.arange(indices.size)
    # A night's mean lies in both spans. Assign it to the baselines, whose errors it averages least.
    baseline_basis = build_basis(group.baseline[indices], gain_response, all_rows)
    yield baseline_basis, baseline_basis.shape[1]
    joint_basis = hstack(
        [baseline_basis, build_basis(group.frame[indices], gain_response, all_rows)], format="csc"
    )
    dependency_count = connected_components(joint_basis.T @ joint_basis, directed=False)[0]
    yield joint_basis, joint_basis.shape[1] - dependency_count

    _, starts, spectrum, sizes = np.unique_all(group.spectrum[indices])
    size = sizes[spectrum]
    position = (2 * (all_rows - starts[spectrum]) + 1) / size - 1
    for count in POLYNOMIAL_TERM_COUNTS:
        if count >= sizes.max():
            return
        rows, degree = np.nonzero(np.arange(count) < size[:, None])
        values = (
            np.polynomial.legendre.legvander(position, count - 1)[rows, degree]
            * gain_response[rows]
        )
        basis = build_basis(spectrum[rows] * count + degree, values, rows)
        yield basis, basis.shape[1]


def _compute_projected_gram(rows: np.ndarray, basis: Any) -> np.ndarray:
    """The Gram matrix of the columns of `rows`, projected on the span of `basis`."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    normal_matrix, overlaps = basis.T @ basis, basis.T @ rows
    regularized_matrix = normal_matrix + diags_array(RIDGE * normal_matrix.diagonal())
    return overlaps.T @ splu(regularized_matrix.tocsc()).solve(overlaps)
