"""Assemble the grids of many OIFITS files into the columns of one data set."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from virgil.data.audit import Audit
from virgil.data.contents import (
    COMPLEX_PARTS,
    KIND_CORRELATED_FLUX,
    OBSERVABLES,
    SPECTRUM_OBSERVABLES,
    UNKNOWN_STATIONS,
    Columns,
    Contents,
    Setup,
    Station,
    get_station_keys,
    join_tables,
)
from virgil.data.correlations import CorrelationPairs, build_correlations
from virgil.data.duplicates import find_duplicates, has_unique_exposures
from virgil.data.frames import assign_frames

from .grid import Grid

ROUNDING_THRESHOLD = 1e-10  # relative to the table's median error; smaller errors are zeros
CORRINDX_STRIDE = 2**32  # separates the index ranges of different OI_CORR tables
TEMPORARY_COLUMNS = ("source", "is_observed", "integration", "corrindx", "first_corrindx")


class ContentsBuilder:
    """Collects the points of many grids, and indexes their stations, setups and rows.

    `correlations` maps (file index, CORRNAME) to coefficients. `has_integrations` is whether any
    spectrograph stores integrations as repeated wavelengths. `differential_names` are the
    observables that are differential in any grid.
    """

    def __init__(
        self,
        correlations: dict[tuple[int, str], CorrelationPairs],
        has_integrations: bool,
        differential_names: set[str],
    ) -> None:
        self.audit = Audit()
        self.notes: list[str] = []
        self.parts: dict[str, list[Columns]] = {}
        self._stations: dict[tuple, tuple[int, Station]] = {}
        self._setups: list[Setup] = []
        self._setup_indices: dict[tuple, list[int]] = {}
        self._first_rows: dict[tuple[int, int], int] = {}
        self._row_count = 0
        self._has_integrations = has_integrations
        self._differential_names = differential_names
        self._correlations = correlations
        self._corrindx_offsets = {key: n * CORRINDX_STRIDE for n, key in enumerate(correlations)}

    def add_grid(
        self, grid: Grid, is_target_row: np.ndarray, exclusion_reason: str | None, source: int
    ) -> None:
        """Add the usable points of the target's rows, or drop them all for `exclusion_reason`.

        Of two duplicate points, the one with the lower `source` is retained.
        """
        name, channel_count = grid.observable, grid.value.shape[1]
        rows = np.flatnonzero(is_target_row)
        is_usable, reasons = (
            grid.screening_result if is_target_row.all() else grid.screen_rows(rows)
        )
        if exclusion_reason:
            is_usable, reasons = is_usable & False, {exclusion_reason: is_usable.size}
        other_targets = {"of other targets": (len(is_target_row) - len(rows)) * channel_count}
        self.audit = self.audit.with_dropped(name, reasons | other_targets)
        if not is_usable.any():
            return

        spectrograph = grid.spectrograph
        wavelength_order = np.argsort(spectrograph.wavel, kind="stable")
        row, channel = np.nonzero(is_usable[:, wavelength_order])
        row, channel = rows[row], wavelength_order[channel]
        cell, setup = row * channel_count + channel, self._get_setup_index(grid)
        columns = {
            "value": grid.value.take(cell),
            "error": grid.error.take(cell),
            "wavel": spectrograph.wavel[channel],
            "band": spectrograph.band[channel],
            "spread": spectrograph.spread[channel],
            **{key: column[row] for key, column in self._get_row_columns(grid).items()},
        }
        constants: dict[str, Any] = {
            "setup": setup,
            "source": np.int32(source),
            "is_observed": has_unique_exposures(self._setups[setup], True),
        }
        if name in SPECTRUM_OBSERVABLES or name in self._differential_names:
            constants |= {
                "kind": grid.kind,
                "continuum": True,
                "order": grid.order,
                "degree": grid.degree,
            }
        if name == "flux":
            constants["is_corrected"] = grid.is_corrected
        columns |= {key: np.full(len(row), value) for key, value in constants.items()}
        if grid.continuum is not None:
            columns["continuum"] = grid.continuum[row, channel]
        if self._has_integrations:
            columns["integration"] = spectrograph.integration[channel]
            columns["row"] += columns["integration"]
        self._replace_rounding_errors(name, columns["error"])

        if self._correlations:
            start = np.zeros_like(row) if grid.corrindx is None else grid.corrindx[row]
            offset = self._corrindx_offsets.get((spectrograph.file_index, grid.corrname), 0)
            columns["first_corrindx"] = offset + start
            columns["corrindx"] = np.where(start > 0, offset + start + channel, -1)
        self.parts.setdefault(name, []).append(columns)

    def build_contents(self, drop_duplicates: bool) -> Contents:
        """Return the points added so far, with their frames and correlations."""
        points = {
            name: join_tables(parts) if len(parts) > 1 else parts[0]
            for name in OBSERVABLES
            if (parts := self.parts.get(name))
        }
        stations = tuple(station for _, station in self._stations.values())
        contents = Contents(points, stations, tuple(self._setups), audit=self.audit)
        if drop_duplicates:
            duplicates = {
                name: find_duplicates(name, columns, self._setups, within_sources=True)
                for name, columns in points.items()
            }
            contents = contents.drop_points(duplicates)
        unknown_stations = [
            index for index, station in enumerate(stations) if station in UNKNOWN_STATIONS
        ]
        points = assign_frames(contents.points, unknown_stations)
        pairs = []
        for key, offset in self._corrindx_offsets.items():
            i, j, value = self._correlations[key]
            pairs.append(CorrelationPairs(i + offset, j + offset, value))
        correlations = build_correlations(points, pairs) if pairs else ()
        for columns, name in product(points.values(), TEMPORARY_COLUMNS):
            columns.pop(name, None)
        return replace(contents, points=points, correlations=correlations)

    def _replace_rounding_errors(self, name: str, error: np.ndarray) -> None:
        """Replace errors near 1e-17 (self-referenced channels), which would dominate χ²."""
        if error.min() < ROUNDING_THRESHOLD * error.max():
            median_error = np.median(error)
            if (is_rounding_error := error < ROUNDING_THRESHOLD * median_error).any():
                error[is_rounding_error] = median_error
                self.notes.append(
                    f"Errors of {name} that are zero to rounding were set to the median."
                )

    def _get_row_columns(self, grid: Grid) -> Columns:
        """Return the grid's per-row columns, with the data set's station and row indices."""
        indices = [
            self._stations.setdefault(station[:2], (len(self._stations), station))[0]
            for station in grid.stations
        ]
        station_indices = np.array([*indices, -1])
        stations = {
            key: station_indices[grid.rows[key]] for key in get_station_keys(grid.observable)
        }
        key = grid.spectrograph.file_index, grid.hdu_index
        stride = grid.spectrograph.integration.max() + 1
        if key not in self._first_rows:
            self._first_rows[key] = self._row_count
            self._row_count += len(grid.value) * stride
        rows = self._first_rows[key] + stride * np.arange(len(grid.value))
        return grid.rows | stations | {"row": rows}

    def _get_setup_index(self, grid: Grid) -> int:
        """Return the index of the setup with the grid's channels and unit, adding it if new."""
        key = grid.setup.insname, grid.spectrograph.wavel.tobytes(), grid.setup.realization
        indices = self._setup_indices.setdefault(key, [])
        is_coherent = grid.kind == KIND_CORRELATED_FLUX or grid.observable in COMPLEX_PARTS
        field = "correlated_flux_unit" if is_coherent else "flux_unit" * (grid.observable == "flux")
        unit = grid.unit or "counts"
        matches = [n for n in indices if not field or getattr(self._setups[n], field) in ("", unit)]
        index = matches[0] if matches else len(self._setups)
        if not matches:
            indices.append(index)
            self._setups.append(grid.setup)
        if field:
            changes: dict[str, Any] = {field: unit}
            self._setups[index] = self._setups[index]._replace(**changes)
        return index
