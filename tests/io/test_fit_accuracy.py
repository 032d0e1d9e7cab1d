"""Valid OIFITS files that would silently bias a fit if they were misinterpreted."""

import shutil
from itertools import combinations

import numpy as np
import pytest
from astropy.io import fits

import virgil as vg
from virgil.dist import Uniform

STAR, STAR_PRIORS = vg.UniformDisk(1.0), {"diam": Uniform(0, 5)}
BINARY = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.05, 1.0, -0.7))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_and_open(data, name="night.fits"):
    data.write(name)
    return fits.open(name)


def count_independent_phases(source):
    result = vg.fit(BINARY, {"comp.flux": Uniform(0, 1)}, vg.OIData(source), noise="quoted")
    return result.chi2_by_observable["cp"].points


def test_oidata_reads_zipped_files_with_invalid_target_ids(shared_data):
    data = vg.OIData(sorted(shared_data.glob("hd210763/*.fits")))
    assert "210763" in data.target and len(np.unique(data["v2"].mjd.round())) == 11


@pytest.mark.parametrize("observable", ["flux", "visamp"])
def test_fit_recovers_temperature_from_fluxes_in_jansky(shared_data, observable):
    hdus = fits.open(min(shared_data.glob("fs_cma/2018*")))
    wavel = hdus["OI_WAVELENGTH"].data["EFF_WAVE"].astype(float)
    flux_jy = 1e-14 * wavel**-3 / np.expm1(1.438777e-2 / (wavel * 1500))
    table, value, error = {
        "flux": (hdus["OI_FLUX"], "FLUXDATA", "FLUXERR"),
        "visamp": (hdus["OI_VIS"], "VISAMP", "VISAMPERR"),
    }[observable]
    hdus["OI_VIS"].header["AMPTYP"], hdus["OI_FLUX"].header["CALSTAT"] = "correlated flux", "C"
    table.columns[value].unit = table.columns[error].unit = "Jy"
    table.data[value][:], table.data[error][:] = flux_jy, 0.02 * flux_jy
    scene, priors = (
        vg.PointSource(vg.BlackBody(1, 1500, 3.5e-6)),
        {"flux.temperature": Uniform(200, 5000)},
    )
    result = vg.fit(scene, priors, vg.OIData(hdus, observables=observable))
    assert result.values["flux.temperature"] == pytest.approx(1500, abs=15)


@pytest.mark.parametrize("error, flagged_count", [(0.002 * np.geomspace(1, 6, 30), 0), (0.002, 4)])
def test_bin_channels_is_unbiased_for_unequal_weights(error, flagged_count):
    star, wavel, length = (
        vg.UniformDisk(2.0),
        np.linspace(1.5e-6, 1.8e-6, 30),
        np.linspace(30, 130, 18),
    )
    value = abs(star.model(length[:, None], 0.0, wavel)) ** 2
    flag = np.zeros(value.shape, bool)
    flag[1:, :flagged_count] = True
    columns = {
        "u": length,
        "v": 0 * length,
        "wavel": wavel,
        "value": value,
        "error": error,
        "flag": flag,
    }
    result = vg.fit(
        star, STAR_PRIORS, vg.OIData.from_arrays(v2=columns).bin_channels(5), noise="quoted"
    )
    assert abs(result.values["diam"] - 2) < result.errors["diam"]


def test_target_excludes_a_neighbour_with_another_catalogue_number():
    for name, diam, offset in (("HD128620", 8.5, 0), ("HD128621", 6.0, 4)):
        layout = vg.vlti(
            "small", declination=-60.83 + offset / 3600, ra=219.9, dates=60000 + offset
        )
        hdus = write_and_open(vg.simulate(vg.UniformDisk(diam), layout), f"{name}.tmp")
        hdus["OI_TARGET"].data["TARGET"][0] = name
        hdus.writeto(f"{name}.fits")
    assert vg.OIData("HD*.fits", target="HD128620").counts == vg.OIData("HD128620.fits").counts


def test_oidata_prefers_calibrated_product(shared_data):
    source = min(shared_data.glob("omi_leo/*.fits"))
    shutil.copyfile(source, "calibrated.fits")
    hdus = fits.open(source)
    hdus[0].header["HIERARCH ESO PRO CATG"] = "SINGLE_SCI_VIS"
    for hdu in hdus:
        if hdu.name == "OI_VIS2":
            hdu.data["VIS2DATA"] *= 0.85
    hdus.writeto("raw.fits", output_verify="ignore")
    assert np.array_equal(vg.OIData("*.fits")["v2"].value, vg.OIData("calibrated.fits")["v2"].value)


