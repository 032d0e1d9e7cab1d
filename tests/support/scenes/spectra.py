"""Absolute, tabulated and Doppler-shifted spectra."""

import numpy as np
from astropy import constants, units
from astropy.modeling.physical_models import BlackBody

import virgil as vg

from . import MAS, Case
from .basic import build_point_source, combine_points

SPEED_OF_LIGHT = constants.c.to_value("km/s")
TEMPLATE_WAVEL = np.linspace(1.43e-6, 2.41e-6, 14)
TEMPLATE_FLUX = np.random.default_rng(3).uniform(0.5, 1.5, 14)


def compute_stellar_flux(wavel, temperature, diam):
    """Return F_λ in W m⁻² µm⁻¹, from astropy's Planck function."""
    planck = BlackBody(temperature * units.K, scale=1 * units.Unit("W / (m2 um sr)"))
    return np.pi * (diam * MAS / 2) ** 2 * planck(wavel * units.m).value


def build_binary_case(primary, secondary, compute_ratio):
    scene = vg.System(a=vg.PointSource(primary), b=vg.PointSource(secondary, 3.0, -2.0))
    point = build_point_source()
    return Case(scene, lambda w: combine_points((point, 1, 0, 0), (point, compute_ratio(w), 3, -2)))


CASES = {
    "stellar_spectra": build_binary_case(
        vg.StellarSpectrum(9000, 0.8),
        vg.StellarSpectrum(3500, 0.6),
        lambda w: compute_stellar_flux(w, 3500, 0.6) / compute_stellar_flux(w, 9000, 0.8),
    ),
    "tabulated_spectrum": build_binary_case(
        1.0,
        vg.TabulatedSpectrum(TEMPLATE_WAVEL, TEMPLATE_FLUX, 0.3, 900.0),
        lambda w: 0.3 * np.interp(w / (1 + 900 / SPEED_OF_LIGHT), TEMPLATE_WAVEL, TEMPLATE_FLUX),
    ),
    "shifted_line": build_binary_case(
        1.0,
        vg.LorentzianLine(0.4, 1.7e-6, 2e-7, -3000.0),
        lambda w: 0.4 / (1 + 4 * ((w - 1.7e-6 * (1 - 3000 / SPEED_OF_LIGHT)) / 2e-7) ** 2),
    ),
}
