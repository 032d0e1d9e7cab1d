"""A user's telluric template, and the fluxes that have no telluric correction."""

from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.units import check_wavelengths

from .arrays import convert_to_floats
from .contents import Columns, Contents, take_points
from .flux_units import has_physical_unit
from .grouping import find_first_indices, label_groups
from .selection import WAVELENGTH_TOLERANCE

MIN_TRANSMISSION = 1e-6  # keeps the logarithm of a saturated line finite
MAX_TRANSMISSION = 2.0  # a normalised spectrum of a calibrator may exceed 1
GAUSSIAN_NODES = np.linspace(-4, 4, 33)  # in standard deviations
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def attach_template(contents: Contents, wavel: Any, transmission: Any) -> Contents:
    """Return a copy whose fluxes have the template `transmission`, at their own resolution."""
    if "flux" not in contents.points:
        raise VirgilError(
            "Tellurics affect only fluxes, and these data have none; see observables=."
        )
    wavel, transmission = _convert_template(wavel, transmission)
    columns = contents.points["flux"]
    low, high = columns["wavel"].min(), columns["wavel"].max()
    if wavel[0] > low * (1 + WAVELENGTH_TOLERANCE) or wavel[-1] < high * (1 - WAVELENGTH_TOLERANCE):
        raise VirgilError(
            f"The template covers {wavel[0]:.6g} to {wavel[-1]:.6g} m, but the fluxes span "
            f"{low:.6g} to {high:.6g} m."
        )
    averages = np.empty(len(columns["wavel"]))
    for index in np.unique(columns["setup"]):
        members = np.flatnonzero(columns["setup"] == index)
        first_indices, channel = find_first_indices(label_groups(columns["wavel"][members]))
        channels = take_points(columns, members[first_indices])
        averages[members] = _average_template(wavel, transmission, channels)[channel]
    changes = {"flux": {"transmission": np.maximum(averages, MIN_TRANSMISSION)}}
    return contents.with_columns(changes).with_notes("flux has a telluric template to fit.")


def _convert_template(wavel: Any, transmission: Any) -> tuple[np.ndarray, np.ndarray]:
    """Validate a template, and sort it by wavelength."""
    wavel = convert_to_floats(wavel, "wavel", "m", spectral=True)
    transmission = convert_to_floats(transmission, "transmission")
    if wavel.ndim != 1 or transmission.shape != wavel.shape or len(np.unique(wavel)) < 2:
        raise VirgilError(
            "wavel and transmission must be 1-D, with equal lengths and at least 2 wavelengths, "
            f"got shapes {wavel.shape} and {transmission.shape}."
        )
    if not (is_valid := np.isfinite(wavel) & (np.abs(transmission) < MAX_TRANSMISSION)).all():
        index = is_valid.argmin()
        raise VirgilError(
            "The template needs finite wavelengths and a transmission from 0 to 1, got "
            f"{transmission[index]:g} at wavel={wavel[index]:g}."
        )
    wavel, first_indices = np.unique(wavel, return_index=True)
    check_wavelengths(wavel[[0, -1]], "wavel")
    return wavel, transmission[first_indices]


def _average_template(wavel: np.ndarray, transmission: np.ndarray, channels: Columns) -> np.ndarray:
    """Average a piecewise-linear template over the line spread of ascending `channels`.

    The template is taken to have as many samples in its resolution element as the data. So one that
    is sampled like the data is only interpolated, and a much finer one gets the whole line spread.
    """
    from scipy.interpolate import make_interp_spline

    centers, band, spread = (channels[key] for key in ("wavel", "band", "spread"))
    band = np.nan_to_num(band)
    step = np.interp(centers, (wavel[1:] + wavel[:-1]) / 2, np.diff(wavel))
    pitch = np.median(np.diff(centers)) if len(centers) > 1 else np.maximum(band, step)
    fraction = np.sqrt(np.maximum(1 - (step / pitch) ** 2, 0))
    sigma = fraction * spread / FWHM_PER_SIGMA
    # Each node of the Gaussian averages at least its own interval, so no narrow line is missed.
    interval = sigma * (GAUSSIAN_NODES[1] - GAUSSIAN_NODES[0])
    width = np.maximum(fraction * np.sqrt(band**2 - spread**2), np.maximum(interval, 1e-4 * step))
    # Beyond its ends the template is constant.
    knots, values = np.r_[0, wavel, 3 * wavel[-1]], np.pad(transmission, 1, "edge")
    integral = make_interp_spline(knots, values, k=1).antiderivative()
    nodes = centers + sigma * GAUSSIAN_NODES[:, None]
    means = (integral(nodes + width / 2) - integral(nodes - width / 2)) / width
    return np.average(means, axis=0, weights=np.exp(-(GAUSSIAN_NODES**2) / 2))


def has_template(contents: Contents) -> bool:
    """Return whether any flux has a telluric template."""
    return "flux" in contents.points and bool(np.any(contents.points["flux"]["transmission"] != 1))


def describe_uncorrected_flux(contents: Contents) -> str | None:
    """Return a warning if an observed, uncalibrated flux has no correction and no template."""
    if "flux" not in contents.points or has_template(contents):
        return None
    columns = contents.points["flux"]
    setups = [contents.setups[x] for x in np.unique(columns["setup"][~columns["is_corrected"]])]
    insnames = [s.insname for s in setups if not (s.realization or has_physical_unit("flux", s))]
    if not insnames:
        return None
    return (
        f"The flux of {insnames[0]} has no telluric correction, so the atmosphere's lines are "
        "fitted as the source's, and can bias line strengths, widths and velocities. Attach a "
        "template with with_tellurics, or pass tellurics=False if the flux needs none."
    )
