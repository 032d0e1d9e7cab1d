"""The blind search for a companion."""

from concurrent.futures import Executor
from typing import Any

from virgil.inference.fit import emit_warnings, fit_posterior
from virgil.inference.result import FitResult
from virgil.inference.tasks import check_count
from virgil.likelihood.posterior import Data, NoiseModels, Priors
from virgil.likelihood.variables import Ties

from .detection import Detection, detect_companion
from .motion import describe_motion
from .results import CompanionSearch, Peak
from .search_setup import DEFAULT_NULL_COUNT, SearchSetup

DEFAULT_PEAK_COUNT = 6


def find_companion(
    data: Data,
    max_sep: float | None = None,
    *,
    min_sep: float | None = None,
    step: float | None = None,
    scene: Any = None,
    priors: Priors | None = None,
    ties: Ties | None = None,
    noise: NoiseModels = "auto",
    peaks: int = DEFAULT_PEAK_COUNT,
    nulls: int = DEFAULT_NULL_COUNT,
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> CompanionSearch:
    """Find the best companion in the field, and its significance.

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
        and with fitted limb darkening if the data extend past its first null.
    priors : dict, optional
        Priors of the scene's free parameters, which are refitted with the companion. The default
        is those of `scene` if it is a result, and otherwise none.
    ties : dict, optional
        Tied parameters of the scene, as for `fit`.
    noise : {"auto", "quoted"}, Noise or list of Noise, default "auto"
        As for `fit`: "auto" is the default error model, "quoted" uses the errors unchanged, and a
        `Noise` fixes or fits a noise model.
    peaks : int, default 6
        Number of the map's peaks to refine.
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
    CompanionSearch
        The best peak and its fit, the alternative peaks, and the maps.

    Raises
    ------
    VirgilError
        If an argument is invalid, the field has too many cells, or the data have no baselines.

    Examples
    --------
    >>> truth = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.02, 4.0, -6.0))
    >>> data = vg.simulate(truth, "vlti", seed=1)
    >>> search = vg.find_companion(data, max_sep=10, nulls=50)
    >>> search.detected, round(search.dra), round(search.ddec)
    (True, 4, -6)
    """
    check_count("peaks", peaks)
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
    result = run_search(setup, peaks)
    emit_warnings(result.warnings())
    return result


def run_search(setup: SearchSetup, peak_count: int = DEFAULT_PEAK_COUNT) -> CompanionSearch:
    """Run `find_companion` without emitting its warnings."""
    detection = detect_companion(setup, peak_count)
    result, companion, fit = detection.scan_result, setup.companion, _fit_peak(detection)
    peaks = [Peak(*companion.get_parameters(x), result.get_delta_chi2(x)) for x in result.peaks]
    peaks[0] = Peak(*companion.get_parameters(fit), peaks[0].delta_chi2)
    return CompanionSearch(
        fit=fit,
        name=companion.name,
        statistic=detection.statistic,
        calibration=detection.calibration,
        peaks=tuple(peaks),
        grid=setup.grid,
        delta_chi2_map=result.delta_chi2,
        flux_map=result.flux,
        notes=tuple(describe_motion(detection)),
    )


def _fit_peak(detection: Detection) -> FitResult:
    """Run a local `fit` from the best peak, with the position fixed if it would leave the field."""
    null, companion = detection.setup.null, detection.setup.companion
    best = companion.confine_fit(detection.best)
    posterior = best.posterior.replace(scene=best.model, noise=null.base_noise)
    fit = fit_posterior(posterior, null.is_inflated)
    position = companion.get_position(fit)
    if companion.grid.clip_position(*position) == position:
        return fit
    return fit_posterior(
        posterior, null.is_inflated, fixed_mask=companion.get_position_mask(posterior)
    )
