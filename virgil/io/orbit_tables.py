"""Tables of radial velocities and positions: their columns, by the names that people give them."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from virgil.errors import VirgilError
from virgil.units import convert_units

from .dates import MJD_ZERO_POINT, convert_to_mjd

MAX_FILE_SIZE = 50_000_000
MISSING_VALUES = ("", "-", "--", "...", "NA", "N/A", "nan", "NaN")
UNIT_PATTERN = re.compile(r"(.*?)\s*[\[(]([^\])]*)[\])]")
"""A title with a unit in brackets, as in "RV [m/s]"."""
ZERO_POINT_PATTERN = re.compile(r"(?<!m)jd\D*-\s*(2[\d,]{6,8}(?:\.\d*)?)", re.IGNORECASE)
"""A title such as "HJD-2450000"."""
TITLE_PATTERN = re.compile(r"[^\s#,;|\[(]+(?: ?[\[(][^\])]*[\])])?")
DECIMAL_COMMA_PATTERN = re.compile(r"(?<=\d),(?=\d)")
DATE_PATTERN = r"[bh]?[mr]?jd(?:tdb|utc|obs)?\d*|m[bh]jd|date(?:obs)?|epoch|time|t|[bj]?year|yr"
ERROR = "(?:e|err|error|sig|sigma|unc|uncertainty)"


class ColumnSpec(NamedTuple):
    """A pattern for titles in lower case without punctuation, and the unit (None for labels)."""

    pattern: str
    unit: str | None


def _describe_quantity(name: str, error_name: str, pattern: str, unit: str) -> dict[str, Any]:
    error_pattern = f"{ERROR}(?:{pattern})|(?:{pattern}){ERROR}"
    return {name: ColumnSpec(pattern, unit), error_name: ColumnSpec(error_pattern, unit)}


VELOCITY = "(?:rv|vrad|vr|v|vel|velocity|radialvelocity|mnvel|value)"
COMMON_COLUMNS = {
    "mjd": ColumnSpec(DATE_PATTERN, None),
    "instrument": ColumnSpec("inst|instr|instrument|spectrograph|tel|telescope|source", None),
}
VELOCITY_COLUMNS = COMMON_COLUMNS | {
    "value": ColumnSpec(VELOCITY, "km/s"),
    "error": ColumnSpec(f"{ERROR}{VELOCITY}?|{VELOCITY}{ERROR}", "km/s"),
    "star": ColumnSpec("star|comp|component", None),
    "primary": ColumnSpec(f"{VELOCITY}[1a]|primary", "km/s"),
    "primary_error": ColumnSpec(f"{ERROR}{VELOCITY}?[1a]|{VELOCITY}[1a]{ERROR}", "km/s"),
    "secondary": ColumnSpec(f"{VELOCITY}[2b]|secondary", "km/s"),
    "secondary_error": ColumnSpec(f"{ERROR}{VELOCITY}?[2b]|{VELOCITY}[2b]{ERROR}", "km/s"),
}
POSITION_COLUMNS = COMMON_COLUMNS | {
    **_describe_quantity("dra", "dra_error", "dra|x|east|raoff|deltara|ra", "mas"),
    **_describe_quantity("ddec", "ddec_error", "ddec|y|north|decoff|deltadec|dec", "mas"),
    "correlation": ColumnSpec("corr|correlation|radeccorr", ""),
    **_describe_quantity("separation", "separation_error", "separation|sep|rho", "mas"),
    **_describe_quantity("pa", "pa_error", "pa|theta|positionangle", "deg"),
    "major": ColumnSpec(f"{ERROR}?maj(?:or)?{ERROR}?", "mas"),
    "minor": ColumnSpec(f"{ERROR}?min(?:or)?{ERROR}?", "mas"),
    "ellipse_pa": ColumnSpec("ellipse(?:pa|angle)|(?:pa|theta)(?:ellipse|maj|major)|phi", "deg"),
}


def read_columns(
    source: Any,
    specs: Mapping[str, ColumnSpec],
    columns: Mapping[str, str] | None,
    units: Mapping[str, str] | None,
    time_format: str | None,
) -> dict[str, np.ndarray]:
    """The columns of a file or a table that match `specs`, in their units; NaN where missing.

    `columns` gives the title, and `units` the unit, of any key of `specs`. "mjd" is required.
    """
    for label, mapping in (("columns", columns), ("units", units)):
        if unknown_names := set(mapping or ()) - specs.keys():
            raise VirgilError(
                f"the keys of {label} must be among {', '.join(specs)}, got {min(unknown_names)!r}"
            )
    table = _load_table(source)
    titles = _match_titles(table.colnames, specs, columns or {})
    if "mjd" not in titles:
        raise VirgilError(
            f"none of the columns {', '.join(table.colnames)} is named like a date: add a header "
            f'line, or pass columns={{"mjd": {table.colnames[0]!r}, ...}}'
        )
    date_title = titles.pop("mjd")
    result = {"mjd": _read_dates(table[date_title], date_title, time_format)}
    source_units = {
        name: (units or {}).get(name) or table[title].unit or _split_unit(title)[1]
        for name, title in titles.items()
    }
    for name, title in titles.items():
        if (unit := specs[name].unit) is None:
            result[name] = _read_labels(table[title])
            continue
        value_name = "value" if name == "error" else name.removesuffix("_error")
        source_unit = source_units[name] or source_units.get(value_name)
        result[name] = _read_numbers(table[title], title, source_unit, unit)
    return result


def _load_table(source: Any) -> Any:
    from astropy.table import Table

    if not isinstance(source, str | os.PathLike):
        try:
            is_frame = type(source).__name__ == "DataFrame"
            table = Table.from_pandas(source) if is_frame else Table(source)
        except TypeError, ValueError:
            raise VirgilError(f"source must be a path or a table, got {source!r}") from None
    else:
        table = _parse_file(Path(source).expanduser())
    if not len(table):
        raise VirgilError("the table has no rows")
    return table


def _parse_file(path: Path) -> Any:
    from astropy.io.ascii import InconsistentTableError

    try:
        if (size := path.stat().st_size) > MAX_FILE_SIZE:
            raise VirgilError(f"its size must be <= {MAX_FILE_SIZE:,} bytes, got {size:,}")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text or text.startswith(("SIMPLE  =", "<?xml")):
            raise VirgilError("it is not a UTF-8 text table; pass an astropy Table instead")
        return _parse_lines(text.replace("\N{MINUS SIGN}", "-").splitlines())
    except OSError as error:
        raise VirgilError(f"cannot read {path}: {error.strerror}") from None
    except InconsistentTableError:
        raise VirgilError(
            f"cannot read {path}: every row must have the same number of cells, and comments must "
            "start with #"
        ) from None
    except ValueError as error:
        raise VirgilError(f"cannot read {path}: {error}") from None


def _parse_lines(lines: list[str]) -> Any:
    from astropy.io import ascii

    if lines and lines[0].startswith("# %ECSV"):
        return ascii.read(lines, format="ecsv")
    # astropy would take the first comment for the header, and ", " for a space.
    rows = [line.partition("#")[0].strip(" |") for line in lines]
    rows = [row for row in rows if row.strip(" \t,;:|-=")]
    if not rows:
        raise VirgilError("it has no rows")
    delimiter = next((x for x in ";|,\t" if all(x in row for row in rows)), r"\s")
    if delimiter in ";\t":
        rows = [DECIMAL_COMMA_PATTERN.sub(".", row) for row in rows]
    elif delimiter == r"\s":
        rows[0] = re.sub(r"\s+(?=[\[(])", "", rows[0])  # joins each unit to its title
    table = ascii.read(rows, delimiter=delimiter, fill_values=[(x, "0") for x in MISSING_VALUES])
    if table.colnames[0] == "col1":
        # A comment may be the header, as `numpy.savetxt` writes it.
        for comment in itertools.takewhile(lambda line: line.lstrip()[:1] in "#", lines):
            titles = TITLE_PATTERN.findall(comment)
            is_header = any(re.fullmatch(DATE_PATTERN, _normalize_title(x)) for x in titles)
            if is_header and len(set(titles)) == len(titles) == len(table.colnames):
                table.rename_columns(table.colnames, titles)
    return table


def _normalize_title(title: str) -> str:
    return re.sub(r"[\W_]", "", _split_unit(title)[0].lower().replace("σ", "sigma"))


def _split_unit(title: str) -> tuple[str, str | None]:
    match = UNIT_PATTERN.fullmatch(title.strip())
    return (match[1], match[2]) if match else (title, None)


def _match_titles(
    titles: list[str], specs: Mapping[str, ColumnSpec], chosen_titles: Mapping[str, str]
) -> dict[str, str]:
    """The title of the column of each key of `specs` that has one."""
    for name, title in chosen_titles.items():
        if title not in titles:
            raise VirgilError(
                f"columns[{name!r}] must be one of {', '.join(titles)}, got {title!r}"
            )
    keys = {x: _normalize_title(x) for x in titles if x not in chosen_titles.values()}
    result = dict(chosen_titles)
    for name in specs.keys() - result.keys():
        matches = [title for title, key in keys.items() if re.fullmatch(specs[name].pattern, key)]
        if name == "mjd":  # a table often has a calendar date beside a more precise Julian date
            matches = [title for title in matches if "jd" in keys[title]][:1] or matches
        if len(matches) > 1:
            raise VirgilError(
                f"the columns {' and '.join(map(repr, matches))} could each be the {name}: "
                f"choose with columns={{{name!r}: {matches[0]!r}}}"
            )
        if matches:
            result[name] = matches[0]
    return result


def _read_dates(column: Any, title: str, time_format: str | None) -> np.ndarray:
    label = f"the column {title!r}"
    if hasattr(column, "jd1"):
        return convert_to_mjd(column, None, label)
    if np.ma.is_masked(column):
        raise VirgilError(f"{label} has no date in row {np.argmax(column.mask) + 1}")
    dates = np.asarray(column)
    if time_format is None and dates.dtype.kind in "fiu":
        if match := ZERO_POINT_PATTERN.search(title):
            return convert_to_mjd(dates + float(match[1].replace(",", "")), "jd", label)
        if re.search("rjd", title, re.IGNORECASE):
            time_format = "rjd"
        elif re.search("m[bh]?jd", title, re.IGNORECASE):
            time_format = "jd" if dates.min() > MJD_ZERO_POINT else None
        elif re.search("jd", title, re.IGNORECASE):
            time_format = "jd"  # a truncated one raises, since its zero point is unknown
    return convert_to_mjd(dates, time_format, label)


def _read_labels(column: Any) -> np.ndarray:
    values = np.asarray(column)
    labels = [f"{x:g}" for x in values] if values.dtype.kind == "f" else values.astype(str)
    return np.where(np.ma.getmaskarray(column), "", np.char.strip(labels))


def _read_numbers(column: Any, title: str, source_unit: Any, unit: str) -> np.ndarray:
    from astropy.units import Quantity

    label, is_missing = f"the column {title!r}", np.ma.getmaskarray(column)
    numbers = np.full(len(column), np.nan)
    try:
        numbers[~is_missing] = np.asarray(column)[~is_missing].astype(float)
    except ValueError as error:
        raise VirgilError(f"{label} must have only numbers such as 12.5: {error}") from None
    if not source_unit:
        return numbers
    try:
        quantity = Quantity(numbers, source_unit)
    except TypeError, ValueError:
        raise VirgilError(f"{label} has the unknown unit {source_unit!r}: pass units=") from None
    return convert_units(quantity, unit, label)
