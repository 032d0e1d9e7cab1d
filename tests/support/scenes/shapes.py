"""Modifiers, crescents, spirals and atmospheres, with their reference point sets."""

import itertools

import numpy as np

import virgil as vg

from . import Case
from .basic import (
    FWHM_PER_SIGMA,
    build_disk_points,
    build_gaussian_points,
    build_point_source,
    combine_points,
    rotate_points,
)


def build_gauss_rule(edges, count):
    """Return the nodes and weights of a Gauss-Legendre rule between each pair of `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    half_widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half_widths * (nodes + 1)).ravel(), (half_widths * weights).ravel()


def incline_points(points, inc, pa):
    across, along, weight = rotate_points(points, -pa)
    return rotate_points((across * np.cos(np.radians(inc)), along, weight), pa)


def blur_points(points, fwhm):
    """Convolve `points` with a Gaussian, by a Gauss-Hermite rule."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(16)
    offsets = nodes * fwhm / FWHM_PER_SIGMA
    east, north, weight = (x.ravel()[:, None, None] for x in np.broadcast_arrays(*points))
    return east + offsets[:, None], north + offsets, weight * np.outer(weights, weights)


def build_crescent_points(r_out, r_in, ecc, fade, pa, n=100):
    """Return points on rays from the centre of the hole to the outer edge."""
    centre, azimuth = -ecc * (r_out - r_in), np.linspace(0, 2 * np.pi, 3 * n, endpoint=False)
    edge = np.sqrt(r_out**2 - (centre * np.sin(azimuth)) ** 2) - centre * np.cos(azimuth)
    fraction, weight = (x[:, None] for x in build_gauss_rule(np.array([0, 1]), n))
    radius = r_in + fraction * (edge - r_in)
    along, across = centre + radius * np.cos(azimuth), radius * np.sin(azimuth)
    brightness = 1 - fade / 2 + fade * along / (2 * r_out)
    return rotate_points((across, along, brightness * radius * weight * (edge - r_in)), pa)


def build_spiral_points(pitch, turns, pa, inc, node, fade, panel_count=12):
    """Return the unblurred curve, face-on."""
    theta, weight = build_gauss_rule(np.linspace(0, 2 * np.pi * turns, panel_count + 1), 24)
    angle = np.radians(pa - node)
    start = np.arctan2(np.sin(angle) / np.cos(np.radians(inc)), np.cos(angle))
    radius, azimuth = abs(pitch) * theta / (2 * np.pi), start + np.sign(pitch) * theta
    weight = weight * np.hypot(1, theta) * np.exp(-fade * theta / (2 * np.pi))
    return rotate_points((radius * np.sin(azimuth), radius * np.cos(azimuth), weight), node)


def build_atmosphere_rings(diam, mu, intensity, count=40):
    """Return the radii and the fluxes of rings, by a rule in μ between the nodes."""
    order = np.argsort(mu)
    nodes, weights = build_gauss_rule(np.unique([0, *mu, 1]), count)
    brightness = np.interp(nodes, np.take(mu, order), np.take(intensity, order))
    return diam / 2 * np.sqrt(1 - nodes**2), brightness * nodes * weights


def build_atmosphere_points(diam, mu, intensity):
    radius, flux = (x[:, None] for x in build_atmosphere_rings(diam, mu, intensity))
    azimuth = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    return radius * np.sin(azimuth), radius * np.cos(azimuth), flux


def interpolate_rows(wavel, row_wavel, rows):
    return [np.interp(wavel, row_wavel, column) for column in np.transpose(rows)]


def evaluate_claret_law(mu, a):
    return 1 - sum(a_k * (1 - mu ** (k / 2)) for k, a_k in zip(itertools.count(1), a))


CLARET_COEFFICIENTS = (0.7, -0.05, -0.25, 0.13)
MU = (0.98, 0.6, 0.3, 0.08, 0.05)
ROW_WAVEL = (1.6e-6, 1.7e-6, 2.1e-6)
ROWS = ((1, 0.8, 0.6, 0.4, 0.01), (2, 1.8, 1.5, 1.1, 0.3), (1, 0.95, 0.9, 0.8, 0.7))
PAIR = vg.System(a=vg.UniformDisk(6), b=vg.GaussianDisk(0.7, 0.4, 3, -4))

CASES = {
    "inclined pair": Case(
        vg.Inclined(PAIR, 55, 20),
        lambda _: incline_points(
            combine_points(
                (build_disk_points(6, np.ones_like), 1, 0, 0),
                (build_gaussian_points(0.7, 0.7, 0), 0.4, 3, -4),
            ),
            55,
            20,
        ),
    ),
    "gaussian blur": Case(
        vg.Blurred(vg.System(a=vg.PointSource(), b=vg.UniformDisk(2, 0.5, 3, -4)), 1.5),
        lambda _: blur_points(
            combine_points(
                (build_point_source(), 1, 0, 0),
                (build_disk_points(2, np.ones_like, 24), 0.5, 3, -4),
            ),
            1.5,
        ),
        fixed_paths=("lorentzian_fraction",),
    ),
    # The Lorentzian's wings defeat a sum over points; test_modifiers.py checks its values.
    "nested blurs": Case(
        vg.Blurred(
            vg.System(
                star=vg.PointSource(0.8, 1, 0.5),
                ring=vg.Inclined(
                    vg.Blurred(vg.ModulatedGaussianRim(9, 0.5, 20, 10, 0.4, 60), 1.2, 0.4), 50, 70
                ),
            ),
            0.6,
            0.3,
        )
    ),
    "crescent": Case(
        vg.Crescent(6, 3.5, 0.6, 0.5, 230), lambda _: build_crescent_points(6, 3.5, 0.6, 0.5, 230)
    ),
    "thin crescent": Case(
        vg.Crescent(5, 4.5, 0.8, 0.3, 40), lambda _: build_crescent_points(5, 4.5, 0.8, 0.3, 40)
    ),
    "spiral": Case(
        vg.ArchimedeanSpiral(-4.5, 1.8, 1.3, 75, 50, 115, 0.5),
        lambda _: incline_points(
            blur_points(build_spiral_points(-4.5, 1.8, 75, 50, 115, 0.5), 1.3), 50, 115
        ),
        methods=("direct", "table"),
    ),
    "claret limb": Case(
        vg.ClaretLimbDarkenedDisk(13, CLARET_COEFFICIENTS),
        lambda _: build_disk_points(13, lambda mu: evaluate_claret_law(mu, CLARET_COEFFICIENTS)),
    ),
    "atmosphere": Case(
        vg.TabulatedLimbDarkenedDisk(11, MU, ROWS, ROW_WAVEL, diam_ratio=0.98),
        lambda wavel: build_atmosphere_points(
            11 / 0.98, MU, interpolate_rows(wavel, ROW_WAVEL, ROWS)
        ),
    ),
}
