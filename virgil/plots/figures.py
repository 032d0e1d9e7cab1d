"""Multi-panel figures."""

from functools import partial
from statistics import median_high
from typing import Any

from matplotlib.figure import Figure

from virgil.errors import VirgilError
from virgil.likelihood.photometry import Photometry
from virgil.models import Component

from .coverage import uv_coverage
from .fluxes import sed
from .images import BRIGHTNESS_LABEL, draw_pixels, image, render_image
from .line_data import find_observed_lines
from .line_spectra import draw_spectra
from .line_summary import FigureRow, build_kinematic_rows, has_all_points, select_line_spectra
from .observables import observable, residuals
from .orbit_data import collect_orbits
from .orbits import create_orbit_figure, draw_orbit_rows
from .plot_data import PlotData, get_first_mode_run
from .style import COLUMN_WIDTH, LITERAL_TEXT, PAGE_WIDTH, apply_style, create_figure

PANEL_HEIGHT = 2.9


@apply_style
def data_and_model(source: Any, *, x: str = "frequency", scene: Component | None = None) -> Figure:
    """Plot every observable, each above its residuals if there is a model.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`. A result supplies its model, and its
        scaled or fitted errors.
    x : {"frequency", "baseline", "wavelength", "time"}, default "frequency"
        The abscissa. A triangle is plotted at its longest leg, and a flux at its wavelength.
    scene : Component, optional
        The model to compare with, if `source` is data.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If `x` is unknown, or `scene` is given with a result.
    """
    plot_data = PlotData(source, scene)
    row_count, column_count = _get_grid_shape(plot_data)
    figure = create_figure(
        PAGE_WIDTH if column_count > 1 else COLUMN_WIDTH, PANEL_HEIGHT * row_count
    )
    _draw_observable_panels(figure, plot_data, x)
    return figure


