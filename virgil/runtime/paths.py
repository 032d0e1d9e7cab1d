"""The paths of the Julia package and of the cache, and the digest that names cache entries."""

import hashlib
import os
from pathlib import Path

import platformdirs

# A wheel has the Julia files inside the Python package; a checkout has them beside it.
_PYTHON_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PYTHON_PACKAGE if (_PYTHON_PACKAGE / "julia").is_dir() else _PYTHON_PACKAGE.parent

JULIA_PACKAGE_PATH = _ROOT / "julia"
REQUIREMENTS_PATH = _ROOT / "juliapkg.json"


def get_cache_directory() -> Path:
    """Return the directory for installation records, logs and conda-forge's Julia."""
    directory = os.getenv("VIRGIL_CACHE_DIR") or platformdirs.user_cache_dir("virgil-julia")
    return Path(directory).absolute()


def compute_digest(*values: object) -> str:
    """Return 16 hexadecimal digits that identify the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
