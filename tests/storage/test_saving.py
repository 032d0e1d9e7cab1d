import json
import os
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

import virgil as vg
from tests.support.scenes import collect_cases
from virgil import dist
from virgil.storage.encoding import Encoded, decode, encode

CASES = collect_cases()
STAR, STAR_PRIORS = vg.UniformDisk(1.0), {"diam": dist.Uniform(0, 5)}


def test_load_restores_a_fit(binary, tmp_path):
    scene, priors, data = binary
    with pytest.warns(vg.VirgilWarning, match="scaled"):
        best = vg.fit(scene, priors, data.with_errors(scale=0.5), starts=3, seed=7)
    loaded_result = vg.load(best.save(tmp_path / "fit.nc"))
    assert (
        str(loaded_result) == str(best)
        and loaded_result.model == best.model
        and loaded_result.noise == best.noise
    )
    assert np.array_equal(loaded_result.covariance, best.covariance)
    assert [mode.noise for mode in loaded_result.modes] == [mode.noise for mode in best.modes]
    assert loaded_result.settings["seed"] == 7
    assert loaded_result.settings["inference_library_version"] == vg.__version__
    assert vg.log_evidence(loaded_result) == vg.log_evidence(best)


def test_load_restores_the_density_in_a_new_process(chains, tmp_path):
    vg.save(chains, tmp_path / "run.nc")
    script = (
        "import sys, virgil as vg; post = vg.best_fit_of(vg.load(sys.argv[1])).posterior;"
        "print(repr(post(post.start)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "run.nc"], text=True)
    posterior = vg.best_fit_of(chains).posterior
    assert float(output) == posterior(posterior.start)


def test_save_preserves_groups_for_load_and_arviz(chains, tmp_path):
    path = vg.save(chains, tmp_path / "run.nc")
    for loaded_result in vg.load(path), az.from_netcdf(path):
        assert type(loaded_result) is type(chains) and loaded_result.attrs["seed"] == 3
        for name in "posterior", "sample_stats", "observed_data":
            assert loaded_result[name].equals(chains[name])
        assert str(vg.table(loaded_result)) == str(vg.table(chains))
    thinned_result = vg.load(vg.save(chains.isel(draw=slice(None, None, 100)), path))
    assert len(vg.scene_draws(thinned_result)) == 8


@pytest.mark.parametrize("name", CASES)
def test_encode_round_trips_every_model(name):
    assert decode(encode(CASES[name].scene)) == CASES[name].scene


def test_encode_preserves_shared_noise(binary):
    scene, priors, data = binary
    noise_priors = {"v2_scale": dist.LogUniform(0.1, 10)}
    priors = priors | {"comp.flux": vg.PerSet(dist.TruncatedNormal(0.1, 1, low=0))}
    for noise in (
        [vg.Noise(**noise_priors)] * 2,
        [vg.Noise(**noise_priors), vg.Noise(**noise_priors)],
    ):
        posterior = vg.Posterior(scene, priors, [data, data], noise=noise)
        decoded_posterior = decode(encode(posterior))
        assert (decoded_posterior.labels, decoded_posterior.priors) == (posterior.labels, priors)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.recursive(SCALARS, lambda x: st.lists(x) | st.tuples(x) | st.dictionaries(st.text(), x)))
def test_encode_round_trips_builtin_values(value):
    assert repr(decode(encode(value))) == repr(value)


def test_load_does_not_execute_a_julia_shape(binary_fit, binary, tmp_path):
    shape = vg.JuliaShape('error("ran")', "Halo", "{}", {"size": 1.0})
    posterior = vg.Posterior(shape, {"size": dist.Uniform(0, 2)}, binary[2])
    result = vg.FitResult(posterior, np.ones(1), 0.0, True, {}, {}, {}, {}, {}, np.eye(1))
    vars(result)["notes"] = ()
    loaded_result = vg.load(result.save(tmp_path / "fit.nc"))
    assert loaded_result.model.julia_source == 'error("ran")' and "size" in str(loaded_result)
    with pytest.raises(vg.VirgilError, match="is not trusted"):
        loaded_result.model.model(1.0, 1.0, 1e-6)


