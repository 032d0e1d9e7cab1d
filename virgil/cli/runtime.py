"""`virgil setup` and `virgil info`."""

import typer

from virgil.core import runtime_info
from virgil.runtime.installation_cache import get_installation, load_cached_installation
from virgil.runtime.paths import get_cache_directory

LABELS = {
    "bridge": "Bridge",
    "reason": "Not juliacall because",
    "julia": "Julia",
    "executable": "Executable",
    "project": "Environment",
    "package": "Virgil package",
    "threads": "Threads",
    "engines": "Samplers",
    "cache": "Cache directory",
}


def set_up_julia() -> None:
    """Find or install Julia again, and compile the Julia package."""
    get_installation(force=True)
    print_runtime_info()


def print_runtime_info() -> None:
    """Report the Julia that virgil uses."""
    if load_cached_installation() is None:
        typer.echo("Julia is not set up yet. Run `virgil setup`, or it is set up on first use.")
        return
    values = runtime_info()
    values |= {"engines": ", ".join(values["engines"]), "cache": get_cache_directory()}
    for key, label in LABELS.items():
        if values[key] is not None:
            typer.echo(f"{label + ':':<23}{values[key]}")
