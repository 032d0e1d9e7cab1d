"""Continuum degrees, tellurics, flux calibration and velocity frames of a data set."""

import pickle

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import EarthLocation, SkyCoord
from astropy.io import fits
from astropy.time import Time
from astropy.utils import iers
from scipy.special import ndtr

import virgil as vg

WAVELENGTHS = 2.14e-6 + 2.5e-10 * np.arange(200)


@pytest.fixture(scope="module")
def night():
    observables = ["v2", "cp", "t3amp", "visamp", "visphi", "flux"]
    return vg.vlti(hour_angles=0, wavel=WAVELENGTHS, observables=observables, line_spread=5e-10)


@pytest.fixture(scope="module")
def omi_leo_path(shared_data):
    return next((shared_data / "omi_leo").glob("GRAVI.2022-02-28*"))


def get_degrees(data):
    return {name: int(data[name].degree.max()) for name in data if hasattr(data[name], "degree")}


def test_default_degree_follows_the_span(omi_leo_path):
    data = vg.OIData(omi_leo_path, observables=["visphi", "flux"])
    assert get_degrees(data) == {"visphi": 2, "flux": 20}
    assert get_degrees(data.select(wavel=(2.14e-6, 2.19e-6))) == {"visphi": 1, "flux": 4}
    assert get_degrees(data.select(wavel=(2.165e-6, 2.167e-6))) == {"visphi": 1, "flux": 1}
    assert "continuum degree: visphi 2, flux 20" in str(data)


def test_differential_options_survive_writing_and_storage(night, tmp_path):
    data = night.to_differential(["v2", "cp"]).with_continuum_degree({"v2": 4, "visphi": 0})
    expected = {"v2": 4, "cp": 1, "visamp": 0, "visphi": 0, "flux": 4}
    for copy in (
        data,
        pickle.loads(pickle.dumps(data)),
        vg.OIData(data.write(tmp_path / "a.fits"), observables="all"),
    ):
        assert get_degrees(copy) == expected
        assert copy["v2"].kind.all() and copy["cp"].kind.all()
        assert get_degrees(copy.select(wavel=(None, 2.155e-6)).bin_channels(2))["flux"] == 2


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("with_continuum_degree", [{"v2": 1}], "v2 is absolute"),
        ("with_continuum_degree", [21], "from 0 to 20"),
        ("with_continuum_degree", [1.5], "integer"),
        ("to_differential", ["flux"], "flux units"),
        ("to_differential", ["vis_re"], "no vis_re"),
        ("with_velocity_frame", ["heliocentric"], "barycentric"),
        ("with_tellurics", [[2.15e-6, 2.2e-6], [1, 1]], "covers"),
        ("with_tellurics", [[2.1, 2.2], [1, 1]], "wavel"),
        ("with_tellurics", [[2.1e-6, 2.2e-6], [90, 95]], "from 0 to 1"),
        ("with_tellurics", [[2.1e-6, 2.2e-6], [1]], "equal lengths"),
    ],
)
def test_methods_raise_on_invalid_arguments(night, method, arguments, message):
    with pytest.raises(vg.VirgilError, match=message):
        getattr(night, method)(*arguments)


def test_tellurics_table_divides_flux_and_error(omi_leo_path, tmp_path):
    data = vg.OIData(omi_leo_path, observables="flux")
    raw = vg.OIData(omi_leo_path, observables="flux", tellurics=False)["flux"]
    table = fits.getdata(omi_leo_path, "TELLURICS")
    transmission = table["TELL_TRANS"][np.searchsorted(table["EFF_WAVE"], raw.wavel - 1e-11)]
    np.testing.assert_allclose(data["flux"].value, raw.value / transmission)
    np.testing.assert_allclose(data["flux"].error, raw.error / transmission)
    assert "TELL_TRANS" in str(data)
    copy = vg.OIData(data.write(tmp_path / "corrected.fits"))["flux"]
    assert copy.is_corrected.all()
    np.testing.assert_allclose(copy.value, data["flux"].value)


def test_corrected_wavelengths_are_used_on_request(omi_leo_path, shared_data):
    data = vg.OIData(omi_leo_path, observables=["v2", "flux"], telluric_wavelengths=True)
    assert np.isin(data.wavelengths, fits.getdata(omi_leo_path, "TELLURICS")["CORR_WAVE"]).all()
    assert data["flux"].is_corrected.all()
    with pytest.raises(vg.VirgilError, match="requires a TELLURICS table"):
        vg.OIData(shared_data / "ax_cir", telluric_wavelengths=True)


@pytest.mark.parametrize("fwhm", [5e-10, 0])
def test_fine_template_is_averaged_over_the_line_spread(night, fwhm):
    wavel, sigma = np.arange(2.13e-6, 2.2e-6, 2e-12), 2e-11
    transmission = 1 - 0.8 * np.exp(-0.5 * ((wavel - 2.16505e-6) / sigma) ** 2)
    table = night.with_line_spread(fwhm).with_tellurics(wavel * u.m, transmission)["flux"]
    offset, width = table.wavel - 2.16505e-6, np.hypot(sigma, fwhm / np.sqrt(8 * np.log(2)))
    if fwhm:
        profile = sigma / width * np.exp(-0.5 * (offset / width) ** 2)
    else:
        area = ndtr((offset + 2.5e-10) / sigma) - ndtr((offset - 2.5e-10) / sigma)
        profile = area * np.sqrt(2 * np.pi) * sigma / 5e-10
    np.testing.assert_allclose(table.transmission, 1 - 0.8 * profile, atol=1e-3)


def test_template_on_the_data_channels_is_unchanged(night):
    transmission = np.random.default_rng(0).uniform(0.5, 1, WAVELENGTHS.size)
    table = night.with_tellurics(WAVELENGTHS, transmission)["flux"]
    np.testing.assert_allclose(table.transmission[:200], transmission, atol=1e-4)


def test_matisse_flux_copied_to_each_telescope_is_one_spectrum_in_jansky(shared_data):
    data = vg.OIData(sorted((shared_data / "as209_matisse").glob("*.fits")), observables="flux")
    assert len(set(data["flux"].row)) == 3 and "read as Jy" in str(data)
    assert set(data.tables()["observables"]["flux"]["flux_exponent"]) == {2}
    counts = vg.OIData(next((shared_data / "hd179218").glob("*2021-05-28*")), observables="flux")
    assert "read as Jy" not in str(counts)


def test_barycentric_velocity_matches_astropy():
    rng, site = np.random.default_rng(0), EarthLocation(1946409.971, -5467660.106, -2642728.4, u.m)
    for ra, dec in rng.uniform([0, -70], [360, 10], (3, 2)):
        data = vg.vlti(
            declination=dec, ra=ra, dates=rng.uniform(55000, 59000, 3), hour_angles=[-2, 3]
        )
        with iers.conf.set_temp("auto_download", False):
            expected = SkyCoord(ra, dec, unit="deg").radial_velocity_correction(
                obstime=Time(data.epochs, format="mjd"), location=site
            )
        # astropy adds 4.7 m/s for the observer's time dilation.
        np.testing.assert_allclose(
            data.barycentric_velocities, expected.to_value("km/s"), atol=0.008
        )


def test_velocity_frame_is_stored_and_needs_coordinates(night):
    data = vg.vlti(ra=100.0, hour_angles=0)
    for frame in ("barycentric", "topocentric"):
        assert pickle.loads(pickle.dumps(data.with_velocity_frame(frame))).velocity_frame == frame
    assert night.velocity_frame == "topocentric"
    with pytest.raises(vg.VirgilError, match="the target's coordinates"):
        _ = night.barycentric_velocities
