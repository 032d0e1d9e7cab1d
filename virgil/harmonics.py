"""Conversions between the forms of an azimuthal pattern.

A pattern is Σ I_m exp(imθ) over orders from -M to M, with the image harmonics I_0 = 1 and
I_m = (c_m - i s_m) / 2. In the positive form it is |h(exp(iθ))|² / Σ|h_j|², where the polynomial h
is built from reflection coefficients k = w tanh|w| / |w|. Orders run along the first axis.
"""

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.models.azimuthal import (
    Azimuthal,
    Harmonics,
    MultipoleKernel,
    VonMises,
    from_image_harmonics,
)
from virgil.models.harmonic_series import (
    image_from_linear,
    image_harmonics_from_h,
    latents_from_reflection,
    linear_from_image,
    reflection_coefficients,
    spectral_factor,
    step_down,
    step_up,
)
from virgil.parameters.metadata import ComplexArray, FloatArray
from virgil.parameters.validation import to_float_array

__all__ = [
    "Harmonics",
    "MultipoleKernel",
    "VonMises",
    "cone_coefficients",
    "from_image_harmonics",
    "from_legacy",
    "image_from_linear",
    "image_harmonics_from_h",
    "latents_from_reflection",
    "linear_from_image",
    "reflection_coefficients",
    "rim_coefficients",
    "spectral_factor",
    "step_down",
    "step_up",
    "to_image_harmonics",
    "to_legacy",
]

type ArrayPair = tuple[FloatArray, FloatArray]

AZIMUTH_ORIGINS = {"rim": 0.0, "cone": -90.0}
"""The azimuth of θ = 0, relative to the model's `pa` (degrees)."""


def _get_azimuth_origin(pa: float, kind: str) -> float:
    if kind not in AZIMUTH_ORIGINS:
        raise VirgilError(f'kind must be "rim" or "cone", got {kind!r}')
    return float(to_float_array(pa, "pa", unit="deg")) + AZIMUTH_ORIGINS[kind]


def to_image_harmonics(harmonics: Azimuthal, r: ArrayLike | None = None) -> ComplexArray:
    """Compute the image harmonics of a pattern, as `Azimuthal.image_harmonics` does.

    Parameters
    ----------
    harmonics : Azimuthal
        The pattern.
    r : array_like, optional
        Radii (mas). Required if the pattern depends on the radius.

    Returns
    -------
    numpy.ndarray
        I_0 … I_M, of shape (M + 1, *r.shape).
    """
    return harmonics.image_harmonics(r)


def from_legacy(az_amps: ArrayLike, az_pas: ArrayLike, pa: float, kind: str = "rim") -> Harmonics:
    """Convert the modulation of a rim or a cone to `Harmonics`.

    Parameters
    ----------
    az_amps : array_like
        Amplitudes of the orders 1 to M.
    az_pas : array_like
        Azimuths of their maxima (degrees).
    pa : float
        The `pa` of the rim or the cone (degrees).
    kind : {"rim", "cone"}, default "rim"
        The model. The disc that matches a cone has its major axis at `pa` - 90.

    Returns
    -------
    Harmonics
        The same pattern, in the linear form.

    Raises
    ------
    VirgilError
        If the lengths of `az_amps` and `az_pas` differ, or `kind` is unknown.
    """
    amplitudes = to_float_array(az_amps, "az_amps").ravel()
    angles = to_float_array(az_pas, "az_pas", unit="deg").ravel()
    if amplitudes.size != angles.size:
        raise VirgilError(
            f"az_amps and az_pas must have the same length, got {amplitudes.size} and {angles.size}"
        )
    series = core.convert_modulation(amplitudes, angles, _get_azimuth_origin(pa, kind)).ravel()
    return Harmonics(series[0::2], series[1::2], form="linear")


def to_legacy(harmonics: Azimuthal, pa: float, kind: str = "rim") -> ArrayPair:
    """Convert a pattern to the modulation of a rim or a cone; the inverse of `from_legacy`.

    Parameters
    ----------
    harmonics : Azimuthal
        A pattern that does not depend on the radius.
    pa : float
        The `pa` of the rim or the cone (degrees).
    kind : {"rim", "cone"}, default "rim"
        The model.

    Returns
    -------
    az_amps, az_pas : numpy.ndarray
        Amplitudes of the orders 1 to M, and the azimuths of their maxima (degrees).
    """
    c, s = harmonics.coefficients()
    angles = _get_azimuth_origin(pa, kind) + np.degrees(np.arctan2(s, c)) / np.arange(1, c.size + 1)
    return np.hypot(c, s), angles


def rim_coefficients(az_amps: ArrayLike, az_pas: ArrayLike, pa: float) -> ArrayPair:
    """Compute the linear coefficients of a `ModulatedGaussianRim`'s modulation.

    Parameters
    ----------
    az_amps : array_like
        Amplitudes of the orders 1 to M.
    az_pas : array_like
        Azimuths of their maxima (degrees).
    pa : float
        Position angle of the rim's major axis (degrees).

    Returns
    -------
    c, s : numpy.ndarray
        Cosine and sine coefficients of the orders 1 to M.
    """
    return from_legacy(az_amps, az_pas, pa, "rim").coefficients()


def cone_coefficients(az_amps: ArrayLike, az_pas: ArrayLike, pa: float) -> ArrayPair:
    """Compute the linear coefficients of a `TruncatedCone`'s modulation.

    Parameters
    ----------
    az_amps : array_like
        Amplitudes of the orders 1 to M.
    az_pas : array_like
        Azimuths of their maxima (degrees).
    pa : float
        Position angle of the cone's axis (degrees).

    Returns
    -------
    c, s : numpy.ndarray
        Cosine and sine coefficients of the orders 1 to M.
    """
    return from_legacy(az_amps, az_pas, pa, "cone").coefficients()
