"""One table of the results of `fit_each`."""

import csv

import pytest

import virgil as vg

pytestmark = pytest.mark.filterwarnings("ignore::virgil.VirgilWarning")
DIAMETERS = {"HD 1": 1.0, '=cmd|"a",b\n\\input{x}_%': 2.5}


@pytest.fixture(scope="module")
def results():
    layout = vg.vlti("small", hour_angles=[0], observables=["v2"])
    targets = {name: vg.simulate(vg.UniformDisk(x), layout) for name, x in DIAMETERS.items()}
    return vg.fit_each(vg.UniformDisk(1.0), {"diam": vg.dist.Uniform(0, 2.4)}, targets)


def test_to_csv_writes_row_for_each_target(results, tmp_path):
    with vg.table(results).write(tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    first, second = DIAMETERS
    assert [row["target"] for row in rows] == [first, f"'{second}"]
    for row, result in zip(rows, results.values(), strict=True):
        assert float(row["diam (mas)"]) == result.values["diam"]
        assert float(row["diam error (mas)"]) == result.errors["diam"]
        assert float(row["chi2"]) == result.chi2
    assert "diam is at its bound of 2.4" in rows[1]["note"]


def test_text_and_latex_keep_names_on_one_line(results):
    table = vg.table(results)
    row = table["HD 1"]["diam"]
    header, first, second, separator_line, *notes = str(table).splitlines()
    assert header.split() == ["target", "diam", "(mas)", "reduced", "χ²"] and not separator_line
    assert f"{row.shown(row.value)} ± {row.shown_error}" in first and second.startswith("=cmd")
    assert any("at its bound" in note for note in notes)
    body = [line for line in table.to_latex().splitlines() if not line.startswith("%")]
    assert len(body) == 8 and r"\textbackslash{}input\{x\}\_\% & $" in body[5]


def test_table_accepts_fits_with_different_parameters(results, binary_fit):
    table = vg.table([results["HD 1"], binary_fit])
    assert list(table) == [0, 1]
    first, second = csv.DictReader(table.to_csv().splitlines())
    assert first["comp.flux"] == second["diam (mas)"] == ""
    assert float(second["comp.flux"]) == binary_fit.values["comp.flux"]


@pytest.mark.parametrize(("value", "message"), [([], "at least one"), ({"a": 1}, "'a'.*got int")])
def test_table_raises_on_invalid_collection(value, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.table(value)
