"""Lines and absolute fluxes in real files, at default settings."""

import astropy.units as u
import numpy as np
import pytest

import virgil as vg
from virgil import dist

BR_GAMMA = 2.1661178e-6


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_omi_leo_velocities_match_its_orbit(shared_data):
    data = vg.OIData(
        shared_data / "omi_leo" / "GRAVI.2022-02-28*",
        observables=["flux", "visphi", "cp"],
        velocity_frame="topocentric",
    ).select(wavel=(BR_GAMMA - 25e-9, BR_GAMMA + 25e-9))
    spectra, priors = {}, {}
    for star, continuum in {"a": 1.0, "b": 0.2523}.items():
        line = vg.LorentzianLine(-0.1 * continuum, BR_GAMMA, 2e-9)
        spectra[star] = vg.Sum(continuum=continuum, line=line)
        priors[f"{star}.flux.line.amplitude"] = dist.Uniform(-continuum, 0)
        priors[f"{star}.flux.line.velocity"] = dist.Uniform(-300, 300)
        priors[f"{star}.flux.line.fwhm"] = dist.Uniform(2e-10, 1e-8)
    scene = vg.System(
        a=vg.UniformDisk(1.255, spectra["a"]),
        b=vg.UniformDisk(0.656, spectra["b"], -0.9203, 3.5584),
    )
    best = vg.fit(scene, priors, data)
    for star, expected in {"a": -6.7, "b": 79.2}.items():
        name = f"{star}.flux.line.velocity"
        assert abs(best.values[name] - expected) < min(15, 2.5 * best.errors[name])
    assert not any("telluric" in note for note in best.warnings())


def test_calibrated_matisse_fluxes_are_compared_in_jansky(shared_data):
    from astropy.modeling.physical_models import BlackBody

    path = shared_data / "zoo" / "matisse_mwc297_corrflux.fits"
    data = vg.OIData(path, observables=["flux", "visamp"], bandwidth=False)
    scene = vg.PointSource(vg.StellarSpectrum(1500, 6.0))
    assert not vg.Posterior(scene, {}, data).labels
    for name, predicted in vg.predict(scene, data).items():
        flux = BlackBody(1500 * u.K)(data[name].wavel * u.m) * np.pi * (3 * u.mas) ** 2
        np.testing.assert_allclose(predicted, flux.to_value("Jy"), rtol=1e-6)
    nested_scene = vg.System(inner=vg.System(star=scene))
    assert vg.Posterior(nested_scene, {}, data).labels == ["noise.total_flux"]
