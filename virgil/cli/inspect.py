"""`virgil inspect`: summarise data files."""

from pathlib import Path
from typing import Annotated

import typer

from virgil import OIData, VirgilError
from virgil.io.fits_file import find_sources
from virgil.io.oifits import reader

from .options import InsnameOption

UV_TABLE_SUFFIXES = {".txt", ".dat", ".csv", ".tsv", ".npz"}


def inspect_files(
    files: Annotated[
        list[str], typer.Argument(help="OIFITS files, globs, directories, uv tables.")
    ],
    target: Annotated[list[str] | None, typer.Option(help="Show only this target.")] = None,
    insname: InsnameOption = None,
    together: Annotated[bool, typer.Option(help="Read the files as one data set.")] = False,
) -> None:
    """Summarise files: targets, instruments, and the points used or dropped, with reasons."""
    errors = []

    def report_error(error: VirgilError) -> None:
        errors.append(error)
        typer.echo(f"Error: {error}\n", err=True)

    paths = []
    for pattern in files:
        try:
            paths += find_sources(pattern)
        except VirgilError as error:
            report_error(error)
    for group in [paths] if together and paths else [[path] for path in paths]:
        try:
            _print_summary(group, target or None, insname or None)
        except VirgilError as error:
            report_error(error)
    if errors:
        raise typer.Exit(1)


def _print_summary(paths: list[Path], target: list[str] | None, insname: list[str] | None) -> None:
    """Print every observable of each star in the files."""
    if len(paths) == 1 and UV_TABLE_SUFFIXES.intersection(paths[0].suffixes[-2:]):
        typer.echo(f"{OIData.from_uv_table(paths[0])}\n")
        return
    files = reader.parse_files(paths, "all")
    is_uncalibrated = all(file.raw_product_card for file in files)
    for target_names in [target] if target else reader.list_stars(files, insname, is_uncalibrated):
        contents = reader.combine_files(files, target_names, insname, uncalibrated=is_uncalibrated)
        typer.echo(f"{OIData.from_contents(contents)}\n")
