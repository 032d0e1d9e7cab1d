"""The base class of every node in a scene's tree."""

import dataclasses
import functools
import keyword
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.runtime import Handle
from virgil.units import check_wavelengths, convert_units

from .expressions.expression import (
    Expression,
    Parameter,
    collect_parameters,
    substitute_parameters,
)
from .expressions.serialization import SerializedScene
from .metadata import (
    FieldMetadata,
    Kind,
    Part,
    ProcessRole,
    get_field_metadata,
    get_metadata,
    parse_annotation,
)
from .paths import (
    Branch,
    apply_changes,
    build_unknown_path_error,
    get_children,
    walk_tree,
)
from .validation import coerce_value

MAX_REPR_ARRAY_SIZE = 12


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def node[N: Node](cls: type[N]) -> type[N]:
    """Make a `Node` subclass a frozen dataclass that mirrors the Julia type of the same name."""
    cls = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    Node.types[cls.__name__] = cls
    initialize = cls.__init__

    # Not in `__post_init__`: a stored run must load regardless of the values that it contains.
    @functools.wraps(initialize)
    def initialize_and_check(self: Node, /, *arguments: Any, **keywords: Any) -> None:
        initialize(self, *arguments, **keywords)
        self.check_units()

    cls.__init__ = initialize_and_check  # type: ignore[assignment, method-assign]
    return cls


