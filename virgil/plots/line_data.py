"""The spectral lines of a scene, and the spectra of data on a velocity axis."""

from statistics import median_high
from typing import Any, NamedTuple

import numpy as np

from virgil.data.velocities import SPEED_OF_LIGHT
from virgil.errors import VirgilError
from virgil.likelihood.scene_properties import MAX_LINE_TABLE_STEP
from virgil.models import Component, LineDisk
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.node import Node
from virgil.parameters.paths import find_nodes
from virgil.parameters.validation import to_float_array
from virgil.units import convert_units, convert_wavelengths

from .plot_data import PlotData

LINE_TAIL_FRACTION = 0.005
"""The fraction of a disc's line flux on each side of its velocity range."""
VELOCITY_COLORMAP = "coolwarm"


class SpectrumPoints(NamedTuple):
    """The indices of one spectrum in an observable's columns, by ascending wavelength."""

    indices: np.ndarray
    label: str


def find_lines(scene: Component, mjd: float | None = None) -> dict[str, Any]:
    """Find the line discs and the spectral lines of `scene` at `mjd`, by path."""
    scene = fold_expressions(scene, **({} if mjd is None else {"MJD": float(mjd)}))
    nodes = find_nodes(scene, Node)
    return {path.rstrip("."): node for path, node in nodes if "line_wavel" in node.fields()}


def find_observed_lines(plot_data: PlotData) -> dict[str, Any]:
    """Find the model's lines that lie between two closely spaced channels of their data set."""
    lines: dict[str, Any] = {}
    for data, scene in zip(plot_data.data_sets, plot_data.scenes, strict=False):
        steps = np.r_[np.inf, np.diff(data.wavelengths), np.inf]
        for path, line in find_lines(scene, median_high(data.epochs)).items():
            step = steps[data.wavelengths.searchsorted(line.line_wavel)]
            if step < MAX_LINE_TABLE_STEP * line.line_wavel:
                lines.setdefault(path, line)
    return lines


def choose_line_wavel(plot_data: PlotData, line_wavel: Any) -> float:
    """Return `line_wavel` in metres, or by default that of the first observed line."""
    if line_wavel is not None:
        return float(convert_wavelengths(line_wavel))
    for line in find_observed_lines(plot_data).values():
        return float(line.line_wavel)
    raise VirgilError("line_wavel is required unless the model has a line that the data resolve")


def convert_to_wavelengths(velocities: Any, line_wavel: float) -> np.ndarray:
    """Convert velocities (km/s) to wavelengths (m)."""
    return line_wavel * (1 + np.asarray(velocities) / SPEED_OF_LIGHT)


def compute_velocity_range(line: Any) -> tuple[float, float]:
    """Compute the velocities (km/s) between which `line` emits or absorbs."""
    if not isinstance(line, LineDisk):
        fwhm = SPEED_OF_LIGHT * line.fwhm / line.line_wavel
        return line.velocity - 1.5 * fwhm, line.velocity + 1.5 * fwhm
    # The step grows with the offset, to resolve both molecular lines and winds.
    velocities = line.v_sys + 0.1 * np.sinh(np.linspace(-12, 12, 1201))
    fluxes = np.abs(line.compute_flux(convert_to_wavelengths(velocities, line.line_wavel)))
    cumulative = np.cumsum(fluxes * np.gradient(velocities))
    if not cumulative[-1] > 0:
        raise VirgilError(f"the LineDisk has no flux to plot; its strength is {line.strength}")
    levels = cumulative[-1] * np.array([LINE_TAIL_FRACTION, 1 - LINE_TAIL_FRACTION])
    low, high = np.interp(levels, cumulative, velocities)
    return float(low), float(high)


def validate_range(limits: Any, name: str, unit: str) -> tuple[float, float]:
    """Convert the argument `name` to an ascending pair in `unit`."""
    values = to_float_array(convert_units(limits, unit, name), name)
    if values.shape != (2,) or not values[0] < values[1]:
        raise VirgilError(f"{name} must be (min, max) in {unit}, got {limits!r}")
    return float(values[0]), float(values[1])


def compute_velocities(plot_data: PlotData, name: str, line_wavel: float) -> np.ndarray:
    """Compute each point's velocity (km/s) from `line_wavel`, in its data set's frame."""
    wavelengths = []
    for data in (data for data in plot_data.data_sets if name in data):
        table, correction = data[name], np.zeros(1)
        if data.velocity_frame == "barycentric":
            correction = np.interp(table.mjd, data.epochs, data.barycentric_velocities)
        wavelengths.append(table.wavel * (1 + correction / SPEED_OF_LIGHT))
    return SPEED_OF_LIGHT * (np.concatenate(wavelengths) / line_wavel - 1)


def format_velocity_label(plot_data: PlotData) -> str:
    """Format an axis label that names the velocity frame, if all data sets share one."""
    frames = {data.velocity_frame for data in plot_data.data_sets}
    return f"{frames.pop().title()} velocity (km/s)" if len(frames) == 1 else "Velocity (km/s)"


def split_spectra(plot_data: PlotData, name: str) -> list[SpectrumPoints]:
    """Split an observable into spectra, in the order of time and then of baseline length."""
    ids = plot_data.get_spectrum_ids(name)
    wavel, mjd, length, stations = (
        plot_data.get_column(name, key) for key in ("wavel", "mjd", "baseline", "stations")
    )
    order = np.lexsort([wavel, ids])
    groups = np.split(order, 1 + np.flatnonzero(np.diff(ids[order])))
    groups.sort(key=lambda indices: (round(mjd[indices[0]], 3), length[indices[0]]))
    spectra = []
    for indices in groups:
        first = indices[0]
        parts = [stations[first], f"{length[first]:.0f} m" if length[first] else ""]
        if np.ptp(mjd) > 1e-3:
            parts.append(f"MJD {mjd[first]:.3f}")
        spectra.append(SpectrumPoints(indices, ", ".join(filter(None, parts))))
    return spectra
