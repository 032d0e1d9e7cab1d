"""Importance sampling of orbits, on a grid that is subdivided where the posterior has mass.

Cells are boxes in frequency, phase of periastron and eccentricity. At each level they are scored,
thinned at random in proportion to their estimated mass, and split in eight. A survivor's weight is
divided by its probability of survival, so the final draws are unbiased whatever the scores.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.inference.evidences.mixture import normalize_log_weights
from virgil.search.scan import TaskRunner

from .problem import OrbitProblem

FREQUENCIES_PER_CYCLE = 9
"""The frequency step is 1 / (this × the span of the data)."""
PHASE_COUNT, ECC_COUNT = 12, 5
MAX_ECC = 0.99
MAX_FREQUENCY_COUNT = 1_000_000
FREQUENCIES_PER_TASK = 2000
BEAM_SIZE = 4000
"""The number of cells that survive each level, and so the number of draws."""
NARROW_BEAM_SIZE = 400
"""The number that survive, before the last level, once a single narrow alias remains."""
NARROW_CYCLES, NARROW_TAIL_MASS = 0.25, 1e-4
MAX_FIRST_BEAM_SIZE, FIRST_BEAM_FRACTION = 32_000, 0.02
"""The first level cannot yet tell aliases apart, so it keeps this fraction of its cells."""
FIRST_CELL_SPREAD = 0.2
"""The spread of a position or a velocity over a cell of the first level, relative to its scale."""
EXTRA_LEVEL_COUNT = 4
"""Levels after that spread reaches one error, since the posterior is narrower than one epoch's."""
MAX_LEVEL_COUNT = 30
CHILD_OFFSETS = np.array(list(itertools.product((-0.25, 0.25), repeat=3)))


class Beam(NamedTuple):
    """The centres of the surviving cells, and the log of 1 / their probability of survival."""

    cells: np.ndarray
    log_factors: np.ndarray
    log_masses: np.ndarray
    """The estimated posterior mass that each cell stands for."""


@dataclass(frozen=True)
class OrbitDraws:
    """Weighted draws of the posterior, along the first axis of every array."""

    elements: dict[str, np.ndarray]
    """By the fields of `KeplerOrbit`. Velocity fields are present only for the stars observed."""
    weights: np.ndarray
    log_densities: np.ndarray
    """The marginal density of frequency, phase and eccentricity, up to a constant."""
    peak_indices: np.ndarray
    """The peak assigned to each of the problem's epochs, or -1 for an outlier."""

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        return float(1 / np.sum(self.weights**2))


def count_frequencies(periods: tuple[float, float], span: float) -> int:
    """Count the frequencies of the first level, or raise `VirgilError` if there are too many."""
    count = math.ceil((1 / periods[0] - 1 / periods[1]) * FREQUENCIES_PER_CYCLE * span)
    if count > MAX_FREQUENCY_COUNT:
        min_period = 1 / (MAX_FREQUENCY_COUNT / FREQUENCIES_PER_CYCLE / span + 1 / periods[1])
        raise VirgilError(
            f"with data that span {span:,.0f} days, period must start at {min_period:.3g} days or "
            f"more, got {periods[0]:g}: the limit is {MAX_FREQUENCY_COUNT:,} trial frequencies"
        )
    return max(count, 1)


