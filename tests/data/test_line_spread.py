"""The line spread of a data set: its defaults, its overrides, and what preserves it."""

import pickle

import astropy.units as u
import numpy as np
import pytest

import virgil as vg

WAVELENGTHS = 2.16e-6 + 2.5e-10 * np.arange(24)


@pytest.fixture(scope="module")
def gaussian_data():
    return vg.vlti(hour_angles=0, wavel=WAVELENGTHS, line_spread=5e-10)


@pytest.mark.parametrize(
    ("path", "channel_count"),
    [
        ("zoo/gravity_hd100453.fits", 2),
        ("zoo/gravity_iras17216.fits", 2),
        ("zoo/amber_alpha_col.fits", 2),
        ("zoo/matisse_mwc297_corrflux.fits", 5),
        ("zoo/matisse_as209_n_band.fits", 7.5),
        ("zoo/mircx_mwc480.oifits", 0),
        ("ax_cir/AXCir.oifits", 0),
    ],
)
def test_default_spread_is_the_resolution_element(shared_data, path, channel_count):
    data = vg.OIData(shared_data / path)
    table = data[data.observables[0]]
    pitch = np.median(np.diff(table.wavel[table.row == table.row[0]]))
    assert np.median(table.spread) / pitch == pytest.approx(channel_count, rel=0.1)


def test_spread_survives_selection_simulation_and_storage(gaussian_data, tmp_path):
    for data in (
        gaussian_data.select(wavel=(2.162e-6, None)),
        gaussian_data.take_frames([0, 0]),
        gaussian_data.bin_channels(4),
        vg.simulate(vg.UniformDisk(1.0), gaussian_data),
        pickle.loads(pickle.dumps(gaussian_data)),
        vg.OIData(gaussian_data.write(tmp_path / "channels.fits")),
        vg.OIData(gaussian_data.bin_channels(4).write(tmp_path / "bins.fits")),
    ):
        for name in data:
            np.testing.assert_allclose(data[name].spread, 5e-10, rtol=1e-6)


def test_written_top_hats_stay_top_hats(tmp_path):
    data = vg.vlti(hour_angles=0, wavel=WAVELENGTHS, resolving_power=2000)
    assert not vg.OIData(data.write(tmp_path / "top_hats.fits"))["v2"].spread.any()


def test_with_line_spread_sets_both_widths(gaussian_data):
    table = gaussian_data.with_line_spread(0.3 * u.nm)["v2"]
    np.testing.assert_allclose([table.spread, table.band], 3e-10)
    table = gaussian_data.with_line_spread(resolving_power=3000)["cp"]
    np.testing.assert_allclose(table.spread, table.wavel / 3000)
    table = gaussian_data.with_bandwidth(resolving_power=3000)["cp"]
    np.testing.assert_allclose(table.spread, table.wavel / 3000)
    table = gaussian_data.with_line_spread(0)["v2"]
    assert not table.spread.any()
    np.testing.assert_allclose(table.band, 5e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"fwhm": -1e-9}, "positive"),
        ({"fwhm": 0.5}, "in metres"),
        ({"resolving_power": 0}, "positive"),
    ],
)
def test_with_line_spread_raises_on_invalid_width(gaussian_data, arguments, message):
    with pytest.raises(vg.VirgilError, match=message):
        gaussian_data.with_line_spread(**arguments)
