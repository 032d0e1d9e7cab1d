"""The blind search for an orbit."""

import functools
import math
from concurrent.futures import Executor
from typing import Any

import numpy as np

from virgil import core
from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.inference.evidences.mixture import allocate_counts
from virgil.inference.fit import emit_warnings
from virgil.inference.result import FitResult
from virgil.inference.tasks import run_tasks
from virgil.likelihood.orbit_term import OrbitTerm
from virgil.likelihood.posterior import Data, Posterior
from virgil.likelihood.seeds import spawn_seeds
from virgil.likelihood.terms import LikelihoodTerm
from virgil.models import KeplerOrbit
from virgil.search.grid import check_positive
from virgil.units import convert_units

from .aliases import DrawGroup, compute_mirror_weight, group_draws, is_determined
from .grid_search import BEAM_SIZE, OrbitDraws, count_frequencies, draw_posterior_orbits
from .night_positions import measure_nights
from .nights import split_nights, split_series
from .positions_table import collect_positions
from .problem import OrbitProblem
from .refinement import ORBIT_PATH, Refinement, build_scene
from .results import Alias, OrbitSearch

MIN_ALIAS_WEIGHT = 1e-3
MAX_ALIAS_COUNT = 100
MIN_FITTED_WEIGHT, MAX_FITTED_COUNT = 0.05, 4
MIN_EFFECTIVE_SIZE = 100
WARNING_ERROR_SCALE = 1.2
MAX_OUTLIER_FRACTION = 1 / 3


