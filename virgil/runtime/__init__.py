"""Installing and starting Julia, and calling it. Importing this package does not start Julia."""

from .errors import JuliaError
from .wire import BorrowedArray, Handle

__all__ = ["Handle", "JuliaError", "BorrowedArray"]
