"""Julia interoperability: Python values in Julia, and user-defined shapes and Turing models."""

from .shapes import JuliaShape, julia_shape
from .turing_models import sample_turing
from .values import to_julia

__all__ = ["JuliaShape", "julia_shape", "sample_turing", "to_julia"]
