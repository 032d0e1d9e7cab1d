"""The grid of trial positions for a companion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from virgil.data import OIData
from virgil.data.table import Table
from virgil.errors import VirgilError
from virgil.units import convert_units

MAS_PER_RADIAN = 180 / math.pi * 3.6e6
CELLS_PER_FRINGE = 4
DEFAULT_FRINGE_COUNT = 20
MAX_CELL_COUNT = 4_000_000
MAX_CELL_POINTS = 1e10
"""The limit on cells times data points, which sets the time of a search."""


def list_tables(data_sets: Sequence[OIData]) -> list[Table]:
    """List the table of each observable of each data set."""
    return [data[name] for data in data_sets for name in data]


def compute_fringe_spacings(data_sets: Sequence[OIData]) -> tuple[float, float]:
    """Compute the minimum and maximum fringe spacing λ/B of the data, in mas."""
    frequencies = np.concatenate([table.spatial_frequency for table in list_tables(data_sets)])
    frequencies = frequencies[frequencies > 0]
    if not frequencies.size:
        raise VirgilError("data must have visibilities or phases for a search, got no baselines")
    return MAS_PER_RADIAN / frequencies.max(), MAS_PER_RADIAN / frequencies.min()


def count_points(data_sets: Sequence[OIData]) -> int:
    """Count the points in all data sets."""
    return sum(map(len, list_tables(data_sets)))


def check_positive(name: str, value: object, upper_bound: float = math.inf) -> None:
    """Raise `VirgilError` unless `value` is a number with 0 < value < `upper_bound`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < upper_bound:
        limit = f" below {upper_bound:g}" if upper_bound < math.inf else ""
        raise VirgilError(f"{name} must be a positive number{limit}, got {value!r}")


@dataclass(frozen=True)
class Grid:
    """Square cells, `step` mas wide, from `min_sep` to `max_sep`. Index (0, 0) is North-East."""

    min_sep: float
    max_sep: float
    step: float
    resolution: float

    @classmethod
    def for_data(
        cls,
        data_sets: Sequence[OIData],
        min_sep: float | None,
        max_sep: float | None,
        step: float | None,
    ) -> Grid:
        """Validate the arguments, and derive those that are None from the data's resolution."""
        min_sep, max_sep, step = convert_units(
            (min_sep, max_sep, step), "mas", "min_sep, max_sep and step"
        )
        for name, value in ("max_sep", max_sep), ("step", step), ("min_sep", min_sep or None):
            if value is not None:
                check_positive(name, value)
        resolution, widest_fringe = compute_fringe_spacings(data_sets)
        point_count = count_points(data_sets)
        if max_sep is None:
            tables = list_tables(data_sets)
            fringe_count = min(DEFAULT_FRINGE_COUNT, math.sqrt(point_count))
            # Smearing erases a companion λ/Δλ fringes from the centre.
            if (bandwidth := min(np.median(table.band / table.wavel) for table in tables)) > 0:
                fringe_count = min(fringe_count, 1 / bandwidth)
            if _is_snapshot(tables):
                fringe_count = min(fringe_count, widest_fringe / resolution / 2)
            max_sep = resolution * max(fringe_count, 2)
        default_step = min(resolution, max_sep) / CELLS_PER_FRINGE
        step = step or default_step
        if min_sep is None:
            min_sep = default_step
        if step > resolution / 2:
            raise VirgilError(
                f"step must be <= {resolution / 2:.3g} mas, half the finest fringe spacing, or the "
                f"grid would miss peaks; got {step:g}"
            )
        if min_sep + step > max_sep:
            raise VirgilError(
                f"max_sep ({max_sep:g} mas) must exceed min_sep ({min_sep:.3g}) by at least one "
                f"step ({step:.3g})"
            )
        max_radius = step * math.sqrt(min(MAX_CELL_COUNT, MAX_CELL_POINTS / point_count) / math.pi)
        if max_sep > max_radius:
            raise VirgilError(
                f"the field is too large: with step={step:.3g} mas and {point_count:,} data "
                f"points, max_sep must be at most {max_radius:.4g} mas, got {max_sep:g}. The "
                f"limits are {MAX_CELL_COUNT:,} cells and {MAX_CELL_POINTS:.0e} cells × points; "
                "data.bin_channels() reduces the number of points."
            )
        return cls(float(min_sep), float(max_sep), float(step), float(resolution))

    @property
    def axis(self) -> np.ndarray:
        """`dra` of each column and `ddec` of each row, descending."""
        half_count = math.floor(self.max_sep / self.step + 1e-9)
        return self.step * np.arange(half_count, -half_count - 1, -1)

    @property
    def separations(self) -> np.ndarray:
        """Each cell's distance from the centre."""
        return np.hypot(self.axis, self.axis[:, None])

    @property
    def mask(self) -> np.ndarray:
        """Whether each cell is searched."""
        radii, tolerance = self.separations, 1e-9 * self.step
        return (radii > max(self.min_sep - tolerance, 0)) & (radii < self.max_sep + tolerance)

    def clip_position(self, dra: float, ddec: float) -> tuple[float, float]:
        """Return the nearest position in the field."""
        separation = math.hypot(dra, ddec)
        if self.min_sep <= separation <= self.max_sep:
            return dra, ddec
        radius = min(max(separation, self.min_sep * (1 + 1e-9)), self.max_sep * (1 - 1e-9))
        angle = math.atan2(dra, ddec)
        return radius * math.sin(angle), radius * math.cos(angle)

    def get_cell_positions(self) -> np.ndarray:
        """Get (`dra`, `ddec`) of each searched cell, as two rows."""
        return self.axis[np.array(np.nonzero(self.mask))[::-1]]

    def get_ring_indices(self) -> np.ndarray:
        """Get each searched cell's ring index. Rings are one step wide, and numbered outwards."""
        radii = np.round(self.separations[self.mask] / self.step)
        return np.unique(radii, return_inverse=True)[1]

    def build_map(self, chunks: Sequence[np.ndarray]) -> np.ndarray:
        """Build a map from consecutive `chunks` of the searched cells' values; NaN elsewhere."""
        image = np.full(self.mask.shape, np.nan)
        image[self.mask] = np.concatenate(chunks)
        return image


def _is_snapshot(tables: list[Table]) -> bool:
    """Whether all frames have the same baselines and one wavelength, so that the field aliases."""
    tables = [table for table in tables if table.name != "flux"]
    signatures = set()
    for table in tables:
        u = table.u if "u" in table.columns else table.u1
        if np.ptp(table.wavel) > 0 or np.unique(u).size > np.bincount(table.frame).max():
            return False
        signatures.add((table.name, np.unique(u / table.wavel).tobytes()))
    return len(signatures) == len({table.name for table in tables})
