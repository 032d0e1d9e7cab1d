"""The columns and keywords of one FITS table."""

import re
from typing import Any

import numpy as np

from virgil.errors import VirgilError

COLUMN_FORMAT = re.compile(r"(\d*)([LBIJKAEDCM])")
COLUMN_CARD = re.compile(rb"(T(?:TYPE|FORM|UNIT)\d+) *= *'([ -%(-~]*)' *(?:/|$)")
FORMAT_DTYPES = {"L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
FORMAT_DTYPES |= {"C": ">c8", "M": ">c16"}


class FitsTable:
    """A table HDU whose columns are read as native arrays with one entry per row.

    `content` is the bytes of the file, or None for an HDUList that the user may have modified.
    """

    def __init__(self, hdu: Any, name: str, content: bytes | None) -> None:
        self.name = name
        self._hdu = hdu
        self._column_cards = {} if content is None else _read_column_cards(hdu, content)
        self._records = None if content is None else self._view_records(content)
        if self._records is None:
            self.row_count = len(hdu.data)
            names = [_clean_text(column.name) for column in hdu.columns]
        else:
            self.row_count = len(self._records)
            names = [self.get_keyword(f"TTYPE{n + 1}") for n in range(hdu.header["TFIELDS"])]
        self._indices: dict[str, int] = {}
        for index, column in enumerate(map(str.upper, names)):
            if self._indices.setdefault(column, index) != index and column:
                raise VirgilError(f"{name} has two columns named {column}.")

    def _view_records(self, content: bytes) -> np.ndarray | None:
        """Return a zero-copy view of the rows, or None if a column needs decoding by astropy.

        This avoids constructing astropy's Column objects, which dominates its read time.
        """
        header = self._hdu.header
        column_numbers = range(1, header["TFIELDS"] + 1)
        formats = [
            COLUMN_FORMAT.fullmatch(self.get_keyword(f"TFORM{number}")) for number in column_numbers
        ]
        is_scaled = any(key.startswith(("TSCAL", "TZERO")) for key in header)
        if is_scaled or not all(formats) or self.get_keyword("XTENSION") != "BINTABLE":
            return None
        fields = []
        for count, code in (match.groups() for match in formats if match):
            size = int(count or 1)
            fields.append(
                ("", f"S{size}", ()) if code == "A" else ("", FORMAT_DTYPES[code], (size,))
            )
        dtype = np.dtype(fields)
        if dtype.itemsize != header["NAXIS1"]:
            raise VirgilError(
                f"the column widths of {self.name} sum to {dtype.itemsize} bytes, but NAXIS1 = "
                f"{header['NAXIS1']}."
            )
        return np.frombuffer(content, dtype, header["NAXIS2"], self._hdu.fileinfo()["datLoc"])

    def __contains__(self, column: str) -> bool:
        return column in self._indices

    def get_keyword(self, key: str) -> str:
        """Return a header value as a string, or "" if it is absent."""
        return self._column_cards.get(key) or get_keyword(self._hdu, key)

    def get_unit(self, column: str) -> str:
        """Return the unit of a column as spelled in the file, or "" if it is absent."""
        index = self._get_index(column)
        if self._records is None:
            return _clean_text(str(self._hdu.columns[index].unit or ""))
        return self.get_keyword(f"TUNIT{index + 1}")

    def _get_index(self, column: str) -> int:
        if column not in self:
            raise VirgilError(f"{self.name} has no {column} column.")
        return self._indices[column]

    def read_raw(self, column: str) -> np.ndarray:
        """Return a column in its stored dtype."""
        index = self._get_index(column)
        if self._records is None:
            return np.asarray(self._hdu.data.field(index))
        values = self._records[f"f{index}"]
        return values == b"T" if values.dtype.kind == "S" and values.ndim == 2 else values

    def has_invalid_flags(self) -> bool:
        """Whether FLAG contains non-logical bytes, which indicate misaligned rows."""
        if "FLAG" not in self:
            return False
        rows = np.asarray(self._hdu.data) if self._records is None else self._records
        values = rows[rows.dtype.names[self._get_index("FLAG")]]  # type: ignore[index]
        if values.itemsize != 1 or values.dtype.kind not in "Si":
            return False
        return bool(values.tobytes().translate(None, b"TFtf01 \0\1\xff"))

    def read_matrix(self, column: str, width: int, dtype: type = float) -> np.ndarray:
        """Return a numeric column with shape (rows, width)."""
        values = self.read_raw(column)
        if values.dtype == object:  # variable-length arrays
            values = np.concatenate(list(values))
        if values.dtype.kind not in "biuf" or (values.dtype.kind == "b" and dtype is not bool):
            raise VirgilError(
                f"the {column} column of {self.name} must be real numbers, got dtype "
                f"{values.dtype}."
            )
        if values.size != self.row_count * width:
            raise VirgilError(
                f"the {column} column of {self.name} has {values.size // self.row_count} values "
                f"per row, where {width} are expected."
            )
        if dtype is int and values.dtype.kind == "f" and not np.all(values == np.rint(values)):
            raise VirgilError(f"the {column} column of {self.name} must be integers.")
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return values.astype(dtype).reshape(self.row_count, width)

    def read_scalars(self, column: str, dtype: type = float) -> np.ndarray:
        """Return a numeric column with one value per row."""
        return self.read_matrix(column, 1, dtype)[:, 0]

    def read_optional(self, column: str, width: int = 1) -> np.ndarray:
        """Return a numeric column with shape (rows, width), or zeros if it is absent."""
        return (
            self.read_matrix(column, width) if column in self else np.zeros((self.row_count, width))
        )

    def read_finite(self, column: str) -> np.ndarray:
        """Return an optional scalar column, with zeros for non-finite values."""
        values = self.read_optional(column)[:, 0]
        return np.where(np.isfinite(values), values, 0.0)

    def read_strings(self, column: str) -> list[str]:
        """Return a string column, or empty strings if it is absent."""
        if column not in self:
            return [""] * self.row_count
        cells = self.read_raw(column).reshape(self.row_count, -1).tolist()
        return [_clean_text("".join(map(_decode_cell, cell))) for cell in cells]


def _read_column_cards(hdu: Any, content: bytes) -> dict[str, str]:
    """Parse the simple TTYPE, TFORM and TUNIT cards, which astropy parses slowly."""
    location = hdu.fileinfo()
    card_offsets = range(location["hdrLoc"], location["datLoc"], 80)
    matches = (COLUMN_CARD.match(content, start, start + 80) for start in reversed(card_offsets))
    return {match[1].decode(): match[2].decode().strip() for match in matches if match}


def get_keyword(hdu: Any, key: str) -> str:
    """Return a header value as a string, or "" if it is absent."""
    value = hdu.header.get(key)
    return "" if value is None else _clean_text(str(value))


def _decode_cell(cell: Any) -> str:
    return cell.decode("latin-1") if isinstance(cell, bytes) else str(cell)


def _clean_text(text: str) -> str:
    return "".join(filter(str.isprintable, text.split("\0")[0])).strip()
