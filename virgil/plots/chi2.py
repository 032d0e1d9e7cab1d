"""Profiles and maps of χ²."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from virgil.inference.chi2_map import Chi2Map

from .style import (
    HIGHLIGHT_COLOR,
    LITERAL_TEXT,
    PRIMARY_COLOR,
    add_colorbar,
    apply_style,
    check_type,
    get_or_create_axes,
    mark_position,
)

LEVELS_1D = (1.0, 4.0, 9.0)
LEVELS_2D = (2.30, 6.18, 11.83)
"""The Δχ² that encloses 68.3%, 95.4% and 99.73% of a Gaussian."""
LINEAR_RANGE = 10.0
COLOR_QUANTILE = 0.95


@apply_style
def chi2_map(result: Chi2Map, *, ax: Axes | None = None) -> Axes:
    """Plot Δχ² over one or two parameters, marking the best fit and the 1, 2 and 3σ levels.

    A profile's scale is linear up to about Δχ² = 10, and logarithmic above that. A `dra` axis
    has East to the left.

    Parameters
    ----------
    result : Chi2Map
        The result of `compute_chi2_map`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If `result` is not a `Chi2Map`.
    """
    check_type("result", result, Chi2Map, "the result of compute_chi2_map")
    ax = get_or_create_axes(ax)
    for letter, (name, grid) in zip("xy", result.axes.items(), strict=False):
        axis, unit = getattr(ax, f"{letter}axis"), result.units[name]
        axis.set_label_text(f"{name} ({unit})" if unit else name, **LITERAL_TEXT)
        if grid.size > 2 and grid.min() > 0 and grid.max() > 10 * grid.min():
            steps = np.diff(np.log(grid))
            is_geometric = np.allclose(steps, steps[0], rtol=0.01)
            ax.set(**{f"{letter}scale": "log" if is_geometric else "linear"})
            axis.set_minor_formatter(NullFormatter())
    fields = [name.rpartition(".")[2] for name in result.axes]
    if len(fields) == 1:
        _draw_profile(ax, result)
    else:
        _draw_surface(ax, result)
    ax.xaxis.set_inverted(fields[0] == "dra")
    if fields == ["dra", "ddec"]:
        ax.set_aspect("equal")
    return ax


def _draw_profile(ax: Axes, result: Chi2Map) -> None:
    ((name, grid),) = result.axes.items()
    ax.set_yscale("asinh", linear_width=LINEAR_RANGE)
    ax.plot(grid, result.delta_chi2, color=PRIMARY_COLOR)
    upper_limit = np.nanmax([LINEAR_RANGE, *result.delta_chi2])
    ticks = [0, *LEVELS_1D, *(x for x in (30, *10.0 ** np.arange(2, 12)) if x < upper_limit)]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_yticks([], minor=True)
    for level in LEVELS_1D:
        ax.axhline(level, color="0.6", linewidth=0.5, linestyle=":")
    ax.set(xlim=(grid.min(), grid.max()), ylabel="Δχ²")
    ax.set_ylim(np.nanmin([0, *result.delta_chi2]) - 0.5, 1.1 * upper_limit)
    ax.plot(result.best_values[name], 0, "o", color=HIGHLIGHT_COLOR, markersize=3)


def _draw_surface(ax: Axes, result: Chi2Map) -> None:
    (x, y), image = result.axes.values(), np.ma.masked_invalid(result.delta_chi2.T)
    vmin = image.filled(0).min(initial=0)
    vmax = max(np.quantile(image.filled(0), COLOR_QUANTILE), LEVELS_2D[-1])
    mesh = ax.pcolormesh(
        x, y, image, cmap="magma_r", vmin=vmin, vmax=vmax, shading="nearest", rasterized=True
    )
    add_colorbar(ax, mesh, "Δχ²", "max")
    ax.contour(x, y, image, LEVELS_2D, colors=PRIMARY_COLOR, linewidths=0.6)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    mark_position(ax, *result.best_values.values())
