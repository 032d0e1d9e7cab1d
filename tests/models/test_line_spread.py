"""The instrument's line spread, against brute-force convolutions of the coherent flux."""

import itertools

import numpy as np
import pytest

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.reference_lines import (
    BRACKETT_GAMMA,
    ReferenceDisk,
    average_over_channels,
    predict_visibilities,
)
from tests.support.scenes import MAS

OBSERVABLES = ["visamp", "visphi", "flux"]


def make_layout(pitch, count, line_spread, **options):
    wavel = BRACKETT_GAMMA + pitch * (np.arange(count) - count / 2 + 0.3)
    return vg.vlti(
        hour_angles=0, wavel=wavel, line_spread=line_spread, observables=OBSERVABLES, **options
    )


LAYOUTS = {
    "high resolution": lambda: make_layout(2.6e-10, 24, 5.4e-10),
    "binned": lambda: make_layout(2.6e-10, 24, 5.4e-10).bin_channels(4),
    "medium resolution": lambda: make_layout(2.2e-9, 6, 4.4e-9),
    "low resolution": lambda: make_layout(4e-8, 3, 1e-7),
    "top hat": lambda: make_layout(8e-10, 8, 0),
}


def compute_edges(data, line_steps=40):
    """Return wavelengths that resolve the response of `data`, and lines within 4 nm of Brγ."""
    table = data["visamp"]
    margin = 3 * table.band.max()
    low, high = table.wavel.min() - margin, table.wavel.max() + margin
    edges = np.linspace(low, high, int(2 * (high - low) / table.band.min()))
    return np.union1d(edges, BRACKETT_GAMMA + np.linspace(-4e-9, 4e-9, line_steps + 1))


def compute_phasor(u, v, wavel, dra, ddec):
    return np.exp(-2j * np.pi * MAS / wavel * (u * dra + v * ddec))


def check_against_convolution(scene, data, compute_coherent_flux, edges, tolerance):
    expected, totals = average_over_channels(compute_coherent_flux, data, edges)
    assert np.abs(predict_visibilities(scene, data) - expected).max() < tolerance
    fluxes = vg.predict(scene, data.with_continuum_degree(0))["flux"]
    expected_fluxes = totals[np.unique(data["visamp"].wavel, return_index=True)[1]]
    actual_fluxes = fluxes[np.unique(data["flux"].wavel, return_index=True)[1]]
    ratios = actual_fluxes / expected_fluxes
    assert np.ptp(ratios) < tolerance * ratios.mean()


def compute_gaussian_line(wavel):
    return 0.2 + np.exp(-4 * np.log(2) * ((wavel - BRACKETT_GAMMA) / 6e-10) ** 2)


NODES = BRACKETT_GAMMA + 2e-10 * np.array([-7, -2, 0, 1, 9]), [0.2, 0.9, 0.1, 1.5, 0.3]
SPECTRA = {
    "line": (
        lambda: vg.Sum(continuum=0.2, line=vg.GaussianLine(1.0, BRACKETT_GAMMA, 6e-10)),
        compute_gaussian_line,
    ),
    "table": (lambda: vg.TabulatedSpectrum(*NODES), lambda wavel: np.interp(wavel, *NODES)),
    "expression": (lambda: compute_gaussian_line(vg.WAVELENGTH), compute_gaussian_line),
}


@pytest.mark.parametrize(
    ("spectrum", "layout"),
    [*itertools.product(["line", "table"], LAYOUTS), ("expression", "high resolution")],
)
def test_spectrum_matches_brute_force_convolution(spectrum, layout):
    data, (make_spectrum, compute_flux) = LAYOUTS[layout](), SPECTRA[spectrum]
    scene = vg.System(star=vg.GaussianDisk(0.5), comp=vg.PointSource(make_spectrum(), 12, -5))

    def compute_coherent_flux(u, v, wavel):
        star = np.exp(-2 * (np.pi * 0.5 * MAS / wavel * np.hypot(u, v)) ** 2)
        return star + compute_flux(wavel) * compute_phasor(u, v, wavel, 12, -5)

    check_against_convolution(scene, data, compute_coherent_flux, compute_edges(data), 1e-5)


def test_smooth_scene_keeps_the_top_hat():
    scene = vg.System(star=vg.UniformDisk(1), comp=vg.PointSource(vg.PowerLaw(0.3, -2), 12, -5))
    data = LAYOUTS["low resolution"]()
    expected = predict_visibilities(scene, data.with_line_spread(0))
    assert np.array_equal(predict_visibilities(scene, data), expected)


def make_disk(**changes):
    fields = {"inc": 55, "pa": 200, "v_sys": 20, "v_0": 30, "v_inf": 30, "dra": 3, "ddec": -1}
    profile = vg.RadialPowerLaw(0.4, 2.5, -2)
    return vg.LineDisk(profile, BRACKETT_GAMMA, 2e-9, 250, 0.4, 60, **fields | changes)


def make_nested_scene(disk):
    """A nested `System` divides the line by its own total flux."""
    inner = vg.System(star=vg.PointSource(), gas=disk, flux=0.7)
    return vg.System(inner=inner, comp=vg.PointSource(0.5, -2, 1))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_nested", [False, True])
def test_line_disk_matches_brute_force_convolution(layout, is_nested):
    data, disk = LAYOUTS[layout](), make_disk()
    points = ReferenceDisk(disk, shape=(2, 48))
    scene = vg.System(star=vg.PointSource(), gas=disk, comp=vg.PointSource(0.5, -2, 1))

    def compute_coherent_flux(u, v, wavel):
        inner = 1 + points.compute_coherent_flux(u, v, wavel)
        if is_nested:
            inner *= 0.7 / inner[-1].real
        return inner + 0.5 * compute_phasor(u, v, wavel, -2, 1)

    scene = make_nested_scene(disk) if is_nested else scene
    edges = compute_edges(data, line_steps=20)
    check_against_convolution(scene, data, compute_coherent_flux, edges, 3e-6)


GRADIENT_SCENES = {
    "disc": lambda: vg.System(
        star=vg.UniformDisk(0.8, flux=vg.Sum(c=1.0, line=vg.GaussianLine(-0.3, 2.166e-6, 2e-9))),
        gas=make_disk(v_inf=80, gamma=0.8, harmonics=vg.VonMises(0.5, 40)).set(
            "profile.r_in", vg.Reference("gas.r_in")
        ),
    ),
    "nested disc": lambda: make_nested_scene(make_disk()),
}


@pytest.mark.parametrize("layout", ["high resolution", "top hat"])
@pytest.mark.parametrize("name", GRADIENT_SCENES)
def test_gradient_with_line_spread_matches_finite_differences(name, layout):
    scene = GRADIENT_SCENES[name]()
    priors = {
        path: vg.dist.Normal(value, 1e-10 if path.endswith("wavel") else 0.05 * abs(value))
        for path, value in scene.parameters().items()
        if isinstance(value, float) and value != 0
    }
    noise = vg.Noise(wavel_scale=vg.dist.Normal(1, 0.01))
    posterior = vg.Posterior(scene, priors, vg.simulate(scene, LAYOUTS[layout]()), noise=noise)
    assert compute_gradient_error(posterior, posterior.start) < 1e-5
