"""Spotted stars, summed directly from their definition on a dense grid."""

import functools

import numpy as np
from scipy.special import erfc, roots_legendre

import virgil as vg

from . import Case
from .basic import build_point_source, combine_points


@functools.cache
def build_disk_grid(n):
    """Return x, y, μ and the area over π of the points (sin a, cos a sin b) of the unit disc."""
    nodes, weights = roots_legendre(n)
    a, b = np.pi / 2 * nodes[:, None], np.pi / 2 * nodes
    area = np.pi / 4 * np.outer(weights, weights) * np.cos(a) ** 2 * np.cos(b)
    return np.sin(a) + 0 * b, np.cos(a) * np.sin(b), np.cos(a) * np.cos(b), area


def build_spotted_points(star, mjd, n=240):
    """Return the centred star as points, whose weights sum to 1 without spots."""
    x, y, mu, area = build_disk_grid(n)
    weight, inc, pa = area * mu**star.alpha, np.radians(star.inc), np.radians(star.pa)
    weight = weight / weight.sum()
    spots = np.radians(star.latitudes), np.radians(star.longitudes), star.radii, star.contrasts
    for b, longitude, radius, contrast in zip(*spots, strict=True):
        rate = 2 * np.pi * (1 - star.shear * np.sin(b) ** 2) / star.period
        longitude += rate * (mjd - star.t_ref)
        cosine = (
            x * np.cos(b) * np.sin(longitude)
            + y * (np.sin(b) * np.sin(inc) - np.cos(b) * np.cos(longitude) * np.cos(inc))
            + mu * (np.sin(b) * np.cos(inc) + np.cos(b) * np.cos(longitude) * np.sin(inc))
        )
        angle = np.degrees(np.arccos(cosine.clip(-1, 1)))
        weight *= 1 - (1 - contrast) * erfc((angle - radius) / (2**0.5 * star.edge_sigma)) / 2
    east, north = y * np.sin(pa) - x * np.cos(pa), y * np.cos(pa) + x * np.sin(pa)
    return star.diam / 2 * east, star.diam / 2 * north, weight


def draw_spotted_star(rng, edge_sigma, min_radius):
    """Return a random star with one spot on the limb at `t_ref`, and another that overlaps it."""
    inc, latitude = rng.uniform(30, 150), rng.uniform(-28, 28)
    limb_longitude = np.degrees(np.arccos(-np.tan(np.radians(latitude)) / np.tan(np.radians(inc))))
    return vg.SpottedStar(
        diam=rng.uniform(0.5, 8),
        inc=inc,
        pa=rng.uniform(0, 360),
        period=rng.uniform(5, 60),
        t_ref=60000,
        alpha=rng.uniform(-0.2, 1),
        latitudes=[latitude, latitude + rng.normal(0, 12), rng.uniform(-90, 90)],
        longitudes=[limb_longitude, limb_longitude - rng.uniform(0, 40), rng.uniform(-70, 70)],
        radii=rng.uniform(min_radius, max(45, 2 * min_radius), 3),
        contrasts=rng.uniform(0, 1.4, 3),
        edge_sigma=edge_sigma,
        shear=rng.uniform(-0.3, 0.3),
    )


@functools.cache
def build_binary_points(mjd, companion_flux):
    star_points = build_spotted_points(STAR, mjd)
    return combine_points(
        (star_points, STAR.flux * star_points[2].sum(), STAR.dra, STAR.ddec),
        (build_point_source(), companion_flux, -3, 2),
    )


# Two spots overlap, one of them on the limb, and the third is small enough to have a cusp.
STAR = vg.SpottedStar(
    *(4.0, 62, 110, 11.0, 59999.0, 0.3),
    *([25, 5, -20], [-10, 30, 300], [22, 18, 12], [0.3, 0.6, 1.4], 4.0, 0.1, 0.8, 0.4, -0.3),
)

CASES = {
    "spotted star": Case(STAR, lambda _: build_binary_points(60000.5, 0), fov=6, mjd=60000.5),
    "spotted star with a companion": Case(
        vg.System(star=STAR, companion=vg.PointSource(0.2, -3, 2)),
        lambda _: build_binary_points(60000.5, 0.2),
        fov=10,
        mjd=60000.5,
    ),
}
