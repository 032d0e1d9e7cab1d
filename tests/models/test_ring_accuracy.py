"""Visibilities, gradients and images of the ring family, against independent sums."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from scipy import special

import virgil as vg
from tests.support.methods import force_method
from tests.support.reference_rings import (
    MAS,
    build_dense_rule,
    compute_reference_visibility,
    compute_unblurred_points,
)
from tests.support.ring_sweep import METHODS, compute_max_error, draw_shape
from tests.support.scenes.rings import CASES
from virgil import dist

U, V = np.random.default_rng(0).uniform(-100, 100, (2, 12))
WAVEL = 1.6e-6
ASYMMETRIC_HARMONICS = vg.Harmonics(w=[0.3 - 0.2j, 0.1j])
DISCS = {name: getattr(case.scene, "disc", case.scene) for name, case in CASES.items()}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.sky])
def test_shared_scenes_match_brute_force_sum(name):
    assert compute_max_error(DISCS[name], np.random.default_rng(0), 40, reference_count=5) < 1e-6


@pytest.mark.parametrize("kind", ["rim", "arc", "cone", "disk"])
def test_random_shapes_match_brute_force_sum_with_every_method(kind):
    for seed in range(24 if kind == "disk" else 10):
        rng = np.random.default_rng(seed)
        shape = draw_shape(kind, rng, 10.0)
        assert (
            compute_max_error(shape, rng, 50 if seed % 8 else 10_000, reference_count=5) < 1e-6
        ), shape


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(-6, 4))
def test_bessel_jn_matches_scipy(order, log_size):
    x = 10**log_size * np.linspace(-1, 1, 9)
    expected = special.jv(np.arange(order + 1)[:, None], x)
    assert np.abs(vg.bessel_jn(order, x) - expected).max() < 1e-11


@pytest.mark.parametrize("length", [0.01, 3.0, 300.0])
def test_untruncated_exp_tail_matches_analytic_visibility(length):
    u = np.geomspace(1e-3, 130, 40)
    expected = (1 + (2 * np.pi * u * MAS / WAVEL * length) ** 2) ** -1.5
    actual = vg.MultipoleDisk(vg.ExpTail(0, length)).model(u, 0, WAVEL)
    assert np.abs(actual - expected).max() < 1e-6


@pytest.mark.parametrize("index", [-1.95, -1.0, 0.0, 0.5])
def test_power_law_with_zero_r_in_matches_series(index):
    half_phase, b = np.pi * 3 * np.hypot(U, V) * MAS / WAVEL, 1 + index / 2
    k = np.arange(60)[:, None]
    expected = np.sum((-(half_phase**2)) ** k / special.factorial(k) ** 2 * b / (b + k), axis=0)
    actual = vg.MultipoleDisk(vg.RadialPowerLaw(0, 3, index)).model(U, V, WAVEL)
    assert np.abs(actual - expected).max() < 1e-6


def test_explicit_n_r_uses_single_gauss_rule():
    x, w = np.polynomial.legendre.leggauss(7)
    t, weights = np.polynomial.laguerre.laggauss(7)
    rules = {
        vg.RadialPowerLaw(2, 8, -2): (5 + 3 * x, w / (5 + 3 * x)),
        vg.ExpTail(1, 2): (1 + 2 * t, weights * (1 + 2 * t)),
    }
    for profile, (r, ring_fluxes) in rules.items():
        expected = special.j0(2 * np.pi * np.outer(np.hypot(U, V) * MAS / WAVEL, r)) @ ring_fluxes
        actual = vg.MultipoleDisk(profile, n_r=7).model(U, V, WAVEL)
        assert actual == pytest.approx(expected / ring_fluxes.sum(), abs=1e-11)


def test_multipole_disk_cvis_matches_sum_over_explicit_rings():
    height = vg.Cone(70, 0.5)
    harmonics = vg.Harmonics([vg.RadialLinear(0.1, 0.05)], [0.2])
    disk = vg.MultipoleDisk(vg.RadialPowerLaw(2, 6), harmonics, height, 40, 25, 0.7)
    r, ring_fluxes = build_dense_rule(2, 6, 2)
    coefficients = harmonics.coefficients(r)
    actual = vg.multipole_disk_cvis(
        U / WAVEL, V / WAVEL, r, ring_fluxes, 40, 25, 0.7, *coefficients, height(r)
    )
    assert actual == pytest.approx(compute_reference_visibility(disk, U, V, WAVEL), abs=1e-9)


def test_spectral_index_scales_disk_flux_in_system():
    wavel, (r, ring_fluxes) = np.linspace(1e-6, 5e-6, 20), build_dense_rule(2, 6, 2)
    for index in (vg.RadialLinear(-2, 0.7), -1.5):
        disk = vg.MultipoleDisk(
            vg.RadialPowerLaw(2, 6), flux=0.6, spectral_index=index, wavel0=2e-6
        )
        alpha = index(r) if callable(index) else np.full(r.size, index)
        flux = 0.6 * (wavel[:, None] / 2e-6) ** alpha @ ring_fluxes / ring_fluxes.sum()
        disk_visibilities = [
            compute_reference_visibility(disk, U[:1], V[:1], channel_wavel)[0]
            for channel_wavel in wavel
        ]
        actual = vg.System(star=vg.PointSource(), disk=disk).model(U[0], V[0], wavel)
        assert actual == pytest.approx((1 + flux * disk_visibilities) / (1 + flux), abs=1e-6)


def simulate_v2(scene, u, v, error):
    value = np.abs(scene.model(u, v, WAVEL)) ** 2
    value += np.random.default_rng(1).normal(0, error, value.shape)
    return vg.OIData.from_arrays(
        v2={"u": u, "v": v, "wavel": WAVEL, "value": value, "error": error}
    )


EDGE_CASES = {
    f"{name} at {angle}": shape
    for angle in (0.0, 90.0)
    for name, shape in {
        "rim": vg.ModulatedGaussianRim(6, 1, angle, 0, [0, 0], [10, 20]),
        "cone": vg.TruncatedCone(1, 40, 0.5, 1, 1, angle, 0, az_amps=0.0, az_pas=30),
        "flat": vg.MultipoleDisk(vg.GaussianRing(3, 0.3), vg.Harmonics(degree=2), inc=angle),
        "elevated": vg.MultipoleDisk(
            vg.ExpTail(1, 0.5), ASYMMETRIC_HARMONICS, vg.Cone(60), inc=angle
        ),
    }.items()
} | {
    "uniform von Mises": vg.MultipoleDisk(vg.ThinRing(3), vg.VonMises(vg.RadialLinear(0), 20)),
    "cusp": vg.MultipoleDisk(vg.RadialPowerLaw(0, 5, -1.7), ASYMMETRIC_HARMONICS),
    "high orders": vg.GaussianArc(40, 0.5, 4, 20),
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_gradient_matches_finite_differences_in_degenerate_geometries(name):
    # The star is offset, so that V² depends on the phase of the ring.
    scene = vg.System(star=vg.PointSource(1, 1, 2), m=EDGE_CASES[name])
    data = simulate_v2(scene, np.r_[0, 0, 50, U], np.r_[0, 50, 0, V], 0.02)
    values = scene.parameters().items()
    free_values = {path: x for path, x in values if not (path.endswith("r_in") and x == 0)}
    posterior = vg.Posterior(
        scene, {path: dist.Normal(x, 0.1) for path, x in free_values.items()}, data
    )
    steps = 1e-3 * np.eye(posterior.ndim)
    for method in METHODS:
        with force_method(method):
            posterior = posterior.replace()  # its likelihood is built with `method`
            gradient = posterior.value_and_grad(posterior.start)[1]
            stencil_values = np.array(
                [[posterior(k * step) for k in (-2, -1, 1, 2)] for step in steps]
            )
        finite_differences = stencil_values @ [1, -8, 8, -1] / 12e-3
        assert np.abs(gradient - finite_differences).max() < 1e-6 * np.linalg.norm(gradient), method


@pytest.mark.parametrize(
    ("shape", "path"),
    [
        (vg.MultipoleDisk(vg.ExpTail(1, 1), ASYMMETRIC_HARMONICS, inc=30), "profile.scale_length"),
        (vg.TruncatedCone(1, 50, 1, 1, 0.5, 30), "length"),
        (vg.GaussianArc(5, 0.5, 1), "length"),
    ],
    ids=["tail", "cone", "arc"],
)
def test_model_is_continuous_across_quadrature_rules(shape, path):
    """Doubling the size crosses many rules; a step would break the polynomial fit."""
    u, v = np.random.default_rng(0).uniform(-100, 100, (2, 2000))
    x = chebyshev.chebpts2(60)
    values = np.array([shape.set(path, size).model(u, v, WAVEL) for size in 1.5 + x / 2])
    assert np.abs(chebyshev.chebval(x, chebyshev.chebfit(x, values, 32)).T - values).max() < 2e-8


def test_ring_limit_raises_in_model_and_rejects_in_posterior():
    disk = vg.MultipoleDisk(vg.ExpTail(1, 2))
    with pytest.raises(vg.VirgilError, match="limit of 16384 rings"):
        disk.set("profile.scale_length", 1e5).model(U, V, WAVEL)
    priors = {"profile.scale_length": dist.Normal(2, 1e5)}
    posterior = vg.Posterior(disk, priors, simulate_v2(disk, U, V, 0.01))
    assert np.isfinite(posterior(posterior.start))
    assert posterior.value_and_grad(posterior.start + 1)[0] == -np.inf


RENDER_CASES = {
    "unblurred": vg.MultipoleDisk(
        vg.RadialPowerLaw(0, 9, -1), ASYMMETRIC_HARMONICS, inc=65, pa=30, dra=2
    ),
    "mirrored": vg.MultipoleDisk(vg.GaussianRing(6, 1), ASYMMETRIC_HARMONICS, inc=140, pa=100),
    "blurred": vg.MultipoleDisk(
        vg.RadialPowerLaw(2, 9), ASYMMETRIC_HARMONICS, inc=55, pa=40, blur_fwhm=1.2
    ),
    "edge-on": vg.MultipoleDisk(vg.GaussianRing(6, 1), ASYMMETRIC_HARMONICS, inc=90, pa=25),
    "flared": DISCS["flared spiral"],
    "cone": DISCS["cone"],
}


@pytest.mark.parametrize("name", RENDER_CASES)
def test_render_transform_matches_model(name):
    shape, npix, fov = RENDER_CASES[name], 180, 30.0
    image, axis = shape.render(npix, fov), ((npix - 1) / 2 - np.arange(npix)) * fov / npix
    east, north = (np.exp(-2j * np.pi * np.outer(x * MAS / WAVEL, axis)) for x in (U, V))
    actual = np.einsum("kj,ij,ki->k", east, image, north)
    assert image.min() >= 0
    # Distributing a point over adjacent pixels attenuates the visibility by this factor.
    attenuation = np.exp(-((np.pi * np.hypot(U, V) * MAS / WAVEL * fov / npix) ** 2) / 3)
    assert np.abs(actual - shape.model(U, V, WAVEL) * attenuation).max() < 3e-3


def test_render_of_uniform_disk_is_smooth():
    image = vg.MultipoleDisk(vg.RadialPowerLaw(0, 14), inc=30).render(150, 30.0)
    assert np.ptp(image[40:110, 40:110]) < 0.05 * image.max()


def test_render_handles_disk_larger_than_field():
    image = vg.MultipoleDisk(vg.ExpTail(0, 500), inc=30).render(32, 10.0)
    assert np.ptp(image) < 0.1 * image.max()


def test_radial_profile_matches_ring_fluxes():
    for name in ("process disc", "flared spiral"):
        disk = DISCS[name]
        r, area = build_dense_rule(*disk.radial_range(), 0.1)
        assert 2 * np.pi * area @ disk.radial_profile(r) == pytest.approx(1, abs=5e-3)
    profile = vg.RadialSum(a=vg.GaussianRing(3, 0.4), b=(vg.RadialPowerLaw(4, 9, -1), 3))
    disk = vg.MultipoleDisk(vg.Gap(profile, 6, 0.5, 0.7))
    x, y, ring_fluxes, _ = compute_unblurred_points(disk, 0.01, WAVEL)
    r, area = build_dense_rule(0, 9, 0.5)
    moment = np.sum(np.hypot(x, y) * ring_fluxes) / np.broadcast_to(ring_fluxes, x.shape).sum()
    assert 2 * np.pi * (area * r) @ disk.radial_profile(r) == pytest.approx(moment, rel=1e-8)
    assert disk.radial_range() == pytest.approx((0.6, 9))
    assert disk.radial_profile(9.5) == 0
