"""Run each side of a comparison in a separate interpreter, and publish the tables."""

import json
import os
import re
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"
PAGE_PATH = ROOT / "docs" / "benchmarks.md"
PEER_REQUIREMENTS = {
    "virgil-astro": ["virgil-astro[orbits]==0.4.1"],
    "pmoired": ["pmoired"],
    "frank": ["frank"],
    # The release on PyPI has no temperature law.
    "oimodeler": ["git+https://github.com/oimodeler/oimodeler@7da50eeb3484"],
    "orbitize": ["orbitize"],
}
RUNNER_SOURCE = """
import importlib, json, pathlib, sys
module, name = sys.argv[1].rsplit(".", 1)
result = getattr(importlib.import_module(module), name)(**json.load(sys.stdin))
pathlib.Path("result.json").write_text(json.dumps(result, default=lambda x: x.tolist()))
"""


def get_interpreter(side: str) -> Path:
    """Return the interpreter for "virgil" or for a peer, which is installed on first use."""
    if side == "virgil":
        return Path(sys.executable)
    directory = (
        Path(os.getenv("VIRGIL_BENCHMARK_PEERS") or user_cache_path("virgil") / "peers") / side
    )
    python, marker_path = directory / "bin" / "python", directory / "installed"
    if not marker_path.exists():
        print(f"Installing {side} in {directory}", file=sys.stderr)
        venv.create(directory, clear=True, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *PEER_REQUIREMENTS[side]], check=True
        )
        marker_path.touch()
    return python


def run_side(
    side: str, function: str, /, environment: Mapping[str, str] | None = None, **arguments: Any
) -> Any:
    """Call `function` ("module.name" in sides/) in a new process, with JSON input and output."""
    # virgil-astro also imports as `virgil`, so the checkout must not be on a peer's path.
    python_path = [ROOT / "benchmarks" / "sides", *[ROOT] * (side == "virgil")]
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(
            [get_interpreter(side), "-c", RUNNER_SOURCE, function],
            input=json.dumps(arguments, default=str).encode(),
            stdout=sys.stderr,
            cwd=directory,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(str, python_path)),
                **(environment or {}),
            },
            check=True,
        )
        return json.loads(Path(directory, "result.json").read_text())


def format_number(number: float) -> str:
    """Format `number` with three significant digits and no exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Format a Markdown table."""
    cells = [[format_number(x) if isinstance(x, float) else str(x) for x in row] for row in rows]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish_table(name: str, text: str) -> None:
    """Write `text` between the markers for `name` in docs/benchmarks.md."""
    block_pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, block_count = block_pattern.subn(
        lambda match: f"{match[1]}\n{text}\n\n{match[2]}", PAGE_PATH.read_text()
    )
    if block_count != 1:
        raise ValueError(
            f"{PAGE_PATH} must have one block marked <!-- {name} -->, got {block_count}"
        )
    PAGE_PATH.write_text(page)
