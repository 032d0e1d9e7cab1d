import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table, vstack
from typer.testing import CliRunner

from tests.support.synthetic_oifits import (
    WAVEL,
    add_correlations,
    assert_data_equal,
    build_hdus,
    get_correlated_values,
    make_night,
)
from virgil import OIData, PointSource, VirgilError, predict
from virgil.cli import app

K_BAND = np.linspace(2.0e-6, 2.4e-6, 12)


@pytest.fixture(scope="module")
def reference_data():
    return OIData(build_hdus(make_night()))


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("night") / "night.fits"
    build_hdus(make_night()).writeto(path)
    return path.read_bytes()


def test_oidata_points_match_file(reference_data):
    tables = make_night()
    assert reference_data.counts == {"v2": 48, "cp": 32}
    np.testing.assert_array_equal(reference_data["v2"].value, tables["OI_VIS2"]["VIS2DATA"].ravel())
    np.testing.assert_array_equal(reference_data["cp"].error, tables["OI_T3"]["T3PHIERR"].ravel())
    np.testing.assert_array_equal(reference_data["cp"].v2, np.repeat(tables["OI_T3"]["V2COORD"], 4))
    np.testing.assert_array_equal(reference_data["v2"].wavel, np.tile(WAVEL, 12))
    assert reference_data["cp"].stations[0] == "A-B-C"
    assert reference_data["cp"].baseline[0] == pytest.approx(np.hypot(15, 70))
    assert reference_data.n_frames == 2


def test_oidata_accepts_paths_globs_directories_and_gzip(tmp_path, reference_data, content):
    (tmp_path / "a[1].fits").write_bytes(content)
    (tmp_path / "._a.fits").write_bytes(b"a Mac's resource fork")
    assert_data_equal(OIData(tmp_path / "a[1].fits"), reference_data)
    assert_data_equal(OIData(tmp_path), reference_data)
    (tmp_path / "b.OIFITS.gz").write_bytes(gzip.compress(content))
    assert_data_equal(OIData(f"{tmp_path}/b*"), reference_data)
    assert_data_equal(OIData([tmp_path]), reference_data)
    combined_data = OIData([tmp_path], drop_duplicates=False)
    assert combined_data.counts["v2"] == 96 and combined_data.n_frames == 4


def test_oidata_decodes_scaled_columns(tmp_path, reference_data):
    tables = make_night()
    tables["OI_VIS2"]["STA_INDEX"] = tables["OI_VIS2"]["STA_INDEX"].astype("u2")  # has a TZERO
    build_hdus(tables).writeto(tmp_path / "unsigned.fits")
    data = OIData(tmp_path / "unsigned.fits")
    assert_data_equal(data, reference_data)
    assert data.stations == ("A", "B", "C", "D")


def test_audit_assigns_one_reason_per_dropped_point():
    tables = make_night()
    v2 = tables["OI_VIS2"]
    v2["FLAG"][0] = True
    v2["VIS2DATA"][:2, 0] = np.nan
    v2["VIS2ERR"][2, :3] = 0, -1, np.inf
    v2["UCOORD"][3] = np.nan
    data = OIData(build_hdus(tables))
    assert list(data.audit.dropped["v2"].values()) == [4, 1, 1, 2, 4]
    assert data.counts["v2"] == 36
    assert "4 flagged; 1 with a NaN or infinite value" in str(data)


def test_oidata_falls_back_to_other_observables():
    tables = make_night(seed=1)
    del tables["OI_VIS2"], tables["OI_T3"]
    data = OIData([build_hdus(tables), build_hdus(make_night())])
    assert data.counts == {"v2": 48, "cp": 32, "visamp": 48, "visphi": 48, "flux": 32}
    with pytest.raises(VirgilError, match="they have visamp, visphi, flux"):
        OIData(build_hdus(tables), observables="v2")
    with pytest.raises(VirgilError, match="Did you mean 'cp'"):
        OIData(build_hdus(tables), observables=["T3PHI"])


@pytest.mark.parametrize("unit, scale", [("METERS", 1), ("micron", 1e6), ("nm", 1e9), ("", 1e6)])
def test_oidata_converts_units(reference_data, unit, scale):
    tables = make_night()
    for column in ("EFF_WAVE", "EFF_BAND"):
        tables["OI_WAVELENGTH"][column] = tables["OI_WAVELENGTH"][column].astype(float) * scale
    for column in ("T3PHI", "T3PHIERR"):
        tables["OI_T3"][column] = np.radians(tables["OI_T3"][column])
    hdus = build_hdus(tables)
    hdus["OI_WAVELENGTH"].columns["EFF_WAVE"].unit = unit
    hdus["OI_T3"].columns["T3PHI"].unit = "RADIANS"
    assert_data_equal(OIData(hdus), reference_data)


@pytest.mark.parametrize("style", ["zero", "day", "julian"])
def test_oidata_reconstructs_mjd(reference_data, style):
    tables = make_night()
    for table in (tables["OI_VIS2"], tables["OI_T3"]):
        table["TIME"] = table["MJD"] % 1 * 86400
        table["MJD"] = {"zero": 0.0, "day": 60000.0, "julian": table["MJD"] + 2400000.5}[style]
    assert_data_equal(OIData(build_hdus(tables)), reference_data)


