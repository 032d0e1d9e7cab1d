"""Run the slow steps of installation, with their status on standard error."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from .errors import JuliaError
from .paths import get_cache_directory

# Julia writes UTF-8. These make a child Python read and write it too, whatever the locale.
SUBPROCESS_VARIABLES = {
    "PYTHONUTF8": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "PYTHONUNBUFFERED": "1",
}


def print_status(message: str) -> None:
    """Print one status line to standard error."""
    from rich.console import Console

    Console(stderr=True).out(f"virgil: {message}", highlight=False)


@contextmanager
def show_step(title: str) -> Iterator[Callable[[str], None]]:
    """Print `title` and show a spinner. Yield a function that sets the text beside it."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    print_status(title)
    console = Console(stderr=True)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    is_disabled = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=is_disabled) as progress:
        task = progress.add_task("")
        yield lambda detail: progress.update(task, description=detail)


def save_log(output: str) -> str:
    """Write a failed step's `output` to the cache, and return a suffix for the error message."""
    directory = get_cache_directory() / "logs"
    directory.mkdir(parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(".log", time.strftime("%Y%m%d-%H%M%S-"), directory)
    with open(descriptor, "w", encoding="utf-8") as log_file:
        log_file.write(output)
    return f" (full log: {path})"


def run_step(
    title: str, command: Sequence[str | os.PathLike[str]], variables: Mapping[str, str] = {}
) -> str:
    """Run `command` and return its last line. On failure, log its output and raise JuliaError."""
    output_lines = []
    with (
        show_step(title) as show_detail,
        subprocess.Popen(
            command,
            env={**os.environ, **SUBPROCESS_VARIABLES, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stdout is not None
        try:
            for line in process.stdout:
                output_lines.append(line)
                if detail := line.strip():
                    show_detail(detail)
        except BaseException:
            process.terminate()
            raise
    lines = list(filter(None, map(str.strip, output_lines)))
    last_line = lines[-1] if lines else f"exit code {process.returncode}"
    if process.returncode:
        reason = next((line for line in lines if line.startswith("ERROR: ")), last_line)
        raise JuliaError(reason.removeprefix("ERROR: ") + save_log("".join(output_lines)))
    return last_line
