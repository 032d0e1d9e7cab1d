"""The radial profiles of a `MultipoleDisk`. Radii are in mas, in the disc's plane."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

from virgil import core
from virgil.errors import VirgilError
from virgil.parameters.metadata import (
    Children,
    CorrelationLength,
    Latent,
    Mas,
    ProcessSigma,
    RadialFormula,
    Setting,
    Smoothness,
    Unit,
    Vector,
)
from virgil.parameters.node import Node, merge_children, node

from .radial import RadialProcess


@node
class Profile(Node):
    """The base class of radial brightness profiles.

    Parameters
    ----------
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    weight: float | None = dataclasses.field(default=None, kw_only=True)

    def extent(self) -> tuple[float, float]:
        """Return the radial range of the profile.

        Returns
        -------
        inner, outer : float
            Radii (mas). An `ExpTail` without a `cutoff` counts as ten scale lengths.
        """
        inner, outer = core.get_radial_range(self.handle)
        return float(inner), float(outer)


@node
class ThinRing(Profile):
    """The infinitely thin ring δ(r - `radius`).

    Parameters
    ----------
    radius : float
        Radius (mas).
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    radius: Mas


@node
class GaussianRing(Profile):
    """The profile exp(-(r - `radius`)² / 2 `sigma`²).

    Parameters
    ----------
    radius : float
        Radius of the peak (mas).
    sigma : float
        Radial standard deviation (mas).
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    radius: Mas
    sigma: Mas


@node
class RadialPowerLaw(Profile):
    """The profile r ** `index` between two radii.

    Parameters
    ----------
    r_in, r_out : float
        Inner and outer radius (mas).
    index : float, default 0.0
        Exponent. At -2 or below, the profile must not extend to r = 0.
    edge_sigma : float, optional
        Standard deviation of error-function edges (mas). The edges are sharp by default.
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    r_in: Mas
    r_out: Mas
    index: float = 0.0
    edge_sigma: Mas | None = None


@node
class ExpTail(Profile):
    """The profile exp(-(r - `r_in`) / `scale_length`) beyond `r_in`.

    Parameters
    ----------
    r_in : float
        Inner radius (mas).
    scale_length : float
        The e-folding length (mas).
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    cutoff : float, optional
        Truncates the profile after this many scale lengths. Keyword only, and never fitted.
    """

    r_in: Mas
    scale_length: Mas
    cutoff: Setting[float | None] = dataclasses.field(default=None, kw_only=True)


@node
class TabulatedProfile(Profile):
    """A profile that is linear between nodes, and zero outside them.

    Parameters
    ----------
    radius : array_like
        Strictly increasing radii of two or more nodes (mas).
    intensity : array_like
        Brightness at each node, on any scale. It can be fitted.
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.

    Examples
    --------
    >>> vg.TabulatedProfile([1, 2, 5], [0.0, 1.0, 0.2]).extent()
    (1.0, 5.0)
    """

    radius: Annotated[Vector, Unit("mas")]
    intensity: Vector


@node
class RadialExpression(Profile):
    """A profile given by a formula between two radii, and zero outside them.

    Parameters
    ----------
    intensity : Expression or float
        Brightness on any scale, as an expression in `RADIUS` (mas) and optionally `WAVELENGTH`.
        The profile is normalised at each wavelength, so it does not set the disc's spectrum.
    r_in, r_out : float
        Inner and outer radius (mas).
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.

    Examples
    --------
    >>> profile = vg.RadialExpression(np.exp(-vg.RADIUS / vg.Parameter("scale", 2.0)), 0, 30)
    >>> print(f"{vg.MultipoleDisk(profile).radial_profile(0.0):.4f}")
    0.0398
    """

    intensity: RadialFormula
    r_in: Mas
    r_out: Mas


@node
class Gap(Profile):
    """The profile `base` times 1 - `depth` exp(-(r - `radius`)² / 2 `sigma`²).

    Parameters
    ----------
    base : Profile
        The profile without the gap.
    radius : float
        Radius of the gap's centre (mas).
    sigma : float
        Radial standard deviation of the gap (mas).
    depth : float, default 1.0
        Fraction of the brightness that is removed at the gap's centre.
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    base: Profile
    radius: Mas
    sigma: Mas
    depth: float = 1.0


@node
class RadialSum(Profile):
    """The weighted sum of named profiles.

    A part's weight is its relative flux, 1 by default, and has a path such as
    "profile.outer.weight". Only the ratios of the weights matter.

    Parameters
    ----------
    parts : mapping, optional
        Parts by name, each a `Profile` or a pair (profile, weight).
    weight : float, optional
        Relative flux of the sum, if it is nested in another `RadialSum`.
    **named : Profile or (Profile, float)
        Further parts, as keywords.
    """

    parts: Children

    def __init__(
        self,
        parts: Mapping[str, Any] | None = None,
        /,
        *,
        weight: float | None = None,
        **named: Any,
    ) -> None:
        self.__dict__.update(parts=merge_children(RadialSum, parts, named), weight=weight)
        self.__post_init__()

    def __post_init__(self) -> None:
        self.__dict__["parts"] = {name: _apply_weight(name, x) for name, x in self.parts.items()}
        super().__post_init__()


def _apply_weight(name: str, part: Any) -> Profile:
    is_pair = isinstance(part, tuple | list) and len(part) == 2
    profile, weight = part if is_pair else (part, getattr(part, "weight", None))
    if not isinstance(profile, Profile):
        raise VirgilError(f"RadialSum.{name} must be a profile or (profile, weight), got {part!r}")
    return profile.set("weight", 1.0 if weight is None else weight)


@node
class RadialGP(RadialProcess, Profile):
    """A free-form profile: the exponential of a Matérn process.

    Its logarithm is `mu` + `sigma` L `z` at the Gauss-Legendre nodes of [`r_in`, `r_out`], which
    are the disc's rings. L is the Cholesky factor of the correlation. `gp_priors` builds priors.

    Parameters
    ----------
    r_in, r_out : float
        Inner and outer radius (mas).
    sigma : float, default 1.0
        Standard deviation of the log-brightness.
    ell : float, optional
        Correlation length (mas); by default 5 (`r_out` - `r_in`) divided by the number of nodes.
    mu : float, default 0.0
        Mean log-brightness. It has no effect on a visibility.
    z : array_like, optional
        Standard-normal latents, one for each node; by default as many zeros as the disc's `n_r`, or
        64.
    nu : {0.5, 1.5, 2.5, inf}, default 1.5
        Matérn smoothness; `inf` is the squared exponential. Never fitted.
    jitter : float, default 1e-6
        Added to the diagonal of the correlation matrix. Never fitted.
    weight : float, optional
        Relative flux in a `RadialSum`, where it defaults to 1. Keyword only.
    """

    r_in: Mas
    r_out: Mas
    sigma: ProcessSigma = 1.0
    ell: CorrelationLength[float | None] = None
    mu: float = 0.0
    z: Latent[Vector | None] = None
    nu: Smoothness = 1.5
    jitter: Setting[float] = 1e-6

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_default_ell()
