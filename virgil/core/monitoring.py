"""Long Julia calls, run on another thread so that Ctrl-C can cancel them."""

import ctypes
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache, partial
from typing import Any

import numpy as np

from virgil.runtime import BorrowedArray, Handle
from virgil.runtime.calls import call
from virgil.runtime.threads import DaemonExecutor, is_main_thread

POLL_INTERVAL_SECONDS = 0.1
MONITORED_CANCEL_TIMEOUT_SECONDS = 1.0
EVALUATION_CANCEL_TIMEOUT_SECONDS = 0.5
# In array elements. For smaller calls, switching threads would be a noticeable cost.
MIN_CANCELLABLE_SIZE = 2**16

type ProgressCallback = Callable[[int], object] | None

_IDLE_EXECUTORS: list[DaemonExecutor] = []


def call_monitored(name: str, *args: Any, progress: ProgressCallback = None) -> Any:
    """Call `Virgil.API.name(monitor, args...)` so that Ctrl-C cancels it.

    The Julia function must call `advance!` or `throw_if_cancelled` on the monitor often.
    `progress` receives the step count every `POLL_INTERVAL_SECONDS`, and at the end.
    """
    return run_with_monitor(lambda monitor: call(name, monitor, *args), progress)


def run_with_monitor(function: Callable[[Handle], Any], progress: ProgressCallback) -> Any:
    """Run `function(monitor)` on another thread, as `call_monitored` runs one Julia function."""
    return _submit_and_wait(
        _submit_to_idle_executor, function, MONITORED_CANCEL_TIMEOUT_SECONDS, progress
    )


def call_cancellable(name: str, output: np.ndarray, *args: Any) -> None:
    """Call `Virgil.API.name(output, args...)`, which writes `output` in place.

    Ctrl-C cancels the call if `output` has at least `MIN_CANCELLABLE_SIZE` elements.
    """
    args = BorrowedArray(output), *args
    if output.size < MIN_CANCELLABLE_SIZE or not is_main_thread():
        call(name, *args)
        return
    # The closure references the borrowed arrays, so they stay allocated until Julia returns.
    _submit_and_wait(
        _get_evaluation_executor().submit,
        lambda monitor: call("run_cancellable", monitor, name, args),
        EVALUATION_CANCEL_TIMEOUT_SECONDS,
    )


@cache
def _get_evaluation_executor() -> DaemonExecutor:
    return DaemonExecutor("virgil-evaluation")


def _submit_to_idle_executor(function: Callable[[], Any]) -> Future[Any]:
    try:
        executor = _IDLE_EXECUTORS.pop()
    except IndexError:
        executor = DaemonExecutor("virgil-monitored")

    def run_and_release() -> Any:
        try:
            return function()
        finally:
            _IDLE_EXECUTORS.append(executor)

    return executor.submit(run_and_release)


def _submit_and_wait(
    submit: Callable[[Callable[[], Any]], Future[Any]],
    function: Callable[[Handle], Any],
    cancel_timeout: float,
    progress: ProgressCallback = None,
) -> Any:
    monitor, *addresses = call("create_monitor")
    step_count, stop_flag = map(ctypes.c_int64.from_address, addresses)
    future = submit(partial(function, monitor))
    try:
        while True:
            # On Windows, a wait without a timeout cannot be interrupted.
            is_done = wait([future], POLL_INTERVAL_SECONDS).done
            if progress is not None:
                progress(step_count.value)
            if is_done:
                return future.result()
    finally:
        # Julia cannot be cancelled while it compiles; it then stops after this timeout expires.
        stop_flag.value = 1
        wait([future], cancel_timeout)
