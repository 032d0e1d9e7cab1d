import csv
import io
import json

import numpy as np
import pytest

import virgil as vg
from virgil import dist


def test_table_lists_fit_values(binary_fit, binary, tmp_path):
    table = vg.table(binary_fit, truth=binary[0])
    rows = list(csv.DictReader(io.StringIO(table.write(tmp_path / "t.csv").read_text())))
    assert {
        row["parameter"]: float(row["value"]) for row in rows
    } == binary_fit.values | binary_fit.derived
    assert {
        row["parameter"]: float(row["error"]) for row in rows
    } == binary_fit.errors | binary_fit.derived_errors
    assert [rows[0][key] for key in ("unit", "prior", "truth")] == ["mas", "Uniform(0.1, 3)", "1.0"]
    row = table["star.diam"]
    assert rf"star.diam & ${row.shown(row.value)} \pm {row.shown_error}$" in table.to_latex()
    with pytest.raises(vg.VirgilError, match="must end in"):
        table.write(tmp_path / "t.xlsx")
    with pytest.raises(vg.VirgilError, match="did you mean 'star.diam'"):
        vg.table(binary_fit, truth={"star.dia": 1})


def test_table_summarizes_posterior(chains, binary_fit):
    row, draws = vg.table(chains)["comp.dra"], chains["posterior"]["comp.dra"].values
    assert row.value == pytest.approx(np.median(draws)) and row.r_hat < 1.02
    assert np.mean((row.low < draws) & (draws < row.high)) == pytest.approx(0.683, abs=0.005)
    stored_correlation = json.loads(chains.attrs["channel_correlation"])
    assert stored_correlation == vg.best_fit_of(chains).channel_correlation
    assert stored_correlation == pytest.approx(binary_fit.channel_correlation)


def test_table_reports_residual_statistics(chains, binary_fit):
    for text in str(binary_fit), str(vg.table(chains)):
        assert text.count("correlation between channels") == 2 and "cp: reduced χ²" in text


def test_table_escapes_parameter_names(binary):
    scene, _, data = binary
    name = "=1+1 & $x_1$ \\input{a}\n%"
    best = vg.fit(scene, {name: dist.Uniform(0.1, 3)}, data, ties={name: "star.diam"})
    table = vg.table(best)
    assert list(csv.reader(io.StringIO(table.to_csv())))[1][0] == "'" + name
    assert r"=1+1 \& \$x\_1\$ \textbackslash{}input\{a\} \% & $" in table.to_latex()


def test_table_unwraps_angle_across_north(binary):
    truth = vg.EllipticalGaussian(2.0, 0.6, pa=0.0)
    data = vg.simulate(truth, binary[2], noise=None)
    priors = {"pa": dist.Angle(period=180)}
    result = vg.sample(truth, priors, data, draws=400, tune=200, chains=2, engine="nutpie")
    row = vg.table(result, truth={"pa": 360.0})["pa"]
    assert row.error == pytest.approx(vg.best_fit_of(result).errors["pa"], rel=0.2)
    assert row.low < row.truth < row.high and row.truth in (0, 180)


def test_table_collapses_long_array_except_in_csv(binary):
    scene, _, data = binary
    spectrum = vg.Nodes(np.full(9, 0.1), np.linspace(1.5e-6, 1.8e-6, 9))
    priors = {"comp.flux.values": dist.Normal(0.1, 0.01)}
    table = vg.table(vg.fit(scene.set("comp.flux", spectrum), priors, data))
    assert "9 values" in str(table) and "9 values" in table.to_latex()
    assert table.to_csv().count("comp.flux.values[") == 9
