"""The gradient of every scene in tests/support/scenes, against finite differences."""

import numpy as np
import pytest

import virgil as vg
from tests.support.gradients import build_normal_priors, compute_gradient_error, simulate_case
from tests.support.methods import force_method
from tests.support.scenes import collect_cases
from virgil import dist

CASES = collect_cases()


@pytest.mark.parametrize("name", CASES)
def test_gradient_matches_finite_differences(name):
    case = CASES[name]
    data = simulate_case(case)
    for method in ("auto", *case.methods):
        with force_method(method):
            posterior = vg.Posterior(case.scene, build_normal_priors(case), data)
            # Near a visibility null the truncation error of a larger step exceeds the tolerance.
            assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6, method


@pytest.mark.parametrize("name", CASES)
def test_gradient_of_fluxes_without_visibilities_matches_finite_differences(name):
    case = CASES[name]
    layout = vg.vlti(hour_angles=[0], dates=[case.mjd or 60000.0], observables=["flux"])
    posterior = vg.Posterior(case.scene, build_normal_priors(case), vg.simulate(case.scene, layout))
    assert compute_gradient_error(posterior, posterior.start, step=2e-4) < 1e-6


def test_gradient_matches_finite_differences_with_all_priors_noise_and_ties():
    scene = vg.System(
        a=vg.EllipticalGaussian(2, 0.5, 350), b=vg.EllipticalGaussian(1, 0.6, 350, 0.3, 3, 2)
    )
    priors = {
        "a.fwhm": dist.LogUniform(0.1, 9),
        "a.ratio": dist.Beta(2, 3),
        "a.pa": dist.Angle(),
        "a.dra": dist.Normal(0.1, 1),
        "b.fwhm": dist.HalfNormal(2),
        "b.ratio": dist.TruncatedNormal(0.5, 0.2, 0, 1),
        "b.flux": dist.LogNormal(-1, 0.5),
        "b.dra": vg.PerSet(dist.IsotropicInclination()),
        "b.ddec": dist.TruncatedNormal(1, 2, high=5),
    }
    data = [
        vg.simulate(scene, vg.vlti(configuration), seed=2) for configuration in ("small", "large")
    ]
    noise = vg.Noise(v2_scale=dist.Uniform(0.5, 3), wavel_scale=vg.PerSet(dist.Normal(1, 0.01)))
    posterior = vg.Posterior(scene, priors, data, noise=noise, ties={"a.pa": "b.pa"})
    assert compute_gradient_error(posterior, posterior.start + 0.01, step=1e-4) < 1e-6


def test_gradient_is_deterministic_with_many_samples():
    scene = vg.System(a=vg.UniformDisk(1.0), b=vg.PointSource(vg.PowerLaw(0.1, 1.0), 3, 4))
    data = vg.simulate(
        scene, vg.vlti(hour_angles=np.linspace(-3, 3, 20), wavel=np.linspace(2e-6, 2.4e-6, 100))
    )
    posterior = vg.Posterior(
        scene, {"b.flux.index": dist.Normal(1, 1), "a.diam": dist.Uniform(0, 2)}, data
    )
    first_result, *other_results = (posterior.value_and_grad(posterior.start) for _ in range(30))
    assert all(
        value == first_result[0] and np.array_equal(gradient, first_result[1])
        for value, gradient in other_results
    )
    assert compute_gradient_error(posterior, posterior.start, step=1e-4) < 1e-6
