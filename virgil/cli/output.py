"""A command's output directory: the run, its tables and its figures."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

import virgil
from virgil.atomic import TEMPORARY_PREFIX
from virgil.errors import VirgilError, VirgilWarning
from virgil.storage.record import get_run

RUN_FILE = "run.nc"
CHECKPOINT_FILE = "checkpoint.nc"
FIGURE_NAMES = ("summary", "corner", "posterior_image", "radial_profile")


@contextmanager
def reserve_output_directory(path: Path, overwrite: bool) -> Iterator[Path]:
    """Create the directory `path` and yield it. If it is new and stays empty, it is removed.

    Raise `VirgilError` if `path` contains files, unless `overwrite`.
    """
    path = path.expanduser()
    is_new = not path.exists()
    if not (is_new or path.is_dir()):
        raise VirgilError(f"--output must be a directory, but {path} is a file")
    path.mkdir(parents=True, exist_ok=True)
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    if names - {CHECKPOINT_FILE} and not overwrite:
        raise VirgilError(f"{path} is not empty: choose another --output, or pass --overwrite")
    try:
        yield path
    finally:
        if is_new and not any(path.iterdir()):
            path.rmdir()


@contextmanager
def stage_outputs(path: Path) -> Iterator[Path]:
    """Yield an empty directory, whose files move into the directory `path` on success.

    A staging directory that a killed command left there is removed first. Other files are kept.
    """
    for stale_path in path.glob(f"{TEMPORARY_PREFIX}*/"):
        shutil.rmtree(stale_path, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path) as staging_directory:
            yield Path(staging_directory)
            if (path / RUN_FILE).exists():  # delete the previous run's figures
                for name in FIGURE_NAMES:
                    for suffix in (".png", ".pdf"):
                        (path / name).with_suffix(suffix).unlink(missing_ok=True)
            for file in Path(staging_directory).iterdir():
                file.replace(path / file.name)
    except OSError as error:
        raise VirgilError(f"cannot write to {path}: {error.strerror or error}") from None


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Print the block's warnings on exit, except those that it adds to the yielded list."""
    printed_lines: list[str] = []
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", VirgilWarning)
        try:
            yield printed_lines
        finally:
            for message in dict.fromkeys(str(warning.message) for warning in records):
                if message not in printed_lines:
                    typer.echo(f"Warning: {message}", err=True)


def write_figure(figure: Any, directory: Path, name: str) -> None:
    """Write `figure` as PNG and PDF, and close it."""
    import matplotlib.pyplot as plt

    figure.savefig(directory / f"{name}.png")
    figure.set_layout_engine("none")  # reuse the layout of the PNG
    figure.savefig(directory / f"{name}.pdf", dpi=300)
    plt.close(figure)


def write_result(result: Any, directory: Path, truth: Any = None) -> Any:
    """Write a fit or a posterior with its tables and figures, and return the table."""
    import matplotlib

    virgil.save(result, directory / RUN_FILE)
    table = virgil.table(result, truth=truth)
    for suffix in ("txt", "csv", "tex"):
        table.write(directory / f"table.{suffix}")

    matplotlib.use("agg")
    from virgil import plots
    from virgil.plots.profiles import find_multipole_disks

    run = get_run(result)
    plot_functions: dict[str, Any] = {"summary": lambda: plots.summary(result)}
    if run.is_sampled:
        plot_functions["corner"] = lambda: plots.corner(result, truth=truth)
    if run.is_sampled and isinstance(run.posterior.scenes[0], virgil.Component):
        plot_functions["posterior_image"] = lambda: plots.posterior_image(result)
    if paths := list(find_multipole_disks(run.posterior.scenes[0])):
        plot_functions["radial_profile"] = lambda: plots.radial_profile(result, paths[0]).figure
    for name, create_figure in plot_functions.items():
        try:
            write_figure(create_figure(), directory, name)
        except VirgilError as error:  # a failed figure must not discard the result
            typer.echo(f"Warning: no {name} figure: {error}", err=True)
    return table
