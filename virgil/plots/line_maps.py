"""Channel maps and velocity fields of line discs."""

from statistics import median_high
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from virgil.errors import VirgilError
from virgil.models import Component, LineDisk
from virgil.parameters.validation import to_float_array, to_integer
from virgil.units import convert_units

from .extents import compute_field_of_view, measure_extents
from .line_data import (
    VELOCITY_COLORMAP,
    compute_velocity_range,
    convert_to_wavelengths,
    find_lines,
)
from .plot_data import compute_central_scenes, get_first_mode_run
from .style import (
    PAGE_WIDTH,
    SKY_PANEL_HEIGHT,
    add_colorbar,
    apply_style,
    create_figure,
    draw_sky_image,
    get_or_create_axes,
)

MAPS_PER_ROW, MAX_MAP_COUNT = 5, 60
MAP_HEIGHT, MAP_MARGIN_HEIGHT = 1.22, 0.45  # inches
MIN_RELATIVE_FLUX = 1e-5
"""Of the mean across the line. Below it, the flux is near the model's numerical error."""


@apply_style
def channel_maps(
    source: Any,
    path: str | None = None,
    *,
    velocities: Any = None,
    npix: int = 100,
    fov_mas: float | None = None,
    power: float = 0.5,
) -> Figure:
    """Plot a `LineDisk` at several velocities on one colour scale, without the continuum.

    The maps are monochromatic, and omit any offset or Doppler shift of an enclosing component.

    Parameters
    ----------
    source : Component, FitResult or xarray.DataTree
        A scene or a result. A posterior gives the most central draw of its first mode.
    path : str, optional
        The path of the disc, such as "gas". It is required if there are several.
    velocities : array_like, optional
        Up to 60 velocities (km/s), in the frame of `v_sys`. By default, 10 across the line.
    npix : int, default 100
        Number of pixels along each side.
    fov_mas : float or Quantity, optional
        Width of the field in mas. By default it contains the emission.
    power : float, default 0.5
        Exponent of the colour scale.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Raises
    ------
    VirgilError
        If `path` is not that of a `LineDisk`, or the disc has no flux at any of `velocities`.
    """
    disk = get_line_disk(source, path)
    if velocities is None:
        velocities = choose_map_velocities(disk, 2 * MAPS_PER_ROW)
    velocities = to_float_array(convert_units(velocities, "km/s", "velocities"), "velocities")
    count = to_integer(velocities.size, "the number of velocities", 1, MAX_MAP_COUNT)
    row_count = -(-count // MAPS_PER_ROW)
    width = PAGE_WIDTH * (min(count, MAPS_PER_ROW) + 1) / (MAPS_PER_ROW + 1)
    figure = create_figure(width, MAP_MARGIN_HEIGHT + MAP_HEIGHT * row_count)
    draw_channel_maps(figure, disk, velocities.ravel(), npix, fov_mas, power)
    return figure


@apply_style
def velocity_field(
    source: Any,
    path: str | None = None,
    *,
    npix: int = 300,
    fov_mas: float | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
) -> Axes:
    """Plot the line-of-sight velocity of a `LineDisk`, with contours. Red is receding.

    It includes `v_sys`, and omits any offset or Doppler shift of an enclosing component.

    Parameters
    ----------
    source : Component, FitResult or xarray.DataTree
        A scene or a result. A posterior gives the most central draw of its first mode.
    path : str, optional
        The path of the disc, such as "gas". It is required if there are several.
    npix : int, default 300
        Number of pixels along each side.
    fov_mas : float or Quantity, optional
        Width of the field in mas. By default it contains the emission.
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
        If `path` is not that of a `LineDisk`, or `fov_mas` is not positive.
    """
    disk, npix = get_line_disk(source, path), to_integer(npix, "npix", 2, 4096)
    half_width = _choose_field_of_view(disk, fov_mas) / 2
    offsets = half_width * (1 - (2 * np.arange(npix) + 1) / npix)
    field = disk.compute_velocity_field(offsets, offsets[:, None])
    limit = np.abs(np.subtract(compute_velocity_range(disk), disk.v_sys)).max()
    norm = Normalize(disk.v_sys - limit, disk.v_sys + limit)
    ax = get_or_create_axes(ax, SKY_PANEL_HEIGHT)
    mappable = draw_sky_image(ax, field, half_width, cmap=VELOCITY_COLORMAP, norm=norm)
    levels = disk.v_sys + limit * np.linspace(-0.8, 0.8, 9)
    ax.contour(offsets, offsets, field, levels, colors="0.2", linewidths=0.3, linestyles="solid")
    if colorbar:
        add_colorbar(ax, mappable, "Velocity (km/s)", "both")
    return ax


def get_line_disk(source: Any, path: str | None) -> LineDisk:
    """Get the `LineDisk` at `path` of a scene or a result, or its only one."""
    scenes, mjd = [source], None
    if not isinstance(source, Component):
        run = get_first_mode_run(source)[0]
        scenes = compute_central_scenes(run.posterior, run.select_vectors(1000))
        mjd = next((median_high(data.epochs) for data in run.posterior.data_sets), None)
    disks = {
        key: line
        for scene in reversed(scenes)
        for key, line in find_lines(scene, mjd).items()
        if isinstance(line, LineDisk)
    }
    if not disks:
        raise VirgilError("the scene has no LineDisk")
    if path is None and len(disks) == 1:
        (path,) = disks
    if path not in disks:
        raise VirgilError(f"path must be one of {', '.join(map(repr, disks))}, got {path!r}")
    return disks[path]


def choose_map_velocities(disk: LineDisk, count: int) -> np.ndarray:
    """Choose the centres of `count` equal intervals across the line (km/s)."""
    return np.linspace(*compute_velocity_range(disk), 2 * count + 1)[1::2]


def draw_channel_maps(
    figure: Any,
    disk: LineDisk,
    velocities: np.ndarray,
    npix: int = 100,
    fov_mas: float | None = None,
    power: float = 0.5,
) -> None:
    """Draw the maps on a figure or a subfigure. The arguments are those of `channel_maps`."""
    if not power > 0:
        raise VirgilError(f"power must be positive, got {power}")
    fov = _choose_field_of_view(disk, fov_mas)
    wavelengths = convert_to_wavelengths(velocities, disk.line_wavel)
    fluxes = np.abs(disk.compute_flux(wavelengths))
    line_span = np.ptp(convert_to_wavelengths(compute_velocity_range(disk), disk.line_wavel))
    has_flux = fluxes > MIN_RELATIVE_FLUX * abs(disk.strength) / line_span
    if not has_flux.any():
        raise VirgilError(f"the LineDisk has no flux at velocities={velocities.tolist()} km/s")
    # `render` normalises each map to unit sum, and raises where the line has no flux.
    maps = np.zeros((len(fluxes), npix, npix))
    for index in np.flatnonzero(has_flux):
        maps[index] = fluxes[index] * disk.render(npix, fov, wavel=wavelengths[index])
    maps /= maps.max()
    column_count = min(len(maps), MAPS_PER_ROW)
    grid = figure.add_gridspec(-(-len(maps) // column_count), column_count)
    axes, norm = [figure.add_subplot(grid[k]) for k in range(len(maps))], PowerNorm(power, 0, 1)
    for k, ax in enumerate(axes):
        draw_sky_image(ax, maps[k], fov / 2, cmap="inferno", norm=norm)
        label = f"{velocities[k]:+.{0 if np.abs(velocities).max() > 20 else 2}f} km/s"
        ax.text(0.06, 0.87, label.replace("-", "−"), transform=ax.transAxes, color="w", size=7)
        ax.plot(disk.dra, disk.ddec, "w+", markersize=3, markeredgewidth=0.4)
        is_left, is_bottom = k % column_count == 0, k + column_count >= len(maps)
        ax.tick_params(color="0.7", length=2, labelleft=is_left, labelbottom=is_bottom)
        ax.set(xlabel="East (mas)" * is_bottom, ylabel="North (mas)" * is_left)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], symmetric=True))
    colorbar = figure.colorbar(axes[0].images[0], ax=axes, aspect=12 * grid.nrows, pad=0.015)
    colorbar.set_label("Intensity / peak")


def _choose_field_of_view(disk: LineDisk, fov_mas: Any) -> float:
    if fov_mas is None:
        wavelengths = convert_to_wavelengths(choose_map_velocities(disk, 3), disk.line_wavel)
        extents = [x for wavel in wavelengths for x in measure_extents(disk, wavel=wavel)]
        return compute_field_of_view(extents)
    fov = float(convert_units(fov_mas, "mas", "fov_mas"))
    if not 0 < fov < np.inf:
        raise VirgilError(f"fov_mas must be positive and finite, got {fov_mas}")
    return fov
