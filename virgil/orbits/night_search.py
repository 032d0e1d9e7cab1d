"""The search of one night for a static companion, with short local fits in batches."""

import math
from typing import Any, NamedTuple

import numpy as np

from virgil import core, dist
from virgil.data.contents import PHASE_OBSERVABLES
from virgil.inference.modes.search_cost import SearchCost
from virgil.inference.modes.thinning import thin_posterior
from virgil.likelihood.noise import Noise
from virgil.likelihood.posterior import Posterior
from virgil.models import Resolved, System, UniformDisk
from virgil.runtime import Handle
from virgil.search.companion import MAX_FLUX
from virgil.search.map_estimate import MapEstimate, fit_locally
from virgil.search.peaks import find_local_maxima
from virgil.search.scan import CompanionScan
from virgil.search.scenes import AMPLITUDE_OBSERVABLES, build_null_posterior

from .nights import Night

MIN_FLUX, MAX_FITTED_FLUX = 1e-5, 2.0
"""The bounds on the flux ratio. That of equal stars must be free to cross 1."""
INITIAL_BACKGROUND, MAX_BACKGROUND_FLUX = 0.01, 10.0
MIN_DIAMETER, MAX_PRIMARY_DIAMETER, MAX_SECONDARY_DIAMETER = 0.1, 5.0, 2.0
"""In λ/B. The first is the starting value of an unresolved star."""
SCAN_POINT_COUNT = 200
SCAN_PEAK_COUNT = 10
SCREENING_ITERATIONS = 4
SCREENED_START_COUNT = 6
MAX_ITERATIONS = 25
COST_TOLERANCE = 0.02
MIN_PEAK_DISTANCE = 1 / 8  # in λ/B
CLOSE_OFFSETS = 0.5 * np.exp(1j * np.pi * np.arange(4) / 4)
"""Starting positions, as dra + i ddec in λ/B, that every night tries besides its map's peaks."""

LABELS = "comp.dra", "comp.ddec", "background.flux", "comp.flux", "star.diam", "comp.diam"
"""The columns of a night's parameter vectors."""
POSITION, DIAMETERS, STARS = slice(0, 2), slice(4, 6), slice(3, 6)
"""`STARS` are the parameters that all the nights of one configuration share."""


class LocalFits(NamedTuple):
    """Rows of `LABELS` at distinct positions, in ascending order of the cost."""

    vectors: np.ndarray
    costs: np.ndarray


def build_static_posterior(night: Night) -> Posterior:
    """Build the posterior of two discs and a resolved flux, which absorbs a loss of coherence."""
    grid = night.grid
    max_offset, size = grid.max_sep + grid.resolution, MIN_DIAMETER * grid.resolution
    scene = System(
        star=UniformDisk(size),
        comp=UniformDisk(size, 0.1, size),
        background=Resolved(INITIAL_BACKGROUND),
    )
    priors = [dist.Uniform(-max_offset, max_offset)] * 2
    priors += [dist.Uniform(0, MAX_BACKGROUND_FLUX), dist.LogUniform(MIN_FLUX, MAX_FITTED_FLUX)]
    priors += [
        dist.Uniform(0, x * grid.resolution) for x in (MAX_PRIMARY_DIAMETER, MAX_SECONDARY_DIAMETER)
    ]
    return Posterior(scene, dict(zip(LABELS, priors, strict=True)), night.data)


