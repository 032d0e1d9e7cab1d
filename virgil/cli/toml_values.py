"""Convert TOML tables to nodes, priors and arguments without evaluating code."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from virgil import (
    ImageCube,
    JuliaShape,
    Parameter,
    TabulatedSpectrum,
    VirgilError,
    dist,
    julia_shape,
)
from virgil.parameters.expressions.text import parse_expression
from virgil.parameters.metadata import DIMENSION_COUNTS, get_field_metadata
from virgil.parameters.node import Node

PRIOR_TYPES = {
    name: getattr(dist, name) for name in dist.__all__ if name not in ("PerSet", "Prior")
}
MAX_ZEROS_SIZE = 10_000_000
FILE_READERS: dict[Any, Any] = {
    ImageCube: ImageCube.from_fits,
    TabulatedSpectrum: TabulatedSpectrum.from_table,
}
"""The constructors of the nodes whose tables can have the key `file`."""


class KeyedError(VirgilError):
    """An error whose message starts with the invalid TOML key."""


@contextmanager
def prefix_errors_with_key(key: str) -> Iterator[None]:
    """Re-raise the block's input errors as `KeyedError`, with `key` before the message."""
    try:
        yield
    except KeyedError:
        raise
    except (TypeError, ValueError, OverflowError, OSError, EOFError) as error:
        raise KeyedError(f"{key}: {error}") from None


def _format_suggestion(name: Any, valid_names: Iterable[str]) -> str:
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(str(name).lower(), names_by_lowercase, 1)
    return f"Did you mean {names_by_lowercase[matches[0]]}? " if matches else ""


def check_type(value: Any, key: str, expected_type: Any, description: str) -> None:
    """Raise `KeyedError` unless the `value` at `key` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise KeyedError(f"{key}: must be {description}, got {value!r}")


def validate_table(value: Any, key: str, valid_keys: Iterable[str] | None = None) -> dict[str, Any]:
    """Return a copy of `value`, which must be a table whose keys are all in `valid_keys`."""
    check_type(value, key, dict, "a table")
    names = list(value if valid_keys is None else valid_keys)
    for name in value:
        if name not in names:
            raise KeyedError(
                f"{f'{key}.{name}'.lstrip('.')}: unknown key. {_format_suggestion(name, names)}"
                f"Valid keys: {', '.join(names) or 'none'}."
            )
    return dict(value)


def get_keyword_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of `function` that can be passed by keyword."""
    parameters = inspect.signature(function).parameters
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return {name: parameter for name, parameter in parameters.items() if parameter.kind in kinds}


