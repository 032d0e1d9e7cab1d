"""The uv coverage of the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from virgil.data.contents import get_legs
from virgil.errors import VirgilError
from virgil.search.grid import list_tables

from .observables import WAVELENGTH_LABEL, scatter_colored_points
from .plot_data import PlotData
from .style import apply_style, configure_sky_axes, get_or_create_axes


@apply_style
def uv_coverage(source: Any, *, ax: Axes | None = None, colorbar: bool = True) -> Axes:
    """Plot the spatial frequencies of the data, coloured by wavelength, with East to the left.

    Parameters
    ----------
    source : OIData, list of OIData, FitResult or xarray.DataTree
        Data, or a result of `fit`, `sample` or `load`.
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
        If the data have only fluxes.
    """
    plot_data = PlotData.from_source(source)
    samples = [
        [u / table.wavel / 1e6, v / table.wavel / 1e6, table.wavel * 1e6]
        for table in list_tables(plot_data.data_sets)
        for _, _, u, v in get_legs(table.name, table.columns)
    ]
    if not samples:
        raise VirgilError("source must have baselines for a uv plot, got only fluxes")
    all_samples = np.hstack(samples)
    all_samples = np.hstack([all_samples, all_samples * [[-1], [-1], [1]]])
    max_frequency = 1.08 * np.abs(all_samples[:2]).max() or 1.0
    # Draw overlapping points once.
    cells = np.round(all_samples[:2] * (1000 / max_frequency))
    u, v, wavel = all_samples[:, np.unique(cells[0] * 4096 + cells[1], return_index=True)[1]]
    ax = get_or_create_axes(ax)
    scatter_colored_points(ax, u, v, wavel, plot_data.wavelength_norm, WAVELENGTH_LABEL, colorbar)
    configure_sky_axes(ax, max_frequency)
    ax.set(xlabel="u (Mλ)", ylabel="v (Mλ)")
    return ax
