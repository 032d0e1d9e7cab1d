"""Julia together with Python's libraries, threads, signals and child processes, on each bridge."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from virgil.runtime import session, signals
from virgil.runtime.installation_cache import get_installation

SCENARIOS_PATH = Path(__file__).parents[1] / "support" / "process_scenarios.py"


@pytest.fixture(params=["embedded", "juliacall"])
def bridge(request):
    if request.param == "juliacall":
        request.getfixturevalue("julia_project")
    return request.param


def run_scenario(scenario, bridge, **variables):
    result = subprocess.run(
        [sys.executable, SCENARIOS_PATH, scenario],
        env={**os.environ, "VIRGIL_BRIDGE": bridge, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert "finished" in result.stdout and "panicked" not in result.stderr
    return result.stdout


def test_import_does_not_start_julia():
    source = """if True:
        import sys, virgil, virgil.cli
        assert virgil.runtime.session.SESSION._julia is None
        assert not {"juliacall", "juliapkg", "rattler"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", source], check=True)


def test_session_starts_after_other_libraries(bridge):
    assert "printed from Julia" in run_scenario(
        "run_libraries_first", bridge, JULIA_NUM_THREADS="2"
    )


def test_session_starts_on_temporary_thread(bridge):
    run_scenario("run_julia_first_on_temporary_thread", bridge, JULIA_NUM_THREADS="1")


@pytest.mark.parametrize("handle_signals", ["no", "yes"])
def test_session_adopts_imported_juliacall(julia_project, handle_signals):
    run_scenario("run_juliacall_first", "juliacall", PYTHON_JULIACALL_HANDLE_SIGNALS=handle_signals)


def test_forward_console_event_handles_only_ctrl_c(monkeypatch):
    raised_signals = []
    monkeypatch.setattr(signal, "raise_signal", raised_signals.append)
    assert [signals.forward_console_event(event) for event in (0, 1, 2)] == [True, False, False]
    assert raised_signals == [signal.SIGINT]


def test_format_import_preserves_compiled_files_of_each_copy(tmp_path, monkeypatch):
    """Import two copies of a small package in turn, in the way that the bridge imports Virgil."""
    first_copy, second_copy = tmp_path / "first", tmp_path / "second"
    (first_copy / "src").mkdir(parents=True)
    (first_copy / "Project.toml").write_text(f'name = "Small"\nuuid = "{uuid.UUID(int=1)}"\n')
    (first_copy / "src" / "Small.jl").write_text("module Small end")
    shutil.copytree(first_copy, second_copy)
    command = [get_installation().executable, f"--project={tmp_path}", "--startup-file=no", "-e"]
    monkeypatch.setenv("JULIA_DEPOT_PATH", f"{tmp_path / 'depot'}{os.pathsep}")

    def import_copy(package_directory):
        monkeypatch.setattr(session, "JULIA_PACKAGE_PATH", package_directory)
        source = f"""
            pushfirst!(LOAD_PATH, {session.format_julia_string(package_directory)})
            print(Base.isprecompiled(Base.identify_package("Small")))
            previous = copy(LOAD_PATH), Base.active_project()
            {session.format_import("Small")}
            @assert previous == (LOAD_PATH, Base.active_project())"""
        return subprocess.check_output([*command, source], encoding="utf-8")

    assert list(map(import_copy, (first_copy, second_copy, first_copy))) == [
        "false",
        "false",
        "true",
    ]
