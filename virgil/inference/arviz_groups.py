"""ArviZ objects, each an `xarray.DataTree` of groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError

DRAW_DIMS = ("chain", "draw")


def build_data_tree(groups: Mapping[str, Any], attrs: Mapping[Any, Any]) -> Any:
    """The ArviZ object with these `xarray.Dataset` groups."""
    import xarray as xr

    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def get_groups(result: Any) -> dict[str, Any]:
    """The groups of an ArviZ object, each as an `xarray.Dataset`."""
    if not is_arviz(result):
        raise VirgilError(f"expected the result of fit or sample, got {type(result).__name__}")
    return {name: child.to_dataset() for name, child in result.children.items()}


def is_arviz(value: Any) -> bool:
    """Whether `value` is an ArviZ object. This does not import xarray."""
    return type(value).__name__ == "DataTree"


def build_draws_dataset(variables: Mapping[str, Any]) -> Any:
    """A dataset with integer coordinates on every axis.

    Each variable is (dimensions after chain and draw, values[, attributes]).
    """
    import xarray as xr

    dataset = xr.Dataset(
        {name: ((*DRAW_DIMS, *dims), *rest) for name, (dims, *rest) in variables.items()}
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def get_parameter_draws(result: Any) -> dict[str, Any]:
    """Each variable of the posterior group, with the axes (chain, draw, ...)."""
    posterior = get_groups(result).get("posterior")
    if posterior is None or not set(DRAW_DIMS) <= set(posterior.dims):
        raise VirgilError("result must have a posterior group with dimensions chain and draw")
    if not posterior.sizes["chain"] * posterior.sizes["draw"]:
        raise VirgilError("the posterior group of result has no draws")
    return {str(name): x.transpose(*DRAW_DIMS, ...) for name, x in posterior.data_vars.items()}


def split_elements(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """The draws (chain, draw) of each element of a variable, by labels such as "az_amps[1]"."""
    return {
        name + (str(list(index)) if index else ""): values[:, :, *index]
        for index in np.ndindex(values.shape[2:])
    }


def build_stats_group(stats: Mapping[str, np.ndarray]) -> Any:
    """ArviZ's sample_stats group, from arrays with the axes (chain, draw)."""
    return build_draws_dataset({name: ((), values) for name, values in stats.items()})
