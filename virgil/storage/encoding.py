"""Serialisation of scenes, priors, data and fits. Decoding builds only virgil's own types."""

import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.inference.result import FitResult
from virgil.inference.uncertainties.chi_squared import Chi2
from virgil.likelihood.posterior import Posterior
from virgil.parameters.expressions.expression import Expression, build_expression
from virgil.parameters.metadata import get_field_metadata
from virgil.parameters.node import Node
from virgil.units import has_units

from . import schema

RECORD_NAMES = {record.cls: name for name, record in schema.RECORDS.items()}


class Encoded(NamedTuple):
    """`text` is JSON, in which each array refers to a slice of `reals` or `integers`."""

    text: str
    reals: np.ndarray
    integers: np.ndarray

    def compute_checksum(self) -> str:
        """The SHA-256 of the UTF-8 text, then the little-endian reals and integers."""
        digest = hashlib.sha256(self.text.encode(errors="replace"))
        digest.update(np.ascontiguousarray(self.reals, "<f8"))
        digest.update(np.ascontiguousarray(self.integers, "<i8"))
        return digest.hexdigest()


def encode(value: Any) -> Encoded:
    """Encode `value` losslessly as JSON and two arrays."""
    encoder = _Encoder()
    text = json.dumps(encoder.encode_value(value), allow_nan=False)
    return Encoded(text, *(np.concatenate(parts) for parts in encoder.buffers.values()))


def decode(encoded: Encoded, migrate: Callable[[Any], Any] | None = None) -> Any:
    """The inverse of `encode`. `migrate` converts a value of an older format."""
    try:
        value = _Decoder(encoded).decode_value(json.loads(encoded.text))
        return migrate(value) if migrate else value
    except VirgilError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise VirgilError(f"the run's description is damaged ({error!r})") from None


def strip_directories(value: Any, files: Sequence[str]) -> Any:
    """`value`, with the common parent directory of `files` removed from each of its strings."""
    directories = {os.path.dirname(file) for file in files if os.path.isabs(file)}
    if not directories:
        return value
    try:
        prefixes = [os.path.commonpath(directories)]
    except ValueError:  # they are on different drives
        prefixes = sorted(directories, reverse=True)
    pattern = re.compile("|".join(rf"(?<![\w.]){re.escape(os.path.join(x, ''))}" for x in prefixes))

    def strip_prefixes(item: Any) -> Any:
        if isinstance(item, dict):
            return {strip_prefixes(key): strip_prefixes(child) for key, child in item.items()}
        if isinstance(item, list | tuple):
            return type(item)(map(strip_prefixes, item))
        return pattern.sub("", item) if isinstance(item, str) else item

    return strip_prefixes(value)


class _Encoder:
    def __init__(self) -> None:
        # Each starts with a zero, because netCDF treats an empty dimension as unlimited.
        self.buffers: dict[str, list] = {
            "reals": [np.zeros(1)],
            "integers": [np.zeros(1, np.int64)],
        }

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        match value:
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | int() | float() | str():
                return value
            case list():
                return [self.encode_value(item) for item in value]
            case np.ndarray() if has_units(value):
                unit = str(value.unit)  # type: ignore[attr-defined]
                return {"quantity": [self.encode_value(np.asarray(value)), unit]}
            case np.ndarray() if value.dtype.kind in "fiub":
                parts = self.buffers[_get_buffer_name(value.dtype)]
                start = sum(part.size for part in parts)
                parts.append(value.astype(parts[0].dtype).ravel())
                return {"array": [value.dtype.name, start, value.shape]}
            case Chi2():
                return {"Chi2": self.encode_value(list(schema.CHI2.get_fields(value).values()))}
            case tuple():
                return {"tuple": self.encode_value(list(value))}
            case Mapping():
                return {"dict": self.encode_fields(value)}
            case Node():
                return {"node": [type(value).__name__, self.encode_fields(value.fields())]}
            case Expression():
                arguments = self.encode_value(list(value.arguments))
                return {"expression": [value.operation, arguments]}
            case OIData():
                arrays, metadata = value.to_plain()
                metadata = strip_directories(metadata, value.files)
                return {"OIData": self.encode_value([arrays, metadata])}
            case Posterior():
                # Data sets share fitted terms only if their Noise objects are identical.
                fields, noises = schema.POSTERIOR.get_fields(value), value.noises
                if derived := value.arguments().get("derived"):
                    fields["derived"] = derived
                if isinstance(value.noise, list | tuple) and len(set(map(id, noises))) == 1:
                    fields["noise"] = noises[0]
                return {"Posterior": self.encode_fields(fields)}
            case FitResult():
                return {"FitResult": self.encode_fields(_pack_fit(value))}
            case _ if name := RECORD_NAMES.get(type(value)):
                fields = schema.RECORDS[name].get_fields(value)
                return {"record": [name, self.encode_fields(fields)]}
        raise VirgilError(f"a run cannot store {value!r}, of type {type(value).__name__}")

    def encode_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode_value(item) for name, item in fields.items()}


