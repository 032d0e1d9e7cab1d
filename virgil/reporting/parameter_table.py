"""The table of one fit's or one posterior's parameters."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from virgil.errors import VirgilError
from virgil.inference.result import format_columns, format_value_and_error
from virgil.parameters.paths import build_unknown_path_error

from .formats import (
    WritableTable,
    collapse_whitespace,
    escape_latex,
    format_csv,
    format_tabular,
)

MAX_PRINTED_ARRAY_SIZE = 8

type Column = tuple[str, Callable[[Row], str]]
"""A header, and the function that formats each row's cell."""


@dataclass(frozen=True)
class Row:
    """The estimate of one scalar parameter.

    A number that does not apply, such as the R-hat of a fit, is NaN.

    Parameters
    ----------
    name : str
        The parameter's label, such as "rim.az_amps[0]".
    variable : str
        The label without its index.
    unit : str
        Unit of `value`, `error`, `low`, `high` and `truth`.
    prior : str
        The prior as text, or "derived".
    value : float
        The best-fitting value, or the posterior median.
    error : float
        The standard error, or the posterior standard deviation.
    low, high : float, default NaN
        Limits of the central 68% interval.
    r_hat : float, default NaN
        The R-hat convergence diagnostic.
    ess : float, default NaN
        The effective sample size.
    truth : float, default NaN
        The true value, if `table` was given one.
    note : str, default ""
        A remark, such as that the value is at a bound.
    mode : int, optional
        Index of the mode that the row describes, if the posterior has several.
    weight : float, default NaN
        That mode's fraction of the draws.
    """

    name: str
    variable: str
    unit: str
    prior: str
    value: float
    error: float
    low: float = math.nan
    high: float = math.nan
    r_hat: float = math.nan
    ess: float = math.nan
    truth: float = math.nan
    note: str = ""
    mode: int | None = None
    weight: float = math.nan

    def shown(self, number: float) -> str:
        """Format a number to the precision of two significant figures of `error`.

        Parameters
        ----------
        number : float
            A value in the row's unit.

        Returns
        -------
        str
            The rounded number; empty if it is not finite.
        """
        return format_value_and_error(number, self.error)[0] if math.isfinite(number) else ""

    @property
    def shown_error(self) -> str:
        """`error` formatted to two significant figures."""
        return format_value_and_error(self.value, self.error)[1]


def _format_finite(number: float, spec: str) -> str:
    return format(number, spec) if math.isfinite(number) else ""


