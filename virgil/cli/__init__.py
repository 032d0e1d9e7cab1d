"""The `virgil` command."""

import sys

import typer

from virgil.errors import VirgilError
from virgil.runtime import JuliaError

from . import demo, fitting, inspect, orbit, runtime, search

app = typer.Typer(
    help="Fit models to optical-interferometry data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.run_demo)
app.command("inspect")(inspect.inspect_files)
app.command("fit")(fitting.run_fit)
app.command("sample")(fitting.run_sampling)
app.command("search")(search.search_for_companion)
app.command("orbit")(orbit.search_for_orbit)
app.command("setup")(runtime.set_up_julia)
app.command("info")(runtime.print_runtime_info)


def main() -> None:
    """Run the command line, and report an expected error as one message with exit code 1."""
    try:
        app()
    except (VirgilError, JuliaError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
