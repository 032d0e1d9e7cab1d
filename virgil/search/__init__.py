"""Companion searches and contrast limits."""

from .companion_search import find_companion
from .limits import contrast_limits
from .results import CompanionSearch, ContrastLimits

__all__ = ["CompanionSearch", "ContrastLimits", "contrast_limits", "find_companion"]
