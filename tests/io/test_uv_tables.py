import bz2
import json
import os

import numpy as np
import pytest
from astropy import units

import virgil as vg
from tests.support.synthetic_oifits import assert_data_equal
from virgil import OIData, VirgilError

ROWS = [[1.5e5, -2e5, 0.25, 0.5, 16.0], [-3e4, 1e5, 0.75, -0.125, 4.0]]
NAMES = ["u [lambda]", "v [lambda]", "Re(V) [Jy]", "Im(V) [Jy]", "Weight [Jy^-2]"]


def format_table(separator=" ", rows=ROWS, names=NAMES, header_prefix="# "):
    lines = [
        header_prefix + separator.join(names),
        *(separator.join(map(str, row)) for row in rows),
    ]
    return "\n".join(lines) + "\n"


@pytest.fixture
def read_table(tmp_path):
    def read_table(content, name="table.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return OIData.from_uv_table(tmp_path / name, **options)

    return read_table


def test_from_uv_table_conjugates_values_and_converts_weights(read_table):
    data = read_table(
        format_table(rows=[*ROWS, [1e5, 0, 1, 1, 0], [1e5, 0, 1, np.nan, 1]]), wavel=2e-3
    )
    assert data["vis_re"].value.tolist() == [0.25, 0.75]
    assert data["vis_im"].value.tolist() == [-0.5, 0.125]
    assert data["vis_im"].error.tolist() == [0.25, 0.5]
    assert data["vis_re"].u == pytest.approx([300, -60])
    assert sum(data.audit.dropped["vis_re"].values()) == 2


ROWS_IN_METRES = [[u * 1e-3, v * 1e-3, *values] for u, v, *values in ROWS]
UNITLESS_NAMES = ["u", "v", "Re", "Im", "weights"]
UVPLOT_UNITS = ["lambda", "lambda", "Jy", "None", "Hz", "None"]  # for seven columns, as it writes
VARIANTS = {
    "commas": format_table(", ", header_prefix=""),
    "tabs and CRLF": format_table("\t").replace("\n", "\r\n"),
    "decimal commas": format_table(";", header_prefix="").replace(".", ",") + ";;;;\n",
    "title, BOM, blank rows": "\ufeffAS 209, 2018\n\n"
    + format_table().replace("\n", "\n\n# note\n"),
    "quotes": '"' + format_table('","', header_prefix="").replace("\n", '"\n"')[:-1],
    "no header": format_table().split("\n", 1)[1],
    "joined tables": format_table(rows=ROWS[:1], header_prefix="")
    + format_table(rows=ROWS[1:], header_prefix=""),
    "other order": format_table(rows=[row[::-1] for row in ROWS], names=NAMES[::-1]),
    "w column": format_table(
        rows=[[*r[:2], 7, *r[2:]] for r in ROWS],
        names=[*UNITLESS_NAMES[:2], "w", *UNITLESS_NAMES[2:]],
    ),
    "remarks": format_table(
        ",", rows=[["ok", *row] for row in ROWS], names=["remark", *NAMES], header_prefix=""
    ),
    "label and trailing tabs": format_table("\t", header_prefix="# Columns:\t").replace(
        "\n", "\t\n"
    ),
    "galario": "# wavelength[m] = 0.001\n"
    + format_table(rows=ROWS_IN_METRES, names=["u[m]", *UNITLESS_NAMES[1:]]),
    "frequencies": format_table(
        rows=[[*row, 299792458e3, 0] for row in ROWS_IN_METRES],
        names=["u[m]", *UNITLESS_NAMES[1:], "freqs", "spws"],
    ),
    "w as the weight": format_table(names=["U", "V", "RE", "IM", "W"]),
    "unknown column": format_table(
        rows=[[9, *row] for row in ROWS], names=["time", *UNITLESS_NAMES]
    ),
    "unit row": "u,v,Re,Im,weight\n"
    + format_table(",", ROWS_IN_METRES, ["klambda", "klambda", "Jy", "Jy", ""], ""),
    "sigma in mJy": format_table(
        rows=[[u, v, 1e3 * re, 1e3 * im, 1e3 * w**-0.5] for u, v, re, im, w in ROWS],
        names=["u", "v", "Real (mJy)", "Imag (mJy)", "Sigma"],
    ),
    "weight in mJy": format_table(
        rows=[[*r[:4], r[4] * 1e-6] for r in ROWS], names=[*NAMES[:4], "wt[1/mJy^2]"]
    ),
    "two errors": format_table(
        rows=[[*r[:3], r[4] ** -0.5, r[3], r[4] ** -0.5] for r in ROWS],
        names=["u", "v", "Re(V)", "e_Re(V)", "Im(V)", "e_Im(V)"],
    ),
    "amplitude and phase": format_table(
        rows=[
            [u, v, np.hypot(re, im), np.degrees(np.arctan2(im, re)), w] for u, v, re, im, w in ROWS
        ],
        names=["u", "v", "Amplitude", "phase_deg", "weight"],
    ),
    "GHz": format_table(
        rows=[[*r, 299.792458] for r in ROWS_IN_METRES],
        names=["u_m", *UNITLESS_NAMES[1:], "freq (GHz)"],
    ),
    "uvplot": format_table(
        rows=[[*row, 299792458e3, 0] for row in ROWS],
        names=[json.dumps({"columns": [*UNITLESS_NAMES, "freqs", "spws"], "units": UVPLOT_UNITS})],
    ),
    "kilolambda": format_table(rows=ROWS_IN_METRES, names=["u (kλ)", *UNITLESS_NAMES[1:]]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_from_uv_table_reads_format_variants(read_table, name):
    assert_data_equal(read_table(VARIANTS[name]), read_table(format_table()))


@pytest.mark.parametrize("cell", ["", "n/a", "#N/A", "inf"])
def test_from_uv_table_drops_first_row_with_missing_value(read_table, cell):
    data = read_table(format_table(",", rows=[[cell, 1, 2, 3, 4], *ROWS]))
    assert data.audit.dropped["vis_re"] == {"with no valid wavelength or baseline": 1}


def test_from_uv_table_infers_decimal_commas(read_table):
    data = read_table("u[klambda];v;Re;Im;weight\n83,065;-267,610;0,08766;0,1;39,36\n", wavel=1e-3)
    assert (data["vis_re"].u[0], data["vis_re"].v[0]) == pytest.approx((83.065, -267.61))


def test_from_uv_table_round_trips_bz2_npz_and_oifits(read_table, tmp_path):
    reference_data = read_table(format_table())
    assert_data_equal(
        read_table(bz2.compress(format_table().encode()), "table.txt.bz2"), reference_data
    )
    u, v, re, im, weights = np.transpose(ROWS)
    np.savez(tmp_path / "t.npz", u=u, v=v, V=re + 1j * im, weights=weights, units={"u": "lambda"})
    assert_data_equal(OIData.from_uv_table(tmp_path / "t.npz"), reference_data)
    assert_data_equal(OIData(reference_data.write(tmp_path / "t.fits")), reference_data)


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "no rows of numbers"),
        (format_table() + "1 2 3\n", "line 4 has 3 columns"),
        (format_table() + "1 2 x 4 5\n", "line 4 has 'x'"),
        (format_table(rows=[["about5", 1, 2, 3, 4], *ROWS]), "line 2 has 'about5'"),
        (format_table(";") + "1,234;2;3;4;5\n", "line 4 has '1,234'"),
        (format_table(rows=[row[:4] for row in ROWS]), "4 columns"),
        (format_table(rows=ROWS_IN_METRES, names=UNITLESS_NAMES), "unit of u and v is not stated"),
        (format_table(names=["u[m]", *UNITLESS_NAMES[1:]]), "pass wavel="),
        (format_table(names=[*UNITLESS_NAMES[:4], "snr"]), "no column is named weight"),
        (format_table(names=["u", "v", "w", "Re", "Im"]), "no column is named weight"),
        (format_table(names=["u", "v", "amp", "phase", "weight"]), "unit of the phase"),
        (format_table(names=["u", "v", "amp", "angle", "weight"]), "neither Re and Im"),
        (format_table(names=["u", "v", "Re [K]", "Im", "weight"]), "unknown unit 'K'"),
        (format_table(rows=[[*row, 230] for row in ROWS], names=[*NAMES, "freq"]), "column freq"),
        (format_table().encode("utf-16"), "UTF-8"),
    ],
)
def test_from_uv_table_raises_on_malformed_table(read_table, content, message):
    with pytest.raises(VirgilError, match=f"table.txt: .*{message}"):
        read_table(content)


