"""Look up the spelling of a unit in a table of regular expressions."""

import re
from collections.abc import Mapping


def find_scale(unit: str, scales: Mapping[str, float]) -> float | None:
    """Return the factor of the first pattern in `scales` that matches `unit`, or None."""
    return next((x for pattern, x in scales.items() if re.fullmatch(pattern, unit.lower())), None)
