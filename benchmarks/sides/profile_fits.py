"""Fit a radial profile to a face-on uv table, with virgil and with frank. Radii are in mas."""

import time
from typing import Any

import numpy as np

OUTER_RADIUS = 1600.0
RADII = np.arange(5.0, OUTER_RADIUS, 5.0)


def _build_result(start_time: float, brightness: np.ndarray) -> dict[str, Any]:
    """`brightness` is in Jy per mas²."""
    return {"seconds": time.perf_counter() - start_time, "radii": RADII, "brightness": brightness}


def fit_with_virgil(path: str, error: float) -> dict[str, Any]:
    import warnings

    import virgil as vg

    with warnings.catch_warnings(action="ignore", category=vg.VirgilWarning):  # all weights are 1
        data = vg.OIData.from_uv_table(path).with_errors(vis_re=error, vis_im=error)
    disc = vg.MultipoleDisk(vg.RadialGP(0, OUTER_RADIUS, sigma=3.0, ell=250.0), n_r=96)
    vg.fit(
        disc, vg.gp_priors(disc), data, noise="quoted", starts=1, max_iterations=1, progress=False
    )
    start_time = time.perf_counter()
    result = vg.fit(disc, vg.gp_priors(disc), data, noise="quoted", starts=1, progress=False)
    return _build_result(
        start_time, result.values["noise.total_flux"] * result.model.radial_profile(RADII)
    )


def fit_with_frank(path: str, error: float) -> dict[str, Any]:
    from frank.geometry import FixedGeometry
    from frank.radial_fitters import FrankFitter

    u, v, real, imaginary, _ = np.loadtxt(path, unpack=True)
    start_time = time.perf_counter()
    fitter = FrankFitter(OUTER_RADIUS / 1e3, 100, FixedGeometry(0, 0), verbose=False)
    solution = fitter.fit(u, v, real + 1j * imaginary, np.full(u.size, error**-2))
    intensity_per_steradian = np.interp(RADII, 1e3 * solution.r, solution.I)
    return _build_result(start_time, intensity_per_steradian * np.radians(1 / 3600e3) ** 2)
