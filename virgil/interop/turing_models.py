"""Sampling of user-defined Turing models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from virgil import core
from virgil.inference.arviz_groups import (
    build_data_tree,
    build_draws_dataset,
    build_stats_group,
    split_elements,
)
from virgil.inference.engines import check_options, choose_engine
from virgil.inference.engines.turing import build_nuts_settings, load_turing, stack_statistics
from virgil.inference.fit import emit_warnings
from virgil.inference.provenance import build_provenance
from virgil.inference.sampling.diagnostics import diagnose_chains
from virgil.likelihood.seeds import spawn_seeds
from virgil.parameters.validation import to_float_array
from virgil.progress import show_progress_bar

from .values import read_julia_source, to_call_argument

if TYPE_CHECKING:
    from xarray import DataTree


def sample_turing(
    model: Any,
    *arguments: Any,
    start: Mapping[str, Any] | None = None,
    draws: int = 1000,
    tune: int = 500,
    chains: int = 4,
    seed: int | None = 0,
    metric: str = "diagonal",
    target_accept: float = 0.85,
    max_depth: int = 10,
    progress: bool = True,
) -> DataTree:
    """Sample a user-defined Turing model with NUTS.

    Parameters
    ----------
    model : str or os.PathLike or juliacall value
        Julia source, or the `Path` of a file, whose last expression is an ``@model`` or any
        function that returns a Turing model. It runs with ``using Virgil, Turing``. A juliacall
        value may be such a function, or a model that already has its arguments.
    *arguments : object
        Passed to that function. Scenes, data and posteriors become Julia values, and NumPy
        arrays are copied. The model must not call back into Python.
    start : mapping of str to array_like, optional
        The initial values of every chain, by variable; the others are drawn from their priors.
        Set it where the likelihood has many modes, as for a companion's position.
    draws : int, default 1000
        The number of draws in each chain.
    tune : int, default 500
        The number of adaptation steps in each chain.
    chains : int, default 4
        The number of chains.
    seed : int or None, default 0
        The seed of the chains. None selects a random seed.
    metric : {"diagonal", "dense"}, default "diagonal"
        The mass matrix that tuning estimates.
    target_accept : float, default 0.85
        The target acceptance rate of NUTS.
    max_depth : int, default 10
        A trajectory has at most ``2**max_depth`` steps.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    xarray.DataTree
        An ArviZ object with the groups posterior and sample_stats.

    Raises
    ------
    VirgilError
        If Turing is not installed, an option is invalid, or the Julia code fails.
    """
    check_options(draws, tune, chains, max_depth, metric, target_accept)
    seed = spawn_seeds(None, 1)[0] if seed is None else seed
    settings = build_nuts_settings(
        spawn_seeds(seed, chains), draws, tune, target_accept, max_depth, metric
    )
    starts = {name: to_float_array(x, f"the start of {name}") for name, x in (start or {}).items()}
    starts = {name: x if x.ndim else x.item() for name, x in starts.items()}
    choose_engine("turing")
    load_turing()
    if isinstance(model, str | os.PathLike):
        function = core.evaluate_turing_source(read_julia_source(model))
    else:
        function = to_call_argument(model)
    julia_arguments = to_call_argument(arguments)
    with show_progress_bar("Sampling", chains * (tune + draws), progress) as report:
        results = core.run_turing_model_chains(
            function, julia_arguments, starts, settings, progress=report
        )

    names, values, statistics = zip(*results, strict=True)
    variables = dict(zip(names[0], map(np.stack, zip(*values, strict=True)), strict=True))
    stats = stack_statistics(list(statistics))
    stats["reached_max_treedepth"] = stats["tree_depth"] >= max_depth
    messages = _diagnose_variables(variables, stats, max_depth, target_accept, metric)
    emit_warnings(messages)
    attrs = build_provenance(seed, messages) | {"engine": "turing", "tuning_steps": tune}
    posterior = {
        name: ([f"{name}_dim_{k}" for k in range(x.ndim - 2)], x) for name, x in variables.items()
    }
    groups = {
        "posterior": build_draws_dataset(posterior).assign_attrs(attrs),
        "sample_stats": build_stats_group(stats),
    }
    return build_data_tree(groups, attrs)


def _diagnose_variables(
    variables: Mapping[str, np.ndarray], stats: dict[str, np.ndarray], *settings: Any
) -> list[str]:
    """The warnings of `sample`, excluding constants such as the zeros of a Cholesky factor."""
    columns = {label: x for item in variables.items() for label, x in split_elements(*item).items()}
    varying_columns = {label: x for label, x in columns.items() if np.ptp(x) > 0} or columns
    draws = np.stack(list(varying_columns.values()), axis=-1)
    return diagnose_chains(draws, list(varying_columns), stats, *settings)
