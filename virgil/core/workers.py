"""Run tasks in an executor's workers, with a thread limit, and through a proxy after `fork`."""

import functools
import os
import platform
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from virgil.errors import VirgilError
from virgil.runtime import JuliaError
from virgil.runtime.calls import call
from virgil.runtime.session import SESSION


def _get_process_id() -> tuple[str, int]:
    return platform.node(), os.getpid()


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """The call `function(item)`, limited to VIRGIL_WORKER_THREADS threads (default 1)."""

    function: Callable[[Any], Any]
    item: Any
    origin_process_id: tuple[str, int] = field(default_factory=_get_process_id)

    def run(self) -> Any:
        if SESSION.is_forked:
            return _run_in_proxy_process(self)
        thread_count = _get_worker_thread_count()
        if self.origin_process_id != _get_process_id():
            _configure_worker(thread_count)
        with _THREAD_LIMIT.apply_limit(thread_count):
            return self.function(self.item)


def _get_worker_thread_count() -> int:
    setting = os.environ.get("VIRGIL_WORKER_THREADS") or "1"
    if not setting.isdecimal() or int(setting) < 1:
        raise VirgilError(f"VIRGIL_WORKER_THREADS must be an integer >= 1, got {setting!r}")
    return int(setting)


@functools.cache
def _configure_worker(thread_count: int) -> None:
    import scipy.linalg  # noqa: F401  (loads a second BLAS, which must be limited too)
    from threadpoolctl import threadpool_limits

    threadpool_limits(thread_count)
    os.environ["JULIA_NUM_THREADS"] = str(thread_count)


class _ThreadLimit:
    """Limits the threads of each Julia call while any task is running in this process."""

    def __init__(self) -> None:
        self._lock, self._task_count = threading.Lock(), 0

    @contextmanager
    def apply_limit(self, thread_count: int) -> Iterator[None]:
        with self._lock:
            call("limit_threads", thread_count)
            self._task_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._task_count -= 1
                if not self._task_count:
                    call("limit_threads", None)


_THREAD_LIMIT = _ThreadLimit()


@functools.cache
def _get_proxy_connection(process_id: tuple[str, int]) -> Any:
    """Connect to a subprocess that runs the tasks of a forked worker, and exits with it.

    Unlike multiprocessing's spawn method, this does not rerun the user's script. `process_id`
    is the cache key, so that a forked child does not reuse its parent's connection.
    """
    from multiprocessing import Pipe

    connection, child_connection = Pipe()
    with child_connection:
        source = f"import {__name__} as workers; workers.serve_tasks({child_connection.fileno()})"
        connection.process = subprocess.Popen(  # type: ignore[attr-defined]
            [sys.executable, "-P", "-c", source],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            pass_fds=[child_connection.fileno()],
        )
    return connection


def _run_in_proxy_process(task: Task) -> Any:
    connection = _get_proxy_connection(_get_process_id())
    try:
        connection.send(task)
        is_success, result = connection.recv()
    except BaseException as error:
        # A late reply would be mistaken for the result of the next task.
        connection.process.kill()
        _get_proxy_connection.cache_clear()
        if isinstance(error, EOFError | ConnectionError):
            raise JuliaError("the Julia subprocess of this worker exited unexpectedly") from None
        raise
    if not is_success:
        raise result
    return result


def serve_tasks(descriptor: int) -> None:
    """Run the tasks received on the connection `descriptor`, and send back their results."""
    from multiprocessing.connection import Connection

    with (
        Connection(descriptor) as connection,
        suppress(EOFError, ConnectionError, KeyboardInterrupt),
    ):
        while connection.poll(None):
            try:
                connection.send((True, connection.recv().run()))
            except EOFError, ConnectionError:
                raise
            except Exception as error:
                connection.send((False, error))
