"""Contrast limits, by injecting companions and searching for them."""

import dataclasses
import functools
import math
from concurrent.futures import Executor
from typing import Any

import numpy as np

from virgil import core
from virgil.inference.fit import emit_warnings, fit_posterior
from virgil.inference.tasks import check_count
from virgil.likelihood.posterior import Data, NoiseModels, Posterior, Priors, replace_data_sets
from virgil.likelihood.seeds import spawn_seeds
from virgil.likelihood.variables import Ties
from virgil.models import PointSource

from .companion import Companion
from .grid import Grid, check_positive
from .map_estimate import MapEstimate
from .null_fit import NullFit
from .results import ContrastLimits, convert_to_magnitudes
from .scan import CompanionScan
from .scenes import (
    MAX_SHAPE_FLUX,
    get_star_diameter,
    refit_with_background,
    set_component,
)
from .search_setup import DEFAULT_NULL_COUNT, SearchSetup
from .significance import DETECTION_SIGMA

ROUND_FRACTIONS = (0.15, 0.15, 0.7)
"""The fraction of the injections in each round, which uses the previous round's estimate."""
MAX_EXTRA_ROUNDS = 4
MIN_INJECTION_COUNT = 20
DEFAULT_INJECTION_COUNT = 120
DEFAULT_COMPLETENESS = 0.9


