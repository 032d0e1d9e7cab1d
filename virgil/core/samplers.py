"""The Julia side of the NUTS engines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from virgil.runtime import Handle

from .entry_points import entry_point
from .monitoring import call_monitored


class NutpieChain(NamedTuple):
    """C pointers for nutpie, which are valid while `handle` is referenced."""

    handle: Handle
    address: int
    density_function: int
    store_function: int
    failure_flag: int
    """The address of an int64 that is non-zero once an evaluation has failed."""


class TuringChain(NamedTuple):
    """The draws of one chain as rows, and its statistics by name."""

    positions: np.ndarray
    statistics: dict[str, np.ndarray]


class TuringModelChain(NamedTuple):
    """The draws of each variable of a user's model in one chain, and its statistics by name."""

    names: list[str]
    values: list[np.ndarray]
    statistics: dict[str, np.ndarray]


@entry_point
def create_nutpie_chain(whitened: Handle, monitor: Handle) -> NutpieChain:
    """Expose `whitened` through C pointers. `monitor` counts the draws and cancels the chain."""


@entry_point
def get_nutpie_failure(chain: Handle) -> str:
    """The message of the error that set the chain's failure flag."""


@entry_point
def is_turing_compiled() -> bool:
    """Whether Julia's cache holds Virgil's Turing extension."""


@entry_point
def check_turing_extension() -> None:
    """Raise `VirgilError` unless Virgil's Turing extension is loaded."""


def run_turing_chains(
    whitened: Handle,
    starts: np.ndarray,
    settings: dict[str, Any],
    progress: Callable[[int], object],
) -> list[TuringChain]:
    """Run a NUTS chain from each row of `starts`, on Julia's threads."""
    chains = call_monitored("run_turing_chains", whitened, starts, settings, progress=progress)
    return [TuringChain(*chain) for chain in chains]


def run_turing_model_chains(
    model: Handle,
    arguments: list[Any],
    start: dict[str, Any],
    settings: dict[str, Any],
    progress: Callable[[int], object],
) -> list[TuringModelChain]:
    """Run NUTS on a user's Turing `model`."""
    name = "run_turing_model_chains"
    chains = call_monitored(name, model, arguments, start, settings, progress=progress)
    return [TuringModelChain(*chain) for chain in chains]
