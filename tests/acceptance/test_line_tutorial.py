"""The TOML file of the line-disc tutorial describes the same problem as its Python."""

import re

import numpy as np
import pytest

import virgil as vg
from tests.acceptance.test_docs import CODE_BLOCK_PATTERN, ROOT
from virgil.cli.run_file import read_run_file


def test_toml_and_python_have_same_posterior(shared_data, tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorials/line-disc.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(shared_data)
    namespace = {}
    for block in CODE_BLOCK_PATTERN.finditer(text.partition("## Sampling")[0]):
        exec(block[2], namespace)
    path = tmp_path / "alpha_col.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1], encoding="utf-8")
    run_file = read_run_file(path)
    assert not run_file.options["sample"] and not run_file.options["fit"]
    assert run_file.problem["priors"] == namespace["priors"]

    problem = dict(run_file.problem)
    assert problem.pop("noise") == "auto"
    actual = vg.Posterior(**problem)
    expected = vg.Posterior(namespace["scene"], namespace["priors"], namespace["data"])
    assert actual.labels == expected.labels
    values = {"continuum.fwhm": 1.3, "line_fwhm": 3.8, "gas.strength": 1e-9, "gas.v_in": 380}
    values |= {"gas.v_sys": -70, "gas.width": 30, "gas.inc": 40, "gas.pa": 10}
    vector = np.array([values[label] for label in expected.labels])
    log_likelihoods = [x.compute_log_likelihoods([vector])[0] for x in (actual, expected)]
    assert np.isfinite(log_likelihoods).all()
    assert log_likelihoods[0] == pytest.approx(log_likelihoods[1], rel=1e-9)
