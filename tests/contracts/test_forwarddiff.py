"""Every shared scene's gradient against ForwardDiff."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import jv

import virgil as vg
from tests.support.methods import force_method
from tests.support.scenes import MAS, collect_cases
from virgil.bridge import call

CASES = collect_cases()
CASE_METHODS = [
    (name, method) for name, case in CASES.items() for method in ("auto", *case.methods)
]
VALUE_CODE_PATH = Path(__file__).parents[2] / "julia" / "test" / "ext" / "value_code.jl"
MAX_ELEMENT_COUNT = 6  # per array; the other elements are checked along one random direction


@pytest.fixture(scope="module")
def call_value_code(julia_project):
    call(
        "apply",
        call("evaluate", "path -> (include(path); nothing)"),
        str(VALUE_CODE_PATH),
    )
    return lambda name, *args: call("apply", call("evaluate", f"ValueCode.{name}"), *args)


@pytest.fixture(scope="module")
def data():
    observables = ("v2", "cp", "t3amp", "visamp", "visphi")
    layout = vg.vlti(
        hour_angles=[-2, 1], wavel=[1.55e-6, 1.65e-6, 1.75e-6], observables=observables
    )
    return vg.simulate(vg.System(a=vg.UniformDisk(1.5), b=vg.PointSource(0.2, 3, -2)), layout)


def build_directions(values):
    """Return direction vectors as columns, each scaled to the magnitude of its parameter."""
    rng, columns, total_size = np.random.default_rng(0), [], sum(x.size for x in values)
    for start, x in zip(np.cumsum([0] + [x.size for x in values]), values, strict=False):
        steps = list(np.eye(x.size)[rng.permutation(x.size)[:MAX_ELEMENT_COUNT]])
        steps += [rng.standard_normal(x.size)] * (x.size > MAX_ELEMENT_COUNT)
        magnitude = np.abs(x).max() or 1.0
        columns += [
            np.pad(magnitude * step, (start, total_size - start - x.size)) for step in steps
        ]
    return np.transpose(columns)


@pytest.mark.parametrize(("name", "method"), CASE_METHODS)
def test_adjoint_gradient_matches_forwarddiff(name, method, call_value_code, data):
    scene, fixed_paths = CASES[name].scene, CASES[name].fixed_paths
    priors = {
        path: vg.dist.Normal(value, 1)
        for path, value in scene.parameters().items()
        if path not in fixed_paths
    }
    posterior = vg.Posterior(scene, priors, data)
    with force_method(method):
        likelihood = posterior.likelihood
    values = [np.ravel(scene.get(path)) for path in priors]
    arguments = likelihood, np.concatenate(values), build_directions(values)
    adjoint, duals = call_value_code("compute_directional_derivatives", *arguments)
    assert np.abs(adjoint - duals).max() <= 1e-9 * np.abs(duals).max()


def test_visibility_supports_forwarddiff(call_value_code):
    x = np.pi * MAS * 100.0 / 1.6e-6
    assert call_value_code("compute_diameter_derivative", 100.0, 1.6e-6) == pytest.approx(
        -2 * jv(2, x), rel=1e-9
    )
