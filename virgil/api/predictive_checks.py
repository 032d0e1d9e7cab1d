"""Posterior predictive draws and pointwise likelihoods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from virgil import core
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.errors import VirgilError
from virgil.inference.arviz_groups import (
    DRAW_DIMS,
    build_data_tree,
    build_draws_dataset,
    get_groups,
)
from virgil.inference.posterior_groups import (
    align_terms,
    build_likelihood_group,
    build_observed_group,
    check_group_size,
    list_observed_variables,
)
from virgil.inference.result import FitResult
from virgil.inference.run import Run, select_spaced_indices
from virgil.inference.tasks import check_count
from virgil.likelihood.seeds import spawn_seeds
from virgil.storage.record import get_run

if TYPE_CHECKING:
    from xarray import DataTree

DEFAULT_REPLICA_COUNT = 100


def posterior_predictive(
    result: FitResult | DataTree, draws: int | None = None, *, seed: int | None = 0
) -> DataTree:
    """Simulate data from the draws of a posterior.

    Each replica has the noise of the likelihood: scaled or fitted errors, gains and correlations.
    A simulated phase lies within 180° of the measured one.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        The result of `sample`. With the result of `fit`, every replica is of the best fit.
    draws : int, optional
        The number of replicas for each chain, from evenly spaced draws. By default 100, or one
        for every draw if `result` has a log_likelihood group.
    seed : int or None, default 0
        The seed of the noise. None selects a random seed.

    Returns
    -------
    xarray.DataTree
        A copy of `result` with the group posterior_predictive.

    Raises
    ------
    VirgilError
        If `result` has no data, `draws` is not a positive integer, or the group would exceed
        5e8 values.

    Examples
    --------
    >>> star = vg.UniformDisk(1.0)
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, vg.simulate(star, "vlti"), starts=1)
    >>> vg.posterior_predictive(best, draws=20)["posterior_predictive"].sizes["draw"]
    20
    """
    run = _get_run_with_data(result)
    replica_count = DEFAULT_REPLICA_COUNT if draws is None else draws
    check_count("draws", replica_count)
    if isinstance(result, FitResult):
        groups, attrs, coords = {"observed_data": build_observed_group(run.posterior)}, {}, {}
        draw_indices = np.zeros(replica_count, int)
    else:
        groups, attrs, chain_length = get_groups(result), result.attrs, run.vectors.shape[1]
        if draws is None and "log_likelihood" in groups:
            replica_count = chain_length
        draw_indices = select_spaced_indices(chain_length, replica_count)
        posterior_group = groups["posterior"]
        coords = {"chain": posterior_group.chain, "draw": posterior_group.draw[draw_indices]}
    shape = len(run.vectors), len(draw_indices)
    check_group_size(run.posterior, shape, "reduce draws")
    rows = run.vectors[:, draw_indices].reshape(-1, run.vectors.shape[-1])
    replicas = [
        core.simulate_data(run.posterior.likelihood, vector, replica_seed)
        for vector, replica_seed in zip(rows, spawn_seeds(seed, len(rows)), strict=True)
    ]
    variables = {}
    for name, k, observable, table in list_observed_variables(run.posterior):
        values = np.reshape([replica[k][observable] for replica in replicas], (*shape, -1))
        if observable in PHASE_OBSERVABLES:
            values -= 360 * np.round((values - table.value) / 360)
        variables[name] = ([f"{name}_point"], values, {"units": table.unit})
    groups["posterior_predictive"] = build_draws_dataset(variables).assign_coords(coords)
    groups["posterior_predictive"].attrs["has_default_draws"] = int(draws is None and seed == 0)
    return build_data_tree(align_terms(groups, run.posterior), attrs)


def with_log_likelihood(result: DataTree) -> DataTree:
    """Add the pointwise log likelihoods that ArviZ's `loo` and `compare` need.

    Replicas that `posterior_predictive` simulated with its defaults are regenerated for every draw.

    Parameters
    ----------
    result : xarray.DataTree
        The result of `sample` or `load`.

    Returns
    -------
    xarray.DataTree
        A copy of `result` with the group log_likelihood.

    Raises
    ------
    VirgilError
        If `result` is a fit or has no data, or the group would exceed 5e8 values.
    """
    run = _get_run_with_data(result)
    if not run.is_sampled:
        raise VirgilError("result must come from sample, got a FitResult, which has no draws")
    groups = get_groups(result)
    coords = {dim: groups["posterior"][dim] for dim in DRAW_DIMS}
    likelihood_group = build_likelihood_group(run.posterior, run.vectors)
    groups["log_likelihood"] = likelihood_group.assign_coords(coords)
    replicas = groups.get("posterior_predictive")
    if replicas is not None and replicas.attrs.get("has_default_draws"):
        return posterior_predictive(build_data_tree(groups, result.attrs))
    return build_data_tree(align_terms(groups, run.posterior), result.attrs)


def _get_run_with_data(result: Any) -> Run:
    run = get_run(result)
    if not run.posterior.terms:
        raise VirgilError("result has no data: it was sampled from the prior alone")
    return run
