"""virgil-astro's grid searches, with a primary of known diameter."""

import time
from typing import Any

import numpy as np

import virgil as peer
from virgil import grid_fit, models

FLUXES = np.geomspace(1e-3, 1, 20)


def time_searches(path: str, axis: list[float], diam: float) -> dict[str, Any]:
    data = peer.OIData(path)
    scene = models.System(star=models.UniformDisk(diam), comp=models.PointSource(0.01))
    grid = {"comp.dra": np.array(axis), "comp.ddec": np.array(axis), "comp.flux": FLUXES}

    def compute_likelihood_grid() -> np.ndarray:
        return np.asarray(grid_fit.likelihood_grid(scene, data=data, grid=grid)).max(axis=2)

    def compute_linear_flux_grid() -> np.ndarray:
        flux, error = grid_fit.linear_flux_grid(scene, data=data, grid=grid)[:2]
        return np.asarray(flux / error)

    results = {}
    grid_functions = {
        "likelihood_grid": compute_likelihood_grid,
        "linear_flux_grid": compute_linear_flux_grid,
    }
    for name, compute_grid in grid_functions.items():
        compute_grid()  # triggers compilation
        start_time, image = time.perf_counter(), compute_grid()
        seconds = time.perf_counter() - start_time
        i, j = np.unravel_index(np.nanargmax(image), image.shape)
        results[name] = {"seconds": seconds, "position": [axis[i], axis[j]]}
    return results
