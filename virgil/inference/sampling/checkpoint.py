"""The state from which an interrupted run resumes, and the segments between checkpoints.

Neither engine exports its adaptation state. Each segment therefore starts from the last draw of the
previous one and repeats a shorter tuning phase, so a resumed run equals an uninterrupted one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from virgil.likelihood.seeds import spawn_seeds

from ..engines import Chains, SamplerConfig
from ..reparameterization.gaussian_processes import add_reparameterizations
from ..reparameterization.laplace import Laplace
from ..result import FitResult

DEFAULT_SEGMENT_COUNT = 10
MIN_RETUNING_STEPS = 150


@dataclass(frozen=True, kw_only=True)
class ModeRunState:
    """The state of one `ModeRun`. The first run's `laplace` and `z` are in the `Checkpoint`."""

    mode_index: int
    copy_count: int
    laplace: Laplace | None = None
    z: np.ndarray | None = None
    stats: dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    """The settings, the modes and the completed draws of one call of `sample`."""

    settings: dict[str, Any]
    """The problem's fingerprint and the options that a resumed call must repeat."""
    fit_result: FitResult
    laplace: Laplace
    chains: Chains | None = None
    """The first run's positions, with the statistics of the combined draws."""
    vectors: np.ndarray | None = None
    """The combined draws as parameter values, which load without evaluating the likelihood."""
    log_densities: np.ndarray | None = None
    """The result of `compute_log_densities` when the draws were made; None in format 1."""
    run_states: list[ModeRunState] | None = None

    @property
    def draw_count(self) -> int:
        """The number of draws in each chain."""
        return 0 if self.chains is None else self.chains.z.shape[1]

    def compute_log_densities(self) -> np.ndarray:
        """The sampler's log density at the last position of each chain."""
        assert self.chains is not None
        posterior = self.fit_result.posterior
        density = add_reparameterizations(self.laplace, posterior).build_density_function(posterior)
        return np.array([density(z)[0] for z in self.chains.z[:, -1]])


def get_default_segment_length(tuning_steps: int, draw_count: int) -> int:
    """The default of `checkpoint_every`."""
    return max(tuning_steps, math.ceil(draw_count / DEFAULT_SEGMENT_COUNT))


def iterate_segments(
    config: SamplerConfig, segment_length: int, completed_count: int
) -> Iterator[SamplerConfig]:
    """The segments of `config` after `completed_count` draws. The caller sets their `starts`."""
    retuning_steps = min(config.tune, max(MIN_RETUNING_STEPS, config.tune // 2))
    for offset in range(completed_count, config.draws, segment_length):
        segment = replace(config, draws=min(segment_length, config.draws - offset))
        if offset:
            seeds = [spawn_seeds(seed + offset, 1)[0] for seed in config.seeds]
            segment = replace(segment, seeds=seeds, tune=retuning_steps)
        yield segment
