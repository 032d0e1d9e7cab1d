"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress_bar(
    description: str, total: int | None, enabled: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show a transient progress bar, and yield a function that sets the completed step count."""
    if not enabled:
        yield lambda step_count: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(file=sys.stderr)
    is_interactive = console.is_terminal or console.is_jupyter
    with Progress(console=console, transient=True, disable=not is_interactive) as progress:
        task = progress.add_task(description, total=total)
        yield lambda step_count: progress.update(task, completed=step_count)
