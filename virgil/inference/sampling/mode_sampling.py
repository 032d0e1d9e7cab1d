"""Sampling of every mode of a fit, in proportion to its mass."""

import math
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from ..evidences.mode_masses import list_modes
from ..reparameterization.laplace import Laplace, approximate_posterior
from ..reparameterization.pilot import adapt_modes, needs_pilot
from .checkpoint import Checkpoint
from .mode_draws import PosteriorDraws, combine_strata
from .mode_runs import ModeRun, advance_runs, build_run, restore_runs, store_runs
from .mode_selection import MIN_REPORTED_WEIGHT
from .run_extension import advance_until_converged
from .strata import MAX_RUN_COUNT, SurveyedModes, build_bridged_strata, choose_unsurveyed_runs

MAX_WEIGHT_ERROR = 0.03


def sample_modes(
    state: Checkpoint,
    draw_count: int,
    is_extensible: bool,
    write_state: Callable[[Checkpoint], None] | None,
    segment_length: int,
    executor: Executor | None,
    progress: bool,
) -> PosteriorDraws:
    """Estimate the weights of the modes of `state`, complete their runs, and combine the draws.

    `write_state` is called after each `segment_length` draws. If `is_extensible`, the runs continue
    past `draw_count` while `needs_more_draws`.
    """
    settings, posterior = state.settings, state.fit_result.posterior
    modes = list_modes(state.fit_result)
    if write_state and not state.draw_count:
        write_state(state)
    surveyed_modes, omitted_weight = None, 0.0
    if settings["starts"] != 1 and posterior.terms:
        surveyed_modes = SurveyedModes.from_modes(modes, settings["seed"])
    if surveyed_modes:
        copy_counts = surveyed_modes.choose_runs()
    elif needs_pilot(posterior) and posterior.where("is_hyperparameter").any():
        # With the scales fixed, Laplace's approximation is a poor estimate of a mode's mass.
        optima = (state.fit_result.modes or (state.fit_result,))[:MAX_RUN_COUNT]
        copy_counts = {index: 1 + len(mode.copies) for index, mode in enumerate(optima)}
    else:
        copy_counts, omitted_weight = choose_unsurveyed_runs(modes)
    if state.draw_count:
        if is_extensible:  # the stored runs may have been extended already
            draw_count *= math.ceil(state.draw_count / draw_count)
        runs = restore_runs(state, draw_count)
    else:
        runs = _start_runs(state, copy_counts, draw_count, progress)

    def combine_runs(runs: list[ModeRun]) -> PosteriorDraws:
        rng = np.random.default_rng([settings["seed"], 1])
        shape = settings["chains"], runs[0].vectors.shape[1] if runs else draw_count
        if surveyed_modes:
            strata, evidence = surveyed_modes.build_strata(runs, shape[0] * shape[1], rng)
            weight_error = 0.0
        else:
            strata, evidence, weight_error = build_bridged_strata(runs, rng)
        draws = combine_strata(posterior, strata, evidence, shape, rng)
        messages = draws.messages
        if weight_error > MAX_WEIGHT_ERROR:
            messages.append(f"The modes' weights are uncertain by {weight_error:.2f}. Raise draws.")
        if omitted_weight > MIN_REPORTED_WEIGHT:
            messages.append(
                f"Modes with about {omitted_weight:.1%} of the mass were not sampled, because "
                "each needs separate chains: see best_fit_of(result).modes, and narrow the priors "
                "to select one."
            )
        return draws

    result: PosteriorDraws | None = None
    advance = advance_until_converged if is_extensible else advance_runs
    for advanced_runs in advance(runs, segment_length, executor, progress) if runs else [[]]:
        result = combine_runs(advanced_runs)
        if write_state:
            write_state(store_runs(state, advanced_runs, result.vectors, result.stats))
    return result or combine_runs(runs)


def _start_runs(
    state: Checkpoint, copy_counts: dict[int, int], draw_count: int, progress: bool
) -> list[ModeRun]:
    """A run with no draws for each mode in `copy_counts` that needs separate chains."""
    posterior, modes = state.fit_result.posterior, list_modes(state.fit_result)

    def approximate_mode(index: int) -> Laplace:
        if index == 0:
            return state.laplace
        return approximate_posterior(modes[index], posterior.where("is_hyperparameter"))

    if needs_pilot(posterior):
        vectors = {index: modes[index].vector for index in copy_counts}
        whitenings = adapt_modes(posterior, vectors, approximate_mode, progress)
    else:
        whitenings = {index: approximate_mode(index) for index in copy_counts}
    return [
        build_run(state, index, copy_counts[index], whitening, draw_count)
        for index, whitening in whitenings.items()
    ]
