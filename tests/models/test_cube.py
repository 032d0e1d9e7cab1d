"""`ImageCube` against brute-force sums, and the FITS layouts of radiative-transfer codes."""

import numpy as np
import pytest
from astropy import constants, units
from astropy.io import fits
from astropy.table import Table

import virgil as vg
from tests.support.gradients import compute_gradient_error
from tests.support.scenes import MAS
from tests.support.scenes.cubes import CUBE, get_pixel_offsets, interpolate_planes
from virgil import dist
from virgil.cli.run_file import read_run_file

from .test_smearing import draw_baselines, predict_visibilities, sum_over_channels

PIXELS = np.random.default_rng(1).random((3, 6, 8))
"""As a file with North up and East left stores them."""
WAVEL = np.array([2e-6, 3e-6, 4e-6])
SKY_CARDS = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CRPIX1": 4.5, "CRPIX2": 3.5}
SKY_CARDS |= {"CDELT1": -0.5 / 3.6e6, "CDELT2": 0.5 / 3.6e6}
SPEED_OF_LIGHT = constants.c.value


def draw_cube(rng):
    count, shape = rng.choice([1, 2, 7, 40]), rng.integers(1, 12, 2)
    planes = rng.random((count, *shape)) ** 4 * rng.random((count, 1, 1))
    planes[1::5] = 0
    wavel, scale = np.sort(rng.uniform(1.8e-6, 2.5e-6, count)), 10 ** rng.uniform(-1.5, 0.8)
    return vg.ImageCube(planes, wavel, scale, 0.5, *rng.normal(0, 3, 2), rng.uniform(0, 360))


@pytest.mark.parametrize("seed", range(12))
def test_cube_matches_brute_force_sum_with_and_without_smearing(seed):
    rng = np.random.default_rng(seed)
    cube, (u, v) = draw_cube(rng), draw_baselines(rng, 130, 4)
    scene, (east, north) = vg.System(a=vg.PointSource(0.2), b=cube), get_pixel_offsets(cube)
    paths = MAS * (u * east.ravel() + v * north.ravel())

    def compute_fluxes(w):
        images = 0.5 * interpolate_planes(cube.brightness, cube.wavel, w).reshape(len(w), -1)
        phasors = np.exp(-2j * np.pi * paths[:, None] / w[:, None])
        return 0.2 + (images * phasors).sum(axis=-1), 0.2 + images.sum(axis=-1)

    wavel = np.linspace(1.75e-6, 2.55e-6, 5)
    assert np.abs(scene.model(u, v, wavel) - np.divide(*compute_fluxes(wavel))).max() < 1e-7
    band = np.full(5, rng.choice([2e-8, 1.5e-7]))
    expected = sum_over_channels(compute_fluxes, wavel, band, cube.wavel, 4)
    assert np.abs(predict_visibilities(scene, u, v, wavel, band) - expected).max() < 1e-6


def test_cube_gradient_matches_finite_differences_beyond_the_nyquist_frequency():
    scene = vg.System(star=vg.PointSource(), cube=CUBE.set("pixel_scale_mas", 4.0))
    data = vg.simulate(scene, vg.vlti("large", hour_angles=[0], resolving_power=30))
    names = "pixel_scale_mas", "rotation_deg", "dra", "flux"
    priors = {f"cube.{name}": dist.Normal(scene.cube.get(name), 0.005) for name in names}
    posterior = vg.Posterior(scene, priors, data)
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_fit_recovers_scale_and_rotation_and_the_run_is_saved(tmp_path):
    data = vg.simulate(CUBE, vg.vlti(hour_angles=[-2, 0, 2]), seed=1)
    priors = {"pixel_scale_mas": dist.LogUniform(0.1, 2), "rotation_deg": dist.Angle()}
    best = vg.fit(CUBE.set(list(priors), [0.2, 200]), priors, data)
    for path in priors:
        assert abs(best.values[path] - CUBE.get(path)) < 4 * best.errors[path]
    assert best.model.brightness is CUBE.brightness
    assert vg.load(vg.save(best, tmp_path / "fit.nc")).model == best.model


