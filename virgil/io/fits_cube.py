"""Read FITS cubes: their wavelength axis, their flux unit and their other axes."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS

from virgil.errors import VirgilError, VirgilWarning
from virgil.units import convert_pixels_to_scene_flux, convert_wavelengths

from .fits_file import open_fits
from .fits_image import find_image_hdu, orient_pixels, warn_if_unpositioned

SPECTRAL_NAME = re.compile(r"wave|lambda|freq", re.I)
SPECTRAL_TYPES = ("WAVE", "AWAV", "WAVN", "FREQ", "ENER", "VRAD", "VOPT", "VELO", "ZOPT", "BETA")
UNIT_SPELLINGS = {
    "JY": "Jy",
    "PIXEL": "pix",
    "BEAM": "beam",
    "SR": "sr",
    "ARCSEC": "arcsec",
    "HZ": "Hz",
    "GHZ": "GHz",
    "M": "m",
    "KM": "km",
    "S": "s",
    "NM": "nm",
    "UM": "um",
    "MICRON": "um",
    "MICRONS": "um",
    "microns": "um",
}
"""Spellings that simulation codes write, and astropy rejects or misreads."""
GRID_TOLERANCE = 1e-6
MAX_UNLABELLED_WAVEL = 1e-3
"""A smaller value with no unit can only be in metres."""


def read_cube(
    paths: Sequence[str | os.PathLike],
    pixel_scale_mas: float | None,
    is_positioned: bool,
    wavel: Any,
    unit: Any,
    index: int | Sequence[int] | None,
) -> dict[str, Any]:
    """Return arguments for `ImageCube`. If `is_positioned`, the caller sets the offset."""
    if not paths:
        raise VirgilError("path must name at least one FITS file, got an empty list.")
    planes, wavelengths, pixel_units, grids = [], [], [], []
    for path in paths:
        with open_fits(Path(path).expanduser()) as (_, hdus, _):
            hdu = find_image_hdu(hdus)
            axis = _find_spectral_axis(hdu.header)
            pixels = _select_planes(hdu, axis, index)
            if wavel is None:
                wavelengths.append(_read_wavelengths(hdus, hdu.header, axis, len(pixels)))
            pixels, grid, has_center = orient_pixels(pixels, hdu.header, pixel_scale_mas)
            planes.append(np.where(np.isnan(pixels), 0.0, pixels))
            grids.append(grid)
            if pixels.shape[1:] != planes[0].shape[1:] or not np.allclose(
                list(grid.values()), list(grids[0].values()), GRID_TOLERANCE, GRID_TOLERANCE
            ):
                raise VirgilError(f"the pixel grid differs from that of {paths[0]}.")
            pixel_units.append(_read_pixel_unit(hdu.header, unit))
    warn_if_unpositioned(paths[0], has_center or is_positioned)
    counts = [len(pixels) for pixels in planes]
    wavel = np.ravel(np.concatenate(wavelengths) if wavel is None else convert_wavelengths(wavel))
    if wavel.size != sum(counts):
        raise VirgilError(f"wavel has {wavel.size} values, but the cube has {sum(counts)} planes.")
    if len({pixel_unit is None for pixel_unit in pixel_units}) > 1:
        raise VirgilError("only some of the files have a BUNIT; pass unit.")
    wavelengths = np.split(wavel, np.cumsum(counts)[:-1])
    for pixels, pixel_unit, values in zip(planes, pixel_units, wavelengths, strict=True):
        if pixel_unit is not None:
            factors = convert_pixels_to_scene_flux(pixel_unit, values, grid["pixel_scale_mas"])
            pixels *= factors[:, None, None]
    return {"brightness": np.concatenate(planes), "wavel": wavel} | grids[0]


def _parse_unit(text: Any) -> Any:
    """Parse a unit of a header. The result is an `UnrecognizedUnit` on failure."""
    spelling = re.sub(r"[A-Za-z]+", lambda word: UNIT_SPELLINGS.get(word[0], word[0]), str(text))
    return units.Unit(spelling.strip(), parse_strict="silent")


def _is_spectral_unit(unit: Any) -> bool:
    return unit is not None and unit.is_equivalent(units.m, units.spectral())


def _read_pixel_unit(header: fits.Header, unit: Any) -> Any:
    text = str(header.get("BUNIT") or "").strip() if unit is None else unit
    return _parse_unit(text) if text else None


def _find_spectral_axis(header: fits.Header) -> int | None:
    """Return the FITS number of the spectral axis. A 3-D array's is 3 unless it is labelled."""
    for axis in range(3, header["NAXIS"] + 1):
        is_typed = str(header.get(f"CTYPE{axis}")).strip().upper().startswith(SPECTRAL_TYPES)
        if is_typed or _is_spectral_unit(_parse_unit(header.get(f"CUNIT{axis}") or "")):
            return axis
    return 3 if header["NAXIS"] == 3 and not _is_flux_type_axis(header, 3) else None


def _is_flux_type_axis(header: fits.Header, axis: int) -> bool:
    """Whether `axis` starts with the total flux: Stokes I, or MCFOST's FLUX_1."""
    if str(header.get(f"CTYPE{axis}")).strip().upper() == "STOKES":
        return header.get(f"CRVAL{axis}", 1) == header.get(f"CRPIX{axis}", 1)
    return "FLUX_1" in header and axis == header["NAXIS"] == 5


