"""The C interface of an initialised Julia, which both bridges return."""

import ctypes
import os
from ctypes import CFUNCTYPE, c_void_p
from typing import Any

from .errors import JuliaError
from .threads import is_main_thread


def format_julia_string(text: str | os.PathLike[str]) -> str:
    """Return a Julia string literal for `text`, with every byte escaped."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + '"'


class LibJulia:
    """Evaluates Julia source. Construction puts the thread that started Julia in GC-safe state.

    The garbage collector waits for every thread that is not GC-safe, and a thread that runs Python
    never reaches a safepoint. A call to a Julia C function leaves that state until it returns.
    """

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        self._enter_gc_safe, self._enter_gc_unsafe = (
            CFUNCTYPE(None)(self._call("jl_unbox_voidpointer", self._include_string(source)))
            for source in (b"cglobal(:jl_gc_safe_enter)", b"cglobal(:jl_gc_unsafe_enter)")
        )
        if not is_main_thread():
            # Let other threads run Julia's event loop, which juliacall waits for at exit.
            self._library.jl_enter_threaded_region()
        self._enter_gc_safe()

    def _call(self, name: str, *args: object) -> Any:
        """Call a function of libjulia whose arguments and result are pointers."""
        return CFUNCTYPE(c_void_p, *[c_void_p] * len(args))((name, self._library))(*args)

    def _include_string(self, source: bytes) -> int | None:
        """Call `include_string(Main, source)`. `jl_eval_string` would compile for 0.1 s."""
        base = c_void_p.in_dll(self._library, "jl_base_module")
        main = c_void_p.in_dll(self._library, "jl_main_module")
        function = self._call("jl_get_global", base, self._call("jl_symbol", b"include_string"))
        return self._call("jl_call2", function, main, self._call("jl_cstr_to_string", source))

    def evaluate(self, source: str) -> str:
        """Run Julia source from any thread, and return its value if that is a string."""
        guarded_source = f"""
            try
                local value = include_string(Main, {format_julia_string(source)})
                value isa String ? "+" * value : "+"
            catch exception
                "-" * sprint(showerror, exception isa LoadError ? exception.error : exception)
            end"""
        if self._call("jl_get_pgcstack"):  # null on a thread that Julia has not adopted
            self._enter_gc_unsafe()
        else:
            self._library.jl_adopt_thread()
        try:
            # As in serve_call: let another thread run the I/O that loading a package waits on.
            self._library.jl_enter_threaded_region()
            value = self._include_string(guarded_source.encode())
            reply = (
                ctypes.string_at(self._call("jl_string_ptr", value)) if value else b"-interrupted"
            )
        finally:
            self._library.jl_exit_threaded_region()
            self._enter_gc_safe()
        text = reply[1:].decode(errors="replace")
        if reply.startswith(b"-"):
            raise JuliaError(text)
        return text
