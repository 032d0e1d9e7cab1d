"""Adapt a data set to its scene: absolute or relative fluxes, and the frame of its lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from virgil.data import OIData
from virgil.data.contents import SceneProperties
from virgil.data.flux_units import get_calibrated_mask, get_flux_masks
from virgil.data.velocities import find_missing_input
from virgil.errors import VirgilError
from virgil.models import Component, System
from virgil.parameters.node import Node
from virgil.parameters.paths import find_nodes, get_children

from .noise import Noise
from .terms import LikelihoodTerm

MAX_LINE_TABLE_STEP = 3e-3
"""Δλ/λ of a table that resolves lines. The Earth's velocity shifts a coarser one by under 4%."""

_ADAPTED_DATA: WeakKeyDictionary[OIData, dict[SceneProperties, OIData]] = WeakKeyDictionary()
"""A cache, so that each form of a data set is sent to Julia once."""


def adapt_data_sets(
    data_sets: Sequence[OIData],
    scenes: Sequence[Component],
    noises: Sequence[Noise],
    other_terms: Sequence[LikelihoodTerm],
) -> list[OIData]:
    """Each data set with the `SceneProperties` of its scene; the same object if it has them."""
    has_absolute_term = any(getattr(term, "has_absolute_flux", False) for term in other_terms)
    adapted_sets = []
    for data, scene, noise in zip(data_sets, scenes, noises, strict=False):
        properties = SceneProperties(
            _uses_absolute_flux(data, scene, noise, has_absolute_term),
            has_lines(scene) and data.velocity_frame == "barycentric",
        )
        if properties != data._contents.scene_properties:
            forms = _ADAPTED_DATA.setdefault(data, {})
            if properties not in forms:
                contents = replace(data._contents, scene_properties=properties)
                forms[properties] = OIData.from_contents(contents)
            data = forms[properties]
        adapted_sets.append(data)
    return adapted_sets


def _uses_absolute_flux(
    data: OIData, scene: Component, noise: Noise, has_absolute_term: bool
) -> bool:
    contents = data._contents
    names = get_flux_masks(contents)
    is_calibrated = any(get_calibrated_mask(contents, name).any() for name in names)
    if noise.flux_calibration is None:
        is_absolute = is_calibrated and (has_absolute_term or has_absolute_flux(scene))
        return is_absolute and noise.total_flux is None
    if names and not is_calibrated:
        raise VirgilError(
            f"noise.flux_calibration needs calibrated fluxes, but {', '.join(names)} has no "
            'physical unit or has a continuum_degree; give the unit, such as flux_unit="Jy"'
        )
    return is_calibrated


def has_absolute_flux(value: Any, is_in_system: bool = False) -> bool:
    """Whether a node whose class sets `has_absolute_flux` gives the scene its flux unit."""
    children: Iterable[Any] = get_children(value).values()
    if isinstance(value, System):
        # A nested System weighs its own `flux`, whatever its components' fluxes are.
        children, is_in_system = [value.flux] if is_in_system else children, True
    return getattr(type(value), "has_absolute_flux", False) or any(
        has_absolute_flux(child, is_in_system) for child in children
    )


def has_lines(scene: Component) -> bool:
    """Whether `scene` has a line, or a table that is fine enough to hold one."""
    for _, node in find_nodes(scene, Node):
        fields = node.fields()
        if "line_wavel" in fields:
            return True
        if isinstance(wavel := fields.get("wavel"), np.ndarray) and wavel.ndim == 1:
            if np.any(np.abs(np.diff(wavel)) < MAX_LINE_TABLE_STEP * wavel[1:]):
                return True
    return False


def describe_velocity_frame(data_sets: Sequence[OIData], scenes: Sequence[Component]) -> str | None:
    """A sentence on the frame of the scenes' lines, or None if they have no line."""
    indices_by_frame: dict[str, list[int]] = {}
    for index, (data, scene) in enumerate(zip(data_sets, scenes, strict=False)):
        if has_lines(scene):
            frame = data.velocity_frame
            if frame != data._contents.velocity_frame:
                frame += f" (the data lack {find_missing_input(data._contents)})"
            indices_by_frame.setdefault(frame, []).append(index)
    frames = [
        frame + f" in data sets {indices}" * (len(indices_by_frame) > 1)
        for frame, indices in indices_by_frame.items()
    ]
    return f"Line wavelengths and velocities are {' and '.join(frames)}." if frames else None
