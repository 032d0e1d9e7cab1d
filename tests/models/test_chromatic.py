"""Shapes that depend on wavelength or time, against closed forms and brute-force averages."""

import numpy as np
import pytest
from scipy.special import j0, jv

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.scenes import MAS
from virgil import MJD, WAVELENGTH, Parameter, dist

LAWS = {
    "power": lambda wavel: (wavel / 2e-6) ** 1.3,
    "piecewise": lambda wavel: np.interp(wavel, [1.9e-6, 2.11e-6, 2.5e-6], [0.9, 1.1, 1.0]),
    "kink": lambda wavel: 1 + np.abs(wavel / 2.23e-6 - 1),
    "line": lambda wavel: 1 + 0.5 * np.exp(-(((wavel - 2.166e-6) / 3e-9) ** 2)),
}
KINKS = {"piecewise": 2.11e-6, "kink": 2.23e-6}


def compute_rim(q, size):
    return j0(np.pi * q * size) * np.exp(-((np.pi * q * 0.8) ** 2) / np.log(16))


def compute_darkened_disk(q, size):
    """I = μ^alpha, with alpha = size / 20."""
    from scipy.special import gamma

    order, x = size / 40 + 1, np.pi * q * size
    return gamma(order + 1) * jv(order, x) / (x / 2) ** order


SHAPES = {
    "rim": (lambda size: vg.ModulatedGaussianRim(size, 0.8, 0, 0), compute_rim),
    "disk": (lambda size: vg.PowerLawLimbDarkenedDisk(size, size / 20), compute_darkened_disk),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("law", LAWS)
def test_chromatic_shape_matches_closed_form(law, shape):
    rng, (build, compute) = np.random.default_rng(1), SHAPES[shape]
    for size, high in zip(rng.uniform(1, 25, 4), (2.4e-6, 2.4e-6, 2.4e-6, 12e-6), strict=True):
        wavel = np.geomspace(2e-6, high, 400)
        u, v = rng.uniform(-90, 90, (2, wavel.size))
        expected = compute(np.hypot(u, v) * MAS / wavel, size * LAWS[law](wavel))
        assert (
            np.abs(build(size * LAWS[law](WAVELENGTH)).model(u, v, wavel) - expected).max() < 1e-6
        )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("law", "channel_count"),
    [("power", 5), ("power", 60), ("power", 240), ("line", 60), ("piecewise", 5), ("kink", 5)],
)
def test_channel_average_matches_brute_force(law, channel_count, shape):
    (build, compute), wavel = SHAPES[shape], np.linspace(2.05e-6, 2.35e-6, channel_count)
    layout = vg.vlti(hour_angles=[0.5], wavel=wavel)
    scene = vg.System(
        a=build(6 * LAWS[law](WAVELENGTH)),
        b=vg.PointSource(0.3 * LAWS[law](WAVELENGTH), 9 * LAWS[law](WAVELENGTH)),
    )
    table = layout["v2"]
    nodes = table.wavel + table.band * ((np.arange(1500) + 0.5) / 1500 - 0.5)[:, None]
    values, scale = LAWS[law](nodes), MAS / nodes
    coherent_flux = compute(np.hypot(table.u, table.v) * scale, 6 * values) + 0.3 * values * np.exp(
        -2j * np.pi * table.u * scale * 9 * values
    )
    expected = np.abs(coherent_flux.mean(axis=0) / (1 + 0.3 * values).mean(axis=0)) ** 2
    # The quadrature of the one channel that contains a shape's kink converges slowly.
    has_kink = np.abs(table.wavel - KINKS.get(law, 0)) < table.band / 2
    errors = np.abs(vg.predict(scene, layout)["v2"] - expected)
    assert np.all(errors < np.where(has_kink, 1e-3, 2e-6))


def test_gradient_with_many_channels_matches_finite_differences():
    law = (WAVELENGTH / 2e-6) ** Parameter("index", 0.0)
    scene = vg.System(
        a=vg.ModulatedGaussianRim(6 * law, law, 40, 20, dra=law),
        b=vg.PowerLawLimbDarkenedDisk(2 * law, 0.2 * law, ddec=law),
    )
    data = vg.simulate(scene, vg.vlti(hour_angles=[0], wavel=np.linspace(2e-6, 2.4e-6, 40)))
    noise = vg.Noise(wavel_scale=dist.Normal(1, 0.01))
    priors = {
        "index": dist.Normal(0, 0.3),
        "a.inc": dist.Normal(40, 1),
        "b.flux": dist.Normal(1, 0.1),
    }
    posterior = vg.Posterior(scene, priors, data, noise=noise)
    for offset in (0, 0.5):
        assert compute_gradient_error(posterior, posterior.start + offset, step=1e-4) < 1e-6


def test_time_varying_flux_matches_snapshots():
    scene = vg.System(
        a=vg.UniformDisk(1 + (MJD - 60000) / 10), b=vg.PointSource(0.3 + 0.2 * np.sin(MJD), 4, 2)
    )
    layout = vg.vlti(hour_angles=[0], dates=[60000, 60001, 60004])
    predicted = vg.predict(scene, layout)
    for name in ("v2", "cp"):
        for mjd in np.unique(layout[name].mjd):
            rows = layout[name].mjd == mjd
            expected = vg.predict(scene.at(mjd), layout)[name][rows]
            np.testing.assert_allclose(predicted[name][rows], expected, atol=1e-6)


@pytest.mark.parametrize("fwhm", [2e-9, 1e-10])
def test_line_narrower_than_channels_matches_gaussian_line(fwhm):
    offset = (WAVELENGTH - 2.166e-6) / fwhm
    expression = 0.2 + 30 * np.exp(-np.log(16) * offset**2)
    spectrum = vg.Sum(continuum=0.2, line=vg.GaussianLine(30, 2.166e-6, fwhm))
    layout = vg.vlti(hour_angles=[0], wavel=np.linspace(2.05e-6, 2.35e-6, 5))
    actual, expected = (
        vg.predict(vg.System(a=vg.UniformDisk(1), b=vg.PointSource(flux, 4, 2)), layout)["v2"]
        for flux in (expression, spectrum)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)
