"""One observable, or its residuals, against baseline, wavelength or time."""

from statistics import median_high
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from virgil.data.contents import PHASE_OBSERVABLES, TRIANGLE_OBSERVABLES
from virgil.errors import VirgilError
from virgil.inference.run import select_spaced_indices
from virgil.models import Component

from .plot_data import PlotData, wrap_degrees
from .style import (
    MAX_VECTOR_POINTS,
    PRIMARY_COLOR,
    WAVELENGTH_COLORMAP,
    add_colorbar,
    apply_style,
    get_or_create_axes,
)

OBSERVABLE_LABELS = {
    "v2": "V²",
    "cp": "Closure phase (deg)",
    "t3amp": "Triple amplitude",
    "visamp": "Visibility amplitude",
    "visphi": "Visibility phase (deg)",
    "flux": "Flux",
    "vis_re": "Re V",
    "vis_im": "Im V",
}
WAVELENGTH_LABEL = "Wavelength (µm)"
ABSCISSAE = {
    "frequency": ("spatial_frequency", 1e-6, "Spatial frequency (Mλ)"),
    "baseline": ("baseline", 1.0, "Baseline (m)"),
    "wavelength": ("wavel", 1e6, WAVELENGTH_LABEL),
    "time": ("mjd", 1.0, "MJD"),
}
"""The column, its conversion factor to the plotted unit, and the axis label."""
MAX_ERROR_BAR_COUNT = 20_000
MAX_CURVE_COUNT, CURVE_POINT_COUNT = 6, 600


