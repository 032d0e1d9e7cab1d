"""Fixed images at several wavelengths, such as those of a radiative-transfer model."""

import functools
import os
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import Degrees, FloatArray, Mas, Setting, Vector, Wavelength
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.runtime import Handle
from virgil.spectra import Flux, sort_wavelengths
from virgil.units import convert_pixels_to_scene_flux, convert_units

from .component import Component
from .image import warn_if_negative

type FitsPath = str | os.PathLike


class _Planes:
    """A cube's validated arrays. Its copies share them, and so the Fourier tables in Julia."""

    def __init__(self, brightness: FloatArray, wavel: FloatArray) -> None:
        self.brightness, self.wavel = brightness, wavel
        brightness.flags.writeable = wavel.flags.writeable = False

    @functools.cached_property
    def handle(self) -> Handle:
        fields = {"brightness": np.moveaxis(self.brightness, 0, -1), "wavel": self.wavel}
        return core.build_node({"type": "CubePlanes", "fields": fields})


_PLANES_BY_ID: weakref.WeakValueDictionary[int, _Planes] = weakref.WeakValueDictionary()
"""The planes in use, by the `id` of their `brightness`."""


@node
class ImageCube(Component):
    """Fixed images at several wavelengths, whose sums are the component's spectrum.

    The coherent flux is linear in wavelength between planes, and constant beyond the first and the
    last. Each pixel is a point source, so keep the pixels well below λ/2B.

    Parameters
    ----------
    brightness : array_like
        Flux per unit wavelength of each pixel, with the axes (plane, row, column), row 0 North and
        column 0 East. A Quantity is converted to W m⁻² µm⁻¹. Never fitted.
    wavel : array_like
        Wavelength of each plane (m), in any order. Never fitted.
    pixel_scale_mas : float
        Pixel size (mas). Changing it leaves the flux unchanged.
    flux : float or Spectrum, default 1.0
        Factor that multiplies the planes.
    dra, ddec : float, default 0.0
        Offset of the grid's centre East and North of the phase centre (mas).
    rotation_deg : float, default 0.0
        Position angle of the grid's vertical axis (degrees).

    Examples
    --------
    >>> planes = [vg.GaussianDisk(sigma).render(32, 16.0) for sigma in (1.0, 1.5)]
    >>> cube = vg.ImageCube(planes, [2e-6, 4e-6], 0.5)
    >>> print(f"{abs(cube.model(50.0, 0.0, 3e-6)):.2f}")
    0.81
    """

    brightness: Setting[Any]
    wavel: Setting[Wavelength[Vector]]
    pixel_scale_mas: Mas
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    rotation_deg: Degrees = 0.0

    def __post_init__(self) -> None:
        state = self.__dict__
        brightness, state["brightness"] = self.brightness, None
        super().__post_init__()
        planes = _PLANES_BY_ID.get(id(brightness))
        if planes is None or not np.array_equal(planes.wavel, self.wavel):
            planes = _build_planes(brightness, self.wavel, self.pixel_scale_mas)
            _PLANES_BY_ID[id(planes.brightness)] = planes
        state.update(brightness=planes.brightness, wavel=planes.wavel, _planes=planes)

    def _build_spec(self, fields: dict[str, Any]) -> dict[str, Any]:
        parameters = {name: x for name, x in fields.items() if name not in ("brightness", "wavel")}
        return super()._build_spec(parameters | {"planes": self._planes.handle})

    @classmethod
    def from_fits(
        cls,
        path: FitsPath | Sequence[FitsPath],
        pixel_scale_mas: float | None = None,
        *,
        wavel: ArrayLike | None = None,
        unit: Any = None,
        index: int | Sequence[int] | None = None,
        **options: Any,
    ) -> Self:
        """Read a FITS cube, or several files on one grid, as `Image.from_fits` reads an image.

        Parameters
        ----------
        path : str, path-like or list of them
            The file, or files whose planes are joined, such as one for each wavelength.
        pixel_scale_mas : float, optional
            Pixel size (mas). Required if the header has no scale, or no unit for it.
        wavel : array_like, optional
            Wavelength of each plane (m), in the order of the files. By default they come from an
            extension that lists them, or else the WCS, or else the keyword WAVE (µm).
        unit : str or astropy.units.Unit, optional
            Unit of the pixels, such as "Jy" or "MJy/sr"; by default BUNIT. Without either, the
            values are taken as fluxes per unit wavelength.
        index : int or sequence of int, optional
            The index along each other axis that is longer than 1, in NumPy's order, such as
            MCFOST's inclination. A Stokes or flux-type axis needs none: the total flux is used.
        **options
            Passed to `ImageCube`. They override the file.

        Returns
        -------
        ImageCube
            The cube.

        Raises
        ------
        VirgilError
            If the wavelengths, the scale or the unit cannot be determined, or the grids differ.
        """
        from virgil.io.fits_cube import read_cube

        pixel_scale_mas = convert_units(pixel_scale_mas, "mas", "pixel_scale_mas")
        paths = [path] if isinstance(path, str | os.PathLike) else list(path)
        is_positioned = {"dra", "ddec"} <= options.keys()
        return cls(**read_cube(paths, pixel_scale_mas, is_positioned, wavel, unit, index) | options)


def _build_planes(brightness: Any, wavel: FloatArray, pixel_scale_mas: Any) -> _Planes:
    unit = getattr(brightness, "unit", None)
    pixels = to_float_array(brightness, "ImageCube.brightness", copy=False, unit=unit or "")
    if pixels.ndim != 3 or len(pixels) != wavel.size:
        raise VirgilError(
            f"ImageCube.brightness must have the shape ({wavel.size}, rows, columns) for "
            f"{wavel.size} wavelengths, got {pixels.shape}"
        )
    if not pixels.max(initial=0) > 0:
        raise VirgilError("ImageCube.brightness has no positive pixel")
    order = sort_wavelengths(wavel, "ImageCube.wavel")
    pixels, wavel = pixels[order], wavel[order]
    if unit is not None:
        pixel_scale_mas = getattr(pixel_scale_mas, "value", pixel_scale_mas)  # of a Parameter
        pixels *= convert_pixels_to_scene_flux(unit, wavel, pixel_scale_mas)[:, None, None]
    warn_if_negative(pixels, "zero")
    return _Planes(np.maximum(pixels, 0, out=pixels), wavel)
