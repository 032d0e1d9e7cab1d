"""Synthetic OIFITS files built with astropy only, and assertions on data sets."""

from itertools import combinations

import numpy as np
from astropy.io import fits
from astropy.table import Table

WAVEL = np.linspace(1.5e-6, 1.8e-6, 4).astype("f4")
STATION_POSITIONS = np.array([[0, 0], [40, 10], [15, 70], [-30, 45.0]])


def make_night(name="Star", ra=10.0, insname="INS", wavel=WAVEL, mjd=(60000.1, 60000.2), seed=0):
    """Build a four-telescope night as a dict of astropy Tables, with keywords in `meta`."""
    rng = np.random.default_rng(seed)
    keywords = {"INSNAME": insname, "ARRNAME": "ARR", "DATE-OBS": "2023-02-25"}

    def build_table(station_count, coordinates, pairs):
        station_indices = np.tile(list(combinations(range(4), station_count)), (len(mjd), 1))
        frame = np.repeat(np.arange(len(mjd)), len(station_indices) // len(mjd))
        shape = (len(station_indices), len(wavel))
        table = Table(meta=dict(keywords))
        table["TARGET_ID"] = np.ones(len(station_indices), "i2")
        table["TIME"] = np.zeros(len(station_indices))
        table["MJD"] = np.array(mjd)[frame]
        table["INT_TIME"] = np.full(len(station_indices), 60.0)
        for value, error in pairs:
            table[value] = rng.uniform(0.2, 0.9, shape)
            table[error] = rng.uniform(0.01, 0.05, shape)
        for leg, suffix in enumerate(coordinates):
            uv = (
                STATION_POSITIONS[station_indices[:, leg + 1]]
                - STATION_POSITIONS[station_indices[:, leg]]
            ) * (1 + 0.1 * frame[:, None])
            table[f"U{suffix}COORD"], table[f"V{suffix}COORD"] = uv.T
        table["STA_INDEX"] = (station_indices + 1).astype("i2")
        table["FLAG"] = np.zeros(shape, bool)
        return table

    return {
        "OI_TARGET": Table({"TARGET_ID": [1], "TARGET": [name], "RAEP0": [ra], "DECEP0": [-20.0]}),
        "OI_ARRAY": Table(
            {
                "TEL_NAME": ["T1", "T2", "T3", "T4"],
                "STA_NAME": ["A", "B", "C", "D"],
                "STA_INDEX": [1, 2, 3, 4],
            },
            meta={"ARRNAME": "ARR"},
        ),
        "OI_WAVELENGTH": Table(
            {"EFF_WAVE": wavel, "EFF_BAND": np.full(len(wavel), 1e-7, "f4")},
            meta={"INSNAME": insname},
        ),
        "OI_VIS2": build_table(2, [""], [("VIS2DATA", "VIS2ERR")]),
        "OI_T3": build_table(3, "12", [("T3AMP", "T3AMPERR"), ("T3PHI", "T3PHIERR")]),
        "OI_VIS": build_table(2, [""], [("VISAMP", "VISAMPERR"), ("VISPHI", "VISPHIERR")]),
        "OI_FLUX": build_table(1, [], [("FLUXDATA", "FLUXERR")]),
    }


def build_hdus(*nights, **primary_cards):
    """Build one HDUList; OI_TARGET and OI_ARRAY come from the first night."""
    hdus = fits.HDUList([fits.PrimaryHDU()])
    hdus[0].header.update(primary_cards)
    for night_index, tables in enumerate(nights):
        for name, table in tables.items():
            if not night_index or name not in ("OI_TARGET", "OI_ARRAY"):
                hdus.append(fits.BinTableHDU(table, name=name))
    return hdus


def add_correlations(tables):
    """Correlate the first two channels of the first V² row, and its first with a closure phase."""
    tables["OI_VIS2"]["CORRINDX_VIS2DATA"] = 1 + 4 * np.arange(len(tables["OI_VIS2"]))
    tables["OI_T3"]["CORRINDX_T3PHI"] = 101 + 4 * np.arange(len(tables["OI_T3"]))
    tables["OI_CORR"] = Table({"IINDX": [1, 1], "JINDX": [2, 106], "CORR": [0.5, -0.25]})
    for name in ("OI_VIS2", "OI_T3", "OI_CORR"):
        tables[name].meta["CORRNAME"] = "C"
    return tables


def get_correlated_values(data):
    """Return each correlated pair as (value, value, coefficient), independent of point order."""
    return sorted(
        (*sorted([data[pairs["first"]].value[i], data[pairs["second"]].value[j]]), coefficient)
        for pairs in data.tables()["correlations"]
        for i, j, coefficient in zip(pairs["i"], pairs["j"], pairs["value"], strict=True)
    )


def assert_data_equal(data, expected, rtol=1e-7):
    """Assert equal points, frames and correlations, in any order."""
    assert data.counts == expected.counts
    for name in expected:
        tables = data[name], expected[name]
        keys = set(tables[1].columns) - {
            "sta1",
            "sta2",
            "sta3",
            "row",
            "frame",
            "setup",
            "int_time",
        }
        order, expected_order = (
            np.lexsort((t.wavel, t.baseline, t.mjd, t.error, t.value)) for t in tables
        )
        for key in keys:
            np.testing.assert_allclose(
                tables[0].columns[key][order] * 1.0,
                tables[1].columns[key][expected_order] * 1.0,
                rtol=1e-13 if key == "mjd" else rtol,
                err_msg=f"{name} {key}",
            )
        sizes = (
            np.bincount(t.frame)[t.frame[o]]
            for t, o in zip(tables, (order, expected_order), strict=True)
        )
        np.testing.assert_array_equal(*sizes, err_msg=f"{name} frames")
    np.testing.assert_allclose(get_correlated_values(data), get_correlated_values(expected))
