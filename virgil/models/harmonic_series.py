"""Conversions between arrays of azimuthal coefficients. `virgil.harmonics` defines the notation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import ComplexArray, FloatArray
from virgil.parameters.validation import to_float_array

REFLECTION_CLIP = 1e-6


def _to_complex(values: Any, label: str) -> ComplexArray:
    array = np.atleast_1d(values)
    return to_float_array(np.real(array), label) + 1j * to_float_array(np.imag(array), label)


def _normalize_series(values: Any, label: str) -> ComplexArray:
    """Divide a 1-D series by its zeroth term."""
    series = _to_complex(values, label)
    if series.ndim != 1 or not series.size or series[0] == 0:
        raise VirgilError(f"{label} must be 1-D with a non-zero first term, got {values!r}")
    return series / series[0]


def normalize_image_harmonics(image_harmonics: ArrayLike) -> ComplexArray:
    """Divide I_0 … I_M by I_0, which must be real and positive."""
    series = _normalize_series(image_harmonics, "image_harmonics")
    if abs(np.angle(mean := _to_complex(image_harmonics, "image_harmonics")[0])) > 1e-9:
        raise VirgilError(f"image_harmonics[0] must be real and positive, got {mean}")
    return series


def _map_columns(function: Callable[[ComplexArray], ComplexArray], x: ComplexArray) -> ComplexArray:
    return np.apply_along_axis(lambda column: function(np.array(column)), 0, x)


def _prepend_mean(harmonics: ComplexArray) -> ComplexArray:
    return np.concatenate([np.ones((1, *harmonics.shape[1:])), harmonics])


def reflection_coefficients(re: ArrayLike, im: ArrayLike) -> ComplexArray:
    """Convert the latents w of the positive form to reflection coefficients.

    Parameters
    ----------
    re, im : array_like
        Real and imaginary parts of w.

    Returns
    -------
    numpy.ndarray
        k = w tanh|w| / |w|.
    """
    latents = np.asarray(to_float_array(re, "re") + 1j * to_float_array(im, "im"))
    return core.compute_reflection_coefficients(latents.ravel()).reshape(latents.shape)


def latents_from_reflection(k: ArrayLike) -> ComplexArray:
    """Convert reflection coefficients to latents; the inverse of `reflection_coefficients`.

    Parameters
    ----------
    k : array_like
        Complex reflection coefficients.

    Returns
    -------
    numpy.ndarray
        The complex latents w.

    Raises
    ------
    VirgilError
        If any |k| >= 1.
    """
    reflections = _to_complex(k, "k")
    moduli = np.abs(reflections)
    if (moduli >= 1).any():
        raise VirgilError(f"k must lie inside the unit circle, got |k| = {moduli.max():g}")
    return np.arctanh(moduli) * np.exp(1j * np.angle(reflections))


def step_up(k: ArrayLike) -> ComplexArray:
    """Build a minimum-phase polynomial by the Levinson recursion.

    Parameters
    ----------
    k : array_like
        Complex reflection coefficients, with the order along the first axis.

    Returns
    -------
    numpy.ndarray
        The coefficients h_0 = 1, h_1, … h_M.
    """
    return _map_columns(core.run_levinson_recursion, _to_complex(k, "k"))


def step_down(h: ArrayLike, clip: float = REFLECTION_CLIP) -> tuple[ComplexArray, bool]:
    """Compute the reflection coefficients of a polynomial; the inverse of `step_up`.

    Parameters
    ----------
    h : array_like
        The coefficients h_0 … h_M, with h_0 non-zero.
    clip : float, default 1e-6
        Each |k| is clipped to 1 - `clip`.

    Returns
    -------
    k : numpy.ndarray
        The complex reflection coefficients.
    is_clipped : bool
        Whether any was clipped.
    """
    polynomial = _normalize_series(h, "h")
    reflections, is_clipped = np.zeros(polynomial.size - 1, complex), False
    for order in range(reflections.size, 0, -1):
        k = polynomial[order]
        if abs(k) > 1 - clip:
            k, is_clipped = k / abs(k) * (1 - clip), True
        reflections[order - 1] = k
        polynomial = (polynomial - k * polynomial[::-1].conj())[:order]
        polynomial /= polynomial[0]
    return reflections, is_clipped


def image_harmonics_from_h(h: ArrayLike) -> ComplexArray:
    """Compute the image harmonics of the pattern |h|² / Σ|h_j|².

    Parameters
    ----------
    h : array_like
        The coefficients h_0 … h_M, along the first axis.

    Returns
    -------
    numpy.ndarray
        I_0 … I_M.

    Raises
    ------
    VirgilError
        If every coefficient is zero.
    """
    polynomial = _to_complex(h, "h")
    if not polynomial.any(axis=0).all():
        raise VirgilError("h must have a non-zero coefficient")
    return _prepend_mean(_map_columns(core.compute_autocorrelation, polynomial))


def image_from_linear(c: ArrayLike, s: ArrayLike) -> ComplexArray:
    """Compute the image harmonics of the pattern 1 + Σ c_m cos mθ + s_m sin mθ.

    Parameters
    ----------
    c, s : array_like
        Coefficients of the orders 1 to M, along the first axis.

    Returns
    -------
    numpy.ndarray
        I_0 … I_M.
    """
    return _prepend_mean(np.atleast_1d(to_float_array(c, "c") - 1j * to_float_array(s, "s")) / 2)


def linear_from_image(image_harmonics: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Compute the coefficients of the linear form; the inverse of `image_from_linear`.

    Parameters
    ----------
    image_harmonics : array_like
        The complex image harmonics I_0 … I_M.

    Returns
    -------
    c, s : numpy.ndarray
        Cosine and sine coefficients of the orders 1 to M.
    """
    harmonics = _to_complex(image_harmonics, "image_harmonics")[1:]
    return 2 * harmonics.real, -2 * harmonics.imag


def spectral_factor(image_harmonics: ArrayLike, negative_tol: float = 1e-6) -> ComplexArray:
    """Compute the minimum-phase polynomial h whose |h|² is a non-negative pattern.

    Parameters
    ----------
    image_harmonics : array_like
        The complex image harmonics I_0 … I_M.
    negative_tol : float, default 1e-6
        Tolerance for negative values of the pattern, as a fraction of its mean.

    Returns
    -------
    numpy.ndarray
        The coefficients h_0 = 1, h_1, … h_M.

    Raises
    ------
    VirgilError
        If the pattern's minimum is below -`negative_tol`.
    """
    series = normalize_image_harmonics(image_harmonics)
    minimum = np.fft.irfft(series, max(4096, 64 * series.size), norm="forward").min()
    if minimum < -negative_tol:
        raise VirgilError(
            f"the pattern has no positive form: its minimum is {minimum:.3g} times its mean"
        )
    degree = np.flatnonzero(np.abs(series) > 1e-12)[-1]
    # The roots of a real pattern are paired across the unit circle; h takes the outer root of each
    # pair. A slightly larger mean separates the pairs that lie on the circle.
    mean = 1 + max(1e-13 - minimum, 0) + 1e-10 * (minimum < 1e-4)
    roots = np.roots(np.concatenate([series[degree:0:-1], [mean], series[1 : degree + 1].conj()]))
    outer_roots = roots[np.argsort(-np.abs(roots))[:degree]]
    # Evaluating the product on the circle is stable at any degree; expanding it is not.
    circle = np.exp(2j * np.pi * np.arange(series.size) / series.size)
    return np.fft.fft(np.prod(1 - circle[:, None] / outer_roots, axis=1), norm="forward")
