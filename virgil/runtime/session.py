"""The Julia session of this process: start Julia, and load Virgil into it."""

import ctypes
import os
import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_double, c_void_p, py_object
from functools import partial
from typing import Any, NoReturn

from . import embedded_bridge, juliacall_bridge, signals
from .errors import JuliaError
from .installation import Installation, get_forced_bridge
from .installation_cache import get_installation
from .libjulia import LibJulia, format_julia_string
from .paths import JULIA_PACKAGE_PATH
from .steps import show_step
from .threads import SerialExecutor, is_main_thread, run_on_persistent_thread

FORK_ERROR_MESSAGE = (
    "Julia cannot be used in a process forked after it started. Spawn processes instead: "
    'multiprocessing.get_context("spawn").Pool().'
)
CALL_SIGNATURE = CFUNCTYPE(c_void_p, c_void_p)
DENSITY_SIGNATURE = CFUNCTYPE(c_double, c_char_p, py_object, py_object)


def format_import(package_name: str) -> str:
    """Return Julia source that imports a package, with this copy of Virgil as the active project.

    Julia names compiled files after the active project. Two copies of virgil that share an
    environment would otherwise overwrite each other's compiled Virgil and its extensions.
    """
    return f"""
        let load_path = copy(LOAD_PATH), project = Base.ACTIVE_PROJECT[]
            local index = findfirst(isequal("@"), LOAD_PATH)
            index === nothing || (LOAD_PATH[index] = something(Base.active_project(), "@"))
            Base.ACTIVE_PROJECT[] = {format_julia_string(JULIA_PACKAGE_PATH)}
            try
                Core.eval(Main, :(import {package_name}))
            finally
                Base.ACTIVE_PROJECT[] = project
                copy!(LOAD_PATH, load_path)
            end
        end"""


class Session:
    """The C functions of julia/src/ffi/c_interface.jl, and the Julia that provides them."""

    serve_call: Callable[..., int]
    serve_density: Callable[..., float]
    installation: Installation
    _julia: LibJulia | None = None
    _executor: SerialExecutor | None = None
    _error_message: str | None = None
    _owns_julia = False
    _is_loaded = False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        if os.name == "posix":
            os.register_at_fork(after_in_child=self._disable_after_fork)

    def ensure_started(self) -> Session:
        """Start Julia and load Virgil, if that has not been done."""
        if self._owns_julia:
            signals.disable_fault_handler()
        if not self._is_loaded:
            with self._lock:
                if self._error_message:
                    raise JuliaError(self._error_message)
                if not self._is_loaded:
                    self.adopt_juliacall()
                    julia = self._julia or self._start_julia()
                    if juliacall_bridge.requires_serial_calls():
                        self._executor = self._executor or SerialExecutor()
                        self._executor.run(self._load_package, julia)
                    else:
                        self._load_package(julia)
        return self

    @property
    def is_forked(self) -> bool:
        """Whether this process was forked after Julia started, and so cannot use it."""
        return self._error_message == FORK_ERROR_MESSAGE

    def adopt_juliacall(self) -> None:
        """Use the Julia that the user's `import juliacall` started on the main thread."""
        if self._julia or not is_main_thread():
            return
        if installation := juliacall_bridge.get_running_installation():
            self.installation, self._julia = installation, LibJulia(installation.library)
            if not juliacall_bridge.requires_serial_calls():
                signals.restore_sigint_handler()

    def _start_julia(self) -> LibJulia:
        if juliacall_bridge.get_running_installation():
            raise JuliaError(
                "juliacall was imported after virgil, so virgil's first use must be on the main "
                "thread. Call virgil.runtime_info() there before starting other threads."
            )
        self.installation = get_installation()
        bridge = juliacall_bridge if self.installation.bridge == "juliacall" else embedded_bridge

        def initialize_julia() -> LibJulia:
            with signals.preserve_signal_handlers():
                # Assign inside the block: a blocked SIGINT is delivered when it exits.
                self._julia = bridge.start_julia(self.installation)
                self._error_message, self._owns_julia = None, True
            return self._julia

        self._error_message = "Julia's initialisation was interrupted. Restart Python."
        try:
            return run_on_persistent_thread(initialize_julia)
        except JuliaError as error:
            self._error_message = str(error)
            raise

    def _load_package(self, julia: LibJulia) -> None:
        if get_forced_bridge() not in (None, self.installation.bridge):
            raise JuliaError("VIRGIL_BRIDGE=embedded, but juliacall has already started Julia")
        # This copy of Virgil takes precedence over any other in the environment.
        is_compiled = julia.evaluate(f"""
            pushfirst!(LOAD_PATH, {format_julia_string(JULIA_PACKAGE_PATH)})
            Base.isprecompiled(Base.identify_package("Virgil")) ? "yes" : "no"
            """)
        if is_compiled == "no":
            with show_step("Compiling the Julia package (once for each install; a few minutes)"):
                # By default, Julia generates machine code on only half of the cores.
                julia.evaluate(f"""
                    let name = "JULIA_IMAGE_THREADS", cores = Threads.nthreads(:default)
                        withenv(name => get(ENV, name, min(cores, 8))) do
                            {format_import("Virgil")}
                        end
                    end""")
        owns_julia = str(self._owns_julia).lower()
        addresses: Any = (c_void_p * 2)()
        julia.evaluate(f"""
            {format_import("Virgil")}
            Virgil.initialize_ffi({ctypes.addressof(addresses)}, {owns_julia})""")
        functions: list[Any] = [CALL_SIGNATURE(addresses[0]), DENSITY_SIGNATURE(addresses[1])]
        if self._executor:
            functions = [partial(self._executor.run, function) for function in functions]
        self.serve_call, self.serve_density = functions
        self._is_loaded = True

    def wrap_for_native_threads(self, address: int, signature: Any) -> Any:
        """Wrap the Julia C function at `address` for calls from short-lived native threads."""
        function = signature(address)
        return signature(partial(self._executor.run, function)) if self._executor else function

    def _disable_after_fork(self) -> None:
        self._lock = threading.RLock()
        if self._julia or self._error_message or juliacall_bridge.get_running_installation():
            self._is_loaded, self._error_message = False, FORK_ERROR_MESSAGE
            self.serve_call = self.serve_density = _raise_fork_error
            juliacall_bridge.disable_exit_hook()


def _raise_fork_error(*args: object) -> NoReturn:
    raise JuliaError(FORK_ERROR_MESSAGE)


SESSION = Session()
SESSION.adopt_juliacall()
