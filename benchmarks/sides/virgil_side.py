"""virgil's side of the comparisons with virgil-astro."""

import time
from typing import Any

import numpy as np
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

import virgil as vg
from virgil import dist

H_BAND, K_BAND = (1.53e-6, 1.77e-6), (2.0e-6, 2.45e-6)


def simulate_data(name: str, array: str, baseline_count: int, channel_count: int) -> vg.OIData:
    """Simulate one track in hour angle or, for "orbit", a track on each of ten nights."""
    make_layout, baselines_per_frame = {"vlti": (vg.vlti, 6), "chara": (vg.chara, 15)}[array]
    frame_count = -(-baseline_count // baselines_per_frame)
    track: dict[str, Any] = {"hour_angles": np.linspace(-3, 3, frame_count)}
    if name == "orbit":
        track = {
            "hour_angles": np.linspace(-3, 3, -(-frame_count // 10)),
            "dates": 6e4 + 9 * np.arange(10),
        }
    wavel = np.linspace(*(K_BAND if channel_count > 200 else H_BAND), channel_count)
    return vg.simulate(
        build_scene(name, vars(vg))[0], make_layout(wavel=wavel, bandwidth=False, **track)
    )


def write_data(name: str, path: str, array: str, baseline_count: int, channel_count: int) -> None:
    simulate_data(name, array, baseline_count, channel_count).write(path)


def write_files(cases: list[dict[str, Any]]) -> None:
    for case in cases:
        write_data(**case)


def build_normal_posterior(name: str, data: vg.OIData) -> vg.Posterior:
    """Return a posterior whose coordinates are offsets in units of `get_jitter_scale`."""
    scene, free_paths = build_scene(name, vars(vg))
    priors = {
        path: dist.Normal(scene.get(path), get_jitter_scale(scene.get(path))) for path in free_paths
    }
    return vg.Posterior(scene, priors, data)


def time_gradients(cases: list[dict[str, Any]], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_gradient(case["name"], case["path"], budget_seconds) for case in cases]


def _time_gradient(name: str, path: str, budget_seconds: float) -> dict[str, Any]:
    posterior = build_normal_posterior(name, vg.OIData(path, bandwidth=False))
    points = posterior.start + draw_jitters(posterior.ndim)
    return {
        "seconds": time_call(posterior.value_and_grad, list(points), budget_seconds),
        "chi2": np.sum(vg.whitened_residuals(posterior.scene, posterior.data) ** 2),
        "gradient": posterior.value_and_grad(posterior.start)[1],
    }


def time_models(names: list[str], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_model(name, budget_seconds) for name in names]


def _time_model(name: str, budget_seconds: float) -> dict[str, Any]:
    (scene, (path, *_)), points = build_scene(name, vars(vg)), draw_uv_points()
    values = [
        scene.get(path) + get_jitter_scale(scene.get(path)) * jitter
        for jitter in draw_jitters(1)[:, 0]
    ]
    fov = get_field_of_view(name)
    return {
        "model": time_call(lambda x: scene.set(path, x).model(*points), values, budget_seconds),
        "render": time_call(lambda x: scene.set(path, x).render(256, fov), values, budget_seconds),
        "visibility": scene.model(*points).view(float),
    }


def time_fits(cases: list[dict[str, Any]], budget_seconds: float) -> list[dict[str, Any]]:
    return [_time_fit(case["name"], case["path"], budget_seconds) for case in cases]


def _time_fit(name: str, path: str, budget_seconds: float) -> dict[str, Any]:
    (scene, free_paths), data = build_scene(name, vars(vg)), vg.OIData(path, bandwidth=False)
    free_paths = drop_hyperparameters(free_paths)
    priors = build_priors(scene, free_paths, dist)
    starts = build_fit_starts(scene, free_paths)
    result = vg.fit(starts[0], priors, data, noise="quoted", starts=1)
    measurements = {
        "fit": time_call(
            lambda s: vg.fit(s, priors, data, noise="quoted", starts=1), starts, budget_seconds
        ),
        "chi2": result.chi2,
    }
    if name == "gp_disk":
        latent_priors = {"m.profile.z": priors["m.profile.z"]}
        results = [vg.fit(start, latent_priors, data, noise="quoted", starts=1) for start in starts]
        measurements["log_evidence"] = time_call(vg.log_evidence, results, budget_seconds)
    return measurements


def sample_posterior(name: str, path: str, **options: Any) -> dict[str, Any]:
    (scene, free_paths), data = build_scene(name, vars(vg)), vg.OIData(path, bandwidth=False)
    free_paths = drop_hyperparameters(free_paths)
    priors = build_priors(scene, free_paths, dist)
    idata = vg.sample(scene, priors, data, noise="quoted", progress=False, **options)
    return {path: idata.posterior[path].values for path in free_paths}


def get_true_values(name: str) -> list[float]:
    """Return the simulated values of a scene whose free parameters are all scalars."""
    scene, free_paths = build_scene(name, vars(vg))
    return scene.get(free_paths)


def time_warm_sampling(**options: Any) -> dict[str, Any]:
    """Time the second run in a process, which excludes start-up."""
    sample_posterior(**options | {"seed": 1})
    start_time = time.perf_counter()
    return {"draws": sample_posterior(**options), "seconds": time.perf_counter() - start_time}


def get_runtime_info() -> dict[str, Any]:
    return vg.runtime_info()
