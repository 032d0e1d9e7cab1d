"""Suppress a library's warnings in the current thread only.

`warnings.catch_warnings` replaces the process-wide filters, and leaks them when threads overlap.
Here one permanent filter matches only the categories that the current context suppresses.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SUPPRESSED_CATEGORIES: ContextVar[tuple[type[Warning], ...]] = ContextVar("categories", default=())


class _SuppressedWarningMeta(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or issubclass(category, _SUPPRESSED_CATEGORIES.get())


class SuppressedWarning(Warning, metaclass=_SuppressedWarningMeta):
    """The category of the filter: a virtual base class of the suppressed categories."""


@contextmanager
def suppress_warnings(category: type[Warning]) -> Iterator[None]:
    """Ignore warnings of `category` that this thread raises within the block."""
    if not warnings.filters or warnings.filters[0][2] is not SuppressedWarning:
        warnings.simplefilter("ignore", SuppressedWarning)
    token = _SUPPRESSED_CATEGORIES.set((*_SUPPRESSED_CATEGORIES.get(), category))
    try:
        yield
    finally:
        _SUPPRESSED_CATEGORIES.reset(token)
