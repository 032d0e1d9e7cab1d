"""Saving and loading results as netCDF files, which ArviZ and xarray also open."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from virgil.atomic import PathLike
from virgil.errors import VirgilError
from virgil.inference.arviz_groups import build_data_tree, get_groups
from virgil.inference.provenance import get_version_attributes
from virgil.inference.result import FitResult
from virgil.orbits import OrbitSearch

from .checkpoints import (
    CHECKPOINT_KIND,
    convert_checkpoint_to_arviz,
    decode_checkpoint,
)
from .netcdf import read_groups, write_groups
from .record import (
    FORMAT_VERSION,
    RECORD_GROUP,
    best_fit_of,
    decode_record_group,
    encode_record_group,
)

if TYPE_CHECKING:
    from xarray import DataTree


def save(result: FitResult | OrbitSearch | DataTree, path: PathLike) -> Path:
    """Write a result to a netCDF file, with its scene, priors, noise, data, seed and versions.

    Parameters
    ----------
    result : FitResult, OrbitSearch or xarray.DataTree
        The result of `fit`, `find_orbit` or `sample`.
    path : str or os.PathLike
        The output file. An existing run or checkpoint is replaced atomically.

    Returns
    -------
    pathlib.Path
        The path that was written.

    Raises
    ------
    VirgilError
        If `path` exists and is neither empty nor a virgil run, or the write fails.

    Examples
    --------
    >>> import tempfile
    >>> star = vg.UniformDisk(1.0)
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, vg.simulate(star, "vlti"), starts=1)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     loaded = vg.load(vg.save(best, f"{directory}/run.nc"))
    >>> loaded.values == best.values
    True
    """
    if isinstance(result, OrbitSearch):
        groups = {"fit": _build_values_group(result.fit), RECORD_GROUP: encode_record_group(result)}
        return write_groups(path, "orbit_search", groups, get_version_attributes())
    if not isinstance(result, FitResult):
        return write_groups(path, "posterior", get_groups(result), result.attrs)
    if "created_at" not in result.settings:
        result = copy.copy(result)  # unlike dataclasses.replace, this keeps the cached properties
        vars(result)["settings"] = get_version_attributes() | result.settings
    groups = {"fit": _build_values_group(result), RECORD_GROUP: encode_record_group(result)}
    attrs = {key: value for key, value in result.settings.items() if value is not None}
    return write_groups(path, "fit", groups, attrs)


def load(path: PathLike) -> FitResult | OrbitSearch | DataTree:
    """Read a result that `save` wrote, or the completed draws of a checkpoint.

    Nothing in the file is executed as code.

    Parameters
    ----------
    path : str or os.PathLike
        A netCDF file in any released format.

    Returns
    -------
    FitResult, OrbitSearch or xarray.DataTree
        The fit, the search, or the ArviZ object of a posterior or a checkpoint.

    Raises
    ------
    VirgilError
        If the file is missing, damaged, not a virgil run, or of a later format.

    Examples
    --------
    >>> import tempfile
    >>> star = vg.UniformDisk(1.0)
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, vg.simulate(star, "vlti"), starts=1)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     vg.load(best.save(f"{directory}/run.nc")).labels
    ['diam']
    """
    kind, groups, attrs = read_groups(path)
    tree = build_data_tree(groups, attrs)
    if kind == "posterior" and RECORD_GROUP not in groups:
        return tree
    try:
        if kind == "orbit_search":
            return decode_record_group(groups[RECORD_GROUP])
        if kind == CHECKPOINT_KIND:
            return convert_checkpoint_to_arviz(decode_checkpoint(groups))
        fit_result = best_fit_of(tree)
    except VirgilError as error:
        raise VirgilError(f"cannot read {path}: {error}") from None
    if kind == "fit":
        return fit_result
    # Re-encode an older record, so that `save` writes one format throughout.
    if groups[RECORD_GROUP].attrs["format"] != FORMAT_VERSION:
        tree[RECORD_GROUP] = encode_record_group(fit_result)
    return tree


def _build_values_group(fit_result: FitResult) -> Any:
    """The best-fit values and errors, for readers that do not use virgil."""
    import xarray as xr

    variables = {"value": ("parameter", fit_result.vector)}
    if fit_result.known_covariance is not None:
        variables["error"] = ("parameter", fit_result.known_covariance.diagonal() ** 0.5)
    return xr.Dataset(variables, {"parameter": fit_result.labels})
