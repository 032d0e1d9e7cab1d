"""The spectral energy distribution of a scene, with photometry and calibrated spectra."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from virgil import core
from virgil.data import OIData
from virgil.data.flux_units import compute_flux_factors, parse_flux_unit
from virgil.errors import VirgilError
from virgil.likelihood.photometry import Photometry, to_flux_unit
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.terms import LikelihoodTerm
from virgil.models import Component
from virgil.units import convert_to_scene_flux, convert_wavelengths

from .plot_data import get_first_mode_run
from .profiles import CREDIBLE_BANDS
from .style import HIGHLIGHT_COLOR, LITERAL_TEXT, PRIMARY_COLOR, apply_style, get_or_create_axes

WAVELENGTH_COUNT = 400
WAVELENGTH_MARGIN = 1.25
COMPONENT_COLORS = ("#e69f00", "#009e73", "#8e6bbf", "#56b4e9", "#8c564b", "#7f7f7f")
AXIS_LABELS = {
    "W / m2": r"$\lambda F_\lambda$ (W m$^{-2}$)",
    "W / (um m2)": r"$F_\lambda$ (W m$^{-2}$ µm$^{-1}$)",
}


class FluxPoints(NamedTuple):
    """Measured fluxes and their errors in the scene's unit, at `wavel` (m)."""

    wavel: np.ndarray
    flux: np.ndarray
    error: np.ndarray
    mjd: np.ndarray


