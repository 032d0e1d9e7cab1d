"""Plots of companion searches and contrast limits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from virgil.search import CompanionSearch, ContrastLimits
from virgil.search.grid import Grid

from .style import (
    HIGHLIGHT_COLOR,
    PAGE_WIDTH,
    PRIMARY_COLOR,
    add_colorbar,
    apply_style,
    check_type,
    create_figure,
    draw_sky_image,
    get_or_create_axes,
    mark_position,
)

LIMIT_LABEL = "Contrast limit (mag)"
BAND_QUANTILES = (0.05, 0.95)


@apply_style
def detection_map(search: CompanionSearch, *, ax: Axes | None = None) -> Axes:
    """Plot a companion's Δχ² over the field, with East to the left and the best peak circled.

    Parameters
    ----------
    search : CompanionSearch
        The result of `find_companion`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If `search` is not a `CompanionSearch`.
    """
    check_type("search", search, CompanionSearch, "the result of find_companion")
    ax = get_or_create_axes(ax)
    mappable = _draw_map(ax, search.grid, search.delta_chi2_map, cmap="magma", vmin=0)
    add_colorbar(ax, mappable, "Δχ² of a companion")
    mark_position(ax, search.dra, search.ddec)
    status = "Companion" if search.detected else "No detection; best peak"
    ax.set_title(
        f"{status}: {search.significance:.1f}σ, {search.separation:.3g} mas, "
        f"{search.peaks[0].magnitude:.1f} mag"
    )
    return ax


@apply_style
def limit_map(limits: ContrastLimits, *, ax: Axes | None = None) -> Axes:
    """Plot the contrast limit over the field, with East to the left; blank where there is none.

    Parameters
    ----------
    limits : ContrastLimits
        The result of `contrast_limits`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If `limits` is not a `ContrastLimits`.
    """
    check_type("limits", limits, ContrastLimits, "the result of contrast_limits")
    ax, image = get_or_create_axes(ax), limits.magnitude_map
    finite_limits = image[np.isfinite(image)]
    # The few shallow limits near the star would otherwise dominate the colour scale.
    vmin = np.quantile(finite_limits, 0.02) if finite_limits.size else None
    mappable = _draw_map(ax, limits.grid, image, cmap="viridis", vmin=vmin)
    add_colorbar(ax, mappable, LIMIT_LABEL, "min")
    return ax


@apply_style
def contrast_curve(
    limits: ContrastLimits, search: CompanionSearch | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the contrast limit against separation, with fainter limits lower.

    Parameters
    ----------
    limits : ContrastLimits
        The result of `contrast_limits`.
    search : CompanionSearch, optional
        The result of `find_companion`, whose companion is marked if it was detected.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If an argument is not a result of the stated type.
    """
    check_type("limits", limits, ContrastLimits, "the result of contrast_limits")
    ax, grid = get_or_create_axes(ax), limits.grid
    ring_indices = grid.get_ring_indices()
    cell_limits = np.nan_to_num(limits.magnitude_map[grid.mask])
    low, high = np.transpose(
        [
            np.quantile(cell_limits[ring_indices == k], BAND_QUANTILES)
            for k in np.unique(ring_indices)
        ]
    )
    label = "90% of position angles"
    ax.fill_between(
        limits.separations, low, high, color=PRIMARY_COLOR, alpha=0.2, lw=0, label=label
    )
    label = f"{limits.completeness:.0%} detected at {limits.sigma:g}σ"
    ax.plot(limits.separations, limits.magnitudes, color=PRIMARY_COLOR, label=label)
    if search is not None:
        check_type("search", search, CompanionSearch, "the result of find_companion")
        if search.detected:
            position = search.separation, search.peaks[0].magnitude
            ax.plot(*position, "o", color=HIGHLIGHT_COLOR, markersize=4, label="companion")
    ax.set(xlabel="Separation (mas)", ylabel=LIMIT_LABEL, xlim=(0, 1.02 * grid.max_sep))
    ax.yaxis.set_inverted(True)
    ax.legend(loc="best")
    return ax


@apply_style
def limits(result: ContrastLimits, search: CompanionSearch | None = None) -> Figure:
    """Plot `limit_map` beside `contrast_curve`.

    Parameters
    ----------
    result : ContrastLimits
        The result of `contrast_limits`.
    search : CompanionSearch, optional
        The result of `find_companion`, whose companion is marked if it was detected.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If an argument is not a result of the stated type.
    """
    figure = create_figure(PAGE_WIDTH, 2.9)
    map_ax, curve_ax = figure.subplots(1, 2)
    limit_map(result, ax=map_ax)
    contrast_curve(result, search, ax=curve_ax)
    return figure


def _draw_map(ax: Axes, grid: Grid, image: np.ndarray, **style: Any) -> Any:
    mappable = draw_sky_image(ax, image, grid.axis[0] + grid.step / 2, **style)
    ax.plot(0, 0, "*", color="white", markeredgecolor="black", markeredgewidth=0.4, markersize=7)
    return mappable
