import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.reference_pixels import build_flared_points, compute_pixel_offsets
from tests.support.scenes import compute_fourier_sum
from virgil import dist

U, V = np.random.default_rng(1).uniform(-100, 100, (2, 6))
WAVEL = np.full(6, 1.6e-6)
RING = dict(radius=6.0, fwhm=2.0, inc=50.0, pa=30.0)

PHASE_FUNCTIONS = st.one_of(
    st.tuples(st.just(vg.FlaredDiskHG), st.floats(-0.8, 0.9)),
    st.tuples(st.just(vg.FlaredDiskGaussian), st.floats(8, 180)),
    st.tuples(st.just(vg.FlaredDiskPowerLaw), st.floats(0, 20)),
)
GEOMETRIES = st.fixed_dictionaries(
    {
        "radius": st.floats(3, 10),
        "fwhm": st.floats(1, 5),
        "inc": st.floats(-85, 85),
        "pa": st.floats(0, 360),
        "skew": st.floats(-3, 3),
        "aspect": st.floats(-0.3, 0.3),
        "flaring": st.floats(0.8, 1.6),
        "symmetric": st.floats(0, 0.1),
    }
)


def compute_max_error(disk, sky):
    return np.abs(disk.model(U, V, WAVEL) - compute_fourier_sum(lambda _: sky, U, V, WAVEL)).max()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(PHASE_FUNCTIONS, GEOMETRIES)
def test_flared_disk_matches_integral_and_pixel_sum(phase_function, geometry):
    disk = phase_function[0](phase_function[1], **geometry)
    assert compute_max_error(disk, build_flared_points(disk)) < 1e-6
    pixel_disk = phase_function[0](phase_function[1], **geometry, pixel_scale_mas=0.4)
    assert compute_max_error(pixel_disk, build_flared_points(pixel_disk, npix=160)) < 1e-6


def test_npix_without_pixel_scale_covers_disk():
    integrated_disk, pixel_disk = (
        vg.FlaredDiskHG(0.4, **RING, aspect=0.2, npix=n) for n in (None, 96)
    )
    assert np.abs(integrated_disk.model(U, V, WAVEL) - pixel_disk.model(U, V, WAVEL)).max() < 1e-6


def test_asymmetry_and_height_shift_centroid_in_opposite_directions():
    def compute_near_side_centroid(g, aspect):
        image = vg.FlaredDiskHG(g, **RING | {"pa": 0.0}, aspect=aspect).render(64, 30.0)
        return np.sum(image * compute_pixel_offsets(image.shape, 30 / 64)[0])

    assert compute_near_side_centroid(0.0, 0.0) == pytest.approx(0, abs=1e-9)
    assert compute_near_side_centroid(0.5, 0.0) > 1
    assert compute_near_side_centroid(0.0, 0.2) < -0.3


def test_fit_recovers_flared_disk():
    truth = vg.System(star=vg.PointSource(), disk=vg.FlaredDiskHG(0.4, **RING, flux=0.5))
    data = vg.simulate(truth, vg.vlti(wavel=[1.6e-6, 2.2e-6]), seed=0)
    priors = {"disk.g": dist.Uniform(0, 0.9), "disk.radius": dist.Uniform(3, 9)}
    result = vg.fit(truth.set(list(priors), [0.3, 5.7]), priors, data, starts=1)
    for path in priors:
        assert abs(result.values[path] - truth.get(path)) < 4 * result.errors[path] < 0.2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"npix": 32, "pixel_scale_mas": 0.3}, "cuts off the disc"),
        ({"npix": 63, "pixel_scale_mas": 0.5}, "npix must be even"),
        ({"npix": 10**6}, "npix must be even"),
        ({"pixel_scale_mas": -1.0}, "pixel_scale_mas must be > 0"),
        ({"inc": 90.0}, "edge-on"),
        ({"g": 1.0}, r"g must be in \(-1, 1\)"),
        ({"fwhm": 0.0}, "fwhm must be > 0, got 0"),
        ({"fwhm": 1e-4}, "too narrow"),
    ],
)
def test_flared_disk_raises_on_invalid_parameters(changes, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.FlaredDiskHG(**{"g": 0.3} | RING | changes).model(U, V, WAVEL)
