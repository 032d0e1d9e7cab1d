import dataclasses

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.reference_pixels import compute_angular_power, evaluate_matern
from virgil import dist
from virgil.inference.evidences.latent import compute_latent_log_evidence, has_many_latents

rng = np.random.default_rng(3)
LATENT = rng.normal(size=(8, 10))
DISK = vg.MultipoleDisk(vg.GaussianRing(3.0, 0.5), inc=40.0, pa=70.0, dra=0.6, ddec=-0.4)
U, V = rng.uniform(-100, 100, (2, 12))


def compute_covariance(linear_map, shape):
    """Return the covariance of a linear function of standard-normal latents."""
    columns = [
        linear_map(basis_vector.reshape(shape)).ravel() for basis_vector in np.eye(np.prod(shape))
    ]
    return np.transpose(columns) @ columns


def compute_polar_covariance(field):
    shape = field.latent.shape
    return compute_covariance(lambda z: field.set("latent", z).polar_values(), shape).reshape(
        shape * 2
    )


def build_tied_scene(**image_options):
    field = vg.MultipoleField.from_disk(DISK, LATENT, (24, 25), 5.0, "disk")
    return vg.System(disk=DISK, env=vg.Image(field, 0.5, **image_options))


def test_gaussian_field_has_variance_sigma_squared_and_no_constant_mode():
    covariance = compute_covariance(
        lambda z: vg.Image(vg.GaussianField(z, 1.7, 2.0), 0.6).eta, (6, 7)
    )
    assert np.diag(covariance).mean() == pytest.approx(1.7**2)
    assert np.abs(covariance.sum(axis=0)).max() < 1e-10


def test_zero_latents_reproduce_floored_template():
    field = vg.GaussianField(np.zeros((1, 3)), mean=[[0, 1, 2]], mean_floor=0.1)
    np.testing.assert_allclose(vg.Image(field, 1.0).eta, np.log([[0.1, 0.6, 1.1]]))


def test_annular_field_has_separable_stationary_covariance():
    field = vg.MultipoleField(LATENT, (4, 4), 8.0, 1.0, 1.3, 2.5, 0.7, nu_theta=2.5)
    radial_correlation = evaluate_matern(np.subtract.outer(np.arange(8), np.arange(8)) / 2.5, 1.5)
    azimuthal_correlation = np.fft.ifft(compute_angular_power(field)[1]).real[
        np.subtract.outer(range(10), range(10))
    ]
    expected = 1.3**2 * np.einsum("ac,bd->abcd", radial_correlation, azimuthal_correlation)
    np.testing.assert_allclose(compute_polar_covariance(field), expected, atol=1e-5)
    assert azimuthal_correlation[0, 0] == pytest.approx(1)


def test_taper_makes_centre_single_valued_and_decays_with_radius():
    field = vg.MultipoleField(LATENT, (4, 4), 7.0, sigma=1.3)
    assert np.ptp(field.polar_values()[0]) < 1e-12 < np.ptp(field.polar_values()[1])
    orders, power = compute_angular_power(field)
    order_variances = np.fft.fft(np.einsum("aab->ab", compute_polar_covariance(field)[:, 0])).real
    variance_ratio = order_variances / (1.3**2 * power * (1 + 1e-6))
    np.testing.assert_allclose(
        variance_ratio, np.tanh(np.arange(8))[:, None] ** (2 * orders), atol=1e-9
    )
    assert np.all(1 - variance_ratio[5:] <= 4 * orders * np.exp(-10) + 1e-9)


def test_multipole_field_fills_outside_pixels_and_orients_azimuth():
    field = vg.MultipoleField(LATENT[:4, :4], (15, 15), 5.0, 2.0, pa=0.0, outside=-12.0)
    eta, nodes = vg.Image(field, 1.0).eta, field.polar_values()
    np.testing.assert_allclose([eta[7, 7], eta[7, 6], eta[1, 7], eta[0, 0]], -12, atol=1e-9)
    np.testing.assert_allclose([eta[4, 7], eta[7, 4], eta[10, 7], eta[7, 10]], nodes[1], atol=1e-9)


def test_from_disk_copies_the_geometry():
    field = vg.MultipoleField.from_disk(DISK, LATENT, (9, 9))
    assert field.get(["inc", "pa", "dra", "ddec"]) == [40, 70, 0.6, -0.4]
    assert field.r_max_mas == pytest.approx(1.2 * DISK.radial_range()[1])
    assert field.length_r == pytest.approx(5 * field.spacing)


def test_tied_field_has_no_geometry_paths_and_uses_fallback():
    scene = build_tied_scene().set("disk.inc", 10.0)
    assert scene.env.log_brightness.inc is None
    with pytest.raises(vg.VirgilError, match="no parameter"):
        scene.set("env.log_brightness.inc", 3.0)
    untied_image = vg.Image(vg.MultipoleField.from_disk(DISK, LATENT, (24, 25), 5.0), 0.5)
    np.testing.assert_array_equal(scene.env.brightness, untied_image.brightness)
    assert vg.TV(1.0).value(scene.env) == vg.TV(1.0).value(untied_image) != vg.TV(1.0).value(scene)


