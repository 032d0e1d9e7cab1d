"""The coordinates in which chains sample Gaussian processes."""

import json
import sys

import numpy as np
import pytest

import virgil as vg
from virgil import core, dist
from virgil.inference.fit import fit_posterior
from virgil.inference.reparameterization.gaussian_processes import (
    _compute_marginal_root,
    add_reparameterizations,
)
from virgil.inference.reparameterization.laplace import Laplace, approximate_posterior
from virgil.inference.reparameterization.linearization import Linearization, Transform
from virgil.inference.reparameterization.pilot import _rescale_factor, adapt_modes
from virgil.inference.reparameterization.process_layout import describe_processes, select_kinds

ISOTROPIC_PRIOR = dist.IsotropicInclination(0, 80)


def build_problem(model, nu=1.5, inc=30, inc_prior=ISOTROPIC_PRIOR):
    """A small disc whose profile the data measure well, with free scales and orientation."""
    rng, harmonics = np.random.default_rng(0), None
    if model in ("positive", "linear"):
        kernel, latents = vg.MultipoleKernel(2, 2, 0.15, n=3), rng.normal(size=(2, 2, 3))
        harmonics = vg.Harmonics(degree=2, form=model, prior=kernel, z=latents)
    profile = vg.RadialGP(1, 6, ell=2.0, z=np.sin(np.arange(16)), nu=nu, jitter=1e-4)
    components = {"disk": vg.MultipoleDisk(profile, harmonics, inc=inc, pa=10)}
    if model == "field":
        latents = rng.normal(size=(3, 5))
        field = vg.MultipoleField(latents, (16, 16), 3, length_r=2, geometry_from="disk")
        components["residual"] = vg.Image(field, 0.6, flux=vg.PowerLaw(0.4, 1))
    scene = vg.System(star=vg.PointSource(), **components)
    priors = {"disk.pa": dist.Angle(period=180), "disk.inc": inc_prior}
    priors |= {"disk.flux": dist.LogUniform(0.1, 10)}
    if model == "field":
        priors["residual.flux.ratio"] = dist.LogUniform(0.01, 3)
        priors["residual.flux.index"] = dist.Uniform(-4, 4)
    priors |= vg.gp_priors(scene, sigma=(0.1, 3), ell=(0.5, 10), ell_theta=(0.5, 5))
    return scene, priors, vg.simulate(scene, vg.vlti("medium", hour_angles=[-2, 0, 2]))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("radial", {}),
        ("radial", {"nu": np.inf, "inc_prior": dist.Uniform(0, 80)}),
        ("positive", {}),
        ("field", {}),
    ],
)
def test_reparameterizations_preserve_the_density(model, options):
    posterior = vg.Posterior(*build_problem(model, **options))
    size, likelihood = posterior.ndim, posterior.likelihood
    whitening = Laplace(posterior.prior_table, posterior.start, np.eye(size), 0.0)
    whitening = add_reparameterizations(whitening, posterior)
    assert {"curve", "flux", "tilt"} <= {
        description["kind"] for description in whitening.reparameterizations
    }
    (flux_map,) = select_kinds(whitening.reparameterizations, "flux")
    assert len(flux_map["block_fluxes"]) == (2 if model == "field" else 0)
    density = core.build_density_function(whitening.build_density(likelihood, 1), size)
    z, steps = np.random.default_rng(0).normal(size=size), 1e-5 * np.eye(size)
    x = whitening.unwhiten(z, likelihood)
    inverse = Transform(posterior.handle, whitening.reparameterizations).invert(x[None])[0]
    assert inverse == pytest.approx(whitening.center + whitening.factor @ z, abs=1e-7)

    forward_points, backward_points = (
        whitening.unwhiten(z + sign * steps, likelihood) for sign in (1, -1)
    )
    log_jacobian = (
        np.linalg.slogdet((forward_points - backward_points) / 2e-5)[1] - whitening.log_volume
    )
    assert abs(log_jacobian) > 0.1
    assert density(z)[0] == pytest.approx(posterior(x) + log_jacobian, abs=1e-5)
    gradient = [(density(z + step)[0] - density(z - step)[0]) / 2e-5 for step in steps]
    assert np.abs(density(z)[1] - gradient).max() < 1e-6 * np.linalg.norm(gradient)


@pytest.mark.parametrize(
    ("model", "angle"), [("positive", 37), ("linear", 37), ("positive", 175), ("field", 72)]
)
def test_latent_rotation_preserves_a_face_on_image(model, angle):
    posterior = vg.Posterior(*build_problem(model, inc=0))
    rotation = Transform(posterior.handle, select_kinds(describe_processes(posterior), "rotation"))
    start = posterior.unconstrain({})
    rotated_point = rotation.invert(start[None])
    rotated_point[0, :2] = posterior.unconstrain({"disk.pa": (10 + angle) % 180})[:2]
    original_residuals, rotated_residuals = (
        core.compute_fit_residuals(posterior.handle, x)
        for x in (start, rotation.apply(rotated_point)[0])
    )
    assert rotated_residuals == pytest.approx(original_residuals, abs=1e-4)


