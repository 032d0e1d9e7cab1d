"""The azimuthal brightness patterns of a `MultipoleDisk`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError, VirgilWarning
from virgil.parameters.expressions.expression import to_operand
from virgil.parameters.metadata import (
    AzimuthalLength,
    ComplexArray,
    CorrelationLength,
    Degrees,
    FloatArray,
    Latent,
    Mas,
    Part,
    ProcessSigma,
    Smoothness,
)
from virgil.parameters.node import Node, node
from virgil.parameters.validation import to_integer
from virgil.units import convert_units

from . import harmonic_series
from .radial import MAX_LATENTS, RadialFunction, to_radii

MAX_DEGREE = 1000
FORM_FIELDS = {"linear": ("c", "s"), "positive": ("re", "im")}


@node
class Azimuthal(Node):
    """The base class of azimuthal patterns, which have a mean of one.

    The azimuth θ is measured in the disc's plane, from the major axis towards pa + 90.
    """

    def coefficients(self, r: ArrayLike | None = None) -> tuple[FloatArray, FloatArray]:
        """Compute the coefficients of the series 1 + Σ c_m cos mθ + s_m sin mθ.

        Parameters
        ----------
        r : array_like, optional
            Radii (mas). Required if the pattern depends on the radius.

        Returns
        -------
        c, s : numpy.ndarray
            Coefficients of the orders 1 to M, each of shape (M, *r.shape).
        """
        radii = to_radii(() if r is None else r)
        series = core.evaluate_harmonics(self.handle, radii.ravel())
        if r is None:
            return series[0::2, 0], series[1::2, 0]
        row_count = len(series)
        series = np.broadcast_to(series, (row_count, radii.size)).reshape(row_count, *radii.shape)
        return series[0::2].copy(), series[1::2].copy()

    def image_harmonics(self, r: ArrayLike | None = None) -> ComplexArray:
        """Compute the coefficients of the series Σ I_m exp(imθ).

        Parameters
        ----------
        r : array_like, optional
            Radii (mas). Required if the pattern depends on the radius.

        Returns
        -------
        numpy.ndarray
            I_0 = 1, I_1, … I_M, of shape (M + 1, *r.shape).
        """
        return harmonic_series.image_from_linear(*self.coefficients(r))

    def convert(self, form: str = "linear") -> Harmonics:
        """Convert a pattern that does not depend on the radius to `Harmonics`.

        Parameters
        ----------
        form : {"linear", "positive"}, default "linear"
            The form of the result.

        Returns
        -------
        Harmonics
            The same pattern.

        Raises
        ------
        VirgilError
            If `form` is "positive" and the pattern is negative at some azimuth.
        """
        return from_image_harmonics(self.image_harmonics(), form)


@node
class MultipoleKernel(Node):
    """A prior for `Harmonics`, under which each coefficient is a Matérn process in the radius.

    The order m has the variance `sigma`² S(m) / S(1), where
    S(m) = [1 + (m `ell_theta` / `r_ref`)² / 2ν]^(-ν - ½) and ν is `nu_theta`.

    Parameters
    ----------
    ell_r : float
        Radial correlation length (mas).
    ell_theta : float
        Correlation length along the ring at `r_ref` (mas).
    sigma : float, default 0.3
        Standard deviation of the first order.
    r_in, r_out : float, optional
        Radii of the first and the last node (mas); by default the range of the disc's profile when
        the disc is constructed.
    r_ref : float, optional
        Reference radius (mas); by default the midpoint of the range.
    n : int, default 16
        Number of evenly spaced nodes, from 2 to 4096.
    nu_r, nu_theta : {0.5, 1.5, 2.5, inf}, default 1.5
        Matérn smoothness in radius and in azimuth. Never fitted.
    """

    ell_r: CorrelationLength[float]
    ell_theta: AzimuthalLength[Mas]
    sigma: ProcessSigma = 0.3
    r_in: Mas | None = None
    r_out: Mas | None = None
    r_ref: Mas | None = None
    n: int = 16
    nu_r: Smoothness = 1.5
    nu_theta: Smoothness = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        to_integer(self.n, "MultipoleKernel.n", 2, MAX_LATENTS)

    def nodes(self) -> FloatArray:
        """Return the radii of the latents.

        Returns
        -------
        numpy.ndarray
            `n` radii (mas).

        Raises
        ------
        VirgilError
            If `r_in` or `r_out` is not set.
        """
        if self.r_in is None or self.r_out is None:
            raise VirgilError("MultipoleKernel needs r_in and r_out, or an enclosing MultipoleDisk")
        return np.linspace(self.r_in, self.r_out, self.n)

    def spectrum(self, degree: int) -> FloatArray:
        """Compute the azimuthal power spectrum.

        Parameters
        ----------
        degree : int
            Highest order.

        Returns
        -------
        numpy.ndarray
            Variances of the orders 1 to `degree`, relative to the first.
        """
        return core.compute_order_variances(
            self.handle, to_integer(degree, "degree", 0, MAX_DEGREE)
        )

    def draws(
        self, seed: Any = None, degree: int = 1, n: int = 1, r: ArrayLike | None = None
    ) -> FloatArray:
        """Draw the coefficients (c, s), or the latents (re, im), from the prior.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            Any seed that `numpy.random.default_rng` accepts.
        degree : int, default 1
            Highest order.
        n : int, default 1
            Number of draws.
        r : array_like, optional
            Radii (mas); `nodes()` by default.

        Returns
        -------
        numpy.ndarray
            The draws, of shape (n, 2, degree, *r.shape).
        """
        radii = self.nodes() if r is None else to_radii(r)
        latents = np.random.default_rng(seed).standard_normal((n, 2, degree, self.n))
        patterns = (Harmonics(degree=degree, prior=self, z=z) for z in latents)
        tables = [core.evaluate_harmonic_curves(x.handle, radii.ravel()) for x in patterns]
        return np.reshape(tables, (n, degree, 2, *radii.shape)).swapaxes(1, 2)


@node
class Harmonics(Azimuthal):
    """An azimuthal Fourier series, in the linear or the positive form.

    The linear form is 1 + Σ c[m-1] cos mθ + s[m-1] sin mθ, which can be negative. The positive form
    maps unbounded latents one-to-one onto the positive patterns, and so is the form to fit. Each
    coefficient is a number or a `RadialFunction`, and missing ones are zero.

    Parameters
    ----------
    c, s : sequence of float or RadialFunction, default ()
        Cosine and sine coefficients of the linear form.
    degree : int, optional
        Highest order, at most 1000; by default the number of coefficients.
    form : {"linear", "positive"}, optional
        By default "linear" if `c` or `s` is set, and otherwise "positive".
    re, im : sequence of float or RadialFunction, default ()
        Real and imaginary parts of the latents of the positive form.
    w : array_like of complex, optional
        `re` + i `im`, as an alternative to those two.
    prior : MultipoleKernel, optional
        Makes each coefficient a Gaussian process. It requires `degree`, and excludes explicit
        coefficients.
    z : array_like, optional
        Standard-normal latents of `prior`, of shape (2, degree, prior.n); zeros by default.
    """

    c: Part = ()
    s: Part = ()
    degree: int | None = None
    form: str | None = None
    re: Part = ()
    im: Part = ()
    prior: MultipoleKernel | None = None
    z: Latent[Part] = None

    def __init__(
        self,
        c: Any = (),
        s: Any = (),
        *,
        degree: int | None = None,
        form: str | None = None,
        re: Any = (),
        im: Any = (),
        w: ArrayLike | None = None,
        prior: MultipoleKernel | None = None,
        z: ArrayLike | None = None,
    ) -> None:
        if w is not None:
            if _to_coefficient_list(re, "re") or _to_coefficient_list(im, "im"):
                raise VirgilError("Harmonics takes w, or re and im, but not both")
            latents = np.asarray(convert_units(w, "", "Harmonics.w"))
            re, im = latents.real, latents.imag
        self.__dict__.update(c=c, s=s, degree=degree, form=form, re=re, im=im, prior=prior, z=z)
        self.__post_init__()

    def __post_init__(self) -> None:
        series = {x: _to_coefficient_list(getattr(self, x), x) for x in ("c", "s", "re", "im")}
        form = self.form or ("linear" if series["c"] or series["s"] else "positive")
        if form not in FORM_FIELDS:
            raise VirgilError(f'Harmonics.form must be "positive" or "linear", got {form!r}')
        if any(values for name, values in series.items() if name not in FORM_FIELDS[form]):
            raise VirgilError("c and s belong to the linear form; re, im and w to the positive one")
        count = max(map(len, series.values()))
        degree = to_integer(count if self.degree is None else self.degree, "degree", 0, MAX_DEGREE)
        if count > degree:
            raise VirgilError(f"Harmonics of degree {degree} cannot have {count} coefficients")
        if self.prior is None:
            series |= {name: (series[name] + [0.0] * degree)[:degree] for name in FORM_FIELDS[form]}
        elif count or not degree:
            raise VirgilError("Harmonics with a prior needs a degree, and takes no coefficients")
        self.__dict__.update(series, form=form, degree=degree, z=self._validate_latents(degree))
        super().__post_init__()

    def _validate_latents(self, degree: int) -> FloatArray | None:
        if not isinstance(self.prior, MultipoleKernel):
            if self.z is not None:
                raise VirgilError(f"Harmonics.z needs a MultipoleKernel prior, got {self.prior!r}")
            return None
        shape = (2, degree, self.prior.n)
        z = (
            np.zeros(shape)
            if self.z is None
            else to_operand(convert_units(self.z, "", "Harmonics.z"), "Harmonics.z")
        )
        if np.shape(z) != shape:
            raise VirgilError(f"Harmonics.z must have the shape {shape}, got {np.shape(z)}")
        return z


def _to_coefficient_list(value: Any, name: str) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]
    label = f"Harmonics.{name}"
    for item in items:
        if not isinstance(item, RadialFunction) and np.ndim(
            to_operand(convert_units(item, "", label), label)
        ):
            raise VirgilError(f"{label} must contain numbers or radial functions, got {item!r}")
    return items


def from_image_harmonics(image_harmonics: ArrayLike, form: str = "linear") -> Harmonics:
    """Build `Harmonics` from image harmonics.

    It warns if the positive form is requested for a pattern whose minimum is zero.

    Parameters
    ----------
    image_harmonics : array_like
        The complex image harmonics I_0 … I_M.
    form : {"linear", "positive"}, default "linear"
        The form of the result.

    Returns
    -------
    Harmonics
        The pattern, normalised to a mean of one.

    Raises
    ------
    VirgilError
        If `form` is "positive" and the pattern is negative at some azimuth.
    """
    series = harmonic_series.normalize_image_harmonics(image_harmonics)
    if form != "positive":
        return Harmonics(*harmonic_series.linear_from_image(series), form=form)
    reflections, is_clipped = harmonic_series.step_down(harmonic_series.spectral_factor(series))
    if is_clipped:
        clip = harmonic_series.REFLECTION_CLIP
        message = f"the pattern's minimum is zero, so |k| was clipped to 1 - {clip:g}"
        warnings.warn(message, VirgilWarning, stacklevel=2)
    return Harmonics(w=harmonic_series.latents_from_reflection(reflections))


@node
class VonMises(Azimuthal):
    """The pattern exp(`kappa` cos(θ - `theta0`)), normalised to a mean of one.

    Parameters
    ----------
    kappa : float or RadialFunction
        Concentration. The arc is about 1/√kappa radians wide.
    theta0 : float or RadialFunction, default 0.0
        Azimuth of the maximum (degrees). One that depends on the radius produces a spiral.
    degree : int, optional
        Highest order of the series; by default where the truncation error is negligible.
    """

    kappa: float | RadialFunction
    theta0: Degrees | RadialFunction = 0.0
    degree: int | None = None
