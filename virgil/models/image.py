"""Brightness on a grid of pixels."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from virgil import core
from virgil.errors import VirgilError, VirgilWarning
from virgil.fields import Field, MultipoleField
from virgil.parameters.metadata import Degrees, FloatArray, Mas, Matrix, Part, Setting
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.spectra import Flux
from virgil.units import convert_units

from .component import Component
from .system import Rotated

DEFAULT_FLOOR = 1e-15  # relative to the peak: under 2e-8 of the flux on the largest grid
START_FLOOR = 1e-2  # relative to the mean pixel


@node
class Image(Component):
    """A grid of pixels, each a point source, whose fluxes are the softmax of `log_brightness`.

    The visibility repeats every 1 / `pixel_scale_mas`, so keep the pixels well below λ/2B.

    Parameters
    ----------
    log_brightness : array_like, GaussianField or MultipoleField
        A 2-D array with row 0 North and column 0 East, or a field that generates one. A side has at
        most 4096 pixels.
    pixel_scale_mas : float
        Pixel size (mas).
    support : array_like of bool, optional
        Mask of the pixels that may have flux; all by default. Never fitted.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset of the grid's centre East and North of the phase centre (mas).
    rotation_deg : float, default 0.0
        Position angle of the grid's vertical axis (degrees).
    """

    log_brightness: Matrix | Field
    pixel_scale_mas: Mas
    support: Setting[Any] = None
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0
    rotation_deg: Degrees = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.support is not None:
            self.__dict__["support"] = _to_support_mask(self.support, self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        source = self.log_brightness
        if isinstance(source, MultipoleField):
            return source.image_shape
        return getattr(source, "latent", source).shape

    @property
    def brightness(self) -> FloatArray:
        """The flux of each pixel. It sums to one, and is zero outside `support`."""
        return core.compute_brightness(self.handle)

    @property
    def eta(self) -> FloatArray:
        """The log-brightness of each pixel, with any field evaluated."""
        return core.compute_log_brightness(self.handle)

    @classmethod
    def from_brightness(
        cls,
        brightness: ArrayLike,
        pixel_scale_mas: float,
        *,
        floor: float = DEFAULT_FLOOR,
        **options: Any,
    ) -> Self:
        """Build an image from pixel fluxes. It warns if a significant fraction is negative.

        Parameters
        ----------
        brightness : array_like
            2-D pixel fluxes in any unit, with row 0 North and column 0 East.
        pixel_scale_mas : float
            Pixel size (mas).
        floor : float, default 1e-15
            Minimum flux of a pixel, as a fraction of the peak.
        **options
            Passed to `Image`.

        Returns
        -------
        Image
            The image.

        Raises
        ------
        VirgilError
            If `brightness` is not 2-D or has no positive pixel, or `floor` is not in (0, 1).
        """
        # The pixels are normalised, so any unit cancels.
        pixels = to_float_array(
            brightness, "brightness", unit=getattr(brightness, "unit", None) or ""
        )
        if pixels.ndim != 2:
            raise VirgilError(f"brightness must be a 2-D array, got shape {pixels.shape}")
        if not 0 < floor < 1:
            raise VirgilError(f"floor must be between 0 and 1, got {floor}")
        support = options.get("support")
        fluxes = pixels if support is None else pixels[_to_support_mask(support, pixels.shape)]
        peak = fluxes.max(initial=0)
        if peak == 0:
            raise VirgilError("brightness has no positive pixel within the support")
        warn_if_negative(fluxes, f"floor={floor:g}")
        return cls(np.log(np.maximum(pixels / peak, floor)), pixel_scale_mas, **options)

    @classmethod
    def from_model(
        cls,
        model: Component,
        npix: int,
        pixel_scale_mas: float,
        *,
        wavel: float | None = None,
        mjd: float | None = None,
        **options: Any,
    ) -> Self:
        """Build an image by rendering a scene.

        Parameters
        ----------
        model : Component
            The scene.
        npix : int
            Pixels per side.
        pixel_scale_mas : float
            Pixel size (mas).
        wavel : float, optional
            Wavelength (m), as in `render`.
        mjd : float, optional
            Time (MJD). Required if the scene depends on time.
        **options
            Passed to `from_brightness`. `rotation_deg` rotates the grid, and not the scene.

        Returns
        -------
        Image
            The image.
        """
        pixel_scale_mas = convert_units(pixel_scale_mas, "mas", "pixel_scale_mas")
        if not pixel_scale_mas > 0:
            raise VirgilError(f"pixel_scale_mas must be positive, got {pixel_scale_mas}")
        aligned_model = Rotated(model, -options.get("rotation_deg", 0.0))
        pixels = aligned_model.render(npix, npix * pixel_scale_mas, wavel=wavel, mjd=mjd)
        return cls.from_brightness(pixels, pixel_scale_mas, **options)

    @classmethod
    def from_fits(
        cls, path: str | os.PathLike, pixel_scale_mas: float | None = None, **options: Any
    ) -> Self:
        """Read the first image of a FITS file, with the scale, rotation and offset of its WCS.

        The phase centre is the WCS's origin if that lies in the image, or else the reference pixel,
        or the image's centre if that pixel is a corner. Blank pixels lie outside the support.
        Without a WCS, North is up and East is left.

        Parameters
        ----------
        path : str or path-like
            The FITS file.
        pixel_scale_mas : float, optional
            Pixel size (mas). Required if the header has no scale, or no unit for it.
        **options
            Passed to `from_brightness`. They override the file.

        Returns
        -------
        Image
            The image.

        Raises
        ------
        VirgilError
            If the file has no 2-D image, no usable scale, or pixels that are not square.
        """
        from virgil.io.fits_image import read_image

        pixel_scale_mas = convert_units(pixel_scale_mas, "mas", "pixel_scale_mas")
        is_positioned = {"dra", "ddec"} <= options.keys()
        return cls.from_brightness(**read_image(path, pixel_scale_mas, is_positioned) | options)

    def to_fits(
        self, path: str | os.PathLike, *, ra: float = 0.0, dec: float = 0.0, overwrite: bool = False
    ) -> Path:
        """Write `brightness` to a FITS file with a WCS. `flux` is not stored.

        Parameters
        ----------
        path : str or path-like
            The output file.
        ra, dec : float, default 0.0
            Coordinates of the phase centre, which is the WCS's reference point (degrees).
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The output file.

        Raises
        ------
        VirgilError
            If the file exists and `overwrite` is false.
        """
        from virgil.io.fits_image import write_image

        ra, dec = convert_units((ra, dec), "deg", "ra and dec")
        return write_image(self, path, ra, dec, overwrite)

    def get_start(self, path: str) -> Part:
        """Return the value from which a fit starts a parameter.

        Free pixels start at no less than 1% of the mean pixel. The gradient with respect to a
        log-brightness is proportional to the pixel's flux, so it vanishes for fainter ones.

        Parameters
        ----------
        path : str
            A dotted path.

        Returns
        -------
        float or numpy.ndarray
            The starting value.
        """
        if path != "log_brightness":
            return super().get_start(path)
        log_fluxes = np.asarray(self.log_brightness)
        support_values = log_fluxes if self.support is None else log_fluxes[self.support]
        if not support_values.size:
            return log_fluxes
        log_mean = np.logaddexp.reduce(support_values, axis=None) - np.log(support_values.size)
        return np.maximum(log_fluxes, log_mean + np.log(START_FLOOR))

    def with_siblings(self, siblings: Mapping[str, Component]) -> Component:
        """Resolve the `geometry_from` of a `MultipoleField`.

        Parameters
        ----------
        siblings : mapping of str to Component
            The components of the enclosing `System`.

        Returns
        -------
        Image
            A copy whose field has the sibling's geometry, or the image itself if it has no tie.
        """
        field = self.log_brightness
        if not isinstance(field, MultipoleField) or field.geometry_from is None:
            return self
        disk = siblings.get(field.geometry_from)
        disk_handle = disk.handle if disk else None
        geometry = core.get_tied_geometry(self.handle, disk_handle, field.geometry_from)
        return self.set("log_brightness", field.with_geometry(*geometry))


def circular_support(
    npix: int, pixel_scale_mas: float, radius_mas: float, inner_radius_mas: float = 0.0
) -> NDArray[np.bool_]:
    """Build a circular or annular `support` for an `Image`.

    Parameters
    ----------
    npix : int
        Pixels per side.
    pixel_scale_mas : float
        Pixel size (mas).
    radius_mas : float
        Outer radius (mas).
    inner_radius_mas : float, default 0.0
        Inner radius (mas).

    Returns
    -------
    numpy.ndarray
        A mask of shape (`npix`, `npix`), true where a pixel's centre is between the two radii.
    """
    pixel_scale_mas = convert_units(pixel_scale_mas, "mas", "pixel_scale_mas")
    radius_mas = convert_units(radius_mas, "mas", "radius_mas")
    inner_radius_mas = convert_units(inner_radius_mas, "mas", "inner_radius_mas")
    offsets = (np.arange(npix) - (npix - 1) / 2) * pixel_scale_mas
    radius = np.hypot(offsets, offsets[:, None])
    return (inner_radius_mas <= radius) & (radius <= radius_mas)


def warn_if_negative(fluxes: FloatArray, replacement: str) -> None:
    """Warn that negative `fluxes` are raised to `replacement`, if they are significant."""
    if (fraction := -fluxes.sum(where=fluxes < 0) / fluxes.sum(where=fluxes > 0)) > 1e-6:
        message = f"Negative pixels, {fraction:.2%} of the flux, were raised to {replacement}."
        warnings.warn(message, VirgilWarning, stacklevel=3)


def _to_support_mask(support: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    values = to_float_array(support, "support")
    if values.shape != shape:
        raise VirgilError(f"support has shape {values.shape}, but the image has shape {shape}")
    mask = values == 1
    if not (mask | (values == 0)).all():
        raise VirgilError("support must contain only True and False")
    mask.flags.writeable = False
    return mask
