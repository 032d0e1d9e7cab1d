"""The ArviZ groups of a posterior: its draws, log priors, data and pointwise likelihoods."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior, count_points
from virgil.likelihood.terms import Observations, label_observables

from .arviz_groups import DRAW_DIMS, build_draws_dataset, build_stats_group
from .optimization import Objective

MAX_GROUP_SIZE = 500_000_000
"""The limit on the number of values in a group that has one for each draw and data point."""


def build_sample_groups(
    posterior: Posterior,
    draws: np.ndarray,
    derived: Mapping[str, np.ndarray],
    stats: Mapping[str, np.ndarray],
) -> dict[str, Any]:
    """The groups that do not evaluate the likelihood: posterior, sample_stats and observed_data."""
    groups = {
        "posterior": build_posterior_group(posterior, draws, derived),
        "sample_stats": build_stats_group(stats),
    }
    if posterior.terms:
        groups["observed_data"] = build_observed_group(posterior)
    return groups


def build_posterior_group(
    posterior: Posterior, draws: np.ndarray, derived: Mapping[str, np.ndarray]
) -> Any:
    """ArviZ's posterior group, from `draws` (chain, draw, parameter) and `derived` values."""
    variables: dict[str, Any] = {}
    for variable in posterior.variables:
        axes = range(variable.start.ndim - variable.per_set)
        dims = ["dataset"] * variable.per_set + [f"{variable.name}_dim_{k}" for k in axes]
        attrs = {"units": variable.unit, "prior": repr(variable.prior)}
        variables[variable.name] = (dims, draws[..., variable.indices], attrs)
    for name, values in derived.items():
        variables[name] = ((), values, {"units": posterior.unit(name), "prior": "derived"})
    return build_draws_dataset(variables)


def check_variable_names(posterior: Posterior) -> None:
    """Raise `VirgilError` if the name of a tie is not a valid ArviZ variable name."""
    for name in (variable.name for variable in posterior.variables):
        if name in (*DRAW_DIMS, "dataset", "", ".") or "/" in name or not name.isprintable():
            raise VirgilError(f"{name!r} is not a valid ArviZ variable name: rename that tie")


def build_log_prior_group(posterior: Posterior, draws: np.ndarray) -> Any:
    """The log prior density of each parameter, per unit of it, for ArviZ's `psense`."""
    rows = draws.reshape(-1, draws.shape[-1])
    log_priors = core.compute_log_priors(Objective(posterior).handle, rows).reshape(draws.shape)
    return build_posterior_group(posterior, log_priors, {}).drop_attrs()


def list_observed_variables(posterior: Posterior) -> list[tuple[str, int, str, Observations]]:
    """(variable name, term index, observable, points) for each observable of each term.

    The variable name is "v2", or "v2_1" if there are several data sets.
    """
    labels = label_observables(posterior.terms, "_{}")
    return [
        (labels[k][observable], k, observable, points)
        for k, term in enumerate(posterior.terms)
        for observable, points in term.get_observations().items()
    ]


def build_observed_group(posterior: Posterior) -> Any:
    """The data, with each point's error and coordinates."""
    import xarray as xr

    variables = {}
    for name, _, _, table in list_observed_variables(posterior):
        dim = f"{name}_point"
        coords: dict[str, Any] = {dim: np.arange(table.value.size)}
        columns = {"error": (table.error, table.unit), **table.coordinates}
        for key, (values, unit) in columns.items():
            coords[f"{name}_{key}"] = (dim, values, {"units": unit})
        variables[name] = xr.DataArray(table.value, coords, dim, attrs={"units": table.unit})
    return xr.Dataset(variables)


def build_likelihood_group(posterior: Posterior, draws: np.ndarray) -> Any:
    """The pointwise log likelihoods as one variable, so that `loo` needs no `var_name`."""
    check_likelihood_size(posterior, *draws.shape[:2])
    rows = draws.reshape(-1, draws.shape[-1])
    observables, terms = core.compute_pointwise_log_likelihoods(posterior.likelihood, rows)
    dataset = build_draws_dataset({"data": (["term"], terms.reshape(*draws.shape[:2], -1))})
    data_set_indices = np.repeat(np.arange(len(observables)), list(map(len, observables)))
    labels = np.array([name for names in observables for name in names])
    return dataset.assign_coords(observable=("term", labels), data_set=("term", data_set_indices))


def align_terms(groups: dict[str, Any], posterior: Posterior) -> dict[str, Any]:
    """`groups` with the variables that ArviZ pairs by name, if it has likelihoods and replicas.

    Observed and replicated data gain the variable "data", with one point of each term. The
    likelihoods gain each point's term, by observable, as coordinates, because `loo` needs
    `var_name` if there is a second variable.
    """
    if not {"log_likelihood", "posterior_predictive"} <= groups.keys():
        return groups
    likelihoods, names = groups["log_likelihood"], list_observed_variables(posterior)
    indices_by_set = [term.get_pointwise_indices() for term in posterior.terms]
    first_terms = np.searchsorted(likelihoods["data_set"].values, np.arange(len(indices_by_set)))
    terms = {
        name: first_terms[k] + indices_by_set[k][observable] for name, k, observable, _ in names
    }
    values = likelihoods["data"].values
    aligned_groups = {
        "log_likelihood": likelihoods.assign_coords(
            {name: ((*DRAW_DIMS, f"{name}_point"), values[..., x]) for name, x in terms.items()}
        )
    }
    first_points = np.unique(np.concatenate(list(terms.values())), return_index=True)[1]
    for group, dims in (("observed_data", ()), ("posterior_predictive", DRAW_DIMS)):
        points = np.concatenate([groups[group][name].values for name in terms], axis=-1)
        dataset = groups[group].assign(data=((*dims, "term"), points[..., first_points]))
        aligned_groups[group] = dataset.assign_coords(term=likelihoods["term"].values)
    return groups | aligned_groups


def check_likelihood_size(posterior: Posterior, chains: int, draws: int) -> None:
    """Raise `VirgilError` if the pointwise log likelihoods would not fit in memory."""
    check_group_size(posterior, (chains, draws), "thin the draws, then use with_log_likelihood")


def check_group_size(posterior: Posterior, shape: tuple[int, int], advice: str) -> None:
    """Raise `VirgilError` if `shape` (chain, draw) times the data exceeds `MAX_GROUP_SIZE`."""
    point_count = count_points(posterior)
    if (draw_count := shape[0] * shape[1]) * point_count > MAX_GROUP_SIZE:
        raise VirgilError(
            f"{draw_count:,} draws of {point_count:,} points exceed the limit of "
            f"{MAX_GROUP_SIZE:,} values: {advice}"
        )
