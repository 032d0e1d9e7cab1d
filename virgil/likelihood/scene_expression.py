"""Expressions of a whole scene, as measurements, constraints and derived quantities use them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from virgil import core
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Expression, Inequality, Parameter, Reference
from virgil.parameters.expressions.expansion import Expander
from virgil.parameters.expressions.expression import CALLABLE_ADVICE
from virgil.parameters.expressions.program import compile_program
from virgil.parameters.expressions.text import parse_expression
from virgil.runtime import Handle

from .offsets import POLAR_UNITS, build_polar_expressions, list_offset_paths


class SceneExpression(NamedTuple):
    """An expression that is expanded for the scene `scene_index`, as scalars of this `shape`."""

    scene_index: int
    scalars: list[Any]
    shape: tuple[int, ...]

    def build_handle(self, index: int | None = None) -> Handle:
        """Build the Julia `SceneExpression` of one scalar, or of all."""
        spec, inputs = compile_program(self.scalars if index is None else [self.scalars[index]])
        return core.build_scene_expression(spec, [list(slot.arguments) for slot in inputs])


def is_path(text: str) -> bool:
    """Whether `text` is a dotted path, and not a formula."""
    return all(name.isidentifier() or name.isdecimal() for name in text.split("."))


def to_expression(value: Any, label: str) -> Expression:
    """Convert a path or the text of an expression to an expression."""
    if isinstance(value, str):
        value = Reference(value) if is_path(value) else parse_expression(value)
    if not isinstance(value, Expression):
        hint = f". {CALLABLE_ADVICE}" if callable(value) else ""
        hint = ". Use a Constraint" if isinstance(value, Inequality) else hint
        raise VirgilError(f"{label} must be an expression or a path, got {value}{hint}")
    return value


def bind_expression(
    expression: Expression,
    scenes: Sequence[Component],
    parameters: dict[str, Parameter],
    label: str,
) -> SceneExpression:
    """Expand `expression` for the first of `scenes` that has its paths.

    `parameters` are the named parameters of the whole problem.
    """
    errors = []
    for index, scene in enumerate(scenes):
        # Julia finds a derived quantity by the path of its slot.
        derived = {x: Expression("slot", (x, 0)) for x in core.get_derived_paths(scene.handle)}
        for path in list_offset_paths(scene):
            derived |= build_polar_expressions(path)
        expander = Expander(scene, derived)
        expander.parameters = parameters | expander.parameters
        try:
            scalars = expander.expand(expression)
        except VirgilError as error:
            errors.append(error)
            continue
        if variables := {x for scalar in scalars.flat for x in getattr(scalar, "variables", ())}:
            raise VirgilError(f"{label} cannot depend on {min(variables)}, but {expression} does")
        return SceneExpression(index, list(scalars.flat), scalars.shape)
    raise errors[0]


def get_expression_unit(
    expression: Expression, scene: Component, parameters: dict[str, Parameter]
) -> str:
    """The unit of a bare `Parameter` or `Reference`; empty for any other expression."""
    if not isinstance(expression, Parameter | Reference):
        return ""
    name = str(expression)
    parent, _, field = name.rpartition(".")
    if field in POLAR_UNITS and parent in list_offset_paths(scene):
        return POLAR_UNITS[field]
    parameter = expression if isinstance(expression, Parameter) else parameters.get(name)
    is_in_scene = parameter is None or name in scene._named_parameters
    return scene.unit(name) if is_in_scene else parameter.unit  # type: ignore[union-attr]
