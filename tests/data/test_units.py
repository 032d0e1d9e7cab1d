"""Flux units, and astropy Quantities in data, selections and layouts."""

import astropy.units as u
import numpy as np
import pytest
from astropy.time import Time

import virgil as vg
from tests.support.synthetic_oifits import WAVEL, assert_data_equal, build_hdus, make_night
from virgil import OIData, VirgilError

SOURCE = vg.PointSource(vg.BlackBody(1, 1500, 3.5e-6))
CHANNELS = np.linspace(3, 4, 5) * u.um
SPECTRUM = CHANNELS.value**-5 / np.expm1(14387.77 / (CHANNELS.value * 1500)) * u.W / u.m**3


@pytest.mark.parametrize("name", ["flux", "vis_re"])
@pytest.mark.parametrize(
    "unit", ["mJy", "W / (m2 um)", "W / m2", "ph / (s m2 um)", "ph / (s m2 Hz)"]
)
def test_predict_matches_spectrum_in_any_flux_unit(name, unit, tmp_path):
    value = SPECTRUM.to(unit, u.spectral_density(CHANNELS))
    columns = dict(wavel=CHANNELS, value=value, error=0.01 * value)
    data = OIData.from_arrays(**{name: columns | ({} if name == "flux" else dict(u=9, v=0))})
    noise = "quoted" if name == "flux" else vg.Noise(total_flux=value[2].value)
    for copy in (data, OIData(data.write(tmp_path / "a.fits"), observables=name)):
        assert vg.predict(SOURCE, copy, noise=noise)[name] == pytest.approx(value.value, rel=1e-5)


def test_from_uv_table_uses_jansky_for_multiple_frequencies(tmp_path):
    frequency = CHANNELS.to_value("Hz", u.spectral()) / 300
    rows = np.c_[np.full((5, 2), 1e5), (frequency / frequency[2]) ** 2, np.zeros(5), [9] * 5]
    np.savetxt(tmp_path / "uv.txt", np.c_[rows, frequency], header="u v Re Im weight freq")
    data = OIData.from_uv_table(tmp_path / "uv.txt", units="lambda")
    rayleigh_jeans = vg.PointSource(vg.PowerLaw(1, -4, 1e-3))
    predicted = vg.predict(rayleigh_jeans, data, noise=vg.Noise(total_flux=1.0))
    assert predicted["vis_re"] == pytest.approx(data["vis_re"].value)


def make_correlated_fluxes(unit, **options):
    tables = make_night(**options)
    tables["OI_VIS"].meta["AMPTYP"] = "correlated flux"
    hdus = build_hdus(tables)
    hdus["OI_VIS"].columns["VISAMP"].unit = unit
    return hdus


def test_oidata_converts_correlated_fluxes_to_one_unit():
    files = [make_correlated_fluxes("Jy"), make_correlated_fluxes("mJy", mjd=(60001.1, 60001.2))]
    first, second = OIData(files, observables="visamp")["visamp"].value.reshape(2, -1)
    np.testing.assert_allclose(second, first / 1000)
    files[1] = make_correlated_fluxes("ADU", mjd=(60001.1,))
    with pytest.raises(VirgilError, match="cannot share one total flux"):
        OIData(files, observables="visamp")


def test_oidata_notes_counts_unless_flux_unit_is_set():
    hdus = make_correlated_fluxes("ADU")
    assert "(ADU), so it is taken as uncalibrated" in str(OIData(hdus, observables="visamp"))
    data = OIData(hdus, observables="visamp", flux_unit=u.Jy)
    assert "uncalibrated" not in str(data)
    assert data.with_errors(visamp=5 * u.mJy)["visamp"].error == pytest.approx(0.005)
    with pytest.raises(VirgilError, match="flux_unit must be a flux density"):
        OIData(hdus, flux_unit="m")


def test_from_arrays_accepts_quantities():
    floats = dict(u=[30, 80], v=0, wavel=2e-6, band=1e-8, value=[90, 45], error=1, mjd=6e4)
    quantities = dict(u=[0.03, 0.08] * u.km, v=0 * u.m, wavel=2 * u.um, band=10 * u.nm)
    quantities |= dict(value=[np.pi / 2, np.pi / 4] * u.rad, error=60 * u.arcmin)
    quantities["mjd"] = Time(6e4, format="mjd")
    assert_data_equal(OIData.from_arrays(visphi=quantities), OIData.from_arrays(visphi=floats))
    with pytest.raises(VirgilError, match="v2: u must be convertible to m"):
        OIData.from_arrays(v2=floats | {"u": [1, 2] * u.s})


def test_select_and_with_errors_accept_quantities():
    data = OIData(build_hdus(make_night()))
    expected = data.select(
        wavel=(1.55e-6, None), baseline=(None, 80), mjd=(60000.15, None), max_error={"cp": 0.04}
    )
    criteria = dict(baseline=(None, 0.08 * u.km), max_error={"cp": 2.4 * u.arcmin})
    criteria["mjd"] = (Time(60000.15, format="mjd"), None)
    for window in [(1.55 * u.um, None), [1.55, 2] * u.um, (None, 193 * u.THz), [99, 193] * u.THz]:
        assert_data_equal(data.select(wavel=window, **criteria), expected)
    floored_data = data.with_errors(floor={"cp": 0.1 * u.rad}, relative_floor=50 * u.percent)
    assert floored_data["cp"].error == pytest.approx(np.degrees(0.1))
    assert floored_data["v2"].error == pytest.approx(data["v2"].value / 2)


@pytest.mark.parametrize("hour_angles", [[-15, 30] * u.deg, [-60, 120] * u.min])
def test_vlti_accepts_quantities(hour_angles):
    expected = vg.vlti("small", -45, ra=90, hour_angles=[-1, 2], wavel=WAVEL, errors={"cp": 2})
    options = dict(ra=6 * u.hourangle, dates=Time(6e4, format="mjd"), hour_angles=hour_angles)
    options |= dict(wavel=WAVEL.astype(float) * 1e6 * u.um, errors={"cp": 120 * u.arcmin})
    assert_data_equal(vg.vlti("small", -np.pi / 4 * u.rad, **options), expected)
