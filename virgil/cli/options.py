"""Command-line options that several commands share."""

from typing import Annotated

import typer

OUTPUT_OPTION = typer.Option("--output", "-o", help="The output directory.")
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Write to an output directory that is not empty.")
]
InsnameOption = Annotated[list[str] | None, typer.Option(help="Read only this INSNAME.")]
