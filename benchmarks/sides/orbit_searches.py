"""Searches for the orbit of HD 210763. Each function runs in its own side's interpreter."""

import functools
import os
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

VELOCITY_FILE = "rv_gallenne2023.csv"
PERIOD_OFFSET, DATE_OFFSET = 42.38, 59800
"""PMOIRED's optimiser needs these subtracted from the period and the time of periastron."""


def time_virgil(directory: str) -> dict[str, Any]:
    """Time a blind search and its posterior, after one untimed run of each."""
    import virgil as vg

    warnings.simplefilter("ignore", vg.VirgilWarning)
    velocities = vg.RadialVelocities.from_table(Path(directory, VELOCITY_FILE))
    data = [vg.OIData(f"{directory}/*.fits"), velocities]
    for _ in range(2):
        start, cpu_start = time.perf_counter(), time.process_time()
        search = vg.find_orbit(data, period=(2, 1000), progress=False)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        search.sample(progress=False)
        posterior_seconds = time.perf_counter() - start - seconds
    return {
        "seconds": seconds,
        "cpu": cpu_seconds,
        "posterior_seconds": posterior_seconds,
        "period": search.orbit.period,
    }


def compute_velocity_residuals(rows: np.ndarray, parameters: dict[str, Any]) -> np.ndarray:
    from pmoired.oimodels import _orbit

    elements = {key[6:]: x for key, x in parameters.items() if key.startswith("2,orb ")}
    parts = [(star, rows[rows["star"] == star]) for star in "ab"]
    return np.concatenate(
        [(x["RV"] - _orbit(x["MJD"], elements, Vrad=star)) / x["sigma"] for star, x in parts]
    )


def time_pmoired(directory: str, start_count: int) -> dict[str, Any]:
    """Time random starts on all cores, with the binning and the ranges of PMOIRED's example 6.

    The period is known to a day. The eccentricity, a, γ and the flux ratio start at their solution.
    """
    import pmoired

    lines = Path(directory, VELOCITY_FILE).read_text().splitlines()
    lines = [line for line in lines if not line.startswith("#")]
    rows = np.genfromtxt(lines, delimiter=",", names=True, dtype=None, encoding="utf-8")
    data = pmoired.OI(f"{directory}/*.fits", insname="GRAVITY_SC", binning=100, verbose=0)
    data.setupFit({"obs": ["T3PHI", "|V|"]})
    ranges = {"dP": (-1, 1), "dT": (-20, 20), "2,orb incl": (30, 150), "2,orb OMEGA": (0, 180)}
    ranges |= {"2,orb omega": (-180, 180), "2,orb Ka": (45, 60), "2,orb Kb": (45, 60)}
    model = {name: np.mean(bounds) for name, bounds in ranges.items()} | {
        "1,ud": 0.2,
        "2,ud": 0.1,
        "2,f": 0.371,
        "2,x": "orbit",
        "2,y": "orbit",
        "2,orb P": f"$dP + {PERIOD_OFFSET}",
        "2,orb MJD0": f"$dT + {DATE_OFFSET}",
        "2,orb e": 0.6228,
        "2,orb a": 3.76,
        "2,orb gamma": 14.94,
        "additional residuals": functools.partial(compute_velocity_residuals, rows),
    }
    bounds = [("2,f", "<", 1), ("2,orb e", ">=", 0), ("2,orb e", "<", 1)]
    bounds += [("2,orb incl", ">=", 0), ("2,orb incl", "<=", 180), ("2,orb Ka", "<=", "2,orb Kb")]
    np.random.seed(0)
    start, cpu_start = time.perf_counter(), sum(os.times()[:4])
    data.gridFit(
        {"rand": ranges}, Nfits=start_count, model=model, doNotFit=["2,ud"], prior=bounds, verbose=0
    )
    return {
        "seconds": time.perf_counter() - start,
        "cpu": sum(os.times()[:4]) - cpu_start,
        "period": PERIOD_OFFSET + data.bestfit["best"]["dP"],
    }
