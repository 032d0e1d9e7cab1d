"""The OIFITS conventions of instrument pipelines and other software."""

import bz2
import lzma
import zipfile

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import vstack
from typer.testing import CliRunner

import virgil as vg
from tests.support.synthetic_oifits import (
    assert_data_equal,
    build_hdus,
    get_correlated_values,
    make_night,
)
from virgil import OIData, VirgilError, VirgilWarning
from virgil.cli import app

BINARY = vg.System(star=vg.PointSource(), comp=vg.PointSource(0.3, 4.0, -2.0))


def test_oidata_decompresses_archives(tmp_path):
    build_hdus(make_night()).writeto(tmp_path / "uncompressed")
    content = (tmp_path / "uncompressed").read_bytes()
    (tmp_path / "a.fits.bz2").write_bytes(bz2.compress(content))
    (tmp_path / "b.fits.xz").write_bytes(lzma.compress(content))
    with zipfile.ZipFile(tmp_path / "c.fits", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("c.fits", content)
    assert OIData(tmp_path, drop_duplicates=False).counts["v2"] == 3 * 48
    for path in tmp_path.glob("*.fits*"):
        path.write_bytes(path.read_bytes()[:-200])
        with pytest.raises(VirgilError, match="truncated"):
            OIData(path)


def test_oidata_skips_corrupt_table(shared_data):
    data = OIData(min(shared_data.glob("hd210763/*.fits")), observables="all")
    assert "flux" not in data and "OI_FLUX table is corrupt" in str(data)


@pytest.mark.parametrize(
    "card",
    [
        {"HIERARCH ESO PRO CATG": "DUAL_SCI_VIS"},
        {"HIERARCH ESO PRO CATG": "TARGET_RAW_INT"},
        {"HIERARCH ESO PRO CATG": "TARGET_OIDATA_RAW"},
        {"FILETYPE": "OIFITS", "INSTRUME": "MIRCX"},
    ],
)
def test_oidata_reads_uncalibrated_products_only_on_request(card, tmp_path):
    raw_hdus, calibrator = (
        build_hdus(make_night(), **card),
        build_hdus(make_night("Cal", ra=50.0, seed=1), **card),
    )
    with pytest.raises(VirgilError, match="uncalibrated=True"):
        OIData(raw_hdus)
    assert OIData(raw_hdus, uncalibrated=True).counts["v2"] == 48
    files = [raw_hdus, calibrator, build_hdus(make_night(seed=2))]
    assert_data_equal(OIData(files), OIData(files[2]))
    assert "96 uncalibrated" in str(OIData(files))
    with pytest.raises(VirgilError, match="uncalibrated=True"):
        OIData(files, target="Cal")
    raw_hdus.writeto(tmp_path / "raw.fits")
    assert "Uncalibrated products" in CliRunner().invoke(app, ["inspect", str(tmp_path)]).stdout


def test_split_targets_assigns_alias_to_nearest_catalogue_entry():
    stars = [("HD 128620", 10.0), ("HD_0128621", 10.001), ("Toliman", 10.0009), ("HIP 7", 10.0)]
    files = [build_hdus(make_night(*star, mjd=(60000.1 + n,))) for n, star in enumerate(stars)]
    data_sets = OIData.split_targets(files, closure="independent")
    assert list(data_sets) == OIData.list_targets(files) == ["HD 128620", "HD_0128621"]
    assert data_sets["HD_0128621"].epochs.tolist() == [60001.1, 60002.1]
    assert data_sets["HD 128620"].closure == "independent"


def test_split_targets_matches_target_option(shared_data):
    path = shared_data / "zoo/pionier_18_targets.fits"
    data_sets = OIData.split_targets(path)
    assert len(data_sets) == 18
    assert_data_equal(data_sets["HD100546"], OIData(path, target="HD100546"))


def test_list_targets_separates_unknown_target_id():
    tables = make_night("One")
    tables["OI_TARGET"] = vstack([tables["OI_TARGET"], make_night("Two", ra=90.0)["OI_TARGET"]])
    tables["OI_TARGET"]["TARGET_ID"] = [1, 2]
    tables["OI_VIS2"]["TARGET_ID"][6:] = 7
    assert OIData.list_targets(build_hdus(tables)) == ["One", "TARGET_ID 7"]


@pytest.mark.parametrize(
    "name", ["ax_cir/AXCir.oifits", "zoo/mircx_cl_lac.fits", "zoo/niriss_nu_hor.oifits"]
)
def test_recover_stations_preserves_likelihood(shared_data, name):
    with fits.open(shared_data / name) as hdus:
        expected = OIData(hdus)
        for hdu in hdus:
            if hdu.name in ("OI_T3", "OI_VIS2"):
                hdu.data["STA_INDEX"] = 0
        data = OIData(hdus)
    assert data.n_frames == expected.n_frames and "recovered" in str(data)
    assert vg.model_loglike(BINARY, data) == pytest.approx(vg.model_loglike(BINARY, expected))


def test_write_preserves_integrations(tmp_path):
    data = OIData(build_hdus(make_night(wavel=np.full(3, 2e-6, "f4"))))
    assert data.n_frames == 6
    assert_data_equal(OIData(data.write(tmp_path / "out.fits")), data)


def test_oidata_applies_shared_correlation_block_per_frame():
    tables = make_night()
    v2 = tables["OI_VIS2"]
    v2["CORRINDX_VIS2DATA"] = 1 + 4 * (np.arange(12) % 6)
    tables["OI_CORR"] = type(v2)({"IINDX": [1, 2], "JINDX": [6, 7], "CORR": [0.5, 0.25]})
    v2.meta["CORRNAME"] = tables["OI_CORR"].meta["CORRNAME"] = "C"
    v2["FLAG"][0, 1] = v2["FLAG"][7, 2] = True  # each frame loses one end of the second pair
    expected = [(*sorted([v2["VIS2DATA"][n, 0], v2["VIS2DATA"][n + 1, 1]]), 0.5) for n in (0, 6)]
    assert get_correlated_values(OIData(build_hdus(tables))) == sorted(expected)
    v2["CORRINDX_VIS2DATA"] = 1 + np.arange(12)
    with pytest.raises(VirgilError, match="overlap"):
        OIData(build_hdus(tables))


@pytest.mark.parametrize("name, extension, size", [("v2", "V2COV", 24), ("cp", "CPCOV", 16)])
def test_covariance_images_match_dense_chi2(name, extension, size):
    roots = np.random.default_rng(0).normal(0, 0.01, (2, size, 2 * size))
    covariance, hdus = roots @ roots.transpose(0, 2, 1), build_hdus(make_night())
    hdus.append(fits.ImageHDU(covariance, fits.Header({"INSNAME": "INS"}), extension))
    data = OIData(hdus, observables=name, closure="independent")
    value = data[name].value.reshape(2, size, 1)
    deviation = np.radians(value) if name == "cp" else 1 - value
    expected = np.sum(deviation * np.linalg.solve(covariance, deviation))
    chi2 = np.sum(vg.whitened_residuals(vg.PointSource(), data) ** 2)
    assert chi2 == pytest.approx(expected, rel=1e-3)
    hdus[extension].data = covariance[:1]
    with pytest.raises(VirgilError, match=f"{extension} of INS has the shape"):
        OIData(hdus)


def test_oidata_uses_singular_closure_covariance_unmodified():
    tables = make_night(wavel=np.array([2e-6], "f4"))
    incidence = [[1, -1, 0, 1, 0, 0], [1, 0, -1, 0, 1, 0], [0, 1, -1, 0, 0, 1], [0, 0, 0, 1, -1, 1]]
    root = np.array([0.002, 0.01, 0.02, 0.05])[:, None] * incidence
    hdus = build_hdus(tables)
    hdus.append(fits.ImageHDU(np.array([root @ root.T] * 2), name="CPCOV"))
    data = OIData(hdus, observables="cp")
    expected = vg.model_loglike(vg.PointSource(), data.with_closure("independent"))
    assert vg.model_loglike(vg.PointSource(), data) == pytest.approx(expected)


def test_amporder_removes_a_polynomial_and_both_orders_are_written(tmp_path):
    wavel = np.linspace(1.5e-6, 1.8e-6, 12)
    layout = vg.vlti("small", wavel=wavel, hour_angles=0, observables=["visamp", "visphi"])
    with fits.open(vg.simulate(BINARY, layout, noise=None).write(tmp_path / "a.fits")) as hdus:
        hdus["OI_VIS"].header.update(AMPTYP="differential", AMPORDER=2, PHIORDER=3)
        for amplitudes in hdus["OI_VIS"].data["VISAMP"]:
            amplitudes /= np.polynomial.Polynomial.fit(1 / wavel, amplitudes, 2)(1 / wavel)
        data = OIData(hdus, observables="all")
    assert np.sum(vg.whitened_residuals(BINARY, data) ** 2) < 1e-3
    header = fits.getheader(data.write(tmp_path / "b.fits"), "OI_VIS")
    assert (header["AMPORDER"], header["PHIORDER"]) == (2, 3)


def test_oidata_checks_visamp_against_unrequested_v2(shared_data):
    mircx = OIData(shared_data / "zoo/mircx_cl_lac.fits", observables="visamp")
    assert set(mircx["visamp"].kind) == {1} and "differs from V²" in str(mircx)
    gravity = OIData(shared_data / "zoo/gravity_hd100453.fits", observables="all")
    assert set(gravity["visamp"].kind) == {0} and "differs from" not in str(gravity)


def test_oidata_excludes_visphi_with_opposite_sign_to_cp(shared_data):
    paths = sorted(shared_data.glob("delta_sco/*.fits"))
    with pytest.raises(VirgilError, match="opposite sign"):
        OIData(paths, observables=["cp", "visphi"])
    with pytest.warns(VirgilWarning, match="opposite sign"):
        assert "visphi" not in OIData(paths, observables="all")
    with pytest.warns(VirgilWarning, match="opposite sign"):
        original_data = OIData(paths, observables="visphi")
    negated_data = OIData(paths, observables=["cp", "visphi"], negate="visphi")
    np.testing.assert_array_equal(negated_data["visphi"].value, -original_data["visphi"].value)


@pytest.mark.parametrize(
    "pattern, resolving_power",
    [
        ("alpha_col", 12000),
        ("delta_sco", 1500),
        ("zoo/amber_ss_lep.fits", 35),
        ("zoo/gravity_iras17216.fits", 500),
        ("zoo/gravity_hd100453.fits", 506),  # a later pipeline, whose EFF_BAND is kept
    ],
)
def test_oidata_corrects_amber_and_gravity_resolving_power(shared_data, pattern, resolving_power):
    v2 = OIData(shared_data / pattern)["v2"]
    assert np.median(v2.wavel / v2.band) == pytest.approx(resolving_power, rel=0.005)


def test_write_truncates_names_reversibly(tmp_path):
    name = "2MASS J05352184-0546085 B"
    files = [make_night(name), make_night(name, mjd=(60001.1,))]
    files[1]["OI_ARRAY"]["TEL_NAME"] = ["T4", "T3", "T2", "T1"]
    data = OIData([build_hdus(tables) for tables in files])
    with fits.open(data.write(tmp_path / "out.fits")) as hdus:
        assert {hdus["OI_TARGET"].columns[key].format for key in ("TARGET", "SPECTYP")} == {"16A"}
        assert len(set(hdus["OI_ARRAY"].data["STA_NAME"])) == 8
        assert hdus["OI_ARRAY"].header["FRAME"] == "SKY"
        restored_data = OIData(hdus)
    assert (restored_data.target, restored_data.stations) == (name, ("A", "B", "C", "D"))


@pytest.mark.parametrize("layout, latitude", [(vg.vlti, -24.6), (vg.chara, 34.2)])
def test_write_sets_array_center_to_site(tmp_path, layout, latitude):
    copy = OIData(layout().write(tmp_path / "a.fits"))
    header = fits.getheader(copy.write(tmp_path / "b.fits"), "OI_ARRAY")
    center = np.array([header[f"ARRAY{axis}"] for axis in "XYZ"])
    assert np.degrees(np.arcsin(center[2] / np.linalg.norm(center))) == pytest.approx(
        latitude, abs=0.3
    )
