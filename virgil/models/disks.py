"""Circular stellar discs.

μ is the cosine of the angle between the surface normal and the line of sight.
"""

import numpy as np

from virgil.parameters.metadata import Mas, Matrix, Setting, Vector, Wavelength
from virgil.parameters.node import node
from virgil.parameters.validation import to_float_array
from virgil.spectra import Flux

from .component import Component


@node
class UniformDisk(Component):
    """A disc of uniform brightness.

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class LimbDarkenedDisk(Component):
    """A disc with the polynomial limb-darkening law 1 - Σ uₙ (1 - μ)ⁿ.

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    u : array_like, default ()
        Up to 20 coefficients u₁, u₂, …
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    u: Vector = ()
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class QuadraticLimbDarkenedDisk(Component):
    """A disc with the quadratic limb-darkening law 1 - u₁ (1 - μ) - u₂ (1 - μ)².

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    q1, q2 : float
        Coefficients of Kipping (2013), each in [0, 1]: u₁ = 2√q1 q2 and u₂ = √q1 (1 - 2 q2).
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    q1: float
    q2: float
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class SquareRootLimbDarkenedDisk(Component):
    """A disc with the square-root limb-darkening law 1 - c (1 - μ) - d (1 - √μ).

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    q1, q2 : float
        Coefficients of Kipping (2013), each in [0, 1]: c = √q1 (1 - 2 q2) and d = 2√q1 q2.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    q1: float
    q2: float
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class PowerLawLimbDarkenedDisk(Component):
    """A disc with the power-law limb darkening μ ** `alpha`.

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    alpha : float
        Exponent, with -2 < `alpha` <= 20. Zero is a uniform disc.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    alpha: float
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class ClaretLimbDarkenedDisk(Component):
    """A disc with the four-term limb-darkening law 1 - Σ aₖ (1 - μ ** (k/2)) of Claret (2000).

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    a : array_like
        The four coefficients a₁ to a₄.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    diam: Mas
    a: Vector
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0


@node
class TabulatedLimbDarkenedDisk(Component):
    """A disc whose limb darkening is a table from a model atmosphere.

    The intensity is linear in μ and in wavelength between the nodes, and constant beyond them. The
    table is never fitted. It sets only the shape: the disc's spectrum is `flux`.

    Parameters
    ----------
    diam : float
        Angular diameter (mas).
    mu : array_like
        Nodes in μ, within [0, 1], in ascending or descending order.
    intensity : array_like
        Intensity at each of `mu`, on any scale. With `wavel`, its shape is
        (len(`wavel`), len(`mu`)). It is stored as a 2-D array.
    wavel : array_like, optional
        Wavelength of each row of `intensity` (m), in ascending or descending order.
    diam_ratio : float, default 1.0
        `diam` divided by the diameter at μ = 0. With the ratio of a spherical model's Rosseland
        radius to its outer radius, `diam` is the Rosseland diameter.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).

    Examples
    --------
    >>> star = vg.TabulatedLimbDarkenedDisk(3.0, mu=[1, 0.5, 0.1], intensity=[1, 0.85, 0.6])
    >>> print(f"{abs(star.model(100.0, 0.0, 2.2e-6)):.2f}")
    0.57
    """

    diam: Mas
    mu: Setting[Vector]
    intensity: Setting[Matrix]
    wavel: Setting[Wavelength[Vector] | None] = None
    diam_ratio: float = 1.0
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0

    def __post_init__(self) -> None:
        intensity = to_float_array(self.intensity, "TabulatedLimbDarkenedDisk.intensity")
        self.__dict__["intensity"] = np.atleast_2d(intensity)
        super().__post_init__()
