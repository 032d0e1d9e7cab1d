"""Expressions in run files."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import virgil as vg
from virgil.cli import app
from virgil.cli.run_file import read_run_file

MANUAL = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
RUN_TOML = '[data]\nfiles = "night.fits"\n' + re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def run_path(tmp_path):
    disk = vg.GaussianDisk(1.4 * (vg.WAVELENGTH / 1.65e-6) ** 0.6, 0.7)
    truth = vg.System(star=vg.PointSource(0.3), disk=disk)
    vg.simulate(truth, "vlti").write(tmp_path / "night.fits")
    return tmp_path / "run.toml"


def test_fit_command_runs_expressions_of_manual(run_path):
    measurement = '[[measurements]]\nexpression = "size / disk.flux"\nvalue = 2.0\nerror = 0.1\n'
    run_path.write_text(RUN_TOML + measurement)
    output_directory = run_path.parent / "output"
    result = CliRunner().invoke(app, ["fit", str(run_path), "--output", str(output_directory)])
    assert result.exit_code == 0, result.output
    best = vg.load(output_directory / "run.nc")
    for name, expected in {"size": 1.4, "index": 0.6, "disk.flux": 0.7}.items():
        assert abs(best.values[name] - expected) < 4 * best.errors[name]
    assert best.derived["fwhm"] == pytest.approx(2.3548 * best.values["size"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 - disk.flux", "open('x')", r"scene\.star\.flux: .*unknown function open"),
        ("1 - disk.flux", "1 - disc.flux", r"scene: no parameter 'disc.flux'"),
        ("index = 1.0", "index = true", r"parameters\.index\.value: must not be a boolean"),
        ("index > -1", "index", r"constraints\[0\]: Constraint takes a comparison"),
        ("2.3548 * size", "2.3548 * sise", r"derived: no parameter 'sise': did you mean 'size'"),
    ],
)
def test_read_run_file_raises_on_invalid_expression(run_path, old, new, message):
    run_path.write_text(RUN_TOML.replace(old, new))
    with pytest.raises(vg.VirgilError, match=message):
        read_run_file(run_path)
