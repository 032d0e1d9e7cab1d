"""Rims, arcs, cones and multipole discs."""

import numpy as np

import virgil as vg
from tests.support.reference_rings import make_sky_function

from . import Case

METHODS = ("direct", "table")
LATENTS = np.sin(np.arange(24) ** 1.3)


def make_isolated_case(shape, **options):
    return Case(shape, make_sky_function(shape), METHODS, **options)


def make_case_with_star(shape, **options):
    """Add a star, because finite differences of a closure phase fail near a visibility null.

    tests/models/test_ring_accuracy.py compares these shapes with brute-force sums.
    """
    return Case(vg.System(star=vg.PointSource(1.5), disc=shape), methods=METHODS, **options)


CASES = {
    "rim": make_isolated_case(
        vg.ModulatedGaussianRim(7.7, 0.9, 55, 130, [0.4, 0.2, 0.1], [320, 80, 10], dra=1)
    ),
    "arc": make_isolated_case(vg.GaussianArc(4, 0.8, 3.5, 200, ddec=1)),
    "narrow arc": make_isolated_case(vg.GaussianArc(15, 0.6, 0.6, 30)),
    "wide rim": make_case_with_star(vg.ModulatedGaussianRim(24, 0.6, 20, 40)),
    "cone": make_case_with_star(
        vg.TruncatedCone(1.5, 50, 1.5, 1.8, 0.9, 32, 100, 1.2, az_amps=[0.4, 0.2], az_pas=[190, 20])
    ),
    "process disc": make_case_with_star(
        vg.MultipoleDisk(
            vg.RadialGP(1.5, 9, 0.8, 1.7, z=LATENTS),
            vg.Harmonics(w=[0.2 - 0.1j, 0.3j]),
            None,
            45,
            70,
        )
    ),
    "gapped disc": make_case_with_star(
        vg.MultipoleDisk(
            vg.RadialSum(
                inner=vg.ThinRing(1.2),
                middle=(vg.Gap(vg.RadialPowerLaw(2, 7, -1, 0.2), 4, 0.5, 0.8), 2),
                outer=(vg.ExpTail(6, 1.1), 0.5),
            ),
            vg.Harmonics([vg.RadialLinear(0.1, 0.01, 5), 0.1], vg.RadialPower(0.2, 0.6, 5)),
            inc=35,
            pa=250,
            blur_fwhm=0.7,
        )
    ),
    "flared spiral": make_case_with_star(
        vg.MultipoleDisk(
            vg.GaussianRing(4, 0.5),
            vg.VonMises(1.4, vg.RadialLinear(30, 20, 4)),
            vg.PowerLawHeight(0.8, 4, 1.3),
            inc=50,
            pa=20,
        )
    ),
    "chromatic disc": make_case_with_star(
        vg.MultipoleDisk(
            vg.RadialPowerLaw(1, 6, -0.5),
            vg.Harmonics(
                degree=2,
                prior=vg.MultipoleKernel(3, 4, r_in=1.3, r_out=5.5, n=4, nu_r=2.5),
                z=LATENTS[:16].reshape(2, 2, 4),
            ),
            inc=30,
            spectral_index=vg.RadialGPFunction(0.5, 7, 1, 3, -1, LATENTS[:4], nu=np.inf),
            wavel0=1.65e-6,
        )
    ),
}
