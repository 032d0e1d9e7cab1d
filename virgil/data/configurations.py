"""Instrument configurations: the sets of points whose quoted errors share one scale."""

import re

import numpy as np

from .oidata import OIData

BAND_EDGES = {"visible": 1e-6, "J": 1.42e-6, "H": 1.92e-6, "K": 2.65e-6, "LM": 6e-6, "N": 3e-5}
"""The longest wavelength of each band, in metres; longer ones are "radio"."""
RESOLVING_POWER_EDGES = {"": 140.0, " medium": 1600.0}
"""Upper limits, which lie between the instruments' modes; higher resolving powers are " high"."""


def get_configuration_names(data: OIData) -> list[str]:
    """Return the configuration name of each setup, such as "GRAVITY_SC K high".

    The name consists of the instrument, the band and the class of resolving power. Pipelines write
    exact wavelengths into INSNAME, in parentheses or as "_1.52", and merging tools append "_1" or
    "_v1"; these suffixes are ignored. An unused setup has the name "".
    """
    contents = data._contents
    setup, wavel, band = contents.join_columns("setup", "wavel", "band")
    counts, wavel_sums, band_sums = (
        np.bincount(setup, weights, len(contents.setups)) for weights in (None, wavel, band)
    )
    names = [""] * len(counts)
    for index in np.flatnonzero(counts):
        instrument = re.sub(
            r"\(.*\)|(_v?[\d.]+)+(?=\(|$)", "", contents.setups[index].insname
        ).strip()
        resolving_power = wavel_sums[index] / band_sums[index] if band_sums[index] else 0.0
        band_name = _classify_value(wavel_sums[index] / counts[index], BAND_EDGES, "radio")
        resolution = _classify_value(resolving_power, RESOLVING_POWER_EDGES, " high")
        names[index] = f"{instrument} {band_name}{resolution}"
    return names


def _classify_value(value: float, upper_edges: dict[str, float], default: str) -> str:
    return next((name for name, edge in upper_edges.items() if value < edge), default)
