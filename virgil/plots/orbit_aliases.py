"""The figure of an orbit search."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from virgil.inference.run import Run
from virgil.orbits import OrbitSearch

from .orbits import ROW_HEIGHT, orbit, orbit_summary, velocities
from .style import PAGE_WIDTH, PRIMARY_COLOR, apply_style, check_type, create_figure

PERIOD_BIN_COUNT = 80


@apply_style
def orbit_search(search: OrbitSearch) -> Figure:
    """Plot the result of `find_orbit`.

    A determined orbit is shown as by `orbit_summary`, with the nightly positions. Otherwise the
    figure has posterior orbits, beside the distribution of their periods and eccentricities.

    Parameters
    ----------
    search : OrbitSearch
        The result of `find_orbit`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, one page wide.

    Raises
    ------
    VirgilError
        If `search` is not an `OrbitSearch`.
    """
    check_type("search", search, OrbitSearch, "the result of find_orbit")
    has_nights = np.any(search.position_columns.get("used", False))
    positions = search.astrometry if has_nights else None
    if search.is_determined:
        return orbit_summary(search.fit, positions)
    figure = create_figure(PAGE_WIDTH, ROW_HEIGHT)
    axes = figure.subplot_mosaic([["orbits", "period"], ["orbits", "ecc"]])
    run = Run(search.fit, search.vectors[None], is_sampled=True)
    if search.orbit.a_mas:
        orbit(run, positions, ax=axes["orbits"])
    else:
        velocities(run, ax=axes["orbits"])
    values = search.fit.posterior.unpack(search.vectors)
    period, ecc = values["comp.orbit.period"], values["comp.orbit.ecc"]
    edges = np.geomspace(period.min() / 1.001, period.max() * 1.001, PERIOD_BIN_COUNT + 1)
    weights = np.full(period.size, 1 / period.size)
    axes["period"].hist(period, edges.tolist(), weights=weights, color=PRIMARY_COLOR)
    axes["period"].set(xscale="log", ylabel="Posterior mass")
    axes["period"].tick_params(which="both", labelbottom=False)
    axes["ecc"].plot(period, ecc, ".", color=PRIMARY_COLOR, markersize=1, rasterized=True)
    axes["ecc"].set(xlabel="Period (days)", ylabel="Eccentricity", ylim=(0, 1), xscale="log")
    axes["ecc"].sharex(axes["period"])
    axes["ecc"].xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    return figure
