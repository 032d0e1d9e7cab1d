"""`virgil fit` and `virgil sample`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import virgil

from .options import OverwriteOption
from .output import (
    CHECKPOINT_FILE,
    collect_warnings,
    reserve_output_directory,
    stage_outputs,
    write_result,
)
from .run_file import RunFile, read_run_file

FileArgument = Annotated[Path, typer.Argument(help="The TOML file that describes the run.")]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The output directory; by default beside the file."),
]
AllowJuliaOption = Annotated[
    bool, typer.Option("--allow-julia", help="Run the Julia shapes that the file names.")
]


def run_fit(
    file: FileArgument,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    allow_julia: AllowJuliaOption = False,
) -> None:
    """Run the fit that a TOML file describes, and write the result, its table and its figures."""

    def fit_problem(run_file: RunFile) -> Any:
        return virgil.fit(**run_file.problem, **run_file.options["fit"])

    directory = output or file.parent / f"{file.stem}_fit"
    _run_command(fit_problem, file, directory, overwrite, allow_julia)


def run_sampling(
    file: FileArgument,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    allow_julia: AllowJuliaOption = False,
) -> None:
    """Sample the posterior that a TOML file describes. Repeat the command to resume a run."""
    directory = (output or file.parent / f"{file.stem}_sample").expanduser()
    checkpoint_path = directory / CHECKPOINT_FILE

    def sample_problem(run_file: RunFile) -> Any:
        options = {"starts": run_file.options["fit"].get("starts"), **run_file.options["sample"]}
        options["checkpoint"] = checkpoint_path if run_file.uses_checkpoint else None
        if run_file.uses_checkpoint and checkpoint_path.exists():
            typer.echo(f"Resuming from {checkpoint_path}", err=True)
        return virgil.sample(**run_file.problem, **options)

    run_file = _run_command(sample_problem, file, directory, overwrite, allow_julia)
    if run_file.uses_checkpoint:  # otherwise the file belongs to another run
        checkpoint_path.unlink(missing_ok=True)


def _run_command(
    compute_result: Callable[[RunFile], Any],
    file: Path,
    directory: Path,
    overwrite: bool,
    allow_julia: bool,
) -> RunFile:
    with collect_warnings() as printed_lines:
        run_file = read_run_file(file, allow_julia)
        with reserve_output_directory(directory, overwrite) as output_directory:
            result = compute_result(run_file)
            with stage_outputs(output_directory) as staging_directory:
                table = write_result(result, staging_directory)
                if output_directory.resolve() != file.resolve().parent:
                    (staging_directory / "run.toml").write_text(run_file.text, encoding="utf-8")
        printed_lines += table.lines
        typer.echo(table)
    typer.echo(f"\nWrote {directory}")
    return run_file