@pytest.mark.parametrize(
    "tree, message",
    [
        ({"node": ["os.system", {}]}, "unknown node type"),
        ({"node": ["PointSource", {"handle": 1}]}, "unknown field 'handle'"),
        ({"record": ["eval", {}]}, "damaged"),
        ({"array": ["float64", 0, [9]]}, "damaged"),
    ],
)
def test_decode_raises_on_unknown_type_or_field(tree, message):
    with pytest.raises(vg.VirgilError, match=message):
        decode(Encoded(json.dumps(tree), np.zeros(1), np.zeros(1, int)))


def test_load_and_save_raise_on_invalid_files(chains, tmp_path):
    path = vg.save(chains, tmp_path / "run.nc")
    content = path.read_bytes()
    draw_offset = content.index(chains["posterior"]["star.diam"].values[0, 5].tobytes())
    for corrupt_content in (
        content[: len(content) // 2],
        b"",
        content[:draw_offset] + b"12345678" + content[draw_offset + 8 :],
    ):
        path.write_bytes(corrupt_content)
        with pytest.raises(vg.VirgilError, match="damaged"):
            vg.load(path)
    with h5py.File(vg.save(chains, tmp_path / "later.nc"), "r+") as file:
        file.attrs["virgil_format"] = 99
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name, message in {"later": "format 99", "other": "not written by", "no": "no such"}.items():
        with pytest.raises(vg.VirgilError, match=message):
            vg.load(tmp_path / f"{name}.nc")
    with pytest.raises(vg.VirgilError, match="cannot write"):
        vg.save(chains, tmp_path / "missing" / "run.nc")
    with pytest.raises(vg.VirgilError, match="result of fit or sample"):
        vg.save("run.nc", chains)


def test_save_preserves_the_existing_file_on_interrupt(binary_fit, chains, tmp_path, monkeypatch):
    original_content = binary_fit.save(tmp_path / "run.nc").read_bytes()

    def raise_interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        vg.save(chains, tmp_path / "run.nc")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original_content]


def test_save_does_not_overwrite_a_file_that_is_not_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = vg.simulate(STAR, "vlti")
    data.write("night.fits")
    with pytest.raises(vg.VirgilError):
        vg.fit(STAR, STAR_PRIORS, data).save("night.fits")
    assert vg.OIData("night.fits").counts == data.counts


def test_save_replaces_an_empty_file_but_not_other_netcdf(binary_fit, tmp_path):
    (tmp_path / "empty.nc").touch()
    assert vg.load(binary_fit.save(tmp_path / "empty.nc")).values == binary_fit.values
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(vg.VirgilError, match="not a readable virgil run"):
        binary_fit.save(tmp_path / "other.nc")


def test_load_raises_on_a_changed_description(binary_fit, tmp_path):
    path = binary_fit.save(tmp_path / "fit.nc")
    content = path.read_bytes()
    assert b'"high": 3.0' in content
    path.write_bytes(content.replace(b'"high": 3.0', b'"high": 4.0'))
    with pytest.raises(vg.VirgilError, match="checksum"):
        vg.load(path)


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_save_stores_no_absolute_paths(tmp_path):
    for night in 1, 2:
        (tmp_path / f"night{night}").mkdir()
        data = vg.simulate(STAR, vg.vlti(hour_angles=[night]))
        with fits.open(data.write(tmp_path / f"night{night}" / "a.tmp")) as hdus:
            hdus["OI_WAVELENGTH"].data["EFF_WAVE"] *= 1e6  # adds a note to the audit
            hdus["OI_WAVELENGTH"].data["EFF_BAND"] *= 1e6
            hdus.writeto(tmp_path / f"night{night}" / "a.fits")
    data = vg.OIData(tmp_path / "night*" / "a.fits")
    options = {"draws": 5, "tune": 20, "engine": "nutpie", "checkpoint": tmp_path / "chains.nc"}
    vg.save(vg.sample(STAR, STAR_PRIORS, data, **options), tmp_path / "run.nc")
    vg.fit(STAR, STAR_PRIORS, data).save(tmp_path / "fit.nc")
    for name in "chains.nc", "run.nc", "fit.nc":
        assert tmp_path.name.encode() not in (tmp_path / name).read_bytes()
        files = vg.best_fit_of(vg.load(tmp_path / name)).posterior.data.files
        assert files == (os.path.join("night1", "a.fits"), os.path.join("night2", "a.fits"))
