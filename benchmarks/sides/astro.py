"""virgil-astro's side of the comparisons: jitted, at its default resolutions."""

from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from scenes import (
    build_fit_starts,
    build_priors,
    build_scene,
    draw_jitters,
    draw_uv_points,
    drop_hyperparameters,
    get_field_of_view,
    get_jitter_scale,
)
from timing import time_call

import virgil as peer
from virgil import models, orbits

NAMESPACE = {**vars(models), **vars(orbits)}
FINE_MESH_NAMESPACE = NAMESPACE | {
    "GravityDarkenedStar": partial(models.GravityDarkenedStar, n_lat=128)
}
"""Used only to check χ²: the default mesh is too coarse for phases near a null."""


def time_gradients(cases: list[dict[str, Any]], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_gradient(case["name"], case["path"], budget_seconds) for case in cases]


def _time_gradient(name: str, path: str, budget_seconds: float) -> dict[str, Any]:
    (scene, free_paths), data = build_scene(name, NAMESPACE), peer.OIData(path)
    values = [np.asarray(scene.get(p)) for p in free_paths]
    end_indices = np.cumsum([value.size for value in values])

    def compute_loglike(x: jax.Array) -> jax.Array:
        parts = jax.numpy.split(x, end_indices[:-1])
        perturbed_values = [
            v + get_jitter_scale(v) * dx.reshape(v.shape)
            for v, dx in zip(values, parts, strict=True)
        ]
        return peer.loglike(perturbed_values, free_paths, scene, data)

    jitted_function = jax.jit(jax.value_and_grad(compute_loglike))

    def compute_value_and_grad(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = jitted_function(x)
        return float(value), np.asarray(gradient)

    points = draw_jitters(end_indices[-1]).astype(values[0].dtype)
    residuals = jax.jit(
        lambda: peer.whitened_residuals(build_scene(name, FINE_MESH_NAMESPACE)[0], data)
    )()
    return {
        "seconds": time_call(compute_value_and_grad, list(points), budget_seconds),
        "chi2": np.sum(np.asarray(residuals) ** 2),
        "gradient": compute_value_and_grad(points[0])[1],
    }


def time_models(names: list[str], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_model(name, budget_seconds) for name in names]


def _time_model(name: str, budget_seconds: float) -> dict[str, Any]:
    (scene, (path, *_)), fov = build_scene(name, NAMESPACE), get_field_of_view(name)
    start, points = np.asarray(scene.get(path)), draw_uv_points()
    values = [start + get_jitter_scale(start) * jitter for jitter in draw_jitters(1)[:, 0]]
    model = jax.jit(lambda x, *samples: scene.set(path, x).model(*samples))
    render = jax.jit(lambda x: scene.set(path, x).render(256, fov))
    return {
        "model": time_call(lambda x: np.asarray(model(x, *points)), values, budget_seconds),
        "render": time_call(lambda x: np.asarray(render(x)), values, budget_seconds),
        "visibility": np.asarray(model(start, *points)).view(float),
    }


def time_fits(cases: list[dict[str, Any]], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_fit(case["name"], case["path"], budget_seconds) for case in cases]


def _time_fit(name: str, path: str, budget_seconds: float) -> dict[str, Any]:
    (scene, free_paths), data = build_scene(name, NAMESPACE), peer.OIData(path)
    free_paths = drop_hyperparameters(free_paths)
    priors = build_priors(scene, free_paths, numpyro.distributions)
    starts = build_fit_starts(scene, free_paths)
    measurements = {
        "chi2": np.sum(peer.fit(starts[0], priors, data).info["chi2"]),
        "fit": time_call(lambda start: peer.fit(start, priors, data), starts, budget_seconds),
    }
    if name == "gp_disk":
        results = [
            peer.fit(start, {"m.profile.z": priors["m.profile.z"]}, data) for start in starts
        ]
        measurements["log_evidence"] = time_call(
            lambda result: peer.imaging.log_evidence(result, data, path=None),
            results,
            budget_seconds,
        )
    return measurements


def sample_posterior(name: str, path: str, draws: int, tune: int, chains: int) -> dict[str, Any]:
    """Sample as the manual recommends: start from a fit, with the Gauss-Newton mass matrix."""
    numpyro.set_host_device_count(chains)
    (scene, free_paths), data = build_scene(name, NAMESPACE), peer.OIData(path)
    free_paths = drop_hyperparameters(free_paths)
    priors = build_priors(scene, free_paths, numpyro.distributions)
    values = peer.fit(scene, priors, data).values
    nuts = numpyro.infer.NUTS(
        peer.numpyro_model(scene, priors, data),
        init_strategy=numpyro.infer.init_to_value(values=values),
        **peer.fitting.gauss_newton_mass(scene, priors, data, values),
    )
    mcmc = numpyro.infer.MCMC(
        nuts,
        num_warmup=tune,
        num_samples=draws,
        num_chains=chains,
        # The rotator's root finder raises an error in parallel chains.
        chain_method="sequential" if name.startswith("star_") else "parallel",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    return {path: np.asarray(mcmc.get_samples(group_by_chain=True)[path]) for path in free_paths}
