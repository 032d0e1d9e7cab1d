"""Absolute, tabulated and Doppler-shifted spectra."""

import numpy as np
import pytest
from astropy import units

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.scenes import MAS
from tests.support.scenes.spectra import SPEED_OF_LIGHT, compute_stellar_flux
from virgil import dist

from .test_smearing import draw_baselines, predict_visibilities, sum_over_channels

WAVEL = np.linspace(2.0e-6, 2.3e-6, 4)
BAND = np.full(4, 1.1e-7)


def draw_template(rng, node_count):
    """Return unevenly spaced wavelengths, and a flux with noise and saturated lines."""
    wavel = np.sort(rng.uniform(1.9e-6, 2.4e-6, node_count))
    return wavel, rng.uniform(0.5, 1, node_count) * (rng.random(node_count) > 0.05)


@pytest.mark.parametrize("temperature", [300, 5772, 40000])
def test_stellar_spectrum_matches_astropy(temperature):
    wavel = np.geomspace(4e-7, 3e-3, 30)
    expected = compute_stellar_flux(wavel, temperature, 2.5)
    np.testing.assert_allclose(vg.StellarSpectrum(temperature, 2.5)(wavel), expected, rtol=1e-9)


@pytest.mark.parametrize("line_type", [vg.GaussianLine, vg.LorentzianLine])
def test_line_velocity_shifts_the_centre_in_channel_averages(line_type):
    shifted = line_type(40.0, 2.166e-6, 1e-10, 9e6 * units.m / units.s)
    expected = line_type(40.0, 2.166e-6 * (1 + 9000 / SPEED_OF_LIGHT), 1e-10)
    u, v = draw_baselines(np.random.default_rng(0), 100)
    actual, expected = (
        predict_visibilities(
            vg.System(a=vg.PointSource(), b=vg.PointSource(line, 5, 1)), u, v, WAVEL, BAND
        )
        for line in (shifted, expected)
    )
    assert np.abs(actual - 1).max() > 0.01
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(("node_count", "dra"), [(30, 4), (3000, 4), (3000, 90)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_tabulated_spectrum_matches_the_channel_average(node_count, dra, is_nested):
    rng = np.random.default_rng(node_count)
    (nodes, flux), (u, v) = draw_template(rng, node_count), draw_baselines(rng, 100, 4)
    template, factor = vg.TabulatedSpectrum(nodes, flux, 0.8, 50.0), 1 + 50 / SPEED_OF_LIGHT
    scene = vg.System(a=vg.PointSource(vg.PowerLaw(1, -4, 2e-6)), b=vg.PointSource(template, dra))
    scene = vg.System(binary=scene, halo=vg.Resolved(0.3)) if is_nested else scene

    def compute_fluxes(w):
        a, b = (w / 2e-6) ** -4, 0.8 * np.interp(w / factor, nodes, flux)
        coherent_flux = a + b * np.exp(-2j * np.pi * MAS * u * dra / w)
        return (coherent_flux / (a + b), 1.3 + 0 * w) if is_nested else (coherent_flux, a + b)

    expected = sum_over_channels(compute_fluxes, WAVEL, BAND, factor * nodes)
    assert np.abs(predict_visibilities(scene, u, v, WAVEL, BAND) - expected).max() < 1e-6


def test_tabulated_spectrum_gradient_matches_finite_differences_with_smearing():
    wavel = np.linspace(1.9e-6, 2.4e-6, 4000)
    template = vg.TabulatedSpectrum(wavel, 1 + 0.5 * np.sin(wavel / 3e-9), 0.5, 20.0)
    scene = vg.System(a=vg.PointSource(), b=vg.PointSource(template, 4, 2))
    data = vg.simulate(scene, vg.vlti(hour_angles=[0], wavel=WAVEL, resolving_power=25))
    priors = {"b.flux.scale": dist.Normal(0.5, 0.02), "b.flux.velocity": dist.Normal(20, 30)}
    posterior = vg.Posterior(scene, priors | {"b.dra": dist.Normal(4, 0.05)}, data)
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_tabulated_spectrum_sorts_frequencies_and_converts_flux_densities():
    frequencies = [100, 150, 200] * units.THz
    template = vg.TabulatedSpectrum(frequencies, [1, 2, 3] * units.Jy)
    expected = (2 * units.Jy).to_value("W / (m2 um)", units.spectral_density(frequencies[1]))
    assert template(frequencies[1]) == pytest.approx(expected, rel=1e-12, abs=0)
    assert template.set("scale", 2.0)(1e-6) == 2 * template.flux[0]
    assert template.paths() == ["scale", "velocity"]
    assert vg.TabulatedSpectrum([1e-8, 1e-6], [9, 700] * units.cm**2 / units.g)(2e-6) == 700


@pytest.mark.parametrize(
    ("wavel", "flux", "message"),
    [
        ([1e-6, 2e-6], [1], "same length"),
        ([1e-6, 2e-6, 1e-6], [1, 2, 3], "1e-06 m more than once"),
        ([1, 2], [1, 2], "must be in metres"),
        ([1e-6, 2e-6], [1, np.nan], "flux must be finite"),
    ],
)
def test_tabulated_spectrum_raises_on_invalid_table(wavel, flux, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.TabulatedSpectrum(wavel, flux)
