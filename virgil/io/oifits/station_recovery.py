"""Recover the stations of rows that lack a STA_INDEX, from the baselines that triangles share."""

from collections.abc import Iterator, Sequence

import numpy as np

from virgil.data.contents import TRIANGLE_OBSERVABLES, Station, get_station_keys
from virgil.data.frames import FRAME_TOLERANCE_RANGE, SECONDS_PER_DAY
from virgil.data.grouping import label_connected_rows, split_at_gaps

from .grid import Grid

POSITION_TOLERANCE = 1e-3  # of the longest baseline


def recover_stations(grids: Sequence[Grid]) -> bool:
    """Assign placeholder stations to the anonymous rows of one setup; return whether any were."""
    grids = [grid for grid in grids if grid.observable != "flux" and grid.is_anonymous.any()]
    if not any(grid.observable in TRIANGLE_OBSERVABLES for grid in grids):
        return False
    vertices = np.concatenate([_get_vertices(grid)[grid.is_anonymous] for grid in grids])
    mjd, int_time = (
        np.concatenate([grid.rows[key][grid.is_anonymous] for grid in grids])
        for key in ("mjd", "int_time")
    )
    is_valid = np.isfinite(vertices).all(axis=1)
    tolerance = POSITION_TOLERANCE * np.abs(vertices[is_valid]).max(initial=0.0)
    window = np.clip(int_time / 2, *FRAME_TOLERANCE_RANGE) / SECONDS_PER_DAY
    exposure = split_at_gaps(np.zeros_like(mjd), mjd, window)
    stations = np.full(vertices.shape, -1)
    valid_indices = np.flatnonzero(is_valid)
    for members in _find_connected_rows(vertices[is_valid], exposure[is_valid], tolerance):
        rows = valid_indices[members]
        stations[rows] = _assemble_array(vertices[rows], tolerance)

    placeholders = [Station(f"?T{number + 1}") for number in range(stations.max() + 1)]
    for grid in grids:
        rows = np.flatnonzero(grid.is_anonymous)
        grid_stations, stations = np.split(stations, [len(rows)])
        is_recovered = grid_stations[:, 0] >= 0
        rows = rows[is_recovered]
        for index, key in enumerate(get_station_keys(grid.observable)):
            grid.rows[key][rows] = len(grid.stations) + grid_stations[is_recovered, index]
        grid.stations += placeholders
        grid.is_anonymous[rows] = False
    return bool(placeholders)


def _get_vertices(grid: Grid) -> np.ndarray:
    """Return each row's three stations as u + iv from the first; a baseline repeats its second."""
    rows = grid.rows
    if grid.observable in TRIANGLE_OBSERVABLES:
        first_leg = rows["u1"] + 1j * rows["v1"]
        return np.c_[0 * first_leg, first_leg, first_leg + rows["u2"] + 1j * rows["v2"]]
    return (rows["u"] + 1j * rows["v"])[:, None] * [0, 1, 1]


def _find_connected_rows(
    vertices: np.ndarray, exposure: np.ndarray, tolerance: float
) -> Iterator[np.ndarray]:
    """Yield the indices of each set of rows of one exposure that equal baselines connect."""
    baselines = (vertices - np.roll(vertices, 1, axis=1)).ravel()
    row = np.repeat(np.arange(len(vertices)), 3)[baselines != 0]
    if not len(row):
        return
    baselines, labels = baselines[baselines != 0], exposure[row]
    for component in (baselines.real, baselines.imag):
        labels = split_at_gaps(labels, np.abs(component), np.full(len(row), tolerance))
    group = label_connected_rows(row, labels, len(vertices))
    order = np.argsort(group, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _assemble_array(vertices: np.ndarray, tolerance: float) -> np.ndarray:
    """Join triangles along their common baselines. Returns each vertex's station, or -1."""
    stations = np.full(vertices.shape, -1)
    lengths = np.abs(vertices - np.roll(vertices, 1, axis=1))
    is_triangle = (lengths > 2 * tolerance).all(axis=1)
    is_pending = is_triangle | ((lengths[:, 2] == 0) & (lengths[:, 1] > 2 * tolerance))
    while (is_pending & is_triangle).any():
        seed = np.flatnonzero(is_pending & is_triangle)[0]
        positions = vertices[seed]
        while len(pending_indices := np.flatnonzero(is_pending)):
            # Translate each vertex of each row onto each known station, and keep the best match.
            shifts = (positions - vertices[pending_indices, :, None]).reshape(
                len(pending_indices), -1
            )
            translated_vertices = vertices[pending_indices, None, :] + shifts[:, :, None]
            is_match = np.abs(translated_vertices[..., None] - positions) <= tolerance
            best_index = (
                np.arange(len(pending_indices)),
                is_match.any(axis=3).sum(axis=2).argmax(axis=1),
            )
            translated_vertices, is_match = translated_vertices[best_index], is_match[best_index]
            match_count = is_match.any(axis=2).sum(axis=1)
            is_located = match_count == 3
            stations[pending_indices[is_located]] = is_match[is_located].argmax(axis=2)
            is_pending[pending_indices] = ~is_located
            is_adjacent = (match_count == 2) & is_triangle[pending_indices]
            if not is_adjacent.any():
                break
            row = is_adjacent.argmax()
            positions = np.append(positions, translated_vertices[row, ~is_match[row].any(axis=1)])
    return stations