def fit_starts(
    night: Night,
    posterior: Posterior,
    starts: np.ndarray,
    *,
    has_free_stars: bool,
    iterations: int = MAX_ITERATIONS,
    amplitudes_only: bool = False,
) -> LocalFits:
    """Run a local fit from each row of `starts`."""
    # `Objective` would first validate the scene's own values, which costs as much as the fits.
    objective = core.build_map_objective(
        core.build_posterior(posterior.likelihood, posterior.prior_table)
    )
    columns = np.arange(len(LABELS) if has_free_stars else STARS.start)
    # At a bound, a size or a flux has no gradient.
    points = np.clip(core.compute_fit_coordinates(objective, starts), 1e-5, 1 - 1e-5)

    def minimize_monitored(monitor: Handle) -> Any:
        cost = SearchCost(posterior, posterior.prior_table, columns, False, monitor)
        return cost.minimize(points, iterations, COST_TOLERANCE, amplitudes_only=amplitudes_only)

    fits = core.run_with_monitor(minimize_monitored, None).sort()
    vectors = core.constrain_points(objective, fits.points)
    positions = vectors[:, 0] + 1j * vectors[:, 1]
    is_near = np.abs(positions - positions[:, None]) < MIN_PEAK_DISTANCE * night.grid.resolution
    is_distinct = ~np.tril(is_near, -1).any(axis=1)
    return LocalFits(vectors[is_distinct], fits.costs[is_distinct])


def add_mirror_images(vectors: np.ndarray) -> np.ndarray:
    """Append each row with its position negated. Only the phases distinguish the two."""
    mirrored = vectors.copy()
    mirrored[:, POSITION] *= -1
    return np.concatenate([vectors, mirrored])


def compute_misfits(posterior: Posterior, vector: np.ndarray) -> dict[str, float]:
    """The rms residual of each observable at `vector`, in quoted errors.

    Phases count in full at a null. With tapered residuals, a scene would gain by resolving
    everything, so that it predicts no phase.
    """
    (data,), misfits = posterior.data_sets, {}
    (predictions,) = core.compute_predictions(posterior.likelihood, vector)
    for name in data:
        residuals = data[name].value - predictions[name]
        if name in PHASE_OBSERVABLES:
            residuals = (residuals + 180) % 360 - 180
        misfits[name] = float(np.sqrt(np.mean((residuals / data[name].error) ** 2)))
    return misfits


def scale_errors(posterior: Posterior, vector: np.ndarray) -> Posterior:
    """Copy `posterior`, with each observable's errors scaled up to its misfit at `vector`."""
    misfits = compute_misfits(posterior, vector)
    scales: dict[str, Any] = {f"{name}_scale": max(x, 1.0) for name, x in misfits.items()}
    return posterior.replace(noise=Noise(**scales))


