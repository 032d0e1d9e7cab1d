"""Visibilities and images of the basic components and their compositions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import virgil as vg
from tests.support.scenes import MAS

FAST_SETTINGS = settings(max_examples=40, derandomize=True, deadline=None)
U, V = np.random.default_rng(1).uniform(-130, 130, (2, 40))
OFFSETS, SIZES, ANGLES = st.floats(-30, 30), st.floats(0, 30), st.floats(-720, 720)


def build_binary():
    return vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(vg.PowerLaw(0.1, 1), 6, -28))


@pytest.mark.parametrize(
    "scene",
    [
        vg.UniformDisk(-1),
        vg.PointSource(-0.1),
        vg.LimbDarkenedDisk(1, [1.5]),
        vg.System(a=vg.PointSource(), b=vg.GaussianDisk(-1)),
    ],
    ids=repr,
)
def test_unphysical_reason_reports_unphysical_scene(scene):
    assert not scene.is_physical()
    assert scene.unphysical_reason()


def test_render_puts_east_left_and_north_up():
    image = vg.PointSource(dra=2, ddec=4).render(11, 11.0)
    assert image[5 - 4, 5 - 2] == pytest.approx(1)


def test_model_broadcasts_arguments():
    assert build_binary().model(U[:, None], V[:, None], [1.6e-6, 2e-6, 3e-6]).shape == (40, 3)
    assert build_binary().model([], [], 2e-6).shape == (0,)


@FAST_SETTINGS
@given(st.floats(0.01, 200), st.floats(-1.5, 20))
def test_power_law_disk_matches_bessel_function(diam, alpha):
    x, order = np.pi * diam * MAS * np.hypot(U, V) / 1.6e-6, 1 + alpha / 2
    expected = special.gamma(order + 1) * special.jv(order, x) * (2 / x) ** order
    actual = vg.PowerLawLimbDarkenedDisk(diam, alpha).model(U, V, 1.6e-6)
    assert np.abs(actual - expected).max() < 1e-9


@FAST_SETTINGS
@given(SIZES, st.floats(0, 5), OFFSETS, OFFSETS, ANGLES)
def test_rotated_matches_rotated_baselines(size, flux, dra, ddec, angle):
    scene = vg.System(a=vg.EllipticalGaussian(size, 0.4, 20), b=vg.UniformDisk(1, flux, dra, ddec))
    s, c = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    rotated_visibility = vg.Rotated(scene, angle).model(U, V, 2e-6)
    assert rotated_visibility == pytest.approx(
        scene.model(c * U - s * V, s * U + c * V, 2e-6), abs=1e-10
    )
    assert rotated_visibility == pytest.approx(
        vg.Rotated(scene, angle).model(-U, -V, 2e-6).conj(), abs=1e-12
    )
    assert np.abs(rotated_visibility).max() <= 1 + 1e-12


@FAST_SETTINGS
@given(st.floats(0.01, 5), OFFSETS, OFFSETS)
def test_nested_system_adds_offsets_and_scales_fluxes(flux, dra, ddec):
    pair = vg.System(a=vg.PointSource(3, 1, 0), b=vg.GaussianDisk(1), flux=flux, dra=dra, ddec=ddec)
    flat_system = vg.System(
        star=vg.PointSource(),
        a=vg.PointSource(0.75 * flux, dra + 1, ddec),
        b=vg.GaussianDisk(1, 0.25 * flux, dra, ddec),
    )
    nested_system = vg.System(star=vg.PointSource(), pair=pair)
    actual, expected = (vg.smeared_model(s, U, V, 2e-6, 5e-8) for s in (nested_system, flat_system))
    assert actual == pytest.approx(expected, abs=1e-12)