def _select_planes(hdu: Any, spectral_axis: int | None, index: Any) -> np.ndarray:
    """Return the pixels with the axes (plane, y, x)."""
    axes = range(hdu.header["NAXIS"], 2, -1)
    free_axes = {
        axis: size
        for axis, size in zip(axes, hdu.shape, strict=False)
        if size > 1 and axis != spectral_axis and not _is_flux_type_axis(hdu.header, axis)
    }
    indices = [] if index is None else np.ravel(index).tolist()
    if len(indices) != len(free_axes) or not all(
        isinstance(k, int) and 0 <= k < size
        for k, size in zip(indices, free_axes.values(), strict=True)
    ):
        raise VirgilError(
            f"the array has the shape {hdu.shape}, so index must select from its non-spectral "
            f"axes of lengths {list(free_axes.values())}; got {index!r}."
        )
    selection = dict(zip(free_axes, indices, strict=True)) | {spectral_axis: slice(None)}
    pixels = hdu.data[tuple(selection.get(axis, 0) for axis in axes)]
    return np.asarray(pixels, dtype=float).reshape(-1, *hdu.shape[-2:])


def _read_wavelengths(
    hdus: fits.HDUList, header: fits.Header, axis: int | None, count: int
) -> np.ndarray:
    """Return the wavelength (m) of each of `count` planes."""
    is_tabular = str(header.get(f"CTYPE{axis}")).endswith("-TAB")
    if not is_tabular and (values := _find_wavelength_list(hdus, count)) is not None:
        wavelengths = values
    elif axis and (is_tabular or f"CRVAL{axis}" in header):
        wavelengths = _read_spectral_wcs(hdus, header, axis)
    elif count == 1 and "WAVE" in header:
        wavelengths = [header["WAVE"]] * units.um
    else:
        raise VirgilError("the file has no spectral WCS and no list of wavelengths; pass wavel.")
    if not (wavelengths > 0).all():
        raise VirgilError(f"the spectral axis reaches {wavelengths.min()}; pass wavel.")
    return convert_wavelengths(wavelengths, "the spectral axis")


def _find_wavelength_list(hdus: fits.HDUList, count: int) -> units.Quantity | None:
    """Return the first table column or 1-D image that has a spectral name, a unit and `count`."""
    for hdu in hdus[1:]:
        if hdu.is_image:
            candidates = [(hdu.name, hdu.header.get("BUNIT"), hdu.data)]
        else:
            candidates = [
                (column.name, column.unit, hdu.data[column.name]) for column in hdu.columns
            ]
        for name, text, values in candidates:
            if SPECTRAL_NAME.search(name) and values is not None and values.size == count:
                if not _is_spectral_unit(unit := _parse_unit(text or "")):
                    raise VirgilError(f"{name} has the non-spectral unit {text!r}; pass wavel.")
                return np.asarray(values, dtype=float).ravel() * unit
    return None


def _read_spectral_wcs(hdus: fits.HDUList, header: fits.Header, axis: int) -> units.Quantity:
    keywords = "CRVAL", "CRPIX", "CDELT", "CTYPE"
    axis_header = fits.Header(
        [(f"{k}1", header[f"{k}{axis}"]) for k in keywords if f"{k}{axis}" in header]
    )
    for keyword in header:
        if match := re.fullmatch(rf"(CD|PC){axis}_{axis}", keyword):
            axis_header[f"{match[1]}1_1"] = header[keyword]
        elif match := re.fullmatch(rf"(PS|PV){axis}(_\d+)", keyword):
            axis_header[f"{match[1]}1{match[2]}"] = header[keyword]
        elif keyword in ("RESTFRQ", "RESTFREQ", "RESTWAV"):
            axis_header[keyword] = header[keyword]
    count, axis_type = header[f"NAXIS{axis}"], str(axis_header.get("CTYPE1") or "").strip().upper()
    is_typed = axis_type[:4] in SPECTRAL_TYPES and axis_type[4:5] in ("", "-")
    unit = _parse_unit(header.get(f"CUNIT{axis}") or "")
    if not axis_type and unit == units.one and 0 < axis_header["CRVAL1"] < MAX_UNLABELLED_WAVEL:
        unit = units.m
    if not (is_typed or _is_spectral_unit(unit)):
        raise VirgilError(f"CUNIT{axis} is {str(unit)!r}, which is not a wavelength; pass wavel.")
    if (
        count > 1
        and not axis_type.endswith("-TAB")
        and not {"CDELT1", "CD1_1", "PC1_1"} & {*axis_header}
    ):
        raise VirgilError(f"the header has no CDELT{axis}; pass wavel.")
    axis_header.update(CTYPE1=axis_type if is_typed else "", CUNIT1=unit.to_string("fits"))
    reference = axis_header.get("CRPIX1", 0)
    if not axis_type and reference != 1 and reference in (0, (count - 1) / 2):
        axis_header["CRPIX1"] = reference + 1
        message = (
            f"CRPIX{axis} = {reference:g} with no CTYPE{axis} is taken to count planes from 0, as "
            "oimodeler does. Pass wavel to override it."
        )
        warnings.warn(message, VirgilWarning, stacklevel=5)
    wcs = WCS(axis_header, hdus)
    if is_typed and axis_type[:4] not in ("WAVE", "FREQ"):
        wcs.wcs.sptr("WAVE-???")
    return wcs.wcs_pix2world(np.arange(count)[:, None], 0)[:, 0] * wcs.wcs.cunit[0]
