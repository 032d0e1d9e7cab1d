"""Independent tasks, run in this thread or through an executor."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed

from virgil.core.workers import Task
from virgil.errors import VirgilError
from virgil.progress import show_progress_bar


def run_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    executor: Executor | None,
    description: str,
    progress: bool = True,
) -> list[Result]:
    """Apply `function` to each item, in order. With an executor, both must be picklable."""
    if executor is not None and not isinstance(executor, Executor):
        raise VirgilError(
            f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}; "
            "a dask Client has get_executor()"
        )
    with show_progress_bar(description, len(items), progress) as report_progress:
        if executor is None:
            results = []
            for item in items:
                results.append(function(item))
                report_progress(len(results))
            return results
        tasks, futures = [Task(function, item) for item in items], []
        try:
            for task in tasks:
                futures.append(executor.submit(Task.run, task))
            for completed_count, future in enumerate(as_completed(futures), 1):
                future.result()
                report_progress(completed_count)
            return [future.result() for future in futures]
        finally:  # the first failure, or Ctrl-C, cancels the tasks that have not started
            for future in futures:
                future.cancel()


def run_batches[Item, Result](
    function: Callable[[Sequence[Item]], list[Result]],
    items: Iterable[Item],
    batch_size: int,
    executor: Executor | None,
    description: str,
    progress: bool,
) -> list[Result]:
    """`run_tasks` on batches of `items`, with the results of the batches concatenated."""
    batches = list(itertools.batched(items, batch_size, strict=False))
    return list(itertools.chain(*run_tasks(function, batches, executor, description, progress)))


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise `VirgilError` unless `value` is an integer >= `minimum`."""
    if not hasattr(value, "__index__") or value.__index__() < minimum:
        raise VirgilError(f"{name} must be an integer >= {minimum}, got {value!r}")
