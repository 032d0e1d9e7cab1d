import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import virgil as vg
from virgil import dist
from virgil.cli import app, output
from virgil.cli.run_file import read_run_file

RUN_TOML = """
[data]
files = "*.fits"

[scene]
star = { type = "UniformDisk", diam = 1.0 }
comp = { type = "PointSource", flux = 0.1, dra = 4, ddec = -3 }

[priors]
"star.diam" = { type = "Uniform", low = 0.1, high = 3 }
comp.flux = { type = "LogUniform", low = 1e-3, high = 1 }
"""


MEASUREMENT_TOML = """
[[measurements]]
expression = "star.diam"
value = 1.1
error = 1e-5
"""


@pytest.fixture
def data_directory(tmp_path, binary):
    (tmp_path / "night [1]").mkdir()
    return binary[2].write(tmp_path / "night [1]" / "night.fits").parent


def write_run_file(data_directory, text):
    (data_directory / "run.toml").write_bytes(text.encode())
    return data_directory / "run.toml"


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_demo_recovers_true_parameters(tmp_path):
    assert "truth" in invoke_cli("demo", "-o", tmp_path, "--draws", 200).stdout
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "corner.pdf").read_bytes().startswith(b"%PDF")
    table = vg.table(vg.load(tmp_path / "run.nc"))
    for name, truth in {"rim.diam": 6, "rim.inc": 45, "rim.az_pas[0]": 150}.items():
        assert abs(table[name].value - truth) < 4 * table[name].error < 0.05 * truth


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_fit_and_sample_write_output_directories(data_directory, binary, monkeypatch):
    monkeypatch.setattr(
        output, "write_figure", lambda _, directory, name: (directory / f"{name}.png").touch()
    )
    file = write_run_file(
        data_directory, RUN_TOML + '[sample]\ndraws = 60\ntune = 50\nchains = 2\nengine = "nutpie"'
    )
    stdout = invoke_cli("fit", file).stdout
    priors = {name: binary[1][name] for name in ("star.diam", "comp.flux")}
    expected = vg.fit(binary[0], priors, vg.OIData(data_directory))
    assert vg.load(data_directory / "run_fit" / "run.nc").values == expected.values
    assert str(expected) in stdout
    with pytest.raises(vg.VirgilError, match="--overwrite"):
        invoke_cli("fit", file)

    invoke_cli("sample", file, "-o", data_directory / "out")
    assert vg.load(data_directory / "out" / "run.nc")["posterior"]["star.diam"].shape == (2, 60)
    fit_file_names = {"run.nc", "run.toml", "summary.png", "table.csv", "table.tex", "table.txt"}
    names = {path.name for path in (data_directory / "out").iterdir()}
    assert names == fit_file_names | {"corner.png", "posterior_image.png"}
    invoke_cli("fit", file, "-o", data_directory / "out", "--overwrite")
    assert {path.name for path in (data_directory / "out").iterdir()} == fit_file_names


def test_fit_removes_output_directory_on_failure(data_directory):
    text = RUN_TOML.replace("dra = 4", "dra = 4 }\nx = { type = 'UniformDisk', diam = -1")
    with pytest.raises(vg.VirgilError, match="not physical"):
        invoke_cli("fit", write_run_file(data_directory, text))
    assert not (data_directory / "run_fit").exists()


@pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
def test_fit_includes_measurements(data_directory, monkeypatch):
    monkeypatch.setattr(output, "write_figure", lambda *arguments: None)
    invoke_cli("fit", write_run_file(data_directory, RUN_TOML + MEASUREMENT_TOML))
    result = vg.load(data_directory / "run_fit" / "run.nc")
    assert result.posterior.data[1:] == [vg.Measurement("star.diam", 1.1, 1e-5)]
    # The data alone give 1.0, but the measurement has a much smaller error.
    assert result.values["star.diam"] == pytest.approx(1.1, abs=1e-3)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("star.diam", "star.dia", "measurements: no parameter 'star.dia': did you mean"),
        ('expression = "star.diam"', "", "measurements[0].expression: missing"),
        ("error = 1e-5", "", "measurements[0].error: missing; Measurement requires it"),
        ("value", "valu", "measurements[0].valu: unknown key. Did you mean value?"),
        ("1e-5", "0", "measurements[0]: Measurement.error must be"),
    ],
)
def test_read_run_file_raises_on_invalid_measurement(data_directory, old, new, message):
    file = write_run_file(data_directory, RUN_TOML + MEASUREMENT_TOML.replace(old, new))
    with pytest.raises(vg.VirgilError, match=re.escape(message)):
        read_run_file(file)


def test_read_run_file_accepts_documented_example(data_directory):
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    problem = read_run_file(
        write_run_file(data_directory, re.findall("```toml\n(.*?)```", page, re.S)[0])
    ).problem
    data = vg.simulate(problem["scene"].set("rim.diam", 6.0), problem["data"])
    assert vg.fit(**problem | {"data": data}).values["rim.diam"] == pytest.approx(6.0, abs=0.1)


