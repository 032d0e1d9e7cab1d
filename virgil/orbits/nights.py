"""Interferometric data, split into the nights that each measure one position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from virgil.data import OIData
from virgil.data.configurations import get_configuration_names
from virgil.errors import VirgilError
from virgil.search.grid import DEFAULT_FRINGE_COUNT, Grid, compute_fringe_spacings, list_tables

MIN_NIGHT_GAP = 0.3
"""A gap between exposures, in days, that starts a new night."""
MAX_NIGHT_PHASE = 1 / 12
"""A night longer than this fraction of the shortest period is split, as the companion moves."""
SEARCH_CHANNELS_PER_FRINGE = 5
"""The binned resolving power per fringe of separation. A channel keeps 94% of the contrast."""
MIN_CHANNEL_COUNT = 6


@dataclass(frozen=True)
class Series:
    """The points of one `OIData` that have one instrument `configuration`, and their field."""

    data: OIData
    binned_data: OIData
    configuration: str
    grid: Grid


@dataclass(frozen=True)
class Night:
    """The binned points of the series at `series_index`, from `start` to `stop` (MJD)."""

    data: OIData
    series_index: int
    configuration: str
    grid: Grid
    start: float
    stop: float

    @property
    def times(self) -> np.ndarray:
        """The MJD of each point."""
        return np.concatenate([table.mjd for table in list_tables([self.data])])

    @property
    def mjd(self) -> float:
        """The mean time of the points."""
        return float(self.times.mean())


def split_series(data_sets: Sequence[OIData], max_sep: float | None) -> list[Series]:
    """Split `data_sets` by configuration. The series of one configuration share their field."""
    parts = []
    for data in data_sets:
        if not data.epochs.all():
            raise VirgilError(f"find_orbit needs the time of each point, but {data!r} has mjd=0")
        names = np.array(get_configuration_names(data))
        for name in dict.fromkeys(filter(None, names.tolist())):
            # Total fluxes do not depend on the position.
            mask = {key: (names[data[key].setup] == name) & (key != "flux") for key in data}
            if any(map(np.any, mask.values())):
                parts.append((name, data.select(mask=mask)))
    binned_parts = []
    for _, data in parts:
        fringe_count = (max_sep or 0) / compute_fringe_spacings([data])[0]
        resolving_power = SEARCH_CHANNELS_PER_FRINGE * max(fringe_count, DEFAULT_FRINGE_COUNT)
        binned_parts.append(bin_to_resolving_power(data, resolving_power))
    pairs = list(zip(parts, binned_parts, strict=True))
    grids = {
        name: Grid.for_data([x for (key, _), x in pairs if key == name], None, max_sep, None)
        for name in dict(parts)
    }
    return [Series(data, binned, name, grids[name]) for (name, data), binned in pairs]


def bin_to_resolving_power(data: OIData, resolving_power: float) -> OIData:
    """Bin the channels of one configuration, keeping at least `resolving_power`."""
    table = list_tables([data])[0]
    wavelengths = np.unique(table.wavel[table.setup == np.bincount(table.setup).argmax()])
    if wavelengths.size < 2 * MIN_CHANNEL_COUNT:
        return data
    size = wavelengths.mean() / np.median(np.diff(wavelengths)) / resolving_power
    size = min(int(size), wavelengths.size // MIN_CHANNEL_COUNT)
    return data.bin_channels(size) if size > 1 else data


def split_nights(all_series: Sequence[Series], min_period: float) -> list[Night]:
    """Split each series at its gaps, and sort the nights by time."""
    nights = []
    for index, series in enumerate(all_series):
        epochs = series.binned_data.epochs
        for times in np.split(epochs, np.flatnonzero(np.diff(epochs) > MIN_NIGHT_GAP) + 1):
            for window in _split_times(times, MAX_NIGHT_PHASE * min_period):
                start, stop = window[[0, -1]].tolist()
                data = series.binned_data.select(mjd=(start, stop))
                nights.append(Night(data, index, series.configuration, series.grid, start, stop))
    return sorted(nights, key=lambda night: night.start)


def _split_times(times: np.ndarray, max_duration: float) -> list[np.ndarray]:
    """Split ascending `times` into equal windows no longer than `max_duration`."""
    count = max(math.ceil(np.ptp(times) / max_duration), 1)
    edges = np.searchsorted(times, np.linspace(times[0], times[-1], count + 1)[1:-1])
    return [window for window in np.split(times, edges) if window.size]
