"""The fast path for a log density and its gradient."""

import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from virgil.errors import VirgilError
from virgil.runtime import Handle
from virgil.runtime.calls import call
from virgil.runtime.session import SESSION


def build_density_function(
    handle: Handle, parameter_count: int
) -> Callable[[ArrayLike], tuple[float, np.ndarray]]:
    """Return `x -> (log density, gradient)` for a Julia object with `parameter_count` parameters.

    It runs `Virgil.value_and_gradient!` without the GIL, and can be called from any thread.
    """
    session = SESSION.ensure_started()
    # In NumPy's C struct, the data pointer immediately follows the object header.
    request = struct.pack("3q", handle.address, parameter_count, object.__basicsize__)
    shape, float64, asarray, empty = (parameter_count,), np.dtype(np.float64), np.asarray, np.empty

    def compute_value_and_gradient(x: ArrayLike) -> tuple[float, np.ndarray]:
        point = asarray(x, float64, "C")
        if point.shape != shape:
            raise VirgilError(
                f"x must be a vector of {parameter_count} parameters, got shape {point.shape}"
            )
        gradient = empty(parameter_count)
        value = session.serve_density(request, point, gradient)
        if value != value:  # NaN may signal an exception, which the general call raises
            value, gradient = call("value_and_gradient", handle, point)
        return value, gradient

    return compute_value_and_gradient
