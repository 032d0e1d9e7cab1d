"""Prior distributions.

Each argument is a Quantity or a number in the parameter's unit. For an array parameter it may be an
array, with one value for each element.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from virgil.core import PRIOR_KINDS
from virgil.errors import VirgilError
from virgil.units import convert_units, has_units

__all__ = [
    "Angle",
    "Beta",
    "HalfNormal",
    "IsotropicInclination",
    "LogNormal",
    "LogUniform",
    "Normal",
    "PerSet",
    "Prior",
    "Simplex",
    "TruncatedNormal",
    "Uniform",
]

ANGLE_RING_WIDTH = 0.15
"""An `Angle` is sampled as a point near the unit circle; this is the scatter of its log radius."""

type Columns = tuple[Any, Any, Any, Any]
"""The bounds low and high and the shape parameters a and b, as Julia's `Prior` takes them."""


@dataclass(frozen=True, repr=False)
class Prior:
    """The base class of priors on one parameter. On an array, a prior applies to each element."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        if has_units(vars(self)):  # validated by `convert_units`, once the parameter is known
            return
        for name, value in vars(self).items():
            try:
                vars(self)[name] = _to_tuples(np.asarray(value, dtype=float).tolist())
            except TypeError, ValueError:
                label = f"{type(self).__name__}.{name}"
                raise VirgilError(f"{label} must be numeric, got {value!r}") from None
        for is_satisfied, constraint in self._evaluate_constraints():
            if not np.all(is_satisfied):
                raise VirgilError(f"{self!r} requires {constraint}")

    def convert_units(self, unit: str, name: str = "the parameter") -> Self:
        """Convert the arguments that are Quantities to the unit of a parameter.

        Parameters
        ----------
        unit : str
            The parameter's unit, such as "mas". Empty if it is dimensionless.
        name : str, default "the parameter"
            The parameter's name, for error messages.

        Returns
        -------
        Prior
            An equivalent prior without Quantities.

        Raises
        ------
        VirgilError
            If a Quantity cannot be converted to `unit`.
        """
        if not has_units(vars(self)):
            return self
        unit = "" if self.kind in ("log_normal", "beta") else unit  # dimensionless arguments
        label = f"the prior of {name}: {type(self).__name__}."
        return type(self)(**{k: convert_units(x, unit, label + k) for k, x in vars(self).items()})

    def _get_unitless_columns(self) -> Columns:
        if has_units(vars(self)):
            raise VirgilError(f"{self!r} contains Quantities: call convert_units(unit) first")
        return self._get_columns()

    def _get_columns(self) -> Columns:
        raise NotImplementedError

    def _evaluate_constraints(self) -> list[tuple[Any, str]]:
        low, high, a, b = map(np.asarray, self._get_columns())
        kind = self.kind
        ordering = (low < high, "period > 0" if kind == "angle" else "low < high")
        if kind in ("normal", "log_normal", "beta"):
            return [
                (np.isfinite(a) & np.isfinite(b), "finite arguments"),
                ordering,
                (kind != "beta" or (a > 0) & (b > 0), "alpha > 0 and beta > 0"),
                (b > 0, "scale > 0"),
            ]
        return [
            (np.isfinite(low) & np.isfinite(high), "finite bounds"),
            ordering,
            (kind != "log_uniform" or low > 0, "low > 0"),
            (kind != "isotropic" or (low >= 0) & (high <= 180), "bounds between 0 and 180 degrees"),
        ]

    def table(self, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Encode the prior for Julia.

        Parameters
        ----------
        shape : tuple of int, default ()
            Shape of the parameter.

        Returns
        -------
        numpy.ndarray
            A row (kind, low, high, a, b) for each element of the parameter.
        """
        columns = (PRIOR_KINDS.index(self.kind), *self._get_unitless_columns())
        return np.stack([np.broadcast_to(c, shape).ravel() for c in columns], axis=1, dtype=float)

    def quantile(self, probability: ArrayLike) -> np.ndarray:
        """Evaluate the inverse of the cumulative distribution function.

        Parameters
        ----------
        probability : array_like
            Cumulative probabilities, in [0, 1].

        Returns
        -------
        numpy.ndarray
            The quantiles, in the parameter's unit.
        """
        from scipy import stats

        p = np.asarray(probability, dtype=float)
        low, high, a, b = map(np.asarray, self._get_unitless_columns())
        match self.kind:
            case "log_uniform":
                return low * (high / low) ** p
            case "normal":
                return stats.truncnorm.ppf(p, (low - a) / b, (high - a) / b, a, b)
            case "log_normal":
                return np.exp(stats.norm.ppf(p, a, b))
            case "beta":
                return stats.beta.ppf(p, a, b)
            case "isotropic":
                cos_low, cos_high = np.cos(np.radians(low)), np.cos(np.radians(high))
                return np.degrees(np.arccos(cos_low + p * (cos_high - cos_low)))
        return low + p * (high - low)

    def sample(self, shape: int | tuple[int, ...] = (), seed: Any = None) -> np.ndarray:
        """Draw random values from the prior.

        Parameters
        ----------
        shape : int or tuple of int, default ()
            Shape of the result.
        seed : int or numpy.random.Generator, optional
            Any seed that `numpy.random.default_rng` accepts.

        Returns
        -------
        numpy.ndarray
            The draws, in the parameter's unit.
        """
        return self.quantile(np.random.default_rng(seed).random(shape))

    def __repr__(self) -> str:
        arguments = ", ".join(map(_format_argument, dataclasses.astuple(self)))
        return f"{type(self).__name__}({arguments})"


