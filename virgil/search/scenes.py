"""The null scene, to which a companion is added, and its extensions."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from virgil import core, dist
from virgil.errors import VirgilError
from virgil.inference.fit import fit_posterior
from virgil.inference.optimization.optimum import MAX_LEAST_SQUARES_SIZE
from virgil.inference.result import FitResult
from virgil.likelihood.constraint import Constraint
from virgil.likelihood.measurement import Measurement
from virgil.likelihood.posterior import Data, Posterior
from virgil.likelihood.scene_expression import is_path
from virgil.models import (
    Component,
    GravityDarkenedStar,
    PointSource,
    PowerLawLimbDarkenedDisk,
    Resolved,
    System,
    UniformDisk,
)
from virgil.parameters.expressions.expression import Inequality, rename_references
from virgil.parameters.expressions.text import parse_expression
from virgil.parameters.paths import apply_changes

from .grid import compute_fringe_spacings
from .map_estimate import MapEstimate, fit_locally, select_best

BACKGROUND_NAME = "background"
MAX_SCENE_PARAMETER_COUNT = MAX_LEAST_SQUARES_SIZE - 20
TRIAL_DIAMETER_COUNT = 60
FIRST_NULL_DIAMETER = 1.22
MAX_V2_MISFIT = 0.04
MAX_SHAPE_FLUX = 0.1
"""The brightest point that a spot, or the shape of a star, is assumed to mimic."""
MAX_OMEGA = 0.95
TRIAL_POLE_ANGLES = (45.0, 135.0)
AMPLITUDE_OBSERVABLES = {"v2", "t3amp", "visamp", "vis_re"}


def build_null_posterior(data: Data, scene: Any, priors: Any, ties: Any, noise: Any) -> Posterior:
    """Build the posterior of a `System` with no companion: the user's scene, or else one star."""
    scene = scene if isinstance(scene, Component) else getattr(scene, "fit", scene)
    if isinstance(scene, FitResult):
        if scene.posterior.regularizers:
            raise VirgilError(
                "scene must be a fit without regularizers; pass its .model to keep it fixed"
            )
        if priors is None:
            priors, ties = scene.posterior.priors, scene.posterior.ties
        scene = scene.model
    if scene is None:
        if priors or ties:
            raise VirgilError("priors and ties need the scene argument, got scene=None")
        return _build_single_star(Posterior(System(star=UniformDisk(1.0)), {}, data, noise=noise))
    posterior = Posterior(scene, {} if priors is None else priors, data, noise=noise, ties=ties)
    if posterior.start_values.size > MAX_SCENE_PARAMETER_COUNT:
        raise VirgilError(
            f"priors must have at most {MAX_SCENE_PARAMETER_COUNT} scalar parameters in a search, "
            f"got {posterior.start_values.size}"
        )
    return _wrap_in_system(posterior)


def _wrap_in_system(posterior: Posterior) -> Posterior:
    if all(isinstance(scene, System) for scene in posterior.scenes):
        return posterior
    field_names = {name for scene in posterior.scenes for name in scene.children()}
    field_names |= {x for s in posterior.scenes for x in core.get_derived_paths(s.handle)}
    field_names -= posterior._linker.parameters.keys()

    def add_prefix(names: Any) -> Any:
        """Rename one name or a list. The name of a tie or a `Parameter` is unchanged."""
        if not isinstance(names, str):
            return [*map(add_prefix, names)]
        return f"star.{names}" if {names, names.split(".")[0]} & field_names else names

    def wrap_scene(scene: Component) -> System:
        changes = [
            (path.split("."), rename_references(x, add_prefix))
            for path, x in scene._expressions.items()
        ]
        return System(star=apply_changes(scene, changes))

    return posterior.replace(
        scene=_map_scenes(posterior.scene, wrap_scene),
        priors={add_prefix(name): prior for name, prior in posterior.priors.items()},
        ties={add_prefix(name): add_prefix(paths) for name, paths in posterior.ties.items()},
        data=_rename_measured_paths(posterior, add_prefix),
    )


def _rename_measured_paths(posterior: Posterior, rename: Callable[[str], str]) -> Data:
    """Copy the data of `posterior`, with the paths of its measurements and constraints renamed."""
    if not (posterior.other_terms or posterior.constraints):
        return posterior.data

    def rename_expression(expression: Any) -> Any:
        if not isinstance(expression, str):
            return rename_references(expression, rename)
        is_bare_path = is_path(expression)
        return (
            rename(expression) if is_bare_path else rename_expression(parse_expression(expression))
        )

    terms = [
        dataclasses.replace(term, expression=rename_expression(term.expression))
        if isinstance(term, Measurement)
        else term
        for term in posterior.other_terms
    ]
    constraints = [
        Constraint(Inequality(rename_expression(x.left), x.comparison, rename_expression(x.right)))
        for x in (constraint.inequality for constraint in posterior.constraints)
    ]
    return [*posterior.data_sets, *terms, *constraints]


