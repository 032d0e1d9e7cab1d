"""Modes of a posterior whose allowance changes the weight of the data against other information.

The default error model is estimated at optima of the scaled errors. Its allowance does not move the
likelihood's maximum, but it does move the balance with Gaussian priors and with other terms.
"""

import dataclasses
from collections.abc import Sequence

from virgil.likelihood.posterior import Posterior

from ..modes.refinement import Mode, merge_modes
from ..modes.search_run import MAX_MODE_COUNT, MODE_COST_MARGIN
from ..optimization import LocalFit, Objective, Optimum
from ..result import FitResult, build_fit_result
from .chi_squared import compute_chi2_by_observable


def refit_with_allowance(
    modes: Sequence[Mode], base: Posterior, inflated: Posterior, fit_locally: LocalFit
) -> list[FitResult]:
    """The optima of `inflated` nearest to `modes`, with χ² against the errors of `base`."""
    objective, scaled_objective = Objective(inflated), Objective(inflated.replace(allowance=None))
    starts = sorted(modes, key=lambda mode: objective.compute_value(mode.optimum.point))
    modes = merge_modes(
        [Mode(fit_locally(objective, x.optimum.point), x.hits) for x in starts[:MAX_MODE_COUNT]]
    )
    results = []
    for mode in modes:
        if mode.value < modes[0].value + MODE_COST_MARGIN:
            optimum = mode.optimum
            scaled_optimum = Optimum(scaled_objective, optimum.point, optimum.is_least_squares)
            result = build_fit_result(scaled_optimum, base, inflated, mode.hits)
            chi2 = compute_chi2_by_observable(base, optimum)
            results.append(
                dataclasses.replace(result, converged=optimum.converged, chi2_by_observable=chi2)
            )
    return results
