"""The default error model of velocities and positions: a jitter for each instrument and star."""

from collections.abc import Mapping, Sequence

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.orbit_term import OrbitTerm
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.terms import LikelihoodTerm, label_observables

from ..optimization import Optimum
from .chi_squared import Chi2, count_absorbed_dof

INITIAL_JITTER, MIN_JITTER = 1e-4, 1e-8
"""For rows that lack errors, as fractions of the values' spread. A search only scales errors up."""
MIN_DOF = 0.5
"""With fewer degrees of freedom, the residuals do not measure the errors."""
EXCESS_RAMP = (1.0, 2.0)
"""The z scores of χ² between which a jitter is phased in. They are low, since rows are few."""
JITTER_TOLERANCE = 0.005
"""The refits end when no error would change by more than this fraction."""


def has_free_jitter(term: LikelihoodTerm) -> bool:
    """Whether the default error model applies to `term`."""
    return isinstance(term, OrbitTerm) and bool(term.has_free_jitter.any())


def has_fitted_jitter(term: LikelihoodTerm) -> bool:
    """Whether the default error model has increased any error of `term`."""
    return isinstance(term, OrbitTerm) and bool(np.any(term.fitted_jitter))


def lacks_errors(term: LikelihoodTerm) -> bool:
    """Whether `term` has a row with neither a quoted error nor a fixed jitter."""
    return isinstance(term, OrbitTerm) and bool(term.lacks_errors.any())


def replace_other_terms(posterior: Posterior, terms: Sequence[LikelihoodTerm]) -> Posterior:
    """`posterior` with `terms` as its data that are not interferometric."""
    if list(terms) == posterior.other_terms:
        return posterior
    return posterior.replace(data=[*posterior.data_sets, *terms])


def initialize_jitters(posterior: Posterior, is_automatic: bool) -> Posterior:
    """The posterior from which a fit starts. Rows that lack errors need the default error model."""
    terms = []
    for term in posterior.other_terms:
        if isinstance(term, OrbitTerm) and is_automatic:
            if lacks_errors(term) or has_fitted_jitter(term):
                term = term._replace(fitted_jitter=INITIAL_JITTER * term.spread * term.lacks_errors)
        elif lacks_errors(term) and not has_fitted_jitter(term):
            raise VirgilError(
                f'{term!r} has rows with no error, which only noise="auto" without regularizers '
                "estimates: give it errors or a jitter"
            )
        terms.append(term)
    return replace_other_terms(posterior, terms)


def adopt_estimated_errors(base: Posterior, inflated: Posterior) -> Posterior:
    """`base`, with the errors of `inflated` for the terms that have none to measure χ² against."""
    pairs = zip(base.other_terms, inflated.other_terms, strict=True)
    return replace_other_terms(base, [new if lacks_errors(old) else old for old, new in pairs])


def update_jitters(optimum: Optimum) -> list[LikelihoodTerm]:
    """The other terms of `optimum`, each replaced if its residuals require other jitters."""
    posterior = optimum.objective.posterior
    terms = list(posterior.terms)
    if any(map(has_free_jitter, terms)):
        predictions = core.compute_predictions(posterior.likelihood, optimum.vector)
        sizes = [layout.codes.size for layout in core.get_residual_layouts(posterior.likelihood)]
        dof_by_term = np.split(1 - count_absorbed_dof(optimum), np.cumsum(sizes)[:-1])
        for k, term in enumerate(terms):
            if not isinstance(term, OrbitTerm):
                continue
            row_dof = dof_by_term[k].reshape(-1, term.mjd.size).sum(axis=0)
            jitters = _estimate_jitters(term, term._project_residuals(predictions[k]), row_dof)
            new_term = term._replace(fitted_jitter=jitters)
            old, new = (x.quoted_variances[:, 0] + x.jitters**2 for x in (term, new_term))
            if not np.allclose(np.sqrt(new / old), 1, rtol=0, atol=JITTER_TOLERANCE):
                terms[k] = new_term
    return terms[len(posterior.data_sets) :]


def _estimate_jitters(term: OrbitTerm, residuals: np.ndarray, row_dof: np.ndarray) -> np.ndarray:
    """The jitter of each row, from its group's `residuals` and degrees of freedom."""
    squares, variances, is_missing = residuals**2, term.quoted_variances, term.lacks_errors
    jitters, missing_dof = np.zeros(term.mjd.size), row_dof[is_missing].sum()
    if is_missing.any() and missing_dof < MIN_DOF:
        raise VirgilError(
            f"{term!r} has too few rows for the residuals to measure the errors that it lacks: "
            "give it errors or a jitter"
        )
    for name in np.unique(term.group_names[term.has_free_jitter]):
        if (rows := (term.group_names == name) & ~is_missing).any():
            dof = max(row_dof[rows].sum(), 1.0)
            jitters[rows] = _solve_excess_jitter(squares[rows], variances[rows], dof)
        if (rows := (term.group_names == name) & is_missing).any():
            # The variance of all groups counts as one more residual, which a small group needs.
            dof = row_dof[rows].sum() + 1
            variance = (squares[rows].sum() + squares[is_missing].sum() / missing_dof) / dof
            variance *= _compute_student_factor(min(dof, missing_dof))
            jitters[rows] = max(np.sqrt(variance), MIN_JITTER * term.spread)
    return jitters


def _compute_student_factor(dof: float) -> float:
    """The factor on an estimated variance that gives a Gaussian the 68% interval of Student's t."""
    from scipy.special import ndtr, stdtrit

    return float(stdtrit(dof, ndtr(1)) ** 2)


def _solve_excess_jitter(squares: np.ndarray, variances: np.ndarray, dof: float) -> float:
    """The jitter that reduces χ² to about `dof`, if χ² is significantly above that."""
    from scipy.optimize import brentq

    chi2 = np.sum(squares / variances)
    weight = np.interp((chi2 / dof - 1) * np.sqrt(dof / 2), EXCESS_RAMP, (0, 1))
    target = chi2 / (1 + weight * (chi2 / dof * _compute_student_factor(dof) - 1))
    if not target < chi2:
        return 0.0

    def compute_excess(jitter: float) -> float:
        return np.sum(squares / (variances + jitter**2)) - target

    max_jitter = 2 * np.sqrt(squares.sum() / target)
    return brentq(compute_excess, 0, max_jitter, xtol=1e-12 * max_jitter)


def describe_jitters(
    posterior: Posterior, chi2: Mapping[str, Chi2], max_p_value: float
) -> str | None:
    """A warning that lists the jitters of terms that lack errors, or whose `chi2` is improbable."""
    from scipy.special import chdtrc

    entries, terms = [], posterior.other_terms
    for term, labels in zip(terms, label_observables(terms, "[{}]"), strict=True):
        if not (isinstance(term, OrbitTerm) and has_fitted_jitter(term)):
            continue
        total, _, dof = np.sum([chi2[label] for label in labels.values()], axis=0)
        if lacks_errors(term) or chdtrc(max(dof, 1), total) < max_p_value:
            is_fitted = term.has_free_jitter & (term.jitters > 0)
            pairs = zip(term.group_names[is_fitted], term.jitters[is_fitted], strict=True)
            entries += [
                f"{jitter:.2g} {term.unit} for {type(term).__name__}{name and f'[{name}]'}"
                for name, jitter in dict.fromkeys(pairs)
            ]
    if not entries:
        return None
    return f"The errors are absent or too small, so jitters were added: {', '.join(entries)}."
