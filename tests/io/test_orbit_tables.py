"""Dates, and tables of velocities and positions as people save them."""

import datetime

import numpy as np
import pytest
from astropy import units as u
from astropy.table import QTable
from astropy.time import Time

import virgil as vg
from virgil import Astrometry, RadialVelocities
from virgil.cli.run_file import read_run_file

MJD, VALUES, ERRORS = [59510.5, 59533.25], [6.8, -77.5], [0.07, 0.2]
VELOCITY_FILES = {
    "comments": "# A, B; C\n#\nMJD,RV,sigma\n59510.5,6.8,0.07 # cloudy\n\n59533.25,-77.5,0.2",
    "spaces after commas": "mjd, rv, rv_err\n59510.5, 6.8, 0.07\n59533.25, -77.5, 0.2\n",
    "savetxt": "# notes\n# JD RV [m/s] e_RV\n2459511.0 6800 70\n2459533.75 -77500 200\n",
    "spreadsheet": "\ufeffMJD;RV (km/s);Error\r\n59510,5;6,8;0,07\r\n59533,25;−77,5;0,2\r\n;;\r\n",
    "offset dates": "HJD-2450000\tVrad\terr\n9511.0\t6.8\t0.07\n9520\t\t\n9533.75\t-77.5\t0.2\n",
    "calendar": "date rv err\n2021-10-23T12:00:00 6.8 0.07\n2021-11-15T06:00 -77.5 0.2\n",
    "two dates": "Date MJD RV[km/s] e\n2021-10-23 59510.5 6.8 0.07\n2021-11-15 59533.25 -77.5 0.2",
    "markdown": "| RJD | RV | σ |\n|---|---|---|\n| 59511.0 | 6.8 | 0.07 |\n|59533.75|-77.5|0.2|",
    "quotes": '"mjd","rv","err"\n"59510.5","6.8","0.07"\n"59533.25","-77.5","0.2"\n',
}


def write_text(tmp_path, text):
    (path := tmp_path / "table.txt").write_bytes(text.encode())
    return path


def check_velocities(velocities):
    actual = np.array([velocities.mjd, velocities.value, velocities.error])
    assert actual == pytest.approx(np.array([MJD, VALUES, ERRORS]), abs=1e-8)


@pytest.mark.parametrize("name", VELOCITY_FILES)
def test_text_files_read_like_a_clean_one(name, tmp_path):
    check_velocities(RadialVelocities.from_table(write_text(tmp_path, VELOCITY_FILES[name])))


def test_tables_keep_their_units_and_times(tmp_path):
    columns = {"rv": (VALUES * u.km / u.s).to("m/s"), "rv_err": ERRORS * u.km / u.s}
    table = QTable({"time": Time(MJD, format="mjd"), **columns})
    table.write(tmp_path / "table.ecsv")
    frame = QTable({"mjd": MJD, "rv": VALUES, "err": ERRORS}).to_pandas()
    for source in (table, tmp_path / "table.ecsv", frame):
        check_velocities(RadialVelocities.from_table(source))


def test_columns_can_be_chosen(tmp_path):
    path = write_text(tmp_path, "6800 59510.5 70\n-77500 59533.25 200\n")
    columns = {"mjd": "col2", "value": "col1", "error": "col3"}
    check_velocities(RadialVelocities.from_table(path, columns=columns, units={"value": "m/s"}))


def test_a_column_for_each_star_becomes_rows(tmp_path):
    text = "MJD RV1 e_RV1 RV2 e_RV2 Inst\n59510 1 0.1 -- -- A\n59511 2 0.2 3 nan B\n"
    velocities = RadialVelocities.from_table(write_text(tmp_path, text))
    assert velocities.value.tolist() == [1, 2, 3] and velocities.error.tolist() == [0.1, 0.2, 0]
    assert velocities.group_names.tolist() == ["A primary", "B primary", "B secondary"]


