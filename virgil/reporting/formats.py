"""The text, CSV and LaTeX output of tables."""

import csv
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from virgil.atomic import PathLike, write_atomically
from virgil.errors import VirgilError

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # else options of a preceding \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class WritableTable(ABC):
    """A table that prints as text, and converts to CSV and LaTeX."""

    @abstractmethod
    def to_csv(self) -> str:
        """Format the table as CSV.

        Returns
        -------
        str
            The CSV text.
        """

    @abstractmethod
    def to_latex(self) -> str:
        """Format the table as LaTeX.

        Returns
        -------
        str
            A `tabular` environment.
        """

    def write(self, path: PathLike) -> Path:
        """Write the table in the format that the suffix of `path` selects.

        Parameters
        ----------
        path : str or os.PathLike
            The output file, ending in .txt, .csv or .tex. An existing file is replaced.

        Returns
        -------
        pathlib.Path
            The path of the file.

        Raises
        ------
        VirgilError
            If `path` has any other suffix.
        """
        formatters = {".txt": lambda: f"{self}\n", ".csv": self.to_csv, ".tex": self.to_latex}
        path = Path(path).expanduser()
        if not (formatter := formatters.get(path.suffix.lower())):
            raise VirgilError(f"path must end in .txt, .csv or .tex, got {path.name!r}")
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(formatter(), encoding="utf-8", newline="")
        return path


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace or unprintable characters with one space."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def escape_latex(text: str) -> str:
    """Convert `text` to one line in which no character is special to LaTeX."""
    return collapse_whitespace(text).translate(LATEX_ESCAPES)


def format_csv(records: Iterable[Iterable[float | str]]) -> str:
    """Format `records` as CSV in which a spreadsheet evaluates no string as a formula."""
    stream = io.StringIO()
    csv.writer(stream).writerows(map(_escape_csv_cell, record) for record in records)
    return stream.getvalue()


def _escape_csv_cell(value: float | str) -> float | str:
    if isinstance(value, str):
        return "'" + value if value.startswith(FORMULA_PREFIXES) else value
    return "" if math.isnan(value) else value


def format_tabular(
    alignment: str, header: Iterable[str], body: list[list[str]], comments: Iterable[str]
) -> str:
    """Format escaped cells as a LaTeX `tabular`, followed by `comments`."""
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        " & ".join(header) + r" \\",
        r"\hline",
        *(" & ".join(cells) + r" \\" for cells in body),
        r"\hline",
        r"\end{tabular}",
        *(f"% {collapse_whitespace(comment)}" for comment in comments),
    ]
    return "\n".join(lines) + "\n"
