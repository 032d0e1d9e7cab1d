"""The rows of `summary` for data that resolve a line."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.models import LineDisk

from .line_data import find_observed_lines
from .line_maps import (
    MAP_HEIGHT,
    MAP_MARGIN_HEIGHT,
    MAPS_PER_ROW,
    choose_map_velocities,
    draw_channel_maps,
    velocity_field,
)
from .line_spectra import SpectrumPage, select_spectra
from .photocenters import compute_track, draw_track
from .plot_data import PlotData

MAX_VELOCITY = 5000.0
"""The half-width in km/s of the spectra around a line."""
SKY_ROW_HEIGHT = 2.7  # inches

type FigureRow = tuple[float, Callable[[Any], Any]]
"""A height in inches, and the function that draws on a subfigure."""


def select_line_spectra(plot_data: PlotData) -> SpectrumPage:
    """Select the first page of spectra: around the line if there is one, or by wavelength."""
    if len({line.line_wavel for line in find_observed_lines(plot_data).values()}) > 1:
        return select_spectra(plot_data)
    return select_spectra(plot_data, x="velocity", x_range=(-MAX_VELOCITY, MAX_VELOCITY))


def has_all_points(layout: SpectrumPage, plot_data: PlotData) -> bool:
    """Return whether `layout` shows every point of the data."""
    shown_count = sum(len(x.indices) for column in layout.columns for x in column.spectra)
    return shown_count == sum(sum(data.counts.values()) for data in plot_data.data_sets)


def build_kinematic_rows(plot_data: PlotData) -> list[FigureRow]:
    """Build the photocentre track, and the first disc's velocity field and channel maps."""
    lines = find_observed_lines(plot_data).values()
    disk = next((x for x in lines if isinstance(x, LineDisk) and x.strength != 0), None)
    panels: dict[str, Callable[[Any], Any]] = {}
    with contextlib.suppress(VirgilError):  # the data do not determine a photocentre
        track = compute_track(plot_data)
        panels["Photocentre"] = lambda ax: draw_track(ax, plot_data, track, colorbar=True)
    if disk is not None:
        panels["Velocity field"] = lambda ax: velocity_field(disk, ax=ax)

    def draw_panels(figure: Any) -> None:
        axes = np.atleast_1d(figure.subplots(1, len(panels)))
        for ax, (title, draw_panel) in zip(axes, panels.items(), strict=True):
            draw_panel(ax).set_title(title)

    rows: list[FigureRow] = [(SKY_ROW_HEIGHT, draw_panels)] if panels else []
    if disk is not None:
        velocities = choose_map_velocities(disk, MAPS_PER_ROW)
        draw_maps = functools.partial(draw_channel_maps, disk=disk, velocities=velocities)
        rows.append((MAP_HEIGHT + MAP_MARGIN_HEIGHT, draw_maps))
    return rows
