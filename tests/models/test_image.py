import contextlib

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.methods import force_method
from tests.support.reference_pixels import build_image_points
from tests.support.scenes import MAS, compute_fourier_sum

rng = np.random.default_rng(2)
U, V = rng.uniform(-100, 100, (2, 40))
WAVEL = np.full(40, 2e-6)
LOG_BRIGHTNESS = rng.normal(size=(7, 10))
IMAGE = vg.Image(LOG_BRIGHTNESS, 0.5, LOG_BRIGHTNESS > -1, dra=3.0, ddec=-1.5, rotation_deg=25.0)


def assert_same_visibilities(actual, expected, tolerance=1e-6):
    assert np.abs(actual.model(U, V, WAVEL) - expected.model(U, V, WAVEL)).max() < tolerance


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.01, 8), st.sampled_from([0.0, 40.0]))
def test_direct_and_table_transforms_match_fourier_sum(rows, columns, scale, corner_excess):
    log_brightness = np.random.default_rng(rows).normal(size=(rows, columns))
    log_brightness[0, 0] += corner_excess  # all the flux in one corner is the table's worst case
    image = vg.Image(log_brightness, scale, rotation_deg=10.0)
    expected = compute_fourier_sum(lambda _: build_image_points(image), U, V, WAVEL)
    for method, tolerance in [("direct", 1e-11), ("table", 1e-6)]:
        with force_method(method):
            assert np.abs(image.model(U, V, WAVEL) - expected).max() < tolerance


def test_brightness_is_the_softmax_over_the_support():
    weight = build_image_points(IMAGE)[2]
    np.testing.assert_allclose(IMAGE.brightness, weight / weight.sum(), rtol=1e-12)
    np.testing.assert_allclose(
        IMAGE.set("log_brightness", LOG_BRIGHTNESS + 1e4).brightness, IMAGE.brightness
    )


def test_from_brightness_floors_the_pixels():
    pixels = vg.Image.from_brightness([[4.0, 0.0], [2.0, 1.0]], 1.0, floor=0.01).brightness
    np.testing.assert_allclose(pixels / pixels.max(), [[1, 0.01], [0.5, 0.25]])
    with pytest.warns(vg.VirgilWarning, match="25.00% of the flux"):
        vg.Image.from_brightness([[4.0, -1.0]], 1.0)


def test_from_model_preserves_visibility_on_rotated_grid():
    model = vg.EllipticalGaussian(3, 0.5, 20, dra=2, ddec=1)
    assert_same_visibilities(vg.Image.from_model(model, 128, 0.125, rotation_deg=50.0), model, 3e-3)
    unrotated_image = vg.Image(LOG_BRIGHTNESS[:, :7], 0.5)
    np.testing.assert_allclose(
        vg.Image.from_model(unrotated_image, 7, 0.5).brightness, unrotated_image.brightness
    )


def test_image_supports_smearing_nesting_and_orbits():
    orbit = vg.KeplerOrbit(100, 10, 0.2, 40, 30, 60, 12.0, t_ref=60000.0)
    subsystem = vg.System(image=vg.Attached(IMAGE, orbit), dra=1.0, flux=3.0)
    scene, times = (
        vg.System(star=vg.PointSource(), inner=subsystem),
        np.resize([60003.0, 60040.0], 40),
    )
    separation, angle = orbit.separation_pa(times)
    east, north = separation * np.sin(np.radians(angle)) + 1, separation * np.cos(np.radians(angle))
    orbit_phase, centre_phase = (
        MAS * (U * (east + x) + V * (north + y)) / WAVEL for x, y in [(0, 0), (3, -1.5)]
    )
    image_visibility = compute_fourier_sum(
        lambda _: build_image_points(IMAGE), U, V, WAVEL
    ) * np.exp(-2j * np.pi * orbit_phase)
    for method in ("direct", "table"):
        with force_method(method):
            actual = vg.smeared_model(scene, U, V, WAVEL, 0.1 * WAVEL, mjd=times)
        assert (
            np.abs(actual - (1 + 3 * image_visibility * np.sinc(0.1 * centre_phase)) / 4).max()
            < 1e-6
        )


def test_to_fits_round_trips_with_correct_wcs(tmp_path):
    path = IMAGE.to_fits(tmp_path / "image.fits", ra=120.0, dec=-60.0)
    loaded_image = vg.Image.from_fits(path)
    assert np.array_equal(loaded_image.support, IMAGE.support)
    assert_same_visibilities(loaded_image, IMAGE, 1e-9)
    ra, dec = WCS(fits.getheader(path)).pixel_to_world_values(*np.mgrid[:7, :10][::-1])
    east, north, _ = build_image_points(IMAGE)
    np.testing.assert_allclose((ra[::-1] - 120) * 0.5 * 3.6e6, east, atol=1e-4)
    np.testing.assert_allclose((dec[::-1] + 60) * 3.6e6, north, atol=1e-4)
    with pytest.raises(vg.VirgilError, match="overwrite"):
        IMAGE.to_fits(path)


