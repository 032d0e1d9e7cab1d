"""Measure how virgil's cost scales with parameters, samples and calls."""

import gc
import resource
from typing import Any

import numpy as np
from scenes import build_scene, draw_jitters
from timing import time_call
from virgil_side import build_normal_posterior, simulate_data

import virgil as vg
from virgil import dist

BUDGET_SECONDS = 0.5


def _time_call(function: Any, posterior: vg.Posterior) -> float:
    return time_call(function, list(posterior.start + draw_jitters(posterior.ndim)), BUDGET_SECONDS)


def time_gradients(cases: list[tuple[str, int]]) -> list[float]:
    """Time a gradient for each (scene, baseline count), with 100 channels per baseline."""
    posteriors = (
        build_normal_posterior(name, simulate_data(name, "vlti", n, 100)) for name, n in cases
    )
    return [_time_call(posterior.value_and_grad, posterior) for posterior in posteriors]


def measure_gradient_cost(node_count: int) -> float:
    """Return the time of a gradient divided by the time of a value."""
    wavel = np.linspace(2.0e-6, 2.4e-6, node_count)
    flux = vg.Nodes(np.full(node_count, 0.1), wavel)
    scene = vg.System(star=vg.UniformDisk(1.0), comp=vg.PointSource(flux, 3, 4))
    data = vg.simulate(scene, vg.vlti(hour_angles=[-1, 1], wavel=wavel))
    posterior = vg.Posterior(scene, {"comp.flux.values": dist.Normal(0.1, 0.001)}, data)
    return _time_call(posterior.value_and_grad, posterior) / _time_call(posterior, posterior)


def get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_gradient_memory(call_count: int) -> list[float]:
    """Return the peak memory (MB) after each of two runs of `call_count` gradients."""
    posterior, peaks = build_normal_posterior("rim", simulate_data("rim", "vlti", 60, 6)), []
    for _ in range(2):
        for _ in range(call_count):
            posterior.value_and_grad(posterior.start)
        peaks.append(get_peak_megabytes())
    return peaks


def measure_posterior_memory(posterior_count: int) -> list[float]:
    """Return the peak memory (MB) after each of two runs of posteriors with 10⁴ new samples."""
    scene, layout, peaks = (
        build_scene("rim", vars(vg))[0],
        simulate_data("rim", "vlti", 96, 105),
        [],
    )
    for _ in range(2):
        for seed in range(posterior_count):
            posterior = build_normal_posterior("rim", vg.simulate(scene, layout, seed=seed))
            posterior.value_and_grad(posterior.start)
        gc.collect()
        peaks.append(get_peak_megabytes())
    return peaks


def run_first_fit() -> float:
    scene = vg.System(
        star=vg.QuadraticLimbDarkenedDisk(1.0, 0.3, 0.4),
        rim=vg.ModulatedGaussianRim(8, 2, 40, 30, [0.3], [100], flux=vg.BlackBody(0.4, 1500)),
        cloud=vg.Rotated(vg.EllipticalGaussian(5, 0.5, flux=0.1, dra=3), 20),
    )
    priors = {
        "rim.diam": dist.Uniform(1, 20),
        "rim.pa": dist.Angle(),
        "star.diam": dist.HalfNormal(),
    }
    return vg.fit(scene.set("rim.diam", 7.7), priors, vg.simulate(scene, "vlti")).reduced_chi2
