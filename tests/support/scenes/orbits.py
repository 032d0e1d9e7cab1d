"""Time-dependent scenes, with reference positions computed from the true anomaly."""

import numpy as np
from scipy.optimize import brentq

import virgil as vg

from . import Case
from .basic import (
    FWHM_PER_SIGMA,
    build_disk_points,
    build_gaussian_points,
    build_point_source,
    combine_points,
)


def compute_position(orbit, mjd):
    """Return the offset of the secondary: East, North and along the line of sight (receding)."""
    e, mean_anomaly = (
        orbit.ecc,
        2 * np.pi * ((mjd - orbit.t_ref - orbit.dt_peri) / orbit.period % 1),
    )
    eccentric_anomaly = brentq(lambda x: x - e * np.sin(x) - mean_anomaly, -1, 8, xtol=1e-15)
    true_anomaly = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(eccentric_anomaly / 2))
    r = orbit.a_mas * (1 - e * np.cos(eccentric_anomaly))
    argument_of_latitude, inc = true_anomaly + np.radians(orbit.omega), np.radians(orbit.inc)
    sky_offset = r * complex(
        np.cos(argument_of_latitude), np.sin(argument_of_latitude) * np.cos(inc)
    )
    sky_offset *= np.exp(1j * np.radians(orbit.Omega))
    return sky_offset.imag, sky_offset.real, r * np.sin(argument_of_latitude) * np.sin(inc)


EPOCH_MJD = 60123.4
OUTER_ORBIT = vg.KeplerOrbit(400, 55, 0.45, 62, 250, 115, 9, t_ref=60000)
INNER_ORBIT = vg.KeplerOrbit(3, 1.2, 0.1, 140, 30, 20, 2, t_ref=60120)


def build_triple_points(_):
    pair = combine_points(
        (build_point_source(), 1, 0, 0),
        (build_point_source(), 0.6, *compute_position(INNER_ORBIT, EPOCH_MJD)[:2]),
    )
    return combine_points(
        (build_disk_points(0.8, np.ones_like), 1, 0, 0),
        (pair, 0.5, *compute_position(OUTER_ORBIT, EPOCH_MJD)[:2]),
    )


def build_stream_points(_):
    east, north, _ = compute_position(INNER_ORBIT, EPOCH_MJD)
    stream = build_gaussian_points(
        3 / FWHM_PER_SIGMA, 1.2 / FWHM_PER_SIGMA, np.degrees(np.arctan2(east, north)) + 15
    )
    return combine_points(
        (build_point_source(), 1, 0, 0), (stream, 0.7, 0.6 * east + 1, 0.6 * north)
    )


PAIR = vg.System(a=vg.PointSource(), b=vg.Attached(vg.PointSource(0.6), INNER_ORBIT), flux=0.5)
STREAM = vg.Attached(
    vg.EllipticalGaussian(3, 0.4, flux=0.7, dra=1), INNER_ORBIT, 0.6, {"pa": "line_pa"}, {"pa": 15}
)

CASES = {
    "triple": Case(
        vg.System(a=vg.UniformDisk(0.8), b=vg.Attached(PAIR, OUTER_ORBIT)),
        build_triple_points,
        mjd=EPOCH_MJD,
    ),
    "turning stream": Case(
        vg.System(a=vg.PointSource(), b=STREAM), build_stream_points, mjd=EPOCH_MJD
    ),
}