PIXELS = np.exp(LOG_BRIGHTNESS)
SKY_AXES = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN"}
PIXEL_SCALE_DEGREES = 0.5 / 3.6e6
FITS_VARIANTS = {
    "one CUNIT": (
        PIXELS[::-1],
        {"CDELT1": -PIXEL_SCALE_DEGREES, "CDELT2": PIXEL_SCALE_DEGREES, "CUNIT1": "DEGREES"},
    ),
    "unit in a comment": (
        PIXELS[::-1],
        SKY_AXES | {"CDELT1": (-0.5, "Milli-arcsecs per pixel"), "CDELT2": 0.5},
    ),
    "radians": (PIXELS[::-1], {"CDELT1": (-0.5 * MAS, "[rad]"), "CDELT2": (0.5 * MAS, "[rad]")}),
    "east right, mas": (
        PIXELS[::-1, ::-1],
        {"CDELT1": 0.5, "CDELT2": 0.5, "CUNIT1": "mas", "CUNIT2": "mas"},
    ),
    "north down, CD": (
        PIXELS,
        SKY_AXES | {"CD1_1": -PIXEL_SCALE_DEGREES, "CD2_2": -PIXEL_SCALE_DEGREES},
    ),
    "dec first": (
        PIXELS.T,
        {
            "CTYPE1": "DEC--TAN",
            "CTYPE2": "RA---TAN",
            "CDELT1": -PIXEL_SCALE_DEGREES,
            "CDELT2": -PIXEL_SCALE_DEGREES,
        },
    ),
    "radio cube": (
        PIXELS[None, None, ::-1],
        SKY_AXES
        | {
            "CDELT1": -PIXEL_SCALE_DEGREES,
            "CDELT2": PIXEL_SCALE_DEGREES,
            "CTYPE3": "FREQ",
            "CTYPE4": "STOKES",
        },
    ),
}


@pytest.mark.parametrize("name", FITS_VARIANTS)
def test_from_fits_reads_header_conventions(name, tmp_path):
    pixels, header = FITS_VARIANTS[name]
    hdu = fits.PrimaryHDU(pixels.astype("f4"))
    hdu.header.update(header)
    hdu.writeto(tmp_path / "a.fits")
    assert_same_visibilities(vg.Image.from_fits(tmp_path / "a.fits"), vg.Image(LOG_BRIGHTNESS, 0.5))


@pytest.mark.parametrize(
    ("pixels", "header", "message"),
    [
        (PIXELS, {}, "pass pixel_scale_mas"),
        (PIXELS, {"CDELT1": 1.0, "CDELT2": 2.0, "CUNIT1": "mas"}, "not square"),
        (
            PIXELS,
            {"CDELT1": -PIXEL_SCALE_DEGREES, "CDELT2": PIXEL_SCALE_DEGREES},
            "no CUNIT1.*pass pixel_scale_mas",
        ),
        (PIXELS, {"CDELT1": -1.0, "CDELT2": 1.0, "CUNIT1": "AU"}, "'AU', which is no angle"),
        (np.ones((3, 2, 2)), {}, "3 planes"),
        (None, {}, "no image"),
    ],
)
def test_from_fits_raises_on_invalid_file(pixels, header, message, tmp_path):
    fits.PrimaryHDU(pixels, fits.Header(header)).writeto(tmp_path / "a.fits")
    with pytest.raises(vg.VirgilError, match=message):
        vg.Image.from_fits(tmp_path / "a.fits")


