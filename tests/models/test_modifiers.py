"""`Inclined` and `Blurred` against their formulae, around every kind of source."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

import virgil as vg
from tests.models.test_smearing import draw_baselines, predict_visibilities, sum_over_channels
from tests.support.methods import force_method
from tests.support.scenes import MAS, collect_cases, compute_fourier_sum
from tests.support.scenes.basic import FWHM_PER_SIGMA

# A `Reference` is a path from the root of a scene, which a modifier would change.
CASES = {name: case for name, case in collect_cases().items() if name != "expression_polar_binary"}
U, V = np.random.default_rng(0).uniform(-100, 100, (2, 24))
U[0] = V[0] = 0
WAVEL = np.resize([1.55e-6, 1.75e-6, 2.2e-6], 24)
RING = vg.MultipoleDisk(vg.ThinRing(4.0))


def compute_blur_factor(u, v, wavel, fwhm, fraction):
    x = np.pi * fwhm * np.hypot(u, v) * MAS / wavel
    return (1 - fraction) * np.exp(-(x**2) / (4 * np.log(2))) + fraction * np.exp(-x / np.sqrt(3))


def deproject_baselines(u, v, inc, pa):
    s, c = np.sin(np.radians(pa)), np.cos(np.radians(pa))
    along, across = u * s + v * c, (u * c - v * s) * np.cos(np.radians(inc))
    return along * s + across * c, along * c - across * s


def add_random_modifiers(rng, source, mjd=None):
    """Return `source` inside two blurs and two inclinations, and a function for its visibility."""
    scene, layers = source, []
    for _ in range(2):
        fwhm, fraction = 10 ** rng.uniform(-1, 0.3), rng.uniform(0.1, 1)
        inc, pa = rng.uniform(0, 180, 2)
        scene = vg.Inclined(vg.Blurred(scene, fwhm, fraction), inc, pa)
        layers.insert(0, (fwhm, fraction, inc, pa))

    def compute_visibility(u, v, wavel):
        factor = 1.0
        for fwhm, fraction, inc, pa in layers:
            u, v = deproject_baselines(u, v, inc, pa)
            factor = factor * compute_blur_factor(u, v, wavel, fwhm, fraction)
        return factor * source.model(u, v, wavel, mjd=mjd)

    return scene, compute_visibility


@pytest.mark.parametrize("name", CASES)
def test_nested_modifiers_match_formula_around_every_scene(name):
    case = CASES[name]
    scene, compute_visibility = add_random_modifiers(
        np.random.default_rng(len(name)), case.scene, case.mjd
    )
    expected = compute_visibility(U, V, WAVEL)
    assert np.abs(scene.model(U, V, WAVEL, mjd=case.mjd) - expected).max() < 1e-6


@pytest.mark.parametrize(
    "source",
    [
        vg.PointSource(),
        vg.System(a=vg.UniformDisk(15), b=vg.PointSource(vg.PowerLaw(0.4, 3), 30, -12)),
        vg.GravityDarkenedStar(5, 0.9, 60, 20, t_pole=7000),
        vg.TemperatureDisk(1.0, 12.0, 1500, -0.5, 40, 70),
        vg.Crescent(14, 13.5, 0.7, 0.5, 40),
        vg.ArchimedeanSpiral(9, 1.6, 1.0, 30, 40, 100, 0.3),
    ],
    ids=lambda source: type(source).__name__,
)
def test_smeared_modifiers_match_channel_average(source):
    rng, wavel, band = np.random.default_rng(1), np.array([1.6e-6, 2.2e-6]), np.array([1e-7, 3e-7])
    scene, _ = add_random_modifiers(rng, source)
    u, v = draw_baselines(rng, 120, count=6)

    def compute_fluxes(samples):
        flux = np.ones_like(samples)
        if isinstance(source, vg.System):
            flux += 0.4 * (samples / 1.65e-6) ** 3
        if isinstance(source, vg.GravityDarkenedStar | vg.TemperatureDisk):
            flux = predict_spectrum(source, samples)
        return flux * scene.model(u, v, samples), flux

    expected = sum_over_channels(compute_fluxes, wavel, band, interval_count=3)
    with force_method("table"):
        assert np.abs(predict_visibilities(scene, u, v, wavel, band) - expected).max() < 1e-5


def predict_spectrum(source, wavel):
    """Return the flux of `source`, from its dilution by an over-resolved one of unit flux."""
    fraction = vg.System(a=source, b=vg.Resolved()).model(1e-4, 0, wavel).real
    return fraction / (1 - fraction)


def test_smearing_accepts_blur_of_any_width():
    scene = vg.System(star=vg.PointSource(), halo=vg.Blurred(vg.PointSource(), 1e5, 0.5))
    u, v = draw_baselines(np.random.default_rng(0), 120)
    actual = predict_visibilities(scene, u, v, np.array([2e-6]), np.array([4e-7]))
    assert np.abs(actual - 0.5).max() < 1e-6


@pytest.mark.parametrize(
    "source",
    [RING, vg.UniformDisk(9, dra=2), vg.GravityDarkenedStar(9, 0.9, 60, 20)],
    ids=lambda source: type(source).__name__,
)
@pytest.mark.parametrize("fraction", [0.0, 0.6])
def test_rendered_blur_matches_convolution(source, fraction):
    npix, fov, fwhm = 81, 27.0, 3.0
    radius = np.hypot(*np.mgrid[1 - 3 * npix : 3 * npix, 1 - 3 * npix : 3 * npix]) * fov / npix / 3
    sigma, scale = fwhm / FWHM_PER_SIGMA, fwhm / np.sqrt(12)
    kernel = (1 - fraction) * np.exp(-((radius / sigma) ** 2) / 2) / sigma**2
    kernel += fraction * scale / (scale**2 + radius**2) ** 1.5
    expected = fftconvolve(source.render(3 * npix, fov), kernel, "same")[1::3, 1::3]
    actual = vg.Blurred(source, fwhm, fraction).render(npix, fov)
    assert np.abs(actual - expected / expected.sum()).max() < 0.02 * actual.max()


@pytest.mark.parametrize(
    "name, inc",
    [(name, 65) for name, case in CASES.items() if case.fov]
    + [(name, 90) for name in ("polynomial limb", "crescent", "narrow arc", "Planck rotator")],
)
def test_inclined_model_matches_transform_of_rendered_image(name, inc):
    case, npix, wavel = CASES[name], 81, 1.75e-6
    scene = vg.Inclined(case.scene, inc, 90 if inc == 90 else 35)
    image = scene.render(npix, case.fov, wavel=wavel, mjd=case.mjd)
    axis = ((npix - 1) / 2 - np.arange(npix)) * case.fov / npix
    u, v = 0.04 * npix / case.fov * wavel / MAS / np.hypot(U, V).max() * np.array([U, V])
    expected = compute_fourier_sum(lambda _: (axis, axis[:, None], image), u, v, np.full(24, wavel))
    assert np.abs(scene.model(u, v, wavel, mjd=case.mjd) - expected).max() < 0.02


def test_modifiers_keep_resolved_flux_resolved():
    scene = vg.System(star=vg.PointSource(), halo=vg.Resolved())
    assert vg.Inclined(vg.Blurred(scene, 0, 0.5), 90, 0).model(50, 0, 2e-6) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "component, bind",
    [
        (vg.Inclined(vg.Blurred(RING, 1, 0.4), 50, 20), {"inc": "inc", "pa": "node_pa"}),
        (vg.Inclined(vg.Crescent(3, 1, 0.5), 50, 20), {"pa": "line_pa"}),
        (vg.Crescent(3, 1, 0.5, dra=1), {"pa": "towards_primary"}),
        (vg.ArchimedeanSpiral(3, 1.5, 1), {"pa": "line_pa", "inc": "inc", "node": "node_pa"}),
        (vg.ArchimedeanSpiral(3, 1.5, 1, inc=40), {"pa": "line_pa", "node": "line_pa"}),
    ],
)
def test_attached_shape_matches_its_snapshots(component, bind):
    scene = vg.Attached(component, vg.KeplerOrbit(30, 4, 0.3, 55, 40, 110, 6), bind=bind)
    dates = np.array([1.0, 9.0, 22.0])
    expected = [scene.at(mjd).model(U, V, WAVEL) for mjd in dates]
    assert np.abs(scene.model(U, V, WAVEL, mjd=dates[:, None]) - expected).max() < 1e-6


@pytest.mark.parametrize(
    "scene, message",
    [
        (vg.Blurred(RING, -1), "fwhm must be >= 0"),
        (vg.Blurred(RING, 1, 1.2), r"lorentzian_fraction must be in \[0, 1\]"),
    ],
)
def test_model_raises_on_invalid_blur(scene, message):
    with pytest.raises(vg.VirgilError, match=message):
        scene.model(10, 0, 2e-6)
