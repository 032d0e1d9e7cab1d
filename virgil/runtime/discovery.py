"""Find or install Julia, and select the bridge."""

import json
import os
import platform
import shutil
import ssl
import subprocess
import sys

from . import juliacall_bridge
from .environment import compute_environment_digest, resolve_environment
from .errors import JuliaError
from .installation import Installation, get_forced_bridge
from .paths import compute_digest, get_cache_directory
from .scripts import get_script_command, juliapkg_adapter
from .steps import SUBPROCESS_VARIABLES, print_status, run_step, save_log

SUPPORTED_VERSIONS = "1.10 to 1.13"
SUPPORTED_RANGE = SUPPORTED_VERSIONS.replace("to", "-")
CONDA_SPECIFICATION = "julia >=1.10,<1.13"  # Julia 1.13 is accepted, but is untested
CONDA_PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "x86_64")}
PREFERENCES_TEMPLATE = """\
[extras]
PythonCall = "6099a3de-0909-46bc-b1f4-468b9a2dfc0d"

[preferences.PythonCall]
exe = {}
"""


def discover_installation(force: bool) -> Installation:
    """Set up the juliacall bridge if possible, and otherwise the embedded bridge."""
    forced_bridge = get_forced_bridge()
    if forced_bridge == "embedded":
        return _set_up_embedded("VIRGIL_BRIDGE=embedded")
    try:
        return _set_up_juliacall(force)
    except JuliaError as error:
        reason = str(error)
    if forced_bridge:
        raise JuliaError(f"VIRGIL_BRIDGE=juliacall, but juliacall could not be set up: {reason}")
    print_status(f"Using embedded Julia instead of juliacall: {reason}")
    is_offline = juliapkg_adapter.get_settings().is_offline
    action = "unset PYTHON_JULIAPKG_OFFLINE" if is_offline else "correct that error"
    print_status(
        f"For juliacall and Turing, {action} and run `virgil setup` with a network connection."
    )
    return _set_up_embedded(reason)


def _set_up_juliacall(force: bool) -> Installation:
    executable, project = juliacall_bridge.get_option("exe"), juliacall_bridge.get_option("project")
    requirements = None
    if not (executable or project):
        executable, project = resolve_environment(force=force)
        requirements = compute_environment_digest(project)
    elif not (executable and project):
        raise JuliaError("PYTHON_JULIACALL_EXE and PYTHON_JULIACALL_PROJECT must be set together")
    executable, library = _inspect_julia(executable)
    installation = Installation(
        "juliacall",
        executable,
        library,
        os.path.abspath(project),
        requirements=requirements,
        preferences=_write_preferences(executable),
    )
    # Julia can be initialised only once per process, so test it in a subprocess.
    command = [sys.executable, "-c", "import ssl, juliacall"]
    run_step(
        "Checking juliacall", command, juliacall_bridge.get_environment_variables(installation)
    )
    return installation


def _write_preferences(executable: str) -> str | None:
    """Write an environment that sets PythonCall's `exe`, if one is required, and return its path.

    From Julia 1.12, Pkg cannot load beside OpenSSL < 3.5. PythonCall loads Pkg unless `exe` is set.
    """
    if ssl.OPENSSL_VERSION_INFO >= (3, 5):
        return None
    version = juliapkg_adapter.get_julia_version(executable)
    if version and version.minor < 12:
        return None
    directory = get_cache_directory() / "preferences" / compute_digest(sys.executable)
    directory.mkdir(parents=True, exist_ok=True)
    text = PREFERENCES_TEMPLATE.format(json.dumps(sys.executable, ensure_ascii=False))
    (directory / "Project.toml").write_text(text, encoding="utf-8")
    return str(directory)


def _set_up_embedded(reason: str) -> Installation:
    settings = juliapkg_adapter.get_settings()
    executable = juliacall_bridge.get_option("exe") or settings.executable
    executable, library = _check_embeddable(executable) if executable else _find_embeddable_julia()
    shared_project = str(settings.project) if settings.is_project_shared else None
    project = juliacall_bridge.get_option("project") or shared_project
    if project and not os.path.exists(project):
        raise JuliaError(f"the Julia environment {project} does not exist")
    return Installation(
        "embedded", executable, library, project and os.path.abspath(project), reason
    )


def _find_embeddable_julia() -> tuple[str, str]:
    if executable := juliapkg_adapter.find_existing_julia(SUPPORTED_RANGE):
        try:
            return _check_embeddable(executable)
        except JuliaError as error:
            print_status(f"Skipping an unusable Julia: {error}")
    return _check_embeddable(_install_conda_julia())


def _check_embeddable(command: str) -> tuple[str, str]:
    """Return `_inspect_julia(command)`, after checking that its libraries load into Python."""
    paths = _inspect_julia(command)
    result = subprocess.run(
        [*get_script_command("start_embedded"), *paths],
        env=os.environ | SUBPROCESS_VARIABLES,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        lines = result.stderr.strip().splitlines() or [f"exit code {result.returncode}"]
        cause = next((line for line in lines if "not found" in line), lines[-1])
        raise JuliaError(
            f"{command} does not start inside this Python: {cause}{save_log(result.stderr)}"
        )
    return paths


def _format_install_advice() -> str:
    """Describe how to install a supported Julia. juliaup's default channel may be too new."""
    if platform.system() == "Windows":
        command = "winget install --name Julia --id 9NJNWW8PVKMN -e -s msstore"
    else:
        command = "curl -fsSL https://install.julialang.org | sh"
    return (
        f"Install juliaup with `{command}`, and run `juliaup add 1.12` in a new terminal; "
        f"or download Julia {SUPPORTED_VERSIONS} and put it on the PATH. "
        "Then run `virgil setup`."
    )


def _install_conda_julia() -> str:
    system, machine = platform.system(), platform.machine()
    if (system, machine) not in CONDA_PLATFORMS:
        raise JuliaError(
            f"no Julia {SUPPORTED_VERSIONS} was found, and conda-forge has none for {system} on "
            f"{machine}. {_format_install_advice()}"
        )
    channel = os.environ.get("VIRGIL_CONDA_CHANNEL", "conda-forge")
    prefix = get_cache_directory() / "conda" / f"julia-{machine}"
    try:
        run_step(
            f"Setting up Julia from {channel} in {prefix}",
            [*get_script_command("conda_install"), CONDA_SPECIFICATION, channel, prefix],
        )
    except JuliaError as error:
        raise JuliaError(
            f"Julia could not be installed from {channel}: {error}. {_format_install_advice()}"
        ) from None
    return str(prefix / "bin" / "julia")


def _inspect_julia(command: str) -> tuple[str, str]:
    """Return the real executable behind `command`, which may be a launcher, and its libjulia."""
    version = juliapkg_adapter.get_julia_version(shutil.which(command))
    if version is None:
        raise JuliaError(f"{command} is not a working Julia executable")
    if not juliapkg_adapter.is_version_in_range(version, SUPPORTED_RANGE):
        raise JuliaError(f"{command} is Julia {version}, but virgil requires {SUPPORTED_VERSIONS}")
    source = """print(joinpath(Sys.BINDIR, Base.julia_exename()), '\\0',
        abspath(Libc.Libdl.dlpath("libjulia")))"""
    result = subprocess.run(
        [command, "--startup-file=no", "--compile=min", "-e", source], capture_output=True
    )
    if result.returncode:
        raise JuliaError(
            f"{command} does not start: {result.stderr.decode(errors='replace').strip()}"
        )
    executable, library = os.fsdecode(result.stdout).split("\0")
    return executable, library
