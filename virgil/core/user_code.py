"""Julia source that users write."""

from typing import Any

from virgil.runtime.calls import call

from .entry_points import entry_point


def evaluate_source(source: str) -> Any:
    """Run `source` in Julia's `Main`, and return the value of its last expression."""
    return call("evaluate", source)


@entry_point
def evaluate_turing_source(source: str) -> Any:
    """Run `source` in a module that uses Virgil and Turing, and return its last value."""


@entry_point
def get_user_shape_fields(source: str) -> dict[str, list[Any]]:
    """The description of each field of each `@shape` in `source`, by the shape's name."""


@entry_point
def register_shape(source: str, name: str, key: str) -> None:
    """Register the shape `name` of `source` as the node type `key`."""
