"""Compilation of scalar expressions for the interpreter in julia/src/scene/expressions/."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .expression import VARIABLE_NAMES, Expression

LEAF_OPERATIONS = ("slot", "spectrum", *VARIABLE_NAMES)


class Program(NamedTuple):
    """The `spec` for Julia, and the subexpressions that it reads, the spectra last."""

    spec: dict[str, Any]
    inputs: list[Expression]


def compile_program(outputs: Iterable[Any], variable: str | None = None) -> Program:
    """Compile expanded scalars. A repeated subexpression is computed once.

    With a `variable`, the largest subexpressions that do not depend on it are the inputs. Otherwise
    the leaves are.
    """
    inputs: dict[Expression, None] = {}
    constants: dict[float, None] = {}
    operations: dict[Expression, None] = {}

    def visit(value: Any) -> None:
        if not isinstance(value, Expression):
            constants[value] = None
        elif value.operation == variable or value in operations:
            return
        elif value.operation in LEAF_OPERATIONS or (variable and variable not in value.variables):
            inputs[value] = None
        else:
            for argument in value.arguments:
                visit(argument)
            operations[value] = None

    outputs = list(outputs)
    for output in outputs:
        visit(output)
    ordered_inputs = sorted(inputs, key=lambda x: x.operation == "spectrum")
    contents = [variable and Expression(variable), *ordered_inputs, *constants, *operations]
    registers = {value: index for index, value in enumerate(contents)}

    def get_registers(values: Iterable[Any]) -> np.ndarray:
        return np.array([registers[value] for value in values], dtype=np.int64)

    spec = {
        "input_count": len(inputs),
        "constants": np.array(list(constants), dtype=float),
        "instructions": [[x.operation, get_registers(x.arguments)] for x in operations],
        "outputs": get_registers(outputs),
    }
    return Program(spec, ordered_inputs)
