"""Check that different CPUs, two installs and the Julias named as arguments can share a depot.

Takes minutes. Needs an x86-64 CPU with AVX-512; `--cpu-target` emulates an older CPU.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from virgil.runtime.installation_cache import get_installation

ROOT = Path(__file__).resolve().parents[2]
CPU_TARGETS = "haswell,-rdrnd;skylake-avx512,clone_all"
FIT_SOURCE = """
import virgil as vg
scene = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(0.1, 3.0, 2.0))
best = vg.fit(scene, {"star.diam": vg.dist.Uniform(0.1, 3)}, vg.simulate(scene, "vlti", noise=None))
assert abs(best.values["star.diam"] - 1) < 1e-6
"""
JULIA_SOURCE = """
compiled = Base.isprecompiled(Base.identify_package("Virgil"))
using Virgil
print(compiled, " ", real(model(UniformDisk(1.0), [100.0], [30.0], 2e-6)[1]))
"""


def run_command(*command: object, cwd: Path, **environment: str) -> subprocess.CompletedProcess:
    environment = {**os.environ, "PYTHONPATH": str(cwd), **environment}
    process = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process


def is_compiled_by_fit(install: Path, julia: str, **environment: str) -> bool:
    """Run a fit, and return whether it had to compile the Julia package."""
    process = run_command(
        sys.executable, "-c", FIT_SOURCE, cwd=install, PYTHON_JULIAPKG_EXE=julia, **environment
    )
    return b"Compiling" in process.stderr


def check_shared_depot(directory: Path, julia: str, other_julias: list[str]) -> None:
    first_install, second_install = directory / "first", directory / "second"
    for install in first_install, second_install:
        for name in "virgil", "julia":
            shutil.copytree(ROOT / name, install / name)
        shutil.copy(ROOT / "juliapkg.json", install)
    os.environ["JULIA_DEPOT_PATH"] = f"{directory / 'depot'}:"
    os.environ["VIRGIL_CACHE_DIR"] = str(directory / "cache")
    os.environ["VIRGIL_BRIDGE"] = "embedded"
    os.environ["PYTHON_JULIAPKG_PROJECT"] = str(
        directory
    )  # both installs use one Julia environment

    assert is_compiled_by_fit(first_install, julia, JULIA_CPU_TARGET=CPU_TARGETS)
    values = []
    for cpu in "haswell", "skylake-avx512", "native":
        process = run_command(
            julia, "-C", cpu, "--project=julia", "-e", JULIA_SOURCE, cwd=first_install
        )
        is_compiled, value = process.stdout.decode().split()
        print(f"{cpu}: already compiled: {is_compiled}; V = {value}")
        assert is_compiled == "true"
        values.append(float(value))
    assert max(values) - min(values) < 1e-12

    assert is_compiled_by_fit(second_install, julia, VIRGIL_SKIP_WORKLOAD="1")
    for other_julia in other_julias:
        assert is_compiled_by_fit(first_install, other_julia)
    for install, executable in [
        (first_install, julia),
        (second_install, julia),
        *((first_install, other_julia) for other_julia in other_julias),
    ]:
        assert not is_compiled_by_fit(install, executable)
    print(f"Two installs and {1 + len(other_julias)} Julias share the depot; none compiles twice")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        check_shared_depot(Path(directory), get_installation().executable, sys.argv[1:])
