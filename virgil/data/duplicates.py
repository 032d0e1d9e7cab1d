"""Find measurements that occur more than once, so that each exposure counts once.

A *copy* has the time, baseline, wavelength, value and error of an earlier point, up to Hermitian
symmetry. A *recalibration* has another value, but comes from a later source (a file or a data set)
and was taken by the same instrument at the same time, baseline and wavelength.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .contents import (
    OBSERVABLES,
    PHASE_OBSERVABLES,
    Columns,
    Contents,
    Setup,
    get_coordinate_keys,
    get_legs,
    get_row_keys,
    get_stations,
    join_tables,
    sort_stations,
    take_points,
)
from .frames import SECONDS_PER_DAY
from .grouping import (
    compute_neighbor_distances,
    find_first_indices,
    find_nearest_indices,
    label_groups,
    rank_in_groups,
    split_at_gaps,
)

# Copies agree in time to the lower limit (s). Two reductions may average different parts of an
# exposure, so their times agree to half the integration time, clipped to this range.
TIME_TOLERANCE_RANGE = (1.0, 30.0)
EARTH_ROTATION_RATE = 7.3e-5  # rad/s
COPY_TOLERANCE = 1e-6  # relative; a copy may have been stored in single precision
BASELINE_TOLERANCE = 2e-3  # relative, on the squared length; pipeline versions differ slightly
# Calibration is smooth in wavelength, so spectra whose channel-to-channel steps differ by more
# than this many standard deviations are not one exposure.
MAX_STEP_SIGMAS = 3.0
COPY_REASON, RECALIBRATION_REASON = "repeated", "in another calibration of the same exposure"

POLARISATION_SUFFIX = re.compile(r"_(P[12]|POL_?[12])(?![A-Z0-9])")
MERGE_SUFFIX = re.compile(r"\(.*\)|(_V?\d+)+$")  # appended to INSNAME by merging tools and PIONIER
# The INSNAMEs of arrays, of virgil's layouts and of simulations by JMMC's ASPRO.
SYNTHETIC_INSNAME = re.compile(r"^(unknown)?$|_SIMULATED|_[\d.]+-[\d.]+-\d+ch", re.I)


def find_duplicates(
    observable: str, columns: Columns, setups: Sequence[Setup], *, within_sources: bool
) -> dict[str, np.ndarray]:
    """Return the indices of the points that repeat those of a lower `source`, by reason.

    `columns` must include `source` (an integer) and `is_observed` (whether the time and the
    instrument identify an exposure), and its `setup` indexes `setups`. Points that differ in the
    optional `group` are never copies, nor are points of one source that differ in the optional
    `integration`. If `within_sources`, repeats within one source are found too, unless it is
    resampled.
    """
    first_indices, row_index = find_first_indices(columns["row"])
    rows = {key: columns[key][first_indices] for key in ("source", *get_row_keys(observable))}
    has_several_sources = rows["source"].min() != rows["source"].max()
    if not (has_several_sources or within_sources):
        return {}
    moments = _compute_baseline_moments(observable, rows)

    def find_candidates(tolerance: Any, seconds: Any) -> Columns:
        """Return the points of rows that match in time and baselines, labelled by `cluster`."""
        width = tolerance * (moments[0] + moments[1])
        features = [(moment, width) for moment in moments if observable != "flux"]
        features.append((rows["mjd"], np.full_like(width, seconds / SECONDS_PER_DAY)))
        members, clusters = _find_clusters(np.zeros_like(first_indices), features)
        if not len(members):
            return {}
        cluster = np.full_like(first_indices, -1)
        cluster[members] = clusters
        index = np.flatnonzero(cluster[row_index] >= 0)
        return take_points(columns, index) | {"index": index, "cluster": cluster[row_index[index]]}

    similar_points = {}
    if has_several_sources and columns["is_observed"].any():
        seconds = _get_time_tolerances(observable, rows)
        similar_points = find_candidates(
            BASELINE_TOLERANCE + 4 * EARTH_ROTATION_RATE * seconds, seconds
        )
        if not similar_points:
            return {}
    duplicates = {}
    if candidates := find_candidates(COPY_TOLERANCE, TIME_TOLERANCE_RANGE[0]):
        duplicates[COPY_REASON] = _find_copies(observable, candidates, setups, within_sources)
    if similar_points:
        is_copy = np.isin(similar_points["index"], duplicates.get(COPY_REASON, []))
        if (is_candidate := similar_points["is_observed"] & ~is_copy).any():
            candidates = take_points(similar_points, is_candidate)
            duplicates[RECALIBRATION_REASON] = _find_recalibrations(observable, candidates, setups)
    return {reason: index for reason, index in duplicates.items() if len(index)}


def has_unique_exposures(setup: Setup, is_from_file: bool) -> bool:
    """Whether two points of `setup` with equal time and baseline must share their noise."""
    return bool(setup.realization) or (is_from_file and not SYNTHETIC_INSNAME.search(setup.insname))


def drop_hermitian_copies(contents: Contents) -> Contents:
    """Drop one of each pair of points at (u, v) and (-u, -v). Exact repeats are retained."""
    if all(np.ptp(columns["value"]) == 0 for columns in contents.points.values()):
        return contents  # placeholder values, for `simulate` or `with_values` to replace
    duplicates = {}
    for name, columns in contents.points.items():
        signs = [columns[key] > 0 for key in get_coordinate_keys(name)]
        if signs and (
            "u" not in columns or _has_opposite_pair(columns["u"] + np.pi * columns["v"])
        ):
            orientation = sum((sign == sign[0]) * -(2**n) for n, sign in enumerate(signs))
            stations = sort_stations(name, columns)
            extra_columns = {
                "source": np.asarray(orientation),
                "is_observed": np.zeros_like(signs[0]),
                "group": np.ravel_multi_index(stations, [len(contents.stations)] * len(stations)),
            }
            duplicates[name] = find_duplicates(
                name, columns | extra_columns, contents.setups, within_sources=False
            )
    return contents.drop_points(duplicates)


def drop_shared_points(data_sets: Sequence[Contents]) -> list[Contents]:
    """Drop from each data set the points of earlier data sets. A result may be empty."""
    setups = [setup for contents in data_sets for setup in contents.setups]
    station_ids: dict[str, int] = {}
    duplicates: list[dict[str, dict[str, np.ndarray]]] = [{} for _ in data_sets]
    for name in OBSERVABLES:
        parts, setup_offset, row_offset = {}, 0, 0
        for source, contents in enumerate(data_sets):
            if columns := contents.points.get(name):
                ids = [station_ids.setdefault(s.name, len(station_ids)) for s in contents.stations]
                is_observed = [
                    has_unique_exposures(s, bool(contents.files)) for s in contents.setups
                ]
                parts[source] = columns | {
                    "source": np.full(len(columns["row"]), source),
                    "is_observed": np.array(is_observed)[columns["setup"]],
                    "setup": columns["setup"] + setup_offset,
                    "row": columns["row"] + row_offset,
                    "sta1": np.array([*ids, -1])[columns["sta1"]],
                }
                row_offset += columns["row"].max() + 1
            setup_offset += len(contents.setups)
        if len(parts) < 2:
            continue
        all_points = join_tables(parts.values())
        for reason, index in find_duplicates(
            name, all_points, setups, within_sources=False
        ).items():
            for source in parts:
                start = np.searchsorted(all_points["source"], source)
                if len(local_indices := index[all_points["source"][index] == source] - start):
                    duplicates[source].setdefault(name, {})[reason] = local_indices
    return list(map(Contents.drop_points, data_sets, duplicates, strict=True))


def _has_opposite_pair(values: np.ndarray) -> bool:
    """Whether `values` contains both x and -x: a fast pre-check that needs only one sort."""
    sorted_values = np.sort(values)
    negated_values = -sorted_values[sorted_values < 0]
    indices = np.searchsorted(sorted_values, negated_values)
    return bool(np.any(sorted_values.take(indices, mode="clip") == negated_values))


def _get_time_tolerances(observable: str, rows: Columns) -> np.ndarray:
    """Return each row's time tolerance (s) for recalibrations, which excludes adjacent rows."""
    low, high = TIME_TOLERANCE_RANGE
    series = label_groups(rows["source"], *get_stations(observable, rows))
    order = np.lexsort((rows["mjd"], series))
    steps = np.diff(rows["mjd"][order]) * SECONDS_PER_DAY
    steps[(np.diff(series[order]) != 0) | (steps <= low)] = np.inf
    cadence = np.empty(len(order))
    cadence[order] = compute_neighbor_distances(steps)
    return np.clip(np.minimum(rows["int_time"] / 2, cadence / 3), low, high)