def test_cube_spectrum_is_the_sum_of_its_planes():
    cube = vg.ImageCube(PIXELS[::-1] * units.Jy, WAVEL[::-1], 0.5, flux=2.0)
    predicted = vg.predict(cube, vg.Photometry(WAVEL, np.ones(3), 1.0))["photometry"]
    np.testing.assert_allclose(predicted, 2 * PIXELS.sum(axis=(1, 2)), rtol=1e-12)


def write_cube(path, pixels, cards, *extensions):
    fits.HDUList([fits.PrimaryHDU(pixels, fits.Header(cards)), *extensions]).writeto(path)
    return path


def convert_pixels(unit, wavel):
    """Return `PIXELS` in `unit` as W m⁻² µm⁻¹, with row 0 North."""
    density = units.spectral_density(wavel[:, None, None] * units.m)
    return (PIXELS[:, ::-1] * units.Unit(unit)).to_value("W / (m2 um)", density)


def assert_cube_equals(cube, brightness, wavel):
    np.testing.assert_allclose(cube.wavel, wavel, rtol=1e-9)
    np.testing.assert_allclose(cube.brightness, brightness, rtol=1e-8)
    grid = cube.pixel_scale_mas, cube.dra, cube.ddec, cube.rotation_deg
    assert grid == pytest.approx((0.5, 0, 0, 0), abs=1e-9)


def test_from_fits_reads_radmc3d_frequency_cube(tmp_path):
    cards = SKY_CARDS | {"CUNIT1": "     DEG", "CUNIT2": "     DEG", "BUNIT": "JY/PIXEL"}
    cards |= {"CTYPE3": "FREQ-LSR", "CUNIT3": "      HZ", "CRVAL3": 1.5e14, "CDELT3": -2e13}
    cards |= {"CRPIX3": 1.0, "CTYPE4": "STOKES", "CRVAL4": 1.0, "CRPIX4": 1.0, "CDELT4": 1.0}
    path = write_cube(tmp_path / "image.fits", np.stack([PIXELS, -PIXELS]), cards)
    wavel = SPEED_OF_LIGHT / np.array([1.5e14, 1.3e14, 1.1e14])
    assert_cube_equals(vg.ImageCube.from_fits(path), convert_pixels("Jy", wavel), wavel)


def test_from_fits_joins_mcfost_images_and_selects_an_inclination(tmp_path):
    paths = []
    for plane, wavel in zip(PIXELS, WAVEL, strict=True):
        pixels = np.ones((8, 2, 1, 6, 8))
        pixels[0, 1, 0] = plane
        cards = SKY_CARDS | {"BUNIT": "W.m-2.pixel-1", "WAVE": 1e6 * wavel, "FLUX_1": "I"}
        paths.insert(0, write_cube(tmp_path / f"{wavel}.fits.gz", pixels, cards))
    cube = vg.ImageCube.from_fits(paths, index=1)
    assert_cube_equals(cube, convert_pixels("W / m2", WAVEL), WAVEL)
    with pytest.raises(vg.VirgilError, match=r"index must select .* lengths \[2\]"):
        vg.ImageCube.from_fits(paths)


def test_from_fits_reads_oimodeler_cubes_and_warns_on_zero_based_axis(tmp_path):
    cards = {"CDELT1": 0.5 * MAS, "CDELT2": 0.5 * MAS, "CUNIT1": "rad", "CUNIT2": "rad"}
    cards |= {"CRVAL3": 2e-6, "CDELT3": 1e-6, "CRPIX3": 1, "CRPIX1": 4, "CRPIX2": 3}
    cube = vg.ImageCube.from_fits(write_cube(tmp_path / "a.fits", PIXELS, cards))
    assert_cube_equals(cube, PIXELS[:, ::-1, ::-1], WAVEL)
    path = write_cube(tmp_path / "b.fits", PIXELS, cards | {"CRPIX3": 0, "CUNIT3": "M"})
    with pytest.warns(vg.VirgilWarning, match="count planes from 0"):
        assert vg.ImageCube.from_fits(path) == cube


