"""The best companion and its significance, relative to alternative scenes that could mimic it."""

import math
from dataclasses import dataclass, replace

from .map_estimate import MapEstimate, select_best
from .null_fit import MIN_EXTENSION_DELTA_CHI2
from .peaks import BRIGHT_FLUX_RATIO, SECURE_DELTA_CHI2, ScanResult, iterate_scans
from .scan import CompanionScan
from .scenes import (
    MAX_SHAPE_FLUX,
    get_star_diameter,
    has_amplitudes,
    refit_with_background,
    refit_with_oblate_star,
)
from .search_setup import SearchSetup
from .significance import Calibration

MIN_DIAMETER_DELTA_CHI2 = 25.0
"""The minimum decrease in χ² for which a companion is fitted with a diameter."""


@dataclass(frozen=True)
class Detection:
    """The best peak of `scan_result`. `best` is that peak with its error scales refitted."""

    setup: SearchSetup
    scan_result: ScanResult
    best: MapEstimate
    statistic: float
    calibration: Calibration


def detect_companion(setup: SearchSetup, peak_count: int) -> Detection:
    """Search about the null scene, or about an extension of it that fits the data as well."""
    detection, null = _search_field(setup, peak_count), setup.null
    for extend in setup.list_extensions():
        if extend is refit_with_oblate_star and not _could_be_stellar_shape(detection):
            continue  # a rotator is expensive to fit
        best, calibration = detection.best, detection.calibration
        alternative = null.try_extension(extend(null.estimate), calibration.variance)
        if alternative is null:
            continue
        null, statistic = alternative, min(alternative.compute_statistic(best), detection.statistic)
        if not calibration.is_significant(statistic):
            detection = _search_field(replace(setup, null=null), peak_count)
            continue
        if extend is refit_with_background and setup.companion.get_flux(best) < BRIGHT_FLUX_RATIO:
            # The statistic excludes the deficit of V² that a background fits, so must the nulls.
            calibration = _calibrate_fit(setup, refit_with_background(best))
        detection = replace(detection, statistic=statistic, calibration=calibration)
    variance, dof = detection.calibration.variance, detection.calibration.dof
    statistic = null.compute_limited_statistic(detection.best, detection.statistic, variance, dof)
    return replace(detection, statistic=statistic)


def _could_be_stellar_shape(detection: Detection) -> bool:
    """Whether there is a detection, other than a bright one that is resolved from the primary."""
    dra, ddec, flux = detection.setup.companion.get_parameters(detection.best)
    radius = max(get_star_diameter(detection.best.values), detection.setup.grid.resolution)
    is_distinct = flux > MAX_SHAPE_FLUX and math.hypot(dra, ddec) > radius
    return detection.calibration.is_significant(detection.statistic) and not is_distinct


def _search_field(setup: SearchSetup, peak_count: int) -> Detection:
    scan_result, best = iterate_scans(setup, peak_count)
    best = _try_companion_diameter(setup, best)
    spot_fraction = _compute_spot_fraction(setup, scan_result)
    statistic = setup.null.compute_statistic(best) * (1 - spot_fraction)
    return Detection(setup, scan_result, best, statistic, _calibrate_fit(setup, best))


def _calibrate_fit(setup: SearchSetup, best: MapEstimate) -> Calibration:
    """Calibrate on the scene of `best` without its companion, and the noise of its residuals."""
    return setup.calibrate_scan(CompanionScan(best.fix_noise(), setup.grid, setup.companion))


def _compute_spot_fraction(setup: SearchSetup, result: ScanResult) -> float:
    """Compute the Δχ² of a faint peak on the default star's disc, relative to the best peak's."""
    spot_delta_chi2 = 0.0
    for peak in result.peaks if setup.has_default_star else ():
        dra, ddec, flux = setup.companion.get_parameters(peak)
        if flux < MAX_SHAPE_FLUX and 2 * math.hypot(dra, ddec) < get_star_diameter(peak.values):
            spot_delta_chi2 = max(spot_delta_chi2, result.get_delta_chi2(peak))
    return min(spot_delta_chi2 / max(result.get_delta_chi2(result.peaks[0]), 1e-9), 1.0)


def _try_companion_diameter(setup: SearchSetup, point_fit: MapEstimate) -> MapEstimate:
    """Fit a diameter if it is significant: a point underestimates a resolved companion's flux.

    A faint companion stays a point, since its diameter would only absorb errors in the smearing.
    """
    null, companion = setup.null, setup.companion
    is_bright = companion.get_flux(point_fit) > BRIGHT_FLUX_RATIO
    is_measurable = is_bright and has_amplitudes(point_fit.posterior)
    if not is_measurable or null.compute_statistic(point_fit) < SECURE_DELTA_CHI2:
        return point_fit
    disk_fit = companion.refit_as_disk(point_fit)
    if setup.has_circular_star and companion.get_flux(disk_fit) > 0.5:
        disk_fit = select_best([disk_fit, companion.refit_swapped_disks(disk_fit)])
    if (delta_chi2 := point_fit.deviance - disk_fit.deviance) < MIN_DIAMETER_DELTA_CHI2:
        return point_fit
    disk_fit = null.refit_noise(disk_fit)
    threshold = MIN_EXTENSION_DELTA_CHI2 * null.compute_temperature(disk_fit)
    return disk_fit if delta_chi2 > threshold else point_fit
