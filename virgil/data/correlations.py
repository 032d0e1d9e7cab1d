"""Correlation coefficients between points (OI_CORR), and their reindexing."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from virgil.errors import VirgilError

from .grouping import find_first_indices, label_groups, rank_in_groups

if TYPE_CHECKING:
    from scipy.sparse import coo_array


class Correlation(NamedTuple):
    """Point `i` of observable `first` has coefficient `value` with point `j` of `second`."""

    first: str
    i: np.ndarray
    second: str
    j: np.ndarray
    value: np.ndarray


class CorrelationPairs(NamedTuple):
    """The rows of an OI_CORR table: IINDX, JINDX and CORR."""

    i: np.ndarray
    j: np.ndarray
    value: np.ndarray


def build_correlations(
    points: Mapping[str, Mapping[str, np.ndarray]], tables: Iterable[CorrelationPairs]
) -> tuple[Correlation, ...]:
    """Map OI_CORR `tables` onto `points`, which have `corrindx` (or -1) and `first_corrindx`.

    Rows with the same CORRINDX are independent repetitions of one block of the matrix, which then
    relates only rows of the same frame.
    """
    counts = {name: len(columns["value"]) for name, columns in points.items()}
    index, first_index, frame, row = (
        np.concatenate([columns[key] for columns in points.values()])
        for key in ("corrindx", "first_corrindx", "frame", "row")
    )
    observable = np.repeat(np.arange(len(counts)), list(counts.values()))
    i, j, value = map(np.concatenate, zip(*tables, strict=True))
    members = np.flatnonzero(index >= 0)
    is_used = np.isin([i, j], index[members]).all(axis=0) & (i != j) & (value != 0)
    if not is_used.any():
        return ()
    i, j, value = i[is_used], j[is_used], value[is_used]

    first_points, row_index = find_first_indices(label_groups(observable[members], row[members]))
    block, frame = label_groups(first_index[members[first_points]]), frame[members[first_points]]
    is_shared = (np.bincount(block) > 1)[block][row_index]
    repetition = label_groups(frame, rank_in_groups(frame, block))[row_index]
    unique_indices, rank = np.unique(index[members], return_inverse=True)
    stride = repetition.max() + 1
    keys = rank * stride + repetition
    order = np.argsort(keys)
    members, is_shared, repetition, keys = (
        x[order] for x in (members, is_shared, repetition, keys)
    )
    run_starts = np.searchsorted(keys, np.arange(len(unique_indices) + 1) * stride)
    if np.any(np.diff(keys) == 0) or np.any(
        (np.diff(run_starts) > 1) & ~is_shared[run_starts[:-1]]
    ):
        raise VirgilError(
            "OI_CORR is ambiguous: the CORRINDX ranges of two rows overlap partially."
        )

    i, j = np.searchsorted(unique_indices, i), np.searchsorted(unique_indices, j)
    pair = np.repeat(np.arange(len(i)), np.diff(run_starts)[i])
    left, right = run_starts[i[pair]] + rank_in_groups(pair), run_starts[j[pair]]
    expected_keys = np.where(
        is_shared[left] | is_shared[right], j[pair] * stride + repetition[left], keys[right]
    )
    right = np.searchsorted(keys, expected_keys).clip(max=len(keys) - 1)
    is_match = keys[right] == expected_keys
    i, j, value = members[left[is_match]], members[right[is_match]], value[pair[is_match]]
    unique_pairs, _ = find_first_indices(label_groups(np.minimum(i, j), np.maximum(i, j)))
    return split_pairs(i[unique_pairs], j[unique_pairs], value[unique_pairs], counts)


def reindex_correlations(
    correlations: Iterable[Correlation],
    indices: Mapping[str, np.ndarray],
    counts: Mapping[str, int],
) -> tuple[Correlation, ...]:
    """Return the correlations of the points at `indices`. Repeated points pair by copy index."""

    def map_indices(name: str, copies: np.ndarray, copy: int) -> np.ndarray:
        new_indices = np.full(counts[name], -1)
        new_indices[indices[name][copies == copy]] = np.flatnonzero(copies == copy)
        return new_indices

    result = []
    for first, i, second, j, value in correlations:
        if first not in indices or second not in indices:
            continue
        copies_i, copies_j = rank_in_groups(indices[first]), rank_in_groups(indices[second])
        for copy in range(min(copies_i.max(), copies_j.max()) + 1):
            new_i = map_indices(first, copies_i, copy)[i]
            new_j = map_indices(second, copies_j, copy)[j]
            if (is_retained := (new_i >= 0) & (new_j >= 0)).any():
                result.append(
                    Correlation(
                        first, new_i[is_retained], second, new_j[is_retained], value[is_retained]
                    )
                )
    return tuple(result)


def compute_offsets(counts: Mapping[str, int]) -> dict[str, int]:
    """Return the index of the first point of each observable in the concatenated points."""
    return dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))


def build_correlation_matrix(
    correlations: Iterable[Correlation], counts: Mapping[str, int]
) -> coo_array:
    """Return the sparse coefficients over the concatenated points, with each pair once."""
    from scipy.sparse import coo_array

    offsets, size = compute_offsets(counts), sum(counts.values())
    parts = [(c.value, c.i + offsets[c.first], c.j + offsets[c.second]) for c in correlations]
    value, i, j = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((value, (i, j)), shape=(size, size))


def split_pairs(
    i: np.ndarray, j: np.ndarray, value: np.ndarray, counts: Mapping[str, int]
) -> tuple[Correlation, ...]:
    """Split pairs that index the concatenated points by pair of observables."""
    names, offsets = list(counts), np.array(list(compute_offsets(counts).values()))
    i, j = np.minimum(i, j, dtype=np.int64), np.maximum(i, j, dtype=np.int64)
    observable_i, observable_j = np.searchsorted(offsets, [i, j], side="right") - 1
    correlations = []
    for code in np.unique(observable_i * len(names) + observable_j):
        a, b = divmod(int(code), len(names))
        mask = (observable_i == a) & (observable_j == b)
        correlations.append(
            Correlation(names[a], i[mask] - offsets[a], names[b], j[mask] - offsets[b], value[mask])
        )
    return tuple(correlations)