@pytest.mark.parametrize(
    "text",
    [
        "mjd x y err_x err_y\n60000 2 0 0.1 0.3",
        f"mjd rho[arcsec] e_rho theta e_theta\n60000 0.002 0.0001 90 {np.degrees(0.15)}",
        "mjd,sep,pa,sigma_maj,sigma_min,sigma_pa\n60000,2,90,0.3,0.1,180",
        "mjd,dra,ddec,major,minor,ellipse_pa\n60000,2,0,0.3,0.1,0\n60001,,,,,",
    ],
)
def test_position_tables_agree(text, tmp_path):
    positions = Astrometry.from_table(write_text(tmp_path, text))
    assert [*positions.dra, *positions.ddec] == pytest.approx([2, 0])
    assert positions.covariance == pytest.approx(np.diag([0.01, 0.09])[None])


@pytest.mark.parametrize(
    ("dates", "time_format"),
    [
        (2451545.0, None),
        ("2000-01-01 12:00", None),
        (datetime.datetime(2000, 1, 1, 12), None),
        (np.datetime64("2000-01-01T12:00:00"), None),
        (Time([51544.5], format="mjd"), None),
        (51545.0, "rjd"),
        (2000.0, "jyear"),
        (2000.0012775, "byear"),
        (2000 + 0.5 / 366, "decimalyear"),
    ],
)
def test_dates_convert_to_mjd(dates, time_format):
    velocities = RadialVelocities(dates, [0], 1, time_format=time_format)
    assert velocities.mjd == pytest.approx([51544.5], abs=1e-4)


@pytest.mark.parametrize(
    ("term_type", "text", "message"),
    [
        (RadialVelocities, "yr rv\n2000.57 -17\n", "looks like decimal years"),
        (RadialVelocities, "HJD rv\n59511.0 -17\n", '"rjd" is JD - 2400000'),
        (RadialVelocities, "date rv\n03/04/2021 -17\n", "ISO dates"),
        (RadialVelocities, "59511 -17 1\n", "add a header line"),
        (RadialVelocities, "mjd rv vrad\n59511 1 2\n", "could each be the value"),
        (RadialVelocities, "mjd flux\n59511 1\n", "named like a velocity"),
        (RadialVelocities, "mjd rv\n59511 1:\n", "the column 'rv' must have only numbers"),
        (RadialVelocities, "mjd rv\n59511 1\n59512 1 2\n", "same number of cells"),
        (RadialVelocities, "mjd rv[furlongs]\n59511 1\n", "unknown unit"),
        (RadialVelocities, "# nothing\n", "no rows"),
        (RadialVelocities, "mjd\0rv", "not a UTF-8 text table"),
        (Astrometry, "mjd x y err_x\n59511 1 1 1\n", "has only dra_error"),
    ],
)
def test_from_table_raises_on_ambiguous_files(term_type, text, message, tmp_path):
    with pytest.raises(vg.VirgilError, match=message):
        term_type.from_table(write_text(tmp_path, text))


def test_run_file_needs_no_interferometric_data(tmp_path):
    write_text(tmp_path, VELOCITY_FILES["comments"])
    text = """
        velocities = [{ file = "table.txt", instrument = "A" }]
        astrometry = [{ mjd = [2021-10-23], dra = [1], ddec = [2], jitter = 0.1 }]
        priors = { period = { type = "Uniform", low = 30, high = 50 } }

        [scene]
        type = "KeplerOrbit"
        period = 42
        dt_peri = 59500
        ecc = 0.5
        inc = 60
        omega = 0
        Omega = 0
        a_mas = 3
        k_primary = 50
    """
    (path := tmp_path / "run.toml").write_text(text)
    velocities, positions = read_run_file(path).problem["data"]
    check_velocities(velocities)
    assert (velocities.instrument, positions.mjd.tolist()) == ("A", [59510])
    path.write_text(text.replace("instrument =", "instrumnet ="))
    with pytest.raises(vg.VirgilError, match=r"velocities\[0\].instrumnet: unknown key"):
        read_run_file(path)
