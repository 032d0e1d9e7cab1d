"""PMOIRED's side of the comparisons on real data. It needs no compilation, so it is timed once."""

import time
from typing import Any

import numpy as np
import pmoired

MODELS = {
    "binary": {
        "star,ud": "$diam",
        "star,f": 1.0,
        "comp,ud": 0.0,
        "comp,f": "$flux",
        "comp,x": "$dra",
        "comp,y": "$ddec",
    },
    "ring": {
        "star,ud": 0.0,
        "star,spectrum": "($WL/1.65)**-3.8",
        "ring,diamin": 0.0,
        "ring,diamout": "2*($radius + 5*$sigma)",
        "ring,profile": "np.exp(-($R - $radius)**2/(2*$sigma**2))",
        "ring,incl": "$inc",
        "ring,projang": "$pa",
        "ring,az amp1": "np.hypot($cos, -0.95)",
        "ring,az projang1": "np.degrees(np.arctan2(-0.95, $cos))",
        "ring,spectrum": "$flux*($WL/1.65)**$index",
        "halo,f": "$halo",
    },
}


def _read_data(paths: list[str], use_smearing: bool) -> Any:
    data = pmoired.OI(paths, verbose=False)
    data.setupFit({"obs": ["V2", "T3PHI"]}, auto=use_smearing)
    return data


def time_fit(
    paths: list[str], model: str, start: dict[str, float], use_smearing: bool
) -> dict[str, Any]:
    data, start_time = _read_data(paths, use_smearing), time.perf_counter()
    data.doFit(MODELS[model] | start, fitOnly=list(start), verbose=0)
    seconds, best_fit = time.perf_counter() - start_time, data.bestfit
    return {
        "seconds": seconds,
        "values": {name: best_fit["best"][name] for name in start},
        "chi2": best_fit["chi2"] * best_fit["ndof"],
    }


def time_search(path: str, max_sep: float, step: float) -> dict[str, Any]:
    """Fit from each grid node, on all cores and without smearing, its fastest configuration."""
    data, start_time = _read_data([path], use_smearing=False), time.perf_counter()
    start = {"*,ud": 0.9, "*,f": 1.0, "c,ud": 0.0, "c,f": 0.01, "c,x": 0.0, "c,y": 0.0}
    data.gridFit(
        {"grid": dict.fromkeys(["c,x", "c,y"], (-max_sep, max_sep, step))},
        model=start,
        doNotFit=["*,f", "c,ud"],
        prior=[("c,f", "<", 1)],
        constrain=[
            ("np.sqrt(c,x**2+c,y**2)", "<=", max_sep),
            ("np.sqrt(c,x**2+c,y**2)", ">", step / 2),
        ],
        verbose=0,
    )
    best_fit = data.bestfit["best"]
    return {
        "seconds": time.perf_counter() - start_time,
        "position": np.array([best_fit["c,x"], best_fit["c,y"]]),
    }


def time_grid_fit(path: str, half_width: float, step: float, is_resolved: bool) -> dict[str, Any]:
    """Fit a binary from each node of a square grid, without smearing, in one process."""
    data = _read_data([path], use_smearing=False)
    start = {"*,ud": 0.8, "*,f": 1.0, "c,ud": 0.5 * is_resolved, "c,f": 0.05, "c,x": 0, "c,y": 0}
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    data.gridFit(
        {"grid": dict.fromkeys(["c,x", "c,y"], (-half_width, half_width, step))},
        model=start,
        doNotFit=["*,f"] + ["c,ud"] * (not is_resolved),
        prior=[("c,f", "<", 1), ("c,f", ">", 0)],
        multi=False,
        verbose=0,
    )
    best_fit = data.bestfit["best"]
    return {
        "wall": time.perf_counter() - wall_start,
        "cpu": time.process_time() - cpu_start,
        "position": [best_fit["c,x"], best_fit["c,y"]],
    }