def test_resolved_transforms_geometry_to_pixel_frame():
    scene = vg.System(
        inner=build_tied_scene(rotation_deg=90.0, dra=0.1, ddec=0.3).set("disk.inc", 25.0)
    )
    resolved_scene = scene.resolved()
    field = resolved_scene.inner.env.log_brightness
    assert field.geometry_from is None
    np.testing.assert_allclose(field.get(["inc", "pa", "dra", "ddec"]), [25, -20, 0.7, 0.5])
    np.testing.assert_allclose(
        scene.model(U, V, 2e-6), resolved_scene.model(U, V, 2e-6), atol=1e-12
    )
    np.testing.assert_allclose(scene.render(16, 12.0), resolved_scene.render(16, 12.0), atol=1e-12)


def test_gradient_propagates_through_tie():
    scene = build_tied_scene(rotation_deg=20.0).set(
        "disk.flux", 0.0
    )  # the disc acts only through the tie
    paths = "disk.inc disk.pa disk.dra disk.ddec env.rotation_deg env.dra env.pixel_scale_mas"
    priors = {path: dist.Normal(scene.get(path), 0.1) for path in paths.split()}
    posterior = vg.Posterior(scene, priors, vg.simulate(scene, vg.vlti(), seed=0))
    assert np.abs(posterior.value_and_grad(posterior.start)[1][:4]).min() > 1e-4
    assert compute_gradient_error(posterior, posterior.start, step=1e-5) < 1e-6


def test_tie_raises_on_missing_or_invalid_sibling():
    image = build_tied_scene().env
    for disk, message in [
        ({"inner": build_tied_scene()}, "no sibling"),
        ({"disk": vg.PointSource()}, "no inc"),
    ]:
        for action in (lambda scene: scene.model(U, V, 2e-6), vg.System.resolved):
            with pytest.raises(vg.VirgilError, match=message):
                action(vg.System(env=image, **disk))


def test_field_priors_cover_latents_and_hyperparameters():
    priors = vg.image_priors(build_tied_scene()) | vg.multipole_field_priors(sigma=(0.1, 2.0))
    assert priors["env.log_brightness.latent"] == dist.Normal(0, 1)
    assert priors["env.log_brightness.sigma"] == dist.LogUniform(0.1, 2)
    assert vg.gp_priors(build_tied_scene(), (0.1, 2), (0.5, 50), (0.1, 6)) == priors


def test_evidence_matches_importance_sampling():
    image = vg.Image(vg.GaussianField(rng.normal(size=(2, 3)), 0.1), 1.5)
    data = vg.simulate(image, vg.vlti().with_errors(v2=0.05, cp=10.0), seed=0)
    result = vg.fit(image, vg.image_priors(image), data, noise="quoted")
    proposal = multivariate_normal(result.vector, 1.5 * result.covariance, seed=0)
    draws = proposal.rvs(2000)
    log_weights = np.array([result.posterior(z) for z in draws]) - proposal.logpdf(draws)
    expected = log_weights.max() + np.log(np.mean(np.exp(log_weights - log_weights.max())))
    assert vg.log_evidence(result) == pytest.approx(expected, abs=0.15)


GAUSSIAN_FIELD, POLAR_FIELD = vg.GaussianField(LATENT), vg.MultipoleField(LATENT, (5, 5), 4.0)


@pytest.mark.parametrize(
    ("field", "changes", "message"),
    [
        (GAUSSIAN_FIELD, {"length_mas": 0.0}, "length_mas must be > 0, got 0"),
        (GAUSSIAN_FIELD, {"length_mas": (1, 2, 3)}, "one length or a pair"),
        (GAUSSIAN_FIELD, {"mean": np.ones((2, 2))}, "mean has shape"),
        (GAUSSIAN_FIELD, {"mean": LATENT}, "mean must be finite and >= 0"),
        (POLAR_FIELD, {"r_min_mas": 9.0}, "below r_max_mas"),
        (POLAR_FIELD, {"latent": LATENT[:1]}, "two radii"),
        (POLAR_FIELD, {"nu": 1.0}, "nu must be"),
        (POLAR_FIELD, {"image_shape": 5}, "two integers"),
        (POLAR_FIELD, {"inc": None}, "must be numbers"),
        (POLAR_FIELD, {"inc": 90.0}, "edge-on"),
    ],
)
def test_field_raises_on_invalid_parameters(field, changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.Image(dataclasses.replace(field, **changes), 1.0).model(U, V, 2e-6)


def test_latent_log_evidence_matches_log_evidence():
    image = vg.Image(vg.GaussianField(rng.normal(size=(20, 21)), 0.7), 0.2)
    data = vg.simulate(image, vg.vlti(hour_angles=[-2, 2], wavel=[1.6e-6, 2.2e-6]), seed=0)
    priors = vg.image_priors(image)
    result = vg.fit(image, priors, data, noise="quoted")
    # A bound this distant changes only the algorithm that computes the evidence.
    bounded_priors = dict.fromkeys(priors, dist.TruncatedNormal(0, 1, high=1e3))
    bounded_result = vg.fit(result.model, bounded_priors, data, noise="quoted")
    assert has_many_latents(result) and not has_many_latents(bounded_result)
    assert compute_latent_log_evidence(result) == pytest.approx(
        vg.log_evidence(bounded_result), abs=0.3
    )
