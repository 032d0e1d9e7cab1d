import json
import pickle

import numpy as np
import pytest
from astropy.io import fits

from tests.support.synthetic_oifits import (
    add_correlations,
    assert_data_equal,
    build_hdus,
    get_correlated_values,
    make_night,
)
from virgil import OIData, VirgilError


@pytest.fixture(scope="module")
def data():
    tables = add_correlations(make_night("Alpha 'A'"))
    tables["OI_VIS"].meta |= {"AMPTYP": "correlated flux", "PHITYP": "differential"}
    tables["OI_VIS"]["VISAMP"][0, 0] = np.nan
    return OIData(build_hdus(tables), observables="all", continuum=(1.55e-6, None))


@pytest.mark.parametrize(
    "criteria, v2, cp",
    [
        ({"wavel": (1.6e-6, 1.7e-6)}, 24, 16),
        ({"wavel": [(None, 1.5e-6), (1.75e-6, None)]}, 24, 16),
        ({"mjd": (60000.15, None)}, 24, 16),
        ({"baseline": (None, 60), "mjd": (None, 60000.15)}, 12, 0),
        ({"telescopes": ["a", "B", "T3"]}, 24, 8),
        ({"exclude_telescopes": "D", "insname": "INS"}, 24, 8),
        ({"observables": "cp"}, 0, 32),
        ({"mask": {"v2": np.arange(48) < 5}}, 5, 32),
    ],
)
def test_select_applies_criteria(data, criteria, v2, cp):
    selection = data.select(**criteria)
    assert (selection.counts.get("v2", 0), selection.counts.get("cp", 0)) == (v2, cp)
    assert sum(selection.audit.dropped["v2"].values()) == 48 - v2


def test_select_applies_error_limits(data):
    v2 = data["v2"]
    assert data.select(max_error={"v2": 0.03}).counts["v2"] == np.sum(v2.error <= 0.03)
    selection = data.select(max_relative_error=0.05)
    assert (
        selection.counts["v2"] == np.sum(v2.error / v2.value <= 0.05)
        and selection.counts["cp"] == 32
    )


@pytest.mark.parametrize(
    "modification, message",
    [
        (lambda d: d.select(wavel=(2e-6, 3e-6)), r"3e-06\) is empty.*1.5e-06 to 1.8e-06 m"),
        (lambda d: d.select(wavel=(1.5, None)), "wavel must be in metres"),
        (lambda d: d.with_continuum((1.5, 1.8)), "continuum must be in metres"),
        (lambda d: d.select(mjd=(2, 1)), "min <= max"),
        (lambda d: d.select(baseline=50), r"\(min, max\)"),
        (lambda d: d.select(telescopes="Z"), "Available names: A, B"),
        (lambda d: d.select(max_error=0.1), "degrees"),
        (lambda d: d.select(mask={"v2": [True]}), "48 booleans"),
        (lambda d: d.with_values(v2=[1, 2]), "1 or 48 numbers"),
        (lambda d: d.with_values(v2=np.nan), "finite"),
        (lambda d: d.with_errors(cp=0), "positive"),
        (lambda d: d.with_errors(vis_re=1), "no vis_re"),
        (lambda d: d.take_frames([2]), "0 to 1"),
        (lambda d: d.bin_channels(0), "at least 1"),
        (lambda d: d["vis_im"], "only v2, cp"),
    ],
)
def test_oidata_methods_raise_on_invalid_arguments(data, modification, message):
    with pytest.raises(VirgilError, match=message):
        modification(data)


def test_oidata_is_immutable(data):
    with pytest.raises(ValueError, match="read-only"):
        data["v2"].value[0] = 1
    values = np.zeros(48)
    modified_data = data.with_values({"v2": values})
    values += 1
    assert not modified_data["v2"].value.any() and data["v2"].value.all()


def test_with_errors_replaces_then_scales_then_applies_floors(data):
    modified_data = data.with_errors(
        cp=1.0, scale={"cp": 2}, floor={"v2": 0.03}, relative_floor=0.05
    )
    v2 = data["v2"]
    np.testing.assert_array_equal(modified_data["cp"].error, 2)
    np.testing.assert_allclose(
        modified_data["v2"].error, np.maximum(v2.error, 0.05 * v2.value).clip(0.03)
    )


