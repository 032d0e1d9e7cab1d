"""NUTS runs at several optima: their configurations, segments and checkpoint state."""

import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.seeds import spawn_seeds
from virgil.progress import show_progress_bar

from ..engines import Chains, SamplerConfig, run_chains
from ..reparameterization.gaussian_processes import add_reparameterizations
from ..reparameterization.laplace import Laplace
from ..tasks import run_tasks
from .checkpoint import Checkpoint, ModeRunState, iterate_segments

START_STANDARD_DEVIATION = 1.5
"""In standard deviations. R-hat needs starts that are overdispersed."""
NUTS_OPTIONS = ("engine", "tune", "metric", "target_accept", "max_depth")


@dataclass(frozen=True)
class ModeRun:
    """NUTS chains that start at one optimum, and their completed draws."""

    mode_index: int
    copy_count: int
    """The number of symmetric copies of the optimum that the run represents, itself included."""
    laplace: Laplace
    """The whitening at the optimum, before the reparameterisations that `config` adds."""
    config: SamplerConfig
    chains: Chains | None = None

    @functools.cached_property
    def vectors(self) -> np.ndarray:
        """The draws as parameter values: (chain, draw, parameter)."""
        assert self.chains is not None
        posterior = self.config.posterior
        return posterior.constrain(
            self.config.laplace.unwhiten(self.chains.z, posterior.likelihood)
        )


def build_run(
    state: Checkpoint,
    mode_index: int,
    copy_count: int,
    laplace: Laplace,
    draw_count: int,
    chains: Chains | None = None,
) -> ModeRun:
    """The run with the settings of `state` at one optimum, whose `mode_index` selects the seeds."""
    posterior, settings = state.fit_result.posterior, state.settings
    whitening, chain_count = add_reparameterizations(laplace, posterior), settings["chains"]
    seeds = spawn_seeds(settings["seed"], (mode_index + 1) * chain_count)[-chain_count:]
    starts = _draw_dispersed_starts(posterior, whitening, seeds)
    options = {name: settings[name] for name in NUTS_OPTIONS}
    config = SamplerConfig(
        posterior, whitening, starts=starts, seeds=seeds, draws=draw_count, **options
    )
    return ModeRun(mode_index, copy_count, laplace, config, chains)


def advance_runs(
    runs: list[ModeRun], segment_length: int, executor: Executor | None, progress: bool
) -> Iterator[list[ModeRun]]:
    """Extend `runs` to their configured length, and yield them after each segment."""
    completed_count = runs[0].chains.z.shape[1] if runs and runs[0].chains else 0
    run_segments = [iterate_segments(run.config, segment_length, completed_count) for run in runs]
    segments = list(zip(*run_segments, strict=True))
    step_counts = [
        len(config.seeds) * (config.tune + config.draws)
        for configs in segments
        for config in configs
    ]
    offsets = iter(np.cumsum([0, *step_counts]).tolist())
    with show_progress_bar(
        "Sampling", sum(step_counts), progress and executor is None
    ) as report_progress:

        def report_steps(offset: int, step_count: int) -> None:
            report_progress(offset + step_count)

        for segment in segments:
            configs = [
                replace(config, starts=run.chains.z[:, -1]) if run.chains else config
                for run, config in zip(runs, segment, strict=True)
            ]
            if executor is None:
                results = [
                    run_chains(config, functools.partial(report_steps, offset))
                    for config, offset in zip(configs, offsets, strict=False)
                ]
            else:
                chain_count = len(configs[0].seeds)
                tasks = [config.select_chain(k) for config in configs for k in range(chain_count)]
                chains = run_tasks(run_chains, tasks, executor, "Sampling", progress)
                results = list(
                    map(Chains.join, itertools.batched(chains, chain_count, strict=True))
                )
            runs = list(map(_append_draws, runs, results, strict=True))
            yield runs


def _append_draws(run: ModeRun, chains: Chains) -> ModeRun:
    if run.chains:
        chains = Chains.join([run.chains, chains], axis=1)
    return replace(run, chains=chains)


def store_runs(
    state: Checkpoint, runs: list[ModeRun], vectors: np.ndarray, stats: dict[str, np.ndarray]
) -> Checkpoint:
    """`state` with `runs`, to resume from, and their combined `vectors` and `stats`, for `load`."""
    # With no runs, the density at the best fit still detects a changed likelihood.
    laplace, z = state.laplace, np.zeros((*vectors.shape[:2], state.fit_result.posterior.ndim))
    run_states = []
    for index, run in enumerate(runs):
        assert run.chains is not None
        if index == 0:
            laplace, z = run.laplace, run.chains.z
        run_states.append(
            ModeRunState(
                mode_index=run.mode_index,
                copy_count=run.copy_count,
                laplace=run.laplace if index else None,
                z=run.chains.z if index else None,
                stats=run.chains.stats,
            )
        )
    state = replace(
        state, laplace=laplace, chains=Chains(z, stats), vectors=vectors, run_states=run_states
    )
    return replace(state, log_densities=state.compute_log_densities())


def restore_runs(state: Checkpoint, draw_count: int) -> list[ModeRun]:
    """The inverse of `store_runs`, configured for `draw_count` draws and truncated to that many."""
    assert state.chains is not None and state.run_states is not None
    runs = []
    for run in state.run_states:
        laplace, z = run.laplace or state.laplace, state.chains.z if run.z is None else run.z
        chains = Chains(z, run.stats).truncate(draw_count)
        runs.append(build_run(state, run.mode_index, run.copy_count, laplace, draw_count, chains))
    return runs


def _draw_dispersed_starts(
    posterior: Posterior, whitening: Laplace, seeds: list[int]
) -> np.ndarray:
    """A start for each seed, shrunk towards the mode where the posterior is far from Gaussian."""
    size = posterior.ndim
    density = whitening.build_density_function(posterior, core.get_thread_count())
    max_log_density, starts = density(np.zeros(size))[0], []
    for rng in map(np.random.default_rng, seeds):
        z = START_STANDARD_DEVIATION * rng.standard_normal(size)
        max_deficit = z @ z + 10
        while not max_log_density - density(z)[0] < max_deficit and z.any():
            z = 0.5 * z
        starts.append(z)
    return np.array(starts)