def search_without_stars(night: Night) -> tuple[LocalFits, dict[str, float]]:
    """Find a night's best companions, with unknown `STARS`, and the misfits of a single star."""
    resolution = night.grid.resolution
    posterior = thin_posterior(build_static_posterior(night), SCAN_POINT_COUNT)
    diameter, (data,) = MIN_DIAMETER * resolution, posterior.data_sets
    if amplitude_names := [name for name in data if name in AMPLITUDE_OBSERVABLES]:
        amplitudes = data.select(observables=amplitude_names)
        disk = build_null_posterior(amplitudes, None, None, None, "quoted")
        diameter = fit_locally(disk, disk.start_values).values["star.diam"]
        diameter = min(diameter, MAX_PRIMARY_DIAMETER * resolution)
    scan = _build_scan(night, posterior, diameter, "star.diam")
    peaks = _scan_peaks(scan, scan.reference_flux, MAX_FLUX)
    # A bright companion lowers the visibilities, so one disc overestimates the primary's size.
    starts = np.array(
        [
            (dra, ddec, INITIAL_BACKGROUND, flux, factor * diameter, MIN_DIAMETER * resolution)
            for dra, ddec, flux in peaks
            for factor in (0.5, 1.0)
        ]
    )
    posterior = posterior.replace(noise=scan.estimate.posterior.noise)
    options: dict[str, Any] = {"has_free_stars": True, "iterations": SCREENING_ITERATIONS}
    screened = [fit_starts(night, posterior, starts, **options)]
    if amplitude_names:  # The phases of similar stars jump, and so trap local fits.
        screened.append(fit_starts(night, posterior, starts, amplitudes_only=True, **options))
    starts = np.concatenate([fits.vectors[: SCREENED_START_COUNT // 2] for fits in screened])
    vectors = fit_starts(night, posterior, add_mirror_images(starts), **options).vectors
    fits = _fit_stars(night, posterior, vectors[:2])
    for vector in fits.vectors:
        dra, ddec, background, flux, primary, secondary = vector
        if flux > 1:  # The primary is the brighter star.
            vector[:] = -dra, -ddec, background / flux, 1 / flux, secondary, primary
    return fits, compute_misfits(scan.estimate.posterior, scan.estimate.vector)


def search_with_stars(night: Night, stars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find a night's candidate positions, given estimates of its `STARS`.

    Returns their vectors, and the `STARS` of the best fit that frees them.
    """
    posterior = thin_posterior(build_static_posterior(night), SCAN_POINT_COUNT)
    flux, diameter, _ = stars
    scan = _build_scan(night, posterior, diameter, "background.flux")
    peaks = _scan_peaks(scan, flux, flux)
    starts = np.array([(dra, ddec, INITIAL_BACKGROUND, *stars) for dra, ddec, _ in peaks])
    posterior = posterior.replace(noise=scan.estimate.posterior.noise)
    options: dict[str, Any] = {"has_free_stars": False, "iterations": SCREENING_ITERATIONS}
    # The map is too coarse for a close pair, and the phases of similar stars trap local fits.
    close_starts = np.tile(starts[0], (CLOSE_OFFSETS.size, 1))
    close_starts[:, POSITION] = night.grid.resolution * CLOSE_OFFSETS[:, None].view(float)
    close_starts = np.vstack([starts[:3], close_starts])
    close_fits = fit_starts(night, posterior, close_starts, amplitudes_only=True, **options)
    mirrored_starts = add_mirror_images(np.vstack([starts[:2], close_fits.vectors[:2]]))
    vectors = fit_starts(
        night, posterior, np.vstack([mirrored_starts, starts[2:]]), **options
    ).vectors
    best = _fit_stars(night, posterior, vectors[:1]).vectors[0]
    return np.vstack([best, vectors]), best[STARS]


def _fit_stars(night: Night, posterior: Posterior, starts: np.ndarray) -> LocalFits:
    """Fit every parameter twice, since the error scales of the first fit are those of its start."""
    starts = starts.copy()
    starts[:, DIAMETERS] = np.maximum(starts[:, DIAMETERS], MIN_DIAMETER * night.grid.resolution)
    fits = fit_starts(night, scale_errors(posterior, starts[0]), starts, has_free_stars=True)
    starts = fits.vectors
    return fit_starts(night, scale_errors(posterior, starts[0]), starts, has_free_stars=True)


def _build_scan(night: Night, posterior: Posterior, diameter: float, label: str) -> CompanionScan:
    """Build the scan about the primary alone, whose parameter `label` responds to a companion."""
    scene = System(star=UniformDisk(diameter), background=Resolved(0.0))
    primary = posterior.replace(scene=scene, priors={label: posterior.priors[label]})
    primary = scale_errors(primary, primary.start_values)
    return CompanionScan(MapEstimate(primary, primary.start_values, math.inf), night.grid)


def _scan_peaks(scan: CompanionScan, initial_flux: float, max_flux: float) -> np.ndarray:
    """(dra, ddec, flux) of the highest peaks of the companion search's map."""
    grid = scan.grid
    dra, ddec = grid.get_cell_positions()
    chi2, flux, _ = core.fit_companion_fluxes(scan.handle, dra, ddec, initial_flux, max_flux)
    rows, columns = find_local_maxima(-grid.build_map([chi2]))[:SCAN_PEAK_COUNT].T
    fluxes = np.maximum(grid.build_map([flux])[rows, columns], MIN_FLUX)
    return np.column_stack([grid.axis[columns], grid.axis[rows], fluxes])
