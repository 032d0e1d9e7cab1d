"""Chains that combine the modes in proportion to their masses, and each mode's diagnostics."""

from dataclasses import dataclass

import numpy as np

from virgil.likelihood.posterior import Posterior

from ..evidences.mixture import allocate_counts
from ..evidences.mode_masses import LogEvidence
from ..evidences.posterior_density import PosteriorDensity
from .angles import unwrap_angles
from .diagnostics import MIN_ESS_PER_CHAIN, diagnose_chains
from .mode_selection import MIN_REPORTED_WEIGHT
from .strata import MIN_NUTS_WEIGHT, Stratum

RESAMPLED_STATISTICS = {
    **dict.fromkeys(("lp", "energy", "step_size", "acceptance_rate"), np.nan),
    "diverging": False,
    "tree_depth": 0,
    "n_steps": 0,
    "reached_max_treedepth": False,
}
"""The sampler statistics of a draw that was resampled from importance draws."""
MAX_LISTED_WEIGHTS = 5


@dataclass(frozen=True)
class PosteriorDraws:
    """What `sample` returns, before it becomes an ArviZ object."""

    vectors: np.ndarray
    """The free parameters: (chain, draw, parameter)."""
    stats: dict[str, np.ndarray]
    weights: list[float]
    """The mass of each value of `stats["mode"]`."""
    evidence: LogEvidence
    messages: list[str]


def combine_strata(
    posterior: Posterior,
    strata: list[Stratum],
    evidence: LogEvidence,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> PosteriorDraws:
    """The draws of `strata` with the leading axes `shape`, (chain, draw), and their diagnostics.

    Every chain has the same fraction of each mode, interleaved at random, and preserves the order
    of a mode's draws. R-hat over whole chains is therefore near 1 when each mode has converged.
    """
    weights = [float(stratum.weight) for stratum in strata]
    counts = allocate_counts(np.array(weights), shape[0] * shape[1], rng)
    modes = rng.permuted(np.repeat(np.arange(len(strata)), counts).reshape(shape[::-1]).T, axis=1)
    vectors = np.empty((*shape, posterior.start_values.size))
    stats = {name: np.full(shape, value) for name, value in RESAMPLED_STATISTICS.items()}
    for mode in np.flatnonzero(counts):
        stratum, is_in_mode = strata[mode], modes == mode
        if stratum.run is None:
            assert stratum.vectors is not None and stratum.vector_weights is not None
            # Repeats stay adjacent, so that the ESS of the chains accounts for them.
            repeat_counts = allocate_counts(stratum.vector_weights, counts[mode], rng)
            vectors[is_in_mode] = np.repeat(stratum.vectors, repeat_counts, axis=0)
            continue
        assert stratum.run.chains is not None and stratum.is_inside is not None
        indices = _thin_draws(stratum.is_inside, is_in_mode.sum(axis=1))
        vectors[is_in_mode] = stratum.run.vectors[indices]
        for name, values in stratum.run.chains.stats.items():
            stats[name][is_in_mode] = values[indices]
        is_saturated = stats["tree_depth"][is_in_mode] >= stratum.run.config.max_depth
        stats["reached_max_treedepth"][is_in_mode] = is_saturated
    if len(strata) > 1 or strata[0].run is None:
        # Each run has different coordinates, so their log densities are not comparable.
        density = PosteriorDensity(posterior)
        stats["lp"] = density(density.to_points(vectors)).reshape(shape)
    stats["mode"] = modes
    messages = _diagnose_strata(posterior, strata, shape[0])
    return PosteriorDraws(
        unwrap_angles(posterior, vectors, modes), stats, weights, evidence, messages
    )


def _thin_draws(is_inside: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The (chain, draw) indices of `counts[chain]` evenly spaced draws where `is_inside`."""
    flat_indices, parts = np.arange(is_inside.size).reshape(is_inside.shape), []
    for chain, count in enumerate(counts):
        chain_indices = flat_indices[chain, is_inside[chain]]
        chain_indices = chain_indices if chain_indices.size else flat_indices[is_inside]
        parts.append(chain_indices[np.arange(count) * chain_indices.size // max(count, 1)])
    return np.unravel_index(np.concatenate(parts), is_inside.shape)


def _diagnose_strata(posterior: Posterior, strata: list[Stratum], chain_count: int) -> list[str]:
    """Warnings for each mode above `MIN_REPORTED_WEIGHT`, after one that lists the modes."""
    weights = [stratum.weight for stratum in strata if stratum.weight >= MIN_REPORTED_WEIGHT]
    messages = []
    for mode, stratum in enumerate(strata[: len(weights)]):
        prefix = f"Mode {mode}: " if len(weights) > 1 else ""
        messages += [
            prefix + message for message in _diagnose_stratum(posterior, stratum, chain_count)
        ]
    if len(weights) < 2:
        return messages
    weights_text = ", ".join(f"{weight:.1%}" for weight in weights[:MAX_LISTED_WEIGHTS])
    weights_text += ", ..." * (len(weights) > MAX_LISTED_WEIGHTS)
    summary = (
        f"The posterior has {len(weights)} modes ({weights_text}) with at least "
        f"{MIN_REPORTED_WEIGHT:.1%} of the mass each. A mean over all draws, as in ArviZ's "
        "summary, may lie between them: virgil.table lists them separately, and "
        "virgil.select_mode selects one."
    )
    return [summary, *messages]


def _diagnose_stratum(posterior: Posterior, stratum: Stratum, chain_count: int) -> list[str]:
    if stratum.run is None:
        assert stratum.vector_weights is not None
        ess = 1 / np.square(stratum.vector_weights).sum()
        min_ess = MIN_ESS_PER_CHAIN * chain_count * stratum.weight
        if stratum.weight < MIN_NUTS_WEIGHT or ess >= min_ess:
            return []
        return [
            f"The effective sample size (ESS) of the importance draws is only {ess:.0f}. "
            'Narrow the priors, or use engine="nautilus".'
        ]
    run, is_inside = stratum.run, stratum.is_inside
    assert run.chains is not None and is_inside is not None
    length = max(int(is_inside.sum(axis=1).min()), 1)
    indices = tuple(
        x.reshape(-1, length) for x in _thin_draws(is_inside, np.full(chain_count, length))
    )
    return diagnose_chains(
        unwrap_angles(posterior, run.vectors[indices]),
        posterior.labels,
        {name: values[indices] for name, values in run.chains.stats.items()},
        run.config.max_depth,
        run.config.target_accept,
        run.config.metric,
    )
