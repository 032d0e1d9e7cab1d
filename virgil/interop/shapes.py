"""Shapes that users write in Julia."""

import functools
import hashlib
import inspect
import json
import os
from collections.abc import Mapping
from typing import Any

from virgil import core
from virgil.errors import VirgilError
from virgil.models.component import Component
from virgil.parameters.metadata import (
    Children,
    Degrees,
    FieldMetadata,
    Kelvin,
    Mas,
    Matrix,
    Part,
    Vector,
    Wavelength,
    parse_annotation,
)
from virgil.parameters.node import node
from virgil.parameters.validation import coerce_value
from virgil.runtime import Handle
from virgil.spectra import Flux

from .values import read_julia_source

COMMON_FIELDS = ("flux", "dra", "ddec")

KIND_ANNOTATIONS = {"float": float, "Vector": Vector, "Matrix": Matrix, "Part": Part}
"""The annotation for each kind of field that Julia reports."""

# A `@shape` declares no units, so a field has the unit that its name has in the built-in models.
METADATA_BY_NAME = {
    name: parse_annotation(annotation)
    for annotation, names in [
        (Mas, "dra ddec diam diam_eq fwhm radius width length tip s0 r_in r_out r_ref a_mas"),
        (Mas, "pixel_scale_mas r_min_mas r_max_mas sigma_mas"),
        (Degrees, "inc pa az_pas tilt rotation_deg"),
        (Wavelength[float], "wavel wavel0 line_wavel"),
        (Kelvin, "temperature t_pole"),
    ]
    for name in names.split()
}

_trusted_sources: set[str] = set()
"""The sources that were passed to `julia_shape`. Loading a saved run does not add to it."""


@node
class JuliaShape(Component):
    """A shape written in Julia. Build one with the constructor that `julia_shape` returns.

    It contains its source, and can be pickled to other processes. One that is loaded from a saved
    run does not execute that source until the source is passed to `julia_shape`.

    Parameters
    ----------
    julia_source : str
        Julia source that declares the shape.
    julia_name : str
        Name of the shape's Julia type.
    julia_settings : str
        The fields that are never fitted, as a JSON object.
    parts : dict
        The fields that can be fitted, by name.
    flux : float or Spectrum, default 1.0
        Flux relative to the other components of a `System`.
    dra, ddec : float, default 0.0
        Offset East and North of the phase centre (mas).
    """

    julia_source: str
    julia_name: str
    julia_settings: str
    parts: Children
    flux: Flux = 1.0
    dra: Mas = 0.0
    ddec: Mas = 0.0

    def _build_spec(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self.julia_source not in _trusted_sources:
            raise VirgilError(
                f"{self.julia_name} contains Julia source from a saved run, which is not trusted. "
                "Review the shape's julia_source, and pass it to virgil.julia_shape to allow it."
            )
        parts, common_fields = fields["parts"], {x: fields[x] for x in COMMON_FIELDS}
        fields = dict(zip(parts["names"], parts["parts"], strict=True))
        fields |= json.loads(self.julia_settings) | common_fields
        return {"type": _register_shape(self.julia_source, self.julia_name), "fields": fields}

    def _get_child_metadata(self, name: str) -> FieldMetadata:
        return METADATA_BY_NAME.get(name) or super()._get_child_metadata(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_shape, (self.fields(), self.julia_source in _trusted_sources)

    def __repr__(self) -> str:
        fields = self.parts | json.loads(self.julia_settings)
        fields |= {name: getattr(self, name) for name in COMMON_FIELDS}
        return f"{self.julia_name}({', '.join(f'{k}={v!r}' for k, v in fields.items())})"


def _unpickle_shape(fields: Mapping[str, Any], is_trusted: bool) -> JuliaShape:
    # Unpickling can already execute arbitrary code, so a worker inherits its parent's trust.
    if is_trusted:
        _trusted_sources.add(fields["julia_source"])
    return JuliaShape.from_fields(fields)


@functools.cache
def _register_shape(source: str, name: str) -> str:
    """Register the shape in Julia, and return its key, which is unique to this `source`."""
    key = f"{name}#{hashlib.sha256(source.encode()).hexdigest()}"
    core.register_shape(source, name, key)
    return key


class ShapeConstructor:
    """Builds a `JuliaShape` from its fields, by position or by keyword, as Julia declares them."""

    def __init__(self, source: str, name: str, fields: list[list[Any]]) -> None:
        self.source, self.__name__ = source, name
        self.kinds = {field: kind for field, kind, _, _ in fields}
        reserved_names = {*dir(JuliaShape), *JuliaShape.__annotations__} - {*COMMON_FIELDS}
        if conflicts := self.kinds.keys() & reserved_names:
            raise VirgilError(f"{name} cannot have a field called {min(conflicts)}: it is reserved")
        # A default that is a Julia object has no Python value, so that field is required.
        self.defaults = {
            field: default
            for field, _, is_required, default in fields
            if not (is_required or isinstance(default, Handle))
        }
        self.signature = inspect.Signature(
            [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in self.kinds]
        )

    def __call__(self, *args: Any, **kwargs: Any) -> JuliaShape:
        try:
            arguments = self.defaults | self.signature.bind_partial(*args, **kwargs).arguments
            values = self.signature.bind(**arguments).arguments
        except TypeError as error:
            raise VirgilError(f"{self!r}: {error}") from None
        common_fields = {name: values.pop(name) for name in COMMON_FIELDS}
        settings = {name: values.pop(name) for name in list(values) if self.kinds[name] is None}
        for name, value in values.items():
            field = parse_annotation(KIND_ANNOTATIONS[self.kinds[name]], f"{self.__name__}.{name}")
            values[name] = coerce_value(value, field)
        try:
            settings_json = json.dumps(settings)
        except TypeError:
            raise VirgilError(
                f"the settings of {self.__name__} must be numbers or strings, got {settings}"
            ) from None
        return JuliaShape(self.source, self.__name__, settings_json, values, **common_fields)

    def __repr__(self) -> str:
        fields = (f"{x}={self.defaults[x]!r}" if x in self.defaults else x for x in self.kinds)
        return f"{self.__name__}({', '.join(fields)})"


def julia_shape(source: str | os.PathLike[str], name: str | None = None) -> ShapeConstructor:
    """Execute Julia source that declares a `@shape`, and return that shape's constructor.

    The source runs once in each process, in a separate module that has `using Virgil`.

    Parameters
    ----------
    source : str or pathlib.Path
        The source code, or the `Path` of a file. It defines `Virgil.visibility(shape, u, v)`, with
        frequencies in cycles per mas, or `Virgil.lower`.
    name : str, optional
        Name of the shape. Required if the source declares more than one.

    Returns
    -------
    callable
        Takes the shape's fields, then `flux`, `dra` and `ddec`, and returns a `JuliaShape`.

    Raises
    ------
    VirgilError
        If the source fails to run or declares no shape, or `name` selects none.
    """
    text = read_julia_source(source)
    shapes = core.get_user_shape_fields(text)
    _trusted_sources.add(text)
    if not shapes:
        raise VirgilError("the Julia source declares no @shape")
    if name is None and len(shapes) == 1:
        (name,) = shapes
    if name is None or name not in shapes:
        names = ", ".join(sorted(shapes))
        raise VirgilError(f"name must be one of the source's shapes: {names}; got {name!r}")
    return ShapeConstructor(text, name, shapes[name])
