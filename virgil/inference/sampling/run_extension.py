"""Extends NUTS runs until their diagnostics pass, within a limit on the gradient count.

The limit is a count and not a time, so that one seed gives one result on any number of cores.
"""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from .angles import unwrap_angles
from .diagnostics import MAX_R_HAT, MIN_ESS_PER_CHAIN, compute_rhat_and_ess
from .mode_runs import ModeRun, advance_runs

DRAW_COUNT = 1000
"""The default draws of each chain, and the length of each extension."""
MAX_DRAW_COUNT = 4000
MAX_GRADIENT_COUNT = 200_000
"""For each chain, excluding its tuning."""


def advance_until_converged(
    runs: list[ModeRun], segment_length: int, executor: Executor | None, progress: bool
) -> Iterator[list[ModeRun]]:
    """As `advance_runs`, and then `DRAW_COUNT` draws at a time while `needs_more_draws`."""
    while True:
        for runs in advance_runs(runs, segment_length, executor, progress):  # noqa: B020
            yield runs
        draws = [unwrap_angles(run.config.posterior, run.vectors) for run in runs]
        step_count = max(run.chains.stats["n_steps"].mean() for run in runs if run.chains)
        if not any(needs_more_draws(run_draws, step_count) for run_draws in draws):
            return
        draw_count = runs[0].config.draws + DRAW_COUNT
        runs = [
            dataclasses.replace(run, config=dataclasses.replace(run.config, draws=draw_count))
            for run in runs
        ]


def needs_more_draws(draws: np.ndarray, step_count: float) -> bool:
    """Whether `draws` fail the diagnostics, and could pass them within the limits.

    `draws` is (chain, draw, parameter), and `step_count` is the mean number of gradients per draw.
    """
    chain_count, length, _ = draws.shape
    max_length = min(MAX_DRAW_COUNT, MAX_GRADIENT_COUNT / step_count) // DRAW_COUNT * DRAW_COUNT
    if length >= max_length:
        return False
    r_hat, ess = compute_rhat_and_ess(draws)
    ess_fraction = ess.min() / (MIN_ESS_PER_CHAIN * chain_count)
    is_converged = ess_fraction >= 1 and not (r_hat > MAX_R_HAT).any()
    return bool(not is_converged and ess_fraction * max_length / length >= 1)
