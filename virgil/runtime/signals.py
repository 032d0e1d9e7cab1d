"""Save and restore signal handlers and stdio blocking modes around Julia's initialisation."""

import ctypes
import faulthandler
import functools
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

PYTHON_SIGNALS = ("SIGINT", "SIGTERM", "SIGQUIT", "SIGUSR1")
CTRL_C_EVENT = 0

# Unlike the signal module, these work on any thread.
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


def disable_fault_handler() -> None:
    """Disable `faulthandler`, which would report the SIGSEGV of Julia's safepoints as a crash."""
    if faulthandler.is_enabled():
        faulthandler.disable()


@contextmanager
def preserve_signal_handlers() -> Iterator[None]:
    """Preserve Python's signal handlers, blocking stdio and OpenSSL while Julia starts."""
    import ssl  # noqa: F401  (Python binds to the first libcrypto that is loaded)

    disable_fault_handler()
    with ExitStack() as exit_stack:
        if os.name == "posix":
            signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
            exit_stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal_mask)
            for signal_number in (signal.Signals[name] for name in PYTHON_SIGNALS):
                exit_stack.callback(_set_handler, signal_number, _get_handler(signal_number))
            for descriptor in range(3):
                with suppress(OSError):
                    exit_stack.callback(os.set_blocking, descriptor, os.get_blocking(descriptor))
        else:
            exit_stack.callback(install_console_handler)
        yield


def restore_sigint_handler() -> None:
    """Restore Python's SIGINT handler after other code has started Julia."""
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT) or signal.SIG_DFL)
    else:
        install_console_handler()


def forward_console_event(event: int) -> bool:
    """Raise SIGINT for a Windows console's Ctrl-C event. Return whether `event` was handled."""
    if event == CTRL_C_EVENT:
        signal.raise_signal(signal.SIGINT)
    return event == CTRL_C_EVENT


@functools.cache  # The cache also keeps the callback alive.
def install_console_handler() -> object:
    """Register `forward_console_event` on Windows, after Julia has started. Untested on Windows.

    Julia's console handler (src/signals-win.c) consumes every event, so the C runtime never
    raises SIGINT. Windows calls the most recently registered handler first.
    """
    windows_ctypes: Any = ctypes
    handler = windows_ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(forward_console_event)
    windows_ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(handler, True)
    return handler