def test_from_fits_reads_a_wavelength_table_and_surface_brightness(tmp_path):
    wavel = np.array([1.6e-6, 2.2e-6, 10e-6])
    table = fits.BinTableHDU(Table({"WAVELENGTH": 1e6 * wavel * units.um}))
    path = write_cube(tmp_path / "cube.fits", PIXELS, SKY_CARDS | {"BUNIT": "MJy/sr"}, table)
    expected = convert_pixels("MJy", wavel) * (0.5 * MAS) ** 2
    assert_cube_equals(vg.ImageCube.from_fits(path), expected, wavel)
    cube = vg.ImageCube.from_fits(path, wavel=WAVEL, unit="mJy")
    assert_cube_equals(cube, convert_pixels("mJy", WAVEL), WAVEL)


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        (
            {"CTYPE3": "WAVE-LOG", "CUNIT3": "um", "CRVAL3": 2.0, "CDELT3": 0.2},
            2e-6 * np.exp([0, 0.1, 0.2]),
        ),
        (
            {"CTYPE3": "VOPT", "CUNIT3": "km/s", "CRVAL3": 0.0, "CDELT3": 50.0, "RESTWAV": 2e-6},
            2e-6 * (1 + np.array([0, 5e4, 1e5]) / SPEED_OF_LIGHT),
        ),
    ],
)
def test_from_fits_reads_standard_spectral_axes(tmp_path, cards, expected):
    path = write_cube(tmp_path / "cube.fits", PIXELS, SKY_CARDS | cards | {"CRPIX3": 1.0})
    assert_cube_equals(vg.ImageCube.from_fits(path), PIXELS[:, ::-1], expected)


@pytest.mark.parametrize(
    ("cards", "options", "message"),
    [
        ({}, {}, "no spectral WCS .* pass wavel"),
        ({"CRVAL3": 2.0, "CDELT3": 1.0}, {}, "CUNIT3 is '', which is not a wavelength"),
        ({"CRVAL3": 2.0, "CUNIT3": "um"}, {}, "no CDELT3"),
        ({}, {"wavel": WAVEL[:2]}, "2 values, but the cube has 3 planes"),
        ({"BUNIT": "JY/BEAM"}, {"wavel": WAVEL}, "per pixel or per solid angle.*Jy / beam"),
    ],
)
def test_from_fits_raises_on_ambiguous_file(tmp_path, cards, options, message):
    path = write_cube(tmp_path / "cube.fits", PIXELS, SKY_CARDS | cards)
    with pytest.raises(vg.VirgilError, match=message):
        vg.ImageCube.from_fits(path, **options)


def test_cube_raises_on_invalid_planes_and_warns_on_negative_pixels():
    with pytest.raises(vg.VirgilError, match=r"shape \(2, rows, columns\)"):
        vg.ImageCube(PIXELS, WAVEL[:2], 0.5)
    with pytest.raises(vg.VirgilError, match="no positive pixel"):
        vg.ImageCube(0 * PIXELS, WAVEL, 0.5)
    with pytest.warns(vg.VirgilWarning, match="Negative pixels"):
        assert vg.ImageCube(PIXELS - 0.1, WAVEL, 0.5).brightness.min() == 0


def test_run_file_reads_a_cube_a_template_and_photometry(tmp_path):
    write_cube(tmp_path / "cube.fits", PIXELS, SKY_CARDS | {"BUNIT": "Jy"})
    (tmp_path / "template.txt").write_text("1.0 2.0\n5.0 4.0\n")
    (tmp_path / "sed.txt").write_text("2.0 50.0 1.0\n3.0 60.0 1.0\n")
    (tmp_path / "run.toml").write_text(
        """
        [scene]
        type = "ImageCube"
        file = "cube.fits"
        wavel = [2e-6, 3e-6, 4e-6]
        flux = { type = "TabulatedSpectrum", file = "template.txt", wavel_unit = "um" }
        [priors]
        "flux.scale" = { type = "Uniform", low = 0, high = 5 }
        [[photometry]]
        file = "sed.txt"
        wavel_unit = "um"
        unit = "Jy"
        errors = { relative_floor = 0.1 }
        [[photometry]]
        wavel = [3e-6]
        flux = [55]
        error = 2
        filters = [{ type = "TabulatedSpectrum", file = "template.txt", wavel_unit = "um" }]
        """
    )
    problem = read_run_file(tmp_path / "run.toml").problem
    from_file, inline = problem["data"]
    assert list(from_file.error) == [5, 6] and inline.filters[0] == problem["scene"].flux
    expected = PIXELS.sum(axis=(1, 2))[:2] * [2.5, 3]
    np.testing.assert_allclose(vg.predict(problem["scene"], from_file)["photometry"], expected)
