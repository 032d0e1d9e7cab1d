"""NUTS by Turing, which runs wholly in Julia: see julia/ext/VirgilTuringExt."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from virgil import core
from virgil.runtime.session import format_import
from virgil.runtime.steps import show_step

from . import STATISTICS, Chains, SamplerConfig


@functools.cache
def load_turing() -> None:
    """Load Turing and Virgil's Turing extension."""
    description = "Compiling Turing's engine (once for each install)"
    with nullcontext() if core.is_turing_compiled() else show_step(description):
        core.evaluate_source(format_import("Turing"))
        core.check_turing_extension()


def build_nuts_settings(
    seeds: list[int], draws: int, tune: int, target_accept: float, max_depth: int, metric: str
) -> dict[str, Any]:
    """The NUTS options, in the types that Julia expects."""
    return {
        "seeds": seeds,
        "draws": int(draws),
        "tune": int(tune),
        "target_accept": float(target_accept),
        "max_depth": int(max_depth),
        "metric": metric,
    }


def stack_statistics(chains: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each of `STATISTICS`, by chain and draw."""
    return {name: np.stack([chain[name] for chain in chains]) for name in STATISTICS}


def run_chains(config: SamplerConfig, report_progress: Callable[[int], object]) -> Chains:
    """Run the chains on Julia's threads."""
    load_turing()
    _, density = config.allocate_threads()
    settings = build_nuts_settings(
        config.seeds,
        config.draws,
        config.tune,
        config.target_accept,
        config.max_depth,
        config.metric,
    )
    chains = core.run_turing_chains(density, config.starts, settings, progress=report_progress)
    positions, statistics = zip(*chains, strict=True)
    return Chains(np.stack(positions), stack_statistics(list(statistics)))
