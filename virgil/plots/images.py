"""Images of scenes on the sky."""

from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from virgil.errors import VirgilError
from virgil.inference.sampling.mode_selection import select_first_mode
from virgil.models import Component
from virgil.parameters.validation import to_float_array
from virgil.storage.record import get_run
from virgil.units import convert_units, convert_wavelengths

from .extents import ComponentExtent, compute_field_of_view, measure_extents
from .plot_data import compute_resolution
from .style import (
    LITERAL_TEXT,
    add_colorbar,
    apply_style,
    draw_sky_image,
    get_or_create_axes,
)

COMPACT_SIZE_FRACTION = 0.02
"""A component smaller than this fraction of the field is circled and labelled."""
SATURATED_FRACTION = 0.015
"""The fraction of the pixels that is saturated if it is far brighter than the remainder."""
BRIGHTNESS_LABEL = "Fraction of the flux per mas²"


class RenderedImage(NamedTuple):
    """The mean and the standard deviation of some renderings, per mas²."""

    mean: np.ndarray
    std: np.ndarray
    fov_mas: float
    extents: list[ComponentExtent]


@apply_style
def image(
    source: Any,
    npix: int = 200,
    fov_mas: float | None = None,
    *,
    wavel: float | None = None,
    mjd: float | None = None,
    power: float = 1.0,
    vmax: float | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
) -> Axes:
    """Plot a scene with East to the left. Components too small to see are circled and labelled.

    Parameters
    ----------
    source : Component, FitResult, xarray.DataTree or numpy.ndarray
        A scene; a result, of which a posterior gives the mean image of its first mode; or a
        square array as `render` returns, which requires `fov_mas`.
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
    vmax : float, optional
        Upper limit of the colour scale, as a fraction of the flux per mas². By default a star
        that would dominate the scale is saturated.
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
        If an array is not square or has no `fov_mas`, or `power` or `vmax` is not positive.

    Examples
    --------
    >>> ax = vg.plots.image(vg.GaussianDisk(2.0), npix=32, fov_mas=10)
    >>> ax.get_xlabel()
    'East offset (mas)'
    >>> import matplotlib.pyplot as plt
    >>> plt.close(ax.figure)
    """
    source, caption = select_first_mode(source)
    if isinstance(source, np.ndarray):
        fov = float(convert_units(fov_mas, "mas", "fov_mas") or 0)
        pixels = to_float_array(source, "an image")
        if pixels.ndim != 2 or len(set(pixels.shape)) > 1 or not fov > 0:
            raise VirgilError(
                "an array source must be square, with a positive fov_mas; "
                f"got shape {pixels.shape} and fov_mas={fov_mas}"
            )
        pixels /= (fov / len(pixels)) ** 2
        rendering = RenderedImage(pixels, 0 * pixels, fov, [])
    else:
        rendering = render_image(source, npix, fov_mas, wavel, mjd)
    ax = get_or_create_axes(ax)
    draw_pixels(ax, rendering.mean, rendering, BRIGHTNESS_LABEL if colorbar else None, power, vmax)
    if caption:
        ax.set_title(caption)
    return ax


def render_image(
    source: Any,
    npix: int,
    fov_mas: float | None,
    wavel: float | None,
    mjd: float | None,
    draws: int = 50,
) -> RenderedImage:
    """Render a scene, or up to `draws` of a result's scenes."""
    scenes, resolution = [source], None
    fov_mas, wavel = convert_units(fov_mas, "mas", "fov_mas"), convert_wavelengths(wavel)
    if not isinstance(source, Component):
        run = get_run(source)
        scenes = [run.posterior.scenes_at(vector)[0] for vector in run.select_vectors(draws)]
        resolution = compute_resolution(run.posterior.data_sets)
        for data in run.posterior.data_sets[:1]:
            wavel = median_high(data.wavelengths) if wavel is None else wavel
            mjd = median_high(data.epochs) if mjd is None else mjd
    render_options: dict[str, Any] = {"wavel": wavel, "mjd": mjd}
    extents = [
        measure_extents(scene, **render_options) for scene in scenes[:: 1 + len(scenes) // 4]
    ]
    if fov_mas is None:
        fov_mas = max(compute_field_of_view(scene_extents, resolution) for scene_extents in extents)
    mean_difference = mean_square = 0.0
    reference = scenes[0].render(npix, fov_mas, **render_options)
    for scene in scenes[1:]:
        difference: Any = scene.render(npix, fov_mas, **render_options) - reference
        mean_difference += difference / len(scenes)
        mean_square += difference**2 / len(scenes)
    std = np.sqrt(np.maximum(mean_square - mean_difference**2, 0 * reference))
    pixel_area = (fov_mas / npix) ** 2
    return RenderedImage(
        (reference + mean_difference) / pixel_area, std / pixel_area, fov_mas, extents[0]
    )


def draw_pixels(
    ax: Axes,
    pixels: np.ndarray,
    rendering: RenderedImage,
    label: str | None,
    power: float = 1.0,
    vmax: float | None = None,
) -> None:
    """Draw `pixels` on the grid of `rendering`, with a colour bar if there is a `label`."""
    if not power > 0 or not (vmax is None or vmax > 0):
        raise VirgilError(f"power and vmax must be positive, got power={power} and vmax={vmax}")
    color_limit = vmax or _choose_color_limit(pixels)
    norm, half_width = PowerNorm(power, 0, color_limit), rendering.fov_mas / 2
    mappable = draw_sky_image(
        ax, pixels, half_width, cmap="inferno", norm=norm, interpolation="none"
    )
    ax.tick_params(color="0.7")
    for extent in rendering.extents:
        if extent.size < COMPACT_SIZE_FRACTION * rendering.fov_mas:
            position = extent.dra, extent.ddec
            ax.plot(
                *position, "o", markersize=6, color="white", fillstyle="none", markeredgewidth=0.5
            )
            ax.annotate(
                extent.name,
                position,
                (0, 5),
                textcoords="offset points",
                color="white",
                size=6,
                ha="center",
                **LITERAL_TEXT,
            )
    if label:
        add_colorbar(ax, mappable, label, "max" if pixels.max() > color_limit else "neither")


def _choose_color_limit(pixels: np.ndarray) -> float:
    peak, threshold = pixels.max(), np.quantile(pixels, 1 - SATURATED_FRACTION)
    unsaturated_flux = pixels[pixels <= threshold].sum()
    should_saturate = peak > 4 * threshold and unsaturated_flux > 0.005 * pixels.sum()
    return float(1.25 * threshold if should_saturate else peak) or 1.0
