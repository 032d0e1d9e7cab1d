"""The netCDF container of runs and checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from virgil.atomic import PathLike, write_atomically
from virgil.errors import VirgilError
from virgil.inference.arviz_groups import build_data_tree, get_groups

from .record import FORMAT_VERSION, RECORD_GROUP, check_format


def write_netcdf(tree: Any, path: PathLike, encoding: Mapping[str, Any] | None = None) -> None:
    """Write an `xarray.DataTree` or `Dataset` atomically.

    The file is built in memory, since HDF5 crashes the process after a write that fails.
    """
    try:
        content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    except (TypeError, ValueError) as error:
        raise VirgilError(f"cannot write {path}: {error}") from None
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_groups(
    path: PathLike, kind: str, groups: Mapping[str, Any], attrs: Mapping[Any, Any]
) -> Path:
    """Write datasets as the groups of one file, with a checksum on each numeric array."""
    path = Path(path).expanduser()
    _check_replaceable(path)
    tree = build_data_tree(groups, {**attrs, "virgil_format": FORMAT_VERSION, "virgil_kind": kind})
    encoding = {
        f"/{group}": {
            name: {"fletcher32": True, "zlib": group == RECORD_GROUP or x.dtype.kind != "f"}
            for name, x in dataset.data_vars.items()
            if x.ndim and x.size and x.dtype.kind in "fiub"
        }
        for group, dataset in groups.items()
    }
    write_netcdf(tree, path, encoding)
    return path


def _check_replaceable(path: Path) -> None:
    """Raise `VirgilError` unless `path` is absent, empty, or a run or checkpoint."""
    import h5py

    try:
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return
        with path.open("rb") as stream, h5py.File(stream) as file:
            if "virgil_format" in file.attrs:
                return
    except Exception:  # h5py raises many exception types for foreign or corrupt files
        pass
    raise VirgilError(
        f"{path} exists and is not a readable virgil run, so it was not replaced: "
        "choose another path"
    )


def read_groups(path: PathLike) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The kind, groups and attributes that were passed to `write_groups`."""
    import xarray as xr

    file = Path(path).expanduser()
    if not file.is_file():
        hint = "; in an output directory, load run.nc" if file.is_dir() else ""
        raise VirgilError(f"no such file: {path}{hint}")
    try:
        # Given a path, xarray would reuse ArviZ's cached handle to a replaced file.
        with file.open("rb") as stream, xr.open_datatree(stream, engine="h5netcdf") as tree:
            attrs = {str(name): value for name, value in tree.attrs.items()}
            groups = {name: x.load().drop_encoding() for name, x in get_groups(tree).items()}
    except Exception as error:  # h5py raises many exception types for corrupt files
        raise VirgilError(f"{path} is not a saved run, or is damaged: {error}") from None
    if "virgil_format" not in attrs:
        raise VirgilError(f"{path} is a netCDF file, but was not written by virgil.save")
    check_format(attrs.pop("virgil_format"))
    return str(attrs.pop("virgil_kind", "")), groups, attrs
