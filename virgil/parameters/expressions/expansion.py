"""Expansion of expressions to scalars whose leaves are the entries of a scene's flat vector.

An expanded scalar is a float or an `Expression`. Its leaves are variables, `slot(path, offset)` and
`spectrum(node)`. The path of a named parameter's slot is its name after `NAME_PREFIX`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil import core
from virgil.errors import VirgilError

from ..paths import Branch, apply_changes, build_unknown_path_error, get_children, walk_tree
from .expression import VARIABLE_NAMES, Expression, Parameter, Reference, to_operand
from .program import compile_program

NAME_PREFIX = "$"
VARIABLE_ARGUMENTS = dict(zip(VARIABLE_NAMES, ("wavel", "mjd", "radius"), strict=True))


class Expander:
    """Resolves references against `root`. `derived` has the expressions of further paths."""

    def __init__(self, root: Any, derived: Mapping[str, Expression] | None = None) -> None:
        self.root, self.derived = root, derived or {}
        self.parameters = {} if root is None else dict(root._named_parameters)
        self.slot_values: dict[Expression, float] = {}
        self._cache: dict[Expression, np.ndarray] = {}
        self._open_paths: list[str] = []

    def expand(self, value: Any) -> np.ndarray:
        """The expanded scalars of an expression or a constant, in an object array of its shape."""
        if not isinstance(value, Expression):
            return np.asarray(value, dtype=float).astype(object)
        if value not in self._cache:
            self._cache[value] = _to_object_array(self._expand_operation(value))
        return self._cache[value]

    def expand_field(self, path: str, expression: Expression) -> np.ndarray:
        """`expand` the `expression` at `path`, which it must not depend on."""
        if path in self._open_paths:
            cycle = " -> ".join([*self._open_paths[self._open_paths.index(path) :], path])
            raise VirgilError(f"the expressions form a cycle: {cycle}")
        self._open_paths.append(path)
        try:
            return self.expand(expression)
        finally:
            self._open_paths.pop()

    def _expand_operation(self, expression: Expression) -> Any:
        name, arguments = expression.operation, expression.arguments
        if isinstance(expression, Parameter):
            parameter = self.parameters.setdefault(expression.name, expression)
            return self._build_slots(NAME_PREFIX + parameter.name, parameter.value)
        if isinstance(expression, Reference):
            return self._expand_reference(expression.path)
        if name in ("slot", "spectrum", *VARIABLE_NAMES):
            return expression
        try:
            if name == "index":
                return self.expand(arguments[0])[arguments[1]]
            operands = [self.expand(argument) for argument in arguments]
            if name == "array":
                return np.stack(operands)
            table = _build_table(*operands[1:]) if name == "interp" else ()
            broadcast = np.broadcast(*operands[: 1 if table else None])
        except VirgilError:
            raise
        except (IndexError, ValueError) as error:
            raise VirgilError(f"the shapes in {expression} do not match: {error}") from None
        scalars = np.empty(broadcast.shape, object)
        scalars.ravel()[:] = [Expression(name, (*items, *table)) for items in broadcast]
        return scalars

    def _expand_reference(self, path: str) -> Any:
        if path in self.parameters:
            return self.expand(self.parameters[path])
        if self.root is None:
            raise VirgilError(f"Reference({path!r}) needs a scene, got scene=None")
        value = self.root
        for name in path.split("."):
            value = get_children(value).get(name)
        if value is None and path in self.derived:
            return self.expand(self.derived[path])
        if value is None:
            raise build_unknown_path_error(path, [*self.root.paths(), *self.derived])
        return self._expand_value(path, value)

    def _expand_value(self, path: str, value: Any) -> Any:
        if isinstance(value, Expression):
            return self.expand_field(path, value)
        if isinstance(value, float | np.ndarray):
            return self._build_slots(path, value)
        if not (isinstance(value, Branch) and value._is_spectrum):
            raise VirgilError(
                f"Reference({path!r}) must name a number, an array or a spectrum, "
                f"got a {type(value).__name__}"
            )
        changes = [
            (
                name.split("."),
                pack_scalars(_to_object_array(self._expand_value(f"{path}.{name}", x))),
            )
            for name, x in walk_tree(value)
            if isinstance(x, Expression | float) or (isinstance(x, np.ndarray) and x.size)
        ]
        return Expression("spectrum", (apply_changes(value, changes),))

    def _build_slots(self, path: str, value: Any) -> np.ndarray:
        numbers = np.ravel(value, order="F").tolist()
        slots = np.empty(len(numbers), object)
        slots[:] = [Expression("slot", (path, offset)) for offset in range(len(numbers))]
        self.slot_values.update(zip(slots, numbers, strict=True))
        return slots.reshape(np.shape(value), order="F")

    def fold(self, scalar: Any, variables: Mapping[str, float]) -> Any:
        """An expanded `scalar` with numbers in place of its slots and of `variables`."""
        if not isinstance(scalar, Expression):
            return scalar
        if scalar.variables <= variables.keys():
            return float(self.evaluate([scalar], variables)[0])
        if scalar.operation == "spectrum":
            return Expression("spectrum", (self.fold_fields(scalar.arguments[0], variables),))
        operands = [self.fold(x, variables) for x in scalar.arguments]
        if scalar.operation == "interp":
            count = len(operands) // 2
            operands[1:] = to_operand(operands[1 : count + 1]), to_operand(operands[count + 1 :])
        return Expression(scalar.operation, tuple(operands))

    def fold_fields(self, node: Any, variables: Mapping[str, float]) -> Any:
        """`node` with every expression folded, to a number if it needs no other variable."""
        changes = []
        for path, expression in node._expressions.items():
            scalars = self.expand(expression).copy()
            scalars.flat = [self.fold(scalar, variables) for scalar in scalars.flat]
            changes.append((path.split("."), pack_scalars(scalars)))
        return apply_changes(node, changes)

    def evaluate(self, scalars: Any, variables: Mapping[str, Any]) -> np.ndarray:
        """The values of expanded `scalars`, along a last axis after the shape of `variables`."""
        spec, inputs = compile_program(scalars)
        shape = np.broadcast_shapes(*map(np.shape, variables.values()))
        table = np.empty((*shape, len(inputs)))
        for index, leaf in enumerate(inputs):
            if missing := leaf.variables - variables.keys():
                name = min(missing)
                raise VirgilError(f"an expression of {name} needs {VARIABLE_ARGUMENTS[name]}")
            if leaf.operation == "spectrum":
                times = {
                    name: x for name, x in variables.items() if name == "MJD" and not np.ndim(x)
                }
                spectrum = self.fold_fields(leaf.arguments[0], times)
                table[..., index] = spectrum(variables["WAVELENGTH"])
            else:
                table[..., index] = variables.get(leaf.operation, self.slot_values.get(leaf))
        rows = table.reshape(int(np.prod(shape)), len(inputs))
        return core.evaluate_program(spec, rows).reshape(*shape, len(scalars))


def _build_table(nodes: np.ndarray, values: np.ndarray) -> tuple[Any, ...]:
    if nodes.ndim != 1 or nodes.shape != values.shape or not nodes.size:
        raise ValueError(f"xp and fp have the shapes {nodes.shape} and {values.shape}")
    return (*nodes, *values)


def _to_object_array(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    array = np.empty((), object)
    array[()] = value
    return array


def pack_scalars(scalars: np.ndarray) -> Any:
    """The inverse of `Expander.expand`: one expression, number or array."""
    return to_operand(scalars.tolist(), "the value of an expression")


def evaluate_expression(expression: Expression, scene: Any, variables: Mapping[str, Any]) -> Any:
    """See `Expression.evaluate`. Variables that are None are not given."""
    expander = Expander(scene)
    scalars = expander.expand(expression)
    arrays = {name: to_operand(x, name) for name, x in variables.items() if x is not None}
    values = expander.evaluate(scalars.ravel(), arrays)
    return values.reshape(values.shape[:-1] + scalars.shape)[()]


def fold_expressions[N](node: N, **variables: float) -> N:
    """`node` without named parameters or references, and with `variables` (such as MJD) set."""
    return Expander(node).fold_fields(node, variables) if node._expressions else node  # type: ignore[attr-defined]
