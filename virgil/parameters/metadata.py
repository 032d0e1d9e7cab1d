"""The annotations that declare a field's kind, unit and role, and their parser.

Aliases nest and combine with unions, as in `Setting[Mas | None]`. A derived quantity declares its
unit by an annotation with no value, as in `t_peri: ClassVar[Mjd]`.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator
from types import NoneType
from typing import (
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    TypeAliasType,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from numpy.typing import NDArray

from .paths import Branch

Kind = enum.Enum("Kind", "SCALAR VECTOR MATRIX INTEGER SMOOTHNESS PART OTHER")
"""How a field's value is validated and stored; see `validation.coerce_value`."""
DIMENSION_COUNTS = {Kind.SCALAR: 0, Kind.VECTOR: 1, Kind.MATRIX: 2}

Role = enum.Enum("Role", "SETTING INLINE WAVELENGTH RADIAL")
"""See the aliases `Setting`, `Children`, `Wavelength` and `RadialFormula`."""

ProcessRole = enum.Enum("ProcessRole", "LATENT SIGMA ELL ELL_THETA")
"""A field's role in a Gaussian process. All but `LATENT` are hyperparameters."""


class Unit(NamedTuple):
    """A unit that `convert_units` accepts."""

    name: str


type FloatArray = NDArray[np.float64]
type ComplexArray = NDArray[np.complex128]

type Vector = Annotated[Any, Kind.VECTOR]
"""A 1-D array of parameters."""
type Matrix = Annotated[Any, Kind.MATRIX]
"""A 2-D array of parameters."""
type Part = Annotated[Any, Kind.PART]
"""A node, number, array or string, a tuple or dict of them, or None. Its numbers are parameters."""
type Children = Annotated[Part, Role.INLINE]
"""A dict whose keys replace the field's name in paths: "star.diam", not "components.star.diam"."""
type Setting[T] = Annotated[T, Role.SETTING]
"""A field that has no path, and so cannot be fitted."""
type RadialFormula = Annotated[Any, Kind.SCALAR, Role.RADIAL]
"""A number, or an expression that may use `RADIUS`."""
type Smoothness = Setting[Annotated[float, Kind.SMOOTHNESS]]
"""The order ν of a Matérn process: 0.5, 1.5, 2.5, or infinity for the squared exponential."""

type Mas = Annotated[float, Unit("mas")]
type Degrees = Annotated[float, Unit("deg")]
type Metres = Annotated[float, Unit("m")]
type Kelvin = Annotated[float, Unit("K")]
type Days = Annotated[float, Unit("d")]
type Speed = Annotated[float, Unit("km/s")]
type Mjd = Annotated[float, Unit("MJD")]
type Wavelength[T] = Annotated[T, Unit("m"), Role.WAVELENGTH]
"""In metres and range-checked. A Quantity may also be a frequency, a wavenumber or an energy."""

type Latent[T] = Annotated[T, ProcessRole.LATENT]
type ProcessSigma = Annotated[float, ProcessRole.SIGMA]
type CorrelationLength[T] = Annotated[T, Unit("mas"), ProcessRole.ELL]
type AzimuthalLength[T] = Annotated[T, ProcessRole.ELL_THETA]


@dataclasses.dataclass(frozen=True, slots=True)
class FieldMetadata:
    """What an annotation declares. `label` names the field in error messages."""

    label: str
    kind: Kind
    unit: str
    node_types: tuple[type[Branch], ...]
    process_role: ProcessRole | None
    is_optional: bool
    is_setting: bool
    is_inline: bool
    is_wavelength: bool
    is_radial: bool

    @property
    def accepts_spectrum(self) -> bool:
        """Whether the field can hold a spectrum."""
        return any(cls._is_spectrum for cls in self.node_types)


def parse_annotation(annotation: Any, label: str = "") -> FieldMetadata:
    """Return the metadata that `annotation` declares."""
    items = list(_flatten_annotation(annotation))
    by_type = {type(item): item for item in items}
    default_kind = Kind.SCALAR if float in items else Kind.INTEGER if int in items else Kind.OTHER
    return FieldMetadata(
        label=label,
        kind=by_type.get(Kind, default_kind),
        unit=by_type.get(Unit, Unit("")).name,
        node_types=tuple(x for x in items if isinstance(x, type) and issubclass(x, Branch)),
        process_role=by_type.get(ProcessRole),
        is_optional=NoneType in items,
        is_setting=Role.SETTING in items,
        is_inline=Role.INLINE in items,
        is_wavelength=Role.WAVELENGTH in items,
        is_radial=Role.RADIAL in items,
    )


def _flatten_annotation(annotation: Any) -> Iterator[Any]:
    """Yield the types and the markers in `annotation`, expanding aliases and unions."""
    origin = get_origin(annotation) or annotation
    if isinstance(origin, TypeAliasType):
        yield from _flatten_annotation(origin.__value__)
    elif origin not in (Annotated, Union, ClassVar):
        yield annotation
        return
    for argument in get_args(annotation):
        yield from _flatten_annotation(argument)


def _cache_by_class[F: Callable](function: F) -> F:
    """`functools.cache`, retyped: mypy rejects a class that defines `__hash__` as an argument."""
    return cast(F, functools.cache(function))


@_cache_by_class
def get_metadata(cls: type, name: str) -> FieldMetadata:
    """Return the metadata of the field or derived quantity `name`; the defaults if undeclared."""
    annotation = get_type_hints(cls, include_extras=True).get(name)
    return parse_annotation(annotation, f"{cls.__name__}.{name}")


@_cache_by_class
def get_field_metadata(cls: Any) -> dict[str, FieldMetadata]:
    """Return the metadata of each field of the dataclass `cls`, by name."""
    return {
        field.name: parse_annotation(field.type, f"{cls.__name__}.{field.name}")
        for field in dataclasses.fields(cls)
    }
