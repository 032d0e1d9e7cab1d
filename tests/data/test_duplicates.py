"""Each exposure counts once, and independent data are never merged."""

import numpy as np
import pytest
from astropy.table import vstack

import virgil as vg
from tests.support.synthetic_oifits import (
    WAVEL,
    add_correlations,
    assert_data_equal,
    build_hdus,
    make_night,
)
from virgil import OIData, VirgilWarning

STAR, PRIORS = vg.UniformDisk(1.0), {"diam": vg.dist.Uniform(0, 5)}
pytestmark = pytest.mark.filterwarnings("error::virgil.VirgilWarning")


@pytest.fixture(scope="module")
def simulated_data():
    return vg.simulate(STAR, vg.vlti(hour_angles=[-1, 0, 1], dates=60000.2))


def recalibrate(tables):
    tables["OI_VIS2"]["VIS2DATA"] *= 0.97
    tables["OI_T3"]["T3PHI"] += 0.02
    tables["OI_WAVELENGTH"]["EFF_WAVE"] = tables["OI_WAVELENGTH"]["EFF_WAVE"] * 1.004
    return tables


def test_oidata_drops_rewritten_copy_and_restores_flagged_points():
    original_tables, copied_tables = make_night(), make_night(insname="RENAMED")
    original_tables["OI_VIS2"]["FLAG"][0, 0] = True
    del copied_tables["OI_ARRAY"]
    copied_tables["OI_VIS2"] = copied_tables["OI_VIS2"][::-1]
    for column in ("VIS2DATA", "VIS2ERR", "UCOORD"):
        copied_tables["OI_VIS2"][column] = copied_tables["OI_VIS2"][column].astype("f4")
    data = OIData([build_hdus(original_tables), build_hdus(copied_tables)])
    assert data.counts == {"v2": 48, "cp": 32}
    assert data.audit.dropped["v2"] == {"flagged": 1, "repeated": 47}


def test_oidata_preserves_correlations_of_repeated_file():
    hdus = build_hdus(add_correlations(make_night()))
    assert_data_equal(OIData([hdus, hdus]), OIData(hdus))


@pytest.mark.parametrize("insname", ["INS", "INS_v1", "INS_P1"])
def test_oidata_uses_first_of_two_calibrations(insname):
    files = [build_hdus(make_night()), build_hdus(recalibrate(make_night(insname=insname)))]
    with pytest.warns(VirgilWarning, match="more than one calibration"):
        assert_data_equal(OIData(files), OIData(files[0]))
    assert OIData(files, drop_duplicates=False).counts["v2"] == 96


@pytest.mark.parametrize(
    "first_options, second_options",
    [
        ({"insname": "GRAVITY_SC_P1"}, {"insname": "GRAVITY_SC_P2"}),
        ({"insname": "PIONIER_Pup"}, {"insname": "PIONIER_Pdown"}),
        ({"insname": "GRAVITY_1.9-2.4-4ch"}, {"insname": "GRAVITY_1.9-2.4-4ch"}),
        ({}, {"wavel": WAVEL + np.float32(4e-7)}),
        ({}, {"mjd": (60000.1007, 60000.2007)}),
        ({"mjd": (60000.0, 60001.0)}, {"mjd": (60000.0, 60001.0)}),
    ],
    ids=["polarisation", "output", "ASPRO", "band", "time", "date only"],
)
def test_oidata_retains_independent_measurements(first_options, second_options):
    files = [
        build_hdus(make_night(**first_options)),
        build_hdus(recalibrate(make_night(**second_options))),
    ]
    assert OIData(files).counts == {"v2": 96, "cp": 64}


def test_oidata_retains_polarisations_with_equal_values():
    assert (
        OIData(build_hdus(make_night(insname="X_P1"), make_night(insname="X_P2"))).counts["v2"]
        == 96
    )


