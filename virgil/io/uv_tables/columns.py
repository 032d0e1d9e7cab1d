"""The names and units of a uv table's columns."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from virgil.errors import VirgilError

from ..unit_patterns import find_scale

COLUMN_NAME_PATTERNS = {
    "u": r"uu?|ucoord",
    "v": r"vv?|vcoord",
    "w": r"w",
    "re": r"(vis_?|v_)?(re|real)(_?vis|_v|_part)?",
    "im": r"(vis_?|v_)?(im|imag|imaginary)(_?vis|_v|_part)?",
    "amp": r"(vis_?)?(amp|ampl|amplitude)",
    "phase": r"(vis_?)?(phase|pha|phi)",
    "weight": r"weights?|wgts?|wts?",
    "sigma": r"(vis_?)?(sigma|sig|σ|err|error|rms|std|uncertainty)s?",
    "sigma_re": r"(e|err|error|sig|sigma)_?(re|real)|(re|real)_?(err|error|sig|sigma)",
    "sigma_im": r"(e|err|error|sig|sigma)_?(im|imag)|(im|imag)_?(err|error|sig|sigma)",
    "freq": r"freqs?|frequency|frequencies|nu",
    "wavel": r"wavel|wavelengths?|wle",
    "flag": r"flags?",
    "spw": r"spws?",
}
LENGTH_UNITS = {
    r"m|met(er|re)s?": 1.0,
    r"km": 1e3,
    r"cm": 1e-2,
    r"mm": 1e-3,
    r"[uµμ]m|microns?": 1e-6,
}
LAMBDA_PATTERN = r"[ _-]?(λ|lambdas?|wavelengths?)"
SPATIAL_FREQUENCY_UNITS = {
    LAMBDA_PATTERN: 1.0,
    f"k(ilo)?{LAMBDA_PATTERN}": 1e3,
    f"m(ega)?{LAMBDA_PATTERN}": 1e6,
    f"g(iga)?{LAMBDA_PATTERN}": 1e9,
}
FLUX_UNITS = {r"jy|janskys?": 1.0, r"mjy": 1e-3, r"[uµμ]jy": 1e-6}
WEIGHT_UNITS = {
    rf"1 ?/ ?({unit})(\^|\*\*)?[2²]|({unit})((\^|\*\*)?\{{?-2\}}?|⁻²)": scale**-2
    for unit, scale in FLUX_UNITS.items()
}
UNIT_SCALES: dict[str, dict[str, float]] = {
    **dict.fromkeys(("u", "v", "w"), LENGTH_UNITS | SPATIAL_FREQUENCY_UNITS),
    **dict.fromkeys(("re", "im", "amp", "sigma", "sigma_re", "sigma_im"), FLUX_UNITS),
    "weight": WEIGHT_UNITS,
    "phase": {r"rad|radians?": 1.0, r"deg|degrees?|°": np.pi / 180},
    "freq": {r"hz": 1.0, r"khz": 1e3, r"mhz": 1e6, r"ghz": 1e9},
    "wavel": LENGTH_UNITS,
}
NO_UNIT = ("", "-", "none")


class ColumnTitle(NamedTuple):
    """A column's key in `COLUMN_NAME_PATTERNS` ("" if unused), and its declared unit."""

    name: str
    unit: str = ""


def parse_title(text: str) -> ColumnTitle:
    """Parse a title such as "Re(V) [mJy]" or "freq_GHz", ignoring case."""
    text = re.sub(r"\((v|vis)\)", "", text, flags=re.I).strip()
    bracket_match = re.fullmatch(r"(.*?)\s*[\[(](.*)[\])]", text)
    stem, unit = bracket_match.groups() if bracket_match else (text, "")
    if name := _match_name(stem):
        return ColumnTitle(name, unit.strip())
    stem, unit = (re.split(r"[\s_/]+(?=[^\s_/]+$)", text) + [""])[:2]
    name = _match_name(stem)
    return (
        ColumnTitle(name, unit) if find_scale(unit, UNIT_SCALES.get(name, {})) else ColumnTitle("")
    )


def _match_name(text: str) -> str:
    key = re.sub(r"[\s_]+", "_", text.strip().lower())
    return next(
        (name for name, pattern in COLUMN_NAME_PATTERNS.items() if re.fullmatch(pattern, key)), ""
    )


def get_scale(name: str, units: Mapping[str, str], default: float = 1.0) -> float:
    """Return the factor that converts the column `name` from its unit to Jy, Hz, m or rad."""
    unit = units.get(name, "")
    if unit.lower() in NO_UNIT:
        return default
    if (scale := find_scale(unit, UNIT_SCALES[name])) is None:
        raise VirgilError(f"the column {name} has the unknown unit {unit!r}.")
    return scale


def resolve_w_column(titles: list[ColumnTitle]) -> list[ColumnTitle]:
    """Rename "w" to "weight", unless it follows v or another column gives the errors."""
    names = [title.name for title in titles]
    candidates = [k for k, name in enumerate(names) if name == "w" and names[k - 1 : k] != ["v"]]
    if not candidates or {"weight", "sigma", "sigma_re"} & set(names):
        return titles
    index = candidates[-1]
    return [*titles[:index], titles[index]._replace(name="weight"), *titles[index + 1 :]]


def has_visibilities(titles: list[ColumnTitle]) -> bool:
    """Whether `titles` name u, v and both parts of a visibility."""
    names = {title.name for title in titles}
    return names >= {"u", "v"} and (names >= {"re", "im"} or names >= {"amp", "phase"})


def parse_header_dict(header: Mapping[str, Any]) -> list[ColumnTitle]:
    """Parse the titles of uvplot's header, which has the lists `columns` and `units`."""
    names, units = (header.get(key) for key in ("columns", "units"))
    if not isinstance(names, list | tuple):
        return []
    units = list(units) if isinstance(units, list | tuple) else []
    if len(units) != len(names):  # uvplot's lists do not line up beyond u and v
        units = (units[:2] + [""] * len(names))[: len(names)]
    names = ["re" if name == "V" and "v" in names else str(name) for name in names]
    return [
        ColumnTitle(parse_title(x).name, str(unit)) for x, unit in zip(names, units, strict=True)
    ]
