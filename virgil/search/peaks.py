"""Refinement of a Δχ² map's local maxima into distinct best fits."""

import math
from dataclasses import dataclass, replace

import numpy as np

from virgil.data.configurations import get_configuration_names

from .grid import Grid
from .map_estimate import MapEstimate, select_best
from .scan import CompanionScan
from .scenes import BACKGROUND_NAME
from .search_setup import SearchSetup

BRIGHT_FLUX_RATIO = 0.03
"""A companion above this flux biases the scene fitted without it, so the map is recomputed."""
MAX_NOISE_REFIT_DEVIANCE = 10.0
"""The map is also recomputed if refitting the noise lowers the deviance by more than this."""
MAX_SCAN_COUNT = 4
SECURE_DELTA_CHI2 = 50.0
"""A Δχ² that noise does not produce in any field."""
MIN_CELL_FRACTION = 0.7
"""A lower bound on the fraction of a peak's Δχ² that its nearest cell has."""
LARGE_MISFITS = {"v2": 0.04, "visamp": 0.03, "cp": 10.0}
TRIAL_PRIMARY_DIAMETERS = (0.2, 0.8)
"""The diameters, in λ/B, that are also tried if one disc's residuals exceed `LARGE_MISFITS`."""
DISABLED_ERROR_SCALE = 1e8


@dataclass(frozen=True)
class ScanResult:
    """One map and its refined peaks, best first, all under one fixed noise model."""

    delta_chi2: np.ndarray
    flux: np.ndarray
    null_estimate: MapEstimate
    peaks: list[MapEstimate]

    def get_delta_chi2(self, peak: MapEstimate) -> float:
        """Get the decrease in deviance from no companion to `peak`."""
        return self.null_estimate.deviance - peak.deviance


def iterate_scans(setup: SearchSetup, peak_count: int) -> tuple[ScanResult, MapEstimate]:
    """Scan about the previous best peak until it is stable.

    Returns the last scan, and its best peak refitted with free noise.
    """
    null, companion = setup.null, setup.companion
    null_estimate, previous_fit = null.estimate.fix_noise(), None
    for _ in range(MAX_SCAN_COUNT):
        result = _scan_and_refine(setup, peak_count, null_estimate, previous_fit)
        # A large misfit gives error scales that misrank the peaks, so each refits the scales.
        is_misranked = previous_fit is None and _has_large_misfit(null_estimate)
        candidates = result.peaks if is_misranked else result.peaks[:1]
        peak, best = min(
            ((peak, companion.confine_fit(null.refit_noise(peak))) for peak in candidates),
            key=lambda pair: pair[1].deviance,
        )
        has_moved = previous_fit is None or not _is_same_peak(setup, previous_fit, peak)
        is_biased = (
            companion.get_flux(peak) > BRIGHT_FLUX_RATIO
            or peak.deviance - best.deviance > MAX_NOISE_REFIT_DEVIANCE
        )
        if peak is result.peaks[0] and not (has_moved and is_biased):
            break
        previous_fit = best.fix_noise()
        null_estimate = null.estimate.refit(noise=previous_fit.posterior.noises)
    return replace(result, peaks=result.peaks[:peak_count]), best


def _scan_and_refine(
    setup: SearchSetup,
    peak_count: int,
    null_estimate: MapEstimate,
    previous_fit: MapEstimate | None,
) -> ScanResult:
    grid, companion = setup.grid, setup.companion
    scan = CompanionScan(previous_fit or null_estimate, grid, companion if previous_fit else None)
    chi2, flux, null_chi2 = scan.compute_chi2_map(setup.runner)
    # The residuals of an `Optimum` include those of the priors.
    delta_chi2 = min(null_chi2, np.sum(null_estimate.to_optimum().residuals ** 2)) - chi2

    starts = _select_starts(grid, delta_chi2, flux, peak_count)
    if previous_fit:
        posterior = previous_fit.posterior
        starts.append(companion.get_parameters(previous_fit))
    else:
        posterior = companion.build_posterior(null_estimate, null_estimate.posterior.noises)
    fits = [companion.fit_from_start(posterior, scan.estimate.values, start) for start in starts]

    def refine_peak(estimate: MapEstimate, sign: int) -> None:
        dra, ddec, flux = companion.get_parameters(estimate)
        start = sign * dra, sign * ddec, flux
        fits.append(companion.fit_from_start(posterior, estimate.values, start))

    # Only the phases distinguish a companion from its mirror image, so both signs are tried.
    if companion.get_flux(best := select_best(fits)) > BRIGHT_FLUX_RATIO:
        refine_peak(best, -1)
    if not previous_fit and setup.has_circular_star and _has_large_misfit(null_estimate):
        amplitude_fit = _fit_amplitudes_only(setup, null_estimate)
        refine_peak(amplitude_fit, 1)
        refine_peak(amplitude_fit, -1)
    peaks = _rank_peaks(setup, fits, null_estimate)
    return ScanResult(np.maximum(delta_chi2, 0), flux, null_estimate, peaks)