def test_take_frames_treats_repeats_as_independent(data):
    resampled_data = data.take_frames([0, 1, 0])
    assert resampled_data.n_frames == 3 and resampled_data.counts["v2"] == 72
    np.testing.assert_array_equal(resampled_data["v2"].value[48:], data["v2"].value[:24])
    assert len(set(resampled_data["v2"].row)) == 18
    assert get_correlated_values(resampled_data) == sorted(2 * get_correlated_values(data))
    for pairs in resampled_data.tables()["correlations"]:
        frames = (
            resampled_data[pairs["first"]].frame[pairs["i"]],
            resampled_data[pairs["second"]].frame[pairs["j"]],
        )
        np.testing.assert_array_equal(*frames)


def test_bin_channels_propagates_covariance(data):
    binned_data, v2, cp = data.bin_channels(2), data["v2"], data["cp"]

    def compute_weights(wavel, center):
        """Linear interpolation between two channels."""
        return np.array([wavel[1] - center, center - wavel[0]]) / (wavel[1] - wavel[0])

    weight = compute_weights(v2.wavel[:2], binned_data["v2"].wavel[0])
    covariance = np.outer(v2.error[:2], v2.error[:2]) * [[1, 0.5], [0.5, 1]]
    assert binned_data.counts["v2"] == 24
    assert binned_data["v2"].value[0] == pytest.approx(weight @ v2.value[:2])
    assert binned_data["v2"].error[0] == pytest.approx(np.sqrt(weight @ covariance @ weight))
    cp_weight = compute_weights(cp.wavel[4:6], binned_data["cp"].wavel[2])[1]
    cross_covariance = -0.25 * weight[0] * v2.error[0] * cp_weight * cp.error[5]
    ((*_, coefficient),) = get_correlated_values(binned_data)
    assert coefficient == pytest.approx(
        cross_covariance / binned_data["v2"].error[0] / binned_data["cp"].error[2]
    )


