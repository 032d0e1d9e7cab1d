"""Blind searches for orbits."""

from .orbit_search import find_orbit
from .results import Alias, OrbitSearch

__all__ = ["Alias", "OrbitSearch", "find_orbit"]
