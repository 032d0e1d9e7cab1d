"""Random crescents, spirals and limb-darkened discs, compared with brute-force sums."""

import numpy as np
from scipy.special import j0

import virgil as vg
from tests.support.methods import force_method
from tests.support.scenes import MAS, compute_fourier_sum
from tests.support.scenes.basic import FWHM_PER_SIGMA, build_disk_points
from tests.support.scenes.shapes import (
    build_atmosphere_rings,
    build_crescent_points,
    build_spiral_points,
    evaluate_claret_law,
    incline_points,
    interpolate_rows,
)


def draw_crescent(rng, u, v, wavel):
    r_out = 10 ** rng.uniform(-1.5, 1.4)
    r_in = r_out * (1 - 10 ** rng.uniform(-4, 0))
    parameters = r_out, r_in, rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(0, 360)
    points = build_crescent_points(*parameters, n=80)
    return vg.Crescent(*parameters), compute_fourier_sum(lambda _: points, u, v, wavel)


def draw_spiral(rng, u, v, wavel):
    pitch, turns = rng.choice([-1, 1]) * 10 ** rng.uniform(-1.5, 1.3), 10 ** rng.uniform(-1, 0.8)
    width, fade = rng.choice([0, 1]) * 10 ** rng.uniform(-1, 1), rng.normal(0.5, 2)
    pa, inc, node = rng.uniform(0, [360, 180, 360])
    points = incline_points(build_spiral_points(pitch, turns, pa, inc, node, fade, 400), inc, node)
    frequencies = incline_points((u * MAS / wavel, v * MAS / wavel, 1), inc, node)[:2]
    blur = np.exp(-2 * (np.pi * width / FWHM_PER_SIGMA * np.hypot(*frequencies)) ** 2)
    spiral = vg.ArchimedeanSpiral(pitch, turns, width, pa, inc, node, fade)
    return spiral, blur * compute_fourier_sum(lambda _: points, u, v, wavel)


def draw_claret_disk(rng, u, v, wavel):
    diam, a = 10 ** rng.uniform(-1, 1.6), rng.normal([0.7, 0, -0.3, 0.1], 0.2)
    points = build_disk_points(diam, lambda mu: evaluate_claret_law(mu, a))
    return vg.ClaretLimbDarkenedDisk(diam, a), compute_fourier_sum(lambda _: points, u, v, wavel)


def draw_tabulated_disk(rng, u, v, wavel):
    diam, diam_ratio = 10 ** rng.uniform(-1, 2), rng.uniform(0.8, 1)
    mu = np.sort(rng.random(rng.integers(2, 30)))[:: rng.choice([-1, 1])]
    row_wavel = np.sort(rng.uniform(1.4e-6, 2.4e-6, rng.choice([1, 3, 60])))
    rows, order = rng.random((row_wavel.size, mu.size)), slice(None, None, rng.choice([-1, 1]))
    expected = []
    for baseline, sample_wavel in zip(np.hypot(u, v), wavel, strict=True):
        intensity = interpolate_rows(sample_wavel, row_wavel, rows)
        radius, flux = build_atmosphere_rings(diam / diam_ratio, mu, intensity, 100)
        expected.append(flux @ j0(2 * np.pi * radius * baseline * MAS / sample_wavel) / flux.sum())
    disk = vg.TabulatedLimbDarkenedDisk(diam, mu, rows[order], row_wavel[order], diam_ratio)
    return disk, np.array(expected)


FAMILIES = {
    "Crescent": draw_crescent,
    "ArchimedeanSpiral": draw_spiral,
    "ClaretLimbDarkenedDisk": draw_claret_disk,
    "TabulatedLimbDarkenedDisk": draw_tabulated_disk,
}


def measure_error(family, seed):
    """Return the largest error in V of one random shape, on baselines of up to 150 m."""
    rng = np.random.default_rng(seed)
    baselines = np.linspace(0, 150, 12) * np.exp(2j * np.pi * rng.random(12))
    u, v, wavel = baselines.real, baselines.imag, rng.uniform(1.5e-6, 2.4e-6, 12)
    scene, expected = FAMILIES[family](rng, u, v, wavel)
    errors = []
    for method in ("direct", "table"):
        with force_method(method):
            errors.append(np.abs(scene.model(u, v, wavel) - expected).max())
    return np.max(errors)