def test_bin_channels_returns_mean_and_total_width_for_equal_errors(data):
    binned_data = data.select(observables="cp").with_errors(cp=1.0).bin_channels(2)["cp"]
    np.testing.assert_allclose(binned_data.value, data["cp"].value.reshape(-1, 2).mean(axis=1))
    np.testing.assert_allclose(binned_data.wavel[:2], [1.55e-6, 1.75e-6], rtol=1e-6)
    np.testing.assert_allclose(binned_data.band, 2e-7, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_bin_channels_is_exact_for_linear_spectrum(seed):
    rng, wavel = np.random.default_rng(seed), np.linspace(2e-6, 2.4e-6, 40)
    columns = dict(u=np.arange(1, 31), v=0, wavel=wavel, value=np.tile(wavel * 1e5, (30, 1)))
    columns |= dict(error=np.exp(rng.normal(size=(30, 40))), flag=rng.random((30, 40)) < 0.3)
    binned_data = OIData.from_arrays(v2=columns).bin_channels(5)["v2"]
    np.testing.assert_allclose(binned_data.value, binned_data.wavel * 1e5, rtol=1e-12)


def test_bin_channels_aligns_wavelengths_within_frame(shared_data):
    data = OIData(shared_data / "zoo/gravity_hd100453.fits", observables="cp").bin_channels(10)
    assert data.counts["cp"] == 8 * 24 and len(data.wavelengths) <= 26


def test_bin_channels_wraps_phases_and_splits_at_gaps():
    wavel = np.array([1.5, 1.51, 1.52, 2.0, 2.01]) * 1e-6
    phases = dict(u=10, v=0, wavel=wavel, value=[179, -179, 30, 50, 60], error=1)
    binned_data = OIData.from_arrays(visphi=phases).bin_channels(2)["visphi"]
    np.testing.assert_allclose(np.abs(binned_data.value), [180, 30, 55])


def test_from_arrays_matches_the_reader():
    tables = make_night()
    t3, channels = tables["OI_T3"], tables["OI_WAVELENGTH"]
    rows = {key: t3[f"{key.upper()}COORD"] for key in ("u1", "v1", "u2", "v2")}
    rows |= {"mjd": t3["MJD"], "stations": t3["STA_INDEX"]}
    value_columns = {"value": t3["T3PHI"], "error": t3["T3PHIERR"], "band": channels["EFF_BAND"][0]}
    expected = OIData(build_hdus(tables), observables="cp")
    assert_data_equal(
        OIData.from_arrays(cp=rows | value_columns | {"wavel": channels["EFF_WAVE"]}), expected
    )
    flat_columns = {key: np.repeat(column, 4, axis=0) for key, column in rows.items()}
    flat_columns |= {key: np.ravel(column) for key, column in value_columns.items()}
    flat_columns["wavel"] = np.tile(channels["EFF_WAVE"], 8)
    assert_data_equal(OIData.from_arrays(cp=flat_columns), expected)
    del flat_columns["stations"]
    assert OIData.from_arrays(cp=flat_columns).n_frames == 8


@pytest.mark.parametrize(
    "modification, message",
    [
        ({"wavel": 1.65}, "metres"),
        ({"u": [1, 2, 3]}, "u has shape"),
        ({"error": 0}, "zero or negative error"),
        ({"value": [1j, 2]}, "real numbers"),
        ({"err": 1}, "unknown key 'err'"),
        ({"stations": [1, 1]}, "twice"),
    ],
)
def test_from_arrays_raises_on_invalid_columns(modification, message):
    with pytest.raises(VirgilError, match=message):
        OIData.from_arrays(
            v2=dict(u=[1, 2], v=0, wavel=1e-6, value=[1, 1], error=0.1) | modification
        )


def test_stored_format_and_pickle_round_trip(data):
    data = data.with_closure("independent").with_bandwidth("integrate")
    arrays, metadata = data.to_plain()
    stored_arrays = {key: a.astype("i1") if a.dtype == bool else a for key, a in arrays.items()}
    decoded_data = OIData.from_plain(stored_arrays, json.loads(json.dumps(metadata)))
    for copy in (decoded_data, pickle.loads(pickle.dumps(data))):
        assert str(copy) == str(data)
        np.testing.assert_equal(copy.to_plain(), (arrays, metadata))
    with pytest.raises(VirgilError, match="format 99"):
        OIData.from_plain(arrays, metadata | {"version": 99})


def test_write_round_trips_as_oifits_2(data, tmp_path):
    path = data.write(tmp_path / "out.fits.gz")
    restored_data = OIData(path, observables="all")
    assert_data_equal(restored_data, data)
    assert restored_data.target == "Alpha 'A'" and restored_data.stations == data.stations
    with fits.open(path) as hdus:
        hdus.verify("exception")
        assert hdus[0].header["CONTENT"] == "OIFITS2"
        assert {hdu.name: hdu.header["OI_REVN"] for hdu in hdus[1:]} == {
            **dict.fromkeys(["OI_TARGET", "OI_ARRAY", "OI_WAVELENGTH", "OI_VIS", "OI_VIS2"], 2),
            **{"OI_T3": 2, "OI_FLUX": 1, "OI_CORR": 1},
        }
        assert hdus["OI_VIS"].data["VISREFMAP"].shape == (12, 4, 4)
    with pytest.raises(VirgilError, match="overwrite=True"):
        data.write(path)
    with pytest.raises(VirgilError, match="(?i)cannot write"):
        data.write(tmp_path / "absent" / "out.fits")
    assert list(tmp_path.iterdir()) == [path]


def test_write_separates_kinds_and_setups_with_equal_insname(tmp_path):
    nights = [
        make_night(),
        make_night(seed=1, mjd=(60001.5,)),
        make_night(seed=2, wavel=np.array([2e-6], "f4")),
    ]
    nights[1]["OI_VIS"].meta["PHITYP"] = "differential"
    del nights[1]["OI_FLUX"]["STA_INDEX"]
    data = OIData([build_hdus(tables) for tables in nights], observables="all")
    assert_data_equal(OIData(data.write(tmp_path / "out.fits"), observables="all"), data)
