"""Maximum a posteriori fits."""

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from virgil.errors import VirgilError, VirgilWarning
from virgil.likelihood.posterior import Data, Derived, NoiseModels, Posterior, Priors, Scenes
from virgil.likelihood.seeds import spawn_seeds
from virgil.likelihood.variables import Ties
from virgil.parameters.node import Node

from .modes.refinement import Mode, merge_modes, refit_secondary_modes, search_modes
from .modes.search_run import MODE_COST_MARGIN
from .modes.weights import assign_mode_weights
from .optimization import Objective, Optimum, find_optimum, run_multistart
from .result import FitResult, build_fit_result
from .tasks import check_count, run_tasks
from .uncertainties.error_scales import scale_tapered_phases
from .uncertainties.jitter import adopt_estimated_errors, has_free_jitter, initialize_jitters
from .uncertainties.joint_refit import refit_with_allowance
from .uncertainties.mode_errors import ErrorEstimator


def fit(
    scene: Scenes,
    priors: Priors,
    data: Data,
    *,
    noise: NoiseModels = "auto",
    regularizers: Sequence[Node] = (),
    ties: Ties | None = None,
    derived: Derived | None = None,
    starts: int | None = None,
    seed: int | None = 0,
    max_iterations: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> FitResult:
    """Find the most probable values of the parameters, anywhere that their priors allow.

    Parameters
    ----------
    scene : Component or list of Component
        The model, or one for each data set. It supplies the fixed parameters, and the starting
        values of the free ones.
    priors : mapping of str to Prior or PerSet
        A prior from `virgil.dist` for the path of each free parameter, in that parameter's unit.
        Wrap a prior in `PerSet` to give each data set its own value.
    data : OIData, list or None
        A data set, or a list of data sets, other likelihood terms such as `Measurement`, and
        `Constraint` objects. None fits the priors alone.
    noise : {"auto", "quoted"}, Noise or list of Noise, default "auto"
        "auto" inflates the errors to match the size and correlation of the residuals, unless there
        are regularizers. "quoted" uses the data's errors unchanged. A `Noise` fixes or fits a noise
        model; the errors are still inflated if it has only calibration terms.
    regularizers : sequence of regularizers, default ()
        Penalties on images, subtracted from the log posterior.
    ties : mapping of str to str or list of str, optional
        ``{name: paths}`` sets `paths` to the value of the free parameter `name`, which is a path or
        a new name, and has a prior.
    derived : mapping of str to Expression or str, optional
        Expressions to report with their errors, by name.
    starts : int, optional
        By default the search is global, with an adaptive budget. 1 is the local fit from the
        scene's values. N runs N local fits: one from the scene's values, and the rest from draws of
        the priors, most of them improved by a short random search.
    seed : int or None, default 0
        Seeds the search. One seed gives one result, with any thread count or executor. None draws
        a seed, which the result's `settings` records.
    max_iterations : int, optional
        The iteration limit of each final local fit. It does not limit the global search.
    executor : concurrent.futures.Executor, optional
        Runs the search or the starts in parallel.
    progress : bool, default True
        Whether a long fit shows a progress bar.

    Returns
    -------
    FitResult
        The best mode; of equally good modes, the one nearest to the scene's values. Its `modes`
        lists it and the secondary modes, each with a `weight`.

    Raises
    ------
    VirgilError
        If an argument is invalid, `priors` is empty or names an unknown path, or the starting scene
        is outside its priors or is not physical.

    Warns
    -----
    VirgilWarning
        If the errors were inflated significantly, the fit did not converge, the search reached its
        limit, or the best fit is not physical.

    Examples
    --------
    >>> data = vg.simulate(vg.UniformDisk(1.5), "vlti")
    >>> best = vg.fit(vg.UniformDisk(1.0), {"diam": dist.Uniform(0, 3)}, data)
    >>> round(best.values["diam"], 1), best.converged
    (1.5, True)
    """
    options = noise, regularizers, ties, derived, starts, seed, max_iterations
    result = _run_fit(scene, priors, data, *options, executor, progress)
    emit_warnings(result.warnings())
    return result


def _run_fit(
    scene: Scenes,
    priors: Priors,
    data: Data,
    noise: NoiseModels,
    regularizers: Sequence[Node],
    ties: Ties | None,
    derived: Derived | None,
    starts: int | None,
    seed: int | None,
    max_iterations: int | None,
    executor: Executor | None,
    progress: bool,
) -> FitResult:
    """`fit`, without emitting its warnings."""
    problem = build_base_posterior(scene, priors, data, noise, regularizers, ties, derived)
    limits = {"starts": starts, "max_iterations": max_iterations}
    for name, count in limits.items():
        if count is not None:
            check_count(name, count)
    random_seed = spawn_seeds(seed, 1)[0]  # also validates `seed`
    settings: dict[str, Any] = {"seed": random_seed if seed is None else seed, **limits}
    result = fit_posterior(*problem, executor=executor, progress=progress, **settings)
    return dataclasses.replace(result, settings=settings)


def fit_each(
    scene: Scenes,
    priors: Priors,
    targets: Mapping[str, Data] | Sequence[Data],
    *,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> dict[Any, FitResult] | list[FitResult]:
    """Fit the same model to each of many targets independently.

    Parameters
    ----------
    scene : Component or list of Component
        The model, as for `fit`.
    priors : mapping of str to Prior or PerSet
        The priors, as for `fit`.
    targets : mapping of str to data, or sequence of data
        The data of each target: an `OIData` or a list of them.
    executor : concurrent.futures.Executor, optional
        Fits the targets in parallel. The results do not depend on it.
    progress : bool, default True
        Whether a long run shows a progress bar.
    **options
        Other keyword arguments of `fit`, applied to every target.

    Returns
    -------
    dict of str to FitResult, or list of FitResult
        A dict with the keys of `targets` if that is a mapping, and otherwise a list in its order.

    Raises
    ------
    VirgilError
        If `fit` raises it for any target. The message names that target.

    Examples
    --------
    >>> targets = {"a": vg.simulate(vg.UniformDisk(1.5), "vlti")}
    >>> fits = vg.fit_each(vg.UniformDisk(1.0), {"diam": dist.Uniform(0, 3)}, targets)
    >>> round(fits["a"].values["diam"], 1)
    1.5
    """
    targets_by_name = targets if isinstance(targets, Mapping) else dict(enumerate(targets))
    task = functools.partial(_fit_target, scene, priors, options)
    results = run_tasks(task, list(targets_by_name.items()), executor, "Fitting targets", progress)
    results_by_name = dict(zip(targets_by_name, results, strict=True))
    for name, result in results_by_name.items():
        emit_warnings([f"Target {name}: {note}" for note in result.notes])
    return results_by_name if isinstance(targets, Mapping) else results


def _fit_target(
    scene: Scenes, priors: Priors, options: dict[str, Any], target: tuple[Any, Data]
) -> FitResult:
    name, data = target
    arguments = inspect.signature(fit).bind(scene, priors, data, progress=False, **options)
    arguments.apply_defaults()
    try:
        return _run_fit(**arguments.arguments)
    except VirgilError as error:
        raise VirgilError(f"target {name}: {error}") from None


def build_base_posterior(
    scene: Scenes,
    priors: Priors,
    data: Data,
    noise: NoiseModels,
    regularizers: Sequence[Node],
    ties: Ties | None,
    derived: Derived | None = None,
) -> tuple[Posterior, bool]:
    """The posterior before any error inflation, and whether to inflate its errors."""
    is_automatic = noise is None or (isinstance(noise, str) and noise == "auto")
    posterior = Posterior(
        scene,
        priors,
        data,
        noise="quoted" if is_automatic else noise,
        regularizers=regularizers,
        ties=ties,
        derived=derived,
    )
    if not posterior.variables:
        raise VirgilError(f"priors must have at least one free parameter, got {priors!r}")
    noises = posterior.noises
    is_automatic |= bool(noises) and all(noise.has_only_calibration_terms for noise in noises)
    # A regulariser's weight determines χ², which then does not measure the errors.
    is_automatic &= not posterior.regularizers
    return initialize_jitters(posterior, is_automatic), is_automatic


def fit_posterior(
    posterior: Posterior,
    should_inflate_errors: bool = False,
    *,
    fixed_mask: np.ndarray | None = None,
    starts: int | None = 1,
    seed: int = 0,
    max_iterations: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> FitResult:
    """Maximise `posterior`, without emitting warnings.

    `posterior` and `should_inflate_errors` are from `build_base_posterior`. The parameters where
    `fixed_mask` is true keep their starting values. `starts` is None for the global search, or the
    number of local fits.

    The result's `modes` starts with the best, and has every mode found whose log density is within
    `MODE_COST_MARGIN` of it, up to `MAX_MODE_COUNT`. A mode's symmetric copies are in its `copies`,
    and count towards its `weight`. `search` reports how complete the list is.
    """
    objective = Objective(posterior)
    fixed_mask = np.zeros(objective.size, bool) if fixed_mask is None else fixed_mask
    report: dict[str, float] = {}

    fit_locally = functools.partial(
        find_optimum, fixed_mask=fixed_mask, max_iterations=max_iterations, progress=progress
    )

    def fit_from_each_start(objective: Objective, start_count: int) -> list[Mode]:
        if start_count == 1:
            return [Mode(fit_locally(objective, objective.start))]
        fit_quietly = functools.partial(fit_locally, progress=False)
        optima = run_multistart(
            objective, start_count, seed, fixed_mask, fit_quietly, executor, progress
        )
        return merge_modes(list(map(Mode, optima)))

    estimator = None
    if should_inflate_errors:
        estimator = ErrorEstimator(objective, fixed_mask, max_iterations, fit_locally)
    if starts is None:
        estimate_errors = estimator.estimate_errors if estimator else None
        modes, report = search_modes(
            objective, fixed_mask, estimate_errors, fit_locally, seed, executor, progress
        )
    else:
        modes = fit_from_each_start(objective, starts)
        if estimator:
            inflated_optimum = estimator.inflate_optimum(modes[0].optimum, True)
            if scaled_posterior := scale_tapered_phases(inflated_optimum):
                modes = fit_from_each_start(Objective(scaled_posterior), starts)

    inflated_posterior = None
    # Velocities absorb a conflict in their jitter, and the visibilities alone may not fix an orbit.
    has_jitter = any(map(has_free_jitter, posterior.other_terms))
    if estimator and posterior.data_sets and posterior.other_terms and not has_jitter:
        # The interferometric data alone set their errors, so that a conflict cannot inflate them.
        reference = fit_posterior(
            posterior.replace(data=posterior.data_sets),
            True,
            fixed_mask=fixed_mask,
            starts=starts,
            seed=seed,
            max_iterations=max_iterations,
            executor=executor,
        )
        inflated_posterior = reference.posterior.replace(
            data=posterior.data, allowance=reference.posterior.allowance
        )
        modes += [
            Mode(Optimum(objective, objective.to_point(x.vector)), 0) for x in reference.modes
        ]
    elif estimator:
        modes = estimator.inflate_modes(modes, starts is None)
        inflated_posterior = estimator.build_posterior([mode.optimum for mode in modes])
    elif starts is None:
        secondary_modes = refit_secondary_modes(
            modes[0].optimum, modes[1:], fixed_mask, fit_locally, MODE_COST_MARGIN
        )
        modes = merge_modes([modes[0], *secondary_modes])
    if inflated_posterior:
        posterior = adopt_estimated_errors(posterior, inflated_posterior)
    if inflated_posterior and _should_refit(inflated_posterior):
        results = refit_with_allowance(modes, posterior, inflated_posterior, fit_locally)
    else:
        results = [
            build_fit_result(x.optimum, posterior, inflated_posterior, x.hits) for x in modes
        ]
    results = assign_mode_weights(results, seed)
    return dataclasses.replace(results[0], modes=tuple(results), search=report)


def _should_refit(inflated: Posterior) -> bool:
    """Whether the modes can differ from those at which the error model was estimated."""
    has_anchors = inflated.allowance is not None and bool(inflated.allowance.anchors)
    has_gaussian_prior = inflated.has_prior("normal", "log_normal").any()
    return bool(inflated.data_sets and inflated.other_terms or has_anchors and has_gaussian_prior)


def emit_warnings(notes: list[str]) -> None:
    """Emit each of `notes` as a `VirgilWarning`, attributed to the user's call."""
    for note in notes:
        warnings.warn(note, VirgilWarning, stacklevel=3)
