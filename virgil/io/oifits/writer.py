"""Write a data set as OIFITS 2."""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from virgil.data.contents import (
    COMPLEX_PARTS,
    FLUX_OBSERVABLES,
    KIND_DIFFERENTIAL,
    KINDS,
    OIFITS_COLUMNS,
    PHASE_OBSERVABLES,
    TYPE_KEYWORDS,
    UNKNOWN_STATIONS,
    VIS_OBSERVABLES,
    Columns,
    Contents,
    Setup,
    distribute_column,
    get_array_center,
    get_coordinate_keys,
    get_row_keys,
    get_stations,
    join_column,
    take_points,
)
from virgil.data.correlations import build_correlation_matrix, compute_offsets
from virgil.data.flux_units import get_flux_unit
from virgil.data.grouping import find_first_indices, label_groups, rank_in_groups
from virgil.errors import VirgilError

from ..fits_file import write_hdus
from .parser import (
    CONTINUUM_COLUMN,
    CORRECTED_KEYWORD,
    DEGREE_KEYWORDS,
    FULL_NAME_KEYWORD,
    ORDER_KEYWORDS,
    REALIZATION_KEYWORD,
    RESAMPLED_KEYWORD,
    SPREAD_COLUMN,
    TRUE_BAND_KEYWORD,
)
from .units import MJD_ZERO

MAX_CELLS = 200_000_000  # rows x channels of one table
DATA_TABLES = ("OI_VIS", "OI_VIS2", "OI_T3", "OI_FLUX")
HEADER_COLUMNS = ("kind", "order", "degree", "is_corrected")
TEXT_WIDTHS = {"VELTYP": 8, "VELDEF": 8, "FOVTYPE": 6}
NAME_WIDTH = 16  # of every other string column


def write_oifits(contents: Contents, path: str | os.PathLike, overwrite: bool) -> Path:
    """Write a data set atomically."""
    return write_hdus(_HduBuilder(contents).build_hdus(), path, overwrite)


def _escape_to_ascii(text: str) -> str:
    """Escape every character that is not printable ASCII, which FITS requires."""
    return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)


def _build_column(name: str, code: str, values: Any, unit: str | None = None) -> fits.Column:
    if code == "A":
        width = TEXT_WIDTHS.get(name, NAME_WIDTH)
        return fits.Column(
            name, f"{width}A", array=[_escape_to_ascii(text)[:width] for text in values]
        )
    values = np.asarray(values)
    dim = f"({values.shape[2]},{values.shape[1]})" if values.ndim == 3 else None
    return fits.Column(name, f"{prod(values.shape[1:])}{code}", unit=unit, dim=dim, array=values)


def _build_table(name: str, columns: dict[str, Any], keywords: dict[str, Any]) -> fits.BinTableHDU:
    """Build a table; `columns` maps names to (format code, values) and an optional unit."""
    hdu = fits.BinTableHDU.from_columns(
        [_build_column(key, *columns[key]) for key in columns], name=name
    )
    hdu.header["OI_REVN"] = 1 if name in ("OI_FLUX", "OI_CORR") else 2
    hdu.header.update(keywords)
    return hdu


def _shorten_names(names: Iterable[str]) -> tuple[list[str], dict[str, Any]]:
    """Return unique names that fit their column, and keywords with the changed originals."""
    short_names: list[str] = []
    keywords = {}
    for row, name in enumerate(map(_escape_to_ascii, names), start=1):
        short_name = name[:NAME_WIDTH].rstrip()
        if not short_name or short_name in short_names:
            short_name = f"{name[: NAME_WIDTH - 6]}~{row}"
        if short_name != name:
            keywords[FULL_NAME_KEYWORD.format(row)] = name
        short_names.append(short_name)
    return short_names, keywords


def _format_date(mjd: float) -> str:
    return (MJD_ZERO + timedelta(days=int(np.clip(mjd, 0, 2e6)))).isoformat()