class Node(Branch):
    """An element of a scene's tree: immutable, comparable and picklable.

    A field that has a unit also accepts an astropy Quantity, and stores it converted. Any parameter
    can be an `Expression`.
    """

    types: ClassVar[dict[str, type[Node]]] = {}
    """Every class declared with `node`, by name."""
    _modifies_children = False
    """Whether Julia sets fields of the child components, which must then keep their types."""

    def __post_init__(self) -> None:
        state = self.__dict__
        for name, field in get_field_metadata(type(self)).items():
            value = getattr(self, name)
            if isinstance(value, float) and field.kind is Kind.SCALAR and math.isfinite(value):
                state[name] = float(value)  # fast path
                continue
            if not isinstance(value, Node):
                value = convert_units(value, field.unit, field.label, spectral=field.is_wavelength)
            state[name] = coerce_value(value, field)

    def check_units(self) -> None:
        """Check that wavelengths are plausible values in metres. The constructor calls this.

        Raises
        ------
        VirgilError
            If a value is out of range, as one in microns is.
        """
        for name, field in get_field_metadata(type(self)).items():
            if field.is_wavelength:
                check_wavelengths(getattr(self, name), field.label)

    def fields(self) -> dict[str, Any]:
        """Return the dataclass fields, settings included.

        Returns
        -------
        dict
            The value of each field, by name.
        """
        return {name: getattr(self, name) for name in get_field_metadata(type(self))}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Build a node from the result of `fields`, whatever the constructor's signature.

        Parameters
        ----------
        fields : mapping
            The value of each field, by name.

        Returns
        -------
        Node
            The node. `check_units` is not called.
        """
        instance = object.__new__(cls)
        instance.__dict__.update(fields)
        instance.__post_init__()
        return instance

    def get(self, path: str | Sequence[str]) -> Part:
        """Return the value at a path.

        Parameters
        ----------
        path : str or sequence of str
            A dotted path such as "comp.flux", or several.

        Returns
        -------
        float, numpy.ndarray, Node or list
            The value, or a list with one value for each path.

        Raises
        ------
        VirgilError
            If a path does not exist.
        """
        if not isinstance(path, str):
            return [self.get(item) for item in path]
        if path in self._named_parameters:
            return self._named_parameters[path].value
        value: Any = self
        for name in path.split("."):
            children = get_children(value)
            if name not in children:
                raise build_unknown_path_error(path, self.paths())
            value = children[name]
        return value

    def set(self, path: str | Sequence[str], value: Any) -> Self:
        """Return a copy with the value at a path replaced.

        Parameters
        ----------
        path : str or sequence of str
            A dotted path such as "comp.flux", or several.
        value : float, array_like, Quantity, Node or sequence
            The new value in the parameter's unit, or one value for each path.

        Returns
        -------
        Node
            The modified copy.

        Raises
        ------
        VirgilError
            If a path does not exist, or a value is invalid for its field.

        Examples
        --------
        >>> vg.System(star=vg.UniformDisk(1.0)).set("star.diam", 2.0)
        System(star=UniformDisk(diam=2.0))
        """
        paths, values = ([path], [value]) if isinstance(path, str) else (list(path), list(value))
        if len(paths) != len(values):
            raise VirgilError(f"set got {len(paths)} paths but {len(values)} values")
        self.get(paths)  # raises on an unknown path
        changes = dict(zip(paths, values, strict=True))
        named = {x: changes.pop(x) for x in self._named_parameters if x in changes}
        changes = self._substitute_parameters(named) | changes
        result = apply_changes(self, [(p.split("."), v) for p, v in changes.items()])
        for changed_path in changes:
            if self._get_metadata(changed_path).is_wavelength:
                check_wavelengths(result.get(changed_path), changed_path)
        return result

    @functools.cached_property
    def _expressions(self) -> dict[str, Expression]:
        """The expressions of the tree, by path."""
        return find_expressions(self.children())

    @functools.cached_property
    def _named_parameters(self) -> dict[str, Parameter]:
        parameters = collect_parameters(self._expressions.values())
        for name in parameters.keys() & self.children().keys() if parameters else ():
            if get_children(self.children()[name]):
                raise VirgilError(f"{name!r} names both a Parameter and a part of the scene")
        return parameters

    def _substitute_parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The new expressions, by path, in which the named parameters have these `values`."""
        replacements = {}
        for name, value in values.items():
            old = self._named_parameters[name]
            if not isinstance(value, Expression):
                value = Parameter(name, convert_units(value, self.unit(name), name), old.unit)
                if np.shape(value.value) != np.shape(old.value):
                    raise VirgilError(f"{name} must have the shape {np.shape(old.value)}")
            replacements[name] = value
        expressions = self._expressions.items() if replacements else ()
        return {path: substitute_parameters(x, replacements) for path, x in expressions}

    def children(self) -> dict[str, Any]:
        """Return the values whose path is a single name.

        Returns
        -------
        dict
            The named components and the fields other than settings, by name.
        """
        children: dict[str, Any] = {}
        for name, field in get_field_metadata(type(self)).items():
            if field.is_inline:
                children |= getattr(self, name)
            elif not field.is_setting:
                children[name] = getattr(self, name)
        return children

    def _replace_children(self, children: dict[str, Any]) -> Self:
        fields = self.fields()
        for name, field in get_field_metadata(type(self)).items():
            if field.is_inline:
                fields[name] = {key: children[key] for key in fields[name]}
            elif name in children:
                fields[name] = children[name]
        return self.from_fields(fields)

    def walk(self) -> Iterator[tuple[str, Any]]:
        """Iterate over the tree, parents before their children.

        Returns
        -------
        iterator of (str, object)
            The path and the value of each descendant.
        """
        return walk_tree(self)

    def parameters(self) -> dict[str, Any]:
        """Return every number or array that a fit can vary.

        Returns
        -------
        dict
            The values, by path, and then those of each `Parameter`, by name.
        """
        values = {path: value for path, value in self.walk() if _is_parameter(value)}
        return values | {name: x.value for name, x in self._named_parameters.items()}

    def paths(self) -> list[str]:
        """Return the path of every parameter.

        Returns
        -------
        list of str
            The keys of `parameters`.
        """
        return list(self.parameters())

    def unit(self, path: str) -> str:
        """Return the unit of a parameter or a derived quantity.

        Parameters
        ----------
        path : str
            A dotted path.

        Returns
        -------
        str
            The unit, such as "mas" or "deg". Empty if the value is dimensionless.
        """
        return self._get_metadata(path).unit

    def is_hyperparameter(self, path: str) -> bool:
        """Return whether a parameter scales latents, as a Gaussian process's `sigma` does.

        `sample` fixes hyperparameters while it searches for the mode.

        Parameters
        ----------
        path : str
            A dotted path.

        Returns
        -------
        bool
            True for the standard deviation or a correlation length of a Gaussian process.
        """
        return self._get_metadata(path).process_role not in (None, ProcessRole.LATENT)

    def get_start(self, path: str) -> Part:
        """Return the value from which a fit starts a parameter.

        Parameters
        ----------
        path : str
            A dotted path.

        Returns
        -------
        float or numpy.ndarray
            The current value, unless the parameter's node overrides it, as `Image` does.
        """
        parent_path, _, name = path.rpartition(".")
        if parent_path and isinstance(parent := self.get(parent_path), Node):
            return parent.get_start(name)
        return self.get(path)

    def _get_metadata(self, path: str) -> FieldMetadata:
        """Return the metadata at `path`. An item of a tuple or a dict has that of its field."""
        if path not in self._named_parameters:
            return self._get_field_metadata(path)
        parameter = self._named_parameters[path]
        paths = [key for key, expression in self._expressions.items() if expression == parameter]
        metadata = self._get_field_metadata(paths[0]) if paths else parse_annotation(float, path)
        return dataclasses.replace(metadata, unit=parameter.unit or metadata.unit)

    def _get_field_metadata(self, path: str) -> FieldMetadata:
        parent_path, _, name = path.rpartition(".")
        parent = self.get(parent_path) if parent_path else self
        if isinstance(parent, Node):
            return parent._get_child_metadata(name)
        return self._get_field_metadata(parent_path)

    def _get_child_metadata(self, name: str) -> FieldMetadata:
        return get_metadata(type(self), name)

    def spec(self) -> dict[str, Any]:
        """Serialise the node for Julia.

        Returns
        -------
        dict
            The name of the Julia type under "type", and the serialised fields under "fields".
        """
        if self._expressions:
            return self._serialized.spec
        return self._build_spec({name: _serialize_value(x) for name, x in self.fields().items()})

    def _build_spec(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"type": type(self).__name__, "fields": fields}

    @functools.cached_property
    def _serialized(self) -> SerializedScene:
        return SerializedScene(self)

    @functools.cached_property
    def handle(self) -> Handle:
        """The handle of the node's Julia value."""
        handle = core.build_node(self.spec())
        if not self._expressions:
            return handle
        return core.apply_graph(handle, self._serialized.build_graph(handle))

    def _get_named_children(self) -> dict[str, Any]:
        for name, field in get_field_metadata(type(self)).items():
            if field.is_inline:
                return self.__dict__.get(name, {})
        return {}

    def __getattr__(self, name: str) -> Any:
        if name in (children := self._get_named_children()):
            return children[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._get_named_children()]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_fields, (self.fields(),)

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return False
        return _to_hashable(self.fields()) == _to_hashable(other.fields())

    def __hash__(self) -> int:
        return hash(_to_hashable(self.fields()))

    def __repr__(self) -> str:
        arguments: dict[str, Any] = {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if get_field_metadata(type(self))[field.name].is_inline:
                arguments |= value
            elif _to_hashable(value) != _to_hashable(field.default):
                arguments[field.name] = value
        text = ", ".join(f"{name}={_format_value(value)}" for name, value in arguments.items())
        return f"{type(self).__name__}({text})"


def merge_children(
    cls: type[Node], mapping: Mapping[str, Any] | None, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Merge the children passed to `cls` as a mapping and as keywords, and validate their names."""
    owner = cls.__name__
    if not isinstance(mapping, Mapping | None):
        raise VirgilError(f"{owner} takes its parts by name, as in name=part; got {mapping!r}")
    if duplicates := keywords.keys() & (mapping or ()):
        raise VirgilError(f"{owner} got the name {min(duplicates)!r} twice")
    children = {**(mapping or {}), **keywords}
    if not children:
        raise VirgilError(f"{owner} needs at least one part")
    for name in children:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise VirgilError(f"{name!r} cannot name a part: it must be a Python identifier")
        if hasattr(cls, name) or name in get_field_metadata(cls):
            raise VirgilError(f"{name!r} cannot name a part: it is an attribute of {owner}")
    return children


def find_expressions(children: Mapping[str, Any]) -> dict[str, Expression]:
    """The expressions among `children` and their descendants, by path."""
    expressions = {}
    for name, child in children.items():
        if isinstance(child, Expression):
            expressions[name] = child
        elif isinstance(child, Node | tuple | dict):
            nested = (
                child._expressions
                if isinstance(child, Node)
                else find_expressions(get_children(child))
            )
            expressions |= {f"{name}.{path}": x for path, x in nested.items()}
    return expressions


def _is_parameter(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and value.dtype == float and value.size > 0
    return is_array or isinstance(value, float)


def _serialize_value(value: Any) -> Any:
    if isinstance(value, Node):
        return value.spec()
    if isinstance(value, dict):
        return {"names": list(value), "parts": list(map(_serialize_value, value.values()))}
    return list(map(_serialize_value, value)) if isinstance(value, tuple) else value


def _to_hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return (value.shape, value.tobytes()) if value.size else ()
    if isinstance(value, dict):
        return tuple((name, _to_hashable(item)) for name, item in value.items())
    return tuple(map(_to_hashable, value)) if isinstance(value, tuple) else value


def _format_value(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    is_small = value.size <= MAX_REPR_ARRAY_SIZE
    return repr(value.tolist()) if is_small else f"<array of shape {value.shape}>"
