"""The embedded bridge: start Julia directly through libjulia, with no other package."""

import ctypes
import os
import sys

from .errors import JuliaError
from .installation import Installation, get_threads_option
from .libjulia import LibJulia
from .paths import JULIA_PACKAGE_PATH


def start_julia(installation: Installation) -> LibJulia:
    bin_directory = os.path.dirname(installation.executable)
    if os.name == "nt":
        os.environ["PATH"] = bin_directory + os.pathsep + os.environ["PATH"]
    try:
        library = ctypes.CDLL(installation.library, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise JuliaError(f"cannot load libjulia ({error}); run `virgil setup`") from None
    options = (
        installation.executable,
        f"--project={installation.project or JULIA_PACKAGE_PATH}",
        f"--threads={get_threads_option()}",
        "--startup-file=no",
    )
    argv = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    library.jl_parse_opts(ctypes.byref(ctypes.c_int(len(argv))), ctypes.byref(ctypes.pointer(argv)))
    library.jl_init_with_image(os.fsencode(bin_directory), None)
    sys.meta_path.insert(0, _JuliacallImportBlocker())
    julia = LibJulia(installation.library)
    # Packages in the user's default environment were not resolved against Virgil's bounds.
    if "JULIA_LOAD_PATH" not in os.environ:
        julia.evaluate('push!(push!(empty!(LOAD_PATH), "@"), "@stdlib")')
    return julia


class _JuliacallImportBlocker:
    """Blocks `import juliacall`, which would initialise Julia again and crash the process."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "juliacall":
            raise ModuleNotFoundError(
                "juliacall cannot be imported once virgil has started its embedded Julia. "
                "Import juliacall before the first use of virgil, or see `virgil info`.",
                name=name,
            )