def contrast_limits(
    data: Data,
    max_sep: float | None = None,
    *,
    min_sep: float | None = None,
    step: float | None = None,
    scene: Any = None,
    priors: Priors | None = None,
    ties: Ties | None = None,
    sigma: float = DETECTION_SIGMA,
    completeness: float = DEFAULT_COMPLETENESS,
    noise: NoiseModels = "auto",
    injections: int = DEFAULT_INJECTION_COUNT,
    nulls: int = DEFAULT_NULL_COUNT,
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> ContrastLimits:
    """Compute the faintest companion that `find_companion` would detect, over the field.

    Parameters
    ----------
    data : OIData or list
        The observations, and any `Measurement` of a parameter of the scene, such as "star.diam" of
        the default star. The companion has the same position in every data set.
    max_sep : float or Quantity, optional
        Outer radius of the field in mas. The default is 20 λ/B, or less if bandwidth smearing or
        the number of data points limits it.
    min_sep : float or Quantity, optional
        Inner radius of the field in mas. The default is λ/4B.
    step : float or Quantity, optional
        Cell size in mas, at most λ/2B. The default is λ/4B.
    scene : Component, FitResult or CompanionSearch, optional
        The scene to which the companion is added. The default is a disc with a fitted diameter,
        and with fitted limb darkening if the data extend past its first null. Pass the result of
        `find_companion` to include its companion in the scene.
    priors : dict, optional
        Priors of the scene's free parameters, which are refitted with the companion. The default
        is those of `scene` if it is a result, and otherwise none.
    ties : dict, optional
        Tied parameters of the scene, as for `fit`.
    sigma : float, default 3.0
        Significance that counts as a detection, including the look-elsewhere effect.
    completeness : float, default 0.9
        Probability that a companion at the limit is detected, between 0 and 1.
    noise : {"auto", "quoted"}, Noise or list of Noise, default "auto"
        As for `fit`: "auto" is the default error model, "quoted" uses the errors unchanged, and a
        `Noise` fixes or fits a noise model.
    injections : int, default 120
        Number of companions to inject into simulated data and fit, at least 20.
    nulls : int, default 400
        Number of companion-free data sets to simulate and search, from 50 to 20,000.
    seed : int or None, default 0
        Seed of the simulations.
    executor : concurrent.futures.Executor, optional
        Runs the chunks of each map. By default they run in this process.
    progress : bool, default True
        Whether a long search shows a progress bar.

    Returns
    -------
    ContrastLimits
        The limit as a map, and as a curve against separation.

    Raises
    ------
    VirgilError
        If an argument is invalid, the field has too many cells, or the data have no baselines.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(0.8), "vlti", seed=1)
    >>> limits = vg.contrast_limits(data, max_sep=8, noise="quoted", injections=20, nulls=50)
    >>> bool(4 < limits.at(5.0) < 9)  # magnitudes at 5 mas
    True
    """
    check_positive("sigma", sigma, 1000)
    check_positive("completeness", completeness, 1)
    check_count("injections", injections, MIN_INJECTION_COUNT)
    setup = SearchSetup.from_arguments(
        data,
        (min_sep, max_sep, step),
        (scene, priors, ties),
        noise,
        nulls,
        seed,
        executor,
        progress,
    )
    result = compute_limits(setup, sigma, completeness, injections)
    emit_warnings(list(result.notes))
    return result


def compute_limits(
    setup: SearchSetup,
    sigma: float = DETECTION_SIGMA,
    completeness: float = DEFAULT_COMPLETENESS,
    injections: int = DEFAULT_INJECTION_COUNT,
) -> ContrastLimits:
    """Run `contrast_limits` without emitting its warnings."""
    null = setup.null
    for extend in setup.list_extensions():
        null = null.try_extension(extend(null.estimate))
    setup = dataclasses.replace(setup, null=null)
    scan = CompanionScan(null.estimate.fix_noise(), setup.grid)
    calibration = setup.calibrate_scan(scan)
    # Injections have uncorrelated noise, so the variance of correlated noise is applied later.
    threshold = math.sqrt(calibration.compute_threshold(sigma) / calibration.variance)
    snr, mean_root, scatter = _calibrate_snr(setup, scan, threshold, completeness, injections)
    flux = scan.compute_flux_map(snr * math.sqrt(calibration.variance), setup.runner)
    if setup.has_default_star:  # a fainter point on the disc counts as a spot
        is_on_disk = 2 * setup.grid.separations < get_star_diameter(null.estimate.values)
        flux = np.where(is_on_disk, np.maximum(flux, MAX_SHAPE_FLUX), flux)
    separations, curve = _compute_contrast_curve(
        setup.grid, flux, threshold / mean_root, scatter / mean_root, completeness
    )
    return ContrastLimits(
        grid=setup.grid,
        flux_map=flux,
        separations=separations,
        magnitudes=convert_to_magnitudes(curve),
        sigma=float(sigma),
        completeness=float(completeness),
        model=scan.estimate.model,
        notes=_describe_errors(null),
    )


def _describe_errors(null: NullFit) -> tuple[str, ...]:
    """Describe any significant inflation of the quoted errors by the default error model."""
    if not (null.is_inflated and null.estimate.vector.size):
        return ()
    posterior = null.estimate.posterior.replace(scene=null.estimate.model, noise=null.base_noise)
    note = fit_posterior(posterior, True).error_model_note
    return (note,) if note else ()


def _calibrate_snr(
    setup: SearchSetup,
    scan: CompanionScan,
    threshold: float,
    completeness: float,
    injection_count: int,
) -> tuple[float, float, float]:
    """Find the signal-to-noise at which √statistic exceeds `threshold` at the rate `completeness`.

    Also returns the mean and standard deviation of √statistic there. That mean differs from the
    signal-to-noise ratio: fitting the position increases it, and fitting the noise decreases it.
    """
    from scipy.special import ndtri

    z_score, positions = float(ndtri(completeness)), setup.grid.get_cell_positions()
    snr, exponent, scatter = max(threshold + z_score, 0.5), 1.0, 1.0
    round_sizes = [max(round(fraction * injection_count), 4) for fraction in ROUND_FRACTIONS]
    history: list[tuple[float, float]] = []
    for seed in spawn_seeds(setup.seeds[1], len(ROUND_FRACTIONS) + MAX_EXTRA_ROUNDS):
        size = round_sizes[0]
        trial_positions = np.random.default_rng(seed).choice(positions, size, axis=1)
        fluxes = scan.compute_fluxes(trial_positions, snr)
        candidates = zip(trial_positions.T, fluxes, spawn_seeds(seed, size), strict=True)
        trials = [trial for trial in candidates if math.isfinite(trial[1])]
        if len(trials) < 4:  # almost no position has a detectable flux
            break
        task = functools.partial(_recover_injection, scan.estimate, setup.null, setup.companion)
        roots = np.sqrt(setup.runner(task, trials, description="Injecting companions"))
        mean, scatter = max(roots.mean(), 0.1), roots.std(ddof=1)
        if history and abs(log_ratio := math.log(snr / history[0][0])) > 0.25:
            exponent = np.clip(math.log(mean / history[0][1]) / log_ratio, 0.2, 1.0)
        history.append((snr, mean))
        target = max(threshold + z_score * scatter, 0.1)
        factor = np.clip((target / mean) ** (1 / exponent), 0.3, 3)
        snr *= factor
        needs_extra_round = (
            factor > 1.3 and len(round_sizes) == 2 and len(history) < 2 + MAX_EXTRA_ROUNDS
        )
        if not needs_extra_round and not (round_sizes := round_sizes[1:]):
            break
    return snr, max(threshold + z_score * scatter, 0.1), scatter


def _recover_injection(
    truth: MapEstimate, null: NullFit, companion: Companion, trial: tuple[Any, ...]
) -> float:
    """Compute the search statistic of a companion injected into a simulation of `truth`."""
    (dra, ddec), flux, seed = trial
    data_sets = truth.posterior.data_sets
    scenes = set_component(truth.model, companion.name, PointSource(flux, dra, ddec))
    noises = truth.posterior.noises_at(truth.vector)
    simulator = Posterior(scenes, {}, data_sets, noise=noises, drop_duplicates=False)
    tables = core.simulate_data(simulator.likelihood, simulator.start_values, seed)
    simulated_data = [
        data.with_values({name: table[name] for name in data})
        for data, table in zip(data_sets, tables, strict=True)
    ]

    start = replace_data_sets(
        truth.posterior, simulated_data, scene=truth.model, noise=null.base_noise
    )
    null = NullFit.from_posterior(start, null.is_inflated)
    posterior = companion.build_posterior(null.estimate, truth.posterior.noises)
    best = null.refit_noise(companion.fit_from_start(posterior, truth.values, (dra, ddec, flux)))
    statistic = null.compute_statistic(best)
    if null.can_add_background:
        null = null.try_extension(refit_with_background(null.estimate))
    return null.compute_limited_statistic(best, statistic)


def _compute_contrast_curve(
    grid: Grid, flux: np.ndarray, threshold: float, scatter: float, completeness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Solve in each ring for the flux detected at the rate `completeness`, at a random angle.

    `threshold` and `scatter` are in units of the mean signal of a companion at its cell's limit.
    """
    from scipy.special import ndtr

    radii, limits = grid.separations[grid.mask], flux[grid.mask]
    ring_indices = grid.get_ring_indices()
    cell_counts = np.bincount(ring_indices)
    low, high = np.full(cell_counts.size, 1e-12), np.full(cell_counts.size, 10.0)
    for _ in range(16):
        midpoint = np.sqrt(low * high)
        probabilities = ndtr((midpoint[ring_indices] / limits - threshold) / scatter)
        detection_rate = np.bincount(ring_indices, probabilities) / cell_counts
        low, high = np.where(detection_rate < completeness, (midpoint, high), (low, midpoint))
    return np.bincount(ring_indices, radii) / cell_counts, np.where(high <= 1, high, np.inf)
