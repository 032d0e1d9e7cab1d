"""The only module that uses juliapkg's private interface: `deps`, `state`, `compat`, `find_julia`.

As a script, it resolves requirement files and prints the Julia executable. It imports nothing from
virgil. Usage: juliapkg_adapter.py MODE FILE... `force` always resolves, `reuse` resolves unless
the installed environment satisfies the files, and `check` fails unless it does.
"""

import io
import os
import socket
import ssl
import sys
import threading
import tomllib
import traceback
import urllib.request
from concurrent.futures import Future
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError

import juliapkg
from juliapkg.compat import Compat, Version
from juliapkg.deps import PkgSpec
from juliapkg.find_julia import find_julia
from juliapkg.find_julia import julia_version as get_julia_version
from juliapkg.state import STATE

# Behind a firewall that drops packets, juliapkg and Pkg would each wait for minutes.
CONNECT_TIMEOUT_SECONDS = 8
READ_TIMEOUT_SECONDS = 30
TESTED_VERSIONS = Compat.parse("1.10 - 1.12")


class Settings(NamedTuple):
    """juliapkg's settings, from its environment variables and `-X` options."""

    project: Path
    is_project_shared: bool
    """Whether the user specified `project`."""
    is_offline: bool
    executable: str | None
    """The Julia that the user specified."""
    user_requirements_path: Path
    """The file that `juliapkg.add` writes."""


def get_settings() -> Settings:
    return Settings(
        Path(STATE["project"]),
        STATE["project_is_shared"],
        STATE["offline"],
        STATE["override_executable"],
        Path(STATE["deps"]),
    )


def list_requirement_files() -> list[Path]:
    """Return every juliapkg.json that juliapkg would read."""
    return sorted(map(Path, juliapkg.deps.deps_files()))


def is_version_in_range(version: Version, version_range: str) -> bool:
    """Return whether `version` satisfies `version_range`, in the syntax of Julia's `[compat]`."""
    return version in Compat.parse(version_range)


def find_existing_julia(version_range: str) -> str | None:
    """Return a Julia in `version_range` from juliapkg, juliaup or the PATH, without installing."""
    try:
        with redirect_stdout(io.StringIO()):
            return find_julia(Compat.parse(version_range), prefix=STATE["install"])[0]
    except Exception:  # juliapkg defines no exception class.
        return None


def check_server_reachable(server: str) -> None:
    """Raise OSError unless `server` responds in time. HTTP and TLS errors are left to Pkg."""
    url = server if "://" in server else f"https://{server}"
    failure: Future[object] = Future()

    def send_request() -> None:
        try:
            urllib.request.urlopen(f"{url.rstrip('/')}/registries").close()
            failure.set_result(None)
        except Exception as error:
            cause = getattr(error, "reason", error)
            has_responded = isinstance(error, HTTPError) or isinstance(cause, ssl.SSLError)
            failure.set_result(None if has_responded else cause)

    threading.Thread(target=send_request, daemon=True).start()
    try:
        cause = failure.result(CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        cause = f"no response in {CONNECT_TIMEOUT_SECONDS} s"
    if cause:
        raise OSError(f"Julia's package server {url} cannot be reached ({cause})")


def find_resolved_julia(compat: Compat, packages: list[PkgSpec]) -> str | None:
    """Return the last resolved Julia, if it and the installed packages satisfy the requirements.

    juliapkg's check compares the paths of the requirement files, which differ between two
    copies of virgil. Virgil itself is not compared: each copy loads its own.
    """
    metadata = juliapkg.deps.load_meta()
    if not metadata or metadata["override_executable"] != STATE["override_executable"]:
        return None
    version = get_julia_version(metadata["executable"])
    is_accepted = STATE["override_executable"] or (version and version in compat)
    if str(version) != metadata["version"] or not is_accepted:
        return None
    manifest_paths = (
        Path(STATE["project"], f"{prefix}Manifest{suffix}.toml")
        for suffix in (f"-v{version.major}.{version.minor}", "")
        for prefix in ("Julia", "")
    )
    if not (manifest_path := next(filter(Path.exists, manifest_paths), None)):
        return None
    manifest_entries = tomllib.loads(manifest_path.read_text(encoding="utf-8")).get("deps", {})
    resolved_specs = {spec["name"]: spec | {"version": None} for spec in metadata["pkgs"]}

    def is_satisfied(package: PkgSpec) -> bool:
        if resolved_specs.get(package.name) != package.dict() | {"version": None}:
            return False
        return any(
            not (package.version and "version" in entry)
            or is_version_in_range(Version.parse(entry["version"]), str(package.version))
            for entry in manifest_entries.get(package.name, [])
        )

    is_complete = all(is_satisfied(package) for package in packages if package.name != "Virgil")
    return metadata["executable"] if is_complete else None


def find_or_install_tested_julia(compat: Compat, prefix: str, **options: bool) -> Any:
    """Wrap `find_julia` so that a version outside `TESTED_VERSIONS` is never downloaded."""
    try:
        installed_version = find_julia(compat, prefix)[1]
    except Exception:  # juliapkg defines no exception class.
        installed_version = None
    if installed_version is None or installed_version in TESTED_VERSIONS:
        compat = (compat & TESTED_VERSIONS) or compat
    return find_julia(compat, prefix, **options)


def resolve_requirements(mode: str) -> str:
    # Report conflicting requirements in preference to a network error.
    compat, packages = juliapkg.deps.find_requirements()
    if mode != "force" and (executable := find_resolved_julia(compat, packages)):
        return executable
    if mode == "check":
        raise LookupError(f"{STATE['project']} does not satisfy the requirements")
    # An empty JULIA_PKG_SERVER tells Pkg to use git instead.
    if not STATE["offline"] and (server := os.getenv("JULIA_PKG_SERVER", "pkg.julialang.org")):
        check_server_reachable(server)
    juliapkg.resolve(force=True)
    return juliapkg.executable()


if __name__ == "__main__":
    mode, *files = sys.argv[1:]
    socket.setdefaulttimeout(READ_TIMEOUT_SECONDS)
    juliapkg.deps.deps_files = lambda: files
    juliapkg.deps.find_julia = find_or_install_tested_julia
    try:
        print(resolve_requirements(mode))
    except Exception as error:
        traceback.print_exc()
        sys.exit("ERROR: " + " ".join(str(error).split()))
