"""Discovery, installation and caching of Julia. Nothing here uses the network."""

import asyncio
import importlib.metadata
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

import virgil
from virgil.cli import app, main
from virgil.runtime import JuliaError, environment
from virgil.runtime.installation_cache import (
    CACHE_KEY_VARIABLES,
    get_installation,
    get_record_path,
    load_cached_installation,
)
from virgil.runtime.paths import JULIA_PACKAGE_PATH, REQUIREMENTS_PATH
from virgil.runtime.scripts import juliapkg_adapter
from virgil.runtime.steps import run_step

PRINT_EXECUTABLE_SOURCE = (
    "from virgil.runtime.installation_cache import *; print(get_installation().executable)"
)


@pytest.fixture(scope="module")
def julia_executable():
    return get_installation().executable


@pytest.fixture
def set_variables(julia_executable, tmp_path, monkeypatch):
    """Use an empty cache and no settings. Yield a function that sets environment variables."""
    from juliapkg.state import STATE, reset_state

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        reset_state()
        if not STATE["project_is_shared"]:
            STATE["project"] = str(tmp_path / "julia_env")
        STATE["install"] = str(tmp_path / "juliapkg")

    for name in CACHE_KEY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    set_variables(VIRGIL_CACHE_DIR=tmp_path / "cache", PYTHON_JULIAPKG_OFFLINE="yes")
    yield set_variables
    monkeypatch.undo()
    reset_state()


@pytest.fixture
def conda_channel(set_variables, julia_executable, tmp_path):
    """Hide every Julia, and create a local conda channel whose package launches the real one."""
    from rattler.index import index_fs

    launcher = f'#!/bin/sh\nexec "{julia_executable}" "$@"\n'
    index = {"name": "julia", "version": "1.12.0", "build": "0", "build_number": 0}
    files = {
        "bin/julia": launcher,
        "info/files": "bin/julia\n",
        "info/index.json": json.dumps({**index, "subdir": "noarch", "depends": []}),
    }
    directory = tmp_path / "channel"
    (directory / "noarch").mkdir(parents=True)
    with tarfile.open(directory / "noarch" / "julia-1.12.0-0.tar.bz2", "w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    asyncio.run(index_fs(directory))
    set_variables(PATH=tmp_path, VIRGIL_CONDA_CHANNEL=directory.as_uri(), VIRGIL_BRIDGE="embedded")
    return directory


@pytest.fixture
def unresolvable_requirements(set_variables, julia_executable, tmp_path, monkeypatch):
    """Go online, with a package whose requirements juliapkg rejects before any download."""
    (tmp_path / "site" / "other").mkdir(parents=True)
    (tmp_path / "site" / "other" / "juliapkg.json").write_text('{"julia": "0.7"}')
    monkeypatch.syspath_prepend(tmp_path / "site")
    set_variables(PYTHON_JULIAPKG_OFFLINE="no", PYTHON_JULIAPKG_EXE=julia_executable)


@pytest.fixture
def unloadable_julia(julia_executable, tmp_path):
    """A Julia that runs as a subprocess, but whose library does not load into Python."""
    launcher = tmp_path / "julia"
    launcher.write_text(f"""#!/bin/sh
case "$*" in
    *dlpath*) printf '%s\\0%s' "{julia_executable}" "$0" ;;
    *) exec "{julia_executable}" "$@" ;;
esac
""")
    launcher.chmod(0o755)
    return launcher


@pytest.fixture
def refusing_server(monkeypatch):
    """The URL of a loopback port that refuses connections."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{server_socket.getsockname()[1]}"


@pytest.fixture
def resolved_project(set_variables, julia_executable, refusing_server, tmp_path):
    """A project whose manifest lists the required packages, with a Julia on which Pkg fails."""
    project = tmp_path / "project"
    project.mkdir()
    launcher = tmp_path / "julia"
    launcher.write_text(f"""#!/bin/sh
case "$*" in
    *Pkg.*) rm "{project}/Manifest.toml"; echo "ERROR: download failed"; exit 1 ;;
    *) exec "{julia_executable}" "$@" ;;