def make_uv_columns(max_frequency):
    u, v = np.random.default_rng(0).uniform(-max_frequency, max_frequency, (2, 200))
    return u, v, np.full(200, 0.5), np.zeros(200), np.full(200, 1e4)


def test_from_uv_table_uses_units_of_json_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = {
        "columns": ["u", "v", "Re", "Im", "weights", "freqs"],
        "units": ["lambda", "lambda", "Jy", "Jy", "None", "Hz"],
    }
    columns = make_uv_columns(1e4)
    np.savetxt("uv.txt", np.c_[*columns, np.full(200, 1e11)], header=json.dumps(header))
    points = vg.OIData.from_uv_table("uv.txt")["vis_re"]
    assert points.spatial_frequency.max() == pytest.approx(np.hypot(*columns[:2]).max())


def test_from_uv_table_raises_on_ambiguous_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("uv.txt", np.transpose(make_uv_columns(2.5e4)))
    with pytest.raises(vg.VirgilError, match="units"):
        vg.OIData.from_uv_table("uv.txt", wavel=1.3e-3)


def test_from_uv_table_reads_sigma_column_as_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt(
        "uv.txt", np.c_[*make_uv_columns(1e6)[:4], np.full(200, 0.01)], header="u v Re Im sigma"
    )
    assert vg.OIData.from_uv_table("uv.txt")["vis_re"].error == pytest.approx(0.01)


