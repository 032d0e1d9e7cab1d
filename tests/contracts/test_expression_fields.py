"""Every parameter of every shared scene can be an expression."""

import numpy as np
import pytest

import virgil as vg
from tests.support.scenes import collect_cases
from virgil.parameters.expressions.expansion import fold_expressions

CASES = collect_cases()
U, V = np.random.default_rng(0).uniform(-80, 80, (2, 12))
WAVEL = np.linspace(1.7e-6, 1.8e-6, 12)
ACHROMATIC_NAMES = ("line disc", "triple with lines")


def replace_parameters(scene, factor):
    """Multiply every parameter that is a field by `factor`."""
    values = {
        path: x for path, x in scene.parameters().items() if path not in scene._named_parameters
    }
    return scene.set(list(values), [factor * x for x in values.values()])


@pytest.mark.parametrize("name", CASES)
def test_expressions_of_parameters_match_numbers(name):
    scene, mjd = CASES[name].scene, CASES[name].mjd
    actual = replace_parameters(scene, vg.Parameter("unit_factor", 1.0)).model(U, V, WAVEL, mjd=mjd)
    np.testing.assert_array_equal(actual, scene.model(U, V, WAVEL, mjd=mjd))


@pytest.mark.parametrize("name", ACHROMATIC_NAMES)
def test_scene_with_lines_raises_on_chromatic_offset(name):
    scene = CASES[name].scene
    paths = [path for path in scene.paths() if path.endswith("dra")]
    scene = scene.set(paths, [vg.WAVELENGTH] * len(paths))
    with pytest.raises(vg.VirgilError, match="cannot depend on WAVELENGTH"):
        scene.model(U, V, WAVEL, mjd=60000)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ACHROMATIC_NAMES])
def test_each_sample_sees_scene_at_its_wavelength_and_time(name):
    mjd = (CASES[name].mjd or 60000.0) + np.arange(12) // 11
    factor = 1 - 0.01 * (vg.WAVELENGTH / 1.7e-6) ** 4 * (1 + (vg.MJD - mjd[0]) / 10)
    paths = [
        path for path in CASES[name].scene.paths() if path.endswith(("pa", "dra", "ratio", "diam"))
    ]
    scene = CASES[name].scene
    paths = [path for path in paths if path not in scene._named_parameters]
    scene = scene.set(paths, [factor * scene.get(path) for path in paths])
    actual = scene.model(U, V, WAVEL, mjd=mjd)
    for k in (0, 4, 11):
        snapshot = fold_expressions(scene, WAVELENGTH=WAVEL[k], MJD=mjd[k])
        assert abs(actual[k] - snapshot.model(U[k], V[k], WAVEL[k], mjd=mjd[k])) < 2e-6
