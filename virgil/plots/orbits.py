"""An orbit on the sky, its radial velocities, and their residuals."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure

from virgil.errors import VirgilError
from virgil.likelihood.astrometry import Astrometry, compute_error_ellipses
from virgil.likelihood.orbit_term import OrbitTerm
from virgil.likelihood.velocities import STARS, RadialVelocities

from .orbit_data import DEFAULT_DRAW_COUNT, OrbitPlotData
from .style import (
    COLUMN_WIDTH,
    HIGHLIGHT_COLOR,
    LITERAL_TEXT,
    PAGE_WIDTH,
    PRIMARY_COLOR,
    apply_style,
    create_figure,
    get_or_create_axes,
)

ROW_HEIGHT = 3.6
INSTRUMENT_COLORS = (HIGHLIGHT_COLOR, "#2a9d8f", "#e9a03b", "#7b5ea7", "#6b705c")
MARKERS = "osD^v<>"
STAR_COLORS = {"primary": PRIMARY_COLOR, "secondary": HIGHLIGHT_COLOR}
GUIDE_STYLE: dict[str, Any] = {"color": "0.6", "linewidth": 0.6, "zorder": 0}
POINT_STYLE: dict[str, Any] = {"linestyle": "none", "markersize": 2.5, "elinewidth": 0.6}
DRAW_STYLE: dict[str, Any] = {"linewidth": 0.4, "alpha": 0.2, "zorder": 1}
LEGEND_STYLE: dict[str, Any] = {"frameon": True, "edgecolor": "none", "framealpha": 0.8}
MAX_PLOTTED_CYCLES = 200
MIN_PHASE_COVERAGE = 0.25
"""If the velocities span less of a cycle, the plot is limited to their phases."""


@apply_style
def orbit(
    source: Any,
    data: Any = None,
    *,
    orbit: str | None = None,
    draws: int = DEFAULT_DRAW_COUNT,
    ax: Axes | None = None,
) -> Axes:
    """Plot the secondary's orbit about the primary, with East to the left.

    Each measured position has its 1σ ellipse, including any jitter, and a line to the model at its
    date. Open circles are the model at the epochs of interferometric data. The dashed line joins
    the nodes, the dotted line ends at periastron, and the arrow shows the sense of the motion.

    Parameters
    ----------
    source : FitResult, xarray.DataTree, KeplerOrbit or Component
        A result of `fit`, `sample` or `load`, or a scene. A posterior's first mode is shown.
    data : Astrometry, RadialVelocities, OIData or list, optional
        Data to show in addition to those of a result.
    orbit : str, optional
        The path of the orbit; required if the scene has several.
    draws : int, default 60
        Maximum number of posterior orbits to draw.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If the scene has no orbit at `orbit`.
    """
    plot_data = OrbitPlotData(source, data, orbit, draws)
    return _draw_sky(get_or_create_axes(ax, COLUMN_WIDTH), plot_data)


@apply_style
def velocities(
    source: Any,
    data: Any = None,
    *,
    x: str = "phase",
    orbit: str | None = None,
    draws: int = DEFAULT_DRAW_COUNT,
    ax: Axes | None = None,
) -> Axes:
    """Plot the radial velocities of an orbit's stars, with the instruments' offsets removed.

    Error bars include any jitter. Folding by phase also removes outer orbits and apsidal motion.

    Parameters
    ----------
    source, data : object
        As for `orbit`.
    x : {"phase", "time"}, default "phase"
        The abscissa. The phase is 0 at periastron.
    orbit, draws, ax : object
        As for `orbit`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If the orbit has no velocity amplitude, or `x` is unknown.
    """
    if x not in ("phase", "time"):
        raise VirgilError(f'x must be "phase" or "time", got {x!r}')
    return _draw_velocities(get_or_create_axes(ax), OrbitPlotData(source, data, orbit, draws), x)


@apply_style
def orbit_summary(
    source: Any, data: Any = None, *, orbit: str | None = None, draws: int = DEFAULT_DRAW_COUNT
) -> Figure:
    """Plot an orbit on the sky and its phased velocities, each above its residuals (O-C).

    Parameters
    ----------
    source, data, orbit, draws : object
        As for `orbit`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure. An orbit that only velocities measure has no panel of the sky.

    Raises
    ------
    VirgilError
        If the scene has no orbit at `orbit`.
    """
    return create_orbit_figure([OrbitPlotData(source, data, orbit, draws)])


def create_orbit_figure(orbits: list[OrbitPlotData]) -> Figure:
    """Create a figure with a row of panels for each of `orbits`."""
    is_wide = any(all(_choose_panels(x)) or x.select_terms(Astrometry) for x in orbits)
    figure = create_figure(PAGE_WIDTH if is_wide else COLUMN_WIDTH, ROW_HEIGHT * len(orbits))
    draw_orbit_rows(figure, orbits)
    return figure


def draw_orbit_rows(figure: Any, orbits: list[OrbitPlotData]) -> None:
    """Fill a figure or a subfigure with a row of panels for each of `orbits`."""
    for row, plot_data in zip(
        figure.subfigures(len(orbits), squeeze=False).flat, orbits, strict=True
    ):
        _draw_orbit_panels(row, plot_data)
        if len(orbits) > 1:
            row.suptitle(plot_data.path, **LITERAL_TEXT)


def _choose_panels(plot_data: OrbitPlotData) -> tuple[bool, bool]:
    """Whether to draw the sky, and whether to draw the velocities."""
    has_velocities = bool(plot_data.select_terms(RadialVelocities))
    has_positions = plot_data.select_terms(Astrometry) or plot_data.interferometric_epochs.size
    return bool(has_positions) or not has_velocities, has_velocities


def _draw_orbit_panels(figure: Any, plot_data: OrbitPlotData) -> None:
    has_sky, has_velocities = _choose_panels(plot_data)
    has_residuals = bool(plot_data.select_terms(Astrometry))
    if has_residuals and not has_velocities:
        sky_ax, residual_ax = figure.subplots(1, 2)
        _draw_sky(sky_ax, plot_data)
        _draw_position_residuals(residual_ax, plot_data)
        return
    grid = figure.add_gridspec(2, has_sky + has_velocities, height_ratios=[3, 1])
    if has_sky:
        _draw_sky(figure.add_subplot(grid[0, 0] if has_residuals else grid[:, 0]), plot_data)
    if has_residuals:
        _draw_position_residuals(figure.add_subplot(grid[1, 0]), plot_data)
    if has_velocities:
        ax = _draw_velocities(figure.add_subplot(grid[0, -1]), plot_data, "phase")
        ax.set_xlabel("")
        _draw_velocity_residuals(figure.add_subplot(grid[1, -1], sharex=ax), plot_data)


def _iterate_instruments(terms: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any, Any, int, str]]:
    """Yield each term, its predictions, and the mask, index and name of each of its instruments."""
    indices: dict[str, int] = {}
    for term, predictions in terms:
        for name in dict.fromkeys(term.instruments.tolist()):
            index = indices.setdefault(name, len(indices))
            yield term, predictions, term.instruments == name, index, name


def _add_legend(ax: Axes, entries: dict[str, Any], **options: Any) -> None:
    """Add a legend if there are several entries. Their names are users' text."""
    if len(entries) > 1:
        legend = ax.legend(entries.values(), entries, handletextpad=0.2, **LEGEND_STYLE | options)
        for text in legend.get_texts():
            text.set(**LITERAL_TEXT)


