"""Flared discs, images and Gaussian fields."""

import numpy as np

import virgil as vg
from tests.support.reference_pixels import build_flared_points, build_image_points

from . import Case

METHODS = ("direct", "table")
RING_PARAMETERS = dict(
    radius=4.0, fwhm=1.5, inc=50.0, pa=200.0, skew=1.2, aspect=0.12, symmetric=0.02
)
GRID_PARAMETERS = dict(npix=40, pixel_scale_mas=0.45)
rng = np.random.default_rng(5)
TEMPLATE = np.exp(-np.hypot(*np.mgrid[-2:1:13j, -1:2:16j]))


def make_flared_case(disk, npix=None):
    return Case(disk, lambda _: build_flared_points(disk, npix), METHODS)


def make_image_case(*arguments, fixed_paths=(), **options):
    scene = vg.Image(*arguments, **options)
    return Case(scene, lambda _: build_image_points(scene), METHODS, fixed_paths=fixed_paths)


def make_multipole_field_case(**options):
    field = vg.MultipoleField(rng.normal(size=(6, 9)), (17, 18), 3.5, inc=40, pa=70, **options)
    # Bilinear interpolation is not differentiable at cell edges, which finite differences cross.
    geometry_paths = [f"log_brightness.{name}" for name in ("inc", "pa", "dra", "ddec")]
    return make_image_case(
        field, 0.5, rotation_deg=15.0, fixed_paths=(*geometry_paths, "pixel_scale_mas")
    )


CASES = {
    "flared_hg": make_flared_case(
        vg.FlaredDiskHG(0.4, **RING_PARAMETERS, **GRID_PARAMETERS, dra=1.0, ddec=-2.0)
    ),
    "flared_gaussian": make_flared_case(
        vg.FlaredDiskGaussian(50.0, **RING_PARAMETERS, pixel_scale_mas=0.45), npix=60
    ),
    "flared_power_law": make_flared_case(
        vg.FlaredDiskPowerLaw(2.5, **RING_PARAMETERS, **GRID_PARAMETERS)
    ),
    "flared_hg_integrated": make_flared_case(vg.FlaredDiskHG(0.6, **RING_PARAMETERS)),
    "flared_gaussian_integrated": make_flared_case(vg.FlaredDiskGaussian(100.0, **RING_PARAMETERS)),
    "flared_power_law_integrated": make_flared_case(vg.FlaredDiskPowerLaw(1.5, **RING_PARAMETERS)),
    "flared_npix_alone": Case(vg.FlaredDiskHG(-0.2, **RING_PARAMETERS, npix=32), methods=METHODS),
    "image": make_image_case(rng.normal(size=(11, 14)), 0.4, rng.random((11, 14)) < 0.8, dra=2.0),
    "image_turned": make_image_case(rng.normal(size=(8, 5)), 0.5, rotation_deg=77.0, ddec=-1.0),
    "gaussian_field": make_image_case(
        vg.GaussianField(rng.normal(size=(13, 16)), 1.5, (1.0, 2.0), mean=TEMPLATE), 0.4
    ),
    "multipole_field": make_multipole_field_case(
        dra=0.3, ddec=-0.2, length_r=1.5, length_theta=0.6, nu_theta=2.5
    ),
    "multipole_field_annulus": make_multipole_field_case(r_min_mas=1.2, nu=0.5, outside=-5.0),
}