def test_read_run_file_parses_every_section(data_directory):
    np.save(data_directory / "pixels.npy", np.eye(4))
    text = """\ufeff
    [[data]]
    files = ["night.fits"]
    bandwidth = false
    select = { wavel = [1.6e-6, inf], observables = "v2" }
    errors = { scale = 2 }
    [[data]]
    files = "night.fits"
    bin_channels = 2
    [scene.disc]
    type = "MultipoleDisk"
    profile = { type = "RadialGP", r_in = 1, r_out = 4, z = { zeros = 32 }, nu = inf }
    flux = { type = "Sum", a = 0.5, b = { type = "PowerLaw", ratio = 1 } }
    [scene.sky]
    type = "Image"
    log_brightness = { file = "pixels.npy" }
    pixel_scale_mas = 0.5
    [priors]
    pa = { type = "Angle", period = 180, per_set = true }
    [gp_priors]
    sigma = [0.1, 3]
    [image_priors]
    [ties]
    pa = ["disc.pa", "sky.rotation_deg"]
    [noise]
    cp_floor = 1
    v2_scale = { type = "LogUniform", low = 0.5, high = 5 }
    [[regularizers]]
    type = "TV"
    weight = 10
    """
    problem = read_run_file(write_run_file(data_directory, text.replace("\n", "\r\n"))).problem
    profile = vg.RadialGP(1, 4, z=np.zeros(32), nu=np.inf)
    disc = vg.MultipoleDisk(profile, flux=vg.Sum(a=0.5, b=vg.PowerLaw(1)))
    scene = vg.System(disc=disc, sky=vg.Image(np.eye(4), 0.5))
    assert problem["scene"] == scene and problem["regularizers"] == [vg.TV(10)]
    explicit_priors = {"pa": vg.PerSet(dist.Angle(period=180))} | vg.image_priors(scene)
    assert problem["priors"] == explicit_priors | vg.gp_priors(scene, sigma=(0.1, 3))
    assert problem["noise"] == vg.Noise(cp_floor=1, v2_scale=dist.LogUniform(0.5, 5))
    selected_data, binned_data = problem["data"]
    assert (
        selected_data.counts == {"v2": 72}
        and not selected_data.bandwidth
        and binned_data.counts["v2"] == 54
    )
    assert np.allclose(selected_data["v2"].error, 0.02)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("[priors]", "[prior]", "prior: unknown key. Did you mean priors?"),
        ('"UniformDisk"', '"UniformDisc"', "scene.star.type: 'UniformDisc' is unknown. Did you"),
        ('"UniformDisk"', "\"__import__('os')\"", "scene.star.type"),
        ('type = "UniformDisk",', "", "scene.star.type: missing"),
        ("diam = 1.0", "daim = 1.0", "scene.star.daim: unknown key. Did you mean diam?"),
        (", diam = 1.0", "", "scene.star.diam: missing"),
        ("diam = 1.0", 'diam = "1+"', "scene.star.diam: cannot parse the expression"),
        ("diam = 1.0", "diam = true", "scene.star.diam: must not be a boolean, got true"),
        (
            "diam = 1.0",
            "diam = { zeros = [99999, 99999] }",
            "scene.star.diam: zeros must have size <=",
        ),
        ("diam = 1.0", 'diam = { type = "Uniform" }', "scene.star.diam: must be the initial value"),
        ("diam = 1.0", "diam = 9", "priors: 'star.diam' starts at 9"),
        ("diam = 1.0", "diam = 1,0", "line 6"),
        ('"UniformDisk"', '"JuliaShape", julia_file = "a.jl"', "pass --allow-julia"),
        ('"star.diam"', '"star.dia"', "priors: no parameter 'star.dia': did you mean"),
        ("low = 0.1", "lo = 0.1", "priors.star.diam.lo: unknown key"),
        ("high = 3", "high = 0", "priors.star.diam: Uniform(0.1, 0) requires low < high"),
        ("comp.flux =", "star.diam =", "priors.star.diam: duplicate key"),
        ("*.fits", "missing.fits", "data: No such file"),
        ("files =", "file =", "data.file: unknown key"),
        ("[scene]", "select = { wavel = [1, 2] }\n[scene]", "data.select: "),
        ("[scene]", "[noise]\nv2_scal = 2\n[scene]", "noise.v2_scal: unknown key"),
        ("[scene]", "[sample]\ndraws = 1e3\n[scene]", "sample.draws: must be an integer"),
        ("[scene]", "[ties]\nx = 1\n[scene]", "ties.x: must be a path"),
        ("[data]", "version = 2\n[data]", "version: must be 1, got 2"),
    ],
)
def test_read_run_file_raises_on_invalid_key_or_value(data_directory, old, new, message):
    with pytest.raises(vg.VirgilError, match=re.escape(message)):
        read_run_file(write_run_file(data_directory, RUN_TOML.replace(old, new)))
