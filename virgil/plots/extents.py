"""The extents of a scene's components, measured by rendering them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from virgil.errors import VirgilError
from virgil.models import Component, System

PIXEL_COUNT = 64
MAX_FOV, MIN_FOV = 1e5, 1e-3  # mas
TAIL_FRACTION = 0.003  # of a component's flux, on each side
MARGIN_FACTOR = 1.2


class ComponentExtent(NamedTuple):
    """A component's centroid, maximum offset from the origin and size, in mas."""

    name: str
    dra: float
    ddec: float
    max_offset: float
    size: float
    """The width; zero if it is too small to measure relative to the offset."""


def measure_extents(scene: Component, **render_options: Any) -> list[ComponentExtent]:
    """Measure each component that has flux, however faint. `render_options` go to `render`."""
    components = _iterate_components(scene.resolved() if isinstance(scene, System) else scene)
    return [extent for item in components if (extent := _measure_extent(*item, render_options))]


def compute_field_of_view(extents: list[ComponentExtent], min_fov: float | None = None) -> float:
    """Compute the width in mas of a centred square that contains every extent."""
    fov = 2 * MARGIN_FACTOR * max((extent.max_offset for extent in extents), default=0.0)
    return max(fov, min_fov or 0.0) if fov > 10 * MIN_FOV else min_fov or 10.0


def _iterate_components(scene: Component, *names: str) -> Iterator[tuple[str, Component]]:
    """Yield the path of each leaf, and the leaf at its position in `scene`."""
    if not isinstance(scene, System):
        yield ".".join(names), scene
        return
    for name, child in scene.components.items():
        for path, component in _iterate_components(child, *names, name):
            yield path, System(child=component, dra=scene.dra, ddec=scene.ddec)


def _measure_extent(
    name: str, component: Component, render_options: dict[str, Any]
) -> ComponentExtent | None:
    """Shrink the field of view until `component` fills it."""
    fov, extent = MAX_FOV, None
    while fov > MIN_FOV:
        try:
            pixels = component.render(PIXEL_COUNT, fov, **render_options)
        except VirgilError:  # zero flux; the final rendering raises any other error again
            return extent
        step = fov / PIXEL_COUNT
        offsets = ((PIXEL_COUNT - 1) / 2 - np.arange(PIXEL_COUNT)) * step
        profiles = pixels.sum(axis=0), pixels.sum(axis=1)
        edges = offsets[
            [p.cumsum().searchsorted([TAIL_FRACTION, 1 - TAIL_FRACTION]) for p in profiles]
        ]
        width, max_offset = np.ptp(edges, axis=1).max(), np.abs(edges).max() + step / 2
        dra, ddec = (float(profile @ offsets) for profile in profiles)
        extent = ComponentExtent(name, dra, ddec, max_offset, width if width > 1.5 * step else 0.0)
        if max_offset > fov / 4:
            break
        fov = 2.5 * (max_offset + step)
    return extent