def test_contest_truth_image_has_expected_chi2(shared_data):
    directory = shared_data / "contest_2004_image"
    truth = vg.Image.from_fits(directory / "2004true.fits", 0.1007)
    data = vg.OIData(
        directory / "contest-2004-obj1.oifits",
        observables=("v2", "cp"),
        closure="independent",
        bandwidth=False,
    )
    model = vg.predict(truth, data)
    v2 = (model["v2"] - data["v2"].value) / data["v2"].error
    cp = ((model["cp"] - data["cp"].value + 180) % 360 - 180) / data["cp"].error
    assert (v2 @ v2 + cp @ cp) / 325 == pytest.approx(1.49, abs=0.05)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: vg.Image(np.zeros(4), 1.0), "2-D array"),
        (lambda: vg.Image(np.zeros((0, 3)), 1.0), "each side"),
        (lambda: vg.Image(LOG_BRIGHTNESS, 0.0), "pixel_scale_mas must be > 0"),
        (lambda: vg.Image(LOG_BRIGHTNESS, 1.0, np.ones((2, 2))), "support has shape"),
        (lambda: vg.Image(LOG_BRIGHTNESS, 1.0, LOG_BRIGHTNESS), "only True and False"),
        (lambda: vg.Image(LOG_BRIGHTNESS, 1.0, LOG_BRIGHTNESS > 99), "at least one pixel"),
        (lambda: vg.Image.from_brightness(0 * LOG_BRIGHTNESS, 1.0), "no positive pixel"),
    ],
)
def test_image_raises_on_invalid_arguments(build, message):
    with pytest.raises(vg.VirgilError, match=message):
        build().model(U, V, WAVEL)


def test_image_floor_adds_no_measurable_flux():
    scene = vg.System(star=vg.PointSource(), rim=vg.ModulatedGaussianRim(8, 2, 40, 0, flux=0.5))
    image = vg.Image.from_brightness(scene.render(513, 51.3), 0.1)
    assert image.model(10.0, 0.0, 2.2e-6) == pytest.approx(scene.model(10.0, 0.0, 2.2e-6), abs=1e-4)


def write_image(**cards):
    header = fits.Header(
        {"CDELT1": -4.848137e-10, "CDELT2": 4.848137e-10, "CRPIX1": 33, "CRPIX2": 33} | cards
    )
    fits.writeto("image.fits", np.asarray(vg.GaussianDisk(0.5).render(65, 6.5)), header)
    return "image.fits"


def test_image_scale_without_cunit_is_not_read_as_degrees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_image()
    with contextlib.suppress(vg.VirgilError):
        assert vg.Image.from_fits(path).pixel_scale_mas == pytest.approx(0.1)


@pytest.mark.filterwarnings("ignore:.*reference pixel is a corner")
def test_reference_pixel_in_a_corner_does_not_offset_the_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = vg.Image.from_fits(write_image(CUNIT1="rad", CUNIT2="rad", CRPIX1=1, CRPIX2=1))
    assert np.hypot(image.dra, image.ddec) < 0.1


def test_pixel_scale_replaces_a_missing_unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = vg.Image.from_fits(write_image(CRPIX1=23), 100 * units.uas)
    assert (image.pixel_scale_mas, image.dra) == pytest.approx((0.1, -1.0))


def test_crval_at_a_corner_is_the_offset_of_that_corner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cards = {"CDELT1": -0.1, "CDELT2": 0.1, "CRVAL1": 4.2, "CRVAL2": -3.2}
    image = vg.Image.from_fits(write_image(CUNIT1="mas", CRPIX1=1, CRPIX2=1, **cards))
    assert (image.dra, image.ddec) == pytest.approx((1.0, 0.0), abs=1e-6)


def test_to_fits_round_trips_phase_centre_in_corner(tmp_path):
    image = vg.Image(LOG_BRIGHTNESS, 0.5, dra=-2.25, ddec=1.5)
    assert fits.getval(image.to_fits(tmp_path / "a.fits"), "CRPIX1") == 1
    assert_same_visibilities(vg.Image.from_fits(tmp_path / "a.fits"), image)


def test_fit_increases_flux_of_floored_pixels():
    truth = vg.System(a=vg.GaussianDisk(0.6), b=vg.GaussianDisk(0.5, 0.25, 5, -4))
    data = vg.simulate(truth, vg.vlti(["small", "large"], hour_angles=[-3, -1, 1, 3]), seed=1)
    start = vg.Image.from_model(truth.a, 80, 0.2)
    offsets = 0.2 * (39.5 - np.arange(80))
    is_companion = np.hypot(offsets - 5, offsets[:, None] + 4) < 2
    assert start.brightness[is_companion].sum() < 1e-9
    result = vg.fit(start, vg.image_priors(start), data, regularizers=[vg.TSV(1e3)])
    assert result.chi2 < sum(data.counts.values())
    assert result.model.brightness[is_companion].sum() > 0.1


def test_get_start_respects_per_pixel_bounds():
    image = vg.Image.from_brightness([[1.0, 0.0]], 1.0)
    log_brightness = image.log_brightness
    posterior = vg.Posterior(
        image, {"log_brightness": vg.dist.Uniform(log_brightness - 1, log_brightness + 1)}
    )
    assert np.array_equal(posterior.start_values, log_brightness.ravel())
