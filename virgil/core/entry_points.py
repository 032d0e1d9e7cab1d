"""Decorators that implement a typed declaration by calling the Julia function of the same name.

A result that is declared as a `NamedTuple` is built from the list that Julia returns.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from virgil.runtime.calls import call

from .monitoring import call_monitored


def entry_point[**P, R](declaration: Callable[P, R], invoke: Any = call) -> Callable[P, R]:
    """Implement `declaration` with `invoke(name, *arguments)`."""
    name, signature = declaration.__name__, inspect.signature(declaration)
    convert = getattr(signature.return_annotation, "_make", lambda result: result)

    @functools.wraps(declaration)
    def call_julia(*args: Any, **kwargs: Any) -> R:
        return convert(invoke(name, *(signature.bind(*args, **kwargs).args if kwargs else args)))

    return call_julia


def monitored_entry_point[**P, R](declaration: Callable[P, R]) -> Callable[P, R]:
    """Implement `declaration` with `call_monitored`, so that Ctrl-C cancels it."""
    return entry_point(declaration, call_monitored)
