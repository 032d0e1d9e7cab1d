"""Discs with formula and tabulated profiles."""

import numpy as np

import virgil as vg
from tests.support.reference_rings import build_azimuths, build_dense_rule
from virgil import RADIUS, WAVELENGTH, Parameter

from . import Case
from .rings import METHODS, make_case_with_star

RADII, INTENSITIES = [0.7, 1.9, 3.1, 6.4], [0.2, 1.0, 0.3, 0.1]


def make_face_on_sky(compute_intensity, r_in, r_out, edges):
    """Return the `Case.sky` function of the profile `compute_intensity(r, wavel)`."""

    def compute_points(wavel):
        r, areas = (column[:, None] for column in build_dense_rule(r_in, r_out, 2.0, edges))
        theta = build_azimuths(r_out, 0.45)
        return r * np.cos(theta), r * np.sin(theta), areas * compute_intensity(r, wavel)

    return compute_points


def evaluate_cusped_ring(r, wavel, radius=3.0, scale=1.5):
    return np.exp(-abs(r - radius) / (scale * wavel / 2e-6)) / r


CUSPED_RING = evaluate_cusped_ring(
    RADIUS, WAVELENGTH, Parameter("radius", 3.0), Parameter("scale", 1.5)
)
BROKEN_LAW = np.minimum(RADIUS / Parameter("radius", 2.5), RADIUS ** Parameter("index", -0.4))

CASES = {
    "tabulated disc": Case(
        vg.MultipoleDisk(vg.TabulatedProfile(RADII, INTENSITIES)),
        make_face_on_sky(lambda r, _: np.interp(r, RADII, INTENSITIES), 0.7, 6.4, RADII),
        METHODS,
    ),
    "chromatic formula disc": Case(
        vg.MultipoleDisk(vg.RadialExpression(CUSPED_RING, 0.5, 7)),
        make_face_on_sky(evaluate_cusped_ring, 0.5, 7, [3.0]),
    ),
    "gapped formula disc": make_case_with_star(
        vg.MultipoleDisk(
            vg.RadialSum(
                inner=vg.Gap(vg.RadialExpression(BROKEN_LAW, 0.4, 6), 4, 0.5, 0.8),
                outer=(vg.Gap(vg.TabulatedProfile([5, 7, 9], [0.1, 1, 0.2]), 6, 0.4, 0.5), 0.5),
            ),
            vg.Harmonics([vg.RadialLinear(0.1, 0.01, 5)], [0.3]),
            inc=35,
            pa=250,
        )
    ),
}
