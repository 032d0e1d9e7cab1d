"""An inequality between parameters."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from virgil import core
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Inequality, Parameter
from virgil.parameters.expressions.expression import collect_parameters
from virgil.parameters.expressions.text import parse_expression
from virgil.runtime import Handle

from .scene_expression import SceneExpression, bind_expression


@dataclass(frozen=True)
class Constraint:
    """An inequality that the parameters must satisfy, which joins the list of data.

    Fits and samplers reject every step that violates it, and the start must satisfy it. It
    truncates the priors, which evidences normalise again.

    Parameters
    ----------
    inequality : Inequality or str
        A comparison of expressions by ``<``, ``<=``, ``>`` or ``>=``, or its text.

    Raises
    ------
    VirgilError
        If `inequality` is not a comparison of expressions.

    Examples
    --------
    >>> print(vg.Constraint(vg.Reference("b.diam") < vg.Reference("a.diam")).inequality)
    b.diam < a.diam
    """

    inequality: Any

    scene_index = 0
    """The index of the scene that the constraint evaluates, in `Posterior.scenes`."""

    def __post_init__(self) -> None:
        if isinstance(self.inequality, str):
            vars(self)["inequality"] = parse_expression(self.inequality)
        if not isinstance(self.inequality, Inequality):
            raise VirgilError(
                'Constraint takes a comparison, such as Reference("b.diam") < 2, '
                f"got {self.inequality!r}"
            )

    def _get_parameters(self) -> dict[str, Parameter]:
        return collect_parameters([self.inequality.get_margin()])

    def _bind(self, scenes: Sequence[Component], parameters: dict[str, Parameter]) -> Self:
        margin = bind_expression(self.inequality.get_margin(), scenes, parameters, "a Constraint")
        bound = copy.copy(self)
        vars(bound).update(scene_index=margin.scene_index, _margin=margin)
        return bound

    def _get_margin(self) -> SceneExpression:
        return vars(self)["_margin"]

    def _build_handle(self) -> Handle:
        return core.build_constraint_term(str(self.inequality), self._get_margin().build_handle())
