"""Read and write FITS images with a WCS. FITS rows run upwards, and `Image` rows downwards."""

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS

from virgil.errors import VirgilError, VirgilWarning

from .fits_file import open_fits, write_hdus

if TYPE_CHECKING:
    from virgil.models.image import Image

MAS_PER_DEGREE = 3.6e6
SCALE_KEYWORDS = ("CDELT1", "CD1_1", "CD1_2", "PC1_1", "PC1_2")
UNIT_SPELLINGS = {
    "uas": r"[uµ]as|micro[- ]?arc[- ]?sec\w*",
    "mas": r"mas|milli[- ]?arc[- ]?sec\w*",
    "arcsec": r"asec|arc[- ]?sec\w*",
    "arcmin": r"arc[- ]?min\w*",
    "deg": r"degs?|degrees?",
    "rad": r"rads?|radians?",
}
PROJECTED_AXIS = re.compile(r"(RA--|DEC-)-[A-Z]{3}")
CREATOR = "virgil"


def _compute_sky_steps(pixel_scale_mas: float, rotation_deg: float) -> np.ndarray:
    """Return the Jacobian of (East, North) in mas with respect to the file's pixel (x, y)."""
    sin, cos = np.sin(np.radians(rotation_deg)), np.cos(np.radians(rotation_deg))
    return pixel_scale_mas * np.array([[-cos, sin], [sin, cos]])


def _get_center_pixel(shape: tuple[int, ...]) -> np.ndarray:
    return (np.array(shape[::-1]) + 1) / 2


def write_image(
    image: Image, path: str | os.PathLike, ra: float, dec: float, overwrite: bool
) -> Path:
    """Write the image's brightness, with NaN outside its support."""
    if not (np.isfinite(ra) and abs(dec) <= 90):
        raise VirgilError(
            f"ra and dec must be a position in degrees, with |dec| <= 90, got ra={ra}, dec={dec}"
        )
    pixels = image.brightness
    if image.support is not None:
        pixels = np.where(image.support, pixels, np.nan)
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.cunit = ["RA---TAN", "DEC--TAN"], ["deg", "deg"]
    wcs.wcs.crval = ra, dec
    signs, rotation_matrix = np.array([-1.0, 1.0]), _compute_sky_steps(1.0, image.rotation_deg)
    wcs.wcs.cdelt = signs * image.pixel_scale_mas / MAS_PER_DEGREE
    wcs.wcs.pc = signs[:, None] * rotation_matrix
    wcs.wcs.crpix = (
        _get_center_pixel(pixels.shape)
        - rotation_matrix @ [image.dra, image.ddec] / image.pixel_scale_mas
    )
    header = wcs.to_header()
    header["CREATOR"] = CREATOR, "CRPIX is the phase centre"
    return write_hdus(fits.HDUList(fits.PrimaryHDU(pixels[::-1], header)), path, overwrite)


def read_image(
    path: str | os.PathLike, pixel_scale_mas: float | None, is_positioned: bool
) -> dict[str, Any]:
    """Return arguments for `from_brightness`. If `is_positioned`, the caller sets the offset."""
    with open_fits(Path(path).expanduser()) as (_, hdus, _):
        hdu = find_image_hdu(hdus)
        if (plane_count := np.prod(hdu.shape[:-2])) != 1:
            raise VirgilError(
                f"the image is a cube of {plane_count} planes; use ImageCube.from_fits, or pass "
                "one to from_brightness."
            )
        pixels = np.array(hdu.data, dtype=float).reshape(hdu.shape[-2:])
        pixels, grid, has_center = orient_pixels(pixels, hdu.header, pixel_scale_mas)
    warn_if_unpositioned(path, has_center or is_positioned)
    is_blank = np.isnan(pixels)
    support = ~is_blank if is_blank.any() else None
    return {"brightness": np.where(is_blank, 0.0, pixels), "support": support} | grid


def find_image_hdu(hdus: fits.HDUList) -> Any:
    """Return the first HDU that is an array of at least two dimensions."""
    hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2), None)
    if hdu is None:
        raise VirgilError("the file contains no image.")
    return hdu


