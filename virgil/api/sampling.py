"""The public `sample`: option defaults, checkpoint files and the ArviZ result."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from virgil.atomic import PathLike
from virgil.errors import VirgilError
from virgil.inference.engines import NESTED_ENGINE, check_options, choose_engine
from virgil.inference.fit import build_base_posterior, emit_warnings, fit_posterior
from virgil.inference.posterior_groups import check_likelihood_size, check_variable_names
from virgil.inference.provenance import build_provenance
from virgil.inference.reparameterization.laplace import approximate_posterior
from virgil.inference.reparameterization.pilot import needs_pilot
from virgil.inference.sampling.checkpoint import Checkpoint, get_default_segment_length
from virgil.inference.sampling.mode_sampling import sample_modes
from virgil.inference.sampling.nested_draws import draw_nested
from virgil.inference.sampling.run_extension import DRAW_COUNT
from virgil.inference.tasks import check_count
from virgil.likelihood.posterior import Data, Derived, NoiseModels, Priors, Scenes
from virgil.likelihood.seeds import spawn_seeds
from virgil.likelihood.variables import Ties
from virgil.models.outer_flux import describe_outer_flux
from virgil.parameters.node import Node
from virgil.storage.checkpoints import (
    FINGERPRINT_KEY,
    compute_fingerprint,
    resume_checkpoint,
    write_checkpoint,
)

from .arviz_result import convert_draws_to_arviz

if TYPE_CHECKING:
    from xarray import DataTree

DEFAULT_TARGET_ACCEPT, HIERARCHICAL_TARGET_ACCEPT, PILOTED_TARGET_ACCEPT = 0.85, 0.95, 0.9
DEFAULT_TUNING_STEPS, PILOTED_TUNING_STEPS = 500, 150
DEFAULT_MAX_DEPTH, PILOTED_MAX_DEPTH = 10, 7


def sample(
    scene: Scenes,
    priors: Priors,
    data: Data = None,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    starts: int | None = None,
    seed: int | None = 0,
    noise: NoiseModels = "auto",
    regularizers: Sequence[Node] = (),
    ties: Ties | None = None,
    derived: Derived | None = None,
    engine: str | None = None,
    metric: str = "diagonal",
    target_accept: float | None = None,
    max_depth: int | None = None,
    log_likelihood: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> DataTree:
    """Sample the posterior, with every mode in proportion to its mass.

    A global fit finds the modes. ``sample_stats["mode"]`` labels them in descending order of mass;
    see `select_mode`.

    Parameters
    ----------
    scene : Component or sequence of Component
        The model, or one for each data set. Fields without a prior are fixed.
    priors : mapping of str to Prior or PerSet
        The prior of each free parameter, by path, in that field's unit.
    data : OIData or list, optional
        A data set, or a list of data sets and `Measurement` objects. None samples the prior.
    draws : int, optional
        The number of draws in each chain: 1,000 by default. Unless `log_likelihood` is set, the
        default for a Gaussian-process disc then adds 1,000 at a time until R-hat and the ESS
        pass, up to 4,000 draws or about 200,000 gradients in each chain.
    tune : int, optional
        The number of adaptation steps in each chain: 500 by default, or 150 for a
        Gaussian-process disc, whose pilot chains have adapted already.
    chains : int, default 4
        The number of chains.
    starts : int, optional
        As for `fit`. With ``starts=1``, NUTS samples only the mode nearest the scene.
    seed : int or None, default 0
        Determines the result, for any number of cores or executor. None selects a random seed.
    noise : {"auto", "quoted"} or Noise or sequence of Noise, default "auto"
        The noise model, as for `fit`.
    regularizers : sequence of Node, default ()
        Penalty terms, as for `fit`.
    ties : mapping of str to str or sequence of str, optional
        The further paths that each parameter sets, as for `fit`.
    derived : mapping of str to Expression or str, optional
        Expressions to compute at every draw, by name.
    engine : {"turing", "nutpie", "nautilus"}, optional
        By default Turing if it is installed, and otherwise nutpie. "nautilus" runs nested
        sampling instead of NUTS, to an ESS of ``chains * draws``, as an independent check.
    metric : {"diagonal", "dense"}, default "diagonal"
        The mass matrix that tuning estimates, in the whitened coordinates.
    target_accept : float, optional
        The target acceptance rate of NUTS: 0.85 by default. With free scales it is 0.9 for a
        Gaussian-process disc, and 0.95 for other Gaussian processes.
    max_depth : int, optional
        A trajectory has at most ``2**max_depth`` steps: 10 by default, or 7 for a
        Gaussian-process disc.
    log_likelihood : bool, default False
        Whether to add the pointwise log likelihoods that ArviZ's `loo` needs.
    checkpoint : str or os.PathLike, optional
        A file that stores the completed draws. Repeating the call resumes an interrupted run.
    checkpoint_every : int, optional
        The number of draws between checkpoints, after each of which the chains retune briefly.
        By default the larger of `tune` (500 if that is omitted) and a tenth of `draws`.
    executor : concurrent.futures.Executor, optional
        Runs the search and the chains. By default they use threads.
    progress : bool, default True
        Whether to show progress bars.

    Returns
    -------
    xarray.DataTree
        An ArviZ object whose variables are named by path.

    Raises
    ------
    VirgilError
        If an option is invalid, the engine is not installed, or `checkpoint` belongs to another
        problem or other options.

    Warns
    -----
    VirgilWarning
        If the chains diverge or have not converged, or the posterior has several modes.

    Examples
    --------
    >>> star = vg.UniformDisk(1.0)
    >>> data = vg.simulate(star, "vlti")
    >>> idata = vg.sample(star, {"diam": dist.Uniform(0, 3)}, data, engine="nutpie", progress=False)
    >>> round(float(idata.posterior["diam"].mean()), 1)
    1.0
    """
    acceptance_rate = DEFAULT_TARGET_ACCEPT if target_accept is None else target_accept
    tuning_steps = DEFAULT_TUNING_STEPS if tune is None else tune
    tree_depth = DEFAULT_MAX_DEPTH if max_depth is None else max_depth
    is_extensible = draws is None and not log_likelihood
    draws = DRAW_COUNT if draws is None else draws
    check_options(draws, tuning_steps, chains, tree_depth, metric, acceptance_rate)
    if checkpoint_every is not None:
        check_count("checkpoint_every", checkpoint_every)
        if checkpoint is None:
            raise VirgilError("checkpoint_every requires a checkpoint path, got checkpoint=None")
    if starts is not None:
        check_count("starts", starts)
    spawn_seeds(seed, 1)  # raises on an invalid seed before the fit
    engine = choose_engine(engine)
    if engine == NESTED_ENGINE and not (checkpoint is None and executor is None):
        raise VirgilError('engine="nautilus" takes no checkpoint and no executor')
    base_posterior, inflates_errors = build_base_posterior(
        scene, priors, data, noise, regularizers, ties, derived
    )
    check_variable_names(base_posterior)
    if log_likelihood:
        check_likelihood_size(base_posterior, chains, draws)

    nuts_options = {
        "engine": engine,
        "tune": tuning_steps,
        "metric": metric,
        "target_accept": acceptance_rate,
        "max_depth": tree_depth,
    }
    is_piloted = needs_pilot(base_posterior)
    is_hyperparameter = base_posterior.where("is_hyperparameter")
    defaults: dict[str, Any] = {}
    if tune is None and is_piloted:
        defaults["tune"] = PILOTED_TUNING_STEPS
    if max_depth is None and is_piloted:
        defaults["max_depth"] = PILOTED_MAX_DEPTH
    if target_accept is None and is_hyperparameter.any():
        defaults["target_accept"] = (
            PILOTED_TARGET_ACCEPT if is_piloted else HIERARCHICAL_TARGET_ACCEPT
        )
    fingerprint = compute_fingerprint(base_posterior, inflates_errors)
    settings: dict[str, Any] = {FINGERPRINT_KEY: fingerprint, "seed": seed, "chains": chains}
    # None matches any stored value, so a resumed run keeps the defaults that it started with.
    settings |= nuts_options | {"starts": starts or "global"} | dict.fromkeys(defaults)
    state = None if checkpoint is None else resume_checkpoint(checkpoint, settings)
    if state is None:
        settings |= defaults
        settings["seed"] = spawn_seeds(None, 1)[0] if seed is None else seed
        # At the joint mode the latents shrink to zero and their scale diverges, so fix the scale.
        fit_result = fit_posterior(
            base_posterior,
            inflates_errors,
            fixed_mask=is_hyperparameter,
            seed=settings["seed"],
            starts=starts,
            executor=executor,
            progress=progress,
        )
        state = Checkpoint(
            settings, fit_result, approximate_posterior(fit_result, is_hyperparameter)
        )
    fit_result, seed = state.fit_result, state.settings["seed"]

    attrs: dict[str, Any] = {"engine": engine}
    if engine == NESTED_ENGINE:
        result = draw_nested(fit_result, (chains, draws), seed)
    else:
        attrs |= {
            "tuning_steps" if name == "tune" else name: state.settings[name]
            for name in nuts_options
        }
        segment_length, write_state = draws, None
        if checkpoint is not None:
            default_length = get_default_segment_length(tuning_steps, draws)
            segment_length = min(checkpoint_every or default_length, draws)
            attrs["checkpoint_every"] = segment_length
            write_state = functools.partial(write_checkpoint, checkpoint)
        is_extensible &= is_piloted
        result = sample_modes(
            state, draws, is_extensible, write_state, segment_length, executor, progress
        )
    scenes = fit_result.posterior.scenes_at(fit_result.vector)
    fit_messages = dict.fromkeys([fit_result.error_model_note, *map(describe_outer_flux, scenes)])
    messages = [*filter(None, fit_messages), *result.messages]
    emit_warnings(messages)
    attrs = build_provenance(seed, messages) | attrs
    return convert_draws_to_arviz(fit_result, result, attrs, log_likelihood)
