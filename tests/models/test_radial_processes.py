"""Radial Gaussian processes: their priors, and fits that use them."""

import numpy as np
import pytest
from scipy import special, stats

import virgil as vg
from tests.support.reference_rings import compute_cholesky_factor
from virgil import dist
from virgil.models.outer_flux import describe_outer_flux


def compute_covariance_factor(process):
    """Return the matrix that maps the latents to the values at the nodes."""
    return np.transpose([process.set("z", z)(process.nodes()) for z in np.eye(process.z.size)])


def compute_rms_derivative(step, nu):
    factor = compute_covariance_factor(vg.RadialGPFunction(0, step, 0.8, 1.5, n=2, nu=nu, jitter=0))
    return np.linalg.norm(factor[1] - factor[0]) / step


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
@pytest.mark.parametrize("ell", [0.05, 2.0, 300.0])
def test_gp_function_equals_cholesky_factor_times_latents(nu, ell):
    process = vg.RadialGPFunction(1, 9, 0.7, ell, n=12, nu=nu)
    expected = 0.7 * compute_cholesky_factor(np.linspace(1, 9, 12), ell, nu)
    assert compute_covariance_factor(process) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("nu", [1.5, 2.5])
def test_prior_rms_derivative_matches_analytic_value(nu):
    assert compute_rms_derivative(0.002, nu) == pytest.approx(
        0.8 * np.sqrt(nu / (nu - 1)) / 1.5, rel=2e-3
    )


def test_prior_rms_derivative_diverges_for_nu_one_half():
    assert compute_rms_derivative(1e-4, 0.5) / compute_rms_derivative(1e-2, 0.5) == pytest.approx(
        10, rel=0.02
    )


@pytest.mark.parametrize("nu", [1.5, np.inf])
def test_multipole_kernel_variances_match_spectrum(nu):
    kernel, m = vg.MultipoleKernel(3, 4, 0.4, 2, 10, n=3, nu_theta=nu), np.arange(1, 4)
    squared_frequencies = (m * 4 / 6) ** 2
    power = (
        np.exp(-squared_frequencies / 2)
        if np.isinf(nu)
        else (1 + squared_frequencies / (2 * nu)) ** (-nu - 0.5)
    )
    assert kernel.spectrum(3) == pytest.approx(power / power[0])
    responses = [
        vg.Harmonics(degree=3, form="linear", prior=kernel, z=z).coefficients(kernel.nodes())
        for z in np.eye(18).reshape(18, 2, 3, 3)
    ]
    expected = np.broadcast_to(0.4**2 * (power / power[0])[:, None], (2, 3, 3))
    assert np.sum(np.square(responses), axis=0) == pytest.approx(expected, rel=1e-5)
    assert kernel.draws(0, 3, 200).std(axis=0) == pytest.approx(np.sqrt(expected), rel=0.2)


def test_radial_gp_draws_match_prior_moments():
    process = vg.RadialGP(1, 9, sigma=0.5, ell=2, mu=1)
    assert process.nodes() == pytest.approx(5 + 4 * np.polynomial.legendre.leggauss(64)[0])
    draws = process.draws(0, 300, r=[3, 5])
    assert draws.mean(0) == pytest.approx([1, 1], abs=0.1)
    assert draws.std(0) == pytest.approx([0.5, 0.5], rel=0.15)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(0.483, abs=0.12)
    assert process.draws(0, 2, r=[3, 5], positive=True) == pytest.approx(np.exp(draws[:2]))


def test_disk_sets_latents_and_range_of_its_processes():
    disk = vg.MultipoleDisk(
        vg.RadialSum(free=vg.RadialGP(1, 9), rim=vg.ThinRing(0.5)),
        vg.Harmonics(degree=2, prior=vg.MultipoleKernel(3, 4)),
        n_r=24,
        spectral_index=vg.RadialGPFunction(),
        wavel0=2e-6,
    )
    assert disk.profile.free.z.shape == (24,)
    assert disk.harmonics.z.shape == (2, 2, 16)
    assert disk.get(["harmonics.prior.r_in", "spectral_index.r_out"]) == [0.5, 9]
    scene = vg.System(star=vg.PointSource(), disk=disk)
    latent_paths = {"disk.profile.free.z", "disk.harmonics.z", "disk.spectral_index.z"}
    assert vg.gp_priors(scene) == dict.fromkeys(latent_paths, dist.Normal(0.0, 1.0))
    priors = vg.gp_priors(scene, ell=(0.5, 8), ell_theta=(1, 9))
    length_scale_paths = {"profile.free.ell", "harmonics.prior.ell_r", "spectral_index.ell"}
    assert {path[5:] for path in priors.keys() - latent_paths} == length_scale_paths | {
        "harmonics.prior.ell_theta"
    }
    assert priors["disk.harmonics.prior.ell_theta"] == dist.LogUniform(1.0, 9.0)
    with pytest.raises(vg.VirgilError, match="0 < low < high"):
        vg.gp_priors(scene, sigma=(0, 1))
    with pytest.raises(vg.VirgilError, match="no Gaussian process"):
        vg.gp_priors(scene.star)


