"""Scenes whose parameters are expressions."""

import numpy as np

import virgil as vg
from virgil import MJD, WAVELENGTH, Parameter, Reference

from . import Case

SIZE_LAW = (WAVELENGTH / 2e-6) ** Parameter("index", 1.2)
SEPARATION, ANGLE = Parameter("separation", 5.0), np.deg2rad(Parameter("angle", 40.0))


def sample_polar_binary(wavel):
    flux = 0.2 * (wavel / 1.65e-6) ** 1.5
    return [0, 5 * np.sin(np.deg2rad(40))], [0, 5 * np.cos(np.deg2rad(40))], [1 - flux, flux]


CASES = {
    "expression_polar_binary": Case(
        vg.System(
            a=vg.PointSource(1 - Reference("b.flux")),
            b=vg.PointSource(
                vg.PowerLaw(0.2, 1.5), SEPARATION * np.sin(ANGLE), SEPARATION * np.cos(ANGLE)
            ),
        ),
        sample_polar_binary,
    ),
    "expression_chromatic_sizes": Case(
        vg.System(
            rim=vg.ModulatedGaussianRim(
                6 * SIZE_LAW, 1.5 / SIZE_LAW, 50, 70, [0.3], [20], dra=0.5 * SIZE_LAW
            ),
            star=vg.UniformDisk(Parameter("diam", 1.0) * SIZE_LAW, 0.5, 1, 2),
        )
    ),
    "expression_chromatic_coefficients": Case(
        vg.Rotated(
            vg.System(
                star=vg.PowerLawLimbDarkenedDisk(3, 0.2 / SIZE_LAW, vg.PowerLaw(1, -SIZE_LAW)),
                spot=vg.GaussianDisk(1, 0.2, 2, 1),
                dra=0.3 * SIZE_LAW,
            ),
            30,
        )
    ),
    "expression_pulsating_star": Case(
        vg.System(
            star=vg.UniformDisk(2 + Parameter("amplitude", 0.3) * np.sin(MJD - 60000) * SIZE_LAW),
            comp=vg.PointSource(0.2 + 0.1 * np.cos((MJD - 60000) / Parameter("time", 2.0)), 3, 1),
        ),
        mjd=60001.0,
    ),
}
