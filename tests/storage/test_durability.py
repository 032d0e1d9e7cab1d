"""A killed process or a failed write loses no earlier result."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import virgil as vg
from virgil.cli import app
from virgil.cli.run_file import read_run_file
from virgil.inference.reparameterization.laplace import approximate_posterior
from virgil.inference.sampling.checkpoint import Checkpoint
from virgil.storage.checkpoints import write_checkpoint
from virgil.storage.netcdf import read_groups

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")

RUN_FILE = """
data = { files = "night.fits" }
scene = { type = "UniformDisk", diam = 1.0 }
priors = { diam = { type = "Uniform", low = 0, high = 5 } }
sample = { draws = 1000000, tune = 50, chains = 2, checkpoint_every = 40, engine = "nutpie" }
"""
SAMPLER_OPTIONS = {"tune": 50, "chains": 2, "checkpoint_every": 40, "engine": "nutpie"}


@pytest.fixture
def run_file(tmp_path):
    vg.simulate(vg.UniformDisk(1.0), vg.vlti(hour_angles=[0])).write(tmp_path / "night.fits")
    (tmp_path / "run.toml").write_text(RUN_FILE)
    return tmp_path / "run.toml"


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make a write past `byte_count` fail, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_directory(directory):
    return {path.name: path.is_dir() or path.read_bytes() for path in directory.iterdir()}


def test_sigkill_during_sampling_keeps_the_draws_and_resumes(run_file, tmp_path):
    path = tmp_path / "run_sample" / "checkpoint.nc"
    command = [sys.executable, "-c", "from virgil.cli import main; main()", "sample", run_file]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None and not (path.exists() and read_groups(path)[2]["draws"]):
                time.sleep(0.1)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not any(entry.is_dir() for entry in path.parent.iterdir())
    stored_draws = vg.load(path)["posterior"]["diam"].values
    options = (
        read_run_file(run_file).problem | SAMPLER_OPTIONS | {"draws": stored_draws.shape[1] + 40}
    )
    resumed_draws, uninterrupted_draws = (
        vg.sample(**options, checkpoint=checkpoint)["posterior"]["diam"].values
        for checkpoint in (path, tmp_path / "unbroken.nc")
    )
    assert np.array_equal(resumed_draws, uninterrupted_draws) and np.array_equal(
        resumed_draws[:, :-40], stored_draws
    )
    assert os.listdir(path.parent) == [path.name]


def test_sigkill_during_saving_keeps_the_earlier_run(chains, tmp_path):
    path = vg.save(chains, tmp_path / "run.nc")
    content = path.read_bytes()
    # The kernel signals a write past the size limit, so SIGKILL arrives during the write.
    script = """
import os, resource, signal, sys, virgil as vg
run = vg.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))
vg.save(run, sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == content
    assert sorted(entry.stat().st_size for entry in tmp_path.iterdir()) == [50_000, len(content)]
    vg.save(chains, path)
    assert os.listdir(tmp_path) == ["run.nc"]


def test_sigkill_during_command_output_needs_no_cleanup(run_file, tmp_path, monkeypatch):
    script = """
import os, signal, virgil.cli
virgil.cli.output.write_figure = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
virgil.cli.main()
"""
    process = subprocess.run([sys.executable, "-c", script, "fit", run_file])
    assert process.returncode == -signal.SIGKILL
    monkeypatch.setattr("virgil.cli.output.write_figure", lambda *arguments: None)
    CliRunner().invoke(app, ["fit", str(run_file)], catch_exceptions=False)
    expected = {"run.nc", "run.toml", "table.csv", "table.tex", "table.txt"}
    assert set(os.listdir(tmp_path / "run_fit")) == expected


@pytest.mark.parametrize(
    "name",
    ["posterior.nc", "fit.nc", "checkpoint.nc", "table.csv", "image.fits", "a.fits", "a.fits.gz"],
)
def test_partial_write_raises_and_keeps_the_earlier_file(
    name, binary_fit, chains, binary, tmp_path
):
    image, path = vg.Image(np.zeros((40, 40)), 0.1), tmp_path / name
    write = {
        "posterior.nc": lambda: vg.save(chains, path),
        "fit.nc": lambda: binary_fit.save(path),
        "checkpoint.nc": lambda: write_checkpoint(
            path, Checkpoint({}, binary_fit, approximate_posterior(binary_fit))
        ),
        "table.csv": lambda: vg.table(binary_fit).write(path),
        "image.fits": lambda: image.to_fits(path, overwrite=True),
    }.get(name, lambda: binary[2].write(path, overwrite=True))
    write()
    original_contents = read_directory(tmp_path)
    for fraction in 0.1, 0.5, 0.9:
        with pytest.raises(vg.VirgilError, match="(?i)cannot write"):
            with limit_file_size(int(fraction * len(original_contents[name]))):
                write()
        assert read_directory(tmp_path) == original_contents


def test_partial_command_output_keeps_the_earlier_run(run_file, tmp_path):
    arguments = ["fit", str(run_file), "--overwrite"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    original_contents = read_directory(tmp_path / "run_fit")
    assert len(original_contents["summary.png"]) > len(original_contents["run.nc"]) + 2000
    for byte_count in 1000, len(original_contents["run.nc"]) + 1000:
        with pytest.raises(vg.VirgilError, match="cannot write"), limit_file_size(byte_count):
            CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert read_directory(tmp_path / "run_fit") == original_contents


def test_sample_warns_and_continues_on_checkpoint_write_failure(run_file, tmp_path):
    options = read_run_file(run_file).problem | SAMPLER_OPTIONS | {"checkpoint": tmp_path / "c.nc"}
    vg.sample(**options, draws=40)
    with pytest.warns(vg.VirgilWarning, match="checkpoint was not updated"):
        with limit_file_size((tmp_path / "c.nc").stat().st_size):
            result = vg.sample(**options, draws=80)
    assert result["posterior"].sizes["draw"] == 80
    assert vg.load(tmp_path / "c.nc")["posterior"].sizes["draw"] == 40


def test_save_raises_without_crashing_on_write_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = """
import gc, resource, virgil as vg
star = vg.UniformDisk(1.0)
idata = vg.sample(star, {"diam": vg.dist.Uniform(0, 3)}, vg.simulate(star, "vlti"), progress=False)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
try:
    vg.save(idata, "run.nc")
except vg.VirgilError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    gc.collect()
    vg.save(idata, "retry.nc")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert vg.load("retry.nc").posterior.sizes["draw"] == 1000
