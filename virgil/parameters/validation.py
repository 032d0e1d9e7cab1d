"""Validation of arguments and field values, and their conversion to a canonical form."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.units import convert_units

from .expressions.expression import CALLABLE_ADVICE, contains_expression, to_operand
from .metadata import DIMENSION_COUNTS, FieldMetadata, Kind
from .paths import Branch


def to_float_array(value: Any, label: str, copy: bool = True, *, unit: str = "") -> np.ndarray:
    """Convert `value` to an array of finite floats, and any Quantity in it to `unit`."""
    value = convert_units(value, unit, label)
    try:
        array = np.asarray(value).astype(float, casting="same_kind", copy=copy)
    except TypeError, ValueError:
        raise VirgilError(f"{label} must be a real number or array, got {value!r}") from None
    if not np.isfinite(array).all():
        raise VirgilError(f"{label} must be finite, got {array[~np.isfinite(array)][0]}")
    return array


def to_integer(
    value: Any, label: str, minimum: float = -math.inf, maximum: float = math.inf
) -> int:
    """Return `value` as an int, after checking its type and its inclusive bounds."""
    if not isinstance(value, int | np.integer):
        raise VirgilError(f"{label} must be an integer, got {value!r}")
    if not minimum <= value <= maximum:
        raise VirgilError(f"{label} must be between {minimum} and {maximum}, got {value}")
    return int(value)


def coerce_value(value: Any, field: FieldMetadata) -> Any:
    """Validate `value`, and return it in the form in which `field` is stored."""
    if (value is None and field.is_optional) or isinstance(value, field.node_types):
        return value
    kind, label = field.kind, field.label
    if callable(value) and not isinstance(value, Branch):
        raise VirgilError(f"{label} cannot be {value!r}. {CALLABLE_ADVICE}")
    if kind is not Kind.PART and contains_expression(value):
        if field.is_setting or kind not in DIMENSION_COUNTS:
            raise VirgilError(f"{label} is not a parameter, so it cannot be the expression {value}")
        return to_operand(value, label)
    if kind is Kind.PART:
        return _freeze_value(value, label)
    if kind is Kind.INTEGER:
        return to_integer(value, label)
    if kind is Kind.SMOOTHNESS:
        if np.ndim(value) or value not in (0.5, 1.5, 2.5, math.inf):
            raise VirgilError(f"{label} must be 0.5, 1.5, 2.5 or inf, got {value!r}")
        return float(value)
    if field.node_types and (kind is Kind.OTHER or isinstance(value, Branch)):
        names = [cls.__name__ for cls in field.node_types]
        names += [] if kind is Kind.OTHER else [kind.name.lower()]
        raise VirgilError(f"{label} must be a {' or '.join(names)}, got {value!r}")
    if kind is Kind.OTHER:
        return value
    array = to_float_array(value, label)
    array = np.atleast_1d(array) if kind is Kind.VECTOR else array
    if array.ndim != (ndim := DIMENSION_COUNTS[kind]):
        expected = f"{ndim}-D array" if ndim else "scalar"
        raise VirgilError(f"{label} must be a {expected}, got shape {array.shape}")
    return _freeze_array(array)


def _freeze_value(value: Any, label: str) -> Any:
    if value is None or isinstance(value, Branch | str):
        return value
    if isinstance(value, Mapping):
        return {name: _freeze_value(item, label) for name, item in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(item, Branch) for item in value):
        return tuple(_freeze_value(item, label) for item in value)
    if callable(value):
        raise VirgilError(f"{label} cannot hold {value!r}. {CALLABLE_ADVICE}")
    if contains_expression(value):
        return to_operand(value, label)
    return _freeze_array(to_float_array(value, label))


def _freeze_array(array: np.ndarray) -> np.ndarray | float:
    array.flags.writeable = False
    return array if array.ndim else float(array)
