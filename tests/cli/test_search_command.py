"""The `virgil search` command."""

import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import virgil as vg
from virgil.cli import app


@pytest.fixture(scope="module")
def data():
    scene = vg.System(star=vg.UniformDisk(0.8), comp=vg.PointSource(0.02, 4.0, -6.0))
    return vg.simulate(scene, vg.vlti(hour_angles=[-2, 0, 2]), seed=1)


def test_search_command_writes_output_directory(data, tmp_path):
    output_directory = tmp_path / "out"
    command = ["search", str(data.write(tmp_path / "night.fits")), "-o", str(output_directory)]
    failure = CliRunner().invoke(app, [*command, "--max-sep", "1e6"])
    assert "field is too large" in str(failure.exception) and not output_directory.exists()

    result = CliRunner().invoke(app, [*command, "--max-sep", "10", "--noise", "quoted"])
    assert result.exit_code == 0 and "A companion at" in result.output
    names = {file.name for file in output_directory.iterdir()}
    assert {"map.png", "limits.pdf", "summary.png", "table.tex", "search.txt"} <= names
    assert vg.load(output_directory / "run.nc").values["comp.dra"] == pytest.approx(4, abs=0.1)
    assert pd.read_csv(output_directory / "peaks.csv").ddec[0] == pytest.approx(-6, abs=0.1)
    assert 4 < pd.read_csv(output_directory / "limits.csv").limit_mag.median() < 8
    maps = xr.load_dataset(output_directory / "maps.nc")
    assert maps.delta_chi2.sel(dra=4, ddec=-6, method="nearest") > 0.7 * maps.delta_chi2.max()
    assert maps.significance > 10
    assert "is not empty" in str(CliRunner().invoke(app, command).exception)
