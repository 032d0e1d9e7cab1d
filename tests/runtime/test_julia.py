"""The Julia package's tests, run with the Julia that virgil uses and with no registry."""

import os
import subprocess
import sys

from virgil.runtime.installation_cache import get_installation
from virgil.runtime.paths import JULIA_PACKAGE_PATH


def test_julia_test_suite_passes():
    installation = get_installation()
    result = subprocess.run(
        [
            installation.executable,
            f"--project={installation.project or JULIA_PACKAGE_PATH}",
            "--startup-file=no",
            "--threads=2",
            JULIA_PACKAGE_PATH / "test" / "runtests.jl",
        ],
        env={
            **os.environ,
            "JULIA_LOAD_PATH": os.pathsep.join([str(JULIA_PACKAGE_PATH), "@", "@stdlib"]),
            "JULIA_PYTHONCALL_EXE": sys.executable,
        },
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Test Summary" in result.stdout