def test_from_uv_table_ignores_w_coordinate_in_npz(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u, v, real, _, weights = make_uv_columns(1e6)
    np.savez("uv.npz", u=u, v=v, V=real + 0j, weights=weights, w=u)
    assert vg.OIData.from_uv_table("uv.npz")["vis_re"].error == pytest.approx(0.01)


def test_from_uv_table_drops_hermitian_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.transpose(make_uv_columns(1e6))
    np.savetxt("uv.txt", np.r_[table, table * [-1, -1, 1, -1, 1]])
    assert vg.OIData.from_uv_table("uv.txt").counts["vis_re"] == 200


def test_from_uv_table_audits_copies_and_retains_distinct_values(read_table):
    u, v, re, im, weight = ROWS[0]
    rows = [[u, v, re, im, 0], ROWS[0], [-u, -v, re, -im, weight], [-u, -v, re, im, weight]]
    data = read_table(format_table(rows=rows))
    assert data["vis_im"].value.tolist() == [-im, -im]
    assert data.audit.dropped["vis_im"]["that repeat another point or its Hermitian conjugate"] == 1


def test_from_uv_table_reads_npz_units_without_executing_pickle(read_table, tmp_path):
    class Directory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    u, v, re, im, weights = np.transpose(ROWS_IN_METRES)
    header = {"columns": ["u", "v", "V", "weights"], "units": ["klambda"] * 2, "x": Directory()}
    np.savez(tmp_path / "a.npz", u=u, v=v, V=re + 1j * im, weights=weights, header=header)
    np.savez(
        tmp_path / "b.npz",
        U=u,
        V=v,
        RE=1e3 * re,
        IM=1e3 * im,
        W=weights / 1e6,
        units={"U": "m", "RE": "mJy"},
    )
    for name in "a.npz", "b.npz":
        assert_data_equal(
            OIData.from_uv_table(tmp_path / name, wavel=1 * units.mm), read_table(format_table())
        )
    assert not (tmp_path / "created").exists()


def test_from_uv_table_raises_on_wavelength_in_millimetres(read_table):
    with pytest.raises(VirgilError, match="wavel must be in metres"):
        read_table(format_table(), wavel=1.3)
