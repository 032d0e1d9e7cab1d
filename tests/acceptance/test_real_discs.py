"""Fits and posteriors of disc models on real observations."""

import arviz as az
import numpy as np
import pytest
from scipy.signal import find_peaks

import virgil as vg
from virgil import dist
from virgil.dist import Angle, IsotropicInclination, LogUniform, Uniform


def test_fit_of_fs_cma_recovers_rim_and_improves_with_gp_profile(shared_data):
    data = vg.OIData(sorted(shared_data.glob("fs_cma/PIONI*")), bandwidth=False)
    scene = vg.System(
        star=vg.PointSource(vg.PowerLaw(1, -4)),
        dust=vg.ModulatedGaussianRim(14, 6, 50, 70, 0.5, 340, flux=vg.PowerLaw(1.3, 2)),
        halo=vg.Resolved(0.1),
    )
    common_priors = {
        "dust.inc": dist.Uniform(0, 85),
        "dust.pa": dist.Uniform(0, 180),
        "dust.flux.ratio": dist.LogUniform(0.1, 10),
        "dust.flux.index": dist.Uniform(-6, 6),
        "halo.flux": dist.Uniform(0, 2),
    }
    shape_priors = {
        "dust.diam": dist.Uniform(1, 40),
        "dust.fwhm": dist.Uniform(0.1, 30),
        "dust.az_amps": dist.Uniform(0, 1),
        "dust.az_pas": dist.Angle(),
    }
    rim_fit = vg.fit(scene, common_priors | shape_priors, data, noise="quoted", starts=1)
    rim = rim_fit.model.dust
    assert rim.inc == pytest.approx(56, abs=3)
    assert rim.pa == pytest.approx(64, abs=4)
    assert rim.az_pas[0] == pytest.approx(332, abs=8)
    assert rim_fit.at_bounds == {"dust.az_amps[0]": 1.0}

    profile, harmonics = vg.RadialGP(1, 30, sigma=1.5, ell=4), vg.Harmonics(w=[0.5j, 0])
    scene = rim_fit.model.set(
        "dust", vg.MultipoleDisk(profile, harmonics, None, 56, 64, flux=rim.flux)
    )
    shape_priors = dict.fromkeys(["dust.harmonics.re", "dust.harmonics.im"], dist.Normal(0, 1))
    gp_fit = vg.fit(
        scene, common_priors | shape_priors | vg.gp_priors(scene), data, noise="quoted", starts=1
    )
    assert gp_fit.converged
    assert gp_fit.chi2 < 0.9 * rim_fit.chi2


@pytest.mark.slow
@pytest.mark.parametrize("has_kernel", [False, True])
def test_gaussian_process_disk_converges_on_real_data(shared_data, has_kernel):
    kernel = vg.MultipoleKernel(1.5, 2.0, 0.3)
    harmonics = vg.Harmonics(degree=2, prior=kernel) if has_kernel else None
    profile = vg.RadialGP(0.05, 8, sigma=1.5, ell=1.5)
    disk = vg.MultipoleDisk(profile, harmonics, inc=20, pa=50, flux=vg.PowerLaw(1.2, 0))
    scene = vg.System(star=vg.PointSource(vg.PowerLaw(1.0, -4)), disk=disk, halo=vg.Resolved(0.02))
    priors = vg.gp_priors(scene, (0.3, 5), (0.2, 10), (0.3, 10) if has_kernel else None)
    priors |= {"disk.inc": IsotropicInclination(0, 85), "disk.pa": Angle(period=180)}
    priors |= {"disk.flux.ratio": LogUniform(0.1, 10), "disk.flux.index": Uniform(-6, 6)}
    priors["halo.flux"] = Uniform(0, 1)
    idata = vg.sample(scene, priors, vg.OIData(shared_data / "zoo/mircx_pionier_v1295_aql.oifits"))
    summary = az.summary(idata, kind="diagnostics", round_to="none")
    assert idata["sample_stats"]["diverging"].mean() < 0.005
    assert np.nanmax(summary["r_hat"]) < 1.02 and np.nanmin(summary["ess_bulk"]) > 300


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_default_ell_recovers_as209_rings(shared_data):
    data = vg.OIData.from_uv_table(shared_data / "as209_alma/test_datafile.txt")
    disk = vg.MultipoleDisk(vg.RadialGP(0, 1500), inc=34.97, pa=85.76, n_r=128)
    radii = np.linspace(5, 1495, 300)
    brightness = vg.fit(disk, vg.gp_priors(disk), data).model.radial_profile(radii)
    radii_arcsec, clean_profile = np.loadtxt(shared_data / "as209_alma/AS209_clean_profile.txt").T
    ring_radii, expected = (
        radii[find_peaks(profile, prominence=0.02 * profile.max())[0]]
        for profile in (brightness, np.interp(radii, 1e3 * radii_arcsec, clean_profile))
    )
    assert expected.size == 4 and ring_radii.size <= 6
    assert np.abs(ring_radii[:, None] - expected).min(axis=0).max() < 20