def test_oidata_drops_hermitian_rows():
    tables = make_night()
    for name, phase in (("OI_VIS", "VISPHI"), ("OI_T3", "T3PHI"), ("OI_VIS2", "")):
        mirrored_table = tables[name].copy()
        for column in mirrored_table.colnames:
            mirrored_table[column] *= -1 if "COORD" in column or column == phase else True
        mirrored_table["STA_INDEX"] = mirrored_table["STA_INDEX"][:, ::-1]
        tables[name] = vstack([tables[name], mirrored_table])
    names = ["v2", "cp", "visphi"]
    expected = OIData(build_hdus(make_night()), observables=names)
    assert_data_equal(OIData(build_hdus(tables), observables=names), expected)


def test_from_arrays_drops_only_hermitian_copies():
    def count_points(u, value, **options):
        columns = dict(u=u, v=np.multiply(u, 2), wavel=1e-3, value=value, error=0.1)
        return OIData.from_arrays(vis_im=columns, **options).counts["vis_im"]

    assert count_points([1, 2, -1, -2], [0.3, 0.4, -0.3, -0.4]) == 2
    assert count_points([1, 2, -1, -2], [0.3, 0.4, -0.3, -0.4], drop_duplicates=False) == 4
    assert count_points([1, 2, -1, -2], [0.3, 0.4, -0.31, -0.41]) == 4
    assert count_points([1, 2, 1, 2], [0.3, 0.4, 0.3, 0.4]) == 4
    assert count_points([1, 2, -1, -2], [0, 0, 0, 0]) == 4


def test_oidata_retains_simulations_and_resamplings(simulated_data, tmp_path):
    data_sets = [
        simulated_data,
        vg.simulate(STAR, simulated_data, seed=1),
        simulated_data.take_frames([0, 0, 2]),
    ]
    paths = [data.write(tmp_path / f"{n}.fits") for n, data in enumerate(data_sets)]
    assert OIData(paths).counts["v2"] == 3 * simulated_data.counts["v2"]
    assert OIData(paths + paths).counts["v2"] == 3 * simulated_data.counts["v2"]
    assert vg.Posterior(STAR, PRIORS, data_sets).data_sets == data_sets


def test_fit_errors_ignore_repeated_data_set(simulated_data):
    with pytest.warns(VirgilWarning, match=r"data\[1\] repeats 180 points"):
        repeated_fit = vg.fit(
            STAR, PRIORS, [simulated_data, simulated_data], noise=[vg.Noise(), vg.Noise()]
        )
    assert repeated_fit.errors == pytest.approx(
        vg.fit(STAR, PRIORS, simulated_data, noise="quoted").errors
    )
    assert len(vg.predict(STAR, [simulated_data, simulated_data])) == 2


def test_model_loglike_deduplicates_overlapping_data_sets(simulated_data):
    recalibrated_data = simulated_data.with_values(v2=0.99 * simulated_data["v2"].value)
    with pytest.warns(VirgilWarning, match="repeats"):
        overlapping_sets = [
            simulated_data.take_frames([0, 1]),
            simulated_data.take_frames([1, 2]),
            recalibrated_data,
        ]
        assert vg.model_loglike(STAR, overlapping_sets) == pytest.approx(
            vg.model_loglike(STAR, simulated_data)
        )
    disjoint_sets = [simulated_data.select(observables=name) for name in simulated_data]
    assert vg.Posterior(STAR, PRIORS, disjoint_sets).data_sets == disjoint_sets
    scenes = [STAR, vg.UniformDisk(2.0)]
    assert len(vg.Posterior(scenes, {}, [simulated_data, simulated_data]).data_sets) == 2


def test_oidata_deduplicates_nightly_and_per_exposure_files(shared_data):
    with pytest.warns(VirgilWarning, match="more than one calibration"):
        data = OIData([shared_data / "alpha_cen_a", shared_data / "alpha_cen_a_nights"])
    assert data.counts["v2"] == 324 and sum(data.audit.dropped["v2"].values()) == 432