def test_assign_frames_tolerates_jitter_and_missing_times():
    tables = make_night(mjd=(60000.1, 60000.1 + 25 / 86400))
    tables["OI_T3"]["MJD"] += np.linspace(0, 2, 8) / 86400
    assert OIData(build_hdus(tables))["cp"].frame.tolist() == [0] * 16 + [1] * 16
    # With equal times, only the baselines identify the frame of each triangle.
    tables = make_night(mjd=(60000.1, 60000.1))
    tables["OI_T3"] = tables["OI_T3"][[0, 5, 2, 7, 4, 1, 6, 3]]
    frames = OIData(build_hdus(tables))["cp"].frame[::4]
    assert (frames == frames[0]).tolist() == [True, False, True, False, False, True, False, True]


def test_oidata_merges_target_spellings_and_aliases():
    files = [
        build_hdus(make_night("HD 1", seed=1)),
        build_hdus(make_night("hd_1", ra=200.0, seed=2)),
        build_hdus(make_night("Other name", ra=10.002, seed=3)),
    ]
    assert OIData(files).counts["v2"] == OIData(files, target="OTHER_NAME").counts["v2"] == 144
    files.append(build_hdus(make_night("Calibrator", ra=10.006, seed=4)))
    with pytest.raises(VirgilError, match=r"(?s)2 targets.*144 v2.*Calibrator: 48 v2, 32 cp"):
        OIData(files)
    assert OIData(files, target="calibrator").audit.dropped["v2"] == {"of other targets": 144}
    assert OIData(files, target=["HD1", "Calibrator"]).counts["v2"] == 192
    with pytest.raises(VirgilError, match="Unknown target 'Vega'"):
        OIData(files, target="Vega")


def test_oidata_separates_unknown_coordinates_and_close_pairs():
    files = [make_night(name, ra=0.0, seed=seed) for seed, name in enumerate(["One", "Two"])]
    for tables in files:
        tables["OI_TARGET"]["DECEP0"] = 0.0
    with pytest.raises(VirgilError, match="2 targets"):
        OIData([build_hdus(tables) for tables in files])
    tables = make_night("One")
    tables["OI_TARGET"] = vstack([tables["OI_TARGET"], make_night("Two", ra=10.001)["OI_TARGET"]])
    tables["OI_TARGET"]["TARGET_ID"] = [1, 2]
    tables["OI_VIS2"]["TARGET_ID"][6:] = 2
    with pytest.raises(VirgilError, match="3 arcsec from One"):
        OIData(build_hdus(tables))
    with pytest.raises(VirgilError, match="2 targets"):
        OIData(
            [build_hdus(make_night("Cen A")), build_hdus(make_night("Cen B", ra=10.001, seed=1))]
        )


@pytest.mark.parametrize("science, tracker", [("GRAVITY_SC", "GRAVITY_FT"), ("ONE", "TWO")])
def test_oidata_excludes_fringe_tracker_by_default(science, tracker):
    hdus = build_hdus(
        make_night(insname=science, wavel=K_BAND), make_night(insname=tracker, wavel=K_BAND[::2])
    )
    data = OIData(hdus)
    assert data.insnames == (science,) and "72 from the fringe tracker" in str(data)
    assert OIData(hdus, insname=tracker).insnames == (tracker,)
    assert OIData(hdus, insname="*").insnames == (science,)
    assert OIData(hdus, insname=[science, tracker]).insnames == (science, tracker)
    with pytest.raises(VirgilError, match=f"Available names: {science}, {tracker}"):
        OIData(hdus, insname="PIONIER")


def test_oidata_separates_polarisations_unless_combined():
    polarised_nights = [
        make_night(insname=f"GRAVITY_SC_P{n}", wavel=K_BAND, seed=n) for n in (1, 2)
    ]
    data = OIData(build_hdus(*polarised_nights))
    assert data.counts["v2"] == 288 and data.n_frames == 4
    combined_hdus = build_hdus(*polarised_nights, make_night(insname="GRAVITY_SC", wavel=K_BAND))
    assert OIData(combined_hdus).insnames == ("GRAVITY_SC",)


def test_oidata_determines_channel_widths():
    tables = make_night(insname="MATISSE", wavel=np.linspace(3.5e-6, 3.56e-6, 4))
    tables["OI_WAVELENGTH"]["EFF_BAND"] = 2.3e-8

    def compute_resolving_power(hdus, **options):
        table = OIData(hdus, **options)["v2"]
        return table.wavel / table.band

    assert compute_resolving_power(build_hdus(tables)) == pytest.approx(34)
    assert compute_resolving_power(build_hdus(tables), resolving_power=20) == pytest.approx(20)
    tables["OI_WAVELENGTH"]["EFF_BAND"] = 1.4e-9
    assert compute_resolving_power(
        build_hdus(tables, **{"HIERARCH ESO INS DIL NAME": "MED"})
    ) == pytest.approx(506)

    tables = make_night()
    del tables["OI_WAVELENGTH"]["EFF_BAND"]
    with pytest.raises(VirgilError, match="EFF_BAND of INS is missing"):
        OIData(build_hdus(tables))
    likelihood_tables = OIData(build_hdus(tables), bandwidth=False).tables()
    assert (
        likelihood_tables["smearing"] == "none"
        and not likelihood_tables["observables"]["v2"]["band"].any()
    )