def test_oidata_drops_repeated_measurements():
    simulated_data = vg.simulate(STAR, vg.vlti(hour_angles=[-1, 0, 1]))
    simulated_data.write("night.fits")
    for index in range(3):
        simulated_data.take_frames([index]).write(f"exposure{index}.fits")
    assert vg.OIData("*.fits").counts == simulated_data.counts


def test_oidata_correlates_closure_phases_without_station_indices():
    hdus = write_and_open(vg.simulate(BINARY, vg.chara(hour_angles=[-1, 1], observables=["cp"])))
    hdus["OI_T3"].data["STA_INDEX"] = 0
    assert count_independent_phases(hdus) == count_independent_phases("night.fits")


def test_oidata_treats_repeated_wavelengths_as_independent():
    layout = vg.chara(hour_angles=[0], wavel=2e-6 * (1 + 1e-6 * np.arange(9)), observables=["cp"])
    hdus = write_and_open(vg.simulate(BINARY, layout))
    hdus["OI_WAVELENGTH"].data["EFF_WAVE"] = 2e-6
    assert count_independent_phases(hdus) == 90


@pytest.mark.parametrize("period", [6, 1])
def test_oidata_reads_oi_corr_block_shared_by_frames(period):
    simulated_data = vg.simulate(STAR, vg.vlti(hour_angles=[-1, 0, 1], observables=["v2"]))
    hdus, channel_count = write_and_open(simulated_data), len(simulated_data.wavelengths)
    blocks = 1 + np.arange(6 * channel_count).reshape(6, -1)
    pairs = np.array([pair for block in blocks for pair in combinations(block, 2)])
    columns = [
        fits.Column("IINDX", "J", array=pairs[:, 0]),
        fits.Column("JINDX", "J", array=pairs[:, 1]),
    ]
    columns.append(fits.Column("CORR", "D", array=np.full(len(pairs), 0.3)))
    hdus.append(fits.BinTableHDU.from_columns(columns, name="OI_CORR"))
    hdus["OI_CORR"].header.update(CORRNAME="BLOCK", NDATA=blocks.size, OI_REVN=1)
    index = fits.Column(
        "CORRINDX_VIS2DATA", "J", array=1 + channel_count * (np.arange(18) % period)
    )
    hdus["OI_VIS2"] = fits.BinTableHDU.from_columns(
        hdus["OI_VIS2"].columns + index, header=hdus["OI_VIS2"].header
    )
    hdus["OI_VIS2"].header["CORRNAME"] = "BLOCK"
    data = vg.OIData(hdus)
    assert data.counts == simulated_data.counts and vg.model_loglike(STAR, data) != pytest.approx(
        vg.model_loglike(STAR, simulated_data)
    )


def test_oidata_reclassifies_visamp_that_contradicts_v2():
    star = vg.UniformDisk(0.25)
    hdus = write_and_open(vg.simulate(star, vg.chara(observables=["v2", "visamp"])))
    for hdu in hdus:
        if "INSNAME" in hdu.header:
            hdu.header["INSNAME"] = "MIRCX"
    del hdus["OI_VIS"].header["AMPTYP"]
    hdus["OI_VIS"].data["VISAMP"] *= 0.57
    result = vg.fit(star, STAR_PRIORS, vg.OIData(hdus, observables="all"), noise="quoted")
    assert result.values["diam"] == pytest.approx(0.25, abs=0.01)


def test_phiorder_sets_the_degree_of_the_marginalised_polynomial():
    wavel = np.linspace(2.15e-6, 2.18e-6, 60)
    scene = vg.System(
        star=vg.PointSource(), gas=vg.PointSource(vg.GaussianLine(0.5, 2.166e-6, 8e-9), 0.2, 0)
    )
    layout = vg.vlti(wavel=wavel, observables=["visphi"], errors={"visphi": 0.5}, hour_angles=[0])
    hdus = write_and_open(vg.simulate(scene, layout, noise=None))
    hdus["OI_VIS"].header["PHIORDER"] = 2
    for phases in hdus["OI_VIS"].data["VISPHI"]:
        phases -= np.polynomial.Polynomial.fit(1 / wavel, phases, 2)(1 / wavel)
    result = vg.fit(scene, {"gas.dra": Uniform(-1, 1)}, vg.OIData(hdus))
    assert result.values["gas.dra"] == pytest.approx(0.2, abs=0.005)


def test_oidata_expands_glob_in_directory_with_brackets(tmp_path):
    (tmp_path / "night[1]").mkdir()
    vg.vlti().write("night[1]/a.fits")
    assert vg.OIData("night[1]/*.fits").counts == vg.vlti().counts