def _draw_sky(ax: Axes, plot_data: OrbitPlotData) -> Axes:
    for scene in plot_data.draws:
        motion = plot_data.compute_motion(plot_data.sample_cycle(scene), scene)
        ax.plot(motion.dra, motion.ddec, color=PRIMARY_COLOR, **DRAW_STYLE)
    curve = np.column_stack(plot_data.compute_motion(plot_data.sample_cycle())[:2])
    ax.plot(*curve.T, color="black" if plot_data.draws else PRIMARY_COLOR, linewidth=0.7)
    _draw_landmarks(ax, plot_data, curve)
    if plot_data.interferometric_epochs.size:
        motion = plot_data.compute_motion(plot_data.interferometric_epochs, barycentric=False)
        ax.plot(motion.dra, motion.ddec, "o", color=PRIMARY_COLOR, fillstyle="none", markersize=4)
    entries: dict[str, Any] = {}
    for term, model, rows, index, name in _iterate_instruments(plot_data.select_terms(Astrometry)):
        color = INSTRUMENT_COLORS[index % len(INSTRUMENT_COLORS)]
        observed = np.column_stack([term.dra, term.ddec])[rows]
        segments = np.stack([observed, np.column_stack([model["dra"], model["ddec"]])[rows]], 1)
        ax.add_collection(LineCollection(list(segments), colors=color, linewidths=0.5))
        major, minor, pa = compute_error_ellipses(term.total_covariance[rows])
        # The angles are on the screen, where East is to the left.
        ellipses = EllipseCollection(
            2 * major,
            2 * minor,
            90 - pa,
            units="xy",
            offsets=observed,
            offset_transform=ax.transData,
        )
        ellipses.set(facecolor="none", edgecolor=color, linewidth=0.4, alpha=0.7)
        ax.add_collection(ellipses, autolim=False)
        (entries[name or "unnamed"],) = ax.plot(*observed.T, "o", color=color, markersize=1.8)
    _add_legend(ax, entries)
    ax.margins(0.08)
    ax.set_aspect("equal", adjustable="datalim")
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="East offset (mas)", ylabel="North offset (mas)", title=plot_data.caption)
    return ax


