"""A disc's radial profile, with credible bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.models import Component, MultipoleDisk
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.units import convert_units, convert_wavelengths

from .plot_data import compute_resolution, get_first_mode_run
from .style import HIGHLIGHT_COLOR, PRIMARY_COLOR, apply_style, get_or_create_axes

RADIUS_COUNT = 300
CREDIBLE_BANDS = {"95%": (0.025, 0.975, 0.2), "68%": (0.16, 0.84, 0.45)}


@apply_style
def radial_profile(
    result: Any,
    path: str | None = None,
    *,
    truth: Component | None = None,
    r_max: float | None = None,
    draws: int = 300,
    wavel: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a `MultipoleDisk`'s brightness against radius: the median, with 68% and 95% bands.

    A bar shows λ/2B, and radii inside λ/2B are shaded: finer structure comes from the prior.

    Parameters
    ----------
    result : FitResult or xarray.DataTree
        A result of `fit`, `sample` or `load`. A posterior's first mode is shown. A fit gives one
        line.
    path : str, optional
        Path of the disc in the scene; required if there are several.
    truth : Component, optional
        A scene or a disc whose profile is also drawn.
    r_max : float or Quantity, optional
        Maximum radius in mas. The default is 1.15 times the radius enclosing 99.5% of the flux.
    draws : int, default 300
        Maximum number of draws to use.
    wavel : float, optional
        The wavelength (m) of a profile that depends on it; by default the data's median. One that
        depends on time is shown at their median time.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If the scene has no `MultipoleDisk` at `path`, or `r_max` is not positive.
    """
    run, caption = get_first_mode_run(result)
    variables = _get_median_variables(run.posterior.data_sets)
    variables |= {} if wavel is None else {"WAVELENGTH": float(convert_wavelengths(wavel))}
    scenes = (run.posterior.scenes_at(vector)[0] for vector in run.select_vectors(draws))
    disks = [_get_disk(fold_expressions(scene, **variables), path) for scene in scenes]
    if r_max is None:
        r_max = _compute_outer_radius(disks[0])
    r_max = convert_units(r_max, "mas", "r_max")
    if not r_max > 0:
        raise VirgilError(f"r_max must be positive, got {r_max!r}")
    radii = (np.arange(RADIUS_COUNT) + 0.5) * r_max / RADIUS_COUNT
    profiles = np.array([disk.radial_profile(radii) for disk in disks])
    ax = get_or_create_axes(ax, 2.6)
    for label, (*quantiles, alpha) in CREDIBLE_BANDS.items() if run.is_sampled else ():
        low, high = np.quantile(profiles, quantiles, axis=0)
        ax.fill_between(
            radii, low, high, color=PRIMARY_COLOR, alpha=alpha, linewidth=0, label=label
        )
    label = "median" if run.is_sampled else "best fit"
    ax.plot(radii, np.median(profiles, axis=0), color=PRIMARY_COLOR, label=label)
    if truth is not None:
        true_disk = _get_disk(
            fold_expressions(truth, **variables), None if isinstance(truth, MultipoleDisk) else path
        )
        ax.plot(radii, true_disk.radial_profile(radii), "--", color=HIGHLIGHT_COLOR, label="truth")
    ax.set(xlim=(0, r_max), ylim=(0, 1.15 * ax.get_ylim()[1]))
    ax.set(xlabel="Radius (mas)", ylabel="Fraction of the disc's flux per mas²")
    if resolution := compute_resolution(run.posterior.data_sets):
        _mark_resolution(ax, resolution, r_max)
    ax.legend(loc="upper right", title=caption or None)
    return ax


def find_multipole_disks(scene: Component) -> dict[str, MultipoleDisk]:
    """Find the components that have a radial profile, by path."""
    nodes = [("", scene), *scene.walk()]
    return {path: node for path, node in nodes if isinstance(node, MultipoleDisk)}


def _get_median_variables(data_sets: list[OIData]) -> dict[str, float]:
    """The median WAVELENGTH and MJD of the first data set."""
    if not data_sets:
        return {}
    table = data_sets[0][next(iter(data_sets[0]))]
    medians = {"WAVELENGTH": np.median(table.wavel), "MJD": np.median(table.mjd)}
    return {name: float(x) for name, x in medians.items() if np.isfinite(x)}


def _get_disk(scene: Component, path: str | None) -> MultipoleDisk:
    disks = find_multipole_disks(scene)
    if not disks:
        raise VirgilError("the scene has no MultipoleDisk, which a radial profile requires")
    if path is None and len(disks) == 1:
        (path,) = disks
    if path not in disks:
        raise VirgilError(f"path must name a disc: {', '.join(map(repr, disks))}; got {path!r}")
    return disks[path]


def _compute_outer_radius(disk: MultipoleDisk) -> float:
    """Compute a radius slightly beyond the one that encloses 99.5% of the flux."""
    radii = np.linspace(*disk.radial_range(), RADIUS_COUNT)
    enclosed_flux = np.cumsum(radii * disk.radial_profile(radii))
    return 1.15 * radii[enclosed_flux.searchsorted(0.995 * enclosed_flux[-1])]


def _mark_resolution(ax: Axes, resolution: float, r_max: float) -> None:
    ax.axvspan(0, resolution, color="0.9", linewidth=0, zorder=0)
    overlay_style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": "black"}
    ax.plot([0, resolution], [0.94, 0.94], "|-", markersize=4, **overlay_style)
    label_x = min(resolution, 0.4 * r_max) + 0.02 * r_max
    ax.text(label_x, 0.94, f"λ/2B = {resolution:.3g} mas", size=7, va="center", **overlay_style)
