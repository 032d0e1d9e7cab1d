"""Parse a uv table saved as text, whatever its separator, header and comments."""

import bz2
import gzip
import json
import lzma
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from virgil.data.contents import Columns
from virgil.errors import VirgilError

from ..fits_file import check_byte_count
from ..unit_patterns import find_scale
from .columns import (
    UNIT_SCALES,
    ColumnTitle,
    has_visibilities,
    parse_header_dict,
    parse_title,
    resolve_w_column,
)

OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
STANDARD_ORDER = ("u", "v", "re", "im", "weight")

NUMBER_PATTERN = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eEdD][-+]?\d+)?"
# A word and the brackets that follow it.
TITLE_PATTERN = re.compile(r"""[^\s,;|"'\[(]+(?: ?(?:\[[^\]]*\]|\([^)]*\)))*""")
SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)")  # not a comment
LABEL_PATTERN = re.compile(r"^[# |]*(\w+:\s*)?")  # as in "# Columns: u v ..."
DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d,])")  # no thousands separator
MISSING_VALUES = ("", "na", "n/a")


def read_columns(path: Path) -> tuple[Columns, dict[str, str], str]:
    """Return the columns and their units by name, and the header text."""
    lines = (
        SPREADSHEET_ERROR.sub("nan", _read_text(path)).replace("\N{MINUS SIGN}", "-").split("\n")
    )
    start = next((n for n, line in enumerate(lines) if _is_data(line)), None)
    if start is None:
        raise VirgilError("found no rows of numbers; expected u, v, Re, Im and weight.")
    header = lines[:start]
    header_lines = {line.strip() for line in header}  # repeated in concatenated tables
    rows = {
        line_number: row
        for line_number, line in enumerate(lines[start:], start + 1)
        if (row := line.split("#")[0].strip(" |")).strip("\t,; ")
        and line.strip() not in header_lines
    }
    separator = _detect_separator(rows[start + 1])
    titles = _find_titles(header, _split_cells(rows[start + 1], separator), separator)
    indices = {
        title.name: k for k, title in enumerate(titles) if title.name not in ("", "w", "spw")
    }
    table = _parse_rows(rows, separator, list(indices.values()))
    units = {name: titles[index].unit for name, index in indices.items()}
    return dict(zip(indices, table.T, strict=True)), units, "\n".join(header)


def _read_text(path: Path) -> str:
    opener, text = OPENERS.get(path.suffix.lower(), open), ""
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        while chunk := file.read(2**26):
            text += chunk
            check_byte_count(max(len(text), path.stat().st_size))
    if "\0" in text:
        raise VirgilError("not UTF-8 text. Save it as UTF-8, or name it .gz, .bz2, .xz or .npz.")
    return text


def _is_data(line: str) -> bool:
    """Whether a line is mostly numeric, so that a malformed first row is not read as a header."""
    if line.lstrip().startswith("{"):
        return False
    words = re.findall(r"""[^\s,;|"']+""", line.split("#")[0])
    numeric_count = sum(bool(re.fullmatch(rf"{NUMBER_PATTERN}|nan", word, re.I)) for word in words)
    digit_word_count = sum(any(map(str.isdigit, word)) for word in words)
    return (
        numeric_count >= 3 and 2 * numeric_count > len(words) or digit_word_count == len(words) >= 4
    )


def _detect_separator(row: str) -> str | None:
    """Return the cell separator, or None for whitespace."""
    for separator in ";|\t,":
        if row.strip().count(separator) >= 2:
            has_spaces = (
                separator in "\t," and len(re.findall(r"\d +[-+\d]", row)) >= (separator == ",") + 1
            )
            return None if has_spaces else separator
    return None


def _split_cells(row: str, separator: str | None) -> list[str]:
    return [cell.strip(" \"'") for cell in row.split(separator)]