@apply_style
def observable(
    source: Any,
    name: str = "v2",
    *,
    x: str = "frequency",
    scene: Component | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
    log: bool = False,
    curves: bool = False,
) -> Axes:
    """Plot the data of one observable in colour, with any model in black.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`. A result supplies its model, and its
        scaled or fitted errors.
    name : str, default "v2"
        The observable, such as "v2" or "cp".
    x : {"frequency", "baseline", "wavelength", "time"}, default "frequency"
        The abscissa. A triangle is plotted at its longest leg, and a flux at its wavelength.
    scene : Component, optional
        The model to compare with, if `source` is data.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.
    colorbar : bool, default True
        Whether to add a colour bar.
    log : bool, default False
        Whether the ordinate is logarithmic, which omits values that are not positive.
    curves : bool, default False
        Whether to draw the model's V² from zero baseline, along up to 6 of the observed position
        angles. The curves are monochromatic, at the middle channel and epoch of each data set.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If the data have no observable `name`, `x` is unknown, `scene` is given with a result, or
        `log` or `curves` does not apply to `name` and `x`.
    """
    plot_data = PlotData.from_source(source, scene)
    values, errors = plot_data.get_column(name, "value"), plot_data.compute_errors(name)
    if log and (name in PHASE_OBSERVABLES or not np.any(values > 0)):
        raise VirgilError(f"log=True needs an amplitude with positive values, got name={name!r}")
    if curves and (name != "v2" or x not in ("frequency", "baseline") or not plot_data.scenes):
        raise VirgilError(
            "curves=True needs a model, name='v2' and x='frequency' or 'baseline'; "
            f"got name={name!r} and x={x!r}"
        )
    values = wrap_degrees(values) if name in PHASE_OBSERVABLES else values
    ax, is_rasterized = get_or_create_axes(ax), len(values) > MAX_VECTOR_POINTS
    x_values = _draw_data(ax, plot_data, name, x, values, colorbar)
    subsample = slice(None, None, 1 + len(values) // MAX_ERROR_BAR_COUNT)
    # One line with a NaN after each bar draws much faster than a collection.
    bar_x = x_values[subsample].repeat(3)
    bar_y = (values[:, None] + np.outer(errors, [-1, 1, np.nan]))[subsample].ravel()
    ax.plot(bar_x, bar_y, color="0.8", linewidth=0.5, zorder=1, rasterized=is_rasterized)
    clipped_errors = np.minimum(errors, 2 * np.median(errors))
    plotted_values = [values - clipped_errors, values + clipped_errors]
    curve_peak = _draw_v2_curves(ax, plot_data, x) if curves else -np.inf
    if plot_data.posterior is not None:
        plotted_values.append(model := plot_data.compute_model(name))
        _draw_model(ax, plot_data, name, x_values, model)
    low, high = np.min(plotted_values), max(np.max(plotted_values), curve_peak)
    margin = 0.05 * (high - low)
    limits = (values[values > 0].min() / 2, 1.5 * high) if log else (low - margin, high + margin)
    ax.set(ylabel=OBSERVABLE_LABELS[name], yscale="log" if log else "linear", ylim=limits)
    return ax


@apply_style
def residuals(
    source: Any,
    name: str = "v2",
    *,
    x: str = "frequency",
    scene: Component | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
) -> Axes:
    """Plot data minus model for one observable, in units of each point's error.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`. A result supplies its model, and its
        scaled or fitted errors.
    name : str, default "v2"
        The observable, such as "v2" or "cp".
    x : {"frequency", "baseline", "wavelength", "time"}, default "frequency"
        The abscissa. A triangle is plotted at its longest leg, and a flux at its wavelength.
    scene : Component, optional
        The model to compare with, if `source` is data.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.
    colorbar : bool, default True
        Whether to add a colour bar.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If there is no model, the data have no observable `name`, or `x` is unknown.
    """
    plot_data = PlotData.from_source(source, scene)
    values = plot_data.compute_residuals(name)
    ax = get_or_create_axes(ax, 1.6)
    ax.axhspan(-1, 1, color="0.9", linewidth=0, zorder=0)
    ax.axhline(0, color="black", linewidth=0.6, zorder=3)
    _draw_data(ax, plot_data, name, x, values, colorbar)
    y_limit = max(3.5, 1.1 * np.abs(values).max())
    ax.set(ylabel="Residual (σ)", ylim=(-y_limit, y_limit))
    return ax


def _draw_data(
    ax: Axes, plot_data: PlotData, name: str, x: str, values: np.ndarray, colorbar: bool
) -> np.ndarray:
    """Draw `values` against the abscissa `x`, label that axis, and return its coordinates.

    The colour shows the wavelength, or the baseline if wavelength is the abscissa.
    """
    if x not in ABSCISSAE:
        raise VirgilError(f"x must be one of {', '.join(map(repr, ABSCISSAE))}, got {x!r}")
    is_length_axis = x in ("frequency", "baseline")
    column, factor, label = ABSCISSAE["wavelength" if is_length_axis and name == "flux" else x]
    x_values = plot_data.get_column(name, column) * factor
    if is_length_axis and name in TRIANGLE_OBSERVABLES:
        label = label.replace(" (", " of the longest leg (")
    if x == "time":
        day = np.floor(x_values.min())
        x_values, label = x_values - day, f"MJD − {day:.0f}"
    ax.set_xlabel(label)
    color_key, norm = "wavelength", plot_data.wavelength_norm
    if x == "wavelength" and name != "flux":
        lengths = (plot_data.get_column(n, "baseline").max() for n in plot_data.observables)
        color_key, norm = "baseline", Normalize(0, max(lengths))
    column, factor, label = ABSCISSAE[color_key]
    color_values = plot_data.get_column(name, column) * factor
    scatter_colored_points(ax, x_values, values, color_values, norm, label, colorbar)
    return x_values


def scatter_colored_points(
    ax: Axes, x: Any, y: Any, color_values: Any, norm: Normalize, label: str, colorbar: bool
) -> None:
    """Draw markers whose size decreases with their number. One colour needs no colour bar."""
    style: dict[str, Any] = {"color": PRIMARY_COLOR}
    if has_range := norm.vmin != norm.vmax:
        style = {"c": color_values, "norm": norm, "cmap": WAVELENGTH_COLORMAP}
    area, is_rasterized = _choose_marker_size(len(x)) ** 2, len(x) > MAX_VECTOR_POINTS
    points = ax.scatter(x, y, area, linewidths=0, zorder=2, rasterized=is_rasterized, **style)
    if colorbar and has_range:
        add_colorbar(ax, points, label)


def _choose_marker_size(count: int) -> float:
    return float(np.clip(14 * count**-0.28, 0.9, 3.5))


def _draw_v2_curves(ax: Axes, plot_data: PlotData, x: str) -> float:
    """Draw the model along some observed position angles, and return its maximum."""
    peak = 0.0
    for data, scene in zip(plot_data.data_sets, plot_data.scenes, strict=True):
        if "v2" not in data:
            continue
        table, wavel = data["v2"], median_high(data.wavelengths)
        angles = np.unique(np.arctan2(table.u, table.v) % np.pi)
        angles = angles[select_spaced_indices(len(angles), MAX_CURVE_COUNT), None]
        max_length = table.baseline if x == "baseline" else table.spatial_frequency * wavel
        lengths = np.linspace(0, 1.03 * max_length.max(), CURVE_POINT_COUNT + 1)[1:]
        u, v = lengths * np.sin(angles), lengths * np.cos(angles)
        v2 = np.abs(scene.model(u, v, wavel, mjd=median_high(data.epochs))) ** 2
        x_values = lengths if x == "baseline" else lengths / wavel * ABSCISSAE[x][1]
        ax.plot(x_values, v2.T, color="0.3", linewidth=0.5, zorder=1.5)
        peak = max(peak, v2.max())
    ax.set_xlim(left=0)
    return peak


def _draw_model(ax: Axes, plot_data: PlotData, name: str, x: Any, y: Any) -> None:
    """Draw a marker at each point and, against wavelength, a line along each spectrum."""
    style: dict[str, Any] = {"c": "black", "zorder": 3, "rasterized": len(x) > MAX_VECTOR_POINTS}
    size = 0.5 * _choose_marker_size(len(x))
    markers = ax.plot(x, y, "o", markersize=size, markeredgewidth=0, label="model", **style)
    # Above the axes, where it covers no data.
    ax.legend(
        handles=markers,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        markerscale=2.5 / size,
        borderaxespad=0,
        handletextpad=0,
    )
    if ax.get_xlabel() == WAVELENGTH_LABEL:
        spectrum_ids = plot_data.get_spectrum_ids(name)
        order = np.lexsort([x, spectrum_ids])
        alpha = np.clip(30 / len(set(spectrum_ids)), 0.1, 1)
        is_phase_wrap = (np.abs(np.diff(y[order])) > 180) & (name in PHASE_OBSERVABLES)
        breaks = 1 + np.flatnonzero((np.diff(spectrum_ids[order]) != 0) | is_phase_wrap)
        x, y = np.insert([x[order], y[order]], breaks, np.nan, axis=1)
        ax.plot(x, y, linewidth=0.4, alpha=alpha, **style)