def _draw_landmarks(ax: Axes, plot_data: OrbitPlotData, curve: np.ndarray) -> None:
    """Draw the primary, the line of nodes, the line to periastron, and an arrow along `curve`."""
    depths = plot_data.orbit.relative(plot_data.sample_cycle())[2]
    crossings = np.flatnonzero(np.signbit(depths[1:]) != np.signbit(depths[:-1]))
    fractions = depths[crossings] / (depths[crossings] - depths[crossings + 1] + 1e-300)
    nodes = curve[crossings] + fractions[:, None] * (curve[crossings + 1] - curve[crossings])
    ax.plot(*np.vstack([nodes[:1], [0, 0], nodes[1:]]).T, linestyle="--", **GUIDE_STYLE)
    ax.plot([0, curve[0, 0]], [0, curve[0, 1]], linestyle=":", **GUIDE_STYLE)
    ax.plot(0, 0, "k+", markersize=7)
    index = len(curve) // 5
    arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0, "mutation_scale": 12}
    ax.annotate("", tuple(curve[index + 1]), tuple(curve[index]), arrowprops=arrow)


def _draw_position_residuals(ax: Axes, plot_data: OrbitPlotData) -> None:
    entries = {}
    axes = ("East", "dra", PRIMARY_COLOR), ("North", "ddec", HIGHLIGHT_COLOR)
    for term, model in plot_data.select_terms(Astrometry):
        for k, (label, name, color) in enumerate(axes):
            errors = np.sqrt(term.total_covariance[:, k, k])
            residuals = getattr(term, name) - model[name]
            entries[label] = ax.errorbar(
                term.mjd, residuals, errors, marker=MARKERS[k], color=color, **POINT_STYLE
            )[0]
    ax.axhline(0, **GUIDE_STYLE)
    _add_legend(ax, entries, ncols=2, borderpad=0.1)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="MJD", ylabel="O-C (mas)")


def _compute_phases(plot_data: OrbitPlotData, mjd: np.ndarray) -> np.ndarray:
    """The phases of `mjd`, from -0.5 to 0.5 so that periastron is in the middle."""
    return ((mjd - plot_data.find_periastron()) / plot_data.orbit.period + 0.5) % 1 - 0.5


def _compute_folded_velocities(plot_data: OrbitPlotData, phases: Any, scene: Any = None) -> Any:
    """The velocities (star, phase) in one cycle of the orbit, plus the mean of outer motions."""
    orbit = plot_data.get_orbit(scene)
    dates = plot_data.dates if plot_data.dates.size else plot_data.sample_cycle(scene)
    outer = np.subtract(plot_data.compute_motion(dates, scene)[2:], orbit.radial_velocities(dates))
    mjd = plot_data.find_periastron(scene) + orbit.period * phases
    return np.array(orbit.radial_velocities(mjd)) + outer.mean(axis=1, keepdims=True)


