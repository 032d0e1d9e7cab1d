"""The photocentre across a line, from a linear solve of the differential phases."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.polynomial import Polynomial

from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.validation import to_integer
from virgil.search.grid import MAS_PER_RADIAN

from .line_data import (
    VELOCITY_COLORMAP,
    choose_line_wavel,
    compute_velocities,
    compute_velocity_range,
    find_observed_lines,
    format_velocity_label,
    split_spectra,
    validate_range,
)
from .plot_data import PlotData
from .style import (
    SKY_PANEL_HEIGHT,
    add_colorbar,
    apply_style,
    configure_sky_axes,
    get_or_create_axes,
)

MIN_CONTINUUM_CHANNELS = 4
MAX_CONDITION_NUMBER = 1e4
"""Of the normal matrix. Above it, an error ellipse is 100 times longer than it is wide."""


class PhotocenterTrack(NamedTuple):
    """For each velocity bin: its mean (km/s), and East and North offsets and errors (mas)."""

    velocities: np.ndarray
    offsets: np.ndarray
    errors: np.ndarray
    model_offsets: np.ndarray | None


@apply_style
def photocenter_track(
    source: Any,
    *,
    line_wavel: float | None = None,
    velocity_range: tuple[float, float] | None = None,
    bin_count: int = 20,
    scene: Component | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
) -> Axes:
    """Plot the photocentre's offset from the continuum across a line, with any model in black.

    A straight line through the channels outside `velocity_range` is subtracted from each `visphi`
    spectrum. Each velocity bin then solves φ = -2π (u·dra + v·ddec)/λ over all baselines and
    exposures. That is the photocentre only for a marginally resolved source, but the model's
    phases are reduced in the same way, so the two tracks are always comparable.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`. A result supplies its model, and its
        scaled or fitted errors.
    line_wavel : float or Quantity, optional
        The wavelength of zero velocity (m). The default is that of the model's first line that
        the data resolve.
    velocity_range : tuple of float, optional
        The (min, max) velocities of the line (km/s). The default is the model's.
    bin_count : int, default 20
        The number of equal velocity bins. Those without two baseline directions are omitted.
    scene : Component, optional
        The model to compare with, if `source` is data.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.
    colorbar : bool, default True
        Whether to add a colour bar.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot, in mas. The error bars ignore correlations between channels.

    Raises
    ------
    VirgilError
        If the data lack `visphi`, continuum channels or two baseline directions, or a default
        needs a line that the model lacks.
    """
    plot_data = PlotData.from_source(source, scene)
    track = compute_track(plot_data, line_wavel, velocity_range, bin_count)
    return draw_track(get_or_create_axes(ax, SKY_PANEL_HEIGHT), plot_data, track, colorbar)


def compute_track(
    plot_data: PlotData, line_wavel: Any = None, velocity_range: Any = None, bin_count: int = 20
) -> PhotocenterTrack:
    """Solve for the photocentres. The arguments are those of `photocenter_track`."""
    phases = [plot_data.get_column("visphi", "value")]
    if plot_data.posterior is not None:
        phases.append(plot_data.compute_model("visphi"))
    line_wavel = choose_line_wavel(plot_data, line_wavel)
    low, high = _choose_velocity_range(plot_data, line_wavel, velocity_range)
    edges = np.linspace(low, high, to_integer(bin_count, "bin_count", 1, 1000) + 1)
    velocities = compute_velocities(plot_data, "visphi", line_wavel)
    errors = plot_data.compute_errors("visphi")
    is_in_line = (low <= velocities) & (velocities < high)
    is_usable, line_phases = np.zeros_like(is_in_line), np.column_stack(phases)
    for indices, _ in split_spectra(plot_data, "visphi"):
        is_continuum = ~is_in_line[indices]
        if is_continuum.sum() < MIN_CONTINUUM_CHANNELS:
            continue
        is_usable[indices] = True
        x, weights = velocities[indices], 1 / errors[indices][is_continuum]
        for k, values in enumerate(phases):
            y = np.unwrap(values[indices], period=360)
            continuum = Polynomial.fit(x[is_continuum], y[is_continuum], 1, w=weights)
            line_phases[indices, k] = y - continuum(x)
    u, v, wavel = (plot_data.get_column("visphi", key) for key in ("u", "v", "wavel"))
    design = -360 / MAS_PER_RADIAN * np.column_stack([u, v]) / (wavel * errors)[:, None]
    bin_indices, rows = np.digitize(velocities, edges), []
    for bin_index in np.unique(bin_indices[is_usable & is_in_line]):
        mask = is_usable & (bin_indices == bin_index)
        normal_matrix = design[mask].T @ design[mask]
        if np.linalg.cond(normal_matrix) < MAX_CONDITION_NUMBER:
            covariance = np.linalg.inv(normal_matrix)
            solution = covariance @ design[mask].T @ (line_phases[mask] / errors[mask, None])
            rows.append((velocities[mask].mean(), solution.T, np.sqrt(np.diag(covariance))))
    if not rows:
        raise VirgilError(
            f"a photocentre needs visphi from {low:.0f} to {high:.0f} km/s on two baselines that "
            f"are not parallel, each with {MIN_CONTINUUM_CHANNELS} channels outside that range"
        )
    means, solutions, offset_errors = map(np.array, zip(*rows, strict=True))
    model_offsets = solutions[:, 1] if len(phases) > 1 else None
    return PhotocenterTrack(means, solutions[:, 0], offset_errors, model_offsets)


def draw_track(ax: Axes, plot_data: PlotData, track: PhotocenterTrack, colorbar: bool) -> Axes:
    """Draw `track` on the sky, coloured by velocity."""
    (east, north), (east_error, north_error) = track.offsets.T, track.errors.T
    norm = Normalize(track.velocities.min(), track.velocities.max())
    style: dict[str, Any] = {"c": track.velocities, "cmap": VELOCITY_COLORMAP, "norm": norm}
    points = ax.scatter(east, north, 16, edgecolors="0.2", linewidths=0.4, zorder=4, **style)
    ax.errorbar(east, north, north_error, east_error, "none", ecolor="0.6", elinewidth=0.5)
    half_width = (np.abs(track.offsets) + track.errors).max()
    if track.model_offsets is not None:
        ax.plot(*track.model_offsets.T, "k.-", linewidth=0.7, markersize=2, label="model", zorder=3)
        ax.legend(loc="best", handlelength=1.2)
        half_width = max(half_width, np.abs(track.model_offsets).max())
    configure_sky_axes(ax, 1.15 * half_width)
    if colorbar:
        add_colorbar(ax, points, format_velocity_label(plot_data))
    return ax


def _choose_velocity_range(
    plot_data: PlotData, line_wavel: float, velocity_range: Any
) -> tuple[float, float]:
    if velocity_range is not None:
        return validate_range(velocity_range, "velocity_range", "km/s")
    ranges = [
        compute_velocity_range(line)
        for line in find_observed_lines(plot_data).values()
        if np.isclose(line.line_wavel, line_wavel, rtol=1e-5, atol=0)
    ]
    if not ranges:
        raise VirgilError(f"velocity_range is required: the model has no line at {line_wavel} m")
    return float(np.min(ranges)), float(np.max(ranges))
