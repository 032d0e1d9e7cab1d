"""The benchmark scenes, as source code that both libraries can evaluate."""

import json
from pathlib import Path
from typing import Any

import numpy as np

SCENES = {
    entry["name"]: entry for entry in json.loads(Path(__file__).with_suffix(".json").read_text())
} | {
    "image": {
        "scene": "System(star=PointSource(), m=Image(-np.hypot(*np.mgrid[-5:4:128j, -4:5:128j]),"
        " 0.25, flux=0.5))",
        "free": ["m.log_brightness"],
    },
    "orbit": {
        "scene": "System(star=UniformDisk(1.1), m=Attached(PointSource(0.1),"
        " KeplerOrbit(90.0, 12.0, 0.3, 50.0, 70.0, 130.0, 8.0, t_ref=60000.0)))",
        "free": [f"m.orbit.{x}" for x in "period dt_peri ecc inc omega Omega a_mas".split()],
    },
}


def build_scene(name: str, namespace: dict[str, Any]) -> tuple[Any, list[str]]:
    """Return the scene, built from the classes in `namespace`, and its free paths."""
    return eval(SCENES[name]["scene"], {**namespace, "np": np}), SCENES[name]["free"]


def build_fit_starts(scene: Any, free_paths: list[str]) -> list[Any]:
    """Return the scene with every free value scaled by 0.98, and by 1.02."""
    return [
        scene.set(free_paths, [np.asarray(scene.get(p)) * k for p in free_paths])
        for k in (0.98, 1.02)
    ]


def get_jitter_scale(value: Any) -> float:
    """Return the scale by which a parameter is perturbed between calls."""
    return min(0.01 * float(np.abs(value).max()), 0.5)


def draw_jitters(size: int) -> np.ndarray:
    """Return rows of perturbations, in units of `get_jitter_scale`. The first row is zero."""
    perturbations = np.random.default_rng(0).normal(size=(64, size))
    perturbations[0] = 0
    return perturbations


def build_priors(scene: Any, free_paths: list[str], distributions: Any) -> dict[str, Any]:
    """Return the same broad priors for either side, from the module `distributions`."""
    priors = {}
    for path in free_paths:
        value, name = np.asarray(scene.get(path), float), path.rpartition(".")[2]
        if name in ("z", "re", "im"):
            priors[path] = distributions.Normal(0 * value, 1.0 if name == "z" else 0.3)
        elif name in ("sigma", "ell"):
            priors[path] = distributions.LogUniform(value / 3, value * 3)
        else:
            half_width = 30.0 if name in ("pa", "az_pas") else 0.25 * np.abs(value)
            priors[path] = distributions.Uniform(value - half_width, value + half_width)
    return priors


def drop_hyperparameters(free_paths: list[str]) -> list[str]:
    return [path for path in free_paths if not path.endswith(("sigma", "ell"))]


def draw_uv_points() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 10⁴ samples on baselines of up to 130 m, in 20 channels."""
    u, v = np.random.default_rng(0).uniform(-92, 92, (2, 500, 1))
    return tuple(x.ravel() for x in np.broadcast_arrays(u, v, np.linspace(1.5e-6, 1.8e-6, 20)))


def get_field_of_view(name: str) -> float:
    return 6.0 if name.startswith("star") else 40.0