class _HduBuilder:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        array_names = {setup.array_name for setup in contents.setups}
        self.arrname = (
            _escape_to_ascii(array_names.pop() or "UNKNOWN") if len(array_names) == 1 else "MULTI"
        )
        # Each point's 1-based OI_CORR index, assigned when its table is built.
        self.corrindx = np.zeros(sum(contents.counts.values()), dtype=np.int64)
        self.cell_count = 0

    def build_hdus(self) -> fits.HDUList:
        """Build every HDU of the file."""
        tables, insnames = [self._build_target_table(), self._build_array_table()], list[str]()
        offsets = compute_offsets(self.contents.counts)
        for setup_index, setup in enumerate(self.contents.setups):
            points = {}
            for name, columns in self.contents.points.items():
                if len(index := np.flatnonzero(columns["setup"] == setup_index)):
                    points[name] = take_points(columns, index) | {
                        "point_index": offsets[name] + index
                    }
            if points:
                insname = _escape_to_ascii(setup.insname) or "UNKNOWN"
                while insname.upper() in map(str.upper, insnames):
                    insname += f"_{setup_index}"
                insnames.append(insname)
                tables += self._build_setup_tables(points, insname, setup)
        if self.contents.correlations:
            tables.append(self._build_correlation_table())

        versions: dict[str, int] = {}
        for hdu in tables:
            hdu.header["EXTVER"] = versions[hdu.name] = versions.get(hdu.name, 0) + 1
        return fits.HDUList([self._build_primary(insnames), *tables])

    def _build_primary(self, insnames: list[str]) -> fits.PrimaryHDU:
        first_mjd = join_column(self.contents.points.values(), "mjd").min()
        hdu = fits.PrimaryHDU()
        hdu.header.update(
            {
                "CONTENT": "OIFITS2",
                "ORIGIN": "virgil",
                "DATE": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S"),
                "DATE-OBS": _format_date(first_mjd),
                "TELESCOP": self.arrname,
                "INSTRUME": insnames[0] if len(insnames) == 1 else "MULTI",
                "OBSERVER": "UNKNOWN",
                "OBJECT": _escape_to_ascii(self.contents.target.name),
                "INSMODE": "UNKNOWN",
            }
        )
        return hdu

    def _build_target_table(self) -> fits.BinTableHDU:
        name, ra, dec = self.contents.target
        names, keywords = _shorten_names([name])
        columns = {
            "TARGET_ID": ("I", [1]),
            "TARGET": ("A", names),
            "RAEP0": ("D", [ra], "deg"),
            "DECEP0": ("D", [dec], "deg"),
            "EQUINOX": ("E", [2000.0], "yr"),
            **dict.fromkeys(("RA_ERR", "DEC_ERR"), ("D", [0.0], "deg")),
            "SYSVEL": ("D", [0.0], "m/s"),
            "VELTYP": ("A", ["UNKNOWN"]),
            "VELDEF": ("A", ["OPTICAL"]),
            **dict.fromkeys(("PMRA", "PMDEC", "PMRA_ERR", "PMDEC_ERR"), ("D", [0.0], "deg/yr")),
            **dict.fromkeys(("PARALLAX", "PARA_ERR"), ("E", [0.0], "deg")),
            "SPECTYP": ("A", ["UNKNOWN"]),
        }
        return _build_table("OI_TARGET", columns, keywords)

    def _build_array_table(self) -> fits.BinTableHDU:
        stations = self.contents.stations or UNKNOWN_STATIONS
        names, telescopes, positions, diameters = zip(*stations, strict=True)
        short_names, keywords = _shorten_names(names)
        columns = {
            "TEL_NAME": ("A", telescopes),
            "STA_NAME": ("A", short_names),
            "STA_INDEX": ("I", np.arange(len(names)) + 1),
            "DIAMETER": ("E", diameters, "m"),
            "STAXYZ": ("D", positions, "m"),
            "FOV": ("D", np.zeros(len(names)), "arcsec"),  # some readers reject NaN
            "FOVTYPE": ("A", ["FWHM"] * len(names)),
        }
        centers = map(get_array_center, self.contents.setups)
        # The standard allows a zero centre only in the SKY frame.
        center = next(filter(None, centers), None)
        keywords |= {"ARRNAME": self.arrname, "FRAME": "GEOCENTRIC" if center else "SKY"}
        keywords |= zip(("ARRAYX", "ARRAYY", "ARRAYZ"), center or (0.0, 0.0, 0.0), strict=True)
        return _build_table("OI_ARRAY", columns, keywords)

    def _build_setup_tables(
        self, points: dict[str, Columns], insname: str, setup: Setup
    ) -> Iterator[fits.BinTableHDU]:
        """Build OI_WAVELENGTH and the data tables of a setup. Adds `channel` to `points`."""
        wavel, band, spread = (
            join_column(points.values(), key) for key in ("wavel", "band", "spread")
        )
        repeat_index = np.concatenate(
            [rank_in_groups(c["row"], c["wavel"]) for c in points.values()]
        )
        first_indices, channel = find_first_indices(
            label_groups(wavel, np.nan_to_num(band), spread, repeat_index)
        )
        distribute_column(points.values(), "channel", channel)
        channels = {
            "EFF_WAVE": ("E", wavel[first_indices], "m"),
            "EFF_BAND": ("E", band[first_indices], "m"),
        }
        if spread.any():
            channels[SPREAD_COLUMN] = "E", spread[first_indices], "m"
        keywords = {
            "INSNAME": insname,
            TRUE_BAND_KEYWORD: (True, "EFF_BAND is the spectral resolution"),
        }
        if setup.realization:
            keywords[REALIZATION_KEYWORD] = (
                setup.realization,
                "identifies a simulation or a resampling",
            )
            keywords[RESAMPLED_KEYWORD] = (setup.is_resampled, "repeated rows are deliberate")
        yield _build_table("OI_WAVELENGTH", channels, keywords)
        for table in DATA_TABLES:
            members = {n: c for n, c in points.items() if OIFITS_COLUMNS[n][0] == table}
            for group in _split_by_header(members):
                yield self._build_data_table(table, group, len(first_indices), insname, setup)

    def _build_data_table(
        self, table: str, points: dict[str, Columns], channel_count: int, insname: str, setup: Setup
    ) -> fits.BinTableHDU:
        observable = next(iter(points))
        keys = ("row", *get_row_keys(observable))
        rows = {key: join_column(points.values(), key) for key in keys}
        rows = take_points(rows, find_first_indices(rows["row"])[0])
        shape = (len(rows["row"]), channel_count)
        kinds = {n: KINDS[c["kind"][0]] for n, c in points.items() if n in VIS_OBSERVABLES}
        differential_names = [name for name in kinds if kinds[name] == "differential"]
        if prod(shape) * (channel_count // 16 + 1 if differential_names else 1) > MAX_CELLS:
            raise VirgilError(
                f"{table} would exceed {MAX_CELLS:,} cells, with (rows, channels) = {shape}. "
                "Select or bin channels first."
            )

        def scatter_column(name: str, key: str, fill_value: Any) -> np.ndarray:
            grid = np.full(shape, fill_value)
            if columns := points.get(name):
                row_indices = np.searchsorted(rows["row"], columns["row"])
                grid[row_indices, columns["channel"]] = columns[key]
            return grid

        keywords: dict[str, Any] = {"DATE-OBS": _format_date(rows["mjd"].min()), "INSNAME": insname}
        columns: dict[str, Any] = {"TARGET_ID": ("I", np.ones(shape[0], dtype=int))}
        if table != "OI_FLUX":
            columns["TIME"] = "D", np.zeros(shape[0]), "s"
        columns["MJD"] = "D", rows["mjd"], "d"
        columns["INT_TIME"] = "D", rows["int_time"], "s"
        flag = np.ones(shape, dtype=bool)
        for name in ("t3amp", *(n for n in OIFITS_COLUMNS if n != "t3amp")):
            table_name, value, error = OIFITS_COLUMNS[name]
            if table_name != table or (
                name in COMPLEX_PARTS and points.keys().isdisjoint(COMPLEX_PARTS)
            ):
                continue
            kind = kinds.get(name)
            unit = "deg" if name in PHASE_OBSERVABLES else None
            if name in FLUX_OBSERVABLES or kind == "correlated flux":
                unit = _escape_to_ascii(get_flux_unit(name, setup)) or "arbitrary"
            values = scatter_column(name, "value", np.nan)
            flag &= np.isnan(values)
            columns[value] = "D", values, unit
            columns[error] = "D", scatter_column(name, "error", np.nan), unit

            if kind:
                keywords[TYPE_KEYWORDS[name]] = kind
            if name in differential_names:
                keywords[ORDER_KEYWORDS[name]] = int(points[name]["order"][0])
            if "kind" in points.get(name, ()) and points[name]["kind"][0] == KIND_DIFFERENTIAL:
                keywords[DEGREE_KEYWORDS[name]] = (
                    int(points[name]["degree"][0]),
                    "of the free polynomial; -1 follows the span",
                )
                if name not in VIS_OBSERVABLES and not points[name]["continuum"].all():
                    continuum = scatter_column(name, "continuum", False)
                    columns[CONTINUUM_COLUMN.format(value)] = "L", continuum
            if self.contents.correlations and name in points:
                keywords["CORRNAME"] = "CORRELATIONS"
                indices = self._assign_corrindx(points[name], rows["row"], channel_count)
                columns[f"CORRINDX_{value}"] = "J", indices
        if differential_names:
            reference = np.any(
                [scatter_column(name, "continuum", False) for name in differential_names], axis=0
            )
            columns["VISREFMAP"] = "L", np.repeat(reference[:, None], channel_count, axis=1)
        for key in get_coordinate_keys(observable):
            columns[f"{key.upper()}COORD"] = "D", rows[key], "m"
        is_calibrated = rows["sta1"][0] < 0
        if not is_calibrated:
            keywords["ARRNAME"] = self.arrname
            columns["STA_INDEX"] = "I", np.column_stack(get_stations(observable, rows)) + 1
        if table == "OI_FLUX":
            keywords["CALSTAT"] = "C" if is_calibrated else "U"
            keywords[CORRECTED_KEYWORD] = (
                bool(points["flux"]["is_corrected"][0]),
                "corrected for tellurics",
            )
        return _build_table(table, columns | {"FLAG": ("L", flag)}, keywords)

    def _assign_corrindx(
        self, columns: Columns, rows: np.ndarray, channel_count: int
    ) -> np.ndarray:
        """Assign the next OI_CORR indices to a grid's cells; return the first index of each row."""
        row_starts = self.cell_count + 1 + channel_count * np.arange(len(rows))
        self.cell_count += channel_count * len(rows)
        corrindx = row_starts[np.searchsorted(rows, columns["row"])] + columns["channel"]
        self.corrindx[columns["point_index"]] = corrindx
        return row_starts

    def _build_correlation_table(self) -> fits.BinTableHDU:
        pairs = build_correlation_matrix(self.contents.correlations, self.contents.counts)
        i, j = self.corrindx[pairs.row], self.corrindx[pairs.col]
        columns = {
            "IINDX": ("J", np.minimum(i, j)),
            "JINDX": ("J", np.maximum(i, j)),
            "CORR": ("D", pairs.data),
        }
        return _build_table(
            "OI_CORR", columns, {"CORRNAME": "CORRELATIONS", "NDATA": self.cell_count}
        )


def _split_by_header(points: dict[str, Columns]) -> Iterator[dict[str, Columns]]:
    """Split rows by the values that a table header fixes: `HEADER_COLUMNS` and CALSTAT."""
    if not points:
        return
    row_count = join_column(points.values(), "row").max() + 1
    header_codes = np.full((len(points), row_count), -1)
    for codes, columns in zip(header_codes, points.values(), strict=True):
        keys = [columns[key] for key in HEADER_COLUMNS if key in columns]
        codes[columns["row"]] = label_groups(columns["sta1"] < 0, *keys)
    if all(np.ptp(codes[codes >= 0]) == 0 for codes in header_codes):
        yield points
        return
    header_labels = label_groups(*header_codes)
    for header_label in np.unique(header_labels[header_codes.max(axis=0) >= 0]):
        indices = {
            name: np.flatnonzero(header_labels[c["row"]] == header_label)
            for name, c in points.items()
        }
        yield {
            name: take_points(points[name], index) for name, index in indices.items() if len(index)
        }
