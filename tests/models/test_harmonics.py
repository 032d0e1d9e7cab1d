import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import virgil as vg
from virgil import harmonics

FAST_SETTINGS = settings(max_examples=30, derandomize=True, deadline=None)
THETA = np.linspace(0, 2 * np.pi, 500)


def build_latent_strategy(max_magnitude):
    return st.lists(st.complex_numbers(max_magnitude=max_magnitude), min_size=1, max_size=5).map(
        np.array
    )


@FAST_SETTINGS
@given(build_latent_strategy(30))
def test_positive_form_is_non_negative(w):
    image = vg.Harmonics(w=w).image_harmonics()
    assert np.min(2 * np.polyval(image[::-1], np.exp(1j * THETA)).real - 1) > -1e-12


@FAST_SETTINGS
@given(build_latent_strategy(0.8))
def test_positive_form_is_unique_and_minimum_phase(w):
    k = harmonics.reflection_coefficients(w.real, w.imag)
    h, pattern = harmonics.step_up(k), vg.Harmonics(w=w)
    assert np.abs(np.roots(h)).max(initial=0) < 1  # the reciprocals of h's roots
    assert harmonics.step_down(h)[0] == pytest.approx(k, abs=1e-12)
    assert harmonics.image_harmonics_from_h(h) == pytest.approx(pattern.image_harmonics())
    round_trip = pattern.convert("linear").convert("positive")
    assert round_trip.re + 1j * round_trip.im == pytest.approx(w, abs=1e-4)


def test_spectral_factor_is_invariant_under_root_reflection():
    roots = np.array([1.5j, -2.0, 1.2 + 0.7j])
    reflected_roots = np.array([1 / roots[0].conj(), *roots[1:]])
    h, reflected_h = np.poly(1 / roots), np.poly(1 / reflected_roots)
    image = harmonics.image_harmonics_from_h(reflected_h)
    assert image == pytest.approx(harmonics.image_harmonics_from_h(h))
    assert harmonics.spectral_factor(image) == pytest.approx(h)
    assert harmonics.step_down(reflected_h)[1]


@pytest.mark.filterwarnings("ignore:the pattern's minimum is zero")
@pytest.mark.parametrize(
    "pattern", [vg.Harmonics(1.0), vg.Harmonics([0, 0.6], [0, 0.8]), vg.VonMises(4, 30)]
)
def test_convert_represents_every_positive_pattern(pattern):
    actual = pattern.convert("positive").image_harmonics()
    assert actual == pytest.approx(pattern.image_harmonics(), abs=1e-6)


def test_convert_raises_on_negative_pattern():
    with pytest.raises(vg.VirgilError, match=r"minimum is -0\.2"):
        vg.Harmonics(1.2).convert("positive")


def test_small_latents_approximate_image_harmonics():
    w = 1e-4 * np.array([1 + 2j, -1j, 0.5])
    assert vg.Harmonics(w=w).image_harmonics() == pytest.approx([1, *w], abs=1e-7)


@pytest.mark.parametrize("kappa", [0.0, 0.01, 3.0, 500.0, 2e4])
def test_von_mises_harmonics_peak_at_theta0(kappa):
    image = vg.VonMises(kappa, 40).image_harmonics()
    m = np.arange(image.size + 1)
    expected = special.ive(m, kappa) / special.i0e(kappa) * np.exp(-1j * m * np.radians(40))
    assert np.append(image, 0) == pytest.approx(expected, abs=2e-9)
    assert vg.VonMises(kappa, 40, degree=1).image_harmonics() == pytest.approx(
        expected[:2], abs=1e-10
    )


@pytest.mark.parametrize("kind", ["rim", "cone"])
def test_legacy_conversion_round_trips(kind):
    pattern = harmonics.from_legacy([0.4, 0.2], [100, 20], 75, kind)
    amplitudes, angles = harmonics.to_legacy(pattern.convert("positive"), 75, kind)
    assert amplitudes == pytest.approx([0.4, 0.2])
    assert np.exp(1j * np.radians([1, 2] * (angles - [100, 20]))) == pytest.approx([1, 1])
    coefficients = getattr(harmonics, f"{kind}_coefficients")([0.4, 0.2], [100, 20], 75)
    assert np.array_equal(coefficients, [pattern.c, pattern.s])


def test_image_harmonics_requires_radii_for_radial_functions():
    pattern = vg.Harmonics([vg.RadialLinear(0.1, 0.1)], [0.0, vg.RadialPower(0.2, 2, 2)])
    expected = np.array([[1, 1], [0.1, 0.15], [-0.025j, -0.1j]])
    assert pattern.image_harmonics([1, 2]) == pytest.approx(expected)
    assert pattern.paths()[:2] == ["c.0.value", "c.0.slope"]
    with pytest.raises(vg.VirgilError, match="r is required"):
        pattern.image_harmonics()


def test_empty_harmonics_match_uniform_ring():
    ring = vg.MultipoleDisk(vg.GaussianRing(3, 1))
    assert vg.Harmonics().image_harmonics() == [1]
    assert ring.set("harmonics", vg.Harmonics()).model(40, 9, 2e-6) == ring.model(40, 9, 2e-6)


@pytest.mark.parametrize("degree", [1, 4, 5])
def test_positive_series_gradient_matches_finite_differences(degree):
    latents = np.random.default_rng(degree).normal(size=(2, degree, 3))
    harmonics = vg.Harmonics(degree=degree, prior=vg.MultipoleKernel(2, 1, 0.6, n=3), z=latents)
    disk = vg.MultipoleDisk(vg.GaussianRing(3, 0.5), harmonics, inc=30, n_r=12)
    data = vg.simulate(disk, vg.vlti("medium"))
    posterior = vg.Posterior(disk, vg.gp_priors(disk), data, noise="quoted")
    point, steps = posterior.start + 0.05, 1e-6 * np.eye(posterior.ndim)
    expected = [(posterior(point + step) - posterior(point - step)) / 2e-6 for step in steps]
    gradient = posterior.value_and_grad(point)[1]
    assert gradient == pytest.approx(expected, abs=1e-6 * np.linalg.norm(expected))
