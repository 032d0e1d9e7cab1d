"""The evidence of a model, over all its modes, and comparisons between models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from virgil.errors import VirgilError
from virgil.inference.arviz_groups import is_arviz
from virgil.inference.evidences.mixture import normalize_log_weights
from virgil.inference.evidences.mode_masses import LogEvidence
from virgil.inference.fit_evidence import estimate_fit_evidence
from virgil.inference.posterior_groups import list_observed_variables
from virgil.inference.result import FitResult
from virgil.likelihood.posterior import Posterior
from virgil.storage.record import best_fit_of

if TYPE_CHECKING:
    from astropy.table import Table
    from xarray import DataTree


def log_evidence(best: FitResult | DataTree, *, seed: int = 0) -> LogEvidence:
    """Estimate the log of the likelihood integrated over the priors, in all modes.

    It uses the noise model of `best`, with its normalisation. A regulariser counts as an
    unnormalised factor of the prior.

    Parameters
    ----------
    best : FitResult or xarray.DataTree
        The result of `fit` or `sample`. With many latents, or with a Gaussian process's scales
        free, only the draws of `sample` give an accurate value.
    seed : int, default 0
        The seed of the importance draws for a fit.

    Returns
    -------
    LogEvidence
        A float with the attributes `error`, its standard error, and `method`. Where sampling is
        not feasible, the method is "laplace" and the error is infinite.

    Raises
    ------
    VirgilError
        If `best` is not the result of `fit` or `sample`, or `seed` is invalid.

    Examples
    --------
    >>> star = vg.UniformDisk(1.0)
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, vg.simulate(star, "vlti"), starts=1)
    >>> vg.log_evidence(best).method
    'importance'
    """
    if not isinstance(best, FitResult) and is_arviz(best):
        if np.isfinite(best.attrs.get("log_evidence", np.nan)):
            return LogEvidence(*(best.attrs[name] for name in LogEvidence.ATTRIBUTE_NAMES))
        best = best_fit_of(best)
    if not isinstance(best, FitResult):
        raise VirgilError(f"best must be the result of fit or sample, got {type(best).__name__}")
    return estimate_fit_evidence(best, seed)


def compare_models(results: Mapping[str, FitResult | DataTree]) -> Table:
    """Rank models of the same data by their evidence.

    Parameters
    ----------
    results : mapping of str to FitResult or xarray.DataTree
        The result of `fit` or `sample` for each model, by name.

    Returns
    -------
    astropy.table.Table
        A row for each model, in descending order of evidence, with the columns `model`,
        `log_evidence`, `error`, `difference` (from the first row), `difference_error`,
        `probability` (for equal prior odds) and `method`.

    Raises
    ------
    VirgilError
        If `results` is empty, the data differ, or only some models use the default error model.

    Examples
    --------
    >>> star = vg.UniformDisk(1.0)
    >>> data, priors = vg.simulate(star, "vlti"), {"diam": dist.Uniform(0, 3)}
    >>> disk = vg.fit(star, priors, data, noise="quoted", starts=1)
    >>> priors = {"diam": dist.Uniform(0, 30)}
    >>> wide_prior = vg.fit(star, priors, data, noise="quoted", starts=1)
    >>> vg.compare_models({"wide": wide_prior, "narrow": disk})["model"].tolist()
    ['narrow', 'wide']
    """
    from astropy.table import Table

    if not isinstance(results, Mapping) or not results:
        raise VirgilError('compare_models takes a dict of results, such as {"ring": a, "gp": b}')
    (first_name, first_fit), *other_fits = ((name, best_fit_of(x)) for name, x in results.items())
    for name, other_fit in other_fits:
        if not _have_equal_data(first_fit.posterior, other_fit.posterior):
            raise VirgilError(
                f"{first_name!r} and {name!r} were fitted to different data, so their evidences "
                "cannot be compared"
            )
        if first_fit.is_inflated != other_fit.is_inflated:
            default_name, explicit_name = (
                (first_name, name) if first_fit.is_inflated else (name, first_name)
            )
            raise VirgilError(
                f"{default_name!r} uses the default error model and {explicit_name!r} does not, "
                "so their evidences would compare errors, not scenes: fit both with the same noise="
            )
    evidences = {str(name): log_evidence(result) for name, result in results.items()}
    names = sorted(evidences, key=lambda name: -evidences[name])
    values = np.array([evidences[name] for name in names])
    errors = np.array([evidences[name].error for name in names])
    table = Table(
        {
            "model": names,
            "log_evidence": values,
            "error": errors,
            "difference": values - values[0],
            "difference_error": np.append(0.0, np.hypot(errors[1:], errors[0])),
            "probability": normalize_log_weights(values),
            "method": [evidences[name].method for name in names],
        }
    )
    for name in table.colnames[1:-1]:
        table[name].format = ".3g" if name == "probability" else ".2f"
    return table


def _have_equal_data(first: Posterior, second: Posterior) -> bool:
    """Whether both posteriors have the same measurements and errors, in any order or grouping."""

    def sort_points(posterior: Posterior) -> dict[str, np.ndarray]:
        columns: dict[str, list[list[np.ndarray]]] = {}
        for _, _, name, table in list_observed_variables(posterior):
            wavel = table.coordinates.get("wavel", [table.value])[0]
            columns.setdefault(name, []).append([table.value, table.error, wavel])
        points = {name: np.concatenate(parts, axis=1) for name, parts in columns.items()}
        return {name: array[:, np.lexsort(array)] for name, array in points.items()}

    a, b = sort_points(first), sort_points(second)
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
