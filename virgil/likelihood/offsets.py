"""The separation, position angle and error ellipse of a component whose offset is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from virgil.models import Component, System
from virgil.parameters.expressions import Expression, Reference
from virgil.parameters.paths import find_nodes

from .variables import Variable

POLAR_UNITS = {"separation": "mas", "position_angle": "deg"}


class ErrorEllipse(NamedTuple):
    """The 1σ ellipse of a position."""

    major: float
    """The semimajor axis (mas)."""
    minor: float
    """The semiminor axis (mas)."""
    pa: float
    """The position angle of the major axis, in [0, 180) (degrees)."""

    def __str__(self) -> str:
        return f"{self.major:.3g} × {self.minor:.3g} mas, major axis at {self.pa:.1f}°"


class FreeOffset(NamedTuple):
    """The component at `path` in one scene, and the `indices` of its free dra and ddec."""

    path: str
    scene_index: int
    suffix: str
    """The scene's index in brackets if the offset is `PerSet`, and otherwise empty."""
    indices: list[int]


def compute_error_ellipse(covariance: np.ndarray) -> ErrorEllipse:
    """The ellipse of a 2 × 2 `covariance` of dra and ddec (mas²)."""
    variances, axes = np.linalg.eigh(covariance)
    minor, major = np.sqrt(variances.clip(0)).tolist()
    return ErrorEllipse(major, minor, float(np.degrees(np.arctan2(*axes[:, 1])) % 180))


def build_polar_expressions(path: str) -> dict[str, Expression]:
    """The separation and the position angle of the component at `path`, by their own paths."""
    dra, ddec = Reference(f"{path}.dra"), Reference(f"{path}.ddec")
    angle = 180 + np.rad2deg(np.arctan2(-dra, -ddec))  # type: ignore[call-overload]
    separation = np.hypot(dra, ddec)  # type: ignore[call-overload]
    return {f"{path}.separation": separation, f"{path}.position_angle": angle}


def list_offset_paths(scene: Component) -> list[str]:
    """The path of each component of a `System` in `scene` that has an offset."""
    return [
        prefix + name
        for prefix, system in find_nodes(scene, System)
        for name, component in system.components.items()
        if "dra" in component.children()
    ]


def find_free_offsets(
    scenes: Sequence[Component], variables: Sequence[Variable]
) -> list[FreeOffset]:
    """The components whose dra and ddec are both free parameters of those names."""
    by_name = {x.name: x for x in variables if x.name.endswith((".dra", ".ddec"))}
    offsets = []
    for path in [name.removesuffix(".dra") for name in by_name if name.endswith(".dra")]:
        if f"{path}.ddec" not in by_name:
            continue
        pair = by_name[f"{path}.dra"], by_name[f"{path}.ddec"]
        is_per_set = any(x.per_set for x in pair)
        for k in range(len(scenes)) if is_per_set else [pair[0].targets[0][0]]:
            if path in list_offset_paths(scenes[k]):
                indices = [int(x.get_indices(k)) for x in pair]
                offsets.append(FreeOffset(path, k, f"[{k}]" * is_per_set, indices))
    return offsets


def unwrap_position_angles(angles: np.ndarray) -> np.ndarray:
    """`angles` (degrees), with the branch cut in their widest gap, so that no mode is split."""
    ordered = np.sort(angles)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    cut = ordered[gaps.argmax()]
    unwrapped = np.where(angles < cut, angles + 360, angles)
    return unwrapped - 360 * (np.median(unwrapped) >= 360)
