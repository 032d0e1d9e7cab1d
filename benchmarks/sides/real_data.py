"""virgil's side of the comparisons on real data: searches and complete fits."""

import warnings
from typing import Any

import numpy as np
from timing import time_call

import virgil as vg
from virgil import dist

warnings.simplefilter("ignore", vg.VirgilWarning)


def time_search(path: str, max_sep: float, budget_seconds: float) -> dict[str, Any]:
    data, results = vg.OIData(path), {}
    for noise in "quoted", "auto":

        def run_search(seed: int, noise: str = noise) -> Any:
            return vg.find_companion(data, max_sep, noise=noise, seed=seed, progress=False)

        result = run_search(0)
        results[noise] = {
            "seconds": time_call(run_search, range(5), budget_seconds),
            "position": [result.dra, result.ddec],
            "significance": result.significance,
        }
    return results | {"axis": result.grid.axis}


def _build_binary(start: dict[str, float]) -> tuple[Any, dict[str, tuple[str, Any]]]:
    comp = vg.PointSource(start["flux"], start["dra"], start["ddec"])
    return vg.System(star=vg.UniformDisk(start["diam"]), comp=comp), {
        "diam": ("star.diam", dist.Uniform(0, 3)),
        "flux": ("comp.flux", dist.Uniform(0, 1)),
        "dra": ("comp.dra", dist.Uniform(-50, 50)),
        "ddec": ("comp.ddec", dist.Uniform(-50, 50)),
    }


def _build_ring(start: dict[str, float]) -> tuple[Any, dict[str, tuple[str, Any]]]:
    ring = vg.MultipoleDisk(
        vg.GaussianRing(start["radius"], start["sigma"]),
        vg.Harmonics(c=[start["cos"]], s=[-0.95]),
        inc=start["inc"],
        pa=start["pa"],
        flux=vg.PowerLaw(start["flux"], start["index"]),
    )
    star = vg.PointSource(vg.PowerLaw(1.0, -3.8))
    halo = vg.Resolved(start["halo"])
    return vg.System(star=star, ring=ring, halo=halo), {
        "radius": ("ring.profile.radius", dist.Uniform(0.1, 30)),
        "sigma": ("ring.profile.sigma", dist.Uniform(0.1, 15)),
        "inc": ("ring.inc", dist.Uniform(0, 85)),
        "pa": ("ring.pa", dist.Uniform(0, 180)),
        "cos": ("ring.harmonics.c", dist.Uniform(-1, 1)),
        "flux": ("ring.flux.ratio", dist.Uniform(0, 10)),
        "index": ("ring.flux.index", dist.Uniform(-10, 10)),
        "halo": ("halo.flux", dist.Uniform(0, 10)),
    }


def time_fit(
    paths: list[str], model: str, start: dict[str, float], use_smearing: bool, budget_seconds: float
) -> dict[str, Any]:
    data = vg.OIData(paths, closure="independent", bandwidth=use_smearing)
    scene, free_parameters = {"binary": _build_binary, "ring": _build_ring}[model](start)

    def run_fit(_: object = None) -> Any:
        return vg.fit(
            scene, dict(free_parameters.values()), data, noise="quoted", starts=1, progress=False
        )

    result = run_fit()
    return {
        "seconds": time_call(run_fit, [None], budget_seconds),
        "values": {
            name: np.ravel(result.values[path])[0] for name, (path, _) in free_parameters.items()
        },
        "errors": {
            name: np.ravel(result.errors[path])[0] for name, (path, _) in free_parameters.items()
        },
        "chi2": result.chi2,
        "points": sum(data.counts.values()),
    }