def test_posterior_preserves_order_of_kernel_latents():
    kernel, z = vg.MultipoleKernel(3, 4, n=3), np.sin(np.arange(12)).reshape(2, 2, 3)
    disk = vg.MultipoleDisk(vg.GaussianRing(3, 0.4), vg.Harmonics(degree=2, prior=kernel, z=z))
    data = vg.simulate(disk, vg.vlti(hour_angles=[-2, 1]))
    posterior = vg.Posterior(disk, vg.gp_priors(disk), data)
    expected = vg.model_loglike(disk, data) + stats.norm.logpdf(z).sum()
    assert posterior(posterior.start) == pytest.approx(expected)


def test_fit_and_sample_raise_on_insufficient_n_r():
    disk, data = vg.MultipoleDisk(vg.RadialGP(1, 60), n_r=16), vg.vlti("large")
    required_n_r = disk.suggest_n_r(data)
    for run_inference in (vg.fit, vg.sample):
        with pytest.raises(vg.VirgilError, match=f"cannot resolve .* n_r={required_n_r} "):
            run_inference(disk, vg.gp_priors(disk), data)
    assert np.isfinite(
        vg.model_loglike(vg.MultipoleDisk(vg.RadialGP(1, 60), n_r=required_n_r), data)
    )


def test_log_evidence_of_gp_function_matches_quadrature():
    index = vg.RadialGPFunction(sigma=1.0, ell=3.0, z=[0.8, -0.5])
    disk = vg.MultipoleDisk(vg.RadialPowerLaw(1, 5), spectral_index=index, wavel0=1.65e-6)
    scene = vg.System(star=vg.PointSource(), disk=disk)
    data = vg.simulate(scene, vg.vlti("small", hour_angles=[-2, 2], observables=("v2",)))
    result = vg.fit(scene, vg.gp_priors(scene), data, noise="quoted")
    axis = np.linspace(-5, 5, 51)
    log_densities = [[result.posterior(np.array([x, y])) for x in axis] for y in axis]
    assert vg.log_evidence(result) == pytest.approx(
        special.logsumexp(log_densities, b=0.2**2), abs=0.02
    )


def test_log_evidence_of_gp_profile_matches_importance_sampling():
    latents = np.random.default_rng(0).normal(size=24)
    disk = vg.MultipoleDisk(vg.RadialGP(1, 8, sigma=0.3, ell=3.0, z=latents), inc=30)
    scene = vg.System(star=vg.PointSource(), disk=disk)
    data = vg.simulate(scene, vg.vlti("medium", observables=("v2",)))
    result = vg.fit(scene, vg.gp_priors(scene), data, noise="quoted")
    proposal = stats.multivariate_normal(result.values["disk.profile.z"], result.covariance, seed=1)
    points = proposal.rvs(2000)
    log_weights = [result.posterior(point) for point in points] - proposal.logpdf(points)
    assert vg.log_evidence(result) == pytest.approx(
        special.logsumexp(log_weights, b=1 / 2000), abs=0.1
    )


@pytest.mark.parametrize(("r_out", "node_count"), [(9, 64), (1201, 300)])
def test_default_ell_scales_with_range_and_node_count(r_out, node_count):
    disk = vg.MultipoleDisk(vg.RadialGP(1, r_out), n_r=node_count)
    assert disk.profile.ell == pytest.approx(5 * (r_out - 1) / node_count)
    assert "profile.ell" in vg.gp_priors(disk, ell=(0.1, 100))
    assert vg.MultipoleDisk(vg.RadialGP(1, r_out, ell=1), n_r=node_count).profile.ell == 1


def test_default_ell_is_unchanged_outside_disk():
    profile = vg.RadialGP(1, 9)
    disk = vg.MultipoleDisk(profile, spectral_index=vg.RadialGPFunction(), wavel0=2e-6)
    assert profile.draws(0) == pytest.approx(disk.profile.draws(0))
    assert disk.spectral_index.ell == vg.RadialGPFunction(1, 9).ell == 2.5


@pytest.mark.parametrize(("r_out", "is_truncated"), [(4, True), (9, False)])
def test_describe_outer_flux_reports_truncation_at_r_out(r_out, is_truncated):
    truth = vg.System(star=vg.PointSource(), disk=vg.GaussianDisk(2.5))
    data = vg.simulate(truth, vg.vlti("small", observables=("v2",)))
    scene = truth.set("disk", vg.MultipoleDisk(vg.RadialGP(0.1, r_out, ell=1.5), n_r=24))
    result = vg.fit(scene, vg.gp_priors(scene), data, noise="quoted", starts=1)
    warning = describe_outer_flux(result.model)
    assert "disk.profile.r_out=4 mas" in warning if is_truncated else warning is None
    assert describe_outer_flux(scene) is None
