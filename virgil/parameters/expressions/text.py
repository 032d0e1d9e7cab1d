"""Expressions as text, in Python's syntax. Text is parsed, and never evaluated."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError

from .expression import (
    BINARY_FUNCTIONS,
    COMPARISONS,
    UNARY_FUNCTIONS,
    VARIABLE_NAMES,
    Expression,
    Parameter,
    Reference,
    apply_function,
    build_interpolation,
    to_operand,
)

MAX_TEXT_LENGTH = 10_000
OPERATORS: dict[str, Any] = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "divide": ast.Div,
    "power": ast.Pow,
    "greater": ast.Gt,
    "greater_equal": ast.GtE,
    "less": ast.Lt,
    "less_equal": ast.LtE,
}
OPERATOR_NAMES = {operator: name for name, operator in OPERATORS.items()}
FUNCTION_ALIASES = {"abs": "absolute", "compute_planck": "planck"}
FUNCTION_LABELS = {name: alias for alias, name in FUNCTION_ALIASES.items()}
ARGUMENT_COUNTS = dict.fromkeys(UNARY_FUNCTIONS, 1) | dict.fromkeys(BINARY_FUNCTIONS, 2)
ARGUMENT_COUNTS |= {"planck": 2, "interp": 3}


def format_expression(expression: Expression, *, is_python: bool) -> str:
    """Python source for `expression`, or the shorter text that `parse_expression` reads."""

    def convert(value: Any) -> ast.expr:
        if isinstance(value, np.ndarray):
            return ast.List([convert(item) for item in value.tolist()])
        if isinstance(value, list):
            return ast.List([convert(item) for item in value])
        if isinstance(value, float) and math.copysign(1, value) < 0:
            return ast.UnaryOp(ast.USub(), convert(-value))
        if isinstance(value, float):
            return ast.Constant(int(value) if value.is_integer() and value < 1e15 else value)
        if not isinstance(value, Expression):
            return ast.Name(repr(value))
        name = value.operation
        if isinstance(value, Parameter | Reference) and not is_python or name in VARIABLE_NAMES:
            return ast.Name(value.arguments[0] if value.arguments else name)
        operands = [convert(x) for x in value.arguments if not (isinstance(x, str) and not x)]
        if name in OPERATORS:
            return ast.BinOp(operands[0], OPERATORS[name](), operands[1])
        if name == "negative":
            return ast.UnaryOp(ast.USub(), operands[0])
        if name in ("array", "index"):
            return (
                ast.List(operands) if name == "array" else ast.Subscript(operands[0], operands[1])
            )
        if isinstance(value, Parameter | Reference):
            return ast.Call(ast.Name(type(value).__name__), operands)
        prefix = "np." if is_python and name != "planck" else ""
        return ast.Call(ast.Name(prefix + FUNCTION_LABELS.get(name, name)), operands)

    return ast.unparse(convert(expression))


def parse_expression(text: str, parameters: Mapping[str, Parameter] | None = None) -> Any:
    """Parse `text` as an expression, an `Inequality` or a number.

    A name is one of `parameters`, a variable, `pi`, or else a path. Functions may have the prefix
    `np.`. A path may have numeric parts, as in `disk.profile.0.r_in`, inside `Reference("…")`.
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise VirgilError(f"an expression can have {MAX_TEXT_LENGTH} characters, got {len(text)}")
    names = {"pi": math.pi, "np.pi": math.pi} | {x: Expression(x) for x in VARIABLE_NAMES}
    try:
        tree = ast.parse(f"({text.strip()}\n)", mode="eval").body
        return _convert_syntax(tree, names | dict(parameters or {}))
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise VirgilError(f"cannot parse the expression {text!r}: {reason}") from None


def _convert_syntax(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    def apply(name: str, *operands: ast.expr) -> Any:
        values = [_convert_syntax(operand, names) for operand in operands]
        if name in COMPARISONS and not any(isinstance(x, Expression) for x in values):
            raise VirgilError("the comparison involves no parameter")
        return build_interpolation(*values) if name == "interp" else apply_function(name, *values)

    match tree:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return to_operand(float(number))
        case ast.Name() | ast.Attribute() if all(
            map(str.isidentifier, ast.unparse(tree).split("."))
        ):
            path = ast.unparse(tree)
            return names[path] if path in names else Reference(path)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            value = to_operand(_convert_syntax(operand, names))
            return -value if isinstance(sign, ast.USub) else value
        case ast.BinOp(left, operator, right) if type(operator) in OPERATOR_NAMES:
            return apply(OPERATOR_NAMES[type(operator)], left, right)
        case ast.BinOp(_, ast.BitXor(), _):
            raise VirgilError("write a power as **, not ^")
        case ast.Compare(left, [comparison], [right]) if type(comparison) in OPERATOR_NAMES:
            return apply(OPERATOR_NAMES[type(comparison)], left, right)
        case ast.List(items) | ast.Tuple(items):
            return to_operand([_convert_syntax(item, names) for item in items])
        case ast.Subscript(array, ast.Constant(int()) | ast.UnaryOp() as index):
            return Expression(
                "index", (_convert_syntax(array, names), int(ast.literal_eval(index)))
            )
        case ast.Call(ast.Name("Reference"), [ast.Constant(str() as path)], []):
            return Reference(path)
        case ast.Call(function, operands, []):
            label = ast.unparse(function).removeprefix("np.")
            name = FUNCTION_ALIASES.get(label, label)
            if name not in ARGUMENT_COUNTS:
                labels = ", ".join(sorted(FUNCTION_LABELS.get(x, x) for x in ARGUMENT_COUNTS))
                raise VirgilError(f"unknown function {label}; the functions are {labels}")
            if len(operands) != (count := ARGUMENT_COUNTS[name]):
                raise VirgilError(f"{label} takes {count} arguments, got {len(operands)}")
            return apply(name, *operands)
    raise VirgilError(f"{ast.unparse(tree)} is not supported")