def _select_starts(
    grid: Grid, delta_chi2: np.ndarray, flux: np.ndarray, count: int
) -> list[tuple[float, float, float]]:
    """Select (dra, ddec, flux) of the `count` highest peaks."""
    peaks = find_local_maxima(delta_chi2)
    cells, heights = peaks[:count].tolist(), delta_chi2[tuple(peaks.T)]
    if heights[0] > SECURE_DELTA_CHI2:  # a mask on a lattice can have more than `count` aliases
        aliases = peaks[heights >= MIN_CELL_FRACTION * heights[0]]
        innermost_cell = aliases[np.argmin(grid.separations[tuple(aliases.T)])].tolist()
        if innermost_cell not in cells:
            cells.append(innermost_cell)
    return [(grid.axis[j], grid.axis[i], flux[i, j]) for i, j in cells]


def _has_large_misfit(null_estimate: MapEstimate) -> bool:
    """Whether one disc's residuals are as large as they are for a binary of similar stars."""
    posterior = null_estimate.posterior
    return any(
        noise.get_scale(name, configuration) > max(2, misfit / np.median(data[name].error))
        for data, noise in zip(posterior.data_sets, posterior.noises, strict=True)
        for name, misfit in LARGE_MISFITS.items()
        if name in data
        for configuration in np.array(get_configuration_names(data))[np.unique(data[name].setup)]
    )


def _fit_amplitudes_only(setup: SearchSetup, null_estimate: MapEstimate) -> MapEstimate:
    """Fit a binary to the amplitudes, starting from primaries of several diameters.

    The phases of similar stars jump by 180°, so they have no useful gradient, and the diameter
    of one fitted disc does not constrain the primary's.
    """
    grid, companion = setup.grid, setup.companion
    noises = [
        replace(noise, cp_scale=DISABLED_ERROR_SCALE, visphi_scale=DISABLED_ERROR_SCALE)
        for noise in null_estimate.posterior.noises
    ]
    disk_posterior = null_estimate.fix_noise(noises).posterior
    binary_posterior = companion.build_posterior(null_estimate, noises)
    values = dict(null_estimate.values)
    if BACKGROUND_NAME in null_estimate.model.components:
        values[f"{BACKGROUND_NAME}.flux"] = 1e-3
    fits = []
    for diameter in TRIAL_PRIMARY_DIAMETERS:
        values["star.diam"] = diameter * grid.resolution
        scan = CompanionScan(
            MapEstimate(disk_posterior, disk_posterior.pack(values), math.inf), grid
        )
        chi2, flux, null_chi2 = scan.compute_chi2_map(setup.runner)
        northern_map = np.where(grid.axis[:, None] >= 0, null_chi2 - chi2, np.nan)
        starts = _select_starts(grid, northern_map, flux, 3)
        fits += [companion.fit_from_start(binary_posterior, values, start) for start in starts]
    return select_best(fits)


def find_local_maxima(image: np.ndarray) -> np.ndarray:
    """Find (row, column) of each cell that no neighbour exceeds, highest first, ignoring NaN."""
    from scipy.ndimage import maximum_filter

    maxima = maximum_filter(np.nan_to_num(image, nan=-np.inf), size=3)
    is_maximum = np.isfinite(image) & (image >= maxima)
    return np.argwhere(is_maximum)[np.argsort(-image[is_maximum], kind="stable")]


def _is_same_peak(setup: SearchSetup, first_fit: MapEstimate, second_fit: MapEstimate) -> bool:
    positions = map(setup.companion.get_position, (first_fit, second_fit))
    return math.dist(*positions) < setup.grid.resolution / 8


def _rank_peaks(
    setup: SearchSetup, fits: list[MapEstimate], null_estimate: MapEstimate
) -> list[MapEstimate]:
    """Sort the distinct fits, best first. Secure near ties go to the smaller separation."""
    is_secure = null_estimate.deviance - select_best(fits).deviance > SECURE_DELTA_CHI2

    def compute_rank(fit: MapEstimate) -> float:
        separation = max(math.hypot(*setup.companion.get_position(fit)), setup.grid.resolution)
        return fit.deviance + is_secure * 4 * math.log(separation)  # a log-uniform prior

    peaks: list[MapEstimate] = []
    for fit in sorted(fits, key=compute_rank):
        if not any(_is_same_peak(setup, fit, peak) for peak in peaks):
            peaks.append(fit)
    return peaks
