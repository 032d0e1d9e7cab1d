"""Orbits with velocity amplitudes. Reference velocities are derivatives of reference positions."""

import numpy as np

import virgil as vg

from . import Case
from .basic import build_point_source, combine_points
from .orbits import compute_position

SPEED_OF_LIGHT = 299_792.458
EPOCH_MJD = 60123.4
INNER_ORBIT = vg.KeplerOrbit(7, 1.2, 0.3, 130, 30, 20, 2, 60120, k_primary=40, k_secondary=60)
OUTER_ORBIT = vg.KeplerOrbit(
    400, 55, 0.45, 62, 250, 115, 9, 60000, k_primary=8, k_secondary=13, gamma=-20
)
INNER_MASS_FRACTION = 0.4


def compute_velocity(orbit, mjd, star):
    """Differentiate the depth, and scale it so that its semi-amplitude is the star's."""
    step = 1e-4 * orbit.period * (1 - orbit.ecc) ** 1.5
    depths = [compute_position(orbit, mjd + k * step)[2] for k in (-2, -1, 1, 2)]
    rate = np.dot([1, -8, 8, -1], depths) / (12 * step)
    amplitude = 2 * np.pi * orbit.a_mas * np.sin(np.radians(orbit.inc)) / orbit.period
    rate /= amplitude / np.sqrt(1 - orbit.ecc**2)
    return orbit.gamma + rate * (-orbit.k_primary if star == "primary" else orbit.k_secondary)


def build_line(amplitude):
    return vg.spectra.Sum(continuum=1.0, line=vg.spectra.GaussianLine(amplitude, 1.7e-6, 1.2e-7))


def compute_line_flux(amplitude, wavel, velocity):
    offset = (wavel - 1.7e-6 * (1 + velocity / SPEED_OF_LIGHT)) / 1.2e-7
    return 1 + amplitude * np.exp(-4 * np.log(2) * offset**2)


PAIR = {
    "aa": vg.Attached(vg.PointSource(build_line(0.5)), "ab", "primary"),
    "ab": vg.Attached(vg.PointSource(build_line(-0.6)), INNER_ORBIT),
}
INNER_PRIMARY = vg.System(PAIR, b=vg.Attached(vg.PointSource(build_line(0.8)), OUTER_ORBIT))
INNER_SECONDARY = vg.System(a=vg.PointSource(), b=vg.Attached(vg.System(PAIR), OUTER_ORBIT))


def build_pair_points(wavel, mjd, host):
    """Return the stars of the inner pair, which is the outer orbit's `host`, with their fluxes."""
    systemic = compute_velocity(OUTER_ORBIT, mjd, host)
    primary, secondary = (compute_velocity(INNER_ORBIT, mjd, x) for x in ("primary", "secondary"))
    offset = compute_position(INNER_ORBIT, mjd)[:2]
    return [
        (build_point_source(), compute_line_flux(0.5, wavel, systemic + primary), 0, 0),
        (build_point_source(), compute_line_flux(-0.6, wavel, systemic + secondary), *offset),
    ]


def compute_outer_offset(mjd, sign):
    inner, outer = (np.array(compute_position(x, mjd)[:2]) for x in (INNER_ORBIT, OUTER_ORBIT))
    return outer + sign * INNER_MASS_FRACTION * inner


def build_inner_primary_points(wavel, mjd=EPOCH_MJD):
    flux = compute_line_flux(0.8, wavel, compute_velocity(OUTER_ORBIT, mjd, "secondary"))
    outer_star = (build_point_source(), flux, *compute_outer_offset(mjd, 1))
    return combine_points(*build_pair_points(wavel, mjd, "primary"), outer_star)


def build_inner_secondary_points(wavel, mjd=EPOCH_MJD):
    pair = combine_points(*build_pair_points(wavel, mjd, "secondary"))
    return combine_points(
        (build_point_source(), 1, 0, 0), (pair, 1, *compute_outer_offset(mjd, -1))
    )


CASES = {"triple with lines": Case(INNER_PRIMARY, build_inner_primary_points, mjd=EPOCH_MJD)}
