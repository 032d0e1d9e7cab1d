"""A `Simplex` prior, as uniform priors on the fractions at which a stick is broken."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from virgil.dist import PerSet, Simplex, Uniform
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Expression, Parameter
from virgil.parameters.expressions.expression import to_operand
from virgil.parameters.paths import build_unknown_path_error

BREAKS_SUFFIX = "_breaks"


class SimplexMaps:
    """The `priors` of a problem, with each `Simplex` replaced by a prior on its breaks.

    `definitions` has the expression of each vector, by path, and `parameters` its breaks, by name.
    """

    def __init__(self, priors: Any, scenes: Sequence[Component]) -> None:
        self.priors = {} if isinstance(priors, Mapping) else priors
        self.definitions: dict[str, Expression] = {}
        self.parameters: dict[str, Parameter] = {}
        for path, prior in priors.items() if isinstance(priors, Mapping) else ():
            is_per_set = isinstance(prior, PerSet)
            if not isinstance(prior.prior if is_per_set else prior, Simplex):
                self.priors[path] = prior
                continue
            if path not in (values := scenes[0].parameters()):
                raise build_unknown_path_error(path, values)
            name = path.replace(".", "_") + BREAKS_SUFFIX
            self.parameters[name] = Parameter(name, _compute_breaks(path, values[path]))
            self.definitions[path] = _build_fractions(self.parameters[name])
            self.priors[name] = PerSet(Uniform(0, 1)) if is_per_set else Uniform(0, 1)

    def compute_fractions(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Each vector, by path, given the `values` of the breaks."""
        return {
            path: _build_fractions(Parameter(name, values[name])).evaluate()
            for path, name in zip(self.definitions, self.parameters, strict=True)
        }


def _compute_breaks(path: str, fractions: Any) -> np.ndarray:
    if np.ndim(fractions) != 1 or len(fractions) < 2:
        raise VirgilError(
            f"a Simplex prior needs a vector of 2 or more, but {path!r} is {fractions}"
        )
    if fractions.min() < 0 or abs(fractions.sum() - 1) > 1e-6:
        raise VirgilError(
            f"{path!r} has a Simplex prior, so it must start at values >= 0 that sum to 1, "
            f"got {fractions.tolist()}"
        )
    remainders = np.cumsum(fractions[::-1])[::-1]
    ratios = np.divide(
        remainders[1:], remainders[:-1], out=np.ones(len(fractions) - 1), where=remainders[:-1] > 0
    )
    return 1 - ratios ** np.arange(len(ratios), 0, -1)


def _build_fractions(breaks: Parameter) -> Expression:
    """Each fraction of the remainder is the Beta(1, n) quantile of a uniform break."""
    fractions: list[Any] = []
    remainder: Any = 1.0
    for k, quantile in enumerate(breaks):
        next_remainder = remainder * (1 - quantile) ** (1 / (len(breaks.value) - k))
        fractions.append(remainder - next_remainder)
        remainder = next_remainder
    return to_operand([*fractions, remainder])
