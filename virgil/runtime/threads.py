"""Persistent threads for calling Julia, which never frees the state of a thread that called it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class DaemonExecutor:
    """Runs functions in order on one thread, which never ends and does not delay process exit."""

    def __init__(self, thread_name: str) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self.thread = threading.Thread(target=self._process_queue, name=thread_name, daemon=True)
        self.thread.start()

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put((future, function))
        return future

    def _process_queue(self) -> None:
        while True:
            _complete_future(*self._queue.get())


def _complete_future[T](future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def run_on_persistent_thread[T](function: Callable[[], T]) -> T:
    """Run `function` on a thread that never ends, as the thread that starts Julia requires."""
    if is_main_thread():
        return function()
    return DaemonExecutor("virgil-julia").submit(function).result()


class SerialExecutor:
    """Serialises calls to a Julia without signal handlers, as a user's juliacall starts it.

    That Julia crashes if it collects garbage while another thread is in Julia code, or while a
    thread that has ever called it exits. So calls run on the main thread or a persistent one.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._executor = DaemonExecutor("virgil-calls")

    def run[T](self, function: Callable[..., T], *args: object) -> T:
        """Return `function(*args)`, evaluated while no other call is running."""
        if is_main_thread() or threading.current_thread() is self._executor.thread:
            with self._lock:
                return function(*args)
        return self._executor.submit(partial(self.run, function, *args)).result()