@pytest.mark.parametrize("residual_count", [2, 6])
def test_marginal_root_matches_the_marginal_covariance(residual_count):
    root, columns = np.random.default_rng(0).normal(size=(residual_count, 6)), np.array([4, 1, 2])
    prior_curvature = np.diag([3.0, 1, 1, 0.5, 1, 2])
    marginal_root = _compute_marginal_root(
        Linearization(np.zeros(6), root, root, prior_curvature), columns
    )
    expected = np.linalg.inv(prior_curvature + root.T @ root)[np.ix_(columns, columns)]
    assert np.linalg.inv(np.eye(3) + marginal_root.T @ marginal_root) == pytest.approx(expected)


def test_rescale_factor_covers_a_ridge_outside_the_informed_subspace():
    rng, size = np.random.default_rng(0), 100
    ridge = (np.eye(size)[0] + np.eye(size)[-1]) / np.sqrt(2)
    z = rng.normal(size=(350, size)) + 20 * rng.normal(size=(350, 1)) * ridge
    identity = Laplace(np.empty((0, 5)), np.zeros(size), np.eye(size), 0.0)
    rescaled_whitening = _rescale_factor(identity, z, np.eye(size)[:, :10], 1.0, rng)
    axes, scales, _ = np.linalg.svd(rescaled_whitening.factor)
    assert abs(axes[:, 0] @ ridge) > 0.99
    assert scales[0] == pytest.approx(20, rel=0.1) and scales[1] < 2
    assert rescaled_whitening.log_volume == pytest.approx(np.log(scales).sum())


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_sample_has_short_trajectories_with_free_sigma_and_ell():
    options = {"chains": 2, "draws": 300, "tune": 300, "progress": False}
    stats = vg.sample(*build_problem("radial"), **options).sample_stats
    assert stats["diverging"].mean() < 0.01
    assert stats["n_steps"].mean() < 64


def build_mirrored_problem():
    """A disc with a companion, whose two mirror images V² cannot tell apart."""
    disk = vg.MultipoleDisk(vg.RadialGP(0.5, 3, ell=1.5, z=np.zeros(12)), inc=30)
    scene = vg.System(star=vg.PointSource(), disk=disk, comp=vg.PointSource(0.1, 5.0, 0.0))
    priors = vg.gp_priors(scene, sigma=(0.1, 3)) | {"comp.dra": dist.Uniform(-6, 6)}
    return scene, priors, vg.simulate(scene, vg.vlti("medium", observables=["v2"]))


def test_adapt_modes_omits_duplicate_and_negligible_modes():
    scene, priors, data = build_mirrored_problem()
    best = vg.fit(scene, vg.gp_priors(scene), data, noise="quoted", starts=1).model
    changes = [{}, {"disk.profile.sigma": 0.3}, {"comp.dra": -5.0}, {"comp.dra": 0.5}]
    fits = []
    for change in changes:
        posterior = vg.Posterior(best.set(list(change), list(change.values())), priors, data)
        fits.append(fit_posterior(posterior, fixed_mask=posterior.where("is_hyperparameter")))
    fixed_mask, vectors = posterior.where("is_hyperparameter"), [fit.vector for fit in fits]
    whitenings = adapt_modes(
        posterior,
        dict(enumerate(vectors)),
        lambda index: approximate_posterior(fits[index], fixed_mask),
        False,
    )
    assert list(whitenings) == [0, 2]


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_sample_gives_mirror_modes_equal_weights_with_a_process():
    idata = vg.sample(*build_mirrored_problem(), chains=2, draws=300, progress=False)
    assert json.loads(idata.attrs["mode_weights"]) == pytest.approx([0.5, 0.5], abs=0.05)
    assert (idata.posterior["comp.dra"] > 0).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_checkpoint_of_a_process_resumes_with_its_stored_defaults(tmp_path, monkeypatch):
    problem = build_problem("radial")
    options = {"chains": 1, "starts": 1, "engine": "nutpie", "checkpoint": tmp_path / "chains.nc"}
    first_run = vg.sample(*problem, draws=20, **options)
    assert first_run.attrs["tuning_steps"] == 150
    monkeypatch.setattr(sys.modules["virgil.api.sampling"], "PILOTED_TUNING_STEPS", 100)
    extended_run = vg.sample(*problem, draws=30, **options)
    assert extended_run.attrs["tuning_steps"] == 150
    assert np.array_equal(
        extended_run.posterior["disk.inc"][:, :20], first_run.posterior["disk.inc"]
    )
