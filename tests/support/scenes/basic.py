"""Point sources, discs, Gaussians and spectra, with their reference point sets."""

import numpy as np
from astropy import constants

import virgil as vg

from . import Case


def build_point_source(east=0.0, north=0.0):
    return np.array([east]), np.array([north]), np.array([1.0])


def build_disk_points(diam, intensity_law, n=120):
    # μ = t², so that √μ is smooth in t
    t, w = np.polynomial.legendre.leggauss(n)
    angle = np.pi / 2 * (1 - ((t + 1) / 2) ** 2)[:, None]
    mu, azimuth = np.cos(angle), np.linspace(0, 2 * np.pi, n, endpoint=False)
    weight = intensity_law(mu) * mu * np.sin(angle) * ((t + 1) * w)[:, None]
    radius = diam / 2 * np.sin(angle)
    return radius * np.sin(azimuth), radius * np.cos(azimuth), weight


def build_gaussian_points(major_sigma, minor_sigma, pa):
    t = np.linspace(-7, 7, 61)
    major_offset, minor_offset = np.meshgrid(t, t)
    points = (
        minor_sigma * minor_offset,
        major_sigma * major_offset,
        np.exp(-(major_offset**2 + minor_offset**2) / 2),
    )
    return rotate_points(points, pa)


def rotate_points(points, degrees):
    east, north, weight = points
    s, c = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return c * east + s * north, c * north - s * east, weight


def combine_points(*parts):
    """Concatenate point sets, each passed as (points, flux, dra, ddec)."""
    columns = []
    for points, flux, dra, ddec in parts:
        east, north, weight = (x.ravel() for x in np.broadcast_arrays(*points))
        columns.append([east + dra, north + ddec, flux * weight / weight.sum()])
    return tuple(np.concatenate(columns, axis=1))


def evaluate_planck(wavel, temperature):
    second_radiation_constant = (constants.h * constants.c / constants.k_B).si.value
    return wavel**-5 / np.expm1(second_radiation_constant / (wavel * temperature))


def build_nested_points(wavel):
    blackbody_flux = 0.6 * evaluate_planck(wavel, 2200) / evaluate_planck(1.65e-6, 2200)
    group = combine_points(
        (build_disk_points(1.5, np.ones_like), blackbody_flux, 0, 0),
        (build_point_source(), 0.5, -2, 2.5),
    )
    return combine_points(
        (build_point_source(), (wavel / 1.65e-6) ** -4, 0, 0),
        (rotate_points(combine_points((group, 1, -3, 1)), 35), 0.9, 0, 0),
    )


def build_line_points(wavel):
    flux = 0.4 + 0.3 * 2 ** (-4 * ((wavel - 1.7e-6) / 2e-7) ** 2)
    flux -= 0.2 / (1 + 4 * ((wavel - 2.1e-6) / 3e-7) ** 2)
    interpolated_flux = np.interp(wavel, [1.61e-6, 1.83e-6, 2.13e-6], [0.2, 0.5, 0.1])
    return combine_points(
        (build_point_source(), 1, 0, 0),
        (build_point_source(), flux, 3, -1),
        (build_point_source(), interpolated_flux, -2, 4),
    )


FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))
GROUP = vg.System(
    b=vg.UniformDisk(1.5, vg.BlackBody(0.6, 2200)),
    c=vg.PointSource(0.5, -2, 2.5),
    flux=0.9,
    dra=-3,
    ddec=1,
)
LINES = vg.Sum(
    continuum=0.4,
    emission=vg.GaussianLine(0.3, 1.7e-6, 2e-7),
    absorption=vg.LorentzianLine(-0.2, 2.1e-6, 3e-7),
)

CASES = {
    "binary": Case(
        vg.System(a=vg.UniformDisk(0.9), b=vg.PointSource(0.2, 4, -9)),
        lambda _: combine_points(
            (build_disk_points(0.9, np.ones_like), 1, 0, 0), (build_point_source(), 0.2, 4, -9)
        ),
    ),
    "large disc": Case(
        vg.UniformDisk(21, dra=1),
        lambda _: combine_points((build_disk_points(21, np.ones_like), 1, 1, 0)),
    ),
    "polynomial limb": Case(
        vg.LimbDarkenedDisk(14, (0.2, 0.1, 0.05)),
        lambda _: build_disk_points(
            14, lambda m: 1 - 0.2 * (1 - m) - 0.1 * (1 - m) ** 2 - 0.05 * (1 - m) ** 3
        ),
    ),
    "quadratic limb": Case(
        vg.QuadraticLimbDarkenedDisk(5, 0.25, 0.3),
        lambda _: build_disk_points(5, lambda mu: 1 - 0.3 * (1 - mu) - 0.2 * (1 - mu) ** 2),
    ),
    "square-root limb": Case(
        vg.SquareRootLimbDarkenedDisk(12, 0.25, 0.3),
        lambda _: build_disk_points(12, lambda mu: 1 - 0.2 * (1 - mu) - 0.3 * (1 - np.sqrt(mu))),
    ),
    "power-law limb": Case(
        vg.PowerLawLimbDarkenedDisk(16, 0.37), lambda _: build_disk_points(16, lambda mu: mu**0.37)
    ),
    "gaussians": Case(
        vg.System(a=vg.GaussianDisk(0.7), b=vg.EllipticalGaussian(4, 0.4, 25, 0.8, 1, -2)),
        lambda _: combine_points(
            (build_gaussian_points(0.7, 0.7, 0), 1, 0, 0),
            (build_gaussian_points(4 / FWHM_PER_SIGMA, 1.6 / FWHM_PER_SIGMA, 25), 0.8, 1, -2),
        ),
    ),
    "rotated gaussian": Case(
        vg.Rotated(vg.EllipticalGaussian(4, 0.4, 25, dra=2), 50),
        lambda _: rotate_points(
            combine_points(
                (build_gaussian_points(4 / FWHM_PER_SIGMA, 1.6 / FWHM_PER_SIGMA, 25), 1, 2, 0)
            ),
            50,
        ),
    ),
    "nested": Case(
        vg.System(a=vg.PointSource(vg.PowerLaw(1, -4)), group=vg.Rotated(GROUP, 35)),
        build_nested_points,
    ),
    "lines": Case(
        vg.System(
            a=vg.PointSource(),
            b=vg.PointSource(LINES, 3, -1),
            c=vg.PointSource(vg.Nodes([0.2, 0.5, 0.1], [1.61e-6, 1.83e-6, 2.13e-6]), -2, 4),
        ),
        build_line_points,
    ),
    "background": Case(vg.System(a=vg.UniformDisk(2), b=vg.Resolved(0.3)), fov=None),
}