def _format_argument(value: Any) -> str:
    if isinstance(value, float | int):
        return f"{value:.10g}"
    if has_units(value):
        return str(value)
    return np.array2string(np.array(value), threshold=6, separator=", ")


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """A uniform prior.

    Parameters
    ----------
    low : float or array_like, default 0.0
        Lower bound.
    high : float or array_like, default 1.0
        Upper bound.
    """

    kind = "uniform"
    low: Any = 0.0
    high: Any = 1.0

    def _get_columns(self) -> Columns:
        return self.low, self.high, 0.0, 0.0


@dataclass(frozen=True, repr=False)
class LogUniform(Uniform):
    """A prior that is uniform in the logarithm, for a scale or a flux ratio.

    Parameters
    ----------
    low : float or array_like, default 0.0
        Lower bound. It must be set to a value > 0.
    high : float or array_like, default 1.0
        Upper bound.
    """

    kind = "log_uniform"


@dataclass(frozen=True, repr=False)
class IsotropicInclination(Uniform):
    """The prior ∝ sin i, for the inclination of a randomly oriented axis.

    Parameters
    ----------
    low : float or array_like, default 0.0
        Lower bound (degrees), >= 0.
    high : float or array_like, default 180.0
        Upper bound (degrees), <= 180.
    """

    kind = "isotropic"
    high: Any = 180.0


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """A Gaussian prior.

    Parameters
    ----------
    loc : float or array_like, default 0.0
        Mean.
    scale : float or array_like, default 1.0
        Standard deviation; > 0.
    """

    kind = "normal"
    loc: Any = 0.0
    scale: Any = 1.0

    def _get_columns(self) -> Columns:
        return -math.inf, math.inf, self.loc, self.scale


