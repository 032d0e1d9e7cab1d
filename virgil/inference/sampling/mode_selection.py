"""The draws of one mode of a posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from virgil.errors import VirgilError

from ..arviz_groups import DRAW_DIMS, build_data_tree, get_groups, get_parameter_draws, is_arviz
from ..tasks import check_count

if TYPE_CHECKING:
    from xarray import DataTree

MIN_REPORTED_WEIGHT = 1e-3


def get_mode_labels(result: Any) -> np.ndarray:
    """The mode of each draw of a posterior: (chain, draw). All 0 if the result has no labels."""
    stats = get_groups(result).get("sample_stats")
    shape = next(iter(get_parameter_draws(result).values())).shape[:2]
    if stats is None or "mode" not in stats or stats["mode"].shape != shape:
        return np.zeros(shape, int)
    return stats["mode"].values


def compute_mode_fractions(labels: np.ndarray) -> dict[int, float]:
    """The fraction of the draws in each mode that has at least `MIN_REPORTED_WEIGHT` of them."""
    fractions = np.bincount(labels.ravel()) / labels.size
    return {int(k): float(fractions[k]) for k in np.flatnonzero(fractions >= MIN_REPORTED_WEIGHT)}


def find_mode_indices(is_member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (chain, draw) indices of the draws in `is_member`, as chains of one length.

    The longer chains are truncated. If a chain has none, all the draws form one chain.
    """
    chains, draws = np.nonzero(is_member)
    if (length := is_member.sum(axis=1).min()) == 0:
        return chains[None], draws[None]
    is_selected = is_member.cumsum(axis=1)[chains, draws] <= length
    return chains[is_selected].reshape(-1, length), draws[is_selected].reshape(-1, length)


def select_mode(result: DataTree, mode: int = 0) -> DataTree:
    """Select the draws of one mode of a posterior, for ArviZ or for a plot.

    Parameters
    ----------
    result : xarray.DataTree
        The result of `sample` or `load`.
    mode : int, default 0
        A value of ``sample_stats["mode"]``. Mode 0 has the largest mass.

    Returns
    -------
    xarray.DataTree
        A copy of `result` whose chains are truncated to equal lengths, which may drop a draw
        from each. Groups that cover only some draws, such as posterior_predictive, are omitted.

    Raises
    ------
    VirgilError
        If `result` is not a posterior, or no draw has the label `mode`.
    """
    import xarray as xr

    check_count("mode", mode, minimum=0)
    labels = get_mode_labels(result)
    if mode not in labels:
        raise VirgilError(f"mode must be one of {np.unique(labels).tolist()}, got {mode}")
    chains, draws = find_mode_indices(labels == mode)
    dims = "new_chain", "new_draw"
    indexers = {"chain": xr.Variable(dims, chains), "draw": xr.Variable(dims, draws)}
    coords = dict(zip(DRAW_DIMS, map(np.arange, chains.shape), strict=True))
    groups = {}
    for name, group in get_groups(result).items():
        if "draw" not in group.dims:
            groups[name] = group
        elif tuple(group.sizes.get(dim) for dim in DRAW_DIMS) == labels.shape:
            subset = group.drop_vars(DRAW_DIMS, errors="ignore").isel(indexers)
            groups[name] = subset.rename(new_chain="chain", new_draw="draw").assign_coords(coords)
    return build_data_tree(groups, result.attrs)


def select_first_mode(source: Any) -> tuple[Any, str]:
    """Mode 0 of `source` and a caption, for a plot that averages draws."""
    if not is_arviz(source):
        return source, ""
    labels = get_mode_labels(source)
    if labels.min() == labels.max():
        return source, ""
    mode = int(labels.min())
    fraction = np.mean(labels == mode)
    caption = f"Mode {mode} ({fraction:.1%} of the posterior)"
    return select_mode(source, mode), caption if fraction < 1 - MIN_REPORTED_WEIGHT else ""