@apply_style
def posterior_image(
    result: Any,
    npix: int = 200,
    fov_mas: float | None = None,
    *,
    wavel: float | None = None,
    mjd: float | None = None,
    power: float = 1.0,
    draws: int = 100,
) -> Figure:
    """Plot the posterior mean and standard deviation of the image.

    Parameters
    ----------
    result : xarray.DataTree
        A result of `sample`, whose first mode is shown.
    npix : int, default 200
        Number of pixels along each side.
    fov_mas : float or Quantity, optional
        Width of the field in mas. By default it contains every component of the scene.
    wavel : float or Quantity, optional
        Wavelength in m. For a result, the default is the middle channel of its first data set.
    mjd : float or Time, optional
        Epoch as an MJD. For a result, the default is the middle epoch of its first data set.
    power : float, default 1.0
        Exponent of the colour scale; 0.5 shows faint emission.
    draws : int, default 100
        Maximum number of draws to render.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If `result` is a fit, or `power` is not positive.
    """
    run, caption = get_first_mode_run(result)
    if not run.is_sampled:
        raise VirgilError("result must have the draws of sample, got a fit; use plots.image")
    rendering = render_image(run, npix, fov_mas, wavel, mjd, draws)
    figure = create_figure(PAGE_WIDTH, PANEL_HEIGHT)
    panels = {"Posterior mean": rendering.mean, "Standard deviation": rendering.std}
    for ax, (title, pixels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        draw_pixels(ax, pixels, rendering, BRIGHTNESS_LABEL, power)
        ax.set_title(title)
    if caption:
        figure.suptitle(caption)
    return figure


@apply_style
def summary(result: Any, *, x: str | None = None, title: str | None = None) -> Figure:
    """Plot the data, model and residuals, with the uv coverage, the image and any orbits.

    If the data resolve a line of the scene, it shows `spectra`, the `photocenter_track`, and the
    `velocity_field` and `channel_maps` of the first `LineDisk`.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        A result of `fit`, `sample` or `load`. A posterior's first mode is shown.
    x : {"frequency", "baseline", "wavelength", "time"}, optional
        The abscissa; by default "frequency". A triangle is plotted at its longest leg, and a flux
        at its wavelength. Any value turns off the figures of a line.
    title : str, optional
        The figure's title. The default is the target's name and the reduced χ².

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If `result` is not a result, or `x` is unknown.
    """
    run, caption = get_first_mode_run(result)
    has_sed = any(isinstance(term, Photometry) for term in run.posterior.other_terms)
    orbits = collect_orbits(run)
    if (has_sed or orbits) and not run.posterior.data_sets:
        default_title = f"Reduced χ² = {run.best.reduced_chi2:.2f}"
        if orbits:
            figure = create_orbit_figure(orbits)
        else:
            figure = create_figure(COLUMN_WIDTH, PANEL_HEIGHT)
            sed(run, ax=figure.add_subplot())
        figure.suptitle(default_title if title is None else title, **LITERAL_TEXT)
        return figure
    plot_data = PlotData(run)
    is_line_summary = x is None and bool(find_observed_lines(plot_data))

    def draw_sky_panels(subfigure: Any) -> None:
        coverage_ax, image_ax = subfigure.subplots(1, 2)
        if plot_data.observables == ["flux"]:
            coverage_ax.set_axis_off()
        else:
            uv_coverage(plot_data, ax=coverage_ax)
        image(run, ax=image_ax)
        label = caption or ("Posterior mean" if run.is_sampled else "Best fit")
        if is_line_summary:  # the image changes from one channel to the next
            label += f" at {1e6 * median_high(plot_data.data_sets[0].wavelengths):.4f} µm"
        image_ax.set_title(label)

    draw_overview = partial(_draw_observable_panels, plot_data=plot_data, x=x or "frequency")
    rows: list[FigureRow] = [(PANEL_HEIGHT * _get_grid_shape(plot_data)[0], draw_overview)]
    width = PAGE_WIDTH
    if is_line_summary:
        layout = select_line_spectra(plot_data)
        width = max(width, layout.size[0])
        rows = [
            (layout.size[1], partial(draw_spectra, plot_data=plot_data, layout=layout)),
            *([] if has_all_points(layout, plot_data) else rows),
            *build_kinematic_rows(plot_data),
        ]
    rows.append((PANEL_HEIGHT, draw_sky_panels))
    if orbits:
        rows.append((1.2 * PANEL_HEIGHT * len(orbits), lambda row: draw_orbit_rows(row, orbits)))
    if has_sed:
        rows.append((PANEL_HEIGHT, lambda row: sed(run, ax=row.add_subplot())))
    heights = [height for height, _ in rows]
    figure = create_figure(width, sum(heights))
    subfigures: Any = figure.subfigures(len(heights), height_ratios=heights)
    for subfigure, (_, draw_row) in zip(subfigures, rows, strict=True):
        draw_row(subfigure)
    if title is None:
        targets = ", ".join(dict.fromkeys(data.target for data in plot_data.data_sets))
        title = f"{targets}: reduced χ² = {run.best.reduced_chi2:.2f}"
    figure.suptitle(title, **LITERAL_TEXT)
    return figure


def _get_grid_shape(plot_data: PlotData) -> tuple[int, int]:
    count = len(plot_data.observables)
    return (count + 1) // 2, min(count, 2)


def _draw_observable_panels(figure: Any, plot_data: PlotData, x: str) -> None:
    grid = figure.add_gridspec(*_get_grid_shape(plot_data))
    for k, name in enumerate(plot_data.observables):
        has_colorbar = k == grid.ncols - 1
        if plot_data.posterior is None:
            observable(plot_data, name, x=x, ax=figure.add_subplot(grid[k]), colorbar=has_colorbar)
            continue
        panels = grid[k].subgridspec(2, 1, height_ratios=[2.6, 1])
        data_ax, residual_ax = panels.subplots(sharex=True)
        observable(plot_data, name, x=x, ax=data_ax, colorbar=has_colorbar).set_xlabel("")
        residuals(plot_data, name, x=x, ax=residual_ax, colorbar=False)
        figure.align_ylabels([data_ax, residual_ax])
