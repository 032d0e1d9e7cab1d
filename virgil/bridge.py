"""Direct calls to Julia, for users of the embedded bridge."""

from virgil.runtime import Handle, JuliaError
from virgil.runtime.calls import call

__all__ = ["Handle", "JuliaError", "call"]
