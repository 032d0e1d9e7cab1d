"""Average neighbouring spectral channels."""

from dataclasses import replace
from functools import partial

import numpy as np

from virgil.errors import VirgilError

from .contents import (
    PHASE_OBSERVABLES,
    Contents,
    distribute_column,
    take_points,
)
from .correlations import build_correlation_matrix, split_pairs
from .grouping import find_first_indices, label_groups, rank_in_groups

MAX_CHANNEL_GAP = 3.0  # a step above this multiple of the median channel spacing ends a bin
WAVELENGTH_RESOLUTION = 1e-14  # relative; a smaller spread of wavelengths is rounding error


def bin_channels(contents: Contents, size: int) -> Contents:
    """Average groups of `size` channels, and propagate errors and correlations."""
    from scipy.sparse import coo_array, eye_array, triu

    if not isinstance(size, int | np.integer) or size < 1:
        raise VirgilError(f"size must be an integer of at least 1, got {size!r}.")
    bins = _assign_bins(contents, size)
    weights, wavel, band, spread = _compute_weights(contents, bins)
    points, contributions, bin_indices = {}, [], []
    start = binned_count = 0
    for name, columns in contents.points.items():
        span = slice(start, start + len(columns["value"]))
        start = span.stop
        first_indices, group = find_first_indices(label_groups(columns["row"], bins[span]))
        weight, value = weights[span], columns["value"]
        if name in PHASE_OBSERVABLES:  # unwrap about the circular mean
            angle, precision = np.radians(value), columns["error"] ** -2.0
            sine, cosine = (np.bincount(group, precision * f(angle)) for f in (np.sin, np.cos))
            center = np.degrees(np.arctan2(sine, cosine))[group]
            value = center + (value - center + 180) % 360 - 180
        points[name] = take_points(columns, first_indices) | {
            "value": np.bincount(group, weight * value),
            "wavel": wavel[span][first_indices],
            "band": band[span][first_indices],
            "spread": spread[span][first_indices],
        }
        if name == "flux":
            log_transmission = np.bincount(group, weight * np.log(columns["transmission"]))
            points[name]["transmission"] = np.exp(log_transmission)
        if "continuum" in columns:
            points[name]["continuum"] = np.bincount(group, ~columns["continuum"]) == 0
        contributions.append(weight * columns["error"])
        bin_indices.append(binned_count + group)
        binned_count += len(first_indices)

    averaging_matrix = coo_array(
        (np.concatenate(contributions), (np.concatenate(bin_indices), np.arange(len(bins))))
    )
    correlation = eye_array(len(bins))
    if contents.correlations:
        pairs = build_correlation_matrix(contents.correlations, contents.counts)
        correlation += pairs + pairs.T
    covariance = averaging_matrix @ correlation @ averaging_matrix.T
    if not np.all(covariance.diagonal() > 0):
        raise VirgilError("OI_CORR is not positive definite: a binned point has variance <= 0.")
    error = np.sqrt(covariance.diagonal())
    counts = {name: len(columns["value"]) for name, columns in points.items()}
    distribute_column(points.values(), "error", error)
    upper_triangle = triu(covariance, k=1, format="coo")
    i, j = upper_triangle.coords
    correlations = split_pairs(i, j, upper_triangle.data / (error[i] * error[j]), counts)

    audit = contents.audit
    for name, count in counts.items():
        audit = audit.with_dropped(name, {"merged by binning": contents.counts[name] - count})

    return replace(contents, points=points, correlations=correlations, audit=audit)


def _assign_bins(contents: Contents, size: int) -> np.ndarray:
    """Return the bin index of every point, concatenated over the observables."""
    setup, wavel = contents.join_columns("setup", "wavel")
    first_indices, channel = find_first_indices(label_groups(setup, wavel))
    setup, wavel = setup[first_indices], wavel[first_indices]
    is_run_start = np.diff(setup, prepend=-1) != 0
    for setup_index in np.unique(setup):
        members = np.flatnonzero(setup == setup_index)
        if len(steps := np.diff(wavel[members])):
            is_run_start[members[1:]] = steps > MAX_CHANNEL_GAP * np.median(steps)
    run = np.cumsum(is_run_start)
    return label_groups(run, rank_in_groups(run) // size)[channel]


def _compute_weights(contents: Contents, bins: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each point's weight in its bin, and the bin's wavelength, width and spread (m).

    Rows share a bin's wavelength, because closure phases are correlated only at equal wavelengths.
    Each row's value is an inverse-variance linear fit evaluated there, so the weighted mean of its
    wavelengths equals the bin's. A row whose mean wavelength is offset by more than one standard
    deviation, as when channels are flagged, shares a wavelength only with rows that have the same
    channels.
    """
    row, wavel, band, spread, error = contents.join_columns(
        "row", "wavel", "band", "spread", "error"
    )
    observable = np.repeat(np.arange(len(contents.points)), list(contents.counts.values()))
    first_indices, group = find_first_indices(label_groups(observable, row, bins))
    sum_by_group = partial(np.bincount, group)

    def average_by_label(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (np.bincount(labels, values) / np.bincount(labels))[labels]

    # Offsets from one channel of each bin keep the moments free of cancellation.
    origin = wavel[find_first_indices(bins)[0]][bins]
    x = wavel - origin
    weight = error**-2.0 / sum_by_group(error**-2.0)[group]
    mean = sum_by_group(weight * x)
    variance = sum_by_group(weight * (x - mean[group]) ** 2)
    # Within one standard deviation, the linear fit's error is at most √2 times that of the mean.
    is_offset = (average_by_label(bins[first_indices], mean) - mean) ** 2 > variance
    channels = [sum_by_group(values) * is_offset for values in (np.ones(len(x)), x)]
    wavelength_group = label_groups(bins[first_indices], *channels)
    center = average_by_label(wavelength_group, mean)

    has_spread = variance > (WAVELENGTH_RESOLUTION * wavel[first_indices]) ** 2
    gradient = np.divide(center - mean, variance, out=np.zeros(len(mean)), where=has_spread)
    weight = weight * (1 + gradient[group] * (x - mean[group]))
    # Width of the top hat with the same second moment: n widths for n contiguous channels.
    moment = sum_by_group(weight * (band**2 + 12 * (x - center[group]) ** 2))
    width = np.sqrt(np.maximum(average_by_label(wavelength_group, moment), 0.0))
    mean_spread = average_by_label(wavelength_group, sum_by_group(weight * spread))
    return weight, origin + center[group], width[group], np.clip(mean_spread, 0, width)[group]