def _build_single_star(posterior: Posterior) -> Posterior:
    """Use a uniform disc near its best diameter, or a point if no data can measure its size."""
    if not (has_amplitudes(posterior) or posterior.other_terms):
        return posterior.replace(scene=System(star=PointSource()))
    min_spacing, max_spacing = compute_fringe_spacings(posterior.data_sets)
    posterior = posterior.replace(
        scene=System(star=UniformDisk(min_spacing)),
        priors={"star.diam": dist.Uniform(1e-3 * min_spacing, 3 * max_spacing)},
    )
    layouts = core.get_residual_layouts(posterior.likelihood)[: len(posterior.data_sets)]
    series = np.concatenate([len(x.observables) * k + x.codes for k, x in enumerate(layouts)])
    counts = np.bincount(series)

    def compute_misfit(diam: float) -> float:
        """Ignore each observable's error scale, so that outlying phases do not dominate."""
        residuals = core.compute_residuals(
            posterior.likelihood, posterior.pack({"star.diam": diam})
        )
        squares, other_squares = np.split(residuals.values**2, [series.size])
        return counts @ np.log(np.bincount(series, squares) + counts + 1) + other_squares.sum()

    diameters = np.geomspace(0.05 * min_spacing, 2.9 * max_spacing, TRIAL_DIAMETER_COUNT)
    return posterior.replace(scene=System(star=UniformDisk(min(diameters, key=compute_misfit))))


def try_limb_darkening(disk_fit: MapEstimate, resolution: float) -> dict[str, Any] | None:
    """Return a limb-darkened scene and its priors, if the disc fits V² past the first null.

    The limb darkening of such a star would otherwise be detected as a companion.
    """
    diam, posterior = disk_fit.values["star.diam"], disk_fit.posterior
    if diam < FIRST_NULL_DIAMETER * resolution or not _is_close_to_v2(disk_fit):
        return None
    priors = {"star.diam": posterior.priors["star.diam"], "star.alpha": dist.Uniform(0, 2)}
    return {"scene": System(star=PowerLawLimbDarkenedDisk(diam, 0.1)), "priors": priors}


def _is_close_to_v2(estimate: MapEstimate) -> bool:
    """Whether the scene fits V² closely enough to locate the nulls of the visibility."""
    tables = core.compute_predictions(estimate.posterior.likelihood, estimate.vector)
    pairs = zip(tables, estimate.posterior.data_sets, strict=False)  # other terms follow
    misfits = [np.std(table["v2"] - data["v2"].value) for table, data in pairs if "v2" in data]
    return max(misfits, default=np.inf) <= MAX_V2_MISFIT


def refit_with_background(estimate: MapEstimate) -> MapEstimate:
    """Refit with resolved flux, which lowers every visibility as any companion would."""
    local_fit = estimate.refit(
        scene=set_component(estimate.model, BACKGROUND_NAME, Resolved(0.01)),
        priors={**estimate.posterior.priors, f"{BACKGROUND_NAME}.flux": dist.Uniform(0, 10)},
    )
    if estimate.values.keys() != {"star.diam"} or _is_close_to_v2(local_fit):
        return local_fit
    # One disc fits extended emission at a far larger diameter, which is a separate local minimum.
    posterior = local_fit.posterior.replace(scene=local_fit.model)
    return fit_locally(posterior, fit_posterior(posterior, starts=None).vector)


def refit_with_oblate_star(disk_fit: MapEstimate) -> MapEstimate:
    """Refit with a limb-darkened rapid rotator replacing the default star.

    A `Measurement` of the diameter then applies to the equator.
    """
    priors = dict(disk_fit.posterior.priors)
    priors.pop("star.alpha", None)
    priors |= {
        "star.diam_eq": priors.pop("star.diam"),
        "star.omega": dist.Uniform(0, MAX_OMEGA),
        "star.inc": dist.Uniform(0, 90),
        "star.pa": dist.Angle(),
        "star.u": dist.Uniform(0, 1),
    }
    diam_prior = priors["star.diam_eq"]
    assert isinstance(diam_prior, dist.Prior)  # the default star is shared by the data sets
    diam = min(1.05 * disk_fit.values["star.diam"], float(diam_prior.quantile(0.99)))
    stars = (GravityDarkenedStar(diam, 0.4, 75.0, pa, u=[0.3]) for pa in TRIAL_POLE_ANGLES)
    scenes = (set_component(disk_fit.model, "star", star) for star in stars)
    data = _rename_measured_paths(
        disk_fit.posterior, lambda x: "star.diam_eq" if x == "star.diam" else x
    )
    return select_best(disk_fit.refit(scene=scene, priors=priors, data=data) for scene in scenes)


def set_component(scenes: Any, name: str, component: Component) -> Any:
    """Copy the scenes with `component` under `name`."""

    def update_scene(scene: System) -> System:
        components = {**scene.components, name: component}
        return System(components, flux=scene.flux, dra=scene.dra, ddec=scene.ddec)

    return _map_scenes(scenes, update_scene)


def get_star_diameter(values: Mapping[str, Any]) -> float:
    """Get the largest diameter of "star" among the free `values`, in mas; 0 if there is none."""
    return float(np.max(values.get("star.diam", values.get("star.diam_eq", 0))))


def has_amplitudes(posterior: Posterior) -> bool:
    """Whether the data can measure sizes, which phases alone cannot."""
    return any(AMPLITUDE_OBSERVABLES & set(data) for data in posterior.data_sets)


def _map_scenes(scenes: Any, function: Any) -> Any:
    """Apply `function` to a scene, or to each scene in a list."""
    return function(scenes) if isinstance(scenes, Component) else list(map(function, scenes))
