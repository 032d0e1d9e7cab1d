"""The group "virgil" of a result, which records its fit, scene, priors and data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from virgil.errors import VirgilError
from virgil.inference.arviz_groups import get_groups
from virgil.inference.result import FitResult
from virgil.inference.run import Run
from virgil.models.component import Component

from .encoding import Encoded, decode, encode
from .migration import migrate_format_1

if TYPE_CHECKING:
    from xarray import DataTree

RECORD_GROUP = "virgil"
FORMAT_VERSION = 2
MIGRATIONS = {1: migrate_format_1}


def encode_record_group(value: Any) -> Any:
    """Encode `value` as an `xarray.Dataset`."""
    import xarray as xr

    text, reals, integers = encoded = encode(value)
    return xr.Dataset(
        {
            "description": ((), np.array(text, dtype=object)),
            "reals": ("real", reals),
            "integers": ("integer", integers),
        },
        attrs={"format": FORMAT_VERSION, "sha256": encoded.compute_checksum()},
    )


def decode_record_group(group: Any) -> Any:
    """The inverse of `encode_record_group`, migrated to the current format."""
    version = check_format(group.attrs.get("format"))
    if missing_names := {"description", "reals", "integers"} - set(group.variables):
        raise VirgilError(f"the run's description is damaged: it has no {min(missing_names)}")
    text = str(group["description"].item())
    encoded = Encoded(text, group["reals"].values, group["integers"].values)
    if version > 1 and group.attrs.get("sha256") != encoded.compute_checksum():
        raise VirgilError("the run's description is damaged: its SHA-256 checksum does not match")
    return decode(encoded, MIGRATIONS.get(version))


def check_format(version: Any) -> int:
    """Return `version` as an integer, or raise `VirgilError` if this release cannot read it."""
    if not any(np.array_equal(version, x) for x in (*MIGRATIONS, FORMAT_VERSION)):
        raise VirgilError(
            f"the run has format {version}, and this virgil reads formats 1 to {FORMAT_VERSION}: "
            "upgrade virgil"
        )
    return int(version)


def get_run(result: Any) -> Run:
    """The view of a `Run`, a `FitResult` or an ArviZ object from `sample`."""
    if isinstance(result, Run):
        return result
    if isinstance(result, FitResult):
        return Run(result, result.vector[None, None], is_sampled=False)
    return Run.from_draws(best_fit_of(result), result)


def best_fit_of(result: FitResult | DataTree) -> FitResult:
    """Get the best fit from which `sample` started its chains.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        The result of `sample` or `load`. A `FitResult` is returned unchanged.

    Returns
    -------
    FitResult
        The fit, with its χ², its modes and its `Posterior`.

    Raises
    ------
    VirgilError
        If `result` was not produced by virgil, or its record is damaged.
    """
    if isinstance(result, FitResult):
        return result
    groups = get_groups(result)
    if RECORD_GROUP not in groups:
        raise VirgilError(
            f"result must come from virgil.sample, but it has no group {RECORD_GROUP!r}"
        )
    fit_result = decode_record_group(groups[RECORD_GROUP])
    if not isinstance(fit_result, FitResult):
        raise VirgilError("result is a checkpoint: open it with virgil.load")
    return fit_result


def scene_draws(
    result: FitResult | DataTree, draws: int = 100
) -> list[Component | list[Component]]:
    """Build the scene at evenly spaced draws of a posterior.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        The result of `fit`, `sample` or `load`. A fit counts as one draw.
    draws : int, default 100
        The maximum number of scenes, over all chains.

    Returns
    -------
    list
        A scene for each selected draw, or a list of scenes if it differs between data sets.

    Raises
    ------
    VirgilError
        If `draws` is not a positive integer, or `result` lacks a free parameter.
    """
    run = get_run(result)
    return [run.posterior.model_at(vector) for vector in run.select_vectors(draws)]
