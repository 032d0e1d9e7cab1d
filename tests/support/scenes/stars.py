"""Rotators, integrated in colatitude and azimuth directly from the equations of ELR11."""

import functools

import numpy as np

import virgil as vg

from . import Case
from .basic import build_point_source, combine_points, evaluate_planck, rotate_points


def find_root_by_bisection(increasing_function, low, high):
    for _ in range(60):
        midpoint = (low + high) / 2
        is_negative = increasing_function(midpoint) < 0
        low, high = np.where(is_negative, midpoint, low), np.where(is_negative, high, midpoint)
    return (low + high) / 2


def compute_gravity(omega, theta):
    """Return the radius, and minus the effective gravity normal and parallel to the axis."""
    sine = np.sin(theta)
    r = find_root_by_bisection(lambda r: 1 + omega**2 / 2 * (1 - (r * sine) ** 2) - 1 / r, 0.5, 1.0)
    return r, sine / r**2 - omega**2 * r * sine, np.cos(theta) / r**2


def compute_bolometric_flux(omega, theta, beta=None):
    if beta is not None:
        return np.hypot(*compute_gravity(omega, theta)[1:]) ** (4 * beta)

    def compute_angle_term(c):  # -(cos θ + ln tan θ/2) for c = cos θ
        series = sum(c ** (2 * k + 1) / (2 * k + 1) for k in range(1, 12))
        return np.where(c < 0.2, series, np.arctanh(np.minimum(c, 1 - 1e-16)) - c)

    (r, g_cylindrical, g_axial), c = compute_gravity(omega, theta), np.abs(np.cos(theta))
    target = compute_angle_term(c) - omega**2 * (r * c) ** 3 / 3
    cos_auxiliary = find_root_by_bisection(lambda x: compute_angle_term(x) - target, 0 * c, c)
    ratio = (1 / cos_auxiliary**2 - 1) / np.tan(theta) ** 2
    ratio = np.where(c > 1 - 1e-8, np.exp(2 * omega**2 * r**3 / 3), ratio)
    return np.hypot(g_cylindrical, g_axial) * ratio


@functools.cache
def build_surface_points(omega, inc, n, beta):
    """Return x, y, projected area, μ and the flux relative to the pole, for 0 ≤ inc ≤ 90."""
    sin_inc, cos_inc = np.sin(np.radians(inc)), np.cos(np.radians(inc))

    def compute_occultation(theta):
        _, g_cylindrical, g_axial = compute_gravity(omega, theta)
        return g_cylindrical * sin_inc - g_axial * cos_inc

    limb_colatitude = float(find_root_by_bisection(compute_occultation, 0.0, np.pi / 2))
    nodes, weights = np.polynomial.legendre.leggauss(n)
    tau, band = np.pi / 4 * (nodes + 1), np.pi / 2 - limb_colatitude
    offsets, steps = band * np.cos(tau), band * np.sin(tau) * weights * np.pi / 4
    theta = np.concatenate(
        [limb_colatitude * (nodes + 1) / 2, np.pi / 2 - offsets, np.pi / 2 + offsets]
    )
    step = np.concatenate([limb_colatitude * weights / 2, steps, steps])
    theta, step = theta[step > 1e-14, None], step[step > 1e-14, None]
    r, g_cylindrical, g_axial = compute_gravity(omega, theta)
    max_azimuth = np.arccos(np.clip(-g_axial * cos_inc / (g_cylindrical * sin_inc + 1e-300), -1, 1))
    phi, g_magnitude = max_azimuth * nodes, np.hypot(g_cylindrical, g_axial)
    mu = (g_cylindrical * np.cos(phi) * sin_inc + g_axial * cos_inc) / g_magnitude
    normal_cosine = (g_cylindrical * np.sin(theta) + g_axial * np.cos(theta)) / g_magnitude
    area = mu * r**2 * np.sin(theta) / normal_cosine * step * max_azimuth * weights
    x = r * np.sin(theta) * np.sin(phi)
    y = r * (np.cos(theta) * sin_inc - np.sin(theta) * np.cos(phi) * cos_inc)
    polar_flux = compute_bolometric_flux(omega, np.array(1e-6), beta)
    return x, y, area, mu, compute_bolometric_flux(omega, theta, beta) / polar_flux


def build_rotator_points(star, wavel, n=64):
    """Return the centred star as points, whose weights sum to its flux on an arbitrary scale."""
    x, y, area, mu, flux = build_surface_points(star.omega, star.inc, n, star.beta)
    if star.t_pole is not None:
        flux = evaluate_planck(wavel, star.t_pole * flux**0.25)
    limb_darkening = 1 - sum(u * (1 - mu) ** (k + 1) for k, u in enumerate(star.u))
    return rotate_points(
        (star.diam_eq / 2 * x, star.diam_eq / 2 * y, area * flux * limb_darkening), star.pa
    )


def build_binary_points(wavel):
    star_points = build_rotator_points(PLANCK_STAR, wavel)
    flux = (
        PLANCK_STAR.flux
        * star_points[2].sum()
        / build_rotator_points(PLANCK_STAR, PLANCK_STAR.wavel0)[2].sum()
    )
    return combine_points(
        (star_points, flux, PLANCK_STAR.dra, PLANCK_STAR.ddec), (build_point_source(), 0.2, -3, 2)
    )


GREY_STAR = vg.GravityDarkenedStar(4.5, 0.85, 55, 200)
PLANCK_STAR = vg.GravityDarkenedStar(3.5, 0.7, 70, 30, 0.8, 0.5, -1, t_pole=7000, u=(0.2, 0.1))
POWER_LAW_STAR = vg.GravityDarkenedStar(3.5, 0.8, 50, 80, t_pole=8000, beta=0.19)
METHODS = ("direct", "table")

CASES = {
    "grey rotator": Case(
        GREY_STAR, lambda wavel: build_rotator_points(GREY_STAR, wavel), METHODS, fov=6
    ),
    "Planck rotator": Case(
        vg.System(a=PLANCK_STAR, b=vg.PointSource(0.2, -3, 2)), build_binary_points, METHODS, fov=10
    ),
    "rotator with a free exponent": Case(
        POWER_LAW_STAR, lambda wavel: build_rotator_points(POWER_LAW_STAR, wavel), METHODS, fov=5
    ),
    "meshed rotator": Case(vg.GravityDarkenedStar(3, 0.6, 41, 100, n_lat=24, t_pole=9000), fov=5),
}
