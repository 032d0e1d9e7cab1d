"""Group rows into frames: the simultaneous measurements of one instrument setup."""

from functools import partial

import numpy as np

from .contents import (
    OBSERVABLES,
    Columns,
    distribute_column,
    get_legs,
    join_column,
    sort_stations,
    take_points,
)
from .grouping import (
    find_first_indices,
    label_connected_rows,
    label_groups,
    rank_in_groups,
)

SECONDS_PER_DAY = 86400.0
# Rows of one frame lie within half an integration time of each other, clipped to this range (s).
FRAME_TOLERANCE_RANGE = (1.0, 300.0)
BASELINE_RESOLUTION = 1e-3  # m


def assign_frames(points: dict[str, Columns], unknown_stations: list[int]) -> dict[str, Columns]:
    """Add a `frame` column to each observable, numbered in order of time.

    A frame never contains one baseline or triangle twice. A row whose stations are in
    `unknown_stations` is a separate frame. An optional `integration` column separates frames.
    """
    rows, row_indices = {}, {}
    for name, columns in points.items():
        first_indices, row_indices[name] = find_first_indices(columns["row"])
        rows[name] = take_points(columns, first_indices)
    join_rows = partial(join_column, rows.values())

    mjd = join_rows("mjd")
    identity = np.hstack([_identify_measurements(*item) for item in rows.items()])
    anonymous_row = np.where(np.isin(join_rows("sta1"), unknown_stations), join_rows("row"), -1)
    measurement_id = label_groups(*identity)
    group_keys = [join_rows("setup"), anonymous_row]
    if all("integration" in columns for columns in rows.values()):
        group_keys.append(join_rows("integration"))
    group = label_groups(*group_keys)
    frame = _split_by_time(group, mjd * SECONDS_PER_DAY, join_rows("int_time"), measurement_id)

    # Separate repeats with equal times by their baselines, and then by their order.
    if (is_ambiguous := _has_repeats(frame, measurement_id)[frame]).any():
        frame = label_groups(frame, np.where(is_ambiguous, _group_by_baselines(rows, frame), -1))
        frame = label_groups(frame, rank_in_groups(frame, measurement_id))

    start_times = np.full(frame.max() + 1, np.inf)
    np.minimum.at(start_times, frame, mjd)
    frame = label_groups(start_times[frame], frame)
    distribute_column(rows.values(), "frame", frame)
    return {name: points[name] | {"frame": rows[name]["frame"][row_indices[name]]} for name in rows}


def _identify_measurements(observable: str, rows: Columns) -> np.ndarray:
    """Return each row's observable index and sorted station indices, as a (4, rows) array."""
    stations = sort_stations(observable, rows)
    identity = np.full((4, stations.shape[1]), OBSERVABLES.index(observable))
    identity[1 : 1 + len(stations)] = stations
    return identity


def _has_repeats(frame: np.ndarray, measurement_id: np.ndarray) -> np.ndarray:
    stride = measurement_id.max() + 1
    codes = np.sort(frame * stride + measurement_id)
    return np.bincount(codes[1:][np.diff(codes) == 0] // stride, minlength=frame.max() + 1) > 0


def _split_by_time(
    group: np.ndarray, time: np.ndarray, int_time: np.ndarray, measurement_id: np.ndarray
) -> np.ndarray:
    """Split groups at long gaps, then split overlong or repeating frames at their widest gap."""
    order = np.lexsort((time, group))
    time, measurement_id = time[order], measurement_id[order]
    tolerance = np.clip(int_time[order] / 2, *FRAME_TOLERANCE_RANGE)
    gap = np.diff(time, prepend=time[0])
    is_start = np.diff(group[order], prepend=-1) != 0
    is_start[1:] |= gap[1:] > 2 * FRAME_TOLERANCE_RANGE[1]
    while True:
        frame, first_indices = np.cumsum(is_start) - 1, np.flatnonzero(is_start)
        inner_gap = np.where(is_start, 0.0, gap)
        max_gap = np.maximum.reduceat(inner_gap, first_indices)
        frame_tolerance = np.maximum.reduceat(tolerance, first_indices)
        is_too_long = (max_gap > frame_tolerance) | (
            np.add.reduceat(inner_gap, first_indices) > 2 * frame_tolerance
        )
        needs_split = (is_too_long | _has_repeats(frame, measurement_id)) & (max_gap > 0)
        if not needs_split.any():
            break
        is_start |= needs_split[frame] & (
            (inner_gap >= 0.9 * max_gap[frame]) | (inner_gap > frame_tolerance[frame])
        )
    result = np.empty_like(frame)
    result[order] = frame
    return result


def _group_by_baselines(rows: dict[str, Columns], frame: np.ndarray) -> np.ndarray:
    """Label the rows of each frame that are connected by baselines with equal (u, v)."""
    edges, start = [], 0
    for name, columns in rows.items():
        index = start + np.arange(len(columns["row"]))
        start += len(index)
        for a, b, u, v in get_legs(name, columns):
            step = np.where(a < b, BASELINE_RESOLUTION, -BASELINE_RESOLUTION)
            station_pair = np.minimum(a, b), np.maximum(a, b)
            edges.append((index, frame[index], *station_pair, np.rint(u / step), np.rint(v / step)))
    if not edges:
        return np.zeros_like(frame)
    row, *keys = map(np.concatenate, zip(*edges, strict=True))
    return label_connected_rows(row, label_groups(*keys), len(frame))
