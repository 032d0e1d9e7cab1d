import numpy as np
import pytest

from tests.support.synthetic_oifits import assert_data_equal
from virgil import OIData, VirgilError

UNUSABLE_FILE = "zoo/midi_zero_errors.fits"


def count_points(path, **options):
    try:
        counts = OIData(path, observables="all", **options).counts
    except VirgilError as error:
        assert "usable" in str(error)
        return {}
    return {name: count for name, count in counts.items() if name != "flux"}


def test_oidata_counts_match_manifest(shared_data, manifest):
    for name, file in manifest.items():
        if file["case"] == "achernar":
            continue  # read together below
        path, targets, insnames = shared_data / name, file["targets"], list(file["insnames"])
        assert count_points(path, target=targets, insname=insnames) == file["counts"], name
        for target, expected in file["counts_by_target"].items():
            assert count_points(path, target=target) == expected, (name, target)
        for insname, expected in list(file["counts_by_insname"].items())[:3]:
            assert count_points(path, target=targets, insname=insname) == expected, (name, insname)


def test_oidata_raises_on_file_without_usable_points(shared_data):
    with pytest.raises(VirgilError, match="1,155 flagged; 1,410 with a zero or negative error"):
        OIData(shared_data / UNUSABLE_FILE)


@pytest.mark.parametrize(
    "pattern, v2",
    [
        ("achernar", 882),
        ("fs_cma/PIONI*", 649),
        ("zoo/mircx_polaris.oifits", 3198),
        ("zoo/gravity_hd100453.fits", 2788),
    ],
)
def test_oidata_reads_single_target_with_defaults(shared_data, pattern, v2):
    assert OIData(shared_data / pattern).counts["v2"] == v2


@pytest.mark.parametrize(
    "pattern, frame_count, triangle_count",
    [
        ("94_aqr", 1, 4),  # in two files
        ("zoo/mircx_cl_lac.fits", 1, 20),  # 0.2 s apart
        ("zoo/npoi_fkv1137.fits", 16, 10),  # told apart by TIME
        ("ax_cir", 50, 4),  # INT_TIME in ms
        ("zoo/gravity_hd100453.fits", 2, 4),
    ],
)
def test_assign_frames_groups_triangles_by_exposure(
    shared_data, pattern, frame_count, triangle_count
):
    cp = OIData(shared_data / pattern, observables="cp")["cp"]
    _, first_indices = np.unique(cp.row, return_index=True)
    assert np.bincount(cp.frame[first_indices]).tolist() == [triangle_count] * frame_count


def test_oidata_corrects_matisse_resolving_power(shared_data):
    for pattern, resolving_power in [
        ("94_aqr", 34),
        ("zoo/matisse_as209*", 30),
        ("zoo/matisse_mwc*", 959),
    ]:
        v2 = OIData(shared_data / pattern)["v2"]
        assert v2.wavel / v2.band == pytest.approx(resolving_power)


@pytest.mark.parametrize(
    "name",
    [
        "v2_bigtest.fits",
        "coast_v2_optional_tables.fits",
        "matisse_as209_n_band.fits",
        "midi_ngc5128.oifits",
        "mircx_pionier_v1295_aql.oifits",
    ],
)
def test_write_round_trips(shared_data, manifest, tmp_path, name):
    target = manifest[f"zoo/{name}"]["targets"]
    data = OIData(shared_data / "zoo" / name, observables="all", target=target)
    assert_data_equal(OIData(data.write(tmp_path / "out.fits"), observables="all"), data)
