"""Conversion of astropy Quantities and Times to floats and arrays in virgil's units."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError

WAVELENGTH_RANGE = (1e-7, 0.3)
"""The wavelengths (m) that virgil accepts. Optical ones in microns or nanometres lie above it."""
SCENE_FLUX_UNIT = "W / (m2 um)"
"""The unit of a scene's fluxes, where they are compared with calibrated data."""


def has_units(value: Any) -> bool:
    """Whether `value` is a Quantity, a Time or a column with a unit, or a container of one."""
    if "astropy.units" not in sys.modules:  # no Quantity exists yet, and the import is slow
        return False
    if isinstance(value, Mapping):
        return any(map(has_units, value.values()))
    if isinstance(value, list | tuple):
        return any(not isinstance(item, float | int) and has_units(item) for item in value)
    if (time := sys.modules.get("astropy.time")) and isinstance(value, time.TimeBase):
        return True
    return isinstance(value, np.ndarray) and getattr(value, "unit", None) is not None


def convert_units(value: Any, unit: str, name: str, *, spectral: bool = False) -> Any:
    """Replace every Quantity and Time in `value` by a float or an array in `unit`.

    Lists, tuples and dicts are converted item by item, and an item without a unit is unchanged.
    `unit` is an astropy unit string, "" for a dimensionless number, or "MJD" (UTC). `name` is the
    parameter's name in error messages. With `spectral`, a frequency, wavenumber or energy is
    converted to a wavelength.
    """
    if not has_units(value):
        return value
    if isinstance(value, Mapping):
        return {
            key: convert_units(item, unit, f"{name}[{key!r}]", spectral=spectral)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [convert_units(item, unit, name, spectral=spectral) for item in value]
        return items if isinstance(value, list) else tuple(items)
    numbers = _convert_quantity(value, unit, name, spectral)
    return numbers if numbers.ndim else numbers.item()


def _convert_quantity(value: Any, unit: str, name: str, spectral: bool) -> np.ndarray:
    from astropy import units
    from astropy.time import Time, TimeDelta
    from astropy.utils.masked import get_data_and_mask

    expected = {"": "dimensionless", "MJD": "a Time or an MJD"}.get(unit, f"convertible to {unit}")
    if isinstance(value, Time):
        if unit != "MJD":
            raise VirgilError(f"{name} must be {expected}, got a Time")
        value = value.utc.mjd * units.day
    elif isinstance(value, TimeDelta):
        value = value.to(units.day)
    numbers, mask = get_data_and_mask(value)
    equivalencies = units.spectral() if spectral else []
    try:
        target_unit = "d" if unit == "MJD" else unit
        result = value.unit.to(target_unit, np.asarray(numbers), equivalencies)
    except ValueError, TypeError:
        actual = f"the unit {value.unit}" if str(value.unit) else "a dimensionless Quantity"
        raise VirgilError(f"{name} must be {expected}, got {actual}") from None
    return np.asarray(result if mask is None else np.where(mask, np.nan, result))


def convert_wavelengths(value: Any, name: str = "wavel") -> Any:
    """Convert wavelengths or frequencies to metres, and check their range. None is unchanged."""
    wavelengths = convert_units(value, "m", name, spectral=True)
    check_wavelengths(wavelengths, name)
    return wavelengths


def check_wavelengths(wavelengths: Any, name: str = "wavel") -> None:
    """Raise `VirgilError` if a positive, finite value lies outside `WAVELENGTH_RANGE`.

    Other values, such as the open ends of a range, are left to the caller to validate.
    """
    try:
        values = np.asarray(wavelengths, dtype=float)
    except TypeError, ValueError:
        return
    low, high = WAVELENGTH_RANGE
    is_outside = ((values > 0) & (values < low)) | ((values > high) & (values < np.inf))
    if is_outside.any():
        outlier = values[is_outside].flat[0]
        hint = f" For {outlier:g} microns, pass {outlier:g}e-6." if high < outlier < 1e3 else ""
        raise VirgilError(
            f"{name} must be in metres, between {low:g} and {high:g}, or an astropy Quantity; "
            f"got {outlier:g}.{hint}"
        )


def convert_bandwidths(value: Any, wavelengths: Any, name: str = "bandwidth") -> Any:
    """Convert spectral widths to metres. Each must be at most twice the maximum wavelength (m)."""
    widths = convert_units(value, "m", name)
    try:
        max_width, max_wavelength = (
            np.fmax.reduce(np.asarray(x, dtype=float), axis=None) for x in (widths, wavelengths)
        )
    except TypeError, ValueError:
        return widths
    if 0 < 2 * max_wavelength < max_width:
        raise VirgilError(
            f"{name} must be in metres or an astropy Quantity; got {max_width:g}, "
            f"more than twice the wavelength {max_wavelength:g} m"
        )
    return widths


def is_flux_density(unit: Any) -> bool:
    """Whether the astropy `unit` measures F_λ, F_ν, λF_λ or a photon flux density."""
    from astropy import units

    return bool(unit.is_equivalent(SCENE_FLUX_UNIT, units.spectral_density(1 * units.um)))


def convert_to_scene_flux(values: Any, unit: Any, wavel: np.ndarray) -> np.ndarray:
    """Convert `values` at `wavel` (m) to W m⁻² µm⁻¹, if `unit` is an astropy flux density."""
    if unit is None or not is_flux_density(unit):
        return values
    from astropy import units

    density = units.spectral_density(wavel * units.m)
    return np.asarray(unit.to(SCENE_FLUX_UNIT, np.broadcast_to(values, wavel.shape), density))


def convert_pixels_to_scene_flux(
    unit: Any, wavel: np.ndarray, pixel_scale_mas: float
) -> np.ndarray:
    """The flux in W m⁻² µm⁻¹, at each of `wavel` (m), of a pixel whose value is one `unit`."""
    from astropy import units

    if not isinstance(unit, units.UnrecognizedUnit):
        for flux_unit in filter(is_flux_density, (unit, unit * units.pix)):
            return convert_to_scene_flux(np.ones(wavel.shape), flux_unit, wavel)
        if is_flux_density(flux_unit := unit * units.mas**2):
            return convert_to_scene_flux(np.full(wavel.shape, pixel_scale_mas**2), flux_unit, wavel)
    raise VirgilError(
        'the unit of the pixels must be a flux density per pixel or per solid angle, such as "Jy" '
        f'or "MJy/sr", got {str(unit)!r}'
    )
