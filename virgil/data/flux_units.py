"""The units of fluxes and correlated fluxes, and the spectral density that each one measures."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.quiet import suppress_warnings
from virgil.units import SCENE_FLUX_UNIT

from .contents import AUTOMATIC_DEGREE, FLUX_OBSERVABLES, KIND_CORRELATED_FLUX, Contents, Setup

# A flux in each of these units is proportional to F_λ λ^exponent.
FLUX_EXPONENTS = {"W / m3": 0, "W / m2": 1, "ph / (s m3)": 1, "Jy": 2, "ph / (s m2 Hz)": 3}
JANSKY_PATTERN = re.compile(r"[\[(]?\s*(jy|jansk(y|ys|ies))\s*[\])]?", re.I)
COUNTS_PATTERN = re.compile(r"|(adu|e|electron|ph|ct|counts?|arbitrary)( ?/ ?s)?", re.I)


def get_flux_exponent(unit: str) -> int | None:
    """Return k such that a flux in `unit` is proportional to F_λ λ^k, or None for counts."""
    if JANSKY_PATTERN.fullmatch(unit):  # fast path that avoids importing astropy
        return FLUX_EXPONENTS["Jy"]
    if COUNTS_PATTERN.fullmatch(unit):
        return None
    parsed_unit = parse_flux_unit(unit)
    return next((k for name, k in FLUX_EXPONENTS.items() if parsed_unit.is_equivalent(name)), None)


@cache
def parse_flux_unit(unit: str) -> Any:
    """Parse `unit` with astropy. Returns an `UnrecognizedUnit` on failure."""
    from astropy import units

    with suppress_warnings(units.UnitsWarning):
        return units.Unit("Jy" if JANSKY_PATTERN.fullmatch(unit) else unit, parse_strict="silent")


def check_flux_unit(unit: Any) -> str:
    """Validate that `unit` is a flux density or counts; return it as a string."""
    text = str(unit)
    if get_flux_exponent(text) is None and not COUNTS_PATTERN.fullmatch(text):
        raise VirgilError(
            'flux_unit must be a flux density such as "Jy" or "W / (m2 um)", or "counts"; '
            f"got {text!r}."
        )
    return text


def get_flux_unit(observable: str, setup: Setup) -> str:
    """Return the unit of the fluxes or correlated fluxes of `setup`."""
    return (
        setup.flux_unit if observable == "flux" else setup.correlated_flux_unit or setup.flux_unit
    )


def get_flux_masks(contents: Contents) -> dict[str, np.ndarray]:
    """Return the mask of points in flux units, for each observable that has any."""
    masks = {}
    for name, columns in contents.points.items():
        if name in FLUX_OBSERVABLES:
            masks[name] = np.ones_like(columns["value"], dtype=bool)
        elif name == "visamp" and (mask := columns["kind"] == KIND_CORRELATED_FLUX).any():
            masks[name] = mask
    return masks


def get_units_in_use(contents: Contents) -> dict[str, set[str]]:
    """Return the flux units of each observable that has any."""
    return {
        name: {
            get_flux_unit(name, contents.setups[index])
            for index in np.flatnonzero(np.bincount(contents.points[name]["setup"][mask]))
        }
        for name, mask in get_flux_masks(contents).items()
    }


def get_flux_exponents(contents: Contents, observable: str) -> np.ndarray:
    """Return `get_flux_exponent` of each point. Counts are assumed proportional to F_λ."""
    exponents = [get_flux_exponent(get_flux_unit(observable, s)) or 0 for s in contents.setups]
    return np.array(exponents, dtype=np.int64)[contents.points[observable]["setup"]]


def compute_flux_factors(contents: Contents, observable: str) -> np.ndarray:
    """Return 1 W m⁻² µm⁻¹ in the unit of each calibrated point, and 0 for the other points."""
    from astropy import units

    columns = contents.points[observable]
    is_calibrated, factors = (
        get_calibrated_mask(contents, observable),
        np.zeros(len(columns["row"])),
    )
    for index in np.unique(columns["setup"][is_calibrated]):
        is_member = is_calibrated & (columns["setup"] == index)
        unit = parse_flux_unit(get_flux_unit(observable, contents.setups[index]))
        density = units.spectral_density(columns["wavel"][is_member] * units.m)
        factors[is_member] = units.Unit(SCENE_FLUX_UNIT).to(unit, 1.0, density)
    return factors


def has_physical_unit(observable: str, setup: Setup) -> bool:
    """Return whether the fluxes or correlated fluxes of `setup` are flux densities, not counts."""
    return get_flux_exponent(get_flux_unit(observable, setup)) is not None


def get_calibrated_mask(contents: Contents, observable: str) -> np.ndarray:
    """Return the mask of points that measure an absolute flux; see `get_flux_masks`."""
    columns = contents.points[observable]
    is_physical = np.array([has_physical_unit(observable, setup) for setup in contents.setups])
    mask = get_flux_masks(contents)[observable] & is_physical[columns["setup"]]
    # A flux for which the user chose a continuum polynomial keeps it.
    return mask & (columns["degree"] == AUTOMATIC_DEGREE) if observable == "flux" else mask


def has_absolute_correlated_flux(contents: Contents) -> bool:
    """Return whether correlated fluxes are compared with the scene's absolute flux."""
    return contents.scene_properties.has_absolute_flux and any(
        get_calibrated_mask(contents, name).any()
        for name in get_flux_masks(contents)
        if name != "flux"
    )


def reconcile_flux_units(contents: Contents) -> Contents:
    """Record assumed units in the audit, and convert correlated fluxes to a common unit."""
    units = get_units_in_use(contents)
    notes = [
        f"{name} has no physical unit ({unit or 'none'}), so it is taken as uncalibrated counts, "
        "proportional to the flux per unit wavelength (see flux_unit=)."
        for name in units
        for unit in sorted(units[name])
        if get_flux_exponent(unit) is None
    ]
    contents = contents.with_notes(*notes)
    # Each `flux` spectrum has a free scale, but correlated fluxes share `total_flux`.
    correlated_units = sorted({unit for name in units if name != "flux" for unit in units[name]})
    is_calibrated = [get_flux_exponent(unit) is not None for unit in correlated_units]
    if len(correlated_units) < 2 or not any(is_calibrated):
        return contents
    if not all(is_calibrated):
        raise VirgilError(
            f"The correlated fluxes have the units {correlated_units}, which cannot share one "
            "total flux. Read them as separate data sets, or override the unit with flux_unit=."
        )
    return _convert_to_jansky(contents)


def _convert_to_jansky(contents: Contents) -> Contents:
    from astropy import units

    changes = {}
    for name, mask in get_flux_masks(contents).items():
        if name == "flux":
            continue
        columns, factor = contents.points[name], np.ones(len(mask))
        for index in np.unique(columns["setup"][mask]):
            is_member = mask & (columns["setup"] == index)
            density = units.spectral_density(columns["wavel"][is_member] * units.m)
            source_unit = parse_flux_unit(get_flux_unit(name, contents.setups[index]))
            factor[is_member] = source_unit.to("Jy", factor[is_member], density)
        changes[name] = {key: columns[key] * factor for key in ("value", "error")}
    setups = tuple(setup._replace(correlated_flux_unit="Jy") for setup in contents.setups)
    contents = replace(contents.with_columns(changes), setups=setups)
    return contents.with_notes("Correlated fluxes were converted to Jy.")
