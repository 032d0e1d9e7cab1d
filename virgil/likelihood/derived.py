"""Quantities that are derived from the parameters by expressions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.models import Component
from virgil.parameters.expressions import Expression, Parameter, Reference
from virgil.runtime import Handle

from .offsets import POLAR_UNITS, build_polar_expressions, find_free_offsets, unwrap_position_angles
from .scene_expression import SceneExpression, bind_expression, get_expression_unit, to_expression
from .variables import Variable

RESERVED_NAMES = ("chain", "draw", "noise")


class Quantity(NamedTuple):
    """The scalar `offset` of an expanded `expression`."""

    expression: SceneExpression
    offset: int
    unit: str = ""
    is_position_angle: bool = False

    def build_term(self) -> tuple[int, Handle]:
        """The scene index and a term whose residual is the quantity: a measurement of 0 ± 1."""
        expression = self.expression.build_handle(self.offset)
        return self.expression.scene_index, core.build_measurement_term(
            "", expression, 0.0, 1.0, 0.0
        )


def to_derived_expressions(derived: Any) -> dict[str, Expression]:
    """Validate the argument `derived`."""
    if not isinstance(derived, Mapping | None):
        raise VirgilError(f"derived must be a dict of expressions, got {derived!r}")
    for name in derived or ():
        if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
            raise VirgilError(f"the name of a derived quantity must be an identifier, got {name!r}")
    return {name: to_expression(x, f"derived[{name!r}]") for name, x in (derived or {}).items()}


def list_quantities(
    expressions: Mapping[str, Expression],
    simplex_paths: Sequence[str],
    scenes: Sequence[Component],
    parameters: dict[str, Parameter],
    variables: Sequence[Variable],
) -> dict[str, Quantity]:
    """By label: the fractions of each simplex, polar offsets, and the user's `expressions`."""
    quantities: dict[str, Quantity] = {}

    def add_elements(name: str, expanded: SceneExpression, unit: str = "") -> None:
        for offset, index in enumerate(np.ndindex(expanded.shape)):
            label = name + (str(list(index)) if index else "")
            quantities[label] = Quantity(expanded, offset, unit)

    def bind_to_scene(expression: Expression, k: int) -> SceneExpression:
        return bind_expression(expression, [scenes[k]], parameters, "")._replace(scene_index=k)

    has_per_set = any(x.per_set and not x.is_noise for x in variables)
    for path in simplex_paths:
        for k in range(len(scenes) if has_per_set else 1):
            add_elements(path + f"[{k}]" * has_per_set, bind_to_scene(Reference(path), k))
    for path, k, suffix, _ in find_free_offsets(scenes, variables):
        pairs = zip(build_polar_expressions(path).items(), POLAR_UNITS.values(), strict=True)
        for (name, expression), unit in pairs:
            quantities[name + suffix] = Quantity(
                bind_to_scene(expression, k), 0, unit, unit == "deg"
            )
    used_names = {*RESERVED_NAMES, *(variable.name for variable in variables)}
    for name, expression in expressions.items():
        if name in used_names:
            raise VirgilError(f"derived[{name!r}] needs another name: {name!r} is in use")
        expanded = bind_expression(expression, scenes, parameters, f"derived[{name!r}]")
        unit = get_expression_unit(expression, scenes[expanded.scene_index], parameters)
        add_elements(name, expanded, unit)
    return quantities


def compute_quantities(
    quantities: Mapping[str, Quantity], likelihood: Handle, vectors: np.ndarray
) -> dict[str, np.ndarray]:
    """Each quantity at the rows of `vectors`, given the `likelihood` of their terms."""
    columns = core.compute_residual_rows(likelihood, vectors).T
    return {
        label: unwrap_position_angles(column) if quantity.is_position_angle else column
        for (label, quantity), column in zip(quantities.items(), columns, strict=True)
    }
