"""The links from a problem's free parameters to its scenes, for Julia's likelihoods."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from virgil import core
from virgil.models import Component
from virgil.parameters.expressions import Expression, Parameter
from virgil.parameters.expressions.expansion import NAME_PREFIX
from virgil.parameters.expressions.expression import collect_parameters
from virgil.runtime import Handle

from .constraint import Constraint
from .derived import Quantity, compute_quantities, list_quantities
from .variables import Variable


def merge_parameters(
    scenes: Sequence[Component], others: Iterable[Mapping[str, Parameter]]
) -> dict[str, Parameter]:
    """The named parameters of a problem. A scene's value wins, since it may have been set."""
    parameters = {name: x for s in scenes[::-1] for name, x in s._named_parameters.items()}
    return parameters | collect_parameters(
        x for source in others for name, x in source.items() if name not in parameters
    )


@dataclass(frozen=True)
class Linker:
    """Links terms, constraints and derived quantities to `variables`.

    `definitions` are the expressions of the vectors that have a `Simplex` prior, by path.
    """

    scenes: Sequence[Component]
    variables: Sequence[Variable]
    parameters: dict[str, Parameter]
    definitions: Mapping[str, Expression]
    constraints: Sequence[Constraint]
    derived: Mapping[str, Expression]

    def get_targets(self, k: int) -> list[tuple[Variable, str]]:
        """Each variable that sets a path of the scene or the noise `k`, with that path."""
        return [(v, path) for v in self.variables for index, path in v.targets if index == k]

    def link_term(self, k: int, term: Handle, fixed_noise: dict[str, float]) -> core.LinkedTerm:
        """Link a Julia `term` to the scene `k`."""
        scene, links = self.scenes[k], {}
        for variable, path in self.get_targets(k):
            if path in self.parameters:
                parameter = scene._named_parameters.get(path, self.parameters[path])
                shape, path = np.shape(parameter.value), NAME_PREFIX + path
            else:
                shape = () if variable.is_noise else np.shape(scene.get(path))
            links[path] = np.broadcast_to(variable.get_indices(k), shape).ravel(order="F")
        graph = scene._serialized.build_graph(scene.handle, self.parameters, self.definitions)
        return core.LinkedTerm(scene.handle, graph, term, fixed_noise, links)

    def link_constraints(self) -> list[core.LinkedTerm]:
        """The terms that reject parameters which violate a constraint."""
        return [self.link_term(x.scene_index, x._build_handle(), {}) for x in self.constraints]

    @functools.cached_property
    def quantities(self) -> dict[str, Quantity]:
        """The quantities that expressions derive, by label."""
        context = self.scenes, self.parameters, self.variables
        return list_quantities(self.derived, list(self.definitions), *context)

    def compute_quantities(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """Each of `quantities` at the rows of `vectors`."""
        if not self.quantities:
            return {}
        return compute_quantities(self.quantities, self._quantity_likelihood, vectors)

    def compute_margins(self, vectors: np.ndarray) -> np.ndarray:
        """For each row of `vectors`, values that are negative where a constraint is violated."""
        return core.compute_residual_rows(self._margin_likelihood, vectors)

    def find_constraints_below(self, vector: np.ndarray, limits: ArrayLike) -> list[Constraint]:
        """The constraints that have a margin below its entry of `limits` at `vector`."""
        if not self.constraints:
            return []
        owners = [x for x in self.constraints for _ in x._get_margin().scalars]
        is_below = self.compute_margins(vector[None])[0] < np.asarray(limits)
        return list(dict.fromkeys(itertools.compress(owners, is_below)))

    def test_constraints(self, vectors: np.ndarray) -> np.ndarray:
        """Whether each row of `vectors` is valid, and satisfies every constraint."""
        likelihood = self._build_likelihood(self.link_constraints())
        return np.isfinite(core.compute_log_likelihoods(likelihood, vectors))

    @functools.cached_property
    def _quantity_likelihood(self) -> Handle:
        return self._link_quantities(self.quantities.values())

    @functools.cached_property
    def _margin_likelihood(self) -> Handle:
        margins = [constraint._get_margin() for constraint in self.constraints]
        return self._link_quantities(Quantity(x, k) for x in margins for k in range(len(x.scalars)))

    def _link_quantities(self, quantities: Iterable[Quantity]) -> Handle:
        return self._build_likelihood([self.link_term(*x.build_term(), {}) for x in quantities])

    def _build_likelihood(self, terms: list[core.LinkedTerm]) -> Handle:
        return core.build_likelihood(terms, [], sum(x.start.size for x in self.variables))
