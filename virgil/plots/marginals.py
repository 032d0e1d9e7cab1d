"""The corner plot."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from virgil.errors import VirgilError
from virgil.inference.arviz_groups import get_parameter_draws, split_elements
from virgil.inference.result import FitResult, format_value_and_error
from virgil.inference.sampling.mode_selection import (
    MIN_REPORTED_WEIGHT,
    compute_mode_fractions,
    get_mode_labels,
)
from virgil.parameters.paths import build_unknown_path_error
from virgil.reporting.estimates import ONE_SIGMA_QUANTILES
from virgil.reporting.truth import Truth, get_true_values
from virgil.storage.record import best_fit_of

from .style import HIGHLIGHT_COLOR, LITERAL_TEXT, PRIMARY_COLOR, apply_style

DEFAULT_PARAMETER_COUNT, MAX_PARAMETER_COUNT = 12, 24
MAX_DEFAULT_ARRAY_SIZE = 4
PANEL_SIZE, LABEL_MARGIN, OUTER_MARGIN = 1.05, 0.7, 0.3  # inches
BIN_COUNT = 36
MODE_COLORS = (PRIMARY_COLOR, "#e08214", "#1b9e77", "#7b3294", "#8c6d31")
REMAINDER_COLOR = "0.55"
MIN_CONTOUR_DRAWS = 100
MIN_CONTOUR_EXTENT = 0.05
"""A mode that spans less of a panel than this along either axis is drawn as points."""


@apply_style
def corner(result: Any, names: Sequence[str] | None = None, *, truth: Truth = None) -> Figure:
    """Plot each parameter's histogram, and each pair's 68% and 95% credible regions.

    Each mode has a separate colour and regions, and the titles describe the first mode. To zoom
    in on one mode, pass `select_mode(result, mode)`.

    Parameters
    ----------
    result : xarray.DataTree
        A result of `sample`.
    names : sequence of str, optional
        Up to 24 parameters, or elements such as "rim.az_amps[0]". The default is the first 12
        scalar parameters, omitting arrays of more than 4 elements.
    truth : Component or dict, optional
        A scene, or values by parameter name, to mark.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If `result` is a fit, or `names` has an unknown name or selects too many parameters.
    """
    if isinstance(result, FitResult):
        raise VirgilError("result must have the draws of sample for a corner plot, got a fit")
    columns, titles = _select_columns(get_parameter_draws(result), names)
    groups = _group_draws(result)
    true_values = {}
    if truth is not None:
        medians = {label: np.median(x[groups[0].is_member]) for label, x in columns.items()}
        true_values = get_true_values(best_fit_of(result).posterior, truth, medians)
    margin = 0.06 * (len(groups) > 1)  # narrow modes would otherwise lie on the frame
    labels, count = list(columns), len(columns)
    limits = [_compute_limits(columns[label], true_values.get(label), margin) for label in labels]
    figure_size = LABEL_MARGIN + OUTER_MARGIN + PANEL_SIZE * max(count, 1.6)
    figure = plt.figure(figsize=(figure_size, figure_size), layout="none")
    grid_start, grid_end = LABEL_MARGIN / figure_size, 1 - OUTER_MARGIN / figure_size
    grid = figure.add_gridspec(
        count,
        count,
        left=grid_start,
        bottom=grid_start,
        right=grid_end,
        top=grid_end,
        wspace=0.06,
        hspace=0.06,
    )
    for column, row in itertools.combinations_with_replacement(range(count), 2):
        ax, x_label, y_label = figure.add_subplot(grid[row, column]), labels[column], labels[row]
        if row == column:
            _draw_histogram(ax, columns[x_label], limits[column], groups)
        else:
            pair = np.array([columns[x_label], columns[y_label]])
            _draw_pair(ax, pair, [limits[column], limits[row]], groups)
            ax.set_ylim(limits[row])
        ax.set_xlim(limits[column])
        if x_label in true_values:
            ax.axvline(true_values[x_label], color=HIGHLIGHT_COLOR, linewidth=0.7)
        if y_label in true_values and row != column:
            ax.axhline(true_values[y_label], color=HIGHLIGHT_COLOR, linewidth=0.7)
        for axis, k, is_outer in (ax.xaxis, column, row == count - 1), (ax.yaxis, row, column == 0):
            has_scale = axis is ax.xaxis or row != column
            axis.set_ticks(_choose_ticks(limits[k]) if has_scale else [])
            axis.set_tick_params(label1On=is_outer, labelrotation=45, labelsize=6, length=2, pad=2)
            if is_outer and has_scale:
                axis.set_label_text(titles[labels[k]], size=7, **LITERAL_TEXT)
                label_offset = -0.48 / max(1, 1.6 / count)
                axis.set_label_coords(
                    *((0.5, label_offset) if axis is ax.xaxis else (label_offset, 0.5))
                )
    if len(groups) > 1:
        handles = [Patch(color=group.color, label=group.caption) for group in groups]
        figure.legend(handles=handles, loc="upper right", bbox_to_anchor=(grid_end, grid_end))
    return figure


class _DrawGroup(NamedTuple):
    is_member: np.ndarray
    color: str
    caption: str


def _group_draws(result: Any) -> list[_DrawGroup]:
    """Group the draws by mode, with a last group for the other modes unless it is negligible."""
    labels = get_mode_labels(result).ravel()
    fractions = compute_mode_fractions(labels)
    groups = [
        _DrawGroup(labels == mode, color, f"Mode {mode} ({fraction:.1%})")
        for (mode, fraction), color in zip(fractions.items(), MODE_COLORS, strict=False)
    ]
    is_other = ~np.any([group.is_member for group in groups], axis=0)
    if is_other.mean() >= MIN_REPORTED_WEIGHT:
        groups.append(_DrawGroup(is_other, REMAINDER_COLOR, f"Others ({is_other.mean():.1%})"))
    return groups


def _select_columns(
    variables: dict[str, Any], names: Sequence[str] | None
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Select the draws to plot, and their axis titles, by label."""
    elements = {name: split_elements(name, x.values) for name, x in variables.items()}
    columns, titles = {}, {}
    for name, variable in variables.items():
        unit = variable.attrs.get("units")
        for label, draws in elements[name].items():
            columns[label], titles[label] = draws, f"{label} ({unit})" if unit else label
    if names is None:
        arrays = [
            elements[name] for name, x in variables.items() if x.attrs.get("prior") != "derived"
        ]
        short_arrays = [array for array in arrays if len(array) <= MAX_DEFAULT_ARRAY_SIZE]
        labels = list(itertools.chain(*short_arrays or arrays))[:DEFAULT_PARAMETER_COUNT]
    else:
        labels = []
        for name in [names] if isinstance(names, str) else names:
            if name not in elements and name not in columns:
                raise build_unknown_path_error(name, elements)
            labels += elements.get(name, [name])
    if not 0 < len(labels) <= MAX_PARAMETER_COUNT:
        raise VirgilError(
            f"names must select 1 to {MAX_PARAMETER_COUNT} parameters, got {len(labels)}"
        )
    return {label: columns[label].ravel() for label in labels}, titles


