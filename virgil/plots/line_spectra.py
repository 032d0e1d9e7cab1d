"""Spectra by baseline, triangle and telescope, with the model and the residuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from virgil.data.contents import PHASE_OBSERVABLES
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.validation import to_integer

from .line_data import (
    SpectrumPoints,
    choose_line_wavel,
    compute_velocities,
    format_velocity_label,
    split_spectra,
    validate_range,
)
from .observables import OBSERVABLE_LABELS, WAVELENGTH_LABEL
from .plot_data import PlotData, wrap_degrees
from .style import (
    COLUMN_WIDTH,
    LITERAL_TEXT,
    PAGE_WIDTH,
    PRIMARY_COLOR,
    apply_style,
    create_figure,
)

ROWS_PER_PAGE = 6
ROW_HEIGHT, MARGIN_HEIGHT, MIN_COLUMN_WIDTH = 1.05, 0.6, 1.8  # inches
SPECTRUM_LABELS = OBSERVABLE_LABELS | {"flux": "Flux / median"}


class SpectrumColumn(NamedTuple):
    """The spectra of one observable on one page, and the abscissa of all its points."""

    name: str
    x_values: np.ndarray
    spectra: list[SpectrumPoints]
    title: str


class SpectrumPage(NamedTuple):
    """The columns of a figure of spectra."""

    columns: list[SpectrumColumn]
    x_label: str

    @property
    def row_count(self) -> int:
        """The number of spectra in the longest column."""
        return max(len(column.spectra) for column in self.columns)

    @property
    def size(self) -> tuple[float, float]:
        """The width and the height, in inches."""
        count = len(self.columns)
        width = max(PAGE_WIDTH, MIN_COLUMN_WIDTH * count) if count > 1 else COLUMN_WIDTH
        return width, MARGIN_HEIGHT + ROW_HEIGHT * self.row_count


@apply_style
def spectra(
    source: Any,
    names: str | Sequence[str] | None = None,
    *,
    x: str = "wavelength",
    line_wavel: float | None = None,
    x_range: tuple[float, float] | None = None,
    scene: Component | None = None,
    page: int = 0,
    rows_per_page: int = ROWS_PER_PAGE,
) -> Figure:
    """Plot each spectrum in its own panel, with any model in black and the residuals below.

    Each observable has a column, and each baseline, triangle or telescope of each exposure a row.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`. A result supplies its model, and its
        scaled or fitted errors.
    names : str or list of str, optional
        The observables; by default all. Each flux spectrum is divided by its median.
    x : {"wavelength", "velocity"}, default "wavelength"
        The abscissa: the observed wavelength, or the velocity in the data's `velocity_frame`.
    line_wavel : float or Quantity, optional
        The wavelength of zero velocity (m). The default is that of the model's first line that
        the data resolve.
    x_range : tuple of float, optional
        The (min, max) to plot: wavelengths in m, or velocities in km/s.
    scene : Component, optional
        The model to compare with, if `source` is data.
    page : int, default 0
        The index of the page, if an observable has more spectra than `rows_per_page`.
    rows_per_page : int, default 6
        The maximum number of spectra in a column, up to 60.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If a name or `x` is unknown, a velocity axis has no line, or the page has no points.
    """
    plot_data = PlotData(source, scene)
    layout = select_spectra(plot_data, names, x, line_wavel, x_range, page, rows_per_page)
    figure = create_figure(*layout.size)
    draw_spectra(figure, plot_data, layout)
    return figure


def select_spectra(
    plot_data: PlotData,
    names: str | Sequence[str] | None = None,
    x: str = "wavelength",
    line_wavel: float | None = None,
    x_range: tuple[float, float] | None = None,
    page: int = 0,
    rows_per_page: int = ROWS_PER_PAGE,
) -> SpectrumPage:
    """Select the spectra of one page. The arguments are those of `spectra`."""
    if x not in ("wavelength", "velocity"):
        raise VirgilError(f"x must be 'wavelength' or 'velocity', got {x!r}")
    rows_per_page = to_integer(rows_per_page, "rows_per_page", 1, 60)
    start = rows_per_page * to_integer(page, "page", 0, 10**6)
    unit, factor = ("km/s", 1.0) if x == "velocity" else ("m", 1e6)
    low, high = (-np.inf, np.inf) if x_range is None else validate_range(x_range, "x_range", unit)
    columns = []
    for name in [names] if isinstance(names, str) else names or plot_data.observables:
        x_values = plot_data.get_column(name, "wavel")
        if x == "velocity":
            x_values = compute_velocities(plot_data, name, choose_line_wavel(plot_data, line_wavel))
        is_in_range = (low <= x_values) & (x_values <= high)
        candidates = [
            SpectrumPoints(indices[is_in_range[indices]], label)
            for indices, label in split_spectra(plot_data, name)
            if is_in_range[indices].any()
        ]
        if selected := candidates[start : start + rows_per_page]:
            title = SPECTRUM_LABELS[name]
            if len(selected) < len(candidates):
                title += f"\nspectra {start + 1}–{start + len(selected)} of {len(candidates)}"
            columns.append(SpectrumColumn(name, factor * x_values, selected, title))
    if not columns:
        raise VirgilError(f"the data have no spectrum for page={page} and x_range={x_range}")
    label = format_velocity_label(plot_data) if x == "velocity" else WAVELENGTH_LABEL
    return SpectrumPage(columns, label)


def draw_spectra(figure: Any, plot_data: PlotData, layout: SpectrumPage) -> None:
    """Draw `layout` on a figure or a subfigure."""
    has_model = plot_data.posterior is not None
    ratios = [3, 1] if has_model else [1]
    figure.get_figure(root=True).get_layout_engine().set(h_pad=0.025, hspace=0)
    grid = figure.add_gridspec(
        len(ratios) * layout.row_count, len(layout.columns), height_ratios=ratios * layout.row_count
    )
    shown_x = np.concatenate([c.x_values[s.indices] for c in layout.columns for s in c.spectra])
    for column_index, column in enumerate(layout.columns):
        cells = (grid[k, column_index] for k in range(len(ratios) * len(column.spectra)))
        axes = [figure.add_subplot(cell) for cell in cells]
        _draw_column(axes, plot_data, column)
        # Equal limits replace sharex, whose cost is quadratic in the number of axes.
        for ax in axes:
            ax.update_datalim([(shown_x.min(), 0), (shown_x.max(), 0)], updatey=False)
            ax.set_xmargin(0)
            ax.xaxis.set_major_locator(MaxNLocator(5 if len(layout.columns) < 3 else 4))
            ax.tick_params(labelbottom=ax is axes[-1], length=2)
        axes[0].set_title(column.title)
        axes[-1].set_xlabel(layout.x_label)
        if has_model and column_index == 0:
            for ax in axes[1::2]:
                ax.set_ylabel("Res. (σ)", size=6)


def _draw_column(axes: list[Axes], plot_data: PlotData, column: SpectrumColumn) -> None:
    name, has_model = column.name, plot_data.posterior is not None
    values, errors = plot_data.get_column(name, "value"), plot_data.compute_errors(name)
    model = plot_data.compute_model(name) if has_model else values
    residuals = plot_data.compute_residuals(name) if has_model else 0 * values
    residual_limit = max(3.5, *(1.1 * np.abs(residuals[s.indices]).max() for s in column.spectra))
    for row_index, (indices, label) in enumerate(column.spectra):
        ax = axes[row_index * (1 + has_model)]
        x, y, error, curve = (a[indices] for a in (column.x_values, values, errors, model))
        if name in PHASE_OBSERVABLES:
            # The branch nearest to the model keeps a spectrum at ±180° in one piece.
            curve = np.unwrap(wrap_degrees(curve), period=360)
            y = curve + wrap_degrees(y - curve)
        elif name == "flux":
            y, error, curve = np.array([y, error, curve]) / (abs(np.median(y)) or 1.0)
        style: dict[str, Any] = {"color": PRIMARY_COLOR, "markersize": 1.8, "markeredgewidth": 0}
        ax.plot(x, y, "o", label="data", **style)
        ax.vlines(x, y - error, y + error, color="0.75", linewidth=0.5, zorder=1)
        clipped_error = np.minimum(error, 2 * np.median(error))
        extremes = [y - clipped_error, y + clipped_error, curve]
        low, span = np.min(extremes), np.ptp(extremes)
        # The upper margin holds the label.
        ax.set_ylim(low - 0.06 * span, low + 1.3 * span)
        ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.text(0.03, 0.94, label, transform=ax.transAxes, size=6, va="top", **LITERAL_TEXT)
        if has_model:
            ax.plot(x, curve, color="black", linewidth=0.8, label="model")
            residual_ax = axes[2 * row_index + 1]
            residual_ax.axhspan(-1, 1, color="0.88", linewidth=0, zorder=0)
            residual_style: dict[str, Any] = {**style, "markersize": 1.4}
            residual_ax.plot(x, residuals[indices], "o", **residual_style)
            tick = round(0.6 * residual_limit)
            residual_ax.set(ylim=(-residual_limit, residual_limit), yticks=[-tick, tick])
            residual_ax.tick_params(axis="y", labelsize=6)