def _accepts_any_keyword(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def call_with_table(function: Callable[..., Any], table: Any, key: str, *args: Any) -> Any:
    """Return `function(*args, **table)`, where `table` is the value at `key`."""
    parameters = dict(list(get_keyword_parameters(function).items())[len(args) :])
    arguments = validate_table(table, key, None if _accepts_any_keyword(function) else parameters)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise KeyedError(f"{key}.{name}: missing; {function.__name__} requires it")
    with prefix_errors_with_key(key):
        return function(*args, **arguments)


def _pop_type(table: dict[str, Any], key: str, types: dict[str, Any]) -> Any:
    name = table.pop("type", None)
    if not isinstance(name, str) or name not in types:
        problem = "missing" if name is None else f"{name!r} is unknown"
        suggestion = _format_suggestion(name, types) if name else ""
        raise KeyedError(
            f"{key}.type: {problem}. {suggestion}Valid types: {', '.join(sorted(types))}."
        )
    return types[name]


def _reject_booleans(table: dict[str, Any], key: str) -> None:
    for name, value in table.items():
        if isinstance(value, bool):
            raise KeyedError(f"{key}.{name}: must not be a boolean, got {str(value).lower()}")


def build_prior(value: Any, key: str) -> dist.Prior | dist.PerSet:
    """Build the prior that a table such as `{type = "Uniform", low = 0, high = 1}` describes."""
    check_type(value, key, dict, 'a table such as { type = "Uniform", low = 0, high = 1 }')
    table = dict(value)
    prior_type, per_set = _pop_type(table, key, PRIOR_TYPES), table.pop("per_set", False)
    check_type(per_set, f"{key}.per_set", bool, "true or false")
    _reject_booleans(table, key)
    prior = call_with_table(prior_type, table, key)
    return dist.PerSet(prior) if per_set else prior


def _list_numeric_fields(node_type: Any, fields: dict[str, Any]) -> list[str]:
    """The names of the `fields` in which a string is an expression, and not a setting."""
    if not inspect.isclass(node_type):  # a Julia shape, whose strings may be settings
        return [name for name in fields if node_type.kinds.get(name, True) is not None]
    metadata = get_field_metadata(node_type)
    return [
        name
        for name, value in fields.items()
        if name not in metadata
        or (metadata[name].kind in DIMENSION_COUNTS and not metadata[name].is_setting)
        or (metadata[name].unit and isinstance(value, dict))
    ]


def build_parameter(name: str, value: Any, key: str) -> Parameter:
    """Build a named parameter from its value, or from a table of `value` and `unit`."""
    table = value if isinstance(value, dict) else {"value": value}
    _reject_booleans(table, key)
    return call_with_table(Parameter, table, key, name)


class NodeReader(NamedTuple):
    """Builds nodes from tables. Relative paths are resolved against `directory`."""

    directory: Path
    allow_julia: bool
    parameters: Mapping[str, Parameter] = MappingProxyType({})
    """The named parameters that expressions can use."""

    def resolve_path(self, name: Any, key: str) -> Path:
        """Return the path for the file name at `key`."""
        if not isinstance(name, str) or not name:
            raise KeyedError(f"{key}: must be a file name string, got {name!r}")
        return self.directory / Path(name).expanduser()

    def build_node(self, value: Any, key: str) -> Node:
        """Build the node of a table that has a `type`."""
        table = validate_table(value, key)
        node_type = _pop_type(table, key, Node.types)
        if node_type is JuliaShape:
            node_type = self._load_julia_shape(table, f"{key}.julia_file")
        elif _accepts_any_keyword(node_type):
            for name, child in table.items():  # the children of a System or a Sum
                if isinstance(child, dict) and name not in get_keyword_parameters(node_type):
                    _pop_type(dict(child), f"{key}.{name}", Node.types)
        if inspect.isclass(node_type):
            _reject_booleans(table, key)
        if "file" in table and node_type in FILE_READERS:
            return self._read_node(node_type, table, key)
        fields = {name: self.convert_value(item, f"{key}.{name}") for name, item in table.items()}
        for name in _list_numeric_fields(node_type, fields):
            fields[name] = self.parse_expressions(fields[name], f"{key}.{name}")
        return call_with_table(node_type, fields, key)

    def _read_node(self, node_type: Any, table: dict[str, Any], key: str) -> Node:
        """Read the node in the table's `file`; a cube can have a list of files."""
        names, file_key = table.pop("file"), f"{key}.file"
        if isinstance(names, list) and node_type is ImageCube:
            source: Any = [self.resolve_path(name, file_key) for name in names]
        else:
            source = self.resolve_path(names, file_key)
        options = {name: self.convert_value(item, f"{key}.{name}") for name, item in table.items()}
        fields = {name: x for name, x in options.items() if name in get_field_metadata(node_type)}
        for name in _list_numeric_fields(node_type, fields):
            options[name] = self.parse_expressions(options[name], f"{key}.{name}")
        return call_with_table(FILE_READERS[node_type], options, key, source)

    def parse_expressions(self, value: Any, key: str) -> Any:
        """Parse a string, or each string of an array or a table, as an expression."""
        if isinstance(value, list):
            return [self.parse_expressions(item, f"{key}[{k}]") for k, item in enumerate(value)]
        if isinstance(value, dict):
            return {name: self.parse_expressions(x, f"{key}.{name}") for name, x in value.items()}
        with prefix_errors_with_key(key):
            return parse_expression(value, self.parameters) if isinstance(value, str) else value

    def convert_value(self, value: Any, key: str) -> Any:
        """Convert a field: a node, an array (`{zeros = shape}`, `{file = "x.npy"}`) or a scalar."""
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            return [self.convert_value(item, f"{key}[{index}]") for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if str(value.get("type")) in PRIOR_TYPES:
            raise KeyedError(f"{key}: must be the initial value; priors belong in [priors]")
        if "type" in value:
            return self.build_node(value, key)
        with prefix_errors_with_key(key):
            if list(value) == ["zeros"]:
                size = math.prod(np.ravel(value["zeros"]).tolist())
                if size > MAX_ZEROS_SIZE:
                    raise VirgilError(f"zeros must have size <= {MAX_ZEROS_SIZE:,}, got {size:,}")
                return np.zeros(value["zeros"])
            if list(value) == ["file"]:
                with self.resolve_path(value["file"], f"{key}.file").open("rb") as file:
                    return np.lib.format.read_array(file, allow_pickle=False)
        return {name: self.convert_value(item, f"{key}.{name}") for name, item in value.items()}

    def _load_julia_shape(self, table: dict[str, Any], key: str) -> Any:
        file = self.resolve_path(table.pop("julia_file", None), key)
        if not self.allow_julia:
            raise KeyedError(
                f"{key}: {file} is code, which is not run by default. "
                "Review it, then pass --allow-julia."
            )
        with prefix_errors_with_key(key):
            return julia_shape(file, table.pop("julia_name", None))
