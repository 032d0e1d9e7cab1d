"""Programs of expressions. A slot is [path, offset], an element of a scene's flat vector."""

from typing import Any

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point


@entry_point
def build_graph(
    scene: Handle,
    named_values: dict[str, np.ndarray],
    program: dict[str, Any],
    sources: list[list[Any]],
    targets: list[list[Any]],
) -> Handle:
    """Build the graph whose `program` computes the slots `targets` from the slots `sources`."""


@entry_point
def apply_graph(scene: Handle, graph: Handle) -> Handle:
    """Copy `scene`, with the values that `graph` gives it."""


@entry_point
def build_scene_expression(program: dict[str, Any], slots: list[list[Any]]) -> Handle:
    """Build an expression of a scene's parameters and derived quantities, for a likelihood term."""


@entry_point
def evaluate_program(program: dict[str, Any], inputs: np.ndarray) -> np.ndarray:
    """The outputs of `program` for each row of `inputs`, as rows."""


@entry_point
def get_derived_paths(scene: Handle) -> list[str]:
    """The path of each built-in derived quantity of `scene`."""