def _find_titles(header: list[str], cells: list[str], separator: str | None) -> list[ColumnTitle]:
    """Return the titles from the last header line that names the columns, else `STANDARD_ORDER`."""
    column_count = max(index + 1 for index, cell in enumerate(cells) if cell)
    titles = [ColumnTitle(name) for name in STANDARD_ORDER]
    unreadable_line = None
    for line in (LABEL_PATTERN.sub("", line).rstrip(" |\t,;") for line in header):
        candidates = _split_titles(line, column_count, separator)
        if matches := [candidate for candidate in candidates if has_visibilities(candidate)]:
            titles = next((x for x in matches if column_count <= len(x) <= len(cells)), matches[-1])
            unreadable_line = ""
        elif _is_unit_row(
            units := [x.strip("[]()") for x in _split_cells(line, separator)], titles
        ):
            units += [""] * (len(titles) - len(units))
            titles = [
                ColumnTitle(x.name, unit or x.unit) for x, unit in zip(titles, units, strict=True)
            ]
        elif unreadable_line is None and any(
            _has_unusual_order(x, column_count) for x in candidates
        ):
            unreadable_line = line
    if unreadable_line:
        raise VirgilError(
            f"the header {unreadable_line[:80]!r} names neither Re and Im, nor amplitude and phase."
        )
    names = [title.name for title in titles if title.name]
    if not column_count <= len(titles) <= len(cells):
        raise VirgilError(
            f"the rows have {column_count} columns, where {', '.join(names)} are expected. "
            "A header line can name the columns, in any order."
        )
    if repeated_names := [name for name in names if name != "w" and names.count(name) > 1]:
        raise VirgilError(f"the header names more than one column {repeated_names[0]}.")
    return resolve_w_column(titles)


def _split_titles(line: str, column_count: int, separator: str | None) -> list[list[ColumnTitle]]:
    """Return the candidate parses of a header line, the most literal first."""
    if line.startswith("{"):
        with suppress(ValueError):
            return [parse_header_dict(json.loads(line))]
    words = [parse_title(word) for word in TITLE_PATTERN.findall(line)]
    cells = [parse_title(cell) for cell in _split_cells(line, separator)] if separator else words
    return [cells, words[-column_count:], [title for title in words if title.name]]


def _is_unit_row(cells: list[str], titles: list[ColumnTitle]) -> bool:
    units = {title.name: cell for title, cell in zip(titles, cells, strict=False)}
    is_length = (find_scale(units.get(name, ""), UNIT_SCALES[name]) for name in ("u", "v"))
    return len(cells) <= len(titles) and all(is_length)


def _has_unusual_order(titles: list[ColumnTitle], column_count: int) -> bool:
    """Whether `titles` are a header of u, v and columns that are not in `STANDARD_ORDER`."""
    names = [title.name for title in titles]
    is_standard_order = all(
        name in ("", standard_name)
        for name, standard_name in zip(names, STANDARD_ORDER, strict=False)
    )
    return len(names) == column_count and {"u", "v"} <= set(names) and not is_standard_order


def _parse_rows(
    rows: dict[int, str], separator: str | None, column_indices: list[int]
) -> np.ndarray:
    try:
        table = np.loadtxt(list(rows.values()), delimiter=separator, quotechar='"', ndmin=2)
        return table[:, column_indices]
    except ValueError:
        pass  # decimal commas, strings, empty cells or an error: parse line by line
    column_count, values = len(_split_cells(next(iter(rows.values())), separator)), []
    text = "\n".join(rows.values())
    has_decimal_commas = (
        separator != "," and "." not in text and DECIMAL_COMMA.search(text) is not None
    )
    for line_number, row in rows.items():
        cells = _split_cells(row, separator)
        if len(cells) <= max(column_indices) or any(cells[column_count:]):
            raise VirgilError(f"line {line_number} has {len(cells)} columns, not {column_count}.")
        values.append(
            [
                _parse_number(cells[index], line_number, has_decimal_commas)
                for index in column_indices
            ]
        )
    return np.array(values)


def _parse_number(cell: str, line_number: int, has_decimal_commas: bool) -> float:
    if cell.lower() in MISSING_VALUES:
        return np.nan
    try:
        if not has_decimal_commas and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
            raise ValueError  # a thousands separator, or a decimal comma?
        return float(re.sub("[dD]", "e", cell).replace(",", "."))
    except ValueError:
        raise VirgilError(
            f"line {line_number} has {cell[:40]!r} where a number, such as 1234.5, is expected. "
            "Start a comment with #."
        ) from None
