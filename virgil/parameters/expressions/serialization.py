"""The spec of a scene that has expressions.

Each expression is split by the variables that it depends on, in the order: none, `MJD`,
`WAVELENGTH`, `RADIUS`. Each part is a program whose inputs are parameters that earlier parts set.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.runtime import Handle

from ..metadata import DIMENSION_COUNTS, FieldMetadata, Kind, get_field_metadata
from ..paths import Branch
from .expansion import Expander
from .expression import Expression, Parameter, Reference
from .program import compile_program

PLACEHOLDER = 1.0
NODE_TYPES = {
    "MJD": "TimeExpression",
    "WAVELENGTH": "WavelengthExpression",
    "RADIUS": "RadiusExpression",
}


class Assignment(NamedTuple):
    """The expanded `scalar` that sets one element of the parameter at `path`."""

    path: str
    offset: int
    scalar: Any


class SerializedScene:
    """The `spec` of `root`, with placeholders at the entries that its graph sets."""

    def __init__(self, root: Any) -> None:
        self.expander = Expander(root)
        self._static: list[Assignment] = []
        self._timed: list[Assignment] = []
        chromatic: list[Assignment] = []
        self.spec = self._serialize_node(root, "", chromatic)
        if chromatic or (self._timed and not root._is_component):
            variable = "WAVELENGTH" if chromatic else "MJD"
            raise VirgilError(
                f"{(chromatic or self._timed)[0].path} is an expression of {variable}, so a "
                f"{type(root).__name__} can be evaluated only as part of a scene"
            )
        if self._timed:
            self.spec = self._wrap("TimeVaryingScene", self.spec, "", self._timed)

    def build_graph(
        self,
        scene: Handle,
        parameters: Mapping[str, Parameter] | None = None,
        definitions: Mapping[str, Expression] | None = None,
    ) -> Handle:
        """Build the Julia `ParameterGraph`, with further named `parameters`.

        `definitions` are expressions of those, which replace parameters of the scene, by path.
        """
        named = {**(parameters or {}), **self.expander.parameters}
        assignments = self._static
        for path, expression in (definitions or {}).items():
            slots = self.expander.expand(Reference(path))
            scalars = dict(zip(slots, Expander(None).expand(expression), strict=True))
            assignments = [
                x._replace(scalar=_replace_slots(x.scalar, scalars)) for x in assignments
            ]
            assignments += [Assignment(*slot.arguments, scalar=x) for slot, x in scalars.items()]  # type: ignore[misc]
        program = compile_program(x.scalar for x in assignments)
        return core.build_graph(
            scene,
            {name: np.ravel(x.value) for name, x in named.items()},
            program.spec,
            [list(slot.arguments) for slot in program.inputs],
            [[x.path, x.offset] for x in assignments],
        )

    def _serialize_node(
        self, node: Any, path: str, chromatic: list[Assignment], is_in_parent: bool = False
    ) -> dict[str, Any]:
        """`chromatic` collects the entries of the enclosing node that depend on wavelength."""
        if not node._expressions:
            return node.spec()
        is_wrapped = node._is_spectrum or (node._is_component and not is_in_parent)
        own_chromatic = [] if is_wrapped else chromatic
        fields = {}
        for name, field in get_field_metadata(type(node)).items():
            field_path = path if field.is_inline else _join_path(path, name)
            value = getattr(node, name)
            fields[name] = self._serialize_value(value, field_path, node, field, own_chromatic)
        spec = node._build_spec(fields)
        if not (is_wrapped and own_chromatic):
            return spec
        wrapper = "ChromaticSpectrum" if node._is_spectrum else "ChromaticComponent"
        return self._wrap(wrapper, spec, path, own_chromatic)

    def _serialize_value(
        self, value: Any, path: str, owner: Any, field: FieldMetadata, chromatic: list[Assignment]
    ) -> Any:
        def serialize_items(items: Iterable[tuple[Any, Any]]) -> list[Any]:
            return [
                self._serialize_value(item, _join_path(path, name), owner, field, chromatic)
                for name, item in items
            ]

        if isinstance(value, Branch):
            return self._serialize_node(value, path, chromatic, owner._modifies_children)
        if isinstance(value, dict):
            return {"names": list(value), "parts": serialize_items(value.items())}
        if isinstance(value, tuple):
            return serialize_items(enumerate(value))
        if not isinstance(value, Expression):
            return value
        scalars = self.expander.expand_field(path, value)
        scalars = np.atleast_1d(scalars) if field.kind is Kind.VECTOR else scalars
        if scalars.ndim != DIMENSION_COUNTS.get(field.kind, scalars.ndim):
            raise VirgilError(f"{path} cannot hold {value}, which has the shape {scalars.shape}")
        variables = getattr(scalars.item(), "variables", ()) if not scalars.ndim else ()
        is_flux = field.accepts_spectrum or (owner._is_spectrum and field.is_inline)
        if field.is_radial and "RADIUS" in variables:
            return self._serialize_expression(scalars.item(), "RADIUS", path, chromatic)
        if is_flux and "WAVELENGTH" in variables and "RADIUS" not in variables:
            return self._serialize_expression(scalars.item(), "WAVELENGTH", path, chromatic)
        self._assign(path, scalars.ravel(order="F"), chromatic)
        return np.full(scalars.shape, PLACEHOLDER) if scalars.ndim else PLACEHOLDER

    def _assign(self, path: str, scalars: Iterable[Any], chromatic: list[Assignment]) -> None:
        for offset, scalar in enumerate(scalars):
            variables = getattr(scalar, "variables", ())
            if "RADIUS" in variables:
                raise VirgilError(
                    f"{path} cannot depend on RADIUS; use it in a RadialExpression's intensity"
                )
            stage = self._timed if "MJD" in variables else self._static
            (chromatic if "WAVELENGTH" in variables else stage).append(
                Assignment(path, offset, scalar)
            )

    def _serialize_expression(
        self, scalar: Expression, variable: str, path: str, chromatic: list[Assignment]
    ) -> dict[str, Any]:
        spec, inputs = compile_program([scalar], variable)
        fields: dict[str, Any] = {"program": spec}
        if variable == "WAVELENGTH":
            spectra = [x.arguments[0] for x in inputs if x.operation == "spectrum"]
            inputs = inputs[: len(inputs) - len(spectra)]
            fields["spectra"] = [
                self._serialize_node(spectrum, f"{path}.spectra.{k}", chromatic)
                for k, spectrum in enumerate(spectra)
            ]
        self._assign(f"{path}.inputs", inputs, chromatic)
        fields["inputs"] = np.full(len(inputs), PLACEHOLDER)
        return {"type": NODE_TYPES[variable], "fields": fields}

    def _wrap(
        self, wrapper: str, spec: dict[str, Any], path: str, assignments: list[Assignment]
    ) -> dict[str, Any]:
        is_timed = wrapper == "TimeVaryingScene"
        name, variable = (
            ("_time_expressions", "MJD") if is_timed else ("_expressions", "WAVELENGTH")
        )
        expressions = [
            self._serialize_expression(x.scalar, variable, _join_path(path, f"{name}.{k}"), [])
            for k, x in enumerate(assignments)
        ]
        targets = [[x.path.removeprefix(path).removeprefix("."), x.offset] for x in assignments]
        template = {"template": spec, "targets": targets}
        return {"type": wrapper, "fields": {"parts": template, name: expressions}}


def _replace_slots(scalar: Any, replacements: Mapping[Expression, Any]) -> Any:
    if not isinstance(scalar, Expression) or scalar.operation == "slot":
        return replacements.get(scalar, scalar)
    return Expression(
        scalar.operation, tuple(_replace_slots(x, replacements) for x in scalar.arguments)
    )


def _join_path(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)
