"""The record of dropped points and of assumptions made while reading."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Audit:
    """`dropped[observable][reason]` counts points; `notes` list assumptions and repairs."""

    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def with_dropped(self, observable: str, reasons: Mapping[str, int]) -> Audit:
        """Return a copy with the point counts `reasons` added to those of `observable`."""
        counts = dict(Counter(self.dropped.get(observable)) + Counter(reasons))
        return Audit(self.dropped | {observable: counts}, self.notes) if counts else self

    def format_table(self, counts: Mapping[str, int]) -> str:
        """Format one line per observable: its `counts`, and the dropped points by reason."""
        lines = [f"{'observable':<10} {'kept':>9} {'dropped':>9}"]
        for name in {**counts, **self.dropped}:
            reasons = self.dropped.get(name, {})
            details = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items())
            total = sum(reasons.values())
            lines.append(f"{name:<10} {counts.get(name, 0):>9,} {total:>9,}  {details}".rstrip())
        return "\n".join(lines)


def screen_points(
    value: np.ndarray, error: np.ndarray, flag: np.ndarray, has_coordinates: np.ndarray
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the mask of usable points, and the rejected counts by first applicable reason."""
    rejection_masks = {
        "flagged": flag,
        "with a NaN or infinite value": ~np.isfinite(value),
        "with a NaN or infinite error": ~np.isfinite(error),
        "with a zero or negative error": error <= 0,
        "with no valid wavelength or baseline": ~has_coordinates,
    }
    is_usable = np.ones(value.shape, dtype=bool)
    reasons = {}
    for reason, is_rejected in rejection_masks.items():
        reasons[reason] = int(np.count_nonzero(is_usable & is_rejected))
        is_usable &= ~is_rejected
    return is_usable, reasons
