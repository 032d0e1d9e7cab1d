"""Contracts that every scene in tests/support/scenes must satisfy."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import virgil as vg
from tests.support.methods import force_method
from tests.support.scenes import MAS, collect_cases, compute_fourier_sum

CASES = collect_cases()
REFERENCE = json.loads((Path(__file__).parent / "reference" / "visibilities.json").read_text())

U, V = np.random.default_rng(0).uniform(-100, 100, (2, 24))
U[0] = V[0] = 0
WAVEL = np.resize([1.55e-6, 1.75e-6, 2.2e-6], 24)


@pytest.mark.parametrize("method", ["auto", "direct", "table"])
@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_smeared_model_matches_reference_visibilities(case, method):
    scene = eval(case["scene"], {**vars(vg), "np": np})
    points = REFERENCE["u"], REFERENCE["v"], REFERENCE["wavel"]
    with force_method(method):
        actual = vg.smeared_model(scene, *points, case.get("bandwidth", 0.0))
    expected = np.array(case["re"]) + 1j * np.array(case["im"])
    assert np.abs(actual - expected).max() < case["tolerance"]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.sky])
def test_model_matches_brute_force_sum(name):
    case = CASES[name]
    expected = compute_fourier_sum(case.sky, U, V, WAVEL)
    for method in ("auto", *case.methods):
        with force_method(method):
            actual = case.scene.model(U, V, WAVEL, mjd=case.mjd)
        assert np.abs(actual - expected).max() < 1e-6, method


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.fov])
def test_model_matches_transform_of_rendered_image(name):
    case, npix, wavel = CASES[name], 201, 1.75e-6
    image = case.scene.render(npix, case.fov, wavel=wavel, mjd=case.mjd)
    assert image.sum() == pytest.approx(1)
    axis = ((npix - 1) / 2 - np.arange(npix)) * case.fov / npix
    # Limit the spatial frequency to 0.05 cycles per pixel.
    baseline_scale = 0.05 * npix / case.fov * wavel / MAS / np.hypot(U, V).max()
    u, v = baseline_scale * U, baseline_scale * V
    expected = compute_fourier_sum(
        lambda _: (axis, axis[:, None], image), u, v, np.full(len(u), wavel)
    )
    assert np.abs(case.scene.model(u, v, wavel, mjd=case.mjd) - expected).max() < 0.02


@pytest.mark.parametrize("name", CASES)
def test_scene_is_physical_normalized_and_round_trips(name):
    scene = CASES[name].scene
    assert scene.is_physical()
    assert scene.model(0, 0, 2e-6, mjd=CASES[name].mjd) == pytest.approx(1, abs=1e-6)
    assert pickle.loads(pickle.dumps(scene)) == scene
    assert scene.set(scene.paths(), scene.get(scene.paths())) == scene
