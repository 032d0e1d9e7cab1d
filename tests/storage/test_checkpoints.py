import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import virgil as vg
from virgil.api import sampling

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
STAR, STAR_PRIORS = vg.UniformDisk(1.0), {"diam": vg.dist.Uniform(0, 5)}
SHORT_RUN = {"draws": 150, "tune": 100, "chains": 2, "checkpoint_every": 60, "engine": "nutpie"}


def get_diameters(result):
    return result["posterior"]["star.diam"].values


@pytest.mark.parametrize("engine", ["nutpie", "turing"])
def test_sample_resumes_to_the_same_draws(binary, binary_fit, engine, tmp_path, request):
    if engine == "turing":
        request.getfixturevalue("julia_project")
    options, write, written_counts = SHORT_RUN | {"engine": engine}, sampling.write_checkpoint, []
    uninterrupted_run = vg.sample(*binary, checkpoint=tmp_path / "whole.nc", **options)

    def write_and_interrupt(path, state):
        write(path, state)
        written_counts.append(state.draw_count)
        if state.draw_count == 60:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "write_checkpoint", write_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            vg.sample(*binary, checkpoint=tmp_path / "part.nc", **options)
        resumed_run = vg.sample(*binary, checkpoint=tmp_path / "part.nc", **options)
    assert written_counts == [0, 60, 120, 150]
    assert np.array_equal(get_diameters(resumed_run), get_diameters(uninterrupted_run))
    assert get_diameters(uninterrupted_run).std() == pytest.approx(
        binary_fit.errors["star.diam"], rel=0.25
    )


def test_sample_extends_a_checkpoint_with_its_random_seed(binary, tmp_path):
    options = SHORT_RUN | {"checkpoint": tmp_path / "c.nc", "seed": None}
    first_run = vg.sample(*binary, **options | {"draws": 60})
    with ThreadPoolExecutor(2) as pool:
        extended_run = vg.sample(*binary, executor=pool, **options)
    assert extended_run.attrs["seed"] == first_run.attrs["seed"] and get_diameters(
        extended_run
    ).shape == (2, 150)
    assert np.array_equal(get_diameters(extended_run)[:, :60], get_diameters(first_run))


def test_sample_raises_on_mismatched_checkpoint(binary, binary_fit, tmp_path):
    scene, priors, data = binary
    options = SHORT_RUN | {"checkpoint": tmp_path / "c.nc", "draws": 10}
    vg.sample(scene, priors, data, **options)
    with pytest.raises(vg.VirgilError, match="differs in its scene, priors, data or noise"):
        vg.sample(scene, priors, data.with_errors(scale=2), **options)
    with pytest.raises(vg.VirgilError, match="differs in its seed"):
        vg.sample(scene, priors, data, seed=1, **options)
    assert get_diameters(vg.load(tmp_path / "c.nc")).shape == (2, 10)
    with pytest.raises(vg.VirgilError, match="not a checkpoint"):
        vg.sample(*binary, checkpoint=binary_fit.save(tmp_path / "fit.nc"))
    with pytest.raises(vg.VirgilError, match="requires a checkpoint path"):
        vg.sample(*binary, checkpoint_every=10)


def test_checkpoint_resumes_after_its_directory_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    vg.simulate(STAR, "vlti").write("old/night.fits")
    vg.sample(STAR, STAR_PRIORS, vg.OIData("old/night.fits"), draws=200, checkpoint="old/chains.nc")
    shutil.move("old", "new")
    idata = vg.sample(
        STAR, STAR_PRIORS, vg.OIData("new/night.fits"), draws=400, checkpoint="new/chains.nc"
    )
    assert idata.posterior.sizes["draw"] == 400


def test_checkpoint_is_not_extended_under_a_changed_likelihood(binary, tmp_path, monkeypatch):
    options = SHORT_RUN | {"checkpoint": tmp_path / "c.nc", "draws": 10}
    first_run = vg.sample(*binary, **options)
    get_slots = vg.Noise.slots
    monkeypatch.setattr(vg.Noise, "slots", lambda *x: get_slots(*x) | {"cp_floor": 0.05})
    with pytest.raises(vg.VirgilError, match=r"likelihood has changed.*virgil\.load") as error:
        vg.sample(*binary, **options | {"draws": 20})
    assert "delete" not in str(error.value).lower()
    assert vg.load(tmp_path / "c.nc")["posterior"].equals(first_run["posterior"])