esac
""")
    launcher.chmod(0o755)
    versions = {"ChainRulesCore": "1.27.1", "Distributions": "0.25.137", "EnzymeCore": "0.8.31"}
    versions |= {"ForwardDiff": "1.5.1", "LogDensityProblems": "2.2.1", "Turing": "0.49.1"}
    versions |= {"PythonCall": importlib.metadata.version("juliacall"), "OpenSSL_jll": "3.0.0+0"}
    entries = (f'[[deps.{name}]]\nversion = "{version}"\n' for name, version in versions.items())
    (project / "Manifest.toml").write_text("".join(entries))
    (project / "Project.toml").write_text("[deps]\n")
    set_variables(PYTHON_JULIAPKG_PROJECT=project, PYTHON_JULIAPKG_EXE=launcher)
    environment.resolve_environment(force=False)  # offline, juliapkg only writes its metadata
    set_variables(PYTHON_JULIAPKG_OFFLINE="no", JULIA_PKG_SERVER=refusing_server)
    return project


def read_log(message):
    return Path(re.search(r"\(full log: (.*\.log)\)", message)[1]).read_text(encoding="utf-8")


def test_get_installation_skips_unloadable_julia(
    conda_channel, unloadable_julia, julia_executable, capsys
):
    assert Path(get_installation().library).name.startswith("libjulia")
    assert f"Skipping an unusable Julia: {unloadable_julia}" in capsys.readouterr().err


def test_get_installation_raises_on_unloadable_specified_julia(set_variables, unloadable_julia):
    set_variables(PYTHON_JULIAPKG_EXE=unloadable_julia)
    with pytest.raises(JuliaError, match="does not start inside this Python.*cannot load libjulia"):
        get_installation()


def test_get_installation_installs_once_across_processes(conda_channel, julia_executable):
    command = [sys.executable, "-c", PRINT_EXECUTABLE_SOURCE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(2)]
    outputs, status_outputs = zip(*(process.communicate() for process in processes), strict=True)
    assert outputs == (f"{julia_executable}\n",) * 2, status_outputs
    assert "".join(status_outputs).count("Setting up Julia") == 1
    shutil.rmtree(conda_channel)
    assert load_cached_installation().executable == julia_executable


def test_get_installation_recovers_from_interrupted_install(conda_channel, julia_executable):
    from platform import machine

    prefix = get_record_path().parents[1] / "conda" / f"julia-{machine()}"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin" / "julia").write_text("truncated")
    get_record_path().parent.mkdir()
    get_record_path().write_text('{"format": 1, "install')
    get_record_path().with_suffix(".lock").touch()
    assert get_installation().executable == julia_executable


def test_get_installation_raises_on_failed_install_without_caching(conda_channel):
    shutil.rmtree(conda_channel)
    with pytest.raises(JuliaError, match="could not be installed.*put it on the PATH"):
        get_installation()
    assert load_cached_installation() is None


def test_get_installation_reports_fallback_once(unresolvable_requirements, capsys):
    installation = get_installation()
    assert installation.bridge == "embedded"
    assert "empty intersection" in installation.reason
    messages = capsys.readouterr().err
    assert messages.count(installation.reason + "\n") == 1 and "run `virgil setup`" in messages
    log = read_log(installation.reason)
    assert "Found dependencies" in log and "Traceback" in log
    assert get_installation() == installation
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("server", ["refuses", "times out"])
def test_check_server_reachable_raises_on_unreachable_server(server, monkeypatch):
    monkeypatch.setattr(juliapkg_adapter, "CONNECT_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        if server == "times out":
            server_socket.listen()
        with pytest.raises(OSError, match="cannot be reached"):
            juliapkg_adapter.check_server_reachable(
                f"http://127.0.0.1:{server_socket.getsockname()[1]}"
            )


def test_check_server_reachable_accepts_http_error(monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        juliapkg_adapter.check_server_reachable(f"http://127.0.0.1:{server.server_port}")
    assert "GET /registries" in capsys.readouterr().err


def test_get_installation_raises_on_failure_of_forced_juliacall(
    unresolvable_requirements, set_variables
):
    set_variables(VIRGIL_BRIDGE="juliacall")
    with pytest.raises(JuliaError, match="VIRGIL_BRIDGE=juliacall.*empty intersection"):
        get_installation()


def test_get_installation_uses_juliacall_with_specified_project(
    julia_project, set_variables, julia_executable
):
    set_variables(PYTHON_JULIAPKG_PROJECT=julia_project, PYTHON_JULIAPKG_EXE=julia_executable)
    installation = get_installation()
    assert (installation.bridge, installation.project) == ("juliacall", str(julia_project))
    assert load_cached_installation() == installation


def test_get_installation_retains_juliacall_without_network(
    julia_project, set_variables, julia_executable, refusing_server
):
    set_variables(PYTHON_JULIAPKG_PROJECT=julia_project, PYTHON_JULIAPKG_EXE=julia_executable)
    expected = get_installation()
    set_variables(PYTHON_JULIAPKG_OFFLINE="no", JULIA_PKG_SERVER=refusing_server)
    assert get_installation(force=True) == expected == load_cached_installation()
    assert expected.bridge == "juliacall"


@pytest.mark.parametrize("cause", ["cannot be reached", "download failed"])
def test_resolve_environment_preserves_packages_on_failure(
    cause, resolved_project, set_variables, capsys
):
    if cause == "download failed":
        set_variables(JULIA_PKG_SERVER="")  # skips the connection check, so that the launcher fails
    contents = {file: file.read_bytes() for file in resolved_project.glob("*.toml")}
    assert environment.resolve_environment(force=True)[1] == str(resolved_project)
    assert {file: file.read_bytes() for file in resolved_project.glob("*.toml")} == contents
    assert re.search(f"Keeping the installed.*{cause}.*\n.*virgil setup", capsys.readouterr().err)


def test_resolve_environment_raises_on_unsupported_turing(resolved_project):
    manifest = resolved_project / "Manifest.toml"
    old_digest = environment.compute_environment_digest(resolved_project)
    manifest.write_text(manifest.read_text().replace("0.49.1", "0.50.0"))
    assert environment.compute_environment_digest(resolved_project) != old_digest
    with pytest.raises(JuliaError, match="cannot be reached"):
        environment.resolve_environment(force=False)


def test_resolve_environment_reuses_project_for_second_copy(
    resolved_project, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(environment, "REQUIREMENTS_PATH", shutil.copy(REQUIREMENTS_PATH, tmp_path))
    assert environment.resolve_environment(force=False)[1] == str(resolved_project)
    assert "could not be updated" not in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["fit.py"], ["-m", "fit"], ["-c", "import fit"]])
def test_find_requirement_files_ignores_script_directory(arguments, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "juliapkg.json").write_text("{not json")
    (tmp_path / "other" / "juliapkg.json").write_text('{"julia": "0.7"}')
    (tmp_path / "fit.py").write_text(
        "from virgil.runtime.environment import *\nprint(*find_requirement_files(True), sep='\\n')"
    )
    result = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    files = [Path(line) for line in result.stdout.splitlines()]
    assert result.stderr == "" and files[0] == REQUIREMENTS_PATH
    assert "juliacall" in {file.parent.name for file in files}
    assert not any(file.is_relative_to(tmp_path) for file in files)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"packages": ["Turing"]}', b"\xff\x00\xfe"])
def test_find_requirement_files_warns_on_malformed_file(content, monkeypatch, tmp_path, capsys):
    expected = environment.find_requirement_files()
    (tmp_path / "juliapkg.json").write_bytes(content)
    monkeypatch.syspath_prepend(tmp_path)
    assert environment.find_requirement_files(warn=True) == expected
    assert f"Ignoring {tmp_path / 'juliapkg.json'}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("installed_version", "allows_untested"), [(None, False), ("1.12.5", False), ("1.13.6", True)]
)
def test_find_or_install_tested_julia_never_downloads_untested_version(
    installed_version, allows_untested, monkeypatch
):
    def find_julia(compat, prefix, install=False):
        return compat if install else ("julia", juliapkg_adapter.Version.parse(installed_version))

    monkeypatch.setattr(juliapkg_adapter, "find_julia", find_julia)
    accepted_versions = juliapkg_adapter.Compat.parse(
        json.loads(REQUIREMENTS_PATH.read_bytes())["julia"]
    )
    compat = juliapkg_adapter.find_or_install_tested_julia(accepted_versions, "", install=True)
    assert juliapkg_adapter.Version.parse("1.12.7") in compat
    assert (juliapkg_adapter.Version.parse("1.13.6") in compat) == allows_untested


@pytest.mark.parametrize(
    ("system", "machine", "command"), [("Darwin", "arm64", "curl"), ("Windows", "AMD64", "winget")]
)
def test_get_installation_raises_on_platform_without_conda_julia(
    system, machine, command, conda_channel, monkeypatch
):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    with pytest.raises(JuliaError, match=f"none for {system}.*`{command} .*`juliaup add 1.12`"):
        get_installation()


def test_run_step_decodes_and_logs_utf8_in_any_locale(set_variables):
    set_variables(LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0", PYTHONIOENCODING="cp1252")
    source = r"print('  Zo\xeb'); raise SystemExit('ERROR: no \u03bb')"
    with pytest.raises(JuliaError, match="no λ") as error:
        run_step("Testing", [sys.executable, "-c", source])
    assert read_log(str(error.value)) == "  Zoë\nERROR: no λ\n"


def test_load_cached_installation_ignores_deleted_julia(set_variables, julia_executable):
    set_variables(PYTHON_JULIAPKG_EXE=julia_executable)
    installation = get_installation()
    get_record_path().write_text(
        get_record_path().read_text().replace(installation.library, "missing.so")
    )
    assert load_cached_installation() is None


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"VIRGIL_BRIDGE": "pyjulia"}, "must be 'juliacall' or 'embedded'"),
        ({"PYTHON_JULIAPKG_EXE": "no-such-julia"}, "no-such-julia is not a working Julia"),
        ({"VIRGIL_CACHE_DIR": __file__}, "Set VIRGIL_CACHE_DIR"),
    ],
)
def test_setup_command_reports_invalid_setting(
    set_variables, monkeypatch, capsys, variables, message
):
    set_variables(**variables)
    monkeypatch.setattr(sys, "argv", ["virgil", "setup"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(SystemExit, match="1"):
        main()
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_info_command_does_not_install_julia(set_variables):
    assert "not set up" in CliRunner().invoke(app, ["info"]).output


def test_info_command_reports_running_julia(julia_executable):
    info = virgil.runtime_info()
    assert Path(info["package"]) == JULIA_PACKAGE_PATH
    assert info["bridge"] == os.getenv("VIRGIL_BRIDGE", info["bridge"])
    assert "nutpie" in info["engines"]
    report = CliRunner().invoke(app, ["info"]).output
    assert all(value in report for value in (info["bridge"], info["julia"], julia_executable))


def test_juliapkg_parses_virgil_requirements(monkeypatch, tmp_path):
    """As `import juliacall` does in a checkout, with another copy of virgil installed."""
    from juliapkg import deps
    from juliapkg.compat import Compat, Version

    installed_copy = tmp_path / "virgil"
    installed_copy.mkdir()
    shutil.copy(REQUIREMENTS_PATH, installed_copy)
    entries = [entry for entry in sys.path if not Path(entry, "juliapkg.json").exists()]
    monkeypatch.setattr(sys, "path", [str(REQUIREMENTS_PATH.parent), *entries, str(tmp_path)])
    compat, packages = deps.find_requirements()
    packages = {package.name: package for package in packages}
    project = tomllib.loads((JULIA_PACKAGE_PATH / "Project.toml").read_text())
    assert Version.parse("1.11.0") in compat and Version.parse("1.10.4") not in compat
    virgil_spec = packages["Virgil"]
    assert (virgil_spec.uuid, Path(virgil_spec.path), virgil_spec.dev) == (
        project["uuid"],
        JULIA_PACKAGE_PATH,
        True,
    )
    assert {"PythonCall", "ForwardDiff", "Turing"} <= packages.keys()
    for name in json.loads(REQUIREMENTS_PATH.read_bytes())["packages"].keys() - {"Virgil"}:
        assert packages[name].version
    for name in project.get("weakdeps", {}).keys() & packages.keys():
        assert packages[name].uuid == project["weakdeps"][name]
        assert Compat.parse(packages[name].version) & Compat.parse(project["compat"][name])
