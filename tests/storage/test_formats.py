"""The stored examples of every format open with the values that were saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import virgil as vg
from tests.storage.examples import generate
from virgil import dist
from virgil.cli import app
from virgil.cli.run_file import read_run_file
from virgil.storage.record import FORMAT_VERSION

EXAMPLES = Path(__file__).with_name("examples")
FORMATS = [EXAMPLES / f"format_{version}" for version in range(1, FORMAT_VERSION + 1)]
parametrize_formats = pytest.mark.parametrize("directory", FORMATS, ids=lambda path: path.name)


def read_expected(directory, name):
    return json.loads((directory / "expected.json").read_text())[name]


@parametrize_formats
@pytest.mark.parametrize("name", ["fit.nc", "fit_data_sets.nc"])
def test_fit_opens_with_its_stored_values(directory, name, tmp_path):
    result, expected = vg.load(directory / name), read_expected(directory, name)
    for loaded_result in result, vg.load(result.save(tmp_path / name)):
        summary = generate.summarize_fit(loaded_result)
        assert {key: summary[key] for key in expected} == expected
    assert "star.diam" in str(result) and np.isfinite(result.posterior(result.posterior.start))


@parametrize_formats
@pytest.mark.parametrize("name", ["posterior.nc", "checkpoint.nc", "checkpoint_gp.nc"])
def test_draws_open_with_their_stored_values(directory, name, tmp_path):
    result, expected = vg.load(directory / name), read_expected(directory, name)
    for loaded_result in result, vg.load(vg.save(result, tmp_path / name)):
        assert loaded_result["virgil"].attrs["format"] == FORMAT_VERSION
        summary = generate.summarize_draws(loaded_result)
        for key, values in expected.items():
            np.testing.assert_allclose(summary[key], values, rtol=1e-7, atol=1e-7, err_msg=key)
    assert len(vg.scene_draws(result)) == 12 and "R-hat" in str(vg.table(result))


def test_format_1_posterior_keeps_its_ties_and_noise():
    run = vg.load(FORMATS[0] / "posterior_ties.nc")
    best = vg.best_fit_of(run)
    assert best.posterior.ties == {"rim.pa": ["halo.pa"]}
    assert best.posterior.data.counts == {"v2": 36, "cp": 24}
    assert best.posterior.noise == vg.Noise(v2_scale=dist.LogUniform(0.3, 3), cp_floor=0.1)
    assert vg.table(run)["rim.diam"].value == pytest.approx(6.0, abs=0.2)


def test_format_1_checkpoint_is_not_extended(tmp_path):
    path = shutil.copyfile(FORMATS[0] / "checkpoint.nc", tmp_path / "checkpoint.nc")
    with pytest.raises(vg.VirgilError, match=r"earlier release.*virgil\.load\(.*opens their draws"):
        vg.sample(*generate.make_rotator_problem(), checkpoint=path, **generate.SAMPLER_OPTIONS)
    assert path.read_bytes() == (FORMATS[0] / "checkpoint.nc").read_bytes()


def test_format_1_run_file_is_sampled(tmp_path, binary, monkeypatch):
    monkeypatch.setattr("virgil.cli.output.write_figure", lambda *arguments: None)
    binary[2].write(tmp_path / "night.fits")
    path = shutil.copyfile(FORMATS[0] / "run.toml", tmp_path / "run.toml")
    problem = read_run_file(path).problem
    assert problem["scene"] == binary[0].set("comp.flux", vg.PowerLaw(0.1))
    assert problem["noise"] == vg.Noise(v2_scale=dist.LogUniform(0.3, 10), cp_floor=0.1)
    assert problem["data"].counts == {"v2": 90, "cp": 60}
    CliRunner().invoke(app, ["sample", str(path)], catch_exceptions=False)
    draws = vg.load(tmp_path / "run_sample" / "run.nc")["posterior"]["offset"].values
    assert draws.shape == (2, 20) and draws.mean() == pytest.approx(4, abs=0.05)