def test_oidata_reads_kinds_and_continuum():
    tables = make_night()
    tables["OI_VIS"].meta |= {"AMPTYP": "correlated flux", "PHITYP": "differential"}
    data = OIData(build_hdus(tables), observables="all", continuum=[(None, 1.5e-6), (1.8e-6, None)])
    assert set(data["visamp"].kind) == {2} and set(data["visphi"].kind) == {1}
    assert data["visphi"].continuum[:4].tolist() == [True, False, False, True]
    line_data = data.select(wavel=(1.55e-6, 1.75e-6))
    scene = PointSource(dra=3.0)  # a spectrum outside the windows uses all of its channels
    expected = predict(scene, line_data.with_continuum(None))["visphi"]
    assert predict(scene, line_data)["visphi"] == pytest.approx(expected)
    with pytest.raises(VirgilError, match="No channel lies in continuum"):
        data.with_continuum((2.1e-6, 2.2e-6))
    assert set(
        OIData(build_hdus(make_night(insname="AMBER")), observables="visamp")["visamp"].kind
    ) == {1}


def test_oidata_reindexes_oi_corr_for_flags_and_channel_order():
    tables = add_correlations(make_night(wavel=WAVEL[::-1]))
    v2, cp = tables["OI_VIS2"]["VIS2DATA"], tables["OI_T3"]["T3PHI"]
    cross_pair = (*sorted([v2[0, 0], cp[1, 1]]), -0.25)
    expected = sorted([(*sorted(v2[0, :2]), 0.5), cross_pair])
    assert get_correlated_values(OIData(build_hdus(tables))) == expected
    tables["OI_VIS2"]["FLAG"][0, 1] = True
    assert get_correlated_values(OIData(build_hdus(tables))) == [cross_pair]


def replace_card(content, key, value):
    start = content.index(key.ljust(8).encode() + b"=", 2880)
    return content[:start] + f"{key:<8}= {value:>20}".ljust(80).encode() + content[start + 80 :]


@pytest.mark.parametrize(
    "corrupt_bytes, message",
    [
        (lambda b: b"", "empty"),
        (lambda b: b"<html>Not found</html>", "not a FITS file"),
        (lambda b: b[:3000], "truncated"),
        (lambda b: b[:-2800], "truncated"),
        (lambda b: gzip.compress(b)[:-100], "truncated"),
        (lambda b: b[:2880], "not OIFITS"),
        (lambda b: replace_card(b, "NAXIS2", 10**9), "declares"),
        (lambda b: replace_card(b, "PCOUNT", 10**15), "declares"),
        (lambda b: replace_card(b, "NAXIS1", -8), "invalid data size"),
        (lambda b: replace_card(b, "NAXIS", 10**9), "invalid data size"),
        (lambda b: replace_card(b, "TFIELDS", 10**9), "invalid data size"),
        (lambda b: replace_card(b, "TFORM1", "'99999999D'"), "sum to .* but NAXIS1"),
    ],
)
def test_oidata_raises_on_corrupt_file(tmp_path, content, corrupt_bytes, message):
    (tmp_path / "bad.fits").write_bytes(corrupt_bytes(content))
    with pytest.raises(VirgilError, match=f"bad.fits: .*{message}"):
        OIData(tmp_path / "bad.fits")


def test_oidata_raises_on_missing_files_and_invalid_options(tmp_path):
    hdus = build_hdus(make_night())
    for arguments, message in [
        ({"paths": tmp_path / "absent.fits"}, "No such file"),
        ({"paths": tmp_path}, "contains no .fits"),
        ({"paths": []}, "empty"),
        ({"paths": {"u": [1]}}, "from_arrays"),
        ({"paths": fits.HDUList([fits.BinTableHDU(Table({"a": [1]}))])}, "not OIFITS"),
        ({"paths": hdus, "closure": "yes"}, "closure must be"),
        ({"paths": hdus, "bandwidth": 1e-7}, "bandwidth must be"),
        ({"paths": hdus, "resolving_power": 0}, "resolving_power must be"),
        ({"paths": hdus, "continuum": (1e-6, 2e-6)}, "differential"),
    ]:
        with pytest.raises(VirgilError, match=message):
            OIData(**arguments)


def test_inspect_continues_after_unreadable_file(tmp_path, content):
    (tmp_path / "a.fits").write_bytes(content[:4000])
    (tmp_path / "b.fits").write_bytes(content)
    result = CliRunner().invoke(app, ["inspect", str(tmp_path), "absent.fits"])
    assert result.exit_code == 1
    assert "truncated" in result.stderr and "No such file: absent.fits" in result.stderr
    assert "OIData of Star" in result.stdout and "visphi            48" in result.stdout
    assert CliRunner().invoke(app, ["inspect", str(tmp_path / "b.fits")]).exit_code == 0
