"""Parse one OIFITS file into grids of measurements, before any selection."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from virgil.data.contents import (
    AUTOMATIC_DEGREE,
    COMPLEX_PARTS,
    DEFAULT_ORDERS,
    KIND_ABSOLUTE,
    KIND_CORRELATED_FLUX,
    KIND_DIFFERENTIAL,
    KINDS,
    MAX_ORDER,
    OIFITS_COLUMNS,
    PHASE_OBSERVABLES,
    TYPE_KEYWORDS,
    UNKNOWN_STATIONS,
    VIS_OBSERVABLES,
    Columns,
    Setup,
    Station,
    Target,
    get_coordinate_keys,
    get_station_keys,
)
from virgil.data.correlations import CorrelationPairs
from virgil.data.instruments import Spectrograph, get_true_resolving_power, infer_visibility_kind
from virgil.data.line_spread import infer_line_spread
from virgil.errors import VirgilError

from ..fits_table import FitsTable, get_keyword
from .consistency import check_closures, find_amplitude_conflict
from .covariances import COVARIANCE_EXTENSIONS, apply_covariances
from .fluxes import (
    TELLURICS_TABLE,
    apply_tellurics,
    read_corrected_wavelengths,
    recognize_calibrated_flux,
)
from .grid import Grid
from .station_recovery import recover_stations
from .targets import normalize_name
from .units import (
    ANGLE_UNITS,
    LENGTH_UNITS,
    get_unit_scale,
    read_channels,
    read_times,
)

# Columns that identify a table without an EXTNAME.
TABLE_BY_COLUMN = {value: table for table, value, _ in OIFITS_COLUMNS.values()} | {
    "EFF_WAVE": "OI_WAVELENGTH",
    "RAEP0": "OI_TARGET",
    "STA_NAME": "OI_ARRAY",
    "IINDX": "OI_CORR",
}
IMAGE_EXTENSIONS = (*COVARIANCE_EXTENSIONS.values(), "V2PROJ", "CPPROJ")
TRUE_BAND_KEYWORD = "TRUEBAND"  # set by `write`: EFF_BAND is the true spectral resolution
SPREAD_COLUMN = "NS_SPREAD"  # set by `write`: the FWHM (m) of a Gaussian line spread
REALIZATION_KEYWORD, RESAMPLED_KEYWORD = "REALIZTN", "RESAMPLD"  # fields of `Setup`
FULL_NAME_KEYWORD = "NAME{}"  # set by `write`: the full name of that row, if it was truncated
ORDER_KEYWORDS = {"visamp": "AMPORDER", "visphi": "PHIORDER"}
# Set by `write`: the column `degree` of a differential observable, and `is_corrected` of a flux.
DEGREE_KEYWORDS = {
    "v2": "V2DEGREE",
    "cp": "CPDEGREE",
    "t3amp": "T3DEGREE",
    "visamp": "AMDEGREE",
    "visphi": "PHDEGREE",
    "flux": "FLDEGREE",
}
CORRECTED_KEYWORD = "TELLCORR"
CONTINUUM_COLUMN = "NS_CONT_{}"  # set by `write`: VISREFMAP for that column of another table
EARTH_RADIUS_RANGE = (6.35e6, 6.39e6)  # m


@dataclass
class OifitsFile:
    """An open file, whose tables are parsed when first needed.

    `flux_unit`, if not empty, overrides the file's. The phases in `negated_phases` change sign.
    `tellurics` and `telluric_wavelengths` are the options of `OIData`.
    """

    hdus: Any
    content: bytes | None
    file_index: int
    flux_unit: str = ""
    negated_phases: Collection[str] = ()
    tellurics: bool = True
    telluric_wavelengths: bool = False
    notes: list[str] = field(default_factory=list)
    _reference_grids: dict[str, list[Grid]] = field(default_factory=dict)
    _covariance_pairs: dict[str, CorrelationPairs] = field(default_factory=dict)
    _tables: dict[int, FitsTable] = field(default_factory=dict)
    _arrays: dict[str, tuple[dict[int, Station], tuple[float, ...]]] = field(default_factory=dict)
    _spectrographs: dict[int, Spectrograph] = field(default_factory=dict)

    @cached_property
    def hdus_by_name(self) -> dict[str, list[int]]:
        """The HDU indices of the non-empty tables and covariance images, by extension name."""
        indices_by_name: dict[str, list[int]] = {}
        for hdu_index, hdu in enumerate(self.hdus):
            name = get_keyword(hdu, "EXTNAME").upper().replace("OI_SPECTRUM", "OI_FLUX")
            is_table = get_keyword(hdu, "XTENSION") in ("BINTABLE", "A3DTABLE", "TABLE")
            if not is_table and name in TABLE_BY_COLUMN.values():
                raise VirgilError(f"{name} is not a table.")
            if is_table and not name.startswith("OI_"):
                columns = (get_keyword(hdu, f"TTYPE{n + 1}") for n in range(hdu.header["TFIELDS"]))
                inferred_name = next(filter(None, map(TABLE_BY_COLUMN.get, columns)), "")
                if name and inferred_name not in ("", "OI_WAVELENGTH"):
                    self.notes.append(
                        f"The table {name} looks like {inferred_name}, but was not read."
                    )
                name = name or inferred_name
            if hdu.header["NAXIS2"] if is_table else name in IMAGE_EXTENSIONS:
                indices_by_name.setdefault(name, []).append(hdu_index)
        return indices_by_name

    def _get_table(self, name: str, hdu_index: int) -> FitsTable:
        """Return the cached table of HDU `hdu_index`."""
        if hdu_index not in self._tables:
            self._tables[hdu_index] = FitsTable(self.hdus[hdu_index], name, self.content)
        return self._tables[hdu_index]

    def _get_tellurics_tables(self) -> list[FitsTable]:
        hdu_indices = self.hdus_by_name.get(TELLURICS_TABLE, [])
        return [self._get_table(TELLURICS_TABLE, hdu_index) for hdu_index in hdu_indices]

    def read_grids(self, observables: Collection[str]) -> list[Grid]:
        """Return a grid for each table of each of `observables`."""
        grids = []
        for observable in observables:
            name, value, _ = OIFITS_COLUMNS[observable]
            for hdu_index in self.hdus_by_name.get(name, []):
                table = self._get_table(name, hdu_index)
                if table.has_invalid_flags():
                    self.notes.append(
                        f"An {name} table is corrupt (its FLAG column contains no logical values), "
                        "and was not read."
                    )
                elif value in table or observable in ("v2", "cp", "flux"):
                    grids.append(self._read_grid(observable, table, hdu_index))
                elif observable not in COMPLEX_PARTS:  # the standard makes these optional
                    self.notes.append(f"An {name} table has no {value} column.")
        for observable, name in COVARIANCE_EXTENSIONS.items():
            if name in self.hdus_by_name and observable in observables:
                self._read_covariances(name, [g for g in grids if g.observable == observable])
        return grids

    def reconcile_grids(self, grids: list[Grid]) -> None:
        """Recover missing stations, and check OI_VIS against the other tables of its setup."""
        for members in _group_by_spectrograph(grids).values():
            if recover_stations(members):
                self.notes.append(
                    "STA_INDEX does not identify the stations, so they were recovered from the "
                    "baselines that triangles share."
                )
            with np.errstate(all="ignore"):  # unusable points are NaN
                self._check_amplitudes(members)
                phases = [grid for grid in members if grid.observable == "visphi"]
                if phases and (closures := self._get_reference_grids("cp", members)):
                    check_closures(phases, closures)
        for grid in grids:
            if (
                grid.observable in VIS_OBSERVABLES
                and not grid.is_kind_declared
                and grid.is_usable.any()
            ):
                key = TYPE_KEYWORDS[grid.observable]
                grid.notes.append(
                    f"With no {key}, {grid.observable} was read as {KINDS[grid.kind]}."
                )

    def read_targets(self, ids: Collection[int]) -> dict[int, Target]:
        """Return the target of each TARGET_ID in `ids`."""
        targets: dict[int, Target] = {}
        for hdu_index in self.hdus_by_name.get("OI_TARGET", []):
            table = self._get_table("OI_TARGET", hdu_index)
            ra, dec = (table.read_finite(key).tolist() for key in ("RAEP0", "DECEP0"))
            keys = table.read_scalars("TARGET_ID", int).tolist()
            for key, name, *position in zip(
                keys, _read_names(table, "TARGET"), ra, dec, strict=True
            ):
                target = Target(name or f"TARGET_ID {key}", *position)
                if targets.setdefault(key, target).name != target.name and key in ids:
                    raise VirgilError(
                        f"OI_TARGET assigns TARGET_ID {key} to both {targets[key].name} and {name}."
                    )
        default = None
        if len({normalize_name(target.name) for target in targets.values()}) == 1:
            default = next(iter(targets.values()))
            if not targets.keys() >= set(ids):
                self.notes.append(
                    f"Rows whose TARGET_ID is not in OI_TARGET were assigned to {default.name}."
                )
        return {key: targets.get(key) or default or Target(f"TARGET_ID {key}") for key in ids}

    def read_correlations(self, corrname: str) -> CorrelationPairs:
        """Return the coefficients of the OI_CORR table or covariance image named `corrname`."""
        if corrname in self._covariance_pairs:
            return self._covariance_pairs[corrname]
        hdu_indices = self._find_hdus("OI_CORR", "CORRNAME", corrname)
        if not hdu_indices:
            self.notes.append(f"No OI_CORR rows belong to CORRNAME {corrname!r}: none are used.")
            return CorrelationPairs(*np.zeros((3, 0), int))
        table = self._get_table("OI_CORR", hdu_indices[0])
        value = table.read_scalars("CORR")
        i, j = table.read_scalars("IINDX", int), table.read_scalars("JINDX", int)
        if not np.all(np.abs(value[i != j]) <= 1):
            raise VirgilError(f"OI_CORR {corrname!r} has coefficients outside -1 to 1.")
        return CorrelationPairs(i, j, value)

    def _read_covariances(self, name: str, grids: list[Grid]) -> None:
        """Apply the image extensions named `name` to the grids of their INSNAME."""
        for spectrograph, members in _group_by_spectrograph(grids).items():
            hdu_indices = self._find_hdus(name, "INSNAME", spectrograph.insname)
            if not hdu_indices:
                continue
            if any(grid.corrindx is not None for grid in members):
                self.notes.append(f"{name} is not used, because OI_CORR covers the same points.")
            elif name.replace("COV", "PROJ") in self.hdus_by_name:
                self.notes.append(f"{name} is not used, because it describes projected data.")
            else:
                corrname = f"{name} of {spectrograph.insname}"
                images = [self.hdus[hdu_index].data for hdu_index in hdu_indices]
                self._covariance_pairs[corrname] = apply_covariances(members, images, corrname)
                self.notes.append(f"The errors and correlations of {name} are used.")

    def _get_reference_grids(self, observable: str, grids: list[Grid]) -> list[Grid]:
        """Return the grids of `observable` in the setup of `grids`, even if not requested."""
        references = [grid for grid in grids if grid.observable == observable]
        if not references and observable not in self._reference_grids:
            note_count, self._reference_grids[observable] = len(self.notes), []
            with suppress(VirgilError):  # a table that was not requested may be malformed
                self._reference_grids[observable] = self.read_grids([observable])
            del self.notes[note_count:]
        references = references or self._reference_grids[observable]
        return [grid for grid in references if grid.spectrograph is grids[0].spectrograph]

    def _check_amplitudes(self, grids: list[Grid]) -> None:
        """Reclassify an absolute VISAMP that contradicts V², so that it has a free scale."""
        is_v2_read = any(grid.observable == "v2" for grid in grids)
        amplitudes = [g for g in grids if g.observable == "visamp" and g.kind == KIND_ABSOLUTE]
        if not amplitudes or not (v2_grids := self._get_reference_grids("v2", grids)):
            return
        if (sigmas := find_amplitude_conflict(amplitudes, v2_grids)) is None:
            return
        for grid in amplitudes:
            if is_v2_read or not grid.is_kind_declared:
                values = grid.value[grid.is_usable]
                kind = infer_visibility_kind("visamp", "", grid.unit, values, grid.spectrograph)
                grid.kind = (
                    KIND_CORRELATED_FLUX if kind == KIND_CORRELATED_FLUX else KIND_DIFFERENTIAL
                )
            grid.notes.append(
                f"VISAMP² differs from V² by a median of {sigmas:.0f} standard deviations; "
                f"visamp was read as {KINDS[grid.kind]}."
            )

    def _find_hdus(self, name: str, key: str, value: str) -> list[int]:
        """Return the HDUs `name` whose `key` is `value`, or the only one if either is blank."""
        values = {
            hdu_index: get_keyword(self.hdus[hdu_index], key)
            for hdu_index in self.hdus_by_name.get(name, [])
        }
        exact_matches = [index for index, text in values.items() if text == value]
        caseless_matches = [index for index in values if values[index].upper() == value.upper()]
        has_blank_name = len(values) == 1 and not (value and all(values.values()))
        return list(values) if has_blank_name else exact_matches or caseless_matches

    def _get_spectrograph(self, table: FitsTable) -> Spectrograph:
        insname = table.get_keyword("INSNAME")
        hdu_indices = self._find_hdus("OI_WAVELENGTH", "INSNAME", insname)
        if not hdu_indices:
            raise VirgilError(f"no OI_WAVELENGTH table has {table.name}'s INSNAME, {insname!r}.")
        if hdu_indices[0] not in self._spectrographs:
            first_table, *other_tables = (
                self._get_table("OI_WAVELENGTH", hdu_index) for hdu_index in hdu_indices
            )
            wavel, band = read_channels(first_table, self.notes)
            if any(not np.array_equal(read_channels(t, [])[0], wavel) for t in other_tables):
                raise VirgilError(f"different OI_WAVELENGTH tables share the INSNAME {insname!r}.")
            if self.telluric_wavelengths:
                wavel = read_corrected_wavelengths(
                    self._get_tellurics_tables(), wavel, insname, self.notes
                )
            get_primary_keyword = partial(get_keyword, self.hdus[0])
            name = first_table.get_keyword("INSNAME") or insname
            setup = Setup(
                name,
                realization=first_table.get_keyword(REALIZATION_KEYWORD),
                is_resampled=first_table.get_keyword(RESAMPLED_KEYWORD) == "True",
            )
            instrument, spread = get_primary_keyword("INSTRUME"), np.zeros_like(wavel)
            spectrograph = Spectrograph(
                name, instrument, self.file_index, wavel, band, spread, setup
            )
            if spectrograph.integration.any():
                self.notes.append(f"The repeated wavelengths of {name} are separate integrations.")
            if SPREAD_COLUMN in first_table:
                spectrograph.spread = np.fmin(first_table.read_finite(SPREAD_COLUMN), band)
            elif not first_table.get_keyword(TRUE_BAND_KEYWORD):
                if resolving_power := get_true_resolving_power(spectrograph, get_primary_keyword):
                    spectrograph.band = np.fmax(band, wavel / resolving_power)
                    self.notes.append(
                        f"EFF_BAND of {name} is its pixel pitch, so R = {resolving_power} is used."
                    )
                spectrograph.spread = infer_line_spread(wavel, spectrograph.band)
            self._spectrographs[hdu_indices[0]] = spectrograph
        return self._spectrographs[hdu_indices[0]]

    def _get_array(self, arrname: str) -> tuple[dict[int, Station], tuple[float, ...]]:
        """Return the stations by STA_INDEX, and the geocentric centre or () if it is invalid."""
        if arrname not in self._arrays:
            self._arrays[arrname] = {}, ()
            if hdu_indices := self._find_hdus("OI_ARRAY", "ARRNAME", arrname):
                table = self._get_table("OI_ARRAY", hdu_indices[0])
                self._arrays[arrname] = _read_stations(table), _read_array_center(table)
        return self._arrays[arrname]

    def _read_grid(self, observable: str, table: FitsTable, hdu_index: int) -> Grid:
        _, value_name, error_name = OIFITS_COLUMNS[observable]
        if observable == "flux" and value_name not in table and "FLUX" in table:
            value_name = "FLUX"  # GRAVITY
        spectrograph = self._get_spectrograph(table)
        channel_count = len(spectrograph.wavel)
        value = table.read_matrix(value_name, channel_count)
        error = table.read_matrix(error_name, channel_count)
        if observable in PHASE_OBSERVABLES:
            scale = get_unit_scale(table, value_name, ANGLE_UNITS)
            value *= scale
            error *= get_unit_scale(table, error_name, ANGLE_UNITS, scale)
            if observable in self.negated_phases:
                value = -value
                self.notes.append(f"{value_name} was negated.")
        flag = np.zeros(value.shape, dtype=bool)
        if observable != "flux" or "FLAG" in table:
            flag = table.read_matrix("FLAG", channel_count, bool)

        arrname = table.get_keyword("ARRNAME")
        array, array_center = self._get_array(arrname)
        rows, stations, is_anonymous = _read_station_columns(observable, table, array)
        rows["mjd"], rows["int_time"] = read_times(table, self.notes)
        spectrograph.times.append(rows["mjd"].min())
        for key in get_coordinate_keys(observable):
            column = f"{key.upper()}COORD"
            rows[key] = table.read_scalars(column) * get_unit_scale(table, column, LENGTH_UNITS)

        grid = Grid(
            observable,
            hdu_index,
            spectrograph,
            spectrograph.setup._replace(array_name=arrname, array_center=array_center),
            value,
            error,
            flag,
            rows,
            stations,
            is_anonymous,
            table.read_scalars("TARGET_ID", int),
            table.get_unit(value_name),
        )
        if observable in VIS_OBSERVABLES:
            self._read_visibility_metadata(grid, table)
        elif observable == "flux":
            self._read_flux_metadata(grid, table)
        degree = table.get_keyword(DEGREE_KEYWORDS.get(observable, "?"))
        if degree in map(str, range(AUTOMATIC_DEGREE, MAX_ORDER + 1)):
            grid.kind, grid.degree = KIND_DIFFERENTIAL, int(degree)
        if (column := CONTINUUM_COLUMN.format(value_name)) in table:
            grid.continuum = table.read_matrix(column, channel_count, bool)
        if self.flux_unit:
            grid.unit = self.flux_unit
        if f"CORRINDX_{value_name}" in table:
            hdu_indices = self._find_hdus("OI_CORR", "CORRNAME", table.get_keyword("CORRNAME"))
            corr_hdu = self.hdus[hdu_indices[0] if hdu_indices else hdu_index]
            grid.corrname = get_keyword(corr_hdu, "CORRNAME")
            grid.corrindx = table.read_scalars(f"CORRINDX_{value_name}", int)
        elif table.get_keyword("CORRNAME"):
            self.notes.append(f"{value_name} has no CORRINDX, so OI_CORR does not apply to it.")
        return grid

    def _read_flux_metadata(self, grid: Grid, table: FitsTable) -> None:
        grid.kind = KIND_DIFFERENTIAL
        grid.is_corrected = not self.tellurics or table.get_keyword(CORRECTED_KEYWORD) == "True"
        if not grid.is_corrected:
            apply_tellurics(grid, self._get_tellurics_tables())
        if get_keyword(self.hdus[0], "ORIGIN") != "virgil":
            recognize_calibrated_flux(grid)

    def _read_visibility_metadata(self, grid: Grid, table: FitsTable) -> None:
        declared_type = table.get_keyword(TYPE_KEYWORDS[grid.observable])
        values = np.zeros(0) if declared_type else grid.value[~grid.flag & np.isfinite(grid.value)]
        grid.kind = infer_visibility_kind(
            grid.observable, declared_type, grid.unit, values, grid.spectrograph
        )
        grid.is_kind_declared, grid.order = bool(declared_type), DEFAULT_ORDERS[grid.observable]
        key = ORDER_KEYWORDS[grid.observable]
        order = table.get_keyword(key).removesuffix(".0")
        if not declared_type and grid.kind == KIND_ABSOLUTE and order.isdecimal() and int(order):
            grid.kind = KIND_DIFFERENTIAL  # a polynomial was removed
        if grid.kind != KIND_DIFFERENTIAL:
            return
        if order.isdecimal() and int(order) <= MAX_ORDER:
            grid.order = int(order)
        elif order:
            self.notes.append(f"{key} = {order} is not 0 to {MAX_ORDER}; {grid.order} is used.")
        if "VISREFMAP" in table:
            channel_count = grid.value.shape[1]
            references = table.read_matrix("VISREFMAP", channel_count**2, bool)
            grid.continuum = references.reshape(-1, channel_count, channel_count).max(axis=1)


def _group_by_spectrograph(grids: list[Grid]) -> dict[Spectrograph, list[Grid]]:
    groups: dict[Spectrograph, list[Grid]] = {}
    for grid in grids:
        groups.setdefault(grid.spectrograph, []).append(grid)
    return groups


def _read_station_columns(
    observable: str, table: FitsTable, array: dict[int, Station]
) -> tuple[Columns, list[Station], np.ndarray]:
    """Return the station columns, the stations they index, and the mask of anonymous rows."""
    keys = get_station_keys(observable)
    if observable == "flux" and ("STA_INDEX" not in table or table.get_keyword("CALSTAT") == "C"):
        return {"sta1": np.full(table.row_count, -1)}, [], np.zeros(table.row_count, dtype=bool)
    indices = table.read_matrix("STA_INDEX", len(keys), int)
    used_indices = sorted(set(indices.ravel().tolist()))
    stations = [array.get(index) or Station(f"#{index}") for index in used_indices]
    positions = np.searchsorted(used_indices, indices)
    if (is_anonymous := (np.diff(np.sort(positions), axis=1) == 0).any(axis=1)).any():
        positions[is_anonymous] = len(stations) + np.arange(len(keys))
        stations += UNKNOWN_STATIONS
    return dict(zip(keys, positions.T, strict=True)), stations, is_anonymous


def _read_names(table: FitsTable, column: str) -> list[str]:
    """Read a column of names, restoring those that the writer truncated or made unique."""
    names = table.read_strings(column)
    for row, name in enumerate(names):
        full_name = table.get_keyword(FULL_NAME_KEYWORD.format(row + 1))
        # A name that was edited after writing is no longer a prefix of the keyword.
        if full_name and full_name.startswith(name.partition("~")[0]):
            names[row] = full_name
    return names


def _read_array_center(table: FitsTable) -> tuple[float, ...]:
    with suppress(ValueError):
        center = tuple(float(table.get_keyword(f"ARRAY{axis}")) for axis in "XYZ")
        if EARTH_RADIUS_RANGE[0] < math.hypot(*center) < EARTH_RADIUS_RANGE[1]:
            return center
    return ()


def _read_stations(table: FitsTable) -> dict[int, Station]:
    positions = np.nan_to_num(table.read_optional("STAXYZ", 3)).tolist()
    diameters = np.nan_to_num(table.read_optional("DIAMETER")).tolist()
    indices = table.read_scalars("STA_INDEX", int).tolist()
    telescopes = table.read_strings("TEL_NAME")
    names = [a or b for a, b in zip(_read_names(table, "STA_NAME"), telescopes, strict=True)]
    pairs = list(zip(names, telescopes, strict=True))
    return {
        station_index: Station(
            name if name and pairs.count((name, telescope)) == 1 else f"{name}#{station_index}",
            telescope,
            tuple(position),
            diameter,
        )
        for station_index, (name, telescope), position, (diameter,) in zip(
            indices, pairs, positions, diameters, strict=True
        )
    }
