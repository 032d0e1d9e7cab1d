"""Selection of the evaluation method, which is otherwise chosen by cost."""

from functools import partial
from unittest.mock import patch

from virgil import core

FUNCTION_NAMES = "fill_visibilities", "build_interferometric_term"


def force_method(method):
    """Make visibilities, and likelihoods built in this context, use "direct" or "table" kernels."""
    functions = {name: partial(getattr(core, name), method=method) for name in FUNCTION_NAMES}
    return patch.multiple(core, **functions)
