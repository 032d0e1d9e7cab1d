"""The Julia environment that juliapkg manages: its requirement files, and resolving them."""

import json
import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import JuliaError
from .paths import REQUIREMENTS_PATH, compute_digest, get_cache_directory
from .scripts import get_script_command, juliapkg_adapter
from .steps import print_status, run_step


def find_requirement_files(warn: bool = False) -> list[str]:
    """Return virgil's juliapkg.json, followed by those of the other installed packages.

    juliapkg also searches the script's directory and its subdirectories. Those files are omitted,
    because all scripts share one environment. So are malformed files, with a message if `warn`.
    """
    script_directories = _get_script_directories()
    package_directories = _get_package_directories()
    files = [str(REQUIREMENTS_PATH)]
    for file in juliapkg_adapter.list_requirement_files():
        parents = {parent.resolve() for parent in file.parents[:2]}
        is_local = parents & script_directories and not parents & package_directories
        if is_local and file != juliapkg_adapter.get_settings().user_requirements_path:
            continue
        try:
            package_names = json.loads(file.read_bytes()).get("packages", {}).keys()
        except (OSError, ValueError, AttributeError) as error:
            if warn:
                print_status(f"Ignoring {file}, which is not a valid juliapkg.json: {error}")
            continue
        if "Virgil" not in package_names:
            files.append(str(file))
    return files


def _get_script_directories() -> set[Path]:
    """Return what Python adds to `sys.path` for a script, `-m`, `-c` or a notebook."""
    directories = {Path.cwd()}
    if script_path := getattr(sys.modules["__main__"], "__file__", None):
        directories.add(Path(script_path).resolve().parent)
    return directories


def _get_package_directories() -> set[Path]:
    """Return the entries of `sys.path` that do not depend on the script's location."""
    entries = [Path(entry).resolve() for entry in sys.path]
    for directory in _get_script_directories() & set(entries):
        entries.remove(directory)  # a second occurrence comes from PYTHONPATH or a .pth file
    return {*entries, *(Path(entry).resolve() for entry in site.getsitepackages())}


def compute_environment_digest(project: str) -> str:
    """Return a digest of the requirement files and of the manifest in `project`."""
    files = *map(Path, find_requirement_files()), *_find_manifests(Path(project))
    return compute_digest([file.read_bytes() for file in files])


def _find_manifests(project: Path) -> list[Path]:
    return sorted(project.glob("*Manifest*.toml"))


def resolve_environment(force: bool) -> tuple[str, str]:
    """Return the Julia executable and the project directory that juliapkg provides.

    If resolving fails, an existing environment that satisfies virgil's requirements is reused.
    """
    settings = juliapkg_adapter.get_settings()
    project = settings.project
    variables = {"PYTHON_JULIAPKG_OFFLINE": "yes" if settings.is_offline else "no"}
    if settings.executable:
        variables["PYTHON_JULIAPKG_EXE"] = settings.executable
    if not (settings.is_project_shared or _is_writable(project)):
        project = get_cache_directory() / "environments" / compute_digest(sys.prefix)
    if settings.is_project_shared or project != settings.project:
        variables["PYTHON_JULIAPKG_PROJECT"] = str(project)
    if settings.is_offline and not _find_manifests(project):
        raise JuliaError("juliapkg is offline, and has not installed its packages")
    mode = "force" if force and not settings.is_offline else "reuse"
    try:
        with _restore_on_failure(project):
            executable = run_step(
                "Resolving Julia packages with juliapkg (a first install takes several minutes)",
                [*get_script_command("juliapkg_adapter"), mode, *find_requirement_files(warn=True)],
                variables,
            )
    except JuliaError as error:
        if not (_find_manifests(project) and (executable := _find_resolved_julia(variables))):
            raise
        print_status(f"Keeping the installed Julia packages, which could not be updated: {error}")
        print_status("To update them, correct that error and run `virgil setup`.")
    return executable, str(project)


def _find_resolved_julia(variables: dict[str, str]) -> str:
    """Return the environment's Julia, or an empty string if it does not satisfy virgil."""
    with suppress(JuliaError):
        command = [*get_script_command("juliapkg_adapter"), "check", str(REQUIREMENTS_PATH)]
        return run_step("Checking the installed Julia packages", command, variables)
    return ""


@contextmanager
def _restore_on_failure(project: Path) -> Iterator[None]:
    """juliapkg rewrites Project.toml and deletes Manifest.toml before it downloads anything."""
    original_contents = {file: file.read_bytes() for file in project.glob("*.toml")}
    try:
        yield
    except BaseException:
        for file, content in original_contents.items():
            if not file.exists() or file.read_bytes() != content:
                file.write_bytes(content)
        raise


def _is_writable(directory: Path) -> bool:
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    return os.access(ancestor, os.W_OK)