def _pack_fit(result: FitResult) -> dict[str, Any]:
    """A fit and its modes. They share the data, so only the modes' noise is stored apart."""
    best_fields, *mode_fields = (
        schema.FIT_RESULT.get_fields(mode) | schema.FIT_RESULT_CACHE.get_fields(mode)
        for mode in (result, *result.modes)
    )
    mode_posterior = result.modes[0].posterior if result.modes else result.posterior
    return {
        "posterior": result.posterior,
        "best": best_fields,
        "modes": mode_fields,
        "modes_noise": None if mode_posterior is result.posterior else mode_posterior.noise,
    }


def _get_buffer_name(dtype: np.dtype) -> str:
    return "reals" if dtype.kind == "f" else "integers"


class _Decoder(NamedTuple):
    encoded: Encoded

    def decode_fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode_value(item) for name, item in fields.items()}

    def decode_value(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.decode_value(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, content),) = tree.items()
        match tag, content:
            case "float", text:
                return float(text)
            case "array", [dtype, start, shape]:
                buffer = getattr(self.encoded, _get_buffer_name(np.dtype(dtype)))
                return buffer[start : start + math.prod(shape)].astype(dtype).reshape(shape)
            case "quantity", [numbers, unit]:
                from astropy.units import Quantity

                return Quantity(self.decode_value(numbers), unit)
            case "Chi2", items:
                fields = dict(zip(schema.CHI2.attributes, self.decode_value(items), strict=True))
                return schema.CHI2.build_instance(fields)
            case "tuple", items:
                return tuple(self.decode_value(items))
            case "dict", fields:
                return self.decode_fields(fields)
            case "node", [name, fields]:
                return _build_node(name, self.decode_fields(fields))
            case "expression", [operation, operands]:
                return build_expression(operation, self.decode_value(operands))
            case "OIData", items:
                return OIData.from_plain(*self.decode_value(items))
            case "Posterior", fields:
                arguments = self.decode_fields(fields)
                return schema.POSTERIOR.build_instance(arguments, drop_duplicates=False)
            case "FitResult", fields:
                return _unpack_fit(self.decode_fields(fields))
            case "record", [name, fields]:
                return schema.RECORDS[name].build_instance(self.decode_fields(fields))
        raise KeyError(tag)


def _unpack_fit(fields: dict[str, Any]) -> FitResult:
    def build_result(mode_fields: dict[str, Any], **arguments: Any) -> FitResult:
        cache = {
            name: mode_fields.pop(key) for key, name in schema.FIT_RESULT_CACHE.attributes.items()
        }
        result = schema.FIT_RESULT.build_instance(mode_fields, **arguments)
        vars(result).update(cache)
        return result

    posterior, noise = fields["posterior"], fields["modes_noise"]
    mode_posterior = posterior if noise is None else posterior.replace(noise=noise)
    modes = tuple(build_result(mode, posterior=mode_posterior) for mode in fields["modes"])
    return build_result(fields["best"], posterior=posterior, modes=modes)


def _build_node(name: str, fields: dict[str, Any]) -> Node:
    if name not in Node.types:
        raise VirgilError(
            f"the run uses the unknown node type {name}: import the module that defines it"
        )
    node_type = Node.types[name]
    if unknown_names := fields.keys() - get_field_metadata(node_type):
        raise VirgilError(f"the stored {name} has the unknown field {min(unknown_names)!r}")
    return node_type.from_fields(fields)
