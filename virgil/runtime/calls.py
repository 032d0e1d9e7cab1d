"""Call a Julia entry point by name."""

from typing import Any

from virgil.errors import VirgilError

from . import wire
from .errors import JuliaError
from .session import SESSION

ERROR_TYPES = {"refused": VirgilError, "interrupted": KeyboardInterrupt, "failed": JuliaError}


def call(name: str, *args: Any) -> Any:
    """Call the Julia function `Virgil.API.name` without the GIL, starting Julia if necessary.

    Parameters
    ----------
    name : str
        The name of the entry point, such as "evaluate" or "apply".
    *args : object
        The arguments. None, booleans, numbers, strings, NumPy arrays, lists, tuples and dicts
        with string keys are copied. A `Handle` is passed as the Julia value that it references.

    Returns
    -------
    object
        A copy of the result if it has one of the types above, and otherwise a `Handle`.

    Raises
    ------
    TypeError
        If an argument has an unsupported type.
    VirgilError
        If the function rejects its input.
    JuliaError
        If Julia cannot be started, or the function throws any other exception.

    Examples
    --------
    >>> from virgil.bridge import call
    >>> call("apply", call("evaluate", "max"), 1, 2)
    2
    """
    serve_call = SESSION.ensure_started().serve_call
    request = wire.Message([wire.pop_pending_releases(), name, args])
    status, value = wire.read_reply(serve_call(request.address))
    if status in ERROR_TYPES:
        raise ERROR_TYPES[status](value)
    return value