def orient_pixels(
    pixels: np.ndarray, header: fits.Header, pixel_scale_mas: float | None
) -> tuple[np.ndarray, dict[str, float], bool]:
    """Flip the last two axes of `pixels` to the order of `Image`.

    Also returns the grid's scale, offset and rotation, and whether the header gives a phase centre.
    """
    if any(keyword in header for keyword in SCALE_KEYWORDS):
        header = _complete_units(header, is_required=pixel_scale_mas is None)
        steps, offset = _read_wcs(header, _get_center_pixel(pixels.shape[-2:]))
    elif pixel_scale_mas is None:
        raise VirgilError("the header has no pixel scale; pass pixel_scale_mas.")
    else:
        steps, offset = _compute_sky_steps(1.0, 0.0), np.zeros(2)
    center = np.zeros(2) if offset is None else steps @ offset
    if np.linalg.det(steps) > 0:
        pixels, steps = pixels[..., ::-1], steps * [-1, 1]
    scale, rotation = np.hypot(*steps[:, 1]), np.degrees(np.arctan2(*steps[:, 1]))
    if not np.abs(steps - _compute_sky_steps(scale, rotation)).max() < 1e-5 * scale:
        raise VirgilError("the pixels are not square on the sky.")
    output_scale = scale if pixel_scale_mas is None else pixel_scale_mas
    dra, ddec = center * output_scale / scale
    grid = {"pixel_scale_mas": output_scale, "dra": dra, "ddec": ddec, "rotation_deg": rotation}
    return pixels[..., ::-1, :], grid, offset is not None


def warn_if_unpositioned(path: str | os.PathLike, is_positioned: bool) -> None:
    """Warn that the phase centre of the file at `path` is assumed, unless it `is_positioned`."""
    if not is_positioned:
        message = (
            f"{path}: the reference pixel is a corner, so the middle of the image is taken as the "
            "phase centre. Pass dra and ddec to position the image."
        )
        warnings.warn(message, VirgilWarning, stacklevel=4)


def _parse_unit(text: str) -> str | None:
    """Return the angular unit that `text` mentions, in FITS spelling."""
    matches = (
        unit
        for unit, pattern in UNIT_SPELLINGS.items()
        if re.search(rf"\b({pattern})\b", text, re.I)
    )
    return next(matches, None)


def _complete_units(header: fits.Header, is_required: bool) -> fits.Header:
    """Return a copy of `header` with CUNIT1 and CUNIT2 inferred from its cards and comments.

    The FITS default is degrees, but model images for interferometry often mean radians or mas.
    """
    declared_units = [str(header.get(f"CUNIT{axis}") or "").strip() for axis in (1, 2)]
    for text in declared_units:
        if text and not _parse_unit(text) and is_required:
            raise VirgilError(f"CUNIT is {text!r}, which is no angle; pass pixel_scale_mas.")
    keywords = [key for key in (*SCALE_KEYWORDS, "CDELT2", "CD2_2") if key in header]
    unit_sources = (*declared_units, *(header.comments[key] for key in keywords))
    default = next(filter(None, map(_parse_unit, unit_sources)), None)
    if default is None and is_required and not PROJECTED_AXIS.match(str(header.get("CTYPE1"))):
        raise VirgilError(
            f"the header has {keywords[0]} = {header[keywords[0]]:g} but no CUNIT1, so the unit "
            "may be degrees, radians or mas; pass pixel_scale_mas."
        )
    result = header.copy()
    for axis, text in enumerate(declared_units, 1):
        result[f"CUNIT{axis}"] = _parse_unit(text) or default or "deg"
    return result


def _read_wcs(
    header: fits.Header, center_pixel: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the sky steps, and the offset of `center_pixel` from the phase centre or None."""
    wcs = WCS(header, naxis=2)
    if wcs.wcs.lngtyp.strip() not in ("", "RA"):
        raise VirgilError(f"the axes are {' and '.join(wcs.wcs.ctype)}, not RA and DEC.")
    mas_per_unit = np.array([unit.to(units.mas) for unit in wcs.wcs.cunit])
    steps = wcs.pixel_scale_matrix * mas_per_unit[:, None]
    reference = np.array([header.get(f"CRPIX{k + 1}", center_pixel[k]) for k in range(2)])
    offset = center_pixel - reference
    if header.get("CREATOR") != CREATOR:
        half_circle = 180 * MAS_PER_DEGREE
        position = (wcs.wcs.crval * mas_per_unit + half_circle) % (2 * half_circle) - half_circle
        origin_offset = offset + np.linalg.solve(steps, position)
        if position.any() and np.all(np.abs(origin_offset) < center_pixel):  # CRVAL is an offset
            offset = origin_offset
        elif not wcs.wcs.ctype[0] and (offset == 0.5).all():  # oimodeler's NAXIS / 2 is the middle
            offset = np.zeros(2)
        elif offset.all() and np.isin(center_pixel - np.abs(offset), (0, 0.5, 1)).all():
            offset = None
    return steps[::-1] if wcs.wcs.lng == 1 else steps, offset
