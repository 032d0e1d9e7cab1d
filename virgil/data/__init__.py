"""Interferometric data sets: construction, selection, binning and simulated uv tracks."""

from .layouts import chara, vlti
from .oidata import OIData

__all__ = ["OIData", "chara", "vlti"]
