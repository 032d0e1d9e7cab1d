"""Every Python example in the README and the docs runs."""

import os
import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CODE_BLOCK_PATTERN = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
TURING_MARKER = "<!-- needs Turing -->"
SLOW_MARKER = "<!-- slow -->"
JULIACALL_MARKER = "<!-- needs juliacall -->"

PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
    if CODE_BLOCK_PATTERN.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch, request):
    """The blocks of a page share a namespace. A marker applies to all later blocks."""
    import matplotlib.pyplot as plt

    import virgil

    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for block in CODE_BLOCK_PATTERN.finditer(text):
        preceding_text = text[: block.start(2)]
        if SLOW_MARKER in preceding_text and not os.getenv("VIRGIL_TEST_SLOW"):
            break
        if "data/" in block[2] and not (tmp_path / "data").exists():
            (tmp_path / "data").symlink_to(request.getfixturevalue("shared_data"))
        if TURING_MARKER in preceding_text or JULIACALL_MARKER in preceding_text:
            request.getfixturevalue("julia_project")
        if JULIACALL_MARKER in preceding_text and virgil.runtime_info()["bridge"] != "juliacall":
            pytest.skip("the rest of the page needs the juliacall bridge")
        # Leading newlines make traceback line numbers match the page.
        source = "\n" * preceding_text.count("\n") + textwrap.dedent(block[2])
        exec(compile(source, str(page), "exec"), namespace)