@dataclass(frozen=True, repr=False)
class ParameterTable(WritableTable):
    """Parameter estimates with their units and priors, as `virgil.table` returns them.

    It prints as text, iterates over its rows, and `table[name]` is a `Row`. A posterior with
    several modes has rows for each: `table[name]` is then the row of the mode with the largest
    weight, and `table[name, mode]` that of any mode.

    Parameters
    ----------
    rows : tuple of Row
        A row for each scalar parameter of each mode.
    lines : tuple of str, default ()
        The footer: χ² by observable, and any warnings.
    """

    rows: tuple[Row, ...]
    lines: tuple[str, ...] = ()

    def __getitem__(self, key: str | tuple[str, int]) -> Row:
        name, mode = key if isinstance(key, tuple) else (key, None)
        if mode is not None and mode not in (modes := sorted({row.mode or 0 for row in self})):
            raise VirgilError(f"mode must be one of {modes}, got {mode!r}")
        for row in self:
            if row.name == name and mode in (None, row.mode or 0):
                return row
        raise build_unknown_path_error(
            str(name), [row.name for row, _ in self._iterate_printed_rows()]
        )

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def _has_column(self, column: str) -> bool:
        return any(math.isfinite(getattr(row, column)) for row in self)

    def _iterate_printed_rows(self) -> Iterator[tuple[Row, int]]:
        """Yield (row, 1) for each row, but only (first row, size) for a long array."""
        for _, group in itertools.groupby(self.rows, lambda row: (row.mode, row.variable)):
            rows = list(group)
            if len(rows) > MAX_PRINTED_ARRAY_SIZE:
                yield rows[0], len(rows)
            else:
                yield from ((row, 1) for row in rows)

    def _format_cells(self, columns: list[Column], escape: Callable[[str], str]) -> list[list[str]]:
        """Format the header and the rows: name, `columns`, unit and prior."""
        cells = [["parameter", *(header for header, _ in columns), "unit", "prior"]]
        mode, padding = None, [""] * (len(columns) - 1)
        for row, count in self._iterate_printed_rows():
            if row.mode != mode:
                mode = row.mode
                cells.append([escape(f"Mode {mode} ({row.weight:.1%})"), *padding, "", "", ""])
            if count == 1:
                name, numbers = row.name, [format_cell(row) for _, format_cell in columns]
            else:
                name, numbers = row.variable, [f"{count} values", *padding]
            prior = f"{row.prior}; {row.note}" if row.note and count == 1 else row.prior
            cells.append([escape(name), *numbers, escape(row.unit), escape(prior)])
        return cells

    def __repr__(self) -> str:
        columns: list[Column] = [
            ("median" if self._has_column("low") else "value", lambda row: row.shown(row.value)),
            ("", lambda row: "±"),
            ("error", lambda row: row.shown_error),
        ]
        optional_columns: dict[str, Column] = {
            "truth": ("truth", lambda row: row.shown(row.truth)),
            "low": ("68% interval", lambda row: f"{row.shown(row.low)} to {row.shown(row.high)}"),
            "r_hat": ("R-hat", lambda row: _format_finite(row.r_hat, ".3f")),
            "ess": ("ESS", lambda row: _format_finite(row.ess, ".0f")),
        }
        extra_columns = [
            column for name, column in optional_columns.items() if self._has_column(name)
        ]
        cells = self._format_cells(columns + extra_columns, collapse_whitespace)
        body = format_columns(cells, "<><<" + ">" * len(extra_columns) + "<<")
        return "\n".join([body, "", *self.lines]).rstrip()

    def to_csv(self) -> str:
        """Format the table as CSV, at full precision and with every element of a long array.

        Returns
        -------
        str
            The CSV text. A string that a spreadsheet would evaluate is prefixed with an apostrophe.
        """
        optional_columns = filter(self._has_column, ("low", "high", "r_hat", "ess", "truth"))
        columns = ["name", "value", "error", *optional_columns, "unit", "prior", "note"]
        columns += ["mode", "weight"] * self._has_column("weight")
        records = ([getattr(row, name) for name in columns] for row in self)
        return format_csv([["parameter", *columns[1:]], *records])

    def to_latex(self) -> str:
        """Format the table as LaTeX that needs no package.

        Returns
        -------
        str
            A `tabular` environment, followed by `lines` as comments.
        """
        columns: list[Column] = [("value", format_latex_estimate)]
        if self._has_column("truth"):
            columns.append(("truth", lambda row: _format_latex_math(row.shown(row.truth))))
        header, *body = self._format_cells(columns, escape_latex)
        alignment = f"l{'c' * len(columns)}ll"
        return format_tabular(alignment, map(str.capitalize, header), body, self.lines)


def _format_latex_math(text: str) -> str:
    """Convert `text` to math mode, with a power of ten for each exponent such as "e-08"."""
    text = re.sub(r"e([+-]\d+)", lambda match: rf" \times 10^{{{int(match[1])}}}", text)
    return f"${text}$" if text else ""


def format_latex_estimate(row: Row) -> str:
    """Format the value with its 68% interval, or else with its error."""
    text = row.shown(row.value)
    if math.isfinite(row.low):
        upper_error, lower_error = row.shown(row.high - row.value), row.shown(row.value - row.low)
        text = f"{{{text}}}^{{+{upper_error}}}_{{-{lower_error}}}"
    elif math.isfinite(row.error):
        text += rf" \pm {row.shown_error}"
    return _format_latex_math(text)