def _sample_velocity_curve(plot_data: OrbitPlotData, x: str, scene: Any) -> tuple[Any, Any]:
    """The abscissae of a curve, and the velocities (star, point)."""
    mjd, period = plot_data.sample_cycle(scene), plot_data.get_orbit(scene).period
    if x == "phase":
        phases = np.sort(((mjd[1:] - mjd[0]) / period + 0.5) % 1 - 0.5)
        phases = np.concatenate([[-0.5], phases, [0.5]])
        return phases, _compute_folded_velocities(plot_data, phases, scene)
    dates = [term.mjd for term, _ in plot_data.select_terms(RadialVelocities)] or [mjd]
    low, high = np.concatenate(dates).min(), np.concatenate(dates).max()
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    cycles = np.arange(np.floor((low - mjd[0]) / period), np.ceil((high - mjd[0]) / period))
    if cycles.size > MAX_PLOTTED_CYCLES:
        raise VirgilError(
            f'x="time" requires data that span <= {MAX_PLOTTED_CYCLES} cycles, got {cycles.size}'
        )
    mjd = np.union1d(mjd + period * cycles[:, None], np.linspace(low, high, mjd.size))
    mjd = mjd[(low <= mjd) & (mjd <= high)]
    return mjd, np.array(plot_data.compute_motion(mjd, scene)[2:])


def _draw_velocities(ax: Axes, plot_data: OrbitPlotData, x: str) -> Axes:
    entries = {}
    for scene in [*plot_data.draws, None]:
        abscissae, curves = _sample_velocity_curve(plot_data, x, scene)
        for star, curve in zip(STARS, curves, strict=True):
            if np.isfinite(curve).all():
                style = {"linewidth": 0.7} if scene is None else DRAW_STYLE
                (entries[star],) = ax.plot(abscissae, curve, color=STAR_COLORS[star], **style)
    if not entries:
        raise VirgilError("the orbit must have k_primary or k_secondary, but both are None")

    def compute_curves(term: OrbitTerm) -> Any:
        if x == "time":
            return plot_data.compute_motion(term.mjd)[2:]
        return _compute_folded_velocities(plot_data, _compute_phases(plot_data, term.mjd))

    names = _draw_velocity_points(ax, plot_data, x, compute_curves)
    _add_legend(ax, (entries if len(entries) > 1 else {}) | (names if len(names) > 1 else {}))
    if x == "phase":
        dates = [term.mjd for term, _ in plot_data.select_terms(RadialVelocities)]
        phases = _compute_phases(plot_data, np.concatenate([[], *dates]))
        span = np.ptp(phases) if phases.size else 0
        is_narrow = 0 < span < MIN_PHASE_COVERAGE
        ax.set_xlim(
            (phases.min() - span / 5, phases.max() + span / 5) if is_narrow else (-0.5, 0.5)
        )
    ax.set(ylabel="Radial velocity (km/s)", title=plot_data.caption)
    return ax


def _draw_velocity_residuals(ax: Axes, plot_data: OrbitPlotData) -> None:
    _draw_velocity_points(ax, plot_data, "phase", lambda term: np.zeros((2, term.mjd.size)))
    ax.axhline(0, **GUIDE_STYLE)
    ax.set(ylabel="O-C (km/s)")


def _draw_velocity_points(
    ax: Axes, plot_data: OrbitPlotData, x: str, compute_curves: Any
) -> dict[str, Any]:
    """Draw the residuals added to `compute_curves(term)`, and return each instrument's marker."""
    entries: dict[str, Any] = {}
    instruments = _iterate_instruments(plot_data.select_terms(RadialVelocities))
    for (term, model, rows, index, name), (k, star) in itertools.product(
        instruments, enumerate(STARS)
    ):
        if (mask := rows & (term.is_secondary == k)).any():
            abscissae = _compute_phases(plot_data, term.mjd) if x == "phase" else term.mjd
            values = compute_curves(term)[k] + term.value - model["rv"]
            style: dict[str, Any] = {
                "marker": MARKERS[index % len(MARKERS)],
                "color": STAR_COLORS[star],
            }
            points = ax.errorbar(
                abscissae[mask], values[mask], term.total_errors[mask], **style, **POINT_STYLE
            )
            entries.setdefault(name or "unnamed", points[0])
    ax.set_xlabel("MJD" if x == "time" else "Orbital phase")
    return entries
