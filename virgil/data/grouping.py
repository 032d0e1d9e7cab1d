"""Group the entries of parallel arrays by equal keys, with no Python loop over entries."""

import numpy as np


def label_groups(*keys: np.ndarray) -> np.ndarray:
    """Label entries 0, 1, ... in lexicographic order of `keys`; equal keys get equal labels."""
    order = np.lexsort(keys[::-1])
    is_new_group = np.zeros(len(order), dtype=bool)
    for key in keys:
        sorted_key = key[order]
        is_new_group[1:] |= sorted_key[1:] != sorted_key[:-1]
    labels = np.empty(len(order), dtype=np.int64)
    labels[order] = np.cumsum(is_new_group)
    return labels


def rank_in_groups(*keys: np.ndarray) -> np.ndarray:
    """Return, for each entry, the number of earlier entries with equal `keys`."""
    labels = label_groups(*keys) if len(keys) > 1 else keys[0]
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    ranks = np.empty(len(labels), dtype=np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(sorted_labels, sorted_labels)
    return ranks


def find_first_indices(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index of each distinct label, and the inverse mapping of `np.unique`."""
    steps = np.diff(labels)
    if len(steps) and steps.min() >= 0:  # fast path: rows are usually sorted
        is_first = np.concatenate([[True], steps > 0])
        return np.flatnonzero(is_first), np.cumsum(is_first) - 1
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first_indices, inverse


def find_nearest_indices(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of the entry of `keys` that is nearest to each of `queries`."""
    order = np.argsort(keys)
    return order[np.searchsorted((keys[order[1:]] + keys[order[:-1]]) / 2, queries)]


def split_at_gaps(labels: np.ndarray, values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Relabel, splitting each group where its sorted `values` differ by more than `tolerance`."""
    order = np.lexsort((values, labels)) if labels.any() else np.argsort(values)
    labels, values = labels[order], values[order]
    is_gap = (labels[1:] != labels[:-1]) | (np.diff(values) > tolerance[order[1:]])
    new_labels = np.zeros(len(order), dtype=np.int64)
    new_labels[order[1:]] = np.cumsum(is_gap)
    return new_labels


def label_connected_rows(rows: np.ndarray, links: np.ndarray, row_count: int) -> np.ndarray:
    """Label the connected components of rows, where `rows[k]` has the link label `links[k]`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = row_count + links.max() + 1
    graph = coo_array((np.ones(len(rows)), (rows, row_count + links)), shape=(size, size))
    return connected_components(graph, directed=False)[1][:row_count]


def compute_neighbor_distances(steps: np.ndarray) -> np.ndarray:
    """Return each entry's smaller adjacent step, given the `steps` between sorted entries."""
    return np.minimum(np.r_[steps, np.inf], np.r_[np.inf, steps])
