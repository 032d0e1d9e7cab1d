"""The surface of a rapid rotator or a spotted star."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation

from virgil import core
from virgil.models.stars import GravityDarkenedStar, SpottedStar
from virgil.spectra import H_BAND
from virgil.units import convert_wavelengths

from .style import (
    add_colorbar,
    apply_style,
    check_type,
    configure_sky_axes,
    get_or_create_axes,
)


@apply_style
def plot_surface(
    star: GravityDarkenedStar | SpottedStar,
    ax: Axes | None = None,
    cmap: str = "plasma",
    wavel: float | None = None,
    mjd: float | None = None,
) -> Axes:
    """Plot the visible surface of a star about its centre, coloured by brightness.

    A rapid rotator's brightness is the bolometric flux if it is grey, and otherwise the intensity
    at `wavel`, relative to the pole's. A spotted star's is relative to that at the centre of the
    unspotted disc. Both include limb darkening.

    Parameters
    ----------
    star : GravityDarkenedStar or SpottedStar
        The star to plot.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.
    cmap : str, default "plasma"
        Name of a matplotlib colour map.
    wavel : float or Quantity, optional
        Wavelength in m. The default is a rapid rotator's `wavel0`.
    mjd : float or astropy.time.Time, optional
        Time (MJD). Required for a `SpottedStar` that has a `period`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If `star` has another type, or needs `mjd`.
    """
    if isinstance(star, SpottedStar):
        wavel, label = H_BAND, "Relative intensity"
    else:
        check_type("star", star, GravityDarkenedStar, "a GravityDarkenedStar or a SpottedStar")
        wavel = star.wavel0 if wavel is None else float(convert_wavelengths(wavel))
        quantity = "Flux" if star.t_pole is None else f"Intensity at {1e6 * wavel:.3g} µm"
        label = f"{quantity}, relative to the pole's"
    snapshot = star if mjd is None else star.at(mjd)
    east, north, brightness = core.compute_star_facets(snapshot.handle, wavel)
    facets = Triangulation(east, north, np.arange(east.size).reshape(-1, 3))
    ax = get_or_create_axes(ax)
    mappable = ax.tripcolor(facets, brightness, shading="gouraud", cmap=cmap, rasterized=True)
    configure_sky_axes(ax, 1.1 * np.hypot(east, north).max())
    add_colorbar(ax, mappable, label)
    return ax