def _compute_baseline_moments(observable: str, rows: Columns) -> np.ndarray:
    """Return Σu², Σv² and Σuv over the legs, which are invariant to leg order and direction."""
    moments = np.zeros((3, len(rows["mjd"])))
    for *_, u, v in get_legs(observable, rows):
        moments += u * u, v * v, u * v
    return moments


def _find_clusters(
    labels: np.ndarray, features: Iterable[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and clusters of entries that match another in label and `features`."""
    members = np.arange(len(labels))
    for values, tolerance in features:
        labels = split_at_gaps(labels, values[members], tolerance[members])
        is_shared = np.bincount(labels)[labels] > 1
        members, labels = members[is_shared], labels[is_shared]
        if not len(members):
            break
    return members, labels


def _encode_strings(strings: Iterable[str]) -> np.ndarray:
    """Map each distinct string to an integer, and the empty string to 0."""
    return np.unique(["", *strings], return_inverse=True)[1][1:]


def _encode_polarisations(setups: Sequence[Setup]) -> np.ndarray:
    return _encode_strings("".join(POLARISATION_SUFFIX.findall(s.insname.upper())) for s in setups)


def _find_copies(
    observable: str, points: Columns, setups: Sequence[Setup], within_sources: bool
) -> np.ndarray:
    keys = [points[key] for key in ("cluster", "group") if key in points]
    magnitudes = (np.abs(points[key]) for key in ("value", "error", "wavel"))
    members, cluster = _find_clusters(
        label_groups(*keys, _encode_polarisations(setups)[points["setup"]]),
        ((values, COPY_TOLERANCE * values) for values in magnitudes),
    )
    if not len(members):
        return members
    order = np.lexsort((members, points["source"][members]))
    points, cluster = take_points(points, members[order]), cluster[order]

    # Other software drops the realization of a simulation, so a missing one matches any.
    realization = _encode_strings(setup.realization for setup in setups)[points["setup"]]
    is_resampled = np.array([setup.is_resampled for setup in setups])[points["setup"]]
    is_labelled = np.bincount(cluster, realization == 0)[cluster] == 0
    cluster = label_groups(cluster, realization * (is_labelled | is_resampled))

    is_copy = np.zeros(len(cluster), dtype=bool)
    if within_sources:
        stations = sort_stations(observable, points)
        integration = points.get("integration", np.zeros_like(cluster))
        identity = label_groups(cluster, points["source"], integration, *stations)
        is_copy = (rank_in_groups(identity) > 0) & ~is_resampled
    # Remaining repeats within a source are distinct data: pair them across sources by rank.
    cluster, source = cluster[~is_copy], points["source"][~is_copy]
    rank = rank_in_groups(cluster, source)
    is_copy[~is_copy] = rank_in_groups(cluster, rank) > 0
    return points["index"][is_copy]


def _find_recalibrations(observable: str, points: Columns, setups: Sequence[Setup]) -> np.ndarray:
    setup, source, wavel = points["setup"], points["source"], points["wavel"]
    instruments = _encode_strings(
        f"{MERGE_SUFFIX.sub('', POLARISATION_SUFFIX.sub('', s.insname.upper()))} {s.realization}"
        for s in setups
    )
    station = points["sta1"] * (observable == "flux")
    cluster = label_groups(
        points["cluster"], instruments[setup], station, points.get("kind", station)
    )
    first_indices, index = find_first_indices(label_groups(cluster, source))
    # A whole-day MJD is a date, and identifies no exposure.
    source_rank = np.where(
        points["mjd"] % 1 != 0, rank_in_groups(cluster[first_indices])[index], -1
    )
    is_duplicate = np.zeros(len(cluster), dtype=bool)
    if source_rank.max() < 1:
        return points["index"][is_duplicate]

    polarisation, width = _encode_polarisations(setups)[setup], _get_channel_widths(points)
    key = 100.0 * cluster + np.log(wavel)  # ordered by cluster, then by wavelength
    for rank, state in np.unique(np.c_[source_rank, polarisation][source_rank > 0], axis=0):
        later_indices = np.flatnonzero((source_rank == rank) & (polarisation == state))
        has_common_photons = (polarisation == state) | (polarisation * state == 0)
        earlier_indices = np.flatnonzero(
            (source_rank >= 0) & (source_rank < rank) & has_common_photons & ~is_duplicate
        )
        if not len(earlier_indices):
            continue
        nearest_indices = earlier_indices[
            find_nearest_indices(key[earlier_indices], key[later_indices])
        ]
        tolerance = 0.6 * np.maximum(width[later_indices], width[nearest_indices])
        is_overlapping = (cluster[later_indices] == cluster[nearest_indices]) & (
            np.abs(wavel[later_indices] - wavel[nearest_indices]) <= tolerance
        )
        later_indices = later_indices[is_overlapping]
        is_duplicate[later_indices] = _has_same_structure(
            observable, points, later_indices, nearest_indices[is_overlapping]
        )
    return points["index"][is_duplicate]


def _get_channel_widths(points: Columns) -> np.ndarray:
    """Return the minimum of each point's band and its distances to adjacent channels (m)."""
    first_indices, index = find_first_indices(label_groups(points["setup"], points["wavel"]))
    setup, wavel, band = (points[key][first_indices] for key in ("setup", "wavel", "band"))
    steps = np.where(np.diff(setup) == 0, np.diff(wavel), np.inf)
    width = np.minimum(compute_neighbor_distances(steps), np.where(band > 0, band, np.inf))
    return np.where(np.isfinite(width), width, BASELINE_TOLERANCE * wavel)[index]


def _has_same_structure(
    observable: str, points: Columns, later_indices: np.ndarray, earlier_indices: np.ndarray
) -> np.ndarray:
    """For each pair, whether most spectral steps of its later source agree with the earlier's."""
    if observable == "flux":  # two calibrations may differ in unit
        return np.ones(len(later_indices), dtype=bool)
    value, error = points["value"], points["error"]
    if observable in PHASE_OBSERVABLES:  # a reversed baseline negates the phase
        value = np.abs(value)
    variance = error[later_indices] ** 2 + error[earlier_indices] ** 2
    step = np.diff(value[later_indices] - value[earlier_indices])
    is_discrepant = step**2 > MAX_STEP_SIGMAS**2 * (variance[1:] + variance[:-1])
    agreement_score = np.where(is_discrepant, -1, 1) * (np.diff(points["row"][later_indices]) == 0)
    _, source = find_first_indices(points["source"][later_indices])
    return np.bincount(source[1:], agreement_score, len(later_indices))[source] >= 0
