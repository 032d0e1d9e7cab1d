"""The reference visibilities of expressions, further shapes and line discs."""

import json
from pathlib import Path

import numpy as np
import pytest

import virgil as vg

REFERENCE = json.loads((Path(__file__).parent / "reference" / "extensions.json").read_text())


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_model_matches_reference_visibilities(case):
    scene = eval(case["scene"], {**vars(vg), "np": np})
    actual = scene.model(REFERENCE["u"], REFERENCE["v"], case["wavel"], mjd=case.get("mjd"))
    expected = np.array(case["re"]) + 1j * np.array(case["im"])
    assert np.abs(actual - expected).max() < case["tolerance"]