@apply_style
def sed(
    source: Any,
    *,
    scene: Component | None = None,
    unit: Any = "lambda F_lambda",
    wavel: Any = None,
    draws: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Plot the scene's flux and its components', with photometry and calibrated OI_FLUX spectra.

    Parameters
    ----------
    source : FitResult, xarray.DataTree, Photometry, OIData or list
        A result of `fit`, `sample` or `load`, or data. A posterior's first mode is shown, as the
        median with 68% and 95% bands.
    scene : Component, optional
        The model to compare with, if `source` is data.
    unit : str or astropy.units.Unit, default "lambda F_lambda"
        Unit of the ordinate, as for `Photometry`.
    wavel : tuple, optional
        The range of wavelengths (m). By default it extends a little beyond the data.
    draws : int, default 200
        Maximum number of draws to use.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure, one journal column wide.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    VirgilError
        If `source` has no calibrated flux, or `scene` is given with a result.
    """
    posterior, vectors, caption = None, np.empty((1, 0)), ""
    if isinstance(source, OIData | LikelihoodTerm | list | tuple):
        items = list(source) if isinstance(source, list | tuple) else [source]
        posterior = scene and Posterior(scene, {}, items, drop_duplicates=False)
    elif scene is not None:
        raise VirgilError("scene must be None if source is a result, which has its own scene")
    else:
        run, caption = get_first_mode_run(source)
        posterior, vectors = run.posterior, run.select_vectors(draws)
        items = [*posterior.data_sets, *posterior.other_terms]
    photometry = [_get_photometry_points(item) for item in items if isinstance(item, Photometry)]
    spectra = [x for item in items if isinstance(item, OIData) for x in _find_spectra(item)]
    if not photometry + spectra:
        raise VirgilError(
            "source must have Photometry or a calibrated OI_FLUX for an SED, got none"
        )
    points = FluxPoints(*map(np.concatenate, zip(*photometry, *spectra, strict=True)))
    if wavel is None:
        wavel = points.wavel.min() / WAVELENGTH_MARGIN, points.wavel.max() * WAVELENGTH_MARGIN
    low, high = convert_wavelengths(wavel)
    unit = to_flux_unit(unit)

    ax = get_or_create_axes(ax)
    ax.set(xscale="log", yscale="log", xlim=(1e6 * low, 1e6 * high), xlabel="Wavelength (µm)")
    ax.set_ylabel(AXIS_LABELS.get(unit, f"Flux ({unit})"))
    spectrum_style = {"fmt": ".", "markersize": 2.5, "elinewidth": 0.3, "color": HIGHLIGHT_COLOR}
    _draw_points(ax, spectra, unit, label="OI_FLUX", alpha=0.5, zorder=1, **spectrum_style)
    photometry_style = {"fmt": "o", "markersize": 3, "elinewidth": 0.7, "color": "black"}
    _draw_points(ax, photometry, unit, label="photometry", zorder=4, **photometry_style)
    fluxes = points.flux / _get_unit_fluxes(unit, points.wavel)
    if posterior is not None:
        wavelengths = np.union1d(np.geomspace(low, high, WAVELENGTH_COUNT), points.wavel)
        times = points.mjd[np.isfinite(points.mjd)]
        mjd = float(np.median(times)) if times.size else np.nan
        scenes = [posterior.scenes_at(vector)[0] for vector in vectors]
        fluxes = np.r_[fluxes, _draw_model(ax, scenes, wavelengths, mjd, unit)]
    if (fluxes := fluxes[fluxes > 0]).size:
        ax.set_ylim(max(fluxes.min(), 1e-6 * fluxes.max()) / 5, 2 * fluxes.max())
    if high < 1000 * low:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("{x:g}" if high < 2.5 * low else ticker.NullFormatter())
    for text in ax.legend(title=caption or None, ncols=2, columnspacing=1).get_texts():
        text.set(**LITERAL_TEXT)
    return ax


def _get_unit_fluxes(unit: str, wavel: np.ndarray) -> np.ndarray:
    """Get the value of one `unit` at each of `wavel`, in the scene's unit."""
    return convert_to_scene_flux(np.ones(wavel.shape), parse_flux_unit(unit), wavel)


def _get_photometry_points(photometry: Photometry) -> FluxPoints:
    wavel, factors = photometry.wavel, _get_unit_fluxes(photometry.unit, photometry.wavel)
    mjd = np.full(wavel.shape, np.nan) if photometry.mjd is None else photometry.mjd
    return FluxPoints(wavel, factors * photometry.flux, factors * photometry.error, mjd)


def _find_spectra(data: OIData) -> list[FluxPoints]:
    """Find the points of OI_FLUX that have a physical unit."""
    if "flux" not in data:
        return []
    table, factors = data["flux"], compute_flux_factors(data._contents, "flux")
    is_calibrated = factors > 0
    flux, error = (x[is_calibrated] / factors[is_calibrated] for x in (table.value, table.error))
    points = FluxPoints(table.wavel[is_calibrated], flux, error, table.mjd[is_calibrated])
    return [points] if flux.size else []


def _draw_points(ax: Axes, groups: list[FluxPoints], unit: str, **style: Any) -> None:
    if groups:
        wavel, flux, error, _ = map(np.concatenate, zip(*groups, strict=True))
        factors = 1 / _get_unit_fluxes(unit, wavel)
        ax.errorbar(1e6 * wavel, factors * flux, factors * error, **style)


def _draw_model(
    ax: Axes, scenes: list[Component], wavel: np.ndarray, mjd: float, unit: str
) -> np.ndarray:
    """Draw the median fluxes of `scenes` and the bands of their total; return the median total."""
    tables = [core.compute_component_fluxes(scene.handle, wavel, mjd) for scene in scenes]
    factors, microns = 1 / _get_unit_fluxes(unit, wavel), 1e6 * wavel
    curves = {name: factors * np.array([table[name] for table in tables]) for name in tables[0]}
    totals = curves.pop("")
    for *quantiles, alpha in CREDIBLE_BANDS.values() if len(scenes) > 1 else ():
        low, high = np.quantile(totals, quantiles, axis=0)
        ax.fill_between(microns, low, high, color=PRIMARY_COLOR, alpha=alpha, linewidth=0)
    total = np.median(totals, axis=0)
    ax.plot(microns, total, color=PRIMARY_COLOR, label="total", zorder=3)
    for k, name in enumerate(sorted(curves) if len(curves) > 1 else ()):
        style: dict[str, Any] = {
            "color": COMPONENT_COLORS[k % len(COMPONENT_COLORS)],
            "linewidth": 0.8,
        }
        ax.plot(microns, np.median(curves[name], axis=0), "--", label=name, **style)
    return total