@dataclass(frozen=True, repr=False)
class TruncatedNormal(Normal):
    """A Gaussian prior, truncated on one side or both.

    Parameters
    ----------
    loc : float or array_like, default 0.0
        Mean before truncation.
    scale : float or array_like, default 1.0
        Standard deviation before truncation; > 0.
    low : float or array_like, default -inf
        Lower bound.
    high : float or array_like, default inf
        Upper bound.
    """

    low: Any = -math.inf
    high: Any = math.inf

    def _get_columns(self) -> Columns:
        return self.low, self.high, self.loc, self.scale


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior):
    """The positive half of a zero-mean Gaussian.

    Parameters
    ----------
    scale : float or array_like, default 1.0
        Standard deviation of the full Gaussian; > 0.
    """

    kind = "normal"
    scale: Any = 1.0

    def _get_columns(self) -> Columns:
        return 0.0, math.inf, 0.0, self.scale


@dataclass(frozen=True, repr=False)
class LogNormal(Normal):
    """A prior under which the natural logarithm of the parameter, in its unit, is Gaussian.

    Parameters
    ----------
    loc : float or array_like, default 0.0
        Mean of the logarithm.
    scale : float or array_like, default 1.0
        Standard deviation of the logarithm; > 0.
    """

    kind = "log_normal"

    def _get_columns(self) -> Columns:
        return 0.0, math.inf, self.loc, self.scale


@dataclass(frozen=True, repr=False)
class Beta(Prior):
    """The prior ∝ x^(alpha - 1) (1 - x)^(beta - 1), for 0 < x < 1.

    Parameters
    ----------
    alpha, beta : float or array_like
        Shape parameters; > 0.
    """

    kind = "beta"
    alpha: Any
    beta: Any

    def _get_columns(self) -> Columns:
        return 0.0, 1.0, self.alpha, self.beta


@dataclass(frozen=True, repr=False)
class Angle(Prior):
    """A uniform prior on a periodic parameter, with no boundary where it wraps.

    Parameters
    ----------
    period : float, default 360.0
        Period (degrees). Use 180 for an axis.
    low : float, default 0.0
        Best fits are reported in [`low`, `low` + `period`).
    """

    kind = "angle"
    period: Any = 360.0
    low: Any = 0.0

    def _get_columns(self) -> Columns:
        return self.low, np.add(self.low, self.period), ANGLE_RING_WIDTH, 0.0

    def __repr__(self) -> str:
        changed_fields = (f for f in dataclasses.fields(self) if getattr(self, f.name) != f.default)
        return f"Angle({', '.join(f'{f.name}={getattr(self, f.name)}' for f in changed_fields)})"


@dataclass(frozen=True)
class Simplex:
    """The uniform prior on a vector of n fractions that are >= 0 and sum to one.

    Results report the fractions as derived quantities. The free parameter is a vector of n - 1
    uniform numbers, whose name ends in "_breaks".

    Examples
    --------
    >>> fractions = vg.Parameter("fractions", [0.5, 0.3, 0.2])
    >>> scene = vg.System(
    ...     star=vg.PointSource(fractions[0]),
    ...     disk=vg.GaussianDisk(2.0, fractions[1]),
    ...     halo=vg.Resolved(fractions[2]),
    ... )
    >>> best = vg.fit(scene, {"fractions": dist.Simplex()}, vg.simulate(scene, "vlti"))
    >>> best.model.get("fractions").round(1).tolist()
    [0.5, 0.3, 0.2]
    """


@dataclass(frozen=True)
class PerSet:
    """A prior that gives each data set in a list an independent value of the parameter.

    Parameters
    ----------
    prior : Prior or Simplex
        The prior of each value.
    """

    prior: Prior | Simplex

    def convert_units(self, unit: str, name: str = "the parameter") -> PerSet:
        """Convert the Quantities of `prior` to the unit of a parameter.

        Parameters
        ----------
        unit : str
            The parameter's unit, such as "mas". Empty if it is dimensionless.
        name : str, default "the parameter"
            The parameter's name, for error messages.

        Returns
        -------
        PerSet
            An equivalent prior without Quantities.

        Raises
        ------
        VirgilError
            If a Quantity cannot be converted to `unit`.
        """
        if not isinstance(self.prior, Prior):
            return self
        return PerSet(self.prior.convert_units(unit, name))