def find_orbit(
    data: Data,
    period: Any,
    *,
    max_sep: float | None = None,
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> OrbitSearch:
    """Find the orbit of a binary, given only a range of periods.

    Parameters
    ----------
    data : OIData, RadialVelocities, Astrometry or list
        Any mix of them. An `OIData` may hold many nights and instruments. A `Measurement`, such as
        one of "comp.orbit.parallax", enters the final fit but not the weights of the aliases.
    period : tuple of float or Quantity
        The shortest and the longest period (days). The prior is log-uniform.
    max_sep : float or Quantity, optional
        The radius in mas within which each night is searched. The default is that of
        `find_companion`: at most 20 λ/B.
    seed : int or None, default 0
        Determines the result, for any number of threads or executor.
    executor : concurrent.futures.Executor, optional
        Runs the nights, the grid of periods and the final fits. By default they use threads.
    progress : bool, default True
        Whether to show progress bars.

    Returns
    -------
    OrbitSearch
        The best orbit and its fit, the aliases of the period, and the nightly positions.

    Raises
    ------
    VirgilError
        If an argument is invalid, the data have one epoch or no times, or `period` needs more than
        a million trial frequencies.

    Warns
    -----
    VirgilWarning
        If the data do not determine the orbit, nights were rejected, or errors were inflated.

    Examples
    --------
    >>> import numpy as np
    >>> truth = vg.KeplerOrbit(41.3, 5, 0.4, inc=50, omega=30, Omega=60, a_mas=6, t_ref=60000)
    >>> mjd = 60000 + np.array([0, 9, 21, 26, 50, 77, 98])
    >>> positions = vg.Astrometry(mjd, *truth.relative(mjd)[:2], 0.05**2 * np.eye(2))
    >>> search = vg.find_orbit(positions, period=(10, 1000))
    >>> search.is_determined, round(search.orbit.period, 1)
    (True, 41.3)
    """
    result = run_orbit_search(data, period, max_sep, seed, executor, progress)
    emit_warnings(result.warnings())
    return result


def run_orbit_search(
    data: Data,
    period: Any,
    max_sep: float | None,
    seed: int | None,
    executor: Executor | None,
    progress: bool,
) -> OrbitSearch:
    """Run `find_orbit` without emitting its warnings."""
    periods, (data_sets, terms) = _convert_periods(period), _split_data(data)
    if (max_sep := convert_units(max_sep, "mas", "max_sep")) is not None:
        check_positive("max_sep", max_sep)
    sampler_seed, resampling_seed = spawn_seeds(seed, 2)
    runner = functools.partial(run_tasks, executor=executor, progress=progress)
    series = split_series(data_sets, max_sep)
    orbit_terms = _bind_orbit_terms(terms)
    times = np.concatenate([x.epochs for x in data_sets] + [x.mjd for x in orbit_terms])
    count_frequencies(periods, float(np.ptp(times)))  # Raises before the nights are searched.

    nights = measure_nights(split_nights(series, periods[0]), runner)
    problem = OrbitProblem.from_measurements(nights, orbit_terms)
    draws = draw_posterior_orbits(problem, periods, sampler_seed, runner)
    groups = group_draws(draws, problem.span)
    refinement = Refinement(
        series, nights, terms, problem, periods, is_determined(groups[0], problem)
    )
    listed = groups[:1] + [x for x in groups[1:MAX_ALIAS_COUNT] if x.weight >= MIN_ALIAS_WEIGHT]
    fitted = listed[:1] + [x for x in listed[1:MAX_FITTED_COUNT] if x.weight >= MIN_FITTED_WEIGHT]
    fits = runner(refinement.fit_alias, fitted, description="Fitting orbits")
    aliases = [
        _build_alias(group, fits[k] if k < len(fits) else None, problem)
        for k, group in enumerate(listed)
    ]
    is_used = refinement.select_epochs(groups[0])
    return OrbitSearch(
        aliases=tuple(aliases),
        is_determined=refinement.is_determined,
        position_columns=collect_positions(fits[0], nights, is_used, refinement.is_determined),
        vectors=_resample_vectors(fits[0], draws, np.random.default_rng(resampling_seed)),
        notes=tuple(_describe_search(refinement, draws, is_used)),
    )


def _convert_periods(period: Any) -> tuple[float, float]:
    try:
        low, high = map(float, convert_units(period, "d", "period"))
    except VirgilError:
        raise
    except TypeError, ValueError:
        raise VirgilError(f"period must be (shortest, longest) in days, got {period!r}") from None
    if not 0 < low < high < math.inf:
        raise VirgilError(f"period must have 0 < shortest < longest < inf, got {period!r}")
    return low, high


def _split_data(data: Data) -> tuple[list[OIData], list[Any]]:
    items = list(data) if isinstance(data, list | tuple) else [data]
    is_valid = all(isinstance(item, OIData | LikelihoodTerm) for item in items)
    if not (is_valid and any(isinstance(item, OIData | OrbitTerm) for item in items)):
        raise VirgilError(
            f"data must be an OIData, RadialVelocities or Astrometry, or a list, got {data!r}"
        )
    data_sets = [item for item in items if isinstance(item, OIData)]
    return data_sets, [item for item in items if not isinstance(item, OIData)]


def _bind_orbit_terms(terms: list[Any]) -> list[Any]:
    """The velocities and positions among `terms`, with their zero points assigned as in a fit."""
    scene = build_scene(KeplerOrbit(1, 0, 0, 90, 0, 0, 1, k_primary=1, k_secondary=1))
    return Posterior(scene, {}, [term for term in terms if isinstance(term, OrbitTerm)]).other_terms


def _build_alias(group: DrawGroup, fit: FitResult | None, problem: OrbitProblem) -> Alias:
    orbit = group.build_orbit(problem.t_ref)
    if fit is not None:
        orbit = fit.posterior.scenes_at(fit.vector)[0].get(ORBIT_PATH)
    low, high = group.compute_quantiles(group.draws.elements["period"], [0.025, 0.975]).tolist()
    return Alias(orbit, group.weight, (low, high), compute_mirror_weight(group, problem), fit)


def _resample_vectors(fit: FitResult, draws: OrbitDraws, rng: np.random.Generator) -> np.ndarray:
    """Equally weighted vectors of the parameters of `fit`.

    The orbit's come from `draws`. The stars' hardly depend on it, and come from the fit's errors.
    """
    order = rng.permutation(draws.weights.size)
    # Repeats stay adjacent, so that the effective sample size of a chain accounts for them.
    indices = np.repeat(order, allocate_counts(draws.weights[order], BEAM_SIZE, rng))
    priors = core.split_prior_table(fit.posterior.prior_table)
    vectors = rng.normal(
        fit.vector, np.sqrt(fit.covariance.diagonal()), (BEAM_SIZE, fit.vector.size)
    )
    vectors = np.minimum(priors.low + abs(vectors - priors.low), priors.high)
    elements = {name: values[indices] for name, values in draws.elements.items()}
    if "gamma" not in elements:  # Of two twins, keep the one whose node is nearer the fit's.
        is_twin = np.cos(np.radians(elements["Omega"] - fit.values[f"{ORBIT_PATH}.Omega"])) < 0
        elements |= {name: (elements[name] + 180 * is_twin) % 360 for name in ("omega", "Omega")}
    for name, values in elements.items():
        if (label := f"{ORBIT_PATH}.{name}") in fit.labels:
            vectors[:, fit.labels.index(label)] = values
    return vectors


def _describe_search(refinement: Refinement, draws: OrbitDraws, is_used: np.ndarray) -> list[str]:
    notes, epochs, nights = [], refinement.problem.epochs, refinement.nights
    if nights and all(night.null_probability > 0.01 for night in nights):
        notes.append("No night detects a companion: check with find_companion, or raise max_sep.")
    scales = [scale for night in nights for scale in night.error_scales.values()]
    if scales and np.median(scales) > WARNING_ERROR_SCALE:
        notes.append(
            "χ² is too large for the quoted errors of the binned data, so each night's were scaled "
            f"before the fit, by {min(scales):.1f} to {max(scales):.1f}."
        )
    if dates := [f"{epoch.mjd:.2f}" for epoch, x in zip(epochs, is_used, strict=True) if not x]:
        notes.append(
            f"{len(dates)} of {len(epochs)} epochs contradict the orbit, and were not fitted: "
            f"MJD {', '.join(dates)}."
        )
    if len(dates) > MAX_OUTLIER_FRACTION * len(epochs):
        notes.append("With so many, the true orbit may lie outside period or max_sep.")
    if not refinement.is_determined and draws.effective_size < MIN_EFFECTIVE_SIZE:
        notes.append(
            f"The weights rest on {draws.effective_size:.0f} effective draws: narrow the range of "
            "periods, or compare with another seed."
        )
    return notes
