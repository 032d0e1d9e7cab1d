"""Functions of the radius: coefficients, spectral indices and heights of a `MultipoleDisk`."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import (
    CorrelationLength,
    Degrees,
    FloatArray,
    Latent,
    Mas,
    ProcessSigma,
    Setting,
    Smoothness,
    Unit,
    Vector,
)
from virgil.parameters.node import Node, node
from virgil.parameters.validation import to_float_array, to_integer

MAX_LATENTS = 4096
DEFAULT_ELL_SPACINGS = 5
"""The default `ell` in node spacings. A length below one spacing produces spurious rings."""


def create_zero_latents(count: int, label: str) -> FloatArray:
    """Return `count` latents at the prior's mean."""
    return np.zeros(to_integer(count, label, 1, MAX_LATENTS))


def to_radii(r: ArrayLike) -> FloatArray:
    """Convert `r` to an array of non-negative radii (mas)."""
    radii = to_float_array(r, "r", unit="mas")
    if (radii < 0).any():
        raise VirgilError(f"r must be >= 0, got {radii.min():g}")
    return radii


def _evaluate_at_radii(function: Node, r: ArrayLike) -> FloatArray:
    radii = to_radii(r)
    return core.evaluate_radial_function(function.handle, radii.ravel()).reshape(radii.shape)[()]


class RadialProcess(Node):
    """A Gaussian process in the radius, g = mu + sigma L z, with standard-normal latents z."""

    def _set_default_ell(self) -> None:
        """Set a missing `ell`, once the range and the latents are known."""
        r_in, r_out, z = self.r_in, self.r_out, self.z
        if self.ell is None and None not in (r_in, r_out) and z is not None and z.size:
            self.__dict__["ell"] = DEFAULT_ELL_SPACINGS * (r_out - r_in) / z.size

    def nodes(self) -> FloatArray:
        """Return the radii of the latents.

        Returns
        -------
        numpy.ndarray
            One radius (mas) for each element of `z`.
        """
        return core.get_process_nodes(self.handle)

    def draws(
        self, seed: Any = None, n: int = 1, r: ArrayLike | None = None, positive: bool = False
    ) -> FloatArray:
        """Draw realisations of the process g from its prior.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            Any seed that `numpy.random.default_rng` accepts.
        n : int, default 1
            Number of draws.
        r : array_like, optional
            Radii (mas); `nodes()` by default.
        positive : bool, default False
            Whether to return exp(g), which for a `RadialGP` is the profile.

        Returns
        -------
        numpy.ndarray
            The draws, of shape (n, *r.shape).
        """
        nodes = self.nodes()
        radii = nodes if r is None else r
        latents = np.random.default_rng(seed).standard_normal((n, nodes.size))
        g = np.array([_evaluate_at_radii(self.set("z", z), radii) for z in latents])
        return np.exp(g) if positive else g


@node
class RadialFunction(Node):
    """The base class of functions of the radius in a disc's plane. Call one to evaluate it."""

    def __call__(self, r: ArrayLike) -> FloatArray:
        """Evaluate the function.

        Parameters
        ----------
        r : array_like
            Radii in the disc's plane (mas).

        Returns
        -------
        numpy.ndarray
            The values, with the shape of `r`.
        """
        return _evaluate_at_radii(self, r)


@node
class RadialLinear(RadialFunction):
    """The linear function `value` + `slope` (r - `r_ref`).

    Parameters
    ----------
    value : float
        Value at `r_ref`.
    slope : float, default 0.0
        Derivative with respect to the radius (1/mas).
    r_ref : float, default 0.0
        Reference radius (mas).
    """

    value: float
    slope: Annotated[float, Unit("1/mas")] = 0.0
    r_ref: Mas = 0.0


@node
class RadialPower(RadialFunction):
    """The power law `value` (r / `r_ref`) ** `index`.

    Parameters
    ----------
    value : float
        Value at `r_ref`.
    index : float
        Exponent.
    r_ref : float
        Reference radius (mas).
    """

    value: float
    index: float
    r_ref: Mas


@node
class RadialGPFunction(RadialProcess, RadialFunction):
    """A Matérn process, linear between evenly spaced nodes and constant beyond them.

    Parameters
    ----------
    r_in, r_out : float, optional
        Radii of the first and the last node (mas); by default the range of the disc's profile when
        the disc is constructed.
    sigma : float, default 1.0
        Standard deviation.
    ell : float, optional
        Correlation length (mas); 5 (`r_out` - `r_in`) / `n` by default.
    mu : float, default 0.0
        Mean.
    z : array_like, optional
        Standard-normal latents, one for each node; zeros by default.
    n : int, optional
        Number of nodes; by default the length of `z`, or 16.
    nu : {0.5, 1.5, 2.5, inf}, default 1.5
        Matérn smoothness; `inf` is the squared exponential. Never fitted.
    jitter : float, default 1e-6
        Added to the diagonal of the correlation matrix. Never fitted.
    """

    r_in: Mas | None = None
    r_out: Mas | None = None
    sigma: ProcessSigma = 1.0
    ell: CorrelationLength[float | None] = None
    mu: float = 0.0
    z: Latent[Vector | None] = None
    n: int | None = None
    nu: Smoothness = 1.5
    jitter: Setting[float] = 1e-6

    def __post_init__(self) -> None:
        if self.z is None:
            count = 16 if self.n is None else self.n
            self.__dict__["z"] = create_zero_latents(count, "RadialGPFunction.n")
        super().__post_init__()
        if self.n not in (None, size := np.size(self.get("z"))):
            raise VirgilError(f"RadialGPFunction.n must equal len(z)={size}, got {self.n}")
        self._set_default_ell()


@node
class Height(Node):
    """The base class of a disc's height above its plane. Call one to evaluate it.

    A ring at the height h is displaced on the sky by h sin(inc) towards pa + 90.
    """

    def __call__(self, r: ArrayLike) -> FloatArray:
        """Evaluate the height.

        Parameters
        ----------
        r : array_like
            Radii in the disc's plane (mas).

        Returns
        -------
        numpy.ndarray
            The heights (mas), with the shape of `r`.
        """
        return _evaluate_at_radii(self, r)


@node
class Cone(Height):
    """The conical surface of height r cot(`alpha`) - `tip`.

    Parameters
    ----------
    alpha : float
        Half-opening angle (degrees).
    tip : float, default 0.0
        Distance of the apex below the disc's plane (mas).
    """

    alpha: Degrees
    tip: Mas = 0.0


@node
class PowerLawHeight(Height):
    """The flared surface of height `h_ref` (r / `r_ref`) ** `psi`.

    Parameters
    ----------
    h_ref : float
        Height at `r_ref` (mas).
    r_ref : float
        Reference radius (mas).
    psi : float, default 1.0
        Flaring exponent.
    """

    h_ref: Mas
    r_ref: Mas
    psi: float = 1.0
