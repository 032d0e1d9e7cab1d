"""Convert scenes, data and posteriors to Julia values, and juliacall values to arguments."""

import os
import sys
from pathlib import Path
from typing import Any

from virgil.core import runtime_info
from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.likelihood.posterior import Posterior
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.node import Node
from virgil.runtime import Handle

TYPES_WITH_HANDLES = (Node, OIData, Posterior)


def to_julia(value: Node | OIData | Posterior | Handle) -> object:
    """Return the Julia value of a scene, a data set or a posterior, without copying it again.

    Parameters
    ----------
    value : Node, OIData, Posterior or virgil.bridge.Handle
        The object to convert.

    Returns
    -------
    juliacall.AnyValue or virgil.bridge.Handle
        On the juliacall bridge, a value that any Julia function accepts. On the embedded bridge,
        a handle that `virgil.bridge.call` accepts.

    Raises
    ------
    VirgilError
        If `value` has another type.

    Examples
    --------
    >>> julia_scene = vg.to_julia(vg.UniformDisk(1.0))
    """
    handle = _get_handle(value) if isinstance(value, TYPES_WITH_HANDLES) else value
    if not isinstance(handle, Handle):
        raise VirgilError(
            f"value must be a model, an OIData or a Posterior, got {type(value).__name__}"
        )
    if runtime_info()["bridge"] != "juliacall":
        return handle
    return sys.modules["juliacall"].Main.Virgil.resolve_handle(handle.address)


def _get_handle(value: Any) -> Handle:
    # Only a Posterior carries the graph that would keep these fields consistent in Julia.
    if isinstance(value, Node) and value._expressions and value != fold_expressions(value):
        raise VirgilError(
            "a model with a Parameter or a Reference reaches Julia only inside a Posterior. Pass "
            "that, or System.resolved() for the current values."
        )
    return value.handle


def to_call_argument(value: Any) -> Any:
    """Convert `value` to an argument of `virgil.bridge.call`."""
    if isinstance(value, TYPES_WITH_HANDLES):
        return _get_handle(value)
    if isinstance(value, list | tuple):
        return [to_call_argument(item) for item in value]
    if isinstance(value, dict):
        return {key: to_call_argument(item) for key, item in value.items()}
    juliacall = sys.modules.get("juliacall")
    if juliacall and isinstance(value, juliacall.ValueBase):
        return Handle(juliacall.Main.Virgil.create_handle(value))
    return value


def read_julia_source(source: str | os.PathLike[str]) -> str:
    """Return the Julia source in `source`, which is a string or the `Path` of a file."""
    if isinstance(source, os.PathLike):
        try:
            return Path(source).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise VirgilError(f"cannot read Julia source from {source}: {error}") from None
    if not isinstance(source, str):
        raise VirgilError(f"Julia source must be a str or a Path, got {type(source).__name__}")
    if source.endswith(".jl") and "\n" not in source:
        raise VirgilError(f"a str is parsed as Julia source; for a file, pass Path({source!r})")
    return source
