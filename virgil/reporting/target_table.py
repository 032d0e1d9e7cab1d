"""One table of many results, with a row for each target."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from virgil.errors import VirgilError
from virgil.inference.result import FitResult, format_columns

from .estimates import build_fit_table
from .formats import (
    WritableTable,
    collapse_whitespace,
    escape_latex,
    format_csv,
    format_tabular,
)
from .parameter_table import ParameterTable, Row, format_latex_estimate
from .truth import Truth


@dataclass(frozen=True, repr=False)
class TargetTable(WritableTable):
    """Estimates and χ² of several fits, with a row for each target.

    It prints as text, iterates over the targets, and `table[target]` is a `ParameterTable`.

    Parameters
    ----------
    tables : dict
        The `ParameterTable` of each target.
    fits : dict
        The `FitResult` of each target.
    """

    tables: Mapping[object, ParameterTable]
    fits: Mapping[object, FitResult]

    def __getitem__(self, target: object) -> ParameterTable:
        if target not in self.tables:
            raise VirgilError(f"target must be one of {list(self.tables)}, got {target!r}")
        return self.tables[target]

    def __iter__(self) -> Iterator[object]:
        return iter(self.tables)

    def _get_notes(self, target: object) -> list[str]:
        bound_notes = [f"{row.name} is {row.note}." for row in self.tables[target] if row.note]
        return bound_notes + self.fits[target].warnings()

    def _format_notes(self) -> list[str]:
        return [
            collapse_whitespace(f"{name}: {note}")
            for name in self
            for note in self._get_notes(name)
        ]

    def _format_cells(
        self, format_estimate: Callable[[Row], str], escape: Callable[[str], str], chi2_title: str
    ) -> list[list[str]]:
        """Format the header and the rows, omitting long arrays."""
        units = {
            row.name: row.unit
            for table in self.tables.values()
            for row, count in table._iterate_printed_rows()
            if count == 1
        }
        titles = (f"{name} ({unit})" if unit else name for name, unit in units.items())
        cells = [["target", *map(escape, titles), chi2_title]]
        for target, table in self.tables.items():
            estimates = {row.name: format_estimate(row) for row in table if row.name in units}
            chi2 = f"{self.fits[target].reduced_chi2:.3f}"
            cells.append([escape(str(target)), *(estimates.get(name, "") for name in units), chi2])
        return cells

    def __repr__(self) -> str:
        cells = self._format_cells(
            lambda row: f"{row.shown(row.value)} ± {row.shown_error}",
            collapse_whitespace,
            "reduced χ²",
        )
        body = format_columns(cells, "<" + ">" * (len(cells[0]) - 1))
        return "\n".join([body, "", *self._format_notes()]).rstrip()

    def to_csv(self) -> str:
        """Format every value and error at full precision, then χ² and the warnings, as CSV.

        Returns
        -------
        str
            The CSV text. A string that a spreadsheet would evaluate is prefixed with an apostrophe.
        """
        units = {row.name: row.unit for table in self.tables.values() for row in table}
        fields = ["value", "error"]
        if any(table._has_column("truth") for table in self.tables.values()):
            fields.append("truth")
        columns = [(name, field) for name in units for field in fields]
        titles = (
            (name if field == "value" else f"{name} {field}")
            + f" ({units[name]})" * bool(units[name])
            for name, field in columns
        )
        records: list[list[float | str]] = [
            ["target", *titles, "chi2", "dof", "reduced_chi2", "converged", "note"]
        ]
        for target, table in self.tables.items():
            rows, fit = {row.name: row for row in table}, self.fits[target]
            numbers = [getattr(rows.get(name), field, math.nan) for name, field in columns]
            numbers += [fit.chi2, fit.dof, fit.reduced_chi2, fit.converged]
            records.append([str(target), *numbers, " ".join(self._get_notes(target))])
        return format_csv(records)

    def to_latex(self) -> str:
        """Format the table as LaTeX that needs no package.

        Returns
        -------
        str
            A `tabular` environment, followed by the warnings as comments.
        """
        header, *body = self._format_cells(format_latex_estimate, escape_latex, r"$\chi^2_\nu$")
        alignment = "l" + "c" * (len(header) - 1)
        return format_tabular(alignment, ["Target", *header[1:]], body, self._format_notes())


def build_target_table(results: dict | list | tuple, truth: Truth = None) -> TargetTable:
    """Tabulate fits by key. The keys of a list are its target names if unique, else its indices."""
    fits: dict[Any, FitResult] = dict(results if isinstance(results, dict) else enumerate(results))
    if not fits:
        raise VirgilError(f"result must have at least one fit, got {results!r}")
    for key, fit in fits.items():
        if not isinstance(fit, FitResult):
            raise VirgilError(f"result[{key!r}] must be a result of fit, got {type(fit).__name__}")
    if not isinstance(results, dict):
        fits_by_name = {data.target: fit for fit in results for data in fit.posterior.data_sets[:1]}
        if len(fits_by_name) == len(fits):
            fits = fits_by_name
    return TargetTable({key: build_fit_table(fit, truth) for key, fit in fits.items()}, fits)
