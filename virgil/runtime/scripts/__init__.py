"""Installation scripts, run in subprocesses to isolate the user's event loop and output."""

import sys
from pathlib import Path


def get_script_command(name: str) -> list[str]:
    """Return the command that runs the script `name` of this package."""
    return [sys.executable, "-P", str(Path(__file__).with_name(f"{name}.py"))]