def draw_posterior_orbits(
    problem: OrbitProblem, periods: tuple[float, float], seed: int, runner: TaskRunner
) -> OrbitDraws:
    """Sample the orbits whose period lies within `periods`, under a log-uniform prior."""
    count, rng = count_frequencies(periods, problem.span), np.random.default_rng(seed)
    edges, step = np.linspace(1 / periods[1], 1 / periods[0], count + 1, retstep=True)
    widths = np.array([step, 1 / PHASE_COUNT, MAX_ECC / ECC_COUNT])
    size = int(FIRST_BEAM_FRACTION * count * PHASE_COUNT * ECC_COUNT)
    size = min(max(size, BEAM_SIZE), MAX_FIRST_BEAM_SIZE)
    chunks = np.array_split(edges[:-1] + step / 2, math.ceil(count / FREQUENCIES_PER_TASK))
    items = list(zip(chunks, rng.spawn(len(chunks)), strict=True))
    task = functools.partial(_scan_frequencies, problem, widths, size)
    beams = runner(task, items, description="Scanning periods")
    beam = thin_beam(Beam(*map(np.concatenate, zip(*beams, strict=True))), size, rng)

    level_count = max(math.ceil(math.log2(FIRST_CELL_SPREAD / problem.relative_error)), 0)
    level_count = min(level_count + EXTRA_LEVEL_COUNT, MAX_LEVEL_COUNT)
    for level in range(1, level_count + 1):
        cells = (beam.cells[:, None] + CHILD_OFFSETS * widths).reshape(-1, 3)
        widths, size = widths / 2, max(size // 4, BEAM_SIZE)
        log_factors = np.repeat(beam.log_factors, len(CHILD_OFFSETS))
        beam = _score_cells(problem, cells, widths, log_factors)
        is_narrow = level < level_count and _has_one_alias(beam, problem.span)
        beam = thin_beam(beam, NARROW_BEAM_SIZE if is_narrow else size, rng)
    cells = beam.cells + rng.uniform(-0.5, 0.5, beam.cells.shape) * widths
    return _draw_elements(problem, cells, beam.log_factors, rng)


def _has_one_alias(beam: Beam, span: float) -> bool:
    """Whether all but `NARROW_TAIL_MASS` lies within `NARROW_CYCLES` over the span."""
    weights, levels = (
        normalize_log_weights(beam.log_masses),
        [NARROW_TAIL_MASS, 1 - NARROW_TAIL_MASS],
    )
    low, high = np.quantile(beam.cells[:, 0], levels, weights=weights, method="inverted_cdf")
    return bool((high - low) * span < NARROW_CYCLES)


def _scan_frequencies(
    problem: OrbitProblem,
    widths: np.ndarray,
    size: int,
    item: tuple[np.ndarray, np.random.Generator],
) -> Beam:
    frequencies, rng = item
    phases = (np.arange(PHASE_COUNT) + 0.5) * widths[1]
    eccentricities = (np.arange(ECC_COUNT) + 0.5) * widths[2]
    cells = np.stack(np.meshgrid(frequencies, phases, eccentricities, indexing="ij"), axis=-1)
    cells = cells.reshape(-1, 3)
    return thin_beam(_score_cells(problem, cells, widths, np.zeros(len(cells))), size, rng)


def _score_cells(
    problem: OrbitProblem, cells: np.ndarray, widths: np.ndarray, log_factors: np.ndarray
) -> Beam:
    log_priors = np.log(np.log1p(widths[0] / (cells[:, 0] - widths[0] / 2)))
    scores = core.score_orbit_cells(problem.handle, cells, widths)
    return Beam(cells, log_factors, log_factors + log_priors + scores)


def thin_beam(beam: Beam, size: int, rng: np.random.Generator) -> Beam:
    """Keep `size` cells by optimal resampling (Fearnhead & Clifford 2003).

    A cell survives with probability min(1, mass / threshold).
    """
    beam = Beam(*(array[np.isfinite(beam.log_masses)] for array in beam))
    if len(beam.cells) <= size:
        return beam
    descending = -np.sort(-beam.log_masses)
    tails = np.logaddexp.accumulate(descending[::-1])[::-1]
    thresholds = tails[:size] - np.log(size - np.arange(size))
    threshold = thresholds[np.argmax(descending[:size] <= thresholds)]
    log_probabilities = np.minimum(beam.log_masses - threshold, 0)
    edges = np.floor(np.cumsum(np.exp(log_probabilities)) + rng.random())
    is_kept = np.diff(edges, prepend=0) > 0
    return Beam(
        beam.cells[is_kept],
        (beam.log_factors - log_probabilities)[is_kept],
        (beam.log_masses - log_probabilities)[is_kept],
    )


def _draw_elements(
    problem: OrbitProblem, cells: np.ndarray, log_factors: np.ndarray, rng: np.random.Generator
) -> OrbitDraws:
    draws = core.draw_orbits(problem.handle, cells, rng.integers(2**62, size=len(cells)))
    is_valid = np.isfinite(draws.log_weights)
    if not is_valid.any():
        raise VirgilError("no orbit is consistent with the data: check their dates and units")
    frequency, phase, ecc = cells.T
    elements = {"period": 1 / frequency, "dt_peri": (phase - np.round(phase)) / frequency}
    names = "a_mas", "inc", "omega", "Omega", "k_primary", "k_secondary"
    elements |= {"ecc": ecc, **dict(zip(names, draws.elements.T, strict=True))}
    for is_secondary, name in enumerate(names[-2:]):
        if is_secondary not in problem.velocities[:, 3]:
            del elements[name]
    if problem.velocities.size:
        elements["gamma"] = draws.zero_points[:, 0]
    log_priors = -np.log(frequency)
    return OrbitDraws(
        {name: values[is_valid] for name, values in elements.items()},
        normalize_log_weights((draws.log_weights + log_factors + log_priors)[is_valid]),
        (core.score_orbit_cells(problem.handle, cells, np.zeros(3)) + log_priors)[is_valid],
        draws.peak_indices[is_valid][:, np.argsort(problem.epoch_order)],
    )
