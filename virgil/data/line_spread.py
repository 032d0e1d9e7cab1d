"""The line-spread function: the weights with which a channel averages the spectrum.

It is a Gaussian of FWHM `spread`, convolved with a top hat of width sqrt(`band`² - `spread`²). So
`spread` = 0 is the channel's top hat, `spread` = `band` is a Gaussian, and a bin of Gaussian
channels has both parts.
"""

from typing import Any

import numpy as np

from virgil.errors import VirgilError

from .arrays import convert_to_floats
from .contents import MAX_RELATIVE_SPREAD, Contents

MIN_PIXELS_PER_ELEMENT = 1.5  # a narrower resolution element is one pixel, so it is a top hat


def infer_line_spread(wavel: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Return `band` if one spectrograph's resolution element spans several channels, else 0."""
    is_valid = (band > 0) & (band < MAX_RELATIVE_SPREAD * wavel)
    steps = np.diff(np.unique(wavel[is_valid]))
    is_oversampled = len(steps) > 0 and (
        np.median(band[is_valid]) >= MIN_PIXELS_PER_ELEMENT * np.median(steps)
    )
    return np.where(is_valid & is_oversampled, band, 0.0)


def set_line_spread(contents: Contents, fwhm: Any, resolving_power: Any = None) -> Contents:
    """Return a copy with a Gaussian line spread of `fwhm` (m) or λ / `resolving_power`."""
    if (fwhm is None) == (resolving_power is None):
        raise VirgilError("with_line_spread takes exactly one of fwhm and resolving_power.")
    name = "line_spread" if resolving_power is None else "resolving_power"
    argument = fwhm if resolving_power is None else resolving_power
    value = convert_to_floats(argument, name, "m" if resolving_power is None else "")
    if value.ndim or not (value >= 0 if resolving_power is None else value > 0):
        raise VirgilError(f"{name} must be one positive number, got {argument!r}.")
    changes = {}
    for observable, columns in contents.points.items():
        wavel, band, old_spread = (columns[key] for key in ("wavel", "band", "spread"))
        spread = np.full_like(wavel, value) if resolving_power is None else wavel / value
        if not (spread < MAX_RELATIVE_SPREAD * wavel).all():
            raise VirgilError(
                f"The line spread must be a FWHM in metres below {MAX_RELATIVE_SPREAD} of the "
                f"wavelength, got {name}={argument!r} at wavel={wavel.min():.4g} m."
            )
        # A bin of Gaussian channels keeps its top hat.
        top_hat_width = np.sqrt(np.maximum(band**2 - old_spread**2, 0))
        new_band = np.where(old_spread > 0, np.hypot(top_hat_width, spread), np.fmax(band, spread))
        changes[observable] = {"spread": spread, "band": np.where(spread > 0, new_band, band)}
    width = f"{value:g} m" if resolving_power is None else f"λ/{value:g}"
    note = f"a Gaussian of FWHM {width}" if value else "each channel's top hat"
    return contents.with_columns(changes).with_notes(f"The line spread was set to {note}.")
