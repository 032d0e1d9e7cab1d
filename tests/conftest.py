import os
from pathlib import Path

import pytest

os.environ["PYTHON_JULIAPKG_OFFLINE"] = "yes"
os.environ.setdefault("MPLBACKEND", "Agg")
# The test processes share the cores, so idle threads must sleep instead of spinning.
os.environ.setdefault("JULIA_THREAD_SLEEP_THRESHOLD", "0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).resolve().parents[1]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))

# Either bridge then takes its other packages from this environment, and Virgil from the checkout.
if JULIA_PROJECT := os.getenv("VIRGIL_TEST_JULIA_PROJECT"):
    os.environ["PYTHON_JULIACALL_PROJECT"] = os.path.abspath(JULIA_PROJECT)
    os.environ.setdefault("PYTHON_JULIACALL_EXE", "julia")

pytest_plugins = ["tests.support.fixtures"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.getenv("VIRGIL_TEST_SLOW"):
        pytest.skip("slow; set VIRGIL_TEST_SLOW=1")


def pytest_report_header():
    bridge = os.getenv("VIRGIL_BRIDGE") or ("juliacall" if JULIA_PROJECT else "default")
    return f"virgil: {bridge} bridge, Julia environment: {JULIA_PROJECT or 'none'}"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real observations, which is not part of the repository."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def julia_project():
    """A Julia environment that holds the real PythonCall, ForwardDiff and Turing."""
    if not JULIA_PROJECT:
        pytest.skip("VIRGIL_TEST_JULIA_PROJECT names no environment with PythonCall and Turing")
    return Path(JULIA_PROJECT).absolute()