def _compute_limits(
    draws: np.ndarray, true_value: float | None = None, margin: float = 0
) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.0005, 0.9995])
    low, high = low - margin * (high - low), high + margin * (high - low)
    if true_value is not None:
        padding = 0.05 * (high - low)
        low, high = min(low, true_value - padding), max(high, true_value + padding)
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _choose_ticks(limits: tuple[float, float]) -> list[float]:
    """Choose round values that do not overlap the neighbouring panels' labels."""
    margin = 0.08 * np.ptp(limits)
    low, high = limits[0] + margin, limits[1] - margin
    return [tick for tick in MaxNLocator(3).tick_values(low, high) if low <= tick <= high]


def _draw_histogram(
    ax: Axes, draws: np.ndarray, limits: tuple[float, float], groups: list[_DrawGroup]
) -> None:
    y_max = 0.0
    for group in groups:
        counts, edges = np.histogram(draws[group.is_member], BIN_COUNT * 2 // 3, limits)
        ax.stairs(counts, edges, fill=True, color=group.color, alpha=0.25)
        ax.stairs(counts, edges, color=group.color, linewidth=0.8)
        y_max = max(y_max, 1.1 * counts.max())
    first_mode_draws = draws[groups[0].is_member]
    low, median, high = np.quantile(first_mode_draws, ONE_SIGMA_QUANTILES)
    ax.vlines([low, high], 0, y_max, colors=PRIMARY_COLOR, linewidths=0.5, linestyles="dashed")
    ax.set_ylim(0, y_max)
    ax.set_title(" ± ".join(format_value_and_error(median, first_mode_draws.std())), size=7, pad=3)


def _draw_pair(
    ax: Axes, pair: np.ndarray, limits: list[tuple[float, float]], groups: list[_DrawGroup]
) -> None:
    """Draw each group's regions, or its draws if they are too few or too compact for contours."""
    for is_member, color, _ in groups[::-1]:
        x, y = pair[:, is_member]
        if len(groups) == 1:
            _draw_credible_regions(ax, x, y, limits, color)
            return
        group_limits = [_compute_limits(x, margin=0.1), _compute_limits(y, margin=0.1)]
        extent = (np.ptp(group_limits, axis=1) / np.ptp(limits, axis=1)).min()
        if color == REMAINDER_COLOR or x.size < MIN_CONTOUR_DRAWS or extent < MIN_CONTOUR_EXTENT:
            ax.plot(x, y, ".", color=color, markersize=2, rasterized=True)
        else:
            _draw_credible_regions(ax, x, y, group_limits, color)


def _draw_credible_regions(
    ax: Axes, x: np.ndarray, y: np.ndarray, limits: list[tuple[float, float]], color: str
) -> None:
    """Smooth along the pair's regression line, so that a narrow correlation is not broadened."""
    shear = np.cov(x, y)[0, 1] / x.var(ddof=1) if x.var() else 0.0
    shear *= shear**2 * x.var() > 0.5 * y.var()
    sheared_y = y - shear * (x - x.mean())
    ranges = [limits[0], _compute_limits(sheared_y) if shear else limits[1]]
    counts, *edges = np.histogram2d(x, sheared_y, BIN_COUNT, ranges)
    density = gaussian_filter(counts, 4.5 * len(x) ** (-1 / 6))
    # The densities above which 95% and 68% of the mass lie.
    levels = np.quantile(density, [0.05, 0.32], weights=density, method="inverted_cdf")
    if not levels[0] < levels[1] < density.max():
        ax.plot(x, y, ".", color=color, markersize=2)
        return
    grid_x, grid_y = np.meshgrid(
        *(np.r_[edge[0], (edge[1:] + edge[:-1]) / 2, edge[-1]] for edge in edges)
    )
    surface = grid_x, grid_y + shear * (grid_x - x.mean()), np.pad(density.T, 1, "edge")
    ax.contourf(*surface, [*levels, density.max()], colors=[(color, 0.25), (color, 0.65)])
